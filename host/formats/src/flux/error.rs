//! Why a jobspec is refused.

use super::constraint::ConstraintError;
use super::count::CountError;
use crate::syntax::SyntaxError;

/// The rule of version 1 that a jobspec breaks.
#[derive(Debug, thiserror::Error)]
pub(super) enum Version1Error {
    #[error("allows only a slot of cores and perhaps GPUs, alone or in one node")]
    Structure,
    #[error("allows only plain counts")]
    Counts,
    #[error("allows `exclusive` on a node, but not on a core or a GPU")]
    Exclusive,
    #[error("needs a `label` on each slot")]
    NoLabel,
    #[error("needs exactly one task")]
    NotOneTask,
    #[error("counts no tasks `per_resource`")]
    PerResource,
    #[error("needs a `command`, a `slot` and a `count` in its task")]
    IncompleteTask,
    #[error("needs `attributes.system.duration`")]
    NoDuration,
}

/// What is wrong with a jobspec.
#[derive(Debug, thiserror::Error)]
pub(super) enum JobspecError {
    #[error(transparent)]
    Request(#[from] SyntaxError),
    #[error("has version {version}; write 1, or {general} for the general form")]
    Version { version: u32, general: u32 },
    #[error("version 1 {rule}; for the general form, write `version: {general}`")]
    Version1 { rule: Version1Error, general: u32 },
    #[error("at `attributes.system.constraints`: {cause}")]
    Constraints { cause: ConstraintError },
    #[error("`duration` must be from 0 to {limit} seconds")]
    Duration { limit: u32 },
    #[error(
        "at `attributes.system.dependencies`: expected a list of tables with `scheme` and `value`"
    )]
    Dependencies,
    #[error(
        "at `tasks[{index}].command`: expected a program and its arguments, as a list of texts in quotes"
    )]
    TaskCommand { index: usize },
    #[error(
        "at `tasks[{index}].count`: expected one of `per_slot`, `total` and `per_resource`, from 1"
    )]
    TaskCount { index: usize },
    #[error("`resources` is empty; ask for something")]
    NoResources,
    #[error("has more than {limit} resources; give counts, not copies")]
    TooManyResources { limit: usize },
    #[error("at `{place}`: every count is 0, which asks for nothing; raise one")]
    AllCountsZero { place: String },
    #[error("at `{place}.{key}`: expected text")]
    NotText { place: String, key: &'static str },
    #[error("at `{place}.count`: {cause}")]
    Count { place: String, cause: CountError },
    #[error("at `{place}`: the slot is empty; list what is in it under `with`")]
    EmptySlot { place: String },
    #[error(
        "at `{place}`: this is held whole, in a slot or an exclusive resource; remove `exclusive: false`"
    )]
    NotShareable { place: String },
}
