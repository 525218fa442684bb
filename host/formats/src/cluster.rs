//! The `cluster` list that scenarios, job files and configurations share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use slotwise_core::{Cluster, Group, NodeFacts, Properties, Value};

use crate::scenario::is_default;
use crate::syntax::{Units, parse_shape};
use crate::text::excerpt;
use crate::{Error, flux};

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
pub(crate) fn read_graphs(entries: &mut [GroupEntry], file: &Path) -> Result<(), Error> {
    for (entry, number) in entries.iter_mut().zip(1..) {
        let Some(graph) = entry.jgf.take() else { continue };
        let properties = std::mem::take(&mut entry.properties);
        if !is_default(entry) {
            let problem =
                "has `jgf`, which describes its hardware; beside that, give only `properties`";
            return Err(Error::new(file, format_args!("cluster group {number}: {problem}")));
        }
        *entry =
            GroupEntry { properties, ..flux::read_graph(&file.with_file_name("").join(graph))? };
    }
    Ok(())
}

/// The cluster that the groups describe.
pub fn build(entries: &[GroupEntry]) -> Result<Cluster, String> {
    let group = |(entry, number): (&GroupEntry, usize)| {
        entry.to_group().map_err(|error| format!("cluster group {number}: {error}"))
    };
    let groups: Vec<Group> = entries.iter().zip(1..).map(group).collect::<Result<_, _>>()?;
    Cluster::new(&groups).map_err(|error| excerpt(&error.to_string(), 300))
}
