//! The JSON Graph Format as Fluxion writes it, and the containment tree in it.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Deserialize;
use serde_json::Value;
use slotwise_core::NODE;

use crate::cluster::PropertyTable;
use crate::text::excerpt;

const CONTAINMENT: &str = "containment";

/// A graph, or a resource set that has one under `scheduling`.
#[derive(Deserialize)]
pub(super) struct Document {
    graph: Option<Graph>,
    scheduling: Option<Box<Document>>,
}

#[derive(Deserialize)]
struct Graph {
    nodes: Vec<Vertex>,
    #[serde(default)]
    edges: Vec<Edge>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected the id of a vertex, as text or a number")]
enum Key {
    Text(String),
    Number(i64),
}

#[derive(Deserialize)]
pub(super) struct Vertex {
    id: Key,
    pub(super) metadata: Metadata,
}

#[derive(Deserialize)]
pub(super) struct Metadata {
    #[serde(rename = "type")]
    pub(super) level: String,
    id: Option<i64>,
    basename: Option<String>,
    name: Option<String>,
    pub(super) size: Option<u32>,
    rank: Option<i64>,
    pub(super) properties: Option<PropertyTable>,
    status: Option<u8>,
    paths: Option<Paths>,
}

#[derive(Deserialize)]
struct Paths {
    containment: Option<String>,
}

#[derive(Deserialize)]
struct Edge {
    source: Key,
    target: Key,
    #[serde(default)]
    metadata: EdgeMetadata,
}

#[derive(Default, Deserialize)]
struct EdgeMetadata {
    subsystem: Option<String>,
    /// Older graphs map each subsystem to a relation here, and have an `in` edge back up.
    name: Option<Value>,
}

/// Vertices are known by their places in `vertices`.
pub(super) struct Tree {
    pub(super) vertices: Vec<Vertex>,
    pub(super) roots: Vec<usize>,
    pub(super) children: Vec<Vec<usize>>,
}

impl Key {
    fn text(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Number(number) => number.to_string(),
        }
    }
}

impl Vertex {
    /// Its number among the vertices of its type. Fluxion writes -1 for none.
    pub(super) fn id(&self) -> Option<u32> {
        let of_name = || {
            let name = self.stated_name().filter(|_| self.metadata.level == NODE)?;
            name[name.trim_end_matches(|c: char| c.is_ascii_digit()).len()..].parse().ok()
        };
        let id = self.metadata.id.or_else(of_name).or_else(|| self.id.text().parse().ok());
        id?.try_into().ok()
    }

    pub(super) fn rank(&self) -> Option<u32> {
        self.metadata.rank?.try_into().ok()
    }

    pub(super) fn name(&self) -> String {
        self.stated_name().map(String::from).unwrap_or_else(|| {
            let basename = self.metadata.basename.as_ref().unwrap_or(&self.metadata.level);
            self.id().map_or_else(|| basename.clone(), |id| format!("{basename}{id}"))
        })
    }

    fn stated_name(&self) -> Option<&str> {
        let of_path = || self.metadata.paths.as_ref()?.containment.as_ref()?.rsplit('/').next();
        self.metadata.name.as_deref().or_else(of_path).filter(|name| !name.is_empty())
    }

    pub(super) fn is_down(&self) -> bool {
        self.metadata.status.is_some_and(|status| status != 0)
    }

    /// How messages name it.
    pub(super) fn label(&self) -> String {
        format!("vertex `{}` ({})", excerpt(&self.id.text(), 40), excerpt(&self.name(), 40))
    }
}

impl EdgeMetadata {
    fn is_containment(&self) -> bool {
        match (&self.subsystem, &self.name) {
            (_, Some(Value::Object(names))) => {
                names.get(CONTAINMENT).is_some_and(|name| name != "in")
            }
            (subsystem, name) => {
                subsystem.as_ref().is_none_or(|subsystem| subsystem == CONTAINMENT)
                    && name.as_ref().is_none_or(|name| name != "in")
            }
        }
    }
}

impl Document {
    pub(super) fn into_tree(self) -> Result<Tree, String> {
        let graph = self.graph.or_else(|| self.scheduling?.graph);
        let Graph { nodes: vertices, edges } = graph
            .ok_or("has no `graph`; give a JGF file, or an R that has one under `scheduling`")?;
        let mut places = HashMap::default();
        for (place, vertex) in vertices.iter().enumerate() {
            if places.insert(vertex.id.text(), place).is_some() {
                return Err(format!("{} has the id of an earlier one; change it", vertex.label()));
            }
        }
        let (mut parents, mut children) =
            (vec![None; vertices.len()], vec![Vec::new(); vertices.len()]);
        let mut has_other_edges = vec![false; vertices.len()];
        for (edge, number) in edges.iter().zip(1..) {
            let find = |key: &Key| {
                let key = key.text();
                places.get(&key).copied().ok_or_else(|| {
                    format!(
                        "edge {number} names vertex `{}`, which is not in `nodes`",
                        excerpt(&key, 40)
                    )
                })
            };
            let (source, target) = (find(&edge.source)?, find(&edge.target)?);
            if !edge.metadata.is_containment() {
                (has_other_edges[source], has_other_edges[target]) = (true, true);
                continue;
            }
            match parents[target].replace(source) {
                None => children[source].push(target),
                Some(known) if known == source => {}
                Some(_) => {
                    let label = vertices[target].label();
                    return Err(format!("{label} is contained in two vertices; remove one edge"));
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
    fn check_reachable(&self) -> Result<(), String> {
        let (mut is_reached, mut pending) = (vec![false; self.vertices.len()], self.roots.clone());
        while let Some(place) = pending.pop() {
            is_reached[place] = true;
            pending.extend(&self.children[place]);
        }
        match (0..is_reached.len()).find(|&at| !is_reached[at] && !self.children[at].is_empty()) {
            Some(place) => Err(format!(
                "{} is in or below a circle of containment edges; remove the edge that leads back up",
                self.vertices[place].label()
            )),
            None => Ok(()),
        }
    }

    /// Siblings go by type, rank and id, so that equal nodes come out equal however they are listed.
    fn sort(&mut self) {
        let mut levels = BTreeMap::new();
        for (place, vertex) in self.vertices.iter().enumerate() {
            levels.entry(&vertex.metadata.level).or_insert(place);
        }
        for siblings in self.children.iter_mut().chain([&mut self.roots]) {
            siblings.sort_by_cached_key(|&place| {
                let vertex = &self.vertices[place];
                (levels[&vertex.metadata.level], vertex.rank(), vertex.id())
            });
        }
    }
}
