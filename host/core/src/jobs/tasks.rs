//! Jobs that are made of groups of tasks.
//!
//! Each task is a [`Job`] of its own. The tasks of a group have consecutive ids, group follows
//! group, and the whole goes by the id of its first task. An array is one group with no name.

use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use crate::{Job, JobId, Time};

/// What tells the tasks of a group apart: a frame of a film, or an index of an array.
pub type Frame = i64;

/// What the host does for the tasks of a group beyond what it does for any job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TaskRules {
    /// A task that fails is waived at once, and not tried again.
    pub auto_waive: bool,
    /// A task that is stopped at its walltime is not tried again.
    pub timeout_is_final: bool,
    /// The group's request for memory follows what its tasks really use.
    pub fit_memory: bool,
}

/// Tasks that share a command and a request. Each finds its group in its
/// [attributes](crate::JobAttributes).
#[derive(Debug, PartialEq, Eq)]
pub struct TaskGroup {
    /// The id of the whole job.
    pub job: JobId,
    /// The id of its first task.
    pub first: JobId,
    /// Unique in the job; empty for an array.
    pub name: String,
    /// How its tasks are treated.
    pub rules: TaskRules,
    /// How many of its tasks may run at once. Only an array has such a limit.
    pub throttle: Option<NonZeroU32>,
    frames: Vec<Frame>,
    chunk: usize,
    /// The positions of the tasks, by rising number.
    by_number: Vec<u32>,
}

impl TaskGroup {
    /// Cuts `frames`, which are distinct and at least one, into tasks of `chunk` frames each.
    pub fn new(job: JobId, first: JobId, name: String, frames: Vec<Frame>, chunk: u32) -> Self {
        let chunk = chunk.max(1) as usize;
        let mut by_number = Vec::from_iter(0..frames.len().div_ceil(chunk) as u32);
        by_number.sort_by_key(|&position| frames[position as usize * chunk]);
        Self {
            job,
            first,
            name,
            rules: TaskRules::default(),
            throttle: None,
            frames,
            chunk,
            by_number,
        }
    }

    /// How many tasks it has.
    pub fn size(&self) -> usize {
        self.by_number.len()
    }

    /// The ids of its tasks.
    pub fn ids(&self) -> RangeInclusive<u64> {
        self.first.0..=self.first.0 + self.size() as u64 - 1
    }

    /// The frames of all its tasks, in order.
    pub fn frames(&self) -> &[Frame] {
        &self.frames
    }

    /// How many frames a task has, unless it is the last.
    pub fn chunk(&self) -> usize {
        self.chunk
    }

    /// Where one of its tasks stands among them, from 0.
    pub fn position(&self, task: JobId) -> usize {
        (task.0 - self.first.0) as usize
    }

    /// The frames of one of its tasks.
    pub fn frames_of(&self, task: JobId) -> &[Frame] {
        let start = self.position(task) * self.chunk;
        &self.frames[start..self.frames.len().min(start + self.chunk)]
    }

    /// The number of one of its tasks, which is that task's first frame.
    pub fn number(&self, task: JobId) -> Frame {
        self.frames_of(task)[0]
    }

    /// The task with this number.
    pub fn find(&self, number: Frame) -> Option<JobId> {
        let number_at = |&position: &u32| self.frames[position as usize * self.chunk];
        let index = self.by_number.binary_search_by_key(&number, number_at).ok()?;
        Some(JobId(self.first.0 + u64::from(self.by_number[index])))
    }
}

/// The order in which jobs reach the policies. The groups of one job take turns, task by task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Arrival {
    submitted: Time,
    job: JobId,
    position: usize,
}

impl Arrival {
    pub(crate) fn submitted(self) -> Time {
        self.submitted
    }

    /// A place behind all tasks of the same job, and before the next job.
    pub(crate) fn after_its_job(self) -> Self {
        Self { position: usize::MAX, ..self }
    }
}

impl Job {
    /// The group that it is a task of.
    pub fn group(&self) -> Option<&TaskGroup> {
        self.attributes.group.as_deref()
    }

    /// The id of the job that it is a task of, or else its own.
    pub fn whole(&self) -> JobId {
        self.group().map_or(self.id, |group| group.job)
    }

    pub(crate) fn rules(&self) -> TaskRules {
        self.group().map(|group| group.rules).unwrap_or_default()
    }

    pub(crate) fn arrival(&self) -> Arrival {
        let position = self.group().map_or(0, |group| group.position(self.id));
        Arrival { submitted: self.submitted, job: self.whole(), position }
    }
}
