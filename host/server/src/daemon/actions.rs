//! What users do to jobs, and admins to queues.

use std::collections::BTreeSet;

use slotwise_core::{Event, JobId, Outcome};
use slotwise_formats::text::excerpt;

use super::Daemon;
use crate::problem::{Problem, Result};
use crate::store::{Change, Ids, JobRow};
use crate::wire::{Acted, Action};

/// The cause of a pause that a swap does not end.
pub(super) const DRAINED: &str = "an admin drained it";

impl Daemon {
    /// Among several tasks it applies to those that it can, and is refused only if there are none.
    pub(super) fn act(&mut self, action: Action, ids: &Ids) -> Result<Acted> {
        let mut archived = Vec::new();
        if ids.clone().any(|id| !self.known.contains_key(&JobId(id))) {
            archived = self.store.jobs(ids)?;
            archived.retain(|row| !self.known.contains_key(&row.id));
        }
        if action == Action::Retry {
            for tasks in archived.chunk_by(JobRow::is_beside) {
                self.readmit(tasks, ids.start() < ids.end())?;
            }
            let dependents = self.store.ended_dependents(ids)?.into_iter();
            archived.extend(dependents.filter(|row| !self.known.contains_key(&row.id)));
            archived.sort_by_key(|row| row.id);
            archived.dedup_by_key(|row| row.id);
            self.check_room(archived.len() as u64, 0)?;
        }
        let mut untouched: BTreeSet<JobId> = archived.iter().map(|row| row.id).collect();
        self.take_up(archived)?;

        let acted = self.scheduler.apply_to_each(ids.clone(), |job| event(action, job));
        let acted = self.cancel_joined(action, ids, acted);
        let written_before = self.unwritten.len();
        self.absorb_effects_now();
        for change in &self.unwritten[written_before..] {
            match change {
                Change::Queued { job, .. } | Change::Ended { job, .. } => {
                    untouched.remove(job);
                }
                Change::Stopping(job) => {
                    self.known.entry(*job).and_modify(|known| known.is_stopping = true);
                }
                _ => {}
            }
        }
        untouched.into_iter().for_each(|job| self.archive(job));
        Ok(Acted { jobs: acted.map_err(Problem::refused)? })
    }

    /// A retry is held to the limits of a submission, but keeps the terms that it was admitted on.
    fn readmit(&mut self, rows: &[JobRow], is_array: bool) -> Result<()> {
        let count =
            rows.iter().filter(|row| !is_array || row.state != Outcome::Succeeded.name()).count()
                as u64;
        let Some(submission) = rows.first().map(|row| &row.submission).filter(|_| count > 0) else {
            return Ok(());
        };
        if let Some(id) = submission.spec.adopted.as_ref().map(|adopted| adopted.id()) {
            return Err(Problem::refused(format_args!(
                "that job was the engine's {id}; submit it there again"
            )));
        }
        let links = submission.after.iter().map(|its| its.through.0 - its.on.0 + 1).sum();
        self.check_room(count, links)?;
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
