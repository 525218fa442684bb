//! Slurm's order and the policies': showing the one, and in mode `order` asking for the other.

use std::sync::Arc;

use slotwise_core::{Fault, Hook, JobState};
use slotwise_engines::external::{EngineCommand, Mirror, OrderReport, Ranking};
use slotwise_formats::engine::Mode;
use slotwise_formats::plan::FaultEntry;

use crate::daemon::Daemon;
use crate::standings::{Pending, Standings};
use crate::trouble::Trouble;

/// Which forecasts know the jobs that Slurm has.
#[derive(Default)]
pub(crate) struct Currency {
    /// The first version of the state that has them, since Slurm last began to answer.
    since: Option<u64>,
}

impl Daemon {
    /// The jobs here are those of `mirror` already.
    pub(super) fn follow_standings(&mut self, mirror: &Mirror) {
        let pending = self.controller.state().queued().filter_map(|job| {
            let id = self.controller.admitted(job.id)?.spec.adopted.as_ref()?.id();
            let (is_held, standing) = (job.state == JobState::Held, mirror.standings.of(id)?);
            Some(Pending { job: job.id, id, is_held, standing })
        });
        let standings = Arc::new(Standings::new(pending.collect()));
        self.shared.status().standings = standings;
        self.currency.since.get_or_insert(*self.shared.version.borrow() + 1);
    }

    /// Tells the engine the order of the last forecast.
    pub(in crate::daemon) fn rank_for_slurm(&mut self) {
        if !self.outside.is_current() {
            self.currency.since = None;
        }
        let forecast = Arc::clone(&self.shared.forecast.borrow());
        let is_current = self.currency.since.is_some_and(|since| forecast.version >= since);
        if self.mirroring() != Some(Mode::Order) || !is_current {
            return;
        }
        // The fallback's order would cost an update for each job, and another once the fault is over.
        let spoils_all = |it: &&Fault| it.hook == Hook::Order && it.offenders.is_empty();
        let ranking = match forecast.cycle.faults.iter().find(spoils_all).map(FaultEntry::from) {
            // There may have been no engine to tell when the admin asked.
            _ if self.shared.status().order.as_ref().is_some_and(|it| it.stopped) => {
                Ranking::Stopped
            }
            Some(FaultEntry { policy, message, .. }) => {
                Ranking::Unknown(format!("the order policy `{policy}` {message}"))
            }
            None => {
                let jobs = forecast.cycle.rankings.iter().flat_map(|ranking| &ranking.jobs);
                let ids = jobs.filter_map(|&(job, _)| {
                    Some(self.controller.admitted(job)?.spec.adopted.as_ref()?.id().to_owned())
                });
                Ranking::Known { ids: ids.collect(), at: forecast.cycle.now }
            }
        };
        self.executors.tell_engine(vec![EngineCommand::Rank(ranking)]);
    }

    pub(in crate::daemon) fn on_ordered(&self, report: OrderReport) {
        let OrderReport { field, waiting, ordered, updates, exceptions, problem } = report;
        let mut status = self.shared.status();
        let order = status.order.get_or_insert_default();
        (order.waiting, order.ordered, order.updates) = (waiting, ordered, updates);
        (order.field, order.exceptions) = (field.map(String::from), exceptions);
        drop(status);
        let problem = problem.map(|cause| format!("Slurm's priorities are not being set: {cause}"));
        self.shared.set_trouble(Trouble::Order, problem);
    }

    /// In any other mode there is nothing to stop.
    pub(in crate::daemon) fn stop_ordering(&self) {
        if self.mirroring() == Some(Mode::Order) {
            tracing::warn!("an admin has stopped the updates of Slurm's priorities");
            self.shared.status().order.get_or_insert_default().stopped = true;
            self.executors.tell_engine(vec![EngineCommand::Rank(Ranking::Stopped)]);
        }
    }
}
