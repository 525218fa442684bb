//! Sorting units by instance type and leaf level.

use std::sync::Arc;

use super::Holding;
use crate::{Cluster, Span, UnitSet, Value};

/// The node property that gives the instance type, unless another is chosen.
pub const INSTANCE_TYPE: &str = "instance_type";

/// The cluster's units, cut wherever the instance type changes.
#[derive(Clone, Debug)]
pub(crate) struct Zones {
    property: String,
    /// Made on first use, and again for another cluster.
    cut: Option<(Arc<Cluster>, Arc<[Zone]>)>,
}

#[derive(Debug)]
struct Zone {
    units: Span,
    instance_type: Arc<str>,
    /// The level of all its units, if they have one; counting them then visits no node.
    only_level: Option<Arc<str>>,
}

impl Default for Zones {
    fn default() -> Self {
        Self::by(INSTANCE_TYPE.into())
    }
}

impl Zones {
    pub(crate) fn by(property: String) -> Self {
        Self { property, cut: None }
    }

    pub(super) fn holdings(&mut self, cluster: &Arc<Cluster>, units: &UnitSet) -> Vec<Holding> {
        self.cut.take_if(|(known, _)| !Arc::ptr_eq(known, cluster));
        let (_, zones) =
            self.cut.get_or_insert_with(|| (Arc::clone(cluster), cut(cluster, &self.property)));
        let lowest = units.spans().first().map_or(0, |span| span.start);
        let reached = zones[zones.partition_point(|zone| zone.units.end <= lowest)..]
            .iter()
            .take_while(|zone| zone.units.start < units.end());
        let mut holdings = Vec::new();
        for zone in reached.filter(|zone| units.touches(zone.units)) {
            let holding =
                |level, units| Holding { instance_type: zone.instance_type.clone(), level, units };
            let within = units.within(zone.units);
            if let Some(level) = &zone.only_level {
                holdings
                    .push(holding(Arc::clone(level), within.map(|it| u64::from(it.len())).sum()));
            } else {
                let counts = cluster.amounts(&within.collect()).into_iter();
                holdings.extend(counts.map(|(level, count)| holding(level.into(), count)));
            }
        }
        holdings.sort_by(|a, b| kind(a).cmp(&kind(b)));
        holdings.dedup_by(|next, kept| {
            let is_same = kind(next) == kind(kept);
            kept.units = kept.units.saturating_add(if is_same { next.units } else { 0 });
            is_same
        });
        holdings
    }
}

fn kind(holding: &Holding) -> (&str, &str) {
    (&holding.instance_type, &holding.level)
}

fn cut(cluster: &Cluster, property: &str) -> Arc<[Zone]> {
    let (mut pieces, mut covered) = (Vec::new(), 0);
    for node in cluster.nodes() {
        let units = cluster.node_units(node);
        pieces.push((Span::new(covered, units.start), None));
        pieces.push((units, cluster.node_properties(node).get(property)));
        covered = units.end;
    }
    pieces.push((Span::new(covered, cluster.units().end), None));
    pieces.retain(|(units, _)| !units.is_empty());
    let zone = |alike: &[(Span, Option<&Value>)]| {
        let units = Span::new(alike[0].0.start, alike[alike.len() - 1].0.end);
        let levels = cluster.counts(&units.into());
        Zone {
            units,
            instance_type: match alike[0].1 {
                Some(Value::Text(text)) => text.as_str().into(),
                Some(Value::Number(number)) => number.to_string().into(),
                None => "".into(),
            },
            only_level: levels
                .keys()
                .next()
                .filter(|_| levels.len() == 1 && !cluster.is_coarse())
                .map(|&only| only.into()),
        }
    };
    pieces.chunk_by(|a, b| a.1 == b.1).map(zone).collect()
}
