//! Which policies a trial is about.

use std::sync::Arc;

use slotwise_core::{DEFAULT_QUEUE, Hook};
use slotwise_formats::policy::{Choice, OnFailure, PolicyConfig, PolicyTable, default_plugin};
use slotwise_sandbox::{Digest, LoadedPolicy};

/// Some of a configuration's policies.
pub(super) struct Selection {
    tried: Vec<(Hook, Choice)>,
    /// The configuration with no other plugin files. Their hooks' defaults stand in for them, so
    /// that they can neither slow a trial down nor keep the tried ones from being called.
    policy_config: PolicyConfig,
}

impl Selection {
    pub(super) fn all(new: &PolicyConfig) -> Self {
        Self::of(new, |_, _, _| true)
    }

    /// Those that some queue did not have before.
    pub(super) fn changed(old: &PolicyConfig, new: &PolicyConfig) -> Self {
        let mut old = old.clone();
        Self::of(new, |queue, hook, choice| !had(&mut old, queue, hook, choice))
    }

    pub(super) fn unchanged(old: &PolicyConfig, new: &PolicyConfig) -> Self {
        let mut old = old.clone();
        Self::of(new, |queue, hook, choice| had(&mut old, queue, hook, choice))
    }

    /// `is_tried` is given no queue for the `policy` table.
    fn of(
        new: &PolicyConfig,
        mut is_tried: impl FnMut(Option<&str>, Hook, &Choice) -> bool,
    ) -> Self {
        let (mut policy_config, mut tried) = (new.clone(), Vec::new());
        let PolicyConfig { policy, queues, .. } = &mut policy_config;
        let listed = queues.iter_mut().map(|(name, it)| (Some(name.as_str()), &mut it.policy));
        for (queue, table) in [(None, policy)].into_iter().chain(listed) {
            // A pause would keep the later hooks from being called.
            table.on_failure = Some(OnFailure::Fallback);
            for hook in Hook::ALL {
                // One `share` policy decides for all queues.
                let (queue, choices) = (queue.filter(|_| hook != Hook::Share), table.choices(hook));
                choices.retain(|choice| {
                    let is_tried = choice.plugin != Choice::NONE && is_tried(queue, hook, choice);
                    if is_tried && !tried.iter().any(|(its, known)| (*its, known) == (hook, choice))
                    {
                        tried.push((hook, choice.clone()));
                    }
                    is_tried || choice.path().is_none()
                });
                if choices.is_empty() {
                    choices.push(Choice::of(default_plugin(hook)));
                }
            }
        }
        Self { tried, policy_config }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.tried.is_empty()
    }

    pub(super) fn has_files(&self) -> bool {
        self.tried.iter().any(|(_, choice)| choice.path().is_some())
    }

    pub(super) fn has(&self, hook: Hook) -> bool {
        self.tried.iter().any(|&(tried, _)| tried == hook)
    }

    /// What to instantiate.
    pub(super) fn policy_config(&self) -> &PolicyConfig {
        &self.policy_config
    }

    /// The hooks and names that faults of the tried policies have. A plugin that can observe does
    /// so whichever hook it was chosen for.
    pub(super) fn names(&self, loaded: &[LoadedPolicy]) -> Vec<(Hook, Arc<str>)> {
        let is_tried = |it: &&LoadedPolicy| {
            let mut chosen = self.tried.iter().filter(|(_, choice)| *choice == it.choice);
            chosen.any(|&(hook, _)| it.hook == hook || it.hook == Hook::Observe)
        };
        let name = |it: &LoadedPolicy| (it.hook, it.plugin.description().name.as_str().into());
        loaded.iter().filter(is_tried).map(name).collect()
    }
}

/// Whether the queue had this policy. A new queue has no jobs, so it is enough that any had it.
fn had(old: &mut PolicyConfig, queue: Option<&str>, hook: Hook, choice: &Choice) -> bool {
    let digest = |choice: &Choice| choice.digest.as_deref().and_then(Digest::parse);
    let is_same = |other: &Choice| {
        (&other.plugin, &other.settings) == (&choice.plugin, &choice.settings)
            && (choice.path().is_none() || digest(other) == digest(choice))
    };
    let has = |table: &mut PolicyTable| table.choices(hook).iter().any(is_same);
    match (queue, queue.and_then(|queue| old.queues.get_mut(queue))) {
        (_, Some(listed)) => has(&mut listed.policy),
        (None | Some(DEFAULT_QUEUE), None) => has(&mut old.policy),
        (Some(_), None) => old.tables().any(has),
    }
}
