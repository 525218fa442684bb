//! Properties of hardware, and the conditions that requests put on them.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;

use crate::Hostlist;
use crate::spelling::Name;

/// To a filter, every node has this property: its name.
pub const HOST: &str = "host";

/// To a filter, every node has this property: its rank.
pub const RANK: &str = "rank";

/// The value of a property.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// Compared as text, letter case included.
    Text(String),
    /// Compared as a number.
    Number(f64),
}

/// Named facts about hardware, such as `model = "fast"`.
pub type Properties = BTreeMap<String, Value>;

/// How a property is compared with a value.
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
    /// False whenever the property is missing or of the other type, even for `!=`.
    Compare(String, Comparison, Value),
    /// The property is there, whatever its value.
    Has(String),
    /// The property, as it is written, is in the list.
    In(String, Hostlist),
    /// The condition does not hold.
    Not(Box<Filter>),
    /// Every condition holds.
    All(Vec<Filter>),
    /// At least one condition holds.
    Any(Vec<Filter>),
}

impl Filter {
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

    fn only_or(mut filters: Vec<Self>, join: fn(Vec<Self>) -> Self) -> Self {
        if filters.len() == 1 { filters.remove(0) } else { join(filters) }
    }

    /// Whether the condition can differ between nodes of equal properties.
    pub(crate) fn tells_nodes_apart(&self) -> bool {
        match self {
            Self::Compare(name, ..) | Self::Has(name) | Self::In(name, _) => {
                name == HOST || name == RANK
            }
            Self::Not(filter) => filter.tells_nodes_apart(),
            Self::All(filters) | Self::Any(filters) => filters.iter().any(Self::tells_nodes_apart),
        }
    }

    /// Whether hardware with these properties meets the condition.
    pub fn passes(&self, properties: &Properties) -> bool {
        match self {
            Self::All(filters) => filters.iter().all(|filter| filter.passes(properties)),
            Self::Any(filters) => filters.iter().any(|filter| filter.passes(properties)),
            Self::Not(filter) => !filter.passes(properties),
            Self::Has(property) => properties.contains_key(property),
            Self::In(property, list) => properties.get(property).is_some_and(|value| match value {
                Value::Text(text) => list.contains(text),
                Value::Number(number) => list.contains(&number.to_string()),
            }),
            Self::Compare(property, comparison, wanted) => {
                let ordering = match (properties.get(property), wanted) {
                    (Some(Value::Text(have)), Value::Text(wanted)) => Some(have.cmp(wanted)),
                    (Some(Value::Number(have)), Value::Number(wanted)) => have.partial_cmp(wanted),
                    _ => None,
                };
                ordering.is_some_and(|ordering| comparison.accepts(ordering))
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

    fn symbol(self) -> &'static str {
        match self {
            Self::Equal => "=",
            Self::NotEqual => "!=",
            Self::Less => "<",
            Self::Greater => ">",
            Self::AtMost => "<=",
            Self::AtLeast => ">=",
        }
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (filters, word) = match self {
            Self::Compare(property, comparison, value) => {
                write!(f, "{}{}", Name(property), comparison.symbol())?;
                return match value {
                    Value::Text(text) => write!(f, "'{}'", text.replace('\'', "''")),
                    Value::Number(number) => write!(f, "{number}"),
                };
            }
            Self::Has(property) => return Name(property).fmt(f),
            Self::In(property, list) => {
                return write!(
                    f,
                    "{} IN '{}'",
                    Name(property),
                    list.to_string().replace('\'', "''")
                );
            }
            Self::Not(filter) if matches!(**filter, Self::All(_) | Self::Any(_)) => {
                return write!(f, "NOT ({filter})");
            }
            Self::Not(filter) => return write!(f, "NOT {filter}"),
            Self::All(filters) if filters.is_empty() => return f.write_str("TRUE"),
            Self::Any(filters) if filters.is_empty() => return f.write_str("FALSE"),
            Self::All(filters) => (filters, " AND "),
            Self::Any(filters) => (filters, " OR "),
        };
        for (index, filter) in filters.iter().enumerate() {
            f.write_str(if index == 0 { "" } else { word })?;
            match filter {
                Self::Any(_) => write!(f, "({filter})")?,
                _ => write!(f, "{filter}")?,
            }
        }
        Ok(())
    }
}
