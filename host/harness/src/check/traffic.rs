//! Endless steps that keep one hook busy, with a queue that stays short.

use slotwise_core::{AFTER_SUCCESS, Hook, State, Time, types};
use slotwise_formats::cluster::GroupEntry;
use slotwise_formats::elastic::WorkEntry;
use slotwise_formats::job::{AfterEntry, JobName};
use slotwise_formats::scenario::{JobEntry, Scenario};
use slotwise_formats::steps::Step;
use slotwise_formats::syntax::{Instant, Length};

use super::generate::{Dice, Site, elastic_job, farm_cluster};
use super::variety::{self, Variety};
use crate::PlayError;

/// Early in March 2027, a few weeks before the clocks of Paris change.
const START: Time = 1_804_000_000;
const HOUR: u32 = 3600;
/// How many jobs are kept waiting.
const QUEUE_LENGTH: usize = 12;
pub(super) const STEPS_WITH_SAME_FACTS: u64 = 16;

pub(super) struct Traffic {
    hook: Hook,
    site: Site,
    dice: Dice,
    nodes: Vec<String>,
    steps: u64,
}

impl Traffic {
    /// Returns it with the scenario that its steps are for.
    pub(super) fn new(hook: Hook, seed: u64) -> Result<(Self, Scenario), PlayError> {
        let site = Site::small(Dice::of(seed, 0));
        let cluster = match hook {
            Hook::Share => farm_cluster(2),
            Hook::Preempt => vec![GroupEntry::of_shape("node=1/core=4".into())],
            _ => site.cluster(),
        };
        let (now, origin) = (Instant(START), Instant(START));
        let scenario = Scenario { now, origin, cluster, ..Scenario::default() };
        let nodes = variety::node_names(&scenario)?;
        let traffic = Self { hook, site, dice: Dice::of(seed, 1), nodes, steps: 0 };
        Ok((traffic, variety::at_a_site(scenario, Some("Europe/Paris"), true)))
    }

    /// The next hour's arrivals.
    pub(super) fn step(&mut self, state: &State, variety: &Variety) -> Step {
        let room = QUEUE_LENGTH.saturating_sub(state.queued().len());
        let submit = match self.hook {
            Hook::Admit => (0..QUEUE_LENGTH).map(|_| self.job(60)).collect(),
            Hook::Depend => {
                (0..room / 2).flat_map(|_| self.pair(room > QUEUE_LENGTH / 2)).collect()
            }
            Hook::Preempt if room > 0 => self.eviction(),
            Hook::Share if room > state.booked().len() => vec![self.elastic_job()],
            Hook::Preempt | Hook::Share => Vec::new(),
            _ => (0..room).map(|_| self.job(HOUR / 2)).collect(),
        };
        let changes_facts = self.steps.is_multiple_of(STEPS_WITH_SAME_FACTS);
        self.steps += 1;
        let at = Some(Instant(START + self.steps as Time * Time::from(HOUR)));
        let mut step = Step { at, submit, ..Step::default() };
        variety.vary_step(&mut step, changes_facts.then_some(&self.nodes), &mut self.dice);
        step
    }

    /// It depends on nothing, since a job behind a refused one would wait for good.
    fn job(&mut self, runtime: u32) -> JobEntry {
        JobEntry { after: Vec::new(), runtime: Some(Length(runtime)), ..self.site.job() }
    }

    /// A policy may let a kind that it does not know wait for good, and those must not fill the queue.
    fn pair(&mut self, is_any_kind: bool) -> [JobEntry; 2] {
        let (first, second) = (self.job(600), self.job(600));
        let kind = self.dice.pick(&[AFTER_SUCCESS, "after-any", "after-start"]);
        let kind = if is_any_kind { kind } else { AFTER_SUCCESS }.into();
        let after = vec![AfterEntry { kind, ..AfterEntry::on(JobName::Id(first.id)) }];
        [first, JobEntry { after, ..second }]
    }

    /// A job that evicts the besteffort jobs of the hour before, and those for the next hour.
    fn eviction(&mut self) -> Vec<JobEntry> {
        let mut job = |cores: u32, walltime| JobEntry {
            request: Some(format!("core={cores}")),
            walltime: Some(Length(walltime)),
            alternatives: Vec::new(),
            retries: 0,
            ..self.job(walltime)
        };
        let mut jobs = vec![job(3, 60), job(1, 2 * HOUR), job(2, 2 * HOUR)];
        for victim in &mut jobs[1..] {
            victim.types.insert(types::BESTEFFORT.into(), String::new());
        }
        jobs
    }

    fn elastic_job(&mut self) -> JobEntry {
        let items = self.dice.up_to(20).into();
        let work = WorkEntry { items, item_time: Length(600), init_time: Length(60) };
        elastic_job(&mut self.dice, self.steps, Some(work))
    }
}
