//! What is entered in the ledger when units leave a job.

use std::sync::Arc;

use super::{DAY, Payer, PayerKey, Totals, UNIT_SECONDS_MAX, USAGE_RETENTION, start_of_day};
use crate::{
    Effect, JobAttributes, JobId, Outcome, SECONDS_MAX, Scheduler, Seconds, Time, UnitSet, Window,
    types,
};

/// Each charge goes to exactly one part of the ledger.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// Whatever is neither of the others.
    Used,
    /// The units were taken away for another job. All the time that they were held counts here.
    Preempted,
    /// The units were held for others.
    Placeholder,
}

impl Part {
    /// Every part.
    pub const ALL: [Self; 3] = [Self::Used, Self::Preempted, Self::Placeholder];

    /// The word for it in files and output.
    pub fn name(self) -> &'static str {
        match self {
            Self::Used => "used",
            Self::Preempted => "preempted",
            Self::Placeholder => "placeholder",
        }
    }

    /// The part for units that leave a job with these attributes, unless they are preempted.
    pub(crate) fn of(attributes: &JobAttributes) -> Self {
        let is_for_others = attributes.types.contains_key(types::PLACEHOLDER)
            || attributes.member.as_ref().is_some_and(|member| member.placeholder.is_some());
        if is_for_others { Self::Placeholder } else { Self::Used }
    }
}

/// Those of a charge's units that are of one instance type and one leaf level.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holding {
    /// Empty for units with no node, and for nodes without the property.
    pub instance_type: Arc<str>,
    /// Such as `core`.
    pub level: Arc<str>,
    /// How many.
    pub units: u64,
}

/// Units that a job has held, and holds no longer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Charge {
    /// The job.
    pub job: JobId,
    /// Who pays.
    pub payer: Payer,
    /// When the units were held. It may be empty, but does not end before it starts.
    pub window: Window,
    /// For how long they were asked.
    pub walltime: Seconds,
    /// Where it goes.
    pub part: Part,
    /// Whether the job ran in a container. That pays for the same units, so sums leave this out.
    pub is_inner: bool,
    /// Everything that was held, named or implied, by instance type and then by level.
    pub holdings: Vec<Holding>,
}

impl Charge {
    /// The resource-seconds of one of its holdings.
    pub fn seconds_of(&self, holding: &Holding) -> u64 {
        holding.units.saturating_mul(self.window.end.abs_diff(self.window.start))
    }

    /// What it adds to its payer's totals, with the level and the start of the day. A level may
    /// come more than once.
    pub fn by_level_and_day(&self) -> impl Iterator<Item = (&str, Time, Totals)> {
        let all = self.units();
        self.by_day().flat_map(move |(day, whole)| {
            let mut before = 0;
            self.holdings.iter().map(move |Holding { level, units, .. }| {
                let (from, until) = (before, before + u128::from(*units));
                before = until;
                // As a difference of running totals, so that the levels add up to the whole.
                let part = |amount: u64| match until - from == all {
                    true => amount,
                    false => {
                        let amount = u128::from(amount);
                        (amount.saturating_mul(until) / all - amount.saturating_mul(from) / all)
                            as u64
                    }
                };
                let Totals { used, preempted, placeholder, asked } = whole;
                let [used, preempted, placeholder, asked] =
                    [used, preempted, placeholder, asked].map(part);
                (&**level, day, Totals { used, preempted, placeholder, asked })
            })
        })
    }

    fn units(&self) -> u128 {
        self.holdings.iter().map(|holding| u128::from(holding.units)).sum()
    }

    /// What was asked for is spread over the days like what was held.
    fn by_day(&self) -> impl Iterator<Item = (Time, Totals)> + use<> {
        let Self { window: Window { start, end }, part, walltime, is_inner, .. } = *self;
        let units = self.units();
        let (asked, length) = (units * u128::from(walltime), u128::from(end.abs_diff(start)));
        let days = start_of_day(start.max(end - USAGE_RETENTION))..=(end - 1).max(start);
        days.step_by(DAY as usize).filter(move |_| !is_inner).map(move |day| {
            let [from, until] =
                [day, day + DAY].map(|time| u128::from(time.clamp(start, end).abs_diff(start)));
            // As a difference of running totals, so that rounding loses nothing.
            let up_to = |part: u128| asked.saturating_mul(part) / length;
            let asked = if until - from == length { asked } else { up_to(until) - up_to(from) };
            let [held, asked] = [units * (until - from), asked]
                .map(|amount| amount.min(UNIT_SECONDS_MAX.into()) as u64);
            let [used, preempted, placeholder] =
                Part::ALL.map(|each| if each == part { held } else { 0 });
            (day, Totals { used, preempted, placeholder, asked })
        })
    }
}

impl Scheduler {
    /// Charges a job for having held `units` during `window`. Call it once as they leave the job,
    /// while that still has its booking.
    pub(crate) fn charge(&mut self, job: JobId, units: &UnitSet, window: Window, part: Part) {
        let state = self.state_mut();
        let entry = &state.entries[&job];
        let key = PayerKey { user: entry.user, project: entry.project, queue: entry.queue };
        let charge = Charge {
            job,
            payer: state.payer(key),
            // The time of day can be set back.
            window: Window { end: window.end.max(window.start), ..window },
            walltime: match entry.elastic {
                // A process asks for no more than it is given.
                Some(_) => (window.end - window.start).clamp(0, SECONDS_MAX.into()) as Seconds,
                None => entry.job.state.booking().map_or(0, |booking| booking.walltime),
            },
            part,
            is_inner: entry.role().inner.is_some(),
            holdings: state.ledger.zones.holdings(&state.cluster, units),
        };
        for (level, day, totals) in charge.by_level_and_day() {
            let level = state.symbols.intern(level);
            state.ledger.add(key, level, day, &totals);
        }
        self.effects.push(Effect::Charged(charge));
    }

    /// Charges a running job for all that it still holds, as its run ends.
    pub(crate) fn charge_run(&mut self, id: JobId, outcome: Outcome, ended: Time) {
        let job = &self.state.entries[&id].job;
        let Some(booking) = job.state.booking().cloned() else { return };
        let part =
            if outcome == Outcome::Preempted { Part::Preempted } else { Part::of(&job.attributes) };
        self.charge(id, &booking.units, Window { start: booking.start, end: ended }, part);
    }
}
