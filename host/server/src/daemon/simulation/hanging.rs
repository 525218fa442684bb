//! A policy that hangs on poison. A real hang would let the machine's clock decide an episode, so
//! this one only reports what the sandbox would.

use std::sync::Arc;

use slotwise_core::{Answer, Cause, Failure, JobSummary, Notes, Order, Policy, State};

use super::menu::POISON;

pub(super) struct Hanging {
    name: Arc<str>,
    hangs: u32,
}

impl Hanging {
    pub(super) fn new() -> Self {
        Self { name: "hanging".into(), hangs: 0 }
    }
}

impl Policy for Hanging {
    fn name(&self) -> &Arc<str> {
        &self.name
    }

    fn discard(&mut self) {}
}

impl Order for Hanging {
    fn score(&mut self, _: &Arc<State>, jobs: &[JobSummary]) -> Answer<Vec<f64>> {
        if jobs.iter().all(|job| job.priority != POISON) {
            return Ok((vec![0.0; jobs.len()], Notes::default()));
        }
        self.hangs += 1;
        // Somebody loses patience with every seventh.
        let cause = if self.hangs % 7 == 3 { Cause::Interrupted } else { Cause::Timeout };
        Err(Failure::new(cause, "hangs"))
    }
}
