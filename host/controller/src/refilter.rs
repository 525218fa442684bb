//! Following an engine in which the nodes that suit a job change while it waits.
//!
//! That is a change of the cluster and not of what the job asks for, so no policy admits it again.

use std::sync::Arc;

use slotwise_core::{Filter, Job, JobId, Outcome, Request, Time};
use slotwise_formats::admission::Asked;
use slotwise_formats::spec::Spec;
use slotwise_formats::syntax::parse_request;

use crate::controller::Controller;
use crate::record::Admitted;
use crate::run::{Attempt, Exit};
use crate::update::Revision;

impl Controller {
    /// These tasks of one adopted group, as they are if its engine now has this `request` and `digest`
    /// for it. `None` unless only the request's filter is new.
    pub fn refiltered(&self, tasks: &[JobId], request: String, digest: &str) -> Option<Revision> {
        let before = tasks.iter().map(|&task| self.record(task)).collect::<Option<Vec<_>>>()?;
        let group = &*before.first()?.admitted;
        let (asked, mut spec) = (group.as_asked(), group.spec.clone());
        spec.request = with_filter(&spec.request, &asked.request, &request)?;
        spec.adopted.as_mut()?.digest = digest.into();
        let asked = Asked::of(&Spec { request, ..asked }).unless_same_as(&spec);
        let admitted = Arc::new(Admitted { spec, asked, ..group.clone() });
        Some(Revision { before, admitted, holds: false })
    }

    /// Takes their units from the placeholders on nodes that no longer pass their filters, so that
    /// their gangs do not count on those. Returns whether there were any.
    pub fn release_misplaced(&mut self, now: Time) -> bool {
        let cluster = self.state().cluster();
        let is_misplaced = |job: &&Job| {
            let (Some(booking), Some(asked)) = (job.state.booking(), job.alternatives.first())
            else {
                return false;
            };
            let nodes = cluster.nodes_of(&booking.units);
            let mut filters = asked.request.parts().iter().filter_map(|it| it.filter.as_ref());
            filters.any(|it| nodes.iter().any(|&node| !it.passes(cluster.node_properties(node))))
        };
        let placeholders = self.state().booked().filter(|job| job.is_placeholder());
        let runs = Vec::from_iter(placeholders.filter(is_misplaced).map(Attempt::of));
        for &run in &runs {
            self.on_exit(&Exit::new(run, Outcome::Preempted.into(), now), now);
        }
        !runs.is_empty()
    }
}

/// The request that was `admitted` in place of `old`, with the conditions of `new` for those of `old`.
/// What an `admit` policy has added stays. `None` if it has taken any of them away.
fn with_filter(admitted: &str, old: &str, new: &str) -> Option<String> {
    let only_term = |text: &str| match parse_request(text).ok()?.parts() {
        [term] => Some(term.clone()),
        _ => None,
    };
    let (mut term, mut was, mut is) = (only_term(admitted)?, only_term(old)?, only_term(new)?);
    let [mut kept, old, new] =
        [&mut term, &mut was, &mut is].map(|it| Filter::conditions(it.filter.take()));
    if was != is {
        return None;
    }
    for condition in &old {
        kept.remove(kept.iter().position(|it| it == condition)?);
    }
    kept.extend(new);
    term.filter = (!kept.is_empty()).then(|| Filter::all(kept));
    let request = Request::new(vec![term]).to_string();
    parse_request(&request).is_ok().then_some(request)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_filter_keeps_what_a_policy_has_changed() {
        let (old, new) = ("{a=1 AND b=1}/node=1/core=2", "{a=1 AND (b=1 OR b=2)}/node=1/core=2");
        for (admitted, new, expected) in [
            (old, new, Some(new)),
            (
                "{a=1 AND b=1 AND c=1}/node=1/core=4",
                new,
                Some("{c=1 AND a=1 AND (b=1 OR b=2)}/node=1/core=4"),
            ),
            ("{c=1}/node=1/core=2", new, None),
            (old, "{a=1 AND b=1}/node=1/core=3", None),
        ] {
            let expected = expected.map(|it| parse_request(it).unwrap().to_string());
            assert_eq!(with_filter(admitted, old, new), expected, "{admitted}");
        }
    }
}
