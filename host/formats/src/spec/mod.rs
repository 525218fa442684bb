//! The one specification of a job. HTTP bodies, files and stored rows are converted to it.

mod error;
mod fields;
mod parts;

pub use error::SpecError;
pub use fields::{Adopted, Spec, Written};
pub use parts::Part;
