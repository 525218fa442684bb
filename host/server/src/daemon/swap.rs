//! Making another generation the active one.

use std::sync::Arc;

use slotwise_core::Policies;

use super::Daemon;
use crate::active::Active;
use crate::message::Clearing;
use crate::problem::{Problem, Result};
use crate::store::{Store, SwapRecord};
use crate::trouble::Trouble;

impl Daemon {
    /// All policies change at once, since no cycle is under way.
    pub(super) fn swap(
        &mut self,
        swap: &SwapRecord,
        active_policies: Option<(Arc<Active>, Policies)>,
    ) -> Result<()> {
        self.shared.status().cycles_held_until = None;
        let record = |store: &Store| {
            if let Some((active, _)) = &active_policies {
                store.add_generation(&active.generation)?;
            }
            store.add_swap(swap)
        };
        self.store.transact(record).map_err(Problem::unwritten)?;
        let Some((active, policies)) = active_policies else { return Ok(()) };
        // The engine's nodes may have changed since the candidate was built.
        let active = match active.generation.config.engine {
            Some(_) => Arc::new(active.on(self.outside.inventory()).map_err(Problem::internal)?),
            None => active,
        };
        let (old, new) = (&self.active.generation.config, &active.generation.config);
        let has_new_quotas = old.quotas != new.quotas;
        let has_new_end_command = old.on_end != new.on_end;
        if (&self.active.groups, old.guard) != (&active.groups, new.guard) {
            self.controller.reshape(Arc::clone(&active.cluster), new.guard.0);
        }
        self.shared.attention.attach(policies.interrupt.clone());
        self.controller.swap(policies, active.site());
        self.admissions.start_afresh();
        self.notices.on_swap(&self.shared);
        self.controller.set_accounting(&new.accounting, &new.accounts);
        self.controller.set_zone(active.rulebook.zone_here());
        self.active = Arc::clone(&active);
        if has_new_quotas {
            self.log_warnings();
        }
        self.adoptions.reconsider();
        self.set_outages();
        let mut status = self.shared.status();
        status.active = active;
        status.last_error = None;
        status.shadow = None;
        if has_new_end_command {
            status.troubles.set(Trouble::OnEnd, None);
        }
        drop(status);
        self.publish_counts();
        self.pace.hasten();
        Ok(())
    }

    pub(super) fn clear_notes(&mut self, clearing: Clearing) -> Result<()> {
        let Clearing { notes, record, active, policies } = clearing;
        // Files that were refused stay so, and may still be awaited.
        let status = self.shared.status();
        let kept = (status.last_error.clone(), status.cycles_held_until);
        drop(status);
        self.swap(&record, Some((active, policies)))?;
        self.controller.clear_notes(notes.plugin, notes.key, self.shared.now());
        let mut status = self.shared.status();
        (status.last_error, status.cycles_held_until) = kept;
        Ok(())
    }

    pub(super) fn log_warnings(&self) {
        for warning in &self.active.warnings {
            tracing::warn!("{warning}");
        }
    }
}
