//! The JSON Graph Format as Fluxion writes it, and the containment tree in it.

use std::convert::Infallible;

use foldhash::HashMap;
use serde::{Deserialize, Deserializer};

use super::bounded::{Flat, Text, for_each_item};
use super::vertices::{self, Key, Vertex};

const CONTAINMENT: &str = "containment";
/// This writer leaves out all that is below a vertex that a job holds whole.
const SHORTHAND: &str = "fluxion:jgf_shorthand";

/// Why a file holds no containment tree. A `label` names a vertex.
#[derive(Debug, thiserror::Error)]
pub(super) enum TreeError {
    #[error(
        "has a graph in shorthand, which leaves out what is in its nodes; have Fluxion write it with the match format `rv1`"
    )]
    Shorthand,
    #[error("has no `graph`; give a JGF file, or an R that has one under `scheduling`")]
    NoGraph,
    #[error("{label} has the id of an earlier one; change it")]
    DuplicateId { label: String },
    #[error("edge {number} names vertex `{key}`, which is not in `nodes`")]
    NoSuchVertex { number: usize, key: String },
    #[error("{label} is contained in two vertices; remove one edge")]
    TwoParents { label: String },
    #[error(
        "{label} is in or below a circle of containment edges; remove the edge that leads back up"
    )]
    Circle { label: String },
}

/// A graph, or a resource set that has one under `scheduling`.
#[derive(Deserialize)]
pub(super) struct Document {
    graph: Option<Graph>,
    scheduling: Option<Scheduling>,
}

#[derive(Deserialize)]
struct Scheduling {
    graph: Option<Graph>,
    writer: Option<Text>,
}

#[derive(Deserialize)]
struct Graph {
    #[serde(deserialize_with = "vertices::read")]
    nodes: Vec<Vertex>,
    #[serde(default, deserialize_with = "read_edges")]
    edges: Vec<Edge>,
}

#[derive(Deserialize)]
struct EdgeEntry {
    source: Key,
    target: Key,
    #[serde(default)]
    metadata: EdgeMetadata,
}

#[derive(Default, Deserialize)]
struct EdgeMetadata {
    subsystem: Option<Text>,
    /// Older graphs map each subsystem to a relation here, and have an `in` edge back up.
    name: Option<Flat>,
    /// RFC 40's word for the relation.
    relationship: Option<Text>,
}

struct Edge {
    source: Key,
    target: Key,
    is_containment: bool,
}

/// Vertices are known by their places in `vertices`.
pub(super) struct Tree {
    pub(super) vertices: Vec<Vertex>,
    pub(super) roots: Vec<usize>,
    pub(super) children: Vec<Vec<usize>>,
}

fn read_edges<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Edge>, D::Error> {
    let mut edges = Vec::new();
    for_each_item(deserializer, |EdgeEntry { source, target, metadata }| {
        edges.push(Edge { source, target, is_containment: metadata.is_containment() });
        Ok::<_, Infallible>(())
    })?;
    Ok(edges)
}

impl EdgeMetadata {
    fn is_containment(&self) -> bool {
        match &self.name {
            Some(Flat::Table(names)) => names.get(CONTAINMENT).is_some_and(|name| name != "in"),
            Some(Flat::One(name)) if name == "in" => false,
            _ => {
                self.subsystem.as_ref().is_none_or(|subsystem| subsystem.0 == CONTAINMENT)
                    && self.relationship.as_ref().is_none_or(|relation| relation.0 != "in")
            }
        }
    }
}

impl Document {
    fn into_graph(self) -> Result<Graph, TreeError> {
        match (self.graph, self.scheduling) {
            (Some(graph), _) => Ok(graph),
            (_, Some(Scheduling { writer: Some(writer), .. })) if writer.0 == SHORTHAND => {
                Err(TreeError::Shorthand)
            }
            (_, Some(Scheduling { graph: Some(graph), .. })) => Ok(graph),
            _ => Err(TreeError::NoGraph),
        }
    }

    pub(super) fn into_tree(self) -> Result<Tree, TreeError> {
        let Graph { nodes: vertices, edges } = self.into_graph()?;
        let mut places = HashMap::default();
        for (place, vertex) in vertices.iter().enumerate() {
            if places.insert(&vertex.key, place).is_some() {
                return Err(TreeError::DuplicateId { label: vertex.label() });
            }
        }
        let (mut parents, mut children) =
            (vec![None; vertices.len()], vec![Vec::new(); vertices.len()]);
        let mut has_other_edges = vec![false; vertices.len()];
        for (edge, number) in edges.iter().zip(1..) {
            let find = |key: &Key| {
                places
                    .get(key)
                    .copied()
                    .ok_or_else(|| TreeError::NoSuchVertex { number, key: key.to_string() })
            };
            let (source, target) = (find(&edge.source)?, find(&edge.target)?);
            if !edge.is_containment {
                has_other_edges[source] = true;
                has_other_edges[target] = true;
                continue;
            }
            match parents[target].replace(source) {
                None => children[source].push(target),
                Some(known) if known == source => {}
                Some(_) => {
                    let label = vertices[target].label();
                    return Err(TreeError::TwoParents { label });
                }
            }
        }
        let is_root = |&place: &usize| {
            parents[place].is_none() && !(has_other_edges[place] && children[place].is_empty())
        };
        let roots = (0..vertices.len()).filter(is_root).collect();
        let mut tree = Tree { vertices, roots, children };
        tree.check_reachable()?;
        tree.sort();
        Ok(tree)
    }
}

impl Tree {
    fn check_reachable(&self) -> Result<(), TreeError> {
        let (mut is_reached, mut pending) = (vec![false; self.vertices.len()], self.roots.clone());
        while let Some(place) = pending.pop() {
            is_reached[place] = true;
            pending.extend(&self.children[place]);
        }
        match (0..is_reached.len()).find(|&at| !is_reached[at] && !self.children[at].is_empty()) {
            Some(place) => Err(TreeError::Circle { label: self.vertices[place].label() }),
            None => Ok(()),
        }
    }

    /// Siblings go by type, rank and id, so that equal nodes come out equal however they are listed.
    fn sort(&mut self) {
        for siblings in self.children.iter_mut().chain([&mut self.roots]) {
            siblings.sort_by_cached_key(|&place| {
                let vertex = &self.vertices[place];
                (vertex.level.number, vertex.rank, vertex.id)
            });
        }
    }
}
