//! The external jobs that wait while a thread looks up their owners' groups, for the `admit` policies.

use std::collections::BTreeSet;
use std::sync::Arc;

use slotwise_controller::Owner;
use slotwise_engines::external::ExternalJob;

use crate::message::Message;
use crate::shared::Shared;
use crate::threads::spawn;

#[derive(Default)]
enum Stage {
    #[default]
    Idle,
    UnderWay,
    Done(BTreeSet<Owner>),
}

#[derive(Default)]
pub(super) struct GroupLookup {
    /// They are of the last snapshot.
    waiting: Vec<Arc<ExternalJob>>,
    stage: Stage,
}

impl GroupLookup {
    /// These jobs wait from now on, and no others. One thread at a time looks up their owners.
    pub(super) fn set_waiting(&mut self, shared: &Arc<Shared>, waiting: Vec<Arc<ExternalJob>>) {
        self.waiting = waiting;
        if self.waiting.is_empty() || !matches!(self.stage, Stage::Idle) {
            return;
        }
        let owners = BTreeSet::from_iter(self.waiting.iter().map(|job| job.owner));
        let shared = Arc::clone(shared);
        let look_up = move || {
            for &owner in &owners {
                shared.groups.refresh(owner);
            }
            let _stopped = shared.daemon.send(Message::LookedUp(owners));
        };
        match spawn("groups", look_up) {
            Ok(_) => self.stage = Stage::UnderWay,
            Err(error) => tracing::warn!("no thread can look up groups for new jobs: {error}"),
        }
    }

    pub(super) fn on_looked_up(&mut self, owners: BTreeSet<Owner>) {
        self.stage = Stage::Done(owners);
    }

    /// Once a lookup is done, the jobs that wait and the owners that it was for.
    pub(super) fn take_done(&mut self) -> Option<(Vec<Arc<ExternalJob>>, BTreeSet<Owner>)> {
        match std::mem::take(&mut self.stage) {
            Stage::Done(owners) => Some((std::mem::take(&mut self.waiting), owners)),
            other => {
                self.stage = other;
                None
            }
        }
    }
}
