//! Slurm's records in the order that they should have, and where they cannot have it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use slotwise_core::Time;

use super::field::{Makeup, Setter};
use super::numbering::Place;
use crate::external::slurm::listing::{JobRecord, Listing, id_of};
use crate::external::slurm::precedence::{Seniority, Tiers, seniority};

/// How many jobs at the head of the queue are given priorities.
const HEAD_MAX: usize = 5000;
/// A job that has had no rank for this long is not about to get one.
const RANK_PATIENCE: Time = 60;

/// Why a job is not where the policy wants it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Exception {
    Unwritten,
    Refused(String),
    Site,
    Nice,
    Class,
    Preemptor,
    Overlap,
    Array,
    Unranked,
    Tail,
}

impl std::fmt::Display for Exception {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Unwritten => "waiting for an update",
            Self::Refused(complaint) => return write!(f, "not changed by an update ({complaint})"),
            Self::Site => "left with the priority or site factor that somebody else set, which may put it last",
            Self::Nice => "left behind the others, with a nice value that a priority would erase",
            Self::Class => "taken early by Slurm, for a reservation or a partition's PriorityTier",
            Self::Preemptor => "of another QOS than the first job, while Slurm takes those first that can preempt",
            Self::Overlap => "passed by the next job, because of a nice value or in one of several partitions",
            Self::Array => "arrays whose tasks move together, though the policy puts other jobs between them",
            Self::Unranked => "not ranked by the policy, and put behind all older jobs",
            Self::Tail => "far from the head, and in Slurm's own order until they come nearer",
        })
    }
}

/// For each exception, how many jobs it applies to, and the first of them.
#[derive(Default)]
pub(super) struct Exceptions(BTreeMap<Exception, (usize, String)>);

impl Exceptions {
    pub(super) fn add(&mut self, exception: Exception, job: &JobRecord) {
        self.0.entry(exception).or_insert_with(|| (0, id_of(&job.key(None)).into())).0 += 1;
    }

    pub(super) fn sentences(&self) -> Vec<String> {
        let sentence = |(exception, (count, first)): (&Exception, &(usize, String))| match count {
            1 => format!("{exception}: Slurm's job {first}"),
            _ => format!("{exception}: Slurm's job {first} and {} more", count - 1),
        };
        self.0.iter().map(sentence).collect()
    }
}

#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub(super) job: &'a JobRecord,
    pub(super) makeup: Makeup,
}

impl Entry<'_> {
    fn is_numbered(&self) -> bool {
        self.makeup.setter == Setter::Slotwise
    }

    pub(super) fn place(&self) -> Place {
        self.is_numbered().then(|| (self.makeup.level, Reverse(seniority(self.job))))
    }
}

/// Those of the `entries` that get a priority, first to last. `ids` is the ranking as of `ranked_at`.
pub(super) fn line_up<'a>(
    mut entries: Vec<Entry<'a>>,
    ids: &[String],
    ranked_at: Time,
    exceptions: &mut Exceptions,
) -> Vec<Entry<'a>> {
    entries.retain(|Entry { job, makeup }| {
        match makeup.setter {
            Setter::Site => exceptions.add(Exception::Site, job),
            Setter::Owner => exceptions.add(Exception::Nice, job),
            Setter::Nobody | Setter::Slotwise => return true,
        }
        false
    });
    let (ranked, unranked) = by_rank(entries, ids, exceptions);
    let mut positions = Vec::from_iter(
        ranked.into_iter().enumerate().map(|(at, it)| ((at + 1, None::<Seniority>), it)),
    );
    // Without a priority, such a job would wait for as long as any other does.
    let mut by_age = Vec::from_iter(positions.iter().map(|((at, _), it)| (seniority(it.job), *at)));
    by_age.sort_unstable();
    let mut last = 0;
    for (_, at) in &mut by_age {
        last = last.max(*at);
        *at = last;
    }
    for entry in unranked {
        if ranked_at - entry.job.eligible_time < RANK_PATIENCE {
            if !entry.is_numbered() {
                exceptions.add(Exception::Unwritten, entry.job);
            }
            continue;
        }
        exceptions.add(Exception::Unranked, entry.job);
        if !entry.is_numbered() {
            let age = seniority(entry.job);
            let older = &by_age[..by_age.partition_point(|&(other, _)| other < age)];
            positions.push(((older.last().map_or(0, |&(_, at)| at), Some(age)), entry));
        }
    }
    positions.sort_by_key(|&(position, _)| position);
    let mut lineup = Vec::new();
    for (_, entry) in positions {
        if lineup.len() < HEAD_MAX || entry.is_numbered() {
            lineup.push(entry);
        } else {
            exceptions.add(Exception::Tail, entry.job);
        }
    }
    lineup
}

/// The entries that have a rank, in its order, and the others. An array has that of its first task.
fn by_rank<'a>(
    entries: Vec<Entry<'a>>,
    ids: &[String],
    exceptions: &mut Exceptions,
) -> (Vec<Entry<'a>>, Vec<Entry<'a>>) {
    let by_id: HashMap<String, Entry<'a>> =
        entries.iter().map(|it| (id_of(&it.job.key(None)).into(), *it)).collect();
    let (mut ranked, mut seen, mut scattered) = (Vec::new(), HashSet::new(), HashSet::new());
    let mut previous = None;
    for id in ids {
        let Some(entry) = by_id.get(id).or_else(|| by_id.get(id.split_once('_')?.0)) else {
            continue;
        };
        let JobRecord { job_id, array_job_id, .. } = *entry.job;
        if seen.insert(job_id) {
            ranked.push(*entry);
        } else if previous != Some(array_job_id) && scattered.insert(job_id) {
            exceptions.add(Exception::Array, entry.job);
        }
        previous = Some(array_job_id);
    }
    (ranked, entries.into_iter().filter(|it| !seen.contains(&it.job.job_id)).collect())
}

/// Notes where Slurm departs from the `settled` jobs' order, though their priorities are as planned.
pub(super) fn note_departures(
    listing: &Listing,
    settled: &[Entry<'_>],
    exceptions: &mut Exceptions,
) {
    let Some(first) = settled.first() else { return };
    let tiers = Tiers::of(listing);
    let is_by_qos = listing.config.text("PreemptType").is_ok_and(|it| it == "preempt/qos");
    let mut lowest = tiers.class_of(first.job);
    for (ahead, Entry { job, makeup }) in settled.iter().zip(&settled[1..]) {
        if tiers.class_of(job) > lowest {
            exceptions.add(Exception::Class, job);
        }
        lowest = lowest.min(tiers.class_of(job));
        if is_by_qos && job.qos != first.job.qos {
            exceptions.add(Exception::Preemptor, job);
        }
        if ahead.makeup.real.0 < makeup.real.1 && ahead.makeup.level != makeup.level {
            exceptions.add(Exception::Overlap, ahead.job);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_with_no_rank_goes_behind_the_older_jobs_and_an_array_goes_whole() {
        let job =
            |job_id, eligible_time| JobRecord { job_id, eligible_time, ..JobRecord::default() };
        let array = JobRecord { array_job_id: 4, array_task_string: "1-2".into(), ..job(4, 0) };
        let jobs = [job(1, 0), job(2, 0), job(3, 0), array, job(5, 100), job(6, 0)];
        let entries = jobs.iter().map(|job| {
            let setter = if job.job_id == 6 { Setter::Site } else { Setter::Nobody };
            Entry { job, makeup: Makeup { setter, level: 1, base: 0, real: (1, 1) } }
        });
        let (ids, mut exceptions) =
            (["4_1", "1", "6", "4_2", "3"].map(String::from), Exceptions::default());
        let lineup = line_up(entries.collect(), &ids, 100, &mut exceptions);
        assert_eq!(Vec::from_iter(lineup.iter().map(|it| it.job.job_id)), [4, 1, 2, 3]);
        let noted = exceptions.0.into_iter().map(|(why, (_, id))| format!("{why:?} {id}"));
        assert_eq!(Vec::from_iter(noted), ["Unwritten 5", "Site 6", "Array 4", "Unranked 2"]);
    }
}
