//! Levels that count a node's hardware a second time, for limits that its own levels cannot express.
//!
//! `gpu:a100` counts one type, where some node has two. `core:main` counts the cores of the jobs of
//! a partition that has `MaxCPUsPerNode`.

use std::collections::{HashMap, HashSet};

use super::Listing;
use crate::external::Amounts;
use crate::external::slurm::error::Error;
use crate::external::slurm::gres::{capped_level, gres};
use crate::external::snapshot::add;

/// Gives them to the nodes, and to what jobs hold.
pub(super) fn add_to(Listing { jobs, nodes, partitions, .. }: &mut Listing) -> Result<(), Error> {
    let mut caps = HashMap::new();
    for partition in partitions.iter() {
        let name = partition.text("PartitionName")?;
        caps.extend(partition.limit("MaxCPUsPerNode")?.map(|cpus| (name, cpus)));
    }
    let mut mixed = HashSet::<String>::new();
    for node in nodes.iter() {
        let mut kinds = HashMap::new();
        let counted = gres(&node.gres).filter(|it| it.is_counted);
        let others = counted.filter(|it| *kinds.entry(it.name).or_insert(it.kind) != it.kind);
        mixed.extend(others.map(|it| it.name.into()));
    }
    let by_type = |list: &str| {
        let mut amounts = Amounts::new();
        for it in gres(list).filter(|it| it.is_counted && mixed.contains(it.name)) {
            add(&mut amounts, &it.typed().map(|level| (level, it.count)).into_iter().collect());
        }
        amounts
    };
    for node in nodes {
        let mut counters = by_type(&node.gres);
        for name in &node.partitions {
            let cores = caps.get(name.as_str()).map_or(0, |cpus| cpus / node.cpus_per_core());
            counters
                .extend((cores > 0).then(|| (capped_level(name), cores.min(node.cores()).into())));
        }
        node.counters = counters;
    }
    for job in jobs.values_mut() {
        let is_capped = caps.contains_key(job.partition.as_str());
        for (index, held) in job.allocations.iter_mut().enumerate() {
            held.counters = job.gres_detail.get(index).map(|it| by_type(it)).unwrap_or_default();
            if is_capped && held.cores > 0 {
                held.counters.insert(capped_level(&job.partition), held.cores.into());
            }
        }
    }
    Ok(())
}
