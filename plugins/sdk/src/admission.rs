//! What the `admit` hook is shown, and what it answers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A job, or an array of them, that is being submitted.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Submission {
    /// Who submits it, as the host has established.
    pub user: String,
    /// How many live jobs that user has already.
    pub user_jobs: u64,
    /// The program and its arguments.
    pub command: Vec<String>,
    /// How many jobs it makes: 1, unless it is an array.
    pub tasks: u64,
    /// How many units each would take from an idle cluster; 0 if it does not fit.
    pub units: u32,
    /// The same by leaf level, such as `core` and `gpu`.
    pub counts: BTreeMap<String, u32>,
    /// The date of its reservation, if it is one.
    pub at: Option<i64>,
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
    /// How often it runs again after a failure.
    pub retries: u32,
    /// Whether it starts out held.
    pub hold: bool,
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
    /// More fields may come, so end a literal with `..Default::default()`.
    #[serde(skip)]
    pub _more: (),
}

/// What becomes of a submission.
#[derive(Clone, Debug, PartialEq)]
pub enum Admission {
    /// It is taken as it is.
    Accept,
    /// It is taken with these changes, which the host checks like any submission.
    Amend(Amendment),
    /// It is turned away with this message.
    Refuse(String),
}
