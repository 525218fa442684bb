//! A job together with what the scheduler has worked out about it.

use std::num::NonZeroU32;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::collections::IdMap;
use crate::dependencies::sets::DependencySetId;
use crate::jobs::role::Role;
use crate::matching::demands::Compiled;
use crate::{Job, JobId, Misfit, Seconds, Symbol, UnitSet};

pub(crate) type Entries = IdMap<JobId, Entry>;

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) job: Job,
    pub(crate) user: Symbol,
    pub(crate) project: Symbol,
    pub(crate) queue: Symbol,
    /// These four repeat what is behind the job's pointers. Following those for every job of a long
    /// queue was a tenth of a cycle.
    pub(crate) priority: i32,
    pub(crate) first_walltime: Seconds,
    pub(crate) is_member: bool,
    pub(crate) throttle: Option<NonZeroU32>,
    /// The names of its types, joined.
    pub(crate) type_names: Symbol,
    /// `None` if its types make no difference to the units that it may use.
    pub(crate) role: Option<Arc<Role>>,
    /// Whether it asks for a date.
    pub(crate) is_reservation: bool,
    /// The elastic job of which it is a process.
    pub(crate) elastic: Option<JobId>,
    /// One for each alternative.
    pub(crate) demands: SmallVec<[Compiled; 1]>,
    /// `None` if it has no dependencies.
    pub(crate) dependency_sets: Option<Arc<[DependencySetId]>>,
}

impl Entry {
    pub(crate) fn dependency_sets(&self) -> &[DependencySetId] {
        self.dependency_sets.as_deref().unwrap_or_default()
    }

    #[inline]
    pub(crate) fn role(&self) -> &Role {
        self.role.as_deref().unwrap_or_else(|| Role::plain())
    }

    /// How long an alternative is booked for.
    #[inline]
    pub(crate) fn walltime(&self, alternative: u32) -> Seconds {
        if alternative == 0 { self.first_walltime } else { self.job.walltime(alternative) }
    }

    /// What quotas tell jobs apart by.
    pub(crate) fn account(&self) -> [Symbol; 4] {
        [self.queue, self.project, self.type_names, self.user]
    }

    pub(crate) fn is_besteffort(&self) -> bool {
        self.role.as_ref().is_some_and(|role| role.is_besteffort)
    }

    /// What the first alternative that can fit takes from an idle cluster, or why none can.
    pub(crate) fn idle_match(&self) -> Result<&UnitSet, Option<&Misfit>> {
        let fitting = self.demands.iter().flatten().next();
        let misfit = || self.demands.first()?.as_ref().err().map(Arc::as_ref);
        fitting.map(|demand| &demand.idle_match).ok_or_else(misfit)
    }
}
