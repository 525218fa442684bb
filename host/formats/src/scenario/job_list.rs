//! Reading the `jobs` of a scenario, which may be the million of a daemon's capture.

use std::fmt;

use foldhash::HashSet;
use serde::Deserializer;
use serde::de::{SeqAccess, Visitor};

use super::job_entry::JobEntry;
use crate::document::meter;

/// The memory that a job may take on top of what its file may: room for labels, types and an `after`.
const JOB_BYTES_MAX: usize = 4 << 10;

/// A long queue takes the memory that it needs. An entry that cannot be a job gets no such allowance.
pub(crate) fn deserialize<'de, D: Deserializer<'de>>(list: D) -> Result<Vec<JobEntry>, D::Error> {
    list.deserialize_seq(Jobs)
}

struct Jobs;

impl<'de> Visitor<'de> for Jobs {
    type Value = Vec<JobEntry>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of jobs")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let (mut jobs, mut ids) = (Vec::new(), HashSet::default());
        let mut room = meter::room();
        while let Some(job) = list.next_element::<JobEntry>()? {
            if is_described(&job) && ids.insert(job.id) {
                meter::refund(room, JOB_BYTES_MAX);
            }
            room = meter::room();
            jobs.push(job);
        }
        Ok(jobs)
    }
}

/// Whether the entry says what it asks for, or else what has become of it.
fn is_described(job: &JobEntry) -> bool {
    job.request.is_some()
        || job.jobspec.is_some()
        || job.state.is_some()
        || job.like.is_some()
        || !job.alternatives.is_empty()
        || !job.groups.is_empty()
}
