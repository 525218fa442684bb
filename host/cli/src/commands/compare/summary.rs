//! A comparison as text.

use slotwise_sim::Recorded;

use super::race::Outcome;
use crate::figures;
use crate::table::Table;

/// The label of the log's own figures.
pub(super) const RECORDED: &str = "recorded";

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

pub(super) fn table(recorded: Option<&Recorded>, outcomes: &[Outcome]) -> Table {
    let mut table = Table::new(figures::headings("POLICIES").chain([">FAULTS", ">COST"]));
    if let Some(recorded) = recorded {
        table.row(figures::row(RECORDED, Some(&recorded.metrics)).chain(<[String; 2]>::default()));
    }
    for outcome in outcomes {
        let figures = figures::row(&outcome.label, outcome.metrics.as_ref());
        table.row(figures.chain([faults(outcome), cost(outcome)]));
    }
    table
}
