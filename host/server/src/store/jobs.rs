//! The rows of jobs and of their submissions.

use std::collections::BTreeMap;
use std::sync::Arc;

use rusqlite::{Result, Row, Statement, params};
use slotwise_controller::{Admitted, JobRecord, Owner};
use slotwise_core::{
    Booking, Dependency, Ending, EvictedBy, Eviction, Frame, JobId, JobState, Outcome,
    PendingAction, RetryPause, Seconds, Time, UnitSet,
};
use slotwise_formats::job::AlternativeEntry;
use slotwise_formats::measured::Measured;
use slotwise_formats::syntax::{Length, parse_units};
pub(crate) use slotwise_formats::tasks::Ids;

use super::amendments::{read_amendments, write_amendments};
use super::spec::{read_spec, write_spec};
use super::tasks::{read_dependencies, rerun_bounds, write_dependencies};
use super::updates::read_asked;
use super::{Search, Store, StoreError, from_json, optional_unsigned, signed, to_json, unsigned};

const COLUMNS: &str = "j.id AS id, task, state, attempts, is_stopping, started, units, ended,
    exit_code, reason, submission, tasks, submitted, uid, gid, user, alternative, walltime,
    reserved_for, evicted_by, evicted_until, evictions, job, last, own_after, mark,
    quick_failures, quick_failure_at, used_mib, cpu_seconds, held_mib, held_cores,
    iif(started IS NULL, request, started_request) AS fitted_request";

/// Defines `Columns`, with a field for each name.
macro_rules! columns {
    ($($name:ident)*) => {
        /// The index of each of [`COLUMNS`]. Finding a column by its name is a search, which is too
        /// slow to repeat for each of a million rows.
        struct Columns {
            $($name: usize,)*
        }

        impl Columns {
            fn of(statement: &Statement<'_>) -> Result<Self> {
                Ok(Self { $($name: statement.column_index(stringify!($name))?,)* })
            }
        }
    };
}

columns! {
    id task state attempts is_stopping started units ended exit_code reason submission tasks
    submitted uid gid user alternative walltime reserved_for evicted_by evicted_until evictions
    job last own_after mark fitted_request quick_failures quick_failure_at
    used_mib cpu_seconds held_mib held_cores
}

#[derive(Debug)]
pub(crate) struct JobRow {
    pub(crate) id: JobId,
    pub(crate) submission: Arc<Admitted>,
    pub(crate) task: Option<Frame>,
    /// Beyond those of its group.
    pub(crate) after: Vec<Dependency>,
    pub(crate) pending_action: Option<PendingAction>,
    /// In place of its group's: the fitted one, or the one that it started with before an update.
    pub(crate) fitted_request: Option<Arc<str>>,
    pub(crate) state: String,
    pub(crate) attempts: u32,
    pub(crate) evictions: u32,
    pub(crate) is_stopping: bool,
    pub(crate) started: Option<Time>,
    pub(crate) units: Option<String>,
    pub(crate) ended: Option<Time>,
    pub(crate) exit_code: Option<i32>,
    pub(crate) reason: Option<String>,
    pub(crate) alternative: u32,
    pub(crate) walltime: Option<Seconds>,
    pub(crate) reserved_for: Option<Time>,
    pub(crate) evicted_by: Option<JobId>,
    pub(crate) evicted_until: Option<Time>,
    pub(crate) retry_pause: Option<RetryPause>,
    pub(crate) measured: Measured,
}

impl JobRow {
    /// What the controller keeps of it.
    pub(crate) fn into_record(self) -> Result<JobRecord, StoreError> {
        let state = self.job_state().ok_or(StoreError::InvalidState(self.id))?;
        let by = EvictedBy::restored(self.evicted_by, self.submission.spec.elastic.is_some());
        Ok(JobRecord {
            id: self.id,
            is_starting: self.is_starting(),
            admitted: self.submission,
            task: self.task,
            after: self.after,
            state,
            attempts: self.attempts,
            evictions: self.evictions,
            pending_action: self.pending_action,
            is_stopping: self.is_stopping,
            eviction: self.evicted_until.map(|until| Eviction { by, until }),
            retry_pause: self.retry_pause,
        })
    }

    /// Whether an engine has been given it, and has not started it.
    pub(crate) fn is_starting(&self) -> bool {
        self.state == "waiting" && self.started.is_some()
    }

    /// How often it has really been started.
    pub(crate) fn starts(&self) -> u32 {
        self.attempts.saturating_sub(self.is_starting().into())
    }

    /// The units that it holds, or held last.
    pub(crate) fn unit_set(&self) -> Option<UnitSet> {
        parse_units(self.units.as_deref()?).ok()
    }

    fn job_state(&self) -> Option<JobState> {
        let booking = || {
            Some(Booking {
                start: self.started.or(self.reserved_for)?,
                walltime: self.walltime?,
                units: self.unit_set()?,
                alternative: self.alternative,
            })
        };
        Some(match self.state.as_str() {
            _ if self.is_starting() => JobState::Running(booking()?),
            "waiting" => JobState::Waiting,
            "held" => JobState::Held,
            "running" => JobState::Running(booking()?),
            "reserved" => JobState::Reserved(booking()?),
            ended => JobState::Ended(Ending {
                outcome: Outcome::named(ended)?,
                exit_code: self.exit_code,
            }),
        })
    }

    /// The alternative that it was booked for, as booked; or else the first.
    pub(crate) fn chosen(&self) -> AlternativeEntry {
        let spec = &self.submission.spec;
        let other = (self.alternative as usize).checked_sub(1).and_then(|index| spec.or.get(index));
        AlternativeEntry {
            request: self
                .fitted_request
                .as_deref()
                .or(other.map(|other| &*other.request))
                .unwrap_or(&spec.request)
                .into(),
            walltime: self.walltime.map_or(spec.walltime, Length),
        }
    }
}

/// Which jobs to list.
pub(crate) struct JobFilter<'a> {
    pub(crate) ids: Ids,
    pub(crate) is_live_only: bool,
    /// Jobs that ended then or later count as live.
    pub(crate) ended_since: Option<Time>,
    pub(crate) user: Option<&'a str>,
    pub(crate) queue: Option<&'a str>,
    pub(crate) state: Option<&'a str>,
    pub(crate) search: Option<Search>,
}

/// A job that was submitted with an idempotency key.
pub(crate) struct KeyedSubmission {
    pub(crate) id: u64,
    pub(crate) tasks: u64,
    pub(crate) fingerprint: String,
}

/// Whose jobs to wait for, when no ids are given.
#[derive(Clone, Copy)]
pub(crate) struct Waiter {
    /// `None` for everyone's.
    pub(crate) uid: Option<u32>,
}

/// Reads rows of [`COLUMNS`]. What the tasks of a group share may be long, so it is read once.
fn job_reader(store: &Store, at: Columns) -> impl FnMut(&Row<'_>) -> Result<JobRow> {
    let (mut last, mut last_fitted) = (None::<Arc<Admitted>>, None::<Arc<str>>);
    move |row| {
        let id = JobId(unsigned(row, at.submission)?);
        let submission = match last.take().filter(|last| last.id == id) {
            Some(same) => same,
            None => {
                let (tasks, owner) = (
                    unsigned(row, at.tasks)?,
                    Owner { uid: row.get(at.uid)?, gid: row.get(at.gid)? },
                );
                let sql =
                    "SELECT shared_after, spec, asked, amendments FROM submissions WHERE id = ?";
                let (after, spec, asked, amendments) =
                    store.0.prepare_cached(sql)?.query_row([signed(id.0)], |row| {
                        Ok((
                            read_dependencies(row, 0)?.into(),
                            read_spec(row, 1)?,
                            read_asked(row, 2)?,
                            read_amendments(row, 3)?,
                        ))
                    })?;
                Arc::new(Admitted {
                    id,
                    tasks,
                    whole: unsigned(row, at.job)?..=unsigned(row, at.last)?,
                    after,
                    submitted: row.get(at.submitted)?,
                    owner,
                    user: row.get(at.user)?,
                    spec,
                    asked,
                    amendments,
                })
            }
        };
        let fitted = row.get_ref(at.fitted_request)?.as_str_or_null()?;
        if fitted != last_fitted.as_deref() {
            last_fitted = fitted.map(Arc::from);
        }
        Ok(JobRow {
            id: JobId(unsigned(row, at.id)?),
            submission: Arc::clone(last.insert(submission)),
            task: row.get(at.task)?,
            after: read_dependencies(row, at.own_after)?,
            pending_action: row.get_ref(at.mark)?.as_str_or_null()?.and_then(PendingAction::named),
            fitted_request: last_fitted.clone(),
            state: row.get(at.state)?,
            attempts: row.get(at.attempts)?,
            is_stopping: row.get(at.is_stopping)?,
            started: row.get(at.started)?,
            units: row.get(at.units)?,
            ended: row.get(at.ended)?,
            exit_code: row.get(at.exit_code)?,
            reason: row.get(at.reason)?,
            alternative: row.get(at.alternative)?,
            walltime: row.get(at.walltime)?,
            reserved_for: row.get(at.reserved_for)?,
            evicted_by: optional_unsigned(row, at.evicted_by)?.map(JobId),
            evicted_until: row.get(at.evicted_until)?,
            evictions: row.get(at.evictions)?,
            retry_pause: Option::zip(row.get(at.quick_failures)?, row.get(at.quick_failure_at)?)
                .map(|(failures, since)| RetryPause { failures, since }),
            measured: Measured {
                peak_mib: optional_unsigned(row, at.used_mib)?,
                cpu_seconds: row.get(at.cpu_seconds)?,
                held_mib: optional_unsigned(row, at.held_mib)?,
                held_cores: row.get(at.held_cores)?,
            },
        })
    }
}

impl Store {
    pub(super) fn jobs_where(
        &self,
        condition: &str,
        parameters: impl rusqlite::Params,
    ) -> Result<Vec<JobRow>> {
        self.read_jobs(condition, parameters, |rows| rows.collect())
    }

    /// Only the rows that `take` asks for are read.
    pub(super) fn read_jobs<T>(
        &self,
        condition: &str,
        parameters: impl rusqlite::Params,
        take: impl FnOnce(&mut dyn Iterator<Item = Result<JobRow>>) -> Result<T>,
    ) -> Result<T> {
        // The cross join keeps `jobs` as the outer table, which is in the order wanted.
        let sql = format!(
            "SELECT {COLUMNS} FROM jobs j CROSS JOIN submissions s ON s.id = j.submission WHERE {condition}"
        );
        let mut statement = self.0.prepare_cached(&sql)?;
        let read = job_reader(self, Columns::of(&statement)?);
        take(&mut statement.query_map(parameters, read)?)
    }

    pub(crate) fn live_jobs(&self) -> Result<Vec<JobRow>> {
        self.jobs_where("ended IS NULL ORDER BY j.id", [])
    }

    pub(crate) fn jobs(&self, ids: &Ids) -> Result<Vec<JobRow>> {
        self.jobs_where(
            "j.id BETWEEN ? AND ? ORDER BY j.id",
            [signed(*ids.start()), signed(*ids.end())],
        )
    }

    /// The first live one of the jobs, or else the first.
    pub(crate) fn foremost(&self, ids: &Ids) -> Result<Option<JobRow>> {
        let live = self.first_live(ids)?.unwrap_or(*ids.start());
        Ok(self.jobs(&(live..=live))?.pop())
    }

    /// Offers `take` the jobs that pass the filter, by id, until it returns false.
    pub(crate) fn offer(
        &self,
        filter: JobFilter<'_>,
        mut take: impl FnMut(JobRow) -> bool,
    ) -> Result<()> {
        let JobFilter { ids, is_live_only, ended_since, user, queue, state, mut search } = filter;
        let live = match (is_live_only, ended_since) {
            (false, _) => String::new(),
            (true, None) => "AND ended IS NULL".into(),
            (true, Some(since)) => format!(
                "AND j.id IN (SELECT id FROM jobs WHERE ended IS NULL UNION ALL SELECT id FROM jobs WHERE ended >= {since})"
            ),
        };
        let condition = format!(
            "j.id BETWEEN ?1 AND ?2 {live} AND (?3 IS NULL OR user = ?3) AND (?4 IS NULL OR queue = ?4) AND (?5 IS NULL OR state = ?5)
            ORDER BY j.id"
        );
        let [first, last] = [*ids.start(), *ids.end()].map(signed);
        self.read_jobs(&condition, params![first, last, user, queue, state], |rows| {
            for row in rows {
                let row = row?;
                if search.as_mut().is_none_or(|search| search.finds(&row)) && !take(row) {
                    break;
                }
            }
            Ok(())
        })
    }

    pub(crate) fn first_live(&self, ids: &Ids) -> Result<Option<u64>> {
        let sql = "SELECT id FROM jobs WHERE id BETWEEN ? AND ? AND ended IS NULL ORDER BY id";
        self.first(sql, [signed(*ids.start()), signed(*ids.end())], |row| unsigned(row, "id"))
    }

    pub(crate) fn first_live_of(&self, waiter: Waiter) -> Result<Option<u64>> {
        let sql = "SELECT j.id AS id FROM jobs j CROSS JOIN submissions s ON s.id = j.submission WHERE ended IS NULL AND (?1 IS NULL OR uid = ?1) ORDER BY j.id";
        self.first(sql, [waiter.uid], |row| unsigned(row, "id"))
    }

    pub(crate) fn last_live_of(&self, ids: &Ids, waiter: Waiter) -> Result<Option<u64>> {
        let sql = "SELECT j.id AS id FROM jobs j INDEXED BY live_jobs CROSS JOIN submissions s ON s.id = j.submission
            WHERE j.id BETWEEN ?1 AND ?2 AND ended IS NULL AND (?3 IS NULL OR uid = ?3) ORDER BY j.id DESC";
        let parameters = params![signed(*ids.start()), signed(*ids.end()), waiter.uid];
        self.first(sql, parameters, |row| unsigned(row, "id"))
    }

    /// How many of the jobs ended in each state, at `since` or later.
    pub(crate) fn endings(
        &self,
        ids: &Ids,
        waiter: Waiter,
        since: Time,
    ) -> Result<Vec<(String, u64)>> {
        let sql = "SELECT state, count(*) AS count FROM jobs j CROSS JOIN submissions s ON s.id = j.submission
            WHERE j.id BETWEEN ?1 AND ?2 AND (?3 IS NULL OR uid = ?3) AND ended >= ?4 GROUP BY state";
        self.rows(
            sql,
            params![signed(*ids.start()), signed(*ids.end()), waiter.uid, since],
            |row| Ok((row.get("state")?, unsigned(row, "count")?)),
        )
    }

    /// The first few of the jobs that ended at `since` or later, without success and for a known
    /// reason. What was cancelled comes last, since it mostly follows from another's failure.
    pub(crate) fn failures(
        &self,
        ids: &Ids,
        waiter: Waiter,
        since: Time,
        most: usize,
    ) -> Result<Vec<JobRow>> {
        self.jobs_where(
            "j.id BETWEEN ?1 AND ?2 AND (?3 IS NULL OR uid = ?3) AND ended >= ?4
                AND state != 'succeeded' AND reason IS NOT NULL
            ORDER BY state = 'cancelled', j.id LIMIT ?5",
            params![signed(*ids.start()), signed(*ids.end()), waiter.uid, since, most as i64],
        )
    }

    /// How those of the jobs ended that have. It reads nothing of what they asked for.
    pub(crate) fn each_ending(&self, ids: &Ids) -> Result<Vec<(JobId, Ending)>> {
        let sql = "SELECT id, state, exit_code FROM jobs WHERE id BETWEEN ? AND ? AND ended IS NOT NULL ORDER BY id";
        let mut statement = self.0.prepare_cached(sql)?;
        let rows = statement.query_map([signed(*ids.start()), signed(*ids.end())], |row| {
            let (id, exit_code) = (JobId(unsigned(row, 0)?), row.get(2)?);
            let outcome = Outcome::named(row.get_ref(1)?.as_str()?);
            Ok(outcome.map(|outcome| (id, Ending { outcome, exit_code })))
        })?;
        rows.filter_map(Result::transpose).collect()
    }

    /// The highest id that a job has, or had before it was pruned or a backup was restored.
    pub(crate) fn last_id(&self) -> Result<u64> {
        let sql = "SELECT coalesce(max(id), 0) AS id
            FROM (SELECT max(id) AS id FROM jobs UNION ALL SELECT last_id FROM restores
                UNION ALL SELECT last FROM pruned WHERE first = (SELECT max(first) FROM pruned))";
        self.0.query_row(sql, [], |row| unsigned(row, "id"))
    }

    /// When a job last ended, if one has.
    pub(crate) fn last_end(&self) -> Result<Option<Time>> {
        let sql = "SELECT max(ended) FROM jobs WHERE ended IS NOT NULL";
        self.0.query_row(sql, [], |row| row.get(0))
    }

    /// The earlier submission with this key.
    pub(crate) fn submitted_with(&self, uid: u32, key: &str) -> Result<Option<KeyedSubmission>> {
        let sql = "SELECT id, last - id + 1 AS tasks, fingerprint FROM submissions WHERE uid = ?1 AND idempotency_key = ?2
            UNION ALL SELECT id, tasks, fingerprint FROM pruned_keys WHERE uid = ?1 AND idempotency_key = ?2";
        self.first(sql, params![uid, key], |row| {
            Ok(KeyedSubmission {
                id: unsigned(row, "id")?,
                tasks: unsigned(row, "tasks")?,
                fingerprint: row.get("fingerprint")?,
            })
        })
    }

    pub(crate) fn env(&self, submission: JobId) -> Result<BTreeMap<String, String>> {
        self.0
            .prepare_cached("SELECT env FROM submissions WHERE id = ?")?
            .query_row([signed(submission.0)], |row| from_json(row, "env"))
    }

    /// The size of the environment that is stored with this group.
    pub(crate) fn env_bytes(&self, group: JobId) -> Result<u64> {
        let sql = "SELECT octet_length(env) FROM submissions WHERE id = ?";
        self.0.prepare_cached(sql)?.query_row([signed(group.0)], |row| unsigned(row, 0))
    }

    /// `rows` are all the jobs of one group.
    pub(crate) fn insert(
        &self,
        rows: &[JobRecord],
        env: &BTreeMap<String, String>,
        key: Option<&str>,
        fingerprint: &str,
    ) -> Result<()> {
        let Admitted { id, tasks, whole, after, submitted, owner, user, spec, asked, amendments } =
            &*rows[0].admitted;
        let [reruns_from, reruns_through] = rerun_bounds(rows);
        self.execute(
            "INSERT INTO submissions (id, tasks, job, last, task_group, reruns_from, reruns_through,
                gang, submitted, uid, gid, user, queue, idempotency_key, fingerprint, shared_after,
                spec, asked, amendments, env)
            VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                signed(id.0),
                signed(*tasks),
                signed(*whole.start()),
                signed(*whole.end()),
                rows[0].admitted.group_name(),
                reruns_from,
                reruns_through,
                spec.member.as_ref().map(|member| signed(member.gang)),
                submitted,
                owner.uid,
                owner.gid,
                user,
                spec.queue,
                key,
                fingerprint,
                write_dependencies(after)?,
                write_spec(spec)?,
                asked.as_ref().map(to_json).transpose()?,
                write_amendments(amendments)?,
                to_json(env)?
            ],
        )?;
        let sql =
            "INSERT INTO jobs (id, submission, task, state, own_after) VALUES (?, ?, ?, ?, ?)";
        for row in rows {
            let after = write_dependencies(&row.after)?;
            self.execute(
                sql,
                params![signed(row.id.0), signed(id.0), row.task, row.state.name(), after],
            )?;
        }
        Ok(())
    }
}
