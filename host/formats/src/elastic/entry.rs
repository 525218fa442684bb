//! An elastic job and its processes, as a scenario writes them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use slotwise_core::{Booking, Churn, Event, Job, JobId, JobState, Outcome};

use super::error::ElasticError;
use super::report::ReportEntry;
use crate::defaults::is_default;
use crate::evicted::EvictedEntry;
use crate::syntax::{Instant, Length, Units};

/// The `elastic` table of a job. Its processes have the job's id and those after it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs, reason = "the manual is the reference")]
pub struct ElasticEntry {
    pub max: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub threads: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub left: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub item_time: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub work: Option<WorkEntry>,
    #[serde(skip_serializing_if = "is_default")]
    pub lost: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub peak: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub processes: Vec<ProcessEntry>,
}

/// The `work` table of an elastic job: what it really has to do, when a scenario is played.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WorkEntry {
    /// How many work items there are.
    pub items: u64,
    /// How long each takes.
    pub item_time: Length,
    /// How long a process takes before its first.
    #[serde(default)]
    pub init_time: Length,
}

/// An entry of an elastic job's `processes`. One with `units` runs.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs, reason = "the manual is the reference")]
pub struct ProcessEntry {
    #[serde(skip_serializing_if = "is_default")]
    pub state: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub units: Option<Units>,
    #[serde(skip_serializing_if = "is_default")]
    pub start: Instant,
    #[serde(skip_serializing_if = "is_default")]
    pub init_time: Option<Length>,
    #[serde(skip_serializing_if = "is_default")]
    pub investment: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub evicted: Option<EvictedEntry>,
}

impl ElasticEntry {
    /// What is known of the job from its start, beyond its specification.
    pub fn history(&self, job: JobId) -> [Event; 2] {
        let report =
            ReportEntry { job: job.0, item_time: self.item_time, ..ReportEntry::default() };
        [report.event(0), Event::RecallChurn(job, Churn { evictions: self.lost, peak: self.peak })]
    }

    /// Makes the tasks its processes, and returns the events that follow their submission.
    pub(crate) fn describe(&self, tasks: &mut [Job]) -> Result<Vec<Event>, ElasticError> {
        let (job, mut events) = (tasks[0].id, Vec::new());
        for (entry, process) in self.processes.iter().zip(&mut *tasks) {
            entry.describe(process, &mut events)?;
        }
        if tasks.iter().any(|process| !matches!(process.state, JobState::Ended(_))) {
            events.extend(self.history(job));
        }
        Ok(events)
    }
}

impl ProcessEntry {
    fn describe(&self, process: &mut Job, events: &mut Vec<Event>) -> Result<(), ElasticError> {
        let (id, start) = (process.id, self.start.0);
        let walltime = process.alternatives.first().ok_or(ElasticError::NoRequest)?.walltime;
        process.state = match (self.state.as_deref(), self.units.clone()) {
            (None | Some("running"), Some(Units(units))) => {
                process.attempts = 1;
                JobState::Running(Booking { start, walltime, units, alternative: 0 })
            }
            (None | Some("waiting"), None) => JobState::Waiting,
            (Some("held"), None) => JobState::Held,
            (Some(name), units) => {
                let outcome = Outcome::named(name)
                    .filter(|_| units.is_none())
                    .ok_or_else(|| ElasticError::BadProcessState { id, name: name.into() })?;
                JobState::Ended(outcome.into())
            }
        };
        if self.init_time.is_some() || self.investment.is_some() {
            let (job, investment) = (id.0, self.investment);
            let report =
                ReportEntry { job, initialised: true, investment, ..ReportEntry::default() };
            events.push(
                report.event(start.saturating_add(self.init_time.map_or(0, |it| it.0.into()))),
            );
        }
        if let Some(evicted) = self.evicted {
            events.push(evicted.event(id, true));
        }
        Ok(())
    }
}
