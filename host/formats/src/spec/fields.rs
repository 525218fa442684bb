//! What a specification says.

use std::collections::BTreeMap;

use slotwise_core::{DEFAULT_QUEUE, Time};

use crate::elastic::ElasticSpec;
use crate::given::{Given, Key, given};
use crate::inheritance::Inheritance;
use crate::job::{AfterEntry, AlternativeEntry, DEFAULT_REQUEST, DEFAULT_WALLTIME};
use crate::script::Script;
use crate::streams::StreamPatterns;
use crate::syntax::Length;
use crate::tasks::gang::{GangEntry, MemberEntry};
use crate::tasks::{JobRef, TaskGroupEntry};
use crate::types::Types;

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
    pub begin: Option<Time>,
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
    pub inheritance: Inheritance,
    pub env: BTreeMap<String, String>,
    pub folder: Option<String>,
    /// Its text is in `env`.
    pub script: Option<Script>,
    pub streams: StreamPatterns,
    pub given: Given,
}

/// The values whose default an owner may also write out, which makes them count as given.
#[expect(missing_docs, reason = "they are those of `Spec`")]
pub struct Written {
    pub request: Option<String>,
    pub walltime: Option<Length>,
    pub queue: Option<String>,
    pub priority: Option<i32>,
    pub retries: Option<u32>,
}

/// The job in Slurm or Kubernetes that a job stands for.
#[derive(Clone, Debug, PartialEq)]
pub struct Adopted {
    /// The engine's id, an `@`, and what tells it from others that have had that id.
    pub key: String,
    /// Of all that the engine said of it.
    pub digest: String,
    /// Whether the engine decides all about it, so that the job here only shows it.
    pub is_mirrored: bool,
}

impl Adopted {
    /// What the engine's users call it.
    pub fn id(&self) -> &str {
        self.key.split_once('@').map_or(&self.key, |(id, _)| id)
    }
}

impl Spec {
    /// Whether it only shows a job that an engine decides all about.
    pub fn is_mirrored(&self) -> bool {
        self.adopted.as_ref().is_some_and(|adopted| adopted.is_mirrored)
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
            begin: None,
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
            inheritance: Inheritance::default(),
            env: BTreeMap::new(),
            folder: None,
            script: None,
            streams: StreamPatterns::default(),
            given: Given::new(),
        }
    }
}

impl Spec {
    /// The ways to run it, of which there is at least one.
    pub fn alternatives(&self) -> impl Iterator<Item = AlternativeEntry> {
        let first = AlternativeEntry { request: self.request.clone(), walltime: self.walltime };
        [first].into_iter().chain(self.or.iter().cloned())
    }

    /// With these values where they are written, which then count as [given](Self::with_given).
    pub fn with_written(
        self,
        Written { request, walltime, queue, priority, retries }: Written,
    ) -> Self {
        let keys = [
            (Key::Request, request.is_some()),
            (Key::Walltime, walltime.is_some()),
            (Key::Queue, queue.is_some()),
            (Key::Priority, priority.is_some()),
            (Key::Retries, retries.is_some()),
        ];
        let spec = Self {
            request: request.unwrap_or(self.request),
            walltime: walltime.unwrap_or(self.walltime),
            queue: queue.unwrap_or(self.queue),
            priority: priority.unwrap_or(self.priority),
            retries: retries.unwrap_or(self.retries),
            ..self
        };
        spec.with_given(keys)
    }

    /// Counts these keys as given, and all whose values are not the defaults.
    pub fn with_given(mut self, keys: impl IntoIterator<Item = (Key, bool)>) -> Self {
        self.given = self.unusual_keys().chain(given(keys)).collect();
        self
    }

    /// The keys whose values are not the defaults.
    pub fn unusual_keys(&self) -> impl Iterator<Item = Key> + use<> {
        let mut walltimes = self.or.iter().map(|other| other.walltime).chain([self.walltime]);
        given([
            (Key::Name, !self.name.is_empty()),
            (Key::Project, !self.project.is_empty()),
            (Key::Queue, self.queue != DEFAULT_QUEUE),
            (Key::Priority, self.priority != 0),
            (Key::Request, self.request != DEFAULT_REQUEST || !self.or.is_empty()),
            (Key::Walltime, walltimes.any(|walltime| walltime.0 != DEFAULT_WALLTIME)),
            (Key::Labels, !self.labels.is_empty()),
            (Key::Types, !self.types.is_empty()),
            (Key::Retries, self.retries != 0),
            (Key::Hold, self.hold),
            (Key::Begin, self.begin.is_some()),
        ])
    }

    /// Whether it only holds units for a task of its gang.
    pub fn is_placeholder(&self) -> bool {
        self.member.as_ref().is_some_and(|member| member.timeout.is_some())
    }

    /// Whether `jobs` lists it under this name. One that has no name goes by its command.
    pub fn is_called(&self, name: &str) -> bool {
        if !self.name.is_empty() {
            return self.name == name;
        }
        let words = self.command.iter().flat_map(|word| [" ", word.as_str()]).skip(1);
        words.flat_map(str::bytes).eq(name.bytes())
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
}
