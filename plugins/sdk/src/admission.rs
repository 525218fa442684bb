//! What the `admit` hook is shown, and what it answers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A job, or an array of them, that is being submitted.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Submission {
    /// Who submits it, as the host has established.
    pub user: String,
    /// That user's id.
    pub uid: u32,
    /// The id of that user's primary group.
    pub gid: u32,
    /// The names of that user's groups.
    pub groups: Vec<String>,
    /// Whether that user is an admin.
    pub admin: bool,
    /// How many live jobs that user has already.
    pub user_jobs: u64,
    /// The accounts that the user may charge jobs to, sorted. Empty if the site has none.
    pub accounts: Vec<String>,
    /// The program and its arguments.
    pub command: Vec<String>,
    /// Where it runs.
    pub folder: Option<String>,
    /// The indexes of its tasks as they were written, such as `1-100%4`.
    pub array: Option<String>,
    /// What it waits for.
    pub after: Vec<After>,
    /// Those keys of an [`Amendment`] that the user gave. The others had their defaults.
    pub given: Vec<String>,
    /// All ways to run it. There is one call for each.
    pub alternatives: Vec<Alternative>,
    /// The index of the one that `request`, `walltime`, `units`, `nodes` and `counts` are of.
    pub alternative: usize,
    /// How many jobs it makes: 1, unless it is an array.
    pub tasks: u64,
    /// How many units each would take from an idle cluster; 0 if it does not fit.
    pub units: u32,
    /// The same by leaf level, such as `core` and `gpu`.
    pub counts: BTreeMap<String, u32>,
    /// How many nodes those are on.
    pub nodes: u32,
    /// The most that each can take, whichever units are free.
    pub most: Most,
    /// The date of its reservation, if it is one.
    pub at: Option<i64>,
    /// The time before which it does not start.
    pub begin: Option<i64>,
    /// For people.
    pub name: String,
    /// What it is charged to.
    pub project: String,
    /// Where it is to wait.
    pub queue: String,
    /// Higher is more urgent.
    pub priority: i32,
    /// In `-l` syntax.
    pub request: String,
    /// In seconds.
    pub walltime: u32,
    /// The submitter's own annotations.
    pub labels: BTreeMap<String, String>,
    /// Such as `besteffort`, whose value is empty. Those of its queue come after admission.
    pub types: BTreeMap<String, String>,
    /// How often it runs again after a failure.
    pub retries: u32,
    /// Whether it starts out held.
    pub hold: bool,
    /// What its directives say, if it is a batch script.
    pub script: Option<BatchScript>,
    /// Set if a job that waits is being changed.
    pub update: Option<Box<Update>>,
    /// More fields may come, so end a literal with `..Default::default()`.
    #[serde(skip)]
    pub _more: (),
}

impl Submission {
    /// Whether the user gave this key, such as `walltime`.
    pub fn was_given(&self, key: &str) -> bool {
        self.given.iter().any(|given| given == key)
    }
}

/// One way to run a job.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
#[expect(missing_docs, reason = "they are those of `Submission`")]
pub struct Alternative {
    pub request: String,
    pub walltime: u32,
    pub nodes: u32,
    pub counts: BTreeMap<String, u32>,
    /// More fields may come, so end a literal with `..Default::default()`.
    #[serde(skip)]
    pub _more: (),
}

/// Upper bounds by level, also for levels that hold others, such as `socket`. A block counts if any
/// of its units may be taken.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Most {
    /// In all. `node` counts only the nodes that are asked for as such, or as part of a larger block.
    pub total: BTreeMap<String, u32>,
    /// On any one node.
    pub per_node: BTreeMap<String, u32>,
    /// More fields may come, so end a literal with `..Default::default()`.
    #[serde(skip)]
    pub _more: (),
}

/// What a batch script says of the program that it runs.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct BatchScript {
    /// How many copies `srun` starts.
    pub tasks: Option<u32>,
    /// How many of them may be on one node.
    pub tasks_per_node: Option<u32>,
    /// How many cores each is meant to use.
    pub cores_per_task: Option<u32>,
    /// Its memory, if that was asked for by the core.
    pub mib_per_core: Option<u64>,
    /// More fields may come, so end a literal with `..Default::default()`.
    #[serde(skip)]
    pub _more: (),
}

/// A change to a job that waits.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Update {
    /// The job, or its first task.
    pub job: u64,
    /// Of whoever asks, who may be an admin and not the owner.
    pub uid: u32,
    /// The keys of an [`Amendment`] that are to change.
    pub keys: Vec<String>,
    /// The job as it is. Only the fields that can be amended are set.
    pub before: Submission,
    /// More fields may come, so end a literal with `..Default::default()`.
    #[serde(skip)]
    pub _more: (),
}

/// A dependency of a job that is being submitted.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct After {
    /// The upstream job, or the first of several.
    pub job: u64,
    /// The last of them.
    pub through: u64,
    /// Such as `after-success`.
    pub kind: String,
    /// More fields may come, so end a literal with `..Default::default()`.
    #[serde(skip)]
    pub _more: (),
}

/// New values for the fields of a [`Submission`] with the same names. `None` changes nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[expect(missing_docs, reason = "they are those of `Submission`")]
pub struct Amendment {
    pub name: Option<String>,
    pub project: Option<String>,
    pub queue: Option<String>,
    pub priority: Option<i32>,
    pub request: Option<String>,
    pub walltime: Option<u32>,
    pub labels: Option<BTreeMap<String, String>>,
    pub retries: Option<u32>,
    pub hold: Option<bool>,
    pub begin: Option<i64>,
    pub types: Option<BTreeMap<String, String>>,
    /// For the submitter. An amendment that has nothing else accepts the job as it is.
    pub message: Option<String>,
    /// More fields may come, so end a literal with `..Default::default()`.
    #[serde(skip)]
    pub _more: (),
}

/// What becomes of a submission.
#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "there is one for each call")]
pub enum Admission {
    /// It is taken as it is.
    Accept,
    /// It is taken with these changes, which the host checks like any submission.
    Amend(Amendment),
    /// It is turned away with this message.
    Refuse(String),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_default_is_told_from_a_value_that_was_given() {
        let json = r#"{"walltime": 3600, "queue": "default", "given": ["queue"]}"#;
        let submission: Submission = serde_json::from_str(json).unwrap();
        assert_eq!(["queue", "walltime"].map(|key| submission.was_given(key)), [true, false]);
    }
}
