//! An engine's nodes as a cluster whose units keep their numbers.
//!
//! Bookings are unit numbers. So while any job has one, a node that leaves keeps its place, and a
//! new node takes such a place if it is of the same size, or else goes last.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use slotwise_core::{Cluster, FOREVER, NODE, Outage, Shape, Span, Time, UnitSet, Window};
use slotwise_engines::external::{Node, NodeReport};
use slotwise_formats::cluster::GroupEntry;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(crate) struct Inventory(Vec<Arc<Node>>);

impl Inventory {
    /// The inventory that has these nodes, and moves none of the `booked` units.
    pub(crate) fn following(&self, reports: &[NodeReport], booked: &UnitSet) -> Self {
        let mut wanted: HashMap<&str, &Arc<Node>> =
            reports.iter().map(|it| (&*it.node.name, &it.node)).collect();
        let kept =
            self.0.len() - self.spans().iter().rev().take_while(|&&it| !booked.touches(it)).count();
        let (mut places, mut vacant) = (self.0[..kept].to_vec(), Vec::new());
        for ((place, span), index) in places.iter_mut().zip(self.spans()).zip(0..) {
            match wanted.get(&*place.name).copied() {
                Some(node) if node.amounts == place.amounts => *place = Arc::clone(node),
                // One whose size has changed stays as it was, and is down, until its jobs have ended.
                _ if booked.touches(span) => {}
                _ => {
                    // A name in brackets is no engine's.
                    *place = Arc::new(Node { name: format!("[{index}]"), ..Node::clone(place) });
                    vacant.push(index);
                }
            }
            wanted.remove(&*place.name);
        }
        for NodeReport { node, .. } in
            reports.iter().filter(|it| wanted.contains_key(&*it.node.name))
        {
            match vacant.iter().position(|&index: &usize| places[index].amounts == node.amounts) {
                Some(found) => places[vacant.remove(found)] = Arc::clone(node),
                None => places.push(Arc::clone(node)),
            }
        }
        Self(places)
    }

    fn spans(&self) -> Vec<Span> {
        let mut end = 0u32;
        let span = |node: &Arc<Node>| {
            let start = end;
            end = node.amounts.values().fold(start, |end, &count| end.saturating_add(units(count)));
            Span::new(start, end)
        };
        self.0.iter().map(span).collect()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn groups(&self) -> Vec<GroupEntry> {
        let group = |node: &Arc<Node>| {
            let leaves =
                node.amounts.iter().map(|(level, &count)| Shape::new(level, units(count), Vec::new()));
            GroupEntry {
                names: vec![node.name.clone()],
                properties: node.properties.clone(),
                ..GroupEntry::of_shape(Shape::new(NODE, 1, leaves.collect()).to_string())
            }
        };
        // A cluster has at least one unit.
        if self.is_empty() {
            return vec![GroupEntry::of_shape("nothing=1".into())];
        }
        self.0.iter().map(group).collect()
    }

    /// Why each node of the cluster that `reports` know of takes no jobs, if it does not.
    pub(crate) fn down<'a>(
        &self,
        reports: &'a [NodeReport],
    ) -> impl Iterator<Item = Option<(&'a NodeReport, Option<&'a str>)>> {
        let reports: HashMap<&str, &NodeReport> =
            reports.iter().map(|it| (&*it.node.name, it)).collect();
        self.0.iter().map(move |node| {
            let report = *reports.get(&*node.name)?;
            let resized = (report.node.amounts != node.amounts).then_some("its size has changed");
            Some((report, report.down.as_deref().or(resized)))
        })
    }

    /// The nodes that are down or gone, and units for what others use. An engine counts units and
    /// does not name them, so any will do: those that are not `booked` first, and from the top.
    pub(crate) fn outages(
        &self,
        reports: &[NodeReport],
        cluster: &Cluster,
        booked: &UnitSet,
    ) -> Vec<Outage> {
        let (mut down, mut loaded) = (Vec::new(), BTreeMap::<(Time, Time), Vec<Span>>::new());
        for ((status, node), id) in self.down(reports).zip(&self.0).zip(cluster.nodes()) {
            let Some((report, None)) = status else {
                down.push(cluster.node_units(id));
                continue;
            };
            let mut start = cluster.node_units(id).start;
            for (level, &count) in node.amounts.iter().filter(|_| !report.loads.is_empty()) {
                let all = Span::new(start, start + units(count));
                let fresh = || Vec::from_iter(booked.within(all).chain(booked.gaps(all)));
                let mut stock = fresh();
                let (dated, present): (Vec<_>, Vec<_>) =
                    report.loads.iter().partition(|load| load.from.is_some());
                for load in present.into_iter().chain(dated) {
                    let wanted = load.amounts.get(level).copied().map_or(0, units).min(all.len());
                    let mut taken = take(&mut stock, wanted);
                    let short = wanted - taken.iter().map(|span| span.len()).sum::<u32>();
                    // A reservation also takes what others will have given back.
                    if short > 0 && load.from.is_some() {
                        stock = fresh();
                        taken.extend(take(&mut stock, short));
                    }
                    let window = (load.from.unwrap_or(0), load.until.unwrap_or(FOREVER));
                    loaded.entry(window).or_default().extend(taken);
                }
                start = all.end;
            }
        }
        // Only what is down has no dates at all, and so shrinks a quota of `ALL`.
        let windows = loaded.into_iter().map(|((start, end), spans)| (Window { start, end }, spans));
        let windows = windows.chain([(Window { start: -FOREVER, end: FOREVER }, down)]);
        let outages =
            windows.map(|(window, spans)| Outage { units: spans.into_iter().collect(), window });
        outages.filter(|outage| !outage.units.is_empty()).collect()
    }
}

fn units(amount: u64) -> u32 {
    amount.try_into().unwrap_or(u32::MAX)
}

/// Takes up to `count` units from the end.
fn take(stock: &mut Vec<Span>, mut count: u32) -> Vec<Span> {
    let mut taken = Vec::new();
    while let Some(last) = stock.pop_if(|_| count > 0) {
        let cut = last.end - last.len().min(count);
        count -= last.end - cut;
        taken.push(Span::new(cut, last.end));
        if last.start < cut {
            stock.push(Span::new(last.start, cut));
        }
    }
    taken
}

#[cfg(test)]
mod tests {
    use slotwise_engines::external::Load;

    use super::*;

    fn reports(nodes: &[(&str, u64)]) -> Vec<NodeReport> {
        let report = |&(name, cores): &(&str, u64)| {
            let node = Node {
                name: name.into(),
                amounts: [("core".into(), cores)].into(),
                properties: Default::default(),
            };
            NodeReport { node: Arc::new(node), down: None, loads: Vec::new() }
        };
        nodes.iter().map(report).collect()
    }

    #[test]
    fn booked_units_keep_their_node_whatever_comes_and_goes() {
        let first = Inventory::default()
            .following(&reports(&[("a", 4), ("b", 4), ("c", 4)]), &UnitSet::default());
        let follow = |nodes: &[(&str, u64)], booked: Span| {
            let next = first.following(&reports(nodes), &booked.into());
            Vec::from_iter(next.0.iter().map(|it| format!("{}{}", it.name, it.amounts["core"])))
                .join(" ")
        };
        let on_b = Span::new(5, 6);
        assert_eq!(follow(&[("b", 4), ("c", 4), ("d", 2)], on_b), "c4 b4 d2");
        assert_eq!(follow(&[("a", 2), ("b", 4)], on_b), "[0]4 b4 a2");
        assert_eq!(follow(&[("a", 4), ("b", 8)], on_b), "a4 b4");
        assert_eq!(follow(&[("a", 4)], on_b), "a4 b4");
        assert_eq!(follow(&[("b", 8)], Span::new(0, 0)), "b8");
    }

    #[test]
    fn a_load_takes_free_units_before_booked_ones() {
        let mut reports = reports(&[("a", 8), ("b", 8)]);
        let inventory = Inventory::default().following(&reports, &UnitSet::default());
        let load = |cores, until| Load { amounts: [("core".into(), cores)].into(), from: None, until };
        reports[0].loads = vec![load(3, Some(100)), load(2, None)];
        reports.pop();
        let cluster = slotwise_formats::cluster::build(&inventory.groups()).unwrap();
        let outages = inventory.outages(&reports, &cluster, &Span::new(3, 7).into());
        assert_eq!(
            Vec::from_iter(outages.iter().map(|it| it.units.to_string())),
            ["1-2 7", "0 6", "8-15"]
        );
    }

    #[test]
    fn a_reservation_takes_all_its_units_whatever_runs_there_now() {
        let mut reports = reports(&[("a", 8), ("b", 8)]);
        let inventory = Inventory::default().following(&reports, &UnitSet::default());
        let load = |cores, from, until| Load { amounts: [("core".into(), cores)].into(), from, until };
        reports[0].loads = vec![load(8, Some(200), Some(300)), load(3, None, Some(100))];
        reports[1].loads = vec![load(2, Some(400), None)];
        let cluster = slotwise_formats::cluster::build(&inventory.groups()).unwrap();
        let outages = inventory.outages(&reports, &cluster, &UnitSet::default());
        assert_eq!(
            Vec::from_iter(outages.iter().map(|it| format!("{} at {}", it.units, it.window.start))),
            ["5-7 at 0", "0-7 at 200", "14-15 at 400"]
        );
    }
}
