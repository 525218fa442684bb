//! Kubernetes, as one more scheduler beside the others of a cluster.

mod api;
mod calls;
mod constraints;
mod election;
mod error;
mod mirror;
mod objects;
mod pod;
mod quantities;
mod resize;
mod rights;
mod session;
mod storage;
mod watches;
mod workload;

use std::path::Path;
use std::time::Duration;

use calls::Calls;
use election::{Election, Standing, Term};
use error::Error;
use futures_util::StreamExt;
use session::Session;
use slotwise_formats::engine::Kubernetes;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep, sleep_until};

use super::run_table::{Hear, RunTable};
use super::{EngineCommand, News, pause_after};

/// A round looks at every pod, so in a burst rounds take a fifth of the time at most.
const REST_FACTOR: u32 = 4;
const REST_MIN: Duration = Duration::from_millis(20);
/// For deadlines, and for calls that are to be made again.
const TICK: Duration = Duration::from_secs(1);
/// How long a listing may stall.
const LIST_PATIENCE: Duration = Duration::from_secs(60);
/// A session that fails after this long is begun again at once, as when its version has expired.
const SETTLED: Duration = Duration::from_secs(5);
/// How long a daemon that stops waits for its Lease to be given up.
const FAREWELL: Duration = Duration::from_secs(3);

#[derive(Default)]
struct Progress {
    /// Whether a binding is on its way, or was accepted.
    is_binding: bool,
}

/// The way to the engine's thread, which gives up the Lease and ends when this is dropped.
pub(super) struct Handle {
    commands: UnboundedSender<Vec<EngineCommand>>,
    stop: Option<oneshot::Sender<()>>,
    stopped: std::sync::mpsc::Receiver<()>,
}

impl Handle {
    pub(super) fn start(
        settings: Kubernetes,
        folder: &Path,
        thread: std::thread::Builder,
        hear: Hear,
    ) -> std::io::Result<Self> {
        let (identity, (to, commands)) = (election::identity(folder)?, unbounded_channel());
        let ((stop, stopping), (done, stopped)) = (oneshot::channel(), std::sync::mpsc::channel());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        thread.spawn(move || {
            runtime.block_on(async {
                let mut election = Election::new(&settings, &identity);
                let (standing, run_table) = (election.standing(), RunTable::new(hear));
                let (settings, identity) = (&settings, identity.as_str());
                let replica =
                    Replica { settings, identity, standing, run_table, commands, fenced: None };
                tokio::select! {
                    never = election.campaign() => match never {},
                    () = replica.drive() => {}
                    _ = stopping => {}
                }
                let _it_then_runs_out = election.resign().await;
            });
            let _nobody_waits = done.send(());
        })?;
        Ok(Self { commands: to, stop: Some(stop), stopped })
    }

    pub(super) fn send(&self, commands: Vec<EngineCommand>) {
        let _stopped = self.commands.send(commands);
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.stop = None;
        let _it_then_runs_out = self.stopped.recv_timeout(FAREWELL);
    }
}

struct Replica<'a> {
    settings: &'a Kubernetes,
    identity: &'a str,
    standing: watch::Receiver<Standing>,
    run_table: RunTable<Progress>,
    commands: UnboundedReceiver<Vec<EngineCommand>>,
    /// The last term in which the earlier leader's bindings were fenced off.
    fenced: Option<Term>,
}

impl Replica<'_> {
    async fn drive(mut self) {
        let mut failures = 0;
        while let Some(term) = self.await_lead().await {
            let mut listed_at = None;
            let Err(cause) = self.follow(term, &mut listed_at).await else { return };
            if listed_at.is_some_and(|at| at.elapsed() > SETTLED) {
                tracing::debug!("listing pods and nodes again: {cause}");
                failures = 0;
            } else if !matches!(cause, Error::Lapsed) {
                self.run_table.report_unreachable(&cause);
                sleep(pause_after(failures)).await;
                failures += 1;
            }
        }
    }

    /// Tells the daemon how things stand for as long as this replica may not act.
    async fn await_lead(&mut self) -> Option<Term> {
        loop {
            let standing = self.standing.borrow_and_update().clone();
            if let Some(term) = standing.term() {
                return Some(term);
            }
            match standing {
                Standing::Unasked | Standing::Alone(_) => {}
                Standing::Unknown(it) => self.run_table.report_unreachable(&Error::Election(it)),
                Standing::Leader(..) => self.run_table.report_unreachable(&Error::Lapsed),
                Standing::Standby(leader) => self.run_table.report_break(News::Standby(leader)),
            }
            self.standing.changed().await.ok()?;
        }
    }

    /// Lists, and then works until the daemon has gone or something fails.
    async fn follow(&mut self, term: Term, listed_at: &mut Option<Instant>) -> Result<(), Error> {
        let client = api::connect(self.settings).await?;
        let mut events = watches::all(&client);
        let calls = Calls::new(client, self.standing.clone(), term);
        let mut session = Session::new(calls, self.settings, &mut self.run_table);

        while !session.has_listed() {
            let next = tokio::time::timeout(LIST_PATIENCE, events.next()).await;
            session.see(next.map_err(|_| Error::ListingTimedOut)?.ok_or(Error::WatchEnded)??);
        }
        if term.follows_silence && self.fenced != Some(term) {
            session.begin_fence(self.identity);
        }
        let (mut due, mut rested) = (*listed_at.insert(Instant::now()), Instant::now());
        loop {
            tokio::select! {
                seen = events.next() => session.see(seen.ok_or(Error::WatchEnded)??),
                Some(answer) = session.calls.next_answer() => session.on_answer(answer?)?,
                given = self.commands.recv() => match given {
                    Some(given) => session.run_table.take(given),
                    None => return Ok(()),
                },
                () = sleep_until(due) => {
                    let began = Instant::now();
                    session.calls.check_term()?;
                    if session.advance_fence() {
                        self.fenced = Some(term);
                        session.round();
                    }
                    rested = Instant::now() + REST_MIN.max(began.elapsed() * REST_FACTOR);
                    due = rested.max(began + TICK);
                    continue;
                }
            }
            due = rested;
        }
    }
}
