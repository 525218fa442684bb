//! Which tasks of a throttled array may leave their gate.

use std::collections::HashMap;

use super::listing::JobRecord;

#[derive(Default)]
struct Tasks {
    /// How many have left their gate, and not ended.
    placed: usize,
    /// Those in a gate that have records of their own, ascending. They go before the others.
    gated: Vec<u32>,
}

/// By the array's id.
pub(super) struct Throttles(HashMap<u32, Tasks>);

impl Throttles {
    /// `gated` are the jobs that wait in a gate and could start, and `placed` the live ones outside.
    pub(super) fn of<'a>(
        gated: impl Iterator<Item = &'a JobRecord>,
        placed: impl Iterator<Item = &'a JobRecord>,
    ) -> Self {
        let mut arrays = HashMap::<u32, Tasks>::new();
        for job in placed.filter(|job| job.array_job_id != 0) {
            arrays.entry(job.array_job_id).or_default().placed += 1;
        }
        for (job, task) in gated.filter_map(|job| Some((job, job.array_task_id?))) {
            arrays.entry(job.array_job_id).or_default().gated.push(task);
        }
        arrays.values_mut().for_each(|tasks| tasks.gated.sort_unstable());
        Self(arrays)
    }

    /// For how many tasks of this record there is room.
    pub(super) fn room(&self, job: &JobRecord) -> usize {
        let (most @ 1.., tasks) = (job.array_max_tasks as usize, self.0.get(&job.array_job_id))
        else {
            return usize::MAX;
        };
        let taken = tasks.map_or(0, |Tasks { placed, gated }| {
            let is_ahead = |&other: &u32| job.array_task_id.is_none_or(|task| other < task);
            placed + gated.partition_point(is_ahead)
        });
        most.saturating_sub(taken)
    }
}
