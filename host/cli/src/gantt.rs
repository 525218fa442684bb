//! Bars on a time line, for a column of a table.

use slotwise_core::{Time, Window};
use slotwise_formats::syntax::format_seconds;

const WIDTH: usize = 36;

pub(crate) struct Gantt {
    shown: Window,
}

impl Gantt {
    pub(crate) fn new(now: Time, last_end: Time) -> Self {
        Self { shown: Window { start: now, end: last_end.max(now + 1) } }
    }

    pub(crate) fn heading(&self) -> String {
        let end = format!("+{}", format_seconds(self.shown.end - self.shown.start));
        format!("NOW{end:>width$}", width = WIDTH - 3)
    }

    /// However short the window, its bar shows.
    pub(crate) fn bar(&self, window: Window, fill: char) -> String {
        let length = (self.shown.end - self.shown.start) as f64;
        let column = |time: Time| {
            ((time - self.shown.start).max(0) as f64 / length * WIDTH as f64).round() as usize
        };
        let first = column(window.start).min(WIDTH - 1);
        let filled = first..column(window.end).max(first + 1);
        (0..WIDTH).map(|column| if filled.contains(&column) { fill } else { '·' }).collect()
    }
}
