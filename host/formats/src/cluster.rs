//! The `cluster` list that scenarios, job files and configurations share.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use slotwise_core::{Cluster, Group, NODE, NodeFacts, Properties, Shape, Value};

use crate::defaults::is_default;
use crate::expansion::{Expansion, TooLarge, entries_bytes};
use crate::syntax::{SyntaxError, Units, parse_shape};
use crate::text::{excerpt, suggest};

/// The most terms such as `core=8` in all shapes of a cluster. Each takes up to 250 bytes once parsed.
const TERMS_MAX: usize = 1_000_000;
/// The most terms in all kinds of node, if a block such as `socket=2/(core=8 + gpu=1)` is spelled out.
const INNER_TERMS_MAX: u64 = 8_000_000;

/// Texts and numbers that filters can test.
pub type PropertyTable = BTreeMap<String, serde_json::Value>;

/// Why a `cluster` list describes no cluster.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum ClusterError {
    #[error("{}", excerpt(&.0.to_string(), 300))]
    Hardware(slotwise_core::ClusterError),
    #[error(
        "the cluster's shapes have more than {TERMS_MAX} terms; give like blocks one term, as in node=100"
    )]
    TooManyTerms,
    #[error(
        "the cluster has more than {INNER_TERMS_MAX} unlike parts in its kinds of node; describe it in coarser units"
    )]
    TooManyParts,
    #[error("cluster group {number}: {cause}")]
    InGroup { number: usize, cause: GroupError },
}

/// What is wrong with an entry of `cluster`.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum GroupError {
    #[error(transparent)]
    Shape(#[from] SyntaxError),
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
    #[error("needs a `shape` such as \"node=4/core=8\", or a `jgf` file")]
    NoShape,
    #[error("property `{}` is neither text nor a number; put it in quotes", excerpt(name, 60))]
    BadProperty { name: String },
}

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

    fn to_group(&self, expansion: &mut Expansion) -> Result<Group, GroupError> {
        // The group's properties are copied for each node that differs from the one before.
        let kinds = self.nodes.chunk_by(|a, b| a.properties == b.properties).count();
        expansion.add_copies(kinds, entries_bytes(&self.properties))?;
        if self.shape.is_empty() {
            return Err(GroupError::NoShape);
        }
        let facts = |NodeEntry { rank, properties, ids }: &NodeEntry| {
            let properties = to_properties(properties);
            properties.map(|properties| NodeFacts { rank: *rank, properties, ids: ids.clone() })
        };
        Ok(Group {
            shapes: parse_shape(&self.shape)?,
            properties: to_properties(&self.properties)?,
            node_names: self.names.clone(),
            node_facts: self.nodes.iter().map(facts).collect::<Result<_, _>>()?,
            down: self.down.0.clone(),
        })
    }
}

/// The table as filters see it.
pub fn to_properties(table: &PropertyTable) -> Result<Properties, GroupError> {
    let property =
        |(name, value): (&String, &serde_json::Value)| match (value.as_str(), value.as_f64()) {
            (Some(text), _) => Ok((name.clone(), Value::Text(text.into()))),
            (_, Some(number)) => Ok((name.clone(), Value::Number(number))),
            _ => Err(GroupError::BadProperty { name: name.clone() }),
        };
    table.iter().map(property).collect()
}

/// The cluster that the groups describe.
pub fn build(entries: &[GroupEntry]) -> Result<Cluster, ClusterError> {
    if entries.iter().flat_map(|entry| entry.shape.matches('=')).nth(TERMS_MAX).is_some() {
        return Err(ClusterError::TooManyTerms);
    }
    let (mut groups, mut expansion) = (Vec::new(), Expansion::default());
    for (entry, number) in entries.iter().zip(1..) {
        let group = entry.to_group(&mut expansion);
        groups.push(group.map_err(|cause| ClusterError::InGroup { number, cause })?);
    }
    let shapes = groups.iter().flat_map(|group| &group.shapes);
    if shapes.map(|shape| inner_terms(shape, 1)).fold(0, u64::saturating_add) > INNER_TERMS_MAX {
        return Err(ClusterError::TooManyParts);
    }
    Cluster::new(&groups).map_err(ClusterError::Hardware)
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

/// A name that no node of the cluster has.
#[derive(Debug, thiserror::Error)]
#[error("there is no node `{}`; {fix}", excerpt(name, 60))]
pub struct NoSuchNode {
    name: String,
    fix: String,
}

impl NoSuchNode {
    pub(crate) fn new(name: &str, cluster: &Cluster) -> Self {
        let fix = suggest(name, cluster.nodes().map(|node| cluster.node_name(node)));
        Self { name: name.into(), fix }
    }
}
