//! Filters as text that reads back as the same filter.

use std::fmt;

use super::{Comparison, Filter, Operand, Operator, Pattern};
use crate::requests::spelling::{Name, joined};

struct Quoted<'a>(char, &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let &Self(quote, text) = self;
        write!(f, "{quote}{}{quote}", text.replace(quote, &format!("{quote}{quote}")))
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, "")
    }
}

impl Filter {
    /// `not` is empty, or the word that SQL puts inside a test to negate it.
    fn write(&self, f: &mut fmt::Formatter<'_>, not: &str) -> fmt::Result {
        match self {
            Self::Compare(left, comparison, right) => {
                write!(f, "{left}{}{right}", comparison.symbol())
            }
            Self::Has(property) => write!(f, "{}", Name(property)),
            Self::In(property, list) => {
                write!(f, "{} IN {}", Name(property), Quoted('\'', &list.to_string()))
            }
            Self::Among(value, others) => {
                write!(f, "{value} {not}IN (")?;
                joined(f, others, ",")?;
                f.write_str(")")
            }
            Self::Between(value, bounds) => {
                write!(f, "{value} {not}BETWEEN {} AND {}", bounds[0], bounds[1])
            }
            Self::Like(value, pattern) => write!(f, "{value} {not}{pattern}"),
            Self::IsNull(value) => write!(f, "{value} IS {not}NULL"),
            Self::Not(filter) => match **filter {
                Self::All(_) | Self::Any(_) => write!(f, "NOT ({filter})"),
                Self::Among(..) | Self::Between(..) | Self::Like(..) | Self::IsNull(_) => {
                    filter.write(f, "NOT ")
                }
                _ => write!(f, "NOT {filter}"),
            },
            Self::All(filters) if filters.is_empty() => f.write_str("TRUE"),
            Self::Any(filters) if filters.is_empty() => f.write_str("FALSE"),
            Self::All(filters) => write_parts(f, filters, " AND "),
            Self::Any(filters) => write_parts(f, filters, " OR "),
        }
    }
}

fn write_parts(f: &mut fmt::Formatter<'_>, filters: &[Filter], word: &str) -> fmt::Result {
    for (index, filter) in filters.iter().enumerate() {
        f.write_str(if index == 0 { "" } else { word })?;
        match filter {
            Filter::Any(_) => write!(f, "({filter})")?,
            _ => write!(f, "{filter}")?,
        }
    }
    Ok(())
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let write_term = |f: &mut fmt::Formatter<'_>, term: &Self| match term {
            Self::Arithmetic(..) => write!(f, "({term})"),
            _ => write!(f, "{term}"),
        };
        match self {
            Self::Property(name) if reads_as_a_value(name) => write!(f, "{}", Quoted('`', name)),
            Self::Property(name) => write!(f, "{}", Name(name)),
            Self::Text(text) => write!(f, "{}", Quoted('\'', text)),
            Self::Integer(number) => write!(f, "{number}"),
            Self::Decimal(number) => write!(f, "{number:?}"),
            Self::Arithmetic(first, rest) => {
                write_term(f, first)?;
                for (operator, term) in rest {
                    write!(f, " {} ", operator.symbol())?;
                    write_term(f, term)?;
                }
                Ok(())
            }
        }
    }
}

/// Whether the bare name would be taken for NULL, a number, or the start of a subtraction.
fn reads_as_a_value(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let before_keyword = name.strip_suffix("and").or(name.strip_suffix("or")).unwrap_or(&name);
    name == "null" || name.ends_with('-') || Operand::number(before_keyword).is_some()
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = if self.ignores_case { "ILIKE" } else { "LIKE" };
        write!(f, "{word} {}", Quoted('\'', &self.text))?;
        if self.escape != Some(Self::USUAL_ESCAPE) {
            write!(f, " ESCAPE {}", Quoted('\'', &String::from_iter(self.escape)))?;
        }
        Ok(())
    }
}

impl Comparison {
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

impl Operator {
    fn symbol(self) -> char {
        match self {
            Self::Add => '+',
            Self::Subtract => '-',
            Self::Multiply => '*',
            Self::Divide => '/',
            Self::Remainder => '%',
        }
    }
}
