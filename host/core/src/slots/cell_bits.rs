//! Keeping one cell's bits in step with its timeline.

use super::pages::{Pages, Slots};
use super::{Change, IDLE};
use crate::matching::AvailabilityBitmap;
use crate::resources::portion::Portion;
use crate::{Cluster, Window};

pub(super) struct CellBits<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) bitmaps: &'a [AvailabilityBitmap],
    pub(super) pages: &'a mut Pages,
    pub(super) cell: u32,
    pub(super) change: Change,
}

impl CellBits<'_> {
    pub(super) fn update(
        &mut self,
        during: Window,
        slots: Option<Slots>,
        held: &mut Portion,
        portion: &Portion,
    ) {
        if self.change == Change::Release {
            held.remove(portion);
        }
        // From here on, `held` is the state without the portion, whichever way the change goes.
        let is_idle_without = held.is_empty();
        let (words, cell) = (self.cluster.words(), self.cell as usize);
        let bit_in = |plane: usize| (plane * words + cell / 64, 1 << (cell % 64));
        let mut bits = smallvec::SmallVec::<[(usize, u64); 8]>::new();
        if is_idle_without {
            bits.push(bit_in(IDLE));
        }
        let mut counted = None;
        for (plane, bitmap) in self.bitmaps.iter().enumerate() {
            let AvailabilityBitmap::AtLeast(level, units) = *bitmap else { continue };
            let (_, with, without) = *match &mut counted {
                Some(known @ (_, _, _)) if known.0 == level => known,
                unknown => {
                    let leaves = self.cluster.leaves(self.cell, level);
                    let without = leaves.count - held.shared(&leaves.units);
                    unknown.insert((level, without - portion.shared(&leaves.units), without))
                }
            };
            if with < units && units <= without {
                bits.push(bit_in(plane));
            }
        }
        if !bits.is_empty() {
            let slots = slots.unwrap_or_else(|| self.pages.slots_of(during));
            self.pages.change_bits(self.change, slots, &bits);
            if is_idle_without {
                self.pages.change_tallies(self.change, slots, [1, 0, 0, 0]);
            }
        }
        if self.change == Change::Hold {
            held.add(portion);
        }
    }
}
