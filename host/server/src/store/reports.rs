//! What elastic jobs have reported.

use std::collections::BTreeMap;

use rusqlite::{Result, params};
use slotwise_core::{Effort, JobId, Work};

use super::{Store, optional_unsigned, unsigned};

impl Store {
    pub(super) fn set_work(&self, job: JobId, Work { left, item_time }: Work) -> Result<()> {
        let (job, left) = (job.0.cast_signed(), left.map(u64::cast_signed));
        self.execute(
            "REPLACE INTO work (job, items_left, item_time) VALUES (?, ?, ?)",
            params![job, left, item_time],
        )
    }

    pub(super) fn set_effort(&self, process: JobId, attempt: u32, effort: Effort) -> Result<()> {
        let row = params![process.0.cast_signed(), attempt, effort.init_time, effort.investment];
        self.execute(
            "REPLACE INTO efforts (process, attempt, init_time, investment) VALUES (?, ?, ?, ?)",
            row,
        )
    }

    pub(crate) fn work(&self, job: JobId) -> Result<Option<Work>> {
        let sql = "SELECT items_left, item_time FROM work WHERE job = ?";
        self.first(sql, [job.0.cast_signed()], |row| {
            let left = optional_unsigned(row, "items_left")?;
            Ok(Work { left, item_time: row.get("item_time")? })
        })
    }

    /// Those of the runs that are under way, by process.
    pub(crate) fn efforts(&self) -> Result<BTreeMap<JobId, Effort>> {
        let sql = "SELECT id, init_time, investment FROM jobs CROSS JOIN efforts
            ON process = id AND attempt = attempts WHERE state = 'running'";
        self.rows(sql, [], |row| {
            let effort =
                Effort { init_time: row.get("init_time")?, investment: row.get("investment")? };
            Ok((JobId(unsigned(row, "id")?), effort))
        })
    }
}
