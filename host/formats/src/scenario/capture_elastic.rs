//! Writing the elastic jobs of a live state down.

use std::collections::BTreeMap;

use slotwise_core::{Churn, Ending, Eviction, Job, JobId, JobState, Outcome, State, Work};

use crate::defaults::is_default;
use crate::elastic::{ElasticEntry, ProcessEntry};
use crate::evicted::EvictedEntry;
use crate::syntax::{Instant, Length, Units};

pub(super) fn evicted_entry(state: &State, job: JobId) -> Option<EvictedEntry> {
    let Eviction { by, until } = state.eviction(job)?;
    Some(EvictedEntry { by: by.job().map(|by| by.0), until: Instant(until) })
}

/// All processes of an elastic job, up to `last`. `endings` has the ended ones that others wait for.
pub(super) fn elastic_entry(
    state: &State,
    job: JobId,
    last: &Job,
    endings: &BTreeMap<JobId, Ending>,
) -> ElasticEntry {
    let process = |id| {
        let live = state.job(id).map(|job| &job.state).filter(|it| it.outcome().is_none());
        let name = match live {
            Some(JobState::Held) => Some(JobState::Held.name()),
            Some(_) => None,
            None => Some(endings.get(&id).map_or(Outcome::Succeeded, |it| it.outcome).name()),
        };
        let (booking, effort) = (live.and_then(JobState::booking), state.effort(id));
        ProcessEntry {
            state: name.map(String::from),
            units: booking.map(|booking| Units(booking.units.clone())),
            start: Instant(booking.map_or(0, |booking| booking.start)),
            init_time: effort.map(|effort| Length(effort.init_time as u32)),
            investment: effort.map(|effort| effort.investment),
            evicted: evicted_entry(state, id),
        }
    };
    let mut processes: Vec<_> = (job.0..=last.id.0).map(JobId).map(process).collect();
    let max = processes.len() as u32;
    while processes.pop_if(|process| is_default(process)).is_some() {}
    let Work { left, item_time } = state.work(job).unwrap_or_default();
    let Churn { evictions: lost, peak } = state.churn(job).unwrap_or_default();
    let threads = last.attributes.elastic.map(|elastic| elastic.threads);
    ElasticEntry { max, threads, left, item_time, work: None, lost, peak, processes }
}
