//! Replays a workload through the real core and real policies, on a virtual clock.

mod audit;
mod jobs_csv;
mod machine;
mod metrics;
mod recorded;
mod replay;
mod requests;
mod setup;
mod ties;

pub use audit::{LogAuditor, Person};
pub use jobs_csv::write_jobs_csv;
pub use machine::{Machine, MachineError};
pub use metrics::{Metrics, submission_at};
pub use recorded::Recorded;
pub use replay::{FaultCount, Replay, Run, Stalled};
pub use setup::{ReplaySetup, Site};
