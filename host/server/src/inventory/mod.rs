//! An engine's nodes as a cluster whose units keep their numbers.
//!
//! Bookings are unit numbers. So while any job has one, a node that leaves keeps its place, and a
//! new node takes such a place if it is of the same size, or else goes last.

mod fineness;
mod levels;
mod place;
#[cfg(test)]
mod tests;

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use fineness::{Fineness, Levels};
pub(crate) use levels::levels_in;
pub(crate) use place::OTHERS;
use place::{Leaf, Place};
use serde::{Deserialize, Serialize};
use slotwise_core::{Cluster, FOREVER, NodeId, Outage, Scale, Span, Time, UnitSet, Window};
use slotwise_engines::external::{Amounts, Node, NodeReport};
use slotwise_formats::cluster::GroupEntry;
use slotwise_formats::text::excerpt;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(crate) struct Inventory(Vec<Place>);

/// By name.
type Nodes<'a> = HashMap<&'a str, &'a Arc<Node>>;

impl Inventory {
    /// The inventory that has these nodes and moves none of the `booked` units, unless this is it.
    /// `asked` gives the levels that jobs ask for, which only matter if there are too many.
    pub(crate) fn following(
        &self,
        reports: &[NodeReport],
        booked: &UnitSet,
        asked: impl FnOnce() -> BTreeSet<String>,
    ) -> Option<Self> {
        let asked = LazyCell::new(asked);
        let lacks_a_level = || self.0.iter().flat_map(Place::left_out).any(|it| asked.contains(it));
        let rearranged = self.rearranged(reports, booked);
        let mut places = rearranged.or_else(|| lacks_a_level().then(|| self.0.clone()))?;
        let left_out = levels::to_leave_out(&places, &self.0, |name| asked.contains(name));
        for place in &mut places {
            place.leave_out(&left_out);
        }
        (places != self.0).then_some(Self(places))
    }

    /// `None` if every node can stay where it is.
    fn rearranged(&self, reports: &[NodeReport], booked: &UnitSet) -> Option<Vec<Place>> {
        let mut wanted: Nodes<'_> = reports.iter().map(|it| (&*it.node.name, &it.node)).collect();
        let (mut end, mut is_booked) = (0_u32, Vec::new());
        for place in &self.0 {
            let start = end;
            end = end.saturating_add(place.unit_count());
            is_booked.push(booked.touches(Span::new(start, end)));
        }
        if self.is_settled(&wanted, &is_booked) {
            return None;
        }

        let kept = &self.0[..is_booked.iter().rposition(|&it| it).map_or(0, |last| last + 1)];
        let (mut places, mut vacant) = (Vec::new(), HashMap::<&Amounts, VecDeque<usize>>::new());
        for (index, (place, &is_booked)) in kept.iter().zip(&is_booked).enumerate() {
            let renewed = wanted.get(&*place.node.name).and_then(|node| place.given_to(node));
            places.push(match renewed.filter(|it| is_booked || !it.is_provisional) {
                Some(renewed) => renewed,
                // One whose size has changed stays as it was, and is down, until its jobs have ended.
                None if is_booked => place.clone(),
                None => {
                    if !place.is_provisional {
                        vacant.entry(&place.node.amounts).or_default().push_back(index);
                    }
                    place.vacated(index)
                }
            });
            wanted.remove(&*places[index].node.name);
        }
        let mut last = Vec::new();
        for node in reports.iter().filter_map(|it| wanted.remove(&*it.node.name)) {
            let index = vacant.get_mut(&node.amounts).and_then(VecDeque::pop_front);
            match index.and_then(|index| Some((index, places[index].given_to(node)?))) {
                Some((index, place)) => places[index] = place,
                None => last.push(node),
            }
        }
        let all = Vec::from_iter(reports.iter().map(|it| amounts_of(&it.node)));
        let new = Vec::from_iter(last.iter().map(|node| amounts_of(node)));
        let finenesses =
            Fineness::of(&all, &new, kept.iter().map(|it| u64::from(it.unit_count())).sum());
        places.extend(last.into_iter().zip(finenesses).map(|(node, it)| Place::new(node, it)));
        Some(places)
    }

    /// True if nothing is to be changed yet. Most snapshots end here.
    fn is_settled(&self, wanted: &Nodes<'_>, is_booked: &[bool]) -> bool {
        let mut placed = 0;
        for (place, &is_booked) in self.0.iter().zip(is_booked) {
            let node = wanted.get(&*place.node.name).copied();
            placed += usize::from(node.is_some());
            let stays = match node {
                Some(node) if *node == place.node => is_booked || !place.is_provisional,
                Some(node) => is_booked && place.given_to(node).is_none(),
                None => is_booked || place.is_vacant(),
            };
            if !stays {
                return false;
            }
        }
        placed == wanted.len() && !self.0.last().is_some_and(Place::is_vacant)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn groups(&self) -> Vec<GroupEntry> {
        // A cluster has at least one unit.
        if self.is_empty() {
            return vec![GroupEntry::of_shape("nothing=1".into())];
        }
        self.0.iter().map(Place::to_group).collect()
    }

    /// Names the resources that are no levels, if there are any.
    pub(crate) fn warning(&self) -> Option<String> {
        let nodes = self.0.iter().filter(|place| !place.is_vacant());
        let names: BTreeSet<&str> = nodes.flat_map(Place::left_out).collect();
        (!names.is_empty()).then(|| {
            format!(
                "the nodes list more than {} resources, so {} are left out until a job asks for them: {}",
                levels::LEAVES_MAX,
                names.len(),
                excerpt(&Vec::from_iter(names).join(", "), 200)
            )
        })
    }

    /// Why each node of the cluster that `reports` know of takes no jobs, if it does not.
    pub(crate) fn down<'a>(
        &self,
        reports: &'a [NodeReport],
    ) -> impl Iterator<Item = Option<(&'a NodeReport, Option<&'a str>)>> {
        let reports: HashMap<&str, &NodeReport> =
            reports.iter().map(|it| (&*it.node.name, it)).collect();
        self.0.iter().map(move |place| {
            let report = *reports.get(&*place.node.name)?;
            let is_resized = report.node.amounts != place.node.amounts;
            let resized = is_resized.then_some("its size has changed");
            let bare = place.node.amounts.is_empty().then_some("it has no resources");
            Some((report, report.down.as_deref().or(resized).or(bare)))
        })
    }

    /// Each level of a node of the `cluster`, with its units and what they stand for.
    pub(crate) fn levels_on(
        &self,
        node: NodeId,
        cluster: &Cluster,
    ) -> impl Iterator<Item = (&str, Span, Scale)> + use<'_> {
        let mut end = cluster.node_units(node).start;
        let leaves = self.0.get(node.0 as usize).into_iter().flat_map(Place::leaves);
        leaves.map(move |Leaf { level, amount, units }| {
            end += units;
            (level, Span::new(end - units, end), Scale::new(amount, units))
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
        for ((status, place), id) in self.down(reports).zip(&self.0).zip(cluster.nodes()) {
            let Some((report, None)) = status else {
                down.push(cluster.node_units(id));
                continue;
            };
            let mut start = cluster.node_units(id).start;
            for Leaf { level, amount, units } in place.leaves().filter(|_| !report.loads.is_empty())
            {
                let all = Span::new(start, start + units);
                let scale = Scale::new(amount, units);
                let fresh = || Vec::from_iter(booked.within(all).chain(booked.gaps(all)));
                let mut stock = fresh();
                let (dated, present): (Vec<_>, Vec<_>) =
                    report.loads.iter().partition(|load| load.from.is_some());
                for load in present.into_iter().chain(dated) {
                    let wanted = load.amounts.get(level).map_or(0, |&it| scale.units_for(it));
                    let wanted = wanted.min(units);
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
        let windows =
            loaded.into_iter().map(|((start, end), spans)| (Window { start, end }, spans));
        let windows = windows.chain([(Window { start: -FOREVER, end: FOREVER }, down)]);
        let outages =
            windows.map(|(window, spans)| Outage { units: spans.into_iter().collect(), window });
        outages.filter(|outage| !outage.units.is_empty()).collect()
    }
}

fn amounts_of(node: &Node) -> Levels<'_> {
    node.amounts.iter().map(|(level, &amount)| (level.as_str(), amount)).collect()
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
