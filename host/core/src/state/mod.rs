//! Everything that a scheduler knows, and that policies may read.

mod deferrals;
pub(crate) mod entry;
mod evictions;
pub(crate) mod facts;
pub(crate) mod hindrances;
pub(crate) mod indexes;
pub(crate) mod paused;
mod restore;
pub(crate) mod retry_pauses;
pub(crate) mod run_log;
mod sizings;
mod submission;
pub(crate) mod symbols;
mod throttles;
pub(crate) mod validate;

use std::collections::BTreeMap;
use std::sync::Arc;

use deferrals::Deferrals;
use evictions::Evictions;
use facts::Facts;
use hindrances::Hindrance;
use indexes::{Indexes, QueueChange};
use paused::PausedQueues;
use retry_pauses::{RetryPause, RetryPauses};
use sizings::Sizings;
use throttles::Throttles;

use crate::dependencies::sets::DependencySets;
use crate::elastic::ElasticJobs;
use crate::gang::{self, Gang};
use crate::ledger::Ledger;
use crate::matching::demands::Demands;
use crate::state::entry::{Entries, Entry};
use crate::state::symbols::Symbols;
use crate::{
    AccountTree, Booking, Cluster, Job, JobId, JobState, JobSummary, NodeId, NoteStore, Progress,
    QueueTree, Quotas, Seconds, Symbol, Time, UnitSet, Window, Zone,
};

/// Units on which nothing is planned for a time. What already runs on them carries on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outage {
    /// The units.
    pub units: UnitSet,
    /// When they are unavailable. It may end [`FOREVER`](crate::FOREVER).
    pub window: Window,
}

impl Outage {
    /// The units that the cluster's description says are down, for good.
    pub(crate) fn of_hardware(cluster: &Cluster) -> Option<Self> {
        let window = Window { start: -crate::FOREVER, end: crate::FOREVER };
        (!cluster.down().is_empty()).then(|| Self { units: cluster.down().clone(), window })
    }
}

/// A cluster with its jobs. Only a [`Scheduler`](crate::Scheduler) changes it. A clone shares the jobs.
#[derive(Clone, Debug)]
pub struct State {
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) origin: Time,
    pub(crate) now: Time,
    pub(crate) guard: Seconds,
    pub(crate) cycles: u64,
    pub(crate) entries: Entries,
    pub(crate) indexes: Indexes,
    pub(crate) evictions: Evictions,
    pub(crate) retry_pauses: RetryPauses,
    pub(crate) hindrances: Arc<BTreeMap<JobId, Hindrance>>,
    pub(crate) throttles: Throttles,
    pub(crate) elastic: ElasticJobs,
    pub(crate) quotas: Arc<Quotas>,
    /// The levels that any of them limits.
    pub(crate) quota_levels: Arc<[Arc<str>]>,
    pub(crate) tree: Arc<QueueTree>,
    pub(crate) outages: Vec<Outage>,
    pub(crate) paused: PausedQueues,
    pub(crate) dependencies: DependencySets,
    pub(crate) gangs: BTreeMap<JobId, Gang>,
    pub(crate) sizings: Sizings,
    pub(crate) notes: NoteStore,
    pub(crate) facts: Arc<Facts>,
    pub(crate) zone: Zone,
    pub(crate) deferrals: Deferrals,
    pub(crate) ledger: Ledger,
    pub(crate) accounts: Arc<AccountTree>,
    pub(crate) symbols: Symbols,
    pub(crate) demands: Demands,
}

impl State {
    /// An idle cluster whose history begins at `origin`, and that keeps `guard` idle after each job.
    pub fn new(cluster: Arc<Cluster>, origin: Time, guard: Seconds) -> Self {
        let outages = Vec::from_iter(Outage::of_hardware(&cluster));
        Self {
            cluster,
            origin,
            now: origin,
            guard,
            cycles: 0,
            entries: Entries::default(),
            indexes: Indexes::default(),
            evictions: Evictions::default(),
            retry_pauses: RetryPauses::default(),
            hindrances: Arc::default(),
            throttles: Throttles::default(),
            elastic: ElasticJobs::default(),
            quotas: Arc::default(),
            quota_levels: Arc::default(),
            tree: Arc::default(),
            outages,
            paused: PausedQueues::default(),
            dependencies: DependencySets::default(),
            gangs: BTreeMap::new(),
            sizings: Sizings::default(),
            notes: NoteStore::default(),
            facts: Arc::default(),
            zone: Zone::default(),
            deferrals: Deferrals::default(),
            ledger: Ledger::default(),
            accounts: Arc::default(),
            symbols: Symbols::default(),
            demands: Demands::default(),
        }
    }

    /// The hardware.
    pub fn cluster(&self) -> &Arc<Cluster> {
        &self.cluster
    }

    /// When this cluster's history begins.
    pub fn origin(&self) -> Time {
        self.origin
    }

    /// The time of the current cycle, or of the last one.
    pub fn now(&self) -> Time {
        self.now
    }

    /// The idle time that plans keep after every job.
    pub fn guard(&self) -> Seconds {
        self.guard
    }

    /// How many cycles have begun.
    pub fn cycles(&self) -> u64 {
        self.cycles
    }

    /// What is unavailable, and when.
    pub fn outages(&self) -> &[Outage] {
        &self.outages
    }

    /// The limits on what jobs may hold together.
    pub fn quotas(&self) -> &Arc<Quotas> {
        &self.quotas
    }

    /// Whether any quota or queue limits what jobs may hold.
    pub(crate) fn has_limits(&self) -> bool {
        !self.quotas.is_empty() || self.tree.has_limits
    }

    /// The paused queues, each with the cause.
    pub fn paused_queues(&self) -> impl Iterator<Item = (&str, &str)> {
        self.paused.iter().filter_map(|(queue, cause)| Some((self.text(queue)?, cause)))
    }

    /// What plugins remember.
    pub fn notes(&self) -> &NoteStore {
        &self.notes
    }

    /// What the site has fed in.
    pub fn facts(&self) -> &Facts {
        &self.facts
    }

    /// The site's time zone.
    pub fn zone(&self) -> &Zone {
        &self.zone
    }

    /// The name that a symbol stands for.
    pub fn text(&self, symbol: Symbol) -> Option<&str> {
        self.symbols.text(symbol).map(Arc::as_ref)
    }

    /// The symbol that stands for a name, if one does.
    pub fn symbol(&self, text: &str) -> Option<Symbol> {
        self.symbols.find(text)
    }

    /// A job, unless it was forgotten.
    pub fn job(&self, id: JobId) -> Option<&Job> {
        self.entries.get(&id).map(|entry| &entry.job)
    }

    /// How often in a row a live job has failed at once, if it has.
    pub fn retry_pause(&self, id: JobId) -> Option<RetryPause> {
        self.retry_pauses.get(id)
    }

    /// When the next pause between two attempts of a job ends.
    pub fn next_retry_pause_end(&self) -> Option<Time> {
        self.retry_pauses.next_end(self.now)
    }

    /// Whether the last cycle deferred a job, or a verdict on a dependency, until a known time.
    pub fn awaits_a_time(&self) -> bool {
        self.deferrals.has_times()
            || self.next_begin().is_some()
            || (self.dependencies.due_at().is_some() && self.queued().len() > 0)
    }

    /// The waiting and held jobs, in order of submission.
    pub fn queued(&self) -> impl ExactSizeIterator<Item = &Job> {
        let mut keys = self.indexes.queued().iter();
        (0..self.indexes.queued().len()).map(move |_| {
            let (_, id) = keys.next().expect("the list knows its length");
            &self.entries[id].job
        })
    }

    /// The running and reserved jobs, by the end of their walltime.
    pub fn booked(&self) -> impl DoubleEndedIterator<Item = &Job> + ExactSizeIterator {
        self.indexes.booked().iter().map(|(_, id)| &self.entries[id].job)
    }

    /// The running jobs as policies are shown them, by the end of their walltime.
    pub fn running(&self) -> impl Iterator<Item = &Job> {
        self.booked().filter(|job| {
            matches!(job.state, JobState::Running(_)) && !self.deferrals.hides(job.id)
        })
    }

    /// How many jobs of a user have not ended.
    pub fn live_jobs_of(&self, user: &str) -> u64 {
        self.symbols.find(user).map_or(0, |user| self.indexes.live_jobs_of(user).into())
    }

    /// The units that are down now, or that a job runs on.
    pub fn in_use(&self) -> UnitSet {
        let running = self.booked().filter(|job| matches!(job.state, JobState::Running(_)));
        let held = running.filter_map(|job| job.state.booking()).map(|booking| &booking.units);
        held.chain([&self.down()]).flat_map(UnitSet::spans).copied().collect()
    }

    /// The units that are unavailable now.
    pub(crate) fn down(&self) -> UnitSet {
        let now = Window::lasting(self.now, 1);
        let outages = self.outages.iter().filter(|outage| outage.window.overlaps(now));
        outages.flat_map(|outage| outage.units.spans()).copied().collect()
    }

    /// How many dependencies it holds, counting once those that tasks share.
    pub fn dependency_count(&self) -> usize {
        self.dependencies.link_count()
    }

    /// How many verdicts the `depend` policies have given.
    pub fn verdict_count(&self) -> u64 {
        self.dependencies.verdict_count()
    }

    /// How many dependencies of a job are not met. One on a run of tasks counts once.
    pub fn unmet_dependencies(&self, id: JobId) -> usize {
        let sets = self.entries.get(&id).into_iter().flat_map(Entry::dependency_sets);
        sets.map(|&set| self.dependencies.get(set).unmet()).sum()
    }

    /// How far each job that others depend on has come, in no order; `None` if it never existed.
    pub fn upstreams(&self) -> impl Iterator<Item = (JobId, Option<Progress>)> {
        self.dependencies.links().map(|link| (link.on, link.upstream))
    }

    /// Whether a job in memory depends on this one.
    pub fn has_dependents(&self, job: JobId) -> bool {
        self.dependencies.is_watched(job)
    }

    /// The units that a job holds, or else those that it would take from an idle cluster.
    pub fn footprint(&self, id: JobId) -> Option<&UnitSet> {
        footprint(self.entries.get(&id)?)
    }

    /// The nodes that pass a job's filters and have the levels that it asks for, lowest first.
    pub fn suitable_nodes(&self, id: JobId) -> Vec<NodeId> {
        let demands = self.entries.get(&id).into_iter().flat_map(|it| it.demands.iter().flatten());
        let mut nodes = Vec::from_iter(demands.flat_map(|it| it.suitable_nodes(&self.cluster)));
        nodes.sort();
        nodes.dedup();
        nodes
    }

    /// What policies are told about a job.
    pub fn summary(&self, id: JobId) -> Option<JobSummary> {
        self.entries.get(&id).map(|entry| self.summary_of(entry))
    }

    /// Whether a job that still waits is past the limit.
    pub(crate) fn is_overdue(&self, submitted: Time, wait_limit: Option<Seconds>) -> bool {
        wait_limit.is_some_and(|limit| self.now - submitted > Time::from(limit))
    }

    #[inline]
    pub(crate) fn summary_of(&self, entry: &Entry) -> JobSummary {
        let Entry { job, user, project, queue, .. } = entry;
        JobSummary {
            id: job.id,
            submitted: job.submitted,
            walltime: job.state.booking().map_or(entry.first_walltime, |booking| booking.walltime),
            units: footprint(entry).map_or(0, UnitSet::len),
            user: *user,
            project: *project,
            queue: *queue,
            priority: entry.priority,
            ready: self.dependencies.are_open(entry),
        }
    }

    pub(crate) fn queue_name(&self, queue: Symbol) -> &Arc<str> {
        self.symbols.text(queue).expect("queues are interned")
    }

    /// When a running or reserved job keeps others off its units, from now on.
    pub(crate) fn occupancy(&self, job: &Job) -> Option<Window> {
        let evicted =
            self.evictions.under_way().get(&job.id).map_or(Time::MAX, |eviction| eviction.until);
        let end = job.state.booking()?.end().min(evicted) + Time::from(self.guard);
        Some(match &job.state {
            JobState::Reserved(booking) => Window { start: booking.start, end }.since(self.now),
            // A job that has outlived its walltime is still there.
            _ => Window { start: self.now, end: end.max(self.now + 1) },
        })
    }

    /// How long an alternative keeps others off its units.
    pub(crate) fn length(&self, entry: &Entry, alternative: u32) -> Time {
        Time::from(entry.walltime(alternative)) + Time::from(self.guard)
    }

    /// Moves a job to another state, and keeps every index in step.
    pub(crate) fn set_state(&mut self, id: JobId, state: JobState) {
        let entry = self.entries.get_mut(&id).expect("the job was looked up first");
        self.indexes.update(entry, false);
        self.throttles.update(entry, false);
        gang::index(&mut self.gangs, entry, false);
        if state.outcome().is_some() {
            entry.job.pending_action = None;
            self.retry_pauses.remove(id);
        }
        entry.job.state = state;
        self.evictions.on_new_state(&entry.job);
        self.dependencies.update(&entry.job);
        self.elastic.track(entry);
        self.indexes.update(entry, true);
        self.throttles.update(entry, true);
        gang::index(&mut self.gangs, entry, true);
    }

    /// Moves the start of a running job, and the end of its grace, by this many seconds.
    pub(crate) fn redate(&mut self, id: JobId, shift: Time) {
        self.rebook(id, |booking| booking.start += shift);
        self.evictions.postpone(id, shift);
    }

    /// Changes a running job's booking.
    pub(crate) fn rebook(&mut self, id: JobId, change: impl FnOnce(&mut Booking)) {
        let entry = self.entries.get_mut(&id).expect("the job was looked up first");
        self.indexes.update(entry, false);
        if let JobState::Running(booking) = &mut entry.job.state {
            change(booking);
        }
        self.indexes.update(entry, true);
    }

    /// Drops a job that has ended.
    pub(crate) fn forget(&mut self, id: JobId) {
        let entry = self.entries.remove(&id).expect("the job was looked up first");
        debug_assert!(entry.job.state.outcome().is_some(), "live job {id} is forgotten");
        for &set in entry.dependency_sets() {
            self.dependencies.leave(set, id);
        }
        self.sizings.remove(&entry.job);
        self.evictions.forget(id);
    }

    /// Running jobs keep those of their unit numbers that the new cluster has.
    pub(crate) fn reshape(&mut self, cluster: Arc<Cluster>, guard: Seconds) {
        self.cluster = cluster;
        self.guard = guard;
        self.demands = Demands::default();
        let all = UnitSet::from(self.cluster.units());
        self.elastic.unbind_all();
        for outage in &mut self.outages {
            outage.units = outage.units.intersection(&all);
        }
        for Entry { job, demands, .. } in self.entries.values_mut() {
            *demands = job
                .alternatives
                .iter()
                .map(|alternative| self.demands.compile(&alternative.request, &self.cluster))
                .collect();
            if let JobState::Running(booking) | JobState::Reserved(booking) = &mut job.state {
                booking.units = booking.units.intersection(&all);
            }
        }
        self.find_short_reservations();
    }

    /// Moves the jobs whose place in line may have changed since the last call to the end of
    /// `changes`. Returns whether they are all, but for those that time or a hindrance has moved.
    pub(crate) fn take_queue_changes(&mut self, changes: &mut Vec<QueueChange>) -> bool {
        let is_whole = self.indexes.take_changes(changes);
        let Some(moved) = self.dependencies.take_moved() else { return false };
        let jobs = moved.iter().flat_map(|&set| &self.dependencies.get(set).jobs);
        changes.extend(jobs.map(|job| QueueChange::of(&self.entries[job])));
        is_whole
    }

    pub(crate) fn entry_mut(&mut self, id: JobId) -> &mut Entry {
        self.entries.get_mut(&id).expect("the job was looked up first")
    }
}

fn footprint(entry: &Entry) -> Option<&UnitSet> {
    entry.job.state.booking().map(|booking| &booking.units).or_else(|| entry.idle_match().ok())
}
