//! Saying why the jobs of a group got no booking, or no earlier one.

use std::sync::Arc;

use foldhash::HashMap;

use super::shortlist::Shortlist;
use super::{Draft, Unplanned};
use crate::matching::DemandId;
use crate::state::entry::Entry;
use crate::{Board, FOREVER, GangReason, Misfit, Reason, State, UnitSet};

pub(super) fn explain(
    state: &State,
    (shortlist, depth): (&Shortlist<'_>, u32),
    policy: &Arc<str>,
    board: &mut Board,
    draft: &mut Draft,
) {
    for job in shortlist.beyond_depth() {
        draft.leave_out(job.id, || Reason::BeyondDepth(depth));
    }
    let lost = state.outages.iter().filter(|outage| outage.window.end == FOREVER);
    let lasting = UnitSet::from(state.cluster.units())
        .difference(&lost.flat_map(|outage| outage.units.spans()).copied().collect());
    let mut fits_lasting = HashMap::<DemandId, bool>::default();
    let mut will_fit = |entry: &Entry| {
        entry.demands.iter().flatten().any(|demand| {
            let fits = || demand.served_from(&state.cluster, &lasting).is_some();
            *fits_lasting.entry(demand.id).or_insert_with(fits)
        })
    };
    for job in shortlist.within_depth() {
        if board.is_booked(job.id) {
            if let Some(breach) = board.binding_limit(job.id) {
                draft.cycle.delays.push(Unplanned { job: job.id, reason: Reason::Quota(breach) });
            }
            continue;
        }
        let entry = &state.entries[&job.id];
        let reason = if let Some(on) = board.missing_upstream(entry) {
            Reason::UpstreamUnplanned(on)
        } else if !entry.demands.iter().flatten().any(|demand| demand.fits_idle) {
            Reason::NeverFits(Misfit::Arrangement(entry.job.alternatives[0].request.to_string()))
        } else if !will_fit(entry) {
            Reason::Unavailable
        } else if let Some(link) = state.dependencies.pending(entry) {
            link.reason()
        } else if let Some(rival) = shortlist.rival_of(entry) {
            Reason::Gang(GangReason::Behind(rival))
        } else {
            let passed_over = || Reason::PassedOver { policy: Arc::clone(policy) };
            board.confinement(entry).unwrap_or_else(passed_over)
        };
        draft.leave_out(job.id, || reason);
    }
}
