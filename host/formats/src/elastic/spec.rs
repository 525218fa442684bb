//! What a submission says of an elastic job.

use slotwise_core::{Elastic, JobId};

use super::error::ElasticError;

/// What makes a job elastic. Its request is then that of one process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ElasticSpec {
    /// The most processes that it may have.
    pub max: u32,
    /// How many work items a process has in hand at once, if not one.
    pub threads: Option<u32>,
    /// How many work items there are, until it reports otherwise.
    pub items: Option<u64>,
}

impl ElasticSpec {
    pub(crate) fn of(self, job: JobId) -> Elastic {
        Elastic { job, threads: self.threads.unwrap_or(1), items: self.items }
    }
}

/// Fails unless an elastic job may have this many processes.
pub fn check_max(max: u32) -> Result<(), ElasticError> {
    match (1..=Elastic::PROCESSES_MAX).contains(&max) {
        true => Ok(()),
        false => Err(ElasticError::BadMax),
    }
}
