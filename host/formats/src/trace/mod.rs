//! Logs of jobs, in any of several formats, plain or gzip.

mod batsim;
pub mod history;
mod input;
mod sacct;
mod swf;

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::str::FromStr;

use crate::Error;
use crate::text::suggest;
use crate::workload::Workload;

/// How much of a file is looked at to tell its format.
const HEAD_BYTES: u64 = 16 << 10;

/// The formats of logs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// The Standard Workload Format.
    Swf,
    /// The output of `sacct --parsable2`.
    Sacct,
    /// A Batsim workload.
    Batsim,
    /// The output of `slotwise jobs --all --json`.
    Jobs,
}

impl Format {
    const NAMED: [(&str, Self); 4] = [
        ("swf", Self::Swf),
        ("sacct", Self::Sacct),
        ("batsim", Self::Batsim),
        ("jobs", Self::Jobs),
    ];

    /// Exports are saved under any name, so only the contents count.
    fn of(head: &str) -> Self {
        let head = head.trim_start_matches('\u{feff}').trim_start();
        let rows = head.lines().map(str::trim).filter(|line| !line.starts_with([';', '#']));
        let is_sacct = |line: &str| line.contains('|') || line.to_lowercase().contains("jobid");
        match head.chars().next() {
            Some('{') => Self::Batsim,
            Some('[') if head[1..].trim_start().starts_with(['{', ']']) => Self::Jobs,
            _ if rows.take(10).any(is_sacct) => Self::Sacct,
            _ => Self::Swf,
        }
    }

    fn parse(self, input: impl BufRead) -> Result<Workload, String> {
        match self {
            Self::Swf => swf::parse(input),
            Self::Sacct => sacct::parse(input),
            Self::Batsim => batsim::parse(input),
            Self::Jobs => history::parse(input),
        }
    }

    fn expectation(self) -> &'static str {
        match self {
            Self::Swf => {
                "expected the Standard Workload Format, as UTF-8 with lines that end in LF or CRLF; if it is another, pass --format"
            }
            Self::Sacct => {
                "expected ended jobs from `sacct --parsable2`, with dates in its standard form"
            }
            Self::Batsim => "expected a Batsim workload whose profiles are delays",
            Self::Jobs => "expected ended jobs from `slotwise jobs --all --json`",
        }
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        let found = Self::NAMED.into_iter().find(|&(name, _)| name == word);
        found.map(|(_, format)| format).ok_or_else(|| suggest(word, Self::NAMED.map(|pair| pair.0)))
    }
}

/// Whether a file is a scenario, which is played and not read as a log.
pub fn is_scenario(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    // What is read of a pipe would be gone.
    let mut head = Vec::new();
    if extension == "json" && path.is_file() {
        let _left_to_the_reader =
            input::open(path).map(|it| it.take(HEAD_BYTES).read_to_end(&mut head));
    }
    let has = |key: &str| String::from_utf8_lossy(&head).contains(key);
    extension == "toml" || (has("\"cluster\"") && has("\"shape\"") && !has("\"nb_res\""))
}

/// Reads a log that has at least one usable job. Its contents tell the format, if none is given.
pub fn read(path: &Path, format: Option<Format>) -> Result<Workload, Error> {
    let read = || {
        let (mut bytes, mut head) = (input::open(path).map_err(input::unreadable)?, Vec::new());
        bytes.by_ref().take(HEAD_BYTES).read_to_end(&mut head).map_err(input::unreadable)?;
        let format = format.unwrap_or_else(|| Format::of(&String::from_utf8_lossy(&head)));
        let is_json = matches!(format, Format::Batsim | Format::Jobs);
        let whole = input::Bounded::new(head.as_slice().chain(bytes), path, is_json);
        with_jobs(format.parse(BufReader::with_capacity(1 << 16, whole))?, format.expectation())
    };
    read().map_err(|message| Error::new(path, message))
}

fn with_jobs(workload: Workload, fix: &str) -> Result<Workload, String> {
    if !workload.records.is_empty() {
        return Ok(workload);
    }
    match workload.reasons().collect::<Vec<_>>().join("; ") {
        reasons if reasons.is_empty() => Err(format!("has no jobs; {fix}")),
        reasons => Err(format!("has no usable job (skipped {reasons}); {fix}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each reason with its count.
    pub(super) fn skips(workload: &Workload) -> Vec<(&'static str, u64)> {
        workload.skipped.iter().map(|(&reason, skipped)| (reason, skipped.rows)).collect()
    }

    #[test]
    fn the_contents_tell_the_format() {
        for (head, format) in [
            ("; Note: a|b, JobID\n1 0 0 5", Format::Swf),
            ("[me@login ~]$ sacct -P\nJobID|User\n", Format::Sacct),
            ("JobID    User\n", Format::Sacct),
            ("\u{feff}\n {\"jobs\": []}", Format::Batsim),
            ("[\n {\"id\": 1}]", Format::Jobs),
        ] {
            assert_eq!(Format::of(head), format, "{head}");
        }
    }
}
