//! Jobs as processes on this machine.

mod hardware;
mod runner;
mod spawn;

pub use hardware::{Grant, Hardware};
pub use runner::{DEFAULT_GRACE, Exit, Runner};
pub use spawn::Launch;
