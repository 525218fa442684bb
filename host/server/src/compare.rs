//! How two plays of one queue differ.

use std::cmp::{Ordering, Reverse};

use slotwise_controller::Lookahead;
use slotwise_core::{JobId, State, Time};
use slotwise_formats::plan::FaultEntry;
use slotwise_formats::tasks::JobRef;

use crate::standings::Standings;
use crate::wire::{Comparison, Move, SlurmComparison};

const MOVES_MAX: usize = 1000;
/// Slurm's time limits are in minutes, and by default so are its plans.
const SLURM_RESOLUTION: Time = 60;

pub(crate) fn compare(
    state: &State,
    at: Time,
    active: &Lookahead,
    candidate: &Lookahead,
    standings: &Standings,
) -> Comparison {
    let mut comparison = Comparison {
        at,
        horizon: [active, candidate].iter().filter_map(|play| play.horizon).min(),
        faults: candidate.faults.iter().map(FaultEntry::from).collect(),
        slurm: (!standings.is_empty()).then(|| against_slurm(state, candidate, standings)),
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
        let from_slurm = shift_from_slurm(job.id, candidate, standings).map(Time::abs);
        if start != other || from_slurm > Some(SLURM_RESOLUTION) {
            let distance = (start != other, shift.map(Time::abs), from_slurm);
            moves.push((distance, job, start, other));
        }
    }
    let total: f64 = shifts.iter().fold(0.0, |total, &shift| total + shift as f64);
    comparison.mean_shift = total / shifts.len().max(1) as f64;
    comparison.moved = moves.len();
    moves.sort_by_key(|&(distance, ..)| Reverse(distance));
    for (_, job, start, candidate_start) in moves.into_iter().take(MOVES_MAX) {
        comparison.moves.push(Move {
            id: job.id.0,
            job: JobRef::from(job).to_string(),
            name: job.attributes.name.clone(),
            user: job.attributes.user.clone(),
            start,
            candidate_start,
            slurm: standings.of(job.id).cloned(),
        });
    }
    comparison
}

fn shift_from_slurm(job: JobId, play: &Lookahead, standings: &Standings) -> Option<Time> {
    Some(play.starts.get(&job)? - standings.of(job)?.expected_start?)
}

fn against_slurm(state: &State, play: &Lookahead, standings: &Standings) -> SlurmComparison {
    let (mut comparison, mut total) = (SlurmComparison::default(), 0.0);
    for job in state.queued().filter(|job| Lookahead::expects_a_start(job)) {
        let shift = shift_from_slurm(job.id, play, standings);
        let count = match shift {
            None => &mut comparison.unknown,
            Some(shift) if shift < -SLURM_RESOLUTION => &mut comparison.earlier,
            Some(shift) if shift > SLURM_RESOLUTION => &mut comparison.later,
            Some(_) => &mut comparison.same,
        };
        *count += 1;
        total += shift.unwrap_or(0) as f64;
    }
    let known = comparison.earlier + comparison.later + comparison.same;
    SlurmComparison { mean_shift: total / known.max(1) as f64, ..comparison }
}
