//! Why a configuration cannot become the active one.

use std::io;
use std::path::PathBuf;

use slotwise_sandbox::LoadError;

use crate::error::Cause;
use crate::problem::Problem;

#[derive(Debug, thiserror::Error)]
pub(crate) enum SwapError {
    #[error("{}: is empty; for all the defaults, put a comment in it", .0.display())]
    EmptyFile(PathBuf),
    #[error("{}: {cause}", file.display())]
    InFile { file: PathBuf, cause: Cause },
    #[error("{0}")]
    Invalid(Cause),
    #[error("{0}")]
    Load(Box<LoadError>),
    #[error("{} cannot be written: {cause}", file.display())]
    Unwritable { file: PathBuf, cause: io::Error },
    #[error("`tcp` and `engine` change only with a restart of the daemon")]
    NeedsRestart,
    #[error("another engine cannot take over live jobs; let them end, or use another state folder")]
    LiveJobs,
    #[error("in a trial on {on}, the {hook} policy `{policy}` {message}")]
    Trial { on: &'static str, hook: String, policy: String, message: String },
    #[error("the candidate was dropped, since a rollback came before it was ready")]
    Cancelled,
    /// The daemon is stopping, or cannot write its state.
    #[error(transparent)]
    Daemon(#[from] Problem),
}

impl SwapError {
    pub(super) fn invalid(cause: impl Into<Cause>) -> Self {
        Self::Invalid(cause.into())
    }
}

impl From<LoadError> for SwapError {
    fn from(error: LoadError) -> Self {
        Self::Load(Box::new(error))
    }
}
