//! Elastic jobs in scenarios, and their reports.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use slotwise_core::{
    Booking, Churn, Elastic, ElasticStatus, Event, EvictedBy, Eviction, Job, JobId, JobState,
    Outcome, Report, State, Time, Work,
};

use crate::scenario::{EvictedEntry, JobEntry, is_default};
use crate::syntax::{Instant, Length, Units};
use crate::text::excerpt;

/// What makes a job elastic. Its request is then that of one process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ElasticSpec {
    /// The most processes that it may have.
    pub max: u32,
    /// How many work items a process has in hand at once, if not one.
    pub threads: Option<u32>,
    /// How many work items there are, until it reports otherwise.
    pub items: Option<u64>,
}

impl ElasticSpec {
    pub(crate) fn of(self, job: JobId) -> Elastic {
        Elastic { job, threads: self.threads.unwrap_or(1), items: self.items }
    }
}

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

/// An entry of a plan's `elastic`.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[expect(missing_docs, reason = "the manual is the reference")]
pub struct ElasticStatusEntry {
    pub job: u64,
    pub grant: u32,
    pub assigned: u32,
    pub pending: u32,
    pub removing: u32,
    pub reason: Option<String>,
    pub code: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub remarks: Vec<String>,
}

impl From<&ElasticStatus> for ElasticStatusEntry {
    fn from(standing: &ElasticStatus) -> Self {
        let &ElasticStatus { job, grant, assigned, pending, removing, ref reason, .. } = standing;
        let code = reason.as_ref().map(|reason| reason.code().into());
        let reason = reason.as_ref().map(ToString::to_string);
        Self { job: job.0, grant, assigned, pending, removing, reason, code, remarks: Vec::new() }
    }
}

impl ReportEntry {
    /// What it says of its job.
    pub fn report(self) -> Report {
        let Self { left, item_time, initialised: is_initialised, investment, .. } = self;
        Report { work: Work { left, item_time }, is_initialised, investment }
    }

    fn event(self, at: Time) -> Event {
        Event::Report(JobId(self.job), self.report(), at)
    }
}

/// Fails unless an elastic job may have this many processes.
pub fn check_max(max: u32) -> Result<(), String> {
    match (1..=Elastic::PROCESSES_MAX).contains(&max) {
        true => Ok(()),
        false => Err(format!(
            "an elastic job needs the most processes that it may have, from 1 to {}",
            Elastic::PROCESSES_MAX
        )),
    }
}

impl ElasticEntry {
    /// Each item that is done costs a cycle.
    const ITEMS_MAX: u64 = 1_000_000;

    /// What a submission would say, unless the table does not go with the rest of its job.
    pub(crate) fn spec(&self, job: &JobEntry) -> Result<ElasticSpec, String> {
        check_max(self.max)?;
        let is_odd = |work: WorkEntry| work.items > Self::ITEMS_MAX || work.item_time.0 == 0;
        let flaws = [
            (
                job.array.is_some() || !job.groups.is_empty(),
                "is elastic, so it has no `array` or `groups`",
            ),
            (job.request.is_none(), "is elastic, so it needs the `request` of one process"),
            (job.walltime.is_some(), "is elastic, so it has no `walltime`; drop that"),
            (job.units.is_some(), "is elastic, so list what runs in its `processes`"),
            (self.processes.len() > self.max as usize, "has more `processes` than its `max`"),
            (
                self.work.is_some_and(is_odd),
                "needs `work` of at most a million items, of a second or more",
            ),
        ];
        match flaws.iter().find(|(is_flawed, _)| *is_flawed) {
            Some(&(_, flaw)) => Err(flaw.into()),
            None => {
                let items = self.left.or(self.work.map(|work| work.items));
                Ok(ElasticSpec { max: self.max, threads: self.threads, items })
            }
        }
    }

    /// What is known of the job from its start, beyond its specification.
    pub fn history(&self, job: JobId) -> [Event; 2] {
        let report =
            ReportEntry { job: job.0, item_time: self.item_time, ..ReportEntry::default() };
        [report.event(0), Event::RecallChurn(job, Churn { evictions: self.lost, peak: self.peak })]
    }

    /// Makes the tasks its processes, and returns the events that follow their submission.
    pub(crate) fn describe(&self, tasks: &mut [Job]) -> Result<Vec<Event>, String> {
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
    fn describe(&self, process: &mut Job, events: &mut Vec<Event>) -> Result<(), String> {
        let (id, start) = (process.id, self.start.0);
        let walltime =
            process.alternatives.first().ok_or("is elastic, so it needs a `request`")?.walltime;
        process.state = match (self.state.as_deref(), self.units.clone()) {
            (None | Some("running"), Some(Units(units))) => {
                process.attempts = 1;
                JobState::Running(Booking { start, walltime, units, alternative: 0 })
            }
            (None | Some("waiting"), None) => JobState::Waiting,
            (Some("held"), None) => JobState::Held,
            (Some(name), units) => {
                let outcome = Outcome::named(name).filter(|_| units.is_none()).ok_or_else(|| {
                    let name = excerpt(name, 40);
                    format!("process {id} cannot be `{name}`; one with `units` runs, and any other waits, is held or has ended")
                })?;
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
        events.extend(self.evicted.map(|EvictedEntry { by, until }| {
            Event::Evicting(
                id,
                Eviction { by: EvictedBy::restored(by.map(JobId), true), until: until.0 },
            )
        }));
        Ok(())
    }
}

/// Folds the entries of each elastic job's processes into one.
pub(crate) fn capture(state: &State, jobs: &mut BTreeMap<JobId, JobEntry>) {
    for job in state.elastic_jobs() {
        let Some(last) = state.processes(job).last() else { continue };
        let process = |id| {
            let done = || JobEntry {
                state: Some(Outcome::Succeeded.name().into()),
                ..JobEntry::default()
            };
            let JobEntry { state: name, units, start, evicted, .. } =
                jobs.remove(&id).unwrap_or_else(done);
            let effort = state.effort(id);
            ProcessEntry {
                state: name.filter(|_| units.is_none()),
                units,
                start: start.unwrap_or_default(),
                init_time: effort.map(|effort| Length(effort.init_time as u32)),
                investment: effort.map(|effort| effort.investment),
                evicted,
            }
        };
        let mut processes: Vec<_> = (job.0..=last.id.0).map(JobId).map(process).collect();
        let max = processes.len() as u32;
        while processes.pop_if(|process| is_default(process)).is_some() {}
        let Work { left, item_time } = state.work(job).unwrap_or_default();
        let Churn { evictions: lost, peak } = state.churn(job).unwrap_or_default();
        let threads = last.attributes.elastic.map(|elastic| elastic.threads);
        let elastic =
            ElasticEntry { max, threads, left, item_time, work: None, lost, peak, processes };
        let waiting =
            Job { id: job, state: JobState::Waiting, attempts: 0, evictions: 0, ..last.clone() };
        jobs.insert(
            job,
            JobEntry {
                elastic: Some(Box::new(elastic)),
                walltime: None,
                part_of: None,
                pending_action: None,
                ..(&waiting).into()
            },
        );
    }
}
