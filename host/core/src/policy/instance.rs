//! The active policies: which queue has which, and what happens when one fails.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::{
    Admit, Cause, Depend, EvictionRules, Failure, Hook, Interrupt, Observe, Order, Place, Policy,
    Preempt, QueueTree, Seconds, Select, Share, Time,
};

/// When a policy that keeps failing is set aside, so that it stops costing its time limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backoff {
    /// How many failures in a row set it aside.
    pub after_failures: u32,
    /// For how long at first. Each further failure doubles it.
    pub first: Seconds,
    /// For how long at most.
    pub longest: Seconds,
}

impl Default for Backoff {
    fn default() -> Self {
        Self { after_failures: 3, first: 10, longest: 3600 }
    }
}

/// A policy's recent record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Health {
    /// Its failures since it last succeeded.
    pub failures_in_a_row: u32,
    /// When it will be tried again, if it is set aside.
    pub set_aside_until: Option<Time>,
}

/// A policy and its record.
pub struct PolicyInstance<P: ?Sized> {
    policy: Box<P>,
    backoff: Backoff,
    health: Health,
}

impl<P: Policy + ?Sized> PolicyInstance<P> {
    /// An instance of a policy, with a clean record.
    pub fn new(policy: Box<P>, backoff: Backoff) -> Self {
        Self { policy, backoff, health: Health::default() }
    }

    /// The policy's name.
    pub fn name(&self) -> &Arc<str> {
        self.policy.name()
    }

    /// Makes one call, which must include the checking of its answer.
    pub(crate) fn ask<T>(
        &mut self,
        now: Time,
        call: impl FnOnce(&mut P) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let answer = self.ask_on_probation(now, call)?;
        self.clear_record();
        Ok(answer)
    }

    /// As [`Self::ask`], for one call of many: a success does not yet clear the record.
    pub(crate) fn ask_on_probation<T>(
        &mut self,
        now: Time,
        call: impl FnOnce(&mut P) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let Health { failures_in_a_row: failures, set_aside_until } = &mut self.health;
        if set_aside_until.is_some_and(|until| now < until) {
            return Err(Failure::new(
                Cause::SetAside,
                format!("is set aside after {failures} failures in a row"),
            ));
        }
        call(&mut self.policy).inspect_err(|_| {
            self.policy.discard();
            *failures = failures.saturating_add(1);
            *set_aside_until = failures.checked_sub(self.backoff.after_failures).map(|doublings| {
                now + (Time::from(self.backoff.first) << doublings.min(30))
                    .min(self.backoff.longest.into())
            });
        })
    }

    pub(crate) fn clear_record(&mut self) {
        self.health = Health::default();
    }
}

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
    /// Plans when `place` fails.
    pub place_fallback: PolicyInstance<dyn Place>,
    /// Without one, or when it fails, jobs get the lowest units.
    pub select: Option<PolicyInstance<dyn Select>>,
    /// Has no fallback: when it fails, nothing is released.
    pub depend: PolicyInstance<dyn Depend>,
    /// Without one, every valid submission is taken. When it fails, none is.
    pub admit: Option<PolicyInstance<dyn Admit>>,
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
    /// The hook, name and record of each policy, but not of the fallbacks.
    pub fn health(&self) -> impl Iterator<Item = (Hook, &Arc<str>, Health)> {
        fn of<P: Policy + ?Sized>(
            hook: Hook,
            instance: &PolicyInstance<P>,
        ) -> (Hook, &Arc<str>, Health) {
            (hook, instance.name(), instance.health)
        }
        (self.order.iter().map(|(_, instance)| of(Hook::Order, instance)))
            .chain([of(Hook::Place, &self.place), of(Hook::Depend, &self.depend)])
            .chain([of(Hook::Preempt, &self.preempt), of(Hook::Share, &self.share)])
            .chain(self.select.iter().map(|instance| of(Hook::Select, instance)))
            .chain(self.admit.iter().map(|instance| of(Hook::Admit, instance)))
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
    /// Stops the calls of all these policies.
    pub interrupt: Interrupt,
}

impl Policies {
    /// The queue with this name.
    pub fn queue(&self, name: &str) -> Queue {
        self.queues.get(name).copied().unwrap_or_default()
    }
}

/// What happened in place of a failed call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Recovery {
    /// The policy with this name decided.
    Fallback(Arc<str>),
    /// Jobs got the lowest units that fit.
    LowestUnits,
    /// The dependencies stay unmet until they can be judged.
    NothingReleased,
    /// The submission was turned away.
    NothingAdmitted,
    /// The policy does not hear of these jobs again.
    NothingLearned,
    /// Jobs keep the units that they were booked on, whoever must go from there.
    Unranked,
    /// The queues were paused.
    Paused,
    /// The fallback itself failed, so the queues start nothing in this cycle.
    NothingPlanned,
}

impl fmt::Display for Recovery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fallback(policy) => write!(f, "`{policy}` ran in its place"),
            Self::LowestUnits => f.write_str("jobs got the lowest units instead"),
            Self::NothingReleased => f.write_str("no dependency was released"),
            Self::NothingAdmitted => f.write_str("the submission was refused"),
            Self::NothingLearned => f.write_str("it missed those jobs"),
            Self::Unranked => f.write_str("no victim was chosen by rank"),
            Self::Paused => f.write_str("the queue was paused"),
            Self::NothingPlanned => f.write_str("the queue was not planned"),
        }
    }
}

/// A policy call that failed, and what was done about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The queues that the call was for.
    pub queues: Vec<Arc<str>>,
    /// The hook that was called.
    pub hook: Hook,
    /// The policy's name.
    pub policy: Arc<str>,
    /// What went wrong.
    pub failure: Failure,
    /// What happened instead.
    pub recovery: Recovery,
}
