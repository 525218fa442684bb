//! Which of a job's values its owner gave, so that an `admit` policy can tell them from defaults.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A key of a submission that an `admit` policy may amend.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "the manual is the reference")]
pub enum Key {
    Name,
    Project,
    Queue,
    Priority,
    Request,
    Walltime,
    Labels,
    Types,
    Retries,
    Hold,
    Begin,
}

/// The keys that were given.
pub type Given = BTreeSet<Key>;

/// Those of the keys that are marked as given.
pub fn given(keys: impl IntoIterator<Item = (Key, bool)>) -> impl Iterator<Item = Key> {
    keys.into_iter().filter_map(|(key, is_given)| is_given.then_some(key))
}
