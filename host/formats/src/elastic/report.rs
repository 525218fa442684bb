//! What an elastic job reports, as a scenario writes it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use slotwise_core::{Event, JobId, Report, Time, Work};

use crate::defaults::is_default;

/// An entry of a step's `report`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs, reason = "the manual is the reference")]
pub struct ReportEntry {
    pub job: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub left: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub item_time: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub initialised: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub investment: Option<f64>,
}

impl ReportEntry {
    /// What it says of its job.
    pub fn report(self) -> Report {
        let Self { left, item_time, initialised: is_initialised, investment, .. } = self;
        Report { work: Work { left, item_time }, is_initialised, investment }
    }

    pub(super) fn event(self, at: Time) -> Event {
        Event::Report(JobId(self.job), self.report(), at)
    }
}
