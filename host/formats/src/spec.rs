//! The one specification of a job. HTTP bodies, files and stored rows are converted to it.

use std::collections::BTreeMap;
use std::sync::Arc;

use slotwise_core::{
    Alternative, Cluster, DEFAULT_QUEUE, Elastic, Job, JobAttributes, JobId, JobState, SECONDS_MAX,
    TaskGroup, Time,
};

use crate::elastic::{ElasticSpec, check_max};
use crate::gang::{GangEntry, MemberEntry};
use crate::job::{
    AfterEntry, AlternativeEntry, CommandLine, DEFAULT_REQUEST, DEFAULT_WALLTIME, JobName, Requests,
};
use crate::syntax::{Length, in_terms_of, parse_request};
use crate::tasks::{JobRef, Layout, Links, TaskGroupEntry};
use crate::types::Types;

/// What the groups of one job may repeat of it, since each has its own copy.
const REPEATED_BYTES_MAX: usize = 16 << 20;

/// What a user asks for: a job, which may be an array or have groups of tasks. It has no serialised
/// form, so that a new field changes no stored value by accident.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "the manual is the reference")]
pub struct Spec {
    pub command: Vec<String>,
    pub request: String,
    pub walltime: Length,
    pub or: Vec<AlternativeEntry>,
    pub types: Types,
    pub at: Option<Time>,
    pub checkpoint: Option<Length>,
    /// The name of the checkpoint signal.
    pub signal: Option<String>,
    pub queue: String,
    pub name: String,
    pub project: String,
    pub priority: i32,
    pub labels: BTreeMap<String, String>,
    pub retries: u32,
    pub hold: bool,
    /// Each names its job as a [`JobRef`] does.
    pub after: Vec<AfterEntry>,
    pub array: Option<String>,
    pub groups: Vec<TaskGroupEntry>,
    pub elastic: Option<ElasticSpec>,
    pub gang: Option<GangEntry>,
    pub join: Option<JobRef>,
    /// Follows from `gang` or `join`.
    pub member: Option<MemberEntry>,
    pub adopted: Option<Adopted>,
    pub env: BTreeMap<String, String>,
    pub folder: Option<String>,
}

/// The job in Slurm or Kubernetes that a job stands for.
#[derive(Clone, Debug, PartialEq)]
pub struct Adopted {
    /// The engine's id, an `@`, and what tells it from others that have had that id.
    pub key: String,
    /// Of all that the engine said of it.
    pub digest: String,
}

impl Adopted {
    /// What the engine's users call it.
    pub fn id(&self) -> &str {
        self.key.split_once('@').map_or(&self.key, |(id, _)| id)
    }
}

/// One group of a job, or the whole of a job that has none.
#[derive(Debug)]
pub struct Part {
    /// With what the group says in place of what the job says, and no other group.
    pub spec: Spec,
    /// Its tasks, unless it is a plain job.
    pub group: Option<Arc<TaskGroup>>,
    /// What they wait for.
    pub links: Links,
}

/// Why a specification stands for no job.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum SpecError {
    #[error("an elastic job has one request, and no walltime, array or groups")]
    ElasticWithMore,
    #[error("the job has both `join` and `groups`; let each group join by itself")]
    JoinWithGroups,
    #[error("the job's command and labels are too long for so many groups")]
    TooLongForGroups,
    #[error("in a group's `after`, `job` is an id alone; `group` and `task` say the rest")]
    NotAnId,
    #[error("there is no job {job}: {cause}")]
    NoSuchTask { job: JobRef, cause: String },
    #[error("{0}")]
    Invalid(String),
}

impl From<SpecError> for String {
    fn from(error: SpecError) -> Self {
        error.to_string()
    }
}

impl Default for Spec {
    fn default() -> Self {
        Self {
            command: Vec::new(),
            request: DEFAULT_REQUEST.into(),
            walltime: Length(DEFAULT_WALLTIME),
            or: Vec::new(),
            types: Types::new(),
            at: None,
            checkpoint: None,
            signal: None,
            queue: DEFAULT_QUEUE.into(),
            name: String::new(),
            project: String::new(),
            priority: 0,
            labels: BTreeMap::new(),
            retries: 0,
            hold: false,
            after: Vec::new(),
            array: None,
            groups: Vec::new(),
            elastic: None,
            gang: None,
            join: None,
            member: None,
            adopted: None,
            env: BTreeMap::new(),
            folder: None,
        }
    }
}

impl Spec {
    /// The ways to run it, of which there is at least one.
    pub fn alternatives(&self) -> impl Iterator<Item = AlternativeEntry> {
        let first = AlternativeEntry { request: self.request.clone(), walltime: self.walltime };
        [first].into_iter().chain(self.or.iter().cloned())
    }

    /// Whether it only holds units for a task of its gang.
    pub fn is_placeholder(&self) -> bool {
        self.member.as_ref().is_some_and(|member| member.timeout.is_some())
    }

    /// About how much of its text is in the view of one job.
    pub fn shown_bytes(&self) -> usize {
        let labels = self.labels.iter().chain(&self.types).flat_map(|(key, value)| [key, value]);
        self.command
            .iter()
            .chain(labels)
            .chain([&self.name, &self.project, &self.request])
            .chain(self.or.iter().map(|other| &other.request))
            .map(|text| text.len() + 8)
            .sum()
    }

    /// The ids of its tasks, if the first is `id`. A gang's placeholders and an elastic job's
    /// processes are tasks too.
    pub fn layout(&self, id: JobId) -> Result<Layout, SpecError> {
        let layout = match (self.elastic, self.gang) {
            (Some(elastic), _) => Layout::new(id, Some(&self.processes(elastic)?), &[]),
            (_, Some(gang)) => gang
                .groups(&self.groups)
                .and_then(|groups| Layout::new(id, self.array.as_deref(), &groups)),
            _ => Layout::new(id, self.array.as_deref(), &self.groups),
        };
        layout.map_err(SpecError::Invalid)
    }

    /// The array that the processes of an elastic job are.
    fn processes(&self, elastic: ElasticSpec) -> Result<String, SpecError> {
        check_max(elastic.max).map_err(SpecError::Invalid)?;
        let has_tasks = self.array.is_some() || !self.groups.is_empty() || self.gang.is_some();
        if has_tasks || !self.or.is_empty() || self.walltime.0 != DEFAULT_WALLTIME {
            return Err(SpecError::ElasticWithMore);
        }
        Ok(format!("0-{}", elastic.max - 1))
    }

    /// Splits it into its groups. `layout` is [its own](Self::layout), and `find` gives that of
    /// another job. The parts have no `env`, `after` or `gang` left.
    pub fn into_parts<E: From<SpecError>>(
        mut self,
        layout: &Layout,
        cluster: &Cluster,
        find: impl FnMut(u64) -> Result<Layout, E>,
    ) -> Result<Vec<Part>, E> {
        let gang = self.gang.take();
        if let Some(gang) = gang {
            self.groups = gang.groups(&self.groups).map_err(SpecError::Invalid)?;
        }
        if let Some(elastic) = self.elastic {
            self.spell_out_processes(elastic, cluster)?;
        }
        if self.join.take().is_some() && !self.groups.is_empty() {
            return Err(SpecError::JoinWithGroups.into());
        }
        let all_links = self.link(layout, find)?;
        let (groups, after) = (std::mem::take(&mut self.groups), std::mem::take(&mut self.after));
        self.env.clear();
        if groups.is_empty() {
            let links = all_links.into_iter().next().unwrap_or_default();
            return Ok(vec![Part { spec: self, group: layout.groups().first().cloned(), links }]);
        }
        if (self.shown_bytes() + 32 * after.len()) * groups.len() > REPEATED_BYTES_MAX {
            return Err(SpecError::TooLongForGroups.into());
        }
        let mut parts = Vec::with_capacity(groups.len());
        for ((entry, group), links) in groups.into_iter().zip(layout.groups()).zip(all_links) {
            let mut spec = self.of_group(entry);
            if let Some(gang) = gang {
                spec.member = Some(gang.member(group));
            }
            parts.push(Part { spec, group: Some(Arc::clone(group)), links });
        }
        Ok(parts)
    }

    fn spell_out_processes(
        &mut self,
        elastic: ElasticSpec,
        cluster: &Cluster,
    ) -> Result<(), SpecError> {
        let request =
            parse_request(&self.request).map_err(|error| SpecError::Invalid(error.to_string()))?;
        let asked = Alternative { request: in_terms_of(&request, cluster), walltime: SECONDS_MAX };
        let Alternative { request, walltime } = Elastic::on_one_node(&asked);
        self.array = Some(self.processes(elastic)?);
        self.request = request.to_string();
        self.walltime = Length(walltime);
        Ok(())
    }

    /// The dependencies of each group, by ids.
    fn link<E: From<SpecError>>(
        &self,
        layout: &Layout,
        mut find: impl FnMut(u64) -> Result<Layout, E>,
    ) -> Result<Vec<Links>, E> {
        let reference = |name: &JobName| JobRef::try_from(name.clone()).map_err(SpecError::Invalid);
        let (mut layouts, mut common) = (BTreeMap::new(), Vec::new());
        let mut look_up = |id: u64| -> Result<Layout, E> {
            if let Some(known) = layouts.get(&id) {
                return Ok(Layout::clone(known));
            }
            let found = find(id)?;
            layouts.insert(id, found.clone());
            Ok(found)
        };
        for after in &self.after {
            let job = reference(&after.job)?;
            match look_up(job.id)?.select(job.group.as_deref(), job.task) {
                Ok(ids) => common.push(after.dependency(ids)),
                Err(cause) => return Err(SpecError::NoSuchTask { job, cause }.into()),
            }
        }
        let mut named = foldhash::HashMap::default();
        for name in self.groups.iter().flat_map(|group| &group.after).flat_map(|it| &it.job) {
            let job = reference(name)?;
            if job != job.id.into() {
                return Err(SpecError::NotAnId.into());
            }
            named.insert(name, look_up(job.id)?);
        }
        let links = layout.link(&self.groups, &common, |name| named[name].clone());
        Ok(links.map_err(SpecError::Invalid)?)
    }

    fn of_group(&self, mut group: TaskGroupEntry) -> Self {
        let mut part = self.clone();
        if group.request.is_some() || group.walltime.is_some() {
            part.or.clear();
        }
        part.command = group.command.take().map_or(part.command, CommandLine::into_words);
        part.request = group.request.take().unwrap_or(part.request);
        part.walltime = group.walltime.take().unwrap_or(part.walltime);
        part.retries = group.retries.take().unwrap_or(part.retries);
        Self { groups: vec![group], ..part }
    }

    /// The tasks of a [`Part`] whose first is `first`, in the job whose first is `job`.
    pub fn task_group(
        &self,
        job: JobId,
        first: JobId,
    ) -> Result<Option<Arc<TaskGroup>>, SpecError> {
        let group = match self.groups.first() {
            Some(entry) => entry.lay_out(job, first).map(|group| Some(Arc::new(group))),
            None => Layout::new(job, self.array.as_deref(), &[])
                .map(|layout| layout.groups().first().cloned()),
        };
        group.map_err(SpecError::Invalid)
    }

    /// What all tasks of a [`Part`] have in common: a job with the first one's id, and no
    /// dependencies.
    pub fn into_job(
        self,
        (id, submitted, user): (JobId, Time, String),
        group: Option<Arc<TaskGroup>>,
        requests: &mut Requests,
    ) -> Result<Job, SpecError> {
        let first = AlternativeEntry { request: self.request, walltime: self.walltime };
        let alternatives = requests.alternatives([first].into_iter().chain(self.or));
        let attributes = JobAttributes {
            name: self.name,
            user,
            project: self.project,
            queue: self.queue,
            priority: self.priority,
            retries: self.retries,
            labels: self.labels,
            types: self.types,
            start_at: self.at,
            checkpoint: self.checkpoint.map(|delay| delay.0),
            group,
            elastic: self.elastic.map(|elastic| elastic.of(id)),
            member: self.member.map(|member| Arc::new((&member).into())),
        };
        Ok(Job {
            id,
            submitted,
            attributes: Arc::new(attributes),
            alternatives: alternatives.map_err(SpecError::Invalid)?,
            after: Arc::default(),
            state: if self.hold { JobState::Held } else { JobState::Waiting },
            attempts: 0,
            evictions: 0,
            pending_action: None,
        })
    }
}
