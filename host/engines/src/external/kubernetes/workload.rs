//! What would create a pod again, and so must be told when the pod's work is over.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::objects::Labels;

/// A Job that has a `backoffLimitPerIndex` keeps each index's count of failures on its latest pod.
pub(super) const FAILURE_COUNT: &str = "batch.kubernetes.io/job-index-failure-count";
/// No limit is higher than this count.
pub(super) const INDEX_IS_OVER: &str = "2147483647";

#[derive(Clone)]
pub(super) struct JobName {
    pub(super) name: String,
    pub(super) uid: String,
}

pub(super) enum Workload {
    /// A Job that can only fail as a whole.
    Job(JobName),
    /// An index of a Job whose indexes fail one by one.
    Index,
    /// Such an index that has no retries left.
    FailedIndex,
}

impl Workload {
    /// `None` unless the pod is a Job's.
    pub(super) fn of(owners: Vec<OwnerReference>, annotations: &Labels) -> Option<Self> {
        let OwnerReference { api_version, kind, name, uid, .. } =
            owners.into_iter().find(|it| it.controller == Some(true))?;
        if api_version != "batch/v1" || kind != "Job" {
            return None;
        }
        // A reference may hold any text, and this one becomes part of a path.
        let is_name = name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
        match annotations.get(FAILURE_COUNT).map(String::as_str) {
            Some(INDEX_IS_OVER) => Some(Self::FailedIndex),
            Some(_) => Some(Self::Index),
            None => is_name.then_some(Self::Job(JobName { name, uid })),
        }
    }
}
