//! Why a text is not in its notation.

use crate::text::excerpt;

/// Text that does not follow its notation.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{text}` is not {what}: {problem}")]
pub struct SyntaxError {
    text: String,
    what: &'static str,
    problem: String,
}

impl SyntaxError {
    pub(super) fn new(text: &str, what: &'static str, problem: impl Into<String>) -> Self {
        Self { text: excerpt(text, 80), what, problem: problem.into() }
    }
}
