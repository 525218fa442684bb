//! The daemon's dealings with an engine that is a system of its own.

use std::sync::Arc;

use slotwise_controller::Attempt;
use slotwise_core::{Outage, UnitSet};
use slotwise_engines::external::{self, Amounts, ClusterSnapshot, Link, News, NodeReport};
use slotwise_formats::engine::Engine;

use super::Daemon;
use crate::inventory::Inventory;
use crate::shared::NodeStatus;
use crate::store::Change;

#[derive(Default)]
pub(super) struct Outside {
    pub(super) inventory: Inventory,
    /// The nodes that are down, and what others hold.
    pub(super) outages: Vec<Outage>,
    /// Whether the last word from the engine was a survey that could be used.
    pub(super) is_current: bool,
    /// Of the surveys of one turn, only the last is looked at.
    unread: Option<ClusterSnapshot>,
}

impl Outside {
    pub(super) fn new(inventory: Inventory) -> Self {
        Self { inventory, ..Self::default() }
    }
}

impl Daemon {
    pub(super) fn engine(&self) -> Option<&Engine> {
        self.active.generation.config.engine.as_ref()
    }

    pub(super) fn on_linked(&mut self, link: Link) {
        self.executors.link_engine(link);
        self.set_engine_problem(Some("has not answered yet".into()));
        self.write();
    }

    pub(super) fn on_news(&mut self, news: News) {
        match news {
            News::Snapshot(snapshot) => self.outside.unread = Some(snapshot),
            News::Exited(exit) => self.on_exit(&exit),
            News::Unstarted(run) => self.on_unstarted(run),
            News::Unreachable(cause) => {
                self.outside.unread = None;
                self.complain(format!("cannot be used: {cause}"));
            }
        }
    }

    fn on_unstarted(&mut self, run: Attempt) {
        if self.controller.on_unstarted(run, self.shared.now()) {
            tracing::info!("job {} did not start where it was put", run.job());
            self.pace.hasten();
        }
    }

    fn complain(&mut self, problem: String) {
        if let Some(problem) = self.set_engine_problem(Some(problem)) {
            tracing::error!("{problem}; the queue is kept, and nothing starts until then");
        }
    }

    /// Returns the whole sentence, if it is a new one.
    fn set_engine_problem(&mut self, problem: Option<String>) -> Option<String> {
        let problem =
            self.engine().zip(problem).map(|(engine, it)| format!("{} {it}", engine.name()));
        self.outside.is_current = problem.is_none();
        let earlier = std::mem::replace(&mut self.shared.status().engine_problem, problem.clone());
        if earlier == problem {
            return None;
        }
        if problem.is_none() {
            tracing::info!("{} answers", self.engine()?.name());
            self.pace.hasten();
        }
        self.shared.advance();
        problem
    }

    pub(super) fn read_snapshot(&mut self) {
        let Some(ClusterSnapshot { nodes, external_jobs }) = self.outside.unread.take() else {
            return;
        };
        match self.follow_nodes(&nodes) {
            Ok(()) => {
                self.set_engine_problem(None);
                self.review_external_jobs(&external_jobs);
            }
            Err(cause) => self.complain(format!("has nodes that make no cluster: {cause}")),
        }
    }

    fn follow_nodes(&mut self, reports: &[NodeReport]) -> std::result::Result<(), String> {
        let bookings = self.controller.state().booked().filter_map(|job| job.state.booking());
        let booked: UnitSet = bookings.flat_map(|it| it.units.spans()).copied().collect();
        let inventory = self.outside.inventory.following(reports, &booked);
        let is_reshaped = inventory != self.outside.inventory;
        if is_reshaped {
            self.active = Arc::new(self.active.on(inventory.groups())?);
            let guard = self.active.generation.config.guard.0;
            self.controller.reshape(Arc::clone(&self.active.cluster), guard);
            self.shared.status().active = Arc::clone(&self.active);
            self.record(Change::Inventoried(inventory.clone()));
            self.outside.inventory = inventory;
            self.adoptions.reconsider();
        }
        let outages = self.outside.inventory.outages(reports, &self.active.cluster, &booked);
        if is_reshaped || outages != self.outside.outages {
            self.outside.outages = outages;
            self.set_outages();
            self.pace.request();
            self.shared.advance();
        }
        let standings = self.outside.inventory.down(reports).flatten().map(|(report, down)| {
            let mut foreign = Amounts::new();
            report.loads.iter().for_each(|load| external::add(&mut foreign, &load.amounts));
            (report.node.name.clone(), NodeStatus { down: down.map(String::from), foreign })
        });
        self.shared.status().nodes = Some(Arc::new(standings.collect()));
        Ok(())
    }
}
