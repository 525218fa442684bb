//! The jobs of a scenario by name, and the tasks that each stands for.

use std::sync::Arc;

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use slotwise_core::{Event, Frame, Job, JobId, Seconds, TaskGroup};

use crate::elastic::WorkEntry;
use crate::expansion::{Expansion, profile_bytes, table_bytes};
use crate::gang::MemberEntry;
use crate::job::{JobName, Requests};
use crate::scenario::{JobEntry, Scenario};
use crate::tasks::{Ids, JobRef, Layout, TASKS_MAX, in_group};

/// The most tasks in the groups and arrays of one file.
pub(crate) const FILE_TASKS_MAX: u64 = 2_000_000;

/// The `part_of` table, by which a capture lists the live tasks of a group one by one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PartOf {
    job: u64,
    group: String,
    first: u64,
    tasks: usize,
}

impl From<&TaskGroup> for PartOf {
    fn from(group: &TaskGroup) -> Self {
        Self {
            job: group.job.0,
            group: group.name.clone(),
            first: group.first.0,
            tasks: group.size(),
        }
    }
}

/// What one entry of a scenario needs to know of the others, whenever they are submitted.
#[derive(Default)]
pub struct Directory {
    layouts: HashMap<u64, Layout>,
    captured: HashMap<PartOf, Arc<TaskGroup>>,
    /// By the id of a plain job, or of the first task of a group.
    runtimes: HashMap<JobId, Seconds>,
    works: HashMap<JobId, WorkEntry>,
    tasks: u64,
    requests: Requests,
    expansion: Expansion,
}

impl Directory {
    /// Lays out every job of the scenario and of its steps.
    pub fn of(scenario: &Scenario) -> Result<Self, String> {
        let mut directory = Self::default();
        for entry in scenario.jobs.iter().chain(scenario.steps.iter().flat_map(|step| &step.submit))
        {
            directory.add(entry).map_err(|error| format!("job {}: {error}", entry.id))?;
        }
        Ok(directory)
    }

    fn add(&mut self, entry: &JobEntry) -> Result<(), String> {
        let id = JobId(entry.id);
        self.runtimes.extend(entry.runtime.map(|runtime| (id, runtime.0)));
        if let Some(part) = entry.part_of.as_ref().filter(|&it| !self.captured.contains_key(it)) {
            if !(1..=TASKS_MAX).contains(&part.tasks) || part.first > entry.id.min(i64::MAX as u64)
            {
                return Err(format!(
                    "`part_of` needs 1 to {TASKS_MAX} tasks, with this one among them"
                ));
            }
            let (name, frames) = (part.group.clone(), (0..part.tasks as Frame).collect());
            let group = TaskGroup::new(JobId(part.job), JobId(part.first), name, frames, 1);
            self.captured.insert(part.clone(), Arc::new(group));
            self.tasks += part.tasks as u64;
        }
        let groups = entry.all_groups()?;
        let processes = entry.elastic.as_ref().map(|elastic| elastic.indexes(entry)).transpose()?;
        self.works.extend(entry.elastic.as_ref().and_then(|elastic| Some((id, elastic.work?))));
        let array = processes.as_ref().or(entry.array.as_ref());
        if array.is_some() || !groups.is_empty() {
            let layout = Layout::new(id, array.map(String::as_str), &groups)?;
            for (group, its) in layout.groups().iter().zip(&groups) {
                self.runtimes.extend(its.runtime.or(entry.runtime).map(|it| (group.first, it.0)));
            }
            self.tasks += layout.ids().count() as u64;
            self.expansion.add_frames(&layout)?;
            self.layouts.insert(entry.id, layout);
        }
        if self.tasks > FILE_TASKS_MAX {
            return Err(format!("brings the file above {FILE_TASKS_MAX} tasks"));
        }
        Ok(())
    }

    /// The ids that a reference stands for. A job need not exist to be named by its id.
    pub fn ids(&self, job: &JobRef) -> Result<Ids, String> {
        layout(&self.layouts, job.id)
            .select(job.group.as_deref(), job.task)
            .map_err(|error| format!("there is no job {job}: {error}"))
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

    /// Adds the job that an entry describes to `jobs`, or else its tasks. `prepare` sees it first.
    /// Returns the events that follow their submission.
    pub fn expand(
        &mut self,
        entry: JobEntry,
        prepare: impl FnOnce(&mut Job),
        jobs: &mut Vec<Job>,
    ) -> Result<Vec<Event>, String> {
        let (gang, known) = (entry.gang, jobs.len());
        let joined = entry.join.as_ref().map(|gang| {
            MemberEntry::joining(&layout(&self.layouts, gang.id), gang.group.as_deref())
                .map(|(member, _)| member)
                .map_err(|error| format!("cannot join {gang}: {error}"))
        });
        let joined = joined.transpose()?;
        if joined.is_some() && !entry.groups.is_empty() {
            return Err("has both `join` and `groups`; let each group join by itself".into());
        }
        let events = self.expand_tasks(entry, prepare, jobs)?;
        self.expansion.add_spans(&jobs[known..])?;
        gang.iter().for_each(|gang| gang.enlist(&mut jobs[known..]));
        joined.iter().for_each(|member| member.enlist(&mut jobs[known..]));
        Ok(events)
    }

    fn expand_tasks(
        &mut self,
        mut entry: JobEntry,
        prepare: impl FnOnce(&mut Job),
        jobs: &mut Vec<Job>,
    ) -> Result<Vec<Event>, String> {
        let (elastic, before) = (entry.elastic.clone(), jobs.len());
        let after = std::mem::take(&mut entry.after);
        let after =
            after.iter().map(|after| after.resolve(|name| self.ids(&name.clone().try_into()?)));
        let after: Vec<_> = after.collect::<Result<_, _>>()?;
        let (groups, part_of) = (entry.all_groups()?, entry.part_of.take());
        let own = self
            .layouts
            .get(&entry.id)
            .filter(|_| entry.array.is_some() || !groups.is_empty() || elastic.is_some());
        let asked = own.map(|_| (entry.request.clone(), entry.walltime));
        if !groups.is_empty() && entry.walltime.is_none() {
            entry.request = None;
        }
        let mut job = entry.into_job(&mut self.requests)?;
        if !after.is_empty() {
            job.after = after.into();
        }
        let own_types = table_bytes(&job.profile.types);
        prepare(&mut job);
        self.expansion.add_copies(1, table_bytes(&job.profile.types).saturating_sub(own_types))?;
        let Some((own, (request, walltime))) = own.zip(asked) else {
            if let Some(group) = part_of.and_then(|part| self.captured.get(&part)) {
                job.profile = in_group(&job.profile, Arc::clone(group));
            }
            jobs.push(job);
            return Ok(Vec::new());
        };
        if job.state.booking().is_some() {
            return Err(
                "has tasks, which cannot all have one booking; let a cycle start them".into()
            );
        }
        let find = |name: &JobName| match name {
            JobName::Id(id) => Ok(layout(&self.layouts, *id)),
            JobName::Name(_) => Err("`job` takes an id without quotes".into()),
        };
        self.expansion.add_copies(groups.len(), profile_bytes(&job.profile))?;
        jobs.extend(own.tasks(
            &job,
            &groups,
            (request.as_deref(), walltime),
            &mut self.requests,
            find,
        )?);
        self.expansion.add_links(&jobs[before..])?;
        elastic.map_or(Ok(Vec::new()), |elastic| elastic.describe(&mut jobs[before..]))
    }
}

fn layout(layouts: &HashMap<u64, Layout>, id: u64) -> Layout {
    layouts.get(&id).cloned().unwrap_or_else(|| Layout::plain(JobId(id)))
}
