//! The daemon's dealings with an engine that is a system of its own.

use std::collections::BTreeSet;
use std::sync::Arc;

use slotwise_controller::{Attempt, Owner};
use slotwise_core::UnitSet;
use slotwise_engines::external::{
    ClusterSnapshot, EngineCommand, ExternalJob, Link, News, NodeReport, Part,
};
use slotwise_formats::engine::Engine;

use super::adoption::{self, Outdated, Present};
use super::backlog::Errand;
use super::{BATCH_MAX, Daemon};
use crate::error::Cause;
use crate::inventory::levels_in;
use crate::store::Change;
use crate::trouble::Trouble;

impl Daemon {
    pub(super) fn engine(&self) -> Option<&Engine> {
        self.active.generation.config.engine.as_ref()
    }

    pub(super) fn on_linked(&mut self, link: Link) {
        self.executors.link_engine(link);
        self.enter_mode();
        if matches!(self.engine(), Some(Engine::Slurm(_))) {
            self.controller.await_starts();
        }
        self.shared.status().troubles.set(Trouble::Engine, self.silence());
        self.shared.advance();
        self.write();
    }

    /// Every start passes through this trouble, so it is not worth a line in the log.
    fn silence(&self) -> Option<String> {
        self.engine().map(|engine| format!("{} has not answered yet", engine.name()))
    }

    pub(super) fn on_news(&mut self, news: News) {
        match news {
            News::Snapshot(snapshot) => self.outside.keep_snapshot(snapshot),
            News::Started(run, start, walltime) => {
                if self.controller.on_started(run, start, walltime, self.shared.now()) {
                    self.pace.request();
                }
            }
            News::Delayed(run, why) => self.controller.on_delay(run, why),
            News::Hindered(hindrances) => self.on_hindrances(hindrances),
            News::RefusedGates(problem) => drop(self.shared.set_trouble(Trouble::Gate, problem)),
            News::Exited(exit) => self.on_exit(&exit),
            News::Unstarted(run) => self.on_unstarted(run),
            News::Ordered(report) => self.on_ordered(report),
            News::Standby(leader) => self.stand_by(&leader),
            News::Found(found) => self.outside.set_found(found),
            News::LacksRights(problem) => drop(self.shared.set_trouble(Trouble::Rights, problem)),
            News::Unreachable(cause) => {
                let _outdated = self.outside.take_snapshot();
                self.complain(format!("cannot be used: {cause}"));
            }
        }
    }

    fn on_unstarted(&mut self, run: Attempt) {
        if self.controller.on_unstarted(run, self.shared.now()) {
            // An engine that names a hindrance has logged that, once for all the jobs behind it.
            if self.controller.state().retry_pause(run.job()).is_some() {
                tracing::info!("job {} did not start where it was put", run.job());
            }
            self.pace.hasten();
        }
    }

    fn complain(&mut self, problem: String) {
        let result = match self.mirroring() {
            Some(_) => "its jobs show as they last were",
            None => "the queue is kept, and nothing starts until then",
        };
        self.set_engine_problem(Some(format!("{problem}; {result}")));
    }

    fn set_engine_problem(&mut self, problem: Option<String>) {
        let problem =
            self.engine().zip(problem).map(|(engine, it)| format!("{} {it}", engine.name()));
        let is_current = problem.is_none();
        self.outside.set_current(is_current);
        self.shared.set_trouble(Trouble::Standby, None);
        let was_silent =
            self.shared.status().troubles.get(Trouble::Engine) == self.silence().as_ref();
        if was_silent && is_current {
            self.shared.status().troubles.set(Trouble::Engine, None);
            self.shared.advance();
        }
        if (self.shared.set_trouble(Trouble::Engine, problem) || was_silent) && is_current {
            self.pace.hasten();
        }
    }

    pub(super) fn read_snapshot(&mut self) {
        let Some(snapshot) = self.outside.take_snapshot() else { return };
        let ClusterSnapshot { mut nodes, mut external_jobs, mirror } = snapshot;
        external_jobs.extend(mirror.iter().flat_map(|it| &it.jobs).map(|it| Arc::clone(&it.job)));
        let is_reshaped = match self.follow_nodes(&nodes, &external_jobs) {
            Ok(is_reshaped) => is_reshaped,
            Err(cause) => return self.complain(format!("has nodes that make no cluster: {cause}")),
        };
        if let Some(mirror) = &mirror {
            self.follow_mirror(mirror, &mut nodes);
        }
        self.follow_loads(&nodes, is_reshaped);
        self.set_engine_problem(None);
        if mirror.is_none() {
            self.review_external_jobs(&external_jobs);
        }
    }

    pub(super) fn booked_units(&self) -> UnitSet {
        let bookings = self.controller.state().booked().filter_map(|job| job.state.booking());
        bookings.flat_map(|it| it.units.spans()).copied().collect()
    }

    /// Returns whether the cluster has changed.
    fn follow_nodes(
        &mut self,
        reports: &[NodeReport],
        external_jobs: &[Arc<ExternalJob>],
    ) -> Result<bool, Cause> {
        let booked = self.booked_units();
        let asked = || {
            let state = self.controller.state();
            let ways = state.booked().chain(state.queued()).flat_map(|it| it.alternatives.iter());
            let waiting = external_jobs.iter().map(|it| it.request.as_str());
            levels_in(ways.map(|it| &**it.request.text()).chain(waiting))
        };
        let inventory = self.outside.inventory().following(reports, &booked, asked);
        let is_reshaped = inventory.is_some();
        if let Some(inventory) = inventory {
            let active = self.active.on(&inventory)?;
            for warning in
                active.node_warnings.iter().filter(|it| !self.active.node_warnings.contains(it))
            {
                tracing::warn!("{warning}");
            }
            self.active = Arc::new(active);
            let guard = self.active.generation.config.guard.0;
            self.controller.reshape(Arc::clone(&self.active.cluster), guard);
            self.shared.status().active = Arc::clone(&self.active);
            self.record(Change::Inventoried(inventory.clone()));
            self.outside.set_inventory(inventory);
            self.adoptions.reconsider();
        }
        Ok(is_reshaped)
    }

    fn follow_loads(&mut self, reports: &[NodeReport], is_reshaped: bool) {
        let booked = self.booked_units();
        let has_new_outages = self.outside.update_outages(reports, &self.active.cluster, &booked);
        if is_reshaped || has_new_outages {
            self.set_outages();
            self.pace.request();
            self.shared.advance();
        }
        let statuses = self.outside.node_statuses(reports);
        self.shared.status().nodes = Some(Arc::new(statuses));
    }

    pub(super) fn review_external_jobs(&mut self, external_jobs: &[Arc<ExternalJob>]) {
        self.group_lookup.set_waiting(&self.shared, Vec::new());
        let present: Present<'_> = external_jobs.iter().map(|it| (&*it.key, it)).collect();
        if let Err(problem) = self.follow_filters(&present) {
            tracing::warn!("the pods are looked at again within a minute: {problem}");
            return;
        }
        for Outdated { id, live, is_changed } in
            self.adoptions.take_outdated(&present, self.controller.state())
        {
            let what = if is_changed { "changed, and adopted anew" } else { "withdrawn" };
            let why = format!("was {what} in {}", self.engine().map_or("its engine", Engine::name));
            self.controller.withdraw(live, &why, self.shared.now());
            self.record(Change::Disowned(id));
            self.pace.hasten();
        }
        self.write();
        if !self.unwritten.is_empty() {
            return;
        }
        self.adoptions.expire_refusals(&present);
        self.adopt_new(external_jobs, &BTreeSet::new());
    }

    pub(super) fn adopt_looked_up(&mut self) {
        if let Some((external_jobs, owners)) = self.group_lookup.take_done() {
            self.adopt_new(&external_jobs, &owners);
        }
    }

    /// The owners that were just `looked_up` count as known, however long that took.
    fn adopt_new(&mut self, external_jobs: &[Arc<ExternalJob>], looked_up: &BTreeSet<Owner>) {
        let (has_admit, groups) = (self.active.has_admit(), &self.shared.groups);
        let new = external_jobs.iter().filter(|it| self.adoptions.is_new(&it.key));
        let (ready, waiting): (Vec<_>, Vec<_>) = new.partition(|it| {
            !has_admit || looked_up.contains(&it.owner) || groups.are_fresh(it.owner)
        });
        self.group_lookup.set_waiting(&self.shared, waiting.into_iter().cloned().collect());
        let (gangs, others): (Vec<_>, Vec<_>) =
            ready.into_iter().partition(|it| matches!(it.part, Part::Gang(..)));
        for batch in gangs.chunks(BATCH_MAX).chain(others.chunks(BATCH_MAX)) {
            self.adopt(batch);
        }
    }

    fn adopt(&mut self, external_jobs: &[&Arc<ExternalJob>]) {
        let mut commands = Vec::new();
        for &external_job in external_jobs {
            let earlier = adoption::job_of(&self.store, external_job, &external_job.key);
            match (earlier, adoption::intake(&self.store, external_job, self.shared.now())) {
                // Its job has ended, or it would be live.
                (Ok(Some(_)), _) => commands.push(EngineCommand::Dismiss(external_job.key.clone())),
                (Ok(None), Ok(Some(intake))) => {
                    let reply = self.adoptions.await_admission(external_job);
                    self.admissions.push(Errand::submit(Box::new(intake), reply));
                }
                (Err(problem), _) | (_, Err(problem)) => tracing::error!("{problem}"),
                (_, Ok(None)) => {}
            }
        }
        self.executors.tell_engine(commands);
        self.admit();
    }

    /// Works on the submissions and retries, and tells the engine which of its jobs were refused.
    pub(super) fn admit(&mut self) {
        self.work_on(|daemon| &mut daemon.admissions);
        self.take_up_found();
        let refusals = self.adoptions.take_refusals();
        if !refusals.is_empty() {
            self.executors.tell_engine(refusals);
        }
    }

    /// Tells each waiting pod what the last forecast says of it. For Slurm that would be a command
    /// for each job, and its users have `squeue` to show that a job is in its gate.
    pub(super) fn explain_to_external_jobs(&self) {
        if !matches!(self.engine(), Some(Engine::Kubernetes(_))) || !self.outside.is_current() {
            return;
        }
        let forecast = Arc::clone(&self.shared.forecast.borrow());
        self.executors.tell_engine(self.adoptions.explanations(self.controller.state(), &forecast));
    }
}
