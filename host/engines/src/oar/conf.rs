//! `oar.conf`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use super::Error;

/// OAR's settings.
pub struct Conf {
    pub(super) path: PathBuf,
    values: BTreeMap<String, String>,
}

impl Conf {
    /// Reads lines of `KEY="value"`. Like OAR, it passes over any other line.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let text = slotwise_formats::read_plain(path)
            .map_err(|cause| Error::UnreadableConf { path: path.into(), cause: cause.into() })?;
        Ok(Self { path: path.into(), values: parse(&text) })
    }

    /// A setting, unless it is missing or empty.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// A file in the same folder.
    pub fn beside(&self, name: &str) -> PathBuf {
        self.path.with_file_name(name)
    }

    pub(super) fn is_yes(&self, key: &str) -> bool {
        self.get(key).is_some_and(|value| value.eq_ignore_ascii_case("yes"))
    }

    pub(super) fn number<T: FromStr>(&self, key: &str, default: T) -> Result<T, Error> {
        self.get(key).map_or(Ok(default), |text| {
            text.parse().map_err(|_| Error::NotANumber {
                path: self.path.clone(),
                key: key.into(),
                text: text.into(),
            })
        })
    }

    pub(super) fn required(&self, key: &str) -> Result<&str, Error> {
        self.get(key)
            .ok_or_else(|| Error::MissingSetting { path: self.path.clone(), key: key.into() })
    }
}

fn parse(text: &str) -> BTreeMap<String, String> {
    let setting = |line: &str| {
        let (key, value) = line.split_once('=').filter(|_| !line.trim_start().starts_with('#'))?;
        let value = value.trim();
        let value = match value.chars().next() {
            Some(quote @ ('"' | '\'')) => value[1..].split(quote).next(),
            _ => value.split('#').next().map(str::trim_end),
        };
        Some((key.trim().into(), value?.into()))
    };
    text.lines().filter_map(setting).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn values_read_with_or_without_quotes_and_comments() {
        let read =
            super::parse("A=\"x#=y\" # \"no\"\r\n#B=1\n\n\tC = 30 # s\nD='é'\nA2=\"\"\nnoise");
        let expected = [("A", "x#=y"), ("A2", ""), ("C", "30"), ("D", "é")];
        assert_eq!(read, expected.map(|(key, value)| (key.into(), value.into())).into());
    }
}
