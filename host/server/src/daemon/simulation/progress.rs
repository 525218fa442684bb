//! The invariants of progress: what can run does, and nothing waits in a ring.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::Connection;

use super::checker::Verdict;
use super::menu::{CORES_PER_NODE, Kind, NODES, POISONER, Setup, Wish};
use super::rows::{Row, number};

/// The jobs at one moment.
pub(super) struct Jobs<'a> {
    pub(super) rows: &'a BTreeMap<u64, Row>,
    pub(super) wishes: &'a BTreeMap<u64, (Wish, u64)>,
}

impl<'a> Jobs<'a> {
    fn in_state(&self, state: &'static str) -> impl Iterator<Item = (u64, &'a Row, &'a Wish)> {
        let rows = self.rows.iter().filter(move |(_, row)| row.state == state);
        rows.map(|(job, row)| (*job, row, &self.wishes[job].0))
    }

    /// The live jobs, but for those that wait for their owners, and those of the `jammed` user.
    pub(super) fn describe_the_runnable(&self, jammed: Option<&str>) -> String {
        let held_gangs = BTreeSet::from_iter(self.in_state("held").filter_map(|it| it.1.gang));
        let mut text = String::new();
        for (job, row) in self.rows.iter().filter(|(_, row)| row.is_live() && row.state != "held") {
            let wish = &self.wishes[job].0;
            if jammed != Some(wish.user)
                && wish.after.is_none_or(|on| self.rows[&on].state == "succeeded")
                && row.gang.is_none_or(|gang| !held_gangs.contains(&gang))
                && (wish.kind != Kind::Inner || row.state == "running")
            {
                text += &format!("{job} is {}, {wish:?}; ", row.state);
            }
        }
        text
    }

    /// All of this holds once the cycles of an instant are over, and written.
    pub(super) fn check_progress(&self, database: &Connection, setup: &Setup, now: i64) -> Verdict {
        let nodes_up = NODES - number(database, "SELECT count(*) FROM drained_nodes") as u32;
        self.check_not_idle(database, setup, nodes_up, now)?;
        self.check_gangs()?;
        if nodes_up == NODES { self.check_reservations(now) } else { Ok(()) }
    }

    /// Whichever policy fails, its fallback decides in the same cycle. Poison stops only its owner.
    fn check_not_idle(
        &self,
        database: &Connection,
        setup: &Setup,
        nodes_up: u32,
        now: i64,
    ) -> Verdict {
        if self.in_state("running").chain(self.in_state("reserved")).next().is_some() {
            return Ok(());
        }
        for (job, row, wish) in self.in_state("waiting") {
            let needs_only_units = match wish.kind {
                _ if setup.is_poisoned() && wish.user == POISONER => false,
                Kind::Plain => wish.after.is_none(),
                Kind::Besteffort | Kind::Container | Kind::Timesharing => true,
                Kind::Gang => row.is_placeholder,
                Kind::Reservation | Kind::Elastic | Kind::Inner => false,
            };
            let fits = wish.nodes.unwrap_or(wish.cores.div_ceil(CORES_PER_NODE)) <= nodes_up;
            let pauses =
                format!("SELECT count(*) FROM paused_queues WHERE name = '{}'", wish.queue);
            let retry_pauses = format!(
                "SELECT count(*) FROM jobs WHERE id = {job} AND {now} - quick_failure_at < (1 << quick_failures) / 4"
            );
            hold!(
                !needs_only_units
                    || !fits
                    || number(database, &pauses) + number(database, &retry_pauses) > 0,
                "job {job} waits on an idle cluster"
            );
        }
        Ok(())
    }

    fn check_gangs(&self) -> Verdict {
        let gangs = |state| {
            let placeholders = self.in_state(state).filter(|(_, row, _)| row.is_placeholder);
            BTreeSet::from_iter(placeholders.filter_map(|(_, row, _)| row.gang))
        };
        let gathering = Vec::from_iter(&gangs("running") & &gangs("waiting"));
        hold!(gathering.len() < 2, "the gangs {gathering:?} each hold units and wait for more");
        Ok(())
    }

    fn check_reservations(&self, now: i64) -> Verdict {
        for (job, row, _) in self.in_state("reserved") {
            let date = row.start.unwrap().max(now);
            let running = self.in_state("running");
            let in_the_way =
                Vec::from_iter(running.filter(|it| !it.1.units.is_disjoint(&row.units)));
            hold!(
                date > now || !in_the_way.is_empty(),
                "job {job} is late, on units that are free"
            );
            for (other, its, wish) in in_the_way {
                let end = its.start.unwrap() + its.walltime.unwrap();
                let is_leaving =
                    its.evicted_until.map_or(date > now, |until| until.min(end) <= date);
                hold!(
                    wish.kind != Kind::Besteffort || is_leaving,
                    "job {other} may stay past the date of job {job}: at {now}, {its:?} and {row:?}"
                );
            }
        }
        Ok(())
    }
}
