//! Tasks that join a gang after it was submitted.

use slotwise_core::{Job, JobId, Outcome};
use slotwise_formats::gang::MemberEntry;
use slotwise_formats::spec::Spec;
use slotwise_formats::tasks::JobRef;

use crate::controller::Controller;
use crate::error::{Error, JoinError};
use crate::host::Host;
use crate::record::{Admitted, jobs_of};
use crate::run::Owner;

impl Controller {
    /// Gives a job that names a gang its place there, and that gang's queue, project and types.
    /// `pending` are admitted, but not live yet.
    pub(crate) fn join<'a>(
        &self,
        spec: &mut Spec,
        owner: Owner,
        pending: impl Iterator<Item = &'a Admitted>,
        host: &impl Host,
    ) -> Result<(), Error> {
        let Some(gang) = spec.join.clone() else { return Ok(()) };
        let cannot = |cause| Error::CannotJoin { gang: JobRef::clone(&gang), cause };
        let layout = host.layout(gang.id)?;
        let (_, gangs_owner) = self.find(JobId(gang.id), host)?.ok_or(cannot(JoinError::NoGang))?;
        if gangs_owner.is_some_and(|theirs| theirs.uid != owner.uid) {
            return Err(cannot(JoinError::NotYours));
        }
        let (mut member, placeholders) = MemberEntry::joining(&layout, gang.group.as_deref())
            .map_err(|cause| cannot(JoinError::NoGroup(cause)))?;
        let first = self.find(placeholders.first, host)?.map(|(job, _)| job);
        let first = first.filter(Job::is_placeholder).ok_or(cannot(JoinError::NoGang))?;
        if matches!(first.state.outcome(), Some(Outcome::Failed | Outcome::Cancelled)) {
            return Err(cannot(JoinError::Over));
        }
        // Defaults would otherwise cost the whole group its placeholders.
        if let Some(theirs) = first.alternatives.first().filter(|it| it.walltime < spec.walltime.0)
        {
            return Err(cannot(JoinError::TooLong(theirs.walltime)));
        }
        spec.queue.clone_from(&first.attributes.queue);
        spec.project.clone_from(&first.attributes.project);
        spec.types.clone_from(&first.attributes.types);

        let (id, group) = (JobId(member.gang), &member.group);
        let mut rank = host.next_rank(id, group)?.max(self.registry.next_rank(id, group));
        for other in pending {
            if let Some(theirs) = &other.spec.member
                && (theirs.gang, &theirs.group) == (member.gang, group)
            {
                rank = rank.max(theirs.first_rank.saturating_add(other.tasks as u32));
            }
        }
        member.first_rank = rank;
        spec.member = Some(member);
        Ok(())
    }

    /// A job in memory or in the archive, with its owner if it has one.
    fn find(&self, id: JobId, host: &impl Host) -> Result<Option<(Job, Option<Owner>)>, Error> {
        if let Some(job) = self.state().job(id) {
            return Ok(Some((job.clone(), self.admitted(id).map(|admitted| admitted.owner))));
        }
        let stored = host.stored(&(id.0..=id.0))?;
        Ok(jobs_of(&stored)?.pop().map(|job| (job, Some(stored[0].admitted.owner))))
    }
}
