//! Choosing priorities for a queue, so that as few as possible change.
//!
//! The most jobs whose priorities are already in order keep them. The others go into the gaps. Where a
//! gap is too small, its neighbours are spread out with it.

use std::cmp::Reverse;
use std::ops::Range;

use crate::external::slurm::precedence::Seniority;

/// Gaps are chosen for a queue of at least this length.
const LENGTH_MIN: usize = 256;
/// A queue that is numbered afresh fills one part in this many of the span, and can grow at both ends.
const SLACK: i64 = 4;

/// The priorities that may be given.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub(super) low: i64,
    pub(super) high: i64,
    /// A job may get a priority that is less than this below its target.
    pub(super) grain: i64,
}

/// A job's present priority, if it has one of slotwise's, and what settles a tie.
pub(super) type Place = Option<(i64, Reverse<Seniority>)>;

/// A job that needs a new priority.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Move {
    pub(super) index: usize,
    pub(super) level: i64,
    /// The nearer to the head of two places: the one that it has, and the one that it should have.
    pub(super) urgency: usize,
}

/// The moves, most urgent first. `places` is in the
/// order that is wanted. `None` if the span is too small for the queue.
pub(super) fn renumber(places: &[Place], span: Span) -> Option<Vec<Move>> {
    let mut levels = kept(places, span);
    let even = (span.high - span.low) / (SLACK * places.len().max(LENGTH_MIN) as i64);
    let step = even.max(2 * span.grain);
    let mut next = 0;
    while let Some(offset) = levels[next..].iter().position(Option::is_none) {
        next = fill(&mut levels, next + offset, span, step)?;
    }
    let mut present = Vec::from_iter((0..places.len()).filter(|&index| places[index].is_some()));
    present.sort_by_key(|&index| Reverse(places[index]));
    let mut urgency = Vec::from_iter(0..places.len());
    for (position, index) in present.into_iter().enumerate() {
        urgency[index] = index.min(position);
    }
    // One that is not kept may be there already, from a pass that ran out of updates.
    let is_there = |index: usize| {
        let both = places[index].zip(levels[index]);
        both.is_some_and(|((present, _), level)| (0..span.grain).contains(&(level - present)))
    };
    let changed = (0..places.len()).filter(|&index| !is_there(index));
    let mut moves =
        Vec::from_iter(changed.filter_map(|index| {
            Some(Move { index, level: levels[index]?, urgency: urgency[index] })
        }));
    moves.sort_by_key(|it| it.urgency);
    Some(moves)
}

/// The priorities of a longest falling subsequence.
fn kept(places: &[Place], span: Span) -> Vec<Option<i64>> {
    // For each length, the job that ends a subsequence of that length at the highest priority.
    let (mut ends, mut before) = (Vec::<usize>::new(), vec![None; places.len()]);
    for (index, place) in places.iter().enumerate() {
        if place.is_some_and(|(level, _)| level >= span.low) {
            let length = ends.partition_point(|&end| places[end] > *place);
            before[index] = length.checked_sub(1).map(|last| ends[last]);
            match ends.get_mut(length) {
                Some(end) => *end = index,
                None => ends.push(index),
            }
        }
    }
    let mut levels = vec![None; places.len()];
    for index in std::iter::successors(ends.last().copied(), |&index| before[index]) {
        levels[index] = places[index].map(|(level, _)| level);
    }
    levels
}

/// Numbers the jobs from `first` up to the next that has a number, and as many around them as it
/// takes. Returns where it stopped.
fn fill(levels: &mut [Option<i64>], first: usize, span: Span, step: i64) -> Option<usize> {
    let mut window = first..first + 1;
    loop {
        window.end += levels[window.end..].iter().take_while(|it| it.is_none()).count();
        if let Some((top, gap)) = spacing(levels, &window, span, step) {
            for (level, ahead) in levels[window.clone()].iter_mut().zip(0..) {
                *level = Some(top - gap * ahead);
            }
            return Some(window.end);
        }
        if window.len() == levels.len() {
            return None;
        }
        let more = window.len().div_ceil(2);
        window = window.start.saturating_sub(more)..(window.end + more).min(levels.len());
    }
}

/// The priority of the window's first job and the gap between its jobs, if there is room.
fn spacing(
    levels: &[Option<i64>],
    window: &Range<usize>,
    Span { low, high, grain }: Span,
    step: i64,
) -> Option<(i64, i64)> {
    let count = window.len() as i64;
    let above = window.start.checked_sub(1).and_then(|index| levels[index]);
    let below = levels.get(window.end).copied().flatten();
    let ceiling = above.map_or(high, |it| it.min(high));
    let widest = (ceiling - below.unwrap_or(low)) / (count + 1);
    match (above, below) {
        (None, None) => (widest >= step).then(|| ((low + high + step * count) / 2, step)),
        (Some(_), None) => (widest >= step).then_some((ceiling - step, step)),
        (None, Some(below)) => (widest >= step).then_some((below + step * count, step)),
        _ => {
            // A window that is spread out must be left with more room, or it would soon be so again.
            let is_gap = levels[window.clone()].iter().all(Option::is_none);
            let least = 2 * grain * if is_gap { 1 } else { count.isqrt() };
            (widest >= least).then_some((ceiling - widest, widest))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WIDE: Span = Span { low: 1_000_000_000, high: 2_147_000_000, grain: 1000 };
    const NARROW: Span = Span { low: 10_000, high: 60_000, grain: 1 };

    /// Makes the first `budget` moves, each with the greatest error. Returns how many it made.
    fn apply(places: &mut [Place], span: Span, budget: usize) -> usize {
        let moves = renumber(places, span).unwrap();
        for &Move { index, level, .. } in moves.iter().take(budget) {
            assert!((span.low..=span.high).contains(&level));
            let error = (index as i64 % 2) * (span.grain - 1);
            places[index] = Some((level - error, Reverse((0, index as u32, 0))));
        }
        moves.len().min(budget)
    }

    fn settle(places: &mut [Place], span: Span) -> usize {
        let count = apply(places, span, usize::MAX);
        assert!(places.is_sorted_by(|a, b| b.is_some() && a > b));
        assert_eq!(renumber(places, span), Some(Vec::new()));
        count
    }

    #[test]
    fn a_job_that_is_new_or_has_moved_costs_one_update() {
        for span in [WIDE, NARROW] {
            let mut places = vec![None; 200];
            assert_eq!(settle(&mut places, span), 200);
            for index in [0, 100, 202] {
                places.insert(index, None);
                assert_eq!(settle(&mut places, span), 1);
            }
            places[20..150].rotate_left(1);
            assert_eq!(settle(&mut places, span), 1);
        }
    }

    #[test]
    fn a_steady_flow_costs_few_updates_for_each_job_wherever_it_enters() {
        type Entrance = fn(usize) -> usize;
        let entries: [(Entrance, usize); 4] =
            [(|_| 299, 2), (|_| 0, 2), (|turn| turn * 7919 % 300, 3), (|_| 150, 10)];
        for (span, (entry, most)) in [WIDE, NARROW].iter().flat_map(|it| entries.map(|e| (it, e))) {
            let (mut places, mut updates) = (vec![None; 300], 0);
            for turn in 0..2000 {
                places.remove(if entry(turn) == 0 { 299 } else { 0 });
                places.insert(entry(turn), None);
                updates += settle(&mut places, *span);
            }
            assert!(updates <= 2000 * most, "{updates} with {span:?}, entering at {}", entry(1));
        }
    }

    #[test]
    fn a_budget_goes_to_the_head_and_the_rest_follows() {
        for span in [WIDE, NARROW] {
            let mut places = vec![None; 5000];
            apply(&mut places, span, 600);
            assert_eq!(places.iter().position(Option::is_none), Some(600));
            settle(&mut places, span);
            places.reverse();
            let moves = renumber(&places, span).unwrap();
            assert!(moves[..4].iter().all(|it| !(4..4996).contains(&it.index)));
            assert!((0..12).any(|_| apply(&mut places, span, 600) == 0));
            for moved in [500, 2500, 4000] {
                places.rotate_left(moved);
                assert!((0..12).any(|_| apply(&mut places, span, 600) == 0), "{moved}");
            }
        }
        assert_eq!(renumber(&[None; 9], Span { low: 5, high: 9, grain: 1 }), None);
    }
}
