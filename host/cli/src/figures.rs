//! The figures of replays as text, for the terminal and the report alike.

use slotwise_formats::syntax::format_seconds;
use slotwise_sim::{Metrics, Recorded};

/// A replay whose mean wait is within this share of the recorded one is said to be close.
const CLOSE: f64 = 0.1;

/// One column of figures.
pub(crate) struct Measure {
    /// For the terminal, where `>` aligns it to the right.
    pub(crate) heading: &'static str,
    pub(crate) title: &'static str,
    pub(crate) is_more_better: bool,
    value: fn(&Metrics) -> Option<f64>,
    pub(crate) spell: fn(f64) -> String,
}

const fn wait(
    heading: &'static str,
    title: &'static str,
    value: fn(&Metrics) -> Option<f64>,
) -> Measure {
    let spell = |seconds: f64| format_seconds(seconds.round() as i64);
    Measure { heading, title, is_more_better: false, value, spell }
}

pub(crate) const MEASURES: [Measure; 6] = [
    wait(">MEAN WAIT", "Mean wait", |metrics| Some(metrics.mean_wait)),
    wait(">P95", "95th percentile", |metrics| Some(metrics.p95_wait as f64)),
    wait(">LONGEST", "Longest wait", |metrics| Some(metrics.max_wait as f64)),
    Measure {
        heading: ">SLOWDOWN",
        title: "Bounded slowdown",
        is_more_better: false,
        value: |metrics| Some(metrics.mean_bounded_slowdown),
        spell: |slowdown| format!("{slowdown:.1}"),
    },
    Measure {
        heading: ">USED",
        title: "Utilisation",
        is_more_better: true,
        value: |metrics| Some(metrics.utilisation),
        spell: |share| format!("{:.1}%", share * 100.0),
    },
    Measure {
        heading: ">FAIRNESS",
        title: "Fairness",
        is_more_better: true,
        value: |metrics| metrics.fairness,
        spell: |index| format!("{index:.2}"),
    },
];

impl Measure {
    pub(crate) fn of(&self, metrics: Option<&Metrics>) -> Option<f64> {
        metrics.and_then(self.value)
    }
}

/// The headings of a table, with one for each measure after the first.
pub(crate) fn headings(first: &str) -> impl Iterator<Item = &str> {
    [first].into_iter().chain(MEASURES.map(|measure| measure.heading))
}

/// A row of such a table.
pub(crate) fn row(label: &str, metrics: Option<&Metrics>) -> impl Iterator<Item = String> {
    let figures =
        MEASURES.map(|measure| measure.of(metrics).map(measure.spell).unwrap_or_default());
    [label.into()].into_iter().chain(figures)
}

/// `-12%`, or `×14`.
pub(crate) fn change(ratio: f64) -> String {
    match ratio {
        10.0.. => format!("×{ratio:.0}"),
        _ if (ratio - 1.0).abs() < 0.005 => "0%".into(),
        _ => format!("{:+.0}%", (ratio - 1.0) * 100.0),
    }
}

/// Says how far a replay of so many jobs is from what really happened.
pub(crate) fn distance(recorded: &Recorded, jobs: usize, replay: &str) -> String {
    let Some(replayed) = recorded.replayed_mean_wait else {
        return format!("The recorded waits cannot be set against {replay}, which stalled.");
    };
    let (real, known) = (recorded.metrics.mean_wait, recorded.metrics.jobs);
    let [in_replay, in_log] = [replayed, real].map(|mean| format_seconds(mean.round() as i64));
    let among = if known < jobs {
        format!(", of the {known} jobs whose waits are in the log,")
    } else {
        String::new()
    };
    let gap = match replayed / real {
        ratio if ratio.is_finite() => format!(
            "{:.0}% {}",
            (ratio - 1.0).abs() * 100.0,
            if ratio < 1.0 { "below" } else { "above" }
        ),
        _ => "against".into(),
    };
    let advice = match (replayed - real).abs() > (CLOSE * real).max(1.0) {
        _ if recorded.metrics.utilisation > 1.0 => {
            "\nThe log's jobs used more processors than this machine has, so they ran on a larger one."
        }
        true => {
            "\nIt lacks something of the site, such as its policies, limits or outages. Compare replays with each other, and not with the log."
        }
        false => "",
    };
    format!("The mean wait{among} is {in_replay} in {replay}, {gap} the recorded {in_log}.{advice}")
}
