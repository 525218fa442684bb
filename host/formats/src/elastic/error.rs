//! Why an elastic job is refused.

use slotwise_core::{Elastic, JobId};

use crate::text::excerpt;

/// What is wrong with the `elastic` table of a job.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum ElasticError {
    #[error(
        "an elastic job needs the most processes that it may have, from 1 to {}",
        Elastic::PROCESSES_MAX
    )]
    BadMax,
    #[error("is elastic, so it has no `array` or `groups`")]
    WithTasks,
    #[error("is elastic, so it needs the `request` of one process")]
    NoProcessRequest,
    #[error("is elastic, so it has no `walltime`; drop that")]
    WithWalltime,
    #[error("is elastic, so list what runs in its `processes`")]
    WithUnits,
    #[error("has more `processes` than its `max`")]
    TooManyProcesses,
    #[error("needs `work` of at most a million items, of a second or more")]
    BadWork,
    #[error("is elastic, so it needs a `request`")]
    NoRequest,
    #[error(
        "process {id} cannot be `{}`; one with `units` runs, and any other waits, is held or has ended",
        excerpt(name, 40)
    )]
    BadProcessState { id: JobId, name: String },
}
