//! The header of an export: its delimiter, its columns, and what each of them can hold.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::fields::{self, Field, Quotes};
use super::values;
use crate::trace::error::TraceError;

pub(in crate::trace) const ADVICE: &str = "export with `TZ=UTC SLURM_TIME_FORMAT=standard sacct --allusers --allocations --duplicates --parsable2 --starttime=DATE --format=JobID,User,Account,Partition,QOS,Constraints,Submit,Eligible,Start,Elapsed,Timelimit,ReqTRES,AllocTRES,State`";

/// What a replay cannot do without, each as its usual name and the sets of columns that give it.
const NEEDED: [(&str, &[&[&str]]); 3] = [
    ("Submit", &[&["submit"], &["eligible"]]),
    ("Elapsed", &[&["elapsed"], &["elapsedraw"], &["start", "end"]]),
    ("AllocCPUS", &[&["alloccpus"], &["ncpus"], &["reqcpus"], &["alloctres"], &["reqtres"]]),
];

/// `--format=ALL` has some 130 columns, in 1,500 bytes.
const HEADER_BYTES_MAX: usize = 4096;
const DELIMITER_CHARS_MAX: usize = 16;

/// What a column can hold. `sacct` escapes nothing, so this is all that tells which column a
/// surplus delimiter or a line break is in.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// Users' text, with any delimiters and line breaks.
    Text,
    /// Slurm's own text, in which this export's delimiter can occur.
    List,
    Id,
    Name,
    State,
    Time,
    Duration,
    Limit,
    /// A number that is never left out.
    Count,
    Number,
    Resources,
    /// What follows the last delimiter of `--parsable`.
    Blank,
    Other,
}

impl Kind {
    /// `None` for a column that is not known.
    fn of(name: &str, delimiter: &str) -> Option<Self> {
        Some(match name {
            "jobname" | "constraints" | "comment" | "admincomment" | "systemcomment"
            | "submitline" | "workdir" | "extra" | "stdin" | "stdout" | "stderr" | "container"
            | "wckey" => Self::Text,
            "nodelist" | "flags" | "licenses" | "allocgres" | "reqgres" if delimiter == "," => {
                Self::List
            }
            "nodelist" | "state" if delimiter == " " => Self::List,
            "jobid" | "jobidraw" => Self::Id,
            "user" | "account" | "partition" | "cluster" | "qos" => Self::Name,
            "state" => Self::State,
            "submit" | "eligible" | "start" | "end" => Self::Time,
            "elapsed" | "suspended" | "cputime" => Self::Duration,
            "timelimit" | "timelimitraw" => Self::Limit,
            "alloccpus" | "ncpus" | "allocnodes" | "nnodes" => Self::Count,
            "elapsedraw" | "cputimeraw" | "reqcpus" | "reqnodes" | "ntasks" | "uid" | "gid"
            | "priority" => Self::Number,
            "alloctres" | "reqtres" => Self::Resources,
            "nodelist" | "allocgres" | "reqgres" | "group" | "exitcode" => Self::Other,
            _ => return None,
        })
    }

    /// Whether one value can span several fields.
    pub(super) fn can_span(self) -> bool {
        matches!(self, Self::Text | Self::List)
    }

    pub(super) fn accepts(self, text: &str) -> bool {
        match self {
            Self::Text | Self::List => true,
            Self::Blank => text.is_empty(),
            Self::Id => text.contains(|c: char| c.is_ascii_digit()) && Self::Name.accepts(text),
            Self::Name => !text.contains(char::is_whitespace),
            Self::Other => !text.contains('\n'),
            Self::State => values::state(text).is_some(),
            Self::Count => values::count(text).is_some(),
            Self::Duration if text.is_empty() => false,
            _ if values::is_absent(text) => true,
            Self::Time => values::time(text).is_some(),
            Self::Duration => values::duration(text).is_some(),
            Self::Limit => values::limit(text).is_some(),
            Self::Number => values::whole(text).is_some() || values::count(text).is_some(),
            Self::Resources => values::is_resource_list(text),
        }
    }
}

pub(super) struct Header {
    pub(super) delimiter: String,
    pub(super) kinds: Vec<Kind>,
    /// By name, in lower case.
    columns: HashMap<String, usize>,
}

impl Header {
    /// `None` if the line is not a header.
    pub(super) fn parse(line: &str) -> Option<Self> {
        if line.len() > HEADER_BYTES_MAX {
            return None;
        }
        let id_at = line.as_bytes().windows(5).position(|it| it.eq_ignore_ascii_case(b"jobid"))?;
        let is_known = |name: &str| Kind::of(name, "").is_some();
        // Of `;` and `;|;`, the real delimiter uncovers more names, or as many in fewer columns.
        let (delimiter, names) = delimiters_around(line, id_at)
            .map(|delimiter| (delimiter, names(line, delimiter)))
            .min_by_key(|(delimiter, names)| {
                let known = names.iter().filter(|name| is_known(name)).count();
                (Reverse(known), names.len(), delimiter.len())
            })?;
        let known = names.iter().filter(|name| is_known(name)).count();
        let words = names.iter().filter(|name| !name.is_empty()).count();
        // A job may be named `jobid`, but its row has numbers. A command that lists columns has options.
        let is_row = names.iter().any(|name| name.starts_with(|c: char| c.is_ascii_digit()));
        let is_command = names[0].contains(['-', '=', '\'', '"']);
        let is_prose = delimiter.trim_matches(' ').is_empty() && known * 2 <= words;
        let has_id = names.iter().any(|name| Kind::of(name, "") == Some(Kind::Id));
        (has_id && known > 1 && !is_row && !is_command && !is_prose)
            .then(|| Self::new(names, delimiter))
    }

    pub(super) fn new(names: Vec<String>, delimiter: &str) -> Self {
        let mut kinds: Vec<Kind> =
            names.iter().map(|name| Kind::of(name, delimiter).unwrap_or(Kind::Other)).collect();
        if names.last().is_some_and(String::is_empty) {
            kinds[names.len() - 1] = Kind::Blank;
        }
        Self { delimiter: delimiter.into(), kinds, columns: names.into_iter().zip(0..).collect() }
    }

    pub(super) fn position(&self, column: &str) -> Option<usize> {
        self.columns.get(column).copied()
    }

    pub(super) fn check(&self, line: u64) -> Result<(), TraceError> {
        let has_all = |set: &&[&str]| set.iter().all(|&name| self.columns.contains_key(name));
        let missing: Vec<&str> = NEEDED
            .iter()
            .filter(|(_, sets)| !sets.iter().any(has_all))
            .map(|need| need.0)
            .collect();
        match missing.as_slice() {
            [] => Ok(()),
            _ => Err(TraceError::MissingColumns { line, missing, fix: ADVICE }),
        }
    }
}

/// Every short text that begins just after the name `JobID`, or ends just before it.
fn delimiters_around(line: &str, id_at: usize) -> impl Iterator<Item = &str> {
    let (before, mut after) = (&line[..id_at], &line[id_at + "jobid".len()..]);
    if after.get(..3).is_some_and(|word| word.eq_ignore_ascii_case("raw")) {
        after = &after[3..];
    }
    let (before, after) = (before.trim_end_matches('"'), after.trim_start_matches('"'));
    let following = after.char_indices().map(move |(at, c)| &after[..at + c.len_utf8()]);
    let preceding = before.char_indices().rev().map(move |(at, _)| &before[at..]);
    // Spaces around another delimiter are only padding.
    let unpadded = |delimiter| match str::trim_matches(delimiter, ' ') {
        "" => " ",
        trimmed => trimmed,
    };
    following.take(DELIMITER_CHARS_MAX).chain(preceding.take(DELIMITER_CHARS_MAX)).map(unpadded)
}

fn names(line: &str, delimiter: &str) -> Vec<String> {
    let name = |field: &Field<'_>| field.text.to_lowercase();
    fields::split(line, delimiter, Quotes::Enclose).iter().map(name).collect()
}
