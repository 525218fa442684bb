//! From the amounts in a log to requests in a machine's own terms.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use slotwise_core::{
    Alternative, Filter, MEMORY_GIB, MEMORY_MIB, MIB_IN_GIB, NODE, Request, SLOT, Scheduler, Term,
};
use slotwise_formats::engine::{PARTITION_PREFIX, partition_property};
use slotwise_formats::script::{Offer, slurm};
use slotwise_formats::text::excerpt;
use slotwise_formats::workload::{Counts, Hardware, Needs, Record, Workload};

use crate::Machine;
use crate::machine::CORE;

const GPU: &str = "gpu";

const POOLED: &str = "all partitions share all nodes in this replay; to keep them apart, pass --config with the output of `slotwise import slurm`";
const NO_PARTITION: &str = "a partition that no node is in, so they may run on any node; give its nodes the property `partition:NAME`";
const NO_FEATURE: &str = "a constraint that is left out, since it names a feature that no node has, or is more than a list with & or |";
const NO_GPU_TYPE: &str =
    "a type of GPU that no node has, so they may get any; give nodes a property such as `gpu:a100`";

/// The jobs of one queue with the same needs.
struct Kind {
    filter: Filter,
    /// What the filter leaves out: why, and the words in the log.
    lacks: Vec<(&'static str, String)>,
    jobs: usize,
}

/// Makes each distinct request once.
pub(crate) struct Requests<'a> {
    machine: &'a Machine,
    /// What its nodes have, if any of them has a property.
    offer: Option<Offer>,
    has_partitions: bool,
    /// By queue and needs, an index into `kinds`.
    indexes: HashMap<(String, Option<Arc<Needs>>), usize>,
    kinds: Vec<Kind>,
    known: HashMap<(Counts, Option<usize>), Request>,
    is_pooled: bool,
}

impl<'a> Requests<'a> {
    pub(crate) fn new(machine: &'a Machine, workload: &Workload) -> Self {
        let cluster = machine.cluster();
        let has_properties = cluster.nodes().any(|node| !cluster.node_properties(node).is_empty());
        let offer = has_properties.then(|| Offer::of(cluster, []));
        let mut properties = offer.iter().flat_map(|offer| offer.properties.keys());
        let has_partitions = properties.any(|name| name.starts_with(PARTITION_PREFIX));
        let differ = |pair: &[Record]| pair[0].attributes.queue != pair[1].attributes.queue;
        let is_pooled = matches!(workload.hardware, Hardware::AtLeast(_))
            && !has_partitions
            && workload.records.windows(2).any(differ);
        let (indexes, kinds, known) = Default::default();
        Self { machine, offer, has_partitions, indexes, kinds, known, is_pooled }
    }

    /// What the machine could not tell of the jobs so far.
    pub(crate) fn notes(&self) -> Vec<String> {
        let mut lacks = BTreeMap::new();
        for Kind { lacks: its, jobs, .. } in &self.kinds {
            for (why, words) in its {
                lacks.entry(why).or_insert((0, words)).0 += jobs;
            }
        }
        let all: usize = self.kinds.iter().map(|kind| kind.jobs).sum();
        let note = |(why, (jobs, first)): (_, (usize, &String))| {
            format!("{jobs} of {all} jobs, the first with `{}`, ask for {why}", excerpt(first, 60))
        };
        lacks.into_iter().map(note).chain(self.is_pooled.then(|| POOLED.into())).collect()
    }

    /// The first of the job's forms that fits the idle machine, or else the last.
    pub(crate) fn of(&mut self, record: &Record, counts: Counts, idle: &mut Scheduler) -> &Request {
        let kind = self.kind_of(record);
        let (machine, kinds) = (self.machine, &self.kinds);
        self.known.entry((counts, kind)).or_insert_with(|| {
            let filter =
                kind.map(|kind| &kinds[kind].filter).filter(|it| **it != Filter::All(vec![]));
            let filtered = |term| Term { filter: filter.cloned(), ..term };
            let request =
                |terms: Vec<Term>| Request::new(terms.into_iter().map(filtered).collect());
            let mut forms = Vec::from_iter(forms(machine, counts).map(request));
            // A job of one node is never spread over several.
            forms.truncate(if counts.nodes == 1 { 1 } else { forms.len() });
            let fits = |request: &Request| {
                idle.footprint(&[Alternative { request: request.clone(), walltime: 1 }]).is_ok()
            };
            let fitting = forms[..forms.len() - 1].iter().position(fits);
            forms.swap_remove(fitting.unwrap_or(forms.len() - 1))
        })
    }

    fn kind_of(&mut self, record: &Record) -> Option<usize> {
        let offer = self.offer.as_ref()?;
        let queue = &record.attributes.queue;
        let index =
            *self.indexes.entry((queue.clone(), record.needs.clone())).or_insert_with(|| {
                let has = |name: String| {
                    offer.properties.contains_key(&name).then_some(Filter::Has(name))
                };
                let Needs { features, gpu_type } =
                    record.needs.as_deref().cloned().unwrap_or_default();
                let partitions =
                    Vec::from_iter(queue.split(',').map(partition_property).filter_map(has));
                let in_partition = (!partitions.is_empty()).then(|| Filter::any(partitions));
                let conditions = [
                    (self.has_partitions, in_partition, NO_PARTITION, &**queue),
                    (
                        !features.is_empty(),
                        slurm::constraint(&features, offer).ok(),
                        NO_FEATURE,
                        &features,
                    ),
                    (
                        !gpu_type.is_empty(),
                        has(format!("{GPU}:{gpu_type}")),
                        NO_GPU_TYPE,
                        &gpu_type,
                    ),
                ];
                let (mut all, mut lacks) = (Vec::new(), Vec::new());
                for (_, filter, why, words) in
                    conditions.into_iter().filter(|&(is_wanted, ..)| is_wanted)
                {
                    lacks.extend(filter.is_none().then(|| (why, words.to_owned())));
                    all.extend(filter);
                }
                self.kinds.push(Kind { filter: Filter::all(all), lacks, jobs: 0 });
                self.kinds.len() - 1
            });
        self.kinds[index].jobs += 1;
        Some(index)
    }
}

/// One of `among` equal shares of a job, in the levels that the machine has.
fn share(machine: &Machine, counts: Counts, among: u32) -> Vec<Term> {
    let has = |level| machine.level() == CORE && machine.cluster().capacity(level) > 0;
    let mib = counts.memory_mib / among;
    let memory =
        if has(MEMORY_MIB) { (MEMORY_MIB, mib) } else { (MEMORY_GIB, mib.div_ceil(MIB_IN_GIB)) };
    let others = [(GPU, counts.gpus / among), memory].into_iter().filter(|&(level, _)| has(level));
    let amounts = [(machine.level(), counts.processors / among)].into_iter().chain(others);
    amounts
        .filter(|&(_, count)| count > 0)
        .map(|(level, count)| Term::whole(level, count))
        .collect()
}

/// From the most like the run in the log to the least.
fn forms(machine: &Machine, counts: Counts) -> impl Iterator<Item = Vec<Term>> {
    let closer = [on_its_nodes(machine, counts), in_slots(machine, counts)];
    closer.into_iter().flatten().chain([share(machine, counts, 1)])
}

fn on_its_nodes(machine: &Machine, counts: Counts) -> Option<Vec<Term>> {
    let Counts { processors, nodes, gpus, .. } = counts;
    let gpus = if machine.cluster().capacity(GPU) > 0 { gpus } else { 0 };
    let is_even = nodes > 0 && processors % nodes == 0 && gpus % nodes == 0;
    (machine.has_cores_in_nodes() && is_even)
        .then(|| vec![Term { inside: share(machine, counts, nodes), ..Term::whole(NODE, nodes) }])
}

/// Each core has its part of the memory on its own node, where that is counted finely enough.
fn in_slots(machine: &Machine, counts: Counts) -> Option<Vec<Term>> {
    let each = share(machine, Counts { gpus: 0, ..counts }, counts.processors);
    if each.iter().all(|term| term.level != MEMORY_MIB) {
        return None;
    }
    let cores = Term { inside: each, ..Term::whole(SLOT, counts.processors) };
    let gpus = share(machine, Counts { gpus: counts.gpus, ..Counts::default() }, 1);
    Some([cores].into_iter().chain(gpus).collect())
}

#[cfg(test)]
mod tests {
    use slotwise_formats::cluster::GroupEntry;

    use super::*;

    fn request(shape: &str, counts: Counts) -> String {
        let machine = Machine::of_groups(&[GroupEntry::of_shape(shape.into())], 0).unwrap();
        Request::new(forms(&machine, counts).next().unwrap()).to_string()
    }

    #[test]
    fn nodes_gpus_and_memory_are_kept_only_where_the_machine_has_them() {
        let even = Counts { processors: 4, nodes: 2, gpus: 2, memory_mib: 3000 };
        let uneven = Counts { processors: 5, ..even };
        for (shape, counts, expected) in [
            ("node=2/(core=4+gpu=2)", even, "node=2/(core=2+gpu=1)"),
            ("node=2/(core=4+gpu=2)", uneven, "core=5+gpu=2"),
            ("node=2/(core=4+memory=8)", even, "node=2/(core=2+memory=2)"),
            ("node=2/(core=4+memory=8)", uneven, "core=5+memory=3"),
            (
                "node=2/(core=4+gpu=2+memory_mib=8000)",
                uneven,
                "slot=5/(core=1+memory_mib=600)+gpu=2",
            ),
            ("node=8", even, "node=4"),
        ] {
            assert_eq!(request(shape, counts), expected);
        }
    }
}
