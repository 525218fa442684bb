//! The progress of `plugin check`: one line that changes on a terminal, and plain lines in a log.

use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use slotwise_harness::Progress;

use crate::output;

/// A log gets a line this often within a stage, so that a slow check does not look hung.
const LOG_INTERVAL: Duration = Duration::from_secs(10);

pub(super) struct ProgressLine {
    bar: ProgressBar,
    /// The stage of the last line in the log, and when that was written.
    logged: (String, Instant),
}

impl ProgressLine {
    pub(super) fn new() -> Result<Self> {
        let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}")?;
        let bar =
            ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
        bar.enable_steady_tick(Duration::from_millis(100));
        Ok(Self { bar, logged: (String::new(), Instant::now()) })
    }

    pub(super) fn show(&mut self, Progress { stage, done, total }: &Progress) {
        let line = || match done {
            0 => stage.clone(),
            _ => format!("{stage}: {done} of {total}"),
        };
        if !self.bar.is_hidden() {
            self.bar.set_message(line());
        } else if self.logged.0 != *stage || self.logged.1.elapsed() >= LOG_INTERVAL {
            output::note(format_args!("[{:>3}s] {}", self.bar.elapsed().as_secs(), line()));
            self.logged = (stage.clone(), Instant::now());
        }
    }
}
