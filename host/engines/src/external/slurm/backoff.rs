//! Which jobs and nodes are left alone for a while, after Slurm has not started a job.

use std::collections::{BTreeMap, HashMap};

use slotwise_core::{Hindrance, Time};

use super::limit::{Candidate, Limit, Pause};
use super::listing::JobRecord;
use super::reasons::{Cause, Measure, Setback};
use crate::Attempt;
use crate::external::{Hindrances, NodePause, Run, Whom, Work};

/// Each waiting job is held against each limit of its user. Past this many, jobs pause one by one.
const LIMITS_PER_USER_MAX: usize = 64;

struct JobPause {
    pause: Pause,
    hindrance: Hindrance,
    /// The nodes that it did not start on. They pause once it may go on, so that it tries others first.
    shuns: Vec<String>,
}

struct NodeTrouble {
    pause: Pause,
    why: String,
    /// One job that fails there again and again says more about the job than about the node.
    job: Option<Whom>,
}

#[derive(Default)]
pub(super) struct Backoff {
    /// By uid.
    limits: BTreeMap<u32, Vec<Limit>>,
    jobs: BTreeMap<Whom, JobPause>,
    nodes: BTreeMap<String, NodeTrouble>,
    /// When a job was last taken back from each node.
    cleared: HashMap<String, Time>,
}

fn whom(run: &Run) -> Whom {
    match &run.work {
        Work::Adopted(key) => Whom::Adopted(key.clone()),
        Work::Own(..) => Whom::Own(run.attempt.job()),
    }
}

fn names(run: &Run) -> impl Iterator<Item = &String> {
    run.nodes.iter().map(|(name, _)| name)
}

impl Backoff {
    fn limits_of(&mut self, uid: u32) -> impl Iterator<Item = &mut Limit> {
        self.limits.get_mut(&uid).into_iter().flatten()
    }

    /// Whether Slurm may be given the run. If so, it is a trial of each limit that covers it.
    pub(super) fn admits(&mut self, attempt: Attempt, candidate: &Candidate, now: Time) -> bool {
        let limits = self.limits_of(candidate.uid()).filter(|limit| limit.covers(candidate));
        let limits = Vec::from_iter(limits);
        if limits.iter().any(|limit| limit.is_shut(now)) {
            return false;
        }
        for limit in limits {
            limit.begin_trial(attempt);
        }
        true
    }

    pub(super) fn end_trial(&mut self, attempt: Attempt, uid: u32, has_started: bool) {
        for limit in self.limits_of(uid) {
            limit.end_trial(attempt, has_started);
        }
    }

    pub(super) fn on_start(&mut self, run: &Run) {
        self.jobs.remove(&whom(run));
        for name in names(run) {
            self.nodes.remove(name);
        }
    }

    /// A job of this user has run and ended.
    pub(super) fn on_room(&mut self, uid: u32, now: Time) {
        for limit in self.limits_of(uid) {
            limit.on_room(now);
        }
    }

    /// `candidate` is unknown if an earlier daemon gave the job to Slurm.
    pub(super) fn on_setback(
        &mut self,
        (run, candidate): (&Run, Option<&Candidate>),
        setback: &Setback,
        now: Time,
    ) {
        self.cleared.extend(names(run).map(|name| (name.clone(), now)));
        let is_noted = match (setback.cause, candidate) {
            (Cause::Never(measure) | Cause::Limit(measure), Some(candidate)) => {
                self.note_limit(candidate, measure, setback, now)
            }
            (cause, _) => cause == Cause::Withdrawn,
        };
        if is_noted {
            return;
        }
        let (job, is_about_nodes) = (whom(run), setback.cause == Cause::Nodes);
        let earlier = self.jobs.get(&job).map(|it| it.pause);
        let mut pause = earlier.unwrap_or(Pause::over_at(now));
        // The first time, other nodes may do at once.
        if earlier.is_some() || !is_about_nodes {
            pause.lengthen(now);
        }
        let shuns = Vec::from_iter(names(run).filter(|_| is_about_nodes).cloned());
        for name in &shuns {
            self.note_node(name, &job, setback, now);
        }
        self.jobs.insert(job, JobPause { pause, hindrance: setback.hindrance(), shuns });
    }

    /// Returns whether there was room for it.
    fn note_limit(
        &mut self,
        candidate: &Candidate,
        measure: Measure,
        setback: &Setback,
        now: Time,
    ) -> bool {
        let limits = self.limits.entry(candidate.uid()).or_default();
        let known = limits.iter().position(|limit| limit.is_same_as(setback, candidate));
        let index = known.unwrap_or(limits.len());
        if known.is_none() && index < LIMITS_PER_USER_MAX {
            limits.push(Limit::new(candidate.clone(), measure, setback));
        }
        limits.get_mut(index).map(|limit| limit.on_setback(now)).is_some()
    }

    fn note_node(&mut self, name: &str, job: &Whom, setback: &Setback, now: Time) {
        let earlier = self.nodes.remove(name);
        let mut pause = earlier.as_ref().map(|it| it.pause).unwrap_or_default();
        if pause.lasts(now) || earlier.is_some_and(|it| it.job.as_ref() == Some(job)) {
            pause.renew(now);
        } else {
            pause.lengthen(now);
        }
        let why = format!("Slurm did not start a job here ({})", setback.reason);
        self.nodes.insert(name.into(), NodeTrouble { pause, why, job: Some(job.clone()) });
    }

    /// A job that Slurm holds back keeps others off its nodes too, so what Slurm said of those nodes
    /// before this time may no longer hold.
    pub(super) fn last_cleared(&self, run: &Run) -> Option<Time> {
        names(run).filter_map(|name| self.cleared.get(name).copied()).max()
    }

    /// Why a job in a gate can never start, if that is known.
    pub(super) fn refusal(&self, job: &JobRecord) -> Option<&Hindrance> {
        let mut limits = self.limits.get(&job.user_id)?.iter();
        let limit = limits.find(|limit| limit.hindrance.is_lasting && limit.covers_record(job))?;
        Some(&limit.hindrance)
    }

    /// `waiting` has the record of each job in the gates, by its key.
    pub(super) fn hindrances(
        &mut self,
        waiting: &HashMap<String, &JobRecord>,
        now: Time,
    ) -> Hindrances {
        self.expire(now);
        let paused = self.jobs.iter().filter(|(_, it)| it.pause.lasts(now));
        let mut jobs =
            BTreeMap::from_iter(paused.map(|(job, it)| (job.clone(), it.hindrance.clone())));
        for limit in self.limits.values().flatten().filter(|limit| limit.is_shut(now)) {
            jobs.extend(limit.own_jobs().map(|it| (Whom::Alike(it), limit.hindrance.clone())));
        }
        for (key, job) in waiting {
            let limits = self.limits.get(&job.user_id).into_iter().flatten();
            let limits = limits.filter(|limit| limit.is_shut(now) && limit.covers_record(job));
            if let Some(limit) = limits.max_by_key(|limit| limit.hindrance.is_lasting) {
                jobs.insert(Whom::Adopted(key.clone()), limit.hindrance.clone());
            }
        }
        let nodes = self.nodes.iter().filter(|(_, it)| it.pause.lasts(now));
        let nodes = nodes.map(|(name, NodeTrouble { pause, why, .. })| {
            (name.clone(), NodePause { why: why.clone(), from: pause.from, until: pause.until })
        });
        Hindrances { jobs: jobs.into_iter().collect(), nodes: nodes.collect() }
    }

    fn expire(&mut self, now: Time) {
        for job in self.jobs.values_mut().filter(|job| !job.pause.lasts(now)) {
            for name in job.shuns.drain(..) {
                let why = format!("a job that was put here {}", job.hindrance.why);
                let new = || NodeTrouble { pause: Pause::default(), why, job: None };
                self.nodes.entry(name).or_insert_with(new).pause.renew(now);
            }
        }
        self.jobs.retain(|_, job| !job.pause.is_stale(now));
        self.nodes.retain(|_, node| !node.pause.is_stale(now));
        self.limits.retain(|_, limits| {
            limits.retain(|limit| !limit.is_over(now));
            !limits.is_empty()
        });
    }
}

#[cfg(test)]
mod tests {
    use slotwise_core::JobId;

    use super::*;

    #[test]
    fn a_node_pauses_longer_for_each_job_that_fails_on_it_and_a_job_for_each_try() {
        let mut backoff = Backoff::default();
        let mut fail = |key: &str, now| {
            let run = Run {
                attempt: Attempt::new(JobId(1), 1),
                start: now,
                is_awaited: true,
                walltime: 60,
                nodes: vec![("n1".into(), Default::default())],
                work: Work::Adopted(key.into()),
            };
            backoff.on_setback((&run, None), &Setback::of("Resources"), now);
            let Hindrances { jobs, nodes } = backoff.hindrances(&HashMap::new(), now);
            (jobs.len(), nodes["n1"].until - now)
        };
        assert_eq!([fail("a", 100), fail("b", 200), fail("c", 300)], [(0, 5), (0, 10), (0, 20)]);
        assert_eq!(fail("c", 400), (1, 5));
        let later = backoff.hindrances(&HashMap::new(), 405);
        assert_eq!((later.jobs.len(), later.nodes["n1"].until), (0, 410));
    }
}
