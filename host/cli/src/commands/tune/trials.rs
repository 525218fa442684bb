//! Replaying the parts of a log under varied settings.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use indicatif::ProgressBar;
use serde::Serialize;
use serde_json::{Map, Value};
use slotwise_core::Time;
use slotwise_formats::policy::PolicyConfig;
use slotwise_sandbox::PolicyLoader;
use slotwise_sim::{Metrics, Recorded, Replay, ReplaySetup};

use super::axis::{Axis, Vary};
use super::search::Point;
use crate::policy_flags::policy_loader;

/// The figure that is to be as low as it can.
#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Goal {
    Slowdown,
    MeanWait,
    P95Wait,
}

impl Goal {
    pub(super) fn of(self, metrics: &Metrics) -> f64 {
        match self {
            Self::Slowdown => metrics.mean_bounded_slowdown,
            Self::MeanWait => metrics.mean_wait,
            Self::P95Wait => metrics.p95_wait as f64,
        }
    }

    pub(super) fn name(self) -> &'static str {
        ["mean bounded slowdown", "mean wait", "95th percentile of the waits"][self as usize]
    }
}

/// By the names of `--vary`.
pub(super) type Settings = Map<String, Value>;

/// Some settings, and what came of them on the earlier part.
#[derive(Serialize)]
pub(super) struct Trial {
    pub(super) settings: Settings,
    #[serde(skip)]
    pub(super) point: Point,
    #[serde(flatten)]
    pub(super) measured: Measured,
}

/// It has either figures or an error.
#[derive(Default, Serialize)]
pub(super) struct Measured {
    #[serde(flatten)]
    pub(super) metrics: Option<Metrics>,
    pub(super) error: Option<String>,
    /// Those of the same jobs in the log.
    #[serde(skip)]
    pub(super) recorded: Option<Metrics>,
}

/// Policies, and those of their settings that may vary.
pub(super) struct Subject {
    config: PolicyConfig,
    loader: PolicyLoader,
    axes: Vec<Axis>,
}

impl Subject {
    /// Fails at once if a policy refuses an end of a range.
    pub(super) fn new(config: PolicyConfig, varied: &[Vary]) -> Result<Self> {
        let (mut loader, mut axes) = (policy_loader(config.limits)?, Vec::<Axis>::new());
        loader.instantiate(&config)?;
        for vary in varied {
            let axis = Axis::find(vary.clone(), &config, &mut loader)?;
            let name = slotwise_formats::text::excerpt(axis.name(), 60);
            ensure!(
                !axes.iter().any(|it| it.overlaps(&axis)),
                "--vary {name}: that setting is varied twice; keep one"
            );
            for value in [0.0, 1.0].map(|place| axis.at(place)) {
                let mut config = config.clone();
                axis.set(&mut config, &value);
                loader
                    .instantiate(&config)
                    .with_context(|| format!("--vary {name}: at {value}"))?;
            }
            axes.push(axis);
        }
        Ok(Self { config, loader, axes })
    }

    pub(super) fn axes(&self) -> usize {
        self.axes.len()
    }

    /// The settings as they are, if all are within their ranges.
    pub(super) fn present(&self) -> Option<(Point, Settings)> {
        let each = self
            .axes
            .iter()
            .map(|it| it.present().map(|(place, value)| (place, (it.name().into(), value))));
        each.collect()
    }

    pub(super) fn settings_at(&self, point: &Point) -> Settings {
        self.axes
            .iter()
            .zip(point)
            .map(|(axis, &place)| (axis.name().into(), axis.at(place)))
            .collect()
    }

    /// A setting that is left out stays as it is.
    pub(super) fn with(&self, settings: &Settings) -> PolicyConfig {
        let mut config = self.config.clone();
        for (axis, value) in self.axes.iter().filter_map(|it| Some((it, settings.get(it.name())?)))
        {
            axis.set(&mut config, value);
        }
        config
    }

    /// Replays the log up to the end of `times`, and measures the jobs that were submitted within them.
    pub(super) fn measure(
        &self,
        settings: &Settings,
        (setup, times): (&ReplaySetup, &Range<Time>),
        progress: &ProgressBar,
    ) -> Measured {
        let measure = || {
            let policies = self.loader.clone().instantiate(&self.with(settings))?.policies;
            let Replay { runs, faults, .. } =
                Replay::before(times.end, setup, policies, &mut || progress.inc(1))?;
            if let Some(fault) = faults.first() {
                anyhow::bail!("{}", fault.first);
            }
            let (records, processors) = (&setup.workload().records, setup.machine().processors());
            let [metrics, recorded] =
                [Metrics::within, Recorded::within].map(|of| of(times, records, &runs, processors));
            Ok(Measured { metrics, recorded, error: None })
        };
        measure().unwrap_or_else(|error| Measured {
            error: Some(format!("{error:#}")),
            ..Measured::default()
        })
    }
}
