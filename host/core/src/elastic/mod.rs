//! Elastic jobs, and what they report.
//!
//! An elastic job is as many jobs as it may ever have processes at once. They wait like any other,
//! but no `place` policy sees them: the `share` policy says how many run. One that is evicted waits
//! again, and those that still wait when no work is left are done.

mod validate;

use std::collections::{BTreeMap, BTreeSet};

use crate::jobs::flaw::Flaw;
use crate::state::entry::Entry;
use crate::{
    Alternative, Count, Effect, Job, JobId, JobState, NODE, NodeId, Refusal, Request, SECONDS_MAX,
    Scheduler, State, Term, Time, types,
};

/// What makes a job one process of an elastic job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Elastic {
    /// The elastic job, which goes by the id of its first process.
    pub job: JobId,
    /// How many work items a process has in hand at once.
    pub threads: u32,
    /// How many there are, until it reports otherwise.
    pub items: Option<u64>,
}

impl Elastic {
    /// The most processes that one elastic job may have.
    pub const PROCESSES_MAX: u32 = 100_000;

    /// The same needs, met by a single node.
    pub fn on_one_node(Alternative { request, walltime }: &Alternative) -> Alternative {
        let request = match request.parts() {
            [only] if only.level == NODE => request.clone(),
            parts => Request::new(vec![Term { inside: parts.to_vec(), ..Term::whole(NODE, 1) }]),
        };
        Alternative { request, walltime: *walltime }
    }
}

/// What an elastic job has said of its work.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Work {
    /// The items that are not done.
    pub left: Option<u64>,
    /// The mean seconds that one takes.
    pub item_time: Option<f64>,
}

/// What a process has said of itself since it started, once it is initialised.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Effort {
    /// The seconds that it took to initialise.
    pub init_time: Time,
    /// The seconds spent on the items that it has in hand, which an eviction would lose.
    pub investment: f64,
}

/// News from an elastic job. What it leaves out stays as it was.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Report {
    /// Of the whole job.
    pub work: Work,
    /// Whether the process is ready for work. An investment says so too.
    pub is_initialised: bool,
    /// Of the process.
    pub investment: Option<f64>,
}

/// What an elastic job has lost to others since the last real change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Churn {
    /// How many of its processes were evicted.
    pub evictions: u32,
    /// The most that it ran at once.
    pub peak: u32,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Record {
    /// Those that have not ended. There is at least one.
    pub(crate) processes: BTreeSet<JobId>,
    pub(crate) work: Work,
    pub(crate) churn: Churn,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ElasticJobs {
    records: BTreeMap<JobId, Record>,
    efforts: BTreeMap<JobId, Effort>,
    /// The node on which others were evicted for a waiting process.
    bound: BTreeMap<JobId, NodeId>,
}

impl ElasticJobs {
    /// By elastic job, for those that have not ended.
    pub(crate) fn records(&self) -> &BTreeMap<JobId, Record> {
        &self.records
    }

    /// The node on which others were evicted for a waiting process.
    pub(crate) fn bound_node(&self, process: JobId) -> Option<&NodeId> {
        self.bound.get(&process)
    }

    pub(crate) fn bind(&mut self, process: JobId, node: NodeId) {
        self.bound.insert(process, node);
    }

    /// Nodes are numbered anew when the cluster changes.
    pub(crate) fn unbind_all(&mut self) {
        self.bound.clear();
    }

    /// Notes how many processes a job runs, and returns its work if it has not ended.
    pub(crate) fn note_running(&mut self, job: JobId, processes: u32) -> Option<Work> {
        let record = self.records.get_mut(&job)?;
        record.churn.peak = record.churn.peak.max(processes);
        Some(record.work)
    }

    /// Notes that a job loses a process to another elastic job.
    pub(crate) fn note_loss(&mut self, job: JobId) {
        if let Some(Record { churn, .. }) = self.records.get_mut(&job) {
            churn.evictions = churn.evictions.saturating_add(1);
        }
    }

    /// Takes note of a job that is new or in a new state, if it is a process.
    #[inline]
    pub(crate) fn track(&mut self, entry: &Entry) {
        if entry.elastic.is_some() {
            self.track_process(&entry.job);
        }
    }

    fn track_process(&mut self, process: &Job) {
        let Some(Elastic { job, items, .. }) = process.attributes.elastic else { return };
        let known = self.records.len();
        self.efforts.remove(&process.id);
        self.bound.remove(&process.id);
        let new = || Record { work: Work { left: items, item_time: None }, ..Record::default() };
        let processes = &mut self.records.entry(job).or_insert_with(new).processes;
        if !matches!(process.state, JobState::Ended(_)) {
            processes.insert(process.id);
        } else {
            processes.remove(&process.id);
            if processes.is_empty() {
                self.records.remove(&job);
            }
        }
        if self.records.len() != known {
            self.forget_churn();
        }
    }

    /// Something has changed that no policy can bring about, and that may call for other shares.
    pub(crate) fn forget_churn(&mut self) {
        for record in self.records.values_mut() {
            record.churn = Churn::default();
        }
    }
}

impl State {
    /// The elastic jobs that have not ended.
    pub fn elastic_jobs(&self) -> impl ExactSizeIterator<Item = JobId> {
        self.elastic.records.keys().copied()
    }

    /// Those processes of an elastic job that have not ended, by id.
    pub fn processes(&self, job: JobId) -> impl Iterator<Item = &Job> {
        let ids = self.elastic.records.get(&job).into_iter().flat_map(|record| &record.processes);
        ids.map(|id| &self.entries[id].job)
    }

    /// What an elastic job that has not ended has said of its work.
    pub fn work(&self, job: JobId) -> Option<Work> {
        self.elastic.records.get(&job).map(|record| record.work)
    }

    /// What it has lost to others since the last real change.
    pub fn churn(&self, job: JobId) -> Option<Churn> {
        self.elastic.records.get(&job).map(|record| record.churn)
    }

    /// What a running process has said of itself, if it is initialised.
    pub fn effort(&self, process: JobId) -> Option<Effort> {
        self.elastic.efforts.get(&process).copied()
    }
}

impl Scheduler {
    pub(crate) fn on_report(&mut self, id: JobId, report: Report, at: Time) -> Result<(), Refusal> {
        let malformed = |problem: &str| Refusal::Malformed { job: id, problem: problem.into() };
        let job = self.state.entries.get(&id).and_then(|entry| entry.elastic).unwrap_or(id);
        if !self.state.elastic.records.contains_key(&job) {
            return Err(malformed("is not an elastic job that is live, so it takes no report"));
        }
        let mut times = report.work.item_time.into_iter().chain(report.investment);
        if times.any(|seconds| !(0.0..=SECONDS_MAX.into()).contains(&seconds)) {
            return Err(malformed("reports a time that is not between 0 and a hundred years"));
        }
        if report.is_initialised || report.investment.is_some() {
            let running = self.expect(id, "reported on", "a running process", |state| {
                matches!(state, JobState::Running(_))
            })?;
            let init_time = running.state.booking().map_or(0, |it| (at - it.start).max(0));
            let efforts = &mut self.state_mut().elastic.efforts;
            let effort = efforts.entry(id).or_insert(Effort { init_time, investment: 0.0 });
            effort.investment = report.investment.unwrap_or(effort.investment);
        }
        self.state_mut().elastic.records.entry(job).and_modify(|Record { work, churn, .. }| {
            let Work { left, item_time } = report.work;
            if left.is_some() && left != work.left {
                *churn = Churn::default();
            }
            *work = Work { left: left.or(work.left), item_time: item_time.or(work.item_time) };
        });
        self.effects.push(Effect::Reported { job, process: id });
        Ok(())
    }

    pub(crate) fn on_churn(&mut self, job: JobId, churn: Churn) -> Result<(), Refusal> {
        let record = self.state_mut().elastic.records.get_mut(&job);
        record.map(|record| record.churn = churn).ok_or(Refusal::UnknownJob(job))
    }
}

/// Says what keeps a job from being a process, completing "job 7 ...".
pub(crate) fn check(Job { attributes, alternatives, .. }: &Job) -> Result<(), Flaw> {
    let Some(elastic) = attributes.elastic else { return Ok(()) };
    if let Some(name) = types::SHARING.iter().find(|&&name| attributes.types.contains_key(name)) {
        return Err(Flaw::ElasticWithType(name));
    }
    if attributes.start_at.is_some() {
        return Err(Flaw::ElasticReservation);
    }
    if elastic.threads == 0 {
        return Err(Flaw::NoThreads);
    }
    let [Alternative { request, .. }] = &**alternatives else {
        return Err(Flaw::ElasticAlternatives);
    };
    match request.parts() {
        [only] if only.level == NODE && only.count == Count::Exactly(1) => Ok(()),
        _ => Err(Flaw::ElasticOnSeveralNodes),
    }
}
