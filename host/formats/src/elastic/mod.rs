//! Elastic jobs, whose number of processes follows their share.

mod entry;
mod error;
mod report;
mod spec;
mod status;

pub use entry::{ElasticEntry, ProcessEntry, WorkEntry};
pub use error::ElasticError;
pub use report::ReportEntry;
pub use spec::{ElasticSpec, check_max};
pub use status::ElasticStatusEntry;
