//! Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::time::Duration;

use crate::wire::{ActivePolicy, PolicyStatus};

const CYCLE_BUCKETS: [f64; 9] = [0.0001, 0.001, 0.005, 0.025, 0.1, 0.5, 2.0, 10.0, f64::INFINITY];

/// Counts since the daemon started.
#[derive(Clone, Default)]
pub(crate) struct Counters {
    /// How many cycles took at most each bucket's time.
    cycles: [u64; CYCLE_BUCKETS.len()],
    cycle_seconds: f64,
    pub(crate) queued: usize,
    pub(crate) running: usize,
    pub(crate) submitted: u64,
    pub(crate) ended: BTreeMap<&'static str, u64>,
    pub(crate) swaps_refused: u64,
}

impl Counters {
    pub(crate) fn count_cycle(&mut self, time: Duration) {
        self.cycle_seconds += time.as_secs_f64();
        self.cycles
            .iter_mut()
            .zip(CYCLE_BUCKETS)
            .for_each(|(count, most)| *count += u64::from(time.as_secs_f64() <= most));
    }
}

#[derive(Default)]
struct Exposition(String);

impl Exposition {
    fn family(&mut self, name: &str, kind: &str, help: &str) -> &mut Self {
        let _ = write!(self.0, "# HELP slotwise_{name} {help}\n# TYPE slotwise_{name} {kind}\n");
        self
    }

    fn sample(&mut self, name: &str, labels: &[(&str, &str)], value: impl Display) {
        let label = |(name, value): &(&str, &str)| {
            format!(
                "{name}=\"{}\"",
                value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n")
            )
        };
        let labels = if labels.is_empty() {
            String::new()
        } else {
            format!("{{{}}}", labels.iter().map(label).collect::<Vec<_>>().join(","))
        };
        let _ = writeln!(self.0, "slotwise_{name}{labels} {value}");
    }

    fn single(&mut self, name: &str, kind: &str, help: &str, value: impl Display) {
        self.family(name, kind, help).sample(name, &[], value);
    }

    /// A plugin that is twice in one blend has one series.
    fn per_policy(
        &mut self,
        (name, kind, help): (&str, &str, &str),
        policies: &[ActivePolicy],
        value: fn(&ActivePolicy) -> f64,
    ) {
        let mut series = BTreeMap::<_, f64>::new();
        for policy in policies {
            *series
                .entry([
                    ("queue", &*policy.queue),
                    ("hook", &policy.hook),
                    ("plugin", &policy.name),
                ])
                .or_default() += value(policy);
        }
        self.family(name, kind, help);
        series.into_iter().for_each(|(labels, value)| self.sample(name, &labels, value));
    }
}

pub(crate) fn render(counters: &Counters, status: &PolicyStatus) -> String {
    let mut text = Exposition::default();
    text.family("cycle_seconds", "histogram", "How long scheduling cycles take.");
    for (count, most) in counters.cycles.iter().zip(CYCLE_BUCKETS) {
        text.sample(
            "cycle_seconds_bucket",
            &[("le", &most.to_string().replace("inf", "+Inf"))],
            count,
        );
    }
    text.sample("cycle_seconds_sum", &[], counters.cycle_seconds);
    text.sample("cycle_seconds_count", &[], counters.cycles[CYCLE_BUCKETS.len() - 1]);
    text.single("jobs_queued", "gauge", "Waiting and held jobs.", counters.queued);
    text.single("jobs_running", "gauge", "Running jobs.", counters.running);
    text.single("jobs_submitted_total", "counter", "Jobs accepted.", counters.submitted);
    text.family("jobs_ended_total", "counter", "Jobs that have ended, by state.");
    counters
        .ended
        .iter()
        .for_each(|(state, count)| text.sample("jobs_ended_total", &[("state", state)], count));
    text.single(
        "queues_paused",
        "gauge",
        "Queues that a failed policy has paused.",
        status.paused.len(),
    );
    text.single("policy_generation", "gauge", "The active generation.", status.generation);
    text.single(
        "policy_swaps_refused_total",
        "counter",
        "Swaps that were refused.",
        counters.swaps_refused,
    );
    let policies = &status.active;
    text.per_policy(
        ("plugin_calls_total", "counter", "Calls since the last swap."),
        policies,
        |policy| policy.calls as f64,
    );
    text.per_policy(
        ("plugin_seconds_total", "counter", "The time of those calls."),
        policies,
        |policy| policy.seconds,
    );
    text.per_policy(
        ("plugin_faults_total", "counter", "Those of them that failed."),
        policies,
        |policy| policy.faults as f64,
    );
    text.per_policy(
        ("plugin_memory_bytes", "gauge", "Memory after the last call."),
        policies,
        |policy| policy.memory_bytes as f64,
    );
    text.per_policy(
        ("plugin_set_aside", "gauge", "Whether it has failed too often in a row."),
        policies,
        |policy| policy.set_aside_until.is_some().into(),
    );
    text.0
}
