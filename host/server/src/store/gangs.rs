//! What is asked of a gang as a whole: its own groups, and the jobs that joined it.

use rusqlite::{Result, params};
use slotwise_core::{JobId, Time};

use super::usage::usage_sum;
use super::{Store, UsageSum, signed};

const MEMBERS: &str = "submissions s CROSS JOIN jobs j ON j.id BETWEEN s.id AND s.id + s.tasks - 1";
const IS_TASK: &str = "spec ->> '$.member.timeout' IS NULL";

/// A gang that has ended.
pub(crate) struct GangRecord {
    /// That of its first job that did not succeed, if there is one.
    pub(crate) state: String,
    pub(crate) submitted: Time,
    /// When its first real task started.
    pub(crate) started: Option<Time>,
    pub(crate) usage: Vec<UsageSum>,
}

impl Store {
    /// The rank of the next task that joins a group.
    pub(crate) fn next_rank(&self, gang: u64, group: &str) -> Result<u32> {
        let sql = format!(
            "SELECT coalesce(spec ->> '$.member.first_rank', 0) + tasks AS next_rank FROM submissions
            WHERE gang = ? AND spec ->> '$.member.group' = ? AND {IS_TASK} ORDER BY id DESC LIMIT 1"
        );
        Ok(self.first(&sql, params![signed(gang), group], |row| row.get("next_rank"))?.unwrap_or(0))
    }

    pub(crate) fn gang_record(&self, gang: JobId) -> Result<GangRecord> {
        let gang = [signed(gang.0)];
        let sql = format!(
            "SELECT state FROM {MEMBERS} WHERE gang = ? AND state NOT IN ('succeeded', 'waived')
            ORDER BY j.id LIMIT 1"
        );
        let state = self.first(&sql, gang, |row| row.get("state"))?;
        let sql = format!(
            "SELECT min(submitted) AS submitted, min(since) FILTER (WHERE {IS_TASK}) AS started
            FROM {MEMBERS} LEFT JOIN charges c ON c.job = j.id WHERE gang = ?"
        );
        let times =
            self.first(&sql, gang, |row| Ok((row.get("submitted")?, row.get("started")?)))?;
        let (submitted, started) = times.unwrap_or_default();
        let part = |name| format!("total(c.units * (until - since) * (part = '{name}')) AS {name}");
        let sql = format!(
            "SELECT NULL AS job, NULL AS user, NULL AS project, NULL AS queue,
                instance_type, level, {}, 0.0 AS asked
            FROM {MEMBERS} CROSS JOIN charges c ON c.job = j.id WHERE gang = ?
            GROUP BY instance_type, level",
            ["used", "preempted", "placeholder"].map(part).join(", ")
        );
        let usage = self.rows(&sql, gang, usage_sum)?;
        Ok(GangRecord {
            state: state.unwrap_or_else(|| "succeeded".into()),
            submitted,
            started,
            usage,
        })
    }
}
