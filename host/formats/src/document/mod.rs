//! Reading a TOML, JSON or YAML file into a type, with errors that say where and what.

mod error;
pub(crate) mod meter;
mod toml_size;

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

pub use error::{ParseError, Position};
use meter::Metered;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::limits::FILE_TASKS_MAX;
use crate::text::{excerpt, suggest};

/// Room for a million jobs, or for a graph with nearly as many vertices.
const LARGE_BYTES_MAX: u64 = 256 << 20;
const BYTES_MAX: u64 = 16 << 20;
/// For jobspecs and `oar.conf`, which are some tens of KiB at most.
const SMALL_BYTES_MAX: u64 = 1 << 20;
/// Room for a plugin's notes in hexadecimal. An error quotes a string in full before it is cut short.
const STRING_BYTES_MAX: usize = 32 << 20;
/// The memory that the lists and tables of any file may take. A large file may take more.
const ENTRIES_BYTES_MAX: usize = 192 << 20;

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

/// Reads a file of jobs, in TOML or JSON.
pub(crate) fn read<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    match Kind::of(path) {
        Kind::Toml => read_toml(path),
        Kind::Json | Kind::JsonLines => read_json_jobs(path),
    }
}

/// Reads a file of settings, in TOML or JSON.
pub(crate) fn read_settings<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    match Kind::of(path) {
        Kind::Toml => read_toml(path),
        Kind::Json | Kind::JsonLines => read_small_json(path),
    }
}

fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let text = read_text(path, BYTES_MAX)?;
    toml_size::check(&text).map_err(|limit| Error::new(path, limit))?;
    metered(path, 2 * text.len(), || from_toml(&text))
}

/// Reads a resource graph. Older ones have a table in each edge, which is charged but not kept.
pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let text = read_large_json(path)?;
    metered(path, 8 * text.len(), || from_metered_json(&text, 1))
}

fn read_json_jobs<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let text = read_large_json(path)?;
    if has_too_many_jobs(&text) {
        let problem = format!("has more than {FILE_TASKS_MAX} jobs, the limit for a file");
        return Err(Error::new(path, problem));
    }
    metered(path, 2 * text.len(), || from_metered_json(&text, 1))
}

fn read_large_json(path: &Path) -> Result<String, Error> {
    let text = read_text(path, LARGE_BYTES_MAX)?;
    let Some(offset) = find_long_string(&text, STRING_BYTES_MAX) else { return Ok(text) };
    let (line, limit) = (line_of(text.as_bytes(), offset), STRING_BYTES_MAX >> 20);
    let problem = format!("line {line}: a string has more than {limit} MiB; shorten or close it");
    Err(Error::new(path, problem))
}

/// Where the first string of more than `bytes_max` begins.
fn find_long_string(json: &str, bytes_max: usize) -> Option<usize> {
    if json.len() <= bytes_max {
        return None;
    }
    let (mut start, mut bytes) = (None, json.bytes().enumerate());
    while let Some((offset, byte)) = bytes.next() {
        match (start, byte) {
            (None, b'"') => start = Some(offset),
            (None, _) => {}
            (Some(_), b'"') => start = None,
            (Some(first), _) if offset - first > bytes_max => return start,
            (Some(_), b'\\') => drop(bytes.next()),
            (Some(_), _) => {}
        }
    }
    None
}

/// Counts the jobs without keeping them.
fn has_too_many_jobs(json: &str) -> bool {
    #[derive(Deserialize)]
    struct Census {
        jobs: Vec<IgnoredAny>,
    }

    let is_too_many = |count: usize| count as u64 > FILE_TASKS_MAX;
    is_too_many(json.bytes().filter(|&byte| byte == b'{').count())
        && serde_json::from_str(json).is_ok_and(|census: Census| is_too_many(census.jobs.len()))
}

/// JSON is YAML too.
pub(crate) fn read_yaml<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let text = read_text(path, SMALL_BYTES_MAX)?;
    from_yaml(&text).map_err(|error| Error::new(path, error))
}

/// Reads JSON whatever the file's name, up to the size of a TOML file.
pub(crate) fn read_small_json<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let text = read_text(path, BYTES_MAX)?;
    metered(path, 2 * text.len(), || from_metered_json(&text, 1))
}

pub(crate) fn read_all<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>, Error> {
    if Kind::of(path) != Kind::JsonLines {
        return read(path).map(|only| vec![only]);
    }
    let text = read_large_json(path)?;
    metered(path, 2 * text.len(), || {
        let mut documents = Vec::new();
        for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
            meter::charge(size_of::<T>()).map_err(|error: serde_json::Error| {
                ParseError::Unplaced { cause: error.to_string() }
            })?;
            documents.push(from_metered_json(line, number)?);
        }
        Ok(documents)
    })
}

/// Calls `parse`, whose entries may take [`ENTRIES_BYTES_MAX`], or `allowance_bytes` if that is more.
fn metered<T>(
    path: &Path,
    allowance_bytes: usize,
    parse: impl FnOnce() -> Result<T, ParseError>,
) -> Result<T, Error> {
    match meter::within(ENTRIES_BYTES_MAX.max(allowance_bytes), parse) {
        (_, Some(limit)) => Err(Error::new(path, limit)),
        (parsed, None) => parsed.map_err(|error| Error::new(path, error)),
    }
}

/// Without its byte-order mark.
fn read_bytes(path: &Path, bytes_max: u64) -> io::Result<Vec<u8>> {
    let too_large = || {
        let limit = bytes_max >> 20;
        io::Error::other(format!(
            "it is too large; the limit for this kind of file is {limit} MiB, so shorten or split it"
        ))
    };
    let file = File::open(path)?;
    // A pipe or a device has no size.
    let size = file.metadata()?.len();
    if size > bytes_max {
        return Err(too_large());
    }
    let mut bytes = Vec::with_capacity(size as usize);
    if file.take(bytes_max + 1).read_to_end(&mut bytes)? as u64 > bytes_max {
        return Err(too_large());
    }
    if bytes.starts_with(BYTE_ORDER_MARK) {
        bytes.drain(..BYTE_ORDER_MARK.len());
    }
    Ok(bytes)
}

/// Reads a small file of which only the ASCII matters, such as one whose comments may be in any encoding.
pub fn read_plain(path: &Path) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&read_bytes(path, SMALL_BYTES_MAX)?).into_owned())
}

/// As [`read_plain`], for a file as large as a configuration may be.
pub fn read_long_plain(path: &Path) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&read_bytes(path, BYTES_MAX)?).into_owned())
}

/// A key of TOML, in quotes if it needs them.
pub fn toml_key(name: &str) -> String {
    toml_edit::Key::new(name).to_string()
}

/// A value as it stands after `=` in TOML. There is no such form of a null, or of a number from 2⁶³.
pub fn to_toml(value: &impl serde::Serialize) -> Result<String, toml_edit::ser::Error> {
    Ok(value.serialize(toml_edit::ser::ValueSerializer::new())?.to_string())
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
pub fn from_json<T: DeserializeOwned>(text: &str) -> Result<T, ParseError> {
    // Keeping track of keys halves the speed, so it is left to a second reading of a bad file.
    serde_json::from_str(text).map_err(|error| {
        let mut json = serde_json::Deserializer::from_str(text);
        explain_json(&error, 1, serde_path_to_error::deserialize::<_, T>(&mut json).err())
    })
}

/// As [`from_json`], for a text that begins on line `first_line` of a file.
fn from_metered_json<T: DeserializeOwned>(text: &str, first_line: usize) -> Result<T, ParseError> {
    let (mut json, room) = (serde_json::Deserializer::from_str(text), meter::room());
    let parsed = T::deserialize(Metered(&mut json)).and_then(|value| json.end().map(|()| value));
    parsed.map_err(|error| {
        let mut json = serde_json::Deserializer::from_str(text);
        // What the first reading took is free again. If that was too much, no key is to blame.
        let again = meter::room().and(room).and_then(|room| {
            let read = || serde_path_to_error::deserialize::<_, T>(Metered(&mut json)).err();
            meter::within(room, read).0
        });
        explain_json(&error, first_line, again)
    })
}

fn explain_json(
    error: &serde_json::Error,
    first_line: usize,
    with_key: Option<serde_path_to_error::Error<serde_json::Error>>,
) -> ParseError {
    let key = with_key.map(|error| error.path().to_string()).unwrap_or_default();
    let (message, line) = (error.to_string(), first_line - 1 + error.line());
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    explain(Position { line, column: Some(error.column()) }, &key, cause)
}

fn from_toml<T: DeserializeOwned>(text: &str) -> Result<T, ParseError> {
    let describe = |key: String, error: &toml::de::Error| {
        let line = line_of(text.as_bytes(), error.span().map_or(0, |span| span.start));
        explain(Position { line, column: None }, &key, error.message())
    };
    let document = toml::Deserializer::parse(text).map_err(|error| {
        let error = describe(String::new(), &error);
        if text.trim_start().starts_with('{') {
            ParseError::JsonAsToml(error.into())
        } else {
            error
        }
    })?;
    serde_path_to_error::deserialize(Metered(document))
        .map_err(|error| describe(error.path().to_string(), error.inner()))
}

pub(crate) fn from_yaml<T: DeserializeOwned>(text: &str) -> Result<T, ParseError> {
    let options = serde_saphyr::options! { with_snippet: false, strict_booleans: true };
    let value: serde_json::Value = serde_json::from_str(text)
        .or_else(|_| serde_saphyr::from_str_with_options(text, options))
        .map_err(|error| explain_yaml(&error))?;
    serde_path_to_error::deserialize(value).map_err(|error| {
        let cause = reword(&error.inner().to_string());
        match error.path().to_string().as_str() {
            "." => ParseError::Unplaced { cause },
            key => ParseError::AtKey { key: key.into(), cause },
        }
    })
}

fn explain_yaml(error: &serde_saphyr::Error) -> ParseError {
    use serde_saphyr::Error::{AliasError, AliasReplayLimitExceeded, Budget};

    let mut cause = error;
    while let AliasError { error, .. } = cause {
        cause = error;
    }
    let details = excerpt(&error.to_string(), 400);
    match cause {
        // These are the parser's own limits.
        Budget { .. } | AliasReplayLimitExceeded { .. } => ParseError::YamlTooLarge { details },
        _ => ParseError::NotYaml { details },
    }
}

fn explain(position: Position, key: &str, cause: &str) -> ParseError {
    let cause = reword(cause);
    match key {
        "" | "." | "?" => ParseError::AtPosition { position, cause },
        key => ParseError::AtPositionAndKey { position, key: key.into(), cause },
    }
}

/// Reads a value that is parsed already, so that a mistake in it has no position.
pub(crate) fn from_value<T: DeserializeOwned>(value: serde_json::Value) -> Result<T, ParseError> {
    serde_json::from_value(value)
        .map_err(|error| ParseError::Unplaced { cause: reword(&error.to_string()) })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_string_is_measured_between_its_own_quotes() {
        assert_eq!(find_long_string(r#"["abcd",      "\\", 1000000]"#, 4), None);
        assert_eq!(find_long_string(r#"["ab", "a\"b\"c"]"#, 4), Some(7));
    }
}
