//! Sets of units as inclusive ranges: `0-7 16 24-31`.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use slotwise_core::{Span, UnitSet};

use super::SyntaxError;
use super::spelling::from_spelling;
use crate::text::excerpt;

/// Reads ranges with spaces or commas between, in any order.
pub fn parse_units(text: &str) -> Result<UnitSet, SyntaxError> {
    let range = |word: &str| {
        let (first, last) = word.split_once('-').unwrap_or((word, word));
        let (first, last) = (first.parse::<u32>().ok()?, last.parse::<u32>().ok()?);
        (first <= last).then_some(Span::new(first, last.checked_add(1)?))
    };
    let error = |word| {
        SyntaxError::new(
            text,
            "a set of units",
            format!("`{}` is not a number or a rising range like 0-7", excerpt(word, 30)),
        )
    };
    let words = text.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty());
    words.map(|word| range(word).ok_or_else(|| error(word))).collect()
}

/// A set of units in a file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Units(pub UnitSet);

impl<'de> Deserialize<'de> for Units {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        from_spelling(deserializer, "units in quotes, such as \"0-7 16\"", parse_units).map(Self)
    }
}

impl Serialize for Units {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_are_sorted_and_merged() {
        assert_eq!(parse_units("16,4-7\t0-3 5").unwrap().to_string(), "0-7 16");
    }

    #[test]
    fn a_bad_range_is_named() {
        for word in ["7-3", "a", "-1", "1-2-3", "4294967295"] {
            assert!(
                parse_units(&format!("0 {word}"))
                    .unwrap_err()
                    .to_string()
                    .contains(&format!("`{word}` is not a number"))
            );
        }
    }
}
