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
                "\nOn the later part, tuning does not lower the {name}. Keep the settings as they were, and not those below."
            ),
        };
    }
    let comments = text.lines().map(|line| format!("# {line}").trim_end().to_owned() + "\n");
    format!("{}\n{lines}", String::from_iter(comments))
}

/// The site's policies where they are not the defaults, and each queue's where it does not inherit them
/// or did not as it was `configured`. Paths are absolute, since the lines may go into a file anywhere.
pub(super) fn lines(mut tuned: PolicyConfig, configured: &PolicyConfig) -> Result<String> {
    tuned.resolve_paths(&std::env::current_dir()?);
    let mut defaults = PolicyTable::default();
    for hook in Hook::ALL {
        *defaults.choices(hook) = vec![Choice::of(default_plugin(hook))];
    }
    let mut text = table("policy", &tuned.policy, &differences(&tuned.policy, &defaults)?)?;
    for (name, queue) in &tuned.queues {
        let mut keys = own_keys(&tuned, name)?;
        keys.extend(own_keys(configured, name)?);
        if !keys.is_empty() {
            text += "\n\n# In place of this queue's own policy lines:\n";
            text += &table(&format!("queues.{}.policy", toml_key(name)), &queue.policy, &keys)?;
        }
    }
    Ok(text)
}

fn table(name: &str, policy: &PolicyTable, keys: &[String]) -> Result<String> {
    let entries = entries(policy)?.into_iter().filter(|(key, _)| keys.contains(key));
    Ok(format!("[{name}]{}", String::from_iter(entries.map(|(key, it)| format!("\n{key} = {it}")))))
}

/// Those that a queue does not get from its parent, or else from the site.
fn own_keys(config: &PolicyConfig, queue: &str) -> Result<Vec<String>> {
    let Some(queue) = config.queues.get(queue) else { return Ok(Vec::new()) };
    let parent = queue.parent.as_ref().and_then(|parent| config.queues.get(parent));
    differences(&queue.policy, parent.map_or(&config.policy, |parent| &parent.policy))
}

fn differences(own: &PolicyTable, inherited: &PolicyTable) -> Result<Vec<String>> {
    let inherited = entries(inherited)?;
    Ok(entries(own)?.into_iter().filter(|it| !inherited.contains(it)).map(|(key, _)| key).collect())
}

/// Each key with its value in TOML, which has no null. What is left out has its default.
fn entries(table: &PolicyTable) -> Result<Vec<(String, String)>> {
    let (mut table, mut entries) = (table.clone(), Vec::new());
    for hook in Hook::ALL {
        let Some(mut choices) = table.entry(hook).take() else { continue };
        for choice in &mut choices.0 {
            choice.settings.retain(|_, value| !value.is_null());
        }
        entries.push((hook.name().to_owned(), to_toml(&choices)?));
    }
    let others = serde_json::json!(table);
    for (key, value) in others.as_object().into_iter().flatten().filter(|it| !it.1.is_null()) {
        entries.push((key.clone(), to_toml(value)?));
    }
    Ok(entries)
}
