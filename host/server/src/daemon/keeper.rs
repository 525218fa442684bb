//! The daemon's dealings with the keeper, which runs its jobs.

use std::collections::BTreeMap;

use slotwise_core::{Event, Job, JobId, JobState, Mark};
use slotwise_engines::local::keeper::{Link, Order};
use slotwise_engines::local::{Attempt, Checkpoint, DEFAULT_GRACE, Exit, Launch};
use slotwise_formats::tasks::{task_env, task_words};

use super::Daemon;
use crate::store::Change;

#[derive(Default)]
pub(super) struct Keeper {
    link: Option<Link>,
    /// Whether it has yet to be told of the jobs that ran before this connection.
    is_behind: bool,
    /// The exits that it may forget once the pending changes are written.
    heard: Vec<Attempt>,
    /// The environment of the last submission that was launched; the next task is likely of it too.
    env: Option<(JobId, BTreeMap<String, String>)>,
}

impl Keeper {
    pub(super) fn is_connected(&self) -> bool {
        self.link.is_some()
    }
}

impl Daemon {
    pub(super) fn on_connected(&mut self, link: Link) {
        (self.keeper.link, self.keeper.is_behind) = (Some(link), true);
        // It must have caught up before it hears of anything new, or it would take that for lost.
        self.write();
    }

    pub(super) fn on_exit(&mut self, exit: Exit) {
        self.keeper.heard.push(exit.attempt);
        let id = exit.attempt.job();
        // An exit is repeated until it is forgotten, so this one may be of an earlier attempt.
        if self.running(id).is_none_or(|job| attempt(job) != exit.attempt) {
            return;
        }
        let runs_again = self.running(id).is_some_and(|job| job.mark == Some(Mark::RunAgain));
        exit.peak_mib.into_iter().for_each(|peak_mib| self.apply(Event::Peak(id, peak_mib)));
        self.apply(Event::End(id, exit.ending(), exit.at));
        let was_stopping =
            self.known.get_mut(&id).is_some_and(|known| std::mem::take(&mut known.is_stopping));
        // If it failed just as it was being cancelled, it must not run again.
        if was_stopping
            && !runs_again
            && self.scheduler.state().job(id).is_some_and(|job| job.state == JobState::Waiting)
        {
            self.apply(Event::Cancel(id));
        }
        self.absorb_effects(exit.at, exit.problem);
        self.pace.hasten();
    }

    /// Must be called only when everything in memory is on disk, `written` being the latest of it.
    pub(super) fn instruct_keeper(&mut self, written: &[Change]) {
        let (mut launches, mut evictions, mut stops) = (Vec::new(), Vec::new(), Vec::new());
        if self.keeper.is_behind {
            launches.extend(self.scheduler.state().booked().map(|job| job.id));
            evictions.clone_from(&launches);
            stops.extend(launches.iter().filter(|job| self.known[job].is_stopping));
        } else {
            for change in written {
                match *change {
                    Change::Started { job, .. } | Change::Shrunk { job, .. } => launches.push(job),
                    Change::Evicting { job, .. } => evictions.push(job),
                    Change::Stopping(job) => stops.push(job),
                    _ => {}
                }
            }
        }
        let mut orders: Vec<Order> = launches
            .into_iter()
            .filter_map(|job| self.launch(job))
            .map(Box::new)
            .map(Order::Launch)
            .collect();
        orders.extend(evictions.into_iter().filter_map(|job| {
            Some(Order::Evict(
                attempt(self.running(job)?),
                self.scheduler.state().eviction(job)?.until,
            ))
        }));
        orders.extend(
            stops.into_iter().filter_map(|job| self.running(job)).map(attempt).map(Order::Stop),
        );
        orders.extend(std::mem::take(&mut self.keeper.is_behind).then_some(Order::CaughtUp));
        orders.extend(self.keeper.heard.drain(..).map(Order::Forget));
        self.keeper.link.iter_mut().for_each(|link| link.send(&orders));
    }

    /// A job that is cancelled may be the one that fills the disk. Its exit waits in the keeper.
    pub(super) fn stop_unrecorded(&mut self) {
        let stopping = self.unwritten.iter().filter_map(|change| {
            if let Change::Stopping(job) = change { self.running(*job) } else { None }
        });
        let orders: Vec<Order> = stopping.map(attempt).map(Order::Stop).collect();
        self.keeper.link.iter_mut().for_each(|link| link.send(&orders));
    }

    fn running(&self, job: JobId) -> Option<&Job> {
        self.scheduler.state().job(job).filter(|job| matches!(job.state, JobState::Running(_)))
    }

    fn launch(&mut self, id: JobId) -> Option<Launch> {
        self.running(id).filter(|job| !job.is_placeholder())?;
        let (known, config) = (self.known.get(&id)?, &self.active.generation.config);
        let (submission, whole) = (&known.submission, JobId(*known.submission.whole.start()));
        if self.keeper.env.as_ref().is_none_or(|(last, _)| *last != whole) {
            // The job is down as started, so stopping here lets the next daemon start it properly.
            let env = self.store.env(whole).expect("the state must stay readable");
            self.keeper.env = Some((whole, env));
        }
        let job = self.running(id)?;
        let booking = job.state.booking()?;
        let grant = self.shared.hardware.grant(&self.active.cluster, id, booking);
        let envs = self.keeper.env.iter().map(|(_, env)| env);
        let envs = envs.chain(submission.spec.groups.iter().map(|group| &group.env));
        // A process reports to this daemon, wherever the one who submitted it found that.
        let folder = self.shared.folder.path().to_string_lossy();
        let state = submission.spec.elastic.map(|_| ("SLOTWISE_STATE".into(), folder.into()));
        let env = envs
            .flat_map(BTreeMap::clone)
            .chain(grant.env)
            .chain(task_env(job))
            .chain(state)
            .collect();
        Some(Launch {
            attempt: attempt(job),
            owner: Some(submission.owner)
                .filter(|owner| owner.uid != nix::unistd::geteuid().as_raw()),
            words: task_words(job, &submission.spec.command),
            env,
            inherits_env: false,
            folder: submission.spec.folder.as_deref().unwrap_or("/").into(),
            output: self.shared.folder.log(submission.owner.uid, id),
            cpus: grant.cpus,
            walltime: booking.walltime,
            grace: config.grace.map_or(DEFAULT_GRACE, |grace| grace.0),
            checkpoint: submission.spec.checkpoint.map(|delay| Checkpoint {
                delay: delay.0,
                signal: submission.spec.signal.unwrap_or_default(),
            }),
        })
    }
}

fn attempt(job: &Job) -> Attempt {
    Attempt::new(job.id, job.attempts)
}
