//! A limit of Slurm's that one job has met, and that the like of it would meet too.
//!
//! While it pauses, none of those jobs is planned. Then Slurm is given one of them, and twice as many
//! each time that it starts them all.

use std::collections::BTreeSet;
use std::sync::Arc;

use slotwise_controller::Admitted;
use slotwise_core::{Hindrance, Time};

use super::listing::JobRecord;
use super::reasons::{Measure, Setback};
use crate::Attempt;
use crate::external::OwnJobs;

const FIRST_PAUSE: Time = 5;
const LONGEST_PAUSE: Time = 120;
/// A refused job is tried again this often, since an admin may have changed the rules.
const REFUSAL_PAUSE: Time = 600;
/// What has been quiet for this long after its pause is forgotten.
const MEMORY: Time = 600;
/// A limit that has let this many jobs start in a row is forgotten.
const STARTS_MAX: usize = 64;

/// A pause that doubles each time.
#[derive(Clone, Copy, Default)]
pub(super) struct Pause {
    strikes: u32,
    pub(super) from: Time,
    pub(super) until: Time,
}

impl Pause {
    pub(super) fn over_at(now: Time) -> Self {
        Self { strikes: 0, from: now, until: now }
    }

    pub(super) fn lengthen(&mut self, now: Time) {
        let seconds = (FIRST_PAUSE << self.strikes.min(16)).min(LONGEST_PAUSE);
        *self = Self { strikes: self.strikes + 1, from: now, until: now + seconds };
    }

    /// Makes it last at least as long as a first pause does.
    pub(super) fn renew(&mut self, now: Time) {
        (self.from, self.until) = (now, self.until.max(now + FIRST_PAUSE));
    }

    /// Setting the clock back ends it.
    pub(super) fn lasts(self, now: Time) -> bool {
        (self.from..self.until).contains(&now)
    }

    pub(super) fn is_stale(self, now: Time) -> bool {
        now > self.until + MEMORY
    }
}

/// A job as it was before Slurm was asked to start it.
#[derive(Clone)]
pub(super) enum Candidate {
    /// Its record in its gate.
    Adopted(Box<JobRecord>),
    Own(Arc<Admitted>),
}

impl Candidate {
    pub(super) fn uid(&self) -> u32 {
        match self {
            Self::Adopted(job) => job.user_id,
            Self::Own(group) => group.owner.uid,
        }
    }
}

pub(super) struct Limit {
    pub(super) hindrance: Hindrance,
    measure: Measure,
    /// The job that met it.
    like: Candidate,
    pause: Pause,
    /// The runs under it that Slurm has been given, and has neither started nor turned down.
    trials: BTreeSet<Attempt>,
    starts: usize,
}

impl Limit {
    pub(super) fn new(like: Candidate, measure: Measure, setback: &Setback) -> Self {
        let (hindrance, pause, trials) = (setback.hindrance(), Pause::default(), BTreeSet::new());
        Self { hindrance, measure, like, pause, trials, starts: 0 }
    }

    pub(super) fn is_same_as(&self, setback: &Setback, candidate: &Candidate) -> bool {
        self.hindrance == setback.hindrance() && self.covers(candidate)
    }

    pub(super) fn covers(&self, candidate: &Candidate) -> bool {
        match candidate {
            Candidate::Adopted(job) => self.covers_record(job),
            Candidate::Own(group) => self.own_jobs().is_some_and(|jobs| jobs.has(group)),
        }
    }

    /// The jobs submitted to slotwise that it covers. Each user's have one account and one QOS.
    pub(super) fn own_jobs(&self) -> Option<OwnJobs> {
        let Candidate::Own(group) = &self.like else { return None };
        let terms = (self.measure != Measure::Jobs)
            .then(|| (group.spec.request.clone(), group.spec.walltime.0));
        Some(OwnJobs { uid: group.owner.uid, terms })
    }

    /// For a job of the same user, in its gate.
    pub(super) fn covers_record(&self, job: &JobRecord) -> bool {
        let Candidate::Adopted(like) = &self.like else { return false };
        (&job.account, &job.qos, &job.partition) == (&like.account, &like.qos, &like.partition)
            && asks_as_much(job, like, self.measure)
    }

    /// Whether no further job that it covers may be given to Slurm now.
    pub(super) fn is_shut(&self, now: Time) -> bool {
        self.pause.lasts(now) || self.trials.len() >= self.starts.max(1)
    }

    pub(super) fn is_over(&self, now: Time) -> bool {
        let is_disproved = self.starts >= if self.hindrance.is_lasting { 1 } else { STARTS_MAX };
        is_disproved || self.pause.is_stale(now)
    }

    pub(super) fn begin_trial(&mut self, attempt: Attempt) {
        self.trials.insert(attempt);
    }

    pub(super) fn end_trial(&mut self, attempt: Attempt, has_started: bool) {
        if self.trials.remove(&attempt) && has_started {
            self.starts += 1;
            self.pause.strikes = 0;
        }
    }

    /// Jobs that were given to Slurm together count as one try.
    pub(super) fn on_setback(&mut self, now: Time) {
        self.starts = 0;
        if !self.pause.lasts(now) {
            self.pause.lengthen(now);
        }
        if self.hindrance.is_lasting {
            self.pause.until = now + REFUSAL_PAUSE;
        }
    }

    /// A job of the same user has ended, which may have made room for one more.
    pub(super) fn on_room(&mut self, now: Time) {
        match (self.hindrance.is_lasting, self.pause.lasts(now)) {
            (true, _) => {}
            (false, true) => self.pause.until = now,
            (false, false) => self.starts += 1,
        }
    }
}

fn asks_as_much(job: &JobRecord, like: &JobRecord, measure: Measure) -> bool {
    let has = |measure| asks_as_much(job, like, measure);
    let memory = |it: &JobRecord| (it.memory_per_node, it.memory_per_cpu);
    match measure {
        Measure::Jobs => true,
        Measure::Cpus => job.cpus >= like.cpus,
        Measure::Nodes => job.node_count >= like.node_count,
        // A job with no limit gets its partition's, which may be short.
        Measure::Time => match like.time_limit {
            Some(_) => job.time_limit >= like.time_limit,
            None => job.time_limit.is_none(),
        },
        Measure::Gres => {
            (&job.tres_per_node, &job.tres_per_job) == (&like.tres_per_node, &like.tres_per_job)
                && job.tres_per_task == like.tres_per_task
                && (job.tres_per_task.is_empty() || job.tasks >= like.tasks)
                && has(Measure::Nodes)
        }
        Measure::Licences => job.licenses == like.licenses,
        Measure::Size => {
            [Measure::Cpus, Measure::Time, Measure::Gres, Measure::Licences].into_iter().all(has)
                && memory(job) == memory(like)
        }
        Measure::Terms => {
            has(Measure::Size)
                && asks_as_much(like, job, Measure::Size)
                && (&job.features, &job.resv_name, &job.shared)
                    == (&like.features, &like.resv_name, &like.shared)
                && (&job.required_nodes, &job.excluded_nodes)
                    == (&like.required_nodes, &like.excluded_nodes)
        }
    }
}

#[cfg(test)]
mod tests {
    use slotwise_core::JobId;

    use super::*;

    fn limit(reason: &str, measure: Measure) -> Limit {
        let like = JobRecord { cpus: 4, time_limit: Some(60), ..JobRecord::default() };
        Limit::new(Candidate::Adopted(Box::new(like)), measure, &Setback::of(reason))
    }

    #[test]
    fn a_limit_covers_only_the_jobs_that_would_meet_it_too() {
        let job = |cpus, time_limit| JobRecord { cpus, time_limit, ..JobRecord::default() };
        let jobs = [job(4, Some(60)), job(1, Some(90)), job(8, Some(5)), job(8, None)];
        for (measure, covered) in [
            (Measure::Jobs, [true, true, true, true]),
            (Measure::Cpus, [true, false, true, true]),
            (Measure::Time, [true, true, false, false]),
            (Measure::Terms, [true, false, false, false]),
        ] {
            let limit = limit("", measure);
            assert_eq!(jobs.each_ref().map(|job| limit.covers_record(job)), covered, "{measure:?}");
            assert!(!limit.covers_record(&JobRecord { qos: "other".into(), ..job(4, Some(60)) }));
        }
    }

    #[test]
    fn pauses_double_and_then_one_job_is_tried_at_a_time() {
        let (mut limit, mut now) = (limit("QOSMaxJobsPerUserLimit", Measure::Jobs), 1000);
        for pause in [5, 10, 20, 40, 80, 120, 120] {
            limit.on_setback(now);
            limit.on_setback(now + 1);
            assert!(limit.is_shut(now + pause - 1) && !limit.is_shut(now + pause));
            now += pause;
        }
        limit.on_setback(now);
        limit.on_room(now);
        let attempt = Attempt::new(JobId(1), 1);
        assert!(!limit.is_shut(now));
        limit.begin_trial(attempt);
        assert!(limit.is_shut(now));
        limit.end_trial(attempt, true);
        assert!(!limit.is_shut(now));
    }
}
