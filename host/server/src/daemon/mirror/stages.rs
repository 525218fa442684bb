//! Bringing one mirrored job to the stage that it has in Slurm.

use std::sync::Arc;

use slotwise_controller::{Admitted, Attempt, Exit, JobRecord, Snapshot};
use slotwise_core::{Booking, Event, JobId, JobState, UnitSet};
use slotwise_engines::external::{ExternalJob, MirroredEnd, MirroredJob, MirroredRun, Stage};
use slotwise_formats::syntax::parse_request;

use super::floor::{Floor, NoRoom};
use super::jobs::{has_terms_of, requests_of, spec_of};
use crate::daemon::Daemon;
use crate::store::Change;

const SUSPENDED: &str = "is suspended in Slurm";

impl Daemon {
    /// For any job but one that is to start.
    pub(super) fn follow_stage(&mut self, id: JobId, mirrored: &MirroredJob) {
        let MirroredJob { job, stage } = mirrored;
        match stage {
            Stage::Completing => {}
            Stage::Waiting => self.queue_mirrored(id, job, None),
            Stage::Held(reason) => self.queue_mirrored(id, job, Some(reason)),
            Stage::Suspended => {
                // It is charged for all that it has run once it ends.
                if self.controller.running(id).is_some() {
                    self.describe(Event::Unstart(id));
                }
                self.queue_mirrored(id, job, Some(SUSPENDED));
            }
            Stage::Running(run) => self.follow_run(id, run),
            Stage::Ended(run, end) => {
                if self.controller.running(id).is_none() {
                    self.restate(id, job);
                    // It ends in a moment, so it may have the units of jobs that came after it.
                    let (inventory, cluster) = (self.outside.inventory(), &self.active.cluster);
                    let units = Floor::default().take(run, inventory, cluster).unwrap_or_default();
                    self.book(id, run, units);
                }
                self.follow_run(id, run);
                self.conclude(id, end);
                self.mirrored.remove(id, &job.key);
                self.mirrored.settle(&job.key);
            }
        }
    }

    /// Returns false if other jobs have its cores.
    pub(super) fn start_mirrored(
        &mut self,
        id: JobId,
        MirroredJob { job, stage }: &MirroredJob,
        floor: &mut Floor,
    ) -> bool {
        let Stage::Running(run) = stage else { return true };
        let units = match floor.take(run, self.outside.inventory(), &self.active.cluster) {
            Ok(units) => units,
            Err(cause) => {
                self.queue_mirrored(id, job, Some(&cause.to_string()));
                return cause == NoRoom::Unseen;
            }
        };
        self.queue_mirrored(id, job, None);
        self.book(id, run, units);
        true
    }

    fn queue_mirrored(&mut self, id: JobId, job: &ExternalJob, held_for: Option<&str>) {
        self.restate(id, job);
        let is_held = self.controller.state().job(id).is_some_and(|it| it.state == JobState::Held);
        match (is_held, held_for) {
            (false, Some(_)) => self.describe(Event::Hold(id)),
            (true, None) => self.describe(Event::Release(id)),
            _ => {}
        }
        if self.mirrored.set_reason(id, held_for)
            && let Some(reason) = held_for
        {
            self.record(Change::HeldFor(id, reason.into()));
        }
    }

    /// Gives a job that does not run the terms that it has in Slurm.
    fn restate(&mut self, id: JobId, job: &ExternalJob) {
        let (Some(known), Some(live)) =
            (self.controller.admitted(id), self.controller.state().job(id))
        else {
            return;
        };
        if has_terms_of(&known.spec, job) || requests_of(job).any(|it| parse_request(it).is_err()) {
            return;
        }
        let admitted = Arc::new(Admitted { spec: spec_of(job), ..Admitted::clone(known) });
        let record = JobRecord::new(Arc::clone(&admitted), live.state.clone());
        let jobs = vec![JobRecord { attempts: live.attempts, ..record }];
        self.describe(Event::TakeOut(vec![id]));
        let restored = self.controller.restore(Snapshot { jobs, ..Snapshot::default() });
        restored.expect("a job whose request can be read can be restored");
        self.record(Change::Restated(admitted));
    }

    /// A running job may get another time limit, be resumed later, or give up nodes.
    fn follow_run(&mut self, id: JobId, run: &MirroredRun) {
        let (cluster, now) = (Arc::clone(&self.active.cluster), self.shared.now());
        let Some(booking) = self.controller.running(id).and_then(|job| job.state.booking()) else {
            return;
        };
        let held = cluster.nodes_of(&booking.units);
        // Slurm's clock may be ahead.
        let has_new_start = run.start <= now && booking.start != run.start;
        if has_new_start || booking.walltime != run.walltime {
            self.book(id, run, booking.units.clone());
        }
        if (1..held.len()).contains(&run.nodes.len()) {
            let names = held.iter().map(|&node| cluster.node_name(node).to_owned());
            let left =
                Vec::from_iter(names.filter(|it| run.nodes.iter().all(|(its, _)| its != it)));
            if left.len() < held.len()
                && let Err(cause) = self.controller.shrink(id, &left, now)
            {
                tracing::warn!("job {id} keeps nodes that it has left in Slurm: {cause}");
            }
        }
    }

    fn book(&mut self, id: JobId, run: &MirroredRun, units: UnitSet) {
        let (start, walltime) = (run.start.min(self.shared.now()), run.walltime);
        self.describe(Event::Mirror(id, Booking { start, walltime, units, alternative: 0 }));
    }

    fn conclude(&mut self, id: JobId, MirroredEnd { ending, at, why }: &MirroredEnd) {
        if let Some(job) = self.controller.running(id) {
            let mut exit = Exit::new(Attempt::of(job), *ending, *at);
            exit.problem.clone_from(why);
            self.on_exit(&exit);
        }
    }

    pub(super) fn describe(&mut self, event: Event) {
        if let Err(refusal) = self.controller.describe(event, self.shared.now()) {
            tracing::error!("a job does not show as it is in Slurm: {refusal}");
        }
    }
}
