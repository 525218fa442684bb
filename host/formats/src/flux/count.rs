//! The `count` of a resource in a jobspec.

use serde::Deserialize;
use serde_json::Value;
use slotwise_core::{Count, Series, Stride};

use crate::document::{self, ParseError};

const FORMS: &str =
    "a whole number from 1, a table with `min`, or text such as \"2-16:2:*\" or \"1,4-6\"";

/// No request can be longer.
const TEXT_BYTES_MAX: usize = 16 << 10;

/// What is wrong with a `count`.
#[derive(Debug, thiserror::Error)]
pub(super) enum CountError {
    #[error(transparent)]
    Table(#[from] ParseError),
    #[error("expected at most {} KiB of text", TEXT_BYTES_MAX >> 10)]
    TooLong,
    #[error("expected {FORMS}")]
    Malformed,
    #[error("expected \"+\", \"*\" or \"^\" as the operator")]
    BadOperator,
    #[error("expected {wanted}")]
    BadSeries { wanted: &'static str },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Range {
    min: u32,
    max: Option<u32>,
    operator: Option<String>,
    operand: Option<u32>,
}

pub(super) fn to_count(count: &Value) -> Result<Count, CountError> {
    let ranges = match count {
        Value::Object(_) => Some(vec![document::from_value::<Range>(count.clone())?]),
        Value::String(text) if text.len() > TEXT_BYTES_MAX => {
            return Err(CountError::TooLong);
        }
        Value::String(text) => text.trim_matches(['[', ']']).split(',').map(Range::parse).collect(),
        Value::Number(number) => Range::parse(&number.to_string()).map(|only| vec![only]),
        _ => None,
    };
    let series = ranges.into_iter().flatten().map(Range::into_series).collect::<Result<_, _>>()?;
    Count::among(series).ok_or(CountError::Malformed)
}

impl Range {
    /// `min`, or `min-max` or `min+` and then perhaps `:operand` and `:operator`.
    fn parse(text: &str) -> Option<Self> {
        let mut fields = text.trim().splitn(3, ':');
        let bounds = fields.next()?;
        let (min, max) = match (bounds.strip_suffix('+'), bounds.split_once('-')) {
            (Some(min), _) => (min, None),
            (_, Some((min, max))) => (min, Some(max)),
            _ => (bounds, Some(bounds)),
        };
        let number = |text: Option<&str>| text.map(str::parse).transpose().ok();
        let (max, operand) = (number(max)?, number(fields.next())?);
        Some(Self {
            min: min.parse().ok()?,
            max,
            operand,
            operator: fields.next().map(String::from),
        })
    }

    fn into_series(self) -> Result<Series, CountError> {
        let stride = match self.operator.as_deref() {
            None | Some("+") => Stride::Add,
            Some("*") => Stride::Multiply,
            Some("^") => Stride::Raise,
            Some(_) => return Err(CountError::BadOperator),
        };
        Series::new(self.min, self.max, stride(self.operand.unwrap_or(1)))
            .map_err(|wanted| CountError::BadSeries { wanted })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_form_of_a_count_is_read() {
        for (count, text) in [
            (json!(4), "4"),
            (json!({"min": 2}), "2.."),
            (json!({"min": 2, "max": 64, "operator": "^", "operand": 4}), "2..64^4"),
            (json!("[1-8:2:*]"), "1..8*2"),
            (json!("3+:2"), "3..:2"),
            (json!("1,4-6"), "1|4..6"),
        ] {
            assert_eq!(to_count(&count).unwrap().to_string(), text);
        }
        for count in [
            json!(0),
            json!(-1),
            json!(1.5),
            json!(null),
            json!("1,x"),
            json!({"min": 1, "operator": "*"}),
        ] {
            assert!(to_count(&count).unwrap_err().to_string().starts_with("expected"), "{count}");
        }
    }
}
