//! Jobs that users gave to `sbatch`, which wait in a gate until slotwise moves them out of it.

use slotwise_core::Time;

use super::commands::{cancel, run, update, update_as};
use super::error::Error;
use super::listing::{JobRecord, id_of};
use super::progress::{Step, TrackedRun};

/// Begins every comment that slotwise writes to explain something.
pub(super) const SPEAKER: &str = "slotwise: ";

const TIME_LIMIT: &str = "TimeLimit";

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
        let originals = self.originals.split(' ').filter_map(|word| word.split_once('='));
        let (limit, size): (Vec<_>, Vec<_>) = originals.partition(|(key, _)| *key == TIME_LIMIT);
        let place = [("Partition", self.gate), ("ReqNodeList", self.required)];
        let id = id_of(&key);
        update(id, &[&place[..], &size].concat())?;
        // An update that fails may have been applied in part, so the stamp goes only now.
        update(id, &[("AdminComment", comment)])?;
        if job.standing.reason == "BadConstraints" {
            // Slurm has held the job for the nodes that slotwise chose.
            run("scontrol", &["release", id])?;
        }
        limit.first().map_or(Ok(()), |(_, minutes)| set_time_limit(id, job, minutes))
    }
}

/// A time limit that root has set is exempt from every QOS, so it is set as the owner. Root does it
/// only where the owner may not for some other cause, such as the site's `job_submit.lua`.
fn set_time_limit(id: &str, job: &JobRecord, minutes: &str) -> Result<(), Error> {
    update_as(job.user_id, id, (TIME_LIMIT, minutes)).or_else(|cause| match cause.objection() {
        Some(words) if !words.contains("QOS policy") => update(id, &[(TIME_LIMIT, minutes)]),
        _ => Err(cause),
    })
}

/// Takes the next step for a run whose job is still, or again, in its gate.
pub(super) fn begin(
    tracked: &mut TrackedRun,
    (key, job): (&str, &JobRecord),
    (tag, partition): (&str, &str),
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
    // Slurm has no way to take a greatest node count away again, so a job that had none keeps its least.
    let least = job.node_count.max(1);
    let mut originals = vec![format!("NumNodes={least}-{}", job.max_nodes.max(least))];
    if nodes.len() > job.node_count as usize {
        // Slurm raises these to one for each node.
        originals.push(format!("NumCPUs={}", job.cpus.max(1)));
        originals.extend(job.tasks.filter(|&it| it > 0).map(|it| format!("NumTasks={it}")));
    }
    let asked = job.time_limit.map_or("UNLIMITED".into(), |minutes| minutes.to_string());
    let limit = tracked.minutes().filter(|&minutes| Some(minutes) != job.time_limit);
    if let Some(minutes) = limit {
        originals.push(format!("{TIME_LIMIT}={asked}"));
        set_time_limit(id, job, &minutes.to_string())?;
    }
    let stamp = [tag, key, &job.partition, &job.required_nodes, &originals.join(" ")].join(";");
    let count = format!("{0}-{0}", nodes.len());
    let fields = [
        ("AdminComment", stamp.as_str()),
        ("ReqNodeList", &names),
        ("NumNodes", &count),
        ("Partition", partition),
    ];
    let moved = update(id, &fields);
    if limit.is_some() && moved.as_ref().is_err_and(|cause| cause.objection().is_some()) {
        let _the_move_says_why = update_as(job.user_id, id, (TIME_LIMIT, &asked));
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
