//! What a job asks for, and how that is written.

pub(crate) mod count;
pub(crate) mod request;
pub(crate) mod spelling;
