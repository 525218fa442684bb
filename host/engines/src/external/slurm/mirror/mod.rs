//! The driver of `watch` and `order`, in which Slurm starts the jobs and slotwise mirrors them.
//!
//! It takes no command to start, stop or dismiss a job. In `watch` it also [gives up](renounce_writing)
//! every command but the queries before it runs any.

mod history;
mod holdings;
mod jobs;
mod placed;

use std::ops::ControlFlow;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use history::History;
use holdings::Hardware;
use jobs::Builder;
use placed::Placed;
use slotwise_core::Time;
use slotwise_formats::engine::{Mode, Slurm};

use super::commands::renounce_writing;
use super::error::Error;
use super::gate_check;
use super::listing::{Listing, Pairs, Reader};
use super::order::Writer;
use super::precedence::standings;
use super::progress::Progress;
use super::rules::Rules;
use crate::external::run_table::{Hear, RunTable};
use crate::external::{ClusterSnapshot, EngineCommand, Mirror, News, pause_after};

type Batches = Receiver<Vec<EngineCommand>>;

struct Driver {
    settings: Slurm,
    /// Has the runs that mode `place` has left.
    run_table: RunTable<Progress>,
    placed: Placed,
    history: History,
    /// It writes nothing without a ranking, and in `watch` it gets none.
    order: Writer,
}

pub fn drive(settings: Slurm, origin: Time, batches: &Batches, hear: Hear) {
    if settings.mode() == Mode::Watch {
        renounce_writing();
    }
    let poll = Duration::from_secs(settings.poll.0.max(1).into());
    let (placed, history) = (Placed::new(origin), History::default());
    let mut driver = Driver {
        settings,
        run_table: RunTable::new(hear),
        placed,
        history,
        order: Writer::default(),
    };
    while !driver.run_table.is_caught_up {
        let Ok(batch) = batches.recv() else { return };
        driver.take(batch);
    }
    let (mut reader, mut failures) = (Reader::default(), 0);
    loop {
        let listing = reader.look();
        // A look may take seconds, in which an admin may have stopped the updates.
        batches.try_iter().for_each(|batch| driver.take(batch));
        let rest = match listing.and_then(|listing| driver.report(listing)) {
            Ok(()) => {
                failures = 0;
                poll
            }
            Err(cause) => {
                driver.run_table.report_unreachable(&cause);
                failures += 1;
                pause_after(failures - 1)
            }
        };
        if driver.wait(batches, rest.max(reader.rest() + driver.order.rest())).is_break() {
            return;
        }
    }
}

impl Driver {
    /// It breaks once the daemon has gone.
    fn wait(&mut self, batches: &Batches, rest: Duration) -> ControlFlow<()> {
        let due = Instant::now() + rest;
        while let Some(left) = due.checked_duration_since(Instant::now()) {
            match batches.recv_timeout(left) {
                Err(RecvTimeoutError::Disconnected) => return ControlFlow::Break(()),
                Err(RecvTimeoutError::Timeout) => break,
                Ok(batch) => self.take(batch),
            }
        }
        ControlFlow::Continue(())
    }

    fn take(&mut self, batch: Vec<EngineCommand>) {
        for command in batch {
            match command {
                EngineCommand::Run(_) | EngineCommand::CaughtUp => {
                    self.run_table.take(vec![command])
                }
                EngineCommand::MirrorSince(time) => self.history.want_since(time),
                EngineCommand::Rank(ranking) => self.order.rank(ranking),
                EngineCommand::Stop(_)
                | EngineCommand::Evict(..)
                | EngineCommand::Dismiss(_)
                | EngineCommand::Explain(..) => {}
            }
        }
    }

    fn report(&mut self, listing: &Listing) -> Result<(), Error> {
        let now = crate::now();
        let (rules, hardware) = (Rules::of(listing, now)?, Hardware::of(listing));
        // The daemon hears of these first, since other jobs may have their units already.
        let followed = self.placed.follow(&mut self.run_table, listing, &self.settings, now);
        self.history.catch_up(&listing.config, self.placed.prefix(), now);
        let mut mirror =
            Builder::new(&self.settings, (&rules, &hardware), listing.jobs.values(), now);
        for job in listing.jobs.values() {
            if !followed.contains(&job.job_id) && !self.placed.has_ended(job) {
                mirror.add(job);
            }
        }
        for job in self.history.jobs() {
            mirror.add_past(job);
        }
        let warnings = [
            gate_warning(&self.settings, listing),
            privacy_warning(&listing.config),
            self.history.problem(),
        ];
        let snapshot = ClusterSnapshot {
            nodes: holdings::nodes(listing, &rules, &hardware),
            mirror: Some(Mirror {
                standings: standings(listing),
                ..mirror.finish(warnings.into_iter().flatten().collect())
            }),
            ..ClusterSnapshot::default()
        };
        self.run_table.report(snapshot, Vec::new());
        if let Some(report) = self.order.follow(listing, now) {
            self.run_table.tell(News::Ordered(report));
        }
        Ok(())
    }
}

/// Only mode `place` takes jobs out of a gate that is closed.
fn gate_warning(settings: &Slurm, listing: &Listing) -> Option<String> {
    let is_closed = |gate: &&String| {
        matches!(gate_check::state_of(gate, listing), Ok(Some("DOWN" | "INACTIVE")))
    };
    let gate = settings.gates.keys().find(is_closed)?;
    Some(format!(
        "the gate `{gate}` is closed, so none of its jobs starts in mode `{}`; open it with `scontrol update PartitionName={gate} State=UP`",
        settings.mode().name()
    ))
}

/// Slurm does not say what it hides, nor whether its caller is an operator, who sees everything.
fn privacy_warning(config: &Pairs) -> Option<String> {
    let private = config.text("PrivateData").unwrap_or_default().split(',');
    let is_mirrored = |it: &&str| ["jobs", "nodes", "partitions", "reservations"].contains(it);
    let private = Vec::from_iter(private.filter(is_mirrored)).join(",");
    (!private.is_empty()).then(|| {
        format!(
            "Slurm has PrivateData={private}. Unless the daemon's user is an operator of Slurm, the mirror lacks what that hides; and all that it has shows to everyone who can reach the daemon"
        )
    })
}
