//! Playing the live queue forward, for estimated starts and for the shadow policies.
//!
//! Each has a thread and its own instances of the policies, so a slow one holds up nothing.

use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use slotwise_controller::Lookahead;
use slotwise_core::{Policies, State, Time};
use slotwise_formats::policy::PolicyConfig;
use tracing::subscriber::{NoSubscriber, with_default};

use crate::active::for_forecasts;
use crate::compare::compare;
use crate::forecast::Estimates;
use crate::message::Snapshot;
use crate::shared::Shared;

/// How long playing may take if nobody waits for it, and if `policy try` does.
const BACKGROUND_LIMIT: Duration = Duration::from_secs(1);
pub(crate) const TRY_LIMIT: Duration = Duration::from_secs(5);
/// A play that takes longer than this is followed by a rest, so that plays take a tenth of the time.
pub(crate) const QUICK: Duration = Duration::from_millis(50);
const REST_FACTOR: u32 = 9;

/// The policies' logs are dropped, since they decide nothing.
pub(crate) fn play<const N: usize>(
    plays: [(&Arc<State>, Policies); N],
    now: Time,
    limit: Duration,
) -> [Lookahead; N] {
    let deadline = Instant::now() + limit;
    with_default(NoSubscriber::new(), || Lookahead::play(plays, now, || Instant::now() > deadline))
}

fn instantiate(snapshot: &Snapshot, policy_config: &PolicyConfig) -> Option<Policies> {
    match for_forecasts(&snapshot.active.policy_loader, policy_config) {
        Ok(instances) => Some(instances.policies),
        Err(error) => {
            tracing::warn!("the queue cannot be played forward: {error}");
            None
        }
    }
}

/// Does `work` on the latest state after each nudge. Those that came meanwhile count as one.
fn follow(shared: &Shared, nudges: &Receiver<()>, work: impl Fn(Snapshot, Instant)) {
    while nudges.recv().is_ok() {
        while nudges.try_recv().is_ok() {}
        let (Ok(snapshot), began) = (shared.snapshot(), Instant::now()) else { return };
        work(snapshot, began);
        if began.elapsed() > QUICK {
            std::thread::sleep(began.elapsed().min(BACKGROUND_LIMIT) * REST_FACTOR);
        }
    }
}

pub(crate) fn estimate(shared: &Shared, nudges: &Receiver<()>) {
    follow(shared, nudges, |snapshot, began| {
        let policy_config = &snapshot.active.generation.config.policy_config;
        let [lookahead] = match instantiate(&snapshot, policy_config) {
            Some(policies) => play([(&snapshot.state, policies)], shared.now(), BACKGROUND_LIMIT),
            None => [Lookahead::default()],
        };
        let estimates = Estimates { version: snapshot.version, lookahead, cost: began.elapsed() };
        shared.estimates.send_replace(Arc::new(estimates));
    });
}

pub(crate) fn shadow(shared: &Shared, nudges: &Receiver<()>) {
    follow(shared, nudges, |snapshot, _| {
        let (config, now) = (&snapshot.active.generation.config, shared.now());
        if let Some(shadow) = &config.shadow
            && let Some(ours) = instantiate(&snapshot, &config.policy_config)
            && let Some(theirs) = instantiate(&snapshot, shadow)
        {
            let plays = [ours, theirs].map(|policies| (&snapshot.state, policies));
            let [ours, theirs] = play(plays, now, BACKGROUND_LIMIT);
            let comparison = compare(&snapshot.state, now, &ours, &theirs, &shared.standings());
            let mut status = shared.status();
            if Arc::ptr_eq(&status.active, &snapshot.active) {
                status.shadow = Some(comparison);
            }
        }
    });
}
