//! The field of a job that slotwise sets, and how its own values are told from anyone else's.
//!
//! Neither field can release a job. Slurm leaves a held job's priority at zero when its site factor
//! changes, and refuses to set the priority itself. `Nice` and `release` would both undo a hold.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use slotwise_formats::text::excerpt;

use super::error::OrderError;
use super::numbering::Span;
use crate::external::slurm::commands;
use crate::external::slurm::error::Error;
use crate::external::slurm::listing::{JobRecord, Pairs};

/// Each site factor of slotwise's leaves this remainder of `GRAIN`.
const MARK: i64 = 717;
const GRAIN: i64 = 1000;
const FACTOR_MAX: i64 = 2_147_483_645;
/// Under priority/multifactor, the jobs that slotwise orders are above this.
const FLOOR: i64 = 1_000_000_000;
/// They stay above this, whatever their other factors do.
pub(super) const FAR_UP: i64 = FLOOR / 2;

/// Under priority/basic, Slurm counts down from here, and does not get below `BASIC_BOTTOM`.
pub(super) const BASIC_TOP: i64 = 0xffff_0000;
const BASIC_BOTTOM: i64 = 1 << 30;
/// The priorities that slotwise gives there.
pub(super) const BASIC_OWN: RangeInclusive<i64> = 4_294_910_000..=4_294_960_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Field {
    SiteFactor,
    Priority,
}

/// Who last set a job's field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Setter {
    Nobody,
    Slotwise,
    /// An admin or a plugin. That could not be put back, so it is left alone.
    Site,
    /// The job has a nice value, which setting its priority would erase.
    Owner,
}

/// What a job's priority is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Makeup {
    pub(super) setter: Setter,
    /// Its priority, leaving out its nice value. Otherwise an owner could gain by dropping that later.
    pub(super) level: i64,
    /// The part of `level` that slotwise's value is added to.
    pub(super) base: i64,
    /// Its real priority in the partitions where that is lowest and highest.
    pub(super) real: (i64, i64),
}

impl Field {
    pub(super) fn of(config: &Pairs) -> Result<Self, OrderError> {
        match config.text("PriorityType")? {
            "priority/multifactor" => Ok(Self::SiteFactor),
            "priority/basic" => Ok(Self::Priority),
            other => Err(OrderError::UnknownType(other.into())),
        }
    }

    /// Fails if something else at this site keeps writing the field.
    pub(super) fn check(self, config: &Pairs) -> Result<(), OrderError> {
        match config.text("PrioritySiteFactorPlugin") {
            Ok(name) if self == Self::SiteFactor && !name.is_empty() && !name.ends_with("none") => {
                Err(OrderError::SitePlugin(name.into()))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::SiteFactor => "SiteFactor",
            Self::Priority => "Priority",
        }
    }

    /// By id. Slurm shows the site factor only of a job that could start.
    pub(super) fn read(self, jobs: &[&JobRecord]) -> Result<HashMap<u32, Makeup>, Error> {
        match self {
            Self::Priority => Ok(jobs.iter().map(|job| (job.job_id, basic_makeup(job))).collect()),
            Self::SiteFactor => {
                let format = "--format=%i|%Y|%S|%N|%A%B%F%J%P%Q%T";
                parse_factors(&commands::run("sprio", &["--noheader", format])?)
            }
        }
    }

    /// The priorities that each of the jobs with these `bases` can be given, and none has by itself.
    pub(super) fn span(self, bases: impl Iterator<Item = i64> + Clone) -> Span {
        if self == Self::Priority {
            return Span { low: *BASIC_OWN.start(), high: *BASIC_OWN.end(), grain: 1 };
        }
        let (least, most) = (bases.clone().min().unwrap_or(0), bases.max().unwrap_or(0));
        let high = (least + FACTOR_MAX).min(i64::from(u32::MAX) - GRAIN);
        Span { low: FLOOR.max(most + 2 * GRAIN), high, grain: GRAIN }
    }

    /// The value that takes a job to `level`, or to just below it.
    pub(super) fn value(self, makeup: &Makeup, level: i64) -> i64 {
        match self {
            Self::Priority => level,
            Self::SiteFactor => (level - makeup.base - MARK).div_euclid(GRAIN) * GRAIN + MARK,
        }
    }
}

fn basic_makeup(job: &JobRecord) -> Makeup {
    let level = i64::from(job.standing.priority);
    let setter = match job.standing.nice {
        0 if BASIC_OWN.contains(&level) => Setter::Slotwise,
        0 if (BASIC_BOTTOM..=BASIC_TOP).contains(&level) => Setter::Nobody,
        1.. => Setter::Owner,
        _ => Setter::Site,
    };
    Makeup { setter, level, base: 0, real: (level, level) }
}

/// `sprio` has a line for each partition of a job, and the highest counts.
fn parse_factors(text: &str) -> Result<HashMap<u32, Makeup>, Error> {
    let mut makeups = HashMap::<u32, Makeup>::new();
    for line in text.lines() {
        let (id, makeup) = parse_line(line).ok_or_else(|| Error::OddFactors(excerpt(line, 100)))?;
        let known = makeups.entry(id).or_insert(makeup);
        let real = (known.real.0.min(makeup.real.0), known.real.1.max(makeup.real.1));
        *known = Makeup { real, ..if makeup.level > known.level { makeup } else { *known } };
    }
    Ok(makeups)
}

fn parse_line(line: &str) -> Option<(u32, Makeup)> {
    let fields: [&str; 5] = Vec::from_iter(line.split('|')).try_into().ok()?;
    let [id, priority, site, nice, others] = fields;
    let [priority, site, nice] = [priority, site, nice].map(|it| it.trim().parse::<i64>().ok());
    let (priority, site, nice) = (priority?, site?, nice?);
    // Slurm stops at 1, so nothing is known of a sum that is lower.
    let base = if priority > 1 { (priority + nice - site).max(0) } else { 0 };
    let is_fixed = priority > 1 && nice == 0 && others.chars().all(|it| it == '0');
    let setter = match site {
        0 if !is_fixed => Setter::Nobody,
        _ if site % GRAIN == MARK && base + site > FAR_UP => Setter::Slotwise,
        _ => Setter::Site,
    };
    Some((
        id.trim().parse().ok()?,
        Makeup { setter, level: base + site, base, real: (priority, priority) },
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn who_set_a_factor_is_told_from_what_sprio_prints() {
        let printed = "1|1500057142|1500000717|50|000562501000cpu=125\n\
            2|1500057192|1500000717|0|000562501000cpu=125\n\
            2|1500058092|1500000717|0|0005625010000cpu=125\n\
            3|777|0|0|000000\n4|57192|717|0|000562501000\n5|1|0|2000000000|000562501000\n";
        let makeups = parse_factors(printed).unwrap();
        let [ours, site, nobody] = [Setter::Slotwise, Setter::Site, Setter::Nobody];
        assert_eq!([1, 2, 3, 4, 5].map(|id| makeups[&id].setter), [ours, ours, site, site, nobody]);
        assert_eq!([1, 2, 5].map(|id| makeups[&id].base), [56_475, 57_375, 0]);
        assert_eq!(makeups[&2].real, (1_500_057_192, 1_500_058_092));
        assert_eq!(Field::SiteFactor.value(&makeups[&1], 1_200_000_000), 1_199_942_717);
        assert!(parse_factors("1|2").is_err());
    }
}
