//! What an `admit` policy changed and said, for the job's owner.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::admission::EditableFields;
use crate::syntax::format_seconds;
use crate::text::{excerpt, printable};

const MESSAGE_CHARS_MAX: usize = 2000;
const VALUE_CHARS_SHOWN: usize = 200;

/// What one `admit` policy changed and said.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
pub struct Amendment {
    /// The policy's name.
    pub policy: String,
    /// By key, such as `walltime` or `labels.NAME`. It may be empty.
    pub changes: BTreeMap<String, ValueChange>,
    /// One line for the job's owner.
    pub message: Option<String>,
}

/// A value before and after. Null stands for one that is not set.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
pub struct ValueChange {
    /// What it was.
    pub from: Value,
    /// What it became.
    pub to: Value,
}

impl Amendment {
    /// `None` if the policy has changed and said nothing.
    pub fn between(
        policy: &str,
        [before, after]: [&EditableFields; 2],
        message: Option<&str>,
    ) -> Option<Self> {
        let (mut before, mut changes) = (values(before), BTreeMap::new());
        for (key, to) in values(after) {
            let from = before.remove(&key).unwrap_or_default();
            if from != to {
                changes.insert(key, ValueChange { from, to });
            }
        }
        let removed = before.into_iter();
        changes.extend(removed.map(|(key, from)| (key, ValueChange { from, to: Value::Null })));
        let message = message.map(one_line).filter(|message| !message.is_empty());
        let is_news = !changes.is_empty() || message.is_some();
        is_news.then(|| Self { policy: policy.into(), changes, message })
    }

    /// The distinct ones, in their order.
    pub fn distinct<'a>(all: impl IntoIterator<Item = &'a Self>) -> Vec<Self> {
        let mut seen = foldhash::HashSet::default();
        all.into_iter().filter(|&it| seen.insert(it)).cloned().collect()
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        let text = |value: &Value| value.as_str().map_or(0, str::len);
        let change = |(key, it): (&String, &ValueChange)| {
            size_of::<(String, ValueChange)>() + key.len() + text(&it.from) + text(&it.to)
        };
        let changes: usize = self.changes.iter().map(change).sum();
        size_of::<Self>() + changes + self.message.as_ref().map_or(0, String::len)
    }

    /// As [`Display`](fmt::Display), for a retry, whose terms stay as they were.
    pub fn as_unapplied(&self) -> String {
        match self.changes.is_empty() {
            true => self.to_string(),
            false => format!("a retry keeps its terms, though {}", self.spelled("would change")),
        }
    }

    fn spelled(&self, verb: &str) -> String {
        let changes = Vec::from_iter(self.changes.iter().map(|(key, it)| it.spelled(key)));
        let deed = match changes.is_empty() {
            true => "says".into(),
            false => format!("{verb} {}", changes.join(", ")),
        };
        let message = self.message.as_ref().map_or(String::new(), |it| format!(": {it}"));
        printable(&format!("the admit policy `{}` {deed}{message}", self.policy))
    }
}

impl fmt::Display for Amendment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.spelled("changed"))
    }
}

impl ValueChange {
    fn spelled(&self, key: &str) -> String {
        let spell = |value: &Value| match (value, value.as_i64()) {
            (Value::Null, _) => "unset".into(),
            (Value::String(text), _) => format!("\"{}\"", excerpt(text, VALUE_CHARS_SHOWN)),
            (_, Some(seconds)) if key == "walltime" => format_seconds(seconds),
            (_, Some(time)) if key == "begin" => {
                Timestamp::from_second(time).map_or(time.to_string(), |date| date.to_string())
            }
            (other, _) => other.to_string(),
        };
        format!("{key} from {} to {}", spell(&self.from), spell(&self.to))
    }
}

/// Each label and each type has a key of its own.
fn values(fields: &EditableFields) -> BTreeMap<String, Value> {
    let mut values = BTreeMap::new();
    for (key, value) in fields.to_table() {
        match value {
            Value::Object(table) => {
                values.extend(table.into_iter().map(|(name, it)| (format!("{key}.{name}"), it)));
            }
            value => drop(values.insert(key, value)),
        }
    }
    values
}

/// A plugin's message as one line that cannot steer a terminal.
fn one_line(message: &str) -> String {
    let lines = message.lines().map(str::trim).filter(|line| !line.is_empty());
    excerpt(&Vec::from_iter(lines.take(MESSAGE_CHARS_MAX)).join(" "), MESSAGE_CHARS_MAX)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syntax::Length;

    #[test]
    fn a_policys_text_cannot_steer_a_terminal() {
        let before = EditableFields::default();
        let labels = [("\u{1b}[2J".into(), "\r".into())].into();
        let after = EditableFields { labels, walltime: Length(5400), ..before.clone() };
        let amendment = Amendment::between("p", [&before, &after], Some("one\n\u{7}two\n"));
        assert_eq!(
            amendment.unwrap().to_string(),
            "the admit policy `p` changed labels.\\u{1b}[2J from unset to \"\\r\", \
            walltime from 0s to 1h30m: one \\u{7}two"
        );
        assert_eq!(Amendment::between("p", [&after, &after], Some(" \n")), None);
    }
}
