//! The cluster that a log's processors stand for.

use std::sync::Arc;

use slotwise_core::{Cluster, NODE, Request, Term};
use slotwise_formats::cluster::{self, GroupEntry};

/// A slot has a bit for each node, so more processors than this are grouped into nodes.
const NODES_MAX: u32 = 1024;
const CORES_PER_NODE: u32 = 64;

/// A cluster, and the level of it whose blocks are a log's processors.
#[derive(Clone, Debug)]
pub struct Machine {
    pub(crate) cluster: Arc<Cluster>,
    level: &'static str,
}

impl Machine {
    /// A machine of interchangeable processors.
    pub fn of_processors(count: u32) -> Result<Self, String> {
        if count <= NODES_MAX {
            return Self::of_groups(&[GroupEntry::of_shape(format!("node={count}"))]);
        }
        let groups = [(count / CORES_PER_NODE, CORES_PER_NODE), (1, count % CORES_PER_NODE)];
        let shapes = groups
            .iter()
            .filter(|(_, cores)| *cores > 0)
            .map(|(nodes, cores)| format!("node={nodes}/core={cores}"));
        Self::of_groups(&shapes.map(GroupEntry::of_shape).collect::<Vec<_>>())
    }

    /// A machine whose processors are its cores, or its nodes if it has no cores.
    pub fn of_groups(groups: &[GroupEntry]) -> Result<Self, String> {
        let cluster = cluster::build(groups)?;
        let level = ["core", NODE].into_iter().find(|level| cluster.capacity(level) > 0);
        Ok(Self {
            cluster: Arc::new(cluster),
            level: level.ok_or("the cluster needs a level named `core` or `node`")?,
        })
    }

    /// How many processors it has.
    pub fn processors(&self) -> u32 {
        self.cluster.capacity(self.level)
    }

    pub(crate) fn request(&self, processors: u32) -> Request {
        Request::new(vec![Term::whole(self.level, processors)])
    }
}
