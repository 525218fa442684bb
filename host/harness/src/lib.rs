//! Testing policies, for `slotwise test`, `slotwise plugin check` and your own `cargo test`.
//!
//! ```no_run
//! #[test]
//! fn the_scenarios_hold() {
//!     slotwise_harness::assert_scenarios("tests");
//! }
//!
//! #[test]
//! fn the_plugin_is_fit_to_deploy() {
//!     let report = slotwise_harness::Check::of("plugin.wasm").run().unwrap();
//!     assert!(report.is_fit(), "{:#?}", report.findings);
//! }
//! ```

mod check;
mod elastic;
mod expectations;
mod junit;
mod player;
mod replay;
mod suite;
mod usage;

pub use check::{Answers, Check, CheckError, Finding, Growth, Kind, LongRun, Progress, Report};
pub use junit::junit;
pub use player::PlayError;
pub use replay::{Played, replay};
pub use suite::{Case, Suite, Verdict, assert_scenarios};

/// Policies run on the caller's stack, and a test's thread has too little of it.
fn with_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new()
            .stack_size(slotwise_sandbox::THREAD_STACK_BYTES)
            .spawn_scoped(scope, work);
        thread
            .expect("a thread can be started")
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
