//! Why a call of Slurm failed.

use std::io;

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("`{program}` cannot be run: {cause}")]
    CannotRun { program: &'static str, cause: io::Error },
    /// The complaint is in Slurm's words.
    #[error("`{program}` failed: {complaint}")]
    Failed { program: &'static str, complaint: String },
    #[error("`{program} --json` is not that of Slurm 22.05: {cause}")]
    UnknownListing { program: &'static str, cause: serde_json::Error },
    #[error("it has no nodes in a partition `{0}`; see `engine.partition`")]
    EmptyPartition(String),
    #[error("the job cannot be written out: {0}")]
    Unwritable(io::Error),
    #[error(transparent)]
    Unquotable(#[from] shlex::QuoteError),
}
