//! What a player shows, in the shape of an expectation, so that the two can be compared.

use std::collections::BTreeSet;

use slotwise_core::{Booking, JobId, JobState, Reason};
use slotwise_formats::scenario::Amended;
use slotwise_formats::steps::Expectation;
use slotwise_formats::syntax::{Instant, Units};

use crate::player::{PlayError, Player};
use crate::usage::{actual_usage, checks_usage, is_only_about_usage};

const REFUSED: &str = "refused";

impl Player<'_> {
    /// `expected` with each of its keys set to what is so.
    pub(crate) fn actual(&self, expected: &Expectation) -> Result<Expectation, PlayError> {
        let Expectation { job, user, project, queue, fault, instance_type, level, .. } =
            expected.clone();
        let Expectation { group, task, complete, unmet, request, .. } = expected.clone();
        let is_about_tasks = group.is_some()
            || task.is_some()
            || complete.is_some()
            || unmet.is_some()
            || request.is_some();
        let names_owners = user.or(project).or(queue).is_some();
        let is_narrowed_in_vain = instance_type.or(level).is_some() && !checks_usage(expected);
        match (job, fault) {
            (Some(job), None)
                if !names_owners
                    && !is_narrowed_in_vain
                    && *expected
                        != Expectation {
                            job: Some(job),
                            group: group.clone(),
                            task,
                            ..Expectation::default()
                        } =>
            {
                if is_about_tasks {
                    self.actual_of_tasks(job, expected)
                } else {
                    Ok(self.with_processes(
                        JobId(job),
                        expected,
                        self.actual_of_job(JobId(job), expected),
                    ))
                }
            }
            (None, Some(cause))
                if *expected
                    == Expectation { fault: Some(cause.clone()), ..Expectation::default() } =>
            {
                Ok(
                    if self
                        .history()
                        .faults_of_step()
                        .any(|fault| fault.failure.cause.name() == cause)
                    {
                        expected.clone()
                    } else {
                        Expectation::default()
                    },
                )
            }
            (None, None) if checks_usage(expected) && is_only_about_usage(expected) => {
                Ok(actual_usage(&self.history().charges, expected))
            }
            _ => Err(PlayError::ChecksNothing(expected.to_string())),
        }
    }

    /// Expectations that pin down every job that waits or runs, or that has just ended.
    pub(crate) fn describe(&self, was_live: &BTreeSet<JobId>) -> Vec<Expectation> {
        let describe = |job: &JobId| {
            let (placed, some) = (self.booking(*job).is_some(), Some(String::new()));
            let (start, units) = (placed.then_some(Instant(0)), placed.then(Units::default));
            let all = Expectation {
                job: Some(job.0),
                state: some,
                start,
                units,
                reason: (!placed).then(|| "\0".into()),
                ..Expectation::default()
            };
            self.actual_of_job(*job, &all)
        };
        was_live.union(&self.live()).map(describe).collect()
    }

    pub(crate) fn live(&self) -> BTreeSet<JobId> {
        let state = self.state();
        state.queued().chain(state.booked()).map(|job| job.id).collect()
    }

    pub(crate) fn reason(&self, job: JobId) -> Option<&Reason> {
        let unplanned = || {
            self.history()
                .plan
                .unplanned
                .iter()
                .chain(&self.history().plan.delays)
                .find(|unplanned| unplanned.job == job)
                .map(|unplanned| &unplanned.reason)
        };
        self.history().cancelled.get(&job).or_else(unplanned)
    }

    /// Where a job is planned, runs, or last ran.
    fn booking(&self, id: JobId) -> Option<&Booking> {
        match &self.state().job(id)?.state {
            JobState::Waiting | JobState::Held => self
                .history()
                .plan
                .placements
                .iter()
                .find(|placed| placed.job == id)
                .map(|placed| &placed.booking),
            JobState::Ended(_) => self.history().last_run(id).map(|run| &run.booking),
            state => state.booking(),
        }
    }

    /// The code of its reason, the reason itself or why it was refused, and the policies' remarks.
    fn texts_about(&self, id: JobId) -> Vec<String> {
        let reason = self
            .reason(id)
            .into_iter()
            .chain(self.standing(id).and_then(|standing| standing.reason.as_ref()))
            .flat_map(|reason| [reason.code().into(), reason.to_string()]);
        let refusal = self.history().refused.get(&id).filter(|_| self.state().job(id).is_none());
        let remarks = self.history().remarks.get(&id).into_iter().flatten().cloned();
        reason.chain(refusal.map(ToString::to_string)).chain(remarks).collect()
    }

    pub(crate) fn actual_of_job(&self, id: JobId, expected: &Expectation) -> Expectation {
        let (job, cluster, booking) =
            (self.state().job(id), self.state().cluster(), self.booking(id));
        let Some(state) = job.map(|job| job.state.name()).or(self
            .history()
            .refused
            .contains_key(&id)
            .then_some(REFUSED))
        else {
            return Expectation {
                job: Some(id.0),
                state: Some("unknown".into()),
                ..Expectation::default()
            };
        };
        let texts = self.texts_about(id);
        let wants_a_place = [
            expected.start.is_some(),
            expected.units.is_some(),
            expected.alternative.is_some(),
            expected.counts.is_some(),
            expected.nodes.is_some(),
        ];
        // What was expected of the one says nothing of the other, so more is shown.
        let lost_its_place = booking.is_none() && wants_a_place.contains(&true);
        let is_refused_instead =
            state == REFUSED && (expected.amended.is_some() || expected.said.is_some());
        let found_a_place = booking.is_some() && expected.unplanned == Some(true);
        let counts = |levels: &std::collections::BTreeMap<String, u32>, booking: &Booking| {
            let held = cluster.counts(&booking.units);
            levels
                .keys()
                .map(|level| (level.clone(), held.get(level.as_str()).copied().unwrap_or(0)))
                .collect()
        };
        Expectation {
            job: Some(id.0),
            state: (expected.state.is_some() || is_refused_instead).then(|| state.into()),
            unplanned: (lost_its_place || (expected.unplanned.is_some() && !found_a_place))
                .then_some(booking.is_none()),
            reason: match &expected.reason {
                Some(wanted) if texts.iter().any(|text| text.contains(wanted)) => {
                    Some(wanted.clone())
                }
                wanted => texts
                    .first()
                    .cloned()
                    .filter(|_| wanted.is_some() || lost_its_place || is_refused_instead),
            },
            start: booking
                .filter(|_| expected.start.is_some() || found_a_place)
                .map(|booking| Instant(booking.start)),
            units: booking
                .filter(|_| expected.units.is_some() || found_a_place)
                .map(|booking| Units(booking.units.clone())),
            alternative: booking
                .filter(|_| expected.alternative.is_some())
                .map(|booking| booking.alternative),
            counts: expected
                .counts
                .as_ref()
                .zip(booking)
                .map(|(levels, booking)| counts(levels, booking)),
            nodes: booking.filter(|_| expected.nodes.is_some()).map(|booking| {
                cluster
                    .nodes_of(&booking.units)
                    .into_iter()
                    .map(|node| cluster.node_name(node).into())
                    .collect()
            }),
            ..self.with_admission(id, expected, actual_usage(&self.history().charges, expected))
        }
    }

    /// A job that was refused, or was there from the start, has no `amended` or `said` to show.
    fn with_admission(&self, id: JobId, expected: &Expectation, rest: Expectation) -> Expectation {
        let admitted = self.simulation.controller.admitted(id);
        let amended = admitted.map(|it| Amended::of(&it.spec, &it.amendments));
        let said = admitted.zip(expected.said.as_ref()).map(|(admitted, wanted)| {
            let messages = admitted.amendments.iter().filter_map(|it| it.message.as_deref());
            let all = Vec::from_iter(messages).join(" ");
            if !wanted.is_empty() && all.contains(wanted) { wanted.clone() } else { all }
        });
        Expectation { amended: amended.filter(|_| expected.amended.is_some()), said, ..rest }
    }
}
