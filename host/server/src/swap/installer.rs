//! The last step of a swap, which only one thread may take at a time, and the report of a refusal.

use std::sync::{Arc, Mutex, MutexGuard};

use slotwise_core::{Interrupt, Policies};
use slotwise_formats::config::Config;
use slotwise_formats::text::excerpt;
use slotwise_sandbox::{ActivePolicies, Sandbox};

use super::candidate::Candidate;
use super::{ConfigBuilder, SwapError};
use crate::active::Active;
use crate::changes::changes;
use crate::message::{Clearing, Message};
use crate::problem::Problem;
use crate::request::Trigger;
use crate::shared::Shared;
use crate::store::Store;
use crate::threads::lock;
use crate::wire::{Announcement, ClearNotes};

pub(super) struct Installer {
    shared: Arc<Shared>,
    builder: ConfigBuilder,
    /// The generation before the active one. It is kept so that a rollback compiles nothing.
    previous: Mutex<Option<Arc<Active>>>,
}

/// While it is held, nobody else changes the generation.
pub(super) struct Turn<'a> {
    shared: &'a Shared,
    builder: &'a ConfigBuilder,
    previous: MutexGuard<'a, Option<Arc<Active>>>,
}

pub(super) struct Refusal {
    pub(super) problem: Problem,
    /// Whether it reached the audit trail.
    pub(super) is_recorded: bool,
}

impl Installer {
    pub(super) fn new(shared: Arc<Shared>, builder: ConfigBuilder) -> Self {
        Self { shared, builder, previous: Mutex::default() }
    }

    pub(super) fn builder(&self) -> &ConfigBuilder {
        &self.builder
    }

    pub(super) fn turn(&self) -> Turn<'_> {
        Turn { shared: &self.shared, builder: &self.builder, previous: lock(&self.previous) }
    }

    pub(super) fn refuse(&self, trigger: &Trigger, error: &SwapError) -> Refusal {
        let (message, generation) = (error.to_string(), self.shared.active().generation.number);
        let problem =
            Problem::refused(format_args!("generation {generation} stays in use: {message}"));
        tracing::error!("{problem}");
        let entry = trigger.entry(generation, Some(message.clone()), Vec::new());
        let is_recorded =
            self.shared.ask_urgently(|reply| Message::Swap(entry, None, reply)).is_ok();
        self.shared.announce(Announcement::Swap { generation, error: Some(message.clone()) });
        // The status of a rollback should not speak of a swap that came before it.
        if !matches!(error, SwapError::Cancelled) {
            let mut status = self.shared.status();
            status.last_error = Some(message);
            status.counters.swaps_refused += 1;
        }
        Refusal { problem, is_recorded }
    }
}

/// The generation that a rollback returns to, and the keys that stay though they were different there.
pub(super) struct RolledBack {
    pub(super) to: u64,
    pub(super) kept: Vec<&'static str>,
}

impl Turn<'_> {
    /// If it can be, one that has the plugins of this generation or of the last. It compiles until
    /// `interrupt` is raised, whatever became of the one that those were compiled under.
    pub(super) fn sandbox(
        &self,
        config: &Config,
        interrupt: &Interrupt,
    ) -> Result<Sandbox, SwapError> {
        let (active, limits) = (self.shared.active(), config.policy_config.limits);
        let mut known = [&active].into_iter().chain(&*self.previous);
        let alike = known.find(|active| *active.policy_loader.limits() == limits);
        Ok(match alike.and_then(|active| active.loaded.first()) {
            Some(loaded) => loaded.plugin.sandbox().compiling_until(interrupt),
            None => self.builder.new_sandbox(config)?.compiling_until(interrupt),
        })
    }

    pub(super) fn activate(
        &mut self,
        trigger: &Trigger,
        candidate: &Candidate,
        (mut active, policies): (Active, Policies),
        rolled_back: Option<&RolledBack>,
    ) -> Result<(), SwapError> {
        self.builder.store_components(candidate)?;
        let (old, number) = (self.shared.active(), active.generation.number);
        let mut changes = changes(&old.generation.config, &active.generation.config);
        changes.splice(..0, rolled_back.map(|it| format!("back to generation {}", it.to)));
        if let Some(RolledBack { kept, .. }) = rolled_back.filter(|it| !it.kept.is_empty()) {
            let kept = kept.join(", ");
            changes.push(format!("not rolled back: {kept}"));
            active.warnings.push(format!(
                "a rollback does not undo the edit of {kept}; edit the configuration for that"
            ));
        }
        let unknown_keys = active.policy_loader.unknown_keys().clone();
        let (before, after) = (&old.generation.config, &active.generation.config);
        if (&before.policy_config, &before.shadow) == (&after.policy_config, &after.shadow) {
            unknown_keys.take_over(old.policy_loader.unknown_keys());
        }
        let entry = trigger.entry(number, None, changes.clone());
        let active_policies = Some(Box::new((Arc::new(active), policies)));
        self.shared.ask_urgently(|reply| Message::Swap(entry, active_policies, reply))?;
        if old.generation.number != number {
            *self.previous = Some(old);
        }
        tracing::info!(
            "generation {number} is active: {}",
            if changes.is_empty() { "nothing changed".into() } else { changes.join("; ") }
        );
        unknown_keys.log();
        self.shared.announce(Announcement::Swap { generation: number, error: None });
        if let Ok(generations) = self.shared.readers.read(Store::generations) {
            self.builder.sweep_components(generations);
        }
        Ok(())
    }

    /// The policies get fresh instances at the same moment. An old instance could write the notes
    /// back from its memory, or stay set aside for what they caused.
    pub(super) fn clear_notes(&self, trigger: &Trigger, notes: ClearNotes) -> Result<(), Problem> {
        let old = self.shared.active();
        let fresh = old.policy_loader.clone().instantiate(&old.generation.config.policy_config);
        let ActivePolicies { policies, loaded } = fresh.map_err(Problem::internal)?;
        let plugin = excerpt(&notes.plugin, 64);
        let change = match &notes.key {
            Some(key) => format!("cleared the note `{}` of `{plugin}`", excerpt(key, 100)),
            None => format!("cleared the notes of `{plugin}`"),
        };
        let clearing = Clearing {
            notes,
            record: trigger.entry(old.generation.number, None, vec![change.clone()]),
            active: Arc::new(Active { loaded, ..Active::clone(&old) }),
            policies,
        };
        self.shared.ask_urgently(|reply| Message::ClearNotes(Box::new(clearing), reply))?;
        tracing::info!("{change}");
        Ok(())
    }
}
