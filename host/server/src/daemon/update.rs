//! Updates: permitted, admitted, written, and only then made.

use slotwise_controller::{PreparedUpdate, Reviews, Revision};
use slotwise_core::{JobId, JobState};
use slotwise_formats::amendment::Amendment;
use slotwise_formats::engine::Engine;
use slotwise_formats::spec::Spec;

use super::Daemon;
use crate::message::Edit;
use crate::problem::{Problem, Result};
use crate::store::Change;
use crate::wire::{Announcement, Updated, UpdatedTerms};

impl Daemon {
    pub(super) fn update(
        &mut self,
        edit: &Edit,
        reviews: &mut Reviews,
        has_time: impl FnMut() -> bool + Send + 'static,
    ) -> Result<Updated> {
        // These count only if the work gets as far as the policy again.
        let mut earlier = std::mem::take(reviews);
        // What is written below must come after all that has happened to these jobs.
        self.write();
        if !self.unwritten.is_empty() {
            return Err(Problem::unwritten("earlier changes still wait"));
        }
        if let Some(running) = self.controller.running_for_update(&edit.ids)? {
            return self.set_walltime(edit, running);
        }
        let now = self.shared.now();
        let (controller, host) = self.controller_and_host();
        let permit = |spec: &Spec| Ok(host.rights().check_asked(spec, edit.uid, &edit.user)?);
        let prepared = controller.review_in_slices(&mut earlier, has_time, |controller| {
            controller.prepare_update((&edit.ids, &edit.terms), edit.uid, permit, now, &host)
        });
        *reviews = earlier;
        let prepared = prepared.inspect_err(|error| self.report_admission(error))?;
        if !self.active.is_admin(edit.uid, &edit.user) {
            let (_, host) = self.controller_and_host();
            for revision in &prepared.revisions {
                host.rights().check_shared_names(&revision.admitted, &[])?;
            }
            self.allowances.check_update(&prepared.revisions, &self.active.generation.config)?;
        }
        self.write_update(prepared)
    }

    pub(super) fn write_update(&mut self, update: PreparedUpdate) -> Result<Updated> {
        let written = self
            .store
            .transact(|store| update.revisions.iter().try_for_each(|it| store.revise(it)));
        if let Err(error) = written {
            self.record(Change::Probe);
            return Err(Problem::unwritten(error));
        }
        let revisions = self.controller.commit_update(update, self.shared.now());
        let tasks = || revisions.iter().flat_map(|revision| &revision.before);
        for task in tasks() {
            self.holders.remove(task.id, &task.admitted);
            self.allowances.remove(&task.admitted);
        }
        for task in tasks() {
            self.track(task.id);
        }
        for Revision { admitted, .. } in &revisions {
            self.notices.on_admission(&self.shared, &admitted.spec.queue);
            self.shared
                .announce(Announcement::Updated { id: admitted.id.0, tasks: admitted.tasks });
        }
        self.publish_counts();
        let count = |is_counted: fn(&JobState) -> bool| {
            tasks().filter(|task| is_counted(&task.state)).count() as u64
        };
        Ok(Updated {
            jobs: count(|state| matches!(state, JobState::Waiting | JobState::Held)),
            running: count(|state| matches!(state, JobState::Running(_))),
            terms: revisions.iter().map(terms).collect(),
            amendments: Amendment::distinct(
                revisions.iter().flat_map(|it| &it.admitted.amendments),
            ),
        })
    }

    fn set_walltime(&mut self, edit: &Edit, running: Vec<JobId>) -> Result<Updated> {
        if running.iter().all(|&job| self.controller.is_starting(job)) {
            return Err(Problem::refused(
                "Slurm has been given the job; it can be changed if Slurm does not start it",
            ));
        }
        let Some(walltime) = edit.terms.only_walltime() else {
            return Err(Problem::refused(
                "the job has started, so only its walltime can change, and only an admin may do that",
            ));
        };
        if !self.active.is_admin(edit.uid, &edit.user) {
            return Err(Problem::forbidden(
                "the job has started, so only an admin may change its walltime",
            ));
        }
        if let Some(Engine::Slurm(_)) = self.engine() {
            return Err(Problem::refused(
                "on Slurm, the walltime of a running job follows its time limit; change that with `scontrol update`",
            ));
        }
        if let Some(name) = self.engine().map(|engine| engine.name()) {
            return Err(Problem::refused(format_args!(
                "on {name}, a job keeps the walltime that it started with"
            )));
        }
        if self.executors.has_fixed_walltimes() {
            return Err(Problem::refused(
                "the job runs under the keeper process of slotwise 1.0, which cannot change a walltime; that keeper is replaced once it has no jobs",
            ));
        }
        let jobs = running.len() as u64;
        self.controller.set_walltime(running, walltime, self.shared.now())?;
        let (id, user) = (edit.ids.start(), &edit.user);
        tracing::info!("{user} gave the running job {id} a walltime of {walltime} s");
        Ok(Updated { jobs, running: 0, terms: Vec::new(), amendments: Vec::new() })
    }
}

fn terms(Revision { admitted, holds, .. }: &Revision) -> UpdatedTerms {
    let spec = &admitted.spec;
    UpdatedTerms {
        job: admitted.reference().to_string(),
        request: spec.request.clone(),
        walltime: spec.walltime.0,
        queue: spec.queue.clone(),
        priority: spec.priority,
        held: *holds,
    }
}
