//! Keeping a job for each piece of work that waits in an engine.
//!
//! An external job's key is its job's idempotency key, so it is adopted once, whatever crashes. If
//! it is withdrawn or changed while it waits, its job is cancelled and *disowned*, which frees the
//! key.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use slotwise_controller::Admitted;
use slotwise_core::{JobId, JobState, State, Time};
use slotwise_engines::external::{EngineCommand, ExternalJob, Part};
use slotwise_formats::spec::{Adopted, Spec};
use slotwise_formats::syntax::Length;
use slotwise_formats::tasks::JobRef;
use tokio::sync::oneshot;

use crate::fingerprint::of_external_job as digest;
use crate::forecast::Forecast;
use crate::message::Intake;
use crate::problem::Result;
use crate::reply::Reply;
use crate::store::Store;
use crate::wire::Submitted;

/// An external job that was refused is put to the `admit` policy again after this long.
const RECONSIDER: Duration = Duration::from_secs(20);

struct Adoption {
    /// The first id of the whole job.
    id: JobId,
    live: BTreeSet<JobId>,
    digest: String,
    /// The external job that was last found to have that digest.
    seen: Option<Arc<ExternalJob>>,
}

/// The jobs that wait in the engine now, by key.
pub(super) type Present<'a> = HashMap<&'a str, &'a Arc<ExternalJob>>;

/// A job that no longer matches what waits in the engine.
pub(super) struct Outdated {
    pub(super) id: JobId,
    pub(super) live: BTreeSet<JobId>,
    /// Otherwise it was withdrawn.
    pub(super) is_changed: bool,
}

/// By key.
#[derive(Default)]
pub(super) struct Adoptions {
    live: HashMap<String, Adoption>,
    refused: HashMap<String, (Arc<ExternalJob>, Instant)>,
    /// Those that the `admit` policy has not got to the end of.
    under_review: HashMap<String, (Arc<ExternalJob>, oneshot::Receiver<Result<Submitted>>)>,
}

impl Adoptions {
    pub(super) fn add(&mut self, job: JobId, submission: &Admitted) {
        if let Some(Adopted { key, digest, .. }) = &submission.spec.adopted {
            let id = JobId(*submission.whole.start());
            let new = || Adoption { id, live: BTreeSet::new(), digest: digest.clone(), seen: None };
            self.live.entry(key.clone()).or_insert_with(new).live.insert(job);
        }
    }

    /// Returns the key to dismiss, if that was its last job. A mirrored job is never dismissed.
    pub(super) fn remove(&mut self, job: JobId, spec: &Spec) -> Option<String> {
        let key = &spec.adopted.as_ref()?.key;
        let live = &mut self.live.get_mut(key)?.live;
        if !live.remove(&job) || !live.is_empty() {
            return None;
        }
        self.live.remove(key);
        (!spec.is_mirrored()).then(|| key.clone())
    }

    /// The live jobs of the external job with this key.
    pub(super) fn jobs_of(&self, key: &str) -> impl Iterator<Item = JobId> {
        self.live.get(key).into_iter().flat_map(|adoption| adoption.live.iter().copied())
    }

    /// Returns where the answer to its submission goes.
    pub(super) fn await_admission(&mut self, external_job: &Arc<ExternalJob>) -> Reply<Submitted> {
        let (reply, answer) = oneshot::channel();
        self.under_review.insert(external_job.key.clone(), (Arc::clone(external_job), answer));
        reply
    }

    /// Reads the answers that have come, and returns what the engine is to be told of them.
    pub(super) fn take_refusals(&mut self) -> Vec<EngineCommand> {
        let mut refusals = Vec::new();
        self.under_review.retain(|_, (external_job, answer)| match answer.try_recv() {
            Ok(Err(problem)) => {
                refusals.push((Arc::clone(external_job), problem.message));
                false
            }
            other => matches!(other, Err(oneshot::error::TryRecvError::Empty)),
        });
        let explain = |(external_job, message): (Arc<ExternalJob>, String)| {
            self.refuse(&external_job);
            EngineCommand::Explain(external_job.key.clone(), message)
        };
        refusals.into_iter().map(explain).collect()
    }

    /// Whether an external job is neither adopted, under review, nor lately refused.
    pub(super) fn is_new(&self, key: &str) -> bool {
        !self.under_review.contains_key(key)
            && !self.live.contains_key(key)
            && !self.refused.contains_key(key)
    }

    fn refuse(&mut self, external_job: &Arc<ExternalJob>) {
        self.refused.insert(external_job.key.clone(), (Arc::clone(external_job), Instant::now()));
    }

    /// Forgets the refusals that are old, or whose job has changed or gone.
    pub(super) fn expire_refusals(&mut self, present: &Present<'_>) {
        self.under_review.retain(|key, _| present.contains_key(&**key));
        self.refused.retain(|key, (was, at)| {
            present.get(&**key) == Some(&&*was) && at.elapsed() < RECONSIDER
        });
    }

    pub(super) fn reconsider(&mut self) {
        self.refused.clear();
    }

    /// The external jobs that are no longer as they were adopted, each with the digest that it had.
    pub(super) fn changed(&mut self, present: &Present<'_>) -> Vec<(Arc<ExternalJob>, String)> {
        let mut changed = Vec::new();
        for (key, adoption) in &mut self.live {
            let Some(&external_job) = present.get(&**key) else { continue };
            if adoption.seen.as_ref() == Some(external_job) {
                continue;
            }
            if digest(external_job) == adoption.digest {
                adoption.seen = Some(Arc::clone(external_job));
            } else {
                changed.push((Arc::clone(external_job), adoption.digest.clone()));
            }
        }
        changed
    }

    /// Its jobs now stand for the external job as it is here.
    pub(super) fn renew(&mut self, external_job: &Arc<ExternalJob>) {
        if let Some(adoption) = self.live.get_mut(&external_job.key) {
            adoption.digest = digest(external_job);
            adoption.seen = Some(Arc::clone(external_job));
        }
    }

    /// Removes the adoptions whose external job was withdrawn or changed while it waited.
    pub(super) fn take_outdated(&mut self, present: &Present<'_>, state: &State) -> Vec<Outdated> {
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
        let mut outdated = Vec::new();
        for (key, Adoption { id, live, .. }) in self.live.extract_if(is_outdated) {
            outdated.push(Outdated { id, live, is_changed: present.contains_key(&*key) });
        }
        outdated
    }

    /// Why each adopted job waits, for its engine to show.
    pub(super) fn explanations(&self, state: &State, forecast: &Forecast) -> Vec<EngineCommand> {
        let mut commands = Vec::new();
        for (key, Adoption { id, live, .. }) in &self.live {
            if let Some(job) = state.job(*id)
                && live.contains(id)
                && !job.is_placeholder()
                && matches!(job.state, JobState::Waiting | JobState::Held)
                && let Some(why) = forecast.why(*id)
            {
                commands.push(EngineCommand::Explain(key.clone(), format!("job {id} {why}")));
            }
        }
        commands
    }
}

/// No client can send this, since a header is ASCII.
fn idempotency_key(key: &str) -> String {
    format!("§{key}")
}

/// The job under a key of the external job's owner.
pub(super) fn job_of(store: &Store, external_job: &ExternalJob, key: &str) -> Result<Option<u64>> {
    Ok(store.submitted_with(external_job.owner.uid, &idempotency_key(key))?.map(|it| it.id))
}

/// `None` for a member of a gang that was refused.
pub(super) fn intake(
    store: &Store,
    external_job: &ExternalJob,
    now: Time,
) -> Result<Option<Intake>> {
    let ExternalJob {
        key,
        name,
        owner,
        user,
        project,
        queue,
        priority,
        labels,
        types,
        submitted,
        request,
        walltime,
        or,
        part,
    } = external_job.clone();
    let (adopted, walltime) =
        (Some(Adopted { key, digest: digest(external_job), is_mirrored: false }), Length(walltime));
    let mut spec = Spec {
        name,
        project,
        queue,
        priority,
        labels,
        types,
        request,
        walltime,
        or,
        adopted,
        ..Spec::default()
    }
    .with_given([]);
    match part {
        Part::Alone => {}
        Part::Gang(gang, groups) => {
            spec.gang = Some(gang);
            spec.groups = groups;
        }
        Part::Member { gang, group } => {
            let Some(id) = job_of(store, external_job, &gang)? else { return Ok(None) };
            spec.join = Some(JobRef { id, group: Some(group), task: None });
        }
    }
    let key = Some(idempotency_key(&external_job.key));
    let submitted = submitted.min(now);
    Ok(Some(Intake { spec, owner, user, key, fingerprint: String::new(), submitted }))
}
