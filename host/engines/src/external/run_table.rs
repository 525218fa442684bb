//! What an engine has been asked for, and what it has told the daemon.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use slotwise_core::{Outcome, Time};

use super::{Amounts, ClusterSnapshot, EngineCommand, News, Run, UNLIMITED};
use crate::Attempt;

/// A run that has not started this long after it was decided on is taken back, and planned afresh.
pub(super) const START_PATIENCE: Time = 30;

/// An unchanged snapshot is repeated this often, so that refused external jobs get another hearing.
const REPEAT: Duration = Duration::from_secs(30);

pub(super) type Hear = Box<dyn Fn(News) + Send>;

/// A run, with an engine's own record `P` of how far it has come.
pub(super) struct TrackedRun<P> {
    pub(super) run: Run,
    /// When it is to be stopped, and how it then ends.
    pub(super) stop: Option<(Time, Outcome)>,
    pub(super) progress: P,
}

impl<P> TrackedRun<P> {
    pub(super) fn is_late(&self, now: Time) -> bool {
        now > self.run.start + START_PATIENCE
    }

    pub(super) fn is_cancelled(&self) -> bool {
        matches!(self.stop, Some((_, Outcome::Cancelled)))
    }

    pub(super) fn must_stop(&self, now: Time) -> bool {
        self.stop.is_some_and(|(at, _)| at <= now)
    }

    pub(super) fn enforce_walltime(&mut self, started: Time, now: Time) {
        if self.run.walltime < UNLIMITED && started + Time::from(self.run.walltime) < now {
            self.stop = Some((now, self.stop.map_or(Outcome::TimedOut, |(_, outcome)| outcome)));
        }
    }

    pub(super) fn booked_on(&self, node: &str) -> Option<&Amounts> {
        self.run.nodes.iter().find(|(name, _)| name == node).map(|(_, amounts)| amounts)
    }

    /// Its end. A run that was told to stop ends as it was told, whatever the engine calls that.
    pub(super) fn exit(&self, outcome: Outcome, code: Option<i32>, why: Option<String>) -> News {
        let (outcome, why) = self.stop.map_or((outcome, why), |(_, outcome)| (outcome, None));
        News::Exited(crate::exit_now(self.run.attempt, outcome, code, why))
    }

    pub(super) fn unstarted(&self) -> News {
        News::Unstarted(self.run.attempt)
    }
}

pub(super) struct RunTable<P> {
    pub(super) runs: BTreeMap<Attempt, TrackedRun<P>>,
    /// Until it is, a run that it does not know of may still be wanted.
    pub(super) is_caught_up: bool,
    pub(super) dismissed: HashSet<String>,
    pub(super) explanations: HashMap<String, String>,
    told: Option<(ClusterSnapshot, Instant)>,
    hear: Hear,
}

impl<P: Default> RunTable<P> {
    pub(super) fn new(hear: Hear) -> Self {
        let (runs, dismissed, explanations) = Default::default();
        Self { runs, is_caught_up: false, dismissed, explanations, told: None, hear }
    }

    pub(super) fn take(&mut self, commands: Vec<EngineCommand>) {
        for command in commands {
            match command {
                EngineCommand::Run(run) => {
                    let tracked = TrackedRun { run, stop: None, progress: P::default() };
                    self.runs.entry(tracked.run.attempt).or_insert(tracked);
                }
                EngineCommand::CaughtUp => self.is_caught_up = true,
                EngineCommand::Stop(attempt) => {
                    let stop = Some((Time::MIN, Outcome::Cancelled));
                    self.runs.entry(attempt).and_modify(|tracked| tracked.stop = stop);
                }
                EngineCommand::Evict(attempt, until) => {
                    if let Some(tracked) = self.runs.get_mut(&attempt) {
                        let (at, _) = tracked.stop.get_or_insert((until, Outcome::Preempted));
                        *at = until.min(*at);
                    }
                }
                EngineCommand::MirrorSince(_) | EngineCommand::Rank(_) => {}
                EngineCommand::Dismiss(key) => drop(self.dismissed.insert(key)),
                EngineCommand::Explain(key, text) => drop(self.explanations.insert(key, text)),
            }
        }
    }

    /// The snapshot goes first, so that what an ending frees is not planned on stale facts.
    pub(super) fn report(&mut self, snapshot: ClusterSnapshot, endings: Vec<News>) {
        let is_known =
            |(last, at): &(ClusterSnapshot, Instant)| *last == snapshot && at.elapsed() < REPEAT;
        if !endings.is_empty() || !self.told.as_ref().is_some_and(is_known) {
            self.told = Some((snapshot.clone(), Instant::now()));
            (self.hear)(News::Snapshot(snapshot));
        }
        for ending in endings {
            (self.hear)(ending);
        }
    }

    /// For news that needs no snapshot before it.
    pub(super) fn tell(&self, news: News) {
        (self.hear)(news);
    }

    pub(super) fn report_unreachable(&mut self, cause: &dyn std::error::Error) {
        self.report_break(News::Unreachable(cause.to_string()));
    }

    /// For news that only the next snapshot ends.
    pub(super) fn report_break(&mut self, news: News) {
        self.told = None;
        (self.hear)(news);
    }
}
