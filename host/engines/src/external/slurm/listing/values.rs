//! The values of Slurm's JSON that have one form in 22.05 and another since.
//!
//! A field that is read through one of these must be present, even if it is an `Option`.

use serde::de::Error;
use serde::{Deserialize, Deserializer};

#[derive(Deserialize)]
#[serde(untagged, expecting = "a number, null, or a table with `set`, `infinite` and `number`")]
pub(super) enum Number {
    Bare(Option<i64>),
    Flagged { set: bool, infinite: bool, number: i64 },
}

impl Number {
    pub(super) fn get(self) -> Option<i64> {
        match self {
            Self::Bare(number) => number,
            Self::Flagged { set, infinite, number } => (set && !infinite).then_some(number),
        }
    }
}

/// `None` if it is not set, or is infinite.
pub(super) fn optional<'de, D: Deserializer<'de>, T: TryFrom<i64>>(
    value: D,
) -> Result<Option<T>, D::Error> {
    let narrow =
        |it| T::try_from(it).map_err(|_| D::Error::custom(format!("{it} is out of range")));
    Number::deserialize(value)?.get().map(narrow).transpose()
}

/// Zero if it is not set.
pub(super) fn number<'de, D: Deserializer<'de>, T: TryFrom<i64> + Default>(
    value: D,
) -> Result<T, D::Error> {
    optional(value).map(Option::unwrap_or_default)
}

pub(super) fn text<'de, D: Deserializer<'de>>(value: D) -> Result<String, D::Error> {
    Option::deserialize(value).map(Option::unwrap_or_default)
}

pub(super) fn texts<'de, D: Deserializer<'de>>(value: D) -> Result<Vec<String>, D::Error> {
    let texts = Vec::<Option<String>>::deserialize(value)?;
    Ok(texts.into_iter().map(Option::unwrap_or_default).collect())
}

pub(super) fn words<'de, D: Deserializer<'de>>(value: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "a list of texts, or one text with commas")]
    enum Words {
        Listed(Vec<String>),
        Joined(Option<String>),
    }

    Ok(match Words::deserialize(value)? {
        Words::Listed(words) => words,
        Words::Joined(words) => {
            words.unwrap_or_default().split_terminator(',').map(String::from).collect()
        }
    })
}
