//! One node, partition, switch, association or QOS as Slurm spells it, or all of its settings.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt::Display;

use slotwise_core::{SECONDS_MAX, Seconds};
use slotwise_formats::script::slurm::time_limit;
use slotwise_formats::text::excerpt;

use super::{ImportError, Result};
use crate::external::slurm::hosts;

/// Other names of a key, in files and in `scontrol`.
const ALIASES: [(&str, &str); 6] = [
    ("procs", "cpus"),
    ("cputot", "cpus"),
    ("feature", "features"),
    ("availablefeatures", "features"),
    ("shared", "oversubscribe"),
    ("par name", "parentname"),
];
const NO_VALUE: [&str; 6] = ["", "(null)", "N/A", "NONE", "UNLIMITED", "INFINITE"];

#[derive(Clone)]
struct Pair {
    key: String,
    value: String,
    place: String,
    is_read: Cell<bool>,
}

/// It notes which keys are read, so that the others can be reported.
#[derive(Clone, Default)]
pub(super) struct Entry {
    place: String,
    /// By key, in lower case.
    pairs: BTreeMap<String, Pair>,
}

fn normal(key: &str) -> String {
    let key = key.to_lowercase();
    ALIASES.iter().find(|(alias, _)| *alias == key).map_or(key, |(_, usual)| (*usual).into())
}

impl Entry {
    /// Of two values of a key, the later counts.
    pub(super) fn new<'a>(place: &str, pairs: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        let pair = |(key, value): (&str, &str)| {
            let [key, value, place] = [key.trim(), value.trim(), place].map(String::from);
            (normal(&key), Pair { key, value, place, is_read: Cell::new(false) })
        };
        Self { place: place.into(), pairs: pairs.map(pair).collect() }
    }

    /// The rows of `sacctmgr --parsable2 show`, under its header.
    pub(super) fn of_table(place: &str, text: &str) -> Result<Vec<Self>> {
        let mut lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
        let header = lines.next().map_or("", |(line, _)| line).split('|');
        let header = Vec::from_iter(header);
        let row = |(line, number): (&str, usize)| {
            let place = format!("{place}:{number}");
            if line.split('|').count() != header.len() {
                let problem = "the row has not as many fields as the header; save the output of one `sacctmgr --parsable2 show` in each file";
                return Err(ImportError::at(place, problem));
            }
            Ok(Self::new(&place, header.iter().copied().zip(line.split('|'))))
        };
        lines.map(row).collect()
    }

    /// Takes the other's values in place of its own.
    pub(super) fn update(&mut self, other: Self) {
        self.place = other.place;
        self.pairs.extend(other.pairs);
    }

    /// What a copy of it takes, roughly.
    pub(super) fn bytes(&self) -> usize {
        self.pairs.values().map(|pair| pair.key.len() + pair.value.len()).sum()
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.pairs.contains_key(&normal(key))
    }

    /// `None` also for the words that stand for no value, or for no limit.
    pub(super) fn text(&self, key: &str) -> Option<&str> {
        Some(self.name(key)).filter(|it| !NO_VALUE.iter().any(|word| word.eq_ignore_ascii_case(it)))
    }

    /// The value as it is, since an account may well be called `none`.
    pub(super) fn name(&self, key: &str) -> &str {
        let pair = self.pairs.get(&normal(key)).inspect(|pair| pair.is_read.set(true));
        pair.map_or("", |pair| &pair.value)
    }

    /// The items of a list with commas.
    pub(super) fn list(&self, key: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.text(key).unwrap_or("").split(',').map(str::trim).filter(|item| !item.is_empty())
    }

    pub(super) fn lists(&self, key: &str, word: &str) -> bool {
        self.list(key).any(|item| item.eq_ignore_ascii_case(word))
    }

    pub(super) fn number(&self, key: &str) -> Result<Option<u32>> {
        let text = self.text(key).filter(|text| *text != "-1");
        text.map(|text| text.parse().map_err(|_| self.odd(key, "expected a whole number")))
            .transpose()
    }

    /// `None` also for 0.
    pub(super) fn seconds(&self, key: &str) -> Result<Option<Seconds>> {
        let Some(text) = self.text(key) else { return Ok(None) };
        let seconds = time_limit(text).map_err(|flaw| self.odd(key, flaw))?;
        Ok(seconds.map(|seconds| seconds.min(SECONDS_MAX.into()) as Seconds))
    }

    /// The names in a list of nodes or switches, in its order.
    pub(super) fn hosts(&self, key: &str) -> Result<Vec<String>> {
        hosts::spell_out(self.text(key).unwrap_or("")).map_err(|cause| self.odd(key, cause))
    }

    /// The error for a key whose value will not do.
    pub(super) fn odd(&self, key: &str, problem: impl Display) -> ImportError {
        match self.pairs.get(&normal(key)) {
            Some(Pair { key, value, place, .. }) => {
                ImportError::at(place, format_args!("{key}={}: {problem}", excerpt(value, 80)))
            }
            None => ImportError::at(&self.place, problem),
        }
    }

    /// The keys that have not been read, as they were written, with their values.
    pub(super) fn unread(&self) -> impl Iterator<Item = (&str, &str)> {
        let unread = self.pairs.values().filter(|pair| !pair.is_read.get());
        unread.map(|pair| (pair.key.as_str(), pair.value.as_str()))
    }
}
