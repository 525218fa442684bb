//! The slot set as one kind of job sees it.
//!
//! Jobs outside any container compete for the cluster, and the inner jobs of one name compete for
//! their containers. Each of these is an [`Arena`]. Within one, jobs that borrow under the same
//! rules share a [`View`], which holds the bookings that are not lent to them. A view is brought up
//! to date only when it is asked for, so a plain job pays nothing for the others' views.

use std::sync::Arc;

use foldhash::HashMap;

use super::base::{self, Base};
use super::bookings::{Bookings, Hold};
use crate::jobs::role::{Role, SharingRule};
use crate::quota::AccountId;
use crate::slots::{ResumePoints, Search, SlotSet};
use crate::{FOREVER, JobId, Time, UnitSet, Window};

/// What jobs compete for: the cluster, or the containers of one name.
#[derive(Debug, Default)]
pub(super) struct Arena {
    pub(super) name: Option<Arc<str>>,
    /// The containers of that name that have a booking.
    pub(super) containers: Vec<JobId>,
    /// The running and reserved inner jobs. Those outside any container are not listed.
    pub(super) fixed: Vec<JobId>,
    /// The planned jobs, in the order they were booked.
    pub(super) planned: Vec<JobId>,
    /// Every sharing rule under which any of its bookings lends units.
    pub(super) sharing_rules: foldhash::HashSet<SharingRule>,
    #[expect(clippy::vec_box, reason = "each cycle moves them to the spare ones and back")]
    pub(super) views: Vec<Box<View>>,
}

impl Arena {
    /// The sharing rules that make a difference to what a job with this role sees.
    pub(super) fn open_to<'a>(
        sharing_rules: &'a foldhash::HashSet<SharingRule>,
        role: &'a Role,
    ) -> impl Iterator<Item = &'a SharingRule> {
        role.borrows.iter().filter(|rule| !sharing_rules.is_empty() && sharing_rules.contains(rule))
    }

    /// Brings a view up to date.
    pub(super) fn view(&mut self, index: usize, bookings: &Bookings) -> &mut View {
        if self.views[index].applied.is_none() {
            self.rebuild(index, bookings);
        }
        let view = &mut self.views[index];
        for &job in &self.planned[view.applied.unwrap_or(0)..] {
            view.add(bookings.hold(job).expect("planned jobs are booked"), &self.sharing_rules);
        }
        view.applied = Some(self.planned.len());
        view
    }

    fn rebuild(&mut self, index: usize, bookings: &Bookings) {
        let (state, view) = (&*bookings.state, &mut self.views[index]);
        view.forget();
        view.has_overlaps = false;
        view.edges_seen = None;
        let holds =
            |jobs: &[JobId]| jobs.iter().filter_map(|&job| bookings.hold(job)).collect::<Vec<_>>();
        let mut contested = if self.name.is_some() {
            view.slots.reset(state.now);
            view.close_outside(&holds(&self.containers), state.cluster.units().into(), state.now);
            holds(&self.fixed)
        } else {
            view.base.lay(&mut view.slots, state);
            view.slots.reserve(if index == 0 { bookings.placements.capacity() } else { 0 });
            base::others(bookings)
        };
        contested.retain(|hold| view.sees(hold.entry.role()));
        let outages =
            state.outages.iter().map(|outage| (&outage.units, outage.window.since(state.now)));
        for (units, window) in
            contested.iter().map(|hold| (&hold.booking.units, hold.window)).chain(outages)
        {
            view.slots.cover(units, window);
        }
    }

    /// Takes a planned booking out of the arena and of each view.
    pub(super) fn remove(&mut self, hold: Hold<'_>, slots_max: usize) {
        let index = self.planned.iter().rposition(|&job| job == hold.entry.job.id);
        let index = index.expect("planned jobs are listed");
        self.planned.remove(index);
        for view in &mut self.views {
            let Some(applied) = view.applied.filter(|&applied| applied > index) else { continue };
            view.applied = Some(applied - 1);
            if !view.sees(hold.entry.role()) {
                continue;
            }
            // A release leaves its slots behind, so booking and unbooking could fill the memory.
            if view.has_overlaps || view.slots.slot_count() > slots_max {
                view.applied = None;
            } else {
                view.slots.release(&hold.booking.units, hold.window);
                view.forget();
            }
        }
    }
}

#[derive(Debug)]
pub(super) struct View {
    /// The sharing rules under which held units count as free.
    pub(super) borrowed: Vec<SharingRule>,
    pub(super) slots: SlotSet,
    base: Base,
    pub(super) search: Search,
    /// Like the search's own, but for starts that also keep within an account's quotas.
    pub(super) within_quota: HashMap<AccountId, ResumePoints>,
    /// How many of the arena's planned jobs it holds; `None` if it must be built anew.
    pub(super) applied: Option<usize>,
    /// Whether a planned job shares units here, so that its hold cannot simply be undone.
    has_overlaps: bool,
    /// How many placements have been [marked](Self::mark_every_edge), if any booking has.
    pub(super) edges_seen: Option<usize>,
    pub(super) last_used: u64,
}

impl View {
    pub(super) fn new(slots: SlotSet) -> Self {
        Self {
            borrowed: Vec::new(),
            slots,
            base: Base::default(),
            search: Search::default(),
            within_quota: HashMap::default(),
            applied: None,
            has_overlaps: false,
            edges_seen: None,
            last_used: 0,
        }
    }

    /// A view that nobody needs any more, for other jobs or another cycle.
    pub(super) fn reused(mut self: Box<Self>, borrowed: Vec<SharingRule>) -> Box<Self> {
        (self.borrowed, self.applied) = (borrowed, None);
        self
    }

    fn forget(&mut self) {
        self.search.forget();
        self.within_quota.clear();
    }

    fn sees(&self, holder: &Role) -> bool {
        !holder.lends.iter().any(|rule| self.borrowed.contains(rule))
    }

    /// Adds the next of the arena's planned jobs.
    pub(super) fn add(&mut self, hold: Hold<'_>, sharing_rules: &foldhash::HashSet<SharingRule>) {
        let role = hold.entry.role();
        if !self.sees(role) {
            return;
        }
        // A job that saw all that this view sees was booked on units that are free here too.
        if Arena::open_to(sharing_rules, role).all(|rule| self.borrowed.contains(rule)) {
            self.slots.hold(&hold.booking.units, hold.window);
        } else {
            self.has_overlaps |= self.slots.cover(&hold.booking.units, hold.window);
        }
    }

    /// Holds each unit whenever no container does.
    fn close_outside(&mut self, containers: &[Hold<'_>], all: UnitSet, now: Time) {
        let edges =
            containers.iter().map(Hold::bare_window).flat_map(|window| [window.start, window.end]);
        let mut edges: Vec<Time> = edges.filter(|&edge| edge > now).chain([now, FOREVER]).collect();
        edges.sort_unstable();
        edges.dedup();
        let mut coming: Vec<&Hold<'_>> = containers.iter().collect();
        coming.sort_by_key(|container| std::cmp::Reverse(container.window.start));
        let mut open = Vec::<&Hold<'_>>::new();
        for window in edges.array_windows().map(|&[start, end]| Window { start, end }) {
            open.extend(std::iter::from_fn(|| {
                coming.pop_if(|next| next.window.start < window.end)
            }));
            open.retain(|container| container.bare_window().overlaps(window));
            let inside = open
                .iter()
                .flat_map(|container| container.booking.units.spans())
                .copied()
                .collect();
            self.slots.hold(&all.difference(&inside), window);
        }
    }

    /// Makes a slot start wherever any booking begins or ends, even one that the view does not
    /// hold. Each is a start to try for a job that can fail with more units free and succeed with
    /// fewer.
    pub(super) fn mark_every_edge(&mut self, bookings: &Bookings) {
        let seen = self.edges_seen.replace(bookings.placements.len());
        let fixed = seen.is_none().then(|| bookings.fixed()).into_iter().flatten();
        let planned = bookings.placements[seen.unwrap_or(0)..]
            .iter()
            .filter_map(|placement| bookings.hold(placement.job));
        for Hold { window, .. } in fixed.chain(planned).filter(|hold| !hold.window.is_empty()) {
            self.slots.split(window);
        }
    }
}
