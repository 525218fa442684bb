//! The jobs of a call in their order, which a policy may read one at a time.

use std::cell::Cell;
use std::sync::Arc;

use smallvec::SmallVec;

use super::Board;
use crate::line::{Lane, Line, Trial};
use crate::{Cause, Failure, JobId, JobSummary};

#[derive(Default)]
pub(crate) struct Offered {
    /// Those that the policy is given.
    given: SmallVec<[JobId; 2]>,
    /// Has all the jobs, if those are only the first few.
    line: Option<Arc<Line>>,
    /// Where the last given job that was looked for is. Policies mostly move on from there.
    finger: Cell<usize>,
}

/// The jobs behind some job.
pub(super) enum Rest<'a> {
    Listed(&'a [JobId]),
    Lined(&'a Line),
}

pub(super) fn not_given(job: JobId) -> Failure {
    let message = format!("named job {job}, which is not one of the jobs it was given");
    Failure::new(Cause::BadAnswer, message)
}

impl Offered {
    pub(crate) fn listed(jobs: &[JobSummary]) -> Self {
        Self { given: jobs.iter().map(|job| job.id).collect(), ..Self::default() }
    }

    pub(crate) fn lined(line: &Arc<Line>, front: &[JobSummary]) -> Self {
        Self { line: Some(Arc::clone(line)), ..Self::listed(front) }
    }

    pub(super) fn len(&self) -> usize {
        self.line.as_ref().map_or(self.given.len(), |line| line.len())
    }

    pub(super) fn given(&self) -> &[JobId] {
        &self.given
    }

    pub(super) fn all(&self) -> Rest<'_> {
        self.line.as_deref().map_or(Rest::Listed(&self.given), Rest::Lined)
    }

    /// Fails unless `after` is one of the jobs.
    pub(super) fn behind(&self, after: Option<JobId>) -> Result<Rest<'_>, Failure> {
        let Some(job) = after else { return Ok(self.all()) };
        if let Some(line) = &self.line {
            return line.contains(job).then_some(Rest::Lined(line)).ok_or_else(|| not_given(job));
        }
        let (before, ahead) = self.given.split_at(self.finger.get());
        let found = ahead.iter().position(|&its| its == job).map(|found| before.len() + found);
        let found = found.or_else(|| before.iter().rposition(|&its| its == job));
        self.finger.set(found.ok_or_else(|| not_given(job))?);
        Ok(Rest::Listed(&self.given[self.finger.get() + 1..]))
    }

    /// The first job behind `after` that passes the trial, which may be given the job's lane.
    pub(super) fn next_passing(
        &self,
        after: Option<JobId>,
        mut trial: impl FnMut(JobId, Option<&Lane>) -> Trial,
    ) -> Result<Option<JobId>, Failure> {
        Ok(match self.behind(after)? {
            Rest::Listed(jobs) => jobs.iter().copied().find(|&it| trial(it, None) == Trial::Yes),
            Rest::Lined(line) => line.next_passing(after, trial),
        })
    }
}

impl Board {
    /// How many jobs the current call is for.
    pub fn job_count(&self) -> usize {
        self.jobs.len()
    }

    /// The first job of this call, or the one that follows `after`.
    pub fn next_job(
        &self,
        after: Option<JobId>,
        only_ready: bool,
    ) -> Result<Option<JobSummary>, Failure> {
        let summary = |job| self.state.summary_of(&self.state.entries[&job]);
        Ok(match self.jobs.behind(after)? {
            Rest::Listed(jobs) => {
                jobs.iter().map(|&it| summary(it)).find(|it| it.ready || !only_ready)
            }
            Rest::Lined(line) => line.next(after, only_ready).map(summary),
        })
    }
}
