//! The ledger on disk.

use rusqlite::{Result, Row, named_params, params};
use slotwise_core::{Account, Charge, JobId, Time, Totals, Usage};

use super::{Store, unsigned};
use crate::wire::{UsageKey, UsagePage, UsageQuery, UsageRow};

/// The most jobs in one page of a report by job.
const PAGE_JOBS: i64 = 5000;

/// A sum that overflows becomes a float, which `min` turns back into the largest integer.
const ADD_TO_DAY: &str =
    "INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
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
        let Charge { job, account, window, walltime, part, is_inner, holdings } = charge;
        let Account { user, project, queue } = account;
        for holding in holdings {
            self.execute(
                "INSERT INTO charges VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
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
                    holding.units
                ],
            )?;
        }
        charge.by_day().try_for_each(|(day, totals)| {
            let [used, preempted, placeholder, asked] =
                [totals.used, totals.preempted, totals.placeholder, totals.asked]
                    .map(u64::cast_signed);
            self.execute(
                ADD_TO_DAY,
                params![day, user, project, queue, used, preempted, placeholder, asked],
            )
        })
    }

    /// The totals of the days that end after `since`.
    pub(crate) fn usage_since(&self, since: Time) -> Result<Vec<Usage>> {
        self.rows("SELECT * FROM usage WHERE day > ? - 86400", [since], |row| {
            Ok(Usage {
                day: row.get(0)?,
                account: Account { user: row.get(1)?, project: row.get(2)?, queue: row.get(3)? },
                totals: Totals {
                    used: unsigned(row, 4)?,
                    preempted: unsigned(row, 5)?,
                    placeholder: unsigned(row, 6)?,
                    asked: unsigned(row, 7)?,
                },
            })
        })
    }

    /// When a job was first charged from, if it ever was.
    pub(crate) fn first_charged(&self, job: JobId) -> Result<Option<Time>> {
        let sql = "SELECT since FROM charges WHERE job = ? ORDER BY since LIMIT 1";
        self.first(sql, [job.0.cast_signed()], |row| row.get(0))
    }

    pub(crate) fn report(&self, query: &UsageQuery) -> Result<UsagePage> {
        let is_by_job = query.by == UsageKey::Job;
        let (key, names) = match query.by {
            UsageKey::Job => ("job", "job, user, project, queue"),
            UsageKey::User => ("user", "NULL, user, NULL, NULL"),
            UsageKey::Project => ("project", "NULL, NULL, project, NULL"),
            UsageKey::Queue => ("queue", "NULL, NULL, NULL, queue"),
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
            "SELECT {names}, instance_type, level, total({HELD} * (part = 'used')),
                total({HELD} * (part = 'preempted')), total({HELD} * (part = 'placeholder')),
                total(units * walltime * CASE WHEN since = until THEN 1
                    ELSE (min(until, :until) - max(since, :since)) * 1.0 / (until - since) END)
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
        let rows: Vec<UsageRow> = self.rows(&sql, parameters, usage_row)?;
        let is_full = rows.chunk_by(|a, b| a.job == b.job).count() as i64 == PAGE_JOBS;
        Ok(UsagePage { next: rows.last().filter(|_| is_full).and_then(|last| last.job), rows })
    }
}

pub(super) fn usage_row(row: &Row<'_>) -> Result<UsageRow> {
    let amount = |column| row.get::<_, f64>(column).map(|sum| sum.round() as u64);
    Ok(UsageRow {
        job: row.get::<_, Option<i64>>(0)?.map(i64::cast_unsigned),
        user: row.get(1)?,
        project: row.get(2)?,
        queue: row.get(3)?,
        instance_type: row.get(4)?,
        level: row.get(5)?,
        used: amount(6)?,
        preempted: amount(7)?,
        placeholder: amount(8)?,
        asked: amount(9)?,
    })
}
