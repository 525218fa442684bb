//! Reading a log in JSON one entry at a time, so that the whole text is never in memory.

use std::cell::Cell;
use std::fmt;
use std::io::{self, BufReader, Read};
use std::marker::PhantomData;

use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, SeqAccess, Visitor};

use super::error::TraceError;

/// An entry can take a hundred times its size in memory.
const ENTRY_BYTES_MAX: usize = 4 << 20;

/// Counts the bytes of the entry that is being read.
#[derive(Default)]
pub(super) struct Meter(Cell<usize>);

impl Meter {
    pub(super) fn begin_entry(&self) {
        self.0.set(0);
    }
}

struct Metered<'m, R>(R, &'m Meter);

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(input, Meter(bytes)) = self;
        if bytes.get() > ENTRY_BYTES_MAX {
            let limit = format!("the limit is {} MiB for one entry", ENTRY_BYTES_MAX >> 20);
            return Err(io::Error::new(io::ErrorKind::QuotaExceeded, limit));
        }
        let length = input.read(buffer)?;
        bytes.set(bytes.get() + length);
        Ok(length)
    }
}

/// Reads a whole text with a visitor, which tells the meter where each entry begins.
pub(super) fn read(
    input: impl Read,
    meter: &Meter,
    visitor: impl for<'de> Visitor<'de, Value = ()>,
) -> Result<(), TraceError> {
    let mut json = serde_json::Deserializer::from_reader(BufReader::new(Metered(input, meter)));
    let mut track = serde_path_to_error::Track::new();
    let tracked = serde_path_to_error::Deserializer::new(&mut json, &mut track);
    let Err(error) = tracked.deserialize_any(visitor).and_then(|()| json.end()) else {
        return Ok(());
    };
    Err(match error.io_error_kind() {
        None | Some(io::ErrorKind::QuotaExceeded) => {
            TraceError::Json { key: track.path().to_string(), cause: error }
        }
        Some(_) => io::Error::from(error).into(),
    })
}

/// Hands each entry of a list to a function, with its number from 1.
pub(super) struct Each<'m, T, F> {
    meter: &'m Meter,
    visit: F,
    entry: PhantomData<T>,
}

impl<'m, T, F: FnMut(u64, T) -> Result<(), TraceError>> Each<'m, T, F> {
    pub(super) fn new(meter: &'m Meter, visit: F) -> Self {
        Self { meter, visit, entry: PhantomData }
    }
}

impl<'de, T: Deserialize<'de>, F: FnMut(u64, T) -> Result<(), TraceError>> Visitor<'de>
    for Each<'_, T, F>
{
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a list of jobs")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<(), A::Error> {
        for number in 1.. {
            self.meter.begin_entry();
            let Some(entry) = list.next_element()? else { break };
            (self.visit)(number, entry).map_err(de::Error::custom)?;
        }
        Ok(())
    }
}

impl<'de, T: Deserialize<'de>, F: FnMut(u64, T) -> Result<(), TraceError>> DeserializeSeed<'de>
    for Each<'_, T, F>
{
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}
