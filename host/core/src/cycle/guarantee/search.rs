//! Finding the victims for one job after another.

use foldhash::HashMap;

use super::holdings::{Entitlement, Holdings, Share, Toll};
use super::is_ordinary;
use crate::cycle::evictor::Evictor;
use crate::cycle::victims::{self, Holder, Holds};
use crate::matching::Demand;
use crate::state::entry::Entry;
use crate::{Board, JobId, JobState, Preemption, State, Time, UnitSet, Window};

/// How many jobs one cycle ranks victims for. If any of them evicts, another cycle follows at once.
const SEARCHES_MAX: usize = 64;

pub(super) struct Ask<'a> {
    pub(super) entry: &'a Entry,
    pub(super) demand: &'a Demand,
    pub(super) share: Share<'a>,
    pub(super) window: Window,
    pub(super) entitlement: Entitlement<'a>,
}

#[derive(Clone, Copy)]
struct RunningJob<'a> {
    holder: Holder<'a>,
    share: Share<'a>,
}

impl Holds for RunningJob<'_> {
    fn units(&self) -> &UnitSet {
        self.holder.units
    }
}

pub(super) struct Search<'a> {
    state: &'a State,
    /// Without the jobs that are leaving, and with those that are known to come.
    pub(super) holdings: Holdings<'a>,
    /// The running jobs that stay, but for the besteffort ones.
    running_jobs: Vec<RunningJob<'a>>,
    /// The running jobs that are no obstacle, since they are besteffort or are leaving.
    yielding: Vec<Holder<'a>>,
    /// The units of no running job, that no job in need counts on.
    vacant: UnitSet,
    /// Reservations, claims and outages.
    promised: Vec<(Window, UnitSet)>,
    searches: usize,
}

impl<'a> Search<'a> {
    pub(super) fn new(state: &'a State, board: &Board) -> Self {
        let share = |entry, units: &UnitSet| Share {
            path: state.path_of(entry),
            amounts: state.tree.amounts(&state.cluster, units),
        };
        let (mut holdings, mut running_jobs, mut yielding) =
            (Holdings::new(&state.tree), Vec::new(), Vec::new());
        for (entry, units) in state.holders() {
            let (holder, share) = (Holder { entry, units }, share(entry, units));
            let is_leaving = state.evictions.is_leaving(&entry.job.id);
            if !is_leaving {
                holdings.add(share);
            }
            if is_leaving || entry.is_besteffort() {
                yielding.push(holder);
            } else {
                running_jobs.push(RunningJob { holder, share });
            }
        }
        let mut promised: Vec<_> =
            state.outages.iter().map(|outage| (outage.window, outage.units.clone())).collect();
        for job in state.booked().filter(|job| matches!(job.state, JobState::Reserved(_))) {
            if let Some(window) = state.occupancy(job)
                && let Some(booking) = job.state.booking()
            {
                promised.push((window, booking.units.clone()));
            }
        }
        for claim in board.placements() {
            holdings.add(share(&state.entries[&claim.job], &claim.booking.units));
            let window = Window { start: state.now, end: claim.booking.end() };
            promised.push((window, claim.booking.units.clone()));
        }
        let vacant =
            UnitSet::from(state.cluster.units()).difference(&victims::units_of(&running_jobs));
        Self { state, holdings, running_jobs, yielding, vacant, promised, searches: 0 }
    }

    pub(super) fn obstacles(&self, window: Window) -> impl Iterator<Item = &UnitSet> {
        self.promised.iter().filter(move |(when, _)| when.overlaps(window)).map(|(_, units)| units)
    }

    fn unpromised(&self, units: &UnitSet, window: Window) -> UnitSet {
        units.difference(&self.obstacles(window).flat_map(UnitSet::spans).copied().collect())
    }

    fn grant(&mut self, ask: &Ask<'_>, units: &UnitSet) {
        self.vacant = self.vacant.difference(units);
        self.holdings.add(ask.share);
    }

    pub(super) fn takes_what_is_free(&mut self, ask: &Ask<'_>) -> bool {
        let free = self.unpromised(&self.vacant, ask.window);
        let units = ask.demand.served_from(&self.state.cluster, &free);
        let units = units.filter(|_| self.holdings.has_headroom(ask.share));
        units.inspect(|units| self.grant(ask, units)).is_some()
    }

    pub(super) fn evicts_for(&mut self, evictor: &mut Evictor<'_>, ask: &Ask<'_>) -> bool {
        let Some((units, victims)) = self.choose(evictor, ask) else { return false };
        let mut holders = victims::on(&units, &self.yielding);
        holders.extend(victims.iter().map(|victim| victim.holder));
        if !evictor.evict_for(ask.entry, &holders) {
            return false;
        }
        self.running_jobs.retain(|running_job| !evictor.is_leaving(running_job.holder.entry));
        for victim in victims.iter() {
            self.holdings.remove(victim.share);
        }
        self.yielding.extend(victims.iter().map(|victim| victim.holder));
        self.vacant = self.vacant.union(&victims::units_of(&victims));
        self.grant(ask, &units);
        true
    }

    /// The units for a job, and the running jobs that must go.
    fn choose(
        &mut self,
        evictor: &mut Evictor<'_>,
        ask: &Ask<'_>,
    ) -> Option<(UnitSet, Vec<RunningJob<'a>>)> {
        let mut candidates = self.candidates(ask);
        let grace =
            |it: &RunningJob<'_>| evictor.rules(it.holder.entry).grace_of(&it.holder.entry.job);
        let delay = Time::from(candidates.iter().map(grace).max()?) + Time::from(self.state.guard);
        let window = Window { end: ask.window.end + delay, ..ask.window };
        let open = |running_jobs: &[RunningJob<'_>]| {
            self.unpromised(&self.vacant.union(&victims::units_of(running_jobs)), window)
        };
        if self.searches == SEARCHES_MAX {
            return None;
        }
        self.serve(ask, &candidates, &open(&candidates))?;
        rank(evictor, ask.entry, &mut candidates)?;
        let attempt = |ranked: &[RunningJob<'a>]| {
            let serve = |free: &UnitSet| self.serve(ask, ranked, free);
            let units = victims::cheapest(&open(ranked), ranked, serve)?;
            let (victims, mut toll) =
                (victims::on(&units, ranked), Toll::new(&ask.entitlement, &self.holdings));
            let units = ask.demand.served_from(&self.state.cluster, &units).unwrap_or(units);
            victims.iter().all(|victim| toll.take(victim.share)).then_some((units, victims))
        };
        // If the cheapest take too much of some queue, each queue offers only what it can spare.
        let found = attempt(&candidates).or_else(|| {
            let mut toll = Toll::new(&ask.entitlement, &self.holdings);
            candidates.retain(|candidate| toll.take(candidate.share));
            attempt(&candidates)
        });
        self.searches += 1;
        found
    }

    /// The running jobs that could be the only victim.
    fn candidates(&self, ask: &Ask<'_>) -> Vec<RunningJob<'a>> {
        let (tree, toll) = (&self.state.tree, Toll::new(&ask.entitlement, &self.holdings));
        let is_candidate = |RunningJob { holder: Holder { entry, .. }, share }: &&RunningJob<
            '_,
        >| {
            let priority =
                |path, entry: &Entry| tree.priority_beyond(path, entry.job.attributes.priority);
            is_ordinary(entry)
                && share.path.iter().all(|&id| tree[id].terms.preemption != Preemption::Disabled)
                && toll.allows(*share)
                && (ask.entitlement.apart(share.path)).is_some_and(|(ours, theirs)| {
                    priority(theirs, entry) <= priority(ours, ask.entry)
                })
        };
        self.running_jobs.iter().filter(is_candidate).copied().collect()
    }

    /// What the job takes of `free`, and the units of any more that must go to keep within a `max`.
    fn serve(&self, ask: &Ask<'_>, ranked: &[RunningJob<'_>], free: &UnitSet) -> Option<UnitSet> {
        let mut units = ask.demand.served_from(&self.state.cluster, free)?;
        if self.holdings.has_headroom(ask.share) {
            return Some(units);
        }
        let (on_them, others): (Vec<&RunningJob<'_>>, Vec<_>) =
            ranked.iter().partition(|running_job| running_job.units().overlaps(&units));
        let mut holdings = self.holdings.clone();
        for running_job in on_them.iter() {
            holdings.remove(running_job.share);
        }
        let mut others = others.into_iter().filter(|it| it.units().difference(free).is_empty());
        while !holdings.has_headroom(ask.share) {
            let running_job = others.next()?;
            holdings.remove(running_job.share);
            units = units.union(running_job.units());
        }
        Some(units)
    }
}

/// By the `preempt` policy. Those that are protected come last, so that the job can say what it
/// waits for.
fn rank(evictor: &mut Evictor<'_>, needy: &Entry, candidates: &mut [RunningJob<'_>]) -> Option<()> {
    let holders = candidates.iter().map(|candidate| candidate.holder);
    let mut exposed: Vec<_> = holders.filter(|it| evictor.protection(it.entry).is_none()).collect();
    evictor.rank(needy.queue, Some(needy), &mut exposed)?;
    let ranks: HashMap<JobId, usize> = exposed.iter().map(|it| it.entry.job.id).zip(0..).collect();
    candidates.sort_by_cached_key(|RunningJob { holder: Holder { entry, .. }, .. }| {
        (evictor.protection(entry), ranks.get(&entry.job.id).copied())
    });
    Some(())
}
