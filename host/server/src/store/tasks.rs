//! The groups of a job, and the dependencies among tasks.

use std::sync::Arc;

use rusqlite::types::Type;
use rusqlite::{Result, Row, params};
use slotwise_controller::JobRecord;
use slotwise_core::{Dependency, JobId, OnRetry, Sizing};
use slotwise_formats::job::AfterEntry;
use slotwise_formats::spec::Spec;
use slotwise_formats::syntax::parse_request;
use slotwise_formats::tasks::{JobRef, Layout, Links};

use super::signed;
use super::spec::read_spec;
use super::{Ids, JobRow, Store, from_json, to_json, unsigned};
use crate::problem::{self, Problem};
use crate::wire::GroupView;

impl JobRow {
    pub(crate) fn dependencies(&self) -> Arc<[Dependency]> {
        Links::joined(&self.submission.after, &self.after)
    }
}

pub(super) fn write_dependencies(after: &[Dependency]) -> Result<Option<String>> {
    (!after.is_empty())
        .then(|| to_json(&Vec::from_iter(after.iter().map(AfterEntry::from))))
        .transpose()
}

pub(super) fn read_dependencies(row: &Row<'_>, column: usize) -> Result<Vec<Dependency>> {
    if row.get_ref(column)?.data_type() == Type::Null {
        return Ok(Vec::new());
    }
    let entries: Vec<AfterEntry> = from_json(row, column)?;
    let dependencies: Option<_> = entries.iter().map(AfterEntry::by_ids).collect();
    dependencies.ok_or_else(|| {
        rusqlite::Error::FromSqlConversionFailure(column, Type::Text, "a job is not an id".into())
    })
}

fn reruns(after: &[Dependency]) -> impl Iterator<Item = &Dependency> {
    after.iter().filter(|dependency| dependency.on_retry == OnRetry::Rerun)
}

/// The lowest and the highest id whose retry makes one of these tasks of a group run again.
pub(super) fn rerun_bounds(rows: &[JobRecord]) -> [Option<i64>; 2] {
    let all =
        || reruns(&rows[0].admitted.after).chain(rows.iter().flat_map(|row| reruns(&row.after)));
    [all().map(|its| signed(its.on.0)).min(), all().map(|its| signed(its.through.0)).max()]
}

impl Store {
    /// The ids of the job with this id, which are several only for a whole job; and whose it is.
    fn whole(&self, id: u64) -> problem::Result<(Ids, u32)> {
        let sql = "SELECT job, last, uid FROM jobs j JOIN submissions s ON s.id = j.submission WHERE j.id = ?";
        let found = self.first(sql, [signed(id)], |row| {
            Ok((unsigned(row, 0)?, unsigned(row, 1)?, row.get(2)?))
        })?;
        let (job, last, uid) =
            found.ok_or_else(|| Problem::not_found(format_args!("there is no job {id}")))?;
        Ok((id..=if id == job { last } else { id }, uid))
    }

    /// The ids that a reference stands for, and whose they are.
    pub(crate) fn resolve(&self, job: &JobRef) -> problem::Result<(Ids, u32)> {
        let (ids, uid) = self.whole(job.id)?;
        if *job == job.id.into() {
            return Ok((ids, uid));
        }
        let ids = self.layout(job.id)?.select(job.group.as_deref(), job.task);
        Ok((
            ids.map_err(|error| {
                Problem::not_found(format_args!("there is no job {job}: {error}"))
            })?,
            uid,
        ))
    }

    pub(crate) fn layout(&self, id: u64) -> problem::Result<Layout> {
        let sql =
            "SELECT spec FROM submissions WHERE id BETWEEN ?1 AND ?2 AND job = ?1 ORDER BY id";
        let bounds = [signed(id), signed(*self.whole(id)?.0.end())];
        let specs: Vec<Spec> = self.rows(sql, bounds, |row| read_spec(row, 0))?;
        let array = specs.first().and_then(|spec| spec.array.clone());
        let groups: Vec<_> = specs.into_iter().flat_map(|spec| spec.groups).collect();
        Layout::new(JobId(id), array.as_deref(), &groups).map_err(Problem::internal)
    }

    /// The ended jobs that may have to run again if these are retried.
    pub(crate) fn ended_dependents(&self, ids: &Ids) -> Result<Vec<JobRow>> {
        let sql =
            "SELECT id, tasks FROM submissions WHERE reruns_through >= ? AND reruns_from <= ?";
        let groups: Vec<(u64, u64)> =
            self.rows(sql, [signed(*ids.start()), signed(*ids.end())], |row| {
                Ok((unsigned(row, 0)?, unsigned(row, 1)?))
            })?;
        let is_hit = |after: &[Dependency]| {
            reruns(after).any(|its| its.on.0 <= *ids.end() && its.through.0 >= *ids.start())
        };
        let mut dependents = Vec::new();
        for (first, tasks) in groups {
            let ids = [signed(first), signed(first + tasks - 1)];
            let rows = self.jobs_where("j.id BETWEEN ? AND ? AND ended IS NOT NULL AND state NOT IN ('waived', 'cancelled')", ids)?;
            let are_all_hit = rows.first().is_some_and(|row| is_hit(&row.submission.after));
            dependents.extend(rows.into_iter().filter(|row| are_all_hit || is_hit(&row.after)));
        }
        Ok(dependents)
    }

    pub(crate) fn sizing(&self, group: JobId) -> problem::Result<Option<Sizing>> {
        let sql = "SELECT request, peak_mib, was_short FROM submissions WHERE id = ? AND request IS NOT NULL";
        let found =
            self.first(sql, [signed(group.0)], |row| <(String, Option<i64>, bool)>::try_from(row))?;
        let sizing = |(request, peak_mib, was_short): (String, Option<i64>, bool)| {
            let request = parse_request(&request).map_err(Problem::internal)?;
            Ok(Sizing { request, peak_mib: peak_mib.map(i64::cast_unsigned), was_short })
        };
        found.map(sizing).transpose()
    }

    pub(super) fn set_sizing(&self, group: JobId, sizing: &Sizing) -> Result<()> {
        self.execute(
            "UPDATE submissions SET request = ?, peak_mib = ?, was_short = ? WHERE id = ?",
            params![
                sizing.request.to_string(),
                sizing.peak_mib.map(signed),
                sizing.was_short,
                signed(group.0)
            ],
        )
    }

    /// How far each group has come that has any of these ids.
    pub(crate) fn groups(&self, ids: &Ids) -> Result<Vec<GroupView>> {
        let sql = "SELECT s.id, task_group, peak_mib, state, count(*) FROM submissions s
            CROSS JOIN jobs j ON j.id BETWEEN s.id AND s.id + s.tasks - 1
            WHERE s.id BETWEEN (SELECT submission FROM jobs WHERE id = ?1) AND ?2 AND task_group IS NOT NULL
            GROUP BY s.id, state ORDER BY s.id";
        type Count = (i64, String, Option<i64>, String, i64);
        let counts: Vec<Count> =
            self.rows(sql, [signed(*ids.start()), signed(*ids.end())], |row| row.try_into())?;
        let view = |counts: &[Count]| GroupView {
            name: counts[0].1.clone(),
            states: counts.iter().map(|it| (it.3.clone(), it.4.cast_unsigned())).collect(),
            complete: counts.iter().all(|it| ["succeeded", "waived"].contains(&it.3.as_str())),
            peak_mib: counts[0].2.map(i64::cast_unsigned),
        };
        Ok(counts.chunk_by(|a, b| a.0 == b.0).map(view).collect())
    }
}
