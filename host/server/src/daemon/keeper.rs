//! The daemon's dealings with the keeper, which runs its jobs.

use std::collections::BTreeMap;

use slotwise_core::JobId;
use slotwise_engines::Attempt;
use slotwise_engines::local::keeper::{Link, Order};
use slotwise_engines::local::{Checkpoint, DEFAULT_GRACE, Grant, Launch};
use slotwise_formats::opencue::frame_env;
use slotwise_formats::tasks::{task_env, task_words};

use super::Daemon;
use super::errands::{Errands, attempt};
use crate::store::Change;

#[derive(Default)]
pub(super) struct Keeper {
    pub(super) link: Option<Link>,
    /// The exits that it may forget once the pending changes are written.
    pub(super) heard: Vec<Attempt>,
    /// The environment of the last submission that was launched; the next task is likely of it too.
    env: Option<(JobId, BTreeMap<String, String>)>,
}

impl Daemon {
    pub(super) fn on_connected(&mut self, link: Link) {
        (self.keeper.link, self.is_behind) = (Some(link), true);
        // It must have caught up before it hears of anything new, or it would take that for lost.
        self.write();
    }

    pub(super) fn instruct_keeper(&mut self, Errands { launches, evictions, stops }: Errands) {
        let launches = launches.into_iter().filter_map(|job| self.launch(job));
        let mut orders = Vec::from_iter(launches.map(Box::new).map(Order::Launch));
        orders.extend(evictions.into_iter().map(|(run, until)| Order::Evict(run, until)));
        orders.extend(stops.into_iter().map(Order::Stop));
        orders.extend(std::mem::take(&mut self.is_behind).then_some(Order::CaughtUp));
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

    pub(super) fn launch(&mut self, id: JobId) -> Option<Launch> {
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
        let grant = match config.engine {
            Some(_) => Grant::unbound(&self.active.cluster, id, booking),
            None => self.shared.hardware.grant(&self.active.cluster, id, booking),
        };
        let envs = self.keeper.env.iter().map(|(_, env)| env);
        let envs = envs.chain(submission.spec.groups.iter().map(|group| &group.env));
        // A process reports to this daemon, wherever the one who submitted it found that.
        let folder = self.shared.folder.path().to_string_lossy();
        let state = submission.spec.elastic.map(|_| ("SLOTWISE_STATE".into(), folder.into()));
        let output = self.shared.folder.log(submission.owner.uid, id);
        let layer = submission.spec.groups.first();
        let of_frame = frame_env(job, layer, &self.active.cluster, &grant.env, &output);
        let env = envs
            .flat_map(BTreeMap::clone)
            .chain(grant.env)
            .chain(task_env(job))
            .chain(of_frame)
            .chain(state)
            .collect();
        // A restore, or an admin who cleans up, may have removed it since the submission.
        if submission.spec.adopted.is_none() {
            let _the_launch_says_why = self.shared.folder.make_log_folder(submission.owner);
        }
        Some(Launch {
            attempt: attempt(job),
            owner: Some(submission.owner)
                .filter(|owner| owner.uid != nix::unistd::geteuid().as_raw()),
            words: task_words(job, &submission.spec.command),
            env,
            inherits_env: false,
            folder: submission.spec.folder.as_deref().unwrap_or("/").into(),
            output,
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
