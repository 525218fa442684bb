//! From the controller's changes to the disk, and from there to whoever waits to hear of them.

use std::time::Instant;

use slotwise_controller::Change as JobChange;
use slotwise_core::{JobId, JobState};
use slotwise_engines::external::EngineCommand;

use super::Daemon;
use super::endings::{Endings, Noted};
use super::executors::Surroundings;
use super::summary::Summaries;
use crate::problem::{Problem, Result};
use crate::store::{Change, Store};
use crate::trouble::Trouble;
use crate::wire::Announcement;

/// Tells a client whether its change has reached the disk.
pub(super) type Acknowledgement = Box<dyn FnOnce(Result<()>) + Send>;

/// What is in memory and not yet on disk, and who waits for it.
#[derive(Default)]
pub(super) struct Unwritten {
    changes: Vec<Change>,
    acknowledgements: Vec<Acknowledgement>,
}

impl Unwritten {
    pub(super) fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    pub(super) fn is_awaited(&self) -> bool {
        !self.acknowledgements.is_empty()
    }

    pub(super) fn await_with(&mut self, acknowledgement: Acknowledgement) {
        self.acknowledgements.push(acknowledgement);
    }

    fn acknowledge(&mut self, written: &Result<()>) {
        for acknowledge in self.acknowledgements.drain(..) {
            acknowledge(written.clone());
        }
    }
}

fn of_jobs(changes: &[Change]) -> impl Iterator<Item = &JobChange> {
    changes.iter().filter_map(|change| if let Change::Job(it) = change { Some(it) } else { None })
}

impl Daemon {
    /// Adds a change of the daemon's own, after those that the controller has made so far.
    pub(super) fn record(&mut self, change: Change) {
        self.collect_changes();
        self.unwritten.changes.push(change);
    }

    fn collect_changes(&mut self) {
        let mut changes = Vec::new();
        self.controller.take_changes(&mut changes);
        self.unwritten.changes.extend(changes.into_iter().map(Change::Job));
    }

    /// Writes what has changed, and then acts on it.
    pub(super) fn write(&mut self) {
        self.allowances.settle();
        self.collect_changes();
        let (began, changes) = (Instant::now(), &self.unwritten.changes);
        let mut written = Ok(Noted::default());
        if !changes.is_empty() {
            let endings = match self.active.generation.config.on_end {
                Some(_) => Endings::among(of_jobs(changes), &self.controller),
                None => Endings::default(),
            };
            let record = |store: &Store| {
                endings.note(store, || changes.iter().try_for_each(|change| store.record(change)))
            };
            written = self.shared.folder.reserve().back(|| self.store.transact(record));
        }
        let problem = written.map(|it| it.announce(&self.shared)).err().map(Problem::unwritten);
        let trouble =
            problem.as_ref().map(|problem| format!("{problem}; nothing starts until then"));
        self.shared.set_trouble(Trouble::Store, trouble);
        let config = &self.active.generation.config;
        let around = Surroundings { shared: &self.shared, config };
        if let Some(problem) = problem {
            self.executors.stop_unrecorded(&self.controller);
            let message =
                format!("{problem}. The change is made, but a restart before then would undo it");
            return self.unwritten.acknowledge(&Err(Problem { message, ..problem }));
        }
        let changes = std::mem::take(&mut self.unwritten.changes);
        self.executors.instruct(&self.controller, of_jobs(&changes), around);
        if !changes.is_empty() {
            tracing::debug!("wrote {} changes in {:?}", changes.len(), began.elapsed());
            for change in &changes {
                match change {
                    Change::Job(change) => self.on_written(change),
                    Change::Mirrored(job, _) => {
                        self.shared.status().counters.submitted += 1;
                        self.shared.announce(Announcement::Submitted { id: job.id.0, tasks: 1 });
                    }
                    Change::Restated(job) => {
                        self.shared.announce(Announcement::Updated { id: job.id.0, tasks: 1 });
                    }
                    _ => {}
                }
            }
            self.publish_counts();
        }
        self.unwritten.acknowledge(&Ok(()));
    }

    /// Replaces a database of which a file has been removed by a whole copy.
    pub(super) fn write_back(&mut self) -> Result<()> {
        let path = self.shared.folder.database();
        self.store.write_back(&path).map_err(Problem::unwritten)?;
        self.shared.readers.reopen();
        self.executors.catch_up_again();
        tracing::warn!("a file of {} was removed, and has been written again", path.display());
        Ok(())
    }

    fn on_written(&mut self, change: &JobChange) {
        let (job, state) = match *change {
            JobChange::Queued { job, state, .. } => (job, state),
            JobChange::Started { job, .. } => (job, "running"),
            JobChange::Reserved { job, .. } => (job, "reserved"),
            JobChange::Walltime { job, .. } => {
                return self.shared.announce(Announcement::Updated { id: job.0, tasks: 1 });
            }
            JobChange::Ended { job, ending, at, .. } => {
                let summaries = Summaries { controller: &self.controller, store: &self.store };
                summaries.log(job, ending.outcome, at);
                *self.shared.status().counters.ended.entry(ending.outcome.name()).or_default() += 1;
                self.archive(job);
                self.shared.waiters.wake(job);
                (job, ending.outcome.name())
            }
            _ => return,
        };
        tracing::debug!("job {job} is {state}");
        self.shared.announce(Announcement::Job {
            id: job.0,
            state: state.into(),
            generation: self.active.generation.number,
        });
    }

    /// Notes a job that has come into memory.
    pub(super) fn track(&mut self, job: JobId) {
        if let Some(admitted) = self.controller.admitted(job) {
            self.holders.add(job, admitted);
            self.adoptions.add(job, admitted);
            self.mirrored.add(job, &admitted.spec);
            self.setbacks.note_new_job();
            if let Some(live) = self.controller.state().job(job)
                && !admitted.spec.is_mirrored()
                && !self.active.is_admin(admitted.owner.uid, &admitted.user)
            {
                let env_bytes = || self.store.env_bytes(admitted.id).unwrap_or(0);
                self.allowances.add(admitted, &live.after[admitted.after.len()..], env_bytes);
            }
        }
    }

    /// Drops a job from memory, unless it has been given another try meanwhile.
    fn archive(&mut self, job: JobId) {
        let Some(admitted) = self.controller.forget(job) else { return };
        self.holders.remove(job, &admitted);
        self.allowances.remove(&admitted);
        if let Some(orphan) = self.adoptions.remove(job, &admitted.spec) {
            self.executors.tell_engine(vec![EngineCommand::Dismiss(orphan)]);
        }
    }

    pub(super) fn publish_counts(&self) {
        let (state, mut status) = (self.controller.state(), self.shared.status());
        let reserved =
            state.booked().filter(|job| matches!(job.state, JobState::Reserved(_))).count();
        let unstarted = reserved + self.controller.starting_count();
        status.counters.queued = state.queued().len() + unstarted;
        status.counters.running = state.booked().len() - unstarted;
        status.paused =
            state.paused_queues().map(|(queue, cause)| (queue.into(), cause.into())).collect();
        drop(status);
        self.shared.advance();
    }
}
