//! Logs of jobs, in any of several formats, plain or gzip.

mod batsim;
mod collector;
mod error;
pub mod history;
mod input;
mod json;
mod sacct;
mod swf;

use std::io::{self, BufRead, Read};
use std::path::Path;
use std::str::FromStr;

use collector::{Pass, with_jobs};
pub use error::TraceError;
use input::Bounded;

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
    /// The output of `sacct`.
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
        let is_sacct = |line: &str| {
            line.contains('|') || line.to_lowercase().replace([' ', '_'], "").contains("jobid")
        };
        match head.chars().next() {
            Some('{') => Self::Batsim,
            Some('[') if head[1..].trim_start().starts_with(['{', ']']) => Self::Jobs,
            _ if rows.take(10).any(is_sacct) => Self::Sacct,
            _ => Self::Swf,
        }
    }

    fn is_json(self) -> bool {
        matches!(self, Self::Batsim | Self::Jobs)
    }

    /// The largest log that is read without being checked first. Its jobs can take some twenty
    /// times its size in SWF, and fifty in the other formats.
    fn unchecked_bytes_max(self) -> u64 {
        if self == Self::Swf { 32 << 20 } else { 8 << 20 }
    }

    fn parse(self, input: &mut dyn Read, pass: Pass) -> Result<Workload, TraceError> {
        let input: &mut dyn BufRead = &mut Bounded::buffered(input, self.is_json());
        let workload = match self {
            Self::Swf => swf::parse(input, pass),
            Self::Sacct => sacct::parse(input, pass),
            Self::Batsim => batsim::parse(input, pass),
            Self::Jobs => history::parse(input, pass),
        };
        with_jobs(workload?, self.expectation())
    }

    /// How many bytes it has, unless it is past a limit.
    fn measure(self, input: &mut dyn Read) -> io::Result<u64> {
        io::copy(&mut Bounded::buffered(input, self.is_json()), &mut io::sink())
    }

    fn expectation(self) -> &'static str {
        match self {
            Self::Swf => {
                "expected the Standard Workload Format, as UTF-8 with lines that end in LF or CRLF; if it is another, pass --format"
            }
            Self::Sacct => sacct::ADVICE,
            Self::Batsim => "expected a Batsim workload whose profiles are delays",
            Self::Jobs => "expected ended jobs from `slotwise jobs --all --json`",
        }
    }
}

/// A word that names no [`Format`]. The message is only the fix, since its reader has just typed it.
#[derive(Debug, thiserror::Error)]
#[error("{}", suggest(.0, Format::NAMED.map(|(name, _)| name)))]
pub struct UnknownFormat(String);

impl FromStr for Format {
    type Err = UnknownFormat;

    fn from_str(word: &str) -> Result<Self, UnknownFormat> {
        let found = Self::NAMED.into_iter().find(|&(name, _)| name == word);
        found.map(|(_, format)| format).ok_or_else(|| UnknownFormat(word.into()))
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
    read_checked(path, format, |_| Ok(()))
}

/// Like [`read`], for a caller that has its own reasons to refuse a log.
///
/// A large file is checked to its end before its jobs are kept, so that a refusal takes little
/// memory. `check` is then shown what it says of its machine, with only its narrowest job.
pub fn read_checked<E: From<Error>>(
    path: &Path,
    format: Option<Format>,
    check: impl FnOnce(&Workload) -> Result<(), E>,
) -> Result<Workload, E> {
    let bad = |error: TraceError| Error::new(path, error);
    let unreadable = |error: io::Error| bad(error.into());
    let open = || input::open(path).map_err(unreadable);
    let (mut rest, mut head) = (open()?, Vec::new());
    rest.by_ref().take(HEAD_BYTES).read_to_end(&mut head).map_err(unreadable)?;
    let format = match (format, String::from_utf8_lossy(&head)) {
        (Some(format), _) => format,
        (None, head) if is_slurm_json(&head) => {
            return Err(bad(TraceError::SlurmJson { fix: sacct::ADVICE }).into());
        }
        (None, head) => Format::of(&head),
    };
    // A pipe can be read only once.
    if path.is_file() {
        let bytes = format.measure(&mut open()?).map_err(unreadable)?;
        if bytes > format.unchecked_bytes_max() {
            check(&format.parse(&mut open()?, Pass::Check).map_err(bad)?)?;
        }
    }
    Ok(format.parse(&mut head.as_slice().chain(rest), Pass::Keep).map_err(bad)?)
}

/// `sacct --json` and `squeue --json` have a list of `jobs`, as Batsim does.
fn is_slurm_json(head: &str) -> bool {
    let has = |key| head.contains(key);
    head.trim_start().starts_with('{')
        && (has("\"allocation_nodes\"") || has("\"allocating_node\""))
        && !has("\"subtime\"")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each reason with its count.
    pub(super) fn skips(workload: &Workload) -> Vec<(&'static str, u64)> {
        workload.skipped.iter().map(|(&reason, skipped)| (reason, skipped.rows)).collect()
    }

    #[test]
    fn a_check_keeps_only_the_narrowest_job() {
        let swf = |width| format!("1 0 0 5 {width} -1 -1 -1 9 -1 1 1 1 1 1 1 -1 -1\n");
        let sacct =
            |width| format!("JobID|Submit|ElapsedRaw|NCPUS\n{width}|1000000000|5|{width}\n");
        let batsim =
            |width| format!(r#"{{"id": 1, "subtime": 0, "res": {width}, "profile": "p"}}"#);
        let (widths, profiles) = ([3, 2, 4], r#"{"p": {"type": "delay", "delay": 1}}"#);
        let jobs = widths.map(batsim).join(",");
        for (format, text) in [
            (Format::Swf, widths.map(swf).concat()),
            (Format::Sacct, widths.map(sacct).concat()),
            (Format::Batsim, format!(r#"{{"jobs": [{jobs}], "profiles": {profiles}}}"#)),
        ] {
            let kept = format.parse(&mut text.as_bytes(), Pass::Check).unwrap().records;
            assert_eq!(Vec::from_iter(kept.iter().map(|job| job.size.processors())), [Some(2)]);
        }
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
