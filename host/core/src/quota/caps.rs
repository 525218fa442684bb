//! What one cycle's bookings count for against the limits of the queue tree, over time.

use std::sync::Arc;

use foldhash::HashMap;

use super::counter::Counter;
use super::{Breach, Measure, Size};
use crate::state::entry::Entry;
use crate::tree::{BranchId, LEVELS_MAX};
use crate::{FOREVER, JobId, QueueTree, State, Time, Window};

#[derive(Debug)]
pub(super) struct Caps {
    tree: Arc<QueueTree>,
    held: Vec<Counter<LEVELS_MAX>>,
    /// For each queue with a `max_running`: how many tasks of each job are booked for now.
    running: Vec<HashMap<JobId, i128>>,
}

impl Caps {
    pub(super) fn new(tree: Arc<QueueTree>) -> Self {
        let count = if tree.has_limits { tree.len() } else { 0 };
        Self {
            held: vec![Counter::default(); count],
            running: vec![HashMap::default(); count],
            tree,
        }
    }

    /// The queues whose limits hold for a job. An inner job's container counts for it.
    pub(super) fn over(&self, entry: &Entry) -> Vec<BranchId> {
        let is_limited = |id: &BranchId| {
            let terms = &self.tree[*id].terms;
            entry.role().inner.is_none() && (!terms.max.is_empty() || terms.max_running.is_some())
        };
        self.tree.path(&entry.job.attributes.queue).iter().copied().filter(is_limited).collect()
    }

    /// Counts a booking in, or with a `sign` of -1 out again. `running` is its job, if it is for now.
    pub(super) fn count(
        &mut self,
        queues: &[BranchId],
        running: Option<JobId>,
        (window, size): (Window, Size),
        sign: i128,
    ) {
        for &id in queues {
            self.held[id.0].add(window, size.amounts.map(|amount| sign * i128::from(amount)));
            if let Some(job) = running.filter(|_| self.tree[id].terms.max_running.is_some()) {
                let tasks = self.running[id.0].entry(job).or_default();
                *tasks += sign;
                if *tasks == 0 {
                    self.running[id.0].remove(&job);
                }
            }
        }
    }

    /// The `max_running` that keeps a job from being booked at all.
    pub(super) fn crowding(
        &self,
        state: &State,
        queues: &[BranchId],
        job: JobId,
    ) -> Option<Breach> {
        queues.iter().find_map(|&id| {
            let (most, running) = (self.tree[id].terms.max_running?, &self.running[id.0]);
            let is_full = running.len() >= most as usize;
            (is_full && !running.contains_key(&state.application(job))).then(|| Breach {
                rule: Arc::clone(&self.tree[id].name),
                measure: Measure::Running,
                limit: most.into(),
                is_alone: most == 0,
            })
        })
    }

    /// A start before which the booking cannot keep within every `max`; `from` if it does then.
    pub(super) fn not_before(&self, queues: &[BranchId], size: Size, from: Time) -> Time {
        let mut start = from;
        for &id in queues {
            if self.exceeded(id, [0; LEVELS_MAX], size).is_some() || start >= FOREVER {
                return FOREVER;
            }
            for (held, until) in self.held[id.0].steps(start) {
                if self.exceeded(id, held, size).is_some() {
                    start = until;
                } else if until >= start + size.length {
                    break;
                }
            }
        }
        start
    }

    /// The first `max` that a booking would exceed within `window`.
    pub(super) fn breach(&self, queues: &[BranchId], size: Size, window: Window) -> Option<Breach> {
        let alone = queues.iter().find_map(|&id| {
            Some(self.tree.breach(id, self.exceeded(id, [0; LEVELS_MAX], size)?, true))
        });
        let with_others = |&id: &BranchId| {
            for (held, until) in self.held[id.0].steps(window.start) {
                if let Some(level) = self.exceeded(id, held, size) {
                    return Some(self.tree.breach(id, level, false));
                }
                if until >= window.end {
                    break;
                }
            }
            None
        };
        alone.or_else(|| queues.iter().find_map(with_others))
    }

    /// A queue that is over a `max` which was lowered still takes jobs that need none of that level.
    fn exceeded(&self, id: BranchId, held: [i128; LEVELS_MAX], size: Size) -> Option<usize> {
        (0..LEVELS_MAX).find(|&level| {
            let wanted = i128::from(size.amounts[level]);
            self.tree[id].max[level]
                .is_some_and(|most| wanted > 0 && held[level] + wanted > most.into())
        })
    }
}
