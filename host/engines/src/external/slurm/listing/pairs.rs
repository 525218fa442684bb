//! The keys and values that `scontrol show` prints, which are the same in every version.

use std::collections::HashMap;

use crate::external::slurm::commands;
use crate::external::slurm::error::Error;

/// One partition, reservation or node, or the whole of `slurm.conf`.
#[derive(Clone, Debug, Default)]
pub struct Pairs {
    subject: &'static str,
    values: HashMap<String, String>,
    /// The later values of the keys that come more than once.
    repeats: Vec<(String, String)>,
}

impl Pairs {
    /// Asks for each `partition`, `reservation` or `node`.
    pub(super) fn of_each(subject: &'static str) -> Result<Vec<Self>, Error> {
        let text = commands::run("scontrol", &["--all", "--oneliner", "show", subject])?;
        let records = text.lines().map(|line| Self::new(subject, line.split(' ')));
        // Where there are none, a sentence says so.
        Ok(records.filter(|record| !record.values.is_empty()).collect())
    }

    /// Asks for the controller's settings.
    pub(super) fn of_config() -> Result<Self, Error> {
        Ok(Self::new("config", commands::run("scontrol", &["show", "config"])?.lines()))
    }

    /// Comments and reasons come last, so what looks like a key in one of them is not taken for it.
    fn new<'a>(subject: &'static str, items: impl Iterator<Item = &'a str>) -> Self {
        let (mut values, mut repeats) = (HashMap::<String, String>::new(), Vec::new());
        for (key, value) in items.filter_map(|item| item.split_once('=')) {
            let (key, value) = (key.trim(), value.trim().to_owned());
            match values.get(key) {
                Some(_) => repeats.push((key.to_owned(), value)),
                None => drop(values.insert(key.into(), value)),
            }
        }
        Self { subject, values, repeats }
    }

    pub fn has(&self, key: &str) -> bool {
        self.values.contains_key(key)
    }

    pub fn text(&self, key: &'static str) -> Result<&str, Error> {
        let value = self.values.get(key).ok_or(Error::MissingKey { subject: self.subject, key })?;
        Ok(if value == "(null)" { "" } else { value })
    }

    /// All the values of a key, in order.
    pub fn every(&self, key: &'static str) -> impl Iterator<Item = &str> {
        let later = self.repeats.iter().filter(move |(it, _)| it == key).map(|(_, value)| value);
        self.values.get(key).into_iter().chain(later).map(String::as_str)
    }

    pub fn number(&self, key: &'static str) -> Result<u32, Error> {
        self.text(key)?.parse().map_err(|_| self.odd(key))
    }

    /// `None` if there is no limit.
    pub fn limit(&self, key: &'static str) -> Result<Option<u32>, Error> {
        match self.text(key)? {
            "UNLIMITED" => Ok(None),
            _ => self.number(key).map(Some),
        }
    }

    /// Reads `[DAYS-]HOURS:MINUTES:SECONDS`. `None` if there is no limit.
    pub fn minutes(&self, key: &'static str) -> Result<Option<u32>, Error> {
        let text = self.text(key)?;
        if text == "UNLIMITED" || text == "NONE" {
            return Ok(None);
        }
        let (days, clock) = text.split_once('-').unwrap_or(("0", text));
        let numbers = [days].into_iter().chain(clock.split(':')).map(str::parse::<u32>);
        match numbers.collect::<Result<Vec<_>, _>>().as_deref() {
            Ok(&[days, hours @ ..24, minutes @ ..60, _]) => {
                Ok(Some(days.saturating_mul(24 * 60).saturating_add(hours * 60 + minutes)))
            }
            _ => Err(self.odd(key)),
        }
    }

    /// The error for a key whose value cannot be read.
    pub fn odd(&self, key: &'static str) -> Error {
        let value = self.values.get(key).cloned().unwrap_or_default();
        Error::OddValue { subject: self.subject, key, value }
    }
}
