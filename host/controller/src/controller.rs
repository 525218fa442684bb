//! The controller itself: its cycles, its policies and its queues.

use std::collections::BTreeSet;
use std::sync::Arc;

use slotwise_core::{
    Cause, Cluster, Cycle, Effect, Event, Eviction, Fact, FactId, Fault, Job, JobId, JobState,
    Notes, Outage, Outcome, Policies, Recovery, Refusal, Scheduler, Scope, Seconds, State, Time,
    Zone,
};
use slotwise_formats::accounts::Accounts;
use slotwise_formats::policy::Queues;
use slotwise_formats::quota::Rulebook;
use slotwise_formats::usage::Accounting;

use crate::change::{Change, Pause};
use crate::error::Error;
use crate::record::Admitted;
use crate::registry::Registry;
use crate::reviews::Slice;

/// What a configuration says beside its policies and its hardware.
#[derive(Clone, Debug, Default)]
pub struct Site {
    /// For the types that they give to jobs.
    pub queues: Queues,
    /// The quotas.
    pub rulebook: Rulebook,
}

/// Owns the core and the active policies, and every rule of a job's life.
pub struct Controller {
    pub(crate) scheduler: Scheduler,
    pub(crate) policies: Policies,
    pub(crate) site: Site,
    pub(crate) registry: Registry,
    pub(crate) changes: Vec<Change>,
    /// While a submission is reviewed in slices.
    pub(crate) slice: Option<Slice>,
    pub(crate) awaits_starts: bool,
    /// Those of the paused queues that an admin paused.
    drained: BTreeSet<String>,
    wake_at: Option<Time>,
}

impl Controller {
    /// Takes over a state, which may be a copy of another controller's.
    pub fn new(state: impl Into<Arc<State>>, policies: Policies, site: Site) -> Self {
        let (scheduler, mut registry) = (Scheduler::new(state), Registry::default());
        for job in scheduler.state().queued().chain(scheduler.state().booked()) {
            registry.add(job, None);
        }
        let (changes, drained) = (Vec::new(), BTreeSet::new());
        Self {
            scheduler,
            policies,
            site,
            registry,
            changes,
            slice: None,
            awaits_starts: false,
            drained,
            wake_at: None,
        }
    }

    /// The cluster with its jobs. A clone of it may be kept as a snapshot.
    pub fn state(&self) -> &Arc<State> {
        self.scheduler.state()
    }

    /// The active policies.
    pub fn policies(&self) -> &Policies {
        &self.policies
    }

    /// How a job in memory was admitted, unless it was [described](Self::describe).
    pub fn admitted(&self, job: JobId) -> Option<&Arc<Admitted>> {
        self.registry.admitted(job)
    }

    /// The job, if it runs.
    pub fn running(&self, job: JobId) -> Option<&Job> {
        self.state().job(job).filter(|job| matches!(job.state, JobState::Running(_)))
    }

    /// How many jobs of a gang are in memory.
    pub fn gang_size(&self, gang: JobId) -> usize {
        self.registry.gang(gang).map_or(0, BTreeSet::len)
    }

    /// When a cycle is due even if nothing happens before.
    pub fn wake_at(&self) -> Option<Time> {
        self.wake_at
    }

    /// Moves the changes since the last call to the end of `changes`, oldest first.
    pub fn take_changes(&mut self, changes: &mut Vec<Change>) {
        changes.append(&mut self.changes);
    }

    /// Runs a cycle, and starts what it has booked for now.
    pub fn cycle(&mut self, now: Time, scope: Scope) -> Cycle {
        let cycle = self.scheduler.cycle(now, &mut self.policies, scope);
        self.commit_cycle(&cycle);
        cycle
    }

    /// Like [`Self::cycle`]. If a call of a policy fails, it also returns the state as that saw it.
    pub fn cycle_keeping_faults(&mut self, now: Time, scope: Scope) -> (Cycle, Option<Arc<State>>) {
        let cycle = self.scheduler.cycle(now, &mut self.policies, scope);
        let has_failed = cycle.faults.iter().any(|fault| fault.failure.cause != Cause::SetAside);
        let seen = has_failed.then(|| Arc::clone(self.state()));
        self.commit_cycle(&cycle);
        (cycle, seen)
    }

    fn commit_cycle(&mut self, cycle: &Cycle) {
        self.wake_at = None;
        let earlier = self.changes.len();
        self.scheduler.commit(cycle);
        self.absorb(cycle.now, None);
        self.hold_starts(earlier);
        if cycle.faults.iter().any(|fault| fault.recovery == Recovery::Paused) {
            for (queue, pause) in self.pauses() {
                self.changes.push(Change::Paused { queue, pause: Some(pause) });
            }
        }
    }

    /// In place of a cycle, where an engine decides. Returns the calls of `observe` that failed.
    pub fn look_on(&mut self, now: Time) -> Vec<Fault> {
        let faults = self.scheduler.look_on(now, &mut self.policies);
        self.absorb(now, None);
        faults
    }

    /// The whole plan of a copy of the state. It starts nothing.
    pub fn forecast(&mut self, now: Time) -> Cycle {
        Scheduler::new(Arc::clone(self.state())).cycle(now, &mut self.policies, Scope::Forecast)
    }

    /// What the `depend` policies would do and say, were they asked now.
    pub fn judge_a_copy(&mut self) -> (Vec<Effect>, Notes) {
        let mut copy = Scheduler::new(Arc::clone(self.state()));
        let notes = copy.judge_dependencies(&mut self.policies);
        (copy.take_effects(), notes)
    }

    /// Takes in what a scenario or a log says is so. Its jobs pass no `admit` policy.
    pub fn describe(&mut self, event: Event, now: Time) -> Result<(), Refusal> {
        let mut members = Vec::new();
        if let Event::Submit(jobs) = &event {
            members.extend(jobs.iter().filter(|job| job.attributes.member.is_some()).cloned());
        }
        self.scheduler.apply(event)?;
        for member in &members {
            self.registry.add(member, None);
        }
        self.absorb(now, None);
        Ok(())
    }

    /// Drops a job from memory, unless it has been given another try since it ended.
    pub fn forget(&mut self, job: JobId) -> Option<Arc<Admitted>> {
        let gang = self.state().job(job)?.attributes.member.as_ref().map(|member| member.gang);
        self.scheduler.apply(Event::Forget(job)).ok()?;
        self.registry.remove(job, gang)
    }

    /// Makes other policies the active ones. Dependencies are judged again, and the queues that a
    /// fault has paused are resumed.
    pub fn swap(&mut self, policies: Policies, site: Site) {
        self.policies = policies;
        self.site = site;
        self.apply(Event::Rejudge);
        for (queue, pause) in self.pauses() {
            if !pause.is_drain() {
                self.set_pause(queue, None);
            }
        }
    }

    /// Puts new instances of the active policies in place of those that have been running.
    pub fn renew(&mut self, policies: Policies) {
        self.policies = policies;
    }

    /// Removes a plugin's note with this key, or else all its notes.
    pub fn clear_notes(&mut self, plugin: String, key: Option<String>, now: Time) {
        self.apply(Event::ClearNotes(plugin, key));
        self.absorb(now, None);
    }

    /// Sets a fact, or with `None` unsets it.
    pub fn set_fact(&mut self, id: FactId, fact: Option<Fact>, now: Time) -> Result<(), Refusal> {
        self.describe(Event::SetFact(id, fact, now), now)
    }

    /// From now on, this is the site's time zone.
    pub fn set_zone(&mut self, zone: Zone) {
        self.apply(Event::SetZone(zone));
    }

    /// The hardware or the guard has changed. [Set the outages](Self::set_outages) after it.
    pub fn reshape(&mut self, cluster: Arc<Cluster>, guard: Seconds) {
        self.apply(Event::Reshape(cluster, guard));
    }

    /// These are all the outages from now on. The quotas follow, since `ALL` depends on what is down.
    pub fn set_outages(&mut self, outages: Vec<Outage>) -> Result<(), Refusal> {
        let quotas = self.site.rulebook.event(self.state().cluster(), &outages);
        self.scheduler.apply(Event::SetOutages(outages))?;
        self.scheduler.apply(quotas)
    }

    /// From now on, usage is charged and billed in this way, and these are the accounts.
    pub fn set_accounting(&mut self, accounting: &Accounting, accounts: &Accounts) {
        for event in accounting.events(accounts) {
            self.apply(event);
        }
    }

    /// The queue is not planned until it is [resumed](Self::resume_queue).
    pub fn drain_queue(&mut self, queue: String) {
        self.set_pause(queue, Some(Pause::Drained("an admin drained it".into())));
    }

    /// As [`Self::drain_queue`], for a cause of the driver's own. An earlier drain keeps its cause.
    pub fn drain_queue_for(&mut self, queue: String, cause: &str) {
        if !self.drained.contains(&queue) {
            self.set_pause(queue, Some(Pause::Drained(cause.into())));
        }
    }

    /// Ends a pause, whatever its cause.
    pub fn resume_queue(&mut self, queue: String) -> Result<(), Error> {
        if self.state().paused_queues().all(|(paused, _)| paused != queue) {
            return Err(Error::NotPaused(queue));
        }
        self.set_pause(queue, None);
        Ok(())
    }

    pub(crate) fn pauses(&self) -> Vec<(String, Pause)> {
        let mut pauses = Vec::new();
        for (queue, cause) in self.state().paused_queues() {
            let pause = if self.drained.contains(queue) { Pause::Drained } else { Pause::Fault };
            pauses.push((queue.into(), pause(cause.into())));
        }
        pauses
    }

    pub(crate) fn set_pause(&mut self, queue: String, pause: Option<Pause>) {
        if pause.as_ref().is_some_and(Pause::is_drain) {
            self.drained.insert(queue.clone());
        } else {
            self.drained.remove(&queue);
        }
        self.apply(match &pause {
            Some(pause) => Event::PauseQueue(queue.clone(), pause.cause()),
            None => Event::ResumeQueue(queue.clone()),
        });
        self.changes.push(Change::Paused { queue, pause });
    }

    /// Applies an event that the controller itself has made sure of.
    pub(crate) fn apply(&mut self, event: Event) {
        self.scheduler.apply(event).expect("the controller's own events are valid");
    }

    /// Turns the core's effects into changes. A job that ends now, ends `at` with `problem`.
    pub(crate) fn absorb(&mut self, at: Time, problem: Option<&str>) {
        let mut effects = self.scheduler.take_effects();
        while !effects.is_empty() {
            let mut released = Vec::new();
            for effect in effects {
                match effect {
                    // A placeholder has no process to wait for.
                    Effect::Stop(job) if self.job(job).is_placeholder() => {
                        released.push((job, Outcome::Cancelled));
                        continue;
                    }
                    Effect::Evict { job, .. } if self.job(job).is_placeholder() => {
                        released.push((job, Outcome::Preempted));
                    }
                    _ => {}
                }
                if let Some(change) = self.change_for(effect, at, problem) {
                    self.changes.push(change);
                }
            }
            for (placeholder, outcome) in released {
                if self.running(placeholder).is_some() {
                    self.apply(Event::End(placeholder, outcome.into(), at));
                }
            }
            effects = self.scheduler.take_effects();
        }
    }

    fn job(&self, job: JobId) -> &Job {
        self.state().job(job).expect("a job is forgotten only once its effects are absorbed")
    }

    fn change_for(&mut self, effect: Effect, at: Time, problem: Option<&str>) -> Option<Change> {
        Some(match effect {
            Effect::Start(job, booking) => {
                Change::Started { job, attempts: self.job(job).attempts, booking }
            }
            Effect::Stop(job) => {
                self.registry.set_stopping(job, true);
                Change::Stopping(job)
            }
            Effect::Reserved(job, booking) => Change::Reserved { job, booking },
            Effect::Evict { job, by, grace } => {
                Change::Evicting { job, eviction: Eviction { by, until: at + Time::from(grace) } }
            }
            Effect::Ended { job, ending, reason } => {
                self.registry.end_run(job);
                Change::Ended { job, ending, at, reason, problem: problem.map(String::from) }
            }
            Effect::Queued(job) => {
                self.registry.end_run(job);
                let &Job { ref state, attempts, evictions, .. } = self.job(job);
                let retry_pause = self.state().retry_pause(job);
                Change::Queued { job, state: state.name(), attempts, evictions, retry_pause }
            }
            Effect::Pending(job, pending_action) => Change::Pending(job, pending_action),
            Effect::Sized(group) => Change::Sized(group, self.state().sizing(group)?.clone()),
            Effect::Noted(note) => Change::Noted(note),
            Effect::Fact(id, fact) => Change::Fact(id, fact),
            Effect::Charged(charge) => Change::Charged(charge),
            Effect::Redated(job, shift) => Change::Redated { job, shift },
            Effect::Walltime(job, walltime) => Change::Walltime { job, walltime },
            Effect::Shrunk(job, units) => Change::Shrunk { job, units },
            Effect::Reported { job, process } => {
                let effort = self.state().job(process).zip(self.state().effort(process));
                Change::Reported {
                    job,
                    work: self.state().work(job).unwrap_or_default(),
                    effort: effort.map(|(running, effort)| (process, running.attempts, effort)),
                }
            }
            Effect::WakeAt(time) => {
                self.wake_at = Some(time);
                return None;
            }
        })
    }
}
