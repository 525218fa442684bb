//! Asking the `select` policy where a job should go.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Call;
use crate::matching::{Demand, Matcher, Only};
use crate::policy::withheld::Withheld;
use crate::policy::{by_score, check_scores};
use crate::slots::{Search, SlotSet};
use crate::{
    Breach, Candidates, Cause, Cluster, Failure, JobId, Notes, PolicyInstance, Preference, Scope,
    Select, State, Symbol, UnitSet, Window,
};

/// Why a job is not where the policy wanted it.
enum Overruling {
    /// The chosen units would have exceeded a limit.
    Quota(Breach),
    /// What it preferred within the nodes cannot serve the job.
    Preference,
}

/// The `select` policy, while a `place` policy books.
pub(crate) struct Selection {
    pub(crate) instance: PolicyInstance<dyn Select>,
    /// After a failure of its own the policy is not asked again in this call.
    pub(crate) failure: Option<Failure>,
    notes: Notes,
    pub(crate) has_chosen: bool,
    pub(crate) withheld: Withheld,
    queues: Vec<Symbol>,
    /// The booked jobs that are not where the policy wanted them. `None` outside a forecast.
    overruled: Option<BTreeMap<JobId, Overruling>>,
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
            queues: call.queues.to_vec(),
            overruled: (scope == Scope::Forecast).then(BTreeMap::new),
            ranks: Vec::new(),
        }
    }

    /// Notes that a job is booked on the lowest units, against the policy's choice.
    pub(super) fn overrule(&mut self, job: JobId, breach: Breach) {
        if let Some(overruled) = &mut self.overruled {
            overruled.insert(job, Overruling::Quota(breach));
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
        for (job, overruling) in self.overruled.take().unwrap_or_default() {
            let remark = match overruling {
                Overruling::Quota(breach) => format!(
                    "gets the lowest units, since those that `{policy}` chose would exceed {breach}"
                ),
                Overruling::Preference => format!(
                    "gets the lowest units of its nodes, since those that `{policy}` preferred cannot serve it"
                ),
            };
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
        let answer = self.instance.decide(state, &self.queues, &[summary], |policy, jobs, _| {
            // There is no such call as one about no job, so it cannot fail.
            if jobs.is_empty() {
                return Ok((None, false, Notes::default()));
            }
            let (mut nodes, mut units, mut is_overruled) = (Vec::new(), None, false);
            policy.on_behalf(&mut || nodes = search.candidates(slots, demand, window));
            let candidates = Arc::new(Candidates { nodes, is_first: !self.has_chosen });
            let (preference, notes) = policy.rank(state, &summary, &candidates)?;
            let nodes = &candidates.nodes;
            check(&preference, nodes.len(), cluster)?;
            policy.on_behalf(&mut || {
                let cell = |index: usize| cluster.node_cell(nodes[index].node) as usize;
                self.ranks.resize(cluster.all_cells().len() as usize, u32::MAX);
                for (rank, index) in (0..).zip(by_score(&preference.scores)) {
                    self.ranks[cell(index)] = rank;
                }
                units = search.ranked(slots, demand, window, &self.ranks);
                if let Some(units) = units.as_mut().filter(|_| !preference.units.is_empty()) {
                    let open = open_units(cluster, units, &preference.units);
                    let free = slots.free_among(&open, window);
                    is_overruled = !move_into(cluster, demand, &self.ranks, &free, units);
                }
                for index in 0..nodes.len() {
                    self.ranks[cell(index)] = u32::MAX;
                }
            });
            Ok((units, is_overruled, notes))
        });
        let partial = answer.map_err(|failure| self.failure = Some(failure)).ok()?;
        self.withheld.absorb(partial.withheld);
        let (units, is_overruled, notes) = partial.answer?;
        if let Some(overruled) = self.overruled.as_mut().filter(|_| is_overruled) {
            overruled.insert(job, Overruling::Preference);
        }
        self.has_chosen = true;
        self.notes.append(notes);
        units
    }
}

fn check(preference: &Preference, candidates: usize, cluster: &Cluster) -> Result<(), Failure> {
    if preference.units.end() > cluster.units().end {
        let unit = preference.units.end() - 1;
        let message = format!("preferred unit {unit}, which the cluster does not have");
        return Err(Failure::new(Cause::BadAnswer, message));
    }
    check_scores(&preference.scores, candidates, "nodes")
}

/// What the policy leaves open of the nodes that `units` are on, and those of `units` that are on none.
fn open_units(cluster: &Cluster, units: &UnitSet, preferred: &UnitSet) -> UnitSet {
    let nodes = cluster.nodes_of(units);
    let outside = units.difference(&nodes.iter().map(|&node| cluster.node_units(node)).collect());
    let mut open = outside.spans().to_vec();
    for level in nodes.into_iter().flat_map(|node| cluster.node_leaves(node)) {
        let chosen = level.intersection(preferred);
        open.extend(if chosen.is_empty() { level.spans() } else { chosen.spans() });
    }
    open.into_iter().collect()
}

/// Replaces `units` by as many of `free`, if those serve the demand. A range thus keeps its size.
fn move_into(
    cluster: &Cluster,
    demand: &Demand,
    ranks: &[u32],
    free: &UnitSet,
    units: &mut UnitSet,
) -> bool {
    let (only, mut picks) = (Only::new(cluster, demand, free), Vec::new());
    let is_served = Matcher::new(cluster, &only, &mut picks).ranked(ranks).serve(demand);
    let moved = UnitSet::of_picks(&picks);
    let is_as_good = is_served && moved.len() == units.len();
    if is_as_good {
        *units = moved;
    }
    is_as_good
}
