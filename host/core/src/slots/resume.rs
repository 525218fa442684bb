//! Where searches may start.
//!
//! While holds only take away, a demand that could not start before some instant still cannot, and
//! neither can one that is longer or harder to meet.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use crate::matching::{Demand, DemandId, Step};
use crate::{Cluster, FOREVER, Time};

/// A demand lends its bounds to harder ones once it has been searched for this often.
const COMMON_AFTER: u32 = 4;
/// These keep the bookkeeping of a search constant, however many demands there are.
const COMMON_MAX: usize = 128;
const LENDERS_MAX: usize = 12;
const KIN_MAX: usize = 16;

#[derive(Debug, Default)]
pub(crate) struct ResumePoints {
    by_demand: HashMap<DemandId, usize>,
    points: Vec<Point>,
    common: Vec<usize>,
    /// Common demands that differ only in their filters. They are the best lenders to another such.
    kin: HashMap<Vec<Step>, Vec<usize>>,
}

#[derive(Debug)]
struct Point {
    demand: Arc<Demand>,
    size: u32,
    searches: u32,
    stairs: Stairs,
    late: LatePoints,
    /// The largest common demands that this one implies, among the first `compared`.
    lenders: Vec<usize>,
    compared: usize,
}

impl ResumePoints {
    pub(crate) fn clear(&mut self) {
        self.by_demand.clear();
        self.points.clear();
        self.common.clear();
        self.kin.clear();
    }

    pub(crate) fn find(&mut self, demand: &Arc<Demand>, cluster: &Cluster) -> usize {
        let index = *self.by_demand.entry(demand.id).or_insert_with(|| {
            let kin = demand.steps().and_then(|steps| self.kin.get(steps)).into_iter().flatten();
            let is_easier = |&&other: &&usize| demand.implies(&self.points[other].demand, cluster);
            let lenders = kin.filter(is_easier).copied().collect();
            self.points.push(Point {
                demand: Arc::clone(demand),
                size: demand.idle_match.len(),
                searches: 0,
                stairs: Stairs::default(),
                late: LatePoints::default(),
                lenders,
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
        let points = std::iter::once(&point).chain(&self.points[point].lenders);
        points.fold(Time::MIN, |bound, &point| self.points[point].stairs.raise(bound, length))
    }

    pub(crate) fn record(&mut self, index: usize, length: Time, earliest: Time) {
        let Point { demand, stairs, searches, .. } = &mut self.points[index];
        stairs.record(length, earliest);
        *searches += 1;
        if *searches != COMMON_AFTER {
            return;
        }
        if self.common.len() < COMMON_MAX {
            self.common.push(index);
        }
        if let Some(steps) = demand.steps() {
            let kin = self.kin.entry(steps.to_vec()).or_default();
            if kin.len() < KIN_MAX {
                kin.push(index);
            }
        }
    }

    /// The same as [`Self::bound`], among the starts from `from` on, as far as its lenders know.
    pub(super) fn late_bound(&self, point: usize, from: Time, length: Time) -> Time {
        let lenders = self.points[point].lenders.iter().map(|&lender| &self.points[lender].late);
        lenders.fold(from, |from, late| late.known(from, length).1)
    }

    pub(super) fn take_late(&mut self, point: usize) -> LatePoints {
        std::mem::take(&mut self.points[point].late)
    }

    pub(super) fn put_late(&mut self, point: usize, late: LatePoints) {
        self.points[point].late = late;
    }
}

/// Pairs of length and earliest start, both rising.
#[derive(Debug, Default)]
struct Stairs(Vec<(Time, Time)>);

impl Stairs {
    /// The later of `bound` and the earliest start for this length.
    #[inline]
    fn raise(&self, bound: Time, length: Time) -> Time {
        if self.0.last().is_none_or(|&(_, highest)| highest <= bound) {
            return bound;
        }
        let no_longer = &self.0[..self.0.partition_point(|&(step, _)| step <= length)];
        no_longer.last().map_or(bound, |&(_, start)| bound.max(start))
    }

    fn record(&mut self, length: Time, earliest: Time) {
        let step = self.0.partition_point(|&(step, _)| step < length);
        if step > 0 && self.0[step - 1].1 >= earliest {
            return;
        }
        match self.0[step..].partition_point(|&(_, start)| start <= earliest) {
            0 => self.0.insert(step, (length, earliest)),
            outdated => {
                self.0[step] = (length, earliest);
                self.0.drain(step + 1..step + outdated);
            }
        }
    }
}

/// One demand's resume points for jobs that may not take its first fit, because they wait for others.
/// That fit may never be taken, so each instant from which a search began has a point of its own.
#[derive(Debug, Default)]
pub(super) struct LatePoints(BTreeMap<Time, Stairs>);

impl LatePoints {
    /// The longest known run of starts that fail and that reaches `start`, from its first to past its last.
    fn known(&self, start: Time, length: Time) -> (Time, Time) {
        let before = self.0.range(..=start).next_back();
        before
            .map(|(&origin, stairs)| (origin, stairs.raise(origin, length)))
            .filter(|&(_, bound)| bound >= start)
            .unwrap_or((start, start))
    }

    /// The first start from `from` on. `fit` finds the first between two instants, both included.
    pub(super) fn search(
        &mut self,
        from: Time,
        length: Time,
        mut fit: impl FnMut(Time, Time) -> Option<Time>,
    ) -> Option<Time> {
        let (mut start, mut passed) = (from, Vec::new());
        let found = loop {
            let (origin, bound) = self.known(start, length);
            passed.push(origin);
            let next = self.0.range(bound + 1..).next().map(|(&origin, _)| origin);
            match (fit(bound, next.map_or(FOREVER, |next| next - 1)), next) {
                (None, Some(next)) => start = next,
                (found, _) => break found,
            }
        };
        let earliest = found.unwrap_or(FOREVER);
        for origin in passed.into_iter().filter(|&origin| origin < earliest) {
            self.0.entry(origin).or_default().record(length, earliest);
        }
        found
    }
}
