//! What was found, as TOML: the figures in comments, and then the lines to paste.

use anyhow::Result;
use slotwise_core::Hook;
use slotwise_formats::policy::{Choice, PolicyConfig, PolicyTable, default_plugin};
use slotwise_formats::{to_toml, toml_key};

use super::Tuning;
use super::trials::Goal;
use crate::figures;
use crate::output::counted;
use crate::table::Table;

pub(super) fn render(tuning: &Tuning<'_>, goal: Goal) -> String {
    let Tuning { recorded, baseline, train, test, trials, seed, lines, .. } = tuning;
    let parts = [
        ("EARLIER PART", [recorded.train.as_ref(), baseline.train.as_ref(), Some(train)]),
        ("LATER PART", [recorded.test.as_ref(), baseline.test.as_ref(), Some(test)]),
    ];
    let mut text = format!(
        "Chosen among {} on the earlier {}, with seed {seed}, and tested on the later {}.\n",
        counted(trials.len(), "trial"),
        counted(train.jobs, "job"),
        test.jobs
    );
    for (part, all) in parts {
        let mut table = Table::new(figures::headings(part));
        for (label, metrics) in
            ["recorded", "untuned", "tuned"].into_iter().zip(all).filter(|it| it.1.is_some())
        {
            table.row(figures::row(label, metrics));
        }
        text += &format!("\n{table}\n");
    }
    if let Some(untuned) = baseline.test.as_ref().map(|metrics| goal.of(metrics)) {
        let (name, tuned) = (goal.name(), goal.of(test));
        text += &match tuned < untuned {
            true => format!(
                "\nOn the later part, tuning lowers the {name} by {:.1}%.",
                100.0 * (1.0 - tuned / untuned)
            ),
            false => format!(
                "\nOn the later part, tuning does not lower the {name}. Keep the settings as they were."
            ),
        };
    }
    let comments = text.lines().map(|line| format!("# {line}").trim_end().to_owned() + "\n");
    format!("{}\n{lines}", String::from_iter(comments))
}

/// The site's policies where they are not the defaults, and each queue's where they are not the site's.
pub(super) fn lines(mut config: PolicyConfig) -> Result<String> {
    let mut defaults = PolicyTable::default();
    for hook in Hook::ALL {
        *defaults.choices(hook) = vec![Choice::of(default_plugin(hook))];
    }
    let mut tables = vec![format!("[policy]{}", differences(&mut config.policy, &mut defaults)?)];
    for (name, queue) in &mut config.queues {
        let own = differences(&mut queue.policy, &mut config.policy)?;
        tables
            .extend((!own.is_empty()).then(|| format!("[queues.{}.policy]{own}", toml_key(name))));
    }
    Ok(tables.join("\n\n"))
}

fn differences(own: &mut PolicyTable, inherited: &mut PolicyTable) -> Result<String> {
    let mut lines = Vec::new();
    for hook in Hook::ALL {
        if let Some(mut choices) =
            own.entry(hook).clone().filter(|it| Some(it) != inherited.entry(hook).as_ref())
        {
            for choice in &mut choices.0 {
                // TOML has no null, and a setting that is left out has its default.
                choice.settings.retain(|_, value| !value.is_null());
            }
            lines.push((hook.name().to_owned(), to_toml(&choices)?));
        }
    }
    let [own, inherited] = [own, inherited].map(|table| serde_json::json!(table));
    for (key, value) in own.as_object().into_iter().flatten() {
        if Hook::named(key).is_none() && inherited[key] != *value {
            lines.push((key.clone(), to_toml(value)?));
        }
    }
    Ok(lines.iter().map(|(key, value)| format!("\n{key} = {value}")).collect())
}
