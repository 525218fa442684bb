//! The life cycle of jobs.
//!
//! A [`Controller`] takes submissions, actions and exits, runs the core's cycles, and gives back
//! [`Change`]s. It has no clock, thread, file or socket. Whoever drives it says what time it is,
//! keeps the changes or drops them, and has an [`Executor`] carry them out. The daemon and
//! `slotwise run` drive it in real time, and a [`Simulation`] does so on a virtual clock.

mod accounts;
mod actions;
mod admit;
mod audit;
mod change;
mod controller;
mod error;
mod executor;
mod exits;
mod flaws;
mod host;
mod join;
mod record;
mod refilter;
mod registry;
mod reviews;
mod run;
mod runs;
mod selection;
mod simulation;
mod snapshot;
mod starts;
mod submit;
mod turns;
mod update;

pub use accounts::AccountError;
pub use actions::{Acted, Action};
pub use audit::Auditor;
pub use change::{Change, Pause};
pub use controller::{Controller, Site};
pub use error::{Error, ErrorKind};
pub use executor::{Executor, Start};
pub use host::Host;
pub use record::{Admitted, JobRecord};
pub use reviews::Reviews;
pub use run::{Attempt, Exit, Owner};
pub use selection::{Selected, Selection, Whose};
pub use simulation::{Lookahead, Simulation, Workload};
pub use snapshot::Snapshot;
pub use submit::{Batch, Prepared, Submission};
pub use update::{PreparedUpdate, Revision, Terms};

/// By how many seconds two readings of one instant may differ before the clock is taken to have
/// been set.
pub const CLOCK_TOLERANCE: slotwise_core::Time = 2;
