//! Quotas as files state them.

mod amount;
mod calendar;
mod error;
mod file;
mod rulebook;
mod week;
mod zone;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

pub use error::{EntryError, QuotaError, RulebookError};
pub use file::{Contents, QuotaFile};
use jiff::tz::TimeZone;
pub use rulebook::Rulebook;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use slotwise_core::{Cluster, Quotas, Rule, Selector};

use crate::defaults::is_default;

/// An entry of `quotas`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs, reason = "the manual is the reference")]
pub struct RuleEntry {
    #[serde(skip_serializing_if = "is_default")]
    pub queue: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub project: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub r#type: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub user: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub max_units: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub max: BTreeMap<String, u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub max_jobs: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub max_unit_seconds: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub stacks: bool,
}

impl From<&RuleEntry> for Rule {
    fn from(entry: &RuleEntry) -> Self {
        let [queue, project, r#type, user] =
            [&entry.queue, &entry.project, &entry.r#type, &entry.user]
                .map(|text| text.as_deref().map_or(Selector::Together, Selector::from));
        let RuleEntry { max_units, max_jobs, max_unit_seconds, stacks, .. } = *entry;
        let max = entry.max.clone();
        Self { queue, project, r#type, user, stacks, max_units, max, max_jobs, max_unit_seconds }
    }
}

/// Fails if a rule names something other than one of the cluster's leaf levels.
pub fn check_quota_levels(rules: &[RuleEntry], cluster: &Cluster) -> Result<(), QuotaError> {
    let known = cluster.counts(&cluster.units().into());
    for entry in rules {
        if let Some(level) = entry.max.keys().find(|level| !known.contains_key(level.as_str())) {
            let known = Vec::from_iter(known.into_keys()).join(", ");
            let rule = Rule::from(entry).to_string();
            return Err(QuotaError::NoLevel { rule, level: level.clone(), known });
        }
    }
    Ok(())
}

/// The keys `quotas`, `quota_file` and `time_zone`, which several kinds of file have.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct QuotaKeys {
    /// Always in force. One replaces a rule of the file that has the same selectors.
    pub listed: Vec<RuleEntry>,
    /// OAR's quota file.
    pub file: Option<QuotaFile>,
    /// The site's, which policies and the file's calendar go by.
    pub time_zone: Option<String>,
}

impl QuotaKeys {
    /// Takes the file's path as relative to `folder`.
    pub fn relative_to(mut self, folder: &Path) -> Self {
        if let Some(QuotaFile::Path(path)) = &mut self.file {
            *path = folder.join(&path);
        }
        self
    }

    /// Where the file is, unless its contents are here.
    pub fn path(&self) -> Option<&Path> {
        if let Some(QuotaFile::Path(path)) = &self.file { Some(path) } else { None }
    }

    /// Reads the file, and names this machine's time zone if a calendar has none. From then on the
    /// keys mean the same anywhere.
    pub fn pin(&mut self) -> Result<Rulebook, QuotaError> {
        let contents = self.contents()?;
        if self.time_zone.is_none() && contents.has_calendar() {
            let zone = TimeZone::try_system().unwrap_or(TimeZone::UTC);
            let unnamed = QuotaError::UnnamedTimeZone;
            self.time_zone = Some(zone.iana_name().ok_or(unnamed)?.into());
        }
        let rulebook = self.rulebook_with(contents.clone())?;
        self.file = self.file.take().map(|_| QuotaFile::Contents(contents));
        Ok(rulebook)
    }

    /// Reads the file if need be, and checks everything.
    pub fn rulebook(&self) -> Result<Rulebook, QuotaError> {
        self.rulebook_with(self.contents()?)
    }

    fn contents(&self) -> Result<Contents, QuotaError> {
        match &self.file {
            Some(QuotaFile::Path(path)) => Ok(Contents::read(path)?),
            Some(QuotaFile::Contents(contents)) => Ok(contents.clone()),
            None => Ok(Contents::default()),
        }
    }

    fn rulebook_with(&self, contents: Contents) -> Result<Rulebook, QuotaError> {
        let levels = BTreeSet::from_iter(self.listed.iter().flat_map(|rule| rule.max.keys()));
        if levels.len() > Quotas::LEVELS_MAX {
            return Err(QuotaError::TooManyLevels { limit: Quotas::LEVELS_MAX });
        }
        let zone = self.time_zone.as_deref().map(zone::named).transpose()?;
        Rulebook::new(contents, self.listed.iter().map(Rule::from).collect(), zone).map_err(
            |cause| QuotaError::Rules {
                file: self.path().unwrap_or(Path::new("quota_file")).into(),
                cause,
            },
        )
    }
}
