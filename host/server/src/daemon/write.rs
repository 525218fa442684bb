//! From the core's effects to the disk, and from there to whoever waits to hear of them.

use std::time::Instant;

use slotwise_core::{Effect, Eviction, JobState, Time};

use super::Daemon;
use crate::problem::Problem;
use crate::store::Change;
use crate::wire::Announcement;

impl Daemon {
    pub(super) fn absorb_effects_now(&mut self) {
        self.absorb_effects(self.shared.now(), None);
    }

    /// Turns the core's effects into changes to write. A job that ends now, ends `at` with `problem`.
    pub(super) fn absorb_effects(&mut self, at: Time, problem: Option<String>) {
        for effect in self.effects_with_releases(at) {
            let current = |job| {
                self.scheduler.state().job(job).expect("jobs are forgotten only once written")
            };
            self.unwritten.push(match effect {
                Effect::Start(job, booking) => {
                    Change::Started { job, attempts: current(job).attempts, booking }
                }
                Effect::Stop(job) => Change::Stopping(job),
                Effect::Reserved(job, booking) => Change::Reserved { job, booking },
                Effect::Evict { job, by, grace } => Change::Evicting {
                    job,
                    eviction: Eviction { by, until: at + Time::from(grace) },
                },
                Effect::Ended { job, ending, reason } => Change::Ended {
                    job,
                    ending,
                    at,
                    reason: reason.map(|reason| reason.to_string()).or(problem.clone()),
                },
                Effect::Queued(job) => Change::Queued {
                    job,
                    state: current(job).state.name(),
                    attempts: current(job).attempts,
                    evictions: current(job).evictions,
                },
                Effect::Marked(job, mark) => Change::Marked(job, mark),
                Effect::Sized(group) => match self.scheduler.state().sizing(group) {
                    Some(sizing) => Change::Sized(group, sizing.clone()),
                    None => continue,
                },
                Effect::Noted(note) => Change::Noted(note),
                Effect::Charged(charge) => Change::Charged(charge),
                Effect::Redated(job, shift) => Change::Redated { job, shift },
                Effect::Shrunk(job, units) => Change::Shrunk { job, units },
                Effect::Reported { job, process } => self.reported(job, process),
                Effect::WakeAt(time) => {
                    self.pace.wake_at(time);
                    continue;
                }
            });
        }
    }

    /// Writes what has changed, and then acts on it.
    pub(super) fn write(&mut self) {
        let began = Instant::now();
        let written = match self.unwritten.is_empty() {
            true => Ok(()),
            false => self.store.transact(|store| {
                self.unwritten.iter().try_for_each(|change| store.record(change))
            }),
        };
        let problem = written.err().map(Problem::unwritten);
        let was_blocked = std::mem::replace(
            &mut self.shared.status().unwritten,
            problem.as_ref().map(|problem| problem.message.clone()),
        )
        .is_some();
        if let Some(problem) = problem {
            self.stop_unrecorded();
            if !was_blocked {
                tracing::error!("{problem}; nothing starts until then");
            }
            let problem = Problem {
                message: format!(
                    "{problem}. The change is made, but a restart before then would undo it"
                ),
                ..problem
            };
            return self
                .acknowledgements
                .drain(..)
                .for_each(|acknowledge| acknowledge(Err(problem.clone())));
        }
        let changes = std::mem::take(&mut self.unwritten);
        self.instruct(&changes);
        if !changes.is_empty() {
            tracing::debug!("wrote {} changes in {:?}", changes.len(), began.elapsed());
            changes.iter().for_each(|change| self.on_written(change));
            self.publish_counts();
        }
        self.acknowledgements.drain(..).for_each(|acknowledge| acknowledge(Ok(())));
    }

    fn on_written(&mut self, change: &Change) {
        let (job, state) = match *change {
            Change::Queued { job, state, .. } => (job, state),
            Change::Started { job, .. } => (job, "running"),
            Change::Reserved { job, .. } => (job, "reserved"),
            Change::Ended { job, ending, at, .. } => {
                self.log_summary(job, ending.outcome, at);
                self.log_gang_summary(job, at);
                *self.shared.status().counters.ended.entry(ending.outcome.name()).or_default() += 1;
                self.archive(job);
                (job, ending.outcome.name())
            }
            Change::Stopping(_)
            | Change::Evicting { .. }
            | Change::Probe
            | Change::Inventoried(_)
            | Change::Disowned(_)
            | Change::Marked(..)
            | Change::Sized(..)
            | Change::Noted(_)
            | Change::Charged(_)
            | Change::Redated { .. }
            | Change::Shrunk { .. }
            | Change::Reported { .. }
            | Change::Drained { .. }
            | Change::Paused { .. } => return,
        };
        tracing::debug!("job {job} is {state}");
        self.shared.announce(Announcement::Job {
            id: job.0,
            state: state.into(),
            generation: self.active.generation.number,
        });
    }

    pub(super) fn publish_counts(&self) {
        let (state, mut status) = (self.scheduler.state(), self.shared.status());
        let reserved =
            state.booked().filter(|job| matches!(job.state, JobState::Reserved(_))).count();
        (status.counters.queued, status.counters.running) =
            (state.queued().len() + reserved, state.booked().len() - reserved);
        status.paused =
            state.paused_queues().map(|(queue, cause)| (queue.into(), cause.into())).collect();
        drop(status);
        self.shared.advance();
    }
}
