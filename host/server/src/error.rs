//! Why a daemon could not start, and the errors of other crates.

use std::fmt::Display;

/// An error of another crate, which is only ever printed.
pub(crate) type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why a daemon could not start.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct StartError(Failure);

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("{0}")]
    Plain(Cause),
    #[error("{place}: {cause}")]
    At { place: String, cause: Cause },
}

impl StartError {
    pub(crate) fn of(cause: impl Into<Cause>) -> Self {
        Self(Failure::Plain(cause.into()))
    }

    pub(crate) fn at<E: Into<Cause>>(place: impl Display) -> impl FnOnce(E) -> Self {
        move |cause| Self(Failure::At { place: place.to_string(), cause: cause.into() })
    }
}
