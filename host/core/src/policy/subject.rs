//! The things that a policy is asked about, each of which is some job's.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{Edge, ElasticJob, JobId, JobSummary, Observation, Offender, State, Symbol};

/// One of the items of a call.
pub(crate) trait Subject: Clone {
    fn job(&self) -> JobId;

    /// The job's user and its queue.
    fn origin(&self, state: &State) -> (Symbol, Symbol);

    fn dependency(&self) -> Option<(JobId, &Arc<str>)> {
        None
    }

    fn user(&self, state: &State) -> Symbol {
        self.origin(state).0
    }

    fn whole(&self, state: &State) -> JobId {
        state.job(self.job()).map_or(self.job(), |job| job.whole())
    }

    fn as_offender(&self, state: &State) -> Offender {
        let dependency = self.dependency().map(|(on, kind)| (on, Arc::clone(kind)));
        Offender { job: self.job(), whole: self.whole(state), dependency }
    }
}

/// The queues of the items, each once.
pub(crate) fn queues_of(state: &State, items: &[impl Subject]) -> Vec<Symbol> {
    let mut queues = Vec::new();
    for item in items {
        let (_, queue) = item.origin(state);
        if queues.last() != Some(&queue) && !queues.contains(&queue) {
            queues.push(queue);
        }
    }
    queues
}

/// The user with the most items, and their number.
pub(super) fn heaviest(state: &State, items: &[impl Subject]) -> Option<(Symbol, usize)> {
    let mut counts = BTreeMap::new();
    for item in items {
        *counts.entry(item.user(state)).or_insert(0) += 1;
    }
    counts.into_iter().max_by_key(|&(_, count)| count)
}

impl Subject for JobSummary {
    fn job(&self) -> JobId {
        self.id
    }

    fn origin(&self, _: &State) -> (Symbol, Symbol) {
        (self.user, self.queue)
    }
}

impl Subject for Observation {
    fn job(&self) -> JobId {
        self.job.id
    }

    fn origin(&self, state: &State) -> (Symbol, Symbol) {
        self.job.origin(state)
    }
}

impl Subject for ElasticJob {
    fn job(&self) -> JobId {
        self.job.id
    }

    fn origin(&self, state: &State) -> (Symbol, Symbol) {
        self.job.origin(state)
    }
}

impl Subject for Edge {
    fn job(&self) -> JobId {
        self.job
    }

    fn origin(&self, state: &State) -> (Symbol, Symbol) {
        let entry = &state.entries[&self.job];
        (entry.user, entry.queue)
    }

    fn dependency(&self) -> Option<(JobId, &Arc<str>)> {
        Some((self.on, &self.kind))
    }
}
