//! The thread that drives the controller.
//!
//! Each turn handles the messages that have come and runs a cycle if one is due. Whatever changes is
//! written before anyone is told of it: a client, or an executor.

mod adoption;
mod allowances;
mod backlog;
mod backup;
mod captures;
mod cycle;
mod drains;
mod endings;
mod engine;
mod executors;
mod group_lookup;
mod host;
mod keeper;
mod mirror;
mod notices;
mod outside;
mod pace;
mod prune;
mod refilter;
mod replicas;
mod requests;
mod rights;
mod setbacks;
#[cfg(test)]
mod simulation;
mod submit;
mod summary;
mod swap;
mod update;
mod weight;
mod write;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use slotwise_controller::{Action, Controller, Exit};
use slotwise_core::{Policies, State};

use crate::active::Active;
use crate::clock::JumpDetector;
use crate::message::{Message, Snapshot};
use crate::problem::Result;
use crate::reply::{Reply, answer};
use crate::shared::Shared;
use crate::store::{Change, Store};
use crate::trouble::Trouble;
use adoption::Adoptions;
use allowances::Allowances;
use backlog::{Backlog, Errand, Work};
use captures::Captures;
use drains::Drains;
use executors::Executors;
use group_lookup::GroupLookup;
use host::DaemonHost;
use mirror::{Currency, MirroredJobs};
use notices::Notices;
use outside::Outside;
use pace::Pace;
use rights::NameHolders;
use setbacks::Setbacks;
use write::Unwritten;

/// The most messages in one turn, so that a flood of them cannot keep cycles from running.
const BATCH_MAX: usize = 1024;
const WRITE_RETRY: Duration = Duration::from_secs(1);

pub(crate) struct Daemon {
    shared: Arc<Shared>,
    store: Store,
    controller: Controller,
    active: Arc<Active>,
    last_id: u64,
    holders: NameHolders,
    allowances: Allowances,
    drains: Drains,
    executors: Executors,
    outside: Outside,
    adoptions: Adoptions,
    mirrored: MirroredJobs,
    setbacks: Setbacks,
    currency: Currency,
    group_lookup: GroupLookup,
    /// Submissions, retries and updates. The other actions have their own, so no `cancel` waits for those.
    admissions: Backlog,
    actions: Backlog,
    notices: Notices,
    pace: Pace,
    captures: Captures,
    jumps: JumpDetector,
    unwritten: Unwritten,
}

impl Daemon {
    /// Takes up the state where the last daemon left it.
    pub(crate) fn restore(shared: Arc<Shared>, store: Store, policies: Policies) -> Result<Self> {
        let (active, now) = (shared.active(), shared.now());
        let config = &active.generation.config;
        let state = State::new(Arc::clone(&active.cluster), store.origin()?, config.guard.0);
        shared.attention.attach(policies.interrupt.clone());
        let mut controller = Controller::new(state, policies, active.site());
        controller.set_accounting(&config.accounting, &config.accounts);
        controller.set_zone(active.rulebook.zone_here());
        let mut daemon = Self {
            controller,
            last_id: store.last_id()?,
            holders: NameHolders::default(),
            allowances: Allowances::default(),
            drains: Drains::new(store.drains()?),
            executors: Executors::default(),
            outside: Outside::new(store.inventory()?),
            adoptions: Adoptions::default(),
            mirrored: MirroredJobs::default(),
            setbacks: Setbacks::default(),
            currency: Currency::default(),
            group_lookup: GroupLookup::default(),
            admissions: Backlog::default(),
            actions: Backlog::default(),
            notices: Notices::default(),
            pace: Pace::new(),
            captures: Captures::default(),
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
        if daemon.store.is_backup()? {
            daemon.take_up_backup()?;
        }
        daemon.log_warnings();
        daemon.publish_counts();
        Ok(daemon)
    }

    fn controller_and_host(&mut self) -> (&mut Controller, DaemonHost<'_>) {
        let Self { controller, store, active, holders, allowances, outside, shared, .. } = self;
        let (inventory, groups) = (outside.inventory(), &shared.groups);
        (controller, DaemonHost { store, active, holders, allowances, inventory, groups })
    }

    pub(crate) fn run(mut self, messages: &Receiver<Message>) {
        loop {
            // With changes unwritten no cycle runs, so that nothing piles up behind a full disk.
            let rest =
                if self.unwritten.is_empty() { self.until_cycle() } else { Some(WRITE_RETRY) };
            let now = self.shared.clock.elapsed();
            let rests = [rest, self.admissions.rest(now), self.actions.rest(now)];
            let rest = rests.into_iter().flatten().min();
            let mut batch = match messages.recv_timeout(rest.unwrap_or(Duration::MAX)) {
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => Vec::new(),
                Ok(first) => vec![first],
            };
            let was_interrupted = self.shared.attention.begin_turn(self.shared.clock.elapsed());
            batch.extend(messages.try_iter().take(BATCH_MAX));
            // What was urgent may still be behind the others.
            if was_interrupted && batch.len() >= BATCH_MAX {
                self.shared.attention.interrupt();
            }
            let flow = self.turn(batch);
            self.shared.attention.end_turn();
            if flow.is_break() {
                let _the_next_start_reads_the_log = self.store.consolidate();
                return;
            }
        }
    }

    fn turn(&mut self, messages: impl IntoIterator<Item = Message>) -> ControlFlow<()> {
        let (was_blocked, mut is_stopping) = (!self.unwritten.is_empty(), false);
        self.follow_the_clock();
        for message in messages {
            is_stopping |= self.take(message).is_break();
        }
        self.work_on(|daemon| &mut daemon.actions);
        // A client need not wait for a policy to hear that its change is safe.
        if was_blocked || self.unwritten.is_awaited() || is_stopping {
            self.write();
        }
        if is_stopping {
            return ControlFlow::Break(());
        }
        self.read_snapshot();
        self.adopt_looked_up();
        self.admit();
        self.hinder_new_jobs();
        if self.unwritten.is_awaited() {
            self.write();
        }
        if !self.shared.status().troubles.has(Trouble::Store) {
            self.cycle_if_due();
            self.write();
        }
        ControlFlow::Continue(())
    }

    /// Handles a message, or puts it in its backlog.
    fn take(&mut self, message: Message) -> ControlFlow<()> {
        let Some(message) = self.refuse_if_mirroring(message) else {
            return ControlFlow::Continue(());
        };
        match message {
            Message::Submit(intake, reply) => self.admissions.push(Errand::submit(intake, reply)),
            Message::Act(action, ids, uid, reply) => {
                let lane =
                    if action == Action::Retry { &mut self.admissions } else { &mut self.actions };
                lane.push(Errand::act(uid, action, ids, reply));
            }
            Message::ActOnSelection(action, selection, uid, reply) => {
                self.actions.push(Errand::new(uid, Work::ActOnSelection(action, selection, reply)))
            }
            Message::Update(edit, reply) => self.admissions.push(Errand::update(edit, reply)),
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
            Message::SetFact(id, fact, reply) => self.change(reply, |it| it.set_fact(id, fact)),
            Message::UnsetFact(id, reply) => self.change(reply, |it| it.unset_fact(id)),
            Message::Keeper(news) => self.on_keeper_news(news),
            Message::Linked(link) => self.on_linked(link),
            Message::Engine(news) => self.on_news(news),
            Message::LookedUp(owners) => self.group_lookup.on_looked_up(owners),
            Message::Forecast => {
                self.explain_to_external_jobs();
                self.rank_for_slurm();
            }
            Message::StopOrdering(reply) => {
                self.stop_ordering();
                answer(reply, Ok(()));
            }
            Message::Swap(swap, active_policies, reply) => answer(
                reply,
                self.swap(&swap, active_policies.map(|active_policies| *active_policies)),
            ),
            Message::ClearNotes(clearing, reply) => {
                self.change(reply, |daemon| daemon.clear_notes(*clearing))
            }
            Message::Called(call) => self.record(Change::Called(call)),
            Message::Prune(step) => self.prune(step),
            Message::Snapshot(reply) => answer(reply, Ok(self.snapshot())),
            Message::WriteBack(reply) => answer(reply, self.write_back()),
            Message::Stop => return ControlFlow::Break(()),
        }
        ControlFlow::Continue(())
    }

    /// Tells the core what is configured as unavailable, what the engine reports, and the drains.
    fn set_outages(&mut self) {
        let mut outages = self.active.outages.clone();
        outages.extend_from_slice(self.outside.outages());
        outages.extend(self.setbacks.outages(&self.active.cluster));
        outages.extend(self.drains.outages(&self.active.cluster));
        self.controller.set_outages(outages).expect("the outages are of this cluster");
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
