//! The kinds of job that run and wait, and what a node's room is worth to them.

use std::collections::BTreeMap;

use slotwise_sdk::{JobId, cluster};

use crate::hardware::Hardware;
use crate::need::Need;
use crate::prices::Prices;
use crate::reach::Reach;
use crate::room::Room;

/// So many of the running jobs are looked at, and as many of the waiting ones.
const JOBS_MAX: usize = 4096;
/// So many of those stand for all, which bounds the work when no two requests are the same.
const SAMPLES: f64 = 256.0;
/// A kind's use of a node lies between what jobs of that kind alone could take, which has this weight,
/// and all that is within its reach, which jobs of several kinds could come near.
const UNMIXED: f64 = 0.15;
/// How much the price of a gap counts, beside what the kinds could use of it.
const PRICE_WEIGHT: f64 = 4.0;
/// Jobs below this worth all count as equally small.
const WORTH_MIN: f64 = 0.02;

/// Jobs with the same request.
struct Kind {
    need: Need,
    /// One of the jobs, if their request has a filter.
    filtered: Option<JobId>,
    /// How many they are; after [`sample`], their part of the mix.
    weight: f64,
    /// Of what one takes from a node.
    worth: f64,
    takes_scarce: bool,
}

/// Nodes that have the same units and suit the same kinds.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Class {
    pub sizes: Vec<u32>,
    suits: Vec<bool>,
}

pub struct Mix {
    /// By the slices that they take from a block.
    kinds: Vec<Kind>,
    /// Whether any job takes whole nodes. Such a job waits long once no node is idle.
    pub wants_idle_nodes: bool,
    /// How likely the next job is to be unlike all of these.
    surprise: f64,
    reach: Reach,
    pub prices: Prices,
    pub classes: Vec<Class>,
    /// The position in `classes` of each node's.
    pub node_classes: Vec<usize>,
}

/// What the shared blocks of a room offer to jobs that take so many slices of each.
#[derive(Default)]
struct Gaps {
    slices: u32,
    /// How many blocks have enough, how often those slices fit, and all that those blocks have free.
    blocks: u32,
    fits: u32,
    free: u32,
}

impl Mix {
    pub fn read(hardware: &Hardware) -> Self {
        let (kinds, mut supply) = (read_kinds(hardware), BTreeMap::new());
        let size = hardware.shared.as_ref().map_or(0, |shared| shared.size);
        for Kind { need, weight, .. } in &kinds {
            if need.names_slices && need.slices < size {
                *supply.entry(need.slices).or_default() += weight * f64::from(need.blocks);
            }
        }
        let wants_idle_nodes = kinds.iter().any(|kind| kind.need.takes_whole_node);
        let surprise = 1.0 / (1.0 + kinds.iter().map(|kind| kind.weight).sum::<f64>());
        let (kinds, prices) = (sample(kinds), Prices::new(size, &supply));
        let reach = Reach::new(hardware, kinds.iter().map(|kind| &kind.need));
        let (classes, node_classes) = classify(hardware, &kinds);
        Self { kinds, wants_idle_nodes, surprise, reach, prices, classes, node_classes }
    }

    pub fn kind_count(&self) -> usize {
        self.kinds.len()
    }

    /// How much of the room the kinds could use, on average.
    pub fn value(&self, room: &Room, hardware: &Hardware) -> f64 {
        let sliced = hardware.shared.as_ref().map(|shared| shared.level);
        let (mut gaps, reach) = (Gaps::default(), self.reach.of(room));
        // Only an idle node suits whatever comes.
        let mut value = if room.is_idle { self.surprise * hardware.worth(&room.free) } else { 0.0 };
        for (kind, &suits) in self.kinds.iter().zip(&self.classes[room.class].suits) {
            if !suits {
                continue;
            }
            if gaps.slices != kind.need.slices {
                gaps = Gaps::of(room, kind.need.slices);
            }
            value += kind.weight * kind.usable(room, &gaps, &reach, hardware);
        }
        let prices: f64 = room.gaps.iter().map(|&gap| self.prices.of(gap)).sum();
        value + sliced.map_or(0.0, |level| PRICE_WEIGHT * prices * hardware.levels[level].worth)
    }
}

impl Gaps {
    fn of(room: &Room, slices: u32) -> Self {
        let mut gaps = Self { slices, ..Self::default() };
        for &gap in room.gaps.iter().filter(|&&gap| slices > 0 && gap >= slices) {
            gaps.blocks += 1;
            gaps.fits += gap / slices;
            gaps.free += gap;
        }
        gaps
    }
}

impl Kind {
    /// The worth of what jobs of this kind could take from the room.
    fn usable(&self, room: &Room, gaps: &Gaps, reach: &[f64], hardware: &Hardware) -> f64 {
        let (need, sliced) = (&self.need, hardware.shared.as_ref().map(|shared| shared.level));
        if need.takes_whole_node {
            return if room.is_idle { hardware.worth(&room.free) } else { 0.0 };
        }
        if gaps.blocks < need.blocks {
            return 0.0;
        }
        let mut jobs = gaps.fits.checked_div(need.blocks).map_or(f64::from(u32::MAX), f64::from);
        let mut reachable = 0.0;
        for (index, (&amount, &free)) in need.amounts.iter().zip(&room.free).enumerate() {
            if free < amount {
                return 0.0;
            }
            if amount > 0 {
                let free = f64::from(if Some(index) == sliced { gaps.free } else { free });
                let (free, level) = (free.min(reach[index]), &hardware.levels[index]);
                // Or the job that takes a node's last GPU would be blamed for all the spare cores.
                if level.is_scarce || !self.takes_scarce {
                    reachable += level.worth * free;
                }
                if free < jobs * f64::from(amount) {
                    jobs = free / f64::from(amount);
                }
            }
        }
        UNMIXED * jobs * self.worth + (1.0 - UNMIXED) * reachable
    }
}

fn read_kinds(hardware: &Hardware) -> Vec<Kind> {
    let running = cluster::running();
    let stride = running.len().div_ceil(JOBS_MAX).max(1);
    let jobs = Vec::from_iter(
        running.into_iter().step_by(stride).chain(cluster::waiting(JOBS_MAX as u32)),
    );
    let requests = cluster::job_texts(&Vec::from_iter(jobs.iter().map(|job| job.id)), "request");
    let mut groups = BTreeMap::new();
    for (job, request) in jobs.iter().zip(requests) {
        groups.entry((job.units, request.unwrap_or_default())).or_insert((job.id, 0.0)).1 += 1.0;
    }
    let needs = Need::read(&Vec::from_iter(groups.values().map(|&(job, _)| job)), hardware);
    let mut kinds = Vec::new();
    for (((_, request), (job, weight)), need) in groups.into_iter().zip(needs) {
        let Some(need) = need else { continue };
        let (filtered, worth) =
            (request.contains('{').then_some(job), hardware.worth(&need.amounts));
        let takes_scarce = hardware.has_scarce(&need.amounts);
        kinds.push(Kind { need, filtered, weight, worth, takes_scarce });
    }
    kinds
}

/// Takes jobs at even steps from the smallest to the largest, and gives the kinds their weights.
fn sample(mut kinds: Vec<Kind>) -> Vec<Kind> {
    kinds.sort_by(|a, b| a.worth.total_cmp(&b.worth));
    let jobs: f64 = kinds.iter().map(|kind| kind.weight).sum();
    let (mut passed, scale) = (0.0, f64::min(1.0, SAMPLES / jobs));
    for kind in &mut kinds {
        let before = f64::round(passed * scale);
        passed += kind.weight;
        // Small jobs weigh more, since they are the ones that can use up what is left.
        kind.weight = (f64::round(passed * scale) - before) / (kind.worth + WORTH_MIN).sqrt();
    }
    kinds.retain(|kind| kind.weight > 0.0);
    let total: f64 = kinds.iter().map(|kind| kind.weight).sum();
    for kind in &mut kinds {
        kind.weight /= total;
    }
    kinds.sort_by_key(|kind| kind.need.slices);
    kinds
}

/// The classes, and the position among them of each node's.
fn classify(hardware: &Hardware, kinds: &[Kind]) -> (Vec<Class>, Vec<usize>) {
    let suits = Vec::from_iter(kinds.iter().map(|kind| kind.filtered.is_none()));
    let mut nodes = Vec::from_iter((0..hardware.nodes).map(|node| Class {
        sizes: hardware.levels.iter().map(|level| level.sizes[node]).collect(),
        suits: suits.clone(),
    }));
    for (index, kind) in kinds.iter().enumerate() {
        for node in kind.filtered.map(cluster::job_nodes).unwrap_or_default() {
            nodes[node as usize].suits[index] = true;
        }
    }
    let mut classes = nodes.clone();
    classes.sort();
    classes.dedup();
    let positions =
        nodes.iter().map(|node| classes.partition_point(|class| class < node)).collect();
    (classes, positions)
}
