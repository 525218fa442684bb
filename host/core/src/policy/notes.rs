//! What policies leave behind.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use crate::{JobId, Time};

/// What an entry of the store costs beyond its key and its value.
const ENTRY_BYTES: usize = 64;

/// What calls leave behind, if their answers are accepted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Notes {
    /// Remarks for the owners of jobs.
    pub remarks: Vec<(JobId, String)>,
    /// Changes to the store, oldest first.
    pub writes: Vec<Note>,
    /// The earliest time at which a policy wants to be called again.
    pub wake_at: Option<Time>,
    /// Whether a policy asked for a fact, so that its answer may change with the facts.
    pub has_read_facts: bool,
}

impl Notes {
    pub(crate) fn append(&mut self, later: Self) {
        self.remarks.extend(later.remarks);
        self.writes.extend(later.writes);
        self.wake(later.wake_at);
        self.has_read_facts |= later.has_read_facts;
    }

    /// Adds a wish to be called again, if there is one.
    pub(crate) fn wake(&mut self, at: Option<Time>) {
        self.wake_at = self.wake_at.into_iter().chain(at).min();
    }
}

/// One change to a plugin's store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    /// The plugin's name. All its hooks, queues and versions share one store.
    pub plugin: Arc<str>,
    /// The key.
    pub key: Arc<str>,
    /// `None` removes the key.
    pub value: Option<Arc<[u8]>>,
}

/// What plugins remember across calls, swaps and restarts.
#[derive(Clone, Debug, Default)]
pub struct NoteStore(BTreeMap<Arc<str>, Shelf>);

#[derive(Clone, Debug, Default)]
struct Shelf {
    values: HashMap<Arc<str>, Arc<[u8]>>,
    bytes: usize,
}

impl Shelf {
    fn by_key(&self) -> BTreeMap<&Arc<str>, &Arc<[u8]>> {
        self.values.iter().collect()
    }
}

impl NoteStore {
    /// What an entry counts for against a plugin's limit.
    pub fn cost(key: &str, value: Option<&[u8]>) -> usize {
        value.map_or(0, |value| key.len() + value.len() + ENTRY_BYTES)
    }

    /// A plugin's value for a key.
    pub fn get(&self, plugin: &str, key: &str) -> Option<&[u8]> {
        self.0.get(plugin)?.values.get(key).map(Arc::as_ref)
    }

    /// The [cost](Self::cost) of all that a plugin remembers.
    pub fn bytes(&self, plugin: &str) -> usize {
        self.0.get(plugin).map_or(0, |shelf| shelf.bytes)
    }

    /// Every plugin, key and value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str, &[u8])> {
        self.0.iter().flat_map(|(plugin, shelf)| {
            shelf.by_key().into_iter().map(move |(key, value)| (&**plugin, &**key, &**value))
        })
    }

    /// The changes that remove a plugin's note with this key, or else all its notes.
    pub(crate) fn removals(&self, plugin: &str, key: Option<&str>) -> Vec<Note> {
        let Some((plugin, shelf)) = self.0.get_key_value(plugin) else { return Vec::new() };
        let keys =
            shelf.by_key().into_keys().filter(|&known| key.is_none_or(|key| key == &**known));
        keys.map(|key| Note { plugin: Arc::clone(plugin), key: Arc::clone(key), value: None })
            .collect()
    }

    pub(crate) fn write(&mut self, Note { plugin, key, value }: Note) {
        let shelf = self.0.entry(plugin).or_default();
        shelf.bytes += Self::cost(&key, value.as_deref());
        let replaced = match value {
            Some(value) => shelf.values.insert(Arc::clone(&key), value),
            None => shelf.values.remove(&key),
        };
        shelf.bytes -= Self::cost(&key, replaced.as_deref());
    }
}
