//! Calling a policy so that a failure hurts only whoever caused it.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::offenders::Offenders;
use super::search::{Finding, Halt, Search};
use super::subject::Subject;
use super::withheld::{Offence, Withheld};
use crate::{Backoff, Cause, Failure, Health, Policy, Purpose, Shortcuts, State, Symbol};

/// The most probes of one policy in one cycle.
const PROBES_MAX: u32 = 512;
/// With fewer left than this, another search could not even begin.
const PROBES_MIN: u32 = 8;

/// Once this many offenders have failed again in a call, the others are not tried.
const RELAPSES_MAX: u32 = 4;

/// An answer for all items but those that break the policy.
pub(crate) struct Partial<T> {
    /// `None` if that left nothing to ask about.
    pub(crate) answer: Option<T>,
    pub(crate) withheld: Withheld,
}

/// Equal only to its clones.
#[derive(Clone, Debug, Default)]
pub(crate) struct Identity(Arc<()>);

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// A policy and its record.
pub struct PolicyInstance<P: ?Sized> {
    identity: Identity,
    policy: Box<P>,
    backoff: Backoff,
    health: Health,
    offenders: Offenders,
    /// What the last search found, until a call gets to its end.
    unreported: Option<Offence>,
    /// The users whose jobs it has failed on since it last answered.
    suspects: BTreeSet<Symbol>,
    /// A cycle, and how many probes it has had.
    probes: (u64, u32),
}

impl<P: Policy + ?Sized> PolicyInstance<P> {
    /// An instance of a policy, with a clean record.
    pub fn new(policy: Box<P>, backoff: Backoff) -> Self {
        let (identity, health, offenders, unreported, suspects, probes) = Default::default();
        Self { identity, policy, backoff, health, offenders, unreported, suspects, probes }
    }

    pub(crate) fn identity(&self) -> &Identity {
        &self.identity
    }

    pub(crate) fn shortcuts(&self) -> Shortcuts {
        self.policy.shortcuts()
    }

    /// Whether it knows of jobs or users that break it.
    pub(crate) fn has_offenders(&self) -> bool {
        !self.offenders.is_empty()
    }

    /// The policy's name.
    pub fn name(&self) -> &Arc<str> {
        self.policy.name()
    }

    pub(super) fn health(&self) -> &Health {
        &self.health
    }

    /// Makes one call, which must include the checking of its answer. It goes on no record.
    pub(crate) fn call<T>(
        &mut self,
        call: impl FnOnce(&mut P) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        call(&mut self.policy).inspect_err(|_| self.policy.discard())
    }

    /// Makes one [call](Self::call) for these queues, unless the policy is set aside there.
    pub(crate) fn ask<T>(
        &mut self,
        state: &State,
        queues: &[Symbol],
        call: impl FnOnce(&mut P) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        self.health.check(state, queues)?;
        let answer = self.call(call);
        self.record(state, queues, answer.as_ref().err());
        answer
    }

    /// As [`Self::ask`], but the items that break the policy are found, and it is asked about the
    /// others. An error is the policy's own fault. `call` must leave no trace of a probe.
    pub(crate) fn decide<I: Subject, T>(
        &mut self,
        state: &State,
        queues: &[Symbol],
        items: &[I],
        call: impl FnMut(&mut P, &[I], Purpose) -> Result<T, Failure>,
    ) -> Result<Partial<T>, Failure> {
        self.decide_after(None, state, queues, items, call)
    }

    /// Makes a call for which the items need not be listed. If it fails, or if any item may have to be
    /// withheld, they must be: pass the error on to [`Self::decide_after`].
    pub(crate) fn decide_unlisted<T>(
        &mut self,
        state: &State,
        queues: &[Symbol],
        call: impl FnOnce(&mut P) -> Result<T, Failure>,
    ) -> Result<T, Option<Failure>> {
        if self.has_offenders() || self.health.check(state, queues).is_err() {
            return Err(None);
        }
        let answer = self.call(call)?;
        self.suspects.clear();
        self.record(state, queues, None);
        Ok(answer)
    }

    /// As [`Self::decide`], where the first call may have failed already.
    pub(crate) fn decide_after<I: Subject, T>(
        &mut self,
        failure: Option<Failure>,
        state: &State,
        queues: &[Symbol],
        items: &[I],
        mut call: impl FnMut(&mut P, &[I], Purpose) -> Result<T, Failure>,
    ) -> Result<Partial<T>, Failure> {
        self.health.check(state, queues)?;
        let mut decided = failure
            .map_or_else(|| self.try_offenders_again(state, items, &mut call), Err)
            .and_then(|()| self.ask_about_others(state, items, &mut call))
            .or_else(|failure| self.isolate(state, items, failure, &mut call));
        if let Ok(partial) = &mut decided {
            partial.withheld.offence = self.unreported.take();
        }
        if !matches!(decided, Ok(Partial { answer: None, .. })) {
            self.record(state, queues, decided.as_ref().err());
        }
        decided
    }

    /// Those of the items that [`Self::decide`] would withhold without another try.
    pub(crate) fn known_offenders(&self, state: &State, items: &[impl Subject]) -> Withheld {
        self.offenders.sift(state, items)
    }

    /// Keeps all jobs of the owner of an offender that has just been found from the policy.
    pub(crate) fn bar_owner(&mut self, state: &State, withheld: &mut Withheld) {
        if let Some(offence) = withheld.offence.as_mut().filter(|it| it.barred_user.is_none())
            && let Some(job) = offence.offenders.first().and_then(|it| state.summary(it.job))
        {
            self.offenders.strike(job.user, true, state.now, &self.backoff);
            offence.barred_user = Some(job.user);
        }
    }

    fn record(&mut self, state: &State, queues: &[Symbol], failure: Option<&Failure>) {
        match failure {
            None => self.health.note_success(state, queues),
            Some(Failure { cause: Cause::Interrupted, .. }) => {}
            Some(_) => self.health.note_failure(state, queues, &self.backoff),
        }
    }

    fn ask_about_others<I: Subject, T>(
        &mut self,
        state: &State,
        items: &[I],
        call: &mut impl FnMut(&mut P, &[I], Purpose) -> Result<T, Failure>,
    ) -> Result<Partial<T>, Failure> {
        let withheld = self.offenders.sift(state, items);
        let others = withheld.others(items);
        if others.is_empty() && !withheld.is_empty() {
            return Ok(Partial { answer: None, withheld });
        }
        let answer = self.call(|policy| call(policy, &others, Purpose::Decision))?;
        self.suspects.clear();
        Ok(Partial { answer: Some(answer), withheld })
    }

    /// Looks for the jobs that led to a failure, and asks again without them.
    #[cold]
    fn isolate<I: Subject, T>(
        &mut self,
        state: &State,
        items: &[I],
        failure: Failure,
        call: &mut impl FnMut(&mut P, &[I], Purpose) -> Result<T, Failure>,
    ) -> Result<Partial<T>, Failure> {
        if matches!(failure.cause, Cause::Interrupted | Cause::Stalled) {
            return Err(failure);
        }
        let (given, suspects) =
            (self.offenders.sift(state, items).others(items), self.suspects.clone());
        let purpose =
            if failure.cause == Cause::Timeout { Purpose::BriefProbe } else { Purpose::Probe };
        let Finding { items: found, is_bulk } = self.probing(purpose, |this| {
            Search::run(state, &given, &suspects, &mut |part| this.probe(state, part, call))
        })?;
        if found.is_empty() {
            return Err(failure);
        }
        self.suspects.extend(found.iter().map(|item| item.user(state)));
        let was_cut =
            is_bulk || self.probes.1 + PROBES_MIN > PROBES_MAX || !self.policy.has_time_to_probe();
        let offence = self.offenders.add(state, (&found, was_cut), failure.clone(), &self.backoff);
        self.unreported = Some(offence);
        let again = self.ask_about_others(state, items, call);
        again.map_err(|second| if second.cause == Cause::Interrupted { second } else { failure })
    }

    /// Each is tried alone, so that one that still hangs does not cost the whole queue's time again.
    fn try_offenders_again<I: Subject, T>(
        &mut self,
        state: &State,
        items: &[I],
        call: &mut impl FnMut(&mut P, &[I], Purpose) -> Result<T, Failure>,
    ) -> Result<(), Failure> {
        if self.offenders.is_empty() {
            return Ok(());
        }
        let due = self.offenders.due(state, items);
        if !due.is_empty() {
            self.probing(Purpose::BriefProbe, |this| {
                let mut failures = 0;
                for item in due {
                    // Most of the probes, and of their time, are kept for finding new offenders.
                    let is_spared =
                        failures >= RELAPSES_MAX || this.probes_in(state) >= PROBES_MAX / 2;
                    let item_alone = std::slice::from_ref(item);
                    match if is_spared { Ok(true) } else { this.probe(state, item_alone, call) } {
                        Ok(false) => this.offenders.release(item.whole(state)),
                        Err(Halt::Interrupted(failure)) => return Err(failure),
                        _ => {
                            failures += 1;
                            this.offenders.prolong(item.whole(state), state.now, &this.backoff);
                        }
                    }
                }
                Ok(())
            })?;
        }
        self.offenders.forget_old(state.now, &self.backoff);
        Ok(())
    }

    /// What the policy has seen in probes never happened, so it may keep none of it.
    fn probing<T>(&mut self, purpose: Purpose, probes: impl FnOnce(&mut Self) -> T) -> T {
        self.policy.set_purpose(purpose);
        let result = probes(self);
        self.policy.discard();
        self.policy.set_purpose(Purpose::Decision);
        result
    }

    fn probes_in(&mut self, state: &State) -> u32 {
        if self.probes.0 != state.cycles {
            self.probes = (state.cycles, 0);
        }
        self.probes.1
    }

    /// Whether the policy fails on these items.
    fn probe<I, T>(
        &mut self,
        state: &State,
        items: &[I],
        call: &mut impl FnMut(&mut P, &[I], Purpose) -> Result<T, Failure>,
    ) -> Result<bool, Halt> {
        // The policy's time is renewed by a cycle's first call.
        let made = self.probes_in(state);
        if made >= PROBES_MAX || (made > 0 && !self.policy.has_time_to_probe()) {
            return Err(Halt::Exhausted);
        }
        self.probes.1 += 1;
        match self.call(|policy| call(policy, items, Purpose::Probe)) {
            Err(failure) if failure.cause == Cause::Interrupted => Err(Halt::Interrupted(failure)),
            answer => Ok(answer.is_err()),
        }
    }
}
