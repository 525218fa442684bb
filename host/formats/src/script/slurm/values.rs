//! The notations in the values of Slurm's options.

use jiff::civil::{Date, Time as Clock};
use jiff::tz::TimeZone;
use jiff::{Timestamp, Zoned};
use slotwise_core::Time;

use crate::script::error::Flaw;
use crate::syntax::{SyntaxError, parse_date, parse_mib, parse_seconds, wall_clock};

const NAMED_HOURS: [(&str, i8); 5] =
    [("midnight", 0), ("elevenses", 11), ("noon", 12), ("fika", 15), ("teatime", 16)];

/// A number of things, from 1.
pub fn count(text: &str) -> Result<u32, Flaw> {
    text.parse().ok().filter(|&count| count > 0).ok_or(Flaw::Expected("a whole number from 1"))
}

/// A time limit in seconds, or `None` for no limit. A bare number is minutes.
pub fn time_limit(text: &str) -> Result<Option<u64>, Flaw> {
    if ["unlimited", "infinite", "-1"].contains(&&*text.to_lowercase()) {
        return Ok(None);
    }
    let (days, clock) = text.split_once('-').map_or((None, text), |(days, it)| (Some(days), it));
    let sizes: &[u64] = match (days, clock.matches(':').count()) {
        (None, 0 | 1) => &[60, 1],
        (None, 2) => &[3600, 60, 1],
        (Some(_), 0..=2) => &[86_400, 3600, 60, 1],
        _ => &[],
    };
    let fields = days.into_iter().chain(clock.split(':')).zip(sizes);
    let seconds: Option<u64> =
        fields.map(|(field, size)| Some(u64::from(field.parse::<u32>().ok()?) * size)).sum();
    let forms = "MINUTES, MINUTES:SECONDS, HOURS:MINUTES:SECONDS or DAYS-HOURS[:MINUTES[:SECONDS]]";
    let seconds = seconds.filter(|_| !sizes.is_empty()).ok_or(Flaw::Expected(forms))?;
    Ok(Some(seconds).filter(|&seconds| seconds > 0))
}

/// A size in MiB, which a bare number is.
pub fn mebibytes(text: &str) -> Result<u64, Flaw> {
    let size = text.parse().ok().or_else(|| parse_mib(text));
    size.ok_or(Flaw::Expected("a number of MiB, or a size such as 8G"))
}

/// One entry of `--gres`, `--gpus` or `--licenses`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resource {
    /// Such as `gpu`.
    pub name: String,
    /// Such as `a100`.
    pub kind: Option<String>,
    /// It may be 0.
    pub count: u32,
}

/// Reads `NAME[:KIND][:COUNT]`, with commas between.
pub fn resources(text: &str) -> Result<Vec<Resource>, Flaw> {
    let read = |entry: &str| {
        let mut fields = Vec::from_iter(entry.trim_start_matches("gres/").split(':'));
        let count = fields.last().and_then(|last| last.parse::<u32>().ok());
        fields.truncate(fields.len() - usize::from(count.is_some()));
        let is_whole = (1..=2).contains(&fields.len()) && !fields.contains(&"");
        is_whole.then(|| Resource {
            name: fields[0].into(),
            kind: fields.get(1).map(|&kind| kind.into()),
            count: count.unwrap_or(1),
        })
    };
    if text.eq_ignore_ascii_case("none") {
        return Ok(Vec::new());
    }
    let entries: Option<_> = text.split(',').map(read).collect();
    entries.ok_or(Flaw::Expected("the like of gpu:2 or gpu:a100:2 for --gres, and 2 for --gpus"))
}

/// Reads the time of `submit --begin`: any date, or one of Slurm's forms such as `16:00` and `tomorrow`.
pub fn parse_begin(text: &str, now: Time) -> Result<Time, SyntaxError> {
    // A whole date that is refused is one that the clocks skip or repeat, at which Slurm would guess.
    let as_in_slurm =
        || begin(text, now, TimeZone::system()).ok().filter(|_| wall_clock(text).is_none());
    parse_date(text, now).or_else(|error| as_in_slurm().ok_or(error))
}

/// The instant that `--begin` names. A time of day that has passed is tomorrow's.
pub(super) fn begin(text: &str, now: Time, zone: TimeZone) -> Result<Time, Flaw> {
    let text = text.to_lowercase();
    if let Some(delay) = text.strip_prefix("now+") {
        return Ok(now + Time::from(parse_seconds(delay)?));
    }
    let here = Timestamp::from_second(now).ok().map(|now| now.to_zoned(zone));
    let instant = if text == "now" { here } else { here.and_then(|here| date(&text, &here)) };
    let forms = "the like of 16:00, tomorrow, now+1hour or 2027-03-01T08:00";
    instant.map(|it| it.timestamp().as_second()).ok_or(Flaw::Expected(forms))
}

fn date(text: &str, now: &Zoned) -> Option<Zoned> {
    let on = |day: Date, clock| day.to_datetime(clock).to_zoned(now.time_zone().clone()).ok();
    if let Some(clock) = clock(text) {
        let today = on(now.date(), clock).filter(|today| today >= now);
        return today.or_else(|| on(now.date().tomorrow().ok()?, clock));
    }
    match (text, text.split_once('t')) {
        ("today", _) => on(now.date(), Clock::midnight()),
        ("tomorrow", _) => on(now.date().tomorrow().ok()?, Clock::midnight()),
        (_, Some((day, time))) => on(Date::strptime("%F", day).ok()?, clock(time)?),
        (_, None) => {
            let day = ["%F", "%D"].iter().find_map(|form| Date::strptime(form, text).ok());
            on(day?, Clock::midnight())
        }
    }
}

fn clock(text: &str) -> Option<Clock> {
    match NAMED_HOURS.iter().find(|(name, _)| *name == text) {
        Some(&(_, hour)) => Clock::new(hour, 0, 0, 0).ok(),
        None => {
            ["%T", "%R", "%I:%M%P", "%I%P"].iter().find_map(|it| Clock::strptime(it, text).ok())
        }
    }
}

/// Reads `--dependency`, as flags of `submit` and the jobs that they name.
pub(super) fn dependencies(text: &str) -> Result<Vec<(&'static str, String)>, Flaw> {
    if text.contains('?') {
        return Err(Flaw::Unsupported("a job waits for all that it lists"));
    }
    if text.contains('+') {
        return Err(Flaw::Unsupported(
            "write `#SLOTWISE --after-kind after+MINUTES=ID`, once an admin has set \
            `policy.depend` as in examples/deferring/after.toml",
        ));
    }
    let mut flags = Vec::new();
    for entry in text.split(',').filter(|entry| !entry.is_empty()) {
        let (kind, jobs) = match entry.split_once(':') {
            None if entry.starts_with(|first: char| first.is_ascii_digit()) => ("afterany", entry),
            split => split.unwrap_or((entry, "")),
        };
        let flag = match kind {
            "afterok" => "after",
            "afterany" => "after-any",
            "afternotok" => "after-failure",
            "after" => "after-start",
            _ => return Err(Flaw::Unsupported("use afterok, afterany, afternotok or after")),
        };
        let jobs = jobs.split(':').map(|job| job.trim_end_matches("_*").replace('_', "."));
        flags.extend(jobs.map(|job| (flag, job)));
    }
    Ok(flags)
}
