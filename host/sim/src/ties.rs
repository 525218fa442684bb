//! The groups and dependencies of a history, in the ids that a replay gives its jobs.

use std::sync::Arc;

use slotwise_core::{Dependency, Frame, JobAttributes, JobId, TaskGroup};
use slotwise_formats::workload::{Record, Ties, Workload};

const AFTER_START: &str = "after-start";
const AFTER_ANY: &str = "after-any";

fn in_group(attributes: &JobAttributes, group: Arc<TaskGroup>) -> Arc<JobAttributes> {
    Arc::new(JobAttributes { group: Some(group), ..attributes.clone() })
}

fn id_of(id: &str) -> u64 {
    id.parse().unwrap_or(0)
}

/// Tasks that had consecutive ids must have them in the replay too.
pub(crate) fn sort(workload: &mut Workload) {
    if !workload.ties.is_empty() {
        workload.records.sort_by_key(|record| id_of(&record.id));
    }
}

/// Puts sorted records in their groups, and returns what each waits for.
/// That is nothing at all for a log with no ties.
pub(crate) fn tie(workload: &mut Workload) -> Vec<Arc<[Dependency]>> {
    let Workload { records, ties, .. } = workload;
    if ties.is_empty() {
        return Vec::new();
    }
    let ids: Vec<u64> = records.iter().map(|record| id_of(&record.id)).collect();
    let first_from = |id: u64| JobId(ids.partition_point(|&other| other < id) as u64 + 1);
    // Each of these jobs did run, so however its upstream jobs ended, that was good enough.
    let translate = |logged: &Dependency| {
        let through = JobId(ids.partition_point(|&other| other <= logged.through.0) as u64);
        let kind = if &*logged.kind == AFTER_START { AFTER_START } else { AFTER_ANY };
        let first = Dependency::new(first_from(logged.on.0), kind.into());
        (first.on <= through).then_some(Dependency { through, is_any: logged.is_any, ..first })
    };

    let none = Ties::default();
    let all: Vec<&Ties> = ids.iter().map(|id| ties.get(id).unwrap_or(&none)).collect();
    let mut after = Vec::with_capacity(all.len());
    for alike in all.chunk_by(|a, b| a.after == b.after) {
        let list: Arc<[_]> = alike[0].after.iter().filter_map(translate).collect();
        after.extend(std::iter::repeat_n(list, alike.len()));
    }
    let mut start = 0;
    for tasks in all.chunk_by(|a, b| a.group == b.group) {
        if let Some((job, name)) = &tasks[0].group {
            let (first, numbers) = (JobId(start as u64 + 1), (0..tasks.len() as Frame).collect());
            let group = TaskGroup::new(first_from(*job), first, name.clone(), numbers, 1);
            let (group, logged) = (Arc::new(group), Arc::clone(&records[start].attributes));
            let shared = in_group(&logged, Arc::clone(&group));
            for Record { attributes, .. } in &mut records[start..][..tasks.len()] {
                *attributes = match *attributes == logged {
                    true => Arc::clone(&shared),
                    false => in_group(attributes, Arc::clone(&group)),
                };
            }
        }
        start += tasks.len();
    }
    after
}
