//! Deciding which running jobs must make room for those that are due.

use std::collections::BTreeMap;

use super::{Draft, Placement, Unplanned};
use crate::state::Entry;
use crate::{Booking, Eviction, JobId, JobState, Policies, Reason, State, Time, UnitSet};

/// Evicts each besteffort job that holds a unit of a job that is due.
pub(super) fn evict_besteffort(state: &State, policies: &Policies, draft: &mut Draft) {
    let holders: Vec<_> =
        state.running_with_roles().filter(|(entry, _)| entry.is_besteffort()).collect();
    if holders.is_empty() {
        return;
    }
    let held: UnitSet = holders.iter().flat_map(|(_, units)| units.spans()).copied().collect();
    let reserved = state.booked().filter_map(|job| match &job.state {
        JobState::Reserved(booking) if booking.end() > state.now => Some((job.id, booking)),
        _ => None,
    });
    let cycle = &mut draft.cycle;
    let planned = cycle.placements.iter().map(|Placement { job, booking }| (*job, booking));
    let mut evictions = BTreeMap::new();
    for (job, Booking { start, units, .. }) in
        reserved.chain(planned).filter(|(_, booking)| held.overlaps(&booking.units))
    {
        let entry = &state.entries[&job];
        let in_the_way = holders
            .iter()
            .filter(|(holder, held)| held.overlaps(units) && holder.role().yields_to(entry.role()));
        let (leaving, staying): (Vec<&Entry>, Vec<&Entry>) = in_the_way
            .map(|(holder, _)| *holder)
            .partition(|holder| state.evictions.contains_key(&holder.job.id));
        let set = &policies.sets[policies.queue(state.queue_name(entry.queue)).policy_set];
        let due = start - Time::from(set.lead);
        let is_due = due <= state.now
            && (*start > state.now || state.gate(entry).is_none_or(|gate| gate.is_open()));
        let outlasts = |holder: &&Entry| {
            *start <= state.now
                || holder.job.state.booking().is_some_and(|booking| booking.end() > *start)
        };
        let staying: Vec<_> = staying.into_iter().filter(outlasts).collect();
        if !is_due && !staying.is_empty() {
            cycle.wake_at =
                cycle.wake_at.into_iter().chain([due]).filter(|&time| time > state.now).min();
        }
        let victims = || staying.iter().filter(|_| is_due);
        for victim in victims() {
            let until = state.now + Time::from(victim.job.profile.checkpoint.unwrap_or(0));
            evictions.entry(victim.job.id).or_insert(Eviction { by: Some(job), until });
        }
        let waited_for: Vec<JobId> =
            victims().chain(&leaving).map(|victim| victim.job.id).collect();
        if !waited_for.is_empty() && (is_due || state.claims.contains(&job)) {
            cycle.delays.push(Unplanned { job, reason: Reason::Evicting(waited_for.into()) });
        }
    }
    cycle.evictions.extend(evictions);
}
