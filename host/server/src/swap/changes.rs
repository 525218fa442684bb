//! The audit trail's account of a swap.

use std::collections::BTreeSet;

use slotwise_core::{Hook, QueueRules};
use slotwise_formats::config::Config;
use slotwise_formats::policy::Choice;

/// What differs, in words.
pub(super) fn changes(old: &Config, new: &Config) -> Vec<String> {
    let mut changes = Vec::new();
    let queues: BTreeSet<&String> =
        old.policy_config.queues.keys().chain(new.policy_config.queues.keys()).collect();
    for queue in [None].into_iter().chain(queues.into_iter().map(Some)) {
        let terms = |config: &Config| {
            let table = config.policy_config.queues.get(queue?)?;
            Some((table.types.clone(), table.admins_only))
        };
        let has_new_terms = terms(old) != terms(new);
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
            continue;
        }
        for hook in Hook::ALL {
            let (old, new) = (describe(old.choices(hook)), describe(new.choices(hook)));
            changes.extend((old != new).then(|| format!("{place}{hook} {old} -> {new}")));
        }
        let others = [
            ("priority", old_priority != new_priority),
            ("types or admins_only", has_new_terms),
            ("parent, amounts or sorting", has_new_place),
            ("on_failure", old.on_failure != new.on_failure),
            ("wait_limit", old.wait_limit != new.wait_limit),
            ("queue_depth", old.queue_depth != new.queue_depth),
            ("eviction", old.eviction != new.eviction),
        ];
        changes.extend(
            others.iter().filter(|(_, differs)| *differs).map(|(key, _)| format!("{place}{key}")),
        );
    }
    let others = [
        ("limits", old.policy_config.limits != new.policy_config.limits),
        ("shadow", old.shadow != new.shadow),
        ("cluster", old.cluster != new.cluster),
        ("engine", old.engine != new.engine),
        ("guard", old.guard != new.guard),
        ("grace", old.grace != new.grace),
        ("accounting", old.accounting != new.accounting),
        ("unavailable", old.unavailable != new.unavailable),
        ("quotas", old.quotas != new.quotas),
        ("max_reservations", old.max_reservations != new.max_reservations),
        ("max_checkpoint", old.max_checkpoint != new.max_checkpoint),
        ("admins", old.admins != new.admins),
        ("tcp", old.tcp != new.tcp),
    ];
    changes.extend(others.iter().filter(|(_, differs)| *differs).map(|(key, _)| key.to_string()));
    changes.iter().map(|change| slotwise_formats::text::excerpt(change, 500)).collect()
}

fn describe(choices: &[Choice]) -> String {
    let one = |choice: &Choice| {
        let digest = choice
            .digest
            .iter()
            .map(|digest| format!("@{}", digest.chars().take(12).collect::<String>()));
        let settings = choice.settings.iter().map(|(key, value)| format!(" {key}={value}"));
        [choice.plugin.clone()]
            .into_iter()
            .chain(digest)
            .chain(choice.weight.map(|weight| format!(" weight={weight}")))
            .chain(settings)
            .collect::<String>()
    };
    choices.iter().map(one).collect::<Vec<_>>().join(" + ")
}
