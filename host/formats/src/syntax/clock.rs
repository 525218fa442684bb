//! A date and time as a wall clock shows it.

use jiff::civil::DateTime;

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
