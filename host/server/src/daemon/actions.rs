//! What users do to jobs, and admins to queues.

use slotwise_core::{Event, JobId, JobState, Outcome};
use slotwise_formats::text::excerpt;

use super::Daemon;
use crate::problem::{Problem, Result};
use crate::store::{Change, Ids, JobRow};
use crate::wire::{Acted, Action};

/// The cause of a pause that a swap does not end.
pub(super) const DRAINED: &str = "an admin drained it";

impl Daemon {
    /// On an array it applies to the tasks that it can, and is refused only if there are none.
    pub(super) fn act(&mut self, action: Action, ids: &Ids) -> Result<Acted> {
        let mut archived = Vec::new();
        if ids.clone().any(|id| !self.known.contains_key(&JobId(id))) {
            archived = self.store.jobs(ids)?;
            archived.retain(|row| !self.known.contains_key(&row.id));
        }
        if action == Action::Retry {
            self.readmit(&archived, ids.start() < ids.end())?;
        }
        let revived: Vec<JobId> = archived.iter().map(|row| row.id).collect();
        self.take_up(archived)?;

        let (mut acted, mut refusal, mut untouched) = (0, None, Vec::new());
        for job in ids.clone().map(JobId) {
            let state = self.scheduler.state().job(job).map(|job| &job.state);
            let has_succeeded = matches!(state, Some(JobState::Ended(ending)) if ending.outcome == Outcome::Succeeded);
            let result = match action {
                Action::Retry if has_succeeded && ids.start() < ids.end() => {
                    Err(format!("all tasks of job {} are live or have succeeded", ids.start()))
                }
                _ => {
                    self.scheduler.apply(event(action, job)).map_err(|refusal| refusal.to_string())
                }
            };
            match result {
                Ok(()) => acted += 1,
                Err(message) => {
                    refusal.get_or_insert(message);
                    untouched.extend(revived.binary_search(&job).is_ok().then_some(job));
                }
            }
            let is_running = self
                .scheduler
                .state()
                .job(job)
                .is_some_and(|job| matches!(job.state, JobState::Running(_)));
            self.known
                .entry(job)
                .and_modify(|known| known.is_stopping |= is_running && action == Action::Cancel);
        }
        self.absorb_effects_now();
        untouched.into_iter().for_each(|job| self.archive(job));
        match refusal {
            Some(message) if acted == 0 => Err(Problem::refused(message)),
            _ => Ok(Acted { jobs: acted }),
        }
    }

    /// A retry is held to the limits of a submission, but keeps the terms that it was admitted on.
    fn readmit(&mut self, rows: &[JobRow], is_array: bool) -> Result<()> {
        let count =
            rows.iter().filter(|row| !is_array || row.state != Outcome::Succeeded.name()).count()
                as u64;
        let Some(submission) = rows.first().map(|row| &row.submission).filter(|_| count > 0) else {
            return Ok(());
        };
        self.check_room(count, [&submission.spec])?;
        self.check_claims(rows, &[])?;
        let user_jobs = self.jobs_by_uid.get(&submission.owner.uid).copied().unwrap_or(0);
        self.admit(submission.spec.clone(), &submission.user, count, user_jobs).map(drop)
    }

    pub(super) fn drain_queue(&mut self, queue: String) -> Result<()> {
        self.check_queue(&queue)?;
        self.apply(Event::PauseQueue(queue.clone(), DRAINED.into()));
        self.unwritten.push(Change::Paused { queue, cause: Some(DRAINED.into()) });
        Ok(())
    }

    pub(super) fn resume_queue(&mut self, queue: String) -> Result<()> {
        if self.scheduler.state().paused_queues().all(|(paused, _)| paused != queue) {
            return Err(Problem::refused(format_args!(
                "queue `{}` is not paused",
                excerpt(&queue, 60)
            )));
        }
        self.apply(Event::ResumeQueue(queue.clone()));
        self.unwritten.push(Change::Paused { queue, cause: None });
        Ok(())
    }
}

fn event(action: Action, job: JobId) -> Event {
    match action {
        Action::Cancel => Event::Cancel(job),
        Action::Hold => Event::Hold(job),
        Action::Release => Event::Release(job),
        Action::Retry => Event::Retry(job),
        Action::Waive => Event::Waive(job),
    }
}
