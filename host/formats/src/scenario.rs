//! Scenarios: one moment of a cluster, with the plan that should come out.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use slotwise_core::{
    Booking, DEFAULT_QUEUE, Ending, Event, EvictedBy, Eviction, JobId, JobState, Note, Outcome,
    State,
};

use crate::cluster::{self, GroupEntry};
use crate::directory::{Directory, PartOf};
use crate::elastic::ElasticEntry;
use crate::expansion::Expansion;
use crate::gang::{GangEntry, MemberEntry};
use crate::job::{AfterEntry, AlternativeEntry, DEFAULT_REQUEST, DEFAULT_WALLTIME};
use crate::outage::{self, OutageEntry};
use crate::policy::{Limits, PolicyConfig, PolicyTable, QueueTable, queue_tree};
use crate::quota::{QuotaFile, QuotaKeys, RuleEntry, Rulebook};
use crate::spec::Spec;
use crate::steps::{Expectation, Step};
use crate::syntax::{Instant, Length, Units};
use crate::tasks::{JobRef, TaskGroupEntry};
use crate::text::{excerpt, suggest};
use crate::usage::{self, Accounting, UsageEntry};
use crate::{Error, document, flux};

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A scenario file. The manual's page on scenarios describes each key.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs, reason = "the manual is the reference")]
pub struct Scenario {
    #[serde(skip_serializing_if = "is_default")]
    pub description: String,
    pub now: Instant,
    #[serde(skip_serializing_if = "is_default")]
    pub origin: Instant,
    #[serde(skip_serializing_if = "is_default")]
    pub guard: Length,
    pub cluster: Vec<GroupEntry>,
    #[serde(skip_serializing_if = "is_default")]
    pub unavailable: Vec<OutageEntry>,
    #[serde(skip_serializing_if = "is_default")]
    pub quotas: Vec<RuleEntry>,
    #[serde(skip_serializing_if = "is_default")]
    pub quota_file: Option<QuotaFile>,
    #[serde(skip_serializing_if = "is_default")]
    pub time_zone: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub policy: PolicyTable,
    #[serde(skip_serializing_if = "is_default")]
    pub queues: BTreeMap<String, QueueTable>,
    #[serde(skip_serializing_if = "is_default")]
    pub limits: Limits,
    #[serde(skip_serializing_if = "is_default")]
    pub paused: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub notes: BTreeMap<String, BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub accounting: Accounting,
    #[serde(skip_serializing_if = "is_default")]
    pub usage: Vec<UsageEntry>,
    #[serde(deserialize_with = "crate::job_list::deserialize")]
    pub jobs: Vec<JobEntry>,
    #[serde(skip_serializing_if = "is_default")]
    pub expect: Vec<Expectation>,
    #[serde(skip_serializing_if = "is_default")]
    pub steps: Vec<Step>,
    /// What the path of `quota_file` is relative to.
    #[serde(skip)]
    pub folder: PathBuf,
}

/// An entry of `jobs`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs, reason = "the manual is the reference")]
pub struct JobEntry {
    pub id: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub state: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub submitted: Instant,
    #[serde(skip_serializing_if = "is_default")]
    pub request: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub jobspec: Option<PathBuf>,
    #[serde(skip_serializing_if = "is_default")]
    pub walltime: Option<Length>,
    #[serde(skip_serializing_if = "is_default")]
    pub alternatives: Vec<AlternativeEntry>,
    #[serde(skip_serializing_if = "is_default")]
    pub elastic: Option<Box<ElasticEntry>>,
    #[serde(skip_serializing_if = "is_default")]
    pub at: Option<Instant>,
    #[serde(skip_serializing_if = "is_default")]
    pub checkpoint: Option<Length>,
    #[serde(skip_serializing_if = "is_default")]
    pub start: Option<Instant>,
    #[serde(skip_serializing_if = "is_default")]
    pub units: Option<Units>,
    #[serde(skip_serializing_if = "is_default")]
    pub evicted: Option<EvictedEntry>,
    #[serde(skip_serializing_if = "is_default")]
    pub has_claim: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub exit_code: Option<i32>,
    #[serde(skip_serializing_if = "is_default")]
    pub user: String,
    #[serde(skip_serializing_if = "is_default")]
    pub project: String,
    #[serde(skip_serializing_if = "is_default")]
    pub queue: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub priority: i32,
    #[serde(skip_serializing_if = "is_default")]
    pub retries: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub attempts: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub evictions: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub after: Vec<AfterEntry>,
    #[serde(skip_serializing_if = "is_default")]
    pub runtime: Option<Length>,
    #[serde(skip_serializing_if = "is_default")]
    pub array: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub groups: Vec<TaskGroupEntry>,
    #[serde(skip_serializing_if = "is_default")]
    pub part_of: Option<PartOf>,
    #[serde(skip_serializing_if = "is_default")]
    pub gang: Option<GangEntry>,
    #[serde(skip_serializing_if = "is_default")]
    pub join: Option<JobRef>,
    #[serde(skip_serializing_if = "is_default")]
    pub member: Option<MemberEntry>,
    #[serde(skip_serializing_if = "is_default")]
    #[serde(rename = "mark")]
    pub pending_action: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub types: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
}

/// The `evicted` table of a running job that has been told to go.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EvictedEntry {
    /// The job that needs its units.
    #[serde(skip_serializing_if = "is_default")]
    pub by: Option<u64>,
    /// When it is stopped.
    pub until: Instant,
}

impl Scenario {
    /// Reads a TOML or JSON file.
    pub fn read(path: &Path) -> Result<Self, Error> {
        document::read::<Self>(path)?.with_files_of(path, &mut Expansion::default())
    }

    /// Reads a file with one scenario, or a `.jsonl` file with one on each line.
    pub fn read_all(path: &Path) -> Result<Vec<Self>, Error> {
        let (scenarios, mut expansion) = (document::read_all::<Self>(path)?, Expansion::default());
        scenarios.into_iter().map(|scenario| scenario.with_files_of(path, &mut expansion)).collect()
    }

    /// Replaces the paths of graphs and jobspecs by what those say, and notes the folder.
    fn with_files_of(mut self, file: &Path, expansion: &mut Expansion) -> Result<Self, Error> {
        Expansion::default()
            .add_queues(&self.queues, [&self.policy])
            .map_err(|limit| Error::new(file, format_args!("`queues` {limit}")))?;
        cluster::read_graphs(&mut self.cluster, file, expansion)?;
        let later = self.steps.iter_mut().flat_map(|step| &mut step.submit);
        flux::read_jobspecs(self.jobs.iter_mut().chain(later), file, expansion)?;
        Ok(Self { folder: file.with_file_name(""), ..self })
    }

    /// The scenario's quotas.
    pub fn rulebook(&self) -> Result<Rulebook, String> {
        let (file, time_zone) = (self.quota_file.clone(), self.time_zone.clone());
        QuotaKeys { listed: self.quotas.clone(), file, time_zone }
            .relative_to(&self.folder)
            .rulebook()
    }

    /// The scenario's policies, with paths taken as relative to `file`.
    pub fn policy_config(&self, file: &Path) -> PolicyConfig {
        PolicyConfig::new(file, &self.policy, &self.queues, self.limits)
    }

    /// The idle cluster, and the events that bring it to the scenario's moment.
    pub fn into_events(self) -> Result<(State, Vec<Event>), String> {
        let state =
            State::new(Arc::new(cluster::build(&self.cluster)?), self.origin.0, self.guard.0);
        queue_tree(&self.queues, Some(state.cluster()))?;
        let outages = outage::build(&self.unavailable, state.cluster())?;
        let quotas = self.rulebook()?.event(state.cluster(), &outages);
        let mut sequels: Vec<Event> =
            self.jobs.iter().flat_map(JobEntry::eviction_events).collect();
        let (mut directory, mut jobs) =
            (Directory::of(&self)?, Vec::with_capacity(self.jobs.len()));
        let job = |(entry, number): (JobEntry, usize)| match entry.id {
            0 => Err(format!("entry {number} of `jobs` needs an `id`, which is a positive number")),
            id if entry.state.as_deref() == Some("running")
                && entry.start.is_some_and(|start| start.0 > self.now.0) =>
            {
                Err(format!(
                    "job {id}: is running, but starts after `now`, which is {}; set `now`",
                    self.now.0
                ))
            }
            id => directory
                .expand(entry, (state.cluster(), &self.queues), &mut jobs)
                .map(|events| sequels.extend(events))
                .map_err(|error| format!("job {id}: {error}")),
        };
        self.jobs.into_iter().zip(1..).try_for_each(job)?;
        let mut notes = Vec::new();
        for (plugin, (key, value)) in self
            .notes
            .iter()
            .flat_map(|(plugin, values)| values.iter().map(move |entry| (plugin, entry)))
        {
            let value = hex::decode(value).map_err(|error| {
                format!("note `{}` is not hexadecimal: {error}", excerpt(key, 40))
            })?;
            notes.push(Note {
                plugin: plugin.as_str().into(),
                key: key.as_str().into(),
                value: Some(value.into()),
            });
        }
        let mut events =
            vec![Event::SetOutages(outages), Event::Recall(notes), Event::Submit(jobs)];
        events.extend(
            self.paused.into_iter().map(|(queue, cause)| Event::PauseQueue(queue, cause.into())),
        );
        events.extend(sequels.into_iter().chain([quotas]));
        events.extend([self.accounting.event(), usage::recall(self.usage, self.now.0)?]);
        Ok((state, events))
    }
}

impl JobEntry {
    /// Whether it says no more than a user could, so that it can be submitted.
    pub fn is_submission(&self) -> bool {
        let is_queued = self.state.as_deref().is_none_or(|state| {
            ["waiting", "held"].iter().any(|name| state.trim().eq_ignore_ascii_case(name))
        });
        is_queued
            && self.start.is_none()
            && self.units.is_none()
            && (self.attempts, self.evictions) == (0, 0)
            && self.pending_action.is_none()
            && self.member.is_none()
            && self.part_of.is_none()
    }

    /// Whether it says how it could run. A job that will never wait again need not.
    pub fn has_request(&self) -> bool {
        self.request.is_some() || !self.alternatives.is_empty() || !self.groups.is_empty()
    }

    /// What it asks for, with no command: nothing is executed in a scenario.
    pub fn into_spec(mut self) -> Result<Spec, String> {
        let elastic = self.elastic.as_ref().map(|elastic| elastic.spec(&self)).transpose()?;
        if self.request.is_some() && !self.alternatives.is_empty() {
            return Err("has both `request` and `alternatives`; keep one".into());
        }
        for group in &self.groups {
            let has_request = group.request.is_some() || self.request.is_some();
            let has_walltime = group.walltime.or(self.walltime).is_some();
            if self.alternatives.is_empty() && !(has_request && has_walltime) {
                return Err(format!(
                    "group `{}`: needs a `request` and a `walltime`, of its own or from its job",
                    excerpt(&group.name, 60)
                ));
            }
        }
        let is_whole = self.walltime.is_some() || elastic.is_some() || !self.groups.is_empty();
        if self.request.is_some() && !is_whole {
            return Err("has a `request` but no `walltime`; add one".into());
        }
        if !self.alternatives.is_empty() {
            let first = self.alternatives.remove(0);
            self.request = Some(first.request);
            self.walltime = Some(first.walltime);
        }
        Ok(Spec {
            command: Vec::new(),
            request: self.request.unwrap_or_else(|| DEFAULT_REQUEST.into()),
            walltime: self.walltime.unwrap_or(Length(DEFAULT_WALLTIME)),
            or: self.alternatives,
            types: self.types,
            at: self.at.map(|at| at.0),
            checkpoint: self.checkpoint,
            signal: None,
            queue: self.queue.unwrap_or_else(|| DEFAULT_QUEUE.into()),
            name: self.name,
            project: self.project,
            priority: self.priority,
            labels: self.labels,
            retries: self.retries,
            hold: self.state.is_some_and(|state| state.trim().eq_ignore_ascii_case("held")),
            after: self.after,
            array: self.array,
            groups: self.groups,
            elastic,
            gang: self.gang,
            join: self.join,
            member: self.member,
            adopted: None,
            env: BTreeMap::new(),
            folder: None,
        })
    }

    fn eviction_events(&self) -> impl Iterator<Item = Event> {
        let job = JobId(self.id);
        let evicting = self.evicted.map(|EvictedEntry { by, until }| {
            Event::Evicting(
                job,
                Eviction { by: EvictedBy::restored(by.map(JobId), false), until: until.0 },
            )
        });
        evicting.into_iter().chain(self.has_claim.then_some(Event::Claim(job)))
    }

    pub(crate) fn state(&mut self) -> Result<JobState, String> {
        let name = self.state.as_deref().unwrap_or("waiting").trim().to_lowercase();
        let mut booking = || match (self.start, self.walltime, self.units.take()) {
            (Some(start), Some(walltime), Some(units)) => {
                Ok(Booking { start: start.0, walltime: walltime.0, units: units.0, alternative: 0 })
            }
            _ => Err(format!("is {name}, so it needs `start`, `walltime` and `units`")),
        };
        match name.as_str() {
            "running" => booking().map(JobState::Running),
            "reserved" => booking().map(JobState::Reserved),
            "waiting" | "held" if self.start.is_some() || self.units.is_some() => {
                Err("has `start` or `units`, which need state = \"running\" or \"reserved\"".into())
            }
            "waiting" => Ok(JobState::Waiting),
            "held" => Ok(JobState::Held),
            name => Outcome::named(name)
                .map(|outcome| JobState::Ended(Ending { outcome, exit_code: self.exit_code }))
                .ok_or_else(|| {
                    let states = ["waiting", "held", "running", "reserved"]
                        .into_iter()
                        .chain(Outcome::ALL.map(Outcome::name));
                    format!("unknown state `{}`; {}", excerpt(name, 40), suggest(name, states))
                }),
        }
    }
}
