//! Arrays of which only so many tasks may run at once.
//!
//! A cycle plans only as many of an array's waiting tasks as it has room for. No policy is given the
//! others or may book them, and a cycle that gives no reasons steps over them all at once.

use std::collections::BTreeMap;

use super::entry::{Entries, Entry};
use super::validate::ensure;
use crate::collections::SortedList;
use crate::{Broken, Invariant, JobId, JobState, State};

/// By the first task of each throttled array that has tasks waiting or booked.
#[derive(Clone, Debug, Default)]
pub(crate) struct Throttles(BTreeMap<JobId, Throttle>);

#[derive(Clone, Debug, Default)]
struct Throttle {
    waiting: SortedList<JobId>,
    booked: u32,
    /// The last task that the current cycle may plan.
    last_open: Option<JobId>,
}

impl Throttles {
    /// Lists a task as it now stands, or takes it off.
    pub(super) fn update(&mut self, entry: &Entry, is_listed: bool) {
        let Some(group) = entry.job.group().filter(|_| entry.throttle.is_some()) else { return };
        let throttle = self.0.entry(group.first).or_default();
        match (&entry.job.state, is_listed) {
            (JobState::Waiting, _) => throttle.waiting.list(entry.job.id, is_listed),
            (JobState::Running(_) | JobState::Reserved(_), true) => throttle.booked += 1,
            (JobState::Running(_) | JobState::Reserved(_), false) => throttle.booked -= 1,
            (JobState::Held | JobState::Ended(_), _) => {}
        }
        if throttle.waiting.is_empty() && throttle.booked == 0 {
            self.0.remove(&group.first);
        }
    }

    pub(super) fn validate(&self, entries: &Entries) -> Result<(), Broken> {
        let mut expected = Self::default();
        for entry in entries.values() {
            expected.update(entry, true);
        }
        for array in self.0.keys().chain(expected.0.keys()) {
            let [kept, expected] = [self, &expected].map(|all| {
                all.0.get(array).map(|it| (Vec::from_iter(it.waiting.iter()), it.booked))
            });
            ensure(kept == expected, Invariant::Throttles, *array)?;
        }
        Ok(())
    }
}

impl State {
    /// Chooses the tasks that this cycle may plan: the first that wait, and are not pausing.
    pub(crate) fn open_throttles(&mut self) {
        for Throttle { waiting, booked, last_open } in self.throttles.0.values_mut() {
            let most = waiting.first().and_then(|task| self.entries[task].throttle);
            let room = most.map_or(0, |most| most.get().saturating_sub(*booked));
            let ready = waiting.iter().filter(|&task| {
                !self.hindrances.contains_key(task)
                    && self.retry_pauses.lasting(*task, self.now).is_none()
            });
            let before = std::mem::replace(last_open, ready.take(room as usize).last().copied());
            let (from, through) = (before.min(*last_open), before.max(*last_open));
            let between = waiting.past(|&task| Some(task) <= from);
            for task in between.take_while(|&&task| Some(task) <= through) {
                self.indexes.note_change(&self.entries[task]);
            }
        }
    }

    /// The throttle of the job's array, if that keeps the job out of this cycle.
    #[inline]
    pub(crate) fn throttling(&self, entry: &Entry) -> Option<u32> {
        let most = entry.throttle?;
        let throttle = self.throttles.0.get(&entry.job.group()?.first);
        (Some(entry.job.id) > throttle.and_then(|it| it.last_open)).then_some(most.get())
    }

    /// The waiting and held jobs, in order of submission, with or without the throttled tasks.
    pub(crate) fn queued_entries(&self, with_throttled: bool) -> impl Iterator<Item = &Entry> {
        let mut rest = self.indexes.queued().iter();
        std::iter::from_fn(move || {
            loop {
                let (arrival, id) = rest.next()?;
                let entry = &self.entries[id];
                if with_throttled || self.throttling(entry).is_none() {
                    return Some(entry);
                }
                let end_of_array = (arrival.after_its_job(), *id);
                rest = self.indexes.queued().past(|key| *key <= end_of_array);
            }
        })
    }
}
