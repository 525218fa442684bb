//! The `cluster` list that scenarios, job files and configurations share.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use slotwise_core::{Cluster, Group, Value};

use crate::syntax::parse_shape;
use crate::text::excerpt;

/// Hardware that shares its properties.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct GroupEntry {
    /// Such as `switch=2/node=4/core=16`.
    pub shape: String,
    /// Texts and numbers that filters can test.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub properties: BTreeMap<String, serde_json::Value>,
    /// One name for each node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<String>,
}

impl GroupEntry {
    /// A group with no properties and no names.
    pub fn of_shape(shape: String) -> Self {
        Self { shape, ..Self::default() }
    }

    fn to_group(&self) -> Result<Group, String> {
        let property =
            |(name, value): (&String, &serde_json::Value)| match (value.as_str(), value.as_f64()) {
                (Some(text), _) => Ok((name.clone(), Value::Text(text.into()))),
                (_, Some(number)) => Ok((name.clone(), Value::Number(number))),
                _ => Err(format!(
                    "property `{}` is neither text nor a number; put it in quotes",
                    excerpt(name, 60)
                )),
            };
        Ok(Group {
            shapes: parse_shape(&self.shape).map_err(|error| error.to_string())?,
            properties: self.properties.iter().map(property).collect::<Result<_, _>>()?,
            node_names: self.names.clone(),
        })
    }
}

/// The cluster that the groups describe.
pub fn build(entries: &[GroupEntry]) -> Result<Cluster, String> {
    let group = |(entry, number): (&GroupEntry, usize)| {
        entry.to_group().map_err(|error| format!("cluster group {number}: {error}"))
    };
    let groups: Vec<Group> = entries.iter().zip(1..).map(group).collect::<Result<_, _>>()?;
    Cluster::new(&groups).map_err(|error| excerpt(&error.to_string(), 300))
}
