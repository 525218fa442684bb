//! The `policy.eviction` table.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use slotwise_core::EvictionRules;

use crate::defaults::is_default;
use crate::syntax::Length;

/// The host's bounds on evictions. What it leaves out is inherited.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs, reason = "the manual is the reference")]
pub struct EvictionTable {
    #[serde(skip_serializing_if = "is_default")]
    pub lead: Option<Length>,
    #[serde(skip_serializing_if = "is_default")]
    pub delay: Option<Length>,
    #[serde(skip_serializing_if = "is_default")]
    pub at_once: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub grace: Option<Length>,
    #[serde(skip_serializing_if = "is_default")]
    pub longest_grace: Option<Length>,
    #[serde(skip_serializing_if = "is_default")]
    pub min_run: Option<Length>,
    #[serde(skip_serializing_if = "is_default")]
    pub per_job: Option<u32>,
}

impl EvictionTable {
    pub(super) fn inheriting(self, parent: Self) -> Self {
        Self {
            lead: self.lead.or(parent.lead),
            delay: self.delay.or(parent.delay),
            at_once: self.at_once.or(parent.at_once),
            grace: self.grace.or(parent.grace),
            longest_grace: self.longest_grace.or(parent.longest_grace),
            min_run: self.min_run.or(parent.min_run),
            per_job: self.per_job.or(parent.per_job),
        }
    }
}

impl From<EvictionTable> for EvictionRules {
    fn from(table: EvictionTable) -> Self {
        let usual = Self::default();
        let seconds = |length: Option<Length>| length.map(|length| length.0);
        Self {
            lead: seconds(table.lead).unwrap_or(usual.lead),
            delay: seconds(table.delay).unwrap_or(usual.delay),
            at_once: table.at_once.unwrap_or(usual.at_once),
            grace: seconds(table.grace).unwrap_or(usual.grace),
            longest_grace: seconds(table.longest_grace).unwrap_or(usual.longest_grace),
            min_run: seconds(table.min_run),
            per_job: table.per_job.unwrap_or(usual.per_job),
        }
    }
}
