//! Where the waiting jobs stand in an engine that has a scheduler of its own.

use std::collections::HashMap;
use std::sync::Arc;

use slotwise_core::Time;

/// What the engine's scheduler says of one job, or of the tasks of an array that share a record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Standing {
    /// Zero if it is held.
    pub priority: u32,
    /// The engine takes the jobs with a lower one first. No two records have the same.
    pub turn: usize,
    /// In the engine's words.
    pub reason: Arc<str>,
    /// When the engine expects to start it, or its first task, if it has worked that out.
    pub expected_start: Option<Time>,
}

/// The standing of each waiting job.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Standings(HashMap<String, Standing>);

impl Standings {
    /// Of the job that the engine knows by this id, such as `7` or `7_2`.
    pub fn of(&self, id: &str) -> Option<&Standing> {
        self.0.get(id).or_else(|| self.0.get(id.split_once('_')?.0))
    }
}

impl FromIterator<(String, Standing)> for Standings {
    fn from_iter<I: IntoIterator<Item = (String, Standing)>>(by_id: I) -> Self {
        Self(by_id.into_iter().collect())
    }
}
