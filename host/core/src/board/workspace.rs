//! All that a cycle derives from its bookings: the views of the slot set, and the quota counters.
//! It is built when it is first needed, and again after a rollback.

use std::sync::Arc;

use foldhash::HashMap;

use super::bookings::{Bookings, Hold};
use super::view::{Arena, View};
use crate::JobId;
use crate::jobs::role::{Role, SharingRule};
use crate::quota::Counters;
use crate::slots::SlotSet;
use crate::state::entry::Entry;

/// Together the views have about this many cells, and no fewer than `VIEWS_MIN` are kept.
/// Past that, those that have gone unused for longest are reused.
const VIEW_CELLS_MAX: usize = 1 << 20;
const VIEWS_MIN: usize = 8;
const VIEWS_MAX: usize = 1024;
/// In bookings.
const SHORT_PLAN: usize = 8;

/// Whether a job sees the running besteffort jobs, which it could otherwise have evicted.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sight {
    Usual,
    SeesBesteffort,
}

#[derive(Debug, Default)]
pub(crate) struct Workspace {
    outside: Arena,
    containers: HashMap<Arc<str>, Arena>,
    /// Views of earlier cycles, for their memory and their bases.
    #[expect(clippy::vec_box, reason = "each cycle moves them to the arenas and back")]
    spare: Vec<Box<View>>,
    view_count: usize,
    uses: u64,
    /// `None` if there are no quotas, and no queue has a limit.
    counters: Option<Counters>,
    is_current: bool,
}

impl Workspace {
    pub(super) fn invalidate(&mut self) {
        self.is_current = false;
    }

    /// What a job sees of the slot set, and the counters.
    #[inline]
    pub(super) fn view(
        &mut self,
        bookings: &Bookings,
        role: &Role,
        sight: Sight,
    ) -> (&mut View, Option<&mut Counters>) {
        self.refresh(bookings);
        let Arena { sharing_rules, views, .. } =
            arena(&mut self.outside, &mut self.containers, &role.inner);
        let is_borrowed =
            |&rule: &&SharingRule| sight == Sight::Usual || *rule != SharingRule::Besteffort;
        let borrowed = || Arena::open_to(sharing_rules, role).filter(is_borrowed);
        let index = match views.iter().position(|view| borrowed().eq(&view.borrowed)) {
            Some(index) => index,
            None => {
                let borrowed = borrowed().cloned().collect();
                let view = self.unused_view(bookings).reused(borrowed);
                let views = &mut arena(&mut self.outside, &mut self.containers, &role.inner).views;
                views.push(view);
                views.len() - 1
            }
        };
        let view =
            arena(&mut self.outside, &mut self.containers, &role.inner).view(index, bookings);
        self.uses += 1;
        view.last_used = self.uses;
        (view, self.counters.as_mut())
    }

    /// What a job with no role sees, if that lacks just one booking, with the job that has that.
    #[inline]
    pub(super) fn view_but_for_last(&self) -> Option<(&SlotSet, JobId)> {
        let Arena { planned, sharing_rules, views, .. } = &self.outside;
        let last = *planned.last().filter(|_| self.is_current && self.counters.is_none())?;
        let plain = || Arena::open_to(sharing_rules, Role::plain());
        let view = views.iter().find(|view| plain().eq(&view.borrowed))?;
        (view.applied? + 1 == planned.len()).then_some((&view.slots, last))
    }

    pub(super) fn counters(&mut self, bookings: &Bookings) -> Option<&mut Counters> {
        self.refresh(bookings);
        self.counters.as_mut()
    }

    /// The arena of the inner jobs with this name, unless nothing of that name is booked.
    pub(super) fn inside(&mut self, bookings: &Bookings, name: &str) -> Option<&Arena> {
        self.refresh(bookings);
        self.containers.get(name)
    }

    /// Takes in a booking that is not among `bookings` yet.
    pub(super) fn add(&mut self, bookings: &Bookings, hold: Hold<'_>) {
        self.refresh(bookings);
        self.note(hold.entry);
        let Arena { planned, sharing_rules, views, .. } =
            arena(&mut self.outside, &mut self.containers, &hold.entry.role().inner);
        // In a long plan, the view that found the booking is likely to be asked for next, too. The last
        // booking of a short one is much of its cost, and no view need ever hold it.
        let is_in_use = |view: &&mut Box<View>| {
            view.last_used == self.uses && view.applied == Some(planned.len())
        };
        if planned.len() >= SHORT_PLAN
            && let Some(view) = views.iter_mut().find(is_in_use)
        {
            view.add(hold, sharing_rules);
            view.applied = Some(planned.len() + 1);
        }
        planned.push(hold.entry.job.id);
        if let Some(counters) = &mut self.counters {
            hold.count(&bookings.state, counters, 1);
        }
    }

    /// Drops a booking that was at `position` among `bookings`.
    pub(super) fn remove(&mut self, bookings: &Bookings, hold: Hold<'_>, position: usize) {
        if !self.is_current {
            return;
        }
        let (state, role) = (&bookings.state, hold.entry.role());
        let holds = state.indexes.booked().len() + state.outages.len() + bookings.placements.len();
        arena(&mut self.outside, &mut self.containers, &role.inner).remove(hold, 4 * holds + 1024);
        if let Some(inside) = role.container.as_ref().and_then(|name| self.containers.get_mut(name))
        {
            inside.containers.retain(|&job| job != hold.entry.job.id);
            for view in &mut inside.views {
                view.applied = None;
            }
        }
        if let Some(counters) = &mut self.counters {
            hold.count(state, counters, -1);
        }
        let has_quotas = self.counters.is_some();
        for view in self
            .containers
            .values_mut()
            .chain([&mut self.outside])
            .flat_map(|arena| &mut arena.views)
        {
            view.edges_seen = view.edges_seen.map(|seen| seen.min(position));
            if has_quotas {
                view.within_quota.clear();
            }
        }
    }

    #[inline]
    fn refresh(&mut self, bookings: &Bookings) {
        if !self.is_current {
            self.rebuild(bookings);
        }
    }

    fn rebuild(&mut self, bookings: &Bookings) {
        let state = &*bookings.state;
        for (_, arena) in self.containers.drain() {
            self.spare.extend(arena.views);
        }
        self.spare.append(&mut self.outside.views);
        self.spare.retain(|view| view.slots.has_bitmaps(state.demands.bitmaps()));
        self.spare.drain(..self.spare.len().saturating_sub(VIEWS_MIN));
        self.outside.planned.clear();
        self.outside.sharing_rules.clear();
        self.view_count = 0;
        for entry in state.booked_with_roles() {
            self.note(entry);
            if entry.role().inner.is_some() {
                arena(&mut self.outside, &mut self.containers, &entry.role().inner)
                    .fixed
                    .push(entry.job.id);
            }
        }
        for Hold { entry, .. } in bookings.planned() {
            self.note(entry);
            arena(&mut self.outside, &mut self.containers, &entry.role().inner)
                .planned
                .push(entry.job.id);
        }
        self.counters = Counters::of(state);
        if let Some(counters) = &mut self.counters {
            for hold in bookings.fixed().rev().chain(bookings.planned()) {
                hold.count(state, counters, 1);
            }
        }
        self.is_current = true;
    }

    /// Records what a job that has just been booked offers to others.
    fn note(&mut self, entry: &Entry) {
        let Some(role) = &entry.role else { return };
        arena(&mut self.outside, &mut self.containers, &role.inner)
            .sharing_rules
            .extend(role.lends.iter().cloned());
        if role.container.is_some() {
            let inside = arena(&mut self.outside, &mut self.containers, &role.container);
            inside.containers.push(entry.job.id);
            for view in &mut inside.views {
                view.applied = None;
            }
        }
    }

    fn unused_view(&mut self, bookings: &Bookings) -> Box<View> {
        let state = &bookings.state;
        let most =
            (VIEW_CELLS_MAX / state.cluster.all_cells().len() as usize).clamp(VIEWS_MIN, VIEWS_MAX);
        if self.view_count >= most {
            self.retire_older_views();
        }
        self.view_count += 1;
        let new = || SlotSet::new(Arc::clone(&state.cluster), state.now, state.demands.bitmaps());
        self.spare.pop().unwrap_or_else(|| Box::new(View::new(new())))
    }

    /// Half of them go at once, since finding them takes a walk through all arenas.
    fn retire_older_views(&mut self) {
        let mut arenas: Vec<_> = self.containers.values_mut().chain([&mut self.outside]).collect();
        let views = arenas.iter().flat_map(|arena| &arena.views);
        let mut uses: Vec<u64> = views.map(|view| view.last_used).collect();
        uses.sort_unstable();
        let middle = uses[uses.len() / 2];
        for arena in &mut arenas {
            self.spare.extend(arena.views.extract_if(.., |view| view.last_used <= middle));
        }
        self.view_count = arenas.iter().map(|arena| arena.views.len()).sum();
    }
}

#[inline]
fn arena<'a>(
    outside: &'a mut Arena,
    containers: &'a mut HashMap<Arc<str>, Arena>,
    name: &Option<Arc<str>>,
) -> &'a mut Arena {
    let Some(text) = name else { return outside };
    containers
        .entry(Arc::clone(text))
        .or_insert_with(|| Arena { name: name.clone(), ..Arena::default() })
}
