//! A submission of groups becomes one stored submission for each group, under one id.

use std::collections::HashMap;
use std::sync::Arc;

use slotwise_core::{Dependency, Event, JobId, Scheduler, State, TaskGroup};
use slotwise_formats::job::JobName;
use slotwise_formats::tasks::{JobRef, Layout, Links, TaskGroupEntry, in_group};

use super::Daemon;
use crate::problem::{Problem, Result};
use crate::store::JobRow;
use crate::wire::Submission;

/// What the groups of one job may repeat of it, since each is stored with its own copy.
const REPEATED_BYTES_MAX: usize = 16 << 20;

impl Submission {
    /// One for each group, with what the group says in place of what the job says.
    pub(super) fn split(mut self) -> Result<Vec<Self>> {
        let groups = std::mem::take(&mut self.groups);
        if groups.is_empty() {
            return Ok(vec![self]);
        }
        if (self.shown_bytes() + 32 * self.after.len()) * groups.len() > REPEATED_BYTES_MAX {
            return Err(Problem::bad(
                "the job's command and labels are too long for so many groups",
            ));
        }
        let part = |mut group: TaskGroupEntry| {
            let mut part = self.clone();
            if group.request.is_some() || group.walltime.is_some() {
                part.or.clear();
            }
            part.command = group.command.take().map_or(part.command, |line| line.into_words());
            part.request = group.request.take().unwrap_or(part.request);
            part.walltime = group.walltime.take().unwrap_or(part.walltime);
            part.retries = group.retries.take().unwrap_or(part.retries);
            Self { groups: vec![group], ..part }
        };
        Ok(groups.into_iter().map(part).collect())
    }

    /// The group of a stored submission, which has at most one.
    pub(super) fn task_group(&self, job: JobId, first: JobId) -> Result<Option<Arc<TaskGroup>>> {
        let group = match self.groups.first() {
            Some(entry) => entry.lay_out(job, first).map(|group| Some(Arc::new(group))),
            None => Layout::new(job, self.array.as_deref(), &[])
                .map(|its| its.groups().first().cloned()),
        };
        group.map_err(Problem::internal)
    }
}

impl Daemon {
    /// The dependencies of each group of a new job, by ids.
    pub(super) fn link(&self, spec: &Submission, layout: &Layout) -> Result<Vec<Links>> {
        let (mut layouts, mut common) = (HashMap::new(), Vec::new());
        for after in &spec.after {
            let (ids, _) = self.store.resolve(&after.job)?;
            let first = Dependency::new(JobId(*ids.start()), after.kind.as_str().into());
            common.push(Dependency { through: JobId(*ids.end()), ..first });
        }
        for name in
            spec.groups.iter().flat_map(|group| &group.after).filter_map(|it| it.job.as_ref())
        {
            if !layouts.contains_key(name) {
                let job = JobRef::try_from(name.clone()).map_err(Problem::bad)?;
                if job != job.id.into() {
                    return Err(Problem::bad(
                        "in a group's `after`, `job` is an id alone; `group` and `task` say the rest",
                    ));
                }
                layouts.insert(name, self.store.layout(job.id)?);
            }
        }
        let find = |name: &JobName| Ok(layouts[name].clone());
        layout.link(&spec.groups, &common, find).map_err(|error| Problem::bad(in_the_job(&error)))
    }

    /// Groups may wait for each other in a ring, which must be found out before they are written.
    pub(super) fn check_for_loops(&self, rows: &[JobRow], layout: &Layout) -> Result<()> {
        let mut jobs = Vec::with_capacity(rows.len());
        for (tasks, group) in rows.chunk_by(JobRow::is_beside).zip(layout.groups()) {
            let mut template =
                tasks[0].submission.spec.to_job(group.first, "").map_err(Problem::bad)?;
            template.profile = in_group(&template.profile, Arc::clone(group));
            jobs.extend(tasks.iter().map(|row| slotwise_core::Job {
                id: row.id,
                after: row.dependencies(),
                ..template.clone()
            }));
        }
        let mut idle = Scheduler::new(State::new(Arc::clone(&self.active.cluster), 0, 0));
        idle.apply(Event::Submit(jobs)).map_err(|refusal| match &refusal {
            slotwise_core::Refusal::Loop(ring) => {
                let name = |id: &JobId| {
                    let row = &rows[(id.0 - rows[0].id.0) as usize];
                    format!(
                        "{}.{}",
                        row.submission.group_name().unwrap_or_default(),
                        row.task.unwrap_or(0)
                    )
                };
                let names: Vec<String> =
                    ring.iter().take(10).chain(ring.first()).map(name).collect();
                Problem::bad(format_args!(
                    "tasks wait for each other in a cycle ({}); remove one of these dependencies",
                    names.join(" after ")
                ))
            }
            _ => Problem::bad(refusal),
        })
    }
}

/// Completes an error of a layout, which may begin with a verb.
pub(super) fn in_the_job(error: &str) -> String {
    if error.starts_with("has ") { format!("the job {error}") } else { error.into() }
}
