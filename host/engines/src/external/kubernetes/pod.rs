//! A pod, and the external job that it is while it waits for slotwise.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use slotwise_core::{DEFAULT_QUEUE, Filter, Hindrance, Outcome, Seconds, Time};
use slotwise_formats::gang::GangEntry;
use slotwise_formats::syntax::{Length, parse_seconds};
use slotwise_formats::text::{excerpt, suggest};

use super::constraints::{self, Surroundings};
use super::objects::{Labels, PodObject, PodSpec, PodStatus, PodTerm};
use super::storage::{self, ClaimUse, Storage, Unusable};
use super::workload::Workload;
use super::{quantities, resize};
use crate::Owner;
use crate::external::snapshot::on_nodes;
use crate::external::{Amounts, ExternalJob, Part, UNLIMITED};

/// Begins the names of the labels and annotations that slotwise reads.
const PREFIX: &str = "slotwise/";
const KEYS: [&str; 7] =
    ["queue", "project", "walltime", "gang", "gang-size", "gang-timeout", "gang-hard"];

/// The annotations that a binding leaves on a pod, for whichever replica leads later.
const BOUND_START: &str = "bound.slotwise/start";
const BOUND_WALLTIME: &str = "bound.slotwise/walltime";

/// Why slotwise cannot place a pod.
#[derive(Debug, thiserror::Error)]
pub(super) enum BadPod {
    #[error("does not support {0}; drop that, or use another scheduler")]
    Unsupported(String),
    #[error("does not know {PREFIX}{}; {}", excerpt(.0, 64), suggest(.0, KEYS))]
    UnknownKey(String),
    #[error("cannot read {PREFIX}{key}: {cause}")]
    Unreadable { key: &'static str, cause: Box<dyn std::error::Error + Send + Sync> },
    #[error("needs both {PREFIX}gang and {PREFIX}gang-size, or neither")]
    HalfAGang,
}

/// What it takes to name a pod in a call.
#[derive(Clone)]
pub(super) struct Address {
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) uid: String,
    pub(super) version: String,
}

impl Address {
    pub(super) fn key(&self) -> String {
        format!("{}/{}@{}", self.namespace, self.name, self.uid)
    }
}

/// The run that a pod was bound for.
#[derive(Clone, Copy)]
pub(super) struct Bound {
    pub(super) start: Time,
    /// As it was admitted, which may not be what the pod asks for.
    pub(super) walltime: Seconds,
}

impl Bound {
    pub(super) fn annotations(self) -> Labels {
        let pairs = [(BOUND_START, self.start), (BOUND_WALLTIME, self.walltime.into())];
        pairs.into_iter().map(|(key, value)| (key.into(), value.to_string())).collect()
    }

    /// A copy of a pod has its annotations too, and did not start before it was `created`.
    fn read(annotations: &Labels, created: Time) -> Option<Self> {
        let start = Time::from(annotations.get(BOUND_START)?.parse::<u32>().ok()?).max(created);
        let walltime: Seconds = annotations.get(BOUND_WALLTIME)?.parse().ok()?;
        Some(Self { start, walltime: walltime.clamp(1, UNLIMITED) })
    }
}

pub(super) struct Pod {
    pub(super) address: Address,
    pub(super) node: Option<String>,
    /// Where another scheduler has made room for it.
    nominated: Option<String>,
    pub(super) amounts: Amounts,
    pub(super) claims: Vec<ClaimUse>,
    pub(super) is_deleting: bool,
    pub(super) is_deleted: bool,
    /// Its outcome, its exit status and the kubelet's words, once it has ended.
    pub(super) ending: Option<(Outcome, Option<i32>, Option<String>)>,
    pub(super) anti_affinity: Vec<PodTerm>,
    /// The gang that it names, if it is for slotwise to schedule.
    pub(super) gang: Option<String>,
    /// Likewise, what has created it.
    pub(super) workload: Option<Workload>,
    /// Set while it is for slotwise to place.
    pub(super) waiting: Option<Box<Waiting>>,
    /// Set from when any replica has bound it until it ends or is told to.
    pub(super) bound: Option<Box<(Bound, Terms)>>,
}

/// What a pod says of its job, besides where it may go.
pub(super) struct Terms {
    labels: Labels,
    /// Its labels and annotations that are for slotwise, without the prefix.
    settings: Labels,
    created: Time,
    priority: i32,
    deadline: Option<Seconds>,
}

pub(super) struct Waiting {
    spec: PodSpec,
    terms: Terms,
    /// The message of its `PodScheduled` condition.
    pub(super) said: String,
    /// `None` until it has been worked out for the present surroundings.
    pub(super) wish: Option<Result<Wish, BadPod>>,
}

pub(super) struct Wish {
    /// As it would be in no gang.
    pub(super) external_job: Arc<ExternalJob>,
    pub(super) filter: Filter,
    /// The size and the settings of its gang.
    pub(super) gang: Option<(usize, GangEntry)>,
    /// Pods of one kind that have the same filter keep having the same, as nodes and volumes change.
    pub(super) kind: u64,
    /// The keys of its claims that only one pod may use at a time.
    pub(super) exclusive: Vec<String>,
    unusable: Option<Hindrance>,
}

impl Wish {
    /// Why it can go nowhere just now. The claims with the keys in `used` are in use.
    pub(super) fn hindrance(&self, used: &HashSet<String>) -> Option<Hindrance> {
        let taken = self.exclusive.iter().find(|&claim| used.contains(claim));
        self.unusable.clone().or_else(|| taken.map(|claim| Unusable::InUse.hinders(claim)))
    }
}

impl Pod {
    pub(super) fn new(object: PodObject, scheduler_name: &str) -> Self {
        let PodObject { metadata, mut spec, status, .. } = object;
        let (status, labels) = (status.unwrap_or_default(), metadata.labels.unwrap_or_default());
        let annotations = metadata.annotations.unwrap_or_default();
        let is_ours = spec.scheduler_name == scheduler_name;
        let settings = labels.iter().chain(&annotations).filter(|_| is_ours);
        let settings: Labels = settings
            .filter_map(|(key, value)| Some((key.strip_prefix(PREFIX)?.into(), value.clone())))
            .collect();
        let [namespace, name, uid, version] =
            [metadata.namespace, metadata.name, metadata.uid, metadata.resource_version]
                .map(Option::unwrap_or_default);
        resize::settle(&mut spec, &status);
        let (is_deleting, ending) = (metadata.deletion_timestamp.is_some(), ending(&status));
        let is_live = is_ours && !is_deleting && ending.is_none();
        let owners = metadata.owner_references.filter(|_| is_ours);
        let repels = &spec.affinity.pod_anti_affinity;
        let mut pod = Self {
            node: spec.node_name.clone(),
            nominated: Some(status.nominated_node_name)
                .filter(|node| !node.is_empty() && !is_ours && !is_deleting),
            amounts: quantities::requested(&spec),
            claims: storage::claims_of(&spec, &namespace, &name),
            is_deleting,
            is_deleted: false,
            ending,
            anti_affinity: repels.required_during_scheduling_ignored_during_execution.clone(),
            gang: settings.get("gang").cloned(),
            workload: owners.and_then(|owners| Workload::of(owners, &annotations)),
            waiting: None,
            bound: None,
            address: Address { namespace, name, uid, version },
        };
        let created = metadata.creation_timestamp.map_or(0, |it| it.0.as_second());
        let deadline = spec.active_deadline_seconds.and_then(|it| it.try_into().ok());
        let terms = Terms { labels, settings, created, priority: spec.priority, deadline };
        if is_live && pod.node.is_some() {
            pod.bound = Bound::read(&annotations, created).map(|bound| Box::new((bound, terms)));
        } else if is_live && spec.scheduling_gates.is_empty() {
            let said = status.conditions.into_iter().find(|it| it.r#type == "PodScheduled");
            let said = said.map(|condition| condition.message).unwrap_or_default();
            pod.waiting = Some(Box::new(Waiting { spec, terms, said, wish: None }));
        }
        pod
    }

    pub(super) fn deleted(self) -> Self {
        Self { is_deleted: true, waiting: None, bound: None, ..self }
    }

    /// The node that it takes room on, or that keeps room for it.
    pub(super) fn occupies(&self) -> Option<&str> {
        let node = self.node.as_deref().or(self.nominated.as_deref());
        node.filter(|_| self.ending.is_none() && !self.is_deleted)
    }

    /// Whether it stands in for a pod whose index slotwise has ended, as the Job's own rules may have it.
    pub(super) fn is_spent(&self) -> bool {
        matches!(self.workload, Some(Workload::FailedIndex))
    }

    pub(super) fn wish(&self) -> Option<&Result<Wish, BadPod>> {
        self.waiting.as_ref()?.wish.as_ref()
    }

    pub(super) fn work_out_wish(&mut self, around: &Surroundings, storage: &Storage) {
        if self.waiting.as_ref().is_some_and(|it| it.wish.is_none()) && !self.is_spent() {
            let wish = self.waiting.as_ref().map(|it| it.to_wish(self, around, storage));
            if let Some(waiting) = &mut self.waiting {
                waiting.wish = wish;
            }
        }
    }

    /// The job that it is on the node that it is bound to.
    pub(super) fn bound_job(&self) -> Option<ExternalJob> {
        let ((_, terms), node) = (self.bound.as_deref()?, self.node.as_ref()?);
        terms.to_job(self, constraints::only_on(node)).ok()
    }
}

fn ending(status: &PodStatus) -> Option<(Outcome, Option<i32>, Option<String>)> {
    let outcome = match (status.phase.as_str(), status.reason.as_str()) {
        ("Succeeded", _) => return Some((Outcome::Succeeded, Some(0), None)),
        ("Failed", "DeadlineExceeded") => Outcome::TimedOut,
        ("Failed", "NodeLost" | "NodeShutdown" | "Terminated") => Outcome::Lost,
        ("Failed", _) => Outcome::Failed,
        _ => return None,
    };
    let containers = status.container_statuses.iter().chain(&status.init_container_statuses);
    let mut codes = containers.filter_map(|it| Some(it.state.terminated.as_ref()?.exit_code));
    let why = Some(excerpt(&status.message, 300)).filter(|message| !message.is_empty());
    Some((outcome, codes.find(|&code| code != 0), why))
}

/// A namespace has no account on this machine. It gets a uid from the half that none is given from,
/// so that each namespace's jobs are counted apart and belong to nobody who could call the daemon.
fn owner_of(namespace: &str) -> Owner {
    let fnv = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    let uid = 1 << 31 | namespace.bytes().fold(0x811c_9dc5, fnv) >> 2;
    Owner { uid, gid: uid }
}

impl Waiting {
    fn to_wish(&self, pod: &Pod, around: &Surroundings, storage: &Storage) -> Result<Wish, BadPod> {
        let Self { spec, terms, .. } = self;
        if let Some(what) = constraints::unsupported(spec) {
            return Err(BadPod::Unsupported(what));
        }
        if let Some(key) = terms.settings.keys().find(|key| !KEYS.contains(&key.as_str())) {
            return Err(BadPod::UnknownKey(key.clone()));
        }
        let (access, namespace) =
            (storage.access(&pod.claims, &pod.address.uid), &pod.address.namespace);
        let filter = constraints::filter(spec, namespace, &terms.labels, access.filters, around);
        let mut kind = DefaultHasher::new();
        pod.claims.hash(&mut kind);
        for it in &spec.tolerations {
            (&it.key, &it.operator, &it.value, &it.effect).hash(&mut kind);
        }
        Ok(Wish {
            external_job: Arc::new(terms.to_job(pod, filter.clone())?),
            filter,
            gang: terms.gang()?,
            kind: kind.finish(),
            exclusive: access.exclusive,
            unusable: access.hindrance,
        })
    }
}

impl Terms {
    fn read<T, E: Into<Box<dyn std::error::Error + Send + Sync>>>(
        &self,
        key: &'static str,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<Option<T>, BadPod> {
        let value = self.settings.get(key).map(|text| parse(text.trim()));
        value.transpose().map_err(|cause| BadPod::Unreadable { key, cause: cause.into() })
    }

    fn to_job(
        &self,
        Pod { address, amounts, .. }: &Pod,
        filter: Filter,
    ) -> Result<ExternalJob, BadPod> {
        let walltime = self.read("walltime", parse_seconds)?.or(self.deadline);
        let setting = |key| self.settings.get(key).cloned();
        Ok(ExternalJob {
            key: address.key(),
            name: address.name.clone(),
            owner: owner_of(&address.namespace),
            user: address.namespace.clone(),
            project: setting("project").unwrap_or_default(),
            queue: setting("queue").unwrap_or_else(|| DEFAULT_QUEUE.into()),
            priority: self.priority,
            labels: self.labels.clone(),
            types: Default::default(),
            submitted: self.created,
            request: on_nodes(vec![filter], 1, amounts).to_string(),
            walltime: walltime.map_or(UNLIMITED, |walltime| walltime.min(UNLIMITED)),
            or: Vec::new(),
            part: Part::Alone,
        })
    }

    fn gang(&self) -> Result<Option<(usize, GangEntry)>, BadPod> {
        let usual = GangEntry::default();
        let entry = GangEntry {
            timeout: self.read("gang-timeout", parse_seconds)?.map_or(usual.timeout, Length),
            hard: self.read("gang-hard", str::parse)?.unwrap_or(usual.hard),
            tasks_follow: true,
        };
        match (self.settings.get("gang"), self.read("gang-size", str::parse)?) {
            (Some(_), Some(size)) => Ok(Some((size, entry))),
            (None, None) => Ok(None),
            _ => Err(BadPod::HalfAGang),
        }
    }
}
