//! The thread that drives the controller.
//!
//! Each turn handles the messages that have come and runs a cycle if one is due. Whatever changes is
//! written before anyone is told of it: a client, or an executor.

mod adoption;
mod cycle;
mod drains;
mod engine;
mod executors;
mod host;
mod requests;
mod rights;
#[cfg(test)]
mod simulation;
mod submit;
mod summary;
mod swap;
mod write;

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use slotwise_controller::{Action, Controller, Exit};
use slotwise_core::{JobId, Policies, State};
use slotwise_engines::external;
use slotwise_engines::local::keeper::News;
pub(crate) use submit::Intake;

use crate::clock::JumpDetector;
use crate::problem::Result;
use crate::shared::{Active, Reply, Shared, Snapshot, answer};
use crate::store::{Ids, Store};
use crate::wire::{Acted, Drain, Report, Shrunk, Submitted, Swap};
use adoption::Adoptions;
use cycle::Pace;
use engine::Outside;
use executors::Executors;
use host::DaemonHost;
use rights::NameHolders;
use write::Unwritten;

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

pub(crate) struct Daemon {
    shared: Arc<Shared>,
    store: Store,
    controller: Controller,
    active: Arc<Active>,
    last_id: u64,
    holders: NameHolders,
    drains: BTreeMap<String, Vec<Drain>>,
    executors: Executors,
    outside: Outside,
    adoptions: Adoptions,
    pace: Pace,
    jumps: JumpDetector,
    unwritten: Unwritten,
}

impl Daemon {
    /// Takes up the state where the last daemon left it.
    pub(crate) fn restore(shared: Arc<Shared>, store: Store, policies: Policies) -> Result<Self> {
        let (active, now) = (shared.active(), shared.now());
        let config = &active.generation.config;
        let state = State::new(Arc::clone(&active.cluster), store.origin()?, config.guard.0);
        let mut controller = Controller::new(state, policies, active.site());
        controller.set_instance_property(&config.accounting.instance_property);
        let mut daemon = Self {
            controller,
            last_id: store.last_id()?,
            holders: NameHolders::default(),
            drains: store.drains()?,
            executors: Executors::default(),
            outside: Outside::new(store.inventory()?),
            adoptions: Adoptions::default(),
            pace: Pace::new(),
            jumps: JumpDetector::new(&*shared.clock),
            unwritten: Unwritten::default(),
            shared,
            store,
            active,
        };
        let (controller, host) = daemon.controller_and_host();
        let snapshot = host.stored_snapshot(controller.state(), now)?;
        let jobs = Vec::from_iter(snapshot.jobs.iter().map(|job| job.id));
        controller.restore(snapshot)?;
        for job in jobs {
            daemon.track(job);
        }
        daemon.set_outages();
        daemon.warn_of_quotas();
        daemon.publish_counts();
        Ok(daemon)
    }

    fn controller_and_host(&mut self) -> (&mut Controller, DaemonHost<'_>) {
        let Self { controller, store, active, holders, outside, .. } = self;
        (controller, DaemonHost { store, active, holders, inventory: &outside.inventory })
    }

    pub(crate) fn run(mut self, messages: &Receiver<Message>) {
        loop {
            // With changes unwritten no cycle runs, so that nothing piles up behind a full disk.
            let rest =
                if self.unwritten.is_empty() { self.until_cycle() } else { Some(WRITE_RETRY) };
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
                    self.change(reply, |daemon| Ok(daemon.controller.resume_queue(queue)?))
                }
                Message::Keeper(News::Connected(link)) => {
                    self.executors.link_keeper(link);
                    // It must catch up before it hears of anything new, or it would take that for lost.
                    self.write();
                }
                Message::Keeper(News::Exited(exit)) => {
                    self.executors.acknowledge_exit(exit.attempt);
                    self.on_exit(&exit);
                }
                Message::Linked(link) => self.on_linked(link),
                Message::Engine(news) => self.on_news(news),
                Message::Forecast => self.explain_to_external_jobs(),
                Message::Swap(swap, active_policies, reply) => answer(
                    reply,
                    self.swap(&swap, active_policies.map(|active_policies| *active_policies)),
                ),
                Message::Snapshot(reply) => answer(reply, Ok(self.snapshot())),
                Message::Stop => is_stopping = true,
            }
        }
        self.read_snapshot();
        self.submit_all(submissions);
        // A client need not wait for a policy to hear that its change is safe.
        if was_blocked || self.unwritten.is_awaited() || is_stopping {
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

    fn on_exit(&mut self, exit: &Exit) {
        if self.controller.on_exit(exit, self.shared.now()) {
            self.pace.hasten();
        }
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
                self.unwritten
                    .await_with(Box::new(|written| answer(reply, written.map(|()| value))));
            }
        }
    }

    fn snapshot(&self) -> Snapshot {
        Snapshot {
            state: Arc::clone(self.controller.state()),
            active: Arc::clone(&self.active),
            version: *self.shared.version.borrow(),
        }
    }
}
