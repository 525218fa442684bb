//! The table that `sacct` prints without `--parsable2`, whose columns have fixed widths.

use super::fields::Field;
use super::header::{ADVICE, Header};
use super::job::Job;
use super::rows::Visit;
use crate::trace::error::TraceError;
use crate::trace::input::Line;

/// The columns that give a wrong replay if they are cut short.
const NEEDED_WHOLE: [&str; 11] = [
    "JobID",
    "JobIDRaw",
    "User",
    "Account",
    "Partition",
    "Timelimit",
    "AllocTRES",
    "ReqTRES",
    "AllocGRES",
    "ReqGRES",
    "Cluster",
];

pub(super) struct Table {
    header: Header,
    /// In bytes.
    widths: Vec<usize>,
}

impl Table {
    /// `None` unless `ruler` is the line of dashes under the line of `names`.
    pub(super) fn parse(names: &str, ruler: &str) -> Option<Self> {
        if !ruler.starts_with('-') || !ruler.bytes().all(|byte| matches!(byte, b'-' | b' ')) {
            return None;
        }
        let widths: Vec<usize> = ruler.split_whitespace().map(str::len).collect();
        let names: Vec<String> = names.split_whitespace().map(str::to_lowercase).collect();
        (names.len() == widths.len()).then(|| Self { header: Header::new(names, "|"), widths })
    }

    pub(super) fn add(&self, line: Line<'_>, visit: &mut Visit<'_>) -> Result<(), TraceError> {
        let (mut cells, mut cut, mut rest) = (Vec::new(), Vec::new(), line.bytes);
        for (column, &width) in self.widths.iter().enumerate() {
            // A number is never cut short. If it is too wide, it pushes the others along.
            let gap = (width..rest.len()).find(|&at| rest[at] == b' ');
            let (cell, after) = rest.split_at(gap.unwrap_or(rest.len()));
            if cell.len() == width && cell.ends_with(b"+") && cell != b"Partition+" {
                cut.push(column);
            }
            // A name may be cut in the middle of a character.
            let text = cell.utf8_chunks().next().map_or("", |chunk| chunk.valid());
            cells.push(Field::plain(text, 0..text.len()));
            rest = after.get(1..).unwrap_or_default();
        }
        // Neither a step nor the waiting part of an array is replayed.
        let id = self.header.position("jobid").or(self.header.position("jobidraw"));
        let is_replayed = id.is_some_and(|id| !cells[id].text.contains(['.', '[']));
        let is_cut = |name: &&str| {
            self.header.position(&name.to_lowercase()).is_some_and(|column| cut.contains(&column))
        };
        if is_replayed
            && !cut.is_empty()
            && let Some(name) = NEEDED_WHOLE.into_iter().find(is_cut)
        {
            return Err(TraceError::CutColumn { line: line.number, name, fix: ADVICE });
        }
        visit(line.number, Job::read(&self.header, &cells))
    }
}
