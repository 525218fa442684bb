//! Job files: the commands that `slotwise run` executes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::Deserialize;
use slotwise_core::{DEFAULT_QUEUE, JobId, Time};

use crate::cluster::GroupEntry;
use crate::directory::FILE_TASKS_MAX;
use crate::expansion::Expansion;
use crate::gang::GangEntry;
use crate::job::{
    AfterEntry, AlternativeEntry, CommandLine, DEFAULT_REQUEST, DEFAULT_WALLTIME, JobName,
};
use crate::outage::OutageEntry;
use crate::policy::{Limits, PolicyConfig, PolicyTable, QueueTable};
use crate::quota::{QuotaFile, QuotaKeys, RuleEntry};
use crate::spec::Spec;
use crate::syntax::{Length, parse_date};
use crate::tasks::{Layout, TaskGroupEntry};
use crate::text::{excerpt, suggest};
use crate::types::Types;
use crate::{Error, document};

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
    retries: u32,
    env: BTreeMap<String, String>,
    folder: Option<PathBuf>,
    user: String,
    project: String,
    queue: Option<String>,
    priority: i32,
    labels: BTreeMap<String, String>,
    types: Types,
    at: Option<String>,
    checkpoint: Option<Length>,
    signal: Option<String>,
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
        crate::cluster::read_graphs(&mut file.cluster, path, &mut expansion)?;
        Ok(file)
    }

    /// The file's policies, with paths taken as relative to `file`.
    pub fn policy_config(&self, file: &Path) -> PolicyConfig {
        PolicyConfig::new(file, &self.policy, &self.queues, self.limits)
    }

    /// The file's quotas, with a path taken as relative to `file`.
    pub fn quotas(&self, file: &Path) -> QuotaKeys {
        let (listed, time_zone) = (self.quotas.clone(), self.time_zone.clone());
        QuotaKeys { listed, file: self.quota_file.clone(), time_zone }
            .relative_to(&file.with_file_name(""))
    }

    /// The jobs, as submitted at `now` from `folder`. One without an id takes its place in the
    /// file, where each task counts.
    pub fn into_jobs(self, now: Time, folder: &Path) -> Result<Vec<FileJob>, String> {
        if self.jobs.is_empty() {
            return Err("has no jobs; add a [[jobs]] table with a `command`".into());
        }
        let (mut ids, mut jobs, mut place) = (HashMap::default(), Vec::new(), 1);
        let mut expansion = Expansion::default();
        for entry in self.jobs {
            let id = JobId(entry.id.unwrap_or(place));
            let label = label(id, &entry.name);
            let read = || -> Result<FileJob, String> {
                let job = entry.into_job(id, now, folder)?;
                expansion.add_frames(&job.layout)?;
                expansion.add_spec(&job.spec, &self.queues)?;
                Ok(job)
            };
            let job = read().map_err(|error| format!("{label}: {error}"))?;
            place += job.layout.ids().count() as u64;
            if place > FILE_TASKS_MAX {
                return Err(format!("has more than {FILE_TASKS_MAX} tasks"));
            }
            ids.insert(JobName::Id(id.0), id);
            let name = &job.spec.name;
            if !name.is_empty() && ids.insert(JobName::Name(name.clone()), id).is_some() {
                return Err(format!("two jobs are named `{}`; rename one", excerpt(name, 60)));
            }
            jobs.push(job);
        }
        for FileJob { id, spec: Spec { name, after, groups, .. }, .. } in &mut jobs {
            let of_groups =
                groups.iter_mut().flat_map(|it| &mut it.after).flat_map(|it| &mut it.job);
            for job in after.iter_mut().map(|after| &mut after.job).chain(of_groups) {
                let found =
                    find(&ids, job).map_err(|error| format!("{}: {error}", label(*id, name)));
                *job = JobName::Id(found?.0);
            }
        }
        Ok(jobs)
    }
}

fn find(ids: &HashMap<JobName, JobId>, job: &JobName) -> Result<JobId, String> {
    match (ids.get(job), job) {
        (Some(&id), _) => Ok(id),
        (None, JobName::Id(on)) => Err(format!("is after job {on}, which is not in the file")),
        (None, JobName::Name(name)) => {
            let mut names: Vec<&str> = ids
                .keys()
                .filter_map(|job| if let JobName::Name(name) = job { Some(&**name) } else { None })
                .collect();
            names.sort_unstable();
            Err(format!(
                "is after `{}`, which is not the name of a job; {}",
                excerpt(name, 60),
                suggest(name, names)
            ))
        }
    }
}

/// How messages name a job: `job 3 (build)`.
pub fn label(id: JobId, name: &str) -> String {
    if name.is_empty() { format!("job {id}") } else { format!("job {id} ({})", excerpt(name, 60)) }
}

impl CommandEntry {
    fn into_job(mut self, id: JobId, now: Time, folder: &Path) -> Result<FileJob, String> {
        if self.gang.is_some_and(|gang| gang.tasks_follow) {
            return Err("has `tasks_follow`, but only a daemon takes tasks later".into());
        }
        if self.command.is_none() {
            match self.groups.iter().find(|group| group.command.is_none()) {
                Some(group) => return Err(format!("group `{}`: needs a `command`", group.name)),
                None if self.groups.is_empty() => return Err("needs a `command`".into()),
                None => {}
            }
        }
        if !self.alternatives.is_empty() {
            if self.request.is_some() || self.walltime.is_some() {
                return Err(
                    "has `alternatives` as well as `request` or `walltime`; keep one form".into()
                );
            }
            let first = self.alternatives.remove(0);
            self.request = Some(first.request);
            self.walltime = Some(first.walltime);
        }
        let at = self.at.map(|date| parse_date(&date, now)).transpose();
        let folder: PathBuf = folder.join(self.folder.unwrap_or_default()).components().collect();
        let spec = Spec {
            command: self.command.map(CommandLine::into_words).unwrap_or_default(),
            request: self.request.unwrap_or_else(|| DEFAULT_REQUEST.into()),
            walltime: self.walltime.unwrap_or(Length(DEFAULT_WALLTIME)),
            or: self.alternatives,
            types: self.types,
            at: at.map_err(|error| error.to_string())?,
            checkpoint: self.checkpoint,
            signal: self.signal,
            queue: self.queue.unwrap_or_else(|| DEFAULT_QUEUE.into()),
            name: self.name,
            project: self.project,
            priority: self.priority,
            labels: self.labels,
            retries: self.retries,
            after: self.after,
            array: self.array,
            groups: self.groups,
            gang: self.gang,
            env: self.env,
            folder: Some(folder.to_str().ok_or("its folder's path is not UTF-8")?.into()),
            ..Spec::default()
        };
        Ok(FileJob { id, user: self.user, layout: spec.layout(id)?, spec })
    }
}
