//! Steps and expectations that name a whole job, a group or a task.

use slotwise_core::{Ending, Event, JobId, Outcome};
use slotwise_formats::steps::{ExitEntry, Expectation};
use slotwise_formats::tasks::{Ids, JobRef};

use super::{PlayError, Player};

impl Player<'_> {
    /// Ends those of the named tasks that run.
    pub(super) fn exit(&mut self, entry: &ExitEntry) -> Result<(), PlayError> {
        let ids = self.script.directory.ids(&entry.job).map_err(PlayError::invalid)?;
        let outcome = if entry.code == 0 { Outcome::Succeeded } else { Outcome::Failed };
        let (ending, mut has_ended_one) = (Ending { outcome, exit_code: Some(entry.code) }, false);
        for job in ids.clone().map(JobId) {
            has_ended_one |= self.simulation.exit(job, ending, entry.peak_mib, &mut self.script);
        }
        if !has_ended_one {
            // The core says why not, unless that is a placeholder, which has no process to exit.
            let (first, now) = (JobId(*ids.start()), self.now());
            self.simulation.controller.describe(Event::End(first, ending, now), now)?;
        }
        Ok(())
    }

    /// `expected` as it is of the first of its tasks that differs, with the sums over them all.
    pub(crate) fn actual_of_tasks(
        &self,
        id: u64,
        expected: &Expectation,
    ) -> Result<Expectation, PlayError> {
        let Expectation { group, task, unmet, complete, request, .. } = expected.clone();
        let ids: Ids = self
            .script
            .directory
            .ids(&JobRef { id, group: group.clone(), task })
            .map_err(PlayError::invalid)?;
        let (state, jobs) = (self.state(), || ids.clone().map(JobId));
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
