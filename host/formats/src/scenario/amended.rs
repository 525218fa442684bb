//! What a scenario expects `admit` policies to have changed.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use slotwise_core::Time;

use crate::admission::EditableFields;
use crate::amendment::Amendment;
use crate::defaults::is_default;
use crate::spec::Spec;
use crate::syntax::Length;
use crate::types::Types;

/// The keys that `admit` policies changed, with the values that the job ended up with.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Amended {
    #[serde(skip_serializing_if = "is_default")]
    name: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    project: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    queue: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    priority: Option<i32>,
    #[serde(skip_serializing_if = "is_default")]
    request: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    walltime: Option<Length>,
    #[serde(skip_serializing_if = "is_default")]
    labels: Option<BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "is_default")]
    types: Option<Types>,
    #[serde(skip_serializing_if = "is_default")]
    retries: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    hold: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    begin: Option<Time>,
}

impl Amended {
    /// Those of a job that was admitted with these amendments.
    pub fn of(admitted: &Spec, amendments: &[Amendment]) -> Self {
        let changed = || amendments.iter().flat_map(|amendment| amendment.changes.keys());
        let mut table = EditableFields::of(admitted).to_table();
        table.retain(|key, _| changed().any(|it| it.split('.').next() == Some(key)));
        serde_json::from_value(table.into()).expect("these are the keys that can be amended")
    }
}
