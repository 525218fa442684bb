//! `slotwise tune`.

mod advice;
mod axis;
mod search;
mod trials;

use std::ops::Range;

use anyhow::{Result, ensure};
use axis::Vary;
use clap::Args;
use indicatif::ProgressBar;
use search::Search;
use serde::Serialize;
use slotwise_core::{Seconds, Time};
use slotwise_formats::syntax::{format_seconds, parse_seconds};
use slotwise_sim::{Metrics, ReplaySetup, submission_at};
use trials::{Goal, Measured, Settings, Subject, Trial};

use crate::policy_flags::PolicyFlags;
use crate::replaying::{Coverage, on_all_cores, progress};
use crate::trace_flags::{TraceFlags, for_replay};
use crate::{Status, output};

#[derive(Args)]
#[command(after_help = "\
The settings are chosen on the earlier part of the log, and then tested on the later part.

Example:
  slotwise tune week.swf --order adaptive --place adaptive --vary patience=0.5..4 --vary ageing=0..10")]
pub(crate) struct Tune {
    #[command(flatten)]
    trace: TraceFlags,
    /// A setting and its range; repeat it. KEY is HOOK.KEY, or a bare key for every hook that has it
    #[arg(long, value_name = "KEY=LOW..HIGH", value_parser = Vary::parse, required = true)]
    vary: Vec<Vary>,
    /// How many settings are tried
    #[arg(long, value_name = "COUNT", default_value_t = 32, value_parser = clap::value_parser!(u16).range(1..=10_000))]
    trials: u16,
    /// Rules out settings under which a job of the earlier part waits longer, in seconds or as 2d
    #[arg(long, value_name = "DURATION", value_parser = parse_seconds)]
    max_wait: Option<Seconds>,
    /// The figure to lower
    #[arg(long, value_name = "FIGURE", value_enum, default_value_t = Goal::Slowdown)]
    goal: Goal,
    /// The percentage of the jobs that make the earlier part
    #[arg(long, value_name = "PERCENT", default_value_t = 50, value_parser = clap::value_parser!(u8).range(1..=99))]
    train: u8,
    /// The same seed tries the same settings
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Print JSON instead of TOML
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    policies: PolicyFlags,
}

#[derive(Serialize)]
struct Parts<T> {
    train: T,
    test: T,
}

#[derive(Serialize)]
struct Tuning<'a> {
    recorded: Parts<Option<Metrics>>,
    best: &'a Settings,
    train: Metrics,
    test: Metrics,
    /// With the settings as they were.
    baseline: Parts<Option<Metrics>>,
    lines: String,
    seed: u64,
    #[serde(flatten)]
    coverage: Coverage<'a>,
    trials: &'a [Trial],
}

impl Tune {
    pub(crate) fn execute(self) -> Result<Status> {
        let config = self.trace.config()?;
        let policies = self.policies.apply(for_replay(config.policy_config.clone()))?;
        let (subject, setup) = (Subject::new(policies, &self.vary)?, self.trace.setup(&config)?);
        let records = &setup.workload().records;
        let split = submission_at(records, f64::from(self.train) / 100.0);
        let (earlier, later) = (Time::MIN..split, split..Time::MAX);
        let earlier_jobs = records.iter().filter(|job| earlier.contains(&job.submitted)).count();
        ensure!(
            earlier_jobs > 0,
            "no job was submitted before the later part; raise --train, or tune on a longer log"
        );

        let progress = progress(earlier_jobs * (usize::from(self.trials) + 1) + 2 * records.len())?;
        let trials = self.search(&subject, (&setup, &earlier), &progress)?;
        let Some((best, train)) = self.best_of(&trials) else {
            drop(progress);
            output::note(format_args!("error: {}", self.why_none(&trials)));
            return Ok(Status::Failure);
        };
        let untuned = Settings::new();
        let last = vec![(&best.settings, &later), (&untuned, &later), (&untuned, &earlier)];
        let last =
            on_all_cores(last, |(it, times)| subject.measure(it, (&setup, times), &progress))?;
        drop(progress);
        let Measured { metrics: Some(test), .. } = last[0] else {
            let error = output::or_blank(last[0].error.as_ref());
            output::note(format_args!("error: the best settings fail on the later part: {error}"));
            return Ok(Status::Failure);
        };
        self.warn(&trials, &test);
        let tuning = Tuning {
            recorded: Parts { train: best.measured.recorded, test: last[0].recorded },
            best: &best.settings,
            train,
            test,
            baseline: Parts { train: last[2].metrics, test: last[1].metrics },
            lines: advice::lines(subject.with(&best.settings), &config.policy_config)?,
            seed: self.seed,
            coverage: Coverage::of(&setup),
            trials: &trials,
        };
        output::either(self.json, &tuning, |tuning| advice::render(tuning, self.goal))?;
        Ok(Status::Success)
    }

    /// The present settings are the first trial, so that the best is no worse than they are.
    fn search(
        &self,
        subject: &Subject,
        earlier: (&ReplaySetup, &Range<Time>),
        progress: &ProgressBar,
    ) -> Result<Vec<Trial>> {
        let (mut search, mut present) = (Search::new(self.seed, subject.axes()), subject.present());
        let mut trials = Vec::<Trial>::new();
        for (count, radius) in search::rounds(self.trials.into()).into_iter().filter(|it| it.0 > 0)
        {
            let mut round = Vec::from_iter(present.take());
            let best = self.best_of(&trials).map(|(best, _)| &best.point);
            for point in search.points(count - round.len(), best, radius) {
                let settings = subject.settings_at(&point);
                let mut known =
                    trials.iter().map(|it| &it.settings).chain(round.iter().map(|it| &it.1));
                if !known.any(|known| *known == settings) {
                    round.push((point, settings));
                }
            }
            trials.extend(on_all_cores(round, |(point, settings)| Trial {
                measured: subject.measure(&settings, earlier, progress),
                settings,
                point,
            })?);
            // A log of a batch job has no bar.
            if let Some((_, best)) = self.best_of(&trials).filter(|_| progress.is_hidden()) {
                let (done, name, figure) =
                    (output::counted(trials.len(), "trial"), self.goal.name(), self.goal.of(&best));
                output::note(format_args!("after {done}, the lowest {name} is {figure:.2}"));
            }
        }
        Ok(trials)
    }

    fn is_within_bound(&self, metrics: &Metrics) -> bool {
        self.max_wait.is_none_or(|most| metrics.max_wait <= most.into())
    }

    /// The first of those that are equally good.
    fn best_of<'a>(&self, trials: &'a [Trial]) -> Option<(&'a Trial, Metrics)> {
        let sound = trials.iter().filter_map(|trial| Some((trial, trial.measured.metrics?)));
        let within = sound.filter(|(_, metrics)| self.is_within_bound(metrics));
        within.min_by(|a, b| self.goal.of(&a.1).total_cmp(&self.goal.of(&b.1)))
    }

    fn why_none(&self, trials: &[Trial]) -> String {
        match trials.iter().filter_map(|trial| Some(trial.measured.metrics?.max_wait)).min() {
            Some(least) => format!(
                "in every trial a job waits longer than --max-wait, and at best for {} ({least} s); raise it, or widen the ranges",
                format_seconds(least)
            ),
            None => format!(
                "every trial failed: {}",
                output::or_blank(trials[0].measured.error.as_ref())
            ),
        }
    }

    fn warn(&self, trials: &[Trial], test: &Metrics) {
        let errors = Vec::from_iter(trials.iter().filter_map(|it| it.measured.error.as_ref()));
        if let Some(first) = errors.first() {
            output::warning(format_args!(
                "{} failed, and could not be chosen; the first: {first}",
                output::counted(errors.len(), "trial")
            ));
        }
        if !self.is_within_bound(test) {
            let longest = format_seconds(test.max_wait);
            output::warning(format_args!(
                "on the later part a job waits {longest}, which is longer than --max-wait"
            ));
        }
    }
}
