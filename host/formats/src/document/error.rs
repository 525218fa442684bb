//! Why a text is not the document that it should be.

use crate::text::excerpt;

/// Where in a text a mistake is.
#[derive(Debug)]
pub struct Position {
    /// From 1.
    pub line: usize,
    /// From 1, if the parser tells.
    pub column: Option<usize>,
}

impl std::fmt::Display for Position {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "line {}", self.line)?;
        match self.column {
            Some(column) => write!(f, ", column {column}"),
            None => Ok(()),
        }
    }
}

/// A mistake in a TOML, JSON or YAML text. A `cause` is in the words of the parser.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum ParseError {
    #[error("{position}: {cause}")]
    AtPosition { position: Position, cause: String },
    #[error("{position}, at `{}`: {cause}", excerpt(key, 80))]
    AtPositionAndKey { position: Position, key: String, cause: String },
    #[error("{cause}")]
    Unplaced { cause: String },
    #[error("{0}; a JSON file's name must end in .json")]
    JsonAsToml(Box<Self>),
    #[error("at `{}`: {cause}", excerpt(key, 200))]
    AtKey { key: String, cause: String },
    #[error(
        "is too large; with its aliases spelled out, YAML has at most 250000 values and 64 MiB of text, nested 64 deep; shorten it ({details})"
    )]
    YamlTooLarge { details: String },
    #[error("is not YAML or JSON: {details}")]
    NotYaml { details: String },
}
