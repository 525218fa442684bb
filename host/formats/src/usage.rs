//! How usage is accounted, and past usage as a scenario states it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use slotwise_core::{Account, DEFAULT_QUEUE, Event, INSTANCE_TYPE, State, Time, Totals, Usage};

use crate::defaults::is_default;
use crate::syntax::Instant;

/// What is wrong with an entry of `usage`.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum UsageError {
    #[error("usage entry {number}: `at` is after `now`, which is {now}; set `now`")]
    InTheFuture { number: usize, now: Time },
}

/// The `accounting` table.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Accounting {
    /// The node property that gives the instance type.
    pub instance_property: String,
}

impl Default for Accounting {
    fn default() -> Self {
        Self { instance_property: INSTANCE_TYPE.into() }
    }
}

impl Accounting {
    /// The event that puts it in force.
    pub fn event(&self) -> Event {
        Event::SetInstanceProperty(self.instance_property.clone())
    }
}

/// An entry of `usage`. Amounts are in unit-seconds.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs, reason = "the manual is the reference")]
pub struct UsageEntry {
    #[serde(skip_serializing_if = "is_default")]
    pub user: String,
    #[serde(skip_serializing_if = "is_default")]
    pub project: String,
    #[serde(skip_serializing_if = "is_default")]
    pub queue: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub at: Option<Instant>,
    #[serde(skip_serializing_if = "is_default")]
    pub used: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub preempted: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub placeholder: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub asked: u64,
}

/// The event that enters a scenario's `usage` in the ledger.
pub(crate) fn recall(entries: Vec<UsageEntry>, now: Time) -> Result<Event, UsageError> {
    let usage = |(entry, number): (UsageEntry, usize)| {
        let UsageEntry { user, project, queue, at, used, preempted, placeholder, asked } = entry;
        let day = at.map_or(now, |at| at.0);
        if day > now {
            return Err(UsageError::InTheFuture { number, now });
        }
        let queue = queue.as_deref().unwrap_or(DEFAULT_QUEUE).into();
        let account = Account { user: user.into(), project: project.into(), queue };
        Ok(Usage { account, day, totals: Totals { used, preempted, placeholder, asked } })
    };
    entries.into_iter().zip(1..).map(usage).collect::<Result<_, _>>().map(Event::RecallUsage)
}

/// A state's ledger as entries.
pub(crate) fn capture(state: &State) -> Vec<UsageEntry> {
    let entry = |Usage { account, day, totals }| {
        let Totals { used, preempted, placeholder, asked } = totals;
        UsageEntry {
            user: account.user.to_string(),
            project: account.project.to_string(),
            queue: (&*account.queue != DEFAULT_QUEUE).then(|| account.queue.to_string()),
            at: Some(Instant(day)),
            used,
            preempted,
            placeholder,
            asked,
        }
    };
    state.usage().map(entry).collect()
}
