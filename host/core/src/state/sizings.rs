//! What has been learnt of the memory of each group of tasks whose request is fitted.

use foldhash::HashMap;

use super::entry::Entries;
use super::validate::ensure;
use crate::scheduler::sizing::fitted_group;
use crate::{Broken, Invariant, Job, JobId, Sizing};

/// By the first task of each group. A sizing is kept for as long as any task of its group is.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sizings(HashMap<JobId, Record>);

#[derive(Clone, Debug)]
struct Record {
    tasks: usize,
    sizing: Sizing,
}

impl Sizings {
    pub(crate) fn get(&self, group: JobId) -> Option<&Sizing> {
        self.0.get(&group).map(|record| &record.sizing)
    }

    pub(crate) fn get_mut(&mut self, group: JobId) -> Option<&mut Sizing> {
        self.0.get_mut(&group).map(|record| &mut record.sizing)
    }

    pub(super) fn add(&mut self, job: &Job) {
        let Some(group) = fitted_group(job) else { return };
        let fresh = || {
            let request = job.alternatives[0].request.clone();
            Record { tasks: 0, sizing: Sizing { request, peak_mib: None, was_short: false } }
        };
        self.0.entry(group).or_insert_with(fresh).tasks += 1;
    }

    pub(super) fn remove(&mut self, job: &Job) {
        let Some(group) = fitted_group(job) else { return };
        let record = self.0.get_mut(&group).expect("a sizing lives as long as its tasks");
        record.tasks -= 1;
        if record.tasks == 0 {
            self.0.remove(&group);
        }
    }

    pub(super) fn validate(&self, entries: &Entries) -> Result<(), Broken> {
        let mut tasks = HashMap::<JobId, usize>::default();
        for group in entries.values().filter_map(|entry| fitted_group(&entry.job)) {
            *tasks.entry(group).or_default() += 1;
        }
        for group in tasks.keys().chain(self.0.keys()) {
            let counted = self.0.get(group).map(|record| &record.tasks);
            ensure(counted == tasks.get(group), Invariant::Sizings, *group)?;
        }
        Ok(())
    }
}
