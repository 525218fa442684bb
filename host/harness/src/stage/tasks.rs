//! Steps and expectations that name a whole job, a group or a task.

use slotwise_core::{Event, JobId, JobState, Outcome};
use slotwise_formats::steps::{ExitEntry, Expectation};
use slotwise_formats::tasks::{Ids, JobRef};

use super::Stage;

impl Stage<'_> {
    /// As in the daemon, an action on several tasks applies to those that it can.
    pub(super) fn act(&mut self, job: &JobRef, event: fn(JobId) -> Event) -> Result<(), String> {
        let ids = self.directory.ids(job)?;
        self.scheduler.apply_to_each(ids, event).map_err(|refusal| refusal.to_string())?;
        self.carry_out_effects()
    }

    /// Ends those of the named tasks that run.
    pub(super) fn exit(&mut self, entry: &ExitEntry) -> Result<(), String> {
        let ids = self.directory.ids(&entry.job)?;
        let state = self.scheduler.state();
        let runs = |&id: &JobId| {
            state
                .job(id)
                .is_some_and(|it| matches!(it.state, JobState::Running(_)) && !it.is_placeholder())
        };
        let mut running: Vec<JobId> = ids.clone().map(JobId).filter(runs).collect();
        // The core says why, if there are none.
        running.extend(running.is_empty().then_some(JobId(*ids.start())));
        let outcome = if entry.code == 0 { Outcome::Succeeded } else { Outcome::Failed };
        for job in running {
            entry.peak_mib.map_or(Ok(()), |peak_mib| self.apply(Event::Peak(job, peak_mib)))?;
            self.end_with(job, outcome, entry.code)?;
        }
        Ok(())
    }

    /// `expected` as it is of the first of its tasks that differs, with the sums over them all.
    pub(crate) fn actual_of_tasks(
        &self,
        id: u64,
        expected: &Expectation,
    ) -> Result<Expectation, String> {
        let Expectation { group, task, unmet, complete, request, .. } = expected.clone();
        let ids: Ids = self.directory.ids(&JobRef { id, group: group.clone(), task })?;
        let (state, jobs) = (self.scheduler.state(), || ids.clone().map(JobId));
        let rest = Expectation {
            group: None,
            task: None,
            unmet: None,
            complete: None,
            request: None,
            ..expected.clone()
        };
        let each = jobs().map(|job| {
            let actual = self.actual_of_job(job, &Expectation { job: Some(job.0), ..rest.clone() });
            Expectation { job: Some(id), ..actual }
        });
        let odd = each.into_iter().find(|actual| *actual != rest);
        let is_complete = |job| {
            let outcome = state.job(job).and_then(|job| job.state.outcome());
            matches!(outcome, Some(Outcome::Succeeded | Outcome::Waived))
        };
        let asked = jobs()
            .filter_map(|job| Some(state.job(job)?.alternatives.first()?.request.to_string()));
        let other_request =
            asked.into_iter().find(|asked| request.as_ref().is_some_and(|it| it != asked));
        Ok(Expectation {
            group,
            task,
            unmet: unmet.map(|_| jobs().map(|job| state.unmet_dependencies(job)).sum()),
            complete: complete.map(|_| jobs().all(is_complete)),
            request: other_request.or(request),
            ..odd.unwrap_or(rest)
        })
    }
}
