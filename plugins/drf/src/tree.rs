//! The order of the queues.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use slotwise_sdk::{JobId, Symbol, Time, cluster};

use crate::leaf::Leaf;
use crate::{Amounts, Ask, add};

const ROOT: usize = 0;

struct Queue<'a> {
    name: String,
    parent: Option<usize>,
    /// Those with waiting jobs.
    children: Vec<usize>,
    jobs: Leaf<'a>,
    is_fair: bool,
    priority_offset: i64,
    has_priority_fence: bool,
    max: Vec<Option<f64>>,
    /// Its guarantee, or else the nearest `max`.
    divisors: Amounts,
    /// The nearest `max`, or else the cluster's size.
    ceilings: Amounts,
    held: Amounts,
    pending: Amounts,
    /// Its priority and the age of its next job; `None` once no job waits in it.
    head: Option<(i64, Time)>,
}

impl Queue<'_> {
    fn share(&self) -> f64 {
        let ratio = |(&held, &divisor): (&f64, &f64)| {
            if divisor == 0.0 { f64::from(held > 0.0) } else { held / divisor }
        };
        self.held.iter().zip(&self.divisors).map(ratio).fold(0.0, f64::max)
    }

    fn has_more_pending_than(&self, other: &Self) -> bool {
        self.pending != other.pending
            && self.pending.iter().zip(&other.pending).all(|(a, b)| a >= b)
    }
}

/// `cluster::capacity` stops at 32 bits, which the MiB of a few thousand nodes exceed.
fn capacity(level: &str) -> f64 {
    match cluster::capacity(level) {
        u32::MAX => cluster::site_number(&format!("capacity.{level}")).unwrap_or(u32::MAX.into()),
        capacity => capacity.into(),
    }
}

/// The queues that jobs wait or run in, each after its parent.
pub(crate) struct Tree<'a> {
    levels: &'a [String],
    waiting: &'a [Ask],
    priority_first: bool,
    queues: Vec<Queue<'a>>,
    by_symbol: BTreeMap<Symbol, usize>,
}

impl<'a> Tree<'a> {
    pub(crate) fn new(
        levels: &'a [String],
        waiting: &'a [Ask],
        running: &[Ask],
        priority_first: bool,
    ) -> Self {
        let mut tree = Self {
            levels,
            waiting,
            priority_first,
            queues: Vec::new(),
            by_symbol: BTreeMap::new(),
        };
        tree.queues.push(tree.describe(None, None));
        for (index, ask) in waiting.iter().enumerate() {
            let leaf = tree.find(ask.job.queue);
            tree.queues[leaf].jobs.add_waiting(index);
            tree.ascend(leaf, |queue| add(&mut queue.pending, &ask.amounts, 1.0));
        }
        for ask in running {
            let leaf = tree.find(ask.job.queue);
            tree.queues[leaf].jobs.add_running(ask);
            tree.ascend(leaf, |queue| add(&mut queue.held, &ask.amounts, 1.0));
        }
        for index in (0..tree.queues.len()).rev() {
            tree.queues[index].jobs.sort();
            tree.refresh(index);
        }
        tree
    }

    /// For each queue that jobs wait in: the first of them, its name and its share.
    pub(crate) fn shares(&self) -> impl Iterator<Item = (JobId, &str, f64)> {
        self.queues.iter().filter_map(|it| Some((it.jobs.next()?.job.id, &*it.name, it.share())))
    }

    /// The index of the next job. One that a `max` keeps from starting does not count as held.
    pub(crate) fn take(&mut self) -> Option<usize> {
        let mut leaf = ROOT;
        while let Some(child) = self.first_child(leaf) {
            leaf = child;
        }
        let (amounts, mut fits) = (&self.queues[leaf].jobs.next()?.amounts, true);
        self.ascend(leaf, |queue| {
            let mut levels = queue.max.iter().zip(&queue.held).zip(amounts);
            fits &= levels.all(|((max, held), &more)| {
                more == 0.0 || max.is_none_or(|max| held + more <= max)
            });
        });
        let index = self.queues[leaf].jobs.take(fits);
        let mut next = Some(leaf);
        while let Some(queue) = next {
            add(&mut self.queues[queue].held, amounts, fits.into());
            add(&mut self.queues[queue].pending, amounts, -1.0);
            self.refresh(queue);
            next = self.queues[queue].parent;
        }
        index
    }

    fn first_child(&self, parent: usize) -> Option<usize> {
        let Queue { children, is_fair, .. } = &self.queues[parent];
        children.iter().copied().min_by(|&a, &b| {
            let (a, b) = (&self.queues[a], &self.queues[b]);
            let [(a_priority, a_since), (b_priority, b_since)] =
                [a, b].map(|queue| queue.head.unwrap_or_default());
            let by_priority = b_priority.cmp(&a_priority);
            let by_rule =
                || if *is_fair { a.share().total_cmp(&b.share()) } else { a_since.cmp(&b_since) };
            (if self.priority_first { by_priority } else { Ordering::Equal })
                .then_with(by_rule)
                .then(by_priority)
                .then_with(|| b.has_more_pending_than(a).cmp(&a.has_more_pending_than(b)))
                .then_with(|| a.name.cmp(&b.name))
        })
    }

    /// Brings a queue up to date with its jobs and its children.
    fn refresh(&mut self, index: usize) {
        let mut children = std::mem::take(&mut self.queues[index].children);
        children.retain(|&child| self.queues[child].head.is_some());
        let queue = &self.queues[index];
        let own = queue.jobs.highest_priority().zip(queue.jobs.next());
        let own = own.map(|(priority, ask)| (priority.into(), ask.job.submitted));
        let heads = children.iter().filter_map(|&child| self.queues[child].head).chain(own);
        let head = heads.reduce(|a, b| (a.0.max(b.0), a.1.min(b.1))).map(|(inside, since)| {
            (queue.priority_offset + if queue.has_priority_fence { 0 } else { inside }, since)
        });
        (self.queues[index].children, self.queues[index].head) = (children, head);
    }

    fn ascend(&mut self, leaf: usize, mut visit: impl FnMut(&mut Queue<'a>)) {
        let mut next = Some(leaf);
        while let Some(index) = next {
            visit(&mut self.queues[index]);
            next = self.queues[index].parent;
        }
    }

    fn find(&mut self, symbol: Symbol) -> usize {
        if let Some(&known) = self.by_symbol.get(&symbol) {
            return known;
        }
        let parent = cluster::queue_parent(symbol).map_or(ROOT, |parent| self.find(parent));
        let index = self.queues.len();
        self.queues.push(self.describe(Some(symbol), Some(parent)));
        self.queues[parent].children.push(index);
        self.by_symbol.insert(symbol, index);
        index
    }

    /// The root has no symbol and no parent.
    fn describe(&self, symbol: Option<Symbol>, parent: Option<usize>) -> Queue<'a> {
        let number = |key: &str| cluster::queue_number(symbol?, key);
        let by_level = |key| -> Vec<_> {
            self.levels.iter().map(|level| number(&format!("{key}.{level}"))).collect()
        };
        let or = |own: &[Option<f64>], others: &[f64]| -> Amounts {
            own.iter().zip(others).map(|(own, &other)| own.unwrap_or(other)).collect()
        };
        let (guaranteed, max) = (by_level("guaranteed"), by_level("max"));
        let ceilings = match parent {
            Some(parent) => or(&max, &self.queues[parent].ceilings),
            None => self.levels.iter().map(|level| capacity(level)).collect(),
        };
        let is_fair = number("fair").map_or(parent.is_none(), |fair| fair > 0.0);
        let divisors = guaranteed.iter().map(|it| it.filter(|&it| it > 0.0).unwrap_or(1.0));
        Queue {
            name: symbol.map(cluster::text).unwrap_or_default(),
            parent,
            children: Vec::new(),
            jobs: Leaf::new(self.waiting, self.priority_first, is_fair.then(|| divisors.collect())),
            is_fair,
            priority_offset: number("priority_offset").unwrap_or(0.0) as i64,
            has_priority_fence: number("priority_fence").is_some_and(|fence| fence > 0.0),
            divisors: or(&guaranteed, &ceilings),
            max,
            ceilings,
            held: vec![0.0; self.levels.len()],
            pending: vec![0.0; self.levels.len()],
            head: None,
        }
    }
}
