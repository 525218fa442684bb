//! Why a cycle could not be run, or one job not be planned.

use std::path::PathBuf;
use std::sync::Arc;

use slotwise_core::{JobId, Refusal};
use slotwise_formats::syntax::SyntaxError;
use slotwise_formats::text::excerpt;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why a cycle could not be run, with the place and the fix.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum Error {
    #[error("{}: cannot be read: {cause}; run this as the user oar", path.display())]
    UnreadableConf { path: PathBuf, cause: Cause },
    #[error("{}: {key}: is not set", path.display())]
    MissingSetting { path: PathBuf, key: String },
    #[error("{}: {key}: `{}` is not a whole number", path.display(), excerpt(text, 40))]
    NotANumber { path: PathBuf, key: String, text: String },
    #[error("{}: DB_TYPE: only PostgreSQL is supported; it is written `Pg`", path.display())]
    NotPostgres { path: PathBuf },
    #[error("OAR's database: {}", describe(.0))]
    Database(postgres::Error),
    #[error("OAR has no queue `{}`; `oarnotify -l` lists them", .0.escape_debug())]
    UnknownQueue(String),
    #[error("a resource: {0}")]
    UnreadableResource(serde_json::Error),
    #[error("a resource that every job must have is suspected")]
    SuspectedResource,
    #[error("OAR's resources: {0}")]
    Resources(Cause),
    #[error("{0}")]
    Quotas(Cause),
    #[error(transparent)]
    Core(#[from] Refusal),
    #[error("job {0} was refused, though OAR does not have it")]
    UnknownJob(JobId),
}

// With `#[from]` it would also be the source, and be printed twice.
impl From<postgres::Error> for Error {
    fn from(error: postgres::Error) -> Self {
        Self::Database(error)
    }
}

/// Why a waiting job gets no prediction. Each message completes "the job ...".
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Unplannable {
    #[error("has a constraint that fails: {}", describe(.0))]
    FailedConstraint(Arc<postgres::Error>),
    #[error("was not looked at, since its user's constraints take too long")]
    SlowConstraints,
    #[error("has a bad `{name}`: {cause}")]
    BadDate { name: &'static str, cause: SyntaxError },
    #[error("needs tokens, which slotwise does not support; use another queue")]
    NeedsTokens,
    #[error("is postponed")]
    Postponed,
    #[error("is past its `{0}`, and will never run; delete it")]
    Expired(&'static str),
    #[error("depends on job {0}, which did not exit with 0, so it will never run; delete it")]
    FailedUpstream(i64),
    #[error("counts `{}`, which is not a level that nests with the others", excerpt(.0, 40))]
    UnknownLevel(String),
    #[error("asks for {count} of `{level}`")]
    BadCount { count: i32, level: String },
    #[error("asks for nothing")]
    EmptyRequest,
    #[error("would not end by its `deadline`")]
    MissesDeadline,
    #[error("could start only after the last date that OAR can store")]
    StartsTooLate,
    #[error("waits for itself")]
    Loop,
    /// The problem is in the core's words.
    #[error("{0}")]
    Malformed(String),
}

/// The server's own words, or else the system's.
fn describe(error: &postgres::Error) -> String {
    let source = || std::error::Error::source(error).map(|source| format!("{error}: {source}"));
    let said = error.as_db_error().map(|error| error.message().to_owned());
    excerpt(&said.or_else(source).unwrap_or_else(|| error.to_string()), 300)
}
