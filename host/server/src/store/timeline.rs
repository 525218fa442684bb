//! When jobs held units.

use rusqlite::{Result, Row, params};
use slotwise_core::{JobId, Outcome, Time, UnitSet, Window};
use slotwise_formats::syntax::parse_units;

use super::{Store, unsigned};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum StretchState {
    Ended(Option<Outcome>),
    Running,
    Reserved,
}

/// A job's last run, or its reservation.
pub(crate) struct Stretch {
    pub(crate) job: JobId,
    pub(crate) state: StretchState,
    pub(crate) window: Window,
    pub(crate) units: UnitSet,
}

impl Store {
    /// Those of the running jobs by id, each until its walltime ends.
    pub(crate) fn running(&self) -> Result<Vec<Stretch>> {
        let sql = "SELECT id, state, started AS since, started + walltime AS until, units
            FROM jobs WHERE state = 'running' ORDER BY id";
        self.rows(sql, [], read_stretch)
    }

    /// Those of all live jobs, and then of the latest that ran within `window`.
    pub(crate) fn stretches(&self, window: Window, now: Time, most: usize) -> Result<Vec<Stretch>> {
        // A job that has outlived its walltime is still there.
        let sql = "SELECT id, state, started AS since, max(started + walltime, ?3) AS until, units
            FROM jobs WHERE state = 'running'
            UNION ALL SELECT id, state, reserved_for, reserved_for + walltime, units FROM jobs WHERE state = 'reserved'
            UNION ALL SELECT id, state, started, until, units FROM (
                SELECT id, state, started, max(ended, started + 1) AS until, units FROM jobs
                WHERE ended >= ?1 AND started < ?2 ORDER BY ended DESC LIMIT ?4
            )";
        self.rows(sql, params![window.start, window.end, now, most as i64], read_stretch)
    }
}

fn read_stretch(row: &Row<'_>) -> Result<Stretch> {
    let state = match row.get_ref("state")?.as_str()? {
        "running" => StretchState::Running,
        "reserved" => StretchState::Reserved,
        ended => StretchState::Ended(Outcome::named(ended)),
    };
    Ok(Stretch {
        job: JobId(unsigned(row, "id")?),
        state,
        window: Window { start: row.get("since")?, end: row.get("until")? },
        units: parse_units(row.get_ref("units")?.as_str()?).unwrap_or_default(),
    })
}
