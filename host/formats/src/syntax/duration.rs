//! Lengths of time: `90`, `1:30:00`, `1h30m` and `2-00:00:00`.

use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize};
use slotwise_core::{SECONDS_MAX, Seconds, TIME_MAX, Time};

use super::SyntaxError;
use super::clock::wall_clock;
use super::spelling::from_spelling;

const EXPECTED: &str = "seconds, or a duration in quotes such as \"1:30:00\" or \"1h30m\"";

fn parse_duration(text: &str) -> Result<Duration, SyntaxError> {
    let error = |problem: &str| SyntaxError::new(text, "a duration", problem);
    let mut spelling = text.trim().to_lowercase();
    if let Ok(seconds) = spelling.parse::<f64>() {
        return Duration::try_from_secs_f64(seconds)
            .map_err(|_| error("it is negative or far too long"));
    }
    if spelling.matches(':').count() == 1 {
        return Err(error("it could be hours and minutes, or minutes and seconds; write H:MM:SS"));
    }
    // Slurm puts days before a dash.
    if let Some((days, clock)) =
        spelling.split_once('-').filter(|(days, _)| days.parse::<u32>().is_ok())
    {
        spelling = format!("{days}d {clock}");
    }
    let span: jiff::Span =
        spelling.parse().map_err(|_| error("write seconds, or the like of 1:30:00 or 1h30m"))?;
    let length = span.to_duration(jiff::SpanRelativeTo::days_are_24_hours());
    let length = length.map_err(|_| error("months and years vary in length; write days"))?;
    length.try_into().map_err(|_| error("it is negative"))
}

/// Reads a length of time in whole seconds, of at most a hundred years.
pub fn parse_seconds(text: &str) -> Result<Seconds, SyntaxError> {
    let (duration, error) =
        (parse_duration(text)?, |problem| SyntaxError::new(text, "a usable duration", problem));
    if duration.subsec_nanos() != 0 {
        return Err(error("times are whole seconds; round it"));
    }
    let seconds =
        Seconds::try_from(duration.as_secs()).ok().filter(|&seconds| seconds <= SECONDS_MAX);
    seconds.ok_or_else(|| error("the limit is a hundred years"))
}

fn parse_instant(text: &str) -> Result<Time, SyntaxError> {
    match text.trim().parse::<i128>() {
        Ok(time) if time.unsigned_abs() <= TIME_MAX as u128 => Ok(time as Time),
        Ok(_) => {
            Err(SyntaxError::new(text, "a time", format!("times are in seconds, up to {TIME_MAX}")))
        }
        Err(_) => match text.trim().parse::<jiff::Timestamp>() {
            Ok(instant) => Ok(instant.as_second()),
            Err(_) if wall_clock(text).is_some() => Err(SyntaxError::new(
                text,
                "a time",
                "a date needs its offset, as in \"2027-03-01 08:00+01:00\"",
            )),
            Err(_) => parse_seconds(text).map(Time::from),
        },
    }
}

/// A length of time as people read it, to two places: `45s`, `1h30m`, `2d4h`.
pub fn format_seconds(seconds: i64) -> String {
    const UNITS: [(u64, &str); 4] = [(86_400, "d"), (3600, "h"), (60, "m"), (1, "s")];
    let (sign, seconds) = (if seconds < 0 { "-" } else { "" }, seconds.unsigned_abs());
    let first = UNITS.iter().position(|&(size, _)| seconds >= size).unwrap_or(UNITS.len() - 1);
    let (size, unit) = UNITS[first];
    match UNITS.get(first + 1).map(|&(smaller, unit)| (seconds % size / smaller, unit)) {
        Some((rest @ 1.., smaller)) => format!("{sign}{}{unit}{rest}{smaller}", seconds / size),
        _ => format!("{sign}{}{unit}", seconds / size),
    }
}

/// A length of time in a file, in whole seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Length(pub Seconds);

/// An instant in a file: seconds, the duration since time 0, or a date with its offset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Instant(pub Time);

/// A length of time in a file that may be less than a second, such as `"250ms"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Precise(pub Duration);

impl<'de> Deserialize<'de> for Length {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        from_spelling(deserializer, EXPECTED, parse_seconds).map(Self)
    }
}

impl<'de> Deserialize<'de> for Instant {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let expected = "seconds, or in quotes a duration or a date such as \"2027-03-01 08:00Z\"";
        from_spelling(deserializer, expected, parse_instant).map(Self)
    }
}

impl<'de> Deserialize<'de> for Precise {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let duration = from_spelling(deserializer, EXPECTED, parse_duration)?;
        Ok(Self(duration.min(Duration::from_secs(SECONDS_MAX.into()))))
    }
}

impl Serialize for Precise {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.0.as_secs_f64())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_spelling_reads() {
        let spellings = [
            ("5400", 5400),
            ("1:30:00", 5400),
            ("1h30m", 5400),
            (" 1H 30M ", 5400),
            ("1.5h", 5400),
            ("90 minutes", 5400),
            ("5400.0", 5400),
            ("100:00:00", 360_000),
            ("2d", 172_800),
            ("2-00:00:01", 172_801),
        ];
        for (text, seconds) in spellings {
            assert_eq!(parse_seconds(text), Ok(seconds), "{text}");
        }
    }

    #[test]
    fn what_is_ambiguous_or_out_of_range_says_so() {
        let causes = [
            ("1:30", "H:MM:SS"),
            ("-5", "negative"),
            ("1.5", "whole seconds"),
            ("1e12", "hundred years"),
            ("1 month", "days"),
            ("nan", "negative or"),
            ("soon", "1h30m"),
            ("", "1h30m"),
        ];
        for (text, cause) in causes {
            assert!(parse_seconds(text).unwrap_err().to_string().contains(cause), "{text}");
        }
    }

    #[test]
    fn lengths_are_shown_to_two_places() {
        assert_eq!(
            [0, 59, 60, 5401, -90, 187_200].map(format_seconds),
            ["0s", "59s", "1m", "1h30m", "-1m30s", "2d4h"]
        );
    }
}
