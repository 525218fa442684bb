//! OAR's flat table of resources as a tree.
//!
//! Any column can be a level. A column divides the resources into blocks, and the columns whose
//! blocks nest make the tree. Filters apply to nodes, so a node is a host unless some constraint
//! selects only part of one; then each resource is a node.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use slotwise_core::{
    Cluster, Count, Filter, Group, Hostlist, Hosts, NODE, NodeFacts, RANK, Shape, Span, Term,
    UnitSet, Value,
};

use super::database::Resource;
use super::error::{Error, Unplannable};

pub(super) const ID: &str = "resource_id";
const HOST: &str = "network_address";
/// Fewer than a cluster may have, so that no set of requests can leave OAR without one.
const LEVELS_MAX: usize = 32;

/// For each resource, the number of its block, counted in order of appearance.
type Division = Vec<Option<u32>>;

struct Level {
    /// The columns that divide the resources in just this way.
    columns: Vec<String>,
    division: Division,
}

pub(super) struct Hierarchy {
    pub(super) cluster: Arc<Cluster>,
    /// The resource that each unit is.
    pub(super) ids: Vec<i64>,
    units: HashMap<i64, u32>,
    /// The name of each column's level.
    names: HashMap<String, String>,
}

pub(super) fn id_of(resource: &Resource) -> i64 {
    resource.get(ID).and_then(serde_json::Value::as_i64).unwrap_or(0)
}

pub(super) fn text_of(resource: &Resource, column: &str) -> Option<String> {
    let value = resource.get(column).filter(|value| !value.is_null())?;
    Some(value.as_str().map_or_else(|| value.to_string(), String::from)).filter(|it| !it.is_empty())
}

/// Resources of different types share no block, and one with no host is a host of its own.
fn divide(resources: &[&Resource], column: &str) -> Division {
    let mut numbers = HashMap::new();
    let block = |resource: &&Resource| {
        let alone = || (column == HOST).then(|| format!("\0{}", id_of(resource)));
        let (value, next) = (text_of(resource, column).or_else(alone)?, numbers.len() as u32);
        Some(*numbers.entry((text_of(resource, "type"), value)).or_insert(next))
    };
    resources.iter().map(block).collect()
}

/// Whether no block of `inner` lies across an edge of `outer`.
fn encloses<T: PartialEq>(outer: impl IntoIterator<Item = T>, inner: &Division) -> bool {
    let mut homes = HashMap::new();
    let mut pairs = inner.iter().zip(outer).filter_map(|(block, home)| Some(((*block)?, home)));
    pairs.all(|(block, home)| match homes.get(&block) {
        Some(known) => *known == home,
        None => homes.insert(block, home).is_none(),
    })
}

/// Outermost first. A column that crosses an earlier one is left out.
fn nest<'a>(resources: &[&Resource], columns: impl Iterator<Item = &'a str>) -> Vec<Level> {
    let (mut levels, mut tried) = (Vec::<Level>::new(), HashSet::new());
    for column in [ID, HOST].into_iter().chain(columns).filter(|&column| tried.insert(column)) {
        let division = divide(resources, column);
        if let Some(twin) = levels.iter_mut().find(|level| level.division == division) {
            twin.columns.push(column.into());
        } else if division.iter().any(Option::is_some) && levels.len() < LEVELS_MAX {
            let fits = |&place: &usize| {
                levels[..place].iter().all(|outer| encloses(&outer.division, &division))
                    && levels[place..].iter().all(|inner| encloses(&division, &inner.division))
            };
            if let Some(place) = (0..levels.len().max(1)).rev().find(fits) {
                levels.insert(place, Level { columns: vec![column.into()], division });
            }
        }
    }
    levels
}

struct Grower<'a> {
    levels: &'a [Level],
    names: &'a [String],
    /// The resources in the order of their units, and those of each node.
    order: Vec<usize>,
    nodes: Vec<Vec<usize>>,
}

impl Grower<'_> {
    fn grow(&mut self, members: Vec<usize>, depth: usize) -> Vec<Shape> {
        let Some(level) = self.levels.get(depth) else {
            self.order.extend(members);
            return Vec::new();
        };
        let (mut places, mut blocks) = (HashMap::new(), Vec::<Vec<usize>>::new());
        for member in members {
            let place = *places.entry(level.division[member]).or_insert(blocks.len());
            blocks.resize_with(blocks.len().max(place + 1), Vec::new);
            blocks[place].push(member);
        }
        let mut shapes = Vec::<Shape>::new();
        for block in blocks {
            let is_block = level.division[block[0]].is_some();
            if self.names[depth] == NODE {
                self.nodes.push(block.clone());
            }
            let inside = self.grow(block, depth + 1);
            match shapes.last_mut() {
                _ if !is_block => shapes.extend(inside),
                Some(last) if last.level == self.names[depth] && last.inside == inside => {
                    last.count += 1
                }
                _ => shapes.push(Shape::new(&self.names[depth], 1, inside)),
            }
        }
        shapes
    }
}

/// The columns in which all resources of a node agree, for policies to read.
fn facts(resources: &[&Resource], members: &[usize]) -> NodeFacts {
    let is_common = |(column, value): &(&String, &serde_json::Value)| {
        *column != RANK && members.iter().all(|&other| resources[other].get(*column) == Some(value))
    };
    let properties =
        resources[members[0]].iter().filter(is_common).filter_map(|(column, value)| {
            let value = value
                .as_f64()
                .map(Value::Number)
                .or(value.as_str().map(|it| Value::Text(it.into())));
            Some((column.clone(), value?))
        });
    NodeFacts { properties: properties.collect(), ..NodeFacts::default() }
}

impl Hierarchy {
    /// Earlier resources get lower units, as far as the tree allows.
    pub(super) fn new<'a>(
        resources: &[&Resource],
        columns: impl Iterator<Item = &'a str>,
        mut selections: impl Iterator<Item = &'a HashSet<i64>>,
    ) -> Result<Self, Error> {
        let (levels, hosts) = (nest(resources, columns), divide(resources, HOST));
        let are_hosts_whole = selections.all(|selected| {
            encloses(resources.iter().map(|resource| selected.contains(&id_of(resource))), &hosts)
        });
        let cut = if are_hosts_whole { HOST } else { ID };
        let name = |level: &Level| match level.columns.iter().find(|&column| column != ID) {
            _ if level.columns.iter().any(|column| column == cut) => NODE.into(),
            // These two words are the core's.
            Some(column) if column == NODE || column == slotwise_core::SLOT => format!("{column}_"),
            column => column.map_or(ID, String::as_str).into(),
        };
        let names = Vec::from_iter(levels.iter().map(name));
        let mut grower =
            Grower { levels: &levels, names: &names, order: Vec::new(), nodes: Vec::new() };
        let shapes = grower.grow((0..resources.len()).collect(), 0);

        let mut taken = HashSet::new();
        let node_names = grower.nodes.iter().map(|members| {
            let (first, host) = (resources[members[0]], text_of(resources[members[0]], HOST));
            let plain = host.clone().filter(|host| are_hosts_whole && taken.insert(host.clone()));
            plain.unwrap_or_else(|| format!("{}#{}", host.unwrap_or_default(), id_of(first)))
        });
        let node_facts = grower.nodes.iter().map(|members| facts(resources, members)).collect();
        let group =
            Group { shapes, node_names: node_names.collect(), node_facts, ..Group::default() };
        let cluster =
            Arc::new(Cluster::new(&[group]).map_err(|cause| Error::Resources(cause.into()))?);
        let ids = Vec::from_iter(grower.order.iter().map(|&index| id_of(resources[index])));
        let by_column = levels.iter().zip(&names).flat_map(|(level, name)| {
            level.columns.iter().map(|column| (column.clone(), name.clone()))
        });
        Ok(Self {
            cluster,
            units: ids.iter().copied().zip(0..).collect(),
            ids,
            names: by_column.collect(),
        })
    }

    /// Passes over resources that are not in the cluster.
    pub(super) fn units(&self, ids: impl IntoIterator<Item = i64>) -> UnitSet {
        let units = ids.into_iter().filter_map(|id| self.units.get(&id));
        units.map(|&unit| Span::new(unit, unit + 1)).collect()
    }

    /// The filter that passes the nodes which all of `selections` have; `None` if that is all.
    pub(super) fn filter(&self, selections: &[&HashSet<i64>]) -> Option<Filter> {
        let cluster = &self.cluster;
        let passing = cluster.nodes().filter(|&node| {
            let id = self.ids[cluster.node_units(node).start as usize];
            selections.iter().all(|selected| selected.contains(&id))
        });
        let ranks: UnitSet = passing.map(|node| Span::new(node.0, node.0 + 1)).collect();
        let numbers =
            ranks.spans().iter().map(|it| it.start.into()..=u64::from(it.end - 1)).collect();
        let list = Filter::In(RANK.into(), Hostlist(vec![Hosts { numbers, ..Hosts::default() }]));
        (ranks.len() as usize != cluster.nodes().len()).then_some(list)
    }

    /// One part of a request.
    pub(super) fn term(&self, levels: &[(String, i32)]) -> Result<Term, Unplannable> {
        let mut inner: Option<Term> = None;
        for (column, count) in levels.iter().rev() {
            let level = self
                .names
                .get(&column.to_lowercase())
                .ok_or_else(|| Unplannable::UnknownLevel(column.clone()))?;
            let count = match *count {
                -1 => Count::All,
                -2 => Count::Best,
                -3 => Count::BestHalf,
                count @ 1.. => Count::Exactly(count.cast_unsigned().into()),
                count => return Err(Unplannable::BadCount { count, level: level.clone() }),
            };
            // A block of a twin level is the whole of this one, as all that is in it would be.
            let is_whole = |it: &Term| {
                it.level == *level
                    && matches!(it.count, Count::Exactly(1) | Count::All | Count::Best)
            };
            let inside = match inner {
                Some(inner) if is_whole(&inner) => inner.inside,
                Some(inner) if inner.count == Count::All && inner.inside.is_empty() => Vec::new(),
                inner => Vec::from_iter(inner),
            };
            inner = Some(Term { count, inside, ..Term::whole(level, 1) });
        }
        inner.ok_or(Unplannable::EmptyRequest)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Two hosts of two CPUs of two cores, listed across each other, and a licence.
    fn hierarchy(selected: &[i64]) -> Hierarchy {
        let core = |id: i64| json!({ID: id, "type": "default", HOST: format!("h{}", id % 2), "switch": "s", "cpu": id % 4, "core": id, "odd": id / 3});
        let rows = (0..8).map(core).chain([json!({ID: 8, "type": "licence", HOST: ""})]);
        let rows: Vec<Resource> = rows.map(|row| serde_json::from_value(row).unwrap()).collect();
        let selected = HashSet::from_iter(selected.iter().copied());
        Hierarchy::new(
            &Vec::from_iter(&rows),
            ["core", "odd", "switch", "cpu"].into_iter(),
            [&selected].into_iter(),
        )
        .unwrap()
    }

    fn term(hierarchy: &Hierarchy, levels: &[(&str, i32)]) -> Result<String, Unplannable> {
        let levels = Vec::from_iter(levels.iter().map(|&(column, count)| (column.into(), count)));
        hierarchy.term(&levels).map(|term| term.to_string())
    }

    #[test]
    fn columns_that_nest_are_levels_and_one_that_crosses_them_is_not() {
        let hosts = hierarchy(&[1, 3, 5, 7]);
        assert_eq!(hosts.ids, [0, 4, 2, 6, 1, 5, 3, 7, 8]);
        assert_eq!(
            ["switch", NODE, "cpu", "core"].map(|it| hosts.cluster.capacity(it)),
            [1, 3, 4, 8]
        );
        assert_eq!(term(&hosts, &[(HOST, 2), ("cpu", 1)]).unwrap(), "node=2/cpu=1");
        assert!(matches!(term(&hosts, &[("odd", 1)]), Err(Unplannable::UnknownLevel(_))));
        assert_eq!(hosts.filter(&[&[1, 3, 5, 7].into()]).unwrap().to_string(), "rank IN '[1]'");
    }

    #[test]
    fn a_constraint_that_splits_a_host_makes_each_resource_a_node() {
        let split = hierarchy(&[4]);
        assert_eq!(split.cluster.nodes().len(), 9);
        assert_eq!(term(&split, &[(HOST, 1), (ID, 2)]).unwrap(), "network_address=1/node=2");
        assert_eq!(split.filter(&[&[4].into()]).unwrap().to_string(), "rank IN '[1]'");
    }
}
