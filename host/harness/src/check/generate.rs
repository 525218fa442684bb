//! Seeded scenarios.

use slotwise_core::{AFTER_SUCCESS, JobId, Span, Time, types};
use slotwise_formats::cluster::GroupEntry;
use slotwise_formats::elastic::{ElasticEntry, WorkEntry};
use slotwise_formats::job::{AfterEntry, AlternativeEntry, JobName};
use slotwise_formats::outage::OutageEntry;
use slotwise_formats::scenario::{JobEntry, Scenario};
use slotwise_formats::steps::Step;
use slotwise_formats::syntax::{Instant, Length, Units};

pub(super) const DAY: Time = 86_400;

/// The wide job of [`stream`].
pub(super) const VICTIM: JobId = JobId(3);

const WALLTIMES: [u32; 8] = [1, 60, 600, 600, 3600, 3600, 14_400, 86_400];
const KINDS: [&str; 6] =
    [AFTER_SUCCESS, AFTER_SUCCESS, AFTER_SUCCESS, "after-any", "after-failure", "after-start"];

/// A linear congruential generator, so that a seed means the same in every version.
pub(super) struct Dice(u64);

impl Dice {
    pub(super) fn of(seed: u64, number: u64) -> Self {
        Self(seed.wrapping_mul(1_000_003).wrapping_add(number).wrapping_mul(0x9e37_79b9_7f4a_7c15))
    }

    pub(super) fn below(&mut self, bound: u32) -> u32 {
        self.0 =
            self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as u32 % bound
    }

    pub(super) fn up_to(&mut self, most: u32) -> u32 {
        1 + self.below(most)
    }

    pub(super) fn one_in(&mut self, odds: u32) -> bool {
        self.below(odds) == 0
    }

    pub(super) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u32) as usize]
    }
}

/// Makes jobs that fit one cluster.
pub(super) struct Site {
    dice: Dice,
    nodes: u32,
    cores: u32,
    has_gpus: bool,
    last_id: u64,
}

impl Site {
    /// Six nodes, of which two have GPUs.
    pub(super) fn small(dice: Dice) -> Self {
        Self { dice, nodes: 4, cores: 4, has_gpus: true, last_id: 0 }
    }

    pub(super) fn cluster(&self) -> Vec<GroupEntry> {
        let group = |shape, model: &str| GroupEntry {
            properties: [("model".into(), model.into())].into(),
            ..GroupEntry::of_shape(shape)
        };
        let gpus = self
            .has_gpus
            .then(|| group(format!("node=2/(core={} + gpu=2 + memory=128)", self.cores), "gpu"));
        [group(format!("switch=2/node={}/core={}", self.nodes / 2, self.cores), "plain")]
            .into_iter()
            .chain(gpus)
            .collect()
    }

    fn alternative(&mut self) -> AlternativeEntry {
        let Self { dice, nodes, cores, .. } = self;
        let request = match dice.below(7) {
            0 | 1 => format!("core={}", dice.up_to(*cores * 2)),
            2 => format!("node={}", dice.up_to(*nodes)),
            3 => format!("switch=1/node={}/core={}", dice.up_to(*nodes / 2), dice.up_to(*cores)),
            4 if self.has_gpus => format!("node=1/(core=1 + gpu={} + memory=16)", dice.up_to(2)),
            5 => "{model='plain'}/node=1".into(),
            _ => "core=1".into(),
        };
        AlternativeEntry { request, walltime: Length(dice.pick(&WALLTIMES)) }
    }

    pub(super) fn job(&mut self) -> JobEntry {
        self.last_id += 1;
        let (AlternativeEntry { request, walltime }, other) =
            (self.alternative(), self.alternative());
        let (id, dice) = (self.last_id, &mut self.dice);
        let mut job = JobEntry {
            id,
            name: dice.pick(&["", "build", "naïve <run>"]).into(),
            user: dice.pick(&["user1", "user1", "user2", "user3", ""]).into(),
            project: dice.pick(&["", "project1", "project2"]).into(),
            queue: dice.one_in(5).then(|| "long".into()),
            priority: dice.pick(&[0, 0, 0, 10, -10]),
            retries: dice.one_in(8).into(),
            labels: dice
                .one_in(3)
                .then(|| ("size".into(), dice.pick(&["3", "large", ""]).into()))
                .into_iter()
                .collect(),
            ..JobEntry::default()
        };
        if id > 1 && dice.one_in(5) {
            let on = AfterEntry::on(JobName::Id(dice.up_to(id as u32 - 1).into()));
            job.after.push(AfterEntry { kind: dice.pick(&KINDS).into(), ..on });
        }
        if dice.one_in(8) {
            job.alternatives = vec![AlternativeEntry { request, walltime }, other];
        } else {
            job.request = Some(request);
            job.walltime = Some(walltime);
        }
        job
    }

    fn jobs(&mut self, count: u32, submitted: Time) -> Vec<JobEntry> {
        (0..count).map(|_| JobEntry { submitted: Instant(submitted), ..self.job() }).collect()
    }
}

/// Some hours of a small cluster, with arrivals and a node that fails, and then time to finish.
pub(super) fn history(seed: u64, number: u64) -> Scenario {
    let mut dice = Dice::of(seed, number);
    let (nodes, cores, has_gpus) = (2 * dice.up_to(4), dice.pick(&[1, 4, 16]), dice.one_in(2));
    let (origin, guard) = (dice.pick(&[0, 1_800_000_000]), dice.pick(&[0, 0, 60]));
    let (now, first_jobs) = (origin + dice.pick(&[0, 30 * DAY]), dice.below(12));
    let outage = OutageEntry {
        units: Some(Units(Span::new(0, cores).into())),
        from: Some(Instant(now + 3600)),
        until: Some(Instant(now + 7200)),
        ..OutageEntry::default()
    };
    let unavailable = Vec::from_iter(dice.one_in(3).then_some(outage));
    let mut site = Site { dice, nodes, cores, has_gpus, last_id: 0 };
    let (jobs, mut steps, mut at) = (site.jobs(first_jobs, origin), Vec::new(), now);
    for _ in 0..site.dice.up_to(6) {
        at += site.dice.pick(&[0, 1, 300, 3600]);
        let (count, down) =
            (site.dice.below(6), Vec::from_iter(site.dice.one_in(5).then(|| "node1".into())));
        steps.push(Step {
            at: Some(Instant(at)),
            submit: site.jobs(count, 0),
            down,
            ..Step::default()
        });
    }
    steps.push(Step { at: Some(Instant(at + 600)), up: vec!["node1".into()], ..Step::default() });
    steps.push(Step { at: Some(Instant(now + 365 * DAY)), ..Step::default() });
    Scenario {
        now: Instant(now),
        origin: Instant(origin),
        guard: Length(guard),
        cluster: site.cluster(),
        unavailable,
        jobs,
        steps,
        ..Scenario::default()
    }
}

/// One moment of a cluster with many jobs waiting.
pub(super) fn long_queue(seed: u64, jobs: u64) -> Scenario {
    let mut site = Site { dice: Dice(seed), nodes: 32, cores: 8, has_gpus: true, last_id: 0 };
    let jobs = (0..jobs).flat_map(|submitted| site.jobs(1, submitted as Time)).collect();
    Scenario { now: Instant(DAY), cluster: site.cluster(), jobs, ..Scenario::default() }
}

/// Makes every other job besteffort, so that there is someone to evict.
pub(super) fn with_victims(mut scenario: Scenario) -> Scenario {
    let submitted = scenario.steps.iter_mut().flat_map(|step| &mut step.submit);
    for job in scenario.jobs.iter_mut().chain(submitted).filter(|job| job.id % 2 == 1) {
        job.types
            .extend([types::BESTEFFORT, types::IDEMPOTENT].map(|name| (name.into(), "".into())));
    }
    scenario
}

/// One moment of a cluster that besteffort jobs fill, and a job that needs one of their cores.
pub(super) fn crowd(seed: u64, jobs: u64) -> Scenario {
    let mut dice = Dice(seed);
    let job = |id| JobEntry { id, walltime: Some(Length(2 * DAY as u32)), ..JobEntry::default() };
    let running = (0..jobs as u32).map(|core| JobEntry {
        state: Some("running".into()),
        start: Some(Instant(dice.below(DAY as u32).into())),
        units: Some(Units(Span::new(core, core + 1).into())),
        types: [(types::BESTEFFORT.into(), "".into())].into(),
        ..job(u64::from(core) + 1)
    });
    let needy = JobEntry { request: Some("core=1".into()), ..job(jobs + 1) };
    Scenario {
        now: Instant(DAY),
        cluster: vec![GroupEntry::of_shape(format!("node={}/core=4", jobs / 4))],
        jobs: running.chain([needy]).collect(),
        ..Scenario::default()
    }
}

/// A day of elastic jobs that come one after another, and whose processes really work.
pub(super) fn farm(seed: u64, number: u64) -> Scenario {
    let mut dice = Dice::of(seed, number);
    let mut steps = Vec::new();
    for index in 0..dice.up_to(5).into() {
        let work = WorkEntry {
            items: dice.up_to(40).into(),
            item_time: Length(dice.pick(&[30, 600])),
            init_time: Length(dice.pick(&[0, 60])),
        };
        let at = Some(Instant(300 * index as Time));
        let submit = vec![elastic_job(&mut dice, index, Some(work))];
        steps.push(Step { at, submit, ..Step::default() });
    }
    steps.push(Step { at: Some(Instant(DAY)), ..Step::default() });
    Scenario { cluster: farm_cluster(dice.up_to(4)), steps, ..Scenario::default() }
}

/// One moment of a cluster with many elastic jobs.
pub(super) fn busy_farm(seed: u64, jobs: u64) -> Scenario {
    let mut dice = Dice(seed);
    let jobs = (0..jobs).map(|index| elastic_job(&mut dice, index, None)).collect();
    Scenario { cluster: farm_cluster(8), jobs, ..Scenario::default() }
}

pub(super) fn farm_cluster(nodes: u32) -> Vec<GroupEntry> {
    vec![GroupEntry::of_shape(format!("node={nodes}/(core=4 + memory=8)"))]
}

pub(super) fn elastic_job(dice: &mut Dice, index: u64, work: Option<WorkEntry>) -> JobEntry {
    const PROCESSES_MAX: u32 = 6;
    let elastic = ElasticEntry { max: dice.up_to(PROCESSES_MAX), work, ..ElasticEntry::default() };
    JobEntry {
        id: 1 + index * u64::from(PROCESSES_MAX),
        user: dice.pick(&["user1", "user2", "user3"]).into(),
        request: Some(format!("memory={}", dice.up_to(5))),
        elastic: Some(Box::new(elastic)),
        ..JobEntry::default()
    }
}

/// Two nodes that a stream of one-node jobs never leaves idle together, and a job that needs both.
pub(super) fn stream() -> Scenario {
    let job = |id: u64, nodes: u32, walltime: Time| JobEntry {
        id,
        request: Some(format!("node={nodes}")),
        walltime: Some(Length(walltime as u32)),
        ..JobEntry::default()
    };
    let step = |day: Time, jobs| Step {
        at: Some(Instant(day * DAY + 1)),
        submit: jobs,
        ..Step::default()
    };
    let mut steps = vec![step(0, vec![job(VICTIM.0, 2, 3 * DAY), job(4, 1, 2 * DAY)])];
    steps.extend((1..=30).map(|day| step(day, vec![job(4 + day as u64, 1, 2 * DAY)])));
    Scenario {
        cluster: vec![GroupEntry::of_shape("node=2/core=4".into())],
        jobs: vec![job(1, 1, DAY), job(2, 1, 2 * DAY)],
        steps,
        ..Scenario::default()
    }
}
