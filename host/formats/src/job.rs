//! The parts of a job that several formats share.

use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use slotwise_core::{AFTER_SUCCESS, Alternative, Request, Seconds};

use crate::syntax::{Length, parse_request};

/// What a command that names no request gets.
pub const DEFAULT_REQUEST: &str = "core=1";

/// What a command that names no walltime gets.
pub const DEFAULT_WALLTIME: Seconds = 3600;

/// The most ways in which one job may run.
pub const ALTERNATIVES_MAX: usize = 64;

/// One way to run a job.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct AlternativeEntry {
    /// In `-l` syntax.
    pub request: String,
    /// How long it may run.
    pub walltime: Length,
}

impl From<&Alternative> for AlternativeEntry {
    fn from(alternative: &Alternative) -> Self {
        Self { request: alternative.request.to_string(), walltime: Length(alternative.walltime) }
    }
}

/// Parses each distinct request once.
#[derive(Default)]
pub struct Requests(HashMap<String, Request>);

impl Requests {
    /// The alternatives that the entries describe.
    pub fn alternatives(
        &mut self,
        entries: impl IntoIterator<Item = AlternativeEntry>,
    ) -> Result<Arc<[Alternative]>, String> {
        let alternative = |(index, AlternativeEntry { request, walltime })| {
            if index == ALTERNATIVES_MAX {
                return Err(format!("has more than {ALTERNATIVES_MAX} alternatives"));
            }
            let request = match self.0.get(&request) {
                Some(known) => known.clone(),
                None => {
                    let parsed = parse_request(&request).map_err(|error| error.to_string())?;
                    self.0.entry(request).or_insert(parsed).clone()
                }
            };
            Ok(Alternative { request, walltime: walltime.0 })
        };
        entries.into_iter().enumerate().map(alternative).collect()
    }
}

/// How a file names another job.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(untagged, expecting = "expected a job's id or name")]
pub enum JobName {
    /// By its id.
    Id(u64),
    /// By its name.
    Name(String),
}

/// An entry of `after`: a job alone, or `{ job, kind }`.
#[derive(Clone, Debug, PartialEq)]
pub struct AfterEntry {
    /// The upstream job.
    pub job: JobName,
    /// Such as `after-any`.
    pub kind: String,
}

#[derive(Deserialize, Serialize)]
#[serde(remote = "AfterEntry", deny_unknown_fields)]
struct AfterTable {
    job: JobName,
    #[serde(default = "after_success")]
    kind: String,
}

fn after_success() -> String {
    AFTER_SUCCESS.into()
}

impl Serialize for AfterEntry {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.kind == AFTER_SUCCESS {
            self.job.serialize(serializer)
        } else {
            AfterTable::serialize(self, serializer)
        }
    }
}

impl<'de> Deserialize<'de> for AfterEntry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // An untagged enum would swallow the name of a misspelt key.
        struct Either;

        impl<'de> Visitor<'de> for Either {
            type Value = AfterEntry;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a job, or a table with `job` and `kind`")
            }

            fn visit_u64<E: de::Error>(self, id: u64) -> Result<AfterEntry, E> {
                Ok(AfterEntry { job: JobName::Id(id), kind: after_success() })
            }

            fn visit_i64<E: de::Error>(self, id: i64) -> Result<AfterEntry, E> {
                self.visit_u64(id.try_into().map_err(|_| E::custom("ids are positive"))?)
            }

            fn visit_str<E: de::Error>(self, name: &str) -> Result<AfterEntry, E> {
                Ok(AfterEntry { job: JobName::Name(name.into()), kind: after_success() })
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<AfterEntry, A::Error> {
                AfterTable::deserialize(MapAccessDeserializer::new(map))
            }
        }

        deserializer.deserialize_any(Either)
    }
}
