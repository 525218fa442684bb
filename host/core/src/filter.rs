//! Properties of hardware, and the conditions that requests put on them.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;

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
    /// Every condition holds.
    All(Vec<Filter>),
    /// At least one condition holds.
    Any(Vec<Filter>),
}

impl Filter {
    /// Whether hardware with these properties meets the condition.
    pub fn passes(&self, properties: &Properties) -> bool {
        match self {
            Self::All(filters) => filters.iter().all(|filter| filter.passes(properties)),
            Self::Any(filters) => filters.iter().any(|filter| filter.passes(properties)),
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
                write!(f, "{property}{}", comparison.symbol())?;
                return match value {
                    Value::Text(text) => write!(f, "'{}'", text.replace('\'', "''")),
                    Value::Number(number) => write!(f, "{number}"),
                };
            }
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
