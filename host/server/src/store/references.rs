//! What commands call the tasks that have some ids.

use std::collections::BTreeMap;

use rusqlite::{Result, Row};
use slotwise_formats::tasks::JobRef;

use super::{Store, signed, unsigned};

/// The names of tasks, such as `5.17`. Any other job goes by its id.
#[derive(Default)]
pub(crate) struct References(BTreeMap<u64, String>);

impl References {
    pub(crate) fn of(&self, id: u64) -> String {
        self.0.get(&id).cloned().unwrap_or_else(|| id.to_string())
    }

    pub(crate) fn into_tasks(self) -> BTreeMap<u64, String> {
        self.0
    }
}

impl Store {
    pub(crate) fn references(&self, ids: impl IntoIterator<Item = u64>) -> Result<References> {
        let sql = "SELECT j.id, job, task_group, task FROM jobs j CROSS JOIN submissions s ON s.id = j.submission
            WHERE j.id BETWEEN ? AND ? AND task IS NOT NULL";
        let read = |row: &Row<'_>| {
            let task = JobRef { id: unsigned(row, 1)?, group: row.get(2)?, task: row.get(3)? };
            Ok((unsigned(row, 0)?, task.to_string()))
        };
        let (mut ids, mut references) = (Vec::from_iter(ids), References::default());
        ids.sort_unstable();
        for run in ids.chunk_by(|a, b| b - a <= 1) {
            let tasks: Vec<_> = self.rows(sql, [run[0], run[run.len() - 1]].map(signed), read)?;
            references.0.extend(tasks);
        }
        Ok(references)
    }
}
