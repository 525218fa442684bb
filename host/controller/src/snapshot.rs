//! All that a controller needs to carry on where another stopped.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use slotwise_core::{
    Effort, Ending, Event, Fact, FactId, Job, JobAttributes, JobId, JobState, Note, Progress,
    Report, Sizing, State, Usage, Work,
};

use crate::change::Pause;
use crate::controller::Controller;
use crate::error::Error;
use crate::host::Host;
use crate::record::{JobRecord, jobs_of};
use crate::runs::Runs;

/// [`Controller::restore`] is the inverse of [`Controller::snapshot`]. The hardware, the policies,
/// the outages, the accounts and the quotas are not here, since they come from the configuration.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Snapshot {
    /// By id.
    pub jobs: Vec<JobRecord>,
    /// How the jobs ended that these depend on, and that have left memory.
    pub endings: BTreeMap<JobId, Ending>,
    /// By the first task of each group whose memory is fitted.
    pub sizings: BTreeMap<JobId, Sizing>,
    /// What each elastic job has left to do.
    pub works: BTreeMap<JobId, Work>,
    /// What each initialised process has done.
    pub efforts: BTreeMap<JobId, Effort>,
    /// What plugins remember.
    pub notes: Vec<Note>,
    /// What the site has fed in, by key and then by node.
    pub facts: Vec<(FactId, Fact)>,
    /// What was charged, by level and day.
    pub usage: Vec<Usage>,
    /// By queue.
    pub pauses: BTreeMap<String, Pause>,
}

impl Snapshot {
    /// Jobs that are to be added to `state`, with what the archive says of their groups and of the
    /// jobs that they depend on.
    pub fn of_jobs(
        mut jobs: Vec<JobRecord>,
        state: &State,
        host: &impl Host,
    ) -> Result<Self, Error> {
        jobs.sort_by_key(|job| job.id);
        let (mut endings, mut sizings) = (BTreeMap::new(), BTreeMap::new());
        let is_absent = |id: JobId| {
            state.job(id).is_none() && jobs.binary_search_by_key(&id, |job| job.id).is_err()
        };
        for ids in upstreams(&jobs).iter() {
            if ids.clone().map(JobId).any(is_absent) {
                endings.extend(host.endings(ids)?.into_iter().filter(|&(id, _)| is_absent(id)));
            }
        }
        for tasks in jobs.chunk_by(JobRecord::is_beside) {
            let group = &tasks[0].admitted;
            if group.spec.groups.iter().any(|entry| entry.fit_memory) {
                let sizing = match state.sizing(group.id) {
                    Some(known) => Some(known.clone()),
                    None => host.sizing(group.id)?,
                };
                sizings.extend(sizing.map(|sizing| (group.id, sizing)));
            }
        }
        Ok(Self { jobs, endings, sizings, ..Self::default() })
    }
}

/// The ids that the jobs depend on, in as few runs as they make.
fn upstreams(jobs: &[JobRecord]) -> Runs {
    let shared = jobs.chunk_by(JobRecord::is_beside).flat_map(|tasks| &*tasks[0].admitted.after);
    let all = shared.chain(jobs.iter().flat_map(|job| &job.after));
    Runs::joined(all.map(|after| after.on.0..=after.through.0).collect())
}

impl Controller {
    /// Adds what a snapshot holds. Nothing is held against its jobs, since the rules and the cluster
    /// may have changed since they were admitted, and it makes no [changes](crate::Change).
    pub fn restore(&mut self, snapshot: Snapshot) -> Result<(), Error> {
        let Snapshot {
            jobs: records,
            endings,
            sizings,
            works,
            efforts,
            notes,
            facts,
            usage,
            pauses,
        } = snapshot;
        let mut jobs = jobs_of(&records)?;
        for (job, record) in jobs.iter().zip(&records) {
            self.registry.add(job, Some(&record.admitted));
            self.registry.set_starting(job.id, record.is_starting);
            self.registry.set_stopping(job.id, record.is_stopping);
        }
        // The ended jobs stay just long enough for the dependencies to see them.
        let blank = Arc::<JobAttributes>::default();
        jobs.extend(endings.iter().map(|(&id, &ending)| ended_job(id, ending, &blank)));
        let mut events = vec![Event::Restore(jobs)];
        events.extend(endings.into_keys().map(Event::Forget));
        for tasks in records.chunk_by(JobRecord::is_beside) {
            let sizing = sizings.get(&tasks[0].admitted.id);
            events.extend(sizing.map(|sizing| Event::RecallSizing(tasks[0].id, sizing.clone())));
        }
        for record in &records {
            events.extend(record.eviction.map(|eviction| Event::Evicting(record.id, eviction)));
            events.extend(
                record
                    .retry_pause
                    .map(|retry_pause| Event::RecallRetryPause(record.id, retry_pause)),
            );
            if let Some(effort) = efforts.get(&record.id)
                && let Some(booking) = record.state.booking()
            {
                let report = Report { investment: Some(effort.investment), ..Report::default() };
                events.push(Event::Report(record.id, report, booking.start + effort.init_time));
            }
        }
        for (job, work) in works {
            events.push(Event::Report(job, Report { work, ..Report::default() }, 0));
        }
        events.extend([Event::Recall(notes), Event::RecallFacts(facts), Event::RecallUsage(usage)]);
        for event in events {
            self.scheduler.apply(event)?;
        }
        self.scheduler.take_effects();
        let earlier = self.changes.len();
        for (queue, pause) in pauses {
            self.set_pause(queue, Some(pause));
        }
        self.changes.truncate(earlier);
        Ok(())
    }

    /// The admitted jobs in memory, and all that goes with them.
    pub fn snapshot(&self) -> Snapshot {
        let (state, mut snapshot) = (self.state(), Snapshot::default());
        let ids = BTreeSet::from_iter(self.registry.admitted_ids());
        snapshot.jobs.extend(ids.into_iter().filter_map(|job| self.record(job)));
        for (job, progress) in state.upstreams() {
            if let (Some(Progress::Ended(ending)), None) = (progress, state.job(job)) {
                snapshot.endings.insert(job, ending);
            }
        }
        for JobRecord { id, admitted, .. } in &snapshot.jobs {
            snapshot.sizings.extend(state.sizing(admitted.id).map(|it| (admitted.id, it.clone())));
            snapshot.efforts.extend(state.effort(*id).map(|effort| (*id, effort)));
        }
        for job in state.elastic_jobs() {
            snapshot.works.extend(state.work(job).map(|work| (job, work)));
        }
        for (plugin, key, value) in state.notes().iter() {
            let value = Some(value.into());
            snapshot.notes.push(Note { plugin: plugin.into(), key: key.into(), value });
        }
        snapshot.facts.extend(state.facts().iter().map(|(id, fact)| (id, fact.clone())));
        snapshot.usage.extend(state.usage());
        snapshot
            .usage
            .sort_by(|a, b| (&a.payer, &a.level, a.day).cmp(&(&b.payer, &b.level, b.day)));
        snapshot.pauses.extend(self.pauses());
        snapshot
    }

    pub(crate) fn record(&self, id: JobId) -> Option<JobRecord> {
        let (job, admitted) = (self.state().job(id)?, self.admitted(id)?);
        Some(JobRecord {
            id,
            admitted: Arc::clone(admitted),
            task: job.group().map(|group| group.number(id)),
            after: job.after[admitted.after.len()..].to_vec(),
            state: job.state.clone(),
            attempts: job.attempts,
            evictions: job.evictions,
            pending_action: job.pending_action,
            is_starting: self.registry.is_starting(id),
            is_stopping: self.registry.is_stopping(id),
            eviction: self.state().eviction(id),
            retry_pause: self.state().retry_pause(id),
        })
    }
}

fn ended_job(id: JobId, ending: Ending, attributes: &Arc<JobAttributes>) -> Job {
    Job {
        id,
        submitted: 0,
        attributes: Arc::clone(attributes),
        alternatives: Arc::default(),
        after: Arc::default(),
        state: JobState::Ended(ending),
        attempts: 0,
        evictions: 0,
        pending_action: None,
    }
}
