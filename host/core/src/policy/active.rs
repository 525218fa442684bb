//! The active policies, and which queue has which.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{
    Admit, Defer, Depend, EvictionRules, Fault, Health, Hook, Interrupt, Observe, Order, Place,
    Policy, PolicyInstance, Preempt, QueueTree, Scoring, Seconds, Select, Share, State, Watchdog,
};

/// What a queue does when one of its policies fails.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnFailure {
    /// The hook's fallback decides instead, in the same cycle.
    #[default]
    Fallback,
    /// The queue starts nothing until it is resumed.
    Pause,
}

/// The policies that decide for one or more queues.
pub struct PolicySet {
    /// At least one, each with its weight in the blend.
    pub order: Vec<(f64, PolicyInstance<dyn Order>)>,
    /// Sorts the queue when any of `order` fails.
    pub order_fallback: PolicyInstance<dyn Order>,
    /// Decides when jobs run.
    pub place: PolicyInstance<dyn Place>,
    /// Notices when `place` starts nothing.
    pub watchdog: Watchdog,
    /// Plans when `place` fails.
    pub place_fallback: PolicyInstance<dyn Place>,
    /// Without one, or when it fails, jobs get the lowest units.
    pub select: Option<PolicyInstance<dyn Select>>,
    /// At least one, of which the strictest verdict counts. When any fails, nothing is released.
    pub depend: Vec<PolicyInstance<dyn Depend>>,
    /// Each with the number of its call. A cycle makes those calls in order, and each only once for
    /// all the sets that have its number. When one fails, its jobs wait.
    pub defer: Vec<(usize, PolicyInstance<dyn Defer>)>,
    /// Asked in turn. With none, every valid submission is taken; if one fails, it is refused.
    pub admit: Vec<PolicyInstance<dyn Admit>>,
    /// Each hears of every job of these queues that ends.
    pub observers: Vec<PolicyInstance<dyn Observe>>,
    /// Ranks the jobs that could be evicted for a job of these queues.
    pub preempt: PolicyInstance<dyn Preempt>,
    /// Ranks them when `preempt` fails.
    pub preempt_fallback: PolicyInstance<dyn Preempt>,
    /// Divides units among the elastic jobs of all queues. Only the first set's is asked.
    pub share: PolicyInstance<dyn Share>,
    /// Lets them grow when `share` fails.
    pub share_fallback: PolicyInstance<dyn Share>,
    /// What a failure leads to.
    pub on_failure: OnFailure,
    /// Jobs that have waited longer than this go first, oldest first, whatever `order` says.
    pub wait_limit: Option<Seconds>,
    /// How many jobs are planned, counting from the front of the order.
    pub queue_depth: Option<u32>,
    /// The bounds on evictions.
    pub eviction: EvictionRules,
}

impl PolicySet {
    /// How its jobs can be kept in order. A blend goes by ranks, which any new job changes.
    pub(crate) fn scoring(&self) -> Option<Scoring> {
        if let [(_, only)] = &self.order[..] { only.shortcuts().scoring } else { None }
    }

    /// Whether its jobs need be neither ordered nor placed while none could start.
    pub(crate) fn skips_when_full(&self) -> bool {
        let orders = self.order.iter().map(|(_, order)| order.shortcuts());
        orders.chain([self.place.shortcuts()]).all(|shortcuts| shortcuts.skips_when_full)
    }

    /// The hook, name and record of each policy, but not of the fallbacks or of `admit`.
    pub fn health(&self) -> impl Iterator<Item = (Hook, &Arc<str>, &Health)> {
        fn of<P: Policy + ?Sized>(
            hook: Hook,
            instance: &PolicyInstance<P>,
        ) -> (Hook, &Arc<str>, &Health) {
            (hook, instance.name(), instance.health())
        }
        (self.order.iter().map(|(_, instance)| of(Hook::Order, instance)))
            .chain([of(Hook::Place, &self.place)])
            .chain(self.depend.iter().map(|instance| of(Hook::Depend, instance)))
            .chain(self.defer.iter().map(|(_, instance)| of(Hook::Defer, instance)))
            .chain([of(Hook::Preempt, &self.preempt), of(Hook::Share, &self.share)])
            .chain(self.select.iter().map(|instance| of(Hook::Select, instance)))
            .chain(self.observers.iter().map(|instance| of(Hook::Observe, instance)))
    }
}

/// A queue's place among the others.
///
/// Queues that are equal in both fields are merged and ordered together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Queue {
    /// Higher priorities are planned first.
    pub priority: i32,
    /// An index into [`Policies::sets`].
    pub policy_set: usize,
}

/// Everything that decides in a cycle. Replacing it between cycles swaps all policies at once.
#[derive(Default)]
pub struct Policies {
    /// At least one.
    pub sets: Vec<PolicySet>,
    /// A queue that is not listed has priority 0 and the first set.
    pub queues: BTreeMap<String, Queue>,
    /// How the queues nest, and what each may hold.
    pub tree: Arc<QueueTree>,
    /// How many jobs of each group a [forecast](crate::Scope::Forecast) plans at most.
    pub forecast_depth: Option<u32>,
    /// Stops the calls of all these policies.
    pub interrupt: Interrupt,
}

impl Policies {
    /// The queue with this name.
    pub fn queue(&self, name: &str) -> Queue {
        self.queues.get(name).copied().unwrap_or_default()
    }

    /// Whether any queue has an `admit` policy.
    pub fn has_admit(&self) -> bool {
        self.sets.iter().any(|set| !set.admit.is_empty())
    }

    /// Whether any queue has a `defer` policy.
    pub fn can_defer(&self) -> bool {
        self.sets.iter().any(|set| !set.defer.is_empty())
    }

    /// Whether what led to a fault of a cycle is still so: a job that it names is live, or else the
    /// policy has not succeeded in one of its queues since.
    pub fn still_has(&self, fault: &Fault, state: &State) -> bool {
        if !fault.offenders.is_empty() {
            let mut jobs = fault.offenders.iter().filter_map(|offender| state.job(offender.job));
            return jobs.any(|job| job.state.outcome().is_none());
        }
        self.sets.iter().flat_map(PolicySet::health).any(|(hook, policy, health)| {
            (hook, policy) == (fault.hook, &fault.policy)
                && fault.queues.iter().any(|queue| health.is_failing(queue))
        })
    }
}
