//! Trying a candidate on a copy of the live state.

use std::sync::Arc;

use slotwise_core::{
    AFTER_SUCCESS, Alternative, Dependency, Event, Job, JobAttributes, JobId, Outcome, Request,
    Scheduler, Scope, State, Term,
};
use slotwise_engines::now;
use slotwise_formats::admission::{EditableFields, Review};
use slotwise_formats::plan::FaultEntry;
use slotwise_formats::syntax::Length;

use super::SwapError;
use crate::active::Active;

/// Far above the ids of real jobs, and still exact in a language that has only doubles.
const FIRST_PROBE_ID: u64 = 1 << 52;
const PROBE_USER: &str = "trial";

/// Fails if any call of any hook does. A few made-up jobs in each queue see to it that every hook is
/// called even on an idle cluster.
pub(crate) fn run(state: Arc<State>, candidate: &Active) -> Result<(), SwapError> {
    let mut policies = candidate.shadow_instances()?;
    let (mut scheduler, now) = (Scheduler::new(state), now());
    let mut events = vec![
        Event::Reshape(Arc::clone(&candidate.cluster), candidate.generation.config.guard.0),
        Event::Rejudge,
    ];
    let leaf = candidate
        .cluster
        .counts(&slotwise_core::Span::new(0, 1).into())
        .into_keys()
        .next()
        .unwrap_or_default();
    let alternative =
        Alternative { request: Request::new(vec![Term::whole(leaf, 1)]), walltime: 60 };
    for (queue, first) in candidate.policy_sets.keys().zip((FIRST_PROBE_ID..).step_by(4)) {
        let attributes = Arc::new(JobAttributes {
            user: PROBE_USER.into(),
            queue: queue.clone(),
            ..JobAttributes::default()
        });
        let mut jobs: Vec<Job> = (first..first + 4)
            .map(|id| Job::waiting(JobId(id), now, Arc::clone(&attributes), alternative.clone()))
            .collect();
        jobs[2].after = [Dependency::new(JobId(first), AFTER_SUCCESS.into())].into();
        let booking = slotwise_core::Booking {
            start: now - 30,
            walltime: 60,
            units: Default::default(),
            alternative: 0,
        };
        jobs[3].state = slotwise_core::JobState::Running(booking);
        events.extend([
            Event::ResumeQueue(queue.clone()),
            Event::Submit(jobs),
            Event::End(JobId(first + 3), Outcome::Succeeded.into(), now),
        ]);
    }
    for event in events {
        scheduler.apply(event).map_err(SwapError::invalid)?;
    }

    let faults =
        tracing::subscriber::with_default(tracing::subscriber::NoSubscriber::new(), || {
            let mut faults = scheduler.cycle(now, &mut policies, Scope::Forecast).faults;
            for queue in candidate.policy_sets.keys() {
                let shown = submission(queue, &alternative, leaf);
                if let Err(fault) = scheduler.review(now, &mut policies, queue, &shown) {
                    faults.push(*fault);
                }
            }
            faults
        });
    match faults.first().map(FaultEntry::from) {
        Some(FaultEntry { hook, policy, message, .. }) => {
            Err(SwapError::Trial { hook, policy, message })
        }
        None => Ok(()),
    }
}

/// What the `admit` policy is shown of a made-up job.
fn submission(queue: &str, alternative: &Alternative, leaf: &str) -> String {
    let (request, walltime) = (alternative.request.to_string(), Length(alternative.walltime));
    let fields =
        &EditableFields { queue: queue.into(), request, walltime, ..EditableFields::default() };
    let (command, counts) = (&["true".into()], [(leaf, 1)].into());
    Review { fields, user: PROBE_USER, user_jobs: 0, command, tasks: 1, at: None, counts }.to_json()
}
