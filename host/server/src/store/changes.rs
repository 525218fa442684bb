//! What events change, and how each change is written.

use std::collections::BTreeMap;
use std::sync::Arc;

use rusqlite::{Result, params};
use slotwise_controller::{Admitted, Change as JobChange, JobRecord, Pause};
use slotwise_core::{Booking, JobId, Note, PendingAction};

use super::spec::write_spec;
use super::{Drain, Store, signed, to_json};
use crate::inventory::Inventory;

/// Something that has happened in memory and must reach the disk.
#[derive(Debug)]
pub(crate) enum Change {
    /// The controller made it.
    Job(JobChange),
    Inventoried(Inventory),
    /// The job no longer stands for the external job that it was adopted for.
    Disowned(JobId),
    /// The job stands for one that its engine decides about, and has this idempotency key.
    Mirrored(Box<JobRecord>, String),
    /// The mirrored job has other terms.
    Restated(Arc<Admitted>),
    /// The mirrored job is held for this reason.
    HeldFor(JobId, String),
    /// The call of the site's command with this id has been made, or given up.
    Called(u64),
    /// Changes nothing, and shows whether the disk takes writes again.
    Probe,
    Drained {
        node: String,
        drains: Vec<Drain>,
    },
}

impl Store {
    pub(crate) fn notes(&self) -> Result<Vec<Note>> {
        self.rows("SELECT plugin, key, value FROM notes", [], |row| {
            Ok(Note {
                plugin: row.get("plugin")?,
                key: row.get("key")?,
                value: Some(row.get::<_, Vec<u8>>("value")?.into()),
            })
        })
    }

    pub(crate) fn pauses(&self) -> Result<BTreeMap<String, Pause>> {
        self.rows("SELECT name, cause, is_drained FROM paused_queues", [], |row| {
            let pause = if row.get("is_drained")? { Pause::Drained } else { Pause::Fault };
            Ok((row.get("name")?, pause(row.get("cause")?)))
        })
    }

    pub(crate) fn record(&self, change: &Change) -> Result<()> {
        match change {
            Change::Job(change) => self.record_of_job(change),
            Change::Inventoried(inventory) => self.execute("UPDATE cluster SET inventory = ?", [to_json(inventory)?]),
            Change::Disowned(job) => self.execute("UPDATE submissions SET idempotency_key = NULL WHERE id = ?", [signed(job.0)]),
            Change::Mirrored(job, key) => self.insert(std::slice::from_ref(job), &BTreeMap::new(), Some(key), ""),
            Change::Restated(job) => self.execute("UPDATE submissions SET queue = ?, spec = ? WHERE id = ?", params![job.spec.queue, write_spec(&job.spec)?, signed(job.id.0)]),
            Change::HeldFor(job, reason) => self.execute("UPDATE jobs SET reason = ? WHERE id = ?", params![reason, signed(job.0)]),
            Change::Called(call) => self.remove_end_call(*call),
            Change::Probe => self.execute("REPLACE INTO cluster (rowid, origin, inventory) SELECT rowid, origin, inventory FROM cluster", []),
            Change::Drained { node, drains } => self.set_drains(node, drains),
        }
    }

    /// A job that is starting is stored as `waiting`, with its booking. So it waits for every query.
    fn book(&self, job: JobId, state: &str, attempts: u32, booking: &Booking) -> Result<()> {
        self.execute(
            "UPDATE jobs SET state = ?, started_request = (SELECT request FROM submissions s WHERE s.id = submission), attempts = ?, started = ?, units = ?, alternative = ?, walltime = ?, reason = NULL WHERE id = ?",
            params![state, attempts, booking.start, booking.units.to_string(), booking.alternative, booking.walltime, signed(job.0)],
        )
    }

    fn record_of_job(&self, change: &JobChange) -> Result<()> {
        match change {
            JobChange::Queued { job, state, attempts, evictions, retry_pause } => self.execute(
                "UPDATE jobs SET state = ?, attempts = ?, evictions = ?, quick_failures = ?, quick_failure_at = ?, is_stopping = 0, started = NULL, units = NULL, alternative = 0, walltime = NULL, reserved_for = NULL, evicted_until = NULL, ended = NULL, exit_code = NULL, reason = NULL, used_mib = NULL, cpu_seconds = NULL, held_mib = NULL, held_cores = NULL WHERE id = ?",
                params![state, attempts, evictions, retry_pause.map(|it| it.failures), retry_pause.map(|it| it.since), signed(job.0)],
            ),
            JobChange::Placed { job, attempts, booking } => self.book(*job, "waiting", *attempts, booking),
            JobChange::Started { job, attempts, booking } => self.book(*job, "running", *attempts, booking),
            JobChange::Delayed { job, why } => self.execute("UPDATE jobs SET reason = ? WHERE id = ?", params![why, signed(job.0)]),
            JobChange::Reserved { job, booking } => self.execute(
                "UPDATE jobs SET state = 'reserved', reserved_for = ?, units = ?, alternative = ?, walltime = ? WHERE id = ?",
                params![booking.start, booking.units.to_string(), booking.alternative, booking.walltime, signed(job.0)],
            ),
            JobChange::Evicting { job, eviction } => self.execute(
                "UPDATE jobs SET evicted_by = ?, evicted_until = ? WHERE id = ?",
                params![eviction.by.job().map(|by| signed(by.0)), eviction.until, signed(job.0)],
            ),
            JobChange::Redated { job, shift } => self.execute("UPDATE jobs SET started = started + ?1, evicted_until = evicted_until + ?1 WHERE id = ?2", [*shift, signed(job.0)]),
            JobChange::Walltime { job, walltime } => self.execute("UPDATE jobs SET walltime = ? WHERE id = ?", params![walltime, signed(job.0)]),
            JobChange::Pending(job, pending_action) => self.execute("UPDATE jobs SET mark = ? WHERE id = ?", params![pending_action.map(PendingAction::name), signed(job.0)]),
            JobChange::Sized(group, sizing) => self.set_sizing(*group, sizing),
            JobChange::Fact(id, fact) => self.set_fact(id, fact.as_ref()),
            JobChange::Charged(charge) => self.add_charge(charge),
            JobChange::Shrunk { job, units } => self.execute("UPDATE jobs SET units = ? WHERE id = ?", params![units.to_string(), signed(job.0)]),
            JobChange::Reported { job, work, effort } => {
                self.set_work(*job, *work)?;
                effort.map_or(Ok(()), |(process, attempt, effort)| self.set_effort(process, attempt, effort))
            }
            JobChange::Stopping(job) => self.execute("UPDATE jobs SET is_stopping = 1 WHERE id = ?", [signed(job.0)]),
            JobChange::Measured(job, run) => self.execute(
                "UPDATE jobs SET used_mib = ?, cpu_seconds = ?, held_mib = ?, held_cores = ? WHERE id = ?",
                params![run.peak_mib.map(signed), run.cpu_seconds, run.held_mib.map(signed), run.held_cores, signed(job.0)],
            ),
            JobChange::Ended { job, ending, at, reason, problem } => self.execute(
                "UPDATE jobs SET attempts = attempts - (state = 'waiting' AND started IS NOT NULL), started = iif(state = 'waiting', NULL, started), units = iif(state = 'waiting', NULL, units),
                    state = ?, is_stopping = 0, mark = NULL, quick_failures = NULL, quick_failure_at = NULL, evicted_until = NULL, ended = coalesce(ended, ?), exit_code = ?, reason = ? WHERE id = ?",
                params![ending.outcome.name(), at, ending.exit_code, reason.as_ref().map(ToString::to_string).or(problem.clone()), signed(job.0)],
            ),
            JobChange::Noted(Note { plugin, key, value: Some(value) }) => self.execute("REPLACE INTO notes (plugin, key, value) VALUES (?, ?, ?)", params![plugin, key, &**value]),
            JobChange::Noted(Note { plugin, key, .. }) => self.execute("DELETE FROM notes WHERE plugin = ? AND key = ?", params![plugin, key]),
            JobChange::Paused { queue, pause: Some(pause) } => self.execute("REPLACE INTO paused_queues (name, cause, is_drained) VALUES (?, ?, ?)", params![queue, pause.cause(), pause.is_drain()]),
            JobChange::Paused { queue, .. } => self.execute("DELETE FROM paused_queues WHERE name = ?", [queue]),
        }
    }
}
