//! Checking the gangs' lists against their jobs.

use std::collections::BTreeSet;

use super::Gang;
use crate::state::validate::{ensure, ensure_same};
use crate::{Broken, Invariant, JobId, JobState, State};

impl State {
    pub(crate) fn validate_gangs(&self) -> Result<(), Broken> {
        let (mut wanted, mut held, mut tasks) = (Vec::new(), Vec::new(), Vec::new());
        for job in self.entries.values().map(|entry| &entry.job) {
            let Some(member) = &job.attributes.member else { continue };
            match (&job.state, job.is_placeholder()) {
                (JobState::Waiting | JobState::Held, true) => wanted.push((member.gang, job.id)),
                (JobState::Waiting | JobState::Held, false) => tasks.push((member.gang, job.id)),
                (JobState::Running(_), true) => held.push((member.gang, job.id)),
                _ => {}
            }
        }
        let compare = |list: fn(&Gang) -> &BTreeSet<JobId>, expected: Vec<(JobId, JobId)>| {
            let mut kept = BTreeSet::new();
            for (&id, gang) in &self.gangs {
                kept.extend(list(gang).iter().map(|&job| (id, job)));
            }
            ensure_same(Invariant::Gangs, &kept, expected, |&(_, job)| job)
        };
        compare(|gang| &gang.wanted, wanted)?;
        compare(|gang| &gang.held, held)?;
        compare(|gang| &gang.tasks, tasks)?;
        for (&id, gang) in &self.gangs {
            ensure(!gang.is_empty(), Invariant::Gangs, id)?;
            let stranger = gang.displaced.difference(&gang.tasks).next().copied();
            ensure(stranger.is_none(), Invariant::Gangs, stranger)?;
        }
        Ok(())
    }
}
