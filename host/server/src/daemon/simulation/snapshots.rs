//! The state is valid, and restoring is the inverse of taking a snapshot, both in memory and by way of the disk.

use std::sync::Arc;

use slotwise_controller::{Controller, Site, Snapshot};
use slotwise_core::{Policies, State};

use super::checker::Verdict;
use crate::daemon::Daemon;

pub(super) fn check(daemon: &mut Daemon) -> Verdict {
    let (now, is_written) = (daemon.shared.now(), daemon.unwritten.is_empty());
    let (controller, host) = daemon.controller_and_host();
    let (state, live) = (controller.state(), controller.snapshot());
    state.validate().map_err(|broken| broken.to_string())?;
    let empty = State::new(Arc::clone(state.cluster()), state.origin(), state.guard());
    let mut sources = vec![("a snapshot", live.clone())];
    if is_written {
        sources.push(("the disk", host.stored_snapshot(&empty, now).map_err(|it| it.message)?));
    }
    for (source, snapshot) in sources {
        let none = Policies::default();
        let mut restored = Controller::new(empty.clone(), none, Site::default());
        restored.restore(snapshot).map_err(|error| format!("{source} is refused: {error}"))?;
        restored
            .state()
            .validate()
            .map_err(|broken| format!("restored from {source}, {broken}"))?;
        let restored = restored.snapshot();
        hold!(restored == live, "restored from {source}, {}", difference(&restored, &live));
    }
    Ok(())
}

fn difference(restored: &Snapshot, live: &Snapshot) -> String {
    match restored.jobs.iter().zip(&live.jobs).find(|(ours, theirs)| ours != theirs) {
        Some((ours, theirs)) => format!("a job is {ours:?}, but was {theirs:?}"),
        None => {
            let rest = |it: &Snapshot| (it.jobs.len(), Snapshot { jobs: Vec::new(), ..it.clone() });
            format!("there is {:?}, but was {:?}", rest(restored), rest(live))
        }
    }
}
