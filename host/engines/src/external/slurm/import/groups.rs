//! Nodes as the groups of a `cluster`. Jobs get the lowest nodes, so they are listed by weight.

use std::collections::HashMap;

use slotwise_core::{NODE, Shape};
use slotwise_formats::cluster::{self, GroupEntry, NodeEntry};

use super::nodes::{Node, Nodes, SWITCH};
use super::{LeftOut, Result, Toml};
use crate::external::slurm::gres::CORE;

/// What all nodes together may have of one level before its units get coarse.
const UNITS_MAX: u64 = 1 << 28;

pub(super) fn write(nodes: &Nodes, toml: &mut Toml, left_out: &mut LeftOut) -> Result<()> {
    let mut by_weight = Vec::from_iter(nodes.all());
    by_weight.sort_by_key(|node| node.weight);
    let by_switch = by_switch(&by_weight);
    let has_switches = by_switch.is_sorted_by_key(|node| node.weight);
    if !has_switches {
        left_out.add("the level `switch`, since Weight orders the nodes across switches; their properties name the switches");
    }
    let ordered = if has_switches { by_switch } else { by_weight };
    let units_max = (UNITS_MAX / ordered.len().max(1) as u64).min(1 << 22);
    let is_switched = |node: &Node| has_switches && node.switch.is_some();
    let together = |a: &&Node, b: &&Node| {
        a.switch == b.switch
            && (is_switched(a) || (&a.amounts, &a.properties) == (&b.amounts, &b.properties))
    };
    let groups = ordered.chunk_by(together).map(|it| group(it, is_switched(it[0]), units_max));
    let groups = Vec::from_iter(groups);
    cluster::build(&groups)?;
    for GroupEntry { shape, properties, names, nodes, .. } in &groups {
        toml.entry_of("cluster");
        toml.set("shape", shape)?;
        toml.set("properties", properties)?;
        toml.set_list("names", names)?;
        toml.set_list("nodes", nodes)?;
    }
    Ok(())
}

/// The same nodes, with those of each switch where its first was.
fn by_switch<'a>(nodes: &[&'a Node]) -> Vec<&'a Node> {
    let (mut ranks, mut nodes) = (HashMap::new(), nodes.to_vec());
    for node in &nodes {
        let next = ranks.len();
        ranks.entry(&node.switch).or_insert(next);
    }
    nodes.sort_by_key(|node| ranks[&node.switch]);
    nodes
}

fn group(nodes: &[&Node], is_switch: bool, units_max: u64) -> GroupEntry {
    let alike = nodes.chunk_by(|a, b| a.amounts == b.amounts);
    let shapes = Vec::from_iter(alike.map(|alike| {
        let mut amounts = Vec::from_iter(&alike[0].amounts);
        amounts.sort_by_key(|(level, _)| *level != CORE);
        let inside = amounts.into_iter().map(|(level, &amount)| leaves(level, amount, units_max));
        Shape::new(NODE, alike.len() as u32, inside.collect())
    }));
    let shape = match is_switch {
        true => Shape::new(SWITCH, 1, shapes).to_string(),
        false => shapes[0].to_string(),
    };
    let mut properties = nodes[0].properties.clone();
    properties.retain(|name, value| nodes.iter().all(|it| it.properties.get(name) == Some(value)));
    let own = |node: &&Node| {
        let mut own = node.properties.clone();
        own.retain(|name, _| !properties.contains_key(name));
        NodeEntry { properties: own, ..NodeEntry::default() }
    };
    let mut entries = Vec::from_iter(nodes.iter().map(own));
    if entries.iter().all(|entry| entry.properties.is_empty()) {
        entries.clear();
    }
    let names = nodes.iter().map(|node| node.name.clone()).collect();
    GroupEntry { properties, names, nodes: entries, ..GroupEntry::of_shape(shape) }
}

/// A coarse unit is a power of two, so that round requests lose nothing.
fn leaves(level: &str, amount: u64, units_max: u64) -> Shape {
    if amount <= units_max {
        return Shape::new(level, amount as u32, Vec::new());
    }
    let units = amount / amount.div_ceil(units_max).next_power_of_two() / 8 * 8;
    Shape { amount: Some(amount), ..Shape::new(level, units as u32, Vec::new()) }
}
