//! Deciding, before a cycle plans, which gangs may gather placeholders.
//!
//! A gang that holds some of its placeholders and waits for the rest is *gathering*. Among
//! [rivals](Rivalry) only one gathers at a time, since two could each hold what the other needs.

use super::{Gang, GangReason, Rivalry};
use crate::{JobId, Outcome, Reason, Scheduler, Seconds, State, Time};

impl Gang {
    pub(crate) fn is_gathering(&self) -> bool {
        !self.held.is_empty() && !self.wanted.is_empty()
    }

    /// How many of its placeholders wait.
    pub(crate) fn wanted_count(&self) -> usize {
        self.wanted.len()
    }
}

impl Scheduler {
    pub(crate) fn prepare_gangs(&mut self) {
        if self.state.gangs.is_empty() {
            return;
        }
        // Plans keep rivals apart, but evictions and changes to the cluster can bring two together.
        for gang in self.state.outranked_gangs() {
            for placeholder in self.state.gangs[&gang].held.clone() {
                self.charge_run(placeholder, Outcome::Succeeded, self.state.now);
                self.requeue(placeholder);
            }
        }
        for (id, obstacle) in self.state.gang_obstacles() {
            let state = self.state_mut();
            state.gangs.entry(id).or_default().obstacle = obstacle;
            state.fit_placeholders_to_deadline(id);
        }
    }
}

impl State {
    /// The gangs that are gathering, by id.
    pub(crate) fn gathering_gangs(&self) -> impl Iterator<Item = JobId> {
        self.gangs.iter().filter(|(_, gang)| gang.is_gathering()).map(|(&id, _)| id)
    }

    fn has_lost_placeholders(&self, gang: &Gang) -> bool {
        gang.wanted.iter().any(|job| self.entries[job].job.attempts > 0)
    }

    /// The gathering gangs that must give way to a rival. The one that began first goes on, unless
    /// it has lost placeholders, as it does when the rival's queue takes its guarantee back.
    fn outranked_gangs(&self) -> Vec<JobId> {
        let mut gathering = Vec::from_iter(self.gathering_gangs());
        if gathering.len() < 2 {
            return Vec::new();
        }
        gathering.sort_by_cached_key(|id| {
            let gang = &self.gangs[id];
            let bookings = gang.held.iter().filter_map(|job| self.entries[job].job.state.booking());
            (self.has_lost_placeholders(gang), bookings.map(|booking| booking.start).min())
        });
        let (mut rivalry, mut going_on, mut outranked) = (Rivalry::new(self), vec![], vec![]);
        for gang in gathering {
            if going_on.iter().any(|&other| rivalry.are_rivals(gang, other)) {
                outranked.push(gang);
            } else {
                going_on.push(gang);
            }
        }
        outranked
    }

    /// For each gang with placeholders that wait, why none of those is planned in this cycle.
    fn gang_obstacles(&self) -> Vec<(JobId, Option<Reason>)> {
        let (gathering, mut rivalry) = (Vec::from_iter(self.gathering_gangs()), Rivalry::new(self));
        let mut obstacles = Vec::new();
        for (&id, gang) in self.gangs.iter().filter(|(_, gang)| !gang.wanted.is_empty()) {
            let mut obstacle = None;
            if gang.held.is_empty() {
                obstacle = self.outside_dependency(id, gang);
                // One that has given way once does not try again beside a rival, or it might
                // take and lose the same units without end.
                if obstacle.is_none() && !gathering.is_empty() && self.has_lost_placeholders(gang) {
                    let rival = gathering.iter().find(|&&other| rivalry.are_rivals(id, other));
                    obstacle = rival.map(|&rival| Reason::Gang(GangReason::Behind(rival)));
                }
            }
            obstacles.push((id, obstacle));
        }
        obstacles
    }

    /// A job outside the gang that one of its tasks waits for. That job may need the very units
    /// that the placeholders would hold.
    fn outside_dependency(&self, id: JobId, gang: &Gang) -> Option<Reason> {
        // The whole job's dependencies are the placeholders' too, which can be planned behind them.
        if !self.dependencies.are_open(&self.entries[gang.wanted.first()?]) {
            return None;
        }
        let mut sets =
            Vec::from_iter(gang.tasks.iter().flat_map(|job| self.entries[job].dependency_sets()));
        sets.sort_unstable();
        sets.dedup();
        let mut links = sets.into_iter().flat_map(|&set| self.dependencies.get(set).unmet_links());
        links.find(|link| self.application(link.on) != id).map(|link| link.reason())
    }

    /// A late placeholder is planned for what is left of the timeout. It then fits before whatever
    /// is booked behind the first ones.
    fn fit_placeholders_to_deadline(&mut self, gang: JobId) {
        let left = self.gang_deadline(gang).map(|deadline| deadline - self.now);
        for placeholder in &self.gangs[&gang].wanted {
            let entry = self.entries.get_mut(placeholder).expect("a gang lists only live jobs");
            let whole = entry.job.walltime(0);
            let shortened = left.zip(entry.job.task_walltime());
            entry.first_walltime = shortened.map_or(whole, |(left, task)| {
                (left + Time::from(task)).clamp(1, whole.into()) as Seconds
            });
        }
    }
}
