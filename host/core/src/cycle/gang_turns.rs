//! Checking that a plan lets only one of several rival gangs gather.
//!
//! A `place` policy books placeholders one by one, and may give several gangs a part each. The
//! first of those keeps its turn, and the policy is asked again without its rivals. A gang that
//! starts whole holds nothing while it waits, so it needs no turn.

use foldhash::{HashMap, HashSet};

use crate::gang::Rivalry;
use crate::{Board, JobId, JobSummary, Placement, State, Time};

/// What a plan has for the placeholders of one gang.
#[derive(Clone, Copy)]
struct Booked {
    starting_now: usize,
    first_start: Time,
}

/// A gang that gathers from this time on.
struct Turn {
    gang: JobId,
    from: Time,
}

/// Moves the placeholders of gathering gangs to the front, since those gangs hold idle units.
pub(super) fn put_gathering_first(state: &State, jobs: &mut [JobSummary]) {
    if state.gathering_gangs().next().is_some() {
        jobs.sort_by_cached_key(|job| {
            let gang = state.entries[&job.id].job.placeholder_of();
            !gang.is_some_and(|gang| state.gangs[&gang].is_gathering())
        });
    }
}

/// The gangs among `jobs` that must be left out, each with the rival that it waits for.
/// There are none if the plan on the board can stand.
pub(super) fn out_of_turn(
    state: &State,
    jobs: &[JobSummary],
    board: &Board,
) -> Vec<(JobId, JobId)> {
    if state.gangs.len() < 2 {
        return Vec::new();
    }
    let booked = booked_gangs(state, board.placements());
    let is_whole = |gang: &JobId| {
        booked.get(gang).is_some_and(|it| it.starting_now == state.gangs[gang].wanted_count())
    };
    let mut seen = HashSet::default();
    let mut turns = Vec::new();
    // These began in an earlier cycle, or earlier in this one.
    let settled = board.settled_placements().iter().filter(|it| it.booking.start == state.now);
    let settled = settled.filter_map(|it| state.entries[&it.job].job.placeholder_of());
    for gang in state.gathering_gangs().chain(settled) {
        if seen.insert(gang) && !is_whole(&gang) {
            turns.push(Turn { gang, from: state.now });
        }
    }

    let (mut rivalry, mut waiting) = (Rivalry::new(state), Vec::new());
    let (mut is_broken, mut starting_in_part) = (false, Vec::new());
    for job in jobs {
        let entry = &state.entries[&job.id];
        let Some(gang) = entry.job.placeholder_of() else { continue };
        if !seen.insert(gang) || is_whole(&gang) {
            continue;
        }
        let (own, end) = (booked.get(&gang), state.now + state.length(entry, 0));
        let starts_later = own.is_some_and(|own| own.starting_now == 0);
        let is_in_the_way = |turn: &&Turn| {
            let is_at_once = turn.from == state.now || (!starts_later && turn.from < end);
            is_at_once && rivalry.are_rivals(gang, turn.gang)
        };
        match (turns.iter().find(is_in_the_way), own) {
            (Some(turn), _) => {
                is_broken |= own.is_some();
                if own.is_some() && !starts_later {
                    starting_in_part.push(waiting.len());
                }
                waiting.push((gang, turn.gang));
            }
            (None, Some(own)) if job.ready => turns.push(Turn { gang, from: own.first_start }),
            (None, _) => {}
        }
    }
    // Several that each got a part may have kept one of them from starting whole.
    if let [first, _, ..] = starting_in_part[..] {
        waiting.remove(first);
    }
    if is_broken { waiting } else { Vec::new() }
}

fn booked_gangs(state: &State, placements: &[Placement]) -> HashMap<JobId, Booked> {
    let mut gangs = HashMap::<JobId, Booked>::default();
    for Placement { job, booking } in placements {
        if let Some(gang) = state.entries[job].job.placeholder_of() {
            let first = Booked { starting_now: 0, first_start: booking.start };
            let booked = gangs.entry(gang).or_insert(first);
            booked.starting_now += usize::from(booking.start == state.now);
            booked.first_start = booked.first_start.min(booking.start);
        }
    }
    gangs
}
