//! What a Gantt chart is drawn from.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct TimelineQuery {
    /// A Unix time.
    pub from: i64,
    /// A later one.
    pub until: i64,
    /// A leaf level. By default, or if the cluster has no such level, that of its cores or else its first.
    pub level: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Ended,
    Running,
    Reserved,
    Planned,
}

/// A list, since there may be very many: job, phase, start, end, first row, and the row after its last.
#[derive(Debug, Serialize)]
pub struct Bar(pub u64, pub Phase, pub i64, pub i64, pub u64, pub u64);

/// Each unit of one leaf level is a row, counted from 0.
#[derive(Debug, Serialize, ToSchema)]
pub struct Timeline {
    pub now: i64,
    pub running: usize,
    pub queued: usize,
    pub level: String,
    /// All leaf levels.
    pub levels: Vec<String>,
    /// How many rows there are.
    pub capacity: u64,
    /// Up to 16 nodes, evenly spread, each as `[name, first row, row after the last]`.
    #[schema(value_type = Vec<Vec<super::stand_ins::Cell>>)]
    pub nodes: Vec<(String, u64, u64)>,
    /// Each is `[job, phase, start, end, first row, row after the last]`. A phase is `ended`,
    /// `running`, `reserved` or `planned`.
    #[schema(value_type = Vec<Vec<super::stand_ins::Cell>>)]
    pub bars: Vec<Bar>,
    /// Whether these are all the bars; there are 200,000 at most.
    pub complete: bool,
    /// By id, what commands call those of the jobs that are tasks, such as `5.17`.
    #[schema(value_type = BTreeMap<String, String>)]
    pub names: BTreeMap<u64, String>,
    /// By id, the states of those that have ended without success.
    #[schema(value_type = BTreeMap<String, String>)]
    pub outcomes: BTreeMap<u64, &'static str>,
    /// The drains and other outages of that time.
    pub outages: Vec<Band>,
}

/// Rows on which no job starts for a time.
#[derive(Debug, Serialize, ToSchema)]
pub struct Band {
    pub reason: String,
    pub from: Option<i64>,
    pub until: Option<i64>,
    pub low: u64,
    /// The row after its last.
    pub high: u64,
}
