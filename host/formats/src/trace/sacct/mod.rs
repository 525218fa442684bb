//! Slurm's accounting records, as `sacct` prints them.

mod fields;
mod header;
mod job;
mod rows;
mod table;
#[cfg(test)]
mod tests;
mod values;

use std::collections::BTreeMap;
use std::io::BufRead;
use std::sync::Arc;

pub(super) use header::ADVICE;
use header::Header;
use job::{Facts, Job};
use rows::{Rows, Visit};
use slotwise_core::Time;
use table::Table;

use super::collector::{Collector, Pass};
use super::input::{self, Line};
use crate::skip::Skip;
use crate::trace::error::TraceError;
use crate::workload::{Hardware, Needs, Row, Size, Workload};

const NO_ELIGIBLE: &str = "the export has no Eligible column, so jobs arrive at Submit, and time spent held or behind a dependency counts as waiting; add Eligible to sacct's --format";
const NO_ARRIVAL: &str = "`sacct --completion` prints Start in place of Submit, so jobs with no Eligible time arrive when they really started, which hides their waits";

/// How the lines under a header are laid out.
enum Layout {
    Unknown,
    /// With the header's own line, until the next line shows whether a table's ruler is under it.
    Delimited(Box<Rows>, Option<String>),
    Table(Table),
}

impl Layout {
    fn add(&mut self, line: Line<'_>, visit: &mut Visit<'_>) -> Result<(), TraceError> {
        match self {
            Self::Unknown => visit(line.number, Err(Skip::AboveHeader)),
            Self::Table(table) => table.add(line, visit),
            Self::Delimited(rows, names) => {
                let Some(table) = names.take().and_then(|names| Table::parse(&names, line.text))
                else {
                    return rows.add(line, visit);
                };
                *self = Self::Table(table);
                Ok(())
            }
        }
    }

    fn finish(&mut self, visit: &mut Visit<'_>) -> Result<(), TraceError> {
        match self {
            Self::Delimited(rows, _) => rows.finish(visit),
            Self::Unknown | Self::Table(_) => Ok(()),
        }
    }
}

pub(super) fn parse(input: impl BufRead, pass: Pass) -> Result<Workload, TraceError> {
    let mut reader = Reader { jobs: Collector::new(pass), ends: BTreeMap::new(), changes: vec![] };
    let (mut layout, mut lacks_eligible) = (Layout::Unknown, false);
    let visit: &mut Visit<'_> = &mut |line, job| {
        let row = job.and_then(|job| reader.row(job));
        reader.jobs.add(line, row)
    };
    input::each_line(input, |line| {
        let Some(header) = Header::parse(line.text) else { return layout.add(line, visit) };
        header.check(line.number)?;
        lacks_eligible |= header.position("eligible").is_none();
        layout.finish(visit)?;
        layout = Layout::Delimited(Box::new(Rows::new(header)), Some(line.text.into()));
        Ok(())
    })?;
    layout.finish(visit)?;
    if matches!(layout, Layout::Unknown) {
        return Err(TraceError::NoHeader { fix: ADVICE });
    }
    let hardware = peak(reader.changes).map_or(Hardware::Unknown, Hardware::AtLeast);
    let mut workload = Workload { hardware, ..reader.jobs.workload };
    if lacks_eligible && !workload.notes.contains(NO_ARRIVAL) {
        workload.notes.insert(NO_ELIGIBLE.into());
    }
    workload.begin_at_first_submission();
    Ok(workload)
}

/// A run's cluster and id, its submission and its start. An id alone is not enough, since Slurm
/// keeps it when it requeues or resizes a job, and uses it again once its counter has wrapped.
type RunKey = (Box<str>, Option<Time>, Option<Time>);

struct Reader {
    jobs: Collector,
    /// When each run ended.
    ends: BTreeMap<RunKey, Option<Time>>,
    /// When processors were really taken and given back.
    changes: Vec<(Time, i64)>,
}

impl Reader {
    fn row(&mut self, Job { name, features, facts }: Job<'_>) -> Result<Row, Skip> {
        if let Some(obstacle) = facts.obstacle {
            return Err(obstacle);
        }
        if self.jobs.pass == Pass::Check {
            self.ends.clear();
        }
        let Facts { id, started, runtime, limit, counts, .. } = facts;
        let ended = started.map(|started| started + runtime);
        let key = ([facts.cluster, id].join(" ").into(), facts.submitted, started);
        let previous_end = match self.ends.range(..=&key).next_back() {
            // Exports of neighbouring periods both have the jobs that span their border.
            Some((other, _)) if *other == key => return Err(Skip::Repeated),
            Some((other, &end)) if (&other.0, other.1) == (&key.0, key.1) && end <= started => end,
            _ => None,
        };
        self.ends.insert(key, ended);
        if let Some((started, ended)) = started.zip(ended).filter(|_| runtime > 0) {
            let processors = i64::from(counts.processors);
            // A check only has to see that the log gives a machine that some job fits.
            if self.jobs.pass == Pass::Check {
                let widest = self.changes.pop().map_or(0, |(_, widest)| widest);
                self.changes.push((started, processors.max(widest)));
            } else {
                self.changes.extend([(started, processors), (ended, -processors)]);
            }
        }
        if facts.arrives_at_start {
            self.jobs.workload.notes.insert(NO_ARRIVAL.into());
        }
        let [user, project, queue] = facts.owner;
        // A job cannot wait for its next run while it is still running.
        let submitted = facts.arrived.max(previous_end).unwrap_or(-1);
        let needs = Needs { features: features.into(), gpu_type: facts.gpu_type.into() };
        Ok(Row {
            id: id.into(),
            submitted,
            wait: started.filter(|_| !facts.arrives_at_start).map_or(-1, |it| it - submitted),
            needs: (needs != Needs::default()).then(|| Arc::new(needs)),
            size: Size::Counted(counts),
            limit,
            runtime,
            attributes: self.jobs.attributes([&name, user, project, queue, facts.qos]),
        })
    }
}

/// The most processors that were busy at once.
fn peak(mut changes: Vec<(Time, i64)>) -> Option<u32> {
    changes.sort_unstable();
    let (mut busy, mut peak) = (0, 0);
    for (_, change) in changes {
        busy += change;
        peak = busy.max(peak);
    }
    peak.try_into().ok().filter(|&peak| peak > 0)
}
