//! The queues that are not planned until someone resumes them.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::Symbol;

/// Each paused queue, with the cause.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct PausedQueues(BTreeMap<Symbol, Arc<str>>);

impl PausedQueues {
    pub(crate) fn contains(&self, queue: Symbol) -> bool {
        self.0.contains_key(&queue)
    }

    #[inline]
    pub(crate) fn cause(&self, queue: Symbol) -> Option<&Arc<str>> {
        self.0.get(&queue)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (Symbol, &str)> {
        self.0.iter().map(|(&queue, cause)| (queue, &**cause))
    }

    /// A queue that is paused already gets the new cause.
    pub(crate) fn pause(&mut self, queue: Symbol, cause: Arc<str>) {
        self.0.insert(queue, cause);
    }

    pub(crate) fn resume(&mut self, queue: Symbol) {
        self.0.remove(&queue);
    }
}
