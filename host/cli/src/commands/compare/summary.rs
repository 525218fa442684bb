//! The figures of a comparison as text, for the terminal and the report alike.

use slotwise_formats::syntax::format_seconds;
use slotwise_sim::Metrics;

use super::race::Outcome;
use crate::table::Table;

/// One column of figures.
pub(super) struct Measure {
    /// For the terminal, where `>` aligns it to the right.
    heading: &'static str,
    pub(super) title: &'static str,
    pub(super) is_more_better: bool,
    pub(super) value: fn(&Metrics) -> Option<f64>,
    pub(super) spell: fn(f64) -> String,
}

const fn wait(
    heading: &'static str,
    title: &'static str,
    value: fn(&Metrics) -> Option<f64>,
) -> Measure {
    let spell = |seconds: f64| format_seconds(seconds.round() as i64);
    Measure { heading, title, is_more_better: false, value, spell }
}

pub(super) const MEASURES: [Measure; 6] = [
    wait(">MEAN WAIT", "Mean wait", |metrics| Some(metrics.mean_wait)),
    wait(">P95", "95th percentile", |metrics| Some(metrics.p95_wait as f64)),
    wait(">LONGEST", "Longest wait", |metrics| Some(metrics.max_wait as f64)),
    Measure {
        heading: ">SLOWDOWN",
        title: "Bounded slowdown",
        is_more_better: false,
        value: |metrics| Some(metrics.mean_bounded_slowdown),
        spell: |slowdown| format!("{slowdown:.1}"),
    },
    Measure {
        heading: ">USED",
        title: "Utilisation",
        is_more_better: true,
        value: |metrics| Some(metrics.utilisation),
        spell: |share| format!("{:.1}%", share * 100.0),
    },
    Measure {
        heading: ">FAIRNESS",
        title: "Fairness",
        is_more_better: true,
        value: |metrics| metrics.fairness,
        spell: |index| format!("{index:.2}"),
    },
];

impl Measure {
    pub(super) fn of(&self, outcome: &Outcome) -> Option<f64> {
        outcome.metrics.as_ref().and_then(self.value)
    }
}

pub(super) fn faults(outcome: &Outcome) -> String {
    let count: u64 = outcome.faults.iter().map(|fault| fault.count).sum();
    if outcome.error.is_some() { format!("{count}, stalled") } else { count.to_string() }
}

/// The time of all of a set's policies.
pub(super) fn cost(outcome: &Outcome) -> String {
    spell_cost(outcome.policies.iter().map(|cost| cost.seconds).sum())
}

pub(super) fn spell_cost(seconds: f64) -> String {
    if seconds < 1.0 { format!("{:.0}ms", seconds.abs() * 1e3) } else { format!("{seconds:.1}s") }
}

pub(super) fn table(outcomes: &[Outcome]) -> Table {
    let headings = MEASURES.iter().map(|measure| measure.heading);
    let mut table =
        Table::new(["POLICIES"].into_iter().chain(headings).chain([">FAULTS", ">COST"]));
    for outcome in outcomes {
        let figure = |measure: &Measure| measure.of(outcome).map(measure.spell).unwrap_or_default();
        let figures = MEASURES.iter().map(figure).chain([faults(outcome), cost(outcome)]);
        table.row([outcome.label.clone()].into_iter().chain(figures));
    }
    table
}
