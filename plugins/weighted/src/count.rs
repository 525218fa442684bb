//! Each job's grant, counted by priority as if all that can be evicted were free.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use slotwise_sdk::{Decision, notes};

use crate::Weighted;
use crate::class::Policy;
use crate::divide::{Member, Shares, cut, divide, holes_of};
use crate::site::{Job, Machine, Site};

pub(crate) fn grants(settings: &Weighted, Site { machines, jobs }: &mut Site<'_>) {
    let mut holes: Vec<u32> = machines.iter().map(|machine| machine.open).collect();
    let mut allotted = BTreeMap::<String, u64>::new();
    let mut turns = BTreeMap::<_, Vec<&mut Job<'_>>>::new();
    for job in jobs.iter_mut().filter(|job| job.verdict.is_none()) {
        let class = &job.class;
        if !class.is_fair() {
            job.held()
                .for_each(|machine| holes[machine] = holes[machine].saturating_sub(job.order));
            *allotted.entry(job.user.clone()).or_default() += u64::from(job.current * job.order);
        }
        // A class spills into the pools below its own only after those have been served.
        let pool = class.is_fair().then(|| (Reverse(class.depth()), class.pool.clone()));
        turns.entry((class.priority(), class.policy, pool)).or_default().push(job);
    }
    for ((_, policy, _), mut jobs) in turns {
        if policy == Policy::Fair {
            let pool = (0..holes.len()).filter(|&it| jobs[0].class.covers(&machines[it].pool));
            within(&mut holes, &Vec::from_iter(pool), |holes| among_classes(holes, &mut jobs));
            continue;
        }
        for job in jobs {
            let limit = settings.allotments.get(&job.user).copied().or(settings.allotment);
            let used = allotted.entry(job.user.clone()).or_default();
            let left = |limit: u32| u64::from(limit / settings.quantum).saturating_sub(*used);
            fix(
                job,
                (machines, &mut holes),
                limit.map_or(u32::MAX, |it| left(it) as u32 / job.order),
            );
            *used += u64::from((job.grant - job.current) * job.order);
        }
    }
}

/// Lets `work` cut from the holes of some machines.
fn within(holes: &mut [u32], machines: &[usize], work: impl FnOnce(&mut [u32])) {
    let mut own: Vec<u32> = machines.iter().map(|&machine| holes[machine]).collect();
    work(&mut own);
    machines.iter().zip(own).for_each(|(&machine, hole)| holes[machine] = hole);
}

/// A job that is never evicted keeps what it has, and gets up to `allowed` more.
fn fix(job: &mut Job<'_>, (machines, holes): (&[Machine], &mut [u32]), allowed: u32) {
    let fit = job.machines.iter().map(|&machine| holes[machine] / job.order).sum();
    let more = job.cap.0.saturating_sub(job.current).min(allowed).min(fit);
    within(holes, &job.machines, |holes| cut(holes, job.order, more));
    job.grant = job.current + more;
    if job.grant > 0 || job.cap.0 == 0 {
        return;
    }
    let mut orders = machines.iter().filter(|it| job.class.covers(&it.pool)).map(|it| it.order);
    let why = match job.class.policy {
        _ if allowed == 0 => "its user's allotment is exceeded",
        Policy::Reserve if !orders.any(|order| order == job.order) => {
            "no machine is of the right size to reserve"
        }
        Policy::Reserve => "no machine of the right size can be emptied",
        _ if !orders.any(|order| order >= job.order) => "no machine is large enough",
        _ => "too little is free",
    };
    job.verdict = Some(Decision::Defer(why.into()));
}

fn demand(jobs: &[&mut Job<'_>]) -> Shares {
    let mut demand = Shares::new();
    for job in jobs {
        // With nowhere to grow, it would take from the others what it cannot use.
        let cap = if job.machines.is_empty() { job.cap.0.min(job.current) } else { job.cap.0 };
        *demand.entry(job.order).or_default() += cap;
    }
    demand
}

fn among_classes(holes: &mut [u32], jobs: &mut [&mut Job<'_>]) {
    jobs.sort_by_key(|job| (Reverse(job.class.weight), job.class_name.clone(), job.user.clone()));
    let classes: Vec<_> = jobs.chunk_by_mut(|a, b| a.class_name == b.class_name).collect();
    let weight = |jobs: &[&mut Job<'_>]| u64::from(jobs[0].class.weight.get());
    let (pool, weights) = (
        holes.iter().copied().map(u64::from).sum::<u64>(),
        classes.iter().map(|jobs| weight(jobs)).sum::<u64>(),
    );
    let members = classes.iter().map(|jobs| Member { weight: weight(jobs), demand: demand(jobs) });
    for (grant, jobs) in divide(holes, members.collect()).iter().zip(classes) {
        let pure = pool * weight(jobs) / weights;
        let mut users: Vec<_> = jobs.chunk_by_mut(|a, b| a.user == b.user).collect();
        // Were this by caps, two users could trade places with every process that they trade.
        let quanta = |job: &&mut Job<'_>| u64::from(job.appetite) * u64::from(job.order);
        users.sort_by_cached_key(|jobs| jobs.iter().map(quanta).sum::<u64>());
        let members = users.iter().map(|jobs| Member { weight: 1, demand: demand(jobs) });
        let pure = pure / users.len() as u64;
        for (grant, jobs) in divide(&mut holes_of(grant), members.collect()).iter().zip(users) {
            among_jobs(grant, pure, jobs);
        }
    }
}

fn among_jobs(grant: &Shares, pure: u64, jobs: &mut [&mut Job<'_>]) {
    let members = jobs.chunks(1).map(|job| Member { weight: 1, demand: demand(job) });
    let pure = pure / jobs.len() as u64;
    for (grant, job) in divide(&mut holes_of(grant), members.collect()).iter().zip(jobs) {
        (job.grant, job.pure_share) = (grant.values().sum(), (pure / u64::from(job.order)) as u32);
        if job.machines.is_empty() {
            notes::explain(job.id, "no machine that it may use has enough open");
        }
    }
}
