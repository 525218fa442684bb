//! Where searches may start.
//!
//! While holds only take away, a demand that could not start before some instant still cannot, and
//! neither can one that is longer or harder to meet.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;

use crate::matching::{Demand, DemandId};
use crate::{Cluster, Time};

/// A demand lends its bounds to harder ones once it has been searched for this often.
const COMMON_AFTER: u32 = 4;
/// These two keep the bookkeeping of a search constant, however many demands there are.
const COMMON_MAX: usize = 128;
const LENDERS_MAX: usize = 12;

#[derive(Debug, Default)]
pub(crate) struct ResumePoints {
    by_demand: HashMap<DemandId, usize>,
    points: Vec<Point>,
    common: Vec<usize>,
}

#[derive(Debug)]
struct Point {
    demand: Arc<Demand>,
    size: u32,
    searches: u32,
    /// Pairs of length and earliest start, both rising.
    stairs: Vec<(Time, Time)>,
    /// The largest common demands that this one implies, among the first `compared`.
    lenders: Vec<usize>,
    compared: usize,
}

impl ResumePoints {
    pub(crate) fn clear(&mut self) {
        self.by_demand.clear();
        self.points.clear();
        self.common.clear();
    }

    pub(crate) fn find(&mut self, demand: &Arc<Demand>, cluster: &Cluster) -> usize {
        let index = *self.by_demand.entry(demand.id).or_insert_with(|| {
            let (demand, size) = (Arc::clone(demand), demand.idle_match.len());
            self.points.push(Point {
                demand,
                size,
                searches: 0,
                stairs: Vec::new(),
                lenders: Vec::new(),
                compared: 0,
            });
            self.points.len() - 1
        });
        if self.points[index].compared < self.common.len() {
            let mut lenders = std::mem::take(&mut self.points[index].lenders);
            let is_easier = |&&other: &&usize| {
                other != index && demand.implies(&self.points[other].demand, cluster)
            };
            lenders.extend(self.common[self.points[index].compared..].iter().filter(is_easier));
            lenders.sort_by_key(|&lender| Reverse(self.points[lender].size));
            lenders.truncate(LENDERS_MAX);
            (self.points[index].lenders, self.points[index].compared) =
                (lenders, self.common.len());
        }
        index
    }

    /// An instant before which the point's demand cannot start, if it lasts `length`.
    pub(crate) fn bound(&self, point: usize, length: Time) -> Time {
        let mut bound = Time::MIN;
        for &point in std::iter::once(&point).chain(&self.points[point].lenders) {
            let stairs = &self.points[point].stairs;
            if stairs.last().is_some_and(|&(_, highest)| highest > bound) {
                let no_longer = &stairs[..stairs.partition_point(|&(step, _)| step <= length)];
                bound = no_longer.last().map_or(bound, |&(_, start)| bound.max(start));
            }
        }
        bound
    }

    pub(crate) fn record(&mut self, index: usize, length: Time, earliest: Time) {
        let Point { stairs, searches, .. } = &mut self.points[index];
        let step = stairs.partition_point(|&(step, _)| step < length);
        if step == 0 || stairs[step - 1].1 < earliest {
            let outdated = stairs[step..].partition_point(|&(_, start)| start <= earliest);
            stairs.splice(step..step + outdated, [(length, earliest)]);
        }
        *searches += 1;
        if *searches == COMMON_AFTER && self.common.len() < COMMON_MAX {
            self.common.push(index);
        }
    }
}
