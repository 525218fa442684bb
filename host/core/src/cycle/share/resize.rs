//! Bringing elastic jobs to their grants, as far as the host's bounds allow.

use foldhash::HashMap;

use super::member::Member;
use crate::cycle::evictor::Evictor;
use crate::cycle::victims::{self, Holder};
use crate::state::entry::Entry;
use crate::{Board, EvictedBy, EvictionRules, Grant, JobId, JobState, Reason, Room, Time, UnitSet};

pub(super) struct Resizer<'a, 'b> {
    evictor: &'b mut Evictor<'a>,
    board: &'b mut Board,
    members: &'b mut [Member<'a>],
    /// Where each elastic job is in `members`.
    indexes: HashMap<JobId, usize>,
    /// What is promised to processes that cannot be booked until this cycle's evictions are known.
    promised: UnitSet,
}

impl<'a, 'b> Resizer<'a, 'b> {
    pub(super) fn new(
        evictor: &'b mut Evictor<'a>,
        board: &'b mut Board,
        members: &'b mut [Member<'a>],
    ) -> Self {
        let indexes = members.iter().map(|member| member.job).zip(0..).collect();
        Self { evictor, board, members, indexes, promised: UnitSet::default() }
    }

    /// There is one grant for each member.
    pub(super) fn resize(mut self, grants: &[Grant]) {
        for index in 0..grants.len() {
            self.shrink(index);
        }
        for (index, grant) in grants.iter().enumerate() {
            self.grow(index, &grant.rooms);
        }
    }

    /// Until when a process may not go for another's sake. Besteffort ones have this time too.
    fn protection(&self, entry: &Entry) -> Option<Time> {
        let min_run = self.evictor.rules(entry).min_run.unwrap_or(EvictionRules::USUAL_MIN_RUN);
        let until = entry.job.state.booking()?.start + Time::from(min_run);
        (until > self.evictor.state.now).then_some(until)
    }

    fn shrink(&mut self, index: usize) {
        let member = &mut self.members[index];
        while member.current() > member.grant
            && let Some(process) = member.pending.pop()
        {
            self.board.withdraw(process);
            self.evictor.draft.cycle.lapsed_claims.push(process.job.id);
            member.spare.push_front(process);
        }
        let (entry, excess) =
            (member.entry, member.current().saturating_sub(member.grant) as usize);
        if excess == 0 {
            return;
        }
        // A young process is waited for, since an older one in its place would lose more.
        let mut ranked = member.assigned.clone();
        let _is_by_falling_id = self.evictor.rank(entry.queue, None, &mut ranked);
        let is_paused = self.evictor.draft.is_paused(self.evictor.state, entry.queue)
            || self.evictor.state.paused.contains(entry.queue);
        let at_once = self.evictor.rules(entry).at_once;
        for victim in ranked.into_iter().take(excess).filter(|_| !is_paused) {
            let obstacle = match self.protection(victim.entry) {
                _ if self.members[index].losses_left == 0 => Reason::OverGrant { until: None },
                Some(until) => {
                    self.evictor.wake_at(until);
                    Reason::OverGrant { until: Some(until) }
                }
                None if self.evictor.leaving() >= at_once as usize => {
                    Reason::TooManyEvictions(at_once)
                }
                None => {
                    self.evictor.evict(victim.entry, EvictedBy::Share);
                    self.members[index].losses_left -= 1;
                    continue;
                }
            };
            self.members[index].reason.get_or_insert(obstacle);
        }
        self.see_off(index);
    }

    /// Moves the processes that have just been evicted among those that are being removed.
    fn see_off(&mut self, index: usize) {
        let Member { assigned, removing, .. } = &mut self.members[index];
        removing.extend(assigned.extract_if(.., |holder| self.evictor.is_leaving(holder.entry)));
    }

    fn grow(&mut self, index: usize, rooms: &[Room]) {
        let (mut obstacle, mut is_evicting) = (None, false);
        for room in rooms {
            let member = &self.members[index];
            let next = member.spare.front().filter(|_| member.current() < member.grant);
            let Some(&process) = next else { break };
            if let Some(quota) = self.board.confinement(process) {
                obstacle = Some(quota);
                break;
            }
            let node = UnitSet::from(self.evictor.state.cluster.node_units(room.node));
            let among = node.difference(&self.promised);
            if !self.board.book_process(process, &among) {
                let cleared = self.clear(process, &among, &room.donors);
                is_evicting |= cleared.is_ok();
                let (Ok(reason) | Err(reason)) = &cleared;
                obstacle = obstacle.or(reason.clone());
                if cleared.is_err() {
                    continue;
                }
            }
            let member = &mut self.members[index];
            member.pending.extend(member.spare.pop_front());
        }
        let member = &mut self.members[index];
        if is_evicting || member.current() < member.grant {
            member.reason = member.reason.take().or(obstacle);
        }
    }

    /// Evicts as few of the donors' processes as make room, and binds that room to the process.
    /// Either way, says what it waits for.
    fn clear(
        &mut self,
        process: &'a Entry,
        among: &UnitSet,
        donors: &[Vec<JobId>],
    ) -> Result<Option<Reason>, Option<Reason>> {
        let state = self.evictor.state;
        let (Some(Ok(demand)), false) = (process.demands.first(), donors.is_empty()) else {
            return Err(None);
        };
        let (candidates, protected) = self.candidates(process, among, donors);
        let is_unclaimed = |holder: &Holder<'_>| {
            let id = &holder.entry.job.id;
            let eviction =
                state.evictions.under_way().get(id).or(self.evictor.draft.cycle.evictions.get(id));
            holder.units.overlaps(among) && eviction.is_some_and(|it| it.by == EvictedBy::Share)
        };
        let removing = self.members.iter().flat_map(|member| &member.removing).copied();
        let holders: Vec<_> = removing.filter(is_unclaimed).chain(candidates.clone()).collect();
        // An outage or a reservation, however far off, would keep the process from starting there.
        let outages =
            state.outages.iter().filter(|it| it.window.end > state.now).map(|it| &it.units);
        let reserved = state.booked().filter_map(|job| match &job.state {
            JobState::Reserved(booking) => Some(&booking.units),
            _ => None,
        });
        let closed: UnitSet = outages.chain(reserved).flat_map(UnitSet::spans).copied().collect();
        let free = self.board.free_for_good(among, state.now);
        let open = free.union(&victims::units_of(&holders)).intersection(among).difference(&closed);
        let serve = |units: &UnitSet| demand.served_from(&state.cluster, units);
        let units = victims::cheapest(&open, &candidates, serve).ok_or(protected)?;

        let (victims, delays) =
            (victims::on(&units, &holders), self.evictor.draft.cycle.delays.len());
        let staying = victims.iter().filter(|victim| !self.evictor.is_leaving(victim.entry));
        let losers: Vec<usize> = staying
            .filter_map(|victim| self.indexes.get(&victim.entry.elastic?).copied())
            .collect();
        // With no victim, it was the quota that kept the process from being booked.
        let are_leaving = !victims.is_empty() && self.evictor.evict_for(process, &victims);
        let reason = self.evictor.draft.cycle.delays.drain(delays..).next().map(|it| it.reason);
        if !are_leaving {
            return Err(reason);
        }
        for loser in losers {
            self.members[loser].losses_left -= 1;
            self.see_off(loser);
        }
        self.promised = self.promised.union(&units);
        if let Some(reason) = &reason {
            self.evictor.draft.leave_out(process.job.id, || reason.clone());
        }
        Ok(reason)
    }

    /// The donors' processes among the units that may be evicted, the first to go first; and why
    /// another may not be.
    fn candidates(
        &mut self,
        needy: &Entry,
        among: &UnitSet,
        donors: &[Vec<JobId>],
    ) -> (Vec<Holder<'a>>, Option<Reason>) {
        let mut turns = HashMap::default();
        for (turn, jobs) in donors.iter().enumerate().rev() {
            turns.extend(jobs.iter().map(|&job| (job, turn)));
        }
        let givers = self.members.iter().filter(|member| turns.contains_key(&member.job));
        let mut candidates: Vec<_> =
            givers.flat_map(|it| victims::on(among, &it.assigned)).collect();
        let _is_by_falling_id = self.evictor.rank(needy.queue, Some(needy), &mut candidates);
        candidates
            .sort_by_key(|holder| holder.entry.elastic.and_then(|job| turns.get(&job).copied()));

        let (mut taken, mut protected) = (HashMap::<JobId, u32>::default(), None);
        candidates.retain(|holder| {
            let Some(job) = holder.entry.elastic else { return false };
            let (taken, until) = (taken.entry(job).or_default(), self.protection(holder.entry));
            let is_exhausted = *taken >= self.members[self.indexes[&job]].losses_left;
            if is_exhausted || until.is_some() {
                let until = until.filter(|_| !is_exhausted);
                if let Some(until) = until {
                    self.evictor.wake_at(until);
                }
                protected = Some(Reason::Protected { job: holder.entry.job.id, until });
                return false;
            }
            *taken += 1;
            true
        });
        (candidates, protected)
    }
}
