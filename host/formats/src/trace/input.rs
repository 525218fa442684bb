//! The text of a log, within limits.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use super::error::TraceError;
use crate::workload::JOBS_MAX;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
pub(super) const LINE_BYTES_MAX: usize = 1 << 20;
const LINES_MAX: u64 = JOBS_MAX as u64;
/// Once decompressed.
const TEXT_BYTES_MAX: u64 = 2 << 30;
const JSON_BYTES_MAX: u64 = 1 << 30;

pub(super) fn open(path: &Path) -> io::Result<impl Read + use<>> {
    let mut file = BufReader::new(File::open(path)?);
    let is_gzip = file.fill_buf()?.starts_with(&GZIP_MAGIC);
    let bytes: Box<dyn Read> =
        if is_gzip { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes))
}

/// A log that fails with [`io::ErrorKind::FileTooLarge`] once it is past a limit.
pub(super) struct Bounded<R> {
    input: R,
    is_json: bool,
    bytes: u64,
    lines: u64,
}

impl<R: Read> Bounded<R> {
    pub(super) fn buffered(input: R, is_json: bool) -> BufReader<Self> {
        BufReader::with_capacity(1 << 16, Self { input, is_json, bytes: 0, lines: 0 })
    }
}

impl<R: Read> Read for Bounded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        let count = |byte: u8| memchr::memchr_iter(byte, &buffer[..length]).count();
        // In JSON, a table is to a job what a line is in a text.
        let (bytes_max, counted, noun) = match self.is_json {
            true => (JSON_BYTES_MAX, b'{', "tables"),
            false => (TEXT_BYTES_MAX, b'\n', "lines"),
        };
        self.bytes += length as u64;
        self.lines += count(counted) as u64;
        if self.bytes > bytes_max || self.lines > LINES_MAX {
            let limit = format!(
                "is too large; the limit is {LINES_MAX} {noun} and, once decompressed, {} GiB. Replay a part of it",
                bytes_max >> 30
            );
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, limit));
        }
        Ok(length)
    }
}

/// A line without its ending.
#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    pub(super) number: u64,
    pub(super) text: &'a str,
    /// As they are in the file, where they may not be UTF-8.
    pub(super) bytes: &'a [u8],
}

/// Visits each line that is not blank.
pub(super) fn each_line(
    mut input: impl BufRead,
    mut visit: impl FnMut(Line<'_>) -> Result<(), TraceError>,
) -> Result<(), TraceError> {
    let mut bytes = Vec::new();
    for number in 1.. {
        bytes.clear();
        let read = input.by_ref().take(LINE_BYTES_MAX as u64).read_until(b'\n', &mut bytes);
        match read? {
            0 => break,
            LINE_BYTES_MAX if !bytes.ends_with(b"\n") => {
                return Err(TraceError::LineTooLong { number, limit: LINE_BYTES_MAX });
            }
            _ => {}
        }
        while bytes.pop_if(|byte| matches!(byte, b'\r' | b'\n')).is_some() {}
        let text = String::from_utf8_lossy(&bytes);
        // Each of several files that were joined may begin with a byte-order mark.
        let text = text.trim_start_matches('\u{feff}');
        if !text.trim().is_empty() {
            visit(Line { number, text, bytes: &bytes })?;
        }
    }
    Ok(())
}
