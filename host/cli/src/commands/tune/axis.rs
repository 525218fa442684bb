//! A setting that is varied, and the values that it may take.

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;
use slotwise_core::Hook;
use slotwise_formats::policy::{Choice, PolicyConfig};
use slotwise_formats::text::{excerpt, suggest};
use slotwise_sandbox::PolicyLoader;

use crate::policy_flags::parse_hook;

/// A range that spans this factor is searched by ratios, so that its low end gets its share of trials.
const BY_RATIOS_FROM: f64 = 100.0;
const BOUND_MAX: f64 = 1e15;

/// What `--vary` says.
#[derive(Clone)]
pub(super) struct Vary {
    /// As it was typed.
    name: String,
    hook: Option<Hook>,
    key: String,
    low: f64,
    high: f64,
    has_whole_bounds: bool,
}

impl Vary {
    pub(super) fn parse(text: &str) -> Result<Self> {
        const FORM: &str = "write KEY=LOW..HIGH, as in patience=0.5..4";
        let (name, range) = text.split_once('=').context(FORM)?;
        let (name, bounds) = (name.trim(), <[_; 2]>::from(range.split_once("..").context(FORM)?));
        let number =
            |text: &str| text.trim().parse::<f64>().ok().filter(|it| it.abs() <= BOUND_MAX);
        let [low, high] = bounds.map(number);
        let (low, high) =
            low.zip(high).context("LOW and HIGH are numbers of at most 15 digits, as in 0.5..4")?;
        ensure!(low <= high, "LOW is above HIGH; swap them");
        let (hook, key) = match name.split_once('.') {
            Some((hook, key)) => (Some(parse_hook(hook)?), key),
            None => (None, name),
        };
        let has_whole_bounds = bounds.iter().all(|text| text.trim().parse::<i64>().is_ok());
        Ok(Self { name: name.into(), hook, key: key.into(), low, high, has_whole_bounds })
    }
}

/// A setting that some of the chosen policies have.
pub(super) struct Axis {
    vary: Vary,
    /// Those policies, by hook and source.
    owners: Vec<(Hook, String)>,
    is_whole: bool,
    /// Its value before tuning, if they all have the same number.
    present: Option<f64>,
}

impl Axis {
    pub(super) fn find(
        vary: Vary,
        config: &PolicyConfig,
        loader: &mut PolicyLoader,
    ) -> Result<Self> {
        let mut choices = Vec::new();
        config.clone().each_choice(|hook, choice| {
            if vary.hook.is_none_or(|it| it == hook) && !choice.is_none() {
                choices.push((hook, choice.clone()));
            }
        });
        let (mut owners, mut values, mut known) = (Vec::new(), Vec::new(), Vec::new());
        let (name, mut is_whole) = (excerpt(&vary.name, 60), vary.has_whole_bounds);
        for (hook, choice) in choices {
            let plugin = loader.plugin(&choice)?;
            let defaults = &plugin.description().settings;
            let is_number = |value: &Value| value.is_number() || value.is_null();
            known.extend(
                defaults.iter().filter(|(_, it)| is_number(it)).map(|(key, _)| key.clone()),
            );
            match defaults.get(&vary.key) {
                Some(default) if is_number(default) => {
                    is_whole &= !default.is_f64();
                    values.push(choice.settings.get(&vary.key).unwrap_or(default).as_f64());
                    owners.push((hook, choice.source()));
                }
                Some(_) => {
                    bail!("--vary {name}: that setting is no number; try its values with `compare`")
                }
                None => {}
            }
        }
        known.sort();
        known.dedup();
        let fix = suggest(&vary.key, known.iter().map(String::as_str));
        let first = *values
            .first()
            .ok_or_else(|| anyhow!("--vary {name}: no chosen policy has that setting; {fix}"))?;
        let present = first.filter(|_| values.iter().all(|value| *value == first));
        Ok(Self { vary, owners, is_whole, present })
    }

    pub(super) fn name(&self) -> &str {
        &self.vary.name
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        self.vary.key == other.vary.key && self.owners.iter().any(|it| other.owners.contains(it))
    }

    /// Its present value with the place of that in its range, from 0 to 1, if it is in the range.
    pub(super) fn present(&self) -> Option<(f64, Value)> {
        let Vary { low, high, .. } = self.vary;
        let value = self.present.filter(|value| (low..=high).contains(value))?;
        let place = match self.is_by_ratios() {
            true => (value / low).ln() / (high / low).ln(),
            false => (value - low) / (high - low).max(f64::MIN_POSITIVE),
        };
        Some((
            place,
            if self.is_whole && value.fract() == 0.0 {
                (value as i64).into()
            } else {
                value.into()
            },
        ))
    }

    fn is_by_ratios(&self) -> bool {
        self.vary.low > 0.0 && self.vary.high / self.vary.low >= BY_RATIOS_FROM
    }

    /// The value at a place in its range. It has few digits, since people will read it.
    pub(super) fn at(&self, place: f64) -> Value {
        let Vary { low, high, .. } = self.vary;
        let end = if self.is_whole { high + 1.0 } else { high };
        let value = if self.is_by_ratios() {
            low * (end / low).powf(place)
        } else {
            low + (end - low) * place
        };
        if self.is_whole {
            return (value.floor().clamp(low, high) as i64).into();
        }
        let digits = 2 + (value.abs() / (high - low)).log10().clamp(0.0, 12.0).ceil() as usize;
        format!("{value:.digits$e}").parse().unwrap_or(value).clamp(low, high).into()
    }

    pub(super) fn set(&self, config: &mut PolicyConfig, value: &Value) {
        config.each_choice(|hook, choice: &mut Choice| {
            if self.owners.contains(&(hook, choice.source())) {
                choice.settings.insert(self.vary.key.clone(), value.clone());
            }
        });
    }
}
