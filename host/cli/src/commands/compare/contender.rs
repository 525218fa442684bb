//! The sets of policies to compare, from what was typed.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use slotwise_core::Hook;
use slotwise_formats::config::Config;
use slotwise_formats::policy::PolicyConfig;
use slotwise_formats::text::{excerpt, suggest};
use slotwise_sandbox::BUNDLED;

use crate::output;
use crate::policy_flags::PolicyFlags;
use crate::trace_flags::for_replay;

/// Each is loaded before any runs, and keeps a result for every job.
const CONTENDERS_MAX: usize = 64;

/// Pairs of order and place. EASY is first, since it is the usual yardstick.
const USUAL: [[&str; 2]; 6] = [
    ["fifo", "easy"],
    ["fifo", "fcfs"],
    ["fifo", "conservative"],
    ["sjf", "easy"],
    ["saf", "easy"],
    ["adaptive", "adaptive"],
];

pub(super) struct Contender {
    pub(super) label: String,
    pub(super) policy_config: PolicyConfig,
}

/// `configured` is the file of `--config`, with its policies.
pub(super) fn all(
    sets: &[String],
    flags: &PolicyFlags,
    configured: Option<(&Path, &PolicyConfig)>,
) -> Result<Vec<Contender>> {
    ensure!(sets.len() <= CONTENDERS_MAX, "--with may be given at most {CONTENDERS_MAX} times");
    let base = configured.map(|(_, policy_config)| policy_config.clone()).unwrap_or_default();
    let parse = |set: &String| {
        parse(set, flags.clone(), &base).with_context(|| format!("--with `{}`", excerpt(set, 200)))
    };
    if !sets.is_empty() {
        return sets.iter().map(parse).collect();
    }
    let as_it_is = |flags: &PolicyFlags| -> Result<Contender> {
        let mut policy_config = flags.apply(for_replay(base.clone()))?;
        let label = match configured {
            Some((path, _)) => path.to_string_lossy().into(),
            None => describe(&mut policy_config),
        };
        Ok(Contender { label, policy_config })
    };
    if flags.chooses() {
        return Ok(vec![as_it_is(&PolicyFlags::default())?, parse(&String::new())?]);
    }
    let is_bundled = |name: &&str| BUNDLED.iter().any(|(bundled, _)| bundled == name);
    let usual = USUAL.iter().filter(|pair| pair.iter().all(is_bundled));
    let usual = usual.map(|[order, place]| parse(&format!("order={order} place={place}")));
    configured.map(|_| as_it_is(flags)).into_iter().chain(usual).collect()
}

fn parse(set: &str, mut flags: PolicyFlags, base: &PolicyConfig) -> Result<Contender> {
    let words = shlex::split(set).context("a quote is not closed")?;
    let (mut label, mut policy_config) = (None, base.clone());
    for word in &words {
        let Some((key, value)) = word.split_once('=') else {
            bail!("`{}` has no `=`; write a set as 'order=sjf place=easy'", excerpt(word, 60));
        };
        match key {
            "label" => label = Some(value.to_owned()),
            "config" => policy_config = read(value, base)?,
            _ if flags.take(key, value)? => {}
            _ => {
                let keys = PolicyFlags::WORDS.into_iter().chain(["label", "config"]);
                bail!("unknown key `{}`; {}", excerpt(key, 40), suggest(key, keys));
            }
        }
    }
    let mut policy_config = flags.apply(for_replay(policy_config))?;
    let typed = || if words.is_empty() { describe(&mut policy_config) } else { words.join(" ") };
    Ok(Contender { label: label.unwrap_or_else(typed), policy_config })
}

fn read(path: &str, base: &PolicyConfig) -> Result<PolicyConfig> {
    let policy_config = Config::read(Path::new(path))?.policy_config;
    if policy_config.queues.is_empty() && !base.queues.is_empty() {
        output::warning(format_args!(
            "{} lists no queues, so its set lacks the priorities and limits of those of --config; to try only its policies, paste them into a copy of that file",
            excerpt(path, 200)
        ));
    }
    Ok(policy_config)
}

/// The words that would choose the configuration's main policies.
fn describe(policy_config: &mut PolicyConfig) -> String {
    let mut words = Vec::new();
    for hook in [Hook::Order, Hook::Place, Hook::Select, Hook::Defer] {
        for choice in policy_config.policy.choices(hook).iter().filter(|choice| !choice.is_none()) {
            words.push(format!("{}={}", hook.name(), choice.plugin));
            let settings = choice.settings.iter();
            words.extend(settings.map(|(key, value)| format!("{}.{key}={value}", hook.name())));
        }
    }
    words.join(" ")
}
