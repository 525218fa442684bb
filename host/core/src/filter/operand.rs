//! The values that filters test: properties, literals and arithmetic.

use std::borrow::Cow;
use std::cmp::Ordering;

use super::{Subject, Value};

/// One side of a comparison.
#[derive(Clone, Debug, PartialEq)]
pub enum Operand {
    /// The value of a property.
    Property(String),
    /// Text in quotes.
    Text(String),
    /// A number that is written with digits alone.
    Integer(f64),
    /// A number that is written with a point or an exponent.
    Decimal(f64),
    /// Terms in the order they are written, of which `*`, `/` and `%` bind tighter. It is a list
    /// so that a long sum is no deep tree.
    Arithmetic(Box<Operand>, Vec<(Operator, Operand)>),
}

/// What joins two terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    /// As in PostgreSQL, an integer divided by an integer loses its fraction.
    Divide,
    Remainder,
}

/// What an operand comes to on one piece of hardware.
#[derive(Clone, Copy)]
pub(super) enum Scalar<'a> {
    Text(&'a str),
    Number(f64),
}

#[derive(Clone, Copy)]
struct Number {
    value: f64,
    is_integer: bool,
}

impl From<Value> for Operand {
    fn from(value: Value) -> Self {
        match value {
            Value::Text(text) => Self::Text(text),
            Value::Number(number) if number.fract() == 0.0 => Self::Integer(number),
            Value::Number(number) => Self::Decimal(number),
        }
    }
}

impl Operand {
    /// The number that the text spells, if it does.
    pub fn number(text: &str) -> Option<Self> {
        let number = parse_number(text)?;
        Some(if spells_a_decimal(text) { Self::Decimal(number) } else { Self::Integer(number) })
    }

    /// The operand with its sign changed.
    pub fn negated(self) -> Self {
        Self::Arithmetic(Box::new(Self::Integer(-1.0)), vec![(Operator::Multiply, self)])
    }

    pub(super) fn reads(&self, is_wanted: fn(&str) -> bool) -> bool {
        match self {
            Self::Property(name) => is_wanted(name),
            Self::Text(_) | Self::Integer(_) | Self::Decimal(_) => false,
            Self::Arithmetic(first, rest) => {
                first.reads(is_wanted) || rest.iter().any(|(_, term)| term.reads(is_wanted))
            }
        }
    }

    /// `None` is SQL's NULL: a property is missing, or the arithmetic has no result.
    pub(super) fn value<'a>(&'a self, subject: &Subject<'a>) -> Option<Scalar<'a>> {
        match self {
            Self::Property(name) => subject.value(name),
            Self::Text(text) => Some(Scalar::Text(text)),
            Self::Integer(number) | Self::Decimal(number) => Some(Scalar::Number(*number)),
            Self::Arithmetic(..) => Some(Scalar::Number(self.calculate(subject)?.value)),
        }
    }

    fn calculate(&self, subject: &Subject<'_>) -> Option<Number> {
        let Self::Arithmetic(first, rest) = self else {
            let scalar = self.value(subject)?;
            let is_decimal = match (self, scalar) {
                (_, Scalar::Text(text)) => spells_a_decimal(text),
                (Self::Property(name), Scalar::Number(number)) => {
                    number.fract() != 0.0 || subject.has_fractions(name)
                }
                _ => matches!(self, Self::Decimal(_)),
            };
            return Some(Number { value: scalar.number()?, is_integer: !is_decimal });
        };
        let (mut sum, mut sign) = (Number { value: 0.0, is_integer: true }, Operator::Add);
        let mut product = first.calculate(subject)?;
        for (operator, term) in rest {
            let term = term.calculate(subject)?;
            if matches!(operator, Operator::Add | Operator::Subtract) {
                sum = sign.apply(sum, product)?;
                sign = *operator;
                product = term;
            } else {
                product = operator.apply(product, term)?;
            }
        }
        sign.apply(sum, product)
    }
}

impl Operator {
    fn apply(self, left: Number, right: Number) -> Option<Number> {
        let is_integer = left.is_integer && right.is_integer;
        let value = match self {
            Self::Add => left.value + right.value,
            Self::Subtract => left.value - right.value,
            Self::Multiply => left.value * right.value,
            Self::Divide if is_integer => (left.value / right.value).trunc(),
            Self::Divide => left.value / right.value,
            Self::Remainder => left.value % right.value,
        };
        value.is_finite().then_some(Number { value, is_integer })
    }
}

impl<'a> Scalar<'a> {
    pub(super) fn compare(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Text(left), Self::Text(right)) => Some(left.cmp(right)),
            _ => self.number()?.partial_cmp(&other.number()?),
        }
    }

    pub(super) fn text(self) -> Cow<'a, str> {
        match self {
            Self::Text(text) => text.into(),
            Self::Number(number) => number.to_string().into(),
        }
    }

    fn number(self) -> Option<f64> {
        match self {
            Self::Text(text) => parse_number(text.trim()),
            Self::Number(number) => Some(number),
        }
    }
}

fn parse_number(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}

fn spells_a_decimal(number: &str) -> bool {
    number.contains(['.', 'e', 'E'])
}
