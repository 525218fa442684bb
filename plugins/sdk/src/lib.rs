//! Write slotwise policies in Rust.
//!
//! A plugin is one struct. Its fields are its settings, it implements one trait for each hook that
//! it decides, and [`plugin!`] exports it:
//!
//! ```
//! use serde::{Deserialize, Serialize};
//! use slotwise_sdk::{Job, Order, Result, plugin};
//!
//! /// Short jobs first, but every hour of waiting counts for some seconds of walltime.
//! #[derive(Default, Deserialize, Serialize)]
//! struct Ageing {
//!     seconds_per_hour: f64,
//! }
//!
//! impl Order for Ageing {
//!     fn score(&mut self, jobs: &[Job]) -> Result<Vec<f64>> {
//!         let now = slotwise_sdk::cluster::now();
//!         let hours = |job: &Job| (now - job.submitted) as f64 / 3600.0;
//!         Ok(jobs.iter().map(|job| hours(job) * self.seconds_per_hour - f64::from(job.walltime)).collect())
//!     }
//! }
//!
//! plugin!(Ageing: order);
//! ```
//!
//! The struct lives from call to call, but the host may replace it at any time. Fields marked
//! `#[serde(skip)]` therefore serve as caches, and as nothing more.

mod admission;
#[doc(hidden)]
pub mod bindings;
#[doc(hidden)]
pub mod export;
mod node_sizes;
mod shortcuts;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;

pub use admission::{
    Admission, After, Alternative, Amendment, BatchScript, Most, Submission, Update,
};
pub use bindings::observe::exports::slotwise::policy::observe::Observation;
pub use node_sizes::NodeSizes;
pub use shortcuts::{Shortcut, all_jobs, bookable_jobs, ready_offers};

pub use bindings::base::slotwise::policy::board::Offer;
pub use bindings::base::slotwise::policy::types::{Job, JobId, Outcome, Span, Symbol, Time};
#[cfg(target_arch = "wasm32")]
pub use bindings::base::slotwise::policy::{board, cluster, notes, vacancy};
pub use bindings::defer::exports::slotwise::policy::defer::{Delay, Verdict as Deferral};
pub use bindings::depend::exports::slotwise::policy::depend::{Edge, Progress, Verdict};
pub use bindings::select::exports::slotwise::policy::select::Candidate;
pub use bindings::share::exports::slotwise::policy::share::{
    Decision, ElasticJob, Grant, Phase, Process, Room,
};
#[cfg(not(target_arch = "wasm32"))]
#[doc(inline)]
pub use testing::{board, cluster, notes, vacancy};

/// An error fails the call: the host undoes it, reports the error and runs the hook's fallback.
pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Sorts the queue.
pub trait Order {
    /// One score for each job. The highest goes first, and ties keep the order of submission.
    fn score(&mut self, jobs: &[Job]) -> Result<Vec<f64>>;
}

/// Decides when jobs run.
pub trait Place {
    /// Books any of the jobs, which come sorted, on the [`board`]. Those booked for now start.
    fn plan(&mut self, jobs: &[Job]) -> Result;
}

/// Decides where a job runs, once its time is known.
pub trait Select {
    /// One score for each candidate. The host fills the request from the highest down.
    /// [`vacancy`] says what is free inside the candidates, and takes a choice within them.
    fn rank(&mut self, job: &Job, candidates: &[Candidate]) -> Result<Vec<f64>>;
}

/// Decides whether dependencies are met.
pub trait Depend {
    /// The verdict on one edge. It stands until the upstream job moves on, a fact changes, or a
    /// time comes that was given to `notes::wake`.
    fn judge(&mut self, edge: &Edge) -> Result<Verdict>;
}

/// Holds jobs back until a time or a condition.
pub trait Defer {
    /// One verdict for each job, which holds for this cycle. If this fails, the jobs wait.
    fn defer(&mut self, jobs: &[Job]) -> Result<Vec<Deferral>>;
}

/// Accepts, amends or refuses jobs as they are submitted.
pub trait Admit {
    /// A refusal is an answer. An error is a fault, and lets nothing in either.
    fn review(&mut self, submission: &Submission) -> Result<Admission>;
}

/// Learns from jobs that have ended. What must last goes into [`notes`].
pub trait Observe {
    /// Hears of each run once, at the start of the next cycle.
    fn ended(&mut self, observations: &[Observation]) -> Result;
}

/// Ranks the running jobs that could be evicted.
pub trait Preempt {
    /// One score for each candidate. The highest goes first, and ties go by falling id.
    fn rank_victims(&mut self, needy: Option<&Job>, candidates: &[Job]) -> Result<Vec<f64>>;
}

/// Divides among the elastic jobs what the other jobs leave.
pub trait Share {
    /// One decision for each job. `open` are the units that are free, or that processes hold.
    fn apportion(&mut self, jobs: &[ElasticJob], open: &[Span]) -> Result<Vec<Decision>>;
}
