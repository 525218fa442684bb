//! The cluster as the watches last showed them, and the snapshot that they make.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use slotwise_core::{Hindrance, Properties, Value};
use slotwise_formats::gang::GangEntry;
use slotwise_formats::syntax::Length;
use slotwise_formats::tasks::TaskGroupEntry;

use super::constraints::{self, Repeller, Surroundings};
use super::objects::{NodeObject, Taint};
use super::pod::{Pod, Wish};
use super::quantities;
use super::storage::Storage;
use crate::external::snapshot::{add, beyond};
use crate::external::{Amounts, ExternalJob, Load, Node, NodeReport, Part};

pub(super) struct Machine {
    pub(super) node: Arc<Node>,
    pub(super) properties: Properties,
    pub(super) down: Option<String>,
    taints: Vec<Taint>,
}

impl Machine {
    pub(super) fn new(NodeObject { metadata, spec, status, .. }: NodeObject) -> Self {
        let (name, status, mut taints) =
            (metadata.name.unwrap_or_default(), status.unwrap_or_default(), spec.taints);
        taints.retain(|taint| taint.effect != "PreferNoSchedule");
        let properties =
            constraints::node_properties(&name, &metadata.labels.unwrap_or_default(), &taints);
        let table = properties.iter().map(|(key, value)| match value {
            Value::Text(text) => (key.clone(), text.as_str().into()),
            // As an integer it survives being stored.
            Value::Number(number) => (key.clone(), (*number as i64).into()),
        });
        let amounts = quantities::offered(&status.allocatable);
        let is_ready =
            status.conditions.iter().any(|it| it.r#type == "Ready" && it.status == "True");
        let down = [(spec.unschedulable, "cordoned"), (!is_ready, "not ready")];
        let down = down.iter().find(|(holds, _)| *holds).map(|(_, why)| why.to_string());
        Self {
            node: Arc::new(Node { name, amounts, properties: table.collect() }),
            properties,
            down,
            taints,
        }
    }
}

#[derive(Default)]
pub(super) struct Mirror {
    pub(super) machines: BTreeMap<String, Machine>,
    /// By key.
    pub(super) pods: BTreeMap<String, Pod>,
    pub(super) storage: Storage,
    surroundings: Surroundings,
}

impl Mirror {
    /// Brings the wish of every waiting pod up to date.
    pub(super) fn refresh(&mut self) {
        let tainted = self.machines.values().filter(|it| !it.taints.is_empty());
        let taints = tainted.map(|it| (constraints::describe(&it.taints), it.taints.clone()));
        let terms =
            self.pods.values().flat_map(|pod| pod.anti_affinity.iter().map(move |it| (pod, it)));
        let repellers = terms.filter_map(|(pod, term)| {
            let node = &self.machines.get(pod.occupies()?)?.node;
            let domain = node.properties.get(&term.topology_key)?.as_str()?.into();
            Some(Repeller { namespace: pod.address.namespace.clone(), term: term.clone(), domain })
        });
        let around = Surroundings { taints: taints.collect(), repellers: repellers.collect() };
        let (have_moved, have_volumes) = (around != self.surroundings, self.storage.take_change());
        for pod in self.pods.values_mut() {
            if let Some(waiting) = &mut pod.waiting
                && (have_moved || have_volumes && !pod.claims.is_empty())
            {
                waiting.wish = None;
            }
            pod.work_out_wish(&around, &self.storage);
        }
        self.surroundings = around;
    }

    fn wishes(&self) -> impl Iterator<Item = (&String, &Wish)> {
        self.pods.iter().filter_map(|(key, pod)| Some((key, pod.wish()?.as_ref().ok()?)))
    }

    /// The keys of the claims that are in use, of those that a waiting pod must have to itself.
    pub(super) fn used_claims(&self) -> HashSet<String> {
        let wanted: HashSet<_> = self.wishes().flat_map(|(_, wish)| &wish.exclusive).collect();
        let users = self.pods.values().filter(|pod| pod.occupies().is_some());
        let claims = users.flat_map(|pod| &pod.claims).map(|claim| &claim.key);
        claims.filter(|key| wanted.contains(key)).cloned().collect()
    }

    /// By key, which of the `external_jobs` can go nowhere just now. One such pod holds back its whole gang.
    pub(super) fn hindrances(
        &self,
        external_jobs: &[Arc<ExternalJob>],
    ) -> BTreeMap<String, Hindrance> {
        let used = self.used_claims();
        let own = self.wishes().filter_map(|(key, wish)| Some((key, wish.hindrance(&used)?)));
        let mut hindered: BTreeMap<&String, Hindrance> = own.collect();
        let members = external_jobs.iter().filter_map(|it| match &it.part {
            Part::Member { gang, .. } => Some((&it.key, gang)),
            _ => None,
        });
        for (member, gang) in members.clone() {
            if let Some(hindrance) = hindered.get(member).cloned() {
                hindered.entry(gang).or_insert(hindrance);
            }
        }
        for (member, gang) in members {
            if let Some(hindrance) = hindered.get(gang).cloned() {
                hindered.entry(member).or_insert(hindrance);
            }
        }
        hindered.into_iter().map(|(key, it)| (key.clone(), it)).collect()
    }

    /// By node, what its pods take beyond what `booked` says that slotwise gave them there.
    pub(super) fn usage<'a>(
        &self,
        booked: impl Fn(&str, &str) -> Option<&'a Amounts>,
    ) -> HashMap<String, Amounts> {
        let mut usage = HashMap::<&str, Amounts>::new();
        for (key, pod) in &self.pods {
            let Some(node) = pod.occupies() else { continue };
            match booked(key, node) {
                Some(booked) => add(usage.entry(node).or_default(), &beyond(&pod.amounts, booked)),
                None => add(usage.entry(node).or_default(), &pod.amounts),
            }
        }
        usage.into_iter().map(|(node, amounts)| (node.into(), amounts)).collect()
    }

    pub(super) fn nodes(&self, mut foreign: HashMap<String, Amounts>) -> Vec<NodeReport> {
        let machines = self.machines.values().filter(|it| !it.node.amounts.is_empty());
        let report = |Machine { node, down, .. }: &Machine| {
            let amounts = foreign.remove(&node.name).filter(|amounts| !amounts.is_empty());
            let loads =
                Vec::from_iter(amounts.map(|amounts| Load { amounts, from: None, until: None }));
            NodeReport { node: Arc::clone(node), down: down.clone(), loads }
        };
        machines.map(report).collect()
    }

    /// Also says, by key, why other waiting pods are none.
    pub(super) fn external_jobs(&self) -> (Vec<Arc<ExternalJob>>, HashMap<String, String>) {
        // Once a gang has begun, a pod that joins it replaces one that has gone, and waits for nobody.
        let bound = self.pods.values().filter(|pod| pod.occupies().is_some() && !pod.is_deleting);
        let begun: HashSet<_> = bound.filter_map(gang_of).collect();
        let (mut external_jobs, mut excuses) = (Vec::new(), HashMap::new());
        let mut gangs = BTreeMap::<_, (_, Vec<&Wish>)>::new();
        for (key, pod) in &self.pods {
            match (pod.wish(), gang_of(pod).filter(|gang| !begun.contains(gang))) {
                (Some(Ok(wish @ Wish { gang: Some(settings), .. })), Some(gang)) => {
                    gangs.entry(gang).or_insert((*settings, Vec::new())).1.push(wish);
                }
                (Some(Ok(wish)), _) => external_jobs.push(Arc::clone(&wish.external_job)),
                (Some(Err(why)), _) => {
                    excuses.insert(key.clone(), why.to_string());
                }
                (None, _) => {}
            }
        }
        for ((_, name), ((size, entry), members)) in gangs {
            if members.len() < size {
                let why = format!(
                    "waits for the gang `{name}`, which has {} of {size} pods",
                    members.len()
                );
                excuses.extend(members.iter().map(|it| (it.external_job.key.clone(), why.clone())));
            } else {
                external_jobs.extend(gather(name, entry, &members).into_iter().map(Arc::new));
            }
        }
        external_jobs.sort_by_key(|external_job| external_job.submitted);
        (external_jobs, excuses)
    }
}

fn gang_of(pod: &Pod) -> Option<(&str, &str)> {
    Some((&pod.address.namespace, pod.gang.as_ref()?))
}

/// The gang's members, in a group for each kind of them, and the gang itself.
fn gather(name: &str, entry: GangEntry, members: &[&Wish]) -> Vec<ExternalJob> {
    let (first, mut groups) = (&*members[0].external_job, Vec::<TaskGroupEntry>::new());
    // With another member or other groups it is another gang, which its members join afresh.
    let mut identity = std::hash::DefaultHasher::new();
    let (mut places, mut known) = (Vec::new(), HashMap::new());
    for Wish { external_job: member, kind, .. } in members.iter().copied() {
        let place = *known.entry((&member.request, member.walltime, kind)).or_insert_with(|| {
            let name = format!("pods{}", groups.len() + 1);
            let (request, walltime) = (Some(member.request.clone()), Some(Length(member.walltime)));
            groups.push(TaskGroupEntry { name, request, walltime, ..TaskGroupEntry::default() });
            groups.len() - 1
        });
        *groups[place].count.get_or_insert(0) += 1;
        places.push(groups[place].name.clone());
        // Its filter is left out, since that follows the nodes and the volumes.
        let size = member.request.rsplit('}').next();
        std::hash::Hash::hash(&(&member.key, place, size, member.walltime), &mut identity);
    }
    let key = format!("{}/{name}@gang-{:x}", first.user, std::hash::Hasher::finish(&identity));
    let tasks = members.iter().zip(places).map(|(member, group)| ExternalJob {
        part: Part::Member { gang: key.clone(), group },
        ..ExternalJob::clone(&member.external_job)
    });
    let part = Part::Gang(entry, groups);
    tasks
        .chain([ExternalJob { key: key.clone(), name: name.into(), part, ..first.clone() }])
        .collect()
}
