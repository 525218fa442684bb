//! Jobs as processes on this machine.

mod hardware;
pub mod keeper;
mod runner;
mod spawn;

pub use hardware::{Grant, Hardware};
pub use runner::{DEFAULT_GRACE, Exit, Runner};
pub use spawn::{Attempt, Launch, Owner};
