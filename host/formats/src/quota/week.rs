//! The `periodical` list: which rule set each minute of the week has, by the wall clock.

use std::ops::Range;

use slotwise_core::Time;

use super::error::{EntryError, RulebookError};

const DAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
const DAY_MINUTES: usize = 24 * 60;
const WEEK_MINUTES: usize = 7 * DAY_MINUTES;

/// Stretches that tile the week from Monday: the second at which each ends, and its rule set.
#[derive(Clone, Debug)]
pub(super) struct Week(Vec<(Time, usize)>);

impl Week {
    pub(super) fn always(rule_set: usize) -> Self {
        Self(vec![(WEEK_MINUTES as Time * 60, rule_set)])
    }

    /// Takes each period as it is written, with its rule set.
    pub(super) fn tile(periods: &[(&str, usize)]) -> Result<Self, RulebookError> {
        let (mut owners, mut filler) = (vec![None; WEEK_MINUTES], None);
        for (index, (text, _)) in periods.iter().enumerate() {
            let place = |cause| RulebookError::Periodical { number: index + 1, cause };
            let Some(stretches) = parse(text).map_err(place)? else {
                if let Some(other) = filler.replace(index) {
                    return Err(place(EntryError::SecondDefault { other: other + 1 }));
                }
                continue;
            };
            for minute in stretches.into_iter().flatten() {
                if let Some(other) = owners[minute].replace(index).filter(|&other| other != index) {
                    let (other, when) = (other + 1, name(minute));
                    return Err(place(EntryError::PeriodOverlaps { other, when }));
                }
            }
        }
        let mut stretches = Vec::new();
        for (minute, owner) in owners.into_iter().enumerate() {
            let (_, rule_set) = periods
                [owner.or(filler).ok_or_else(|| RulebookError::Gap { when: name(minute) })?];
            stretches.pop_if(|(_, last)| *last == rule_set);
            stretches.push(((minute as Time + 1) * 60, rule_set));
        }
        Ok(Self(stretches))
    }

    /// The rule set when a wall clock shows `clock` seconds since 1970, and for how many more
    /// seconds unless that is for good.
    pub(super) fn at(&self, clock: Time) -> (usize, Option<Time>) {
        const THURSDAY: Time = 3 * 86_400;
        let second = (clock + THURSDAY).rem_euclid(WEEK_MINUTES as Time * 60);
        let (end, rule_set) = self.0[self.0.partition_point(|&(end, _)| end <= second)];
        (rule_set, (self.0.len() > 1).then_some(end - second))
    }
}

fn name(minute: usize) -> String {
    format!("{} {:02}:{:02}", DAYS[minute / DAY_MINUTES], minute / 60 % 24, minute % 60)
}

/// The minutes of the week that a period covers; `None` if it is the one that fills the gaps.
fn parse(text: &str) -> Result<Option<Vec<Range<usize>>>, EntryError> {
    match *text.to_lowercase().split_whitespace().collect::<Vec<_>>() {
        ["default"] | ["*", "*", "*", "*"] => Ok(None),
        [hours, days, "*", "*"] => {
            let Range { start, end } = parse_hours(hours)?;
            let on = |day| day * DAY_MINUTES + start..day * DAY_MINUTES + end;
            Ok(Some(parse_days(days)?.into_iter().map(on).collect()))
        }
        [_, _, _, _] => Err(EntryError::DatesInPeriod),
        _ => Err(EntryError::BadPeriod { text: text.into() }),
    }
}

fn parse_hours(text: &str) -> Result<Range<usize>, EntryError> {
    let minute = |clock: &str| {
        let (hour, minute) = clock.split_once(':').unwrap_or((clock, "0"));
        let (hour, minute): (u8, u8) = (hour.parse().ok()?, minute.parse().ok()?);
        Some(usize::from(hour) * 60 + usize::from(minute))
            .filter(|&total| minute < 60 && total <= DAY_MINUTES)
    };
    match text.split_once('-').and_then(|(start, end)| minute(start).zip(minute(end))) {
        None if text == "*" => Ok(0..DAY_MINUTES),
        None => Err(EntryError::BadHours { text: text.into() }),
        Some((start, 0)) => Ok(start..DAY_MINUTES),
        Some((start, end)) if start < end => Ok(start..end),
        Some(_) => Err(EntryError::HoursOutOfOrder { text: text.into() }),
    }
}

fn parse_days(text: &str) -> Result<Vec<usize>, EntryError> {
    let day = |name: &str| {
        let known = DAYS.iter().position(|day| *day == name);
        known.ok_or_else(|| EntryError::BadDay { name: String::from(name), known: DAYS.join(", ") })
    };
    let mut is_named = [text == "*"; 7];
    for range in text.split(',').filter(|_| text != "*") {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last) = (day(first)?, day(last)?);
        for day in first..=first + (last + 7 - first) % 7 {
            is_named[day % 7] = true;
        }
    }
    Ok((0..7).filter(|&day| is_named[day]).collect())
}
