//! Finding room for the processes that jobs are granted, by defragmenting if need be.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use slotwise_sdk::{JobId, Phase, Room, notes};

use crate::Weighted;
use crate::site::{Job, Site};

/// What is on a machine, in quanta.
#[derive(Clone, Default)]
struct Space {
    /// Free, or being vacated.
    hole: u32,
    /// How much of that is not free yet.
    vacating: u32,
    /// The job of each assigned process.
    tenants: Vec<usize>,
    /// Whether a job that is over its grant has a process here, so that the hole may grow.
    may_clear: bool,
}

struct Floor<'a, 'b> {
    jobs: &'b mut [Job<'a>],
    spaces: Vec<Space>,
    orders: Vec<u32>,
    threshold: u32,
}

pub(crate) fn rooms(settings: &Weighted, Site { machines, jobs }: &mut Site<'_>) {
    let space = |open| Space { hole: open, ..Space::default() };
    let mut spaces: Vec<_> = machines.iter().map(|machine| space(machine.open)).collect();
    for (index, job) in jobs.iter().enumerate() {
        for process in job.processes {
            let space = &mut spaces[process.node as usize];
            if process.phase == Phase::Removing {
                space.vacating += job.order;
                continue;
            }
            space.hole = space.hole.saturating_sub(job.order);
            space.may_clear |= job.current > job.grant;
            space.tenants.extend((process.phase == Phase::Assigned).then_some(index));
        }
    }
    let orders = machines.iter().map(|machine| machine.order).collect();
    let mut floor = Floor { jobs, spaces, orders, threshold: settings.threshold };

    // The needy are served in full first, so that no new process has to make way for them.
    let mut needy: Vec<usize> = (0..floor.jobs.len()).filter(|&job| floor.is_needy(job)).collect();
    needy.sort_by_key(|&job| (floor.jobs[job].class.priority(), job));
    needy.iter().for_each(|&job| floor.fill(job));
    needy.iter().for_each(|&job| floor.defragment(job, &needy));
    (0..floor.jobs.len()).for_each(|job| floor.fill(job));
    (0..floor.jobs.len()).for_each(|job| floor.conclude(job));
}

impl Floor<'_, '_> {
    fn is_needy(&self, job: usize) -> bool {
        let Job { class, current, grant, pure_share, .. } = &self.jobs[job];
        current < grant && (!class.is_fair() || *current < self.threshold.min(*pure_share))
    }

    /// Gives a job the smallest holes that are large enough: the free ones, then those being vacated.
    fn fill(&mut self, job: usize) {
        let job = &mut self.jobs[job];
        for is_patient in [false, true] {
            let room =
                |it: &Space| it.hole.saturating_sub(if is_patient { 0 } else { it.vacating });
            let mut machines = job.machines.clone();
            machines
                .retain(|&machine| job.missing() > 0 && room(&self.spaces[machine]) >= job.order);
            machines.sort_by_key(|&machine| room(&self.spaces[machine]));
            for machine in machines {
                let count = job.missing().min(room(&self.spaces[machine]) / job.order);
                self.spaces[machine].hole -= count * job.order;
                let room = Room { node: machine as u32, donors: Vec::new() };
                job.rooms.extend(std::iter::repeat_n(room, count as usize));
            }
        }
    }

    fn awaits_preemptions(&self, job: &Job<'_>) -> bool {
        job.machines.iter().any(|&machine| self.spaces[machine].may_clear)
    }

    fn defragment(&mut self, index: usize, needy: &[usize]) {
        let job = &self.jobs[index];
        // Where the holes will be is known only once the `preempt` policy has chosen.
        if job.missing() == 0 || self.awaits_preemptions(job) {
            return;
        }
        let most = if job.class.is_fair() { self.threshold } else { u32::MAX };
        let (priority, needed) =
            (job.class.priority(), job.missing().min(most.saturating_sub(job.rooms.len() as u32)));
        for _ in 0..needed {
            let is_rich = |other: usize| {
                let it = &self.jobs[other];
                it.class.priority() >= priority
                    && it.is_initialised
                    && it.current >= self.threshold
                    && !needy.contains(&other)
            };
            let donors = |are_too_few: bool| {
                let is_later =
                    |other: usize| are_too_few && self.jobs[other].class.priority() > priority;
                let gives =
                    |it: usize| self.jobs[it].class.is_fair() && (is_rich(it) || is_later(it));
                Vec::from_iter((0..self.jobs.len()).map(gives))
            };
            let [rich, all] = [false, true].map(donors);
            let Some(room) = self.clear(index, &rich).or_else(|| self.clear(index, &all)) else {
                return;
            };
            self.jobs[index].rooms.push(room);
        }
    }

    /// Makes room for one process, on the machine where the wealthiest user gives way.
    fn clear(&mut self, needy: usize, is_donor: &[bool]) -> Option<Room> {
        let (jobs, order) = (&*self.jobs, self.jobs[needy].order);
        let mut wealth = BTreeMap::<&str, u32>::new();
        for (job, _) in jobs.iter().zip(is_donor).filter(|(_, is_donor)| **is_donor) {
            *wealth.entry(&job.user).or_default() += job.current * job.order;
        }
        let wealth = |job: usize| wealth[&*jobs[job].user];
        let givers = |machine: usize| {
            self.spaces[machine].tenants.iter().copied().filter(|&it| is_donor[it])
        };
        let fits = |&machine: &usize| {
            self.spaces[machine].hole + givers(machine).map(|it| jobs[it].order).sum::<u32>()
                >= order
        };
        let appeal = |&it: &usize| (givers(it).map(wealth).max(), self.orders[it], Reverse(it));
        let machine = jobs[needy].machines.iter().copied().filter(fits).max_by_key(appeal)?;

        let mut givers: Vec<usize> = givers(machine).collect();
        givers.sort_by_key(|&job| (Reverse(wealth(job)), job));
        let ids = |equals: &[usize]| {
            let mut ids: Vec<JobId> = equals.iter().map(|&job| jobs[job].id).collect();
            ids.dedup();
            ids
        };
        let donors = givers.chunk_by(|&a, &b| wealth(a) == wealth(b)).map(ids).collect();
        let space = &mut self.spaces[machine];
        for giver in givers {
            let place = space.tenants.iter().position(|&tenant| tenant == giver);
            let Some(place) = place.filter(|_| space.hole < order) else { break };
            let giver = &mut self.jobs[space.tenants.swap_remove(place)];
            (space.hole, space.vacating) = (space.hole + giver.order, space.vacating + giver.order);
            giver.current -= 1;
        }
        space.hole -= order;
        Some(Room { node: machine as u32, donors })
    }

    /// Says why a job is short of room, and names more to try if what is not counted may be missing.
    fn conclude(&mut self, index: usize) {
        let job = &self.jobs[index];
        if job.rooms.iter().any(|room| !room.donors.is_empty()) {
            notes::explain(job.id, "waits for defragmentation");
        } else if job.missing() > 0 && self.awaits_preemptions(job) {
            notes::explain(job.id, "waits for preemptions");
        } else if job.missing() > 0 {
            notes::explain(job.id, "no machine that it may use has a large enough hole");
        }
        if job.needs_more && !job.rooms.is_empty() {
            let others = job.machines.iter().filter(|&&it| self.spaces[it].hole >= job.order);
            let others = others.map(|&machine| Room { node: machine as u32, donors: Vec::new() });
            let others: Vec<Room> = others.collect();
            self.jobs[index].rooms.extend(others);
        }
    }
}
