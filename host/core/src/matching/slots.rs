//! Filling slots from the children of one block.
//!
//! The members of a slot are whole blocks of different levels with one parent, so they never want
//! the same unit. Each is therefore counted alone, and the scarcest says how many slots there are.
//! More free units never make fewer slots, which is what lenient matching relies on.

use super::inner::Room;
use super::vacancy::insert_locally;
use super::{InnerNeed, Matcher, Member, Need, Vacancy};
use crate::resources::portion::Portion;
use crate::{Span, UnitSet};

impl<V: Vacancy> Matcher<'_, V> {
    /// Picks up to `most` slots from the block whose cells are `parent`, and returns how many.
    pub(super) fn fill_slots(
        &mut self,
        members: &[Member<Need>],
        most: u64,
        parent: Span,
        taken: &UnitSet,
    ) -> u64 {
        self.fill(members, most, |this, Member { need, share }, most| {
            if let Some(share) = share {
                return this.take(&need.source, most.saturating_mul(*share), parent, taken) / share;
            }
            let mut taken = taken.clone();
            this.repeat(most, |this, last| {
                taken = taken.spans().iter().chain(&this.picks[last..]).copied().collect();
                this.serve_one(need, parent, &taken)
            })
        })
    }

    /// The same, from a block within a cell.
    pub(super) fn fill_inner_slots(
        &mut self,
        members: &[Member<InnerNeed>],
        most: u64,
        parent: Room<'_>,
        held: &Portion,
    ) -> u64 {
        self.fill(members, most, |this, Member { need, share }, most| {
            if let Some(share) = share {
                let wanted = most.saturating_mul(*share);
                return this.take_inside(&need.source, wanted, parent, held) / share;
            }
            let (mut held, first_unit) = (held.clone(), parent.cell.units.start);
            this.repeat(most, |this, last| {
                insert_locally(&mut held, this.picks[last..].iter().copied(), first_unit);
                this.serve_one_inside(need, parent, &held)
            })
        })
    }

    /// `supply` picks a member for up to so many slots and returns for how many. It may leave
    /// picks for one more that it could not finish.
    fn fill<M>(
        &mut self,
        members: &[M],
        most: u64,
        mut supply: impl FnMut(&mut Self, &M, u64) -> u64,
    ) -> u64 {
        let picked_before = self.picks.len();
        let slots = members.iter().try_fold(most, |most, member| {
            Some(supply(self, member, most)).filter(|&slots| slots > 0)
        });
        self.picks.truncate(picked_before);
        let Some(slots) = slots else { return 0 };
        for member in members {
            supply(self, member, slots);
        }
        slots
    }

    /// Calls `serve` until it fails or has served `most` times, telling it where in `picks` those
    /// of its last call begin.
    fn repeat(&mut self, most: u64, mut serve: impl FnMut(&mut Self, usize) -> bool) -> u64 {
        let mut last = self.picks.len();
        let serves = |_: &u64| {
            let next = self.picks.len();
            serve(self, std::mem::replace(&mut last, next))
        };
        (0..most).take_while(serves).count() as u64
    }
}
