//! Checking the records of elastic jobs against their processes.

use std::collections::BTreeSet;

use super::ElasticJobs;
use crate::state::entry::Entries;
use crate::state::validate::{ensure, ensure_same};
use crate::{Broken, Cluster, Invariant, JobState};

impl ElasticJobs {
    pub(crate) fn validate(&self, entries: &Entries, cluster: &Cluster) -> Result<(), Broken> {
        let mut kept = BTreeSet::new();
        for (&job, record) in &self.records {
            ensure(!record.processes.is_empty(), Invariant::Elastic, job)?;
            kept.extend(record.processes.iter().map(|&process| (job, process)));
        }
        let live = entries.values().filter(|entry| entry.job.state.outcome().is_none());
        let expected = live.filter_map(|entry| Some((entry.elastic?, entry.job.id)));
        ensure_same(Invariant::Elastic, &kept, expected, |&(_, process)| process)?;

        let state = |id| entries.get(id).filter(|it| it.elastic.is_some()).map(|it| &it.job.state);
        for process in self.efforts.keys() {
            let runs = matches!(state(process), Some(JobState::Running(_)));
            ensure(runs, Invariant::Elastic, *process)?;
        }
        for (process, node) in &self.bound {
            let waits = state(process) == Some(&JobState::Waiting);
            let exists = (node.0 as usize) < cluster.nodes().len();
            ensure(waits && exists, Invariant::Elastic, *process)?;
        }
        Ok(())
    }
}
