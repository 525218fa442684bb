//! Quotas: limits on what jobs may hold together, which no policy can exceed.

mod caps;
mod counter;
mod counters;
mod gaps;
mod lasting;
mod tally;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

pub(crate) use counters::{AccountId, Counters};
pub use gaps::Gap;
pub use lasting::Load;
pub(crate) use tally::Size;

use crate::tree::LEVELS_MAX;
use crate::{FOREVER, JobAttributes, State, Time};

/// Which jobs a rule is for, by one of their traits.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Selector {
    /// `*`: all of them, counted together.
    #[default]
    Together,
    /// `/`: all of them, counted for each value separately. It has no meaning for types.
    Each,
    /// Those with this value.
    Named(String),
}

impl From<&str> for Selector {
    fn from(text: &str) -> Self {
        match text {
            "*" => Self::Together,
            "/" => Self::Each,
            name => Self::Named(name.into()),
        }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Together => "*",
            Self::Each => "/",
            Self::Named(name) => name,
        })
    }
}

/// The traits that rules are narrowed by, in that order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Trait {
    Queue,
    Project,
    Type,
    User,
}

impl Trait {
    const ALL: [Self; 4] = [Self::Queue, Self::Project, Self::Type, Self::User];

    fn name(self) -> &'static str {
        ["queue", "project", "type", "user"][self as usize]
    }

    /// The job's values, in the order that rules are looked for.
    fn of(self, attributes: &JobAttributes) -> Vec<&str> {
        match self {
            Self::Queue => vec![&attributes.queue],
            Self::Project => vec![&attributes.project],
            Self::Type => attributes.types.keys().map(String::as_str).collect(),
            Self::User => vec![&attributes.user],
        }
    }
}

/// Limits on the jobs that it selects, at every instant. `None` is no limit.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "the selectors are named after what they select by")]
pub struct Rule {
    pub queue: Selector,
    pub project: Selector,
    pub r#type: Selector,
    pub user: Selector,
    /// Whether it holds for all the jobs that it speaks of, whatever other rules apply to them.
    pub stacks: bool,
    /// The units that they hold, shared ones once for each job.
    pub max_units: Option<u64>,
    /// The same for the units of each of these leaf levels.
    pub max: BTreeMap<String, u64>,
    /// How many they are.
    pub max_jobs: Option<u64>,
    /// The sum of their units times their whole walltime, the guard included.
    pub max_unit_seconds: Option<u64>,
}

impl Rule {
    fn selector(&self, by: Trait) -> &Selector {
        [&self.queue, &self.project, &self.r#type, &self.user][by as usize]
    }

    /// Whether a job with these values of a trait is among those that the rule speaks of.
    fn covers(&self, by: Trait, values: &[&str]) -> bool {
        match self.selector(by) {
            Selector::Together => true,
            Selector::Each => by != Trait::Type,
            Selector::Named(name) => values.contains(&name.as_str()),
        }
    }

    fn speaks_of(&self, values: &[Vec<&str>; 4]) -> bool {
        Trait::ALL.iter().zip(values).all(|(&by, values)| self.covers(by, values))
    }
}

/// The selectors as OAR writes them: `queue,project,type,user`.
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{},{},{},{}", self.queue, self.project, self.r#type, self.user)
    }
}

/// The rules that are in force together. Of those that do not stack, at most one applies to a job.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RuleSet {
    /// What a calendar calls it; empty without one.
    pub name: String,
    /// Of two with the same selectors, the last counts.
    pub rules: Vec<Rule>,
}

impl RuleSet {
    /// The rules that apply to a job.
    pub fn rules_for(&self, attributes: &JobAttributes) -> Vec<&Rule> {
        let values = Trait::ALL.map(|by| by.of(attributes));
        let steps = Trait::ALL.into_iter().zip(&values);
        let closest = steps.fold(self.rivals(), |rules, (by, values)| narrow(&rules, by, values));
        let stacked = self.rules.iter().filter(|rule| rule.stacks && rule.speaks_of(&values));
        closest.last().copied().into_iter().chain(stacked).collect()
    }

    /// Those that replace one another.
    fn rivals(&self) -> Vec<&Rule> {
        self.rules.iter().filter(|rule| !rule.stacks).collect()
    }

    /// What a message calls one of its rules.
    fn label(&self, rule: &Rule) -> Arc<str> {
        match self.name.as_str() {
            "" => rule.to_string().into(),
            name => format!("{rule} in `{name}`").into(),
        }
    }
}

/// The rules that name one of the values, or else those for each value, or else those for all.
fn narrow<'a>(rules: &[&'a Rule], by: Trait, values: &[&str]) -> Vec<&'a Rule> {
    let closeness = |rule: &Rule| match rule.selector(by) {
        _ if !rule.covers(by, values) => None,
        Selector::Named(name) => values.iter().position(|value| value == name),
        Selector::Each => Some(values.len()),
        Selector::Together => Some(values.len() + 1),
    };
    let closest = rules.iter().filter_map(|rule| closeness(rule)).min();
    rules.iter().copied().filter(|rule| closest.is_some() && closeness(rule) == closest).collect()
}

/// A stretch of time in which one rule set is in force.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period {
    /// An index into [`Quotas::rule_sets`].
    pub rule_set: usize,
    /// When it ends, which may be [`FOREVER`].
    pub until: Time,
}

/// Says which rule set is in force when.
pub trait Calendar: fmt::Debug + Send + Sync {
    /// The period that holds `at`, and so ends after it.
    fn period(&self, at: Time) -> Period;
}

/// All the quotas of a cluster.
#[derive(Clone, Debug, Default)]
pub struct Quotas {
    /// Without a calendar, only the first counts.
    pub rule_sets: Vec<RuleSet>,
    /// The same sets as they would be with every node up, if some are down.
    pub with_all_up: Option<Vec<RuleSet>>,
    /// When each is in force.
    pub calendar: Option<Arc<dyn Calendar>>,
}

impl State {
    pub(crate) fn set_quotas(&mut self, quotas: Arc<Quotas>) {
        let rules = quotas.rule_sets.iter().flat_map(|set| &set.rules);
        let levels = BTreeSet::from_iter(rules.flat_map(|rule| rule.max.keys()));
        assert!(levels.len() <= Quotas::LEVELS_MAX, "the quotas were not checked");
        self.quota_levels = levels.into_iter().map(|level| level.as_str().into()).collect();
        self.quotas = quotas;
    }
}

impl Quotas {
    /// How many levels all their rules together may name.
    pub const LEVELS_MAX: usize = LEVELS_MAX;

    /// Whether there is no rule at all.
    pub fn is_empty(&self) -> bool {
        self.rule_sets.iter().all(|set| set.rules.is_empty())
    }

    /// The period that holds `at`.
    pub fn period(&self, at: Time) -> Period {
        let always = Period { rule_set: 0, until: FOREVER };
        self.calendar.as_ref().map_or(always, |calendar| calendar.period(at))
    }
}

/// What a limit is on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Measure {
    /// A rule's `max_units`.
    Units,
    /// A rule's `max` of this level.
    UnitsOf(Arc<str>),
    /// A rule's `max_jobs`.
    Jobs,
    /// A rule's `max_unit_seconds`.
    UnitSeconds,
    /// A queue's `max` of this level.
    Level(Arc<str>),
    /// A queue's `max_running`.
    Running,
    /// A queue's `max_walltime`.
    Walltime,
    /// A queue's `max_nodes`.
    Nodes,
}

/// A limit that a job would exceed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Breach {
    /// The rule, with the name of its set if that has one; or the queue.
    pub rule: Arc<str>,
    /// What it would have too much of.
    pub measure: Measure,
    /// The limit.
    pub limit: u64,
    /// Whether the job exceeds it alone, so that waiting for other jobs does not help.
    pub is_alone: bool,
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rule, limit, .. } = self;
        match &self.measure {
            Measure::Units => write!(f, "max_units = {limit} of the quota {rule}"),
            Measure::UnitsOf(level) => write!(f, "max.{level} = {limit} of the quota {rule}"),
            Measure::Jobs => write!(f, "max_jobs = {limit} of the quota {rule}"),
            Measure::UnitSeconds => write!(f, "max_unit_seconds = {limit} of the quota {rule}"),
            Measure::Level(level) => write!(f, "max.{level} = {limit} of the queue `{rule}`"),
            Measure::Walltime => write!(f, "max_walltime = {limit} s of the queue `{rule}`"),
            Measure::Nodes => write!(f, "max_nodes = {limit} of the queue `{rule}`"),
            Measure::Running => write!(f, "max_running = {limit} of the queue `{rule}`"),
        }
    }
}
