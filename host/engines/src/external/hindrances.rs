//! What an engine would not start just now, so that the daemon plans other work.

use std::collections::BTreeMap;

use slotwise_controller::Admitted;
use slotwise_core::{Hindrance, JobId, Seconds, Time};

/// All the jobs and nodes that are to be left out of the plan.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hindrances {
    /// Where two entries are about one job, either may count.
    pub jobs: Vec<(Whom, Hindrance)>,
    /// By name.
    pub nodes: BTreeMap<String, NodePause>,
}

/// One job, or several.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Whom {
    /// The external job with this key.
    Adopted(String),
    /// This job, which was submitted to the daemon.
    Own(JobId),
    /// All such jobs of one kind.
    Alike(OwnJobs),
}

/// Jobs that one user has submitted to the daemon.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct OwnJobs {
    /// The user.
    pub uid: u32,
    /// Their request and their walltime, unless those do not matter.
    pub(super) terms: Option<(String, Seconds)>,
}

impl OwnJobs {
    /// Whether the tasks of this group are among them.
    pub fn has(&self, group: &Admitted) -> bool {
        let spec = &group.spec;
        let is_asked = |(request, walltime): &(String, Seconds)| {
            *request == spec.request && *walltime == spec.walltime.0
        };
        spec.adopted.is_none()
            && group.owner.uid == self.uid
            && self.terms.as_ref().is_none_or(is_asked)
    }
}

/// A time in which nothing is planned on a node.
#[derive(Clone, Debug, PartialEq)]
pub struct NodePause {
    /// What happened there.
    pub why: String,
    /// When it begins.
    pub from: Time,
    /// When it ends.
    pub until: Time,
}
