//! A pod, and the external job that it is while it waits for slotwise.

use std::sync::Arc;

use slotwise_core::{DEFAULT_QUEUE, Filter, Outcome, Time};
use slotwise_formats::gang::GangEntry;
use slotwise_formats::syntax::{Length, parse_seconds};
use slotwise_formats::text::{excerpt, suggest};

use super::constraints::{self, Surroundings};
use super::objects::{Labels, PodObject, PodSpec, PodStatus, PodTerm};
use super::quantities;
use crate::Owner;
use crate::external::snapshot::on_nodes;
use crate::external::{Amounts, ExternalJob, Part, UNLIMITED};

/// Begins the names of the labels and annotations that slotwise reads.
const PREFIX: &str = "slotwise/";
const KEYS: [&str; 7] =
    ["queue", "project", "walltime", "gang", "gang-size", "gang-timeout", "gang-hard"];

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

pub(super) struct Pod {
    pub(super) address: Address,
    pub(super) node: Option<String>,
    pub(super) amounts: Amounts,
    pub(super) is_deleting: bool,
    pub(super) is_deleted: bool,
    /// Its outcome, its exit status and the kubelet's words, once it has ended.
    pub(super) ending: Option<(Outcome, Option<i32>, Option<String>)>,
    pub(super) anti_affinity: Vec<PodTerm>,
    /// The gang that it names, if it is for slotwise to schedule.
    pub(super) gang: Option<String>,
    /// Set while it is for slotwise to place.
    pub(super) waiting: Option<Box<Waiting>>,
}

pub(super) struct Waiting {
    spec: PodSpec,
    labels: Labels,
    /// Its labels and annotations that are for slotwise, without the prefix.
    settings: Labels,
    created: Time,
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
}

impl Pod {
    pub(super) fn new(object: PodObject, scheduler_name: &str) -> Self {
        let PodObject { metadata, spec, status, .. } = object;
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
        let (is_deleting, ending) = (metadata.deletion_timestamp.is_some(), ending(&status));
        let is_ready = spec.node_name.is_none() && spec.scheduling_gates.is_empty();
        let said = status.conditions.into_iter().find(|it| it.r#type == "PodScheduled");
        Self {
            address: Address { namespace, name, uid, version },
            node: spec.node_name.clone(),
            amounts: quantities::requested(&spec),
            is_deleting,
            is_deleted: false,
            anti_affinity: spec
                .affinity
                .pod_anti_affinity
                .required_during_scheduling_ignored_during_execution
                .clone(),
            gang: settings.get("gang").cloned(),
            waiting: (is_ours && is_ready && !is_deleting && ending.is_none()).then(|| {
                let created = metadata.creation_timestamp.map_or(0, |it| it.0.as_second());
                let said = said.map(|condition| condition.message).unwrap_or_default();
                Box::new(Waiting { spec, labels, settings, created, said, wish: None })
            }),
            ending,
        }
    }

    pub(super) fn deleted(self) -> Self {
        Self { is_deleted: true, waiting: None, ..self }
    }

    /// The node that it takes room on.
    pub(super) fn occupies(&self) -> Option<&str> {
        self.node.as_deref().filter(|_| self.ending.is_none() && !self.is_deleted)
    }

    pub(super) fn wish(&self) -> Option<&Result<Wish, BadPod>> {
        self.waiting.as_ref()?.wish.as_ref()
    }

    pub(super) fn work_out_wish(&mut self, around: &Surroundings) {
        if let Some(waiting) = self.waiting.as_mut().filter(|it| it.wish.is_none()) {
            waiting.wish = Some(waiting.to_wish(&self.address, &self.amounts, around));
        }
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
    fn read<T, E: Into<Box<dyn std::error::Error + Send + Sync>>>(
        &self,
        key: &'static str,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<Option<T>, BadPod> {
        let value = self.settings.get(key).map(|text| parse(text.trim()));
        value.transpose().map_err(|cause| BadPod::Unreadable { key, cause: cause.into() })
    }

    fn to_wish(
        &self,
        address: &Address,
        amounts: &Amounts,
        around: &Surroundings,
    ) -> Result<Wish, BadPod> {
        if let Some(what) = constraints::unsupported(&self.spec) {
            return Err(BadPod::Unsupported(what));
        }
        if let Some(key) = self.settings.keys().find(|key| !KEYS.contains(&key.as_str())) {
            return Err(BadPod::UnknownKey(key.clone()));
        }
        let filter = constraints::filter(&self.spec, &address.namespace, &self.labels, around);
        let deadline = self.spec.active_deadline_seconds.and_then(|it| it.try_into().ok());
        let walltime = self.read("walltime", parse_seconds)?.or(deadline);
        let setting = |key| self.settings.get(key).cloned();
        let external_job = ExternalJob {
            key: address.key(),
            name: address.name.clone(),
            owner: owner_of(&address.namespace),
            user: address.namespace.clone(),
            project: setting("project").unwrap_or_default(),
            queue: setting("queue").unwrap_or_else(|| DEFAULT_QUEUE.into()),
            priority: self.spec.priority,
            labels: self.labels.clone(),
            submitted: self.created,
            request: on_nodes(vec![filter.clone()], 1, amounts).to_string(),
            walltime: walltime.map_or(UNLIMITED, |walltime| walltime.min(UNLIMITED)),
            or: Vec::new(),
            part: Part::Alone,
        };
        Ok(Wish { external_job: Arc::new(external_job), filter, gang: self.gang()? })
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
