//! A scheduler that is validated at every step, and a builder of jobs.

use std::sync::Arc;

use super::policies::policies;
use crate::{
    AFTER_SUCCESS, Alternative, Booking, Cluster, Cycle, Dependency, Effect, Elastic, Event,
    GangTimeout, Group, Job, JobAttributes, JobId, JobState, Member, NODE, Outcome, Policies,
    QueueRules, QueueTree, Refusal, Request, Scheduler, Scope, Shape, Span, State, TaskGroup, Term,
    Time, UnitSet,
};

/// Nodes of one unit each, so that a unit's number is its node's.
pub(super) fn cluster(nodes: u32) -> Arc<Cluster> {
    cluster_of(vec![Shape::new(NODE, nodes, vec![Shape::new("core", 1, vec![])])])
}

pub(super) fn cluster_of(shapes: Vec<Shape>) -> Arc<Cluster> {
    Arc::new(Cluster::new(&[Group { shapes, ..Group::default() }]).unwrap())
}

pub(super) fn units(start: u32, end: u32) -> UnitSet {
    Span::new(start, end).into()
}

pub(super) fn booking(start: Time, units: UnitSet) -> Booking {
    Booking { start, walltime: 100, units, alternative: 0 }
}

/// A waiting job that asks for whole nodes for 100 seconds.
pub(super) fn job(id: u64, nodes: u32) -> Job {
    let request = Request::new(vec![Term::whole(NODE, nodes)]);
    Job::waiting(JobId(id), 0, Arc::default(), Alternative { request, walltime: 100 })
}

/// Placeholders from `first` on, and then as many tasks, of one node each. The timeout is 50.
pub(super) fn gang(first: u64, size: u32, is_hard: bool) -> Vec<Job> {
    let member = |index: u32| {
        let placeholder = (index < size).then_some(GangTimeout { after: 50, is_hard });
        let member =
            Member { gang: JobId(first), group: "g".into(), size, first_rank: 0, placeholder };
        job(first + u64::from(index), 1).with(|it| it.member = Some(Arc::new(member)))
    };
    (0..2 * size).map(member).collect()
}

/// The processes of an elastic job, of one node each.
pub(super) fn elastic(first: u64, processes: u64) -> Vec<Job> {
    let elastic = Some(Elastic { job: JobId(first), threads: 1, items: None });
    (first..first + processes).map(|id| job(id, 1).with(|it| it.elastic = elastic)).collect()
}

/// Tasks whose memory is fitted. Each asks for one unit of it.
pub(super) fn fitted_tasks(first: u64, tasks: i64) -> Vec<Job> {
    let mut group = TaskGroup::new(JobId(first), JobId(first), "g".into(), (0..tasks).collect(), 1);
    group.rules.fit_memory = true;
    let ids = group.ids();
    let attributes = Arc::new(JobAttributes { group: Some(Arc::new(group)), ..Default::default() });
    let request = Request::new(vec![Term::whole("memory", 1)]);
    let only = Alternative { request, walltime: 100 };
    ids.map(|id| Job::waiting(JobId(id), 0, Arc::clone(&attributes), only.clone())).collect()
}

impl Job {
    pub(super) fn with(mut self, change: impl FnOnce(&mut JobAttributes)) -> Self {
        change(Arc::make_mut(&mut self.attributes));
        self
    }

    pub(super) fn with_type(self, name: &str, value: &str) -> Self {
        self.with(|it| it.types.extend([(name.into(), value.into())]))
    }

    pub(super) fn dated(self, date: Time) -> Self {
        self.with(|it| it.start_at = Some(date))
    }

    pub(super) fn depending(self, dependency: Dependency) -> Self {
        Self { after: self.after.iter().cloned().chain([dependency]).collect(), ..self }
    }

    pub(super) fn behind(self, upstream: u64) -> Self {
        self.depending(after(upstream))
    }

    pub(super) fn running(self, start: Time, units: UnitSet) -> Self {
        Self { state: JobState::Running(booking(start, units)), attempts: 1, ..self }
    }
}

pub(super) fn after(upstream: u64) -> Dependency {
    Dependency::new(JobId(upstream), AFTER_SUCCESS.into())
}

pub(super) struct Fixture {
    pub(super) scheduler: Scheduler,
    pub(super) policies: Policies,
    pub(super) now: Time,
    /// Those of the last event or cycle.
    pub(super) effects: Vec<Effect>,
}

impl Fixture {
    pub(super) fn on(cluster: Arc<Cluster>) -> Self {
        let scheduler = Scheduler::new(State::new(cluster, 0, 0));
        Self { scheduler, policies: policies(), now: 0, effects: Vec::new() }
    }

    pub(super) fn new(nodes: u32, jobs: impl Into<Vec<Job>>) -> Self {
        let mut fixture = Self::on(cluster(nodes));
        fixture.submit(jobs);
        fixture
    }

    /// Guarantees the queue `owner` two units.
    pub(super) fn with_guarantee(mut self) -> Self {
        let rules = QueueRules { guaranteed: [("core".into(), 2)].into(), ..QueueRules::default() };
        self.policies.tree = Arc::new(QueueTree::new(&[("owner".into(), rules)].into()).unwrap());
        self
    }

    pub(super) fn state(&self) -> &State {
        self.scheduler.state()
    }

    pub(super) fn try_apply(&mut self, event: Event) -> Result<(), Refusal> {
        let result = self.scheduler.apply(event.clone());
        assert_eq!(self.state().validate(), Ok(()), "after {event:?}");
        self.effects = self.scheduler.take_effects();
        result
    }

    pub(super) fn apply(&mut self, event: Event) {
        self.try_apply(event).unwrap();
    }

    pub(super) fn refusal(&mut self, event: Event) -> String {
        self.try_apply(event).unwrap_err().to_string()
    }

    pub(super) fn submit(&mut self, jobs: impl Into<Vec<Job>>) {
        self.apply(Event::Submit(jobs.into()));
    }

    pub(super) fn end(&mut self, id: u64, outcome: Outcome) {
        self.apply(Event::End(JobId(id), outcome.into(), self.now));
    }

    /// Plans a forecast and commits it.
    pub(super) fn cycle(&mut self, now: Time) -> Cycle {
        self.cycle_for(now, Scope::Forecast)
    }

    pub(super) fn cycle_for(&mut self, now: Time, scope: Scope) -> Cycle {
        let cycle = self.cycle_with_faults(now, scope);
        assert_eq!(cycle.faults, []);
        cycle
    }

    pub(super) fn cycle_with_faults(&mut self, now: Time, scope: Scope) -> Cycle {
        self.now = now;
        let cycle = self.scheduler.cycle(now, &mut self.policies, scope);
        assert_eq!(self.state().validate(), Ok(()), "after the cycle at {now}");
        self.scheduler.commit(&cycle);
        assert_eq!(self.state().validate(), Ok(()), "after the commit at {now}");
        self.effects = self.scheduler.take_effects();
        cycle
    }

    pub(super) fn job(&self, id: u64) -> &Job {
        self.state().job(JobId(id)).unwrap()
    }

    pub(super) fn jobs(&self) -> Vec<Job> {
        let mut jobs = Vec::from_iter(self.state().entries.values().map(|it| it.job.clone()));
        jobs.sort_by_key(|job| job.id);
        jobs
    }

    /// Every job by id, with its state and its units: `1 running 0-1, 2 waiting`.
    pub(super) fn outline(&self) -> String {
        let one = |Job { id, state, .. }: &Job| match state.booking() {
            Some(booking) => format!("{id} {} {}", state.name(), booking.units),
            None => format!("{id} {}", state.name()),
        };
        Vec::from_iter(self.jobs().iter().map(one)).join(", ")
    }
}

impl Cycle {
    pub(super) fn start_of(&self, id: u64) -> Option<Time> {
        self.placements.iter().find(|it| it.job == JobId(id)).map(|it| it.booking.start)
    }

    /// Why a job has no booking, or no earlier one.
    pub(super) fn reason_of(&self, id: u64) -> String {
        let mut reasons = self.unplanned.iter().chain(&self.delays);
        reasons.find(|it| it.job == JobId(id)).unwrap().reason.to_string()
    }
}
