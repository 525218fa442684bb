//! What clients ask for beside submissions, handed on to the controller.

use slotwise_controller::{Action, Reviews, Selection};
use slotwise_core::{Fact, FactId, JobId, Refusal};
use slotwise_formats::facts::check_node;
use slotwise_formats::text::excerpt;

use super::Daemon;
use crate::problem::{Problem, Result};
use crate::store::{Drain, Ids};
use crate::wire::{Acted, Report, Selected, Shrunk};

impl Daemon {
    pub(super) fn act(&mut self, action: Action, ids: &Ids) -> Result<Acted> {
        self.check_leading()?;
        let now = self.shared.now();
        let (controller, host) = self.controller_and_host();
        let acted = controller.act(action, ids, now, &host)?;
        Ok(self.follow(acted))
    }

    /// The `admit` policy reviews the jobs again.
    pub(super) fn retry(
        &mut self,
        ids: &Ids,
        reviews: &mut Reviews,
        has_time: impl FnMut() -> bool + Send + 'static,
    ) -> Result<Acted> {
        let now = self.shared.now();
        let (controller, host) = self.controller_and_host();
        let acted = controller
            .review_in_slices(reviews, has_time, |it| it.act(Action::Retry, ids, now, &host));
        let acted = acted.inspect_err(|error| self.report_admission(error))?;
        Ok(self.follow(acted))
    }

    pub(super) fn act_on_selection(
        &mut self,
        action: Action,
        selection: &Selection,
    ) -> Result<Selected> {
        self.check_leading()?;
        let now = self.shared.now();
        let (controller, host) = self.controller_and_host();
        let selected = controller.act_on_selection(action, selection, now, &host)?;
        Ok(Selected { jobs: self.follow(selected.acted).jobs, others: selected.others })
    }

    fn follow(&mut self, acted: slotwise_controller::Acted) -> Acted {
        for job in acted.recalled {
            self.track(job);
        }
        Acted { jobs: acted.jobs, amendments: acted.amendments }
    }

    pub(super) fn shrink(&mut self, job: JobId, nodes: &[String]) -> Result<Shrunk> {
        if let Some(name) = self.engine().map(|engine| engine.name()) {
            return Err(Problem::refused(format_args!(
                "on {name}, a job keeps its nodes until it ends"
            )));
        }
        let kept = self.controller.shrink(job, nodes, self.shared.now())?;
        let names = kept.into_iter().map(|node| self.active.cluster.node_name(node).into());
        Ok(Shrunk { nodes: names.collect() })
    }

    pub(super) fn on_report(&mut self, job: JobId, report: Report) -> Result<Acted> {
        match self.controller.report(job, report.into(), self.shared.now()) {
            Ok(()) => Ok(Acted { jobs: 1, amendments: Vec::new() }),
            Err(Refusal::UnknownJob(_)) => {
                Err(Problem::refused(format_args!("process {job} has ended")))
            }
            Err(refusal) => Err(Problem::refused(refusal)),
        }
    }

    pub(super) fn drain(&mut self, node: String, drain: Option<Drain>) -> Result<()> {
        let change = self.drains.set(node, drain, &self.active.cluster, self.shared.now())?;
        self.record(change);
        self.set_outages();
        Ok(())
    }

    pub(super) fn set_fact(&mut self, id: FactId, fact: Fact) -> Result<()> {
        if let Some(node) = &id.node {
            check_node(&self.active.cluster, node).map_err(Problem::not_found)?;
        }
        self.controller.set_fact(id, Some(fact), self.shared.now()).map_err(Problem::refused)
    }

    pub(super) fn unset_fact(&mut self, id: FactId) -> Result<()> {
        let (now, node) = (self.shared.now(), id.node.as_deref());
        if node == Some("") || self.controller.state().facts().get(&id.key, node, now).is_none() {
            let subject =
                node.map_or("the site".into(), |it| format!("node `{}`", excerpt(it, 60)));
            return Err(Problem::not_found(format_args!(
                "{subject} has no fact `{}`; `slotwise fact list` lists them",
                excerpt(&id.key, 60)
            )));
        }
        self.controller.set_fact(id, None, now).map_err(Problem::refused)
    }

    pub(super) fn drain_queue(&mut self, queue: String) -> Result<()> {
        self.active.check_queue(&queue)?;
        self.controller.drain_queue(queue);
        Ok(())
    }
}
