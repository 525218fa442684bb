//! Dates: `2027-03-01 08:00`, `2027-03-01T08:00:00+01:00` and `now+1h`.

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use slotwise_core::{Seconds, Time};

use super::clock::wall_clock;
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
    local_instant(text, wall_clock(text).ok_or_else(|| error(forms))?, zone)
}

fn local_instant(text: &str, local: DateTime, zone: &TimeZone) -> Result<Time, SyntaxError> {
    let problem = "the clocks change then, and skip or repeat it; add an offset, such as +01:00";
    let instant = zone.to_ambiguous_timestamp(local).unambiguous();
    instant.map(Timestamp::as_second).map_err(|_| SyntaxError::new(text, "a date", problem))
}

/// The argument of `oarsub -r`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reservation {
    /// When it starts.
    pub start: Time,
    /// How long it lasts, if an end is given. A start that has passed counts as now.
    pub walltime: Option<Seconds>,
}

/// Reads `START[,END]`. As in OAR, either may be a time of day alone, and minutes may be left out.
pub fn parse_reservation(text: &str, now: Time) -> Result<Reservation, SyntaxError> {
    reservation_in(text, now, &TimeZone::system())
}

fn reservation_in(text: &str, now: Time, zone: &TimeZone) -> Result<Reservation, SyntaxError> {
    let error = |problem| SyntaxError::new(text, "a reservation", problem);
    let local = |time| {
        let instant = Timestamp::from_second(time).map_err(|_| error("it is too far away"))?;
        Ok(zone.to_datetime(instant))
    };
    // ISO 8601 allows a comma before the fraction of a second.
    let halves = text.split_once(',').filter(|_| text.trim().parse::<Timestamp>().is_err());
    let start = halves.map_or(text, |(start, _)| start);
    let start = match on_day(local(now)?.date(), start) {
        Some(today) => local_instant(start, today, zone)?,
        None => oar_date(start, now, zone)?,
    };
    let Some((_, end)) = halves else { return Ok(Reservation { start, walltime: None }) };
    let end = match on_day(local(start.max(now))?.date(), end) {
        Some(same_day) if same_day > local(start)? => local_instant(end, same_day, zone)?,
        Some(same_day) => {
            let next_day = same_day.tomorrow().map_err(|_| error("it is too far away"))?;
            local_instant(end, next_day, zone)?
        }
        None => oar_date(end, now, zone)?,
    };
    match end - start.max(now) {
        _ if end <= start => Err(error("its end must come after its start")),
        ..=0 => Err(error("its end has passed")),
        length => Ok(Reservation { start, walltime: Some(parse_seconds(&length.to_string())?) }),
    }
}

/// Any date, or a day and an hour with no minutes.
fn oar_date(text: &str, now: Time, zone: &TimeZone) -> Result<Time, SyntaxError> {
    match wall_clock(&format!("{}:0", text.trim())) {
        Some(local) => local_instant(text, local, zone),
        None => date_in(text, now, zone),
    }
}

/// `HOUR[:MINUTE[:SECOND]]` on that day.
fn on_day(day: Date, clock: &str) -> Option<DateTime> {
    let minutes = if clock.contains(':') { "" } else { ":0" };
    wall_clock(&format!("{day} {}{minutes}", clock.trim()))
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

    /// At 10:00 on 27 March 2027, the day before the clocks go forward.
    fn reserved(text: &str) -> Result<(Time, Option<Seconds>), String> {
        let (now, zone) = (in_paris("2027-03-27 10:00")?, TimeZone::get("Europe/Paris").unwrap());
        let read = reservation_in(text, now, &zone).map_err(|error| error.to_string())?;
        Ok(((read.start - now) / 3600, read.walltime.map(|walltime| walltime / 60)))
    }

    #[test]
    fn a_reservation_may_have_an_end_and_leave_out_the_day() {
        for (text, hours_ahead, minutes) in [
            ("2027-03-27 12:00:00, 2027-03-27 13:30:00", 2, Some(90)),
            ("2027-03-27 12", 2, None),
            ("2027-03-27T11:00:00,5Z", 2, None),
            ("18", 8, None),
            ("now,10:45", 0, Some(45)),
            ("now+1h,now+3h", 1, Some(120)),
            ("19:00,9", 9, Some(13 * 60)),
            ("2027-04-01 10,12", 119, Some(120)),
            ("8,11", -2, Some(60)),
        ] {
            assert_eq!(reserved(text), Ok((hours_ahead, minutes)), "{text}");
        }
        for (text, problem) in [
            ("2027-03-29 10,2027-03-28 10", "after its start"),
            ("8,9", "has passed"),
            ("19,2:30", "add an offset"),
            ("now,", "now+1h"),
            ("11,12,13", "now+1h"),
            ("24", "now+1h"),
            ("now,2900-01-01", "hundred years"),
        ] {
            assert!(reserved(text).unwrap_err().to_string().contains(problem), "{text}");
        }
    }

    #[test]
    fn a_date_that_could_be_two_or_none_is_refused() {
        for text in ["2027-03-28 02:30", "2027-10-31 02:30"] {
            assert!(in_paris(text).unwrap_err().to_string().contains("add an offset"));
        }
        for text in ["01/02/2027", "27-03-01 08:00", "2027-02-30 08:00", "now-1h", "3600"] {
            assert!(in_paris(text).unwrap_err().to_string().contains("now+1h"), "{text}");
        }
    }
}
