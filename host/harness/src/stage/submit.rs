//! A step's submissions, which pass the `admit` policy as they would in the daemon.

use slotwise_core::{Admission, DEFAULT_QUEUE, Event, Fault, Job, JobId, JobState, UnitSet};
use slotwise_formats::admission::{Review, Terms};
use slotwise_formats::job::Requests;
use slotwise_formats::scenario::JobEntry;
use slotwise_formats::syntax::{Instant, Length, parse_request};

use super::Stage;

pub(crate) const INVALID_AMENDMENT: &str = "the admit policy made the job invalid";

impl Stage<'_> {
    pub(super) fn submit(&mut self, mut entry: JobEntry) -> Result<(), String> {
        entry.submitted = Instant(self.now);
        let mut asked = Vec::new();
        let refusal = loop {
            let job = entry.clone().into_job(&mut Requests::default())?;
            let (set, footprint) = (
                self.office.policies.queue(&job.profile.queue).policy_set,
                self.scheduler.footprint(&job.alternatives),
            );
            if asked.contains(&set) || job.alternatives.is_empty() {
                match footprint {
                    Err(misfit) if !job.alternatives.is_empty() => break misfit.to_string(),
                    _ => return self.apply(Event::Submit(vec![job])),
                }
            }
            asked.push(set);
            if let Err(refusal) = self.review(&mut entry, &job, &footprint.unwrap_or_default()) {
                break refusal;
            }
        };
        self.refused.insert(JobId(entry.id), refusal);
        Ok(())
    }

    /// Amends the entry as the `admit` policy says, or gives the reason that it is turned away.
    fn review(
        &mut self,
        entry: &mut JobEntry,
        job: &Job,
        footprint: &UnitSet,
    ) -> Result<(), String> {
        let JobEntry { name, project, priority, labels, retries, user, .. } = entry.clone();
        let (request, walltime) =
            (job.alternatives[0].request.to_string(), Length(job.alternatives[0].walltime));
        let queue = entry.queue.clone().unwrap_or_else(|| DEFAULT_QUEUE.into());
        let terms = &Terms {
            name,
            project,
            queue,
            priority,
            request,
            walltime,
            labels,
            retries,
            hold: job.state == JobState::Held,
        };
        let state = self.scheduler.state();
        let user_jobs =
            state.queued().chain(state.booked()).filter(|job| job.profile.user == user).count()
                as u64;
        let shown = Review {
            terms,
            user: &user,
            user_jobs,
            command: &["true".into()],
            tasks: 1,
            counts: state.cluster().counts(footprint),
        }
        .to_json();
        let admission =
            self.scheduler.review(self.now, &mut self.office.policies, &terms.queue, &shown);
        let amended = match admission
            .inspect_err(|fault| self.faults.push(Fault::clone(fault)))
            .map_err(|fault| fault.failure.message)?
        {
            Admission::Accept => return Ok(()),
            Admission::Refuse(message) => return Err(message),
            Admission::Amend(changes) => {
                terms.amended(&changes).map_err(|error| format!("{INVALID_AMENDMENT}: {error}"))?
            }
        };
        if (&amended.request, amended.walltime) != (&terms.request, terms.walltime) {
            parse_request(&amended.request)
                .map_err(|error| format!("{INVALID_AMENDMENT}: {error}"))?;
            (entry.request, entry.walltime, entry.alternatives) =
                (Some(amended.request), Some(amended.walltime), Vec::new());
        }
        let Terms { name, project, queue, priority, labels, retries, hold, walltime, .. } = amended;
        *entry = JobEntry {
            name,
            project,
            queue: Some(queue),
            priority,
            labels,
            retries,
            state: hold.then(|| "held".into()),
            ..entry.clone()
        };
        if walltime.0 == 0 {
            Err(format!("{INVALID_AMENDMENT}: a walltime is at least one second"))
        } else {
            Ok(())
        }
    }
}
