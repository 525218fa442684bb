//! Laying a week and its exceptions over real time, in a time zone.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use slotwise_core::{Calendar, FOREVER, Period, Time, Window};

use super::error::{EntryError, RulebookError};
use super::week::Week;
use crate::syntax::wall_clock;

/// Follows the wall clock: an hour that is skipped is in no period, and one that is repeated is in
/// its period twice.
#[derive(Clone, Debug)]
pub(super) struct LocalCalendar {
    zone: TimeZone,
    week: Week,
    /// In order and apart, each with its rule set.
    oneshots: Vec<(Window, usize)>,
    /// The Unix time of the scheduler's time 0.
    pub(super) epoch: Time,
}

impl LocalCalendar {
    /// Takes the two dates of each oneshot as they are written, with its rule set.
    pub(super) fn new(
        zone: TimeZone,
        week: Week,
        oneshots: &[([&str; 2], usize)],
    ) -> Result<Self, RulebookError> {
        let mut dated = Vec::new();
        for (&(dates, rule_set), number) in oneshots.iter().zip(1..) {
            let window = window(dates, &zone);
            let window = window.map_err(|cause| RulebookError::Oneshot { number, cause })?;
            dated.push((window, rule_set, number));
        }
        dated.sort_by_key(|(window, ..)| window.start);
        if let Some([(.., first), (.., second)]) =
            dated.windows(2).find(|pair| pair[0].0.overlaps(pair[1].0))
        {
            return Err(RulebookError::Oneshot {
                number: *second,
                cause: EntryError::OneshotOverlaps { other: *first },
            });
        }
        let oneshots = dated.into_iter().map(|(window, rule_set, _)| (window, rule_set)).collect();
        Ok(Self { zone, week, oneshots, epoch: 0 })
    }

    /// In Unix time.
    fn weekly_period(&self, at: Time) -> Period {
        // Beyond the years that have dates, the clocks no longer change.
        let instant = Timestamp::from_second(at).ok();
        let offset = instant.map_or(0, |instant| self.zone.to_offset(instant).seconds());
        let (rule_set, left) = self.week.at(at + Time::from(offset));
        let until = left.map_or(FOREVER, |left| {
            let change = instant.and_then(|instant| self.zone.following(instant).next());
            let change = change.map(|change| change.timestamp().as_second());
            change.filter(|&change| change > at).unwrap_or(FOREVER).min(at + left)
        });
        Period { rule_set, until }
    }
}

fn window(dates: [&str; 2], zone: &TimeZone) -> Result<Window, EntryError> {
    let [start, end] = dates.map(|text| {
        let instant = wall_clock(text).and_then(|clock| zone.to_timestamp(clock).ok());
        instant.map(Timestamp::as_second).ok_or_else(|| EntryError::BadDate { text: text.into() })
    });
    Some(Window { start: start?, end: end? })
        .filter(|window| !window.is_empty())
        .ok_or(EntryError::DatesOutOfOrder)
}

impl Calendar for LocalCalendar {
    fn period(&self, at: Time) -> Period {
        let at = at + self.epoch;
        let next = self.oneshots.get(self.oneshots.partition_point(|(window, _)| window.end <= at));
        let (rule_set, until) = match next {
            Some(&(window, rule_set)) if window.start <= at => (rule_set, window.end),
            _ => {
                let Period { rule_set, until } = self.weekly_period(at);
                (rule_set, next.map_or(until, |(window, _)| window.start.min(until)))
            }
        };
        Period { rule_set, until: if until < FOREVER { until - self.epoch } else { FOREVER } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each period of a year is held against the wall clock, at both of its ends and every half hour.
    #[test]
    fn periods_follow_the_wall_clock_through_every_change() {
        let week = Week::tile(&[("02:30-09:00 sat-mon * *", 1), ("default", 0)]).unwrap();
        for name in ["Europe/Paris", "America/Santiago", "Australia/Lord_Howe", "Asia/Kathmandu"] {
            let zone = TimeZone::get(name).unwrap();
            let by_the_clock = |at| {
                let clock = zone.to_datetime(Timestamp::from_second(at).unwrap());
                let is_day = matches!(clock.weekday().to_monday_zero_offset(), 0 | 5 | 6);
                usize::from(is_day && ((2, 30)..(9, 0)).contains(&(clock.hour(), clock.minute())))
            };
            let calendar = LocalCalendar::new(zone.clone(), week.clone(), &[]).unwrap();
            let mut at = 1_800_000_000;
            while at < 1_832_000_000 {
                let Period { rule_set, until } = calendar.period(at);
                assert!(until > at);
                for at in (at..until).step_by(1800).chain([until - 1]) {
                    assert_eq!(rule_set, by_the_clock(at), "{name} at {at}");
                }
                at = until;
            }
            assert!(calendar.period(1 << 52).until > 1 << 52);
        }
    }
}
