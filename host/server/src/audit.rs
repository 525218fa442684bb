//! What other `admit` policies would say to the jobs that the daemon has taken.

use std::sync::Arc;
use std::time::Instant;

use slotwise_controller::{Auditor, Controller, Error, Host, Owner};
use slotwise_core::{JobId, Policies, Refusal, Request, State, Time};
use slotwise_formats::admission::Identity;
use slotwise_formats::audit::Audit;
use slotwise_formats::spec::Spec;
use slotwise_formats::tasks::Layout;
use tracing::subscriber::{NoSubscriber, with_default};

use crate::active::Active;
use crate::groups::Groups;
use crate::lookahead::TRY_LIMIT;
use crate::problem::Result;
use crate::shared::Shared;

struct Candidate<'a> {
    active: &'a Active,
    groups: &'a Groups,
}

impl Host for Candidate<'_> {
    fn layout(&self, job: u64) -> std::result::Result<Layout, Error> {
        Err(Refusal::UnknownJob(JobId(job)).into())
    }

    fn identity(&self, owner: Owner, user: &str) -> std::result::Result<Identity, Error> {
        Ok(self.active.identity(owner, user, self.groups)?)
    }

    fn adapt(&self, spec: &Spec, request: Request) -> std::result::Result<Request, Error> {
        Ok(self.active.check_queue(&spec.queue).map(|()| request)?)
    }
}

/// Reviews the stored jobs on a copy of the state, newest first, for as long as there is time. The
/// policies' logs are dropped, since they decide nothing.
pub(crate) fn audit(
    shared: &Shared,
    (state, now): (&Arc<State>, Time),
    active: &Active,
    policies: Policies,
) -> Result<Audit> {
    let mut controller = Controller::new(Arc::clone(state), policies, active.site());
    let config = &active.generation.config;
    controller.set_accounting(&config.accounting, &config.accounts);
    let (host, mut auditor) = (Candidate { active, groups: &shared.groups }, Auditor::default());
    let deadline = Instant::now() + TRY_LIMIT;
    let review = |job: &slotwise_controller::Admitted| -> Result<bool> {
        if !auditor.goes_on(Instant::now() < deadline) {
            return Ok(false);
        }
        // A failed lookup ends the audit, or it would count as a refusal.
        shared.groups.of(job.owner)?;
        let own = (0..job.tasks).filter(|index| state.job(JobId(job.id.0 + index)).is_some());
        let user_jobs = state.live_jobs_of(&job.user).saturating_sub(own.count() as u64);
        let reviewed = controller.review_past(job, user_jobs, now, &host);
        auditor.add(&job.reference().to_string(), reviewed.as_deref());
        Ok(true)
    };
    with_default(NoSubscriber::new(), || shared.readers.read(|it| it.newest_first(review)))?;
    Ok(auditor.finish())
}
