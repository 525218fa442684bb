//! The jobs that the current cycle leaves for later.

use std::collections::BTreeSet;

use foldhash::HashMap;

use crate::{JobId, Reason, Time};

#[derive(Clone, Debug, Default)]
pub(crate) struct Deferrals {
    reasons: HashMap<JobId, Reason>,
    /// The latest `begin` that any job has had. From then on no cycle need look for one.
    last_begin: Option<Time>,
    /// While the policies are asked, the placeholders whose tasks they are asked about. A policy that
    /// counts would otherwise count each such pair twice.
    hidden: BTreeSet<JobId>,
}

impl Deferrals {
    #[inline]
    pub(crate) fn reason(&self, job: JobId) -> Option<&Reason> {
        if self.reasons.is_empty() { None } else { self.reasons.get(&job) }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.reasons.is_empty()
    }

    pub(crate) fn hide(&mut self, placeholders: BTreeSet<JobId>) {
        self.hidden = placeholders;
    }

    pub(super) fn hides(&self, job: JobId) -> bool {
        self.hidden.contains(&job)
    }

    pub(super) fn has_times(&self) -> bool {
        self.reasons.values().any(|reason| {
            matches!(reason, Reason::BeforeBegin(_) | Reason::DeferredBy { until: Some(_), .. })
        })
    }

    pub(crate) fn clear(&mut self) {
        self.reasons.clear();
    }

    pub(crate) fn add(&mut self, deferred: Vec<(JobId, Reason)>) {
        self.reasons.extend(deferred);
    }

    pub(super) fn note_begin(&mut self, begin: Option<Time>) {
        self.last_begin = self.last_begin.max(begin);
    }

    pub(crate) fn may_have_begin_after(&self, now: Time) -> bool {
        self.last_begin > Some(now)
    }
}
