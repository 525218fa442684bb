//! One cycle as OAR's external scheduler: from its database to a state, and a plan back into it.

mod conf;
mod constraints;
mod database;
mod error;
mod hierarchy;
mod jobs;
mod quotas;
mod situation;

pub use conf::Conf;
pub use database::{Database, Prediction};
pub use error::Error;
pub use situation::{Situation, Verdict};
