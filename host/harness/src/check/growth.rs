//! How the cost of one call follows the length of the queue.

use slotwise_core::Hook;
use slotwise_formats::scenario::Scenario;

use super::{Finding, Growth, Kind, generate};

/// The queues on which cost is measured. Each is four times the one before.
const QUEUE_LENGTHS: [u64; 3] = [100, 400, 1600];

/// Sorting grows with a power of about 1.15, and comparing all pairs with one of 2.
const EXPONENT_MAX: f64 = 1.5;

/// A scenario for each length of the queue, unless the hook is not given the queue.
pub(super) fn loads(hook: Hook, seed: u64) -> Option<[Scenario; 3]> {
    let load = match hook {
        Hook::Admit | Hook::Observe => return None,
        Hook::Share => generate::busy_farm,
        Hook::Preempt => generate::crowd,
        _ => generate::long_queue,
    };
    Some(QUEUE_LENGTHS.map(|jobs| load(seed, jobs)))
}

impl Growth {
    /// Differences drop a fixed cost, which would hide growth; the plain ratio keeps noise in a cost
    /// that hardly grows from looking like it.
    pub(super) fn of(fuel: [u64; 3]) -> Self {
        let [short, medium, long] = fuel.map(|fuel| fuel as f64);
        let (marginal, plain) =
            ((long - medium).max(1.0) / (medium - short).max(1.0), long.max(1.0) / medium.max(1.0));
        Self {
            fuel: QUEUE_LENGTHS.into_iter().zip(fuel).collect(),
            exponent: marginal.min(plain * plain).log(4.0).max(0.0),
        }
    }

    pub(super) fn finding(&self, hook: Hook, scenario: Scenario) -> Option<Finding> {
        let message = format!(
            "the cost of `{hook}` grows with the queue to the power {:.1}, so a deep queue will time out; look for a loop over jobs inside another",
            self.exponent
        );
        (self.exponent > EXPONENT_MAX).then(|| Finding::new(Kind::Growth, message, scenario))
    }
}
