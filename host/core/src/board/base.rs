//! What every view of the cluster begins with: the holds of the plain running jobs.
//!
//! Few of those change from one cycle to the next. So the last cycle's slot set is carried over: its
//! plan is taken back, and it follows the jobs that have started or ended since. The result has the
//! same slots as one that is built anew, since an extra edge could change where a search ends.

use smallvec::SmallVec;

use super::bookings::{Bookings, Hold};
use crate::slots::{Journal, SlotSet};
use crate::state::entry::Entry;
use crate::state::run_log::RunChange;
use crate::{JobId, State, Time, UnitSet, Window};

/// What a new slot set costs before it has any hold, in holds. Tests have few jobs, and must still carry over.
const OVERHEAD: usize = if cfg!(test) { 400 } else { 24 };

/// How far a slot set has followed the state's log of runs, if it can be carried over.
#[derive(Debug, Default)]
pub(super) struct Base(Option<u64>);

impl Base {
    /// Leaves the slot set with these holds and no others.
    pub(super) fn lay(&mut self, slots: &mut SlotSet, state: &State) {
        // An eviction brings a job's end forward, and the log does not tell of that.
        let is_calm = state.evictions.under_way().is_empty();
        let followed = self.0.filter(|_| is_calm && slots.now() <= state.now);
        if followed.and_then(|followed| carry_over(slots, state, followed)).is_none() {
            slots.reset(state.now);
            let entries = state.indexes.booked().iter().rev().map(|(_, job)| &state.entries[job]);
            slots.hold_until(entries.filter_map(|entry| hold_of(state, entry)));
        }
        self.0 = is_calm.then(|| state.indexes.run_log().count());
        slots.begin_journal(changes_max(slots, state));
    }
}

/// The running and reserved jobs outside containers that are not in the base, the last to end first.
pub(super) fn others(bookings: &Bookings) -> Vec<Hold<'_>> {
    let (state, indexes) = (&*bookings.state, &bookings.state.indexes);
    let is_overdue = |&&(end, _): &&(Time, JobId)| end + Time::from(state.guard) <= state.now;
    if indexes.booked().first().is_none_or(|first| !is_overdue(&first))
        && indexes.reserved().len() + indexes.booked_with_roles().len() == 0
        && state.evictions.under_way().is_empty()
    {
        return Vec::new();
    }
    let timed = indexes.booked().iter().take_while(is_overdue).chain(indexes.reserved());
    let jobs = timed.map(|(_, job)| job).chain(indexes.booked_with_roles());
    let jobs = jobs.chain(state.evictions.under_way().keys());
    let holds = jobs.filter_map(|job| Hold::fixed(state, state.entries.get(job)?));
    let mut holds = Vec::from_iter(holds.filter(|hold| hold.entry.role().inner.is_none()));
    holds.sort_by_key(|hold| std::cmp::Reverse((hold.booking.end(), hold.entry.job.id)));
    holds.dedup_by_key(|hold| hold.entry.job.id);
    holds
}

/// Its units and when they are free again, if it is in the base.
#[inline]
fn hold_of<'a>(state: &State, entry: &'a Entry) -> Option<(&'a UnitSet, Time)> {
    let booking = entry.plain_run().filter(|_| !state.evictions.is_leaving(&entry.job.id))?;
    let end = booking.end() + Time::from(state.guard);
    (end > state.now).then_some((&booking.units, end))
}

/// A change touches many slots, where a hold of a new slot set touches one.
fn changes_max(slots: &SlotSet, state: &State) -> usize {
    (state.indexes.booked().len() + OVERHEAD) / (4 + slots.slot_count() / 32)
}

/// `None` if it is quicker to start afresh, or the only way.
fn carry_over(slots: &mut SlotSet, state: &State, followed: u64) -> Option<()> {
    let (changes, mut journal) = (state.indexes.run_log().since(followed)?, slots.take_journal()?);
    let Journal { holds, edges, .. } = &mut journal;
    if changes.len() + holds.len() > changes_max(slots, state) {
        return None;
    }
    let (now, guard) = (state.now, Time::from(state.guard));
    slots.advance(now);
    let (mut seen, mut started) = (SmallVec::<[JobId; 8]>::new(), SmallVec::<[_; 8]>::new());
    for RunChange { job, before } in changes {
        if seen.contains(job) {
            continue;
        }
        seen.push(*job);
        if let Some((units, end)) = before.as_ref().filter(|(_, end)| end + guard > now) {
            slots.release(units, Window { start: now, end: end + guard });
            edges.push(end + guard);
        }
        let Some((units, end)) = state.entries.get(job).and_then(|it| hold_of(state, it)) else {
            continue;
        };
        let window = Window { start: now, end };
        // Most jobs run as they were planned, and then the plan's hold stays.
        match holds.iter().position(|(held, during)| (during.since(now), held) == (window, units)) {
            Some(index) => drop(holds.swap_remove(index)),
            None => started.push((units, window)),
        }
    }
    for (units, window) in holds.iter().filter(|(_, window)| window.end > now) {
        slots.release(units, window.since(now));
    }
    for (units, window) in started {
        slots.hold(units, window);
    }
    for &edge in edges.iter().filter(|&&edge| edge > now && !is_an_end(state, edge)) {
        slots.merge(edge);
    }
    slots.put_journal(journal);
    Some(())
}

fn is_an_end(state: &State, time: Time) -> bool {
    let end = time - Time::from(state.guard);
    let mut ending = state.indexes.booked().range((end, JobId(0))..=(end, JobId(u64::MAX)));
    ending.any(|(_, job)| state.entries[job].plain_run().is_some())
}
