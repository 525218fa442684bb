//! What a mode allows, and what becomes of the jobs that an earlier mode has left.

use slotwise_controller::Admitted;
use slotwise_core::{Event, Job, JobId, Time};
use slotwise_engines::external::EngineCommand;
use slotwise_formats::engine::{Engine, Mode};

use crate::daemon::Daemon;
use crate::message::Message;
use crate::problem::Problem;
use crate::reply::answer;
use crate::store::Change;

/// Slurm may take this long to say how a job has ended, while later ones have ended already.
const COMPLETING_MAX: Time = 600;

impl Daemon {
    /// The mode, if it is one in which Slurm decides.
    pub(in crate::daemon) fn mirroring(&self) -> Option<Mode> {
        self.engine().and_then(Engine::mode).filter(|mode| mode.mirrors())
    }

    /// Comes before the engine is told of any run, and before any cycle.
    pub(in crate::daemon) fn enter_mode(&mut self) {
        if self.mirroring().is_some() {
            let last_end = self.store.last_end().ok().flatten();
            let since = last_end.unwrap_or(self.controller.state().origin()) - COMPLETING_MAX;
            return self.executors.tell_engine(vec![EngineCommand::MirrorSince(since)]);
        }
        let mut jobs = Vec::from_iter(self.mirrored.iter().map(|(_, job)| job));
        jobs.sort();
        // They are not charged, since a later mirror would charge them from their starts again.
        for &job in &jobs {
            if self.controller.running(job).is_some() {
                self.describe(Event::Unstart(job));
            }
        }
        self.disown(jobs, "is not mirrored in mode `place`, and carries on in Slurm");
        self.mirrored = Default::default();
    }

    /// The jobs that mode `place` has adopted and not started are mirrored anew.
    pub(super) fn drop_adopted(&mut self) {
        let jobs = self.queued_where(|it| it.spec.adopted.is_some() && !it.spec.is_mirrored());
        self.disown(jobs, "is Slurm's to place, and is mirrored as another job");
    }

    fn disown(&mut self, jobs: Vec<JobId>, why: &str) {
        self.controller.withdraw(jobs.iter().copied(), why, self.shared.now());
        for job in jobs {
            self.record(Change::Disowned(job));
        }
    }

    pub(super) fn own_jobs_warning(&self) -> Option<String> {
        let count = self.queued_where(|it| it.spec.adopted.is_none()).len();
        (count > 0).then(|| {
            format!("jobs that were submitted to slotwise wait until the mode is `place`: {count}")
        })
    }

    fn queued_where(&self, holds: impl Fn(&Admitted) -> bool) -> Vec<JobId> {
        let is_such = |job: &&Job| self.controller.admitted(job.id).is_some_and(|it| holds(it));
        self.controller.state().queued().filter(is_such).map(|job| job.id).collect()
    }

    /// Answers a request to change jobs or nodes, which are Slurm's. Returns any other message.
    pub(in crate::daemon) fn refuse_if_mirroring(&self, message: Message) -> Option<Message> {
        let Some(mode) = self.mirroring() else { return Some(message) };
        let problem = |commands: &str| {
            Problem::refused(format_args!(
                "in mode `{}`, slotwise only mirrors Slurm's jobs and nodes; use {commands}, or see `engine.mode`",
                mode.name()
            ))
        };
        let of_jobs = || problem("`scancel` or `scontrol`");
        match message {
            Message::Submit(_, reply) => answer(reply, Err(problem("`sbatch`"))),
            Message::Act(.., reply) | Message::Report(.., reply) => answer(reply, Err(of_jobs())),
            Message::ActOnSelection(.., reply) => answer(reply, Err(of_jobs())),
            Message::Update(_, reply) => answer(reply, Err(problem("`scontrol`"))),
            Message::Shrink(.., reply) => answer(reply, Err(problem("`scontrol`"))),
            // What an earlier mode has drained can still be resumed.
            Message::Drain(_, Some(_), reply) | Message::DrainQueue(_, reply) => {
                answer(reply, Err(problem("`scontrol`")));
            }
            other => return Some(other),
        }
        None
    }
}
