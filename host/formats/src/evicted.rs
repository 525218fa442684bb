//! An eviction that is under way, as scenarios write it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use slotwise_core::{Event, EvictedBy, Eviction, JobId};

use crate::defaults::is_default;
use crate::syntax::Instant;

/// The `evicted` table of a running job that has been told to go.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EvictedEntry {
    /// The job that needs its units.
    #[serde(skip_serializing_if = "is_default")]
    pub by: Option<u64>,
    /// When it is stopped.
    pub until: Instant,
}

impl EvictedEntry {
    pub(crate) fn event(self, job: JobId, is_process: bool) -> Event {
        let by = EvictedBy::restored(self.by.map(JobId), is_process);
        Event::Evicting(job, Eviction { by, until: self.until.0 })
    }
}
