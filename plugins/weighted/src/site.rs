//! The machines and the jobs, in quanta.

use slotwise_sdk::{
    Decision, ElasticJob, Grant, JobId, Phase, Process, Room, Span, Time, cluster, notes,
};

use crate::Weighted;
use crate::cap::{DOUBLING, Progress};
use crate::class::{Class, Policy};

pub(crate) struct Machine {
    pub(crate) pool: String,
    pub(crate) order: u32,
    /// The quanta that no other kind of job has.
    pub(crate) open: u32,
}

pub(crate) struct Job<'a> {
    pub(crate) id: JobId,
    pub(crate) user: String,
    pub(crate) class_name: String,
    pub(crate) class: Class,
    pub(crate) order: u32,
    pub(crate) processes: &'a [Process],
    /// How many of those are not being removed.
    pub(crate) current: u32,
    /// The machines on which it may get more, lowest first.
    pub(crate) machines: Vec<usize>,
    /// Whether it also needs units that are not counted here, and so may not fit where it should.
    pub(crate) needs_more: bool,
    pub(crate) is_initialised: bool,
    /// With a word for what sets it.
    pub(crate) cap: (u32, &'static str),
    /// Its cap, but for the limits that move with the processes that it has.
    pub(crate) appetite: u32,
    /// The processes that it would have if everyone took their whole part.
    pub(crate) pure_share: u32,
    pub(crate) grant: u32,
    pub(crate) rooms: Vec<Room>,
    /// When it may double again.
    until: Option<Time>,
    /// Set if it gets no grant.
    pub(crate) verdict: Option<Decision>,
}

pub(crate) struct Site<'a> {
    pub(crate) machines: Vec<Machine>,
    /// In order of submission.
    pub(crate) jobs: Vec<Job<'a>>,
}

impl<'a> Site<'a> {
    pub(crate) fn read(settings: &Weighted, jobs: &'a [ElasticJob], open: &[Span]) -> Self {
        let (level, quantum) = (&settings.level, settings.quantum.get());
        let all = [Span { first: 0, last: cluster::total_units() - 1 }];
        let sizes =
            cluster::node_counts(level, &all).into_iter().zip(cluster::node_counts(level, open));
        let machine = |(pool, (total, open)): (Option<String>, (u32, u32))| Machine {
            pool: pool.unwrap_or_default(),
            order: total / quantum,
            open: open / quantum,
        };
        let machines: Vec<_> =
            cluster::node_texts("pool").into_iter().zip(sizes).map(machine).collect();

        let ids: Vec<JobId> = jobs.iter().map(|elastic| elastic.job.id).collect();
        let keys = [&*format!("asked.{level}"), &*format!("count.{level}"), "whole-node"];
        let [asked, count, whole] = keys.map(|key| cluster::job_numbers(&ids, key));
        let service = cluster::job_texts(&ids, "type.service");
        let progress = read_progress(settings, jobs, &ids);
        let job = |(index, (progress, next)): (usize, (Progress, Time))| {
            let (elastic, size) =
                (&jobs[index], asked[index].or(count[index]).unwrap_or(0.0) as u32);
            let [user, class_name] = [elastic.job.user, elastic.job.queue].map(cluster::text);
            let listed = settings.classes.get(&class_name);
            let class = listed.cloned().unwrap_or_default();
            let objection =
                class.objection(&user, service[index].is_some(), whole[index] == Some(1.0));
            let refusal = match objection {
                _ if listed.is_none() && !settings.classes.is_empty() => {
                    Some(format!("there is no class for the queue `{class_name}`"))
                }
                Some(objection) => Some(format!("class `{class_name}` {objection}")),
                None => (size == 0).then(|| format!("a process must ask for `{level}`")),
            };
            let order = size.div_ceil(quantum).max(1);
            let usable = elastic.nodes.iter().map(|&node| node as usize).filter(|&node| {
                let Machine { pool, order: total, open } = &machines[node];
                let is_exact = (*total, *open) == (order, order);
                class.covers(pool)
                    && *open >= order
                    && (class.policy != Policy::Reserve || is_exact)
            });
            let cap =
                if class.is_fair() { progress.cap(&class) } else { (progress.base(), "fixed") };
            Job {
                id: elastic.job.id,
                order,
                processes: &elastic.processes,
                current: progress.current,
                machines: usable.collect(),
                needs_more: elastic.job.units > size,
                is_initialised: progress.item_time.is_some(),
                cap,
                appetite: if progress.item_time.is_some() { progress.base() } else { cap.0 },
                pure_share: 0,
                grant: 0,
                rooms: Vec::new(),
                until: (cap.1 == DOUBLING).then_some(next),
                verdict: refusal.map(Decision::Refuse),
                user,
                class_name,
                class,
            }
        };
        Self { jobs: progress.into_iter().enumerate().map(job).collect(), machines }
    }
}

/// Each job's progress, with the time at which more of its processes will have settled.
fn read_progress(settings: &Weighted, jobs: &[ElasticJob], ids: &[JobId]) -> Vec<(Progress, Time)> {
    let [threads, left, item_time] =
        ["threads", "left", "item-time"].map(|key| cluster::job_numbers(ids, key));
    let processes: Vec<JobId> = jobs.iter().flat_map(kept).map(|process| process.id).collect();
    let [started, init_time] =
        ["started", "init-time"].map(|key| cluster::job_numbers(&processes, key));
    let (now, cycle) = (cluster::now(), Time::from(settings.cycle));
    let mut facts = started.into_iter().zip(init_time);
    let progress = |(index, elastic): (usize, &ElasticJob)| {
        let own: Vec<_> = facts.by_ref().take(kept(elastic).count()).collect();
        let settles = own.iter().map(|(started, _)| started.map_or(now, |it| it as Time) + cycle);
        let init_times: Vec<f64> = own.iter().filter_map(|(_, init_time)| *init_time).collect();
        let mean_init = init_times.iter().sum::<f64>() / init_times.len().max(1) as f64;
        let progress = Progress {
            most: elastic.most,
            current: own.len() as u32,
            settled: settles.clone().filter(|&time| time <= now).count() as u32,
            threads: threads[index].unwrap_or(1.0),
            left: left[index],
            item_time: item_time[index].filter(|&seconds| seconds > 0.0),
            horizon: mean_init + f64::from(settings.cycle) + f64::from(settings.fudge),
        };
        (progress, settles.filter(|&time| time > now).min().unwrap_or(now + cycle.max(1)))
    };
    jobs.iter().enumerate().map(progress).collect()
}

fn kept(elastic: &ElasticJob) -> impl Iterator<Item = &Process> {
    elastic.processes.iter().filter(|process| process.phase != Phase::Removing)
}

impl Job<'_> {
    /// The machine of each process that is not being removed.
    pub(crate) fn held(&self) -> impl Iterator<Item = usize> {
        let kept = self.processes.iter().filter(|process| process.phase != Phase::Removing);
        kept.map(|process| process.node as usize)
    }

    /// How many processes of its grant have no place.
    pub(crate) fn missing(&self) -> u32 {
        self.grant.saturating_sub(self.current + self.rooms.len() as u32)
    }

    pub(crate) fn into_decision(self) -> Decision {
        let Self { id, class_name, order, cap: (cap, cause), grant, rooms, until, .. } = self;
        self.verdict.unwrap_or_else(|| {
            notes::explain(id, &format!("class {class_name}, order {order}, cap {cap} ({cause})"));
            // A job that is held back by others has nothing to gain from another doubling.
            Decision::Grant(Grant {
                processes: grant,
                rooms,
                until: until.filter(|_| grant == cap),
            })
        })
    }
}
