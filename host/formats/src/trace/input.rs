//! The bytes of a log, as lines or as JSON, within limits.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use serde::de::DeserializeOwned;

use crate::workload::JOBS_MAX;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const LINE_BYTES_MAX: u64 = 1 << 20;
const LINES_MAX: u64 = JOBS_MAX as u64;
/// Once decompressed.
const TEXT_BYTES_MAX: u64 = 2 << 30;
const JSON_BYTES_MAX: u64 = 1 << 30;
/// A longer file is measured before the rest is parsed, since that would take gigabytes to refuse.
const UNMEASURED_BYTES_MAX: u64 = 32 << 20;

pub(super) fn unreadable(error: io::Error) -> String {
    match error.kind() {
        io::ErrorKind::FileTooLarge => error.to_string(),
        _ => format!("cannot be read: {error}"),
    }
}

pub(super) fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    let mut file = BufReader::new(File::open(path)?);
    let is_gzip = file.fill_buf()?.starts_with(&GZIP_MAGIC);
    Ok(if is_gzip { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) })
}

/// A log that fails with [`io::ErrorKind::FileTooLarge`] if it is past a limit.
pub(super) struct Bounded<'a, R> {
    input: R,
    /// Where it can be read a second time, until it has been.
    file: Option<&'a Path>,
    is_json: bool,
    bytes: u64,
    lines: u64,
}

impl<'a, R: Read> Bounded<'a, R> {
    pub(super) fn new(input: R, path: &'a Path, is_json: bool) -> Self {
        Self { input, file: Some(path).filter(|path| path.is_file()), is_json, bytes: 0, lines: 0 }
    }
}

impl<R: Read> Read for Bounded<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        let count = |byte: u8| buffer[..length].iter().filter(|&&other| other == byte).count();
        // In JSON, a table is to a job what a line is in a text.
        let (bytes_max, mark, marks) = match self.is_json {
            true => (JSON_BYTES_MAX, b'{', "tables"),
            false => (TEXT_BYTES_MAX, b'\n', "lines"),
        };
        (self.bytes, self.lines) = (self.bytes + length as u64, self.lines + count(mark) as u64);
        if self.bytes > bytes_max || self.lines > LINES_MAX {
            let limit = format!(
                "is too large; the limit is {LINES_MAX} {marks} and, once decompressed, {} GiB. Replay a part of it",
                bytes_max >> 30
            );
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, limit));
        }
        if let Some(path) = self.file.take_if(|_| self.bytes > UNMEASURED_BYTES_MAX) {
            let whole = Bounded { file: None, ..Bounded::new(open(path)?, path, self.is_json) };
            io::copy(&mut BufReader::with_capacity(1 << 18, whole), &mut io::sink())?;
        }
        Ok(length)
    }
}

/// Visits each line that is not blank, trimmed, with its number.
pub(super) fn each_line(
    mut input: impl BufRead,
    mut visit: impl FnMut(u64, &str) -> Result<(), String>,
) -> Result<(), String> {
    let mut bytes = Vec::new();
    for line in 1.. {
        bytes.clear();
        let read = input.by_ref().take(LINE_BYTES_MAX).read_until(b'\n', &mut bytes);
        match read.map_err(unreadable)? as u64 {
            0 => break,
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
    Ok(())
}

pub(super) fn json<T: DeserializeOwned>(mut input: impl Read) -> Result<T, String> {
    let mut bytes = Vec::new();
    input.read_to_end(&mut bytes).map_err(unreadable)?;
    crate::from_json(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}'))
}
