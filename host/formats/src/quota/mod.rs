//! Quotas as files state them.

use serde::{Deserialize, Serialize};
use slotwise_core::{Quotas, Rule, RuleSet, Selector};

use crate::scenario::is_default;

/// An entry of `quotas`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs, reason = "the manual is the reference")]
pub struct RuleEntry {
    #[serde(skip_serializing_if = "is_default")]
    pub queue: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub project: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub r#type: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub user: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub max_units: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub max_jobs: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub max_unit_seconds: Option<u64>,
}

impl From<&RuleEntry> for Rule {
    fn from(entry: &RuleEntry) -> Self {
        let [queue, project, r#type, user] =
            [&entry.queue, &entry.project, &entry.r#type, &entry.user]
                .map(|text| text.as_deref().map_or(Selector::Together, Selector::from));
        let RuleEntry { max_units, max_jobs, max_unit_seconds, .. } = *entry;
        Self { queue, project, r#type, user, max_units, max_jobs, max_unit_seconds }
    }
}

/// Rules that are always in force.
pub fn always(entries: &[RuleEntry]) -> Quotas {
    let rules = entries.iter().map(Rule::from).collect();
    Quotas { rule_sets: vec![RuleSet { name: String::new(), rules }], calendar: None }
}
