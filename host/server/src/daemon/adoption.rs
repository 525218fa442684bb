//! Keeping a job for each piece of work that waits in an engine.
//!
//! An applicant's key is its job's idempotency key, so it is adopted once, whatever crashes. If it
//! is withdrawn or changed while it waits, its job is cancelled and *disowned*, which frees the key.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use slotwise_controller::Admitted;
use slotwise_core::{JobId, JobState};
use slotwise_engines::external::{EngineCommand, ExternalJob, Part};
use slotwise_formats::engine::Engine;
use slotwise_formats::spec::{Adopted, Spec};
use slotwise_formats::syntax::Length;
use slotwise_formats::tasks::JobRef;
use tokio::sync::oneshot;

use super::{BATCH_MAX, Daemon, Intake};
use crate::fingerprint::of_external_job as digest;
use crate::problem::Result;
use crate::store::Change;

/// An applicant that was refused is put to the `admit` policy again after this long.
const RECONSIDER: Duration = Duration::from_secs(20);

struct Adoption {
    /// The first id of the whole job.
    id: JobId,
    live: BTreeSet<JobId>,
    digest: String,
    /// The applicant that was last found to have that digest.
    seen: Option<Arc<ExternalJob>>,
}

/// By key.
#[derive(Default)]
pub(super) struct Adoptions {
    live: HashMap<String, Adoption>,
    refused: HashMap<String, (Arc<ExternalJob>, Instant)>,
}

impl Adoptions {
    pub(super) fn add(&mut self, job: JobId, submission: &Admitted) {
        if let Some(Adopted { key, digest }) = &submission.spec.adopted {
            let id = JobId(*submission.whole.start());
            let new = || Adoption { id, live: BTreeSet::new(), digest: digest.clone(), seen: None };
            self.live.entry(key.clone()).or_insert_with(new).live.insert(job);
        }
    }

    /// Returns the key if that was its last job.
    pub(super) fn remove(&mut self, job: JobId, spec: &Spec) -> Option<String> {
        let key = &spec.adopted.as_ref()?.key;
        let live = &mut self.live.get_mut(key)?.live;
        (live.remove(&job) && live.is_empty())
            .then(|| self.live.remove_entry(key))?
            .map(|(key, _)| key)
    }

    pub(super) fn reconsider(&mut self) {
        self.refused.clear();
    }
}

/// No client can send this, since a header is ASCII.
fn idempotency_key(key: &str) -> String {
    format!("§{key}")
}

impl Daemon {
    pub(super) fn review_external_jobs(&mut self, external_jobs: &[Arc<ExternalJob>]) {
        let present: HashMap<&str, &Arc<ExternalJob>> =
            external_jobs.iter().map(|it| (&*it.key, it)).collect();
        self.disown_outdated(&present);
        self.write();
        if !self.unwritten.is_empty() {
            return;
        }
        let Adoptions { live, refused } = &mut self.adoptions;
        refused.retain(|key, (was, at)| {
            present.get(&**key) == Some(&&*was) && at.elapsed() < RECONSIDER
        });
        let new = external_jobs
            .iter()
            .filter(|it| !live.contains_key(&it.key) && !refused.contains_key(&it.key));
        let (gangs, others): (Vec<_>, Vec<_>) =
            new.partition(|it| matches!(it.part, Part::Gang(..)));
        gangs.chunks(BATCH_MAX).chain(others.chunks(BATCH_MAX)).for_each(|batch| self.adopt(batch));
    }

    fn disown_outdated(&mut self, present: &HashMap<&str, &Arc<ExternalJob>>) {
        let state = Arc::clone(self.controller.state());
        let has_left_it = |&job: &JobId| {
            state
                .job(job)
                .is_some_and(|it| matches!(it.state, JobState::Running(_)) && !it.is_placeholder())
        };
        let is_outdated = |key: &String, adoption: &mut Adoption| {
            let external_job = present.get(&**key).copied();
            if external_job.is_some() && external_job == adoption.seen.as_ref()
                || adoption.live.iter().any(has_left_it)
            {
                return false;
            }
            adoption.seen = external_job.filter(|it| digest(it) == adoption.digest).cloned();
            adoption.seen.is_none()
                && adoption
                    .live
                    .iter()
                    .any(|&job| state.job(job).is_some_and(|it| it.state.outcome().is_none()))
        };
        let outdated = Vec::from_iter(self.adoptions.live.extract_if(is_outdated));
        drop(state);
        for (key, Adoption { id, live, .. }) in outdated {
            let what =
                if present.contains_key(&*key) { "changed, and adopted anew" } else { "withdrawn" };
            let why = format!("was {what} in {}", self.engine().map_or("its engine", Engine::name));
            self.controller.withdraw(live, &why, self.shared.now());
            self.record(Change::Disowned(id));
            self.pace.hasten();
        }
    }

    fn adopt(&mut self, external_jobs: &[&Arc<ExternalJob>]) {
        let (mut submissions, mut answers, mut orders) = (Vec::new(), Vec::new(), Vec::new());
        for &external_job in external_jobs {
            match (self.job_of(external_job, &external_job.key), self.intake(external_job)) {
                // Its job has ended, or it would be live.
                (Ok(Some(_)), _) => orders.push(EngineCommand::Dismiss(external_job.key.clone())),
                (Ok(None), Ok(Some(intake))) => {
                    let (reply, answer) = oneshot::channel();
                    submissions.push((intake, reply));
                    answers.push((external_job, answer));
                }
                (Err(problem), _) | (_, Err(problem)) => tracing::error!("{problem}"),
                (_, Ok(None)) => {}
            }
        }
        self.submit_all(submissions);
        for (external_job, mut answer) in answers {
            if let Ok(Err(problem)) = answer.try_recv() {
                orders.push(EngineCommand::Explain(external_job.key.clone(), problem.message));
                self.adoptions
                    .refused
                    .insert(external_job.key.clone(), (Arc::clone(external_job), Instant::now()));
            }
        }
        self.executors.tell_engine(orders);
    }

    /// The job under a key of the applicant's owner.
    fn job_of(&self, external_job: &ExternalJob, key: &str) -> Result<Option<u64>> {
        Ok(self
            .store
            .submitted_with(external_job.owner.uid, &idempotency_key(key))?
            .map(|(it, _)| it.id))
    }

    /// `None` for a member of a gang that was refused.
    fn intake(&self, external_job: &ExternalJob) -> Result<Option<Intake>> {
        let ExternalJob {
            key,
            name,
            owner,
            user,
            project,
            queue,
            priority,
            labels,
            submitted,
            request,
            walltime,
            part,
        } = external_job.clone();
        let (adopted, walltime) =
            (Some(Adopted { key, digest: digest(external_job) }), Length(walltime));
        let mut spec = Spec {
            name,
            project,
            queue,
            priority,
            labels,
            request,
            walltime,
            adopted,
            ..Spec::default()
        };
        match part {
            Part::Alone => {}
            Part::Gang(gang, groups) => (spec.gang, spec.groups) = (Some(gang), groups),
            Part::Member { gang, group } => {
                let Some(id) = self.job_of(external_job, &gang)? else { return Ok(None) };
                spec.join = Some(JobRef { id, group: Some(group), task: None });
            }
        }
        let (key, submitted) =
            (Some(idempotency_key(&external_job.key)), submitted.min(self.shared.now()));
        Ok(Some(Intake { spec, owner, user, key, fingerprint: String::new(), submitted }))
    }

    /// Tells each waiting pod what the last forecast says of it. For Slurm that would be a command
    /// for each job, and its users have `squeue` to show that a job is in its gate.
    pub(super) fn explain_to_external_jobs(&self) {
        if !matches!(self.engine(), Some(Engine::Kubernetes(_))) {
            return;
        }
        let (forecast, state) =
            (Arc::clone(&self.shared.forecast.borrow()), self.controller.state());
        let explain = |(key, Adoption { id, live, .. }): (&String, &Adoption)| {
            let job = state.job(*id).filter(|it| live.contains(id) && !it.is_placeholder())?;
            let why = match job.state {
                JobState::Waiting | JobState::Held => forecast.why(*id),
                _ => None,
            };
            Some(EngineCommand::Explain(key.clone(), format!("job {id} {}", why?)))
        };
        self.executors.tell_engine(self.adoptions.live.iter().filter_map(explain).collect());
    }
}
