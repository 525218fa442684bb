//! The jobs that the engine would not start, and that are therefore not planned.

use std::sync::Arc;

use crate::{JobId, State};

/// What keeps an engine from starting a job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hindrance {
    /// Completes "job 7 ...".
    pub why: Arc<str>,
    /// Whether it lasts until somebody changes the job or the engine's rules.
    pub is_lasting: bool,
}

impl State {
    #[inline]
    pub(crate) fn hindrance(&self, job: JobId) -> Option<&Hindrance> {
        if self.hindrances.is_empty() { None } else { self.hindrances.get(&job) }
    }

    /// Whether the job must not be tried for now, because of how earlier tries went.
    #[inline]
    pub(crate) fn is_backing_off(&self, job: JobId) -> bool {
        self.hindrance(job).is_some() || self.retry_pauses.lasting(job, self.now).is_some()
    }
}
