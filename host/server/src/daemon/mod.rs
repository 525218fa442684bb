//! The thread that owns the core.
//!
//! Each turn handles the messages that have come, runs a cycle if one is due, and writes all that
//! changed in one transaction. Only then does it tell anyone: a client, or the keeper.

mod actions;
mod admit;
mod adoption;
mod cycle;
mod drains;
mod elastic;
mod engine;
mod errands;
mod gangs;
mod jobs;
mod keeper;
mod office;
mod rights;
#[cfg(test)]
mod simulation;
mod submit;
mod tasks;
mod usage;
mod write;

use std::collections::{BTreeMap, HashMap};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use slotwise_core::{Event, JobId, Policies, Scheduler, State};
use slotwise_engines::external;
use slotwise_engines::local::keeper::News;
pub(crate) use submit::Intake;

use crate::clock::JumpDetector;
use crate::problem::Result;
use crate::shared::{Active, Reply, Shared, Snapshot, answer};
use crate::store::{Change, Ids, Store};
use crate::wire::{Acted, Action, Drain, Report, Shrunk, Submitted, Swap};
use adoption::Adoptions;
use cycle::Pace;
use engine::Outside;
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
    /// The thread of an engine has started.
    Linked(external::Link),
    Engine(external::News),
    /// There is a new one.
    Forecast,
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
    outside: Outside,
    adoptions: Adoptions,
    /// Whether the keeper or the engine has yet to be told of the jobs that run already.
    is_behind: bool,
    pace: Pace,
    jumps: JumpDetector,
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
            outside: Outside::new(store.inventory()?),
            adoptions: Adoptions::default(),
            is_behind: false,
            pace: Pace::new(),
            jumps: JumpDetector::new(&*shared.clock),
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
                self.pace.rest(self.shared.clock.time_of_day()).filter(|_| self.can_start())
            } else {
                Some(WRITE_RETRY)
            };
            let first = match messages.recv_timeout(rest.unwrap_or(Duration::MAX)) {
                Err(RecvTimeoutError::Disconnected) => return,
                received => received.ok(),
            };
            if self.turn(first.into_iter().chain(messages.try_iter().take(BATCH_MAX))).is_break() {
                let _the_next_start_reads_the_log = self.store.consolidate();
                return;
            }
        }
    }

    fn turn(&mut self, messages: impl IntoIterator<Item = Message>) -> ControlFlow<()> {
        let (was_blocked, mut submissions, mut is_stopping) =
            (!self.unwritten.is_empty(), Vec::new(), false);
        self.follow_the_clock();
        for message in messages {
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
                Message::Keeper(News::Exited(exit)) => {
                    self.keeper.heard.push(exit.attempt);
                    self.on_exit(exit);
                }
                Message::Linked(link) => self.on_linked(link),
                Message::Engine(news) => self.on_news(news),
                Message::Forecast => self.explain_to_applicants(),
                Message::Swap(swap, office, reply) => {
                    answer(reply, self.swap(&swap, office.map(|office| *office)))
                }
                Message::Snapshot(reply) => answer(reply, Ok(self.snapshot())),
                Message::Stop => is_stopping = true,
            }
        }
        self.read_survey();
        self.submit_all(submissions);
        // A client need not wait for a policy to hear that its change is safe.
        if was_blocked || !self.acknowledgements.is_empty() || is_stopping {
            self.write();
        }
        if is_stopping {
            return ControlFlow::Break(());
        }
        if self.shared.status().unwritten.is_none() {
            self.cycle_if_due();
            self.write();
        }
        ControlFlow::Continue(())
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
}
