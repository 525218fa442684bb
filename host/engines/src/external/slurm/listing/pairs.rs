//! The keys and values that `scontrol show` prints, which are the same in every version.

use std::collections::HashMap;

use crate::external::slurm::commands;
use crate::external::slurm::error::Error;

/// One partition, reservation or node, or the whole of `slurm.conf`.
#[derive(Clone, Debug, Default)]
pub struct Pairs {
    subject: &'static str,
    values: HashMap<String, String>,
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
        let mut values = HashMap::new();
        for (key, value) in items.filter_map(|item| item.split_once('=')) {
            values.entry(key.trim().into()).or_insert_with(|| value.trim().into());
        }
        Self { subject, values }
    }

    pub fn has(&self, key: &str) -> bool {
        self.values.contains_key(key)
    }

    pub fn text(&self, key: &'static str) -> Result<&str, Error> {
        let value = self.values.get(key).ok_or(Error::MissingKey { subject: self.subject, key })?;
        Ok(if value == "(null)" { "" } else { value })
    }

    pub fn number(&self, key: &'static str) -> Result<u32, Error> {
        let value = self.text(key)?;
        value.parse().map_err(|_| Error::OddValue {
            subject: self.subject,
            key,
            value: value.into(),
        })
    }
}
