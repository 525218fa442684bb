//! Results go to standard output, and everything else to standard error.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use serde::Serialize;
use slotwise_formats::amendment::Amendment;
use slotwise_formats::plan::FaultEntry;

pub(crate) fn text(text: impl Display) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    writeln!(out, "{text}")?;
    out.flush()
}

pub(crate) fn json(value: &impl Serialize) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    serde_json::to_writer(&mut out, value)?;
    writeln!(out)?;
    out.flush()
}

/// Unlike `eprintln!`, it does not panic when the terminal has gone.
pub(crate) fn note(text: impl Display) {
    let _nowhere_to_say_so = writeln!(io::stderr(), "{text}");
}

pub(crate) fn fault(fault: &FaultEntry) {
    note(format_args!("fault: {fault}{}", fault.frames_in_lines()));
}

/// `1 job`, `2 jobs`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// JSON if that is asked for, and otherwise what `render` makes of the value.
pub(crate) fn either<T: Serialize, R: Display>(
    is_json: bool,
    value: &T,
    render: impl FnOnce(&T) -> R,
) -> io::Result<()> {
    if is_json { json(value) } else { text(render(value)) }
}

/// An instant in this machine's time zone, with the date unless that is today's.
pub(crate) fn time_of_day(time: i64) -> String {
    let Ok(instant) = jiff::Timestamp::from_second(time) else { return "far off".into() };
    let zoned = instant.to_zoned(jiff::tz::TimeZone::system());
    zoned
        .strftime(if zoned.date() == jiff::Zoned::now().date() {
            "%H:%M:%S"
        } else {
            "%Y-%m-%d %H:%M:%S"
        })
        .to_string()
}

/// The value as text, or nothing.
pub(crate) fn or_blank(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

pub(crate) fn warning(warning: impl std::fmt::Display) {
    note(format_args!("warning: {warning}"));
}

pub(crate) fn amendments(amendments: &[Amendment]) {
    for amendment in amendments {
        note(format_args!("note: {amendment}"));
    }
}
