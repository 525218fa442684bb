//! Jobs made of groups of tasks, as scenarios, job files and the API all write them.

mod launch;
mod layout;
mod links;
mod pairing;
mod reference;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use launch::{TASK_VARIABLES, task_env, task_words};
pub use layout::{GROUPS_MAX, Ids, Layout, TASKS_MAX};
pub use links::{GroupAfter, Link, Links};
pub use reference::JobRef;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use slotwise_core::{Job, JobId, Profile, TaskGroup};

use crate::job::{AlternativeEntry, CommandLine, JobName, Requests};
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

impl TaskGroupEntry {
    /// What the tasks of the group have in common, given what those of the whole job have.
    fn template(
        &self,
        job: &Job,
        (request, walltime): (Option<&str>, Option<Length>),
        requests: &mut Requests,
    ) -> Result<Job, String> {
        let mut template = job.clone();
        if let Some(retries) = self.retries {
            Arc::make_mut(&mut template.profile).retries = retries;
        }
        if self.request.is_some() || self.walltime.is_some() || job.alternatives.is_empty() {
            let asked = self.request.as_deref().or(request).zip(self.walltime.or(walltime));
            let (request, walltime) =
                asked.ok_or("needs a `request` and a `walltime`, of its own or from its job")?;
            template.alternatives =
                requests.alternatives([AlternativeEntry { request: request.into(), walltime }])?;
        }
        Ok(template)
    }
}

impl Layout {
    /// The tasks of `job`, group after group. `asked` is the request and the walltime that the job
    /// names, and `find` gives the layout of another job.
    pub fn tasks(
        &self,
        job: &Job,
        entries: &[TaskGroupEntry],
        asked: (Option<&str>, Option<Length>),
        requests: &mut Requests,
        find: impl FnMut(&JobName) -> Result<Layout, String>,
    ) -> Result<Vec<Job>, String> {
        let (links, mut tasks) = (self.link(entries, &job.after, find)?, Vec::new());
        for (index, (group, links)) in self.groups().iter().zip(links).enumerate() {
            let template = entries
                .get(index)
                .map_or(Ok(job.clone()), |entry| entry.template(job, asked, requests))
                .map_err(|error| format!("group `{}`: {error}", group.name))?;
            let profile = in_group(&template.profile, Arc::clone(group));
            tasks.extend(group.ids().map(JobId).map(|id| Job {
                id,
                profile: Arc::clone(&profile),
                after: links.of(id),
                ..template.clone()
            }));
        }
        Ok(tasks)
    }
}

/// The profile that the tasks of a group share.
pub fn in_group(profile: &Profile, group: Arc<TaskGroup>) -> Arc<Profile> {
    Arc::new(Profile { group: Some(group), ..profile.clone() })
}
