//! How the jobs ended that Slurm's controller has forgotten: from slurmdbd, or from the completion log.

use std::collections::{BTreeSet, HashMap};
use std::io::{BufRead, BufReader};

use slotwise_controller::CLOCK_TOLERANCE;
use slotwise_core::{Outcome, Time};

use super::commands::run;
use super::error::Error;
use super::listing::{JobRecord, Pairs, id_of};
use super::progress::TrackedRun;
use super::receipt::Receipt;
use crate::external::{News, Work};

/// How long a record may take to arrive.
const LAG: Time = 15;
/// How long accounting may fail to answer before its jobs are given up.
const OUTAGE: Time = 600;
/// The ids go in one argument, whose length is limited.
const IDS_MAX: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
enum Source<'a> {
    None,
    Database,
    /// The completion log, with its path if it is a file.
    Log(Option<&'a str>),
}

impl<'a> Source<'a> {
    fn of(config: &'a Pairs) -> Self {
        let setting = |key| config.text(key).unwrap_or_default();
        match (setting("AccountingStorageType"), setting("JobCompType")) {
            ("accounting_storage/slurmdbd", _) => Self::Database,
            (_, "jobcomp/filetxt") => Self::Log(Some(setting("JobCompLoc"))),
            (_, "jobcomp/mysql") => Self::Log(None),
            _ => Self::None,
        }
    }
}

/// What tells a run's job from the others that have had its id.
struct Sought {
    id: String,
    mark: Mark,
    /// What its receipt says of its end.
    end: Option<(i32, Time)>,
}

#[derive(Clone, Copy)]
enum Mark {
    SubmittedAt(Time),
    RunningAt(Time),
}

impl Sought {
    fn of(tracked: &TrackedRun) -> Option<Self> {
        match &tracked.run.work {
            Work::Adopted(key) => {
                let (submitted, _restarts) = key.split_once('@')?.1.split_once('.')?;
                let mark = Mark::SubmittedAt(submitted.parse().ok()?);
                Some(Self { id: id_of(key).into(), mark, end: None })
            }
            Work::Own(launch, _) => {
                let Receipt { end, beginning } = Receipt::of(launch)?;
                let (id, start) = beginning?;
                Some(Self { id: id.to_string(), mark: Mark::RunningAt(start), end })
            }
        }
    }

    /// The log has no time of submission, so there it is the first to end that can be the job.
    fn find<'a>(&self, records: &'a Records, source: Source<'_>) -> Option<&'a JobRecord> {
        let is_it = |job: &&JobRecord| match self.mark {
            Mark::SubmittedAt(at) if source == Source::Database => job.submit_time == at,
            Mark::SubmittedAt(at) => job.end_time >= at,
            Mark::RunningAt(at) => {
                job.submit_time <= at + CLOCK_TOLERANCE && at <= job.end_time + CLOCK_TOLERANCE
            }
        };
        let ended = records.get(&self.id)?.iter().filter(|job| job.end_time > 0);
        ended.filter(is_it).min_by_key(|job| job.end_time)
    }
}

/// By the id that was asked for.
type Records = HashMap<String, Vec<JobRecord>>;

/// The end of each of these runs, or `None` if it is too soon to say.
pub(super) fn endings(
    runs: &mut [&mut TrackedRun],
    config: &Pairs,
    now: Time,
) -> Vec<Option<News>> {
    let (source, mut endings) = (Source::of(config), Vec::new());
    for runs in runs.chunks_mut(IDS_MAX) {
        let sought = Vec::from_iter(runs.iter().map(|tracked| Sought::of(tracked)));
        let records = ask(source, sought.iter().flatten().map(|it| it.id.as_str()).collect());
        for (tracked, sought) in runs.iter_mut().zip(&sought) {
            endings.push(ending(tracked, sought.as_ref(), (source, &records), now));
        }
    }
    endings
}

fn ending(
    tracked: &mut TrackedRun,
    sought: Option<&Sought>,
    (source, records): (Source<'_>, &Result<Records, Error>),
    now: Time,
) -> Option<News> {
    let job = sought.zip(records.as_ref().ok()).and_then(|(it, all)| it.find(all, source));
    if let Some(job) = job {
        tracked.progress.start = job.has_started().then_some(job.start_time);
        return Some(match (sought.and_then(|it| it.end), job.outcome()) {
            (Some((status @ ..128, _)), _) => tracked.ending_with(status, job.end_time),
            (_, Some(outcome)) => tracked.ending(job, outcome),
            (_, None) => tracked.ending(job, Outcome::Lost),
        });
    }
    if let Some(&Sought { mark: Mark::RunningAt(start), .. }) = sought
        && tracked.run.is_awaited
    {
        tracked.progress.start.get_or_insert(start);
    }
    if let Work::Own(launch, _) = &tracked.run.work
        && let Some((status, at)) = Receipt::of(launch).and_then(|it| it.end)
    {
        return Some(tracked.ending_with(status, at));
    }
    let (patience, why) = match (source, records) {
        // A run that a controller lost in a crash may yet finish its receipt.
        (Source::None, _) => (
            if matches!(tracked.run.work, Work::Own(..)) { LAG } else { -1 },
            "it keeps no accounting; set AccountingStorageType or JobCompType in slurm.conf".into(),
        ),
        (_, Ok(_)) => (LAG, "its accounting does not say how the job ended".into()),
        (_, Err(cause)) => (OUTAGE, format!("its accounting cannot be read: {cause}")),
    };
    let why = format!("Slurm no longer knows the job, and {why}");
    tracked.is_doubted_for(patience, now).then(|| tracked.lost(why))
}

fn ask(source: Source<'_>, ids: BTreeSet<&str>) -> Result<Records, Error> {
    let mut names = HashMap::<String, &str>::new();
    match source {
        Source::None => {}
        Source::Database => names.extend(ids.iter().map(|&id| (id.into(), id))),
        Source::Log(path) => {
            names.extend(ids.iter().filter(|id| !id.contains('_')).map(|&id| (id.into(), id)));
            if let Some(path) = path.filter(|_| names.len() < ids.len()) {
                names.extend(own_ids_of_tasks(path, &ids)?);
            }
        }
    }
    let mut records = Records::new();
    if names.is_empty() {
        return Ok(records);
    }
    let jobs = format!("--jobs={}", Vec::from_iter(names.keys().map(String::as_str)).join(","));
    let format = "--format=JobID,Submit,Start,End,State,ExitCode,NodeList";
    let mut flags = vec!["--allusers", "--duplicates", "--noheader", "--parsable2", format, &jobs];
    flags.push(if source == Source::Database { "--allocations" } else { "--completion" });
    for (name, job) in run("sacct", &flags)?.lines().filter_map(parse) {
        if let Some(&id) = names.get(name) {
            records.entry(id.into()).or_default().push(job);
        }
    }
    Ok(records)
}

/// `sacct` finds a task of an array in the log only by the id that the task got when it started.
fn own_ids_of_tasks<'a>(
    path: &str,
    ids: &BTreeSet<&'a str>,
) -> Result<Vec<(String, &'a str)>, Error> {
    let unreadable = |cause| Error::UnreadableLog { path: path.into(), cause };
    let mut found = Vec::new();
    for line in BufReader::new(std::fs::File::open(path).map_err(unreadable)?).split(b'\n') {
        let line = line.map_err(unreadable)?;
        let line = String::from_utf8_lossy(&line);
        // A job's name comes before these, and may hold anything.
        let last = |key| line.rsplit(' ').find_map(|word| word.strip_prefix(key));
        if let Some((id, _)) = line.strip_prefix("JobId=").and_then(|rest| rest.split_once(' '))
            && id.parse::<u32>().is_ok()
            && let Some((array, task)) = last("ArrayJobId=").zip(last("ArrayTaskId="))
            && let Some(&sought) = ids.get(format!("{array}_{task}").as_str())
        {
            found.push((id.to_owned(), sought));
        }
    }
    Ok(found)
}

/// Reads the `CODE:SIGNAL` of `sacct`, as a shell would report it.
pub(super) fn exit_status(text: &str) -> Option<i32> {
    text.split_once(':').and_then(|(code, signal)| match signal.parse::<i32>() {
        Ok(0) => code.parse().ok(),
        Ok(signal @ 1..=64) => Some(128 + signal),
        _ => None,
    })
}

fn parse(line: &str) -> Option<(&str, JobRecord)> {
    let fields = Vec::from_iter(line.split('|'));
    let [name, submit, start, end, state, exit, nodes] = fields.try_into().ok()?;
    let time = |text: &str| text.parse().unwrap_or(0);
    let exit_code = exit_status(exit);
    let job = JobRecord {
        job_id: name.split('_').next()?.parse().ok()?,
        // As in "CANCELLED by 1001".
        job_state: state.split(' ').next()?.into(),
        submit_time: time(submit),
        start_time: time(start),
        end_time: time(end),
        exit_code,
        nodes: if ["None assigned", "(null)"].contains(&nodes) { "" } else { nodes }.into(),
        ..JobRecord::default()
    };
    Some((name, job))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_is_told_from_the_others_that_have_had_its_id() {
        let lines = "7|100|110|120|COMPLETED|0:0|n1\n7|200|210|220|FAILED|3:0|n1\n\
            7|300|None|320|CANCELLED by 0|0:0|None assigned\n7|400|410|Unknown|RUNNING|0:0|n1";
        let jobs = lines.lines().map(|line| parse(line).unwrap().1).collect();
        let records = Records::from([("7".into(), jobs)]);
        let find = |mark, source| {
            let job = Sought { id: "7".into(), mark, end: None }.find(&records, source)?;
            Some((job.job_state.as_str(), job.status(), job.has_started()))
        };
        let failed = Some(("FAILED", Some(3), true));
        assert_eq!(find(Mark::SubmittedAt(200), Source::Database), failed);
        assert_eq!(find(Mark::SubmittedAt(190), Source::Log(None)), failed);
        assert_eq!(find(Mark::RunningAt(211), Source::Database), failed);
        assert_eq!(
            find(Mark::SubmittedAt(300), Source::Database),
            Some(("CANCELLED", None, false))
        );
        assert_eq!(find(Mark::SubmittedAt(190), Source::Database), None);
        assert_eq!(find(Mark::SubmittedAt(400), Source::Database), None);
    }
}
