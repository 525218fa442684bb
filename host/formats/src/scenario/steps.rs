//! What a scenario says happens next, and what it expects.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::amended::Amended;
use super::job_entry::JobEntry;
use crate::defaults::is_default;
use crate::elastic::ReportEntry;
use crate::facts::FactTable;
use crate::policy::PolicyTable;
use crate::shrink::ShrinkEntry;
use crate::syntax::{Instant, Units};
use crate::tasks::JobRef;

/// An entry of `steps`. Time moves on to `at`, the rest happens in the order of the fields, and then
/// cycles run until nothing more is due.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs, reason = "the manual is the reference")]
pub struct Step {
    #[serde(skip_serializing_if = "is_default")]
    pub at: Option<Instant>,
    #[serde(skip_serializing_if = "is_default")]
    pub policy: Option<PolicyTable>,
    #[serde(skip_serializing_if = "is_default")]
    pub facts: FactTable,
    #[serde(skip_serializing_if = "is_default")]
    pub node_facts: BTreeMap<String, FactTable>,
    #[serde(skip_serializing_if = "is_default")]
    pub end: Vec<JobRef>,
    #[serde(skip_serializing_if = "is_default")]
    pub fail: Vec<JobRef>,
    #[serde(skip_serializing_if = "is_default")]
    pub exit: Vec<ExitEntry>,
    #[serde(skip_serializing_if = "is_default")]
    pub shrink: Vec<ShrinkEntry>,
    #[serde(skip_serializing_if = "is_default")]
    pub down: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub up: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub submit: Vec<JobEntry>,
    #[serde(skip_serializing_if = "is_default")]
    pub report: Vec<ReportEntry>,
    #[serde(skip_serializing_if = "is_default")]
    pub cancel: Vec<JobRef>,
    #[serde(skip_serializing_if = "is_default")]
    pub waive: Vec<JobRef>,
    #[serde(skip_serializing_if = "is_default")]
    pub retry: Vec<JobRef>,
    #[serde(skip_serializing_if = "is_default")]
    pub hold: Vec<JobRef>,
    #[serde(skip_serializing_if = "is_default")]
    pub release: Vec<JobRef>,
    #[serde(skip_serializing_if = "is_default")]
    pub expect: Vec<Expectation>,
}

/// An entry of `exit`: how running jobs end.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExitEntry {
    /// A job, or those of its tasks that run.
    pub job: JobRef,
    /// The exit status.
    #[serde(default, skip_serializing_if = "is_default")]
    pub code: i32,
    /// The most memory that it used.
    #[serde(skip_serializing_if = "is_default")]
    pub peak_mib: Option<u64>,
}

/// An entry of `expect`: about a job, about the usage of a user, project or queue, or about a fault.
/// A key that is left out is not checked.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[expect(missing_docs, reason = "the manual is the reference")]
pub struct Expectation {
    #[serde(skip_serializing_if = "is_default")]
    pub job: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub group: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub task: Option<slotwise_core::Frame>,
    #[serde(skip_serializing_if = "is_default")]
    pub user: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub project: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub queue: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub instance_type: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub level: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub fault: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub state: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub complete: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    pub unmet: Option<usize>,
    #[serde(skip_serializing_if = "is_default")]
    pub request: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub unplanned: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub amended: Option<Amended>,
    #[serde(skip_serializing_if = "is_default")]
    pub said: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub start: Option<Instant>,
    #[serde(skip_serializing_if = "is_default")]
    pub units: Option<Units>,
    #[serde(skip_serializing_if = "is_default")]
    pub alternative: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub counts: Option<BTreeMap<String, u32>>,
    #[serde(skip_serializing_if = "is_default")]
    pub nodes: Option<Vec<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub grant: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub assigned: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub pending: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub removing: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub lost: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub usage: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub used: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub preempted: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub placeholder: Option<u64>,
}
