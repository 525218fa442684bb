//! Moving jobs between the store and the core, which holds only those that are live.

use std::sync::Arc;

use slotwise_core::{
    Booking, Ending, Event, EvictedBy, Eviction, Job, JobId, JobState, Outcome, Profile,
};
use slotwise_engines::external::Order;
use slotwise_formats::job::Requests;
use slotwise_formats::syntax::parse_units;
use slotwise_formats::tasks::in_group;

use super::Daemon;
use crate::problem::{Problem, Result};
use crate::store::{Ids, JobRow, SubmissionRow};
use crate::wire::Submission;

/// What the daemon knows of a job beyond what the core does.
pub(super) struct Known {
    pub(super) submission: Arc<SubmissionRow>,
    pub(super) is_stopping: bool,
}

impl Submission {
    /// The waiting job, but for its time of submission and its dependencies.
    pub(super) fn to_job(&self, id: JobId, user: &str) -> std::result::Result<Job, String> {
        let profile = Profile {
            name: self.name.clone(),
            user: user.into(),
            project: self.project.clone(),
            queue: self.queue.clone(),
            priority: self.priority,
            retries: self.retries,
            labels: self.labels.clone(),
            types: self.types.clone(),
            start_at: self.at,
            checkpoint: self.checkpoint.map(|delay| delay.0),
            group: None,
            elastic: self.elastic(id),
            member: self.member.as_ref().map(|member| Arc::new(member.into())),
        };
        let alternatives = Requests::default().alternatives(self.alternatives())?;
        let first = alternatives[0].clone();
        Ok(Job { alternatives, ..Job::waiting(id, 0, Arc::new(profile), first) })
    }
}

/// What all tasks of a group have in common.
fn template(submission: &SubmissionRow) -> Result<Job> {
    let SubmissionRow { id, whole, spec, user, submitted, .. } = submission;
    let mut job = spec.to_job(*id, user).map_err(Problem::internal)?;
    if let Some(group) = spec.task_group(JobId(*whole.start()), *id)? {
        job.profile = in_group(&job.profile, group);
    }
    Ok(Job { submitted: *submitted, ..job })
}

impl Daemon {
    /// Gives jobs to the core, and lets their dependencies see the ended jobs that they name.
    pub(super) fn take_up(&mut self, rows: Vec<JobRow>) -> Result<()> {
        let (mut jobs, mut sizings) = (Vec::with_capacity(rows.len()), Vec::new());
        for tasks in rows.chunk_by(JobRow::is_beside) {
            let (submission, template) = (&tasks[0].submission, template(&tasks[0].submission)?);
            if template.group().is_some_and(|group| group.rules.fit_memory) {
                let known = self.scheduler.state().sizing(submission.id).cloned();
                let sizing = known.or(self.store.sizing(submission.id)?);
                sizings.extend(sizing.map(|sizing| Event::RecallSizing(tasks[0].id, sizing)));
            }
            for row in tasks {
                jobs.push(Job {
                    id: row.id,
                    attempts: row.attempts,
                    evictions: row.evictions,
                    mark: row.mark,
                    after: row.dependencies(),
                    state: self.state_of(row)?,
                    ..template.clone()
                });
            }
        }
        let visitors = self.ended_upstreams(&rows)?;
        let visiting: Vec<JobId> = visitors.iter().map(|job| job.id).collect();
        jobs.extend(visitors);
        self.apply(Event::Restore(jobs));
        visiting.into_iter().for_each(|job| self.apply(Event::Forget(job)));
        sizings.into_iter().for_each(|event| self.apply(event));
        for JobRow { id, submission, is_stopping, evicted_by: by, evicted_until, .. } in rows {
            if let Some(until) = evicted_until {
                self.scheduler
                    .apply(Event::Evicting(
                        id,
                        Eviction {
                            by: EvictedBy::restored(by, submission.spec.elastic.is_some()),
                            until,
                        },
                    ))
                    .map_err(Problem::internal)?;
            }
            *self.jobs_by_uid.entry(submission.owner.uid).or_default() += 1;
            self.claims.add(id, &submission);
            self.gangs.add(id, &submission.spec);
            self.adoptions.add(id, &submission);
            self.known.insert(id, Known { submission, is_stopping });
        }
        Ok(())
    }

    /// Drops a job from memory, unless it has been given another try meanwhile.
    pub(super) fn archive(&mut self, job: JobId) {
        if self.scheduler.apply(Event::Forget(job)).is_ok()
            && let Some(Known { submission, .. }) = self.known.remove(&job)
        {
            self.claims.remove(job, &submission);
            self.gangs.remove(job, &submission.spec);
            let orphan = self.adoptions.remove(job, &submission.spec);
            self.tell_engine(Vec::from_iter(orphan.map(Order::Dismiss)));
            self.jobs_by_uid.entry(submission.owner.uid).and_modify(|count| *count -= 1);
        }
    }

    /// The jobs that `rows` depend on, and that are neither among them nor in the core.
    fn ended_upstreams(&self, rows: &[JobRow]) -> Result<Vec<Job>> {
        let is_absent = |id: JobId| {
            self.scheduler.state().job(id).is_none()
                && rows.binary_search_by_key(&id, |row| row.id).is_err()
        };
        let shared = rows.chunk_by(JobRow::is_beside).flat_map(|tasks| &*tasks[0].submission.after);
        let all = shared.chain(rows.iter().flat_map(|row| &row.after));
        let mut bounds: Vec<_> = all.map(|its| (its.on.0, its.through.0)).collect();
        bounds.sort_unstable();
        let mut runs: Vec<Ids> = Vec::new();
        for (first, last) in bounds {
            match runs.last_mut() {
                Some(run) if first <= run.end() + 1 => *run = *run.start()..=last.max(*run.end()),
                _ => runs.push(first..=last),
            }
        }
        let (blank, mut visitors) = (Arc::<Profile>::default(), Vec::new());
        for ids in runs.iter().filter(|&ids| ids.clone().map(JobId).any(is_absent)) {
            for row in self.store.jobs(ids)?.iter().filter(|row| is_absent(row.id)) {
                visitors.push(Job {
                    id: row.id,
                    submitted: 0,
                    profile: Arc::clone(&blank),
                    alternatives: Arc::default(),
                    after: Arc::default(),
                    state: self.state_of(row)?,
                    attempts: 0,
                    evictions: 0,
                    mark: None,
                });
            }
        }
        Ok(visitors)
    }

    fn state_of(&self, row: &JobRow) -> Result<JobState> {
        let damaged =
            || Problem::internal(format_args!("the stored state of job {} makes no sense", row.id));
        Ok(match row.state.as_str() {
            "waiting" => JobState::Waiting,
            "held" => JobState::Held,
            "running" | "reserved" => {
                let (start, units) = row
                    .started
                    .or(row.reserved_for)
                    .zip(row.units.as_deref().and_then(|units| parse_units(units).ok()))
                    .ok_or_else(damaged)?;
                let state =
                    if row.started.is_some() { JobState::Running } else { JobState::Reserved };
                state(Booking {
                    start,
                    walltime: row.walltime.ok_or_else(damaged)?,
                    units,
                    alternative: row.alternative,
                })
            }
            ended => JobState::Ended(Ending {
                outcome: Outcome::named(ended).ok_or_else(damaged)?,
                exit_code: row.exit_code,
            }),
        })
    }
}
