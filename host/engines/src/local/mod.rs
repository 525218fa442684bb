//! Jobs as processes on this machine.

mod checkpoint;
mod hardware;
pub mod keeper;
mod rebind;
mod runner;
mod spawn;

pub use checkpoint::{BadSignal, Checkpoint, CheckpointSignal};
pub use hardware::{Grant, Hardware};
pub use runner::{DEFAULT_GRACE, Runner};
pub use spawn::Launch;
