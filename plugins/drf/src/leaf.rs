//! The order of the jobs in one queue.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use slotwise_sdk::Time;

use crate::{Amounts, Ask, add};

/// The tasks of one job.
#[derive(Default)]
struct Application {
    held: Amounts,
    /// Indexes of those that wait, the next one last.
    waiting: Vec<usize>,
}

/// The smallest goes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Standing {
    priority_before: Reverse<i32>,
    /// The bits of its shares, the largest first. They sort as the shares do, since none is negative.
    shares: Vec<u64>,
    submitted: Time,
    priority_after: Reverse<i32>,
    application: u64,
}

pub(crate) struct Leaf<'a> {
    asks: &'a [Ask],
    priority_first: bool,
    /// What each level is divided by, if the queue is fair.
    divisors: Option<Amounts>,
    applications: BTreeMap<u64, Application>,
    standings: BTreeSet<Standing>,
    /// How many waiting jobs have each priority.
    priorities: BTreeMap<i32, usize>,
}

impl<'a> Leaf<'a> {
    pub(crate) fn new(asks: &'a [Ask], priority_first: bool, divisors: Option<Amounts>) -> Self {
        let (applications, standings, priorities) = Default::default();
        Self { asks, priority_first, divisors, applications, standings, priorities }
    }

    pub(crate) fn add_waiting(&mut self, index: usize) {
        let ask = &self.asks[index];
        let application = self.applications.entry(ask.application).or_default();
        application.held.resize(ask.amounts.len(), 0.0);
        application.waiting.push(index);
        *self.priorities.entry(ask.job.priority).or_default() += 1;
    }

    pub(crate) fn add_running(&mut self, ask: &Ask) {
        if let Some(application) = self.applications.get_mut(&ask.application) {
            add(&mut application.held, &ask.amounts, 1.0);
        }
    }

    /// Must come after all jobs are added.
    pub(crate) fn sort(&mut self) {
        for Application { waiting, .. } in self.applications.values_mut() {
            waiting.sort_by_key(|&index| (self.asks[index].job.priority, Reverse(index)));
        }
        self.standings = self.applications.keys().filter_map(|&id| self.standing(id)).collect();
    }

    pub(crate) fn next(&self) -> Option<&'a Ask> {
        let application = &self.applications[&self.standings.first()?.application];
        Some(&self.asks[*application.waiting.last()?])
    }

    pub(crate) fn highest_priority(&self) -> Option<i32> {
        self.priorities.last_key_value().map(|(&priority, _)| priority)
    }

    /// Removes the [next](Self::next) job, and returns its index.
    pub(crate) fn take(&mut self, is_counted: bool) -> Option<usize> {
        let id = self.standings.pop_first()?.application;
        let application = self.applications.get_mut(&id)?;
        let index = application.waiting.pop()?;
        let Ask { job, amounts, .. } = &self.asks[index];
        add(&mut application.held, amounts, is_counted.into());
        self.standings.extend(self.standing(id));
        let left = self.priorities.get_mut(&job.priority)?;
        *left -= 1;
        if *left == 0 {
            self.priorities.remove(&job.priority);
        }
        Some(index)
    }

    fn standing(&self, application: u64) -> Option<Standing> {
        let Application { held, waiting } = &self.applications[&application];
        let job = self.asks[*waiting.last()?].job;
        let ratios = held.iter().zip(self.divisors.iter().flatten());
        let mut shares: Vec<u64> =
            ratios.map(|(held, divisor)| (held / divisor).to_bits()).collect();
        shares.sort_by_key(|&share| Reverse(share));
        let (before, between) = match (self.priority_first, self.divisors.is_some()) {
            (true, _) => (job.priority, job.submitted),
            (false, true) => (0, 0),
            (false, false) => (0, job.submitted),
        };
        Some(Standing {
            priority_before: Reverse(before),
            shares,
            submitted: between,
            priority_after: Reverse(job.priority),
            application,
        })
    }
}
