//! Jobs made of groups of tasks, as scenarios, job files and the API all write them.

mod launch;
mod layout;
mod links;
mod pairing;
mod reference;

use std::collections::BTreeMap;

pub use launch::{TASK_VARIABLES, task_env, task_words};
pub use layout::{GROUPS_MAX, Ids, Layout, TASKS_MAX};
pub use links::{GroupAfter, Link, Links};
pub use reference::JobRef;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::job::CommandLine;
use crate::scenario::is_default;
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
