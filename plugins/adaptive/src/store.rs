//! Where things are in the notes.

use std::collections::BTreeMap;

use slotwise_sdk::{Symbol, cluster, notes};

use crate::history::{History, Pace, Run};
use crate::waits::Waits;

const PACE: &str = "pace";
const WAITS: &str = "waits";
const NEXT_SEAT: &str = "next-seat";
const USER_PREFIX: &str = "user/";
/// With [`NAME_BYTES`], this keeps the notes under half of their default limit.
const SEATS: u16 = 10_000;
const NAME_BYTES: usize = 64;

pub fn pace() -> Pace {
    Pace::decode(&notes::recall(PACE).unwrap_or_default())
}

pub fn waits() -> Waits {
    Waits::decode(&notes::recall(WAITS).unwrap_or_default())
}

pub fn key_of(user: Symbol) -> String {
    let name = cluster::text(user);
    [USER_PREFIX, &name[..name.floor_char_boundary(NAME_BYTES)]].concat()
}

/// Gathers a call's endings, so that each note is written once however many there are.
pub struct Ledger {
    pace: Pace,
    waits: Waits,
    /// Each with whether its user has a note yet.
    histories: BTreeMap<String, (History, bool)>,
}

impl Ledger {
    pub fn open() -> Self {
        Self { pace: pace(), waits: waits(), histories: BTreeMap::new() }
    }

    pub fn record(&mut self, user: Symbol, run: Run, wait: f64, total_units: u32) {
        self.waits.record(wait);
        self.pace.record(run, total_units);
        let recall = |key: &String| match notes::recall(key) {
            Some(note) => (History::decode(&note), true),
            None => Default::default(),
        };
        self.histories.entry(key_of(user)).or_insert_with_key(recall).0.record(run);
    }

    pub fn close(self) {
        notes::remember(PACE, Some(&self.pace.encode()));
        notes::remember(WAITS, Some(&self.waits.encode()));
        let mut has_unseated = false;
        for (key, (history, is_known)) in self.histories {
            if !is_known || (has_unseated && notes::recall(&key).is_none()) {
                has_unseated = true;
                seat(&key);
            }
            notes::remember(&key, Some(&history.encode()));
        }
    }
}

/// Notes cannot be listed, so users take seats in a ring, and a newcomer unseats the earliest.
fn seat(key: &str) {
    let next = notes::recall(NEXT_SEAT).and_then(|bytes| bytes.try_into().ok());
    let number = next.map_or(0, u16::from_le_bytes) % SEATS;
    let seat = format!("seat/{number}");
    let earlier = notes::recall(&seat).and_then(|bytes| String::from_utf8(bytes).ok());
    if let Some(earlier) = earlier.filter(|key| key.starts_with(USER_PREFIX)) {
        notes::remember(&earlier, None);
    }
    notes::remember(&seat, Some(key.as_bytes()));
    notes::remember(NEXT_SEAT, Some(&(number + 1).to_le_bytes()));
}
