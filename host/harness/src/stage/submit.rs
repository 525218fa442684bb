//! A step's submissions, which pass the `admit` policy as they would in the daemon.

use std::sync::Arc;

use slotwise_core::{Admission, Alternative, Event, Fault, Job, JobId, JobState, Profile, UnitSet};
use slotwise_formats::admission::{Review, Terms};
use slotwise_formats::policy::give_types;
use slotwise_formats::scenario::JobEntry;
use slotwise_formats::syntax::{Instant, Length, in_terms_of, parse_request};
use slotwise_formats::types;

use super::Stage;

pub(crate) const INVALID_AMENDMENT: &str = "the admit policy made the job invalid";

impl Stage<'_> {
    pub(super) fn submit(&mut self, mut entry: JobEntry) -> Result<(), String> {
        entry.submitted = Instant(self.now);
        let (id, mut jobs) = (JobId(entry.id), Vec::new());
        if entry.elastic.as_ref().is_some_and(|elastic| !elastic.processes.is_empty()) {
            return Err("has just been submitted, so it has no `processes` yet".into());
        }
        let sequels = self.directory.expand(entry, |_| {}, &mut jobs)?;
        for tasks in jobs.chunk_by_mut(|a, b| Arc::ptr_eq(&a.profile, &b.profile)) {
            let mut admitted = match self.admit(tasks[0].clone()) {
                Ok(admitted) => admitted,
                Err(refusal) => {
                    self.refused.insert(id, refusal);
                    return Ok(());
                }
            };
            give_types(&self.lineup.queues, &mut admitted.profile);
            for task in tasks {
                *task = Job { id: task.id, after: Arc::clone(&task.after), ..admitted.clone() };
            }
        }
        if let Some((_, obstacle)) =
            self.scheduler.first_obstacle(&jobs, &self.office.policies.tree, self.now)
        {
            self.refused.insert(id, obstacle.to_string());
            return Ok(());
        }
        [Event::Submit(jobs)].into_iter().chain(sequels).try_for_each(|event| self.apply(event))
    }

    /// The job as amended, or the reason that it is turned away.
    fn admit(&mut self, job: Job) -> Result<Job, String> {
        let admitted: Vec<(Terms, Alternative)> = job
            .alternatives
            .iter()
            .map(|alternative| self.admit_one(&job, alternative.clone()))
            .collect::<Result<_, _>>()?;
        let Some((terms, _)) = admitted.first() else { return Ok(job) };
        admitted.iter().try_for_each(|(other, _)| terms.agree_with(other))?;
        let Terms { name, project, queue, priority, labels, types, retries, hold, .. } =
            terms.clone();
        let profile = Profile {
            name,
            project,
            queue,
            priority,
            labels,
            types,
            retries,
            ..Profile::clone(&job.profile)
        };
        let state = match job.state {
            JobState::Waiting | JobState::Held if hold => JobState::Held,
            JobState::Held => JobState::Waiting,
            state => state,
        };
        let alternatives = admitted.into_iter().map(|(_, alternative)| alternative).collect();
        Ok(Job { profile: profile.into(), alternatives, state, ..job })
    }

    fn admit_one(
        &mut self,
        job: &Job,
        mut alternative: Alternative,
    ) -> Result<(Terms, Alternative), String> {
        let Profile { name, project, queue, priority, labels, types, retries, .. } =
            Profile::clone(&job.profile);
        let (walltime, hold) = (Length(alternative.walltime), job.state == JobState::Held);
        let mut terms = Terms {
            name,
            project,
            queue,
            priority,
            request: String::new(),
            walltime,
            labels,
            types,
            retries,
            hold,
        };
        let mut asked = Vec::new();
        loop {
            alternative.request =
                in_terms_of(&alternative.request, self.scheduler.state().cluster());
            terms.request = alternative.request.to_string();
            let set = self.office.policies.queue(&terms.queue).policy_set;
            let footprint = self.scheduler.footprint(std::slice::from_ref(&alternative));
            if asked.contains(&set) || self.office.policies.sets[set].admit.is_none() {
                return footprint
                    .map(|_| (terms, alternative))
                    .map_err(|misfit| misfit.to_string());
            }
            asked.push(set);
            match self.review(&terms, job, &footprint.unwrap_or_default())? {
                Admission::Accept => {}
                Admission::Refuse(message) => return Err(message),
                Admission::Amend(changes) => {
                    (terms, alternative) = amend(&terms, &changes)
                        .map_err(|error| format!("{INVALID_AMENDMENT}: {error}"))?;
                }
            }
        }
    }

    fn review(
        &mut self,
        terms: &Terms,
        job: &Job,
        footprint: &UnitSet,
    ) -> Result<Admission, String> {
        let (state, user) = (self.scheduler.state(), &job.profile.user);
        let live = state.queued().chain(state.booked());
        let shown = Review {
            terms,
            user,
            user_jobs: live.filter(|job| job.profile.user == *user).count() as u64,
            command: &["true".into()],
            tasks: job.group().map_or(1, |group| group.size() as u64),
            at: job.profile.start_at,
            counts: state.cluster().counts(footprint),
        }
        .to_json();
        self.scheduler
            .review(self.now, &mut self.office.policies, &terms.queue, &shown)
            .inspect_err(|fault| self.faults.push(Fault::clone(fault)))
            .inspect_err(|fault| self.all_faults.push((self.now, Fault::clone(fault))))
            .map_err(|fault| fault.failure.message)
    }
}

fn amend(terms: &Terms, changes: &str) -> Result<(Terms, Alternative), String> {
    let terms = terms.amended(changes)?;
    types::check(&terms.types)?;
    let request = parse_request(&terms.request).map_err(|error| error.to_string())?;
    match terms.walltime.0 {
        0 => Err("a walltime is at least one second".into()),
        walltime => Ok((terms, Alternative { request, walltime })),
    }
}
