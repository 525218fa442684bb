//! The ledger on disk.

use rusqlite::{Result, Row, named_params, params};
use slotwise_core::{Charge, JobId, Payer, Time, Totals, Usage};

use super::{Store, optional_unsigned, signed, unsigned};

/// What a report has sums for.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum UsageGrouping {
    #[default]
    Job,
    User,
    Project,
    Queue,
}

/// Which charges to sum.
#[derive(Default)]
pub(crate) struct UsageFilter {
    pub(crate) by: UsageGrouping,
    pub(crate) since: Option<Time>,
    pub(crate) until: Option<Time>,
    pub(crate) job: Option<u64>,
    pub(crate) user: Option<String>,
    pub(crate) project: Option<String>,
    pub(crate) queue: Option<String>,
    /// Whether jobs in containers count.
    pub(crate) inner: bool,
    /// Only jobs with a higher id count.
    pub(crate) after: u64,
}

/// Resource-seconds of one instance type and leaf level.
pub(crate) struct UsageSum {
    pub(crate) job: Option<u64>,
    pub(crate) user: Option<String>,
    pub(crate) project: Option<String>,
    pub(crate) queue: Option<String>,
    pub(crate) instance_type: String,
    pub(crate) level: String,
    pub(crate) totals: Totals,
}

pub(crate) struct UsageReport {
    pub(crate) rows: Vec<UsageSum>,
    /// The last job of a full page.
    pub(crate) next: Option<u64>,
}

/// The most jobs in one page of a report by job.
const PAGE_JOBS: i64 = 5000;

/// A sum that overflows becomes a float, which `min` turns back into the largest integer.
const ADD_TO_DAY: &str =
    "INSERT INTO usage (day, user, project, queue, level, used, preempted, placeholder, asked)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
    used = min(0x7fffffffffffffff, used + excluded.used),
    preempted = min(0x7fffffffffffffff, preempted + excluded.preempted),
    placeholder = min(0x7fffffffffffffff, placeholder + excluded.placeholder),
    asked = min(0x7fffffffffffffff, asked + excluded.asked)";

/// A charge of no length is in the window that holds its instant.
const IS_CHOSEN: &str = "until >= :since AND (until > :since OR since = until) AND since < :until
    AND (:user IS NULL OR user = :user) AND (:project IS NULL OR project = :project)
    AND (:queue IS NULL OR queue = :queue) AND (:inner OR NOT is_inner)";

/// The resource-seconds of a row that lie in the window. Sums use `total`, which cannot overflow.
const HELD: &str = "units * (min(until, :until) - max(since, :since))";

impl Store {
    pub(super) fn add_charge(&self, charge: &Charge) -> Result<()> {
        let Charge { job, payer, window, walltime, part, is_inner, holdings } = charge;
        let Payer { user, project, queue } = payer;
        for holding in holdings {
            self.execute(
                "INSERT INTO charges (job, user, project, queue, since, until, walltime, part,
                    is_inner, instance_type, level, units)
                VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                params![
                    job.0.cast_signed(),
                    user,
                    project,
                    queue,
                    window.start,
                    window.end,
                    walltime,
                    part.name(),
                    is_inner,
                    holding.instance_type,
                    holding.level,
                    signed(holding.units)
                ],
            )?;
        }
        for (level, day, totals) in charge.by_level_and_day() {
            let [used, preempted, placeholder, asked] =
                [totals.used, totals.preempted, totals.placeholder, totals.asked]
                    .map(u64::cast_signed);
            self.execute(
                ADD_TO_DAY,
                params![day, user, project, queue, level, used, preempted, placeholder, asked],
            )?;
        }
        Ok(())
    }

    /// The totals of the days that end after `since`.
    pub(crate) fn usage_since(&self, since: Time) -> Result<Vec<Usage>> {
        let sql = "SELECT day, user, project, queue, level, used, preempted, placeholder, asked
            FROM usage WHERE day > ? - 86400";
        self.rows(sql, [since], |row| {
            Ok(Usage {
                day: row.get("day")?,
                level: row.get("level")?,
                payer: Payer {
                    user: row.get("user")?,
                    project: row.get("project")?,
                    queue: row.get("queue")?,
                },
                totals: Totals {
                    used: unsigned(row, "used")?,
                    preempted: unsigned(row, "preempted")?,
                    placeholder: unsigned(row, "placeholder")?,
                    asked: unsigned(row, "asked")?,
                },
            })
        })
    }

    /// When a job was first charged from, if it ever was.
    pub(crate) fn first_charged(&self, job: JobId) -> Result<Option<Time>> {
        let sql = "SELECT since FROM charges WHERE job = ? ORDER BY since LIMIT 1";
        self.first(sql, [job.0.cast_signed()], |row| row.get("since"))
    }

    pub(crate) fn report(&self, query: &UsageFilter) -> Result<UsageReport> {
        let is_by_job = query.by == UsageGrouping::Job;
        let (key, names) = match query.by {
            UsageGrouping::Job => ("job", "job, user, project, queue"),
            UsageGrouping::User => ("user", "NULL AS job, user, NULL AS project, NULL AS queue"),
            UsageGrouping::Project => {
                ("project", "NULL AS job, NULL AS user, project, NULL AS queue")
            }
            UsageGrouping::Queue => ("queue", "NULL AS job, NULL AS user, NULL AS project, queue"),
        };
        // Where every job is wanted, the `+` keeps SQLite from reading them through their index.
        let is_in_range = is_by_job || query.job.is_some();
        let mut chosen = format!(
            "{}job BETWEEN :first AND :last AND {IS_CHOSEN}",
            if is_in_range { "" } else { "+" }
        );
        if is_by_job {
            chosen = format!(
                "job IN (SELECT DISTINCT job FROM charges WHERE {chosen} ORDER BY job LIMIT {PAGE_JOBS}) AND {IS_CHOSEN}"
            );
        }
        let sql = format!(
            "SELECT {names}, instance_type, level, total({HELD} * (part = 'used')) AS used,
                total({HELD} * (part = 'preempted')) AS preempted,
                total({HELD} * (part = 'placeholder')) AS placeholder,
                total(units * walltime * CASE WHEN since = until THEN 1
                    ELSE (min(until, :until) - max(since, :since)) * 1.0 / (until - since) END) AS asked
            FROM charges WHERE {chosen}
            GROUP BY {key}, instance_type, level ORDER BY {key}, instance_type, level"
        );
        let [first, last] = [
            query.job.unwrap_or(0).max(query.after.saturating_add(1)),
            query.job.unwrap_or(u64::MAX),
        ]
        .map(|id| i64::try_from(id).unwrap_or(i64::MAX));
        let parameters = named_params! {
            ":first": first,
            ":last": last,
            ":since": query.since.unwrap_or(Time::MIN),
            ":until": query.until.unwrap_or(Time::MAX),
            ":user": query.user,
            ":project": query.project,
            ":queue": query.queue,
            ":inner": query.inner || is_in_range,
        };
        let rows: Vec<UsageSum> = self.rows(&sql, parameters, usage_sum)?;
        let is_full = rows.chunk_by(|a, b| a.job == b.job).count() as i64 == PAGE_JOBS;
        Ok(UsageReport { next: rows.last().filter(|_| is_full).and_then(|last| last.job), rows })
    }
}

pub(super) fn usage_sum(row: &Row<'_>) -> Result<UsageSum> {
    let amount = |column| row.get::<_, f64>(column).map(|sum| sum.round() as u64);
    Ok(UsageSum {
        job: optional_unsigned(row, "job")?,
        user: row.get("user")?,
        project: row.get("project")?,
        queue: row.get("queue")?,
        instance_type: row.get("instance_type")?,
        level: row.get("level")?,
        totals: Totals {
            used: amount("used")?,
            preempted: amount("preempted")?,
            placeholder: amount("placeholder")?,
            asked: amount("asked")?,
        },
    })
}

#[cfg(test)]
mod tests {
    use rusqlite::Connection;

    use super::*;
    use crate::store::{MIGRATIONS, migrate};

    #[test]
    fn the_totals_of_schema_1_are_divided_by_level_and_keep_their_sums() -> Result<()> {
        let mut connection = Connection::open_in_memory()?;
        connection.execute_batch(MIGRATIONS[0])?;
        // Two cores and a GPU over midnight, a job in a container, and a run of no length.
        connection.execute_batch(
            "INSERT INTO charges VALUES
                (1, 'ada', '', 'q', 86390, 86420, 100, 'used', 0, '', 'core', 2),
                (1, 'ada', '', 'q', 86390, 86420, 100, 'used', 0, '', 'gpu', 1),
                (2, 'ada', '', 'q', 86400, 86410, 100, 'used', 1, '', 'gpu', 1),
                (3, 'ada', '', 'q', 86400, 86405, 10, 'preempted', 0, '', 'gpu', 1),
                (4, 'bo', '', 'q', 7, 7, 60, 'used', 0, '', 'core', 1);
            INSERT INTO usage VALUES (0, 'ada', '', 'q', 30, 0, 0, 100),
                (86400, 'ada', '', 'q', 60, 5, 0, 210), (0, 'bo', '', 'q', 0, 0, 0, 60),
                (0, 'cy', '', 'q', 1, 2, 3, 4)",
        )?;
        migrate(&mut connection, 1)?;
        let outline = |Usage { payer, level, day, totals }| {
            let Totals { used, preempted, placeholder, asked } = totals;
            format!("{day} {} {level}: {used} {preempted} {placeholder} {asked}", payer.user)
        };
        let expected = [
            "0 ada core: 20 0 0 67",
            "0 ada gpu: 10 0 0 33",
            "0 bo core: 0 0 0 60",
            "0 cy : 1 2 3 4",
            "86400 ada core: 40 0 0 134",
            "86400 ada gpu: 20 5 0 76",
        ];
        assert_eq!(
            Vec::from_iter(Store(connection).usage_since(0)?.into_iter().map(outline)),
            expected
        );
        Ok(())
    }
}
