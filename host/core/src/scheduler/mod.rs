//! Everything that can change the state, and what the driver must do about it.

pub(crate) mod eviction;
mod facts;
mod feasibility;
mod retry;
mod shrink;
pub(crate) mod sizing;
pub(crate) mod walltime;

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::accounts::AccountTree;
use crate::board::Workspace;
use crate::cycle::lineup::Lineup;
use crate::cycle::wake_ups::WakeUps;
use crate::ledger::{Charge, Usage, Weights, Zones};
use crate::{
    Admission, Alternative, Booking, Churn, Cluster, Ending, EvictedBy, Eviction, Fact, FactError,
    FactId, Fault, Hindrance, Hook, Job, JobId, JobState, Misfit, Note, Observation, Outage,
    Outcome, PendingAction, Policies, Quotas, Reason, Recovery, Report, RetryPause, Seconds,
    Sizing, State, Time, UnitSet, WalltimeError, Zone,
};

/// Something that happened, or that someone asks for.
#[derive(Clone, Debug)]
pub enum Event {
    /// Jobs arrive, in any state. They may depend on each other, in any order.
    Submit(Vec<Job>),
    /// Jobs that were accepted earlier come back as they were stored. Nothing is held against them:
    /// the rules and the cluster may have changed since. Their ids are not in use.
    Restore(Vec<Job>),
    /// These jobs leave without a trace, to be [restored](Self::Restore) at once on other terms.
    /// None is a process of an elastic job.
    TakeOut(Vec<JobId>),
    /// At this time, these running jobs get this walltime, which counts from the start of each.
    SetWalltime(Vec<JobId>, Seconds, Time),
    /// The engine holds this running job to this walltime, whatever was promised to others.
    ImposeWalltime(JobId, Seconds),
    /// This running job started at this time: the engine says so, or the time of day has been set.
    Redate(JobId, Time),
    /// An engine runs this live job so, whatever was planned. If the job runs already, that is still
    /// the same attempt.
    Mirror(JobId, Booking),
    /// A running job has ended, at this time.
    End(JobId, Ending, Time),
    /// The engine did not start a job after all. It waits again, and that was no attempt.
    Unstart(JobId),
    /// A running task has used this many MiB at most. It comes before the task's end.
    Peak(JobId, u64),
    /// This was learnt earlier of the group of this task.
    RecallSizing(JobId, Sizing),
    /// A job is called off. A running one is [stopped](Effect::Stop), and ends when it is reported so.
    Cancel(JobId),
    /// A waiting job is no longer to be planned.
    Hold(JobId),
    /// A held job is to be planned again.
    Release(JobId),
    /// An ended job is to run again, as are the dependents that ask for it. A running task is
    /// stopped first.
    Retry(JobId),
    /// A job that has not succeeded is given up on. Only a task may be running, and is stopped.
    Waive(JobId),
    /// An ended job is dropped. Jobs that already depend on it still know how it ended.
    Forget(JobId),
    /// These are all the outages from now on, besides that of the cluster's own down units.
    SetOutages(Vec<Outage>),
    /// These are all the jobs that the engine would not start, from now on.
    SetHindrances(BTreeMap<JobId, Hindrance>),
    /// These are all the quotas from now on.
    SetQuotas(Arc<Quotas>),
    /// This running job was [told to go](Effect::Evict) earlier.
    Evicting(JobId, Eviction),
    /// Others were evicted earlier for this waiting job.
    Claim(JobId),
    /// The queue with this name is not planned, for the given cause.
    PauseQueue(String, Arc<str>),
    /// The queue with this name is planned again.
    ResumeQueue(String),
    /// The `depend` policies have changed, so no verdict stands.
    Rejudge,
    /// The hardware or the guard has changed. Running jobs keep their unit numbers.
    Reshape(Arc<Cluster>, Seconds),
    /// Plugins remembered this earlier.
    Recall(Vec<Note>),
    /// An admin removes the note of the plugin with this name that has this key, or else all its notes.
    ClearNotes(String, Option<String>),
    /// At this time a fact is set, or with `None` unset.
    SetFact(FactId, Option<Fact>, Time),
    /// These facts were set earlier.
    RecallFacts(Vec<(FactId, Fact)>),
    /// This is the site's time zone from now on.
    SetZone(Zone),
    /// This was charged earlier.
    RecallUsage(Vec<Usage>),
    /// From now on, this node property gives the instance type of a charge.
    SetInstanceProperty(String),
    /// From now on all usage, past usage too, is billed with these weights.
    SetWeights(Weights),
    /// These are all the accounts from now on.
    SetAccounts(Arc<AccountTree>),
    /// A running job returns these units, at this time. If they are its last, it is cancelled.
    Shrink(JobId, UnitSet, Time),
    /// An elastic job or one of its processes says how it is getting on, at this time.
    Report(JobId, Report, Time),
    /// This live job failed at once earlier.
    RecallRetryPause(JobId, RetryPause),
    /// This elastic job lost processes earlier.
    RecallChurn(JobId, Churn),
}

/// What the driver must do, or know.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Start this job on these units.
    Start(JobId, Booking),
    /// Stop this running job, and report when it has ended.
    Stop(JobId),
    /// This reservation is accepted, and its date and units are fixed.
    Reserved(JobId, Booking),
    /// Warn this running job if it asked for a checkpoint, stop it after the grace, and report that
    /// it ended [preempted](Outcome::Preempted). A job that is told again only has its grace cut.
    Evict {
        /// The job.
        job: JobId,
        /// Why it must go.
        by: EvictedBy,
        /// How long it may still run.
        grace: Seconds,
    },
    /// This job has ended, and will not run again unless asked to.
    Ended {
        /// The job.
        job: JobId,
        /// How it ended.
        ending: Ending,
        /// Why it was cancelled, if the scheduler did that by itself.
        reason: Option<Reason>,
    },
    /// This job is waiting or held again, or has gone from one to the other.
    Queued(JobId),
    /// This live job has another pending action.
    Pending(JobId, Option<PendingAction>),
    /// The group with this first task has another [sizing](State::sizing).
    Sized(JobId),
    /// A plugin has changed what it remembers.
    Noted(Note),
    /// A fact is set, or with `None` it is unset or has expired.
    Fact(FactId, Option<Fact>),
    /// Units have left a job. This comes before the effect that says how.
    Charged(Charge),
    /// The start of this running job, and the end of its grace, are later by this many seconds.
    Redated(JobId, Time),
    /// This running job has another walltime.
    Walltime(JobId, Seconds),
    /// This running job now holds only these units.
    Shrunk(JobId, UnitSet),
    /// The [work](State::work) of an elastic job or the [effort](State::effort) of a process has changed.
    Reported {
        /// The elastic job.
        job: JobId,
        /// The process.
        process: JobId,
    },
    /// Run a cycle at this time, even if nothing happens before. Replaces earlier wishes.
    WakeAt(Time),
}

/// Why an event changed nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum Refusal {
    #[error(transparent)]
    Fact(#[from] FactError),
    #[error("there is no job {0}")]
    UnknownJob(JobId),
    #[error("two jobs have the id {0}; give each its own")]
    SameId(JobId),
    #[error("job {job} {problem}")]
    Malformed { job: JobId, problem: String },
    #[error("job {job} {cause}")]
    Walltime { job: JobId, cause: WalltimeError },
    #[error("unit {unit}, but the cluster's units are 0 to {last}")]
    NoSuchUnit { unit: u32, last: u32 },
    #[error("jobs {first} and {second} both hold unit {unit} at once; move one of them")]
    DoubleBooked { first: JobId, second: JobId, unit: u32 },
    #[error("jobs wait for each other in a cycle ({}); remove one of these dependencies", ring(.0))]
    Loop(Vec<JobId>),
    #[error("all tasks from job {0} on are running or have succeeded; name one of them alone")]
    AllSpared(JobId),
    #[error("job {job} is {state}; only {allowed} can be {action}")]
    WrongState { job: JobId, state: &'static str, action: &'static str, allowed: &'static str },
}

fn ring(jobs: &[JobId]) -> String {
    const SHOWN: usize = 10;
    let mut names: Vec<String> = jobs.iter().take(SHOWN).map(JobId::to_string).collect();
    if jobs.len() > SHOWN {
        names.push("...".into());
    }
    if let Some(first) = jobs.first() {
        names.push(first.to_string());
    }
    names.join(" after ")
}

/// The state machine.
#[derive(Debug)]
pub struct Scheduler {
    /// Shared only while a policy reads it, or while a driver keeps a snapshot.
    pub(crate) state: Arc<State>,
    pub(crate) effects: Vec<Effect>,
    pub(crate) unobserved: Vec<Observation>,
    /// What an interruption has kept from an observer, by its policy set and its name.
    pub(crate) unheard: BTreeMap<(usize, Arc<str>), Vec<Observation>>,
    /// The last cycle's slot set, which the next one carries over.
    pub(crate) workspace: Option<Box<Workspace>>,
    /// Its queues, likewise.
    pub(crate) lineup: Option<Box<Lineup>>,
    pub(crate) wake_ups: WakeUps,
}

impl Scheduler {
    /// Takes over a state, which may be another scheduler's snapshot.
    pub fn new(state: impl Into<Arc<State>>) -> Self {
        Self {
            state: state.into(),
            effects: Vec::new(),
            unobserved: Vec::new(),
            unheard: BTreeMap::new(),
            workspace: None,
            lineup: None,
            wake_ups: WakeUps::default(),
        }
    }

    /// The state. A clone of it may be kept as a snapshot.
    pub fn state(&self) -> &Arc<State> {
        &self.state
    }

    pub(crate) fn state_mut(&mut self) -> &mut State {
        Arc::make_mut(&mut self.state)
    }

    /// What a job with these alternatives would take from the idle cluster, or why it could never start.
    pub fn footprint(&mut self, alternatives: &[Alternative]) -> Result<UnitSet, Misfit> {
        self.state_mut().idle_match(alternatives)
    }

    /// Puts a submission, as a JSON object, to the `admit` policy at this position of its queue's chain.
    /// That policy is never set aside, since that would refuse everybody's jobs for the sake of one.
    pub fn review(
        &mut self,
        now: Time,
        policies: &mut Policies,
        (queue, position): (&str, usize),
        submission: &str,
    ) -> Result<Admission, Box<Fault>> {
        let set = policies.queue(queue).policy_set;
        let instance = &mut policies.sets[set].admit[position];
        self.state_mut().now = now;
        let answer = instance.call(|policy| policy.review(&self.state, submission));
        let (queues, policy) = (vec![queue.into()], Arc::clone(instance.name()));
        let (admission, notes) = answer.map_err(|failure| Fault {
            queues,
            hook: Hook::Admit,
            policy,
            failure,
            recovery: Recovery::NothingAdmitted,
            offenders: Vec::new(),
            barred_user: None,
        })?;
        self.store(notes.writes);
        Ok(admission)
    }

    pub(crate) fn store(&mut self, writes: Vec<Note>) {
        for note in writes {
            self.state_mut().notes.write(note.clone());
            self.effects.push(Effect::Noted(note));
        }
    }

    /// The effects since the last call, oldest first.
    pub fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }

    /// Applies an event whole, or refuses it. It never plans, so a burst of events shares one cycle.
    pub fn apply(&mut self, event: Event) -> Result<(), Refusal> {
        match event {
            Event::Submit(jobs) => return self.state_mut().submit(jobs),
            Event::Restore(jobs) => self.state_mut().restore(jobs),
            Event::TakeOut(jobs) => return self.state_mut().take_out(&jobs),
            Event::SetWalltime(jobs, walltime, at) => return self.on_walltime(&jobs, walltime, at),
            Event::ImposeWalltime(job, walltime) => return self.impose_walltime(job, walltime),
            Event::SetHindrances(all) => self.state_mut().hindrances = Arc::new(all),
            Event::Redate(job, start) => return self.on_redate(job, start),
            Event::Mirror(job, booking) => return self.on_mirror(job, booking),
            Event::End(job, ending, at) => return self.on_end(job, ending, at),
            Event::Unstart(job) => return self.on_unstart(job),
            Event::Peak(task, peak_mib) => self.on_peak(task, peak_mib),
            Event::RecallSizing(task, sizing) => self.state_mut().resize(task, sizing),
            Event::Cancel(job) => return self.on_cancel(job),
            Event::Hold(job) => {
                self.expect(job, "held", "a waiting job", |state| *state == JobState::Waiting)?;
                self.queue(job, JobState::Held);
            }
            Event::Release(job) => {
                self.expect(job, "released", "a held job", |state| *state == JobState::Held)?;
                self.queue(job, JobState::Waiting);
            }
            Event::Retry(job) => return self.on_retry(job),
            Event::Waive(job) => return self.on_waive(job),
            Event::Forget(job) => return self.on_forget(job),
            Event::SetOutages(outages) => return self.on_outages(outages),
            Event::SetQuotas(quotas) => self.state_mut().set_quotas(quotas),
            Event::Evicting(job, eviction) => return self.on_evicting(job, eviction),
            Event::Claim(job) => return self.on_claim(job),
            Event::PauseQueue(name, cause) => {
                let queue = self.state_mut().symbols.intern(&name);
                self.state_mut().paused.pause(queue, cause);
            }
            Event::ResumeQueue(name) => {
                if let Some(queue) = self.state.symbols.find(&name) {
                    self.state_mut().paused.resume(queue);
                }
            }
            Event::RecallUsage(days) if days.is_empty() => {}
            Event::RecallUsage(days) => self.state_mut().recall_usage(&days),
            Event::SetInstanceProperty(name) => self.state_mut().ledger.zones = Zones::by(name),
            Event::SetWeights(weights) => self.state_mut().ledger.weights = weights,
            Event::SetAccounts(tree) => self.state_mut().set_accounts(tree),
            Event::Shrink(job, units, at) => return self.on_shrink(job, &units, at),
            Event::Report(job, report, at) => return self.on_report(job, report, at),
            Event::RecallChurn(job, churn) => return self.on_churn(job, churn),
            Event::RecallRetryPause(job, retry_pause) => {
                return self.on_retry_pause(job, retry_pause);
            }
            Event::SetFact(id, fact, at) => return self.on_fact(id, fact, at),
            Event::RecallFacts(facts) => self.recall_facts(facts),
            Event::SetZone(zone) => self.state_mut().zone = zone,
            Event::Rejudge => self.state_mut().dependencies.reopen_all(),
            Event::Reshape(cluster, guard) => {
                self.state_mut().reshape(cluster, guard);
                (self.workspace, self.lineup) = (None, None);
            }
            Event::ClearNotes(plugin, key) => {
                self.store(self.state.notes.removals(&plugin, key.as_deref()));
            }
            Event::Recall(notes) => {
                for note in notes {
                    self.state_mut().notes.write(note);
                }
            }
        }
        Ok(())
    }

    fn on_outages(&mut self, mut outages: Vec<Outage>) -> Result<(), Refusal> {
        for outage in &outages {
            self.state.check_units(&outage.units)?;
        }
        if let Some(down) = Outage::of_hardware(self.state.cluster())
            && !outages.contains(&down)
        {
            outages.push(down);
        }
        if outages != self.state.outages {
            self.state_mut().elastic.forget_churn();
        }
        self.state_mut().outages = outages;
        Ok(())
    }

    pub(crate) fn expect(
        &self,
        id: JobId,
        action: &'static str,
        allowed: &'static str,
        is_allowed: impl Fn(&JobState) -> bool,
    ) -> Result<&Job, Refusal> {
        let job = self.state.job(id).ok_or(Refusal::UnknownJob(id))?;
        if !is_allowed(&job.state) {
            return Err(Refusal::WrongState { job: id, state: job.state.name(), action, allowed });
        }
        Ok(job)
    }

    fn on_end(&mut self, id: JobId, ending: Ending, ended: Time) -> Result<(), Refusal> {
        let job = self.expect(id, "reported ended", "a running job", |state| {
            matches!(state, JobState::Running(_))
        })?;
        if !job.is_placeholder()
            && let Some(booking) = job.state.booking()
            && let Some(job) = self.state.summary(id)
        {
            let (started, outcome) = (booking.start, ending.outcome);
            self.unobserved.push(Observation { job, started, ended, outcome });
        }
        self.charge_run(id, ending.outcome, ended);
        if ending.outcome == Outcome::Preempted {
            self.state_mut().entry_mut(id).job.evictions += 1;
        }
        self.settle(id, ending, ended);
        Ok(())
    }

    fn on_redate(&mut self, id: JobId, start: Time) -> Result<(), Refusal> {
        let job = self.expect(id, "given another start", "a running job", |state| {
            matches!(state, JobState::Running(_))
        })?;
        let shift = job.state.booking().map_or(0, |booking| start - booking.start);
        self.state_mut().redate(id, shift);
        self.effects.push(Effect::Redated(id, shift));
        Ok(())
    }

    fn on_mirror(&mut self, id: JobId, booking: Booking) -> Result<(), Refusal> {
        let job =
            self.expect(id, "mirrored", "a job that has not ended", |it| it.outcome().is_none())?;
        let is_new = !matches!(job.state, JobState::Running(_));
        self.state.check_units(&booking.units)?;
        let state = self.state_mut();
        state.entry_mut(id).job.attempts += u32::from(is_new);
        state.set_state(id, JobState::Running(booking.clone()));
        self.effects.push(Effect::Start(id, booking));
        Ok(())
    }

    fn on_forget(&mut self, id: JobId) -> Result<(), Refusal> {
        self.expect(id, "forgotten", "a job that has ended", |state| {
            matches!(state, JobState::Ended(_))
        })?;
        self.state_mut().forget(id);
        Ok(())
    }

    pub(crate) fn queue(&mut self, id: JobId, state: JobState) {
        self.state_mut().set_state(id, state);
        self.effects.push(Effect::Queued(id));
    }

    pub(crate) fn end(&mut self, job: JobId, ending: Ending, reason: Option<Reason>) {
        self.state_mut().set_state(job, JobState::Ended(ending));
        self.effects.push(Effect::Ended { job, ending, reason });
    }

    pub(crate) fn start(&mut self, job: JobId, booking: Booking) {
        let booking = self.state.as_started(job, booking);
        let state = self.state_mut();
        debug_assert!(
            matches!(state.entries[&job].job.state, JobState::Waiting | JobState::Reserved(_)),
            "job {job} starts while it is neither waiting nor reserved"
        );
        debug_assert_eq!(state.check_units(&booking.units), Ok(()));
        state.entry_mut(job).job.attempts += 1;
        state.set_state(job, JobState::Running(booking.clone()));
        self.effects.push(Effect::Start(job, booking));
    }
}
