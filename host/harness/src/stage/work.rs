//! Playing the processes of elastic jobs that have `work`: they take items, and report.

use std::collections::BTreeMap;

use slotwise_core::{Job, JobId, JobState, Outcome, State, Time};
use slotwise_formats::elastic::{ReportEntry, WorkEntry};

use super::Stage;

/// The processes of one elastic job.
pub(super) struct Crew {
    left: u64,
    /// By process and attempt, for those that are initialised.
    hands: BTreeMap<(JobId, u32), Hand>,
}

/// The items that a process works on, all at once.
#[derive(Clone, Copy)]
struct Hand {
    items: u64,
    since: Time,
}

/// Each running process of a job, with its start.
fn running(state: &State, job: JobId) -> impl Iterator<Item = (&Job, Time)> {
    state.processes(job).filter_map(|process| match &process.state {
        JobState::Running(booking) => Some((process, booking.start)),
        _ => None,
    })
}

impl Crew {
    /// Moves on to `now`, and returns what the processes have to report.
    fn advance(
        &mut self,
        state: &State,
        job: JobId,
        work: WorkEntry,
        now: Time,
    ) -> Vec<ReportEntry> {
        let ready =
            running(state, job).filter(|(_, start)| start + Time::from(work.init_time.0) <= now);
        let (mut hands, before) = (Vec::new(), self.left);
        // What an evicted process had in hand is dropped here, and so is there for others to take.
        for (process, _) in ready {
            let key = (process.id, process.attempts);
            let mut hand = self.hands.get(&key).copied().unwrap_or(Hand { items: 0, since: now });
            if hand.since + Time::from(work.item_time.0) <= now {
                self.left -= std::mem::take(&mut hand.items);
            }
            hands.push((key, hand, process.profile.elastic.map_or(1, |it| it.threads)));
        }
        let mut untaken = self.left - hands.iter().map(|(_, hand, _)| hand.items).sum::<u64>();
        for (_, hand, threads) in hands.iter_mut().filter(|(_, hand, _)| hand.items == 0) {
            *hand = Hand { items: untaken.min((*threads).into()), since: now };
            untaken -= hand.items;
        }
        self.hands = hands.into_iter().map(|(key, hand, _)| (key, hand)).collect();

        let investments = self.hands.iter().map(|(&(process, _), hand)| ReportEntry {
            job: process.0,
            investment: Some((now - hand.since) as f64),
            ..ReportEntry::default()
        });
        let progress = (self.left < before).then(|| ReportEntry {
            job: job.0,
            left: Some(self.left),
            item_time: Some(work.item_time.0.into()),
            ..ReportEntry::default()
        });
        investments.chain(progress).collect()
    }
}

impl Stage<'_> {
    fn working_jobs(&self) -> impl Iterator<Item = (JobId, WorkEntry)> {
        self.scheduler
            .state()
            .elastic_jobs()
            .filter_map(|job| Some((job, self.directory.work(job)?)))
    }

    /// When a process is next initialised, or done with its items.
    pub(super) fn next_item(&self) -> Option<Time> {
        let of_job = |(job, work): (JobId, WorkEntry)| {
            running(self.scheduler.state(), job).filter_map(move |(process, start)| {
                let key = (process.id, process.attempts);
                match self.crews.get(&job).and_then(|crew| crew.hands.get(&key)) {
                    Some(hand) => {
                        (hand.items > 0).then(|| hand.since + Time::from(work.item_time.0))
                    }
                    None => Some(start + Time::from(work.init_time.0)),
                }
            })
        };
        // The items of a process that has just been evicted go to an idle one at once.
        let has_dropped = self.working_jobs().any(|(job, _)| {
            let hands = self.crews.get(&job).map_or(0, |crew| crew.hands.len());
            let state = self.scheduler.state();
            hands > running(state, job).filter(|(it, _)| state.effort(it.id).is_some()).count()
        });
        self.working_jobs().flat_map(of_job).chain(has_dropped.then_some(self.now)).min()
    }

    /// Once no item is left, the processes exit.
    pub(super) fn do_work(&mut self) -> Result<(), String> {
        for (job, work) in Vec::from_iter(self.working_jobs()) {
            let new = || Crew { left: work.items, hands: BTreeMap::new() };
            let crew = self.crews.entry(job).or_insert_with(new);
            let reports = crew.advance(self.scheduler.state(), job, work, self.now);
            let is_done = crew.left == 0;
            reports.into_iter().try_for_each(|report| self.apply(report.event(self.now)))?;
            if is_done {
                let processes =
                    Vec::from_iter(running(self.scheduler.state(), job).map(|(it, _)| it.id));
                processes
                    .into_iter()
                    .try_for_each(|process| self.end(process, Outcome::Succeeded))?;
            }
        }
        Ok(())
    }
}
