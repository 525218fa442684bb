//! Why a log cannot be replayed.

use std::io;

use crate::document::reword;
use crate::text::excerpt;
use crate::workload::TooManyJobs;

impl From<io::Error> for TraceError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::FileTooLarge => Self::TooLarge(error),
            _ => Self::Unreadable(error),
        }
    }
}

fn describe_json(key: &str, error: &serde_json::Error) -> String {
    let message = error.to_string();
    let cause = reword(message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause));
    let mut place = Vec::new();
    if error.line() > 0 {
        place.push(format!("line {}, column {}", error.line(), error.column()));
    }
    if !matches!(key, "." | "?") {
        place.push(format!("at `{}`", excerpt(key, 80)));
    }
    if place.is_empty() { cause } else { format!("{}: {cause}", place.join(", ")) }
}

/// What is wrong with a log as a whole.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum TraceError {
    #[error(transparent)]
    TooManyJobs(#[from] TooManyJobs),
    #[error("{0}")]
    TooLarge(io::Error),
    #[error("cannot be read: {0}")]
    Unreadable(io::Error),
    #[error("{}", describe_json(key, cause))]
    Json { key: String, cause: serde_json::Error },
    #[error("line {number}: the limit is {limit} bytes in a line")]
    LineTooLong { number: u64, limit: usize },
    #[error("job {job}, in `after`: expected an id without quotes")]
    NameInAfter { job: u64 },
    #[error("has no profile that is a delay, so no job has a runtime")]
    NoDelays,
    #[error("line {line}: the header lacks {}; {fix}", missing.join(", "))]
    MissingColumns { line: u64, missing: Vec<&'static str>, fix: &'static str },
    #[error("line {line}: sacct has cut {name} short; {fix}")]
    CutColumn { line: u64, name: &'static str, fix: &'static str },
    #[error("has no header with JobID among its names, on a line that ends in LF or CRLF; {fix}")]
    NoHeader { fix: &'static str },
    #[error("is Slurm's JSON, which is not read; {fix}")]
    SlurmJson { fix: &'static str },
    #[error("has no jobs; {fix}")]
    NoJobs { fix: &'static str },
    #[error("has no usable job (skipped {reasons}); {fix}")]
    NoUsableJob { reasons: String, fix: &'static str },
}
