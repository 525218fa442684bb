//! The one way in which a cycle takes units from a running job.
//!
//! Whoever needs room says which jobs could give it. The `preempt` policy only ranks them: who is
//! protected, how long a victim may go on and how many go at once are decided here.

use std::cmp::Reverse;
use std::sync::Arc;

use super::preempt::VictimRanking;
use super::victims::Holder;
use super::{Draft, Unplanned};
use crate::policy::by_score;
use crate::state::entry::Entry;
use crate::{
    EvictedBy, Eviction, EvictionRules, FOREVER, JobId, Policies, Reason, State, Symbol, Time,
};

/// An eviction can undo the very dependency that made a job due. Its victims then start again, and
/// besteffort ones have no cap of their own to end that.
const ROUNDS_MAX: u32 = 10;

pub(super) struct Evictor<'a> {
    pub(super) state: &'a Arc<State>,
    pub(super) policies: &'a mut Policies,
    pub(super) draft: &'a mut Draft,
}

impl Evictor<'_> {
    fn policy_set(&self, queue: Symbol) -> usize {
        self.policies.queue(self.state.queue_name(queue)).policy_set
    }

    /// Those of the job's own queue.
    pub(super) fn rules(&self, entry: &Entry) -> EvictionRules {
        self.policies.sets[self.policy_set(entry.queue)].eviction
    }

    /// Whether this cycle or an earlier one has told the job to go.
    pub(super) fn is_leaving(&self, entry: &Entry) -> bool {
        let job = &entry.job.id;
        self.state.evictions.is_leaving(job) || self.draft.cycle.evictions.contains_key(job)
    }

    /// Until when a running job may not be evicted, which may be [`FOREVER`].
    pub(super) fn protection(&self, entry: &Entry) -> Option<Time> {
        self.rules(entry)
            .protection(&entry.job, entry.is_besteffort())
            .filter(|&until| until > self.state.now)
    }

    /// Sorts the candidates by the `preempt` policy of a queue, the most expendable first. `None`
    /// if it failed and nothing decided in its place.
    pub(super) fn rank(
        &mut self,
        queue: Symbol,
        needy: Option<&Entry>,
        candidates: &mut Vec<Holder<'_>>,
    ) -> Option<()> {
        if candidates.len() < 2 {
            return Some(());
        }
        candidates.sort_unstable_by_key(|holder| Reverse(holder.entry.job.id));
        let (state, set) = (self.state, self.policy_set(queue));
        let entries = needy.into_iter().chain(candidates.iter().map(|holder| holder.entry));
        let jobs = Vec::from_iter(entries.map(|entry| state.summary_of(entry)));
        let ranking = VictimRanking { state, queue, jobs: &jobs, has_needy: needy.is_some() };
        let scores = ranking.ask(&mut self.policies.sets[set], self.draft)?;
        *candidates = by_score(&scores).into_iter().map(|index| candidates[index]).collect();
        Some(())
    }

    /// Evicts all of the victims for a job, or none, and says what the job waits for. What is freed
    /// is bound to it. Returns whether they are all leaving.
    pub(super) fn evict_for(&mut self, needy: &Entry, victims: &[Holder<'_>]) -> bool {
        let (job, staying) = (
            needy.job.id,
            Vec::from_iter(victims.iter().filter(|victim| !self.is_leaving(victim.entry))),
        );
        let protected = staying
            .iter()
            .filter_map(|victim| Some((self.protection(victim.entry)?, victim.entry.job.id)));
        let at_once = self.rules(needy).at_once;
        let obstacle = match protected.max() {
            Some((until, holder)) => {
                self.wake_at(until);
                Some(Reason::Protected {
                    job: holder,
                    until: Some(until).filter(|&until| until < FOREVER),
                })
            }
            None if self.draft.is_paused(self.state, needy.queue) => {
                Some(self.draft.reason_of_fault())
            }
            None if !staying.is_empty() && self.state.evictions.rounds(job) >= ROUNDS_MAX => {
                Some(Reason::EvictedInVain(ROUNDS_MAX))
            }
            // A job that needs more than the cap by itself gets its turn when no others are leaving.
            None => {
                let leaving = self.leaving();
                let is_too_many =
                    leaving + staying.len() > at_once as usize && (leaving > 0 || at_once == 0);
                (is_too_many && !staying.is_empty()).then_some(Reason::TooManyEvictions(at_once))
            }
        };
        if let Some(reason) = obstacle {
            self.draft.cycle.delays.push(Unplanned { job, reason });
            return false;
        }
        for victim in staying.iter() {
            self.evict(victim.entry, EvictedBy::Job(job));
        }
        self.await_departures(job, victims);
        true
    }

    /// Has the victims gone by the date of a reservation. Each is told early enough to get its
    /// grace, or gets what time is left. No bound on evictions applies, since the date was promised.
    pub(super) fn clear_by(&mut self, date: Time, reserved: &Entry, victims: &[Holder<'_>]) {
        let (now, job) = (self.state.now, reserved.job.id);
        let deadline = (date - Time::from(self.state.guard)).max(now);
        let lead = date - Time::from(self.rules(reserved).lead);
        for Holder { entry: victim, .. } in victims {
            let id = victim.job.id;
            let grace = Time::from(self.rules(victim).grace_of(&victim.job));
            let under_way =
                self.draft.cycle.evictions.get(&id).or(self.state.evictions.under_way().get(&id));
            let eviction = match under_way.copied() {
                Some(eviction) if eviction.until <= deadline => continue,
                Some(eviction) => Eviction { until: deadline, ..eviction },
                None if lead.min(deadline - grace) > now => {
                    self.wake_at(lead.min(deadline - grace));
                    continue;
                }
                None => Eviction { by: EvictedBy::Job(job), until: deadline.min(now + grace) },
            };
            self.draft.cycle.evictions.insert(id, eviction);
        }
        self.await_departures(job, victims);
    }

    /// Tells a job that is not [protected](Self::protection) to go.
    pub(super) fn evict(&mut self, victim: &Entry, by: EvictedBy) {
        let until = self.state.now + Time::from(self.rules(victim).grace_of(&victim.job));
        self.draft.cycle.evictions.insert(victim.job.id, Eviction { by, until });
    }

    /// How many jobs have been told to go and still run.
    pub(super) fn leaving(&self) -> usize {
        self.state.evictions.under_way().len() + self.draft.cycle.evictions.len()
    }

    /// Says that a job waits for those of the holders that are leaving.
    pub(super) fn await_departures(&mut self, job: JobId, holders: &[Holder<'_>]) {
        let leaving = holders.iter().filter(|holder| self.is_leaving(holder.entry));
        let jobs: Arc<[JobId]> = leaving.map(|holder| holder.entry.job.id).collect();
        if !jobs.is_empty() {
            self.draft.cycle.delays.push(Unplanned { job, reason: Reason::Evicting(jobs) });
        }
    }

    /// Asks for a cycle at this time, unless it has passed.
    pub(super) fn wake_at(&mut self, time: Time) {
        self.draft.wake_at(time);
    }
}
