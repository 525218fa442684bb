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

/// `base` is from the file of `--config`, if that is given.
pub(super) fn all(
    sets: &[String],
    flags: &PolicyFlags,
    file: Option<&Path>,
    base: &Config,
) -> Result<Vec<Contender>> {
    ensure!(sets.len() <= CONTENDERS_MAX, "--with may be given at most {CONTENDERS_MAX} times");
    let parse = |set: &String| {
        parse(set, flags.clone(), base).with_context(|| format!("--with `{}`", excerpt(set, 200)))
    };
    if !sets.is_empty() {
        return sets.iter().map(parse).collect();
    }
    let as_it_is = |flags: &PolicyFlags| -> Result<Contender> {
        let mut policy_config = flags.apply(for_replay(base.policy_config.clone()))?;
        let label = match file {
            Some(path) => path.to_string_lossy().into(),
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
    file.map(|_| as_it_is(flags)).into_iter().chain(usual).collect()
}

fn parse(set: &str, mut flags: PolicyFlags, base: &Config) -> Result<Contender> {
    let words = shlex::split(set).context("a quote is not closed")?;
    let (mut label, mut policy_config) = (None, base.policy_config.clone());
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

fn read(path: &str, base: &Config) -> Result<PolicyConfig> {
    let (own, path) = (Config::read(Path::new(path))?, excerpt(path, 200));
    if own.policy_config.queues.is_empty() && !base.policy_config.queues.is_empty() {
        output::warning(format_args!(
            "{path} lists no queues, so its set lacks the priorities, types and limits of those of --config; to try only its policies, paste them into a copy of that file"
        ));
    }
    let unused = Vec::from_iter(unused_keys(&own, base));
    if !unused.is_empty() {
        output::warning(format_args!(
            "a set takes only its policies and queues from {path}, and not its {}; all sets share those of --config and the flags. To see what they change, run `simulate --config` with each file",
            unused.join(", ")
        ));
    }
    Ok(own.policy_config)
}

/// What a set's file says of the site, and `--config` does not.
fn unused_keys(own: &Config, base: &Config) -> impl Iterator<Item = &'static str> {
    fn is_new<T: Default + PartialEq>(own: &T, base: &T) -> bool {
        own != base && *own != T::default()
    }
    let keys = [
        ("`cluster`", is_new(&own.cluster, &base.cluster)),
        ("`guard`", own.guard != base.guard && own.guard != Config::default().guard),
        ("`unavailable`", is_new(&own.unavailable, &base.unavailable)),
        ("`quotas`", is_new(&own.quotas.listed, &base.quotas.listed)),
        ("`quota_file`", is_new(&own.quotas.file, &base.quotas.file)),
        ("`time_zone`", is_new(&own.quotas.time_zone, &base.quotas.time_zone)),
        ("`accounts`", is_new(&own.accounts, &base.accounts)),
        ("`accounting`", is_new(&own.accounting, &base.accounting)),
    ];
    keys.into_iter().filter_map(|(key, is_new)| is_new.then_some(key))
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
