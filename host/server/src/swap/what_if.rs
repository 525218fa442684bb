//! What `policy try` plays its candidate under.

use std::sync::Arc;

use slotwise_core::{Event, Scheduler, State};
use slotwise_formats::config::Config;
use slotwise_formats::policy::PolicyConfig;

use crate::active::Active;
use crate::problem::{Problem, Result};
use crate::wire::TryBody;

/// The current configuration with what can be played of the other, and a warning of what cannot.
pub(super) fn config(current: &Config, body: TryBody) -> (Config, Vec<String>) {
    let TryBody { policy, queues, limits, config: other } = body;
    let policy_config = PolicyConfig { policy, queues, limits };
    let config = Config { policy_config, shadow: None, ..current.clone() };
    let Some(other) = other else { return (config, Vec::new()) };
    // The live jobs are booked on the hardware as it is.
    let unplayed = [
        ("cluster", !other.cluster.is_empty() && other.cluster != current.cluster),
        ("guard", other.guard != current.guard),
        ("unavailable", other.unavailable != current.unavailable),
    ];
    let warning = |(key, differs)| match differs {
        true => Some(format!("the edit of `{key}` is not tried; both plays have the active one")),
        false => None,
    };
    let Config { quotas, accounts, accounting, .. } = other;
    (
        Config { quotas, accounts, accounting, ..config },
        unplayed.into_iter().filter_map(warning).collect(),
    )
}

/// A copy of the live state with the candidate's time zone, quotas, accounts and weights.
pub(super) fn state(live: &Arc<State>, candidate: &Active) -> Result<Arc<State>> {
    let (config, rulebook) = (&candidate.generation.config, &candidate.rulebook);
    let events =
        [Event::SetZone(rulebook.zone_here()), rulebook.event(live.cluster(), live.outages())];
    let mut copy = Scheduler::new(Arc::clone(live));
    for event in events.into_iter().chain(config.accounting.events(&config.accounts)) {
        copy.apply(event).map_err(Problem::bad)?;
    }
    Ok(Arc::clone(copy.state()))
}
