//! Why a session with the API server ended.

use std::path::PathBuf;

use kube::config::{InferConfigError, KubeconfigError};
use kube::runtime::watcher;
use slotwise_formats::text::excerpt;

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("{}: {}", path.display(), innermost(&**cause))]
    Kubeconfig { path: PathBuf, cause: Box<KubeconfigError> },
    #[error("{}; set `engine.kubeconfig`", innermost(&**.0))]
    NoKubeconfig(Box<InferConfigError>),
    #[error("{}", innermost(&**.0))]
    Client(Box<kube::Error>),
    #[error("{}", innermost(&**.0))]
    Watch(Box<watcher::Error>),
    #[error("the watch has ended")]
    WatchEnded,
    #[error("listing has timed out")]
    ListingTimedOut,
    #[error("a call has timed out")]
    CallTimedOut,
    #[error("{0}")]
    Election(String),
    #[error("the Lease was not renewed in time")]
    Lapsed,
    #[error(transparent)]
    Task(#[from] tokio::task::JoinError),
}

/// The innermost cause, which is the one that says what to do.
pub(super) fn innermost(error: &(dyn std::error::Error + 'static)) -> String {
    let innermost = std::iter::successors(Some(error), |error| error.source()).last();
    excerpt(&innermost.unwrap_or(error).to_string(), 400)
}
