//! What users do to jobs.

use std::collections::BTreeSet;

use slotwise_core::{Event, JobId, NodeId, Outcome, Refusal, Report, Time};
use slotwise_formats::amendment::Amendment;
use slotwise_formats::shrink::find_nodes;
use slotwise_formats::tasks::Ids;

use crate::admit::Circumstances;
use crate::change::Change;
use crate::controller::Controller;
use crate::error::Error;
use crate::host::Host;
use crate::record::JobRecord;
use crate::reviews::Slice;
use crate::snapshot::Snapshot;

/// What can be done to a job, or to several of its tasks at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the core's events say what each does")]
pub enum Action {
    Cancel,
    Hold,
    Release,
    Retry,
    Waive,
}

impl Action {
    fn event(self, job: JobId) -> Event {
        match self {
            Self::Cancel => Event::Cancel(job),
            Self::Hold => Event::Hold(job),
            Self::Release => Event::Release(job),
            Self::Retry => Event::Retry(job),
            Self::Waive => Event::Waive(job),
        }
    }
}

/// What an action did.
#[derive(Debug)]
pub struct Acted {
    /// How many jobs it applied to.
    pub jobs: u64,
    /// The jobs that it brought back from the archive into memory.
    pub recalled: Vec<JobId>,
    /// What the `admit` policies said of a retry. Their changes are not made.
    pub amendments: Vec<Amendment>,
}

impl Controller {
    /// Among several tasks it applies to those that it can, and is refused only if there are none.
    pub fn act(
        &mut self,
        action: Action,
        ids: &Ids,
        now: Time,
        host: &impl Host,
    ) -> Result<Acted, Error> {
        let joined = match action {
            Action::Cancel => self.joined(ids, host)?,
            _ => Vec::new(),
        };
        let (archived, amendments) = self.archived_for(action, ids, now, host)?;
        let mut untouched: BTreeSet<JobId> = archived.iter().map(|job| job.id).collect();
        self.restore(Snapshot::of_jobs(archived, self.state(), host)?)?;

        let mut applied = self.scheduler.apply_to_each(ids.clone(), |job| action.event(job));
        for job in joined {
            if self.scheduler.apply(Event::Cancel(job)).is_ok() {
                applied = Ok(applied.unwrap_or(0) + 1);
            }
        }
        let earlier = self.changes.len();
        self.absorb(now, None);
        let mut recalled = Vec::new();
        for change in &self.changes[earlier..] {
            if let Change::Queued { job, .. } | Change::Ended { job, .. } = *change
                && untouched.remove(&job)
            {
                recalled.push(job);
            }
        }
        for job in untouched {
            self.forget(job);
        }
        if let Err(Refusal::WrongState { job, state, .. }) = &mut applied
            && self.is_starting(*job)
        {
            *state = "being started";
        }
        Ok(Acted { jobs: applied?, recalled, amendments })
    }

    /// Cancels jobs for a cause of the driver's own, which those that end at once keep.
    pub fn withdraw(&mut self, jobs: impl IntoIterator<Item = JobId>, cause: &str, now: Time) {
        for job in jobs {
            if self.state().job(job).is_some_and(|job| job.state.outcome().is_none()) {
                self.apply(Event::Cancel(job));
            }
        }
        self.absorb(now, Some(cause));
    }

    /// A running job returns the nodes with these names. Returns those that it keeps; with none it
    /// is cancelled.
    pub fn shrink(
        &mut self,
        job: JobId,
        nodes: &[String],
        now: Time,
    ) -> Result<Vec<NodeId>, Error> {
        let nodes = find_nodes(self.state().cluster(), nodes)?;
        let units = match self.state().held_of_nodes(job, &nodes) {
            Err(Refusal::UnknownJob(_)) => return Err(Error::ShrinkOfEnded(job)),
            held => held?,
        };
        self.scheduler.apply(Event::Shrink(job, units, now))?;
        self.absorb(now, None);
        Ok(match self.changes.last() {
            Some(Change::Shrunk { units, .. }) => self.state().cluster().nodes_of(units),
            _ => Vec::new(),
        })
    }

    /// An elastic job or one of its processes says how it is getting on.
    pub fn report(&mut self, job: JobId, report: Report, now: Time) -> Result<(), Refusal> {
        self.scheduler.apply(Event::Report(job, report, now))?;
        self.absorb(now, None);
        Ok(())
    }

    /// If `ids` are a whole gang, the tasks that joined it.
    fn joined(&self, ids: &Ids, host: &impl Host) -> Result<Vec<JobId>, Error> {
        let Some(jobs) = self.registry.gang(JobId(*ids.start())) else { return Ok(Vec::new()) };
        if host.layout(*ids.start())?.ids() != *ids {
            return Ok(Vec::new());
        }
        Ok(jobs.iter().copied().filter(|job| !ids.contains(&job.0)).collect())
    }

    /// The jobs that the action may touch, and that have left memory. A retry is checked first,
    /// and comes with what the `admit` policies said.
    fn archived_for(
        &mut self,
        action: Action,
        ids: &Ids,
        now: Time,
        host: &impl Host,
    ) -> Result<(Vec<JobRecord>, Vec<Amendment>), Error> {
        let mut archived = Vec::new();
        if ids.clone().any(|id| self.state().job(JobId(id)).is_none()) {
            archived = host.stored(ids)?;
            archived.sort_by_key(|job| job.id);
            archived.retain(|job| self.state().job(job.id).is_none());
        }
        if action != Action::Retry {
            return Ok((archived, Vec::new()));
        }
        let mut ended = archived.clone();
        let in_memory = ids.clone().filter_map(|id| self.record(JobId(id)));
        ended.extend(in_memory.filter(|job| job.state.outcome().is_some()));
        ended.sort_by_key(|job| job.id);
        if ids.start() < ids.end() {
            ended.retain(|job| job.state.outcome() != Some(Outcome::Succeeded));
        }
        let resumed = self.slice.as_ref().and_then(Slice::resumes_at).unwrap_or(0);
        let mut before = 0;
        let groups = ended.chunk_by(JobRecord::is_beside).map(|tasks| {
            before += tasks.len() as u64;
            (tasks, before - tasks.len() as u64)
        });
        let (earlier, rest): (Vec<_>, Vec<_>) =
            groups.partition(|it| it.0[0].admitted.id.0 < resumed);
        let mut amendments = Vec::new();
        // The answers for the earlier ones are kept, but their jobs may have changed since.
        for (tasks, before) in rest.into_iter().chain(earlier) {
            amendments.extend(self.readmit(tasks, before, now, host)?);
        }
        let mut dependents = host.ended_dependents(ids)?;
        dependents.retain(|job| self.state().job(job.id).is_none());
        dependents.sort_by_key(|job| job.id);
        // They come back with it, so they too are held to their owners' limits.
        dependents.retain(|job| archived.binary_search_by_key(&job.id, |it| it.id).is_err());
        for tasks in dependents.chunk_by(JobRecord::is_beside) {
            host.permit_jobs(self.state(), tasks, std::iter::empty())?;
        }
        archived.append(&mut dependents);
        archived.sort_by_key(|job| job.id);
        archived.dedup_by_key(|job| job.id);
        self.check_room(archived.len() as u64, links_of(&archived), host)?;
        Ok((archived, Amendment::distinct(&amendments)))
    }

    /// A retry is held to the limits of a submission, but keeps the terms that it was admitted on.
    /// `before` tasks of other groups are retried with these.
    fn readmit(
        &mut self,
        tasks: &[JobRecord],
        before: u64,
        now: Time,
        host: &impl Host,
    ) -> Result<Vec<Amendment>, Error> {
        let (group, count) = (&*tasks[0].admitted, tasks.len() as u64);
        if let Some(adopted) = &group.spec.adopted {
            return Err(Error::RetryOfAdopted(adopted.id().into()));
        }
        self.check_room(count, links_of(tasks), host)?;
        host.permit_jobs(self.state(), tasks, std::iter::empty())?;
        let user_jobs = self.state().live_jobs_of(&group.user) + before;
        let circumstances = Circumstances {
            keeps_terms: true,
            ..Circumstances::again(group, count, user_jobs, now)
        };
        Ok(self.admit(group.spec.clone(), circumstances, host)?.1)
    }
}

/// How many dependencies the core keeps for these jobs, which are in the order of their ids.
fn links_of(jobs: &[JobRecord]) -> u64 {
    let shared =
        jobs.chunk_by(JobRecord::is_beside).flat_map(|tasks| tasks[0].admitted.after.iter());
    let own = jobs.iter().flat_map(|job| &job.after);
    shared.chain(own).map(|after| after.through.0 - after.on.0 + 1).sum()
}
