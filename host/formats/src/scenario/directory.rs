//! The jobs of a scenario by name, and the tasks that each stands for.

use std::sync::Arc;

use foldhash::HashMap;

use slotwise_core::{Cluster, Event, Frame, Job, JobId, PendingAction, Seconds, TaskGroup};

use super::error::{JobEntryError, ScenarioError};
use super::file::Scenario;
use super::job_entry::{JobEntry, PartOf};
use crate::elastic::WorkEntry;
use crate::expansion::Expansion;
use crate::job::Requests;
use crate::limits::FILE_TASKS_MAX;
use crate::policy::Queues;
use crate::spec::{Part, Spec, SpecError};
use crate::tasks::gang::MemberEntry;
use crate::tasks::{Ids, JobRef, Layout, TASKS_MAX};

/// What one entry of a scenario needs to know of the others, whenever they are submitted.
#[derive(Default)]
pub struct Directory {
    layouts: HashMap<u64, Layout>,
    captured: HashMap<PartOf, Arc<TaskGroup>>,
    /// The tasks that others are `like`, once they have been expanded.
    models: HashMap<u64, Option<Job>>,
    /// By the id of a plain job, or of the first task of a group.
    runtimes: HashMap<JobId, Seconds>,
    works: HashMap<JobId, WorkEntry>,
    tasks: u64,
    requests: Requests,
    expansion: Expansion,
}

impl Directory {
    /// Lays out every job of the scenario and of its steps.
    pub fn of(scenario: &Scenario) -> Result<Self, ScenarioError> {
        let mut directory = Self::default();
        for entry in scenario.jobs.iter().chain(scenario.steps.iter().flat_map(|step| &step.submit))
        {
            directory
                .add(entry)
                .map_err(|cause| ScenarioError::InJob { id: entry.id, cause: cause.into() })?;
        }
        Ok(directory)
    }

    /// Lays out one more job.
    pub fn add(&mut self, entry: &JobEntry) -> Result<(), JobEntryError> {
        let id = JobId(entry.id);
        if let Some(runtime) = entry.runtime {
            self.runtimes.insert(id, runtime.0);
        }
        if let Some(part) = entry.part_of.as_ref().filter(|&it| !self.captured.contains_key(it)) {
            if !(1..=TASKS_MAX).contains(&part.tasks) || part.first > entry.id.min(i64::MAX as u64)
            {
                return Err(JobEntryError::BadPartOf { limit: TASKS_MAX });
            }
            if part.throttle.is_some() && (!part.group.is_empty() || part.job != part.first) {
                return Err(JobEntryError::ThrottleOfGroup);
            }
            let (name, frames) = (part.group.clone(), (0..part.tasks as Frame).collect());
            let mut group = TaskGroup::new(JobId(part.job), JobId(part.first), name, frames, 1);
            group.throttle = part.throttle;
            self.captured.insert(part.clone(), Arc::new(group));
            self.tasks += part.tasks as u64;
        }
        if let Some(model) = entry.like {
            if entry.says_more_than_its_standing() {
                return Err(JobEntryError::MoreThanLike);
            }
            self.models.insert(model, None);
        }
        if let Some(work) = entry.elastic.as_ref().and_then(|elastic| elastic.work) {
            self.works.insert(id, work);
        }
        let has_groups = !entry.groups.is_empty() || entry.gang.is_some();
        if has_groups || entry.array.is_some() || entry.elastic.is_some() {
            let layout = entry.clone().into_spec()?.layout(id)?;
            for (index, group) in layout.groups().iter().enumerate() {
                let runtime = entry.groups.get(index).and_then(|it| it.runtime).or(entry.runtime);
                if let Some(runtime) = runtime {
                    self.runtimes.insert(group.first, runtime.0);
                }
            }
            self.tasks += layout.ids().count() as u64;
            self.expansion.add_frames(&layout)?;
            self.layouts.insert(entry.id, layout);
        }
        if self.tasks > FILE_TASKS_MAX {
            return Err(JobEntryError::TooManyTasks { limit: FILE_TASKS_MAX });
        }
        Ok(())
    }

    /// The groups of a job. A job need not exist to be named by its id.
    pub fn layout(&self, id: u64) -> Layout {
        self.layouts.get(&id).cloned().unwrap_or_else(|| Layout::plain(JobId(id)))
    }

    /// The ids that a reference stands for.
    pub fn ids(&self, job: &JobRef) -> Result<Ids, SpecError> {
        self.layout(job.id)
            .select(job.group.as_deref(), job.task)
            .map_err(|cause| SpecError::NoSuchTask { job: job.clone(), cause })
    }

    /// How long a job really runs, if the scenario says.
    pub fn runtime(&self, job: &Job) -> Option<Seconds> {
        self.runtimes
            .get(&job.group().map_or(job.id, |group| group.first))
            .copied()
            .filter(|_| !job.is_placeholder())
    }

    /// What an elastic job really has to do, if the scenario says.
    pub fn work(&self, job: JobId) -> Option<WorkEntry> {
        self.works.get(&job).copied()
    }

    /// Counts what the groups of a job are about to copy from it and from their queue.
    pub fn add_copies(&mut self, spec: &Spec, queues: &Queues) -> Result<(), JobEntryError> {
        Ok(self.expansion.add_spec(spec, queues)?)
    }

    /// Adds the job that an entry describes to `jobs`, or else its tasks, in the state that it
    /// gives. Returns the events that follow their arrival.
    pub fn expand(
        &mut self,
        entry: JobEntry,
        site: (&Cluster, &Queues),
        jobs: &mut Vec<Job>,
    ) -> Result<Vec<Event>, JobEntryError> {
        let (id, like, is_task) = (entry.id, entry.like, entry.part_of.is_some());
        let events = self.expand_alone(entry, site, jobs)?;
        if let (Some(like), [earlier @ .., job]) = (like, &mut jobs[..]) {
            let model = self.models.get(&like).and_then(Option::as_ref);
            let model = model.ok_or(JobEntryError::NoModel)?;
            job.attributes = Arc::clone(&model.attributes);
            job.alternatives = Arc::clone(&model.alternatives);
            if job.after.is_empty() {
                job.after = Arc::clone(&model.after);
                self.expansion.add_inherited_links(job, earlier.last())?;
            }
        }
        if let Some(model) = self.models.get_mut(&id).filter(|_| is_task || like.is_some()) {
            *model = jobs.last().filter(|job| job.id.0 == id).cloned();
        }
        Ok(events)
    }

    fn expand_alone(
        &mut self,
        mut entry: JobEntry,
        (cluster, queues): (&Cluster, &Queues),
        jobs: &mut Vec<Job>,
    ) -> Result<Vec<Event>, JobEntryError> {
        let (id, submitted, before) = (JobId(entry.id), entry.submitted.0, jobs.len());
        let (state, has_request) = (entry.state()?, entry.has_request());
        let (attempts, evictions, elastic) =
            (entry.attempts, entry.evictions, entry.elastic.clone());
        let pending_action = match &entry.pending_action {
            Some(name) => {
                Some(PendingAction::named(name).ok_or(JobEntryError::UnknownPendingAction)?)
            }
            None => None,
        };
        let captured = entry.part_of.as_ref().and_then(|part| self.captured.get(part)).cloned();
        let user = std::mem::take(&mut entry.user);
        let mut spec = entry.into_spec()?;
        self.expansion.add_spec(&spec, queues)?;
        if let Some(queue) = queues.get(&spec.queue) {
            spec.types.extend(queue.types.clone());
        }
        if let Some(gang) = &spec.join {
            let layout = self.layout(gang.id);
            let joined = MemberEntry::joining(&layout, gang.group.as_deref());
            spec.member = Some(
                joined.map_err(|cause| JobEntryError::CannotJoin { gang: gang.clone(), cause })?.0,
            );
        }
        let as_described = |job: Job| {
            let alternatives = if has_request { job.alternatives } else { Arc::default() };
            Job { alternatives, attempts, evictions, pending_action, ..job }
        };
        let has_tasks = spec.array.is_some() || !spec.groups.is_empty() || elastic.is_some();
        // Most entries of a large scenario are such.
        if !has_tasks && spec.after.is_empty() {
            let job = spec.into_job((id, submitted, user), captured, &mut self.requests)?;
            jobs.push(Job { state, ..as_described(job) });
            return Ok(Vec::new());
        }
        if has_tasks && state.booking().is_some() {
            return Err(JobEntryError::TasksWithBooking);
        }
        let layout = if has_tasks { self.layout(id.0) } else { Layout::plain(id) };
        let find = |id| Ok::<_, SpecError>(self.layout(id));
        for Part { spec, group, links } in spec.into_parts(&layout, cluster, find)? {
            let ids = group.as_ref().map_or(id.0..=id.0, |group| group.ids());
            let (first, group) = (JobId(*ids.start()), group.or(captured.clone()));
            let job = spec.into_job((first, submitted, user.clone()), group, &mut self.requests)?;
            let template = Job { state: state.clone(), ..as_described(job) };
            jobs.extend(ids.map(JobId).map(|id| Job {
                id,
                after: links.of(id),
                ..template.clone()
            }));
        }
        self.expansion.add_links(&jobs[before..])?;
        self.expansion.add_spans(&jobs[before..])?;
        match elastic {
            Some(elastic) => Ok(elastic.describe(&mut jobs[before..])?),
            None => Ok(Vec::new()),
        }
    }
}
