//! Properties of hardware, and the conditions that requests put on them.
//!
//! Conditions follow SQL. A test of a missing property is neither true nor false but unknown, and so
//! is its negation. Hardware passes a filter only if the filter is true.

mod names;
mod operand;
mod pattern;
mod text;

use std::cmp::Ordering;
use std::collections::BTreeMap;

use crate::Hostlist;
pub(crate) use names::{Columns, Subject, resolve_names};
pub use operand::{Operand, Operator};
pub use pattern::Pattern;

/// To a filter, every node has this property: its name.
pub const HOST: &str = "host";

/// To a filter, every node has this property: its rank.
pub const RANK: &str = "rank";

/// The value of a property.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// Compared with other text as text, letter case included.
    Text(String),
    /// Compared as a number, also with text that spells one.
    Number(f64),
}

/// Named facts about hardware, such as `model = "fast"`.
pub type Properties = BTreeMap<String, Value>;

/// How two values are compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    Greater,
    AtMost,
    AtLeast,
}

/// A condition on properties.
#[derive(Clone, Debug, PartialEq)]
pub enum Filter {
    /// Unknown if a side is missing, or if a number meets text that spells none.
    Compare(Operand, Comparison, Operand),
    /// The property is there under exactly this name, whatever its value. This is never unknown.
    Has(String),
    /// The property, as it is written, is in the list.
    In(String, Hostlist),
    /// The value equals one of the others.
    Among(Operand, Vec<Operand>),
    /// The value is at least the first bound and at most the second.
    Between(Operand, Box<[Operand; 2]>),
    /// The value, as it is written, matches the pattern.
    Like(Operand, Box<Pattern>),
    /// The value is missing. This is never unknown.
    IsNull(Operand),
    /// The condition is false.
    Not(Box<Filter>),
    /// Every condition holds.
    All(Vec<Filter>),
    /// At least one condition holds.
    Any(Vec<Filter>),
}

/// In this order, `AND` is the least of its parts and `OR` the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Truth {
    False,
    Unknown,
    True,
}

impl Truth {
    fn of(answer: Option<bool>) -> Self {
        match answer {
            Some(true) => Self::True,
            Some(false) => Self::False,
            None => Self::Unknown,
        }
    }

    fn negated(self) -> Self {
        match self {
            Self::True => Self::False,
            Self::False => Self::True,
            Self::Unknown => Self::Unknown,
        }
    }

    fn any(parts: impl Iterator<Item = Self>) -> Self {
        let mut greatest = Self::False;
        for part in parts {
            greatest = greatest.max(part);
            if greatest == Self::True {
                break;
            }
        }
        greatest
    }

    fn all(parts: impl Iterator<Item = Self>) -> Self {
        Self::any(parts.map(Self::negated)).negated()
    }
}

impl Filter {
    /// The comparison of a property with a value.
    pub fn compare(property: &str, comparison: Comparison, value: Value) -> Self {
        Self::Compare(Operand::Property(property.into()), comparison, value.into())
    }

    /// The condition that all of these hold, in its simplest form.
    pub fn all(filters: impl IntoIterator<Item = Self>) -> Self {
        let parts = |filter| if let Self::All(parts) = filter { parts } else { vec![filter] };
        Self::only_or(filters.into_iter().flat_map(parts).collect(), Self::All)
    }

    /// The condition that one of these holds, in its simplest form.
    pub fn any(filters: impl IntoIterator<Item = Self>) -> Self {
        let parts = |filter| if let Self::Any(parts) = filter { parts } else { vec![filter] };
        Self::only_or(filters.into_iter().flat_map(parts).collect(), Self::Any)
    }

    /// The conditions that [`Self::all`] would join into this one.
    pub fn conditions(filter: Option<Self>) -> Vec<Self> {
        match filter {
            Some(Self::All(conditions)) => conditions,
            other => Vec::from_iter(other),
        }
    }

    fn only_or(mut filters: Vec<Self>, join: fn(Vec<Self>) -> Self) -> Self {
        if filters.len() == 1 { filters.remove(0) } else { join(filters) }
    }

    /// Whether the condition reads a property whose name is wanted.
    pub(crate) fn reads(&self, is_wanted: fn(&str) -> bool) -> bool {
        let reads = |operand: &Operand| operand.reads(is_wanted);
        match self {
            Self::Has(name) | Self::In(name, _) => is_wanted(name),
            Self::Compare(left, _, right) => reads(left) || reads(right),
            Self::Among(value, others) => reads(value) || others.iter().any(reads),
            Self::Between(value, bounds) => reads(value) || bounds.iter().any(reads),
            Self::Like(value, _) | Self::IsNull(value) => reads(value),
            Self::Not(filter) => filter.reads(is_wanted),
            Self::All(filters) | Self::Any(filters) => filters.iter().any(|it| it.reads(is_wanted)),
        }
    }

    /// Whether hardware with these properties meets the condition. Names are taken as they are.
    pub fn passes(&self, properties: &Properties) -> bool {
        self.holds_for(&Subject { properties, node: None, columns: None })
    }

    pub(crate) fn holds_for(&self, subject: &Subject<'_>) -> bool {
        self.truth(subject) == Truth::True
    }

    fn truth(&self, subject: &Subject<'_>) -> Truth {
        let compare = |left: Option<operand::Scalar<'_>>, how: Comparison, right: &Operand| {
            let ordering = left.zip(right.value(subject)).and_then(|(a, b)| a.compare(b));
            Truth::of(ordering.map(|ordering| how.accepts(ordering)))
        };
        match self {
            Self::All(filters) => Truth::all(filters.iter().map(|it| it.truth(subject))),
            Self::Any(filters) => Truth::any(filters.iter().map(|it| it.truth(subject))),
            Self::Not(filter) => filter.truth(subject).negated(),
            Self::Has(property) => Truth::of(Some(subject.own(property).is_some())),
            Self::IsNull(value) => Truth::of(Some(value.value(subject).is_none())),
            Self::In(property, list) => {
                Truth::of(subject.value(property).map(|value| list.contains(&value.text())))
            }
            Self::Like(value, pattern) => {
                Truth::of(value.value(subject).map(|value| pattern.matches(&value.text())))
            }
            Self::Compare(left, how, right) => compare(left.value(subject), *how, right),
            Self::Among(value, others) => {
                let value = value.value(subject);
                Truth::any(others.iter().map(|other| compare(value, Comparison::Equal, other)))
            }
            Self::Between(value, bounds) => {
                let (value, [low, high]) = (value.value(subject), &**bounds);
                compare(value, Comparison::AtLeast, low).min(compare(
                    value,
                    Comparison::AtMost,
                    high,
                ))
            }
        }
    }
}

impl Comparison {
    fn accepts(self, ordering: Ordering) -> bool {
        match self {
            Self::Equal => ordering.is_eq(),
            Self::NotEqual => ordering.is_ne(),
            Self::Less => ordering.is_lt(),
            Self::Greater => ordering.is_gt(),
            Self::AtMost => ordering.is_le(),
            Self::AtLeast => ordering.is_ge(),
        }
    }
}
