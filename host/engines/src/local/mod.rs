//! Jobs as processes on this machine.

mod checkpoint;
mod child;
mod hardware;
pub mod keeper;
mod launch;
mod rebind;
mod runner;
mod spawn;

pub use checkpoint::{BadSignal, Checkpoint, CheckpointSignal};
pub use hardware::{Grant, Hardware};
pub use launch::{Env, EnvSource, Invocation, Launch, Program};
pub use runner::{DEFAULT_GRACE, Finish, Runner};
