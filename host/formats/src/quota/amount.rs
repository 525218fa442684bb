//! A limit in OAR's quota file: a number, -1 for none, or arithmetic on `ALL`.

use std::fmt;

use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::text::excerpt;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub(super) enum Amount {
    Number(f64),
    /// Known to [evaluate].
    Formula(String),
}

impl Amount {
    pub(super) const UNLIMITED: Self = Self::Number(-1.0);

    /// The limit where `ALL` is `all`, times `scale`, cut to a whole number.
    pub(super) fn limit(&self, all: u64, scale: f64) -> Option<u64> {
        let amount = match self {
            Self::Number(number) => Some(*number).filter(|&number| number >= 0.0)?,
            Self::Formula(text) => evaluate(text, all as f64)?,
        };
        Some((amount * scale) as u64)
    }
}

/// Reads sums of products, such as `0.5*ALL` and `ALL/2 - 8`.
fn evaluate(text: &str, all: f64) -> Option<f64> {
    let (mut sum, mut product, mut divides) = (0.0, 1.0, false);
    let operators = ['+', '-', '*', '/'];
    let mut following = text.matches(operators);
    for word in text.split(operators).map(str::trim) {
        let factor = match word.eq_ignore_ascii_case("all") {
            true => all,
            false => word.parse().ok().filter(|number: &f64| number.is_finite())?,
        };
        product = if divides { product / factor } else { product * factor };
        let operator = following.next();
        divides = operator == Some("/");
        if !matches!(operator, Some("*" | "/")) {
            sum += product;
            product = if operator == Some("-") { -1.0 } else { 1.0 };
        }
    }
    Some(sum)
}

pub(super) struct AmountVisitor;

impl Visitor<'_> for AmountVisitor {
    type Value = Amount;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number, -1 for no limit, or the like of \"0.5*ALL\"")
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Amount, E> {
        if number.is_finite() && (number >= 0.0 || Amount::Number(number) == Amount::UNLIMITED) {
            return Ok(Amount::Number(number));
        }
        Err(E::custom(format_args!("{number} is not a limit; for none, write -1")))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Amount, E> {
        self.visit_f64(number as f64)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Amount, E> {
        self.visit_f64(number as f64)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Amount, E> {
        match text.trim().parse() {
            Ok(number) => self.visit_f64(number),
            Err(_) if evaluate(text, 1.0).is_some_and(f64::is_finite) => {
                Ok(Amount::Formula(text.into()))
            }
            Err(_) => Err(E::custom(format_args!(
                "`{}` is not a limit; write a number, -1 for none, or the like of \"0.5*ALL\"",
                excerpt(text, 40)
            ))),
        }
    }
}

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AmountVisitor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit(json: &str) -> Result<Option<u64>, String> {
        crate::from_json::<Amount>(json)
            .map(|amount| amount.limit(15, 1.0))
            .map_err(|error| error.to_string())
    }

    #[test]
    fn arithmetic_on_all_is_cut_to_a_whole_number_that_is_not_negative() {
        let cases = [("ALL", 15), ("0.5*ALL", 7), ("all / 2 - 2*2", 3), ("ALL-99", 0), ("2.9", 2)];
        for (text, expected) in cases {
            assert_eq!(limit(&format!("{text:?}")), Ok(Some(expected)), "{text}");
        }
        assert_eq!(["-1", "\"-1\"", "-1.0"].map(limit), [Ok(None), Ok(None), Ok(None)]);
    }

    #[test]
    fn anything_else_is_refused() {
        for json in ["-2", r#""half""#, r#""ALL*""#, r#""ALL/0""#, r#""nan""#, r#""""#] {
            assert!(limit(json).unwrap_err().contains("is not a limit"), "{json}");
        }
    }
}
