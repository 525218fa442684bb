//! Results go to standard output, and everything else to standard error.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use serde::Serialize;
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
    note(format_args!("fault: {fault}"));
    fault.backtrace.iter().for_each(|frame| note(format_args!("    in {frame}")));
}

/// `1 job`, `2 jobs`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
