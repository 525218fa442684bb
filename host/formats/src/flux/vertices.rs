//! The vertices of a graph, with Fluxion's defaults, in as little memory as a million of them need.

use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

use serde::{Deserialize, Deserializer};
use slotwise_core::NODE;

use super::bounded::{Flat, Text, for_each_item};
use crate::cluster::PropertyTable;
use crate::text::excerpt;

const TYPES_MAX: usize = 1000;
const TYPE_BYTES_MAX: usize = 64;
/// The most that a cluster can have.
const NODES_MAX: usize = 250_000;
/// For the names and properties of all nodes, of which the cluster keeps several copies.
const NODE_BYTES_MAX: usize = 32 << 20;
const PROPERTIES_MAX: usize = 1_000_000;

/// Why a vertex cannot be kept.
#[derive(Debug, thiserror::Error)]
enum VertexError {
    #[error("a graph has at most {TYPES_MAX} types, with names of {TYPE_BYTES_MAX} bytes")]
    TooManyTypes,
    #[error("`properties` is a table, such as {{\"ssd\": \"\"}}")]
    BadProperties,
    #[error("a graph has at most {NODES_MAX} nodes, with {PROPERTIES_MAX} properties and {} MiB of text in all", NODE_BYTES_MAX >> 20)]
    TooManyNodes,
}

/// What edges know a vertex by. Fluxion's are numbers in quotes.
#[derive(Deserialize, PartialEq, Eq, Hash)]
#[serde(from = "Text")]
pub(super) enum Key {
    Number(i64),
    Text(Box<str>),
}

#[derive(Deserialize)]
struct VertexEntry {
    id: Key,
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Metadata {
    #[serde(rename = "type")]
    level: Text,
    id: Option<i64>,
    uniq_id: Option<i64>,
    basename: Option<Text>,
    name: Option<Text>,
    size: Option<u32>,
    rank: Option<i64>,
    properties: Option<Flat>,
    status: Option<u8>,
    paths: Option<Paths>,
}

#[derive(Deserialize)]
struct Paths {
    containment: Option<Text>,
}

pub(super) struct Vertex {
    pub(super) key: Key,
    pub(super) level: Rc<Level>,
    /// Its number among the vertices of its type. Fluxion writes -1 for none.
    pub(super) id: Option<u32>,
    pub(super) rank: Option<u32>,
    pub(super) size: u32,
    pub(super) is_down: bool,
    /// Set if it is a node.
    pub(super) host: Option<Box<Host>>,
}

/// A type of vertices.
pub(super) struct Level {
    pub(super) name: String,
    /// Types are numbered as they first appear.
    pub(super) number: usize,
}

pub(super) struct Host {
    pub(super) name: String,
    pub(super) properties: PropertyTable,
}

/// Counts what is kept while the vertices are read.
#[derive(Default)]
struct Reader {
    levels: BTreeMap<String, Rc<Level>>,
    nodes: usize,
    properties: usize,
    node_bytes: usize,
}

impl From<Text> for Key {
    fn from(Text(text): Text) -> Self {
        match text.parse::<i64>() {
            Ok(number) if number.to_string() == text => Self::Number(number),
            _ => Self::Text(text.into()),
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Text(text) => f.write_str(&excerpt(text, 40)),
        }
    }
}

impl Vertex {
    /// How messages name it.
    pub(super) fn label(&self) -> String {
        let name = self.host.as_ref().map(|host| host.name.clone());
        let name = name.unwrap_or_else(|| numbered(&self.level.name, self.id));
        format!("vertex `{}` ({})", self.key, excerpt(&name, 40))
    }
}

fn numbered(basename: &str, id: Option<u32>) -> String {
    id.map_or_else(|| basename.into(), |id| format!("{basename}{id}"))
}

impl Metadata {
    fn stated_name(&self) -> Option<&str> {
        let of_path = || self.paths.as_ref()?.containment.as_ref()?.0.rsplit('/').next();
        self.name.as_ref().map(|name| &*name.0).or_else(of_path).filter(|name| !name.is_empty())
    }

    fn id(&self, key: &Key) -> Option<u32> {
        let of_name = || {
            let name = self.stated_name().filter(|_| self.level.0 == NODE)?;
            name[name.trim_end_matches(|c: char| c.is_ascii_digit()).len()..].parse().ok()
        };
        let of_key = || match key {
            Key::Number(number) => Some(*number),
            Key::Text(text) => text.parse().ok(),
        };
        self.id.or_else(of_name).or(self.uniq_id).or_else(of_key)?.try_into().ok()
    }
}

impl Reader {
    fn vertex(
        &mut self,
        VertexEntry { id: key, metadata }: VertexEntry,
    ) -> Result<Vertex, VertexError> {
        let (level, id) = (self.level(&metadata.level.0)?, metadata.id(&key));
        Ok(Vertex {
            key,
            id,
            rank: metadata.rank.and_then(|rank| rank.try_into().ok()),
            size: metadata.size.unwrap_or(1),
            is_down: metadata.status.is_some_and(|status| status != 0),
            host: if level.name == NODE { Some(Box::new(self.host(metadata, id)?)) } else { None },
            level,
        })
    }

    fn level(&mut self, name: &str) -> Result<Rc<Level>, VertexError> {
        if let Some(level) = self.levels.get(name) {
            return Ok(Rc::clone(level));
        }
        if self.levels.len() == TYPES_MAX || name.len() > TYPE_BYTES_MAX {
            return Err(VertexError::TooManyTypes);
        }
        let level = Rc::new(Level { name: name.into(), number: self.levels.len() });
        self.levels.insert(name.into(), Rc::clone(&level));
        Ok(level)
    }

    fn host(&mut self, metadata: Metadata, id: Option<u32>) -> Result<Host, VertexError> {
        let name = metadata.stated_name().map(String::from).unwrap_or_else(|| {
            numbered(&metadata.basename.as_ref().unwrap_or(&metadata.level).0, id)
        });
        let properties = match metadata.properties {
            None => PropertyTable::new(),
            Some(Flat::Table(table)) => table,
            Some(Flat::One(_)) => {
                return Err(VertexError::BadProperties);
            }
        };
        self.nodes += 1;
        self.properties += properties.len();
        self.node_bytes += name.len();
        for (key, value) in &properties {
            self.node_bytes += key.len() + value.as_str().map_or(0, str::len);
        }
        if self.nodes > NODES_MAX
            || self.properties > PROPERTIES_MAX
            || self.node_bytes > NODE_BYTES_MAX
        {
            return Err(VertexError::TooManyNodes);
        }
        Ok(Host { name, properties })
    }
}

pub(super) fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Vertex>, D::Error> {
    let (mut reader, mut vertices) = (Reader::default(), Vec::new());
    for_each_item(deserializer, |entry| reader.vertex(entry).map(|vertex| vertices.push(vertex)))?;
    Ok(vertices)
}
