//! A group of tasks as it is written.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use slotwise_core::Frame;

use crate::defaults::is_default;
use crate::job::{CommandLine, JobName, RetryWord};
use crate::syntax::Length;

/// An entry of `groups`. What it leaves out, it takes from its job.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs, reason = "the manual is the reference")]
pub struct TaskGroupEntry {
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub frames: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub count: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub chunk: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub command: Option<CommandLine>,
    #[serde(skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub request: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub walltime: Option<Length>,
    #[serde(skip_serializing_if = "is_default")]
    pub runtime: Option<Length>,
    #[serde(skip_serializing_if = "is_default")]
    pub retries: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub auto_waive: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub timeout_is_final: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub fit_memory: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub after: Vec<GroupAfter>,
}

/// An entry of a group's `after`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs, reason = "the manual is the reference")]
pub struct GroupAfter {
    #[serde(skip_serializing_if = "is_default")]
    pub job: Option<JobName>,
    #[serde(skip_serializing_if = "is_default")]
    pub group: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub task: Option<Frame>,
    #[serde(skip_serializing_if = "is_default")]
    pub link: Link,
    #[serde(skip_serializing_if = "is_default")]
    pub only: Option<Frame>,
    #[serde(skip_serializing_if = "is_default")]
    pub kind: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub on_retry: Option<RetryWord>,
}

/// Which of the upstream tasks each task waits for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Link {
    /// All of them.
    #[default]
    All,
    /// Whichever is first.
    AnyFrame,
    /// The one with its own frames.
    FrameByFrame,
    /// The one with the frame before.
    PreviousFrame,
    /// One named task, whose retry makes the whole group run again.
    SimFrame,
}
