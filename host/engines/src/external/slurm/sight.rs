//! One listing, indexed for the steps that the runs take on it.

use std::collections::{HashMap, HashSet};

use slotwise_core::Time;
use slotwise_formats::engine::Slurm;

use super::adopted::Stamp;
use super::error::Error;
use super::gate_check;
use super::listing::{JobRecord, Listing};
use super::snapshot::Gates;
use crate::external::{Run, Work};

pub(super) struct Sight<'a> {
    pub(super) listing: &'a Listing,
    /// Only those that are not refused.
    pub(super) gates: Gates<'a>,
    /// Why the others are.
    pub(super) gate_problem: Option<String>,
    /// The nodes that a job is still leaving.
    completing: HashSet<&'a str>,
    /// The tasks of an array that have no records of their own are under the array's key.
    by_key: HashMap<String, &'a JobRecord>,
}

impl<'a> Sight<'a> {
    pub(super) fn of(listing: &'a Listing, settings: &Slurm, now: Time) -> Result<Self, Error> {
        let (served, gate_problem) = gate_check::served(settings, listing)?;
        let completing = listing.nodes.iter().filter(|node| node.is_completing());
        Ok(Self {
            listing,
            gates: Gates::of(listing, &served, now)?,
            gate_problem,
            completing: completing.map(|node| node.name.as_str()).collect(),
            by_key: listing.jobs.values().map(|job| (job.key(None), job)).collect(),
        })
    }

    /// The record of an external job, wherever it is.
    pub(super) fn record(&self, key: &str) -> Option<&'a JobRecord> {
        self.by_key.get(key).copied()
    }

    /// Whether it is a task whose array has tasks that wait together.
    pub(super) fn may_wait_in_its_array(&self, key: &str) -> bool {
        let array = key.split_once('_').zip(key.split_once('@'));
        let array = array.and_then(|((id, _), (_, mark))| self.record(&format!("{id}@{mark}")));
        array.is_some_and(JobRecord::is_pending)
    }

    pub(super) fn has_completing_node(&self, run: &Run) -> bool {
        run.nodes.iter().any(|(name, _)| self.completing.contains(name.as_str()))
    }

    /// Whether a job could be put back where it came from.
    pub(super) fn has_gate_of(&self, stamp: &Stamp<'_>) -> bool {
        let exists = |gate| matches!(gate_check::state_of(gate, self.listing), Ok(Some(_)));
        stamp.gate.split(',').all(exists)
    }
}

/// Begins the tag of each run of the daemon whose state has this origin.
pub(super) fn prefix(origin: Time) -> String {
    format!("slotwise-{origin}-")
}

/// A run is known by this, since Slurm's ids come round again.
pub(super) fn tag(prefix: &str, run: &Run) -> String {
    format!("{prefix}{}.{}-{}", run.attempt.job(), run.attempt.number(), run.start)
}

/// The part of a tag that all the tries at one attempt share.
fn stem(tag: &str) -> &str {
    tag.rsplit_once('-').map_or(tag, |(stem, _)| stem)
}

/// The jobs outside the gates that have this daemon's tags, and that no run has claimed.
pub(super) struct Tagged<'a>(HashMap<&'a str, Vec<(&'a str, &'a JobRecord)>>);

impl<'a> Tagged<'a> {
    pub(super) fn of(listing: &'a Listing, settings: &Slurm, prefix: &str) -> Self {
        let mut tagged = HashMap::<_, Vec<_>>::new();
        for job in listing.jobs.values() {
            let tag = Stamp::of(job).map_or(job.comment.as_str(), |stamp| stamp.tag);
            let mut partitions = job.partition.split(',');
            if tag.starts_with(prefix) && !partitions.any(|it| settings.gates.contains_key(it)) {
                tagged.entry(stem(tag)).or_default().push((tag, job));
            }
        }
        Self(tagged)
    }

    /// The job of a run. A tag has the time of the decision, and the daemon keeps only Slurm's start
    /// in its place, so a run that an earlier daemon saw start is the latest try at its attempt.
    pub(super) fn claim(&mut self, run: &Run, own_tag: &str) -> Option<&'a JobRecord> {
        let copies = self.0.get_mut(stem(own_tag))?;
        let rank =
            |&(tag, job): &(&'a str, &'a JobRecord)| (tag == own_tag, job.outcome().is_none(), tag);
        let candidates = copies.iter().copied().filter(|&(tag, job)| {
            is_of(job, run) && (tag == own_tag || job.outcome().is_none() || !run.is_awaited)
        });
        let found = candidates.rev().max_by_key(rank);
        let claimed = found.map_or(own_tag, |(tag, _)| tag);
        copies.retain(|(tag, _)| *tag != claimed);
        found.map(|(_, job)| job)
    }

    pub(super) fn into_strays(self) -> impl Iterator<Item = &'a JobRecord> {
        self.0.into_values().flatten().map(|(_, job)| job)
    }
}

/// Anyone can copy a comment, so it counts only on a job of the right user.
fn is_of(job: &JobRecord, run: &Run) -> bool {
    match &run.work {
        Work::Own(launch, _) => {
            job.user_id == launch.owner.map_or_else(|| nix::unistd::geteuid().as_raw(), |it| it.uid)
        }
        Work::Adopted(key) => Stamp::of(job).is_some_and(|stamp| stamp.key == key),
    }
}
