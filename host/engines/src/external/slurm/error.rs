//! Why a call of Slurm failed.

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("`{program}` cannot be run: {cause}")]
    CannotRun { program: &'static str, cause: io::Error },
    #[error("`{0}` is not run, since in mode `watch` slotwise only reads")]
    NoQuery(&'static str),
    /// The complaint is in Slurm's words.
    #[error("`{program}` failed: {complaint}")]
    Failed { program: &'static str, complaint: String },
    #[error(
        "it is version {0}; slotwise reads 22.05, and those from 23.11 on that have one of the data parsers v0.0.40 to v0.0.44"
    )]
    UnknownVersion(String),
    #[error("`{program} --json` is not what slotwise reads: {cause}")]
    UnknownJson { program: &'static str, cause: serde_json::Error },
    #[error("`squeue` printed a line that is not a job's: {0}")]
    OddLine(String),
    #[error("`sprio` printed a line that is not a job's: {0}")]
    OddFactors(String),
    #[error("`scontrol show {subject}` has no `{key}`")]
    MissingKey { subject: &'static str, key: &'static str },
    #[error("`scontrol show {subject}` has {key}={value}, which slotwise cannot read")]
    OddValue { subject: &'static str, key: &'static str, value: String },
    #[error("it has no nodes in a partition `{0}`; see `engine.partition`")]
    EmptyPartition(String),
    #[error("{path} cannot be read here: {cause}")]
    UnreadableLog { path: String, cause: io::Error },
    #[error("the job cannot be written out: {0}")]
    Unwritable(io::Error),
    #[error(transparent)]
    Unquotable(#[from] shlex::QuoteError),
}

impl Error {
    /// Slurm's words, if it has understood a command and turned it down.
    pub(super) fn objection(&self) -> Option<&str> {
        let Self::Failed { complaint, .. } = self else { return None };
        let is_passing =
            ["timed out", "temporarily", "Interrupted", "Unable to contact", "Zero Bytes"];
        (!is_passing.iter().any(|words| complaint.contains(words))).then_some(complaint)
    }

    pub(super) fn odd_line(line: &str) -> Self {
        Self::OddLine(slotwise_formats::text::excerpt(line, 100))
    }
}
