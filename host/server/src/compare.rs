//! How two plays of one queue differ.

use std::cmp::{Ordering, Reverse};

use slotwise_controller::Lookahead;
use slotwise_core::{State, Time};
use slotwise_formats::plan::FaultEntry;

use crate::wire::{Comparison, Move};

const MOVES_MAX: usize = 1000;

pub(crate) fn compare(
    state: &State,
    at: Time,
    active: &Lookahead,
    candidate: &Lookahead,
) -> Comparison {
    let mut comparison = Comparison {
        at,
        horizon: [active, candidate].iter().filter_map(|play| play.horizon).min(),
        faults: candidate.faults.iter().map(FaultEntry::from).collect(),
        ..Comparison::default()
    };
    let (mut moves, mut shifts) = (Vec::new(), Vec::new());
    for job in state.queued() {
        let [start, other] = [active, candidate].map(|play| play.starts.get(&job.id).copied());
        let count = match (start, other) {
            (Some(start), Some(other)) => match other.cmp(&start) {
                Ordering::Less => &mut comparison.earlier,
                Ordering::Equal => &mut comparison.same,
                Ordering::Greater => &mut comparison.later,
            },
            (None, Some(_)) if active.horizon.is_none() => &mut comparison.newly_planned,
            (Some(_), None) if candidate.horizon.is_none() => &mut comparison.no_longer_planned,
            // The other play got past this start without starting the job.
            (None, Some(_)) if other < active.horizon => &mut comparison.earlier,
            (Some(_), None) if start < candidate.horizon => &mut comparison.later,
            (None, None) if comparison.horizon.is_none() || !Lookahead::expects_a_start(job) => {
                &mut comparison.same
            }
            _ => {
                comparison.beyond += 1;
                continue;
            }
        };
        *count += 1;
        let shift = start.zip(other).map(|(start, other)| other - start);
        if let Some(shift) = shift {
            shifts.push(shift);
        }
        if start != other {
            moves.push((shift.map(Time::abs), job, start, other));
        }
    }
    let total: f64 = shifts.iter().fold(0.0, |total, &shift| total + shift as f64);
    comparison.mean_shift = total / shifts.len().max(1) as f64;
    moves.sort_by_key(|&(distance, ..)| Reverse(distance));
    for (_, job, start, candidate_start) in moves.into_iter().take(MOVES_MAX) {
        comparison.moves.push(Move {
            id: job.id.0,
            name: job.attributes.name.clone(),
            user: job.attributes.user.clone(),
            start,
            candidate_start,
        });
    }
    comparison
}
