//! Putting another generation in office.

use std::sync::Arc;

use slotwise_core::{Event, Policies};

use super::Daemon;
use super::actions::DRAINED;
use crate::problem::{Problem, Result};
use crate::shared::Active;
use crate::store::Store;
use crate::wire::Swap;

impl Daemon {
    /// All policies change at once, since no cycle is under way.
    pub(super) fn swap(
        &mut self,
        swap: &Swap,
        office: Option<(Arc<Active>, Policies)>,
    ) -> Result<()> {
        let record = |store: &Store| {
            office.iter().try_for_each(|(active, _)| store.add_generation(&active.generation))?;
            store.add_swap(swap)
        };
        self.store.transact(record).map_err(Problem::unwritten)?;
        let Some((active, policies)) = office else { return Ok(()) };
        // The engine's nodes may have changed since the candidate was built.
        let active = match active.generation.config.engine {
            Some(_) => {
                Arc::new(active.on(self.outside.inventory.groups()).map_err(Problem::internal)?)
            }
            None => active,
        };
        let (old, new) = (&self.active.generation.config, &active.generation.config);
        let has_new_quotas = old.quotas != new.quotas;
        if (&self.active.groups, old.guard) != (&active.groups, new.guard) {
            self.apply(Event::Reshape(Arc::clone(&active.cluster), new.guard.0));
        }
        (self.active, self.policies) = (Arc::clone(&active), policies);
        if has_new_quotas {
            self.warn_of_quotas();
        }
        self.adoptions.reconsider();
        self.set_outages();
        self.apply(active.generation.config.accounting.event());
        self.apply(Event::Rejudge);
        let by_faults =
            self.scheduler.state().paused_queues().filter(|&(_, cause)| cause != DRAINED);
        let paused: Vec<String> = by_faults.map(|(queue, _)| queue.into()).collect();
        paused.into_iter().try_for_each(|queue| self.resume_queue(queue))?;
        let mut status = self.shared.status();
        (status.active, status.last_error, status.shadow) = (active, None, None);
        status.set_aside.clear();
        drop(status);
        self.publish_counts();
        self.pace.hasten();
        Ok(())
    }

    pub(super) fn warn_of_quotas(&self) {
        self.active.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    }
}
