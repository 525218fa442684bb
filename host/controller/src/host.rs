//! What the controller asks of whoever drives it.

use slotwise_core::{Ending, JobId, Request, Sizing, State};
use slotwise_formats::admission::Identity;
use slotwise_formats::spec::Spec;
use slotwise_formats::tasks::{Ids, Layout};

use crate::error::Error;
use crate::record::JobRecord;
use crate::run::Owner;

/// The jobs that have left memory, and the rules that depend on who asks and who executes. The
/// defaults are those of a driver that forgets no job, and has one user.
pub trait Host {
    /// The groups of the job with this id. The id of any other task stands for that task alone.
    fn layout(&self, job: u64) -> Result<Layout, Error>;

    /// The stored jobs with these ids, by id.
    fn stored(&self, _ids: &Ids) -> Result<Vec<JobRecord>, Error> {
        Ok(Vec::new())
    }

    /// How those of the stored jobs with these ids ended that have.
    fn endings(&self, _ids: &Ids) -> Result<Vec<(JobId, Ending)>, Error> {
        Ok(Vec::new())
    }

    /// The stored jobs that have ended, and may have to run again if these are retried.
    fn ended_dependents(&self, _ids: &Ids) -> Result<Vec<JobRecord>, Error> {
        Ok(Vec::new())
    }

    /// What was learnt of the memory of the group with this first task.
    fn sizing(&self, _group: JobId) -> Result<Option<Sizing>, Error> {
        Ok(None)
    }

    /// The rank after the highest that a stored task of this group of a gang has.
    fn next_rank(&self, _gang: JobId, _group: &str) -> Result<u32, Error> {
        Ok(0)
    }

    /// The most jobs that may be live at once.
    fn live_jobs_max(&self) -> u64 {
        1_000_000
    }

    /// Whether the cluster may grow. If so, every alternative of a job must fit it now: the `admit`
    /// policy is not told the size of one that does not, which could get past a bound later.
    fn may_grow(&self) -> bool {
        true
    }

    /// What `admit` policies are told of a job's owner. If that is not known, no policy is asked.
    fn identity(&self, _owner: Owner, _user: &str) -> Result<Identity, Error> {
        Ok(Identity::default())
    }

    /// Refuses what cannot be executed here, and puts the request in the form that can.
    fn adapt(&self, _spec: &Spec, request: Request) -> Result<Request, Error> {
        Ok(request)
    }

    /// Refuses what this user may not ask for. The `admit` policy may still grant it.
    fn permit_spec(&self, _spec: &Spec, _owner: Owner, _user: &str) -> Result<(), Error> {
        Ok(())
    }

    /// Refuses admitted jobs, all of one submission, that clash with live or `pending` ones.
    fn permit_jobs<'a>(
        &self,
        _state: &State,
        _jobs: &[JobRecord],
        _pending: impl Iterator<Item = &'a [JobRecord]>,
    ) -> Result<(), Error> {
        Ok(())
    }
}
