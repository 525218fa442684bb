//! The `cluster` list that scenarios, job files and configurations share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use slotwise_core::{Cluster, Group, NODE, NodeFacts, Properties, Shape, Value};

use crate::expansion::Expansion;
use crate::scenario::is_default;
use crate::syntax::{Units, parse_shape};
use crate::text::excerpt;
use crate::{Error, flux};

/// The most terms such as `core=8` in all shapes of a cluster. Each takes up to 250 bytes once parsed.
const TERMS_MAX: usize = 1_000_000;
/// The most terms in all kinds of node, if a block such as `socket=2/(core=8 + gpu=1)` is spelled out.
const INNER_TERMS_MAX: u64 = 8_000_000;

/// Texts and numbers that filters can test.
pub type PropertyTable = BTreeMap<String, serde_json::Value>;

/// Hardware that shares its properties.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GroupEntry {
    /// Such as `switch=2/node=4/core=16`.
    pub shape: String,
    /// Instead, a Flux resource graph. Reading the file that names it spells it out in the other
    /// keys, so that captures and stored configurations depend on no second file.
    #[serde(skip_serializing_if = "is_default")]
    pub jgf: Option<PathBuf>,
    /// What holds for all of the group.
    #[serde(skip_serializing_if = "is_default")]
    pub properties: PropertyTable,
    /// One name for each node.
    #[serde(skip_serializing_if = "is_default")]
    pub names: Vec<String>,
    /// One entry for each node.
    #[serde(skip_serializing_if = "is_default")]
    pub nodes: Vec<NodeEntry>,
    /// The units that are out of service, numbered from the group's first.
    #[serde(skip_serializing_if = "is_default")]
    pub down: Units,
}

/// What sets one node apart from the rest of its group.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NodeEntry {
    /// Its rank, in Flux's sense.
    #[serde(skip_serializing_if = "is_default")]
    pub rank: Option<u32>,
    /// Added to those of the group.
    #[serde(skip_serializing_if = "is_default")]
    pub properties: PropertyTable,
    /// What it calls its blocks of a level, if not 0, 1, 2...
    #[serde(skip_serializing_if = "is_default")]
    pub ids: BTreeMap<String, Vec<u32>>,
}

impl GroupEntry {
    /// A group with no properties and no names.
    pub fn of_shape(shape: String) -> Self {
        Self { shape, ..Self::default() }
    }

    fn to_group(&self) -> Result<Group, String> {
        if self.shape.is_empty() {
            return Err("needs a `shape` such as \"node=4/core=8\", or a `jgf` file".into());
        }
        let facts = |NodeEntry { rank, properties, ids }: &NodeEntry| {
            let properties = to_properties(properties);
            properties.map(|properties| NodeFacts { rank: *rank, properties, ids: ids.clone() })
        };
        Ok(Group {
            shapes: parse_shape(&self.shape).map_err(|error| error.to_string())?,
            properties: to_properties(&self.properties)?,
            node_names: self.names.clone(),
            node_facts: self.nodes.iter().map(facts).collect::<Result<_, _>>()?,
            down: self.down.0.clone(),
        })
    }
}

/// The table as filters see it.
pub fn to_properties(table: &PropertyTable) -> Result<Properties, String> {
    let property =
        |(name, value): (&String, &serde_json::Value)| match (value.as_str(), value.as_f64()) {
            (Some(text), _) => Ok((name.clone(), Value::Text(text.into()))),
            (_, Some(number)) => Ok((name.clone(), Value::Number(number))),
            _ => Err(format!(
                "property `{}` is neither text nor a number; put it in quotes",
                excerpt(name, 60)
            )),
        };
    table.iter().map(property).collect()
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
        *entry = GroupEntry { properties, ..flux::read_graph(&graph)? };
    }
    Ok(())
}

/// The cluster that the groups describe.
pub fn build(entries: &[GroupEntry]) -> Result<Cluster, String> {
    if entries.iter().flat_map(|entry| entry.shape.matches('=')).nth(TERMS_MAX).is_some() {
        return Err(format!(
            "the cluster's shapes have more than {TERMS_MAX} terms; give like blocks one term, as in node=100"
        ));
    }
    let (mut groups, mut expansion) = (Vec::new(), Expansion::default());
    for (entry, number) in entries.iter().zip(1..) {
        let group =
            expansion.add_nodes(entry).map_err(String::from).and_then(|()| entry.to_group());
        groups.push(group.map_err(|error| format!("cluster group {number}: {error}"))?);
    }
    let shapes = groups.iter().flat_map(|group| &group.shapes);
    if shapes.map(|shape| inner_terms(shape, 1)).fold(0, u64::saturating_add) > INNER_TERMS_MAX {
        return Err(format!(
            "the cluster has more than {INNER_TERMS_MAX} unlike parts in its kinds of node; describe it in coarser units"
        ));
    }
    Cluster::new(&groups).map_err(|error| excerpt(&error.to_string(), 300))
}

/// How many terms joined by `+` there are in `copies` of the shape. Like nodes share one layout.
fn inner_terms(shape: &Shape, copies: u64) -> u64 {
    let own =
        if shape.inside.len() > 1 { copies.saturating_mul(shape.inside.len() as u64) } else { 0 };
    let below = |inner: &Shape| match has_node(inner) {
        true => inner_terms(inner, 1),
        false => inner_terms(inner, copies.saturating_mul(inner.count.into())),
    };
    shape.inside.iter().map(below).fold(own, u64::saturating_add)
}

fn has_node(shape: &Shape) -> bool {
    shape.level == NODE || shape.inside.iter().any(has_node)
}
