//! Writing a live state down as a scenario.

use std::collections::BTreeMap;

use slotwise_core::{DEFAULT_QUEUE, Eviction, Job, JobId, JobState, Progress, State};

use super::capture_elastic::fold_processes;
use super::file::Scenario;
use super::job_entry::{JobEntry, PartOf};
use crate::cluster::GroupEntry;
use crate::evicted::EvictedEntry;
use crate::job::{AfterEntry, AlternativeEntry};
use crate::outage::OutageEntry;
use crate::policy::PolicyConfig;
use crate::quota::QuotaKeys;
use crate::syntax::{Instant, Length, Units};

impl Scenario {
    /// The scenario whose plan is that of the state's next cycle. `cluster` describes its hardware.
    pub fn capture(
        state: &State,
        cluster: Vec<GroupEntry>,
        mut policy_config: PolicyConfig,
        quotas: QuotaKeys,
    ) -> Self {
        // Each job has the types that its queue gave when it was submitted.
        for queue in policy_config.queues.values_mut() {
            queue.types.clear();
        }
        let live = || state.booked().chain(state.queued());
        let mut jobs: BTreeMap<JobId, JobEntry> = live().map(|job| (job.id, job.into())).collect();
        for (&id, entry) in &mut jobs {
            entry.evicted = state.eviction(id).map(|Eviction { by, until }| EvictedEntry {
                by: by.job().map(|by| by.0),
                until: Instant(until),
            });
            entry.has_claim = state.has_claim(id);
        }
        for (id, progress) in state.upstreams() {
            if let Some(Progress::Ended(ending)) = progress {
                let state = Some(ending.outcome.name().into());
                jobs.entry(id).or_insert(JobEntry {
                    id: id.0,
                    state,
                    exit_code: ending.exit_code,
                    ..JobEntry::default()
                });
            }
        }
        fold_processes(state, &mut jobs);
        let mut notes = BTreeMap::<String, BTreeMap<_, _>>::new();
        for (plugin, key, value) in state.notes().iter() {
            notes.entry(plugin.into()).or_default().insert(key.into(), hex::encode(value));
        }
        Self {
            now: Instant(state.now()),
            origin: Instant(state.origin()),
            guard: Length(state.guard()),
            cluster,
            unavailable: state.outages().iter().map(OutageEntry::from).collect(),
            quotas: quotas.listed,
            quota_file: quotas.file,
            time_zone: quotas.time_zone,
            policy: policy_config.policy,
            queues: policy_config.queues,
            limits: policy_config.limits,
            paused: state
                .paused_queues()
                .map(|(queue, cause)| (queue.into(), cause.into()))
                .collect(),
            notes,
            usage: crate::usage::capture(state),
            jobs: jobs.into_values().collect(),
            ..Self::default()
        }
    }
}

impl From<&Job> for JobEntry {
    fn from(job: &Job) -> Self {
        let (attributes, booking) = (&*job.attributes, job.state.booking());
        let only = job.alternatives.first().filter(|first| {
            job.alternatives.len() == 1 && booking.is_none_or(|b| b.walltime == first.walltime)
        });
        Self {
            id: job.id.0,
            name: attributes.name.clone(),
            state: (job.state != JobState::Waiting).then(|| job.state.name().into()),
            submitted: Instant(job.submitted),
            request: only.map(|only| only.request.to_string()),
            jobspec: None,
            elastic: None,
            walltime: booking
                .map(|booking| booking.walltime)
                .or(only.map(|only| only.walltime))
                .map(Length),
            alternatives: job
                .alternatives
                .iter()
                .filter(|_| only.is_none())
                .map(AlternativeEntry::from)
                .collect(),
            evicted: None,
            has_claim: false,
            start: booking.map(|booking| Instant(booking.start)),
            units: booking.map(|booking| Units(booking.units.clone())),
            exit_code: if let JobState::Ended(ending) = job.state {
                ending.exit_code
            } else {
                None
            },
            user: attributes.user.clone(),
            project: attributes.project.clone(),
            queue: (attributes.queue != DEFAULT_QUEUE).then(|| attributes.queue.clone()),
            priority: attributes.priority,
            retries: attributes.retries,
            attempts: job.attempts,
            evictions: job.evictions,
            after: job.after.iter().map(AfterEntry::from).collect(),
            runtime: None,
            array: None,
            groups: Vec::new(),
            part_of: job.group().map(PartOf::from),
            gang: None,
            join: None,
            member: attributes.member.as_deref().map(Into::into),
            pending_action: job.pending_action.map(|pending_action| pending_action.name().into()),
            at: attributes.start_at.map(Instant),
            checkpoint: attributes.checkpoint.map(Length),
            types: attributes.types.clone(),
            labels: attributes.labels.clone(),
        }
    }
}
