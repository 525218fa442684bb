//! One cycle: judge dependencies and deferrals, then order and place each group of queues, then start what is due.

mod besteffort;
mod blockage;
mod booking;
mod commit;
mod defer;
mod evictor;
mod fallback;
mod faults;
mod floor;
mod gang_turns;
mod groups;
mod guarantee;
mod judge;
pub(crate) mod lineup;
mod observe;
mod order;
mod place;
mod preempt;
mod probe;
pub(crate) mod reason;
mod reservations;
mod share;
mod shortlist;
mod unbooked;
mod victims;
pub(crate) mod wake_ups;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::gang::Replacement;
use crate::{
    Board, Booking, Eviction, Fault, Hook, JobId, Notes, Policies, PolicySet, Reason, Recovery,
    Scheduler, State, Time,
};
pub use blockage::Blockage;
use evictor::Evictor;
use groups::{Pauses, QueueGroup, Turn};
use lineup::Lineup;
pub use share::ElasticStatus;

/// How much of a plan is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Only which jobs start now. Policies may stop early, and no reasons are collected.
    Starts,
    /// A booking or a reason for every waiting job.
    Forecast,
}

/// A waiting job's place in a plan.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    /// The job.
    pub job: JobId,
    /// When and where it runs, unless the next cycle decides otherwise.
    pub booking: Booking,
}

/// A waiting job, and what holds it back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unplanned {
    /// The job.
    pub job: JobId,
    /// Why.
    pub reason: Reason,
}

/// How the jobs of one group of queues were sorted, and by whom they were placed.
#[derive(Clone, Debug, Default)]
pub struct Ranking {
    /// The jobs with their scores, first to last.
    pub jobs: Vec<(JobId, f64)>,
    /// How many of the first are there because they have waited past the limit.
    pub overdue: usize,
    /// The policies that decided, which are the fallbacks where the chosen ones failed.
    pub deciders: Vec<(Hook, Arc<str>)>,
}

/// What a cycle decided.
#[derive(Clone, Debug, Default)]
pub struct Cycle {
    /// The cycle's time.
    pub now: Time,
    /// The waiting jobs that were booked.
    pub placements: Vec<Placement>,
    /// The others, in a [forecast](Scope::Forecast).
    pub unplanned: Vec<Unplanned>,
    /// Booked jobs that start later than their units are free, in a forecast.
    pub delays: Vec<Unplanned>,
    /// The new reservations that are turned down for good.
    pub rejected: Vec<Unplanned>,
    /// The running jobs that must go. If there are any, nothing starts in this cycle.
    pub evictions: BTreeMap<JobId, Eviction>,
    /// One for each elastic job, in order of submission.
    pub standings: Vec<ElasticStatus>,
    /// One for each group of queues, highest first, in a forecast.
    pub rankings: Vec<Ranking>,
    /// The policy calls that failed.
    pub faults: Vec<Fault>,
    /// What the calls that succeeded left behind.
    pub notes: Notes,
    /// Whether a policy was [interrupted](crate::Interrupt). The cycle then plans nothing, and asks
    /// for another at once.
    pub is_interrupted: bool,
    /// Jobs that can no longer use what was freed for them.
    lapsed_claims: Vec<JobId>,
    /// The tasks that start on units of a placeholder.
    replacements: Vec<Replacement>,
    /// When an eviction will be due, or a policy is to be tried or judged.
    wake_at: Option<Time>,
    /// Whether `queue_depth` left jobs out.
    was_cut: bool,
}

impl Cycle {
    /// Half a plan is none. The verdicts on dependencies stand, and so do the first `writes`, which
    /// came with them.
    fn abandoned(self, writes: usize) -> Self {
        let Self { now, faults, mut notes, .. } = self;
        notes.writes.truncate(writes);
        Self { now, faults, notes, is_interrupted: true, ..Self::default() }
    }

    /// Policies did not see these tasks, and their units were booked all along.
    fn place_replacements(&mut self) {
        if !self.replacements.is_empty() {
            let tasks = || self.replacements.iter().map(|replacement| &replacement.task);
            let placed: BTreeSet<JobId> = tasks().map(|task| task.job).collect();
            self.unplanned.retain(|unplanned| !placed.contains(&unplanned.job));
            self.placements.extend(tasks().cloned());
        }
    }
}

/// A cycle in the making.
struct Draft {
    cycle: Cycle,
    scope: Scope,
}

impl Draft {
    fn leave_out(&mut self, job: JobId, reason: impl FnOnce() -> Reason) {
        if self.scope == Scope::Forecast {
            self.cycle.unplanned.push(Unplanned { job, reason: reason() });
        }
    }

    /// Asks for a cycle at this time, unless it has passed.
    fn wake_at(&mut self, time: Time) {
        if time > self.cycle.now {
            let wake_at = &mut self.cycle.wake_at;
            *wake_at = Some(wake_at.map_or(time, |earlier| earlier.min(time)));
        }
    }

    /// Adds a policy to those that decided for the current group.
    fn credit(&mut self, hook: Hook, policy: &Arc<str>) {
        if let Some(ranking) = self.cycle.rankings.last_mut() {
            ranking.deciders.push((hook, Arc::clone(policy)));
        }
    }
}

impl Scheduler {
    /// Plans all the waiting jobs again. Nothing starts, is paused or is noted until the cycle is
    /// [committed](Self::commit); but jobs whose dependencies can never be met are cancelled,
    /// placeholders are released, and reservations that have lost units get others.
    pub fn cycle(&mut self, now: Time, policies: &mut Policies, scope: Scope) -> Cycle {
        let state = self.state_mut();
        state.now = now;
        state.cycles += 1;
        state.ledger.group_queues(policies);
        state.plant_tree(policies);
        let mut draft = Draft { cycle: Cycle { now, ..Cycle::default() }, scope };
        self.expire_facts(now);
        self.observe(policies, &mut draft);
        for Unplanned { job, reason } in self.expire_gangs() {
            draft.leave_out(job, || reason);
        }
        if self.state.dependencies.due_at().is_some_and(|due_at| due_at <= now) {
            self.state_mut().dependencies.reopen_all();
        }
        self.judge(policies, &mut draft);
        draft.cycle.replacements = self.pair_gangs();
        self.prepare_gangs();
        self.rebook_reservations();
        self.state_mut().open_throttles();
        let writes = draft.cycle.notes.writes.len();
        self.defer(policies, &mut draft);

        let state = &self.state;
        if !state.indexes.queued().is_empty()
            || state.indexes.live_besteffort() + state.elastic.records().len() > 0
        {
            let has_lines = scope == Scope::Starts
                && draft.cycle.faults.iter().all(|fault| fault.recovery != Recovery::Paused)
                && Lineup::will_do(state, policies);
            if has_lines {
                self.lineup = Some(Lineup::follow(self.lineup.take(), self.state_mut(), policies));
            }
            let (state, lineup) = (&self.state, self.lineup.as_deref_mut().filter(|_| has_lines));
            let workspace = self.workspace.take().unwrap_or_default();
            let board = Board::new(Arc::clone(state), scope == Scope::Forecast, workspace);
            let (placements, workspace) = plan(state, policies, lineup, board, &mut draft).finish();
            draft.cycle.placements = placements;
            self.workspace = Some(workspace);
        }
        if draft.cycle.is_interrupted {
            return draft.cycle.abandoned(writes);
        }
        draft.cycle.place_replacements();
        draft.cycle
    }

    /// Does only the parts of a cycle that decide nothing: facts expire, and the observers hear which
    /// jobs have ended. Returns the calls that failed.
    pub fn look_on(&mut self, now: Time, policies: &mut Policies) -> Vec<Fault> {
        let state = self.state_mut();
        state.now = now;
        state.ledger.group_queues(policies);
        state.plant_tree(policies);
        let mut draft = Draft { cycle: Cycle { now, ..Cycle::default() }, scope: Scope::Starts };
        self.expire_facts(now);
        self.observe(policies, &mut draft);
        draft.cycle.faults
    }

    /// Does only the part of a cycle that judges dependencies.
    pub fn judge_dependencies(&mut self, policies: &mut Policies) -> Notes {
        let mut draft = Draft { cycle: Cycle::default(), scope: Scope::Starts };
        self.judge(policies, &mut draft);
        draft.cycle.notes
    }
}

fn plan(
    state: &Arc<State>,
    policies: &mut Policies,
    lineup: Option<&mut Lineup>,
    mut board: Box<Board>,
    draft: &mut Draft,
) -> Box<Board> {
    if needs_whole_plan(state, policies) {
        board.need_forecast();
    }
    let pauses = Pauses::of(state, draft);
    for (job, deadline) in state.claims() {
        let entry = &state.entries[&job];
        if pauses.obstacle(state, entry).is_some() || !board.book_claim(entry, deadline) {
            draft.cycle.lapsed_claims.push(job);
        }
    }
    let hopeful = guarantee::reclaim(&mut Evictor { state, policies, draft }, &pauses, &mut board);
    let mut groups = match lineup {
        Some(lineup) => lineup.groups(),
        None => groups::groups(state, policies, (&pauses, &board), draft),
    };
    if draft.scope == Scope::Starts {
        board.expect_groups(groups.iter().map(|(_, group)| group.offered()));
    }
    let first_besteffort = groups.partition_point(|(turn, _)| !turn.is_besteffort);
    let (others, besteffort) = groups.split_at_mut(first_besteffort);
    board = plan_groups(state, policies, others, board, draft);
    guarantee::look_again(&mut Evictor { state, policies, draft }, &board, &hopeful);
    // Besteffort jobs get what is left once the others have moved out of their way.
    besteffort::make_room(&mut Evictor { state, policies, draft }, &mut board);
    share::apportion(&mut Evictor { state, policies, draft }, &pauses, &mut board);
    plan_groups(state, policies, besteffort, board, draft)
}

/// Whether bookings for later may decide what happens now, whatever starts.
fn needs_whole_plan(state: &State, policies: &Policies) -> bool {
    let indexes = &state.indexes;
    // A new reservation or process must fit around the whole plan.
    let must_fit_around = indexes.waiting_reservations() > 0 || !state.elastic.records().is_empty();
    let evicts_ahead =
        indexes.live_besteffort() > 0 && policies.sets.iter().any(|set| set.eviction.lead > 0);
    // A gang that the plan shows to be out of turn leaves its places within the depth to other jobs.
    let may_free_places =
        state.gangs.len() > 1 && policies.sets.iter().any(|set| set.queue_depth.is_some());
    must_fit_around || evicts_ahead || may_free_places
}

fn plan_groups(
    state: &Arc<State>,
    policies: &mut Policies,
    groups: &mut [(Turn, QueueGroup<'_>)],
    mut board: Box<Board>,
    draft: &mut Draft,
) -> Box<Board> {
    for (turn, group) in groups {
        let set = &mut policies.sets[turn.policy_set];
        let is_skipped = board.begin_group(set.skips_when_full());
        if group.job_count() > 0 && !is_skipped && !draft.cycle.is_interrupted {
            board = plan_group(state, (set, policies.forecast_depth), group, board, draft);
        }
        for &job in &group.reservations {
            let entry = &state.entries[&job];
            let date = entry.job.attributes.start_at.unwrap_or(state.now);
            let may_evict = policies.sets[turn.policy_set].eviction.at_once > 0;
            if let Err(cause) = board.reserve(entry, date, may_evict) {
                draft.leave_out(job, || Reason::Unreserved(cause.clone()));
                draft.cycle.rejected.push(Unplanned { job, reason: Reason::Unreserved(cause) });
            }
        }
    }
    board
}

fn plan_group(
    state: &Arc<State>,
    (set, forecast_depth): (&mut PolicySet, Option<u32>),
    group: &mut QueueGroup<'_>,
    board: Box<Board>,
    draft: &mut Draft,
) -> Box<Board> {
    if draft.scope == Scope::Forecast {
        draft.cycle.rankings.push(Ranking::default());
    }
    if order::sort(state, set, group, draft).is_none() {
        let reason = draft.reason_of_fault();
        for job in &group.jobs {
            draft.leave_out(job.id, || reason.clone());
        }
        return board;
    }
    if group.job_count() == 0 {
        return board;
    }
    gang_turns::put_gathering_first(state, &mut group.jobs);
    if let Some(depth) = forecast_depth.filter(|_| draft.scope == Scope::Forecast) {
        for job in group.jobs.drain(group.jobs.len().min(depth as usize)..) {
            draft.leave_out(job.id, || Reason::BeyondForecast(depth));
        }
    }
    place::plan(state, set, group, board, draft)
}
