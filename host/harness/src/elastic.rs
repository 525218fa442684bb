//! What a player shows of an elastic job.

use slotwise_core::{ElasticStatus, JobId, JobState, Part};
use slotwise_formats::steps::Expectation;

use crate::player::Player;

impl Player<'_> {
    pub(crate) fn standing(&self, job: JobId) -> Option<&ElasticStatus> {
        self.history().plan.standings.iter().find(|standing| standing.job == job)
    }

    /// `actual`, with the counts of processes that `expected` asks about.
    pub(crate) fn with_processes(
        &self,
        job: JobId,
        expected: &Expectation,
        actual: Expectation,
    ) -> Expectation {
        let state = self.state();
        let is_own = |process: JobId| {
            state.job(process).and_then(|it| it.attributes.elastic).is_some_and(|it| it.job == job)
        };
        let running = |is_removing: bool| {
            let running =
                state.processes(job).filter(|it| matches!(it.state, JobState::Running(_)));
            running.filter(|it| state.eviction(it.id).is_some() == is_removing).count() as u32
        };
        // The last cycle has been committed, so some of those that it found pending now run.
        let pending = || {
            let standing = self.standing(job).map_or(0, |it| it.assigned + it.pending);
            standing.saturating_sub(running(false))
        };
        let lost =
            self.history().charges.iter().filter(|it| it.part == Part::Preempted && is_own(it.job));
        Expectation {
            grant: expected.grant.and(self.standing(job)).map(|standing| standing.grant),
            assigned: expected.assigned.map(|_| running(false)),
            pending: expected.pending.map(|_| pending()),
            removing: expected.removing.map(|_| running(true)),
            lost: expected.lost.map(|_| lost.count() as u32),
            ..actual
        }
    }
}
