//! Queues within queues, each with what it is guaranteed and the most that it may hold.

mod build;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use build::TreeError;

use crate::matching::Demand;
use crate::state::entry::Entry;
use crate::{
    Breach, Cluster, JobState, Measure, Policies, Reason, Seconds, State, Symbol, UnitSet,
};

/// How many levels the queues of one tree may name.
pub(crate) const LEVELS_MAX: usize = 8;

/// So many units of each level that the tree names.
pub(crate) type Amounts = [u64; LEVELS_MAX];

/// A bound on each of the [`Amounts`], if there is one.
pub(crate) type Bounds = [Option<u64>; LEVELS_MAX];

/// How a queue takes part in evictions that give other queues their guarantee.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Preemption {
    /// Its jobs may evict, and be evicted.
    #[default]
    Allowed,
    /// Jobs in it evict nobody outside it.
    Fence,
    /// Jobs in it are not evicted.
    Disabled,
}

/// What a site says of a queue's place in the tree.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QueueRules {
    /// The queue that it is in; `None` is the root, which is the cluster.
    pub parent: Option<String>,
    /// By leaf level: what it may take back from other queues. Nothing is kept idle for it.
    pub guaranteed: BTreeMap<String, u64>,
    /// By leaf level: what it and the queues in it may hold together.
    pub max: BTreeMap<String, u64>,
    /// How many jobs may run in it, the tasks of one counting once.
    pub max_running: Option<u32>,
    /// The longest walltime of a job that is submitted to it.
    pub max_walltime: Option<Seconds>,
    /// The most nodes that such a job may need.
    pub max_nodes: Option<u32>,
    /// Whether what is in it should be sorted by share and not by age. By default only queues are.
    pub is_fair: Option<bool>,
    /// Added to the priority of its jobs, as seen from outside it.
    pub priority_offset: i32,
    /// Whether only the offset is seen from outside it.
    pub has_priority_fence: bool,
    /// How it takes part in evictions.
    pub preemption: Preemption,
}

/// An index into the tree's queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct BranchId(pub(crate) usize);

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Branch {
    pub(crate) name: Arc<str>,
    pub(crate) terms: QueueRules,
    /// Itself, and then the queues that it is in.
    path: Vec<BranchId>,
    is_leaf: bool,
    pub(crate) guaranteed: Bounds,
    pub(crate) max: Bounds,
}

/// The listed queues. Any other is a leaf under the root, with no terms.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct QueueTree {
    /// By name.
    branches: Vec<Branch>,
    levels: Vec<Arc<str>>,
    pub(crate) has_parents: bool,
    pub(crate) has_limits: bool,
    pub(crate) has_guarantees: bool,
}

impl QueueTree {
    fn find(&self, queue: &str) -> Option<&Branch> {
        let index = self.branches.binary_search_by(|branch| (*branch.name).cmp(queue));
        Some(&self.branches[index.ok()?])
    }

    /// The names of the listed queues.
    pub fn listed(&self) -> impl Iterator<Item = &str> {
        self.branches.iter().map(|branch| &*branch.name)
    }

    /// The terms of a listed queue.
    pub fn terms(&self, queue: &str) -> Option<&QueueRules> {
        self.find(queue).map(|branch| &branch.terms)
    }

    /// Whether no queue is in this one, so that jobs may be.
    pub fn is_leaf(&self, queue: &str) -> bool {
        !self.has_parents || self.find(queue).is_none_or(|branch| branch.is_leaf)
    }

    /// Whether what is in a queue should be sorted by share.
    pub fn is_fair(&self, queue: &str) -> bool {
        self.find(queue).is_some_and(|branch| branch.terms.is_fair.unwrap_or(!branch.is_leaf))
    }

    /// The longest walltime that a job of this queue may have.
    pub fn max_walltime(&self, queue: &str) -> Option<Seconds> {
        self.path(queue).iter().filter_map(|&id| self[id].terms.max_walltime).min()
    }

    /// Why this queue does not take a job that needs these units for so long.
    pub fn refusal(
        &self,
        queue: &str,
        cluster: &Cluster,
        units: &UnitSet,
        walltime: Seconds,
    ) -> Option<Reason> {
        let breach = self.path(queue).iter().find_map(|&id| {
            let Branch { name, terms, .. } = &self[id];
            let too_long = terms.max_walltime.filter(|&most| walltime > most);
            let too_wide =
                terms.max_nodes.filter(|&most| cluster.nodes_of(units).len() > most as usize);
            let (measure, limit) = (too_long.map(|most| (Measure::Walltime, most)))
                .or(too_wide.map(|most| (Measure::Nodes, most)))?;
            Some(Breach { rule: Arc::clone(name), measure, limit: limit.into(), is_alone: true })
        });
        self.obstacle(queue, cluster, units).or(breach.map(Reason::Quota))
    }

    /// Why a job that needs these units could never start in this queue.
    fn obstacle(&self, queue: &str, cluster: &Cluster, units: &UnitSet) -> Option<Reason> {
        if !self.is_leaf(queue) {
            return Some(Reason::NotALeaf(queue.into()));
        }
        let counts = self.has_limits.then(|| cluster.amounts(units))?;
        if let Some(&id) =
            self.path(queue).iter().find(|&&id| self[id].terms.max_running == Some(0))
        {
            let rule = Arc::clone(&self[id].name);
            return Some(Reason::Quota(Breach {
                rule,
                measure: Measure::Running,
                limit: 0,
                is_alone: true,
            }));
        }
        self.excess(queue, |level| counts.get(level).copied().unwrap_or(0)).map(Reason::Quota)
    }

    /// The first `max` that these units, by level, would exceed in this queue even if it were empty.
    pub(crate) fn excess(&self, queue: &str, counts: impl Fn(&str) -> u64) -> Option<Breach> {
        self.path(queue).iter().find_map(|&id| {
            let exceeds = |&level: &usize| {
                self[id].max[level].is_some_and(|most| counts(&self.levels[level]) > most)
            };
            (0..self.levels.len()).find(exceeds).map(|level| self.breach(id, level, true))
        })
    }

    pub(crate) fn breach(&self, id: BranchId, level: usize, is_alone: bool) -> Breach {
        Breach {
            rule: Arc::clone(&self[id].name),
            measure: Measure::Level(Arc::clone(&self.levels[level])),
            limit: self[id].max[level].unwrap_or(0),
            is_alone,
        }
    }

    /// The queue and those that it is in, from the inside out. Empty if it is not listed.
    pub(crate) fn path(&self, queue: &str) -> &[BranchId] {
        self.find(queue).map_or(&[], |branch| &branch.path)
    }

    pub(crate) fn len(&self) -> usize {
        self.branches.len()
    }

    pub(crate) fn amounts(&self, cluster: &Cluster, units: &UnitSet) -> Amounts {
        if self.levels.is_empty() {
            return Amounts::default();
        }
        let counts = cluster.amounts(units);
        self.by_level(|level| counts.get(level).copied())
    }

    /// The least that any match of the demand takes.
    pub(crate) fn least(&self, cluster: &Cluster, demand: &Demand) -> Amounts {
        self.by_level(|level| Some(demand.fewest_amounts[cluster.find_level(level)?.index()]))
    }

    fn by_level(&self, amount: impl Fn(&str) -> Option<u64>) -> Amounts {
        std::array::from_fn(|index| self.levels.get(index).and_then(|it| amount(it)).unwrap_or(0))
    }

    /// A job's priority as it is seen from outside the last of these queues.
    pub(crate) fn priority_beyond(&self, path: &[BranchId], priority: i32) -> i64 {
        path.iter().map(|&id| &self[id].terms).fold(priority.into(), |inside, terms| {
            i64::from(terms.priority_offset) + if terms.has_priority_fence { 0 } else { inside }
        })
    }
}

impl std::ops::Index<BranchId> for QueueTree {
    type Output = Branch;

    fn index(&self, id: BranchId) -> &Branch {
        &self.branches[id.0]
    }
}

impl State {
    /// The queue tree of the current cycle, or of the last one.
    pub fn tree(&self) -> &QueueTree {
        &self.tree
    }

    /// The queue that a queue is in, unless that is the root.
    pub fn queue_parent(&self, queue: Symbol) -> Option<Symbol> {
        self.symbols.find(self.tree.terms(self.text(queue)?)?.parent.as_ref()?)
    }

    /// The tree is swapped with the policies.
    pub(crate) fn plant_tree(&mut self, policies: &Policies) {
        if !Arc::ptr_eq(&self.tree, &policies.tree) {
            self.tree = Arc::clone(&policies.tree);
            for branch in self.tree.branches.iter().filter(|branch| !branch.is_leaf) {
                self.symbols.intern(&branch.name);
            }
        }
    }

    pub(crate) fn path_of(&self, entry: &Entry) -> &[BranchId] {
        self.tree.path(&entry.job.attributes.queue)
    }

    /// The jobs that count toward what their queues hold now. An inner job's container counts for it.
    pub(crate) fn holders(&self) -> impl Iterator<Item = (&Entry, &UnitSet)> {
        let entries = self.indexes.booked().iter().map(|(_, job)| &self.entries[job]);
        entries.filter_map(|entry| match &entry.job.state {
            JobState::Running(booking) if entry.role().inner.is_none() => {
                Some((entry, &booking.units))
            }
            _ => None,
        })
    }
}
