//! Which ids the tasks of a job have.

use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::HashSet;
use slotwise_core::{Frame, JobId, TaskGroup, TaskRules};

use super::TaskGroupEntry;
use crate::syntax::{FRAMES_MAX, parse_frames, parse_indexes};
use crate::text::{excerpt, suggest};

/// The most groups in one job.
pub const GROUPS_MAX: usize = 2000;
/// The most tasks in one group. A job may have five times as many.
pub const TASKS_MAX: usize = 100_000;
const NAME_BYTES_MAX: usize = 200;

/// The ids of a job, or of some of its tasks.
pub type Ids = RangeInclusive<u64>;

/// The groups of a job, of which a plain job has none. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Layout {
    job: JobId,
    groups: Arc<[Arc<TaskGroup>]>,
}

/// A name must not be taken for a number, and must be safe in a command and in a path.
pub(super) fn check_name(name: &str) -> Result<(), String> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    let last = name.rsplit('.').next().unwrap_or_default();
    if is_plain
        && name.len() <= NAME_BYTES_MAX
        && !last.is_empty()
        && last.parse::<Frame>().is_err()
    {
        return Ok(());
    }
    Err(format!(
        "needs a `name` of up to {NAME_BYTES_MAX} letters, digits, `_`, `-` and `.`, which is not a number and does not end in a dot and one"
    ))
}

impl TaskGroupEntry {
    /// The group, as part of `job` and with ids from `first`.
    pub fn lay_out(&self, job: JobId, first: JobId) -> Result<TaskGroup, String> {
        check_name(&self.name)?;
        let frames = match (&self.frames, self.count) {
            (Some(_), Some(_)) => return Err("has both `frames` and `count`; keep one".into()),
            (Some(frames), None) => parse_frames(frames).map_err(|error| error.to_string())?,
            (None, Some(count)) if !(1..=FRAMES_MAX).contains(&(count as usize)) => {
                return Err(format!("needs a `count` from 1 to {FRAMES_MAX}"));
            }
            (None, count) => (0..count.map_or(1, Frame::from)).collect(),
        };
        let chunk = match self.chunk {
            Some(0) => return Err("needs a `chunk` of at least 1".into()),
            chunk => chunk.unwrap_or(1),
        };
        if frames.len().div_ceil(chunk as usize) > TASKS_MAX {
            return Err(format!("has more than {TASKS_MAX} tasks; give it a larger `chunk`"));
        }
        let Self { auto_waive, timeout_is_final, fit_memory, .. } = *self;
        let mut group = TaskGroup::new(job, first, self.name.clone(), frames, chunk);
        group.rules = TaskRules { auto_waive, timeout_is_final, fit_memory };
        Ok(group)
    }
}

impl Layout {
    /// A job that has no tasks.
    pub fn plain(job: JobId) -> Self {
        Self { job, groups: Arc::default() }
    }

    /// A job with an `array`, or `groups`, or neither.
    pub fn new(
        job: JobId,
        array: Option<&str>,
        entries: &[TaskGroupEntry],
    ) -> Result<Self, String> {
        match (array, entries.len()) {
            (None, 0) => return Ok(Self::plain(job)),
            _ if job.0 > i64::MAX as u64 => return Err("the job has too large an id".into()),
            (Some(array), 0) => {
                let indexes = parse_indexes(array).map_err(|error| error.to_string())?;
                let frames = indexes.into_iter().map(Frame::from).collect();
                let only = TaskGroup::new(job, job, String::new(), frames, 1);
                return Ok(Self { job, groups: [Arc::new(only)].into() });
            }
            (Some(_), _) => return Err("the job has both `array` and `groups`; keep one".into()),
            (None, 1..=GROUPS_MAX) => {}
            (None, _) => return Err(format!("the job has more than {GROUPS_MAX} groups")),
        }
        let (mut groups, mut names) = (Vec::new(), HashSet::default());
        let (mut tasks, mut frames) = (0, 0);
        for entry in entries {
            let name = excerpt(&entry.name, 60);
            let group = entry
                .lay_out(job, JobId(job.0 + tasks as u64))
                .map_err(|error| format!("group `{name}`: {error}"))?;
            if !names.insert(&entry.name) {
                return Err(format!("the job has two groups named `{name}`; rename one"));
            }
            (tasks, frames) = (tasks + group.size(), frames + group.frames().len());
            if tasks > 5 * TASKS_MAX || frames > FRAMES_MAX {
                let most = 5 * TASKS_MAX;
                return Err(format!(
                    "the job has more than {most} tasks or {FRAMES_MAX} frames; split it"
                ));
            }
            groups.push(Arc::new(group));
        }
        Ok(Self { job, groups: groups.into() })
    }

    /// Its groups, in order.
    pub fn groups(&self) -> &[Arc<TaskGroup>] {
        &self.groups
    }

    /// The ids of the whole job.
    pub fn ids(&self) -> Ids {
        self.job.0..=self.groups.last().map_or(self.job.0, |last| *last.ids().end())
    }

    /// The group with this name, or the only one.
    pub fn group(&self, name: Option<&str>) -> Result<&TaskGroup, String> {
        let names =
            || self.groups.iter().map(|group| group.name.as_str()).filter(|it| !it.is_empty());
        match (name, &*self.groups) {
            (None, [only]) => Ok(only),
            (None, []) => Err("the job has no tasks".into()),
            (None, [first, ..]) => Err(format!("name the group too, such as `{}`", first.name)),
            (Some(name), groups) => {
                groups.iter().find(|group| group.name == name).map(Arc::as_ref).ok_or_else(|| {
                    format!(
                        "the job has no group `{}`; {}",
                        excerpt(name, 60),
                        suggest(name, names())
                    )
                })
            }
        }
    }

    /// The ids of the whole job, a group or a task.
    pub fn select(&self, group: Option<&str>, task: Option<Frame>) -> Result<Ids, String> {
        match (group, task) {
            (None, None) => Ok(self.ids()),
            (_, None) => Ok(self.group(group)?.ids()),
            (_, Some(number)) => task_of(self.group(group)?, number).map(|id| id.0..=id.0),
        }
    }
}

pub(super) fn task_of(group: &TaskGroup, number: Frame) -> Result<JobId, String> {
    group.find(number).ok_or_else(|| match group.frames().iter().position(|&it| it == number) {
        Some(index) => {
            let holder = group.frames()[index - index % group.chunk()];
            format!("frame {number} is part of task {holder}; name that")
        }
        None => format!("no task has the number {number}"),
    })
}
