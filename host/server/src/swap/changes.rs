//! The audit trail's account of a swap.

use std::collections::BTreeSet;

use slotwise_core::{Hook, QueueRules};
use slotwise_formats::config::Config;
use slotwise_formats::policy::Choice;
use slotwise_formats::quota::QuotaKeys;

/// What differs, in words.
pub(super) fn changes(old: &Config, new: &Config) -> Vec<String> {
    let mut changes = changes_of_queue(old, new, None);
    let queues: BTreeSet<&String> =
        old.policy_config.queues.keys().chain(new.policy_config.queues.keys()).collect();
    for queue in queues {
        changes.extend(changes_of_queue(old, new, Some(queue)));
    }
    changes.extend(other_keys(old, new).into_iter().map(String::from));
    changes.iter().map(|change| slotwise_formats::text::excerpt(change, 500)).collect()
}

/// The keys that differ, apart from `policy` and `queues`.
pub(super) fn other_keys(old: &Config, new: &Config) -> Vec<&'static str> {
    let quotas = |config: &Config| QuotaKeys { time_zone: None, ..config.quotas.clone() };
    let others = [
        ("limits", old.policy_config.limits != new.policy_config.limits),
        ("shadow", old.shadow != new.shadow),
        ("cluster", old.cluster != new.cluster),
        ("engine", old.engine != new.engine),
        ("guard", old.guard != new.guard),
        ("grace", old.grace != new.grace),
        ("memory_per_core", old.memory_per_core != new.memory_per_core),
        ("max_output", old.max_output != new.max_output),
        ("accounting", old.accounting != new.accounting),
        ("accounts", old.accounts != new.accounts),
        ("on_end", old.on_end != new.on_end),
        ("retention", old.retention != new.retention),
        ("unavailable", old.unavailable != new.unavailable),
        ("quotas", quotas(old) != quotas(new)),
        ("time_zone", old.quotas.time_zone != new.quotas.time_zone),
        ("max_reservations", old.max_reservations != new.max_reservations),
        ("max_checkpoint", old.max_checkpoint != new.max_checkpoint),
        ("max_user_jobs", old.max_user_jobs != new.max_user_jobs),
        ("max_user_bytes", old.max_user_bytes != new.max_user_bytes),
        ("max_user_connections", old.max_user_connections != new.max_user_connections),
        ("admins", old.admins != new.admins),
        ("tcp", old.tcp != new.tcp),
    ];
    others.into_iter().filter_map(|(key, differs)| differs.then_some(key)).collect()
}

/// With no queue, those of the default policies.
fn changes_of_queue(old: &Config, new: &Config, queue: Option<&String>) -> Vec<String> {
    let mut changes = Vec::new();
    let access = |config: &Config| {
        let table = config.policy_config.queues.get(queue?)?;
        Some((table.types.clone(), table.admins_only))
    };
    let has_new_access = access(old) != access(new);
    let place_in_tree =
        |config: &Config| config.policy_config.queues.get(queue?).map(QueueRules::from);
    let has_new_place = place_in_tree(old) != place_in_tree(new);
    let [(old_priority, mut old), (new_priority, mut new)] =
        [&old.policy_config, &new.policy_config].map(|policy_config| {
            queue
                .and_then(|queue| policy_config.queues.get(queue))
                .map_or((None, policy_config.policy.clone()), |table| {
                    (Some(table.priority), table.policy.clone())
                })
        });
    let place = queue.map_or_else(String::new, |queue| format!("queue {queue}: "));
    if old_priority.is_some() != new_priority.is_some() {
        changes.push(
            place
                + if new_priority.is_some() {
                    "added"
                } else {
                    "removed, so its jobs go by the default policies"
                },
        );
        return changes;
    }
    for hook in Hook::ALL {
        let [old, new] = [&mut old, &mut new].map(|it| describe(it.choices(hook)));
        if old != new {
            let [old, new] = [unshared(&old, &new), unshared(&new, &old)];
            changes.push(format!("{place}{hook} {old} -> {new}"));
        }
    }
    let others = [
        ("priority", old_priority != new_priority),
        ("types or admins_only", has_new_access),
        ("parent, amounts or sorting", has_new_place),
        ("on_failure", old.on_failure != new.on_failure),
        ("wait_limit", old.wait_limit != new.wait_limit),
        ("queue_depth", old.queue_depth != new.queue_depth),
        ("eviction", old.eviction != new.eviction),
    ];
    for (key, differs) in others {
        if differs {
            changes.push(format!("{place}{key}"));
        }
    }
    changes
}

/// A list, with dots for the policies at either end that the other has too. A change is cut to a
/// length, which the policies that stay must not use up.
fn unshared(list: &[String], other: &[String]) -> String {
    let first = list.iter().zip(other).take_while(|(a, b)| a == b).count();
    let (list, other) = (&list[first..], &other[first..]);
    let last = list.iter().rev().zip(other.iter().rev()).take_while(|(a, b)| a == b).count();
    let dots = |count: usize| (count > 0).then_some("...");
    let middle = list[..list.len() - last].iter().map(String::as_str);
    Vec::from_iter(dots(first).into_iter().chain(middle).chain(dots(last))).join(" + ")
}

fn describe(choices: &[Choice]) -> Vec<String> {
    let one = |choice: &Choice| {
        let mut text = choice.plugin.clone();
        if let Some(digest) = &choice.digest {
            text.push('@');
            text.extend(digest.chars().take(12));
        }
        if let Some(weight) = choice.weight {
            text += &format!(" weight={weight}");
        }
        for (key, value) in &choice.settings {
            text += &format!(" {key}={value}");
        }
        text
    };
    choices.iter().map(one).collect()
}
