//! Turning what groups say that they wait for into the dependencies of each task.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;

use slotwise_core::{AFTER_SUCCESS, Dependency, JobId, OnRetry, TaskGroup};

use super::entry::{GroupAfter, Link, TaskGroupEntry};
use super::layout::{Layout, SelectError, task_of};
use super::pairing::{RangeMismatch, frame_by_frame, is_one_piece, previous_frame};
use crate::job::JobName;

/// The most links from the tasks of one job to upstream tasks. Tasks that wait alike share theirs.
const LINKS_MAX: usize = 2_000_000;
/// The most times that the tasks of one job may wait for a whole group or job.
const WAITS_MAX: usize = 10_000_000;

/// Why the dependencies of a job cannot be made.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum LinkError {
    #[error(
        "the job has too many dependencies; a job has at most {LINKS_MAX} links to other tasks, and its tasks wait at most {WAITS_MAX} times for a whole group"
    )]
    TooMany,
    #[error("group `{group}`, in `after`: {cause}")]
    InGroup { group: String, cause: AfterError },
}

/// What is wrong with an entry of a group's `after`.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum AfterError {
    #[error(transparent)]
    Select(#[from] SelectError),
    #[error(transparent)]
    Ranges(#[from] RangeMismatch),
    #[error("name a `job` or a `group`")]
    NoUpstream,
    #[error("a sim-frame link needs a `task`")]
    TaskNeeded,
    #[error("this `link` chooses the upstream task itself; leave out `task`")]
    TaskNotAllowed,
}

/// The dependencies of the tasks of one group, or of a plain job.
#[derive(Debug, Default)]
pub struct Links {
    /// Those of all its tasks.
    pub shared: Arc<[Dependency]>,
    /// Those that some tasks have besides.
    pub own: BTreeMap<JobId, Vec<Dependency>>,
    /// How many links the scheduler keeps for them.
    pub cost: usize,
}

impl Links {
    /// All dependencies of one task.
    pub fn of(&self, task: JobId) -> Arc<[Dependency]> {
        Self::joined(&self.shared, self.own.get(&task).map_or(&[], Vec::as_slice))
    }

    /// A task with none of its own has the very list of its neighbours, which is then judged once.
    pub fn joined(shared: &Arc<[Dependency]>, own: &[Dependency]) -> Arc<[Dependency]> {
        if own.is_empty() {
            Arc::clone(shared)
        } else {
            shared.iter().chain(own).cloned().collect()
        }
    }
}

#[derive(Default)]
struct Budget {
    links: usize,
    waits: usize,
    spans: HashSet<Dependency>,
}

impl Budget {
    /// Counts a dependency that is in this many lists, and holds back this many tasks.
    fn spend(
        &mut self,
        dependency: &Dependency,
        lists: usize,
        tasks: usize,
    ) -> Result<(), LinkError> {
        if dependency.is_span() {
            self.wait(tasks)?;
            if self.spans.insert(dependency.clone()) {
                let length = dependency.through.0.saturating_sub(dependency.on.0);
                self.links += length.min(LINKS_MAX as u64) as usize;
            }
        }
        self.links += lists;
        if self.links > LINKS_MAX { Err(LinkError::TooMany) } else { Ok(()) }
    }

    fn wait(&mut self, tasks: usize) -> Result<(), LinkError> {
        self.waits += tasks;
        if self.waits > WAITS_MAX { Err(LinkError::TooMany) } else { Ok(()) }
    }
}

impl Layout {
    /// The dependencies of each group, or of a plain job. `common` are those of the whole job.
    pub fn link(
        &self,
        entries: &[TaskGroupEntry],
        common: &[Dependency],
        find: impl Fn(&JobName) -> Layout,
    ) -> Result<Vec<Links>, LinkError> {
        let (mut budget, mut all) = (Budget::default(), Vec::new());
        for index in 0..self.groups().len().max(1) {
            let (group, spent) = (self.groups().get(index), budget.links);
            let (mut shared, mut own) = (common.to_vec(), BTreeMap::<_, Vec<_>>::new());
            let afters = entries.get(index).map_or(&[][..], |entry| &entry.after);
            for after in afters {
                let Some(group) = group else { break };
                // All tasks are paired, though `only` keeps the links of one.
                if after.only.is_some()
                    && matches!(after.link, Link::FrameByFrame | Link::PreviousFrame)
                {
                    budget.wait(group.size())?;
                }
                let target = after.job.as_ref().map_or_else(|| self.clone(), &find);
                let dependencies = after
                    .dependencies(group, &target)
                    .map_err(|cause| LinkError::InGroup { group: group.name.clone(), cause })?;
                for (task, dependency) in dependencies {
                    match task {
                        Some(task) => {
                            budget.spend(&dependency, 1, 1)?;
                            own.entry(task)
                                .or_insert_with(|| Vec::with_capacity(1))
                                .push(dependency);
                        }
                        None => shared.push(dependency),
                    }
                }
            }
            let tasks = group.map_or(1, |group| group.size());
            for dependency in &shared {
                budget.spend(dependency, tasks.min(own.len() + 1), tasks)?;
            }
            all.push(Links { shared: shared.into(), own, cost: budget.links - spent });
        }
        Ok(all)
    }
}

impl GroupAfter {
    /// Each with the task that has it, or none if all do.
    fn dependencies(
        &self,
        waiting: &TaskGroup,
        target: &Layout,
    ) -> Result<Vec<(Option<JobId>, Dependency)>, AfterError> {
        let Self { group, task, link, only, .. } = self;
        match (link, task.is_some()) {
            _ if self.job.is_none() && group.is_none() => Err(AfterError::NoUpstream),
            (Link::SimFrame, false) => Err(AfterError::TaskNeeded),
            (Link::AnyFrame | Link::FrameByFrame | Link::PreviousFrame, true) => {
                Err(AfterError::TaskNotAllowed)
            }
            _ => Ok(()),
        }?;
        let ids = target.select(group.as_deref(), *task)?;
        let only = only.map(|number| task_of(waiting, number)).transpose()?;
        // As in OpenCue: a task on a task, and a group on a group, are what a retry opens again.
        let reruns = match (link, only, task) {
            (Link::All, Some(_), Some(_)) => true,
            (Link::All | Link::AnyFrame, None, None) => group.is_some(),
            (Link::All | Link::AnyFrame, ..) => false,
            _ => true,
        };
        let usual = if reruns { OnRetry::Rerun } else { OnRetry::Stay };
        let whole = Dependency {
            on: JobId(*ids.start()),
            through: JobId(*ids.end()),
            is_any: *link == Link::AnyFrame,
            kind: self.kind.as_deref().unwrap_or(AFTER_SUCCESS).into(),
            on_retry: self.on_retry.map_or(usual, OnRetry::from),
        };
        let pairs = match link {
            Link::PreviousFrame => previous_frame(waiting, target.group(group.as_deref())?),
            Link::FrameByFrame => match target.group(group.as_deref())? {
                theirs if is_one_piece(waiting) || is_one_piece(theirs) => {
                    return Ok(vec![(only, whole)]);
                }
                theirs => frame_by_frame(waiting, theirs)?,
            },
            _ => return Ok(vec![(only, whole)]),
        };
        let wanted = pairs.into_iter().filter(|&(task, _)| only.is_none_or(|only| only == task));
        Ok(wanted
            .map(|(task, on)| (Some(task), Dependency { on, through: on, ..whole.clone() }))
            .collect())
    }
}
