//! The driver of `place`, in which slotwise chooses when and where each job runs.

use std::collections::{BTreeSet, HashMap};
use std::ops::ControlFlow;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use slotwise_core::Time;
use slotwise_formats::engine::Slurm;

use super::adopted::Stamp;
use super::backoff::Backoff;
use super::error::Error;
use super::listing::{JobRecord, Listing, Reader, id_of};
use super::progress::Progress;
use super::sight::{Sight, Tagged, prefix, tag};
use super::steps::{Fate, Steps, excuse};
use super::{accounting, amend, commands, comments, snapshot};
use crate::Attempt;
use crate::external::run_table::{Hear, RunTable};
use crate::external::{ClusterSnapshot, EngineCommand, Hindrances, News, Work, pause_after};
use crate::local::EnvSource;

/// How soon Slurm is looked at again after it was given something to do, if its controller has rested.
const GLANCE: Duration = Duration::from_millis(250);
/// Accounting is asked no more often than this about the same runs.
const ACCOUNTING_REST: Duration = Duration::from_secs(5);
/// Each is a request to the controller, so a round lets no more jobs than this into reservations.
const RELEASES_MAX: usize = 50;

type Batches = Receiver<Vec<EngineCommand>>;

struct Driver {
    steps: Steps,
    run_table: RunTable<Progress>,
    /// What the daemon was last told.
    hindrances: Hindrances,
    gate_problem: Option<String>,
    accounting_asked: Option<Instant>,
}

pub fn drive(settings: Slurm, origin: Time, envs: EnvSource, batches: &Batches, hear: Hear) {
    let (prefix, backoff) = (prefix(origin), Backoff::default());
    let mut driver = Driver {
        steps: Steps { settings, prefix, envs, backoff, news: Vec::new() },
        run_table: RunTable::new(hear),
        hindrances: Hindrances::default(),
        gate_problem: None,
        accounting_asked: None,
    };
    while !driver.run_table.is_caught_up {
        let Ok(batch) = batches.recv() else { return };
        driver.run_table.take(batch);
    }
    let (mut reader, mut failures) = (Reader::default(), 0);
    loop {
        let looked = reader.look().map(drop);
        let flow = match looked.and_then(|()| driver.reconcile(reader.listing())) {
            Ok(sight) => {
                failures = 0;
                driver.wait(batches, Some(&sight), reader.rest())
            }
            Err(cause) => {
                driver.run_table.report_unreachable(&cause);
                failures += 1;
                driver.wait(batches, None, pause_after(failures - 1).max(reader.rest()))
            }
        };
        if flow.is_break() {
            return;
        }
    }
}

impl Driver {
    /// Takes commands until the next look is due, which is not before `rest`. New runs go to Slurm
    /// meanwhile, if the last look has left a `sight`. It breaks once the daemon has gone.
    fn wait(
        &mut self,
        batches: &Batches,
        mut sight: Option<&Sight<'_>>,
        rest: Duration,
    ) -> ControlFlow<()> {
        let (began, now) = (Instant::now(), crate::now());
        let is_urgent =
            sight.is_none() || self.run_table.runs.values().any(|it| it.is_unsettled(now));
        let poll = Duration::from_secs(self.steps.settings.poll.0.max(1).into());
        let mut due = began + if is_urgent { GLANCE } else { poll };
        loop {
            let left = due.max(began + rest).saturating_duration_since(Instant::now());
            match batches.recv_timeout(left) {
                Err(RecvTimeoutError::Disconnected) => return ControlFlow::Break(()),
                Err(RecvTimeoutError::Timeout) => return ControlFlow::Continue(()),
                Ok(batch) => self.run_table.take(batch),
            }
            for batch in batches.try_iter() {
                self.run_table.take(batch);
            }
            // If the controller has gone, the next look says so.
            sight = sight.filter(|sight| self.hand_over(sight).is_ok());
            due = due.min(Instant::now() + GLANCE);
            if left.is_zero() {
                return ControlFlow::Continue(());
            }
        }
    }

    /// Gives Slurm the runs that were decided on after the last look, and so cannot be in it.
    fn hand_over(&mut self, sight: &Sight<'_>) -> Result<(), Error> {
        let mut ended = Vec::new();
        for (attempt, tracked) in &mut self.run_table.runs {
            let is_at_hand = match &tracked.run.work {
                _ if tracked.progress.is_seen || !tracked.run.is_awaited => false,
                Work::Adopted(key) => sight.gates.jobs.contains_key(key),
                Work::Own(..) => true,
            };
            if is_at_hand && let Fate::Over(news) = self.steps.take(tracked, None, sight)? {
                ended.push((*attempt, news));
            }
        }
        if !ended.is_empty() || !self.steps.news.is_empty() {
            for news in self.conclude(ended, sight) {
                self.run_table.tell(news);
            }
        }
        Ok(())
    }

    fn reconcile<'a>(&mut self, listing: &'a Listing) -> Result<Sight<'a>, Error> {
        let (now, settings) = (crate::now(), &self.steps.settings);
        if !listing.nodes.iter().any(|node| node.partitions.contains(&settings.partition)) {
            return Err(Error::EmptyPartition(settings.partition.clone()));
        }
        let sight = Sight::of(listing, settings, now)?;
        if self.gate_problem != sight.gate_problem {
            self.gate_problem.clone_from(&sight.gate_problem);
            self.run_table.tell(News::RefusedGates(sight.gate_problem.clone()));
        }
        let mut tagged = Tagged::of(listing, settings, &self.steps.prefix);
        let (mut ended, mut forgotten, mut holders) = (Vec::new(), BTreeSet::new(), HashMap::new());
        for (attempt, tracked) in &mut self.run_table.runs {
            let job = tagged.claim(&tracked.run, &tag(&self.steps.prefix, &tracked.run));
            holders.extend(job.map(|job| (job.job_id, *attempt)));
            match self.steps.take(tracked, job, &sight)? {
                Fate::GoesOn => {}
                Fate::Over(news) => ended.push((*attempt, news)),
                Fate::Forgotten => drop(forgotten.insert(*attempt)),
            }
        }
        for job in tagged.into_strays() {
            settle_stray(job).or_else(|cause| excuse(cause).map(drop))?;
        }
        self.tend(&sight)?;
        ended.extend(self.ask_accounting(&forgotten, listing, now));
        let news = self.conclude(ended, &sight);
        let runs = (&self.run_table.runs, &holders);
        let nodes = snapshot::nodes(listing, (&self.steps.settings, &sight.gates.rules), runs, now);
        let external_jobs = sight.gates.external_jobs.clone();
        self.run_table.report(ClusterSnapshot { nodes, external_jobs, mirror: None }, news);
        Ok(sight)
    }

    fn ask_accounting(
        &mut self,
        forgotten: &BTreeSet<Attempt>,
        listing: &Listing,
        now: Time,
    ) -> Vec<(Attempt, News)> {
        let runs = self.run_table.runs.values_mut();
        let mut runs = Vec::from_iter(runs.filter(|it| forgotten.contains(&it.run.attempt)));
        let is_rested = self.accounting_asked.is_none_or(|at| at.elapsed() > ACCOUNTING_REST);
        let has_new = runs.iter().any(|tracked| tracked.progress.in_doubt_since.is_none());
        if runs.is_empty() || !(is_rested || has_new) {
            return Vec::new();
        }
        let (endings, mut ended) =
            (accounting::endings(&mut runs, &listing.config, now), Vec::new());
        self.accounting_asked = Some(Instant::now());
        for (tracked, ending) in runs.into_iter().zip(endings) {
            self.steps.tell_of_start(tracked);
            self.steps.end_trial(tracked, false);
            ended.extend(ending.map(|news| (tracked.run.attempt, news)));
        }
        ended
    }

    /// Drops the runs that are over, and returns all that the daemon is to hear. It hears of the
    /// hindrances first, so that a job which is taken back is not planned again at once.
    fn conclude(&mut self, ended: Vec<(Attempt, News)>, sight: &Sight<'_>) -> Vec<News> {
        let (hindrances, mut all) =
            (self.steps.backoff.hindrances(&sight.gates.jobs, crate::now()), Vec::new());
        if hindrances != self.hindrances {
            self.hindrances = hindrances.clone();
            all.push(News::Hindered(hindrances));
        }
        all.append(&mut self.steps.news);
        for (attempt, news) in ended {
            self.run_table.runs.remove(&attempt);
            all.push(news);
        }
        all
    }

    /// Cancels the jobs in the gates that the daemon is done with, leaves those of reservations to
    /// Slurm, and tells others why they stay.
    fn tend(&mut self, sight: &Sight<'_>) -> Result<(), Error> {
        let (RunTable { dismissed, explanations, runs, .. }, gates) =
            (&mut self.run_table, &sight.gates);
        for key in dismissed.drain().filter(|key| gates.jobs.contains_key(key)) {
            commands::cancel(id_of(&key), &[]).or_else(|cause| excuse(cause).map(drop))?;
        }
        for (job, partitions) in gates.reserved.iter().take(RELEASES_MAX) {
            let fields = [("Partition", partitions.as_str()), ("AdminComment", "")];
            amend::as_root(&comments::id_of_record(job), job, &fields)
                .or_else(|cause| excuse(cause).map(drop))?;
        }
        let placed = runs.values().filter_map(|tracked| match &tracked.run.work {
            Work::Adopted(key) => gates.jobs.get(key).map(|job| job.job_id),
            Work::Own(..) => None,
        });
        let said = (std::mem::take(explanations), &self.steps.backoff);
        comments::write(gates, said, (&placed.collect(), &self.steps.prefix))
    }
}

/// A job with this daemon's tag, of which the daemon has no run. Either a controller has gone back
/// to an older state, and it must not run again; or it was requeued, and belongs in its gate.
fn settle_stray(job: &JobRecord) -> Result<(), Error> {
    let key = job.key(None);
    match Stamp::of(job).filter(|stamp| stamp.key != key) {
        _ if job.outcome().is_some() || job.is_completing() => Ok(()),
        Some(stamp) if job.is_pending() => stamp.recall(job, ""),
        Some(_) => Ok(()),
        None => commands::cancel(id_of(&key), &[]),
    }
}
