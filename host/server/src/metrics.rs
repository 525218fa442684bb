//! The metrics, for Prometheus.

use std::collections::BTreeMap;
use std::time::Duration;

use prometheus::core::Collector;
use prometheus::proto::{Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType};
use prometheus::{Histogram, HistogramOpts, TextEncoder};

use crate::trouble::Trouble;
use crate::wire::{ActivePolicy, PolicyStatus};

const CYCLE_BUCKETS: [f64; 8] = [0.0001, 0.001, 0.005, 0.025, 0.1, 0.5, 2.0, 10.0];

/// Counts since the daemon started.
#[derive(Clone, Default)]
pub(crate) struct Counters {
    cycles: CycleTimes,
    pub(crate) queued: usize,
    pub(crate) running: usize,
    pub(crate) submitted: u64,
    pub(crate) ended: BTreeMap<&'static str, u64>,
    /// The calls of the command for ended jobs, by their result.
    pub(crate) end_calls: BTreeMap<&'static str, u64>,
    pub(crate) swaps_refused: u64,
}

#[derive(Clone)]
struct CycleTimes(Histogram);

impl Default for CycleTimes {
    fn default() -> Self {
        let options =
            HistogramOpts::new("slotwise_cycle_seconds", "How long scheduling cycles take.");
        let histogram = Histogram::with_opts(options.buckets(CYCLE_BUCKETS.into()));
        Self(histogram.expect("the name is valid and the buckets ascend"))
    }
}

impl Counters {
    pub(crate) fn count_cycle(&self, time: Duration) {
        self.cycles.0.observe(time.as_secs_f64());
    }
}

/// The value for each list of labels.
type Series<'a> = BTreeMap<Vec<(&'a str, &'a str)>, f64>;

fn single(value: f64) -> Series<'static> {
    Series::from([(Vec::new(), value)])
}

/// The values are counted elsewhere and read at each scrape, so there is no registry.
fn family(name: &str, kind: MetricType, help: &str, series: Series<'_>) -> MetricFamily {
    let mut metrics = Vec::new();
    for (labels, value) in series {
        let mut metric = Metric::from_label(labels.into_iter().map(label).collect());
        if kind == MetricType::COUNTER {
            let mut counter = Counter::default();
            counter.set_value(value);
            metric.set_counter(counter);
        } else {
            let mut gauge = Gauge::default();
            gauge.set_value(value);
            metric.set_gauge(gauge);
        }
        metrics.push(metric);
    }
    let mut family = MetricFamily::default();
    family.set_name(format!("slotwise_{name}"));
    family.set_help(help.into());
    family.set_field_type(kind);
    family.set_metric(metrics);
    family
}

fn label((name, value): (&str, &str)) -> LabelPair {
    let mut label = LabelPair::default();
    label.set_name(name.into());
    label.set_value(value.into());
    label
}

/// A plugin that is twice in one list has one series.
fn per_policy(policies: &[ActivePolicy], value: fn(&ActivePolicy) -> f64) -> Series<'_> {
    let mut series = Series::new();
    for policy in policies {
        let labels =
            vec![("queue", &*policy.queue), ("hook", &policy.hook), ("plugin", &policy.name)];
        *series.entry(labels).or_default() += value(policy);
    }
    series
}

pub(crate) fn render(counters: &Counters, status: &PolicyStatus) -> prometheus::Result<String> {
    let gauge = |name, help, series| family(name, MetricType::GAUGE, help, series);
    let counter = |name, help, series| family(name, MetricType::COUNTER, help, series);
    let each = |value| per_policy(&status.active, value);
    let ended =
        counters.ended.iter().map(|(&state, &count)| (vec![("state", state)], count as f64));
    let end_calls =
        counters.end_calls.iter().map(|(&result, &count)| (vec![("result", result)], count as f64));
    let troubles = Trouble::ALL.iter().map(|trouble| {
        (vec![("kind", trouble.name())], status.troubles.contains_key(trouble.name()).into())
    });
    let mut families = counters.cycles.0.collect();
    families.extend([
        gauge("jobs_queued", "Waiting and held jobs.", single(counters.queued as f64)),
        gauge("jobs_running", "Running jobs.", single(counters.running as f64)),
        counter("jobs_submitted_total", "Jobs accepted.", single(counters.submitted as f64)),
        counter("jobs_ended_total", "Jobs that have ended, by state.", ended.collect()),
        counter("end_calls_total", "Calls of `on_end`, by result.", end_calls.collect()),
        gauge(
            "queues_paused",
            "Queues that a failed policy has paused.",
            single(status.paused.len() as f64),
        ),
        gauge("trouble", "Whether this is wrong just now.", troubles.collect()),
        gauge("policy_generation", "The active generation.", single(status.generation as f64)),
        counter(
            "policy_swaps_refused_total",
            "Swaps that were refused.",
            single(counters.swaps_refused as f64),
        ),
        counter("plugin_calls_total", "Calls since the last swap.", each(|it| it.calls as f64)),
        counter("plugin_seconds_total", "The time of those calls.", each(|it| it.seconds)),
        counter("plugin_faults_total", "Those of them that failed.", each(|it| it.faults as f64)),
        gauge(
            "plugin_memory_bytes",
            "Memory after the last call.",
            each(|it| it.memory_bytes as f64),
        ),
        gauge(
            "plugin_set_aside",
            "Whether it has failed too often in a row.",
            each(|it| it.set_aside_until.is_some().into()),
        ),
    ]);
    if let Some(order) = &status.order {
        let unordered = order.waiting.saturating_sub(order.ordered);
        families.extend([
            counter(
                "order_updates_total",
                "Updates of Slurm's priorities.",
                single(order.updates as f64),
            ),
            gauge(
                "order_jobs_left",
                "Slurm's jobs that lack their priority.",
                single(unordered as f64),
            ),
        ]);
    }
    // The encoder refuses a family with no series, such as that of ended jobs on a new daemon.
    families.retain(|family| !family.get_metric().is_empty());
    TextEncoder::new().encode_to_string(&families)
}
