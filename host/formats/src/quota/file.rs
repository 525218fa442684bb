//! OAR's JSON quota file, as it is written.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::amount::{Amount, AmountVisitor};
use crate::defaults::is_default;
use crate::text::excerpt;
use crate::{Error, document};

/// The rule set of a file with no calendar.
pub(super) const PLAIN: &str = "quotas";

/// The value of `quota_file`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum QuotaFile {
    /// Where the file is.
    Path(PathBuf),
    /// What it holds, as captures and stored generations have it.
    Contents(Contents),
}

/// What an OAR quota file holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Contents {
    #[serde(skip_serializing_if = "is_default")]
    pub(super) job_types: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) periodical: Vec<Vec<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) oneshot: Vec<Vec<String>>,
    /// `quotas`, and the sets that a calendar can name.
    #[serde(flatten)]
    pub(super) sets: BTreeMap<String, BTreeMap<Key, Limits>>,
}

/// `queue,project,type,user`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub(super) struct Key(pub(super) [String; 4]);

/// Units, jobs and unit-hours.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(super) struct Limits(pub(super) [Amount; 3]);

impl Contents {
    /// Reads a file, which is JSON whatever its name.
    pub fn read(path: &Path) -> Result<Self, Error> {
        document::read_small_json(path)
    }

    /// Whether this is a quota file, with rules or a calendar in it.
    pub fn is_file(path: &Path) -> bool {
        Self::read(path).is_ok_and(|file| file.has_calendar() || file.sets.contains_key(PLAIN))
    }

    pub(super) fn has_calendar(&self) -> bool {
        !(self.periodical.is_empty() && self.oneshot.is_empty())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("`{}` needs four fields, as in \"queue,project,type,user\"", excerpt(.0, 60))]
pub(super) struct BadKey(String);

impl TryFrom<String> for Key {
    type Error = BadKey;

    fn try_from(text: String) -> Result<Self, BadKey> {
        let fields: Vec<String> = text.splitn(5, ',').map(|field| field.trim().into()).collect();
        fields.try_into().map(Self).map_err(|_| BadKey(text))
    }
}

impl From<Key> for String {
    fn from(key: Key) -> Self {
        key.0.join(",")
    }
}

impl<'de> Deserialize<'de> for Limits {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct ThreeOrOne;

        impl<'de> Visitor<'de> for ThreeOrOne {
            type Value = Limits;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("[units, jobs, unit-hours], with -1 for no limit")
            }

            fn visit_u64<E: de::Error>(self, units: u64) -> Result<Limits, E> {
                Ok(Limits([AmountVisitor.visit_u64(units)?, Amount::UNLIMITED, Amount::UNLIMITED]))
            }

            fn visit_i64<E: de::Error>(self, units: i64) -> Result<Limits, E> {
                Ok(Limits([AmountVisitor.visit_i64(units)?, Amount::UNLIMITED, Amount::UNLIMITED]))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Limits, A::Error> {
                let mut amounts = Vec::new();
                while let Some(amount) = list.next_element()? {
                    amounts.push(amount);
                }
                let count = amounts.len();
                amounts.try_into().map(Limits).map_err(|_| de::Error::invalid_length(count, &self))
            }
        }

        deserializer.deserialize_any(ThreeOrOne)
    }
}

impl<'de> Deserialize<'de> for Contents {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // `flatten` would lose the place of an error inside a rule set.
        struct Keys;

        impl<'de> Visitor<'de> for Keys {
            type Value = Contents;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object with `quotas`, `periodical` or `oneshot`")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Contents, A::Error> {
                let mut contents = Contents::default();
                while let Some(key) = map.next_key::<String>()? {
                    match key.as_str() {
                        "job_types" => contents.job_types = map.next_value()?,
                        "periodical" => contents.periodical = map.next_value()?,
                        "oneshot" => contents.oneshot = map.next_value()?,
                        _ => drop(contents.sets.insert(key, map.next_value()?)),
                    }
                }
                Ok(contents)
            }
        }

        deserializer.deserialize_map(Keys)
    }
}

impl<'de> Deserialize<'de> for QuotaFile {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;

        impl<'de> Visitor<'de> for Either {
            type Value = QuotaFile;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("the path of an OAR quota file, or a table with its contents")
            }

            fn visit_str<E: de::Error>(self, path: &str) -> Result<QuotaFile, E> {
                Ok(QuotaFile::Path(path.into()))
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<QuotaFile, A::Error> {
                Contents::deserialize(MapAccessDeserializer::new(map)).map(QuotaFile::Contents)
            }
        }

        deserializer.deserialize_any(Either)
    }
}
