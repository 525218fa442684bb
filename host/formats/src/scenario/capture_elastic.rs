//! Writing the elastic jobs of a live state down.

use std::collections::BTreeMap;

use slotwise_core::{Churn, Job, JobId, JobState, Outcome, State, Work};

use super::job_entry::JobEntry;
use crate::defaults::is_default;
use crate::elastic::{ElasticEntry, ProcessEntry};
use crate::syntax::Length;

/// Folds the entries of each elastic job's processes into one.
pub(super) fn fold_processes(state: &State, jobs: &mut BTreeMap<JobId, JobEntry>) {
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
