//! The keys by which policies read the ledger.

use slotwise_core::{Grouping, State, Symbol, Totals, Window};

use crate::bindings::cluster::Tally;

/// `None` for a key that means nothing here.
pub(crate) fn tallies(
    state: &State,
    measure: &str,
    by: &str,
    window: Window,
    queues: Option<Vec<u32>>,
) -> Option<impl Iterator<Item = Tally> + use<>> {
    let amount: fn(&Totals) -> u64 = match measure {
        "held" => Totals::held,
        "used" => |totals| totals.used,
        "preempted" => |totals| totals.preempted,
        "placeholder" => |totals| totals.placeholder,
        "asked" => |totals| totals.asked,
        _ => return None,
    };
    let grouping = match by {
        "user" => Grouping::User,
        "project" => Grouping::Project,
        "queue" => Grouping::Queue,
        _ => return None,
    };
    let queues = queues.map(|queues| queues.into_iter().map(Symbol).collect());
    let sums = state.usage_by(grouping, window, queues.as_ref()).into_iter();
    let tally =
        move |(name, totals): (Symbol, _)| Tally { name: name.0, unit_seconds: amount(&totals) };
    Some(sums.map(tally).filter(|tally| tally.unit_seconds > 0))
}
