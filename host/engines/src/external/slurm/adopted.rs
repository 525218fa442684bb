//! Jobs that users gave to `sbatch`, which wait in a gate until slotwise moves them out of it.

use slotwise_core::Time;

use super::amend::{as_owner, as_root};
use super::commands::{cancel, run};
use super::destination::Destination;
use super::error::Error;
use super::listing::{JobRecord, id_of};
use super::progress::{Step, TrackedRun};

/// Begins every comment that slotwise writes to explain something.
pub(super) const SPEAKER: &str = "slotwise: ";

/// What a job that was moved has as its `AdminComment`, which its owner cannot change.
pub(super) struct Stamp<'a> {
    pub(super) tag: &'a str,
    pub(super) key: &'a str,
    /// One, or several with commas.
    pub(super) gate: &'a str,
    /// The nodes that its owner asked for.
    required: &'a str,
    /// What else the move changed, as the `Key=Value` words that would change it back.
    originals: &'a str,
}

impl<'a> Stamp<'a> {
    pub(super) fn of(job: &'a JobRecord) -> Option<Self> {
        let mut words = job.admin_comment.split(';');
        let (tag, key, gate) = (words.next()?, words.next()?, words.next()?);
        let (required, originals) = (words.next()?, words.next().unwrap_or_default());
        Some(Self { tag, key, gate, required, originals })
    }

    /// Puts a job that has not started back in its gate, as it was, with `comment` for its stamp.
    pub(super) fn recall(&self, job: &JobRecord, comment: &str) -> Result<(), Error> {
        let key = job.key(None);
        let id = id_of(&key);
        as_root(id, job, &[("Partition", self.gate), ("ReqNodeList", self.required)])?;
        restore(id, job, self.originals)?;
        // An update that fails may have been applied in part, so the stamp goes only now.
        as_root(id, job, &[("AdminComment", comment)])?;
        if job.standing.reason == "BadConstraints" {
            // Slurm has held the job for the nodes that slotwise chose.
            run("scontrol", &["release", id])?;
        }
        Ok(())
    }
}

/// Only root may raise a time limit, and must not set the counts along with it. A QOS may object to
/// what the job had asked for, and then the job keeps what it has.
fn restore(id: &str, job: &JobRecord, originals: &str) -> Result<(), Error> {
    let originals = originals.split(' ').filter_map(|word| word.split_once('='));
    let (limit, size): (Vec<_>, Vec<_>) = originals.partition(|(key, _)| *key == "TimeLimit");
    for fields in [size, limit] {
        match as_owner(id, job, &fields) {
            Err(cause) if cause.objection().is_some() => tracing::warn!("{cause}"),
            result => result?,
        }
    }
    Ok(())
}

/// Takes the next step for a run whose job is still, or again, in its gate.
pub(super) fn begin(
    tracked: &mut TrackedRun,
    (key, job): (&str, &JobRecord),
    (tag, destination): (&str, &Destination),
    now: Time,
) -> Step {
    if tracked.progress.is_moved && !tracked.progress.is_recalled {
        let Some(stamp) = Stamp::of(job).filter(|stamp| stamp.tag == tag) else {
            // It may have run in the seconds that the controller lost.
            return Ok(Some(tracked.lost("Slurm forgot that the job had been placed")));
        };
        // Its owner has put it back.
        tracked.progress.is_recalled = true;
        return stamp.recall(job, "").map(|()| None);
    }
    let is_given_up = tracked.progress.is_recalled || tracked.progress.setback.is_some();
    if is_given_up || tracked.stop.is_some() || tracked.is_late(now) {
        return Ok(Some(tracked.unstarted()));
    }
    let (id, nodes) = (id_of(key), &tracked.run.nodes);
    let names = Vec::from_iter(nodes.iter().map(|(name, _)| name.as_str())).join(",");
    let Destination { partition, size, may_spread, limit, originals } = destination;
    let originals = originals.join(" ");
    let stamp = [tag, key, &job.partition, &job.required_nodes, &originals].join(";");
    let set = |fields: &[(&str, String)]| {
        let fields = fields.iter().map(|(key, value)| (*key, value.as_str()));
        as_owner(id, job, &Vec::from_iter(fields))
    };
    let mut fields = vec![
        ("AdminComment", stamp.as_str()),
        ("ReqNodeList", names.as_str()),
        ("Partition", partition.as_str()),
    ];
    // This changes no count that the job has, so it lifts no limit.
    fields.extend(may_spread.then_some(("NumNodes", "1-1")));
    let moved = set(limit.as_slice()).and_then(|()| set(size));
    let moved = moved.and_then(|()| as_root(id, job, &fields));
    if moved.as_ref().is_err_and(|cause| cause.objection().is_some()) {
        let _the_move_says_why = restore(id, job, &originals);
    }
    tracked.progress.is_moved = moved.is_ok();
    moved.map(|()| None)
}

/// Takes the next step for a run whose job has left its gate. With no `stamp`, it cannot be recalled.
pub(super) fn follow(
    tracked: &mut TrackedRun,
    (key, stamp): (&str, Option<&Stamp<'_>>),
    job: &JobRecord,
    now: Time,
) -> Step {
    tracked.progress.is_moved = true;
    if job.is_completing() {
        return Ok(None);
    }
    if job.key(None) != key {
        return Ok(Some(tracked.lost("Slurm requeued the job, which will be adopted anew")));
    }
    if let Some(outcome) = job.outcome() {
        return Ok(Some(tracked.ending(job, outcome)));
    }
    if job.is_pending() && !tracked.is_cancelled() {
        let why = tracked.progress.setback.as_ref().map(|setback| setback.hindrance().why);
        if let Some(stamp) = stamp.filter(|_| tracked.stop.is_some() || why.is_some()) {
            tracked.progress.is_recalled = true;
            stamp.recall(job, &why.as_deref().map(comment).unwrap_or_default())?;
        }
    } else if tracked.must_stop(now) {
        // The id of an array's last task is also that of the whole array.
        cancel(id_of(key), &[])?;
    }
    Ok(None)
}

/// What the owner reads in Slurm. `why` completes "job 7 ...".
pub(super) fn comment(why: &str) -> String {
    format!("{SPEAKER}the job {why}")
}
