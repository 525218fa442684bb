//! What slotwise does without when its account lacks a right, as one from before an upgrade does.

pub(super) const FIX: &str = "an admin must apply this version's deploy/kubernetes/rbac.yaml";

#[derive(Default)]
pub(super) struct Lacks {
    storage: bool,
    pub(super) jobs: bool,
    /// Why there is no election.
    pub(super) lease: Option<String>,
}

impl Lacks {
    /// A manifest that gives one of the rights back gives them all, and the one to change Jobs is
    /// tried only when a Job is to end.
    pub(super) fn set_storage(&mut self, is_lacking: bool) {
        self.jobs &= is_lacking || !self.storage;
        self.storage = is_lacking;
    }

    pub(super) fn describe(&self) -> Option<String> {
        let lease =
            |cause| format!("hold its Lease ({cause}), so a second replica would bind pods too");
        let lacks = [
            self.storage.then(|| "read claims and volumes, so pods with claims wait".into()),
            self.jobs.then(|| "change Jobs, so they replace the pods that it ends".into()),
            self.lease.as_ref().map(lease),
        ];
        let lacks: Vec<String> = lacks.into_iter().flatten().collect();
        (!lacks.is_empty())
            .then(|| format!("Kubernetes does not let slotwise {}; {FIX}", lacks.join("; nor ")))
    }
}
