//! The ends of runs, as every engine here reports them.

use slotwise_controller::{Attempt, Exit};
use slotwise_core::{Ending, Outcome};

/// What a shell reports for a command that it cannot run.
pub(crate) const CANNOT_RUN: i32 = 127;

/// A run that ends now.
pub fn exit_now(
    attempt: Attempt,
    outcome: Outcome,
    exit_code: Option<i32>,
    problem: Option<String>,
) -> Exit {
    let mut exit = Exit::new(attempt, Ending { outcome, exit_code }, crate::now());
    exit.problem = problem;
    exit
}
