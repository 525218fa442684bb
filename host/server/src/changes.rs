//! How two configurations differ, in words.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use slotwise_core::Hook;
use slotwise_formats::config::Config;
use slotwise_formats::policy::{Choice, PolicyConfig, PolicyTable, QueueTable};
use slotwise_formats::text::excerpt;

/// Any user may read the history, and these may hold secrets.
const PRIVATE: [&str; 2] = ["on_end", "tcp"];
const CHANGES_MAX: usize = 200;
const VALUE_CHARS_MAX: usize = 400;

/// What differs, each with its old and its new value.
pub(crate) fn changes(old: &Config, new: &Config) -> Vec<String> {
    let mut changes = of_policies(&old.policy_config, &new.policy_config);
    for (key, before, after) in others(old, new) {
        match (key, &old.shadow, &new.shadow) {
            ("shadow", Some(_), None) => changes.push("shadow: removed".into()),
            ("shadow", before, Some(after)) => {
                changes.extend(before.is_none().then(|| "shadow: added".into()));
                let own = of_policies(before.as_ref().unwrap_or(&new.policy_config), after);
                changes.extend(own.iter().map(|change| format!("shadow: {change}")));
            }
            _ if PRIVATE.contains(&key) => changes.push(format!("{key} changed")),
            _ => add_differences(key, &before, &after, &mut changes),
        }
    }
    if changes.len() > CHANGES_MAX {
        let more = changes.drain(CHANGES_MAX..).count();
        changes.push(format!("and {more} more"));
    }
    changes
}

/// The keys that differ, apart from `policy` and `queues`.
pub(crate) fn other_keys(old: &Config, new: &Config) -> Vec<&'static str> {
    others(old, new).map(|(key, ..)| key).collect()
}

fn others(old: &Config, new: &Config) -> impl Iterator<Item = (&'static str, Value, Value)> {
    macro_rules! compared {
        ($($key:literal: $($field:ident).+),* $(,)?) => {
            [$((old.$($field).+ != new.$($field).+).then(|| ($key, json!(old.$($field).+), json!(new.$($field).+)))),*]
        };
    }
    let all = compared! {
        "limits": policy_config.limits, "shadow": shadow, "cluster": cluster, "engine": engine,
        "guard": guard, "grace": grace, "memory_per_core": memory_per_core, "max_output": max_output,
        "accounting": accounting, "accounts": accounts, "on_end": on_end, "retention": retention,
        "unavailable": unavailable, "quotas": quotas.listed, "quota_file": quotas.file,
        "time_zone": quotas.time_zone, "max_reservations": max_reservations,
        "max_checkpoint": max_checkpoint, "max_user_jobs": max_user_jobs,
        "max_user_bytes": max_user_bytes, "max_user_connections": max_user_connections,
        "admins": admins, "tcp": tcp,
    };
    all.into_iter().flatten()
}

/// What differs in `policy` and `queues`. A queue's change is left out if it only follows the site's.
pub(crate) fn of_policies(old: &PolicyConfig, new: &PolicyConfig) -> Vec<String> {
    let of_site = of_table(&old.policy, &new.policy);
    let mut changes = of_site.clone();
    for name in BTreeSet::from_iter(old.queues.keys().chain(new.queues.keys())) {
        let own = match (old.queues.get(name), new.queues.get(name)) {
            (Some(before), Some(after)) => Vec::from_iter(
                of_queue(before, after).into_iter().filter(|it| !of_site.contains(it)),
            ),
            (_, Some(added)) => {
                let mut policy = added.policy.clone();
                let hooks = [Hook::Order, Hook::Place].map(|hook| {
                    format!("{hook} {}", unshared(&describe(policy.choices(hook)), &[], " + "))
                });
                let unlisted = QueueTable { policy: new.policy.clone(), ..QueueTable::default() };
                let is_named =
                    |change: &String| change.starts_with("order ") || change.starts_with("place ");
                let rest = of_queue(&unlisted, added).into_iter().filter(|it| !is_named(it));
                [format!("added, with {}", hooks.join(" and "))].into_iter().chain(rest).collect()
            }
            _ => vec!["removed, so its jobs go by the default policies".into()],
        };
        changes.extend(own.iter().map(|change| format!("queue {}: {change}", excerpt(name, 100))));
    }
    changes
}

fn of_queue(old: &QueueTable, new: &QueueTable) -> Vec<String> {
    let mut changes = of_table(&old.policy, &new.policy);
    let [old, new] =
        [old, new].map(|it| json!(QueueTable { policy: PolicyTable::default(), ..it.clone() }));
    add_differences("", &old, &new, &mut changes);
    changes
}

fn of_table(old: &PolicyTable, new: &PolicyTable) -> Vec<String> {
    let (mut old, mut new, mut changes) = (old.clone(), new.clone(), Vec::new());
    for hook in Hook::ALL {
        let [before, after] = [&mut old, &mut new].map(|table| describe(table.choices(hook)));
        if before != after {
            changes.push(format!(
                "{hook} {} -> {}",
                unshared(&before, &after, " + "),
                unshared(&after, &before, " + ")
            ));
        }
        (*old.entry(hook), *new.entry(hook)) = (None, None);
    }
    add_differences("", &json!(old), &json!(new), &mut changes);
    changes
}

/// One for each value that differs, under its whole key. A key that is left out is `unset`.
fn add_differences(key: &str, old: &Value, new: &Value, changes: &mut Vec<String>) {
    let is_table = |value: &Value| value.is_object() || value.is_null();
    let [before, after] = match [old, new] {
        _ if old == new => return,
        both if both.into_iter().all(is_table) => {
            let keys = both.into_iter().filter_map(Value::as_object).flat_map(|table| table.keys());
            for inner in BTreeSet::from_iter(keys) {
                let whole = if key.is_empty() { inner.clone() } else { format!("{key}.{inner}") };
                add_differences(&whole, &old[inner], &new[inner], changes);
            }
            return;
        }
        [Value::Array(old), Value::Array(new)] => {
            let [old, new] =
                [old, new].map(|list| Vec::from_iter(list.iter().map(Value::to_string)));
            [unshared(&old, &new, ", "), unshared(&new, &old, ", ")].map(|list| format!("[{list}]"))
        }
        both => both.map(|it| {
            if it.is_null() { "unset".into() } else { excerpt(&it.to_string(), VALUE_CHARS_MAX) }
        }),
    };
    changes.push(format!("{} {before} -> {after}", excerpt(key, 200)));
}

/// A list, with dots for the items at either end that the other has too. It is cut to a length,
/// which the items that stay must not use up.
fn unshared(list: &[String], other: &[String], between: &str) -> String {
    let first = list.iter().zip(other).take_while(|(a, b)| a == b).count();
    let (list, other) = (&list[first..], &other[first..]);
    let last = list.iter().rev().zip(other.iter().rev()).take_while(|(a, b)| a == b).count();
    let dots = |count: usize| (count > 0).then_some("...");
    let middle = list[..list.len() - last].iter().map(String::as_str);
    let items = Vec::from_iter(dots(first).into_iter().chain(middle).chain(dots(last)));
    excerpt(&items.join(between), VALUE_CHARS_MAX)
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
