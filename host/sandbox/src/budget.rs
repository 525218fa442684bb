//! How much time one policy has in one cycle.

use std::time::Duration;

use slotwise_core::Purpose;
use slotwise_formats::policy::Limits;

use crate::meter::Allowance;

/// Probes, and calls after a timeout, may take this many times `limits.time` in a cycle.
const OVERTIME_FACTOR: u32 = 3;
/// A probe that may hang gets this part of `limits.time`, but enough for a busy machine.
const BRIEF_PARTS: u32 = 8;
const BRIEF_MIN: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Default)]
pub(crate) struct Budget {
    /// The items of the calls so far, and those of the largest.
    given: usize,
    largest: usize,
    spent: Duration,
    /// Whether a call has run out of time. What later ones spend is overtime.
    is_renewed: bool,
    overtime: Duration,
}

impl Budget {
    /// The allowance of a call about `items` things. Asking again and again about the same jobs earns
    /// no more than the `live` ones are worth.
    pub(crate) fn allow(
        &mut self,
        limits: &Limits,
        purpose: Purpose,
        (items, live): (usize, usize),
    ) -> Allowance {
        let time = limits.time.0;
        let (base, items) = match purpose {
            Purpose::Probe => (time, items),
            Purpose::BriefProbe => ((time / BRIEF_PARTS).max(BRIEF_MIN).min(time), items),
            Purpose::Decision => {
                self.largest = self.largest.max(items);
                self.given = (self.given + items).min(live.max(self.largest));
                let is_spent = self.is_renewed
                    && self.overtime > self.most_overtime(limits).saturating_add(time);
                (if is_spent { Duration::ZERO } else { time }, self.given)
            }
        };
        let spent = if purpose == Purpose::Decision { self.spent } else { Duration::ZERO };
        Allowance::of(base.saturating_add(per_job(limits, items))).less(spent)
    }

    pub(crate) fn spend(&mut self, purpose: Purpose, time: Duration) {
        if purpose == Purpose::Decision {
            self.spent += time;
        }
        if purpose != Purpose::Decision || self.is_renewed {
            self.overtime += time;
        }
    }

    /// After a timeout the other jobs and queues start afresh, or they would fail for its sake.
    pub(crate) fn renew(&mut self) {
        (self.given, self.spent, self.is_renewed) = (0, Duration::ZERO, true);
    }

    pub(crate) fn has_time_to_probe(&self, limits: &Limits) -> bool {
        self.overtime < self.most_overtime(limits)
    }

    fn most_overtime(&self, limits: &Limits) -> Duration {
        limits.time.0.saturating_mul(OVERTIME_FACTOR).saturating_add(per_job(limits, self.largest))
    }
}

fn per_job(limits: &Limits, items: usize) -> Duration {
    limits.time_per_job.0.saturating_mul(u32::try_from(items).unwrap_or(u32::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn millis(allowance: Allowance) -> u128 {
        allowance.left().as_millis()
    }

    #[test]
    fn only_the_jobs_of_a_call_earn_time() {
        let (limits, mut budget) = (Limits::default(), Budget::default());
        assert_eq!(millis(budget.allow(&limits, Purpose::Decision, (1, 30_000))), 2001);
        budget.spend(Purpose::Decision, Duration::from_millis(500));
        assert_eq!(millis(budget.allow(&limits, Purpose::Decision, (99, 30_000))), 1600);
        assert_eq!(millis(budget.allow(&limits, Purpose::BriefProbe, (10, 30_000))), 260);
    }

    #[test]
    fn asking_again_earns_no_more_than_the_live_jobs_do() {
        let (limits, mut budget) = (Limits::default(), Budget::default());
        let last = (0..1000).map(|_| budget.allow(&limits, Purpose::Decision, (1, 5))).last();
        assert_eq!(last.map(millis), Some(2005));
    }

    #[test]
    fn a_policy_that_hangs_in_many_queues_has_a_bounded_cost() {
        let (limits, mut budget, mut total) = (Limits::default(), Budget::default(), 0);
        for _ in 0..300 {
            let allowance = budget.allow(&limits, Purpose::Decision, (1, 300));
            total += millis(allowance);
            budget.spend(Purpose::Decision, allowance.left());
            budget.renew();
        }
        assert_eq!(total, 5 * 2000 + 300);
    }
}
