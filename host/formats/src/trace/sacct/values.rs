//! How `sacct` spells times, durations, states and counts.

use std::ops::Range;

use jiff::Timestamp;
use jiff::civil::{DateTime, datetime};
use slotwise_core::Time;

use crate::syntax::parse_mib;

/// From 1973 to 2286. Less is rather a spreadsheet's count of days, and more a date without dashes.
const UNIX_TIMES: Range<Time> = 100_000_000..10_000_000_000;
/// Values of `SLURM_TIME_FORMAT`, and spreadsheets' forms, that cannot be taken for another date.
const TIME_FORMATS: [&str; 6] =
    ["%F %T", "%F %R", "%F-%T", "%Y/%m/%d %T", "%Y/%m/%d %R", "%a %b %e %T %Y"];

/// A table cuts `Partition_Limit` short, and the completion log can have Slurm's number for no value.
const NO_VALUE: [&str; 8] =
    ["", "Unknown", "None", "UNLIMITED", "Partition_Limit", "Partition+", "INVALID", "4294967294"];

const ENDED_STATES: [&str; 11] = [
    "COMPLETED",
    "CANCELLED",
    "FAILED",
    "TIMEOUT",
    "NODE_FAIL",
    "PREEMPTED",
    "BOOT_FAIL",
    "DEADLINE",
    "OUT_OF_MEMORY",
    "REQUEUED",
    "RESIZING",
];

const RESOURCE_TYPES: [&str; 12] = [
    "cpu", "mem", "node", "billing", "energy", "gres", "license", "bb", "fs", "ic", "vmem", "pages",
];
/// Old versions of Slurm can print the id of the `gpu` plugin in place of its name.
const GPU_PLUGIN_ID: &str = "7696487";

/// Whether the text is one of the words that stand in for a value.
pub(super) fn is_absent(text: &str) -> bool {
    NO_VALUE.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// `2024-03-01T12:00:00`, or seconds since 1970. A date that names no offset is taken as UTC.
pub(super) fn time(text: &str) -> Option<Time> {
    if !text.contains(':') {
        return whole(text).filter(|time| UNIX_TIMES.contains(time));
    }
    let text = text.strip_suffix(" UTC").unwrap_or(text);
    let is_standard = text.len() == "2024-03-01T12:00:00".len() && text.as_bytes()[16] == b':';
    if !is_standard
        && let Ok(instant) = text.parse().or_else(|_| Timestamp::strptime("%F %T %z", text))
    {
        return Some(instant.as_second());
    }
    let other = || TIME_FORMATS.iter().find_map(|format| DateTime::strptime(format, text).ok());
    // `03/01/24` has its year last.
    let civil = text.parse().ok().or_else(other).filter(|civil| civil.year() >= 1970)?;
    Some(civil.duration_since(datetime(1970, 1, 1, 0, 0, 0, 0)).as_secs())
}

/// `[days-]hours:minutes:seconds` or `minutes:seconds`, in seconds.
pub(super) fn duration(text: &str) -> Option<i64> {
    let (days, clock) =
        text.split_once('-').map_or((None, text), |(days, rest)| (Some(days), rest));
    let parts: Vec<i64> = clock.split(':').map(whole).collect::<Option<_>>()?;
    let seconds = match (days, parts.as_slice()) {
        (_, &[hours, minutes @ ..60, seconds @ ..60]) => hours * 3600 + minutes * 60 + seconds,
        (None, &[minutes, seconds @ ..60]) => minutes * 60 + seconds,
        _ => return None,
    };
    Some(days.map_or(Some(0), whole)? * 86_400 + seconds)
}

/// A duration, or bare minutes, in seconds.
pub(super) fn limit(text: &str) -> Option<i64> {
    whole(text).map(|minutes| minutes * 60).or_else(|| duration(text))
}

/// Small enough that no sum of durations overflows. A data frame adds `.0` in a column with gaps.
pub(super) fn whole(text: &str) -> Option<i64> {
    let digits = text.strip_suffix(".0").unwrap_or(text);
    digits.parse().ok().filter(|number| (0..1 << 40).contains(number))
}

/// `16`, or `1.50K` as `sacct` shortens counts without `--noconvert`.
pub(super) fn count(text: &str) -> Option<u32> {
    let (number, unit) = match text.split_at_checked(text.len().saturating_sub(1)) {
        Some((number, "K")) => (number, 1024.0),
        Some((number, "M")) => (number, 1024.0 * 1024.0),
        _ => return whole(text)?.try_into().ok(),
    };
    let count = number.parse::<f64>().ok()? * unit;
    (0.0..=f64::from(u32::MAX)).contains(&count).then(|| count.round() as u32)
}

/// `500M` or `1.50G`. A bare number is MiB.
pub(super) fn mib(text: &str) -> Option<u32> {
    let mib = whole(text).map(i64::unsigned_abs).or_else(|| parse_mib(text))?;
    Some(mib.try_into().unwrap_or(u32::MAX))
}

/// A whole job's `ReqMem`, which before 21.08 was for each CPU or node, as in `2Gc` and `8Gn`.
/// Where Slurm does not know it, it prints the like of `0?`.
pub(super) fn requested_mib(text: &str, processors: u32, nodes: u32) -> u32 {
    let per_cpu = text.strip_suffix('c').map(|each| (each, processors));
    let per_node = text.strip_suffix('n').map(|each| (each, nodes.max(1)));
    let (each, times) = per_cpu.or(per_node).unwrap_or((text, 1));
    mib(each).unwrap_or(0).saturating_mul(times)
}

/// `ann`, of the completion log's `ann(1001)`.
pub(super) fn without_number(name: &str) -> &str {
    let parts = name.strip_suffix(')').and_then(|rest| rest.rsplit_once('('));
    parts.filter(|(_, number)| whole(number).is_some()).map_or(name, |(name, _)| name)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum State {
    Pending,
    Running,
    /// Another cluster of a federation ran it.
    Revoked,
    /// This run is over, though the job may have been requeued or resized.
    Ended,
}

/// `COMPLETED`, `CANCELLED by 1001`, or `CANCELLED+` in a table.
pub(super) fn state(text: &str) -> Option<State> {
    let word = text.split([' ', '+']).next()?;
    let is_among = |states: &[&str]| states.iter().any(|state| state.eq_ignore_ascii_case(word));
    let is_code = !word.is_empty() && word.bytes().all(|it| it.is_ascii_uppercase() || it == b'_');
    if is_among(&["PENDING"]) {
        Some(State::Pending)
    } else if is_among(&["RUNNING", "SUSPENDED", "CONFIGURING", "STOPPED"]) {
        Some(State::Running)
    } else if is_among(&["REVOKED"]) {
        Some(State::Revoked)
    } else {
        (is_code || is_among(&ENDED_STATES)).then_some(State::Ended)
    }
}

/// Whether the text begins like `cpu=4,gres/gpu=1,mem=8G`. A resource of unknown type has a number.
pub(super) fn is_resource_list(text: &str) -> bool {
    text.split_once('=').is_some_and(|(name, _)| {
        let kind = name.split_once('/').map_or(name, |(kind, _)| kind);
        RESOURCE_TYPES.contains(&kind) || whole(kind).is_some()
    })
}

/// One amount in such a list.
pub(super) fn resource<'a>(list: &'a str, name: &str) -> Option<&'a str> {
    list.split(',').find_map(|pair| pair.trim_start().strip_prefix(name)?.strip_prefix('='))
}

/// The GPUs in a list such as `gres/gpu:a100=2,gres/gpu=2,gres/gpumem=80G`.
pub(super) fn gpus_in_resources(list: &str) -> Option<u32> {
    let mut gpus = Gpus::default();
    for (name, amount) in list.split(',').filter_map(|pair| pair.trim_start().split_once('=')) {
        if name == "gres/gpu" || name.starts_with("gres/gpu:") {
            gpus.add(name.contains(':'), count(amount)?)?;
        }
    }
    Some(gpus.total())
}

/// The type of the GPUs in such a list, or nothing unless there is exactly one.
pub(super) fn gpu_type(list: &str) -> &str {
    let typed = list.split(',').filter_map(|pair| pair.trim_start().strip_prefix("gres/gpu:"));
    let mut types = typed.filter_map(|pair| pair.split('=').next());
    types.next().filter(|_| types.next().is_none()).unwrap_or("")
}

/// The GPUs in `AllocGRES` or `ReqGRES`, such as `gpu:tesla:2,mic:1`. They are for the whole job.
pub(super) fn gpus_in_gres(list: &str) -> Option<u32> {
    let mut gpus = Gpus::default();
    for entry in list.split(',') {
        let entry = entry.split_once('(').map_or(entry, |(entry, _indices)| entry);
        let words: Vec<&str> = entry.trim().splitn(3, [':', '=']).collect();
        match words[..] {
            ["gpu" | GPU_PLUGIN_ID] => gpus.add(false, 1)?,
            ["gpu" | GPU_PLUGIN_ID, last] => match count(last) {
                Some(amount) => gpus.add(false, amount)?,
                None => gpus.add(true, 1)?,
            },
            ["gpu" | GPU_PLUGIN_ID, _type, amount] => gpus.add(true, count(amount)?)?,
            _ => {}
        }
    }
    Some(gpus.total())
}

/// A site may track all GPUs, or some types of them, or both. The first then includes the second.
#[derive(Default)]
struct Gpus {
    untyped: u32,
    typed: u32,
}

impl Gpus {
    fn add(&mut self, is_typed: bool, count: u32) -> Option<()> {
        let sum = if is_typed { &mut self.typed } else { &mut self.untyped };
        *sum = sum.checked_add(count)?;
        Some(())
    }

    fn total(self) -> u32 {
        self.untyped.max(self.typed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_is_read_and_others_are_not_guessed_at() {
        let durations = ["5-00:00:01", "01:02:03", "02:03", "90", "1-02:03", "00:61:00"];
        assert_eq!(
            durations.map(duration),
            [Some(432_001), Some(3723), Some(123), None, None, None]
        );
        let counts = ["7", "7.0", "1.50K", "0.00K", "2M", "-1", "7.5", "é"].map(count);
        assert_eq!(
            counts,
            [Some(7), Some(7), Some(1536), Some(0), Some(2 << 20), None, None, None]
        );
    }

    #[test]
    fn a_time_is_read_in_any_form_that_is_not_ambiguous() {
        for text in [
            "2024-03-01T00:00:00",
            "2024-03-01T01:00:00+01:00",
            "2024-03-01T01:00:00+0100",
            "2024-03-01 01:00:00 +0100",
            "2024-03-01 00:00:00 UTC",
            "2024-03-01 0:00",
            "2024-03-01-00:00:00",
            "2024/03/01 00:00:00",
            "Fri Mar  1 00:00:00 2024",
            "1709251200",
        ] {
            assert_eq!(time(text), Some(1_709_251_200), "{text}");
        }
        for text in [
            "01/02/2024 10:00",
            "03/01/24 10:00:00",
            "2024-01-02",
            "10:00:00",
            "Ystday 10:00",
            "45352",
            "202403011200",
        ] {
            assert_eq!(time(text), None, "{text}");
        }
    }

    #[test]
    fn memory_is_that_of_the_whole_job() {
        let asked = ["1.50G", "500", "2Gc", "8000Mn", "0?", ""].map(|it| requested_mib(it, 4, 2));
        assert_eq!(asked, [1536, 500, 8192, 16_000, 0, 0]);
    }

    #[test]
    fn gpus_are_counted_once_however_they_are_listed() {
        for (list, gpus) in [
            ("cpu=4,gres/gpu=2", 2),
            ("gres/gpu:a100=2", 2),
            ("gres/gpu:a100=2,gres/gpu=2", 2),
            ("gres/gpu:a100=1,gres/gpu=3", 3),
            ("gres/gpu:a100=2,gres/gpu:v100=1", 3),
            ("gres/gpu:1g.5gb=2,gres/gpu:nvidia_a100_3g.20gb=1", 3),
            ("gres/gpumem=80G,gres/gpuutil=97,gres/mps=50,gres/shard=2", 0),
            ("gres/gpu=1K", 1024),
        ] {
            assert_eq!(gpus_in_resources(list), Some(gpus), "{list}");
        }
        assert_eq!(gpus_in_resources("gres/gpu:a=4000000000,gres/gpu:b=4000000000"), None);
        for (list, gpus) in [
            ("gpu:2", 2),
            ("gpu", 1),
            ("gpu:tesla", 1),
            ("mic:4,gpu:tesla:2,gpu:k80:1", 3),
            ("gpu:tesla:2(IDX:0,2)", 2),
            ("7696487:2", 2),
            ("gpu:0,gpu_mem:8", 0),
        ] {
            assert_eq!(gpus_in_gres(list), Some(gpus), "{list}");
        }
    }
}
