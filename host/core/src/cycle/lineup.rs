//! Keeping the [`Line`] of each group of queues in step with the state.
//!
//! The lines hold what [`groups`](super::groups::groups) would list. A cycle looks again only at the
//! jobs of which that may have changed.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::groups::{Pauses, QueueGroup, Turn};
use crate::board::Call;
use crate::line::Line;
use crate::policy::instance::Identity;
use crate::state::indexes::QueueChange;
use crate::state::paused::PausedQueues;
use crate::{Hindrance, JobId, JobState, Policies, Queue, QueueTree, Seconds, State, Symbol, Time};

/// Finding one job among more unscored ones than these would be slower than adding them all again.
const SINGLE_CHANGES_MAX: usize = 64;

/// What all lines rest on. They are made anew if any of it changes.
#[derive(Debug)]
struct Terms {
    /// For each policy set, its `order` policy and its wait limit.
    orders: Vec<(Identity, Option<Seconds>)>,
    queues: BTreeMap<String, Queue>,
    tree: Arc<QueueTree>,
    paused: PausedQueues,
    has_limits: bool,
}

impl Terms {
    fn of(state: &State, policies: &Policies) -> Self {
        let orders =
            policies.sets.iter().map(|it| (it.order[0].1.identity().clone(), it.wait_limit));
        Self {
            orders: orders.collect(),
            queues: policies.queues.clone(),
            tree: Arc::clone(&state.tree),
            paused: state.paused.clone(),
            has_limits: state.has_limits(),
        }
    }

    fn hold(&self, state: &State, policies: &Policies) -> bool {
        let orders = policies.sets.iter().map(|it| (it.order[0].1.identity(), it.wait_limit));
        orders.eq(self.orders.iter().map(|(order, wait_limit)| (order, *wait_limit)))
            && self.queues == policies.queues
            && Arc::ptr_eq(&self.tree, &state.tree)
            && self.paused == state.paused
            && self.has_limits == state.has_limits()
    }
}

#[derive(Debug)]
pub(crate) struct Lineup {
    terms: Terms,
    /// The board shares a line only during a cycle.
    lines: BTreeMap<Turn, Arc<Line>>,
    turns: HashMap<(Symbol, bool), Turn>,
    /// These three are as of the last cycle.
    now: Time,
    hindrances: Arc<BTreeMap<JobId, Hindrance>>,
    pausing: Vec<JobId>,
    /// Empty between cycles, and kept for its memory.
    changes: Vec<QueueChange>,
}

impl Lineup {
    /// Whether lines can stand in for lists in this cycle. All that is ruled out here reads the whole queue.
    pub(super) fn will_do(state: &State, policies: &Policies) -> bool {
        policies.sets.iter().all(|set| set.scoring().is_some() && set.defer.is_empty())
            && state.gangs.is_empty()
            && state.elastic.records().is_empty()
            && state.evictions.claims().is_empty()
            && state.indexes.waiting_reservations() == 0
    }

    /// Brings the last cycle's lineup up to date, or makes a new one.
    pub(super) fn follow(
        last: Option<Box<Self>>,
        state: &mut State,
        policies: &Policies,
    ) -> Box<Self> {
        let mut last = last.filter(|it| it.now <= state.now && it.terms.hold(state, policies));
        let mut changes =
            last.as_mut().map(|it| std::mem::take(&mut it.changes)).unwrap_or_default();
        let is_whole = state.take_queue_changes(&mut changes);
        let mut lineup = match last.filter(|_| is_whole) {
            Some(mut last) => {
                last.add_unlogged(state, &mut changes);
                last
            }
            None => {
                changes.clear();
                changes.extend(state.queued_entries(false).map(QueueChange::of));
                Box::new(Self::empty(state, policies))
            }
        };
        changes.sort_unstable();
        changes.dedup();
        lineup.apply(state, policies, &changes);
        changes.clear();
        changes.shrink_to(SINGLE_CHANGES_MAX);
        (lineup.now, lineup.changes) = (state.now, changes);
        lineup
    }

    /// The groups that have jobs, in the order that they are planned.
    pub(super) fn groups(&mut self) -> Vec<(Turn, QueueGroup<'_>)> {
        let lines = self.lines.iter_mut().filter(|(_, line)| line.len() > 0);
        let group = |(&turn, line): (&Turn, _)| {
            let line: &mut Arc<Line> = line;
            let call = Call { queues: line.queues().collect(), is_besteffort: turn.is_besteffort };
            (turn, QueueGroup { call, line: Some(line), ..QueueGroup::default() })
        };
        lines.map(group).collect()
    }

    fn empty(state: &State, policies: &Policies) -> Self {
        Self {
            terms: Terms::of(state, policies),
            lines: BTreeMap::new(),
            turns: HashMap::default(),
            now: state.now,
            hindrances: Arc::clone(&state.hindrances),
            pausing: state.retry_pauses.pausing(state.now).collect(),
            changes: Vec::new(),
        }
    }

    /// Adds the jobs that time or the engine has moved, and those that have long been unscored.
    fn add_unlogged(&mut self, state: &State, changes: &mut Vec<QueueChange>) {
        let mut add = |job: &JobId| changes.extend(state.entries.get(job).map(QueueChange::of));
        if !Arc::ptr_eq(&self.hindrances, &state.hindrances) {
            let old = std::mem::replace(&mut self.hindrances, Arc::clone(&state.hindrances));
            for (one, other) in [(&old, &state.hindrances), (&state.hindrances, &old)] {
                one.keys().filter(|job| !other.contains_key(job)).for_each(&mut add);
            }
        }
        let pausing = Vec::from_iter(state.retry_pauses.pausing(state.now));
        for (one, other) in [(&pausing, &self.pausing), (&self.pausing, &pausing)] {
            one.iter().filter(|job| other.binary_search(job).is_err()).for_each(&mut add);
        }
        self.pausing = pausing;
        let begun = state.indexes.begins().past(|&(begin, _)| begin <= self.now);
        begun.take_while(|&&(begin, _)| begin <= state.now).for_each(|(_, job)| add(job));
        for limit in self.terms.orders.iter().filter_map(|&(_, limit)| limit).map(Time::from) {
            let since = state.indexes.queued().past(|(it, _)| it.submitted() < self.now - limit);
            let overdue = since.take_while(|(it, _)| it.submitted() < state.now - limit);
            overdue.for_each(|(_, job)| add(job));
        }
        for (turn, line) in
            self.lines.iter_mut().filter(|it| it.1.unscored().len() > SINGLE_CHANGES_MAX)
        {
            let (unscored, is_besteffort) = (own(line).take_unscored(), turn.is_besteffort);
            let change = |(job, queue)| QueueChange { job, queue, is_besteffort };
            changes.extend(unscored.into_iter().map(change));
        }
    }

    fn apply(&mut self, state: &State, policies: &Policies, changes: &[QueueChange]) {
        if changes.is_empty() {
            return;
        }
        for change in changes {
            self.line(state, policies, change).remove(change.job);
        }
        let pauses = Pauses::standing(state);
        for change in changes {
            let entry = state.entries.get(&change.job).filter(|entry| {
                entry.job.state == JobState::Waiting
                    && QueueChange::of(entry) == *change
                    && pauses.obstacle(state, entry).is_none()
            });
            if let Some(entry) = entry {
                self.line(state, policies, change).add(state, entry);
            }
        }
    }

    fn line(&mut self, state: &State, policies: &Policies, change: &QueueChange) -> &mut Line {
        let &QueueChange { queue, is_besteffort, .. } = change;
        let turn = || Turn::of(policies.queue(state.queue_name(queue)), is_besteffort);
        let turn = *self.turns.entry((queue, is_besteffort)).or_insert_with(turn);
        own(self.lines.entry(turn).or_insert_with(|| {
            let set = &policies.sets[turn.policy_set];
            Arc::new(Line::new(set.scoring().expect("lines will do"), set.wait_limit))
        }))
    }
}

pub(super) fn own(line: &mut Arc<Line>) -> &mut Line {
    Arc::get_mut(line).expect("the board has let go of the line")
}
