//! Partitions as queues.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use slotwise_core::Seconds;
use slotwise_formats::engine::{PARTITION_PREFIX, partition_property};
use slotwise_formats::syntax::{format_seconds, parse_seconds};
use slotwise_formats::text::excerpt;

use super::nodes::Nodes;
use super::{Entry, LeftOut, Purpose, Result, SlurmSite, Toml};

pub(super) struct Partition<'a> {
    pub(super) name: &'a str,
    pub(super) entry: &'a Entry,
    /// The QOS whose limits hold for all of its jobs.
    pub(super) qos: Option<&'a Entry>,
    pub(super) job_factor: u32,
    tier: u32,
    max_walltime: Option<Seconds>,
    max_nodes: Option<u32>,
}

impl<'a> Partition<'a> {
    fn of(entry: &'a Entry, site: &'a SlurmSite, left_out: &mut LeftOut) -> Result<Self> {
        let name = entry.name("PartitionName");
        let qos =
            entry.text("QOS").and_then(|qos| site.qos.iter().find(|it| it.name("Name") == qos));
        if qos.is_none() && entry.text("QOS").is_some() {
            left_out.add_for("the QOS of partitions", name);
        }
        // A log has all the CPUs of a job that had whole nodes.
        if entry.text("OverSubscribe").is_some_and(|it| it.to_uppercase().starts_with(['F', 'Y'])) {
            left_out.add_for("OverSubscribe of partitions, so no two jobs share a CPU", name);
        }
        if entry.text("State").is_some_and(|state| !state.eq_ignore_ascii_case("UP")) {
            left_out.add_for("that these partitions are not up, since a log has their past", name);
        }
        let mut unless_lifted = |limit: Option<u32>, key: &str, flag: &str| {
            let is_lifted = limit.is_some() && site.qos.iter().any(|qos| qos.lists("Flags", flag));
            if is_lifted {
                left_out.add_for(&format!("{key} of partitions, since a QOS may lift it"), name);
            }
            limit.filter(|_| !is_lifted)
        };
        let both = entry.number("Priority")?;
        Ok(Self {
            name,
            entry,
            qos,
            job_factor: entry.number("PriorityJobFactor")?.or(both).unwrap_or(1),
            tier: entry.number("PriorityTier")?.or(both).unwrap_or(1),
            max_walltime: unless_lifted(entry.seconds("MaxTime")?, "MaxTime", "PartitionTimeLimit")
                .map(|seconds| seconds.div_ceil(60) * 60),
            max_nodes: unless_lifted(entry.number("MaxNodes")?, "MaxNodes", "PartitionMaxNodes"),
        })
    }
}

pub(super) struct Partitions<'a>(Vec<Partition<'a>>);

impl<'a> Partitions<'a> {
    /// Gives each node a property for each of its partitions, and drops the nodes that have none.
    pub(super) fn of(
        site: &'a SlurmSite,
        nodes: &mut Nodes,
        left_out: &mut LeftOut,
    ) -> Result<Self> {
        let mut sets = HashMap::from([("ALL", Vec::from_iter(0..nodes.all().len()))]);
        for set in &site.node_sets {
            nodes.weigh(set, nodes.all().len(), [""])?;
            let mut members = members(set, nodes, &sets)?;
            let has_feature =
                |&it: &usize| nodes.all()[it].properties.contains_key(set.name("Feature"));
            members.extend((0..nodes.all().len()).filter(has_feature));
            sets.insert(set.name("NodeSet"), members);
        }
        let (mut partitions, mut names) = (Vec::new(), BTreeSet::new());
        for entry in &site.partitions {
            let partition = Partition::of(entry, site, left_out)?;
            if !names.insert(partition.name) {
                return Err(entry.odd("PartitionName", "it is defined twice; keep one"));
            }
            let property = partition_property(partition.name);
            let members = members(entry, nodes, &sets)?;
            nodes.weigh(entry, members.len(), [&property])?;
            for node in members {
                nodes.mark(node, &property);
            }
            partitions.push(partition);
        }
        nodes.keep(|node| {
            let is_used = node.properties.keys().any(|name| name.starts_with(PARTITION_PREFIX));
            if !is_used {
                left_out.add_for("nodes that are in no partition", &node.name);
            }
            is_used
        });
        if nodes.all().is_empty() {
            return Err(site
                .settings
                .odd("", "no node is in a partition; add a line with PartitionName and Nodes"));
        }
        Ok(Self(partitions))
    }

    pub(super) fn all(&self) -> &[Partition<'a>] {
        &self.0
    }

    pub(super) fn write_engine(&self, toml: &mut Toml) -> Result<()> {
        toml.table(&["engine"]);
        toml.set("use", &"slurm")?;
        toml.set("mode", &"watch")?;
        toml.set("queues", &BTreeMap::from_iter(self.0.iter().map(|it| (it.name, it.name))))
    }

    /// In `watch`, the daemon reads a partition's limits from Slurm.
    pub(super) fn write_queues(&self, purpose: Purpose, toml: &mut Toml) -> Result<()> {
        for Partition { name, tier, max_walltime, max_nodes, .. } in &self.0 {
            toml.table(&["queues", name]);
            toml.set("priority", &(*tier).min(u16::MAX.into()))?;
            if let (Purpose::Replay, Some(seconds)) = (purpose, *max_walltime) {
                let short = Some(format_seconds(seconds.into()))
                    .filter(|it| parse_seconds(it) == Ok(seconds));
                toml.set("max_walltime", &short.unwrap_or_else(|| format!("{}m", seconds / 60)))?;
            }
            if let (Purpose::Replay, Some(count)) = (purpose, max_nodes) {
                toml.set("max_nodes", count)?;
            }
        }
        Ok(())
    }
}

/// The nodes that an entry lists, by their names or those of `sets`.
fn members(entry: &Entry, nodes: &Nodes, sets: &HashMap<&str, Vec<usize>>) -> Result<Vec<usize>> {
    let (mut members, mut seen) = (Vec::new(), BTreeSet::new());
    for name in nodes.listed(entry, "Nodes")?.into_iter().filter(|name| !nodes.is_future(name)) {
        let set = sets.get(if name.eq_ignore_ascii_case("ALL") { "ALL" } else { &name });
        match (nodes.find(&name), set) {
            (Some(node), _) => members.push(node),
            (None, Some(set)) if seen.insert(name.clone()) => {
                nodes.weigh(entry, set.len(), [""])?;
                members.extend(set);
            }
            (None, Some(_)) => {}
            (None, None) => {
                let problem =
                    format!("there is no node `{}`; define it with NodeName", excerpt(&name, 60));
                return Err(entry.odd("Nodes", problem));
            }
        }
    }
    Ok(members)
}
