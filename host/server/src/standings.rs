//! What Slurm's own scheduler says of each mirrored job that waits.

use std::collections::BTreeMap;

use slotwise_core::JobId;
use slotwise_engines::external::Standing;
use slotwise_formats::scenario::SlurmEntry;
use slotwise_formats::syntax::Instant;

use crate::wire::SlurmStanding;

/// A job here, and its record in Slurm.
pub(crate) struct Pending<'a> {
    pub(crate) job: JobId,
    pub(crate) id: &'a str,
    pub(crate) is_held: bool,
    pub(crate) standing: &'a Standing,
}

#[derive(Default)]
pub(crate) struct Standings(BTreeMap<JobId, SlurmStanding>);

impl Standings {
    /// Ranks count only these jobs, and not the held ones, so that they can be set beside the policies'.
    pub(crate) fn new(mut jobs: Vec<Pending<'_>>) -> Self {
        jobs.sort_by_key(|it| (it.standing.turn, it.job));
        let ranked = jobs.iter().filter(|it| !it.is_held).count();
        let (mut standings, mut rank, mut last_turn) = (BTreeMap::new(), 0, None);
        for Pending { job, id, is_held, standing } in jobs {
            // The tasks of an array share a record, whose start is that of the first.
            let is_first = last_turn.replace(standing.turn) != Some(standing.turn);
            rank += usize::from(!is_held);
            let standing = SlurmStanding {
                id: id.into(),
                rank: (!is_held).then_some(rank),
                ranked,
                priority: standing.priority,
                reason: standing.reason.to_string(),
                expected_start: standing.expected_start.filter(|_| is_first),
            };
            standings.insert(job, standing);
        }
        Self(standings)
    }

    pub(crate) fn of(&self, job: JobId) -> Option<&SlurmStanding> {
        self.0.get(&job)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// For a scenario.
    pub(crate) fn entries(&self) -> impl Iterator<Item = SlurmEntry> {
        self.0.iter().map(|(job, standing)| SlurmEntry {
            job: job.0,
            id: standing.id.clone(),
            rank: standing.rank,
            priority: standing.priority,
            reason: standing.reason.clone(),
            expected_start: standing.expected_start.map(Instant),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_task_that_could_start_has_a_rank_and_only_the_first_has_the_arrays_start() {
        let record =
            |turn| Standing { priority: 9, turn, reason: "None".into(), expected_start: Some(60) };
        let (array, other) = (record(3), record(8));
        let jobs = [(1, false, &other), (4, true, &array), (3, false, &array), (2, false, &array)];
        let jobs = jobs.map(|(job, is_held, standing)| Pending {
            job: JobId(job),
            id: "",
            is_held,
            standing,
        });
        let standings = Standings::new(jobs.into());
        let seen = Vec::from_iter(standings.0.values().map(|it| (it.rank, it.expected_start)));
        assert_eq!(seen, [(Some(3), Some(60)), (Some(1), Some(60)), (Some(2), None), (None, None)]);
        assert_eq!(standings.of(JobId(4)).unwrap().ranked, 3);
    }
}
