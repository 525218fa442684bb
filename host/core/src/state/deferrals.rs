//! The jobs that are left for later: by their own `begin`, or by the current cycle's `defer` policies.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use super::entry::Entry;
use crate::{JobId, Reason, State, Time};

#[derive(Clone, Debug, Default)]
pub(crate) struct Deferrals {
    /// `None` while no policy defers any job.
    reasons: Option<Arc<HashMap<JobId, Reason>>>,
    /// While the policies are asked, the placeholders whose tasks they are asked about. A policy that
    /// counts would otherwise count each such pair twice.
    hidden: BTreeSet<JobId>,
}

impl Deferrals {
    #[inline]
    pub(crate) fn reason(&self, job: JobId) -> Option<&Reason> {
        self.reasons.as_ref()?.get(&job)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.reasons.is_none()
    }

    pub(crate) fn hide(&mut self, placeholders: BTreeSet<JobId>) {
        self.hidden = placeholders;
    }

    pub(super) fn hides(&self, job: JobId) -> bool {
        self.hidden.contains(&job)
    }

    pub(super) fn has_times(&self) -> bool {
        let mut reasons = self.reasons.iter().flat_map(|reasons| reasons.values());
        reasons.any(|reason| matches!(reason, Reason::DeferredBy { until: Some(_), .. }))
    }

    pub(crate) fn clear(&mut self) {
        self.reasons = None;
    }

    pub(crate) fn add(&mut self, deferred: Vec<(JobId, Reason)>) {
        if !deferred.is_empty() {
            Arc::make_mut(self.reasons.get_or_insert_default()).extend(deferred);
        }
    }
}

impl State {
    /// The first `begin` of a queued job that is still to come.
    pub(crate) fn next_begin(&self) -> Option<Time> {
        self.indexes.begins().past(|&(begin, _)| begin <= self.now).next().map(|&(begin, _)| begin)
    }

    /// Why a job is left for later, if it is. A throttled task has that reason instead.
    #[inline]
    pub(crate) fn deferral(&self, entry: &Entry) -> Option<Reason> {
        if self.indexes.begins().last().is_some_and(|&(latest, _)| latest > self.now)
            && let Some(begin) = entry.job.attributes.begin.filter(|&begin| begin > self.now)
            && entry.job.state.booking().is_none()
            && self.throttling(entry).is_none()
        {
            return Some(Reason::BeforeBegin(self.zone.local(begin)));
        }
        self.deferrals.reason(entry.job.id).cloned()
    }
}
