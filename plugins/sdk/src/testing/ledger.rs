//! The ledger of a test's world.

use std::collections::BTreeMap;

use super::{symbol, with_world};
use crate::cluster::{Tally, text};
use crate::{Symbol, Time};

/// Unit-seconds that were charged on the day of `at`.
#[derive(Clone, Debug, Default)]
#[expect(missing_docs, reason = "the names say it all")]
pub struct Usage {
    pub user: &'static str,
    pub project: &'static str,
    /// If empty, the default queue.
    pub queue: &'static str,
    pub at: Time,
    pub used: u64,
    pub preempted: u64,
    pub placeholder: u64,
    pub asked: u64,
    /// More fields may come, so end a literal with `..Default::default()`.
    pub _more: (),
}

impl Usage {
    fn queue(&self) -> &'static str {
        if self.queue.is_empty() { "default" } else { self.queue }
    }
}

#[doc(hidden)]
pub fn usage(
    measure: &str,
    by: &str,
    since: Time,
    until: Time,
    queues: Option<&[Symbol]>,
) -> Option<Vec<Tally>> {
    let amount: fn(&Usage) -> u64 = match measure {
        "held" => |it| it.used + it.preempted + it.placeholder,
        "used" => |it| it.used,
        "preempted" => |it| it.preempted,
        "placeholder" => |it| it.placeholder,
        "asked" => |it| it.asked,
        _ => return None,
    };
    let name: fn(&Usage) -> &'static str = match by {
        "user" => |it| it.user,
        "project" => |it| it.project,
        "queue" => Usage::queue,
        _ => return None,
    };
    let mut sums = BTreeMap::new();
    for entry in with_world(|world| world.usage.clone()) {
        let day = entry.at - entry.at.rem_euclid(86_400);
        if since.max(day) < until.min(day + 86_400)
            && queues.is_none_or(|queues| queues.contains(&symbol(entry.queue())))
        {
            *sums.entry(symbol(name(&entry))).or_default() += amount(&entry);
        }
    }
    sums.retain(|_, sum| *sum > 0);
    Some(sums.into_iter().map(|(name, unit_seconds)| Tally { name, unit_seconds }).collect())
}

#[doc(hidden)]
pub fn queue_group(queue: Symbol) -> Vec<Symbol> {
    let groups = with_world(|world| world.queue_groups.clone());
    let group = groups.into_iter().find(|group| group.contains(&text(queue).as_str()));
    group.map_or_else(|| vec![queue], |group| group.into_iter().map(symbol).collect())
}
