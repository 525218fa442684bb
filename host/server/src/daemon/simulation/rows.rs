//! The jobs as plain SQL shows them.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::Connection;
use slotwise_controller::Attempt;

#[derive(Debug)]
pub(super) struct Row {
    pub(super) state: String,
    pub(super) attempts: u32,
    pub(super) is_stopping: bool,
    pub(super) is_placeholder: bool,
    pub(super) gang: Option<i64>,
    pub(super) exit_code: Option<i32>,
    /// When it started, or will.
    pub(super) start: Option<i64>,
    pub(super) walltime: Option<i64>,
    pub(super) evicted_until: Option<i64>,
    pub(super) units: BTreeSet<u32>,
}

impl Row {
    pub(super) fn runs(&self, attempt: Attempt) -> bool {
        self.state == "running" && self.attempts == attempt.number()
    }

    pub(super) fn is_live(&self) -> bool {
        ["waiting", "held", "reserved", "running"].contains(&self.state.as_str())
    }
}

pub(super) fn read_rows(database: &Connection) -> BTreeMap<u64, Row> {
    let sql = "SELECT j.id, state, attempts, is_stopping, gang, exit_code, walltime, evicted_until,
        coalesce(task_group LIKE '%.placeholder', 0) AS is_placeholder,
        coalesce(started, reserved_for) AS start, coalesce(units, '') AS units
        FROM jobs j JOIN submissions s ON s.id = submission";
    let range = |text: &str| {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        first.parse::<u32>().unwrap()..=last.parse().unwrap()
    };
    let read = |row: &rusqlite::Row<'_>| {
        let job = Row {
            state: row.get("state")?,
            attempts: row.get("attempts")?,
            is_stopping: row.get("is_stopping")?,
            is_placeholder: row.get("is_placeholder")?,
            gang: row.get("gang")?,
            exit_code: row.get("exit_code")?,
            start: row.get("start")?,
            walltime: row.get("walltime")?,
            evicted_until: row.get("evicted_until")?,
            units: row.get::<_, String>("units")?.split_whitespace().flat_map(range).collect(),
        };
        Ok((row.get::<_, i64>("id")? as u64, job))
    };
    database.prepare_cached(sql).unwrap().query_map([], read).unwrap().map(Result::unwrap).collect()
}

pub(super) fn number(database: &Connection, sql: &str) -> i64 {
    database.query_row(sql, [], |row| row.get(0)).unwrap()
}
