//! Job files: the commands that `slotwise run` executes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::Deserialize;
use slotwise_core::{DEFAULT_QUEUE, Job, JobId, JobState, Profile, Time};

use crate::cluster::GroupEntry;
use crate::directory::FILE_TASKS_MAX;
use crate::expansion::{Expansion, profile_bytes, strings_bytes, table_bytes};
use crate::gang::GangEntry;
use crate::job::{
    AfterEntry, AlternativeEntry, CommandLine, DEFAULT_REQUEST, DEFAULT_WALLTIME, JobName, Requests,
};
use crate::outage::OutageEntry;
use crate::policy::{Limits, Lineup, PolicyTable, QueueTable, give_types};
use crate::quota::{QuotaFile, QuotaKeys, RuleEntry};
use crate::syntax::{Length, parse_date};
use crate::tasks::{Layout, TaskGroupEntry};
use crate::text::{excerpt, suggest};
use crate::types::{self, Types};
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

/// A job and what it executes.
#[derive(Clone, Debug)]
pub struct Command {
    /// What the scheduler sees.
    pub job: Job,
    /// What it executes, which the tasks of a group share.
    pub program: Arc<Program>,
}

/// A program, and how it is started and told to checkpoint.
#[derive(Clone, Debug)]
pub struct Program {
    /// The program and its arguments; never empty.
    pub words: Vec<String>,
    /// Added to the environment.
    pub env: BTreeMap<String, String>,
    /// Where it runs, if not in the current folder.
    pub folder: Option<PathBuf>,
    /// The name of its checkpoint signal, if not the usual one.
    pub signal: Option<String>,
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
    pub fn lineup(&self, file: &Path) -> Lineup {
        Lineup::new(file, &self.policy, &self.queues, self.limits)
    }

    /// The file's quotas, with a path taken as relative to `file`.
    pub fn quotas(&self, file: &Path) -> QuotaKeys {
        let (listed, time_zone) = (self.quotas.clone(), self.time_zone.clone());
        QuotaKeys { listed, file: self.quota_file.clone(), time_zone }
            .relative_to(&file.with_file_name(""))
    }

    /// The jobs, as submitted at `now`. One without an id takes its place in the file, where each task counts.
    pub fn into_commands(mut self, now: Time) -> Result<Vec<Command>, String> {
        if self.jobs.is_empty() {
            return Err("has no jobs; add a [[jobs]] table with a `command`".into());
        }
        let (mut layouts, mut ids, mut place) = (HashMap::default(), Vec::new(), 1);
        let mut expansion = Expansion::default();
        for entry in &mut self.jobs {
            let id = JobId(entry.id.unwrap_or(place));
            if let Some(gang) = entry.gang {
                let groups =
                    gang.groups(&entry.groups).and_then(|groups| match gang.tasks_follow {
                        true => {
                            Err("has `tasks_follow`, but only a daemon takes tasks later".into())
                        }
                        false => Ok(groups),
                    });
                entry.groups =
                    groups.map_err(|error| format!("{}: {error}", label(id, &entry.name)))?;
            }
            let layout = Layout::new(id, entry.array.as_deref(), &entry.groups)
                .map_err(|error| format!("{}: {error}", label(id, &entry.name)))?;
            place += layout.ids().count() as u64;
            if place > FILE_TASKS_MAX {
                return Err(format!("has more than {FILE_TASKS_MAX} tasks"));
            }
            expansion
                .add_frames(&layout)
                .map_err(|limit| format!("{}: {limit}", label(id, &entry.name)))?;
            layouts.insert(JobName::Id(id.0), layout.clone());
            if !entry.name.is_empty()
                && layouts.insert(JobName::Name(entry.name.clone()), layout.clone()).is_some()
            {
                return Err(format!(
                    "two jobs are named `{}`; rename one",
                    excerpt(&entry.name, 60)
                ));
            }
            ids.push((id, layout));
        }
        let (mut requests, mut commands) = (Requests::default(), Vec::new());
        for (mut entry, (id, layout)) in self.jobs.into_iter().zip(ids) {
            let (label, groups) = (label(id, &entry.name), std::mem::take(&mut entry.groups));
            let gang = entry.gang;
            let expand = || {
                let mut command = entry.into_command(id, now, &layouts, &mut requests)?;
                give_types(&self.queues, &mut command.job.profile);
                expansion.add_copies(1, table_bytes(&command.job.profile.types))?;
                command.into_tasks(
                    &layout,
                    (&groups, gang),
                    &layouts,
                    &mut requests,
                    &mut expansion,
                )
            };
            commands.extend(expand().map_err(|error| format!("{label}: {error}"))?);
        }
        Ok(commands)
    }
}

impl Command {
    fn into_tasks(
        self,
        layout: &Layout,
        (groups, gang): (&[TaskGroupEntry], Option<GangEntry>),
        layouts: &HashMap<JobName, Layout>,
        requests: &mut Requests,
        expansion: &mut Expansion,
    ) -> Result<Vec<Self>, String> {
        expansion
            .add_copies(groups.len(), profile_bytes(&self.job.profile) + self.program.bytes())?;
        let first = &self.job.alternatives[0];
        let asked = (Some(&**first.request.text()), Some(Length(first.walltime)));
        let mut tasks = match layout.groups() {
            [] => vec![self.job.clone()],
            _ => layout.tasks(&self.job, groups, asked, requests, |job| find(layouts, job))?,
        };
        expansion.add_links(&tasks)?;
        expansion.add_spans(&tasks)?;
        gang.iter().for_each(|gang| gang.enlist(&mut tasks));
        let (mut tasks, mut commands) = (tasks.into_iter(), Vec::new());
        for index in 0..layout.groups().len().max(1) {
            let mut program = Arc::clone(&self.program);
            if let Some(entry) = groups.get(index) {
                let program = Arc::make_mut(&mut program);
                if let Some(command) = &entry.command {
                    program.words = command.clone().into_words();
                }
                program.env.extend(entry.env.clone());
            }
            if program.words.is_empty() {
                let place = groups.get(index).map(|entry| format!("group `{}`: ", entry.name));
                return Err(format!("{}needs a `command`", place.unwrap_or_default()));
            }
            let size = layout.groups().get(index).map_or(1, |group| group.size());
            commands.extend(
                tasks.by_ref().take(size).map(|job| Self { job, program: Arc::clone(&program) }),
            );
        }
        Ok(commands)
    }
}

impl Program {
    /// The memory that the text in a copy takes.
    fn bytes(&self) -> usize {
        let folder = self.folder.as_ref().map_or(0, |folder| folder.as_os_str().len());
        strings_bytes(self.words.iter().chain(&self.signal)) + table_bytes(&self.env) + folder
    }
}

fn find(layouts: &HashMap<JobName, Layout>, job: &JobName) -> Result<Layout, String> {
    match (layouts.get(job), job) {
        (Some(layout), _) => Ok(layout.clone()),
        (None, JobName::Id(on)) => Err(format!("is after job {on}, which is not in the file")),
        (None, JobName::Name(name)) => {
            let mut names: Vec<&str> = layouts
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
    fn into_command(
        mut self,
        id: JobId,
        now: Time,
        layouts: &HashMap<JobName, Layout>,
        requests: &mut Requests,
    ) -> Result<Command, String> {
        let words = self.command.map(CommandLine::into_words).unwrap_or_default();
        if self.alternatives.is_empty() {
            let request = self.request.unwrap_or_else(|| DEFAULT_REQUEST.into());
            self.alternatives.push(AlternativeEntry {
                request,
                walltime: self.walltime.unwrap_or(Length(DEFAULT_WALLTIME)),
            });
        } else if self.request.is_some() || self.walltime.is_some() {
            return Err(
                "has `alternatives` as well as `request` or `walltime`; keep one form".into()
            );
        }
        let dependency = |after: AfterEntry| after.resolve(|job| Ok(find(layouts, job)?.ids()));
        types::check(&self.types)?;
        if self.signal.is_some() && self.checkpoint.is_none() {
            return Err("`signal` needs a `checkpoint`".into());
        }
        let start_at = self
            .at
            .map(|date| parse_date(&date, now))
            .transpose()
            .map_err(|error| error.to_string())?;
        let Self { name, user, project, priority, retries, labels, .. } = self;
        let queue = self.queue.unwrap_or_else(|| DEFAULT_QUEUE.into());
        let job = Job {
            id,
            submitted: now,
            profile: Arc::new(Profile {
                name,
                user,
                project,
                queue,
                priority,
                retries,
                labels,
                types: self.types,
                start_at,
                checkpoint: self.checkpoint.map(|delay| delay.0),
                group: None,
                elastic: None,
                member: None,
            }),
            alternatives: requests.alternatives(self.alternatives)?,
            after: self.after.into_iter().map(dependency).collect::<Result<_, _>>()?,
            state: JobState::Waiting,
            attempts: 0,
            evictions: 0,
            mark: None,
        };
        let program = Program { words, env: self.env, folder: self.folder, signal: self.signal };
        Ok(Command { job, program: Arc::new(program) })
    }
}
