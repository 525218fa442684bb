//! Made-up jobs that give every hook something to decide.

use std::collections::BTreeSet;
use std::sync::Arc;

use slotwise_core::{
    AFTER_SUCCESS, Alternative, Booking, DEFAULT_QUEUE, Dependency, Elastic, Event, Fault, Hook,
    Job, JobAttributes, JobId, JobState, Outcome, Policies, Request, Scheduler, Scope, Span, State,
    Term, Time, UnitSet,
};
use slotwise_formats::admission::{Footprint, Identity, Review, SizedAlternative};
use slotwise_formats::given::Key;
use slotwise_formats::spec::Spec;
use slotwise_formats::syntax::Length;

use super::SwapError;
use super::selection::Selection;
use crate::active::Active;

/// Far above the ids of real jobs, and still exact in a language that has only doubles.
const FIRST_ID: u64 = 1 << 52;
const USER: &str = "trial";
/// The uid and the gid of `nobody`.
const NOBODY: u32 = 65534;
const WALLTIME: u32 = 60;
/// The `preempt` policy is only asked if there is a choice.
const VICTIMS_MIN: usize = 2;

/// A copy of a state, with the made-up jobs in it.
pub(super) struct Probes {
    scheduler: Scheduler,
    now: Time,
    last_id: u64,
    /// The level of the first unit. Each job asks for one unit of it.
    leaf: String,
    queues: Vec<String>,
}

impl Probes {
    /// Gives the copy the candidate's cluster, and opens all its queues.
    pub(super) fn on(state: &Arc<State>, candidate: &Active) -> Result<Self, SwapError> {
        let counts = candidate.cluster.counts(&Span::new(0, 1).into());
        let mut probes = Self {
            scheduler: Scheduler::new(Arc::clone(state)),
            now: slotwise_engines::now(),
            last_id: FIRST_ID,
            leaf: counts.into_keys().next().unwrap_or_default().into(),
            queues: candidate.policy_sets.keys().cloned().collect(),
        };
        let guard = candidate.generation.config.guard.0;
        probes.apply(Event::Reshape(Arc::clone(&candidate.cluster), guard))?;
        probes.apply(Event::SetZone(candidate.rulebook.zone_here()))?;
        let config = &candidate.generation.config;
        for event in config.accounting.events(&config.accounts) {
            probes.apply(event)?;
        }
        probes.apply(Event::Rejudge)?;
        for queue in candidate.policy_sets.keys() {
            probes.apply(Event::ResumeQueue(queue.clone()))?;
        }
        Ok(probes)
    }

    /// Returns the faults of all policies.
    pub(super) fn call_every_hook(
        mut self,
        policies: &mut Policies,
        selection: &Selection,
    ) -> Result<Vec<Fault>, SwapError> {
        let (queues, mut faults) = (std::mem::take(&mut self.queues), Vec::new());
        // Elastic jobs get what the others leave, so they first have a cycle without those.
        if selection.has(Hook::Share) {
            for queue in &queues {
                self.submit_elastic(queue)?;
            }
            faults = self.scheduler.cycle(self.now, policies, Scope::Forecast).faults;
        }
        let waiting = queues.iter().map(|queue| self.submit_plain(queue));
        let waiting = waiting.collect::<Result<Vec<_>, _>>()?;
        faults.extend(self.scheduler.cycle(self.now, policies, Scope::Forecast).faults);
        // The jobs that were deferred have not reached the other hooks.
        if policies.can_defer() {
            for set in &mut policies.sets {
                set.defer.clear();
            }
            faults.extend(self.scheduler.cycle(self.now, policies, Scope::Forecast).faults);
        }
        self.start_victims()?;
        let mut ranked = BTreeSet::new();
        for (queue, waiting) in queues.iter().zip(waiting) {
            // A policy that hangs would cost its time limit again for each queue.
            for position in 0..policies.sets[policies.queue(queue).policy_set].admit.len() {
                if faults.iter().all(|fault| fault.hook != Hook::Admit) {
                    let (link, shown) = ((queue.as_str(), position), self.submission(queue));
                    let reviewed = self.scheduler.review(self.now, policies, link, &shown);
                    faults.extend(reviewed.err().map(|fault| *fault));
                }
            }
            if ranked.insert(policies.queue(queue).policy_set) {
                faults.extend(self.scheduler.probe_preempt(policies, waiting));
            }
        }
        Ok(faults)
    }

    fn apply(&mut self, event: Event) -> Result<(), SwapError> {
        self.scheduler.apply(event).map_err(SwapError::invalid)
    }

    fn alternative(&self) -> Alternative {
        Alternative { request: Request::new(vec![Term::whole(&self.leaf, 1)]), walltime: WALLTIME }
    }

    fn job(&mut self, queue: &str) -> Job {
        self.last_id += 1;
        let attributes =
            JobAttributes { user: USER.into(), queue: queue.into(), ..JobAttributes::default() };
        Job::waiting(JobId(self.last_id), self.now, Arc::new(attributes), self.alternative())
    }

    fn running_job(&mut self, queue: &str, units: UnitSet) -> Job {
        let start = self.now - Time::from(WALLTIME / 2);
        let booking = Booking { start, walltime: WALLTIME, units, alternative: 0 };
        Job { submitted: start, state: JobState::Running(booking), ..self.job(queue) }
    }

    /// Two jobs to order and place, a dependency to judge, and an ending to observe. Returns the first.
    fn submit_plain(&mut self, queue: &str) -> Result<JobId, SwapError> {
        let [first, second, mut dependent] = [(); 3].map(|()| self.job(queue));
        dependent.after = [Dependency::new(first.id, AFTER_SUCCESS.into())].into();
        let ending = self.running_job(queue, UnitSet::default());
        let end = Event::End(ending.id, Outcome::Succeeded.into(), self.now);
        let waiting = first.id;
        self.apply(Event::Submit(vec![first, second, dependent, ending]))?;
        self.apply(end).map(|()| waiting)
    }

    /// An elastic job of two processes.
    fn submit_elastic(&mut self, queue: &str) -> Result<(), SwapError> {
        let mut processes = [(); 2].map(|()| self.job(queue));
        let elastic = Elastic { job: processes[0].id, threads: 1, items: None };
        for process in &mut processes {
            Arc::make_mut(&mut process.attributes).elastic = Some(elastic);
            process.alternatives = [Elastic::on_one_node(&self.alternative())].into();
        }
        self.apply(Event::Submit(processes.into()))
    }

    /// Adds running jobs if there are too few. On a full cluster they share a unit with another
    /// job, which does no harm since no cycle follows.
    fn start_victims(&mut self) -> Result<(), SwapError> {
        let state = self.scheduler.state();
        let running = state.booked().filter(|job| matches!(job.state, JobState::Running(_)));
        let missing = VICTIMS_MIN - running.take(VICTIMS_MIN).count();
        let free = UnitSet::from(state.cluster().units()).difference(&state.in_use());
        let units = free.iter().chain(std::iter::repeat(0)).take(missing);
        let victims =
            units.map(|unit| self.running_job(DEFAULT_QUEUE, Span::new(unit, unit + 1).into()));
        let victims = victims.collect();
        self.apply(Event::Restore(victims))
    }

    /// What the `admit` policy is shown of a made-up job.
    fn submission(&self, queue: &str) -> String {
        let (request, walltime) = (self.alternative().request.to_string(), Length(WALLTIME));
        let footprint = Footprint { nodes: 1, counts: [(self.leaf.clone(), 1)].into() };
        let alternatives = &[SizedAlternative { request: request.clone(), walltime, footprint }];
        let (queue, command, folder) = (queue.into(), vec!["true".into()], Some("/".into()));
        let spec = Spec { queue, request, walltime, command, folder, ..Spec::default() };
        let review = Review {
            update: None,
            spec: &spec.with_given([(Key::Request, true)]),
            user: USER,
            uid: NOBODY,
            gid: NOBODY,
            identity: &Identity::default(),
            user_jobs: 0,
            accounts: &[],
            tasks: 1,
            after: &[],
            alternatives,
            alternative: 0,
            reach: &self.scheduler.state().cluster().reach(&self.alternative().request),
        };
        review.to_json()
    }
}
