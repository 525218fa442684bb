//! Kubernetes, as one more scheduler beside the others of a cluster.

mod api;
mod constraints;
mod error;
mod mirror;
mod objects;
mod pod;
mod quantities;
mod session;

use std::time::Duration;

use error::Error;
use futures_util::StreamExt;
use session::Session;
use slotwise_formats::engine::Kubernetes;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep, sleep_until};

use super::run_table::{Hear, RunTable};
use super::{EngineCommand, pause_after};

/// A round looks at every pod, so in a burst rounds take a fifth of the time at most.
const REST_FACTOR: u32 = 4;
const REST_MIN: Duration = Duration::from_millis(20);
/// For deadlines, and for calls that are to be made again.
const TICK: Duration = Duration::from_secs(1);
/// How long a listing may stall.
const LIST_PATIENCE: Duration = Duration::from_secs(60);
/// A session that fails after this long is begun again at once, as when its version has expired.
const SETTLED: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Progress {
    /// Whether a binding is on its way, or was accepted.
    is_binding: bool,
}

pub(super) async fn drive(
    settings: Kubernetes,
    mut commands: UnboundedReceiver<Vec<EngineCommand>>,
    hear: Hear,
) {
    let (mut run_table, mut failures) = (RunTable::new(hear), 0);
    loop {
        let mut listed_at = None;
        let Err(cause) = follow(&settings, &mut run_table, &mut commands, &mut listed_at).await
        else {
            return;
        };
        if listed_at.is_some_and(|at| at.elapsed() > SETTLED) {
            tracing::debug!("listing pods and nodes again: {cause}");
            failures = 0;
        } else {
            run_table.report_unreachable(&cause);
            sleep(pause_after(failures)).await;
            failures += 1;
        }
    }
}

/// Lists, and then works until the daemon has gone or something fails.
async fn follow(
    settings: &Kubernetes,
    run_table: &mut RunTable<Progress>,
    commands: &mut UnboundedReceiver<Vec<EngineCommand>>,
    listed_at: &mut Option<Instant>,
) -> Result<(), Error> {
    let client = api::connect(settings).await?;
    let mut events = api::watch(&client);
    let mut session = Session::new(client, settings, run_table);

    while !session.has_listed() {
        let next = tokio::time::timeout(LIST_PATIENCE, events.next()).await;
        session.see(next.map_err(|_| Error::ListingTimedOut)?.ok_or(Error::WatchEnded)??);
    }
    let (mut due, mut rested) = (*listed_at.insert(Instant::now()), Instant::now());
    loop {
        tokio::select! {
            seen = events.next() => session.see(seen.ok_or(Error::WatchEnded)??),
            Some(answer) = session.calls.join_next() => session.on_answer(answer?)?,
            given = commands.recv() => match given {
                Some(given) => session.run_table.take(given),
                None => return Ok(()),
            },
            () = sleep_until(due) => {
                let began = Instant::now();
                session.round();
                rested = Instant::now() + REST_MIN.max(began.elapsed() * REST_FACTOR);
                due = rested.max(began + TICK);
                continue;
            }
        }
        due = rested;
    }
}
