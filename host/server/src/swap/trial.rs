//! Trying the policies that a swap changes: on an idle cluster, and on a copy of the live state.
//!
//! Only the idle cluster is sure to have room for the made-up jobs, and so to reach every hook.

use std::sync::Arc;

use slotwise_core::{Event, Fault, Note, Scheduler, State};
use slotwise_formats::plan::FaultEntry;
use slotwise_sandbox::{ActivePolicies, PolicyLoader};
use tracing::subscriber::{NoSubscriber, with_default};

use super::SwapError;
use super::cancellation::Cancellation;
use super::probes::Probes;
use super::selection::Selection;
use crate::active::{Active, for_forecasts};

/// Fails if any call of any policy does.
pub(crate) fn try_on_idle_cluster(candidate: &Active) -> Result<(), SwapError> {
    let selection = Selection::all(&candidate.generation.config.policy_config);
    let trial = Trial { candidate, selection, earlier: None, cancellation: &Default::default() };
    let idle = State::new(Arc::clone(&candidate.cluster), slotwise_engines::now(), 0);
    trial.run_on(&Arc::new(idle), IDLE)
}

/// Fails if a changed policy does, or if an unchanged one does only under tighter limits. If there
/// is nothing to try, it does not ask for the `live` state.
pub(super) fn try_changes(
    active: &Active,
    candidate: &Active,
    live: impl FnOnce() -> Result<Arc<State>, SwapError>,
    cancellation: &Cancellation,
) -> Result<(), SwapError> {
    let [old, new] = [active, candidate].map(|it| &it.generation.config.policy_config);
    let trial = |selection, earlier| Trial { candidate, selection, earlier, cancellation };
    let mut trials = vec![trial(Selection::changed(old, new), None)];
    if new.limits.are_tighter_than(&old.limits) {
        trials.push(trial(Selection::unchanged(old, new), Some(&active.policy_loader)));
    }
    trials.retain(|trial| !trial.selection.is_empty());
    if trials.is_empty() {
        return Ok(());
    }
    let live = live()?;
    let idle = idle_copy(&live, candidate)?;
    for trial in trials {
        trial.run_on(&idle, IDLE)?;
        trial.run_on(&live, LIVE)?;
    }
    Ok(())
}

const IDLE: &str = "an idle cluster with made-up jobs";
const LIVE: &str = "a copy of the live state";

/// The candidate's cluster with no jobs, outages or quotas, but with the facts and the plugins' notes.
fn idle_copy(live: &State, candidate: &Active) -> Result<Arc<State>, SwapError> {
    let mut idle = Scheduler::new(State::new(Arc::clone(&candidate.cluster), live.origin(), 0));
    let note = |(plugin, key, value): (&str, &str, &[u8])| Note {
        plugin: plugin.into(),
        key: key.into(),
        value: Some(value.into()),
    };
    let facts = live.facts().iter().map(|(id, fact)| (id, fact.clone()));
    for event in [
        Event::Recall(live.notes().iter().map(note).collect()),
        Event::RecallFacts(facts.collect()),
    ] {
        idle.apply(event).map_err(SwapError::invalid)?;
    }
    Ok(Arc::clone(idle.state()))
}

struct Trial<'a> {
    candidate: &'a Active,
    selection: Selection,
    /// Has the same policies under the earlier limits. One that fails there too is excused.
    earlier: Option<&'a PolicyLoader>,
    cancellation: &'a Cancellation,
}

impl Trial<'_> {
    fn run_on(&self, state: &Arc<State>, on: &'static str) -> Result<(), SwapError> {
        let mut faults = self.faults(&self.candidate.policy_loader, state)?;
        if let Some(earlier) = self.earlier.filter(|_| !faults.is_empty()) {
            for known in self.faults(earlier, state)? {
                faults.retain(|fault| (fault.hook, &fault.policy) != (known.hook, &known.policy));
            }
        }
        match faults.first().map(FaultEntry::from) {
            Some(FaultEntry { hook, policy, mut message, about, backtrace, .. }) => {
                // The made-up jobs mean nothing to an admin.
                if let Some(about) = about.filter(|_| on == LIVE) {
                    message += &format!(" (for {about})");
                }
                message.extend(backtrace.iter().map(|frame| format!("; in {frame}")));
                Err(SwapError::Trial { on, hook, policy, message })
            }
            None => Ok(()),
        }
    }

    /// The policies' logs are dropped, since they decide nothing.
    fn faults(&self, loader: &PolicyLoader, state: &Arc<State>) -> Result<Vec<Fault>, SwapError> {
        with_default(NoSubscriber::new(), || {
            let ActivePolicies { mut policies, loaded } =
                for_forecasts(loader, self.selection.policy_config())?;
            self.cancellation.cover(&policies)?;
            let probes = Probes::on(state, self.candidate)?;
            let mut faults = probes.call_every_hook(&mut policies, &self.selection)?;
            self.cancellation.check()?;
            let tried = self.selection.names(&loaded);
            faults.retain(|fault| tried.contains(&(fault.hook, Arc::clone(&fault.policy))));
            Ok(faults)
        })
    }
}
