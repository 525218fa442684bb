//! How `sacct` spells times, durations and counts.

use jiff::Timestamp;
use jiff::civil::DateTime;
use slotwise_core::Time;

/// In 1973. A smaller number is rather a spreadsheet's count of days.
const UNIX_TIME_MIN: Time = 100_000_000;

const NO_VALUE: [&str; 6] = ["", "Unknown", "None", "UNLIMITED", "Partition_Limit", "INVALID"];

/// Whether the text is one of the words that stand in for a value.
pub(super) fn is_absent(text: &str) -> bool {
    NO_VALUE.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// `2024-03-01T12:00:00`, or seconds since 1970. A date that names no offset is taken as UTC.
pub(super) fn time(text: &str) -> Option<Time> {
    if !text.contains(':') {
        return whole(text).filter(|&time| time >= UNIX_TIME_MIN);
    }
    let civil = || {
        let since = text.parse::<DateTime>().ok()?.duration_since("1970-01-01T00:00".parse().ok()?);
        Some(since.as_secs())
    };
    text.parse::<Timestamp>().ok().map(|instant| instant.as_second()).or_else(civil)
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

/// Small enough that no sum of durations overflows.
pub(super) fn whole(text: &str) -> Option<i64> {
    text.parse().ok().filter(|number| (0..1 << 40).contains(number))
}

/// `16`, or `1.50K` as `sacct` shortens counts without `--noconvert`.
pub(super) fn count(text: &str) -> Option<u32> {
    let Some(number) = text.strip_suffix('K') else { return text.parse().ok() };
    let count = number.parse::<f64>().ok()? * 1024.0;
    (0.0..=f64::from(u32::MAX)).contains(&count).then(|| count.round() as u32)
}

/// One amount in a list such as `cpu=4,gres/gpu=1,mem=8G`.
pub(super) fn resource<'a>(list: &'a str, name: &str) -> Option<&'a str> {
    list.split(',').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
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
        for text in ["2024-03-01T00:00:00", "2024-03-01T01:00:00+01:00", "1709251200"] {
            assert_eq!(time(text), Some(1_709_251_200), "{text}");
        }
        assert_eq!(["01/02/2024 10:00", "2024-01-02", "10:00:00", "45352"].map(time), [None; 4]);
        assert_eq!(["7", "1.50K", "0.00K", "-1"].map(count), [Some(7), Some(1536), Some(0), None]);
        assert_eq!(resource("cpu=4,gres/gpu:a100=1,gres/gpu=2", "gres/gpu"), Some("2"));
    }
}
