//! Why the daemon did not do what it was asked.

use std::fmt::Display;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use slotwise_controller::{Error, ErrorKind};
use slotwise_formats::text::excerpt;

use crate::wire::ErrorBody;

pub(crate) type Result<T> = std::result::Result<T, Problem>;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Problem {
    pub(crate) status: StatusCode,
    pub(crate) message: String,
}

impl Problem {
    pub(crate) fn new(status: StatusCode, message: impl Display) -> Self {
        Self { status, message: excerpt(&message.to_string(), 2000) }
    }

    /// The request is malformed.
    pub(crate) fn bad(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// The request is well formed, but cannot be granted as things stand.
    pub(crate) fn refused(message: impl Display) -> Self {
        Self::new(StatusCode::CONFLICT, message)
    }

    pub(crate) fn forbidden(message: impl Display) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }

    pub(crate) fn not_found(message: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub(crate) fn internal(message: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }

    pub(crate) fn stopping() -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "the daemon is stopping")
    }

    pub(crate) fn unwritten(cause: impl Display) -> Self {
        Self::new(
            StatusCode::INSUFFICIENT_STORAGE,
            format!("the daemon cannot write its state ({cause}); free some space on its disk"),
        )
    }
}

impl From<rusqlite::Error> for Problem {
    fn from(error: rusqlite::Error) -> Self {
        Self::internal(format_args!("the daemon cannot read its state: {error}"))
    }
}

/// Each kind of the controller's errors, and the status that stands for it.
const STATUSES: [(ErrorKind, StatusCode); 6] = [
    (ErrorKind::Invalid, StatusCode::BAD_REQUEST),
    (ErrorKind::Refused, StatusCode::CONFLICT),
    (ErrorKind::Forbidden, StatusCode::FORBIDDEN),
    (ErrorKind::NotFound, StatusCode::NOT_FOUND),
    (ErrorKind::PolicyFailed, StatusCode::SERVICE_UNAVAILABLE),
    (ErrorKind::Internal, StatusCode::INTERNAL_SERVER_ERROR),
];

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let found = STATUSES.iter().find(|(kind, _)| *kind == error.kind());
        Self::new(found.map_or(StatusCode::INTERNAL_SERVER_ERROR, |&(_, status)| status), error)
    }
}

impl From<Problem> for Error {
    fn from(Problem { status, message }: Problem) -> Self {
        let found = STATUSES.iter().find(|(_, its)| *its == status);
        Self::Host { kind: found.map_or(ErrorKind::Internal, |&(kind, _)| kind), message }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, Json(ErrorBody { error: self.message })).into_response()
    }
}
