//! The small notations that people type: requests, shapes, durations and sets of units.

mod date;
mod duration;
mod filter;
mod frames;
mod hostlist;
mod indexes;
mod oarsub;
mod request;
mod shape;
mod tokens;
mod units;

use std::fmt;
use std::marker::PhantomData;

pub(crate) use date::wall_clock;
pub use date::{Reservation, parse_date, parse_reservation};
pub use duration::{Instant, Length, Precise, format_seconds, parse_seconds};
pub use frames::{FRAMES_MAX, count_frames, parse_frames};
pub use hostlist::parse_hostlist;
pub use indexes::parse_indexes;
pub use oarsub::{Resources, filtered, in_terms_of, parse_filter, parse_resources};
pub use request::parse_request;
use serde::de::{self, Deserializer, Visitor};
pub use shape::parse_shape;
pub use units::{Units, parse_units};

use crate::text::excerpt;

/// Text that does not follow its notation.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{text}` is not {what}: {problem}")]
pub struct SyntaxError {
    text: String,
    what: &'static str,
    problem: String,
}

impl SyntaxError {
    fn new(text: &str, what: &'static str, problem: impl Into<String>) -> Self {
        Self { text: excerpt(text, 80), what, problem: problem.into() }
    }
}

/// Reads a value that files may give as text or as a number, by parsing how it is written.
fn from_spelling<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    expected: &'static str,
    parse: fn(&str) -> Result<T, SyntaxError>,
) -> Result<T, D::Error> {
    struct Spelling<T>(&'static str, fn(&str) -> Result<T, SyntaxError>, PhantomData<T>);

    impl<T> Visitor<'_> for Spelling<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str(self.0)
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            self.1(text).map_err(E::custom)
        }

        fn visit_i64<E: de::Error>(self, number: i64) -> Result<T, E> {
            self.visit_str(&number.to_string())
        }

        fn visit_u64<E: de::Error>(self, number: u64) -> Result<T, E> {
            self.visit_str(&number.to_string())
        }

        fn visit_f64<E: de::Error>(self, number: f64) -> Result<T, E> {
            self.visit_str(&number.to_string())
        }
    }

    deserializer.deserialize_any(Spelling(expected, parse, PhantomData))
}
