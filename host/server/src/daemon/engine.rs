//! The daemon's dealings with an engine that is a system of its own.

use std::sync::Arc;

use slotwise_core::{Event, JobId, Outage, Outcome, UnitSet, types};
use slotwise_engines::external::{self, Amounts, Link, News, NodeReport, Order, Run, Survey, Work};
use slotwise_engines::{Attempt, Exit};
use slotwise_formats::engine::Engine;

use super::Daemon;
use super::errands::{Errands, attempt};
use crate::inventory::Inventory;
use crate::problem::{Problem, Result};
use crate::shared::NodeStanding;
use crate::store::Change;
use crate::wire::Submission;

/// The types with which two jobs share a unit, as no engine lets them.
const SHARING: [&str; 5] =
    [types::CONTAINER, types::INNER, types::PLACEHOLDER, types::ALLOW, types::TIMESHARING];

#[derive(Default)]
pub(super) struct Outside {
    pub(super) link: Option<Link>,
    pub(super) inventory: Inventory,
    /// The nodes that are down, and what others hold.
    pub(super) outages: Vec<Outage>,
    /// Whether the last word from the engine was a survey that could be used.
    pub(super) is_current: bool,
    /// Of the surveys of one turn, only the last is looked at.
    unread: Option<Survey>,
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
        (self.outside.link, self.is_behind) = (Some(link), true);
        self.set_engine_problem(Some("has not answered yet".into()));
        self.write();
    }

    pub(super) fn on_news(&mut self, news: News) {
        match news {
            News::Surveyed(survey) => self.outside.unread = Some(survey),
            News::Exited(exit) => self.on_exit(exit),
            News::Unstarted(run) => self.on_unstarted(run),
            News::Unreachable(cause) => {
                self.outside.unread = None;
                self.complain(format!("cannot be used: {cause}"));
            }
        }
    }

    fn on_unstarted(&mut self, run: Attempt) {
        let id = run.job();
        if self.running(id).is_none_or(|job| attempt(job) != run) {
            return;
        }
        if self.known[&id].is_stopping {
            return self.on_exit(Exit::new(run, Outcome::Cancelled, None, None));
        }
        tracing::info!("job {id} did not start where it was put, and waits again");
        self.apply(Event::Unstart(id));
        self.absorb_effects_now();
        self.pace.hasten();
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

    pub(super) fn read_survey(&mut self) {
        let Some(Survey { nodes, applicants }) = self.outside.unread.take() else { return };
        match self.follow_nodes(&nodes) {
            Ok(()) => {
                self.set_engine_problem(None);
                self.review_applicants(&applicants);
            }
            Err(cause) => self.complain(format!("has nodes that make no cluster: {cause}")),
        }
    }

    fn follow_nodes(&mut self, reports: &[NodeReport]) -> std::result::Result<(), String> {
        let bookings = self.scheduler.state().booked().filter_map(|job| job.state.booking());
        let booked: UnitSet = bookings.flat_map(|it| it.units.spans()).copied().collect();
        let inventory = self.outside.inventory.following(reports, &booked);
        let is_reshaped = inventory != self.outside.inventory;
        if is_reshaped {
            self.active = Arc::new(self.active.on(inventory.groups())?);
            self.apply(Event::Reshape(
                Arc::clone(&self.active.cluster),
                self.active.generation.config.guard.0,
            ));
            self.shared.status().active = Arc::clone(&self.active);
            self.unwritten.push(Change::Inventoried(inventory.clone()));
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
            (report.node.name.clone(), NodeStanding { down: down.map(String::from), foreign })
        });
        self.shared.status().nodes = Some(Arc::new(standings.collect()));
        Ok(())
    }

    pub(super) fn instruct_engine(&mut self, Errands { launches, evictions, stops }: Errands) {
        let runs = launches.into_iter().filter_map(|job| self.run_of(job)).map(Order::Run);
        let mut orders = Vec::from_iter(runs);
        orders.extend(evictions.into_iter().map(|(run, until)| Order::Evict(run, until)));
        orders.extend(stops.into_iter().map(Order::Stop));
        orders.extend(std::mem::take(&mut self.is_behind).then_some(Order::CaughtUp));
        self.tell_engine(orders);
    }

    pub(super) fn tell_engine(&self, orders: Vec<Order>) {
        if let Some(link) = &self.outside.link {
            link.send(orders);
        }
    }

    fn run_of(&mut self, id: JobId) -> Option<Run> {
        let spec = &self.known.get(&id)?.submission.spec;
        let work = match (spec.adopted.clone(), spec.name.clone()) {
            (Some(adopted), _) => Work::Adopted(adopted.key),
            (None, name) if name.is_empty() => {
                Work::Own(format!("slotwise-{id}"), Arc::new(self.launch(id)?))
            }
            (None, name) => Work::Own(name, Arc::new(self.launch(id)?)),
        };
        let (job, cluster) =
            (self.running(id).filter(|job| !job.is_placeholder())?, &self.active.cluster);
        let booking = job.state.booking()?;
        let nodes = cluster.nodes_of(&booking.units).into_iter().map(|node| {
            let counts = cluster.counts(&booking.units.within(cluster.node_units(node)).collect());
            let amounts = counts.into_iter().map(|(level, count)| (level.into(), count));
            (cluster.node_name(node).into(), amounts.collect())
        });
        let (start, walltime) = (booking.start, booking.walltime);
        Some(Run { attempt: attempt(job), start, walltime, nodes: nodes.collect(), work })
    }

    /// Refuses what the engine could not execute, and puts a request in the form that it can.
    pub(super) fn suit_engine(
        &self,
        spec: &Submission,
        request: slotwise_core::Request,
    ) -> Result<slotwise_core::Request> {
        let Some(engine) = self.engine() else { return Ok(request) };
        let name = engine.name();
        let refuse = |what: &str| Err(Problem::refused(format_args!("on {name}, {what}")));
        match engine {
            _ if let Some(word) = SHARING.iter().find(|&&it| spec.types.contains_key(it)) => {
                refuse(&format!("two jobs cannot share a unit; drop the type `{word}`"))
            }
            _ if spec.adopted.is_some() => Ok(request),
            Engine::Kubernetes(settings) => refuse(&format!(
                "a job is a pod; create one with `schedulerName: {}`",
                settings.scheduler_name
            )),
            _ if spec.elastic.is_some() => refuse("a job cannot be elastic"),
            _ if self.outside.inventory.is_empty() => {
                refuse("no node is known yet; try again once it has answered")
            }
            Engine::Slurm(_) => {
                external::fit_request(&request, &self.active.cluster).map_err(Problem::refused)
            }
        }
    }
}
