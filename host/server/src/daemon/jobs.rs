//! Moving jobs between the store and the core, which holds only those that are live.

use std::sync::Arc;

use slotwise_core::{
    Booking, Dependency, Ending, Event, Eviction, Job, JobId, JobState, Outcome, Profile, UnitSet,
};
use slotwise_formats::job::Requests;
use slotwise_formats::syntax::parse_units;

use super::Daemon;
use crate::problem::{Problem, Result};
use crate::store::{Ids, JobRow, SubmissionRow};
use crate::wire::Submission;

/// What the daemon knows of a job beyond what the core does.
pub(super) struct Known {
    pub(super) submission: Arc<SubmissionRow>,
    pub(super) task: Option<u32>,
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
        };
        let alternatives = Requests::default().alternatives(self.alternatives())?;
        let first = alternatives[0].clone();
        Ok(Job { alternatives, ..Job::waiting(id, 0, Arc::new(profile), first) })
    }
}

impl Daemon {
    /// Gives jobs to the core, and lets their dependencies see the ended jobs that they name.
    pub(super) fn take_up(&mut self, rows: Vec<JobRow>) -> Result<()> {
        let (mut jobs, mut upstreams) = (Vec::with_capacity(rows.len()), Vec::new());
        for tasks in rows.chunk_by(|a, b| a.submission.id == b.submission.id) {
            let template = self.template(&tasks[0].submission, &mut upstreams)?;
            for row in tasks {
                jobs.push(Job {
                    id: row.id,
                    attempts: row.attempts,
                    evictions: row.evictions,
                    state: self.state_of(row)?,
                    ..template.clone()
                });
            }
        }
        let is_absent = |id: JobId| {
            self.scheduler.state().job(id).is_none()
                && rows.binary_search_by_key(&id, |row| row.id).is_err()
        };
        upstreams.sort_by_key(|ids: &Ids| (*ids.start(), *ids.end()));
        upstreams.dedup();
        let mut visitors = std::collections::BTreeMap::new();
        for ids in upstreams.iter().filter(|&ids| ids.clone().map(JobId).any(is_absent)) {
            for row in self.store.jobs(ids)?.iter().filter(|row| is_absent(row.id)) {
                let (profile, alternatives, after) = Default::default();
                visitors.insert(
                    row.id,
                    Job {
                        id: row.id,
                        submitted: 0,
                        profile,
                        alternatives,
                        after,
                        state: self.state_of(row)?,
                        attempts: 0,
                        evictions: 0,
                    },
                );
            }
        }
        let visiting: Vec<JobId> = visitors.keys().copied().collect();
        jobs.extend(visitors.into_values());
        self.scheduler.apply(Event::Submit(jobs)).map_err(Problem::internal)?;
        visiting.into_iter().for_each(|job| self.apply(Event::Forget(job)));
        for JobRow { id, submission, task, is_stopping, evicted_by: by, evicted_until, .. } in rows
        {
            if let Some(until) = evicted_until {
                self.scheduler
                    .apply(Event::Evicting(id, Eviction { by, until }))
                    .map_err(Problem::internal)?;
            }
            *self.jobs_by_uid.entry(submission.owner.uid).or_default() += 1;
            self.claims.add(id, &submission);
            self.known.insert(id, Known { submission, task, is_stopping });
        }
        Ok(())
    }

    /// Drops a job from memory, unless it has been given another try meanwhile.
    pub(super) fn archive(&mut self, job: JobId) {
        if self.scheduler.apply(Event::Forget(job)).is_ok()
            && let Some(Known { submission, .. }) = self.known.remove(&job)
        {
            self.claims.remove(job, &submission);
            self.jobs_by_uid.entry(submission.owner.uid).and_modify(|count| *count -= 1);
        }
    }

    /// What all tasks of a submission have in common.
    fn template(&self, submission: &SubmissionRow, upstreams: &mut Vec<Ids>) -> Result<Job> {
        let spec = &submission.spec;
        let mut after = Vec::new();
        for dependency in &spec.after {
            let (ids, kind) =
                (self.store.resolve(dependency.job)?.0, Arc::<str>::from(dependency.kind.as_str()));
            after.extend(
                ids.clone().map(|on| Dependency { on: JobId(on), kind: Arc::clone(&kind) }),
            );
            upstreams.push(ids);
        }
        let job = spec.to_job(submission.id, &submission.user).map_err(Problem::internal)?;
        Ok(Job { submitted: submission.submitted, after: after.into(), ..job })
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
                // The cluster may have shrunk while the daemon was down.
                let units = units.intersection(&UnitSet::from(self.active.cluster.units()));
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
