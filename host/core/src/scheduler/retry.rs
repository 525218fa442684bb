//! Running a job again, or giving up on it: by its own rules, or by hand.

use std::ops::RangeInclusive;

use crate::{
    Effect, Ending, Event, Job, JobId, JobState, Outcome, PendingAction, Refusal, RetryPause,
    Scheduler, Time, types,
};

/// With this exit status, an idempotent job says that it has saved its work and wants to go on.
const CONTINUE_STATUS: i32 = 99;

/// It must have run for longer than this, so that a job which fails at once does not loop.
const CONTINUE_AFTER: Time = 60;

/// A run that fails sooner than this has failed at once, and the job [pauses](RetryPause).
const AT_ONCE: Time = 10;

impl Scheduler {
    /// Decides what becomes of a job whose run is over.
    pub(crate) fn settle(&mut self, id: JobId, ending: Ending, ended: Time) {
        self.track_failures(id, ending.outcome, ended);
        let waived = Ending { outcome: Outcome::Waived, ..ending };
        match self.state.entries[&id].job.pending_action {
            Some(PendingAction::Waive) => return self.end(id, waived, None),
            Some(PendingAction::RunAgain) => {
                self.set_pending_action(id, None);
                return self.requeue(id);
            }
            _ => {}
        }
        if self.state.entries[&id].job.is_placeholder() {
            return self.settle_placeholder(id, ending);
        }
        if asks_to_continue(&self.state.entries[&id].job, ending, ended) {
            return self.requeue(id);
        }
        let has_more_memory = self.fit_memory(id, ending);
        let job = &self.state.entries[&id].job;
        if job.rules().auto_waive && matches!(ending.outcome, Outcome::Failed | Outcome::TimedOut) {
            self.end(id, waived, None);
        } else if has_more_memory || runs_again(job, ending.outcome) {
            self.requeue(id);
        } else {
            self.end(id, ending, None);
        }
    }

    fn track_failures(&mut self, id: JobId, outcome: Outcome, ended: Time) {
        let job = &self.state.entries[&id].job;
        let has_failed_at_once =
            matches!(outcome, Outcome::Failed | Outcome::TimedOut | Outcome::Lost)
                && !job.is_placeholder()
                && job.pending_action != Some(PendingAction::RunAgain)
                && job.state.booking().is_some_and(|run| ended.saturating_sub(run.start) < AT_ONCE);
        if has_failed_at_once {
            self.state_mut().retry_pauses.count_failure(id, ended);
        } else {
            self.state_mut().retry_pauses.remove(id);
        }
    }

    pub(crate) fn on_retry_pause(
        &mut self,
        id: JobId,
        retry_pause: RetryPause,
    ) -> Result<(), Refusal> {
        self.expect(id, "paused", "a job that has not ended", |state| state.outcome().is_none())?;
        self.state_mut().retry_pauses.set(id, retry_pause);
        Ok(())
    }

    pub(crate) fn on_unstart(&mut self, id: JobId) -> Result<(), Refusal> {
        self.expect(id, "taken back", "a running job", |state| {
            matches!(state, JobState::Running(_))
        })?;
        let state = self.state_mut();
        // Whatever kept it from starting may well last. An engine that names a hindrance sets the pace.
        if state.hindrance(id).is_none()
            && let Some(start) = state.entries[&id].job.state.booking().map(|run| run.start)
        {
            state.retry_pauses.count_failure(id, start);
        }
        let job = &mut state.entry_mut(id).job;
        job.attempts = job.attempts.saturating_sub(1);
        if job.pending_action == Some(PendingAction::RunAgain) {
            self.set_pending_action(id, None);
        }
        self.requeue(id);
        Ok(())
    }

    pub(crate) fn on_cancel(&mut self, id: JobId) -> Result<(), Refusal> {
        // A failed task keeps a job of named groups open, so calling that off must close it.
        let is_named =
            self.state.job(id).and_then(Job::group).is_some_and(|its| !its.name.is_empty());
        let job =
            self.expect(id, "cancelled", "a job that has not ended", |state| match state {
                JobState::Ended(ending) => is_named && is_dead(ending.outcome),
                _ => true,
            })?;
        match job.state {
            JobState::Running(_) => {
                self.stop_to(id, (!job.after.is_empty()).then_some(PendingAction::Cancel))
            }
            _ => self.end_as(id, Outcome::Cancelled),
        }
        Ok(())
    }

    pub(crate) fn on_retry(&mut self, id: JobId) -> Result<(), Refusal> {
        if self.is_running_task(id) {
            self.stop_to(id, Some(PendingAction::RunAgain));
            return Ok(());
        }
        let job = self.expect(id, "retried", "a job that has ended", |state| {
            matches!(state, JobState::Ended(_))
        })?;
        if job.alternatives.is_empty() {
            return Err(Refusal::Malformed {
                job: id,
                problem: "has no request, so it cannot run again".into(),
            });
        }
        let had_succeeded = job.state.outcome() == Some(Outcome::Succeeded);
        self.requeue(id);
        self.set_pending_action(id, had_succeeded.then_some(PendingAction::Retried));
        for dependent in self.state_mut().dependencies.reruns(id, had_succeeded) {
            self.reopen(dependent);
        }
        Ok(())
    }

    pub(crate) fn on_waive(&mut self, id: JobId) -> Result<(), Refusal> {
        if self.is_running_task(id) {
            self.stop_to(id, Some(PendingAction::Waive));
            return Ok(());
        }
        self.expect(id, "waived", "a job that waits, or has ended without success", |state| {
            !matches!(state, JobState::Running(_))
                && !matches!(state.outcome(), Some(Outcome::Succeeded | Outcome::Waived))
        })?;
        self.end_as(id, Outcome::Waived);
        Ok(())
    }

    /// Applies an event to one job, or to those of several that it can, and returns how many that
    /// is. Among several, a retry passes over those that have succeeded, and only a cancellation
    /// stops one that runs. It is refused only if there are none.
    pub fn apply_to_each(
        &mut self,
        ids: RangeInclusive<u64>,
        event: impl Fn(JobId) -> Event,
    ) -> Result<u64, Refusal> {
        let (is_one, mut applied, mut refusal) = (ids.start() == ids.end(), 0, None);
        for id in ids.clone().map(JobId) {
            let (event, state) = (event(id), self.state.job(id).map(|job| &job.state));
            let is_spared = match (&event, state) {
                (Event::Retry(_) | Event::Waive(_), Some(JobState::Running(_))) => true,
                (Event::Retry(_), Some(state)) => state.outcome() == Some(Outcome::Succeeded),
                _ => false,
            };
            if is_one || !is_spared {
                match self.apply(event) {
                    Ok(()) => applied += 1,
                    Err(cause) => refusal = refusal.or(Some(cause)),
                }
            }
        }
        match applied {
            0 => Err(refusal.unwrap_or(Refusal::AllSpared(JobId(*ids.start())))),
            _ => Ok(applied),
        }
    }

    /// What a job made from its upstream's earlier run is out of date.
    fn reopen(&mut self, id: JobId) {
        let job = &self.state.entries[&id].job;
        match job.state {
            _ if job.alternatives.is_empty() => {}
            JobState::Running(_)
                if !matches!(
                    job.pending_action,
                    Some(PendingAction::Waive | PendingAction::Cancel)
                ) =>
            {
                self.set_pending_action(id, Some(PendingAction::RunAgain));
            }
            JobState::Ended(Ending { outcome: Outcome::Succeeded, .. }) => {
                self.requeue(id);
                self.set_pending_action(id, Some(PendingAction::Reopened));
            }
            JobState::Ended(ending) if is_dead(ending.outcome) => self.requeue(id),
            _ => {}
        }
    }

    fn is_running_task(&self, id: JobId) -> bool {
        let job = self.state.job(id);
        job.is_some_and(|job| job.group().is_some() && matches!(job.state, JobState::Running(_)))
    }

    fn stop_to(&mut self, id: JobId, pending_action: Option<PendingAction>) {
        self.set_pending_action(id, pending_action);
        self.effects.push(Effect::Stop(id));
    }

    /// A job that had ended keeps its exit status.
    fn end_as(&mut self, id: JobId, outcome: Outcome) {
        let exit_code = match self.state.entries[&id].job.state {
            JobState::Ended(ending) => ending.exit_code,
            _ => None,
        };
        self.end(id, Ending { outcome, exit_code }, None);
    }

    fn set_pending_action(&mut self, id: JobId, pending_action: Option<PendingAction>) {
        let state = self.state_mut();
        if std::mem::replace(&mut state.entry_mut(id).job.pending_action, pending_action)
            != pending_action
        {
            state.dependencies.update(&state.entries[&id].job);
            self.effects.push(Effect::Pending(id, pending_action));
        }
    }

    pub(crate) fn requeue(&mut self, id: JobId) {
        // A verdict of "never" has cancelled the jobs that waited then; this one needs its own.
        let state = self.state_mut();
        for &set in state.entries[&id].dependency_sets() {
            state.dependencies.reopen_nevers(set);
        }
        self.queue(id, JobState::Waiting);
    }
}

/// Whether a job that ended so has neither done its work nor been given up on.
fn is_dead(outcome: Outcome) -> bool {
    !matches!(outcome, Outcome::Succeeded | Outcome::Waived | Outcome::Cancelled)
}

/// A queue may give the type to all its jobs, but a shell that ran again would find no client.
fn is_idempotent(job: &Job) -> bool {
    let has = |name| job.attributes.types.contains_key(name);
    has(types::IDEMPOTENT) && !has(types::SHELL)
}

/// OAR's rule for resubmitting a job. It leaves out one that was stopped, and a reservation.
fn asks_to_continue(job: &Job, ending: Ending, ended: Time) -> bool {
    ending == Ending { outcome: Outcome::Failed, exit_code: Some(CONTINUE_STATUS) }
        && is_idempotent(job)
        && job.attributes.start_at.is_none()
        && job.pending_action != Some(PendingAction::Cancel)
        && !job.alternatives.is_empty()
        && job.state.booking().is_some_and(|run| ended.saturating_sub(run.start) > CONTINUE_AFTER)
}

/// An eviction costs an idempotent job or a process nothing. Any other job pays for it with a retry.
fn runs_again(job: &Job, outcome: Outcome) -> bool {
    let is_idempotent = is_idempotent(job) || job.attributes.elastic.is_some();
    let counted = job.attempts.saturating_sub(if is_idempotent { job.evictions } else { 0 });
    let has_retries = counted.max(1) <= job.attributes.retries;
    !job.alternatives.is_empty()
        && match outcome {
            Outcome::Preempted => is_idempotent || has_retries,
            Outcome::TimedOut => has_retries && !job.rules().timeout_is_final,
            Outcome::Failed | Outcome::Lost => has_retries,
            Outcome::Succeeded | Outcome::Waived | Outcome::Cancelled => false,
        }
}
