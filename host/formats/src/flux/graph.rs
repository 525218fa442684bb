//! From a resource graph to a group of a cluster.

use std::collections::BTreeSet;
use std::path::Path;

use slotwise_core::{NODE, Shape, Span};

use super::jgf::{Document, Tree, TreeError};
use super::resource_set::LISTED_LEVELS;
use crate::cluster::{self, ClusterError, GroupEntry, NodeEntry};
use crate::defaults::is_default;
use crate::expansion::Expansion;
use crate::syntax::Units;
use crate::{Error, document};

/// Within what the text of a shape can nest.
const DEPTH_MAX: usize = 30;

/// Why a graph describes no hardware. A `label` names a vertex.
#[derive(Debug, thiserror::Error)]
enum GraphError {
    #[error(transparent)]
    Tree(#[from] TreeError),
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    #[error("the graph has no vertices in its containment tree")]
    Empty,
    #[error("{label} is more than {DEPTH_MAX} levels deep; flatten the graph")]
    TooDeep { label: String },
    #[error("{label} has size 0; remove it, or give it a size")]
    ZeroSize { label: String },
    #[error("{label} has a size, but a node or a vertex with children is no pool; set it to 1")]
    NotAPool { label: String },
    #[error("{label} makes too many units; use coarser ones")]
    TooManyUnits { label: String },
}

/// Reads a JGF file, whatever its name ends in.
pub fn read_graph(path: &Path) -> Result<GroupEntry, Error> {
    let document = document::read_json::<Document>(path)?;
    to_group(document).map_err(|error| Error::new(path, error))
}

fn to_group(document: Document) -> Result<GroupEntry, GraphError> {
    let tree = document.into_tree()?;
    let mut walk = Walk { tree: &tree, group: GroupEntry::default(), units: 0, down: Vec::new() };
    let shapes = walk.siblings(&tree.roots, 0, false)?;
    if shapes.is_empty() {
        return Err(GraphError::Empty);
    }
    let shape = shapes.iter().map(Shape::to_string).collect::<Vec<_>>().join("+");
    let group = GroupEntry { shape, down: Units(walk.down.into_iter().collect()), ..walk.group };
    drop((tree, shapes));
    // What is wrong with the hardware is an error in this file, not in the one that names it.
    cluster::build(std::slice::from_ref(&group))?;
    Ok(group)
}

/// Goes through the tree in the order that units are numbered in.
struct Walk<'a> {
    tree: &'a Tree,
    group: GroupEntry,
    units: u32,
    down: Vec<Span>,
}

impl Walk<'_> {
    fn siblings(
        &mut self,
        places: &[usize],
        depth: usize,
        is_in_node: bool,
    ) -> Result<Vec<Shape>, GraphError> {
        let mut shapes: Vec<Shape> = Vec::new();
        for &place in places {
            let next = self.vertex(place, depth, is_in_node)?;
            match shapes.last_mut() {
                Some(last)
                    if (&last.level, last.size, &last.inside)
                        == (&next.level, next.size, &next.inside) =>
                {
                    last.count += 1
                }
                _ => shapes.push(next),
            }
        }
        Ok(shapes)
    }

    fn vertex(
        &mut self,
        place: usize,
        depth: usize,
        is_in_node: bool,
    ) -> Result<Shape, GraphError> {
        let (vertex, children) = (&self.tree.vertices[place], &self.tree.children[place]);
        let (level, size) = (&vertex.level.name, vertex.size);

        if depth == DEPTH_MAX {
            return Err(GraphError::TooDeep { label: vertex.label() });
        }
        if size == 0 {
            return Err(GraphError::ZeroSize { label: vertex.label() });
        }
        if size > 1 && (level == NODE || !children.is_empty()) {
            return Err(GraphError::NotAPool { label: vertex.label() });
        }
        if let Some(host) = &vertex.host {
            self.group.names.push(host.name.clone());
            self.group.nodes.push(NodeEntry {
                rank: vertex.rank,
                properties: host.properties.clone(),
                ..NodeEntry::default()
            });
        } else if let Some(node) = self.group.nodes.last_mut()
            && is_in_node
            && LISTED_LEVELS.contains(&level.as_str())
        {
            let ids = node.ids.entry(level.clone()).or_default();
            ids.push(vertex.id.unwrap_or(ids.len() as u32));
        }

        let first = self.units;
        let inside = self.siblings(children, depth + 1, is_in_node || level == NODE)?;
        if inside.is_empty() {
            let units = first.checked_add(size);
            self.units = units.ok_or_else(|| GraphError::TooManyUnits { label: vertex.label() })?;
        }
        if vertex.is_down {
            self.down.push(Span::new(first, self.units));
        }
        if let Some(node) = self.group.nodes.last_mut().filter(|_| level == NODE) {
            // An emptied map would keep its memory.
            let ids = std::mem::take(&mut node.ids).into_iter();
            node.ids = ids.filter(|(_, ids)| are_worth_keeping(ids)).collect();
        }
        Ok(Shape { level: level.clone(), count: 1, size, amount: None, inside })
    }
}

/// 0, 1, 2... goes without saying, and ids that repeat within a node would name nothing in R.
fn are_worth_keeping(ids: &[u32]) -> bool {
    !ids.iter().copied().eq(0..ids.len() as u32) && BTreeSet::from_iter(ids).len() == ids.len()
}

/// Spells out the graphs that the entries of `file` name.
pub(crate) fn read_graphs(
    entries: &mut [GroupEntry],
    file: &Path,
    expansion: &mut Expansion,
) -> Result<(), Error> {
    for (entry, number) in entries.iter_mut().zip(1..) {
        let Some(graph) = entry.jgf.take() else { continue };
        let properties = std::mem::take(&mut entry.properties);
        if !is_default(entry) {
            let problem =
                "has `jgf`, which describes its hardware; beside that, give only `properties`";
            return Err(Error::new(file, format_args!("cluster group {number}: {problem}")));
        }
        let graph = file.with_file_name("").join(graph);
        expansion.add_file(&graph).map_err(|limit| Error::new(file, limit))?;
        *entry = GroupEntry { properties, ..read_graph(&graph)? };
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(vertices: &[Value], edges: &[(u32, u32, Value)]) -> Result<GroupEntry, GraphError> {
        let nodes: Vec<_> = vertices
            .iter()
            .zip(0..)
            .map(|(metadata, id)| json!({"id": format!("{id}"), "metadata": metadata}))
            .collect();
        let edges: Vec<_> = edges.iter().map(|(source, target, metadata)| json!({"source": source, "target": target, "metadata": metadata})).collect();
        let text = json!({"scheduling": {"graph": {"nodes": nodes, "edges": edges}}}).to_string();
        to_group(crate::from_json(&text).unwrap())
    }

    #[test]
    fn a_graph_becomes_a_shape_with_what_is_known_of_its_nodes() {
        let vertices = [
            json!({"type": "rack"}),
            json!({"type": "node", "name": "b7", "rank": 1, "status": 1}),
            json!({"type": "node", "paths": {"containment": "/r/a9"}, "rank": 0, "properties": {"big": ""}}),
            json!({"type": "core", "id": 0}),
            json!({"type": "core", "uniq_id": 6}),
            json!({"type": "core", "id": 4}),
            json!({"type": "memory", "size": 16}),
            json!({"type": "pdu"}),
        ];
        let named = |name| json!({"name": {"containment": name}});
        let mut edges =
            [(0, 1), (0, 2), (1, 3), (2, 6), (2, 4)].map(|(a, b)| (a, b, json!({}))).to_vec();
        edges.extend([
            (2, 5, named("contains")),
            (5, 2, named("in")),
            (4, 2, json!({"subsystem": "containment", "relationship": "in"})),
            (7, 1, json!({"subsystem": "power"})),
        ]);
        assert_eq!(
            json!(read(&vertices, &edges).unwrap()),
            json!({
                "shape": "rack=1/(node=1/(core=2+memory=1x16)+node=1/core=1)",
                "names": ["a9", "b7"],
                "nodes": [{"rank": 0, "properties": {"big": ""}, "ids": {"core": [4, 6]}}, {"rank": 1}],
                "down": "18",
            })
        );
    }

    #[test]
    fn a_graph_in_shorthand_is_not_taken_for_nodes_without_cores() {
        let graph = json!({"nodes": [{"id": "0", "metadata": {"type": "node"}}]});
        let text = json!({"scheduling": {"writer": "fluxion:jgf_shorthand", "graph": graph}});
        let document: Document = crate::from_json(&text.to_string()).unwrap();
        assert!(document.into_tree().err().unwrap().to_string().contains("in shorthand"));
    }

    #[test]
    fn what_is_no_tree_is_refused() {
        let vertices: Vec<_> = (0..40).map(|level| json!({"type": format!("l{level}-")})).collect();
        let chain: Vec<_> = (0..39).map(|id| (id, id + 1)).collect();
        for (edges, problem) in [
            (&[(0, 2), (1, 2)][..], "vertex `2` (l2-2) is contained in two"),
            (&[(0, 1), (1, 0)], "circle"),
            (&[(0, 0)], "circle"),
            (&[(0, 99)], "edge 1 names vertex `99`"),
            (&chain, "30 levels deep"),
        ] {
            let edges: Vec<_> = edges.iter().map(|&(a, b)| (a, b, json!({}))).collect();
            let error = read(&vertices, &edges).unwrap_err().to_string();
            assert!(error.contains(problem), "{error}");
        }
    }
}
