//! Quotas that are checked, and lack only the size of the cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::tz::TimeZone;
use slotwise_core::{
    Calendar, Cluster, Event, FOREVER, Outage, Quotas, Rule, RuleSet, Selector, TIME_MAX, Time,
    UnitSet, Zone,
};

use super::calendar::LocalCalendar;
use super::error::{EntryError, RulebookError};
use super::file::{Contents, Key, Limits, PLAIN};
use super::week::Week;
use crate::text::{excerpt, suggest};

const RULES_MAX: usize = 100_000;

/// Gives a cluster its [`Quotas`].
#[derive(Clone, Debug, Default)]
pub struct Rulebook {
    file: Contents,
    /// The file's sets that are in use. `None` has no rule of the file's.
    sets: Vec<Option<String>>,
    /// These follow the file's rules in every set.
    listed: Vec<Rule>,
    calendar: Option<LocalCalendar>,
    /// The site's, if it names one.
    zone: Option<TimeZone>,
}

impl Rulebook {
    pub(super) fn new(
        file: Contents,
        listed: Vec<Rule>,
        zone: Option<TimeZone>,
    ) -> Result<Self, RulebookError> {
        let mut sets = Vec::new();
        let calendar = match file.has_calendar() {
            true => Some(calendar(&file, zone.clone().unwrap_or(TimeZone::UTC), &mut sets)?),
            false if file.sets.contains_key(PLAIN) || file.sets.is_empty() => {
                sets.push(file.sets.contains_key(PLAIN).then(|| PLAIN.into()));
                None
            }
            false => return Err(RulebookError::NoRules),
        };
        let in_file: usize = file.sets.values().map(BTreeMap::len).sum();
        if in_file + listed.len() * sets.len() > RULES_MAX {
            return Err(RulebookError::TooManyRules { limit: RULES_MAX });
        }
        Ok(Self { file, sets, listed, calendar, zone })
    }

    /// The time zone that the site names, or else UTC, so that a scenario means the same anywhere.
    pub fn zone(&self) -> Zone {
        self.zone.clone().map(Zone::new).unwrap_or_default()
    }

    /// The time zone that the site names, or else this machine's.
    pub fn zone_here(&self) -> Zone {
        Zone::new(self.zone.clone().unwrap_or_else(TimeZone::system))
    }

    /// For a scheduler whose time 0 is this Unix time.
    pub fn counting_from(mut self, epoch: Time) -> Self {
        if let Some(calendar) = &mut self.calendar {
            calendar.epoch = epoch;
        }
        self
    }

    /// Whether the rules change with time.
    pub fn has_calendar(&self) -> bool {
        self.calendar.is_some()
    }

    /// The event that puts the quotas in force. It is due again whenever the cluster or its outages
    /// change, since `ALL` leaves out the units that are down with no dates.
    pub fn event(&self, cluster: &Cluster, outages: &[Outage]) -> Event {
        Event::SetQuotas(Arc::new(self.quotas(cluster, outages)))
    }

    /// The quotas of that event.
    pub fn quotas(&self, cluster: &Cluster, outages: &[Outage]) -> Quotas {
        let for_good = outages
            .iter()
            .filter(|outage| outage.window.start < -TIME_MAX && outage.window.end >= FOREVER);
        let dead: UnitSet = for_good.flat_map(|outage| outage.units.spans()).copied().collect();
        let all =
            cluster.amount(&UnitSet::from(cluster.units()).difference(&dead.union(cluster.down())));
        let calendar = self.calendar.clone().map(|own| Arc::new(own) as Arc<dyn Calendar>);
        let up = cluster.amount(&cluster.units().into());
        let with_all_up = (all < up).then(|| self.rule_sets(up));
        Quotas { rule_sets: self.rule_sets(all), with_all_up, calendar }
    }

    /// What is valid, but unlikely to be meant. Each is safe to print.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for name in self.file.sets.keys().filter(|&name| !self.sets.contains(&Some(name.clone()))) {
            warnings.push(format!("the rule set `{name}` is never in force; no period names it"));
        }
        let mut seen = BTreeSet::new();
        let rivals = self.listed.iter().filter(|rule| !rule.stacks);
        let repeated = rivals.map(Rule::to_string).filter(|it| !seen.insert(it.clone()));
        warnings.extend(BTreeSet::from_iter(repeated).into_iter().map(|rule| {
            format!("only the last quota {rule} counts; put all its limits in one entry")
        }));
        for set in self.rule_sets(0) {
            let idle = set.rules.iter().filter(|rule| rule.r#type == Selector::Each);
            let idle =
                idle.map(|rule| format!("the quota {rule} selects no job; a type cannot be `/`"));
            let found = idle.chain(set.gaps().into_iter().map(|gap| gap.to_string()));
            warnings.extend(found.map(|warning| match set.name.as_str() {
                "" => warning,
                name => format!("in the rule set `{name}`, {warning}"),
            }));
        }
        let keys = self.sets.iter().flatten().flat_map(|name| self.file.sets[name].keys());
        let mut uncounted: Vec<_> = keys.filter_map(|key| self.uncounted_type(key)).collect();
        uncounted.sort_unstable();
        uncounted.dedup();
        warnings.extend(uncounted.into_iter().map(|name| {
            format!("the quotas for the type `{name}` limit nothing; add it to `job_types`")
        }));
        warnings.iter().map(|warning| excerpt(warning, 500)).collect()
    }

    fn uncounted_type<'a>(&self, Key([_, _, name, _]): &'a Key) -> Option<&'a str> {
        let is_counted = ["*", "/"].contains(&name.as_str()) || self.file.job_types.contains(name);
        (!is_counted).then_some(name)
    }

    fn rule_sets(&self, all: u64) -> Vec<RuleSet> {
        let rule = |(key, Limits([units, jobs, unit_hours])): (&Key, &Limits)| {
            let [queue, project, r#type, user] = key.0.each_ref().map(|text| text.as_str().into());
            let unlimited = Rule { queue, project, r#type, user, ..Rule::default() };
            match self.uncounted_type(key) {
                Some(_) => unlimited,
                None => Rule {
                    max_units: units.limit(all, 1.0),
                    max_jobs: jobs.limit(all, 1.0),
                    max_unit_seconds: unit_hours.limit(all, 3600.0),
                    ..unlimited
                },
            }
        };
        let set = |name: &Option<String>| {
            let own = name.iter().flat_map(|name| &self.file.sets[name]).map(rule);
            RuleSet {
                name: name.clone().filter(|_| self.has_calendar()).unwrap_or_default(),
                rules: own.chain(self.listed.iter().cloned()).collect(),
            }
        };
        self.sets.iter().map(set).collect()
    }
}

/// Adds the sets that it uses to `sets`.
fn calendar(
    file: &Contents,
    zone: TimeZone,
    sets: &mut Vec<Option<String>>,
) -> Result<LocalCalendar, RulebookError> {
    let mut indexes = BTreeMap::new();
    let mut index_of = |name: &String| {
        if !file.sets.contains_key(name) {
            let fix = suggest(name, file.sets.keys().map(String::as_str));
            return Err(EntryError::NoRuleSet { name: name.clone(), fix });
        }
        Ok(*indexes.entry(name.clone()).or_insert_with(|| {
            sets.push(Some(name.clone()));
            sets.len() - 1
        }))
    };
    let (mut periods, mut oneshots) = (Vec::new(), Vec::new());
    for (entry, number) in file.periodical.iter().zip(1..) {
        let period = match &**entry {
            [period, set] | [period, set, _] => index_of(set).map(|set| (period.as_str(), set)),
            _ => Err(EntryError::MalformedPeriodical),
        };
        periods.push(period.map_err(|cause| RulebookError::Periodical { number, cause })?);
    }
    for (entry, number) in file.oneshot.iter().zip(1..) {
        let oneshot = match &**entry {
            [from, until, set] | [from, until, set, _] => {
                index_of(set).map(|set| ([from.as_str(), until.as_str()], set))
            }
            _ => Err(EntryError::MalformedOneshot),
        };
        oneshots.push(oneshot.map_err(|cause| RulebookError::Oneshot { number, cause })?);
    }
    let week = if periods.is_empty() {
        sets.push(None);
        Week::always(sets.len() - 1)
    } else {
        Week::tile(&periods)?
    };
    LocalCalendar::new(zone, week, &oneshots)
}
