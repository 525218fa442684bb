//! Playing the processes of elastic jobs that have `work`: they take items, and report.

use std::collections::BTreeMap;

use slotwise_controller::Simulation;
use slotwise_core::{Ending, Job, JobId, JobState, Outcome, State, Time};
use slotwise_formats::directory::Directory;
use slotwise_formats::elastic::{ReportEntry, WorkEntry};

use super::history::Script;

/// The processes of one elastic job.
struct Pool {
    left: u64,
    /// By process and attempt, for those that are initialised.
    workers: BTreeMap<(JobId, u32), Worker>,
}

/// A process, and the items that it works on, all at once.
#[derive(Clone, Copy)]
struct Worker {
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

impl Pool {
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
        let (mut workers, before) = (Vec::new(), self.left);
        // What an evicted process was working on is dropped here, and so is there for others to take.
        for (process, _) in ready {
            let key = (process.id, process.attempts);
            let mut worker =
                self.workers.get(&key).copied().unwrap_or(Worker { items: 0, since: now });
            if worker.since + Time::from(work.item_time.0) <= now {
                self.left -= std::mem::take(&mut worker.items);
            }
            workers.push((key, worker, process.attributes.elastic.map_or(1, |it| it.threads)));
        }
        let mut untaken =
            self.left - workers.iter().map(|(_, worker, _)| worker.items).sum::<u64>();
        for (_, worker, threads) in workers.iter_mut().filter(|(_, worker, _)| worker.items == 0) {
            *worker = Worker { items: untaken.min((*threads).into()), since: now };
            untaken -= worker.items;
        }
        self.workers = workers.into_iter().map(|(key, worker, _)| (key, worker)).collect();

        let mut reports: Vec<_> = self
            .workers
            .iter()
            .map(|(&(process, _), worker)| ReportEntry {
                job: process.0,
                investment: Some((now - worker.since) as f64),
                ..ReportEntry::default()
            })
            .collect();
        if self.left < before {
            reports.push(ReportEntry {
                job: job.0,
                left: Some(self.left),
                item_time: Some(work.item_time.0.into()),
                ..ReportEntry::default()
            });
        }
        reports
    }
}

/// By elastic job.
#[derive(Default)]
pub(super) struct Pools(BTreeMap<JobId, Pool>);

fn working_jobs(state: &State, directory: &Directory) -> impl Iterator<Item = (JobId, WorkEntry)> {
    state.elastic_jobs().filter_map(|job| Some((job, directory.work(job)?)))
}

impl Pools {
    /// When a process is next initialised, or done with its items.
    pub(super) fn next_item(
        &self,
        state: &State,
        directory: &Directory,
        now: Time,
    ) -> Option<Time> {
        let mut times = Vec::new();
        for (job, work) in working_jobs(state, directory) {
            let (workers, mut initialised) = (self.0.get(&job).map(|pool| &pool.workers), 0);
            for (process, start) in running(state, job) {
                initialised += usize::from(state.effort(process.id).is_some());
                match workers.and_then(|workers| workers.get(&(process.id, process.attempts))) {
                    Some(worker) if worker.items == 0 => {}
                    Some(worker) => times.push(worker.since + Time::from(work.item_time.0)),
                    None => times.push(start + Time::from(work.init_time.0)),
                }
            }
            // The items of a process that has just been evicted go to an idle one at once.
            if workers.map_or(0, BTreeMap::len) > initialised {
                times.push(now);
            }
        }
        times.into_iter().min()
    }
}

impl Script {
    /// Once no item is left, the processes exit.
    pub(super) fn do_work(&mut self, simulation: &mut Simulation) {
        let now = simulation.now();
        for (job, work) in
            Vec::from_iter(working_jobs(simulation.controller.state(), &self.directory))
        {
            let new = || Pool { left: work.items, workers: BTreeMap::new() };
            let pool = self.pools.0.entry(job).or_insert_with(new);
            for entry in pool.advance(simulation.controller.state(), job, work, now) {
                let reported = simulation.controller.report(JobId(entry.job), entry.report(), now);
                reported.expect("a pool reports only on its own running processes");
            }
            if pool.left == 0 {
                let processes = running(simulation.controller.state(), job);
                for process in Vec::from_iter(processes.map(|(process, _)| process.id)) {
                    let ending = Ending { outcome: Outcome::Succeeded, exit_code: Some(0) };
                    simulation.exit(process, ending, None, self);
                }
            }
        }
    }
}
