//! What a plugin says about itself.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use slotwise_core::{Scoring, Shortcuts};
use slotwise_formats::text::excerpt;

/// A promise that spares a cycle from handing over the whole queue. The WIT says what each means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "they are the WIT's")]
pub enum Shortcut {
    SkipWhenFull,
    LastingScores,
    ScoresByOwner,
    PullsJobs,
}

/// What a plugin says about itself.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Description {
    /// Its name in reports.
    pub name: String,
    /// Its own version.
    #[serde(default)]
    pub version: String,
    /// One line on what it does.
    #[serde(default)]
    pub summary: String,
    /// The default of each setting.
    #[serde(default)]
    pub settings: Map<String, Value>,
    /// What it promises.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shortcuts: Vec<Shortcut>,
}

impl Description {
    pub(crate) fn parse(json: &str) -> Result<Self, String> {
        let description: Self =
            serde_json::from_str(json).map_err(|error| excerpt(&error.to_string(), 200))?;
        let name = &description.name;
        if !(1..=64).contains(&name.len())
            || !name.chars().all(|c| c.is_alphanumeric() || "-_. ".contains(c))
        {
            return Err("a name is 1 to 64 letters, digits, spaces, dots and dashes".into());
        }
        Ok(description)
    }

    pub(crate) fn promised(&self) -> Shortcuts {
        let has = |shortcut| self.shortcuts.contains(&shortcut);
        let by_owner = has(Shortcut::ScoresByOwner).then_some(Scoring::ByOwner);
        Shortcuts {
            skips_when_full: !self.shortcuts.is_empty(),
            scoring: has(Shortcut::LastingScores).then_some(Scoring::Lasting).or(by_owner),
            pulls_jobs: has(Shortcut::PullsJobs),
        }
    }
}
