//! How long a job may run: a set of weighted runtimes rather than one figure.
//!
//! A job that either crashes at once or runs all day has a long mean, yet keeping it waiting is
//! costly. One figure cannot say both.

use std::cell::OnceCell;

use crate::history::History;

/// Bounded slowdown treats every shorter job as this many seconds long.
const BRIEF: f64 = 10.0;
/// A run's weight, as a share of the next newer one's.
const RECENCY: f64 = 0.85;
/// The most that a run counts for if it asked for another walltime, and for other units.
const OTHER_WALLTIME: f64 = 0.3;
const OTHER_UNITS: f64 = 0.25;
/// The weight of each guess that is made without evidence; the newest matching run has 1.
const GUESS: f64 = 0.04;

/// What is expected of the jobs of one user that ask for the same.
pub struct Forecast {
    /// The expected runtime, in seconds.
    pub mean: f64,
    /// The slowdown that each second of waiting is expected to add.
    pub urgency: f64,
    /// What running takes. Units count only by their cube root, since wide jobs that are always passed
    /// over must in the end be drained for.
    pub cost: f64,
    walltime: u32,
    units: u32,
    total_weight: f64,
    /// Kept only for the few jobs that try to pass others.
    runtimes: OnceCell<Vec<(f64, f64)>>,
}

impl Forecast {
    pub fn new(history: &History, walltime: u32, units: u32) -> Self {
        let (mut total_weight, mut mean, mut urgency) = (0.0, 0.0, 0.0);
        for (weight, runtime) in runtimes(history, walltime, units) {
            total_weight += weight;
            mean += weight * runtime;
            urgency += weight / runtime.max(BRIEF);
        }
        let (mean, urgency) = (mean / total_weight, urgency / total_weight);
        let cost = mean * f64::from(units.max(1)).cbrt();
        Self { mean, urgency, cost, walltime, units, total_weight, runtimes: OnceCell::new() }
    }

    /// By how many seconds the job is expected to outlast `gap`, counting no more than `at_most`.
    pub fn overrun(&self, history: &History, gap: f64, at_most: f64) -> f64 {
        let all = || runtimes(history, self.walltime, self.units).collect();
        let longer = self.runtimes.get_or_init(all).iter().filter(|&&(_, runtime)| runtime > gap);
        // `f64::min` looks out for NaN, which takes longer than all the rest.
        let bounded = |overrun: f64| if overrun < at_most { overrun } else { at_most };
        let overruns = longer.map(|(weight, runtime)| weight * bounded(runtime - gap));
        overruns.sum::<f64>() / self.total_weight
    }
}

/// Pairs of a weight and a runtime.
fn runtimes(history: &History, walltime: u32, units: u32) -> impl Iterator<Item = (f64, f64)> {
    let limit = f64::from(walltime.max(1));
    let brief = limit.min(BRIEF);
    // Any job may crash at once, use all its time, or end in between.
    let guesses = [brief, (brief * limit).sqrt(), limit].map(|runtime| (GUESS, runtime));
    let evidence = history.runs().iter().scan(1.0, move |recency, run| {
        let weight = *recency
            * likeness(run.walltime, walltime, OTHER_WALLTIME)
            * likeness(run.units, units, OTHER_UNITS);
        *recency *= RECENCY;
        Some((weight, f64::from(run.runtime).min(limit)))
    });
    guesses.into_iter().chain(evidence)
}

/// The very same request suggests the very same script, so it counts for more than a near one.
fn likeness(a: u32, b: u32, if_other: f64) -> f64 {
    if a == b { 1.0 } else { if_other * f64::from(a.min(b)) / f64::from(a.max(b)) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::Run;

    /// From walltimes and runtimes, oldest first.
    fn history(runs: &[(u32, u32)]) -> History {
        let mut history = History::default();
        for &(walltime, runtime) in runs {
            history.record(Run { walltime, units: 4, runtime });
        }
        history
    }

    #[test]
    fn without_history_a_shorter_walltime_is_more_urgent() {
        let [short, long] = [60, 3600].map(|walltime| Forecast::new(&history(&[]), walltime, 4));
        assert!(short.mean < long.mean && short.urgency > long.urgency);
    }

    #[test]
    fn like_and_recent_runs_count_for_most() {
        let mean = |runs| Forecast::new(&history(runs), 3600, 4).mean;
        assert!(mean(&[(3600, 60), (7200, 3000)]) < mean(&[(7200, 60), (3600, 3000)]));
        assert!(mean(&[(3600, 3000), (3600, 60)]) < mean(&[(3600, 60), (3600, 3000)]));
    }

    #[test]
    fn a_job_that_may_crash_is_urgent_although_its_mean_is_long() {
        let erratic = Forecast::new(&history(&[(9000, 5), (9000, 9000)]), 9000, 4);
        let steady = Forecast::new(&history(&[(9000, 3000), (9000, 3000)]), 9000, 4);
        assert!(erratic.mean > steady.mean && erratic.urgency > steady.urgency);
    }

    #[test]
    fn nothing_outlasts_its_walltime() {
        let history = history(&[(9000, 9000); 8]);
        let forecast = Forecast::new(&history, 600, 4);
        assert_eq!(forecast.overrun(&history, 600.0, 1e9), 0.0);
        assert!((forecast.overrun(&history, 0.0, 1e9) - forecast.mean).abs() < 1e-6);
        assert!(forecast.overrun(&history, 0.0, 50.0) <= 50.0);
    }

    #[test]
    fn extremes_give_numbers() {
        for extreme in [0, u32::MAX] {
            let forecast =
                Forecast::new(&history(&[(0, 0), (u32::MAX, u32::MAX)]), extreme, extreme);
            assert!((forecast.urgency / forecast.mean).is_normal());
        }
    }
}
