//! Submitting a job file. All of it is refused before anything runs, if any job of it never could.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::unistd::{getegid, geteuid};
use slotwise_controller::{Batch, Controller, Error, Host, Owner, Site, Submission};
use slotwise_core::{Effect, JobId, Policies, Reason, Refusal, State};
use slotwise_engines::local::{BadSignal, CheckpointSignal};
use slotwise_engines::now;
use slotwise_formats::admission::Identity;
use slotwise_formats::job_file::{FileJob, JobFile, label};
use slotwise_formats::policy::queue_tree;
use slotwise_formats::quota::check_quota_levels;
use slotwise_formats::tasks::Layout;
use slotwise_formats::{cluster, outage};

use crate::output;

/// The environment and the folder of each job, by its first id.
pub(super) type Envs = BTreeMap<JobId, (BTreeMap<String, String>, PathBuf)>;

#[derive(Debug, thiserror::Error)]
pub(super) enum FileError {
    #[error("{0}")]
    Invalid(Box<dyn std::error::Error + Send + Sync>),
    #[error("{job}: `signal`: {cause}")]
    Signal { job: String, cause: BadSignal },
    #[error("{job} {reason}")]
    NeverFits { job: String, reason: Box<Reason> },
    #[error("{job} could never run: it {reason}{remarks}")]
    NeverReady { job: String, reason: Box<Reason>, remarks: String },
    #[error("{job}: {cause}")]
    Refused { job: String, cause: Error },
    #[error("your groups cannot be looked up for the admit policy: {0}")]
    Groups(std::io::Error),
    #[error(transparent)]
    Controller(#[from] Error),
}

impl FileError {
    pub(super) fn invalid(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Invalid(cause.into())
    }
}

struct FileHost {
    /// Those of the file's jobs, which may name each other in any order.
    layouts: BTreeMap<u64, Layout>,
    /// That of whoever runs the file, whatever `user` its jobs name.
    identity: Identity,
}

impl Host for FileHost {
    fn layout(&self, job: u64) -> Result<Layout, Error> {
        self.layouts.get(&job).cloned().ok_or(Refusal::UnknownJob(JobId(job)).into())
    }

    fn identity(&self, _: Owner, _: &str) -> Result<Identity, Error> {
        Ok(self.identity.clone())
    }

    /// A file has a limit of its own.
    fn live_jobs_max(&self) -> u64 {
        u64::MAX
    }

    fn may_grow(&self) -> bool {
        false
    }
}

/// One for the file's idle cluster.
pub(super) fn controller(
    file: &JobFile,
    policies: Policies,
    site: Site,
) -> Result<Controller, FileError> {
    let cluster = Arc::new(cluster::build(&file.cluster).map_err(FileError::invalid)?);
    queue_tree(&file.policy_config(Path::new("")).queues, Some(&cluster))
        .map_err(FileError::invalid)?;
    check_quota_levels(&file.quotas(Path::new("")).listed, &cluster).map_err(FileError::invalid)?;
    let outages = outage::build(&file.unavailable, &cluster).map_err(FileError::invalid)?;
    let mut controller = Controller::new(State::new(cluster, now(), 0), policies, site);
    controller.set_outages(outages).map_err(Error::from)?;
    Ok(controller)
}

pub(super) fn submit(controller: &mut Controller, jobs: Vec<FileJob>) -> Result<Envs, FileError> {
    let owner = Owner { uid: geteuid().as_raw(), gid: getegid().as_raw() };
    let has_admit = controller.policies().has_admit();
    let groups = has_admit.then(|| slotwise_engines::group_names(owner)).transpose();
    let groups = groups.map_err(FileError::Groups)?.unwrap_or_default();
    let host = FileHost {
        layouts: jobs.iter().map(|job| (job.id.0, job.layout.clone())).collect(),
        identity: Identity { groups, is_admin: owner.uid == 0 },
    };
    let (mut batch, mut envs, mut labels) = (Batch::default(), Envs::new(), BTreeMap::new());
    let now = controller.state().origin();
    for FileJob { id, user, mut spec, folder, .. } in jobs {
        let job = label(id, &spec.name);
        if let Some(Err(cause)) = spec.signal.as_deref().map(str::parse::<CheckpointSignal>) {
            return Err(FileError::Signal { job, cause });
        }
        if has_admit {
            let absolute = std::path::absolute(Path::new(".").join(&folder)).ok();
            spec.folder = absolute.and_then(|it| Some(it.components().as_path().to_str()?.into()));
        }
        let submission = Submission { id, spec, owner, user, submitted: now };
        let mut prepared = match controller.prepare(submission, &batch, now, &host) {
            Ok(prepared) => prepared,
            Err(Error::NeverRuns(reason)) => return Err(FileError::NeverFits { job, reason }),
            Err(cause) => return Err(FileError::Refused { job, cause }),
        };
        for amendment in prepared.amendments() {
            output::note(format_args!("note: {job}: {amendment}"));
        }
        envs.insert(id, (std::mem::take(&mut prepared.env), folder));
        labels.insert(id, job);
        batch.push(prepared);
    }
    if let Err(cause) = controller.check_batch(&batch) {
        if let Error::Core(Refusal::Loop(ring)) = &cause
            && let Some((_, job)) = labels.range(..=ring[0]).next_back()
        {
            return Err(FileError::Refused { job: job.clone(), cause });
        }
        return Err(cause.into());
    }
    controller.commit(batch, &host)?;
    check_dependencies(controller)?;
    Ok(envs)
}

/// A dependency that can never be met, though nothing has run yet, is a mistake in the file.
fn check_dependencies(controller: &mut Controller) -> Result<(), FileError> {
    let (effects, notes) = controller.judge_a_copy();
    let Some(Effect::Ended { job, reason: Some(reason), .. }) = effects.into_iter().next() else {
        return Ok(());
    };
    let name = controller.state().job(job).map_or("", |job| &job.attributes.name);
    let about_it = notes.remarks.iter().filter(|(on, _)| *on == job);
    let remarks = about_it.map(|(_, remark)| format!("; {remark}")).collect();
    Err(FileError::NeverReady { job: label(job, name), reason: reason.into(), remarks })
}
