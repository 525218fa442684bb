//! Slurm's accounting records, as `sacct --parsable2` prints them.

mod header;
#[cfg(test)]
mod tests;
mod values;

use std::io::BufRead;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use header::{ADVICE, Cells, Header};
use slotwise_core::{DEFAULT_QUEUE, Profile, Time};

use super::input;
use crate::workload::{Counts, DID_NOT_RUN, Hardware, NOT_ENDED, Row, Size, Workload};

const LIVE_STATES: [&str; 3] = ["PENDING", "RUNNING", "SUSPENDED"];

/// What a row says, once each of its values has been found well formed.
#[derive(PartialEq)]
struct Job<'a> {
    id: &'a str,
    /// The user, account and partition.
    owner: [&'a str; 3],
    submitted: Option<Time>,
    started: Option<Time>,
    runtime: Option<i64>,
    limit: Option<i64>,
    counts: Counts,
    is_live: bool,
    has_started: bool,
}

#[derive(Default)]
struct Reader {
    profiles: HashMap<[String; 4], Arc<Profile>>,
    /// Exports of neighbouring periods both have the jobs that span their border.
    seen: HashSet<(Box<str>, Option<Time>, Option<Time>)>,
    /// When processors were really taken and given back.
    changes: Vec<(Time, i64)>,
}

pub(super) fn parse(input: impl BufRead) -> Result<Workload, String> {
    let (mut workload, mut reader, mut header) = (Workload::default(), Reader::default(), None);
    input::each_line(input, |line, text| {
        if let Some(found) = Header::parse(text) {
            header = Some(found.map_err(|error| format!("line {line}: {error}"))?);
            return Ok(());
        }
        let row = header.as_ref().ok_or("the line is above the header");
        workload.add(line, row.and_then(|header| reader.row(header, text)))
    })?;
    if header.is_none() {
        return Err(format!("has no header with JobID and `|` between its names; {ADVICE}"));
    }
    workload.begin_at_first_submission();
    workload.hardware = reader.peak().map_or(Hardware::Unknown, Hardware::AtLeast);
    Ok(workload)
}

impl Reader {
    fn row(&mut self, header: &Header, text: &str) -> Result<Row, &'static str> {
        let cuts = header.cuts(text)?;
        let mut readings = cuts.iter().filter_map(|cells| Some((job(cells).ok()?, cells)));
        let (job, cells) = match readings.next() {
            Some(reading) => reading,
            None => (job(&cuts[0])?, &cuts[0]),
        };
        match () {
            () if readings.any(|(other, _)| other != job) => {
                return Err("a `|` in a text makes the row ambiguous");
            }
            () if job.id.contains('.') => return Err("the row is a step of a job"),
            () if job.is_live => return Err(NOT_ENDED),
            () if !job.has_started => return Err(DID_NOT_RUN),
            () if !self.seen.insert((job.id.into(), job.submitted, job.started)) => {
                return Err("the row repeats an earlier one");
            }
            () => {}
        }
        let runtime = job.runtime.unwrap_or(0);
        if let Some(started) = job.started.filter(|_| runtime > 0) {
            let processors = i64::from(job.counts.processors);
            self.changes.extend([(started, processors), (started + runtime, -processors)]);
        }
        Ok(Row {
            id: job.id.into(),
            submitted: job.submitted.unwrap_or(-1),
            size: Size::Counted(job.counts),
            limit: job.limit.unwrap_or(0),
            runtime,
            profile: self.profile(cells.get("jobname").unwrap_or(""), job.owner),
        })
    }

    fn profile(&mut self, name: &str, [user, project, queue]: [&str; 3]) -> Arc<Profile> {
        let queue = if queue.is_empty() { DEFAULT_QUEUE } else { queue };
        let entry = self.profiles.entry([name, user, project, queue].map(String::from));
        Arc::clone(entry.or_insert_with_key(|key| {
            let [name, user, project, queue] = key.clone();
            Arc::new(Profile { name, user, project, queue, ..Profile::default() })
        }))
    }

    /// The most processors that were busy at once.
    fn peak(mut self) -> Option<u32> {
        self.changes.sort_unstable();
        let busy = self.changes.iter().scan(0, |busy, (_, change)| {
            *busy += change;
            Some(*busy)
        });
        busy.max().and_then(|peak| peak.try_into().ok()).filter(|&peak| peak > 0)
    }
}

fn job<'a>(cells: &Cells<'a>) -> Result<Job<'a>, &'static str> {
    let read = |column, parse: fn(&str) -> Option<i64>, problem| {
        let text = cells.get(column).filter(|text| !values::is_absent(text));
        text.map(|text| parse(text).ok_or(problem)).transpose()
    };
    let time = |column| read(column, values::time, "a time is not like 2024-03-01T12:00:00");
    let duration = |column| read(column, values::duration, "a duration is not like 1-12:00:00");
    let raw = |column| read(column, values::whole, "a raw duration is not a whole number");
    let text = |columns: &[&str]| columns.iter().find_map(|column| cells.get(column)).unwrap_or("");
    let (submitted, started, ended) = (time("submit")?, time("start")?, time("end")?);
    let between = started.zip(ended).map(|(started, ended)| ended - started);
    Ok(Job {
        id: text(&["jobid", "jobidraw"]),
        owner: [text(&["user", "uid"]), text(&["account", "group"]), text(&["partition"])],
        submitted,
        started,
        // Unlike the difference of two local times, Elapsed is right across a change of the clocks.
        runtime: raw("elapsedraw")?.or(duration("elapsed")?).or(between),
        limit: raw("timelimitraw")?.map(|minutes| minutes * 60).or(duration("timelimit")?),
        counts: Counts {
            processors: amount(cells, "cpu", ["alloccpus", "ncpus", "reqcpus"])?,
            nodes: amount(cells, "node", ["allocnodes", "nnodes", "reqnodes"])?,
            gpus: amount(cells, "gres/gpu", [""; 3])?,
        },
        is_live: match cells.get("state") {
            Some(state) => LIVE_STATES.iter().any(|live| live.eq_ignore_ascii_case(state)),
            None => cells.get("end").is_some() && ended.is_none(),
        },
        has_started: cells.get("nodelist") != Some("None assigned")
            && (started.is_some() || cells.get("start").is_none()),
    })
}

/// What a job was given comes before what it asked for, since it may have had whole nodes.
fn amount(cells: &Cells<'_>, resource: &str, columns: [&str; 3]) -> Result<u32, &'static str> {
    let listed = |column| values::resource(cells.get(column)?, resource);
    let [allocated, plain, asked] =
        columns.map(|column| cells.get(column).filter(|_| !column.is_empty()));
    let texts = [listed("alloctres"), allocated, plain, listed("reqtres"), asked];
    let mut counts = texts.into_iter().flatten().filter(|text| !text.is_empty()).map(values::count);
    counts.find(|&count| count != Some(0)).unwrap_or(Some(0)).ok_or("a count is not a whole number")
}
