//! When jobs held units.

use rusqlite::{Result, params};
use slotwise_core::{JobId, Time, UnitSet, Window};
use slotwise_formats::syntax::parse_units;

use super::{Store, unsigned};
use crate::wire::Phase;

/// A job's last run, or its reservation.
pub(crate) struct Stretch {
    pub(crate) job: JobId,
    pub(crate) phase: Phase,
    pub(crate) window: Window,
    pub(crate) units: UnitSet,
}

impl Store {
    /// Those of all live jobs, and then of the latest that ran within `window`.
    pub(crate) fn stretches(&self, window: Window, now: Time, most: usize) -> Result<Vec<Stretch>> {
        // A job that has outlived its walltime is still there.
        let sql = "SELECT id, state, started, max(started + walltime, ?3), units FROM jobs WHERE state = 'running'
            UNION ALL SELECT id, state, reserved_for, reserved_for + walltime, units FROM jobs WHERE state = 'reserved'
            UNION ALL SELECT * FROM (
                SELECT id, state, started, max(ended, started + 1), units FROM jobs
                WHERE ended >= ?1 AND started < ?2 ORDER BY ended DESC LIMIT ?4
            )";
        self.rows(sql, params![window.start, window.end, now, most as i64], |row| {
            let phase = match row.get_ref(1)?.as_str()? {
                "running" => Phase::Running,
                "reserved" => Phase::Reserved,
                _ => Phase::Ended,
            };
            Ok(Stretch {
                job: JobId(unsigned(row, 0)?),
                phase,
                window: Window { start: row.get(2)?, end: row.get(3)? },
                units: parse_units(row.get_ref(4)?.as_str()?).unwrap_or_default(),
            })
        })
    }
}
