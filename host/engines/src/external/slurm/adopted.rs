//! Jobs that users gave to `sbatch`, which wait in a gate until slotwise moves them out of it.

use slotwise_core::{Outcome, Time};

use super::commands::{cancel, update};
use super::error::Error;
use super::listing::{JobRecord, id_of};
use super::{Step, TrackedRun};
use crate::external::UNLIMITED;

/// What a job that was moved has as its `AdminComment`, which its owner cannot change.
pub(super) struct Stamp<'a> {
    pub(super) tag: &'a str,
    pub(super) key: &'a str,
    gate: &'a str,
    /// The nodes that its owner asked for.
    required: &'a str,
}

impl<'a> Stamp<'a> {
    pub(super) fn of(job: &'a JobRecord) -> Option<Self> {
        let words: Vec<&str> = job.admin_comment.split(';').collect();
        let [tag, key, gate, required] = words.try_into().ok()?;
        Some(Self { tag, key, gate, required })
    }

    /// Puts a job that has not started back in its gate, as it was.
    pub(super) fn recall(&self, job: &JobRecord) -> Result<(), Error> {
        update(id_of(&job.key(None)), &[("Partition", self.gate), ("ReqNodeList", self.required)])
    }
}

/// Takes the next step for a run whose job is still, or again, in its gate.
pub(super) fn begin(
    tracked: &mut TrackedRun,
    (key, job): (&str, &JobRecord),
    (tag, partition): (&str, &str),
    now: Time,
) -> Step {
    if tracked.progress.is_moved && !tracked.progress.is_recalled {
        // It may have run in the seconds that the controller lost.
        let why = "Slurm forgot that the job had been placed";
        return Ok(Some(tracked.exit(Outcome::Lost, None, Some(why.into()))));
    }
    if tracked.progress.is_recalled || tracked.stop.is_some() || tracked.is_late(now) {
        return Ok(Some(tracked.unstarted()));
    }
    let run = &tracked.run;
    let names = Vec::from_iter(run.nodes.iter().map(|(name, _)| name.as_str())).join(",");
    let (count, minutes) =
        (format!("{0}-{0}", run.nodes.len()), run.walltime.div_ceil(60).to_string());
    let stamp = [tag, key, &job.partition, &job.required_nodes].join(";");
    let mut fields = vec![
        ("AdminComment", stamp.as_str()),
        ("ReqNodeList", &names),
        ("NumNodes", &count),
        ("Partition", partition),
    ];
    if run.walltime < UNLIMITED {
        fields.push(("TimeLimit", minutes.as_str()));
    }
    update(id_of(key), &fields)?;
    tracked.progress.is_moved = true;
    Ok(None)
}

/// Takes the next step for a run whose job has left its gate.
pub(super) fn follow(
    tracked: &mut TrackedRun,
    stamp: &Stamp<'_>,
    job: &JobRecord,
    now: Time,
) -> Step {
    tracked.progress.is_moved = true;
    if job.is_completing() {
        return Ok(None);
    }
    if job.key(None) != stamp.key {
        let why = "Slurm requeued the job, which will be adopted anew";
        return Ok(Some(tracked.exit(Outcome::Lost, None, Some(why.into()))));
    }
    if let Some(outcome) = job.outcome() {
        return Ok(Some(super::ending(tracked, job, outcome)));
    }
    if job.is_pending() && !tracked.is_cancelled() {
        if tracked.stop.is_some() || tracked.is_late(now) {
            tracked.progress.is_recalled = true;
            stamp.recall(job)?;
        }
    } else if tracked.must_stop(now) {
        cancel(&job.job_id.to_string(), &[])?;
    }
    Ok(None)
}
