//! The `policy` and `queues` tables as they are written.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use slotwise_core::{Hook, JobAttributes};

use super::choice::{Choice, Choices};
use super::eviction::EvictionTable;
use crate::defaults::is_default;
use crate::syntax::Length;
use crate::types::Types;

/// The bundled plugin that decides a hook unless another is chosen, and when another fails.
pub fn default_plugin(hook: Hook) -> &'static str {
    match hook {
        Hook::Order => "fifo",
        Hook::Place => "conservative",
        Hook::Depend => "standard",
        Hook::Preempt => "youngest",
        Hook::Share => "weighted",
        Hook::Select | Hook::Admit | Hook::Observe | Hook::Defer => Choice::NONE,
    }
}

/// The hooks whose policies are rules. A queue's own come on top of those that it inherits, so that
/// adding a rule to a queue does not switch off the site's.
const RULE_HOOKS: [Hook; 2] = [Hook::Admit, Hook::Defer];

/// What a queue does when one of its policies fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnFailure {
    /// The hook's default decides instead.
    Fallback,
    /// The queue starts nothing until it is resumed.
    Pause,
}

/// A `policy` table. What it leaves out is inherited.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs, reason = "the manual is the reference")]
pub struct PolicyTable {
    #[serde(skip_serializing_if = "is_default")]
    pub order: Option<Choices>,
    #[serde(skip_serializing_if = "is_default")]
    pub place: Option<Choices>,
    #[serde(skip_serializing_if = "is_default")]
    pub select: Option<Choices>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "Choices::chain")]
    pub depend: Option<Choices>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "Choices::chain")]
    pub admit: Option<Choices>,
    #[serde(skip_serializing_if = "is_default")]
    pub observe: Option<Choices>,
    #[serde(skip_serializing_if = "is_default")]
    pub preempt: Option<Choices>,
    #[serde(skip_serializing_if = "is_default")]
    pub share: Option<Choices>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "Choices::chain")]
    pub defer: Option<Choices>,
    #[serde(skip_serializing_if = "is_default")]
    pub on_failure: Option<OnFailure>,
    #[serde(skip_serializing_if = "is_default")]
    pub wait_limit: Option<Length>,
    #[serde(skip_serializing_if = "is_default")]
    pub queue_depth: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub eviction: EvictionTable,
}

impl PolicyTable {
    /// What the table itself says for a hook.
    pub fn entry(&mut self, hook: Hook) -> &mut Option<Choices> {
        match hook {
            Hook::Order => &mut self.order,
            Hook::Place => &mut self.place,
            Hook::Select => &mut self.select,
            Hook::Depend => &mut self.depend,
            Hook::Admit => &mut self.admit,
            Hook::Observe => &mut self.observe,
            Hook::Preempt => &mut self.preempt,
            Hook::Share => &mut self.share,
            Hook::Defer => &mut self.defer,
        }
    }

    /// What the table says for a hook, after filling in the default.
    pub fn choices(&mut self, hook: Hook) -> &mut Vec<Choice> {
        &mut self
            .entry(hook)
            .get_or_insert_with(|| Choices(vec![Choice::of(default_plugin(hook))]))
            .0
    }

    /// Takes the paths of plugins as relative to `folder`.
    pub fn resolve_paths(&mut self, folder: &Path) {
        for hook in Hook::ALL {
            for choice in self.entry(hook).iter_mut().flat_map(|choices| &mut choices.0) {
                if let Some(path) = choice.path().map(|path| folder.join(path)) {
                    choice.set_path(&path);
                }
            }
        }
    }

    /// A queue's table, given that of the site or of a queue that it is in.
    pub(super) fn inheriting(mut self, mut parent: Self) -> Self {
        for hook in RULE_HOOKS {
            if let Some(inherited) = parent.entry(hook).clone() {
                *self.entry(hook) = self.entry(hook).take().map(|own| own.after(inherited));
            }
        }
        self.laid_over(parent)
    }

    /// This table, with what it leaves out taken from the other.
    pub(super) fn laid_over(mut self, mut parent: Self) -> Self {
        for hook in Hook::ALL {
            *self.entry(hook) = self.entry(hook).take().or(parent.entry(hook).take());
        }
        Self {
            on_failure: self.on_failure.or(parent.on_failure),
            wait_limit: self.wait_limit.or(parent.wait_limit),
            queue_depth: self.queue_depth.or(parent.queue_depth),
            eviction: self.eviction.inheriting(parent.eviction),
            ..self
        }
    }
}

/// An entry of `queues`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct QueueTable {
    /// Higher priorities are planned first.
    pub priority: i32,
    /// The types that each of its jobs is given.
    #[serde(skip_serializing_if = "is_default")]
    pub types: Types,
    /// Whether a daemon takes its jobs only from admins.
    #[serde(skip_serializing_if = "is_default")]
    pub admins_only: bool,
    /// The queue that it is in.
    #[serde(skip_serializing_if = "is_default")]
    pub parent: Option<String>,
    /// By level: what it may take back from other queues.
    #[serde(skip_serializing_if = "is_default")]
    pub guaranteed: BTreeMap<String, u64>,
    /// By level: what it and the queues in it may hold together.
    #[serde(skip_serializing_if = "is_default")]
    pub max: BTreeMap<String, u64>,
    /// How many jobs may run in it.
    #[serde(skip_serializing_if = "is_default")]
    pub max_running: Option<u32>,
    /// The longest walltime of one job.
    #[serde(skip_serializing_if = "is_default")]
    pub max_walltime: Option<Length>,
    /// The most nodes of one job.
    #[serde(skip_serializing_if = "is_default")]
    pub max_nodes: Option<u32>,
    /// For `order` policies to go by.
    #[serde(skip_serializing_if = "is_default")]
    pub sort: Option<Sort>,
    /// Added to the priority of its jobs, as seen from outside it.
    #[serde(skip_serializing_if = "is_default")]
    pub priority_offset: i32,
    /// Whether only the offset is seen from outside it.
    #[serde(skip_serializing_if = "is_default")]
    pub priority_fence: bool,
    /// How it takes part in evictions for guarantees.
    #[serde(skip_serializing_if = "is_default")]
    pub preemption: Preemption,
    /// What differs from its parent's policies, or else from the file's `policy`.
    #[serde(skip_serializing_if = "is_default")]
    pub policy: PolicyTable,
}

/// The listed queues, by name.
pub type Queues = BTreeMap<String, QueueTable>;

/// Gives a job the types of its queue, in place of its own of the same names.
pub fn give_types(queues: &BTreeMap<String, QueueTable>, attributes: &mut Arc<JobAttributes>) {
    if let Some(queue) = queues.get(&attributes.queue).filter(|queue| !queue.types.is_empty()) {
        Arc::make_mut(attributes).types.extend(queue.types.clone());
    }
}

/// How what is in a queue should be sorted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Sort {
    /// The oldest first.
    Fifo,
    /// The smallest share first.
    Fair,
}

/// How a queue takes part in evictions for guarantees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "the manual is the reference")]
pub enum Preemption {
    #[default]
    Allowed,
    Fence,
    Disabled,
}
