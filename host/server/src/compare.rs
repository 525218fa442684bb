//! How two plans of one state differ.

use std::cmp::Reverse;
use std::collections::HashMap;

use slotwise_core::{Cycle, JobId, State, Time};
use slotwise_formats::plan::FaultEntry;

use crate::wire::{Comparison, Move};

const MOVES_MAX: usize = 1000;

pub(crate) fn compare(state: &State, active: &Cycle, candidate: &Cycle) -> Comparison {
    let starts = |cycle: &Cycle| -> HashMap<JobId, Time> {
        cycle.placements.iter().map(|placed| (placed.job, placed.booking.start)).collect()
    };
    let (before, after) = (starts(active), starts(candidate));
    let mut comparison = Comparison {
        at: active.now,
        faults: candidate.faults.iter().map(FaultEntry::from).collect(),
        ..Comparison::default()
    };
    let (mut moves, mut total_shift, mut in_both) = (Vec::new(), 0.0, 0u32);
    for job in state.queued() {
        let (start, candidate_start) = (before.get(&job.id).copied(), after.get(&job.id).copied());
        *match (start, candidate_start) {
            (Some(start), Some(other)) if other < start => &mut comparison.earlier,
            (Some(start), Some(other)) if other > start => &mut comparison.later,
            (None, Some(_)) => &mut comparison.newly_planned,
            (Some(_), None) => &mut comparison.no_longer_planned,
            _ => &mut comparison.same,
        } += 1;
        let shift = start.zip(candidate_start).map(|(start, other)| other - start);
        shift.inspect(|&shift| (total_shift, in_both) = (total_shift + shift as f64, in_both + 1));
        moves.extend((start != candidate_start).then_some((
            shift.map(Time::abs),
            job,
            start,
            candidate_start,
        )));
    }
    moves.sort_by_key(|&(distance, ..)| Reverse(distance));
    comparison.mean_shift = total_shift / f64::from(in_both.max(1));
    for (_, job, start, candidate_start) in moves.into_iter().take(MOVES_MAX) {
        comparison.moves.push(Move {
            id: job.id.0,
            name: job.profile.name.clone(),
            user: job.profile.user.clone(),
            start,
            candidate_start,
        });
    }
    comparison
}
