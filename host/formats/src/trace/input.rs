//! The bytes of a log, as lines or as JSON, within limits.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use serde::de::DeserializeOwned;

use crate::workload::JOBS_MAX;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const LINE_BYTES_MAX: u64 = 1 << 20;
/// An export has a line for each step, and most jobs have three.
const LINES_MAX: u64 = 5 * JOBS_MAX as u64;
const JSON_BYTES_MAX: u64 = 1 << 30;

pub(super) fn unreadable(error: io::Error) -> String {
    format!("cannot be read: {error}")
}

pub(super) fn open(path: &Path) -> Result<Box<dyn Read>, String> {
    let mut file = BufReader::new(File::open(path).map_err(unreadable)?);
    let is_gzip = file.fill_buf().map_err(unreadable)?.starts_with(&GZIP_MAGIC);
    Ok(if is_gzip { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) })
}

/// Visits each line that is not blank, trimmed, with its number.
pub(super) fn each_line(
    mut input: impl BufRead,
    mut visit: impl FnMut(u64, &str) -> Result<(), String>,
) -> Result<(), String> {
    let mut bytes = Vec::new();
    for line in 1..=LINES_MAX {
        bytes.clear();
        let read = input.by_ref().take(LINE_BYTES_MAX).read_until(b'\n', &mut bytes);
        match read.map_err(unreadable)? as u64 {
            0 => return Ok(()),
            LINE_BYTES_MAX => {
                return Err(format!("line {line}: the limit is {LINE_BYTES_MAX} bytes in a line"));
            }
            _ => {}
        }
        let text = String::from_utf8_lossy(&bytes);
        let text = text.trim_start_matches('\u{feff}').trim();
        if !text.is_empty() {
            visit(line, text)?;
        }
    }
    Err(format!("reaches the limit of {LINES_MAX} lines; replay a part of it"))
}

pub(super) fn json<T: DeserializeOwned>(input: impl Read) -> Result<T, String> {
    let mut bytes = Vec::new();
    input.take(JSON_BYTES_MAX + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() as u64 > JSON_BYTES_MAX {
        return Err(format!("is too large; the limit is {} GiB of JSON", JSON_BYTES_MAX >> 30));
    }
    crate::from_json(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}'))
}
