//! Letting the `share` policy divide among the elastic jobs what the other jobs leave.

mod decide;
mod member;
mod resize;

use std::sync::Arc;

use super::evictor::Evictor;
use super::groups::Pauses;
use super::victims::{self, Holder};
use super::{Cycle, Unplanned};
use crate::{Board, EvictedBy, Grant, JobId, JobState, Outcome, Reason, Scheduler};
use member::Member;
use resize::Resizer;

/// Where a cycle leaves an elastic job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ElasticStatus {
    /// The elastic job.
    pub job: JobId,
    /// How many processes it should have.
    pub grant: u32,
    /// How many ran before the cycle, and stay.
    pub assigned: u32,
    /// How many have a place, and start now or once others have left.
    pub pending: u32,
    /// How many have been told to go.
    pub removing: u32,
    /// What keeps it from its grant, or from having one.
    pub reason: Option<Reason>,
    /// The policy that decided, if one did.
    pub policy: Option<Arc<str>>,
}

pub(super) fn apportion(evictor: &mut Evictor<'_>, pauses: &Pauses, board: &mut Board) {
    if evictor.state.elastic.records().is_empty() {
        return;
    }
    let (mut members, still): (Vec<_>, Vec<_>) =
        Member::all(evictor, pauses, board).into_iter().partition(Member::is_in_play);
    let (jobs, open) = member::policy_input(evictor.state, &members, board);
    let mut policy = None;
    if let Some((decisions, decider)) = decide::ask(evictor, &jobs, &open) {
        let rooms = members.iter_mut().zip(decisions).map(|(member, it)| member.take(it, evictor));
        let grants: Vec<Grant> = rooms.collect();
        Resizer::new(evictor, board, &mut members).resize(&grants);
        policy = Some(decider);
    } else {
        let reason = evictor.draft.reason_of_fault();
        for member in members.iter_mut() {
            member.reason = Some(reason.clone());
        }
    }
    let decided = members.into_iter().map(|member| (member, policy.clone()));
    let mut all: Vec<_> = decided.chain(still.into_iter().map(|member| (member, None))).collect();
    all.sort_by_key(|(member, _)| (member.entry.job.submitted, member.job));
    let state = evictor.state;
    let leaving =
        state.evictions.under_way().keys().filter_map(|job| member::holder(&state.entries[job]));
    let leaving: Vec<_> = leaving.collect();
    for (member, policy) in all {
        let status = member.conclude(evictor, (board, &leaving), policy);
        evictor.draft.cycle.standings.push(status);
    }
}

impl Member<'_> {
    /// Gives each of its waiting processes a reason.
    fn conclude(
        self,
        evictor: &mut Evictor<'_>,
        (board, leaving): (&Board, &[Holder<'_>]),
        policy: Option<Arc<str>>,
    ) -> ElasticStatus {
        let (mut reason, missing) =
            (self.reason.clone(), self.grant.saturating_sub(self.current()));
        for process in &self.pending {
            let Some((units, _)) = board.planned(process) else { continue };
            let delays = evictor.draft.cycle.delays.len();
            evictor.await_departures(process.job.id, &victims::on(units, leaving));
            reason = reason.or(evictor.draft.cycle.delays.get(delays).map(|it| it.reason.clone()));
        }
        let reason = reason.or((missing > 0).then_some(Reason::NoRoom));
        let is_for_all = !matches!(reason, None | Some(Reason::OverGrant { .. }))
            && missing == 0
            && self.pending.is_empty();
        for (process, index) in self.spare.iter().zip(0..) {
            let (job, own) =
                (process.job.id, reason.clone().filter(|_| is_for_all || index < missing));
            if let Some(reason @ Reason::Refused(_)) = own.clone() {
                evictor.draft.cycle.rejected.push(Unplanned { job, reason });
            }
            evictor.draft.leave_out(job, || own.unwrap_or(Reason::Spare(self.grant)));
        }
        ElasticStatus {
            job: self.job,
            grant: self.grant,
            assigned: self.assigned.len() as u32,
            pending: self.pending.len() as u32,
            removing: self.removing.len() as u32,
            reason,
            policy,
        }
    }
}

impl Scheduler {
    /// Counts what the elastic jobs lose to each other, and ends the processes that have no work.
    pub(super) fn settle_elastic(&mut self, cycle: &Cycle) {
        for &ElasticStatus { job, assigned, removing, .. } in &cycle.standings {
            let work = self.state_mut().elastic.note_running(job, assigned + removing);
            if work.is_some_and(|work| work.left == Some(0)) {
                let idle = self
                    .state
                    .processes(job)
                    .filter(|it| !matches!(it.state, JobState::Running(_)));
                for process in idle.map(|process| process.id).collect::<Vec<_>>() {
                    self.end(process, Outcome::Succeeded.into(), None);
                }
            }
        }
        for (victim, eviction) in &cycle.evictions {
            let elastic = |job: &JobId| self.state.entries.get(job)?.elastic;
            let is_among_equals = eviction.by == EvictedBy::Share
                || eviction.by.job().is_some_and(|needy| elastic(&needy).is_some());
            if let Some(job) = elastic(victim).filter(|_| is_among_equals) {
                self.state_mut().elastic.note_loss(job);
            }
        }
    }
}
