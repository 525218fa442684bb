//! Claims and their volumes: where they let a pod go, and why they keep one waiting.

use std::collections::{HashMap, HashSet};

use kube::core::DynamicObject;
use kube::runtime::watcher::Event;
use slotwise_core::{Filter, Hindrance};
use slotwise_formats::text::excerpt;

use super::constraints;
use super::objects::{ClaimObject, PodSpec, VolumeObject};
use super::rights::FIX;
use super::watches::{Kind, Stored};

/// A claim that a pod names.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct ClaimUse {
    /// Its namespace, a slash, and its name.
    pub(super) key: String,
    /// Whether it must be one that was made for this pod.
    is_ephemeral: bool,
}

pub(super) fn claims_of(spec: &PodSpec, namespace: &str, pod: &str) -> Vec<ClaimUse> {
    let claims = spec.volumes.iter().filter_map(|volume| {
        let key = match (&volume.persistent_volume_claim, volume.ephemeral) {
            (Some(source), _) => format!("{namespace}/{}", source.claim_name),
            (None, Some(_)) => format!("{namespace}/{pod}-{}", volume.name),
            (None, None) => return None,
        };
        Some(ClaimUse { key, is_ephemeral: volume.ephemeral.is_some() })
    });
    claims.collect()
}

/// Why a claim cannot be used. Each completes "the claim `x`, which ...".
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Unusable {
    #[error("slotwise has no right to read; {FIX}")]
    Unreadable,
    #[error("does not exist")]
    Missing,
    #[error("is being deleted")]
    Deleting,
    #[error("was not made for this pod")]
    Anothers,
    #[error("is not bound to a volume")]
    Unbound,
    #[error(
        "is not bound; slotwise does not support WaitForFirstConsumer, so use a storage class that binds at once, or another scheduler"
    )]
    AwaitsConsumer,
    #[error("has lost its volume")]
    Lost,
    #[error("is ReadWriteOncePod, and in use by another pod")]
    InUse,
}

impl Unusable {
    pub(super) fn hinders(&self, claim: &str) -> Hindrance {
        let name = excerpt(claim.split_once('/').map_or(claim, |(_, name)| name), 253);
        Hindrance {
            why: format!("waits for the claim `{name}`, which {self}").into(),
            is_lasting: matches!(self, Self::Unreadable | Self::AwaitsConsumer),
        }
    }
}

/// What a pod's claims mean for it.
#[derive(Default)]
pub(super) struct Access {
    /// Where each volume can be reached.
    pub(super) filters: Vec<Filter>,
    /// The keys of the claims that only one pod may use at a time.
    pub(super) exclusive: Vec<String>,
    /// For the first claim that cannot be used.
    pub(super) hindrance: Option<Hindrance>,
}

struct Claim {
    /// Its volume, once it is bound.
    volume: Option<String>,
    /// The class that is to find it a volume, unless it names one.
    class: Option<String>,
    /// The uid of what it was made for.
    controller: Option<String>,
    is_deleting: bool,
    is_exclusive: bool,
}

impl Claim {
    fn new(ClaimObject { metadata, spec, status, .. }: ClaimObject) -> Self {
        let annotations = metadata.annotations.unwrap_or_default();
        let is_bound = annotations.contains_key("pv.kubernetes.io/bind-completed")
            || status.is_some_and(|it| it.phase == "Bound");
        let mut owners = metadata.owner_references.into_iter().flatten();
        Self {
            class: spec.volume_name.is_empty().then_some(spec.storage_class_name),
            volume: Some(spec.volume_name).filter(|name| is_bound && !name.is_empty()),
            controller: owners.find(|it| it.controller == Some(true)).map(|it| it.uid),
            is_deleting: metadata.deletion_timestamp.is_some(),
            is_exclusive: spec.access_modes.iter().any(|mode| mode == "ReadWriteOncePod"),
        }
    }
}

#[derive(Default)]
pub(super) struct Storage {
    /// By key.
    claims: HashMap<String, Claim>,
    /// Where each can be reached, by name.
    volumes: HashMap<String, Vec<Filter>>,
    /// Whether each binds only once a scheduler has chosen a node, by name.
    classes: HashMap<String, bool>,
    /// The kinds that may not be read.
    forbidden: HashSet<Kind>,
    has_changed: bool,
}

/// Brings `known` up to date. Returns whether the listing is complete with that.
fn follow<T: kube::Resource, V>(
    known: &mut HashMap<String, V>,
    event: Event<T>,
    read: fn(T) -> V,
) -> bool {
    let key = |object: &T| {
        let name = object.meta().name.as_deref().unwrap_or_default();
        object.meta().namespace.as_ref().map_or(name.into(), |it| format!("{it}/{name}"))
    };
    match event {
        Event::Init => known.clear(),
        Event::Apply(object) | Event::InitApply(object) => {
            known.insert(key(&object), read(object));
        }
        Event::Delete(object) => drop(known.remove(&key(&object))),
        Event::InitDone => return true,
    }
    false
}

fn reach(VolumeObject { metadata, spec, .. }: VolumeObject) -> Vec<Filter> {
    let affinity = spec.node_affinity.required.as_ref().map(constraints::node_affinity);
    affinity.into_iter().chain(constraints::zones(&metadata.labels.unwrap_or_default())).collect()
}

fn awaits_consumer(class: DynamicObject) -> bool {
    class.data["volumeBindingMode"] == "WaitForFirstConsumer"
}

impl Storage {
    /// Returns the kind of which all that can be known is known now.
    pub(super) fn see(&mut self, stored: Stored) -> Option<Kind> {
        self.has_changed = true;
        let (kind, is_listed) = match stored {
            Stored::Claim(event) => (Kind::Claim, follow(&mut self.claims, *event, Claim::new)),
            Stored::Volume(event) => (Kind::Volume, follow(&mut self.volumes, *event, reach)),
            Stored::Class(event) => {
                (Kind::Class, follow(&mut self.classes, *event, awaits_consumer))
            }
            Stored::Forbidden(kind) => {
                self.forbidden.insert(kind);
                return Some(kind);
            }
        };
        if is_listed {
            self.forbidden.remove(&kind);
        }
        is_listed.then_some(kind)
    }

    pub(super) fn is_forbidden(&self) -> bool {
        !self.forbidden.is_empty()
    }

    /// Whether anything has changed since this was last asked.
    pub(super) fn take_change(&mut self) -> bool {
        std::mem::take(&mut self.has_changed)
    }

    /// For the pod with this uid.
    pub(super) fn access(&self, claims: &[ClaimUse], uid: &str) -> Access {
        let mut access = Access::default();
        for named in claims {
            match self.look_up(named, uid) {
                Ok((claim, filters)) => {
                    access.filters.extend_from_slice(filters);
                    access.exclusive.extend(claim.is_exclusive.then(|| named.key.clone()));
                }
                Err(cause) => {
                    access.hindrance.get_or_insert_with(|| cause.hinders(&named.key));
                }
            }
        }
        access
    }

    fn look_up(&self, named: &ClaimUse, uid: &str) -> Result<(&Claim, &[Filter]), Unusable> {
        if self.forbidden.contains(&Kind::Claim) || self.forbidden.contains(&Kind::Volume) {
            return Err(Unusable::Unreadable);
        }
        let claim = self.claims.get(&named.key).ok_or(Unusable::Missing)?;
        if claim.is_deleting {
            return Err(Unusable::Deleting);
        }
        if named.is_ephemeral && claim.controller.as_deref() != Some(uid) {
            return Err(Unusable::Anothers);
        }
        let Some(volume) = &claim.volume else {
            let is_late = claim.class.as_ref().and_then(|it| self.classes.get(it)) == Some(&true);
            return Err(if is_late { Unusable::AwaitsConsumer } else { Unusable::Unbound });
        };
        Ok((claim, self.volumes.get(volume).ok_or(Unusable::Lost)?))
    }
}
