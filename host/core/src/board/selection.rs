//! Asking the `select` policy where a job should go.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Call;
use crate::matching::Demand;
use crate::policy::withheld::Withheld;
use crate::policy::{by_score, check_scores};
use crate::slots::{Search, SlotSet};
use crate::{
    Breach, Candidate, Failure, JobId, Notes, PolicyInstance, Scope, Select, State, Symbol,
    UnitSet, Window,
};

/// The `select` policy, while a `place` policy books.
pub(crate) struct Selection {
    pub(crate) instance: PolicyInstance<dyn Select>,
    /// After a failure of its own the policy is not asked again in this call.
    pub(crate) failure: Option<Failure>,
    notes: Notes,
    pub(crate) has_chosen: bool,
    pub(crate) withheld: Withheld,
    queues: Vec<Symbol>,
    /// The booked jobs whose chosen units would have exceeded a limit. `None` outside a forecast.
    overruled: Option<BTreeMap<JobId, Breach>>,
    /// Each cell's rank for the current job; `u32::MAX` between jobs.
    ranks: Vec<u32>,
}

impl Selection {
    pub(crate) fn new(instance: PolicyInstance<dyn Select>, call: &Call, scope: Scope) -> Self {
        Self {
            instance,
            failure: None,
            notes: Notes::default(),
            has_chosen: false,
            withheld: Withheld::default(),
            queues: call.queues.clone(),
            overruled: (scope == Scope::Forecast).then(BTreeMap::new),
            ranks: Vec::new(),
        }
    }

    /// Notes that a job is booked on the lowest units, against the policy's choice.
    pub(super) fn overrule(&mut self, job: JobId, breach: Breach) {
        if let Some(overruled) = &mut self.overruled {
            overruled.insert(job, breach);
        }
    }

    pub(super) fn on_unbooked(&mut self, job: JobId) {
        if let Some(overruled) = &mut self.overruled {
            overruled.remove(&job);
        }
    }

    /// Drops what was noted of bookings that are all undone.
    pub(super) fn roll_back(&mut self) {
        self.notes = Notes::default();
        if let Some(overruled) = &mut self.overruled {
            overruled.clear();
        }
    }

    /// The policy's notes, and a remark on each job for which it was overruled.
    pub(crate) fn take_notes(&mut self) -> Notes {
        let mut notes = std::mem::take(&mut self.notes);
        let policy = self.instance.name();
        for (job, breach) in self.overruled.take().unwrap_or_default() {
            let remark = format!(
                "gets the lowest units, since those that `{policy}` chose would exceed {breach}"
            );
            notes.remarks.push((job, remark));
        }
        notes
    }

    /// `None` leaves the job on the lowest units: the policy failed, or parts of the request get in
    /// each other's way in the order that it prefers.
    pub(super) fn choose(
        &mut self,
        state: &Arc<State>,
        job: JobId,
        demand: &Demand,
        window: Window,
        slots: &SlotSet,
        search: &mut Search,
    ) -> Option<UnitSet> {
        if self.failure.is_some() {
            return None;
        }
        let (cluster, summary) = (&state.cluster, state.summary(job)?);
        let candidate = |(node, free_units)| Candidate {
            node,
            free_units,
            total_units: cluster.node_units(node).len(),
        };
        let answer = self.instance.decide(state, &self.queues, &[summary], |policy, jobs, _| {
            // There is no such call as one about no job, so it cannot fail.
            if jobs.is_empty() {
                return Ok((None, Notes::default()));
            }
            let (mut candidates, mut units) = (Vec::new(), None);
            policy.on_behalf(&mut || {
                candidates
                    .extend(search.candidates(slots, demand, window).into_iter().map(candidate))
            });
            let (scores, notes) = policy.rank(state, &summary, &candidates)?;
            check_scores(&scores, candidates.len(), "nodes")?;
            policy.on_behalf(&mut || {
                let cell = |index: usize| cluster.node_cell(candidates[index].node) as usize;
                self.ranks.resize(cluster.all_cells().len() as usize, u32::MAX);
                for (rank, index) in (0..).zip(by_score(&scores)) {
                    self.ranks[cell(index)] = rank;
                }
                units = search.ranked(slots, demand, window, &self.ranks);
                for index in 0..candidates.len() {
                    self.ranks[cell(index)] = u32::MAX;
                }
            });
            Ok((units, notes))
        });
        let partial = answer.map_err(|failure| self.failure = Some(failure)).ok()?;
        self.withheld.absorb(partial.withheld);
        let (units, notes) = partial.answer?;
        self.has_chosen = true;
        self.notes.append(notes);
        units
    }
}
