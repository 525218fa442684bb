//! Dates: `2027-03-01 08:00`, `2027-03-01T08:00:00+01:00` and `now+1h`.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use slotwise_core::Time;

use super::{SyntaxError, parse_seconds};

/// Reads a date that someone types at `now`. One with no offset is in this machine's time zone.
pub fn parse_date(text: &str, now: Time) -> Result<Time, SyntaxError> {
    date_in(text, now, &TimeZone::system())
}

fn date_in(text: &str, now: Time, zone: &TimeZone) -> Result<Time, SyntaxError> {
    let error = |problem| SyntaxError::new(text, "a date", problem);
    let forms = "write the like of \"2027-03-01 08:00\", 2027-03-01T08:00:00+01:00 or now+1h";
    match text.trim().to_lowercase().strip_prefix("now").map(str::trim) {
        Some("") => return Ok(now),
        Some(rest) => {
            let delay = parse_seconds(rest.strip_prefix('+').ok_or_else(|| error(forms))?)?;
            return Ok(now + Time::from(delay));
        }
        None => {}
    }
    if let Ok(instant) = text.trim().parse::<Timestamp>() {
        return Ok(instant.as_second());
    }
    let local = zone.to_ambiguous_timestamp(wall_clock(text).ok_or_else(|| error(forms))?);
    let instant = local.unambiguous().map_err(|_| {
        error("the clocks change then, and skip or repeat it; add an offset, such as +01:00")
    })?;
    Ok(instant.as_second())
}

/// A date and time with no offset. As in OAR, a field needs no leading zero.
pub(crate) fn wall_clock(text: &str) -> Option<DateTime> {
    let text = text.trim().replace(['T', 't'], " ");
    let (day, clock) = text.split_once(' ').unwrap_or((&text, "0:0"));
    let numbers = |text: &str, separator| -> Option<Vec<u16>> {
        text.trim().split(separator).map(|field| field.parse().ok()).collect()
    };
    let small = |number: u16| i8::try_from(number).ok();
    let (&[year @ 1000..=9998, month, day], clock) = (&*numbers(day, '-')?, numbers(clock, ':')?)
    else {
        return None;
    };
    let (hour, minute, second) = match *clock {
        [hour, minute] => (hour, minute, 0),
        [hour, minute, second] => (hour, minute, second),
        _ => return None,
    };
    let (month, day) = (small(month)?, small(day)?);
    DateTime::new(year as i16, month, day, small(hour)?, small(minute)?, small(second)?, 0).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_paris(text: &str) -> Result<Time, String> {
        date_in(text, 100, &TimeZone::get("Europe/Paris").unwrap()).map_err(|e| e.to_string())
    }

    #[test]
    fn every_form_reads() {
        for text in
            ["2027-03-01 08:00:00", "2027-3-1  8:00", "2027-03-01T08:00", "2027-03-01T07:00:00Z"]
        {
            assert_eq!(in_paris(text), Ok(1_803_884_400), "{text}");
        }
        assert_eq!(["now", "NOW + 1h"].map(in_paris), [Ok(100), Ok(3700)]);
    }

    #[test]
    fn a_date_that_could_be_two_or_none_is_refused() {
        for text in ["2027-03-28 02:30", "2027-10-31 02:30"] {
            assert!(in_paris(text).unwrap_err().contains("add an offset"));
        }
        for text in ["01/02/2027", "27-03-01 08:00", "2027-02-30 08:00", "now-1h", "3600"] {
            assert!(in_paris(text).unwrap_err().contains("now+1h"), "{text}");
        }
    }
}
