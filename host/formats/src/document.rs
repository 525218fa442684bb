//! Reading a TOML, JSON or YAML file into a type, with errors that say where and what.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use crate::text::{excerpt, printable, suggest};

/// Room for a million jobs in JSON. TOML takes some fifty times its size to parse.
const JSON_BYTES_MAX: u64 = 256 << 20;
const TOML_BYTES_MAX: u64 = 16 << 20;

/// A file that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{}: {message}", printable(&file.to_string_lossy()))]
pub struct Error {
    /// The file.
    pub file: PathBuf,
    /// The place in it, the cause and the fix.
    pub message: String,
}

impl Error {
    /// An error in `file`.
    pub fn new(file: &Path, message: impl fmt::Display) -> Self {
        Self { file: file.into(), message: message.to_string() }
    }
}

/// A file's format, by the end of its name.
#[derive(PartialEq)]
pub(crate) enum Kind {
    Toml,
    Json,
    JsonLines,
}

impl Kind {
    pub(crate) fn of(path: &Path) -> Self {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("json") => Self::Json,
            Some("jsonl") => Self::JsonLines,
            _ => Self::Toml,
        }
    }
}

pub(crate) fn read<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let is_json = Kind::of(path) != Kind::Toml;
    let text = read_text(path, if is_json { JSON_BYTES_MAX } else { TOML_BYTES_MAX })?;
    let text = text.trim_start_matches('\u{feff}');
    if is_json { from_json(text) } else { from_toml(text) }
        .map_err(|message| Error::new(path, message))
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let text = read_text(path, JSON_BYTES_MAX)?;
    from_json(text.trim_start_matches('\u{feff}')).map_err(|message| Error::new(path, message))
}

/// JSON is YAML too.
pub(crate) fn read_yaml<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let text = read_text(path, TOML_BYTES_MAX)?;
    from_yaml(text.trim_start_matches('\u{feff}')).map_err(|message| Error::new(path, message))
}

/// Reads JSON whatever the file's name, up to the size of a TOML file.
pub(crate) fn read_small_json<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let text = read_text(path, TOML_BYTES_MAX)?;
    from_json(text.trim_start_matches('\u{feff}')).map_err(|message| Error::new(path, message))
}

pub(crate) fn read_all<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>, Error> {
    if Kind::of(path) != Kind::JsonLines {
        return read(path).map(|only| vec![only]);
    }
    let text = read_text(path, JSON_BYTES_MAX)?;
    let lines = text
        .trim_start_matches('\u{feff}')
        .lines()
        .zip(1..)
        .filter(|(line, _)| !line.trim().is_empty());
    let place = |message: String, number: u64| {
        Error::new(path, message.replacen("line 1", &format!("line {number}"), 1))
    };
    lines.map(|(line, number)| from_json(line).map_err(|message| place(message, number))).collect()
}

pub(crate) fn read_text(path: &Path, bytes_max: u64) -> Result<String, Error> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(bytes_max + 1).read_to_end(&mut bytes));
    if read.map_err(|error| Error::new(path, format_args!("cannot be read: {error}")))? as u64
        > bytes_max
    {
        let (toml, json) = (TOML_BYTES_MAX >> 20, JSON_BYTES_MAX >> 20);
        return Err(Error::new(
            path,
            format_args!(
                "is too large; the limit is {toml} MiB for TOML, YAML, XML or quotas, and {json} MiB for other JSON"
            ),
        ));
    }
    String::from_utf8(bytes).map_err(|error| {
        let line = line_of(error.as_bytes(), error.utf8_error().valid_up_to());
        Error::new(path, format_args!("line {line}: the text is not UTF-8; save the file as UTF-8"))
    })
}

fn line_of(text: &[u8], offset: usize) -> usize {
    1 + text.iter().take(offset).filter(|&&byte| byte == b'\n').count()
}

/// Reads JSON that is not in a file. An error names the place, the cause and the fix.
pub fn from_json<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let describe = |key: String, error: &serde_json::Error| {
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
        explain(&format!("line {}, column {}", error.line(), error.column()), &key, cause)
    };
    // Keeping track of keys halves the speed, so it is left to a second reading of a bad file.
    serde_json::from_str(text).map_err(|error| {
        let again =
            serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(text));
        describe(again.err().map(|error| error.path().to_string()).unwrap_or_default(), &error)
    })
}

fn from_toml<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let describe = |key: String, error: &toml::de::Error| {
        let line = line_of(text.as_bytes(), error.span().map_or(0, |span| span.start));
        explain(&format!("line {line}"), &key, error.message())
    };
    let hint = if text.trim_start().starts_with('{') {
        "; a JSON file's name must end in .json"
    } else {
        ""
    };
    let document =
        toml::Deserializer::parse(text).map_err(|error| describe(String::new(), &error) + hint)?;
    serde_path_to_error::deserialize(document)
        .map_err(|error| describe(error.path().to_string(), error.inner()))
}

pub(crate) fn from_yaml<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let options = serde_saphyr::options! { with_snippet: false, strict_booleans: true };
    let value: serde_json::Value = serde_json::from_str(text)
        .or_else(|_| serde_saphyr::from_str_with_options(text, options))
        .map_err(|error| format!("is not YAML or JSON: {}", excerpt(&error.to_string(), 400)))?;
    serde_path_to_error::deserialize(value).map_err(|error| {
        let cause = reword(&error.inner().to_string());
        match error.path().to_string().as_str() {
            "." => cause,
            key => format!("at `{}`: {cause}", excerpt(key, 200)),
        }
    })
}

fn explain(place: &str, key: &str, cause: &str) -> String {
    let cause = reword(cause);
    match key {
        "" | "." | "?" => format!("{place}: {cause}"),
        key => format!("{place}, at `{}`: {cause}", excerpt(key, 80)),
    }
}

/// Serde lists every known key after an unknown one; the nearest is more use.
pub(crate) fn reword(cause: &str) -> String {
    for (theirs, ours) in [("unknown field `", "key"), ("unknown variant `", "value")] {
        if let Some((word, known)) =
            cause.strip_prefix(theirs).and_then(|rest| rest.rsplit_once("`, expected "))
        {
            return format!(
                "unknown {ours} `{}`; {}",
                excerpt(word, 60),
                suggest(word, known.split('`').skip(1).step_by(2))
            );
        }
    }
    excerpt(&cause.replace("missing field", "missing key").replace('\n', "; "), 400)
}
