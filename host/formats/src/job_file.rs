//! Job files: the commands that `slotwise run` executes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use foldhash::HashMap;
use schemars::JsonSchema;
use serde::Deserialize;
use slotwise_core::{JobId, Seconds, Time};

use crate::cluster::GroupEntry;
use crate::expansion::{Expansion, TooLarge};
use crate::job::{AfterEntry, AlternativeEntry, CommandLine, JobName};
use crate::limits::FILE_TASKS_MAX;
use crate::on_end::{EndCommand, OnEndTable};
use crate::outage::OutageEntry;
use crate::policy::{Bytes, Limits, PolicyConfig, PolicyTable, QueueTable};
use crate::quota::{QuotaFile, QuotaKeys, RuleEntry};
use crate::run_settings::{MemoryShare, RunSettings};
use crate::spec::{Spec, SpecError, Written};
use crate::streams::{FilePattern, StreamPatterns};
use crate::syntax::{Length, SyntaxError, parse_date};
use crate::tasks::gang::GangEntry;
use crate::tasks::{Layout, TaskGroupEntry};
use crate::text::{excerpt, suggest};
use crate::types::Types;
use crate::{Error, document};

/// Why the jobs of a job file cannot be submitted.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum JobFileError {
    #[error("{}: {cause}", label(*id, name))]
    InJob { id: JobId, name: String, cause: Box<FileJobError> },
    #[error("has no jobs; add a [[jobs]] table with a `command`")]
    NoJobs,
    #[error("has more than {FILE_TASKS_MAX} tasks")]
    TooManyTasks,
    #[error("two jobs are named `{}`; rename one", excerpt(name, 60))]
    DuplicateName { name: String },
}

/// What is wrong with one job of a job file.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum FileJobError {
    #[error(transparent)]
    Spec(#[from] SpecError),
    #[error(transparent)]
    Date(#[from] SyntaxError),
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
    #[error("is after job {on}, which is not in the file")]
    NoSuchId { on: u64 },
    #[error("is after `{}`, which is not the name of a job; {fix}", excerpt(name, 60))]
    NoSuchName { name: String, fix: String },
    #[error("group `{name}`: needs a `command`")]
    NoGroupCommand { name: String },
    #[error("has `tasks_follow`, but only a daemon takes tasks later")]
    TasksFollow,
    #[error("needs a `command`")]
    NoCommand,
    #[error("has `alternatives` as well as `request` or `walltime`; keep one form")]
    TwoForms,
}

/// A job file. The manual's page on running jobs describes each key.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct JobFile {
    /// What the file is for.
    pub description: String,
    /// The hardware to pretend to have; without it, this machine's.
    pub cluster: Vec<GroupEntry>,
    /// What is out of use, and when.
    pub unavailable: Vec<OutageEntry>,
    quotas: Vec<RuleEntry>,
    quota_file: Option<QuotaFile>,
    time_zone: Option<String>,
    policy: PolicyTable,
    queues: BTreeMap<String, QueueTable>,
    limits: Limits,
    memory_per_core: Option<MemoryShare>,
    #[schemars(with = "Option<Bytes>")]
    max_output: Option<ByteSize>,
    on_end: Option<OnEndTable>,
    jobs: Vec<CommandEntry>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct CommandEntry {
    id: Option<u64>,
    name: String,
    command: Option<CommandLine>,
    request: Option<String>,
    walltime: Option<Length>,
    alternatives: Vec<AlternativeEntry>,
    after: Vec<AfterEntry>,
    array: Option<String>,
    groups: Vec<TaskGroupEntry>,
    gang: Option<GangEntry>,
    retries: Option<u32>,
    env: BTreeMap<String, String>,
    folder: Option<PathBuf>,
    user: String,
    project: String,
    queue: Option<String>,
    priority: Option<i32>,
    labels: BTreeMap<String, String>,
    types: Types,
    at: Option<String>,
    checkpoint: Option<Length>,
    signal: Option<String>,
    #[schemars(with = "Option<String>")]
    output: Option<FilePattern>,
    #[schemars(with = "Option<String>")]
    error: Option<FilePattern>,
    #[schemars(with = "Option<String>")]
    input: Option<FilePattern>,
    append: bool,
}

/// A job of the file, ready to be submitted.
#[derive(Debug)]
pub struct FileJob {
    /// The id of its first task.
    pub id: JobId,
    /// Whom the file says it is of.
    pub user: String,
    /// What it asks for. It names other jobs by their ids.
    pub spec: Spec,
    /// Where it runs, which may be relative to the current folder.
    pub folder: PathBuf,
    /// The ids of its tasks.
    pub layout: Layout,
}

impl JobFile {
    /// Reads a TOML or JSON file.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let mut file: Self = document::read(path)?;
        let mut expansion = Expansion::default();
        expansion
            .add_queues(&file.queues, [&file.policy])
            .map_err(|limit| Error::new(path, format_args!("`queues` {limit}")))?;
        crate::flux::read_graphs(&mut file.cluster, path, &mut expansion)?;
        Ok(file)
    }

    /// How its runs are held and stopped. No database shares the disk, so output has no limit
    /// unless the file sets one.
    pub fn run_settings(&self, grace: Seconds) -> RunSettings {
        let max_output = self.max_output.map(|size| size.as_u64());
        RunSettings { grace, memory_per_core: self.memory_per_core, max_output }
    }

    /// The file's policies, with paths taken as relative to `file`.
    pub fn policy_config(&self, file: &Path) -> PolicyConfig {
        PolicyConfig::new(file, &self.policy, &self.queues, self.limits)
    }

    /// What is run for each job that has ended, in the folder of `file`.
    pub fn end_command(&self, file: &Path) -> Result<Option<EndCommand>, Error> {
        self.on_end.clone().map(|table| table.settle(file)).transpose()
    }

    /// The file's quotas, with a path taken as relative to `file`.
    pub fn quotas(&self, file: &Path) -> QuotaKeys {
        let (listed, time_zone) = (self.quotas.clone(), self.time_zone.clone());
        QuotaKeys { listed, file: self.quota_file.clone(), time_zone }
            .relative_to(&file.with_file_name(""))
    }

    /// The jobs, as submitted at `now`. One without an id takes its place in the
    /// file, where each task counts.
    pub fn into_jobs(self, now: Time) -> Result<Vec<FileJob>, JobFileError> {
        if self.jobs.is_empty() {
            return Err(JobFileError::NoJobs);
        }
        let (mut ids, mut jobs, mut place) = (HashMap::default(), Vec::new(), 1);
        let mut expansion = Expansion::default();
        for entry in self.jobs {
            let id = JobId(entry.id.unwrap_or(place));
            let name = entry.name.clone();
            let read = || -> Result<FileJob, FileJobError> {
                let job = entry.into_job(id, now)?;
                expansion.add_frames(&job.layout)?;
                expansion.add_spec(&job.spec, &self.queues)?;
                Ok(job)
            };
            let job =
                read().map_err(|cause| JobFileError::InJob { id, name, cause: cause.into() })?;
            place += job.layout.ids().count() as u64;
            if place > FILE_TASKS_MAX {
                return Err(JobFileError::TooManyTasks);
            }
            ids.insert(JobName::Id(id.0), id);
            let name = &job.spec.name;
            if !name.is_empty() && ids.insert(JobName::Name(name.clone()), id).is_some() {
                return Err(JobFileError::DuplicateName { name: name.clone() });
            }
            jobs.push(job);
        }
        for FileJob { id, spec: Spec { name, after, groups, .. }, .. } in &mut jobs {
            let of_groups =
                groups.iter_mut().flat_map(|it| &mut it.after).flat_map(|it| &mut it.job);
            for job in after.iter_mut().map(|after| &mut after.job).chain(of_groups) {
                let found = find(&ids, job).map_err(|cause| JobFileError::InJob {
                    id: *id,
                    name: name.clone(),
                    cause: cause.into(),
                });
                *job = JobName::Id(found?.0);
            }
        }
        Ok(jobs)
    }
}

fn find(ids: &HashMap<JobName, JobId>, job: &JobName) -> Result<JobId, FileJobError> {
    match (ids.get(job), job) {
        (Some(&id), _) => Ok(id),
        (None, JobName::Id(on)) => Err(FileJobError::NoSuchId { on: *on }),
        (None, JobName::Name(name)) => {
            let mut names: Vec<&str> = ids
                .keys()
                .filter_map(|job| if let JobName::Name(name) = job { Some(&**name) } else { None })
                .collect();
            names.sort_unstable();
            Err(FileJobError::NoSuchName { name: name.clone(), fix: suggest(name, names) })
        }
    }
}

/// How messages name a job: `job 3 (build)`.
pub fn label(id: JobId, name: &str) -> String {
    if name.is_empty() { format!("job {id}") } else { format!("job {id} ({})", excerpt(name, 60)) }
}

impl CommandEntry {
    fn into_job(mut self, id: JobId, now: Time) -> Result<FileJob, FileJobError> {
        if self.gang.is_some_and(|gang| gang.tasks_follow) {
            return Err(FileJobError::TasksFollow);
        }
        if self.command.is_none() {
            match self.groups.iter().find(|group| group.command.is_none()) {
                Some(group) => {
                    return Err(FileJobError::NoGroupCommand { name: group.name.clone() });
                }
                None if self.groups.is_empty() => return Err(FileJobError::NoCommand),
                None => {}
            }
        }
        if !self.alternatives.is_empty() {
            if self.request.is_some() || self.walltime.is_some() {
                return Err(FileJobError::TwoForms);
            }
            let first = self.alternatives.remove(0);
            self.request = Some(first.request);
            self.walltime = Some(first.walltime);
        }
        let at = self.at.map(|date| parse_date(&date, now)).transpose();
        let Self { request, walltime, queue, priority, retries, .. } = self;
        let spec = Spec {
            command: self.command.map(CommandLine::into_words).unwrap_or_default(),
            or: self.alternatives,
            types: self.types,
            at: at?,
            checkpoint: self.checkpoint,
            signal: self.signal,
            name: self.name,
            project: self.project,
            labels: self.labels,
            after: self.after,
            array: self.array,
            groups: self.groups,
            gang: self.gang,
            env: self.env,
            streams: StreamPatterns {
                input: self.input,
                output: self.output,
                error: self.error,
                appends: self.append,
            },
            ..Spec::default()
        }
        .with_written(Written { request, walltime, queue, priority, retries });
        Ok(FileJob {
            id,
            user: self.user,
            folder: self.folder.unwrap_or_default(),
            layout: spec.layout(id)?,
            spec,
        })
    }
}
