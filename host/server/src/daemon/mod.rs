//! The thread that owns the core.
//!
//! Each turn handles the messages that have come, runs a cycle if one is due, and writes all that
//! changed in one transaction. Only then does it tell anyone: a client, or the keeper.

mod actions;
mod admit;
mod cycle;
mod drains;
mod elastic;
mod gangs;
mod jobs;
mod keeper;
mod rights;
mod submit;
mod tasks;
mod usage;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use slotwise_core::{Effect, Event, Eviction, JobId, JobState, Policies, Scheduler, State, Time};
use slotwise_engines::local::keeper::News;
use slotwise_engines::now;
pub(crate) use submit::Intake;

use crate::problem::{Problem, Result};
use crate::shared::{Active, Reply, Shared, Snapshot, answer};
use crate::store::{Change, Ids, Store};
use crate::wire::{Acted, Action, Announcement, Drain, Report, Shrunk, Submitted, Swap};
use actions::DRAINED;
use cycle::Pace;
use gangs::Gangs;
use jobs::Known;
use keeper::Keeper;
use rights::Claims;

/// The most messages in one turn, so that a flood of them cannot keep cycles from running.
const BATCH_MAX: usize = 1024;
const WRITE_RETRY: Duration = Duration::from_secs(1);

/// Everything that can reach the daemon.
pub(crate) enum Message {
    Submit(Box<Intake>, Reply<Submitted>),
    Act(Action, Ids, Reply<Acted>),
    /// The job returns the nodes with these names.
    Shrink(JobId, Vec<String>, Reply<Shrunk>),
    Report(JobId, Report, Reply<Acted>),
    /// With no drain the node is resumed.
    Drain(String, Option<Drain>, Reply<()>),
    DrainQueue(String, Reply<()>),
    ResumeQueue(String, Reply<()>),
    Keeper(News),
    /// Puts other policies in office, or with none only records that a swap was refused.
    Swap(Swap, Option<Box<(Arc<Active>, Policies)>>, Reply<()>),
    Snapshot(Reply<Snapshot>),
    Stop,
}

/// Tells a client whether its change has reached the disk.
type Acknowledgement = Box<dyn FnOnce(Result<()>) + Send>;

pub(crate) struct Daemon {
    shared: Arc<Shared>,
    store: Store,
    scheduler: Scheduler,
    active: Arc<Active>,
    policies: Policies,
    /// Has exactly the jobs that the core has.
    known: HashMap<JobId, Known>,
    jobs_by_uid: HashMap<u32, u64>,
    last_id: u64,
    claims: Claims,
    gangs: Gangs,
    drains: BTreeMap<String, Vec<Drain>>,
    keeper: Keeper,
    pace: Pace,
    unwritten: Vec<Change>,
    acknowledgements: Vec<Acknowledgement>,
}

impl Daemon {
    /// Takes up the state where the last daemon left it.
    pub(crate) fn restore(shared: Arc<Shared>, store: Store, policies: Policies) -> Result<Self> {
        let active = shared.active();
        let state = State::new(
            Arc::clone(&active.cluster),
            store.origin()?,
            active.generation.config.guard.0,
        );
        let mut daemon = Self {
            scheduler: Scheduler::new(state),
            known: HashMap::new(),
            jobs_by_uid: HashMap::new(),
            last_id: store.last_id()?,
            claims: Claims::default(),
            gangs: Gangs::default(),
            drains: store.drains()?,
            keeper: Keeper::default(),
            pace: Pace::new(),
            unwritten: Vec::new(),
            acknowledgements: Vec::new(),
            shared,
            store,
            active,
            policies,
        };
        daemon.take_up(daemon.store.live_jobs()?)?;
        daemon.restore_reports()?;
        daemon.apply(Event::Recall(daemon.store.notes()?));
        daemon.restore_usage()?;
        for (queue, cause) in daemon.store.paused_queues()? {
            daemon.apply(Event::PauseQueue(queue, cause.into()));
        }
        daemon.set_outages();
        daemon.warn_of_quotas();
        daemon.publish_counts();
        Ok(daemon)
    }

    pub(crate) fn run(mut self, messages: &Receiver<Message>) {
        loop {
            // With changes unwritten no cycle runs, so that nothing piles up behind a full disk.
            let rest = if self.unwritten.is_empty() {
                self.pace.rest().filter(|_| self.keeper.is_connected())
            } else {
                Some(WRITE_RETRY)
            };
            let first = match messages.recv_timeout(rest.unwrap_or(Duration::MAX)) {
                Err(RecvTimeoutError::Disconnected) => return,
                received => received.ok(),
            };
            let (was_blocked, mut submissions, mut is_stopping) =
                (!self.unwritten.is_empty(), Vec::new(), false);
            for message in first.into_iter().chain(messages.try_iter().take(BATCH_MAX)) {
                match message {
                    Message::Submit(intake, reply) => submissions.push((*intake, reply)),
                    Message::Act(action, ids, reply) => {
                        self.change(reply, |daemon| daemon.act(action, &ids))
                    }
                    Message::Drain(node, drain, reply) => {
                        self.change(reply, |daemon| daemon.drain(node, drain))
                    }
                    Message::Shrink(job, nodes, reply) => {
                        self.change(reply, |daemon| daemon.shrink(job, &nodes))
                    }
                    Message::Report(job, report, reply) => {
                        self.change(reply, |daemon| daemon.on_report(job, report))
                    }
                    Message::DrainQueue(queue, reply) => {
                        self.change(reply, |daemon| daemon.drain_queue(queue))
                    }
                    Message::ResumeQueue(queue, reply) => {
                        self.change(reply, |daemon| daemon.resume_queue(queue))
                    }
                    Message::Keeper(News::Connected(link)) => self.on_connected(link),
                    Message::Keeper(News::Exited(exit)) => self.on_exit(exit),
                    Message::Swap(swap, office, reply) => {
                        answer(reply, self.swap(&swap, office.map(|office| *office)))
                    }
                    Message::Snapshot(reply) => answer(reply, Ok(self.snapshot())),
                    Message::Stop => is_stopping = true,
                }
            }
            self.submit_all(submissions);
            // A client need not wait for a policy to hear that its change is safe.
            if was_blocked || !self.acknowledgements.is_empty() || is_stopping {
                self.write();
            }
            if is_stopping {
                return;
            }
            if self.shared.status().unwritten.is_none() {
                self.cycle_if_due();
                self.write();
            }
        }
    }

    /// Applies an event that the daemon itself has made sure of.
    fn apply(&mut self, event: Event) {
        self.scheduler.apply(event).expect("the daemon's own events are valid");
    }

    fn change<T: Send + 'static>(
        &mut self,
        reply: Reply<T>,
        change: impl FnOnce(&mut Self) -> Result<T>,
    ) {
        match change(self) {
            Err(problem) => answer(reply, Err(problem)),
            Ok(value) => {
                self.pace.hasten();
                self.acknowledgements
                    .push(Box::new(|written| answer(reply, written.map(|()| value))));
            }
        }
    }

    fn snapshot(&self) -> Snapshot {
        Snapshot {
            state: Arc::clone(self.scheduler.state()),
            active: Arc::clone(&self.active),
            version: *self.shared.version.borrow(),
        }
    }

    /// Turns the core's effects into changes to write. A job that ends now, ends `at` with `problem`.
    fn absorb_effects(&mut self, at: Time, mut problem: Option<String>) {
        for effect in self.effects_with_releases(at) {
            let current = |job| {
                self.scheduler.state().job(job).expect("jobs are forgotten only once written")
            };
            self.unwritten.push(match effect {
                Effect::Start(job, booking) => {
                    Change::Started { job, attempts: current(job).attempts, booking }
                }
                Effect::Stop(job) => Change::Stopping(job),
                Effect::Reserved(job, booking) => Change::Reserved { job, booking },
                Effect::Evict { job, by, grace } => Change::Evicting {
                    job,
                    eviction: Eviction { by, until: at + Time::from(grace) },
                },
                Effect::Ended { job, ending, reason } => Change::Ended {
                    job,
                    ending,
                    at,
                    reason: reason.map(|reason| reason.to_string()).or(problem.take()),
                },
                Effect::Queued(job) => Change::Queued {
                    job,
                    state: current(job).state.name(),
                    evictions: current(job).evictions,
                },
                Effect::Marked(job, mark) => Change::Marked(job, mark),
                Effect::Sized(group) => match self.scheduler.state().sizing(group) {
                    Some(sizing) => Change::Sized(group, sizing.clone()),
                    None => continue,
                },
                Effect::Noted(note) => Change::Noted(note),
                Effect::Charged(charge) => Change::Charged(charge),
                Effect::Shrunk(job, units) => Change::Shrunk { job, units },
                Effect::Reported { job, process } => self.reported(job, process),
                Effect::WakeAt(time) => {
                    self.pace.wake_at(time);
                    continue;
                }
            });
        }
    }

    /// Writes what has changed, and then acts on it.
    fn write(&mut self) {
        let began = Instant::now();
        let written = match self.unwritten.is_empty() {
            true => Ok(()),
            false => self.store.transact(|store| {
                self.unwritten.iter().try_for_each(|change| store.record(change))
            }),
        };
        let problem = written.err().map(Problem::unwritten);
        let was_blocked = std::mem::replace(
            &mut self.shared.status().unwritten,
            problem.as_ref().map(|problem| problem.message.clone()),
        )
        .is_some();
        if let Some(problem) = problem {
            self.stop_unrecorded();
            if !was_blocked {
                tracing::error!("{problem}; nothing starts until then");
            }
            let problem = Problem {
                message: format!(
                    "{problem}. The change is made, but a restart before then would undo it"
                ),
                ..problem
            };
            return self
                .acknowledgements
                .drain(..)
                .for_each(|acknowledge| acknowledge(Err(problem.clone())));
        }
        let changes = std::mem::take(&mut self.unwritten);
        self.instruct_keeper(&changes);
        if !changes.is_empty() {
            tracing::debug!("wrote {} changes in {:?}", changes.len(), began.elapsed());
            changes.iter().for_each(|change| self.on_written(change));
            self.publish_counts();
        }
        self.acknowledgements.drain(..).for_each(|acknowledge| acknowledge(Ok(())));
    }

    fn on_written(&mut self, change: &Change) {
        let (job, state) = match *change {
            Change::Queued { job, state, .. } => (job, state),
            Change::Started { job, .. } => (job, "running"),
            Change::Reserved { job, .. } => (job, "reserved"),
            Change::Ended { job, ending, at, .. } => {
                self.log_summary(job, ending.outcome, at);
                self.log_gang_summary(job, at);
                *self.shared.status().counters.ended.entry(ending.outcome.name()).or_default() += 1;
                self.archive(job);
                (job, ending.outcome.name())
            }
            Change::Stopping(_)
            | Change::Evicting { .. }
            | Change::Probe
            | Change::Marked(..)
            | Change::Sized(..)
            | Change::Noted(_)
            | Change::Charged(_)
            | Change::Shrunk { .. }
            | Change::Reported { .. }
            | Change::Drained { .. }
            | Change::Paused { .. } => return,
        };
        tracing::debug!("job {job} is {state}");
        self.shared.announce(Announcement::Job {
            id: job.0,
            state: state.into(),
            generation: self.active.generation.number,
        });
    }

    fn publish_counts(&self) {
        let (state, mut status) = (self.scheduler.state(), self.shared.status());
        let reserved =
            state.booked().filter(|job| matches!(job.state, JobState::Reserved(_))).count();
        (status.counters.queued, status.counters.running) =
            (state.queued().len() + reserved, state.booked().len() - reserved);
        status.paused =
            state.paused_queues().map(|(queue, cause)| (queue.into(), cause.into())).collect();
        drop(status);
        self.shared.advance();
    }

    /// All policies change at once, since no cycle is under way.
    fn swap(&mut self, swap: &Swap, office: Option<(Arc<Active>, Policies)>) -> Result<()> {
        let record = |store: &Store| {
            office.iter().try_for_each(|(active, _)| store.add_generation(&active.generation))?;
            store.add_swap(swap)
        };
        self.store.transact(record).map_err(Problem::unwritten)?;
        let Some((active, policies)) = office else { return Ok(()) };
        let (old, new) = (&self.active.generation.config, &active.generation.config);
        if (&old.cluster, old.guard) != (&new.cluster, new.guard) {
            self.apply(Event::Reshape(Arc::clone(&active.cluster), new.guard.0));
        }
        let has_new_quotas = self.active.generation.config.quotas != new.quotas;
        (self.active, self.policies) = (Arc::clone(&active), policies);
        if has_new_quotas {
            self.warn_of_quotas();
        }
        self.set_outages();
        self.apply(active.generation.config.accounting.event());
        self.apply(Event::Rejudge);
        let by_faults =
            self.scheduler.state().paused_queues().filter(|&(_, cause)| cause != DRAINED);
        let paused: Vec<String> = by_faults.map(|(queue, _)| queue.into()).collect();
        paused.into_iter().try_for_each(|queue| self.resume_queue(queue))?;
        let mut status = self.shared.status();
        (status.active, status.last_error, status.shadow) = (active, None, None);
        status.set_aside.clear();
        drop(status);
        self.publish_counts();
        self.pace.hasten();
        Ok(())
    }

    fn warn_of_quotas(&self) {
        self.active.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    }

    fn absorb_effects_now(&mut self) {
        self.absorb_effects(now(), None);
    }
}
