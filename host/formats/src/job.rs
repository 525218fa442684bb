//! The parts of a job that several formats share.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use slotwise_core::{AFTER_SUCCESS, Alternative, Dependency, JobId, OnRetry, Request, Seconds};

use crate::defaults::is_default;
pub use crate::syntax::DEFAULT_REQUEST;
use crate::syntax::{Length, SyntaxError, parse_request};

/// The ids of a job, or of some of its tasks.
pub type Ids = RangeInclusive<u64>;

/// What a command that names no walltime gets.
pub const DEFAULT_WALLTIME: Seconds = 3600;

/// The most ways in which one job may run.
pub const ALTERNATIVES_MAX: usize = 64;

/// A request takes up to 50 times its text once parsed, so a file's long ones have a limit together.
const SHORT_REQUEST_BYTES_MAX: usize = 256;
const LONG_REQUESTS_BYTES_MAX: usize = 8 << 20;

/// Why a job's alternatives cannot be read.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum RequestsError {
    #[error(transparent)]
    Syntax(#[from] SyntaxError),
    #[error("has more than {ALTERNATIVES_MAX} alternatives")]
    TooManyAlternatives,
    #[error("brings the file above {} MiB of distinct requests of more than {SHORT_REQUEST_BYTES_MAX} bytes; shorten them, or split the file", LONG_REQUESTS_BYTES_MAX >> 20)]
    TooMuchText,
}

/// One way to run a job.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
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
pub struct Requests {
    known: HashMap<String, Request>,
    long_bytes: usize,
    is_unlimited: bool,
}

impl Requests {
    /// For jobs that have been admitted, and are not of one file.
    pub fn unlimited() -> Self {
        Self { is_unlimited: true, ..Self::default() }
    }

    /// The alternatives that the entries describe.
    pub fn alternatives(
        &mut self,
        entries: impl IntoIterator<Item = AlternativeEntry>,
    ) -> Result<Arc<[Alternative]>, RequestsError> {
        let alternative = |(index, AlternativeEntry { request, walltime })| {
            if index == ALTERNATIVES_MAX {
                return Err(RequestsError::TooManyAlternatives);
            }
            let request = match self.known.get(&request) {
                Some(known) => known.clone(),
                None => {
                    let parsed = parse_request(&request)?;
                    if request.len() > SHORT_REQUEST_BYTES_MAX {
                        self.long_bytes += request.len();
                    }
                    if self.long_bytes > LONG_REQUESTS_BYTES_MAX && !self.is_unlimited {
                        return Err(RequestsError::TooMuchText);
                    }
                    self.known.entry(request).or_insert(parsed).clone()
                }
            };
            Ok(Alternative { request, walltime: walltime.0 })
        };
        entries.into_iter().enumerate().map(alternative).collect()
    }
}

/// What a job executes.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "expected a line for the shell, or a list of a program and its arguments"
)]
pub enum CommandLine {
    /// A line for `/bin/sh`.
    Shell(String),
    /// A program and its arguments.
    Words(Vec<String>),
}

impl CommandLine {
    /// The program and its arguments.
    pub fn into_words(self) -> Vec<String> {
        match self {
            Self::Shell(line) => vec!["/bin/sh".into(), "-c".into(), line],
            Self::Words(words) => words,
        }
    }
}

/// How files write an [`OnRetry`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "the core's type says what each means")]
pub enum RetryWord {
    #[default]
    Wait,
    Rerun,
    Stay,
}

impl From<RetryWord> for OnRetry {
    fn from(word: RetryWord) -> Self {
        match word {
            RetryWord::Wait => Self::Wait,
            RetryWord::Rerun => Self::Rerun,
            RetryWord::Stay => Self::Stay,
        }
    }
}

/// How a file names another job.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
#[serde(untagged, expecting = "expected a job's id or name")]
pub enum JobName {
    /// By its id.
    Id(u64),
    /// By its name.
    Name(String),
}

/// An entry of `after`: a job alone, or a table.
#[derive(Clone, Debug, PartialEq)]
pub struct AfterEntry {
    /// The upstream job.
    pub job: JobName,
    /// Such as `after-any`.
    pub kind: String,
    /// The last of a run of ids that begins at `job`.
    pub through: Option<u64>,
    /// Whether one of the upstream tasks will do.
    pub any: bool,
    /// What follows when one of them is retried by hand.
    pub on_retry: RetryWord,
}

impl AfterEntry {
    /// An entry that names only its job.
    pub fn on(job: JobName) -> Self {
        Self { job, kind: after_success(), through: None, any: false, on_retry: RetryWord::Wait }
    }

    /// The dependency, if its `job` stands for these tasks.
    pub fn dependency(&self, ids: Ids) -> Dependency {
        Dependency {
            on: JobId(*ids.start()),
            through: JobId(self.through.unwrap_or(*ids.end())),
            is_any: self.any,
            kind: self.kind.as_str().into(),
            on_retry: self.on_retry.into(),
        }
    }

    /// The dependency that the entry was made from, in which an id is one job or one task.
    pub fn by_ids(&self) -> Option<Dependency> {
        match self.job {
            JobName::Id(id) => Some(self.dependency(id..=id)),
            JobName::Name(_) => None,
        }
    }
}

impl From<&Dependency> for AfterEntry {
    fn from(dependency: &Dependency) -> Self {
        Self {
            job: JobName::Id(dependency.on.0),
            kind: dependency.kind.to_string(),
            through: (dependency.through != dependency.on).then_some(dependency.through.0),
            any: dependency.is_any,
            on_retry: match dependency.on_retry {
                OnRetry::Wait => RetryWord::Wait,
                OnRetry::Rerun => RetryWord::Rerun,
                OnRetry::Stay => RetryWord::Stay,
            },
        }
    }
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(remote = "AfterEntry", deny_unknown_fields)]
pub(crate) struct AfterTable {
    job: JobName,
    #[serde(default = "after_success")]
    kind: String,
    #[serde(default, skip_serializing_if = "is_default")]
    through: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    any: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    on_retry: RetryWord,
}

fn after_success() -> String {
    AFTER_SUCCESS.into()
}

impl Serialize for AfterEntry {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if *self == Self::on(self.job.clone()) {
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
                Ok(AfterEntry::on(JobName::Id(id)))
            }

            fn visit_i64<E: de::Error>(self, id: i64) -> Result<AfterEntry, E> {
                self.visit_u64(id.try_into().map_err(|_| E::custom("ids are positive"))?)
            }

            fn visit_str<E: de::Error>(self, name: &str) -> Result<AfterEntry, E> {
                Ok(AfterEntry::on(JobName::Name(name.into())))
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<AfterEntry, A::Error> {
                AfterTable::deserialize(MapAccessDeserializer::new(map))
            }
        }

        deserializer.deserialize_any(Either)
    }
}
