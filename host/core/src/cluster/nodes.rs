//! What tells nodes apart: names, ranks, properties and the ids of their blocks.

use std::collections::BTreeSet;

use super::{Cluster, ClusterError, Group, NodeId};
use crate::filter::{Columns, Subject};
use crate::resources::bits;
use crate::{Filter, Span, UnitSet};

impl Cluster {
    /// A node's rank, which no other node has.
    pub fn node_rank(&self, node: NodeId) -> u32 {
        self.nodes[node.0 as usize].rank
    }

    /// What a node calls those of its blocks of a level that `units` reach into.
    pub fn local_ids(&self, node: NodeId, level: &str, units: &UnitSet) -> BTreeSet<u32> {
        let ids = self.nodes[node.0 as usize].ids.get(level);
        let blocks = self.node_blocks(node, level).zip(0..);
        let reached = blocks.filter(|&(block, _)| units.touches(block));
        reached.map(|(_, place)| ids.map_or(place, |ids| ids[place as usize])).collect()
    }

    /// A node's units, one set for each leaf level that it has.
    pub(crate) fn node_leaves(&self, node: NodeId) -> impl Iterator<Item = UnitSet> {
        let cell = self.cell(self.node_cell(node));
        let layout = self.layout(cell);
        let levels = layout.runs.iter().zip(&layout.leaves).filter(|(_, leaves)| leaves.count > 0);
        levels.map(|(runs, _)| runs.iter().map(|run| run.units.offset(cell.units.start)).collect())
    }

    fn node_blocks(&self, node: NodeId, level: &str) -> impl Iterator<Item = Span> {
        let cell = self.cell(self.node_cell(node));
        let runs =
            self.find_level(level).into_iter().flat_map(|id| &self.layout(cell).runs[id.index()]);
        runs.flat_map(|run| run.blocks_within(run.units))
            .map(|block| block.offset(cell.units.start))
    }

    pub(crate) fn columns(&self) -> &Columns {
        self.columns.get_or_init(|| {
            let mut columns = Columns::default();
            for (properties, span) in &self.groups {
                let has_nodes = (span.start..span.end).any(|cell| self.cell(cell).node.is_some());
                columns.add(properties, has_nodes);
            }
            columns
        })
    }

    pub(crate) fn cells_passing(&self, filter: &Filter) -> Vec<u64> {
        let (mut cells, columns) = (vec![0; self.words()], Some(self.columns()));
        let tells_nodes_apart = filter.reads(Subject::depends_on_node);
        for (properties, span) in &self.groups {
            if !tells_nodes_apart {
                if filter.holds_for(&Subject { properties, node: None, columns }) {
                    bits::insert(&mut cells, *span);
                }
                continue;
            }
            for cell in span.start..span.end {
                let node = self.cell(cell).node.map(|it| (self.node_name(it), self.node_rank(it)));
                if filter.holds_for(&Subject { properties, node, columns }) {
                    bits::insert(&mut cells, Span::new(cell, cell + 1));
                }
            }
        }
        cells
    }

    /// Gives the cells and nodes of the group that was added last what it says of them.
    pub(super) fn describe(
        &mut self,
        group: &Group,
        number: usize,
        first_cell: u32,
        first_node: usize,
    ) -> Result<(), ClusterError> {
        let (nodes, names, described) =
            (self.nodes.len() - first_node, group.node_names.len(), group.node_facts.len());
        if names != 0 && names != nodes {
            return Err(ClusterError::NameCount { group: number, nodes, names });
        }
        if described != 0 && described != nodes {
            return Err(ClusterError::FactCount { group: number, nodes, described });
        }
        for (node, name) in self.nodes[first_node..].iter_mut().zip(&group.node_names) {
            node.name.clone_from(name);
        }
        for (node, facts) in self.nodes().skip(first_node).zip(&group.node_facts) {
            for (level, ids) in &facts.ids {
                let blocks = self.node_blocks(node, level).count();
                if blocks != ids.len() {
                    let (node, level) = (self.node_name(node).into(), level.clone());
                    return Err(ClusterError::IdCount { node, level, blocks, ids: ids.len() });
                }
            }
            self.nodes[node.0 as usize].ids.clone_from(&facts.ids);
        }
        let mut last = None;
        for (cell, at) in self.cells[first_cell as usize..].iter_mut().zip(first_cell..) {
            let facts =
                cell.node.and_then(|node| group.node_facts.get(node.0 as usize - first_node));
            let own = facts.map(|facts| &facts.properties);
            if last.replace(own) != Some(own) {
                let mut properties = group.properties.clone();
                properties.extend(own.cloned().unwrap_or_default());
                self.groups.push((properties, Span::new(at, at)));
            }
            cell.group = self.groups.len() as u32 - 1;
            self.groups[cell.group as usize].1.end += 1;
        }
        Ok(())
    }

    /// Ranks every node, and checks that no two can be mistaken for each other.
    pub(super) fn identify_nodes(&mut self, ranks: &[Option<u32>]) -> Result<(), ClusterError> {
        let mut next = ranks.iter().flatten().max().map_or(0, |highest| highest.saturating_add(1));
        for (node, rank) in self.nodes.iter_mut().zip(ranks) {
            node.rank = rank.unwrap_or(next);
            next = next.saturating_add(rank.is_none().into());
        }
        let mut ranks = BTreeSet::new();
        for (node, number) in self.nodes.iter().zip(0..) {
            if self.by_name.insert(node.name.clone(), NodeId(number)).is_some() {
                return Err(ClusterError::SameName(node.name.clone()));
            }
            if !ranks.insert(node.rank) {
                return Err(ClusterError::SameRank(node.rank));
            }
        }
        Ok(())
    }
}
