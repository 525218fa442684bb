//! What the forecaster publishes, and how it is asked for more.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use slotwise_controller::Lookahead;
use slotwise_core::{Blockage, Cycle, JobAttributes, JobId, Time};

pub(crate) enum Nudge {
    Changed,
    Wanted,
}

/// Where a job is in a cycle's lists.
#[derive(Clone, Copy, Default)]
pub(crate) struct Mention {
    pub(crate) placement: Option<usize>,
    pub(crate) unplanned: Option<usize>,
    pub(crate) delay: Option<usize>,
    /// Its ranking, and its place in that.
    pub(crate) rank: Option<(usize, usize)>,
}

#[derive(Default)]
pub(crate) struct Forecast {
    /// The version of the state that it was made from.
    pub(crate) version: u64,
    pub(crate) generation: u64,
    pub(crate) cycle: Cycle,
    pub(crate) mentions: HashMap<JobId, Mention>,
    /// The jobs that will not start until someone does something, each with its attributes.
    pub(crate) blocked: BTreeMap<JobId, (Arc<JobAttributes>, Blockage)>,
    /// What keeps every job from starting, if anything does.
    pub(crate) obstacle: Option<String>,
    /// Whether any queue has a `defer` policy.
    pub(crate) can_defer: bool,
    /// Whether a job that can start has no booking, or one that it may be deferred from.
    pub(crate) wants_estimates: bool,
    pub(crate) cost: Duration,
}

impl Forecast {
    /// Whether a job that is booked for this time may be deferred by then. A verdict holds for one cycle.
    pub(crate) fn may_defer(&self, start: Time) -> bool {
        self.can_defer && start > self.cycle.now
    }

    /// The place from 1, among the jobs of all groups, of the job with this [`Mention::rank`].
    pub(crate) fn overall_rank(&self, (group, index): (usize, usize)) -> usize {
        self.cycle.rankings[..group].iter().map(|it| it.jobs.len()).sum::<usize>() + index + 1
    }

    /// Why a job does not start now, completing "job 7 ...", for anyone to read. It changes only when
    /// the cause does.
    pub(crate) fn why(&self, job: JobId) -> Option<String> {
        let (mention, cycle) = (self.mentions.get(&job)?, &self.cycle);
        let unplanned = mention.unplanned.map(|index| &cycle.unplanned[index]);
        match unplanned.or(mention.delay.map(|index| &cycle.delays[index])) {
            Some(entry) => Some(entry.reason.for_others().to_string()),
            None => (cycle.placements[mention.placement?].booking.start > cycle.now)
                .then(|| "waits for units".into()),
        }
    }
}

#[derive(Default)]
pub(crate) struct Estimates {
    /// The version of the state that they were made from.
    pub(crate) version: u64,
    pub(crate) lookahead: Lookahead,
    pub(crate) cost: Duration,
}
