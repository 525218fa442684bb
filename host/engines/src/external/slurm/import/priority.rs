//! Slurm's priorities, billing and scheduler as policies.

use std::collections::BTreeMap;

use serde_json::json;
use slotwise_core::MEMORY_MIB;
use slotwise_formats::policy::Choice;

use super::levels::Levels;
use super::{Entry, LeftOut, Partitions, Result, SlurmSite, Toml};
use crate::external::slurm::gres::CORE;

const DAY: f64 = 86_400.0;
const WEIGHTS: [(&str, &str); 5] = [
    ("PriorityWeightAge", "age_weight"),
    ("PriorityWeightFairshare", "fairshare_weight"),
    ("PriorityWeightJobSize", "size_weight"),
    ("PriorityWeightPartition", "queue_weight"),
    ("PriorityWeightQOS", "qos_weight"),
];
const BILLING: &str = "TRESBillingWeights";
/// Slurm's default for `bf_max_job_test`.
const BACKFILL_DEPTH: u32 = 500;

/// Reads the like of `CPU=1,Mem=0.25G`, for each unit of a level.
fn level_weights<'a>(
    (entry, key): (&Entry, &str),
    levels: &'a Levels,
    left_out: &mut LeftOut,
) -> Result<BTreeMap<&'a str, f64>> {
    let mut weights = BTreeMap::new();
    for item in entry.list(key) {
        let (resource, text) = item.split_once('=').unwrap_or((item, ""));
        let digits = text.trim_end_matches(char::is_alphabetic);
        let power = ["", "K", "M", "G", "T", "P"]
            .iter()
            .position(|it| it.eq_ignore_ascii_case(&text[digits.len()..]));
        let weight = digits.parse::<f64>().ok().filter(|it| it.is_finite()).zip(power);
        let (weight, power) =
            weight.ok_or_else(|| entry.odd(key, "expected the like of CPU=1,Mem=0.25G"))?;
        let Some(level) = levels.of(resource) else {
            left_out.add_for(&format!("{key} of resources that are no level"), resource);
            continue;
        };
        let power = if level == MEMORY_MIB && power > 0 { power as i32 - 2 } else { power as i32 };
        weights.insert(level, weight / 1024_f64.powi(power) * levels.unit(level));
    }
    Ok(weights)
}

/// With no weights, Slurm bills only CPUs.
pub(super) fn write_billing(
    partitions: &Partitions<'_>,
    levels: &Levels,
    toml: &mut Toml,
    left_out: &mut LeftOut,
) -> Result<()> {
    let billed = || partitions.all().iter().filter(|it| it.entry.text(BILLING).is_some());
    let mut weights = BTreeMap::from_iter(levels.names().map(|level| (level, 0.0)));
    match billed().find(|it| it.entry.lists("Default", "YES")).or(billed().next()) {
        None => weights.extend([(CORE, levels.unit(CORE))]),
        Some(chosen) => {
            let read = level_weights((chosen.entry, BILLING), levels, left_out)?;
            weights.extend(read.into_iter().map(|(level, weight)| (level, weight.clamp(0.0, 1e6))));
            let others = partitions.all().iter();
            for other in others.filter(|it| it.entry.text(BILLING) != chosen.entry.text(BILLING)) {
                let what = format!("{BILLING} of partitions that differ from `{}`", chosen.name);
                left_out.add_for(&what, other.name);
            }
        }
    }
    toml.table(&["accounting"]);
    toml.set("weights", &weights)
}

pub(super) fn write_policy(
    site: &SlurmSite,
    partitions: &Partitions<'_>,
    levels: &Levels,
    toml: &mut Toml,
    left_out: &mut LeftOut,
) -> Result<()> {
    let (order, place) =
        (order(site, partitions, levels, left_out)?, place(&site.settings, left_out)?);
    toml.table(&["policy"]);
    toml.set("place", &place)?;
    toml.table(&["policy", "order"]);
    toml.set("use", &order.plugin)?;
    order.settings.iter().try_for_each(|(key, value)| toml.set(key, value))
}

fn order(
    site: &SlurmSite,
    partitions: &Partitions<'_>,
    levels: &Levels,
    left_out: &mut LeftOut,
) -> Result<Choice> {
    let (settings, mut order) = (&site.settings, Choice::of("slurm-priority"));
    let has_flag = |flag: &str| settings.lists("PriorityFlags", flag);
    let is_normalised =
        |what| !has_flag("NO_NORMAL_ALL") && !has_flag(&format!("NO_NORMAL_{what}"));
    for (key, setting) in WEIGHTS {
        let weight = settings.number(key)?.filter(|&weight| weight > 0);
        order.settings.extend(weight.map(|weight| (setting.into(), weight.into())));
    }
    let mut by_level = level_weights((settings, "PriorityWeightTRES"), levels, left_out)?;
    by_level.retain(|_, weight| *weight != 0.0);
    for (level, weight) in by_level.iter_mut().filter(|_| is_normalised("TRES")) {
        *weight /= levels.total(level) as f64;
        left_out.add("that PriorityWeightTRES goes by a job's share of its partition, and not of the cluster");
    }
    let of_qos =
        site.qos.iter().map(|qos| Ok((qos.name("Name"), qos.number("Priority")?.unwrap_or(0))));
    let of_qos = factors(of_qos.collect::<Result<_>>()?, is_normalised("QOS"));
    if settings.lists("PriorityType", "priority/basic")
        || order.settings.is_empty() && by_level.is_empty()
    {
        return Ok(Choice::of("fifo"));
    }
    let of_queues = partitions.all().iter().map(|it| (it.name, it.job_factor)).collect();
    let days = |key| {
        let seconds =
            if settings.has(key) { settings.seconds(key)?.unwrap_or(0).into() } else { 7.0 * DAY };
        Ok::<_, super::ImportError>(json!(seconds / DAY))
    };
    let details = [
        ("age_weight", "max_age_days", days("PriorityMaxAge")?),
        ("fairshare_weight", "half_life_days", days("PriorityDecayHalfLife")?),
        ("size_weight", "favours_small", json!(settings.lists("PriorityFavorSmall", "YES"))),
        ("size_weight", "size_relative_to_time", json!(has_flag("SMALL_RELATIVE_TO_TIME"))),
        ("queue_weight", "queue_factors", json!(factors(of_queues, is_normalised("PART")))),
        ("qos_weight", "qos_factors", json!(of_qos)),
    ];
    for (weight, setting, value) in details {
        if order.settings.contains_key(weight) {
            order.settings.insert(setting.into(), value);
        }
    }
    order
        .settings
        .extend((!by_level.is_empty()).then(|| ("level_weights".into(), json!(by_level))));
    let known = ["FAIR_TREE", "SMALL_RELATIVE_TO_TIME", "NO_NORMAL_"];
    for flag in settings.list("PriorityFlags") {
        if !known.iter().any(|it| flag.to_uppercase().starts_with(it)) {
            left_out.add_for("PriorityFlags", flag);
        }
    }
    Ok(order)
}

/// Those above 0, each as its part of the highest unless the site has turned that off.
fn factors(priorities: Vec<(&str, u32)>, is_normalised: bool) -> BTreeMap<&str, f64> {
    let highest = priorities.iter().map(|it| it.1).max().filter(|_| is_normalised).unwrap_or(1);
    let above_0 = priorities.into_iter().filter(|&(_, priority)| priority > 0);
    above_0.map(|(name, priority)| (name, f64::from(priority) / f64::from(highest))).collect()
}

fn place(settings: &Entry, left_out: &mut LeftOut) -> Result<Choice> {
    const KEY: &str = "SchedulerParameters";
    let mut depth = BACKFILL_DEPTH;
    for parameter in settings.list(KEY) {
        match parameter.to_lowercase().strip_prefix("bf_max_job_test=") {
            Some(count) => {
                depth = count
                    .parse()
                    .map_err(|_| settings.odd(KEY, "bf_max_job_test is a whole number"))?
            }
            None => left_out.add_for(KEY, parameter),
        }
    }
    if settings.lists("SelectTypeParameters", "CR_LLN") {
        left_out.add("CR_LLN; jobs get the lowest nodes that fit, unless `select` is `spread`");
    }
    if settings.lists("SchedulerType", "sched/builtin") {
        left_out.add("that under sched/builtin a waiting job holds up only its own partition");
        return Ok(Choice::of("fcfs"));
    } else if settings.has("SchedulerType") && !settings.lists("SchedulerType", "sched/backfill") {
        left_out
            .add_for("SchedulerType, for which backfill stands in", settings.name("SchedulerType"));
    }
    let mut place = Choice::of("conservative");
    place.settings.insert("depth".into(), depth.into());
    Ok(place)
}
