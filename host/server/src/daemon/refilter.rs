//! A waiting pod keeps its job when taints, volumes or other pods change where it may go.

use slotwise_controller::Revision;
use slotwise_engines::external::{ExternalJob, Part};
use slotwise_formats::engine::Engine;

use super::Daemon;
use super::adoption::Present;
use crate::fingerprint::of_external_job as digest;
use crate::problem::{Problem, Result};

impl Daemon {
    /// Gives the jobs of such pods their new filters.
    pub(super) fn follow_filters(&mut self, present: &Present<'_>) -> Result<()> {
        if !matches!(self.engine(), Some(Engine::Kubernetes(_))) {
            return Ok(());
        }
        let changed = self.adoptions.changed(present);
        if !changed.is_empty() {
            // The new terms must be written after all that has happened to these jobs.
            self.write();
            if !self.unwritten.is_empty() {
                return Err(Problem::unwritten("earlier changes still wait"));
            }
        }
        let (mut revisions, mut kept) = (Vec::new(), Vec::new());
        for (external_job, earlier) in changed {
            if let Some(its) = self.refiltered(&external_job, &earlier) {
                revisions.extend(its);
                kept.push(external_job);
            }
        }
        if !revisions.is_empty() {
            let (controller, host) = self.controller_and_host();
            let update = controller.prepare_revisions(revisions, &host)?;
            self.write_update(update)?;
            for external_job in &kept {
                self.adoptions.renew(external_job);
            }
            self.pace.hasten();
        }
        if self.controller.release_misplaced(self.shared.now()) {
            self.pace.hasten();
        }
        Ok(())
    }

    /// `None` unless it would have the `earlier` digest but for its filters.
    fn refiltered(&self, external_job: &ExternalJob, earlier: &str) -> Option<Vec<Revision>> {
        let (mut was, new_digest) = (external_job.clone(), digest(external_job));
        let group_of = |job| self.controller.admitted(job).map(|group| group.id);
        let (live, mut revisions) = (Vec::from_iter(self.adoptions.jobs_of(&was.key)), Vec::new());
        for tasks in live.chunk_by(|&one, &other| group_of(one) == group_of(other)) {
            let asked = self.controller.admitted(tasks[0])?.as_asked();
            let request = match &mut was.part {
                Part::Gang(_, groups) => {
                    let name = &asked.member.as_ref()?.group;
                    groups.iter_mut().find(|it| it.name == *name)?.request.as_mut()?
                }
                Part::Alone | Part::Member { .. } => &mut was.request,
            };
            let request = std::mem::replace(request, asked.request);
            revisions.push(self.controller.refiltered(tasks, request, &new_digest)?);
        }
        if let Part::Gang(_, groups) = &was.part {
            was.request = groups.first()?.request.clone()?;
        }
        (digest(&was) == earlier).then_some(revisions)
    }
}
