//! What Slurm has and allows, gathered once from a listing for all of its jobs.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use slotwise_core::Time;

use super::error::Error;
use super::gres::CORE;
use super::listing::{JobRecord, Listing, Lookups, NodeRecord};
use super::obstacle::Bar;
use super::partition::Partition;
use super::reservation::Reservation;
use crate::external::{Load, Node};

/// Nodes that differ only in their names. A job is tried on each model, and not on each node.
pub(super) struct Model<'a> {
    /// The first of them.
    pub(super) record: &'a NodeRecord,
    pub(super) node: Arc<Node>,
    pub(super) count: u32,
}

pub(super) struct Rules<'a> {
    pub(super) lookups: &'a Lookups,
    pub(super) models: Vec<Model<'a>>,
    /// By name, each with the positions of its models.
    partitions: HashMap<&'a str, (Partition<'a>, Vec<usize>)>,
    /// The position of each node's model.
    model_of: HashMap<&'a str, usize>,
    /// The generic resources that are marked `no_consume`.
    uncounted: HashSet<&'a str>,
    /// Those that have not ended.
    reservations: Vec<Reservation<'a>>,
    /// By reservation and node, the cores that jobs hold.
    used: HashMap<(&'a str, &'a str), u32>,
    now: Time,
}

impl<'a> Rules<'a> {
    pub(super) fn of(listing: &'a Listing, now: Time) -> Result<Self, Error> {
        let (mut models, mut known) = (Vec::<Model<'a>>::new(), HashMap::new());
        let mut model_of = HashMap::new();
        for record in &listing.nodes {
            let position = *known.entry(record.likeness()).or_insert_with(|| {
                models.push(Model { record, node: record.to_node(), count: 0 });
                models.len() - 1
            });
            models[position].count += 1;
            model_of.insert(record.name.as_str(), position);
        }
        let mut partitions = HashMap::new();
        for pairs in &listing.partitions {
            let partition = Partition::of(pairs, &listing.config)?;
            let is_in = |&at: &usize| models[at].record.is_in(partition.name);
            let positions = Vec::from_iter((0..models.len()).filter(is_in));
            partitions.insert(partition.name, (partition, positions));
        }
        let mut reservations: Vec<_> =
            listing.reservations.iter().map(Reservation::of).collect::<Result<_, _>>()?;
        reservations.retain(|it| !it.is_over(now));
        let mut used = HashMap::new();
        for job in listing.jobs.values().filter(|job| !job.resv_name.is_empty()) {
            for (node, held) in job.holdings() {
                let cores = held.get(CORE).map_or(0, |&cores| cores as u32);
                *used.entry((job.resv_name.as_str(), node)).or_default() += cores;
            }
        }
        let uncounted = models.iter().flat_map(|model| model.record.uncounted()).collect();
        let lookups = &listing.lookups;
        Ok(Self { lookups, models, partitions, model_of, uncounted, reservations, used, now })
    }

    /// A closed partition's nodes are down, unless another of the `placed` ones has them and is open.
    /// If all of them are, its jobs can keep their places in the queue until it opens.
    pub(super) fn await_closed(&mut self, placed: &BTreeSet<&str>) {
        let partitions = self.partitions.values().filter(|(it, _)| placed.contains(it.name));
        let open = partitions.filter(|(it, _)| it.closure().is_none());
        let open: HashSet<usize> = open.flat_map(|(_, models)| models).copied().collect();
        for (partition, models) in self.partitions.values_mut() {
            partition.is_awaited = !models.iter().any(|model| open.contains(model));
        }
    }

    /// With the positions of its models.
    pub(super) fn partition(&self, name: &str) -> Result<(&Partition<'a>, &[usize]), Bar> {
        let (partition, positions) = self.partitions.get(name).ok_or(Bar::Missing)?;
        Ok((partition, positions))
    }

    /// The position of a node's model.
    pub(super) fn model_of(&self, node: &str) -> Option<usize> {
        self.model_of.get(node).copied()
    }

    pub(super) fn is_counted(&self, resource: &str) -> bool {
        !self.uncounted.contains(resource)
    }

    /// What reservations take of a node, now or later.
    pub(super) fn reserved(&self, node: &NodeRecord) -> Vec<Load> {
        let load = |reservation: &Reservation<'_>| {
            let used = self.used.get(&(reservation.name, node.name.as_str()));
            reservation.load(node, used.copied().unwrap_or(0))
        };
        let mut loads = Vec::from_iter(self.reservations.iter().filter_map(load));
        let is_now = |it: &Reservation<'_>| it.start <= self.now && it.has_node(&node.name);
        // `PrivateData` can hide a reservation, but not the state of its nodes.
        if node.is_reserved() && !self.reservations.iter().any(is_now) {
            loads.push(Load {
                amounts: node.to_node().amounts.clone(),
                from: Some(0),
                until: None,
            });
        }
        loads
    }

    /// Whether a reservation that the job names has begun.
    pub(super) fn has_open_reservation(&self, job: &JobRecord) -> bool {
        let is_named = |name| job.resv_name.split(',').any(|it| it == name);
        self.reservations.iter().any(|it| it.start <= self.now && is_named(it.name))
    }

    /// Whether a reservation has this node, now or later.
    pub(super) fn has_reservation_on(&self, node: &str) -> bool {
        self.reservations.iter().any(|it| it.has_node(node))
    }
}
