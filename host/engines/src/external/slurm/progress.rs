//! How far a run has come in Slurm.

use slotwise_core::{Outcome, Seconds, Time};

use super::error::Error;
use super::limit::Candidate;
use super::listing::JobRecord;
use super::reasons::{Cause, Setback};
use crate::external::run_table::{self, START_PATIENCE};
use crate::external::{News, UNLIMITED};

/// By default Slurm looks at a job that has changed within four seconds.
const SETTLING: Time = 5;

pub(super) type TrackedRun = run_table::TrackedRun<Progress>;

/// The end of a run if it has come, or why a command failed.
pub(super) type Step = Result<Option<News>, Error>;

#[derive(Default)]
pub(super) struct Progress {
    /// Whether any step has been taken for it.
    pub(super) is_seen: bool,
    /// The job and the time, once this daemon has decided to give it to Slurm.
    pub(super) handed: Option<(Candidate, Time)>,
    /// How often a command for it failed while the controller answered, and why it did last.
    pub(super) refusals: Option<(u32, Error)>,
    pub(super) is_moved: bool,
    /// Why it is to be taken back.
    pub(super) setback: Option<Setback>,
    pub(super) is_recalled: bool,
    pub(super) is_warned: bool,
    pub(super) in_doubt_since: Option<Time>,
    /// When Slurm started it.
    pub(super) start: Option<Time>,
    /// What the daemon was last told of its start and its walltime.
    told: Option<(Time, Seconds)>,
    /// The reason that the daemon was last told of.
    told_reason: String,
    /// Since when Slurm has been saying that its nodes are not free.
    crowded_since: Option<Time>,
}

/// What is known of a run's nodes, beside what Slurm says of the job.
pub(super) struct Surroundings {
    /// When another job was last taken back from one of them.
    pub(super) last_cleared: Option<Time>,
    /// Whether an earlier job is still leaving one of them.
    pub(super) is_completing: bool,
}

impl TrackedRun {
    /// Takes over the start and the time limit of a job that Slurm has started.
    pub(super) fn follow_start(&mut self, job: &JobRecord) {
        self.progress.start = Some(job.start_time);
        // It may have started just as it was being taken back.
        (self.progress.setback, self.progress.is_recalled) = (None, false);
        if job.time_limit != self.minutes() {
            let limit = job.time_limit.map_or(UNLIMITED, |minutes| minutes.saturating_mul(60));
            self.run.walltime = limit.clamp(1, UNLIMITED);
        }
    }

    /// Its walltime as Slurm keeps it.
    pub(super) fn minutes(&self) -> Option<u32> {
        (self.run.walltime < UNLIMITED).then(|| self.run.walltime.div_ceil(60))
    }

    /// What the daemon has not heard yet of its start and its walltime.
    pub(super) fn news_of_start(&mut self) -> Option<News> {
        let known = (self.progress.start?, self.run.walltime);
        let is_new = self.progress.told.replace(known) != Some(known);
        is_new.then_some(News::Started(self.run.attempt, known.0, known.1))
    }

    pub(super) fn has_told_of_start(&self) -> bool {
        self.progress.told.is_some()
    }

    /// Whether Slurm is likely to say something new of it in a moment.
    pub(super) fn is_unsettled(&self, now: Time) -> bool {
        let Progress { start, is_recalled, ref refusals, .. } = self.progress;
        start.is_none() && refusals.is_none() && (is_recalled || now < self.handed_at() + SETTLING)
    }

    fn handed_at(&self) -> Time {
        self.progress.handed.as_ref().map_or(self.run.start, |(_, at)| *at)
    }

    /// A job may keep its reason from the gate until Slurm looks at it again.
    fn is_fresh(&self, reason: &str, now: Time) -> bool {
        let is_from_gate = matches!(
            &self.progress.handed,
            Some((Candidate::Adopted(job), _)) if job.standing.reason == reason
        );
        !is_from_gate || now >= self.handed_at() + SETTLING
    }

    /// Why a job that Slurm has been given is to be taken back, if it is.
    pub(super) fn judge(
        &mut self,
        reason: &str,
        around: &Surroundings,
        now: Time,
    ) -> Option<Setback> {
        let setback = Setback::of(reason);
        let is_crowded = setback.cause == Cause::Nodes && !around.is_completing;
        let since = self.progress.crowded_since.unwrap_or(now);
        self.progress.crowded_since = is_crowded.then_some(since);
        let is_clear = match setback.cause {
            Cause::Unclear => false,
            Cause::Nodes => {
                is_crowded && now >= since.max(around.last_cleared.unwrap_or(since)) + SETTLING
            }
            Cause::Never(_) | Cause::Limit(_) | Cause::Withdrawn => self.is_fresh(reason, now),
        };
        (is_clear || now > self.handed_at() + START_PATIENCE).then_some(setback)
    }

    /// What the daemon has not heard yet of why it has not started.
    pub(super) fn news_of_delay(&mut self, reason: &str, now: Time) -> Option<News> {
        if reason == "None" || reason == self.progress.told_reason || !self.is_fresh(reason, now) {
            return None;
        }
        self.progress.told_reason = reason.into();
        let reason = Setback::of(reason).reason;
        let why = format!("is placed, but Slurm has not started it ({reason})");
        Some(News::Delayed(self.run.attempt, why))
    }

    /// Its end, as Slurm's record has it.
    pub(super) fn ending(&self, job: &JobRecord, outcome: Outcome) -> News {
        dated(self.exit(outcome, job.status(), job.why_ended()), job.end_time)
    }

    /// Its end, as the exit status of its command has it.
    pub(super) fn ending_with(&self, status: i32, at: Time) -> News {
        let outcome = if status == 0 { Outcome::Succeeded } else { Outcome::Failed };
        dated(self.exit(outcome, Some(status), None), at)
    }

    pub(super) fn lost(&self, why: impl Into<String>) -> News {
        self.exit(Outcome::Lost, None, Some(why.into()))
    }

    /// Whether it has been in doubt for longer than `patience`.
    pub(super) fn is_doubted_for(&mut self, patience: Time, now: Time) -> bool {
        *self.progress.in_doubt_since.get_or_insert(now) + patience < now
    }
}

/// Zero is no time.
fn dated(mut news: News, at: Time) -> News {
    if let News::Exited(exit) = &mut news
        && at > 0
    {
        exit.at = at;
    }
    news
}
