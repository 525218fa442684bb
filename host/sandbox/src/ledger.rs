//! The keys by which policies read the ledger.

use std::collections::BTreeSet;

use slotwise_core::{Grouping, Levels, Part, Quantity, State, Sum, SumQuery, Symbol, Window};

use crate::bindings::cluster::{Tally, UsageQuery, UsageSum};

fn charged(measure: &str) -> Option<Quantity> {
    match measure {
        "held" => Some(Quantity::Held),
        "asked" => Some(Quantity::Asked),
        _ => Part::ALL.into_iter().find(|part| part.name() == measure).map(Quantity::Part),
    }
}

fn grouping<'a>(keys: impl IntoIterator<Item = &'a str>) -> Option<Grouping> {
    let mut by = Grouping::default();
    for key in keys {
        match key {
            "user" => by.user = true,
            "project" => by.project = true,
            "queue" => by.queue = true,
            _ => return None,
        }
    }
    Some(by)
}

fn symbols(queues: Option<&[u32]>) -> Option<BTreeSet<Symbol>> {
    queues.map(|queues| queues.iter().copied().map(Symbol).collect())
}

/// `None` for a key that means nothing here.
pub(crate) fn tallies(
    state: &State,
    measure: &str,
    by: &str,
    window: Window,
    queues: Option<&[u32]>,
) -> Option<impl Iterator<Item = Tally> + use<>> {
    let sums = state.usage_sums(&SumQuery {
        quantity: charged(measure)?,
        by: grouping([by])?,
        levels: Levels::Alike,
        window,
        half_life: None,
        queues: symbols(queues).as_ref(),
    });
    Some(sums.into_iter().filter_map(|Sum { names: [user, project, queue], unit_seconds }| {
        Some(Tally { name: user.or(project).or(queue)?.0, unit_seconds })
    }))
}

/// `None` for a key that means nothing here.
pub(crate) fn sums(
    state: &State,
    query: &UsageQuery,
) -> Option<impl Iterator<Item = UsageSum> + use<>> {
    let UsageQuery { measure, by, level, since, half_life, queues } = query;
    let sums = state.usage_sums(&SumQuery {
        quantity: if measure == "accrued" { Quantity::Accrued } else { charged(measure)? },
        by: grouping(by.iter().map(String::as_str))?,
        levels: level.as_deref().map_or(Levels::Weighted, Levels::Only),
        window: Window { start: *since, end: state.now() + 1 },
        half_life: *half_life,
        queues: symbols(queues.as_deref()).as_ref(),
    });
    Some(sums.into_iter().map(|Sum { names, unit_seconds }| {
        let [user, project, queue] = names.map(|name| name.map(|symbol| symbol.0));
        UsageSum { user, project, queue, unit_seconds }
    }))
}
