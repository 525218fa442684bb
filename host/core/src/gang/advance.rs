//! What becomes of a gang's placeholders: they are replaced, given up, or timed out.

use std::collections::{BTreeMap, VecDeque};

use foldhash::{HashMap, HashSet};

use super::GangReason;
use crate::state::entry::Entry;
use crate::{
    Booking, Ending, JobId, JobState, Outcome, Placement, Reason, Scheduler, State, Time, UnitSet,
    Unplanned,
};

/// A task starts on units of a placeholder.
#[derive(Clone, Debug)]
pub(crate) struct Replacement {
    pub(crate) placeholder: JobId,
    pub(crate) task: Placement,
}

/// What a complete gang's waiting tasks do with its placeholders.
#[derive(Default)]
struct Pairing {
    replacements: Vec<Replacement>,
    releases: Vec<(JobId, GangReason)>,
}

impl Scheduler {
    /// Ends the gangs and placeholders that are out of time or could never be complete, and returns
    /// the waiting jobs among those.
    pub(crate) fn expire_gangs(&mut self) -> Vec<Unplanned> {
        let mut ended = Vec::new();
        for id in Vec::from_iter(self.state.gangs.keys().copied()) {
            let Some((outcome, reason)) = self.state.expiry(id) else { continue };
            let gang = self.state.gangs[&id].clone();
            let tasks = gang.tasks.iter().filter(|_| outcome != Outcome::Succeeded);
            for &job in gang.wanted.iter().chain(tasks) {
                self.end(job, outcome.into(), Some(reason.clone()));
                ended.push(Unplanned { job, reason: reason.clone() });
            }
            for &job in &gang.held {
                self.release(job, outcome, reason.clone());
            }
        }
        ended
    }

    /// Gives up the placeholders that tasks cannot use, and returns which task replaces which other.
    pub(crate) fn pair_gangs(&mut self) -> Vec<Replacement> {
        let mut pairing = Pairing::default();
        for gang in self.state.gangs.values() {
            if gang.wanted.is_empty() && !gang.held.is_empty() {
                self.state.pair(gang, &mut pairing);
            }
        }
        if !self.state.gangs.is_empty() {
            let state = self.state_mut();
            for gang in state.gangs.values_mut() {
                gang.replacing.clear();
            }
            for Replacement { task, .. } in &pairing.replacements {
                let gang = state.application(task.job);
                state.gangs.entry(gang).or_default().replacing.insert(task.job);
            }
        }
        for (placeholder, reason) in pairing.releases {
            if let GangReason::Displaced(task) = reason {
                let (id, state) = (self.state.application(task), self.state_mut());
                state.gangs.entry(id).or_default().displaced.insert(task);
                state.evictions.add_claim(task);
            }
            self.release(placeholder, Outcome::Succeeded, Reason::Gang(reason));
        }
        pairing.replacements
    }

    /// Makes way for a task, which must start at once.
    pub(crate) fn replace(&mut self, Replacement { placeholder, task }: &Replacement) {
        self.release(
            *placeholder,
            Outcome::Succeeded,
            Reason::Gang(GangReason::Replaced(task.job)),
        );
    }

    /// A placeholder that loses its units waits again while its gang does.
    pub(crate) fn settle_placeholder(&mut self, id: JobId, ending: Ending) {
        let (_, wanted) = self.state.placeholders(self.state.application(id));
        match ending.outcome {
            Outcome::Cancelled => self.end(id, ending, None),
            _ if wanted > 0 => self.requeue(id),
            _ => self.end(id, Outcome::Succeeded.into(), Some(Reason::Gang(GangReason::Taken))),
        }
    }

    /// Unless its gang fails, a placeholder succeeds, so that the gang's outcome is that of its tasks.
    fn release(&mut self, placeholder: JobId, outcome: Outcome, reason: Reason) {
        // Nothing runs in it, so it is charged no further than its timeout, however late this is.
        let deadline = self.state.gang_deadline(self.state.application(placeholder));
        self.charge_run(placeholder, outcome, self.state.now.min(deadline.unwrap_or(Time::MAX)));
        self.end(placeholder, outcome.into(), Some(reason));
    }
}

impl State {
    /// The next time at which placeholders are released.
    pub(crate) fn next_gang_deadline(&self) -> Option<Time> {
        self.gangs.keys().filter_map(|&gang| self.gang_deadline(gang)).min()
    }

    /// How a gang's placeholders end now, if they do.
    fn expiry(&self, id: JobId) -> Option<(Outcome, Reason)> {
        let gang = &self.gangs[&id];
        let Some(first) = gang.held.first() else {
            return self.rejection(gang).map(|reason| (Outcome::Cancelled, reason));
        };
        self.gang_deadline(id).filter(|&deadline| deadline <= self.now)?;
        Some(match (gang.wanted.is_empty(), self.job(*first)?.gang_timeout()?.is_hard) {
            (true, _) => (Outcome::Succeeded, Reason::Gang(GangReason::Unused)),
            (false, false) => (Outcome::Succeeded, Reason::Gang(GangReason::TimedOut)),
            (false, true) => (Outcome::Failed, Reason::Gang(GangReason::TimedOut)),
        })
    }

    fn rejection(&self, gang: &super::Gang) -> Option<Reason> {
        let queue = &self.job(*gang.wanted.first()?)?.attributes.queue;
        let mut sizes = HashMap::<_, (&UnitSet, u64)>::default();
        for placeholder in gang.wanted.iter().take_while(|_| self.tree.has_limits) {
            if let Some(Ok(demand)) = self.entries[placeholder].demands.first() {
                sizes.entry(demand.id).or_insert((&demand.idle_match, 0)).1 += 1;
            }
        }
        self.tree.gang_obstacle(queue, &self.cluster, &Vec::from_iter(sizes.into_values()))
    }

    fn pair(&self, gang: &super::Gang, pairing: &mut Pairing) {
        fn group(entry: &Entry) -> Option<&str> {
            entry.job.attributes.member.as_ref().map(|member| &*member.group)
        }
        let mut held = BTreeMap::<_, VecDeque<&Entry>>::new();
        for placeholder in gang.held.iter().filter(|job| !self.evictions.is_leaving(job)) {
            let entry = &self.entries[placeholder];
            held.entry(group(entry)).or_default().push_back(entry);
        }
        let is_ready = |task: &&Entry| {
            task.job.state == JobState::Waiting
                && task.idle_match().is_ok()
                && self.dependencies.are_open(task)
                && !self.paused.contains(task.queue)
                && task.job.attributes.begin <= Some(self.now)
                && !self.is_backing_off(task.job.id)
        };
        let (mut misfits, mut in_vain) = (Vec::new(), HashSet::default());
        for task in
            gang.tasks.difference(&gang.displaced).map(|job| &self.entries[job]).filter(is_ready)
        {
            let Some(held) = held.get_mut(&group(task)) else { continue };
            let kind = (group(task), task.job.alternatives.as_ptr());
            let fit = |(index, placeholder)| Some((index, self.fit(task, placeholder)?));
            let mut placeholders =
                held.iter().copied().enumerate().take_while(|_| !in_vain.contains(&kind));
            if let Some((index, booking)) = placeholders.find_map(fit) {
                let (placeholder, job) = (held[index].job.id, task.job.id);
                held.remove(index);
                pairing
                    .replacements
                    .push(Replacement { placeholder, task: Placement { job, booking } });
            } else {
                in_vain.insert(kind);
                misfits.push(task);
            }
        }
        // These come last, so that they give up nothing that another task could use.
        for task in misfits {
            let (Some(held), id) = (held.get_mut(&group(task)), task.job.id) else { continue };
            if held.front().is_some_and(|placeholder| self.outgrows(task, placeholder)) {
                pairing
                    .releases
                    .extend(held.drain(..).map(|it| (it.job.id, GangReason::Outgrown(id))));
            }
            if let Some(placeholder) = held.pop_front() {
                pairing.releases.push((placeholder.job.id, GangReason::Displaced(id)));
            }
        }
    }

    /// The task's booking within the placeholder's. No limit is checked, since it counts against the
    /// same ones for no more.
    fn fit(&self, task: &Entry, placeholder: &Entry) -> Option<Booking> {
        let account = |entry: &Entry| [entry.user, entry.project, entry.queue, entry.type_names];
        let held =
            placeholder.job.state.booking().filter(|_| account(task) == account(placeholder))?;
        let ways = task.demands.iter().zip(task.job.alternatives.iter()).zip(0..);
        ways.into_iter().find_map(|((demand, asked), alternative)| {
            let window = crate::Window::lasting(self.now, asked.walltime.into());
            let outages = self.outages.iter().filter(|outage| outage.window.overlaps(window));
            let up = outages.fold(held.units.clone(), |up, outage| up.difference(&outage.units));
            let units = demand.as_ref().ok()?.served_from(&self.cluster, &up)?;
            (Some(asked.walltime) <= placeholder.job.task_walltime()).then_some(Booking {
                start: self.now,
                walltime: asked.walltime,
                units,
                alternative,
            })
        })
    }

    fn outgrows(&self, task: &Entry, placeholder: &Entry) -> bool {
        let demand = task.demands.iter().flatten().next();
        let (Some(demand), Some(held)) = (demand, placeholder.job.state.booking()) else {
            return false;
        };
        let (mut asked, held) =
            (self.cluster.amounts(&demand.idle_match), self.cluster.amounts(&held.units));
        // What the first idle node would round up is not asked for.
        for (level, amount) in &mut asked {
            if let Some(id) =
                self.cluster.find_level(level).filter(|&it| self.cluster.level(it).is_coarse())
            {
                *amount = demand.fewest_amounts[id.index()];
            }
        }
        asked.iter().any(|(level, &amount)| held.get(level).copied().unwrap_or(0) < amount)
            || task.job.alternatives.first().map(|it| it.walltime) > placeholder.job.task_walltime()
    }
}
