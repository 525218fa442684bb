//! How much a difference from the baseline varies over a log, which tells a gain from luck.

use std::ops::Range;

use serde::Serialize;
use slotwise_core::Time;
use slotwise_formats::workload::Record;
use slotwise_sim::{Metrics, submission_at};

use crate::figures;
use crate::table::Table;

const STRETCHES: u32 = 10;
/// A difference is steady if tosses of a coin would be as one-sided less often than this.
const CHANCE_MAX: f64 = 0.05;

/// Times of submission, with about as many jobs in each.
pub(super) fn of(records: &[Record]) -> Vec<Range<Time>> {
    let cut = |number| submission_at(records, f64::from(number) / f64::from(STRETCHES));
    let mut cuts = Vec::from_iter((0..=STRETCHES).map(cut));
    cuts.dedup();
    cuts.windows(2).map(|pair| pair[0]..pair[1]).collect()
}

/// One figure of a set against the baseline's, stretch by stretch.
#[derive(Serialize)]
pub(super) struct Spread {
    better: u32,
    worse: u32,
    /// Of the set's figure to the baseline's, where that is not 0.
    lowest_ratio: Option<f64>,
    highest_ratio: Option<f64>,
    pub(super) verdict: Verdict,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Verdict {
    Gain,
    Loss,
    Same,
    MayBeLuck,
    /// A fallback has decided in part.
    PolicyFailed,
    BaselineFailed,
}

#[derive(Serialize)]
pub(super) struct Variation {
    pub(super) mean_wait: Spread,
    pub(super) mean_bounded_slowdown: Spread,
}

impl Variation {
    /// A `failure` takes the place of any other verdict.
    pub(super) fn of(set: &[Metrics], baseline: &[Metrics], failure: Option<Verdict>) -> Self {
        let spread = |figure: fn(&Metrics) -> f64| {
            let pairs = set.iter().map(figure).zip(baseline.iter().map(figure));
            let spread = Spread::of(&Vec::from_iter(pairs));
            Spread { verdict: failure.unwrap_or(spread.verdict), ..spread }
        };
        Self {
            mean_wait: spread(|metrics| metrics.mean_wait),
            mean_bounded_slowdown: spread(|metrics| metrics.mean_bounded_slowdown),
        }
    }
}

impl Spread {
    fn of(pairs: &[(f64, f64)]) -> Self {
        let count = |holds: fn(&f64, &f64) -> bool| {
            pairs.iter().filter(|(own, base)| holds(own, base)).count() as u32
        };
        let (better, worse) = (count(f64::lt), count(f64::gt));
        let ratios = || pairs.iter().filter(|(_, base)| *base > 0.0).map(|(own, base)| own / base);
        // One stretch can lose more than all the others gain.
        let total: f64 = pairs.iter().map(|(own, base)| own - base).sum();
        let verdict = match chance(better, worse) < CHANCE_MAX {
            _ if better + worse == 0 => Verdict::Same,
            true if better > worse && total < 0.0 => Verdict::Gain,
            true if worse > better && total > 0.0 => Verdict::Loss,
            _ => Verdict::MayBeLuck,
        };
        let (lowest_ratio, highest_ratio) = (ratios().reduce(f64::min), ratios().reduce(f64::max));
        Self { better, worse, lowest_ratio, highest_ratio, verdict }
    }

    /// The verdict, the counts and the range.
    pub(super) fn cells(&self) -> [String; 3] {
        let verdict = match self.verdict {
            Verdict::Gain => "steady gain",
            Verdict::Loss => "steady loss",
            Verdict::Same => "the same",
            Verdict::MayBeLuck => "may be luck",
            Verdict::PolicyFailed => return ["a policy failed", "", ""].map(String::from),
            Verdict::BaselineFailed => return ["the baseline failed", "", ""].map(String::from),
        };
        let range = self.lowest_ratio.zip(self.highest_ratio);
        let range = range
            .map(|(low, high)| format!("{} to {}", figures::change(low), figures::change(high)));
        [
            verdict.into(),
            format!("{} better, {} worse", self.better, self.worse),
            range.unwrap_or_default(),
        ]
    }
}

/// The two-sided sign test.
fn chance(better: u32, worse: u32) -> f64 {
    let tosses = f64::from(better + worse);
    let ways = (0..=better.min(worse)).map(f64::from).scan(1.0, |ways, heads| {
        Some(std::mem::replace(ways, *ways * (tosses - heads) / (heads + 1.0)))
    });
    2.0 * ways.sum::<f64>() / tosses.exp2()
}

pub(super) fn table<'a>(sets: impl Iterator<Item = (&'a str, &'a Variation)>) -> Table {
    let mut table = Table::new(["POLICIES", "MEAN WAIT", "", "", "SLOWDOWN", "", ""]);
    for (label, Variation { mean_wait, mean_bounded_slowdown }) in sets {
        let cells = mean_wait.cells().into_iter().chain(mean_bounded_slowdown.cells());
        table.row([label.into()].into_iter().chain(cells));
    }
    table
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nine_of_ten_are_steady_unless_the_tenth_outweighs_them() {
        assert_eq!([chance(9, 1), chance(2, 8)], [22.0 / 1024.0, 112.0 / 1024.0]);
        let verdict = |gains, last| {
            Spread::of(&[vec![(1.0, 2.0); gains], vec![(last, 2.0); 10 - gains]].concat()).verdict
        };
        assert!(verdict(9, 3.0) == Verdict::Gain);
        assert!(verdict(8, 3.0) == Verdict::MayBeLuck);
        assert!(verdict(9, 50.0) == Verdict::MayBeLuck);
        assert!(verdict(1, 3.0) == Verdict::Loss);
        assert!(verdict(0, 2.0) == Verdict::Same);
    }
}
