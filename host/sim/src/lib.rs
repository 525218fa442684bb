//! Replays a workload through the real core and real policies, on a virtual clock.

mod machine;
mod metrics;
mod replay;

pub use machine::Machine;
pub use metrics::Metrics;
pub use replay::{FaultCount, Replay, Run, Stalled};
