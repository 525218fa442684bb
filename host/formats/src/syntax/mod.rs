//! The small notations that people type: requests, shapes, durations and sets of units.

mod clock;
mod date;
mod duration;
mod error;
mod filter;
mod frames;
mod hostlist;
mod indexes;
mod oarsub;
mod request;
mod shape;
mod size;
mod spelling;
mod tokens;
mod units;

pub(crate) use clock::wall_clock;
pub use date::{Reservation, parse_date, parse_reservation};
pub use duration::{Instant, Length, Precise, format_seconds, parse_seconds};
pub use error::SyntaxError;
pub use frames::{FRAMES_MAX, count_frames, parse_frames};
pub use hostlist::parse_hostlist;
pub use indexes::{parse_indexes, split_throttle};
pub use oarsub::{
    DEFAULT_REQUEST, Resources, filtered, in_terms_of, parse_filter, parse_resources,
};
pub use request::parse_request;
pub use shape::parse_shape;
pub use size::parse_mib;
pub use units::{Units, parse_units};
