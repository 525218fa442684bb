//! Telling an author of the keys that mean nothing to this host.
//!
//! Such a key gives none, since a later host may know it. Far more often it is misspelt.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use slotwise_formats::text::{excerpt, nearest};

use crate::host::Host;

/// A policy may make up a key for each job, so only this many are kept for one plugin.
const KEPT_MAX: usize = 16;
const KEY_CHARACTERS_MAX: usize = 60;

/// The keys that one function of `cluster` knows.
pub(crate) struct Keys {
    function: &'static str,
    /// What may stand before a dot and a name.
    prefixes: &'static [&'static str],
    words: &'static [&'static str],
}

pub(crate) const JOB_TEXTS: Keys =
    Keys { function: "job-texts", prefixes: &["label", "type"], words: &["name", "request"] };
pub(crate) const JOB_NUMBERS: Keys = Keys {
    function: "job-numbers",
    prefixes: &["label", "count", "asked"],
    words: &[
        "started",
        "begin",
        "attempts",
        "evictions",
        "application",
        "originator",
        "nodes",
        "node",
        "whole-node",
        "threads",
        "left",
        "item-time",
        "initialised",
        "init-time",
        "investment",
    ],
};
pub(crate) const NODE_TEXTS: Keys =
    Keys { function: "node-texts", prefixes: &["fact"], words: &[] };
pub(crate) const NODE_NUMBERS: Keys = Keys { function: "node-numbers", ..NODE_TEXTS };
pub(crate) const SITE_NUMBER: Keys = Keys { function: "site-number", ..NODE_TEXTS };
pub(crate) const SITE_TEXT: Keys =
    Keys { function: "site-text", prefixes: &["fact"], words: &["time-zone", "queues"] };
pub(crate) const QUEUE_NUMBER: Keys = Keys {
    function: "queue-number",
    prefixes: &["guaranteed", "max"],
    words: &["max_running", "fair", "priority_offset", "priority_fence"],
};
pub(crate) const USAGE_MEASURES: Keys = Keys {
    function: "usage",
    prefixes: &[],
    words: &["used", "preempted", "placeholder", "held", "asked"],
};
pub(crate) const USAGE_BY: Keys = Keys { words: &["user", "project", "queue"], ..USAGE_MEASURES };
pub(crate) const SUMS_MEASURES: Keys = Keys {
    function: "usage-sums",
    prefixes: &[],
    words: &["used", "preempted", "placeholder", "held", "asked", "accrued"],
};
pub(crate) const SUMS_BY: Keys = Keys { function: "usage-sums", ..USAGE_BY };

impl Keys {
    fn has(&self, key: &str) -> bool {
        match key.split_once('.') {
            Some((prefix, _)) => self.prefixes.contains(&prefix),
            None => self.words.contains(&key),
        }
    }

    fn fix(&self, key: &str) -> String {
        let (first, rest) = key.split_once(['.', ':', '_', '-']).unwrap_or(("", key));
        let prefix = nearest(first, self.prefixes.iter().copied());
        let word = nearest(key, self.words.iter().copied());
        let meant = match (prefix, word) {
            (Some(prefix), _) if word.is_none() || key.contains('.') => {
                vec![format!("{prefix}.{rest}")]
            }
            (_, Some(word)) => vec![word.into()],
            _ if self.prefixes.is_empty() => self.words.iter().map(|&word| word.into()).collect(),
            _ => {
                let name = key.split_once('.').map_or(key, |(_, name)| name);
                self.prefixes.iter().map(|prefix| format!("{prefix}.{name}")).collect()
            }
        };
        format!("did you mean `{}`?", meant.join("` or `"))
    }
}

#[derive(Clone, Debug)]
struct Warning {
    text: String,
    is_logged: bool,
}

/// By function and key.
type Warnings = BTreeMap<(&'static str, String), Warning>;

/// The unknown keys that the instances of one loader have asked for, by plugin. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct UnknownKeys(Arc<Mutex<BTreeMap<Arc<str>, Warnings>>>);

impl UnknownKeys {
    /// One for each key.
    pub fn warnings(&self) -> Vec<String> {
        self.lock().values().flat_map(Warnings::values).map(|it| it.text.clone()).collect()
    }

    /// Logs those that came up where no log is kept, such as in a trial.
    pub fn log(&self) {
        self.lock().values_mut().flat_map(Warnings::values_mut).for_each(Warning::log);
    }

    /// Adds those of an earlier loader of the same policies, which need not be found and logged again.
    pub fn take_over(&self, earlier: &Self) {
        let earlier = earlier.lock().clone();
        self.lock().extend(earlier);
    }

    fn add(&self, plugin: &Arc<str>, keys: &Keys, key: &str) {
        let (key, mut all) = (excerpt(key, KEY_CHARACTERS_MAX), self.lock());
        let warnings = all.entry(Arc::clone(plugin)).or_default();
        let has_room = warnings.len() < KEPT_MAX;
        match warnings.entry((keys.function, key)) {
            Entry::Occupied(known) => known.into_mut().log(),
            Entry::Vacant(new) if has_room => {
                let (function, key) = new.key();
                let text = format!(
                    "policy `{plugin}` asks `{function}` for `{key}`, which is no key and always gives none; {}",
                    keys.fix(key)
                );
                new.insert(Warning { text, is_logged: false }).log();
            }
            Entry::Vacant(_) => {}
        }
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<Arc<str>, Warnings>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Warning {
    fn log(&mut self) {
        if !self.is_logged && tracing::enabled!(tracing::Level::WARN) {
            tracing::warn!("{}", self.text);
            self.is_logged = true;
        }
    }
}

impl Host {
    /// Passes an answer on. Only if it is none is the key looked at.
    pub(crate) fn checked<T>(&self, keys: &Keys, key: &str, answer: Option<T>) -> Option<T> {
        if answer.is_none() {
            self.check_key(keys, key);
        }
        answer
    }

    /// The same for an answer with one value for each job.
    pub(crate) fn checked_for_jobs<T>(
        &self,
        keys: &Keys,
        key: &str,
        answer: Vec<Option<T>>,
    ) -> Vec<Option<T>> {
        if answer.first().is_none_or(Option::is_none) {
            self.check_key(keys, key);
        }
        answer
    }

    /// A node's property may have any name, so only what is nearly the key of a fact is held to be wrong.
    pub(crate) fn checked_for_nodes<T>(
        &self,
        keys: &Keys,
        key: &str,
        answer: Vec<Option<T>>,
    ) -> Vec<Option<T>> {
        if let Some((prefix, _)) = key.split_once('.')
            && !keys.has(key)
            && answer.iter().all(Option::is_none)
            && nearest(prefix, keys.prefixes.iter().copied()).is_some()
        {
            self.check_key(keys, key);
        }
        answer
    }

    pub(crate) fn check_key(&self, keys: &Keys, key: &str) {
        if !keys.has(key) {
            self.unknown_keys.add(&self.name, keys, key);
        }
    }
}
