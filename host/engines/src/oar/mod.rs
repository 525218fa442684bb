//! One cycle as OAR's external scheduler: from its database to a state, and a plan back into it.

mod conf;
mod constraints;
mod database;
mod hierarchy;
mod jobs;
mod quotas;
mod situation;

pub use conf::Conf;
pub use database::{Database, Prediction};
pub use situation::{Situation, Verdict};

/// Why a cycle could not be run, with the place and the fix.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl From<postgres::Error> for Error {
    fn from(error: postgres::Error) -> Self {
        Self(format!("OAR's database: {}", cause(&error)))
    }
}

/// The server's own words, or else the system's.
fn cause(error: &postgres::Error) -> String {
    let source = || std::error::Error::source(error).map(|source| format!("{error}: {source}"));
    let said = error.as_db_error().map(|error| error.message().to_owned());
    slotwise_formats::text::excerpt(&said.or_else(source).unwrap_or_else(|| error.to_string()), 300)
}
