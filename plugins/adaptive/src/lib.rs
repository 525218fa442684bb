//! Learns how long jobs really run, and lets the short ones through. `docs/adaptive.md` has the rule.
//!
//! [`history`] and [`waits`] are what is learnt, and [`store`] keeps them. [`forecast`] turns that into a job's
//! likely runtimes, and [`outlook`] into its rank. [`backfill`] decides who starts, within what [`guard`] allows.

mod backfill;
mod forecast;
mod guard;
mod history;
mod outlook;
mod store;
mod users;
mod waits;

use serde::{Deserialize, Serialize};
use slotwise_sdk::{Job, Observation, Observe, Order, Outcome, Place, Result, cluster, plugin};

use history::Run;
use outlook::Outlook;
use users::Users;

#[derive(Deserialize, Serialize)]
struct Adaptive {
    /// After how many of the site's typical runtimes a waiting job is overdue, on a busy site.
    patience: Factor,
    /// How much a job's claim grows with each typical runtime that it waits.
    ageing: Factor,
    /// How many waiting jobs are considered before another may pass them.
    depth: u8,
    #[serde(skip)]
    users: Users,
}

impl Default for Adaptive {
    fn default() -> Self {
        Self { patience: Factor(2.0), ageing: Factor(4.0), depth: 16, users: Users::default() }
    }
}

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(try_from = "f64")]
struct Factor(f64);

impl TryFrom<f64> for Factor {
    type Error = String;

    fn try_from(value: f64) -> std::result::Result<Self, String> {
        if (0.0..=1e6).contains(&value) {
            Ok(Self(value))
        } else {
            Err(format!("expected a factor from 0 to 1000000, not {value}"))
        }
    }
}

impl Order for Adaptive {
    fn score(&mut self, jobs: &[Job]) -> Result<Vec<f64>> {
        if jobs.is_empty() {
            return Ok(Vec::new());
        }
        let mut outlook = Outlook::new(self, jobs);
        // Overdue jobs tie, which leaves them in order of submission.
        let score = |job| if outlook.is_overdue(job) { f64::MAX } else { outlook.rank(job) };
        Ok(jobs.iter().map(score).collect())
    }
}

impl Place for Adaptive {
    fn plan(&mut self, jobs: &[Job]) -> Result {
        if !jobs.is_empty() {
            let depth = self.depth.max(1).into();
            backfill::plan(jobs, Outlook::new(self, jobs), depth);
        }
        Ok(())
    }
}

impl Observe for Adaptive {
    fn ended(&mut self, observations: &[Observation]) -> Result {
        let mut ledger = store::Ledger::open();
        for &Observation { ref job, started, ended, outcome } in observations {
            // A crash or a cancellation says something about the user's next job. These do not.
            if matches!(outcome, Outcome::Preempted | Outcome::Lost) {
                continue;
            }
            let runtime = (ended - started).clamp(0, job.walltime.into()) as u32;
            let run = Run { walltime: job.walltime, units: job.units, runtime };
            let wait = (started - job.submitted).clamp(0, u32::MAX.into()) as f64;
            ledger.record(job.user, run, wait, cluster::total_units());
        }
        ledger.close();
        Ok(())
    }
}

plugin!(Adaptive: order, place, observe; SkipWhenFull);
