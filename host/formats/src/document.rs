//! Reading a TOML, JSON or YAML file into a type, with errors that say where and what.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::directory::FILE_TASKS_MAX;
use crate::text::{excerpt, suggest};

/// Room for a million jobs in JSON. TOML takes some fifty times its size to parse.
const JSON_BYTES_MAX: u64 = 256 << 20;
const TOML_BYTES_MAX: u64 = 16 << 20;
/// `{},` takes a hundred times its size in memory, so size alone bounds too little.
const JSON_TABLES_MAX: usize = 5_000_000;
const TOML_TABLES_MAX: usize = 1_000_000;
const JSON_VALUES_MAX: usize = 25_000_000;
const TOML_VALUES_MAX: usize = 2_000_000;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A file that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{}: {message}", excerpt(&file.to_string_lossy(), 400))]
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
    let parse = if is_json { from_json } else { from_toml };
    check_counts(&text, is_json)
        .and_then(|()| parse(&text))
        .map_err(|message| Error::new(path, message))
}

/// Refuses a text with too many parts, before they take up memory.
fn check_counts(text: &str, is_json: bool) -> Result<(), String> {
    #[derive(Deserialize)]
    struct Census {
        jobs: Vec<IgnoredAny>,
    }

    let count = |byte: u8| text.bytes().filter(|&other| other == byte).count();
    let (tables, commas) = (count(b'{') + count(b'['), count(b','));
    let (format, tables_max, values_max, values, separators) = match is_json {
        true => ("JSON", JSON_TABLES_MAX, JSON_VALUES_MAX, commas, "commas"),
        // Each dot in a key opens a table.
        false => ("TOML", TOML_TABLES_MAX, TOML_VALUES_MAX, commas + count(b'.'), "commas or dots"),
    };
    if tables > tables_max || values > values_max {
        return Err(format!(
            "is too large; a {format} file has at most {tables_max} opening brackets and {values_max} {separators}"
        ));
    }
    let has_too_many = |census: Census| census.jobs.len() as u64 > FILE_TASKS_MAX;
    match tables as u64 > FILE_TASKS_MAX && serde_json::from_str(text).is_ok_and(has_too_many) {
        true => Err(format!("has more than {FILE_TASKS_MAX} jobs, the limit for a file")),
        false => Ok(()),
    }
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let text = read_text(path, JSON_BYTES_MAX)?;
    check_counts(&text, true)
        .and_then(|()| from_json(&text))
        .map_err(|message| Error::new(path, message))
}

/// JSON is YAML too.
pub(crate) fn read_yaml<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let text = read_text(path, TOML_BYTES_MAX)?;
    from_yaml(&text).map_err(|message| Error::new(path, message))
}

/// Reads JSON whatever the file's name, up to the size of a TOML file.
pub(crate) fn read_small_json<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let text = read_text(path, TOML_BYTES_MAX)?;
    from_json(&text).map_err(|message| Error::new(path, message))
}

pub(crate) fn read_all<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>, Error> {
    if Kind::of(path) != Kind::JsonLines {
        return read(path).map(|only| vec![only]);
    }
    let text = read_text(path, JSON_BYTES_MAX)?;
    check_counts(&text, true).map_err(|message| Error::new(path, message))?;
    let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
    let place = |message: String, number: u64| {
        Error::new(path, message.replacen("line 1", &format!("line {number}"), 1))
    };
    lines.map(|(line, number)| from_json(line).map_err(|message| place(message, number))).collect()
}

/// Without its byte-order mark.
fn read_bytes(path: &Path, bytes_max: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(bytes_max + 1).read_to_end(&mut bytes)? as u64 > bytes_max {
        let (small, large) = (TOML_BYTES_MAX >> 20, JSON_BYTES_MAX >> 20);
        return Err(io::Error::other(format!(
            "it is too large; the limit is {small} MiB, or {large} MiB for jobs or a graph in JSON"
        )));
    }
    if bytes.starts_with(BYTE_ORDER_MARK) {
        bytes.drain(..BYTE_ORDER_MARK.len());
    }
    Ok(bytes)
}

/// Reads a small file of which only the ASCII matters, such as one whose comments may be in any encoding.
pub fn read_plain(path: &Path) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&read_bytes(path, TOML_BYTES_MAX)?).into_owned())
}

pub(crate) fn read_text(path: &Path, bytes_max: u64) -> Result<String, Error> {
    let bytes = read_bytes(path, bytes_max)
        .map_err(|error| Error::new(path, format_args!("cannot be read: {error}")))?;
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
