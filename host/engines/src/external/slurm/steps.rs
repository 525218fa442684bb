//! The next step of one run, given what Slurm has of it.

use slotwise_core::Time;
use slotwise_formats::engine::Slurm;

use super::adopted::{self, Stamp};
use super::backoff::Backoff;
use super::destination::{Destination, own_partition};
use super::error::Error;
use super::limit::Candidate;
use super::listing::JobRecord;
use super::progress::{Step, Surroundings, TrackedRun};
use super::reasons::{Cause, Measure, Setback};
use super::receipt::Receipt;
use super::sight::{Sight, tag};
use super::{commands, own};
use crate::external::{News, Work};
use crate::local::EnvSource;

/// Slurm may turn a move down once because the job has changed since it was listed.
const MOVES_MAX: u32 = 2;

/// What has become of a run.
pub(super) enum Fate {
    GoesOn,
    Over(News),
    /// Slurm's controller no longer knows its job.
    Forgotten,
}

/// What the steps of all runs share.
pub(super) struct Steps {
    pub(super) settings: Slurm,
    /// Begins the tag of each of this daemon's runs.
    pub(super) prefix: String,
    pub(super) envs: EnvSource,
    pub(super) backoff: Backoff,
    /// What the daemon is to be told of starts and delays.
    pub(super) news: Vec<News>,
}

/// A failed command is one job's trouble, unless the controller has gone.
pub(super) fn excuse(cause: Error) -> Result<Error, Error> {
    if commands::is_answering() {
        tracing::warn!("{cause}");
        Ok(cause)
    } else {
        Err(cause)
    }
}

impl Steps {
    /// `job` is the one that has the run's tag. It fails only if the controller has gone.
    pub(super) fn take(
        &mut self,
        tracked: &mut TrackedRun,
        job: Option<&JobRecord>,
        sight: &Sight<'_>,
    ) -> Result<Fate, Error> {
        let now = crate::now();
        tracked.progress.is_seen = true;
        let step = match job {
            Some(job) => Some(self.follow(tracked, job, sight, now)),
            None => self.without_tag(tracked, sight, now),
        };
        let fate = match step {
            None => Fate::Forgotten,
            Some(Ok(Some(news))) => Fate::Over(news),
            Some(Ok(None)) => Fate::GoesOn,
            Some(Err(cause)) => {
                self.on_failure(tracked, excuse(cause)?, job.is_none(), now);
                Fate::GoesOn
            }
        };
        if !matches!(fate, Fate::Over(News::Unstarted(_))) {
            self.tell_of_start(tracked);
        }
        if let Fate::Over(_) = fate {
            self.end_trial(tracked, false);
            if let Some(job) = job.filter(|job| job.has_started()) {
                self.backoff.on_room(job.user_id, now);
            }
        }
        Ok(fate)
    }

    pub(super) fn tell_of_start(&mut self, tracked: &mut TrackedRun) {
        if tracked.progress.start.is_some() && !tracked.has_told_of_start() {
            self.backoff.on_start(&tracked.run);
            self.end_trial(tracked, true);
        }
        self.news.extend(tracked.news_of_start());
    }

    pub(super) fn end_trial(&mut self, tracked: &TrackedRun, has_started: bool) {
        if let Some((candidate, _)) = &tracked.progress.handed {
            self.backoff.end_trial(tracked.run.attempt, candidate.uid(), has_started);
        }
    }

    fn follow(
        &mut self,
        tracked: &mut TrackedRun,
        job: &JobRecord,
        sight: &Sight<'_>,
        now: Time,
    ) -> Step {
        match tracked.run.work.clone() {
            Work::Own(launch, _) => {
                // A node that turns a job away ends it before it has a receipt, and that is no start.
                let is_live = job.outcome().is_none() && !job.is_completing();
                if is_live || Receipt::of(&launch).is_some() {
                    self.observe(tracked, job, sight, now);
                }
                own::follow(tracked, &launch, (job, &sight.listing.nodes), now)
            }
            Work::Adopted(key) => {
                let stamp = Stamp::of(job).filter(|it| job.is_pending() && sight.has_gate_of(it));
                if job.key(None) == key {
                    self.observe(tracked, job, sight, now);
                }
                adopted::follow(tracked, (&key, stamp.as_ref()), job, now)
            }
        }
    }

    /// Takes in whether Slurm has started the job, or why not.
    fn observe(&mut self, tracked: &mut TrackedRun, job: &JobRecord, sight: &Sight<'_>, now: Time) {
        if job.has_started() {
            tracked.follow_start(job);
        } else if job.is_pending() && tracked.progress.setback.is_none() {
            let reason = &job.standing.reason;
            let around = Surroundings {
                last_cleared: self.backoff.last_cleared(&tracked.run),
                is_completing: sight.has_completing_node(&tracked.run),
            };
            self.news.extend(tracked.news_of_delay(reason, now));
            if let Some(setback) = tracked.judge(reason, &around, now) {
                self.set_back(tracked, setback, now);
            }
        }
    }

    fn set_back(&mut self, tracked: &mut TrackedRun, setback: Setback, now: Time) {
        tracing::info!("job {} {}", tracked.run.attempt.job(), setback.hindrance().why);
        let candidate = tracked.progress.handed.as_ref().map(|(candidate, _)| candidate);
        self.backoff.on_setback((&tracked.run, candidate), &setback, now);
        tracked.progress.setback = Some(setback);
    }

    /// `None` if Slurm has forgotten the job.
    fn without_tag(
        &mut self,
        tracked: &mut TrackedRun,
        sight: &Sight<'_>,
        now: Time,
    ) -> Option<Step> {
        let tag = tag(&self.prefix, &tracked.run);
        match tracked.run.work.clone() {
            Work::Own(launch, _) if Receipt::of(&launch).is_some() => None,
            Work::Own(launch, group) => {
                if !self.admits(tracked, || Candidate::Own(group.clone()), now) {
                    return Some(Ok(Some(tracked.unstarted())));
                }
                let name = match group.spec.name.as_str() {
                    "" => format!("slotwise-{}", launch.attempt.job()),
                    name => name.into(),
                };
                let placed = (group.spec.queue.as_str(), &tracked.run);
                let partition = own_partition(placed, &self.settings, &sight.gates.rules);
                let flags = [("partition", partition), ("comment", &tag), ("job-name", &name)];
                let flags = flags.map(|(flag, value)| format!("--{flag}={value}")).into();
                let work = (&*launch, &*group, &self.envs);
                Some(own::begin(tracked, work, (flags, &sight.listing.nodes), now))
            }
            Work::Adopted(key) => {
                let Some(&job) = sight.gates.jobs.get(&key) else {
                    return self.out_of_reach(tracked, &key, sight, now);
                };
                if !self.admits(tracked, || Candidate::Adopted(Box::new(job.clone())), now) {
                    return Some(Ok(Some(tracked.unstarted())));
                }
                let to = Destination::of(job, &tracked.run, &self.settings, &sight.gates.rules);
                Some(adopted::begin(tracked, (&key, job), (&tag, &to), now))
            }
        }
    }

    /// For an adopted job that neither waits in a gate nor has its stamp.
    fn out_of_reach(
        &mut self,
        tracked: &mut TrackedRun,
        key: &str,
        sight: &Sight<'_>,
        now: Time,
    ) -> Option<Step> {
        let is_placed =
            !tracked.run.is_awaited || (tracked.progress.is_moved && !tracked.progress.is_recalled);
        match sight.record(key) {
            // It has ended where it waited, or an admin has written over its stamp.
            Some(job) if job.outcome().is_some() || (is_placed && job.has_started()) => {
                Some(self.follow(tracked, job, sight, now))
            }
            None if is_placed || !sight.may_wait_in_its_array(key) => None,
            // It was held or moved just as it was chosen, or its gate was opened.
            _ => Some(Ok(Some(tracked.unstarted()))),
        }
    }

    /// Whether no limit that is known keeps the run from being given to Slurm.
    fn admits(
        &mut self,
        tracked: &mut TrackedRun,
        candidate: impl FnOnce() -> Candidate,
        now: Time,
    ) -> bool {
        if tracked.progress.handed.is_none() && !tracked.progress.is_moved {
            let candidate = candidate();
            if !self.backoff.admits(tracked.run.attempt, &candidate, now) {
                return false;
            }
            tracked.progress.handed = Some((candidate, now));
        }
        true
    }

    fn on_failure(&mut self, tracked: &mut TrackedRun, cause: Error, is_handing: bool, now: Time) {
        let count = tracked.progress.refusals.as_ref().map_or(0, |(count, _)| *count) + 1;
        let objection = cause.objection().filter(|_| is_handing && !tracked.progress.is_moved);
        let setback = objection.and_then(|words| match tracked.run.work {
            Work::Own(..) => Setback::of_complaint(words),
            Work::Adopted(_) => (count >= MOVES_MAX).then(|| {
                let reason = words.rsplit_once(" for job ").map_or(words, |(words, _)| words);
                Setback { cause: Cause::Never(Measure::Terms), reason: reason.into() }
            }),
        });
        if let Some(setback) = setback {
            self.set_back(tracked, setback, now);
        }
        tracked.progress.refusals = Some((count, cause));
    }
}
