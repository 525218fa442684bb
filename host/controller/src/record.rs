//! What is kept of a job, so that it can be put back as it was.

use std::sync::Arc;

use slotwise_core::{
    Dependency, Eviction, Frame, Job, JobId, JobState, PendingAction, RetryPause, Time,
};
use slotwise_formats::admission::Asked;
use slotwise_formats::amendment::Amendment;
use slotwise_formats::job::Requests;
use slotwise_formats::spec::{Spec, SpecError};
use slotwise_formats::tasks::{Ids, Links};

use crate::run::Owner;

/// A group of tasks, or a plain job, as it was admitted.
#[derive(Clone, Debug, PartialEq)]
pub struct Admitted {
    /// The id of its first task.
    pub id: JobId,
    /// How many tasks it has.
    pub tasks: u64,
    /// The ids of the whole job.
    pub whole: Ids,
    /// What all its tasks wait for.
    pub after: Arc<[Dependency]>,
    /// When it was submitted.
    pub submitted: Time,
    /// Whom it runs as.
    pub owner: Owner,
    /// The owner's name.
    pub user: String,
    /// Without the job's environment, which may hold secrets and is kept apart.
    pub spec: Spec,
    /// What its owner asked for, if admission changed that. An update starts from it.
    pub asked: Option<Box<Asked>>,
    /// What the `admit` policies changed and said, in order.
    pub amendments: Vec<Amendment>,
}

impl Admitted {
    /// The name of its group, unless it is an array or a plain job.
    pub fn group_name(&self) -> Option<&str> {
        self.spec.groups.first().map(|group| group.name.as_str())
    }

    /// What all its tasks have in common.
    pub(crate) fn template(&self, requests: &mut Requests) -> Result<Job, SpecError> {
        let group = self.spec.task_group(JobId(*self.whole.start()), self.id)?;
        self.spec.clone().into_job((self.id, self.submitted, self.user.clone()), group, requests)
    }
}

/// A plain job or a task, and where it stands.
#[derive(Clone, Debug, PartialEq)]
pub struct JobRecord {
    /// Its id.
    pub id: JobId,
    /// Its group.
    pub admitted: Arc<Admitted>,
    /// Its number in the group, if it is a task.
    pub task: Option<Frame>,
    /// What it waits for, beyond what its group does.
    pub after: Vec<Dependency>,
    /// Where it stands.
    pub state: JobState,
    /// How often it has been started.
    pub attempts: u32,
    /// How many of those runs were preempted.
    pub evictions: u32,
    /// What a retry or a waiver by hand has left on it.
    pub pending_action: Option<PendingAction>,
    /// Whether its executor has been given it, and has not started it.
    pub is_starting: bool,
    /// Whether its executor has been told to stop it.
    pub is_stopping: bool,
    /// The eviction that is under way.
    pub eviction: Option<Eviction>,
    /// How often in a row it has failed at once.
    pub retry_pause: Option<RetryPause>,
}

impl JobRecord {
    /// A job that is no task, and to which nothing has happened yet.
    pub fn new(admitted: Arc<Admitted>, state: JobState) -> Self {
        Self {
            id: admitted.id,
            admitted,
            task: None,
            after: Vec::new(),
            state,
            attempts: 0,
            evictions: 0,
            pending_action: None,
            is_starting: false,
            is_stopping: false,
            eviction: None,
            retry_pause: None,
        }
    }

    /// Whether the two are of one group.
    pub fn is_beside(&self, other: &Self) -> bool {
        self.admitted.id == other.admitted.id
    }
}

/// The jobs that the records stand for, in the same order.
pub(crate) fn jobs_of(records: &[JobRecord]) -> Result<Vec<Job>, SpecError> {
    let (mut jobs, mut requests) = (Vec::with_capacity(records.len()), Requests::unlimited());
    for tasks in records.chunk_by(JobRecord::is_beside) {
        let template = tasks[0].admitted.template(&mut requests)?;
        for task in tasks {
            jobs.push(Job {
                id: task.id,
                after: Links::joined(&task.admitted.after, &task.after),
                state: task.state.clone(),
                attempts: task.attempts,
                evictions: task.evictions,
                pending_action: task.pending_action,
                ..template.clone()
            });
        }
    }
    Ok(jobs)
}
