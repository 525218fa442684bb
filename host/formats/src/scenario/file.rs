//! A scenario file, and reading it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::job_entry::JobEntry;
use super::jobspecs::read_jobspecs;
use super::slurm_entry::SlurmEntry;
use super::steps::{Expectation, Step};
use super::user_entry::UserEntry;
use crate::accounts::Accounts;
use crate::cluster::GroupEntry;
use crate::defaults::is_default;
use crate::expansion::Expansion;
use crate::facts::FactTable;
use crate::outage::OutageEntry;
use crate::policy::{Limits, PolicyConfig, PolicyTable, QueueTable};
use crate::quota::{QuotaError, QuotaFile, QuotaKeys, RuleEntry, Rulebook};
use crate::syntax::{Instant, Length};
use crate::usage::{Accounting, UsageEntry};
use crate::{Error, document, flux};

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
    pub facts: FactTable,
    #[serde(skip_serializing_if = "is_default")]
    pub node_facts: BTreeMap<String, FactTable>,
    #[serde(skip_serializing_if = "is_default")]
    pub policy: PolicyTable,
    #[serde(skip_serializing_if = "is_default")]
    pub queues: BTreeMap<String, QueueTable>,
    #[serde(skip_serializing_if = "is_default")]
    pub limits: Limits,
    #[serde(skip_serializing_if = "is_default")]
    pub users: BTreeMap<String, UserEntry>,
    #[serde(skip_serializing_if = "is_default")]
    pub paused: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub notes: BTreeMap<String, BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub accounting: Accounting,
    #[serde(skip_serializing_if = "is_default")]
    pub accounts: Accounts,
    #[serde(skip_serializing_if = "is_default")]
    pub usage: Vec<UsageEntry>,
    #[serde(deserialize_with = "super::job_list::deserialize")]
    #[serde(skip_serializing_if = "is_default")]
    pub jobs: Vec<JobEntry>,
    #[serde(skip_serializing_if = "is_default")]
    pub slurm: Vec<SlurmEntry>,
    #[serde(skip_serializing_if = "is_default")]
    pub expect: Vec<Expectation>,
    #[serde(skip_serializing_if = "is_default")]
    pub steps: Vec<Step>,
    #[serde(skip_serializing_if = "is_default")]
    pub only_starts: bool,
    /// What the path of `quota_file` is relative to.
    #[serde(skip)]
    pub folder: PathBuf,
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
        flux::read_graphs(&mut self.cluster, file, expansion)?;
        let later = self.steps.iter_mut().flat_map(|step| &mut step.submit);
        read_jobspecs(self.jobs.iter_mut().chain(later), file, expansion)?;
        Ok(Self { folder: file.with_file_name(""), ..self })
    }

    /// The scenario's quotas.
    pub fn rulebook(&self) -> Result<Rulebook, QuotaError> {
        let (file, time_zone) = (self.quota_file.clone(), self.time_zone.clone());
        QuotaKeys { listed: self.quotas.clone(), file, time_zone }
            .relative_to(&self.folder)
            .rulebook()
    }

    /// The scenario's policies, with paths taken as relative to `file`.
    pub fn policy_config(&self, file: &Path) -> PolicyConfig {
        PolicyConfig::new(file, &self.policy, &self.queues, self.limits)
    }
}
