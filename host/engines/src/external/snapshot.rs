//! What an engine has, in slotwise's words.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use slotwise_core::{Count, Filter, NODE, Request, Seconds, Term, Time};
use slotwise_formats::cluster::PropertyTable;
use slotwise_formats::gang::GangEntry;
use slotwise_formats::job::AlternativeEntry;
use slotwise_formats::tasks::TaskGroupEntry;
use slotwise_formats::types::Types;

use super::mirror::Mirror;
use crate::Owner;

/// By leaf level, in the level's own measure, such as MiB. No level has none.
pub type Amounts = BTreeMap<String, u64>;

/// An engine's nodes and waiting work, at one moment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterSnapshot {
    /// Every node.
    pub nodes: Vec<NodeReport>,
    /// The work that waits for slotwise, oldest first.
    pub external_jobs: Vec<Arc<ExternalJob>>,
    /// In place of that, if the engine decides by itself.
    pub mirror: Option<Mirror>,
}

/// A node's hardware.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Node {
    /// The engine's name for it.
    pub name: String,
    /// What jobs may use of it.
    pub amounts: Amounts,
    /// For filters to test.
    pub properties: PropertyTable,
}

/// How a node stands.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeReport {
    /// The node.
    pub node: Arc<Node>,
    /// Why it takes no jobs, if it does not.
    pub down: Option<String>,
    /// What is in use on it beyond slotwise's bookings.
    pub loads: Vec<Load>,
}

/// Units that slotwise did not give out.
#[derive(Clone, Debug, PartialEq)]
pub struct Load {
    /// How many.
    pub amounts: Amounts,
    /// When they are taken, for a reservation. It is laid over whatever else uses them until then.
    pub from: Option<Time>,
    /// When they are expected back.
    pub until: Option<Time>,
}

/// Work that was submitted to the engine, and waits for slotwise to place it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "most fields are those of a submission")]
pub struct ExternalJob {
    /// The engine's id, an `@`, and what tells it from others that have had that id.
    pub key: String,
    pub name: String,
    pub owner: Owner,
    pub user: String,
    pub project: String,
    pub queue: String,
    pub priority: i32,
    pub labels: BTreeMap<String, String>,
    pub types: Types,
    pub submitted: Time,
    pub request: String,
    pub walltime: Seconds,
    pub or: Vec<AlternativeEntry>,
    pub part: Part,
}

/// An external job that runs already, because another replica has started it.
#[derive(Clone, Debug, PartialEq)]
pub struct FoundRun {
    /// The external job's.
    pub key: String,
    /// When and where it runs.
    pub run: super::MirroredRun,
}

/// An external job's part in a gang.
#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    /// It is in none.
    Alone,
    /// It is the gang itself, and brings the placeholders for these groups.
    Gang(GangEntry, Vec<TaskGroupEntry>),
    /// It is a task.
    Member {
        /// The gang's key.
        gang: String,
        /// Its group in the gang.
        group: String,
    },
}

// With this, comparing two shared external jobs stops at their addresses.
impl Eq for Part {}

/// `{filter}/node=count/(each)`. With nothing in `each`, the nodes are taken whole.
pub(super) fn on_nodes(filter: Vec<Filter>, count: u32, each: &Amounts) -> Request {
    let term = |(level, &count): (&String, &u64)| Term {
        count: Count::Exactly(count),
        ..Term::whole(level, 1)
    };
    let inside = each.iter().map(term).collect();
    let filter = (!filter.is_empty()).then(|| Filter::all(filter));
    Request::new(vec![Term { filter, inside, ..Term::whole(NODE, count) }])
}

/// Adds `more` to `total`.
pub fn add(total: &mut Amounts, more: &Amounts) {
    for (level, &count) in more {
        let sum = total.entry(level.clone()).or_default();
        *sum = sum.saturating_add(count);
    }
}

/// What `used` has beyond `booked`.
pub(super) fn beyond(used: &Amounts, booked: &Amounts) -> Amounts {
    let rest = used.iter().filter_map(|(level, count)| {
        let rest = count.saturating_sub(booked.get(level).copied().unwrap_or(0));
        (rest > 0).then(|| (level.clone(), rest))
    });
    rest.collect()
}
