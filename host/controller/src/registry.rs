//! What is known of the core's jobs beyond what the core knows.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use slotwise_core::{Job, JobId};

use crate::record::Admitted;

/// The jobs of one gang.
#[derive(Default)]
struct Gang {
    jobs: BTreeSet<JobId>,
    /// For each group, the rank after the highest that a task has.
    next_ranks: HashMap<Arc<str>, u32>,
}

#[derive(Default)]
pub(crate) struct Registry {
    /// A job that a scenario or a log described was never admitted, and is not here.
    admitted: HashMap<JobId, Arc<Admitted>>,
    gangs: HashMap<JobId, Gang>,
    stopping: HashSet<JobId>,
    starting: HashSet<JobId>,
}

impl Registry {
    pub(crate) fn add(&mut self, job: &Job, admitted: Option<&Arc<Admitted>>) {
        if let Some(admitted) = admitted {
            self.admitted.insert(job.id, Arc::clone(admitted));
        }
        let Some(member) = &job.attributes.member else { return };
        let gang = self.gangs.entry(member.gang).or_default();
        gang.jobs.insert(job.id);
        if !job.is_placeholder() {
            let tasks = job.group().map_or(1, |group| group.size() as u32);
            let next = gang.next_ranks.entry(Arc::clone(&member.group)).or_default();
            *next = member.first_rank.saturating_add(tasks).max(*next);
        }
    }

    pub(crate) fn remove(&mut self, job: JobId, gang: Option<JobId>) -> Option<Arc<Admitted>> {
        if let Some(id) = gang
            && let Some(gang) = self.gangs.get_mut(&id)
        {
            gang.jobs.remove(&job);
            if gang.jobs.is_empty() {
                self.gangs.remove(&id);
            }
        }
        if self.admitted.is_empty() { None } else { self.admitted.remove(&job) }
    }

    pub(crate) fn admitted(&self, job: JobId) -> Option<&Arc<Admitted>> {
        self.admitted.get(&job)
    }

    pub(crate) fn admitted_ids(&self) -> impl Iterator<Item = JobId> {
        self.admitted.keys().copied()
    }

    pub(crate) fn gang(&self, gang: JobId) -> Option<&BTreeSet<JobId>> {
        self.gangs.get(&gang).map(|gang| &gang.jobs)
    }

    pub(crate) fn next_rank(&self, gang: JobId, group: &str) -> u32 {
        self.gangs.get(&gang).and_then(|gang| gang.next_ranks.get(group)).copied().unwrap_or(0)
    }

    pub(crate) fn is_starting(&self, job: JobId) -> bool {
        !self.starting.is_empty() && self.starting.contains(&job)
    }

    pub(crate) fn starting_count(&self) -> usize {
        self.starting.len()
    }

    pub(crate) fn set_starting(&mut self, job: JobId, is_starting: bool) {
        if is_starting {
            self.starting.insert(job);
        } else if !self.starting.is_empty() {
            self.starting.remove(&job);
        }
    }

    pub(crate) fn end_run(&mut self, job: JobId) {
        self.set_starting(job, false);
        self.set_stopping(job, false);
    }

    pub(crate) fn is_stopping(&self, job: JobId) -> bool {
        !self.stopping.is_empty() && self.stopping.contains(&job)
    }

    pub(crate) fn set_stopping(&mut self, job: JobId, is_stopping: bool) {
        if is_stopping {
            self.stopping.insert(job);
        } else if !self.stopping.is_empty() {
            self.stopping.remove(&job);
        }
    }
}
