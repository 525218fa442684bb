//! Which job here stands for which of Slurm's.

use std::collections::{HashMap, HashSet};

use slotwise_core::JobId;
use slotwise_engines::external::{ExternalJob, identity};
use slotwise_formats::spec::{Adopted, Spec};
use slotwise_formats::syntax::Length;

#[derive(Default)]
pub(crate) struct MirroredJobs {
    /// By identity.
    live: HashMap<String, JobId>,
    /// Those that have ended on both sides. Slurm lists them for minutes, and the store is asked once.
    settled: HashSet<String>,
    /// Why each held job is held, as it is stored.
    reasons: HashMap<JobId, String>,
}

impl MirroredJobs {
    /// Notes a job that has come into memory, if it is a mirrored one.
    pub(crate) fn add(&mut self, job: JobId, spec: &Spec) {
        if let Some(Adopted { key, is_mirrored: true, .. }) = &spec.adopted {
            self.live.insert(identity(key).into(), job);
        }
    }

    pub(super) fn remove(&mut self, job: JobId, key: &str) {
        self.live.remove(identity(key));
        self.reasons.remove(&job);
    }

    /// With the identity of each.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, JobId)> {
        self.live.iter().map(|(name, &job)| (name.as_str(), job))
    }

    pub(super) fn job(&self, key: &str) -> Option<JobId> {
        self.live.get(identity(key)).copied()
    }

    pub(super) fn knows(&self, key: &str) -> bool {
        self.live.contains_key(identity(key)) || self.settled.contains(identity(key))
    }

    pub(super) fn settle(&mut self, key: &str) {
        self.settled.insert(identity(key).into());
    }

    pub(super) fn keep_settled(&mut self, is_kept: impl Fn(&str) -> bool) {
        self.settled.retain(|name| is_kept(name));
    }

    /// Returns whether that is news.
    pub(super) fn set_reason(&mut self, job: JobId, reason: Option<&str>) -> bool {
        if self.reasons.get(&job).map(String::as_str) == reason {
            return false;
        }
        match reason {
            Some(reason) => self.reasons.insert(job, reason.into()),
            None => self.reasons.remove(&job),
        };
        true
    }
}

/// No client can send this, and no adopted job has it. So mode `place` never takes a mirrored job that
/// has ended here for one that it must cancel in Slurm.
pub(super) fn idempotency_key(key: &str) -> String {
    format!("¶{}", identity(key))
}

pub(super) fn spec_of(job: &ExternalJob) -> Spec {
    let adopted = Adopted { key: job.key.clone(), digest: String::new(), is_mirrored: true };
    let spec = Spec {
        name: job.name.clone(),
        project: job.project.clone(),
        queue: job.queue.clone(),
        priority: job.priority,
        labels: job.labels.clone(),
        types: job.types.clone(),
        request: job.request.clone(),
        walltime: Length(job.walltime),
        or: job.or.clone(),
        adopted: Some(adopted),
        ..Spec::default()
    };
    spec.with_given([])
}

pub(super) fn has_terms_of(spec: &Spec, job: &ExternalJob) -> bool {
    (&spec.name, &spec.project, &spec.queue) == (&job.name, &job.project, &job.queue)
        && (spec.priority, &spec.labels, &spec.types) == (job.priority, &job.labels, &job.types)
        && (&spec.request, spec.walltime.0, &spec.or) == (&job.request, job.walltime, &job.or)
}

/// One for each way in which it can run.
pub(super) fn requests_of(job: &ExternalJob) -> impl Iterator<Item = &str> {
    job.or.iter().map(|it| it.request.as_str()).chain([job.request.as_str()])
}
