//! From one listing to the next failure: making the pods agree with the run table.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use kube::runtime::watcher::Event;
use slotwise_core::{Hindrance, Outcome, Time};
use slotwise_formats::engine::Kubernetes;

use super::Progress;
use super::api::{CONFLICT, Call, FORBIDDEN, Failure, NOT_FOUND, Refusal};
use super::calls::{Answer, Calls};
use super::error::Error;
use super::mirror::{Machine, Mirror};
use super::pod::{Bound, Pod};
use super::rights::Lacks;
use super::watches::{Kind, Seen};
use super::workload::Workload;
use crate::external::run_table::{RunTable, TrackedRun};
use crate::external::snapshot::{add, beyond};
use crate::external::{
    Amounts, ClusterSnapshot, ExternalJob, FoundRun, Hindrances, MirroredRun, News, Part,
    UNLIMITED, Whom, Work,
};

/// How long a pod is left alone after a call that was refused, or that the watch has yet to show.
const RETRY: Time = 2;
/// How long the daemon has to take up a run that was found, before its walltime is enforced without it.
const TAKE_UP_PATIENCE: Time = 10;

const CANCELLED: &str = "was cancelled";
const TIMED_OUT: &str = "has reached its walltime";

enum Step {
    Wait,
    Make(Call),
    Tell(News),
}

/// What pods have, or are being bound to.
struct Taken {
    /// By node.
    amounts: HashMap<String, Amounts>,
    /// The keys of the claims that only one pod may use at a time.
    claims: HashSet<String>,
}

impl Taken {
    fn add(&mut self, pod: &Pod, node: &str) {
        add(self.amounts.entry(node.into()).or_default(), &pod.amounts);
        if let Some(Ok(wish)) = pod.wish() {
            self.claims.extend(wish.exclusive.iter().cloned());
        }
    }
}

/// What the daemon has heard in this session.
#[derive(Default)]
struct Told {
    hindrances: Option<BTreeMap<String, Hindrance>>,
    found: Option<Vec<FoundRun>>,
    lacks: Option<Option<String>>,
}

pub(super) struct Session<'a> {
    scheduler_name: &'a str,
    pub(super) run_table: &'a mut RunTable<Progress>,
    pub(super) calls: Calls,
    mirror: Mirror,
    unlisted: HashSet<Kind>,
    first_round: Option<Time>,
    /// The version of each waiting pod that an earlier leader may still bind, and what it is to be told.
    unfenced: HashMap<String, (String, Arc<str>)>,
    /// The pods whose Jobs have been told to fail, or cannot be.
    released: HashSet<String>,
    /// Why the last decision for a pod was refused.
    refusals: HashMap<String, String>,
    lacks: Lacks,
    told: Told,
}

fn key_of(tracked: &TrackedRun<Progress>) -> &str {
    match &tracked.run.work {
        Work::Adopted(key) => key,
        Work::Own(..) => "",
    }
}

impl<'a> Session<'a> {
    pub(super) fn new(
        calls: Calls,
        settings: &'a Kubernetes,
        run_table: &'a mut RunTable<Progress>,
    ) -> Self {
        // The listing shows what came of earlier calls.
        for tracked in run_table.runs.values_mut() {
            tracked.progress.is_binding = false;
        }
        Self {
            scheduler_name: &settings.scheduler_name,
            run_table,
            calls,
            mirror: Mirror::default(),
            unlisted: Kind::ALL.into(),
            first_round: None,
            unfenced: HashMap::new(),
            released: HashSet::new(),
            refusals: HashMap::new(),
            lacks: Lacks::default(),
            told: Told::default(),
        }
    }

    pub(super) fn has_listed(&self) -> bool {
        self.unlisted.is_empty()
    }

    pub(super) fn see(&mut self, seen: Seen) {
        match seen {
            Seen::Node(event) => match *event {
                Event::Apply(node) | Event::InitApply(node) => {
                    let machine = Machine::new(node);
                    self.mirror.machines.insert(machine.node.name.clone(), machine);
                }
                Event::Delete(node) => {
                    drop(self.mirror.machines.remove(&node.metadata.name.unwrap_or_default()))
                }
                Event::InitDone => drop(self.unlisted.remove(&Kind::Node)),
                Event::Init => {}
            },
            Seen::Pod(event) => match *event {
                Event::Apply(pod) | Event::InitApply(pod) => {
                    let pod = Pod::new(pod, self.scheduler_name);
                    self.mirror.pods.insert(pod.address.key(), pod);
                }
                Event::Delete(pod) => {
                    let pod = Pod::new(pod, self.scheduler_name);
                    // It may have ended since the last round, which must still learn how.
                    self.mirror.pods.insert(pod.address.key(), pod.deleted());
                }
                Event::InitDone => drop(self.unlisted.remove(&Kind::Pod)),
                Event::Init => {}
            },
            Seen::Stored(stored) => {
                if let Some(kind) = self.mirror.storage.see(stored) {
                    self.unlisted.remove(&kind);
                }
            }
        }
    }

    pub(super) fn on_answer(&mut self, Answer { key, call, result }: Answer) -> Result<(), Error> {
        let refusal = match result {
            Ok(()) => None,
            Err(Failure::Refused(refusal)) => Some(refusal),
            Err(Failure::Unanswered(cause)) => return Err(cause),
        };
        let (is_settled, code) =
            (refusal.as_ref().is_none_or(Refusal::is_final), refusal.as_ref().map(|it| it.code));
        let mut rest = RETRY;
        match &call {
            Call::Fence(_) if is_settled => {
                self.unfenced.remove(&key);
                rest = 0;
            }
            Call::FailJob(..) | Call::FailIndex if is_settled => {
                self.released.insert(key.clone());
                rest = 0;
            }
            Call::Bind(..) if refusal.is_some() => {
                for tracked in self.run_table.runs.values_mut().filter(|it| key_of(it) == key) {
                    tracked.progress.is_binding = false;
                }
                rest = if code == Some(CONFLICT) { 0 } else { RETRY };
            }
            _ => {}
        }
        if matches!(call, Call::FailJob(..)) {
            self.lacks.jobs = code == Some(FORBIDDEN);
        }
        // Either of these means only that the watch is behind.
        if let Some(Refusal { code, message }) = refusal
            && ![CONFLICT, NOT_FOUND].contains(&code)
            && !matches!(call, Call::Explain(_))
            && self.refusals.insert(key.clone(), message.clone()).as_ref() != Some(&message)
        {
            tracing::warn!("Kubernetes refused a call for the pod {key}: {message}");
        }
        self.calls.rest(key, &call, crate::now() + rest);
        Ok(())
    }

    fn call(&mut self, key: &str, call: Call) -> bool {
        self.mirror.pods.get(key).is_some_and(|pod| self.calls.make(&pod.address, call))
    }

    /// A leader that was frozen may send, when it resumes, the bindings that it was about to. Each names
    /// its pod's version, so none can succeed once every waiting pod has changed.
    pub(super) fn begin_fence(&mut self, identity: &str) {
        let now = jiff::Timestamp::now();
        let message: Arc<str> = format!("slotwise: {identity} has taken over at {now:.3}").into();
        for (key, pod) in self.mirror.pods.iter().filter(|(_, pod)| pod.waiting.is_some()) {
            self.unfenced.insert(key.clone(), (pod.address.version.clone(), Arc::clone(&message)));
        }
    }

    /// Returns whether no earlier leader can bind a pod any more.
    pub(super) fn advance_fence(&mut self) -> bool {
        self.calls.end_rests(crate::now());
        self.unfenced.retain(|key, (version, message)| {
            let pod = self.mirror.pods.get(key).filter(|pod| pod.address.version == *version);
            pod.map(|pod| self.calls.make(&pod.address, Call::Fence(message.to_string()))).is_some()
        });
        self.unfenced.is_empty()
    }

    pub(super) fn round(&mut self) {
        if !self.run_table.is_caught_up {
            return;
        }
        let now = crate::now();
        self.mirror.refresh();
        let endings = self.advance_runs(now);
        let (mut external_jobs, excuses) = self.mirror.external_jobs();
        self.tend(&external_jobs, excuses);
        let hindrances = self.mirror.hindrances(&external_jobs);
        let found = self.find_runs(&mut external_jobs, now);
        self.mirror.pods.retain(|_, pod| !pod.is_deleted);
        self.refusals.retain(|key, _| self.mirror.pods.contains_key(key));
        self.released.retain(|key| self.mirror.pods.contains_key(key));

        self.lacks.set_storage(self.mirror.storage.is_forbidden());
        self.lacks.lease = self.calls.why_alone();
        // A job is held back before the snapshot brings it, and let go after that has brought its filter.
        let mut both = self.told.hindrances.clone().unwrap_or_default();
        both.extend(hindrances.clone());
        self.tell_hindrances(both);
        let news = [
            if_new(&mut self.told.found, found).map(News::Found),
            if_new(&mut self.told.lacks, self.lacks.describe()).map(News::LacksRights),
        ];
        for news in news.into_iter().flatten() {
            self.run_table.tell(news);
        }
        let runs: HashMap<_, _> = self.run_table.runs.values().map(|it| (key_of(it), it)).collect();
        let nodes =
            self.mirror.nodes(self.mirror.usage(|key, node| runs.get(key)?.booked_on(node)));
        self.run_table.report(ClusterSnapshot { nodes, external_jobs, mirror: None }, endings);
        self.tell_hindrances(hindrances);
    }

    fn tell_hindrances(&mut self, by_key: BTreeMap<String, Hindrance>) {
        if let Some(by_key) = if_new(&mut self.told.hindrances, by_key) {
            let jobs = by_key.into_iter().map(|(key, it)| (Whom::Adopted(key), it)).collect();
            self.run_table.tell(News::Hindered(Hindrances { jobs, ..Hindrances::default() }));
        }
    }

    /// The pods that another replica has bound, which join the `external_jobs`. Their walltimes hold
    /// even if the daemon does not admit them.
    fn find_runs(&mut self, external_jobs: &mut Vec<Arc<ExternalJob>>, now: Time) -> Vec<FoundRun> {
        let is_late = now > *self.first_round.get_or_insert(now) + TAKE_UP_PATIENCE;
        let known: HashSet<_> = self.run_table.runs.values().map(key_of).collect();
        let mut found = Vec::new();
        for (key, pod) in &self.mirror.pods {
            let (Some(&(Bound { start, walltime }, _)), Some(node)) =
                (pod.bound.as_deref(), &pod.node)
            else {
                continue;
            };
            if known.contains(key.as_str()) {
                continue;
            }
            if is_late && walltime < UNLIMITED && start + Time::from(walltime) < now {
                let call = self.end_work(key, pod, TIMED_OUT).unwrap_or(Call::Evict);
                self.calls.make(&pod.address, call);
            } else if let Some(job) = pod.bound_job() {
                let nodes = vec![(node.clone(), pod.amounts.clone())];
                found.push(FoundRun {
                    key: key.clone(),
                    run: MirroredRun { start, walltime, nodes },
                });
                external_jobs.push(Arc::new(job));
            }
        }
        found
    }

    fn advance_runs(&mut self, now: Time) -> Vec<News> {
        let (mut runs, mut endings) = (std::mem::take(&mut self.run_table.runs), Vec::new());
        let mut taken =
            Taken { amounts: self.mirror.usage(|_, _| None), claims: self.mirror.used_claims() };
        for tracked in runs.values().filter(|tracked| tracked.progress.is_binding) {
            if let Some(pod) =
                self.mirror.pods.get(key_of(tracked)).filter(|pod| pod.node.is_none())
            {
                taken.add(pod, node_of(tracked));
            }
        }
        runs.retain(|_, tracked| {
            match self.step(tracked, &mut taken, now) {
                Step::Wait => {}
                Step::Make(call @ Call::Bind(..)) => {
                    tracked.progress.is_binding = self.call(key_of(tracked), call)
                }
                Step::Make(call) => drop(self.call(key_of(tracked), call)),
                Step::Tell(news) => {
                    endings.push(news);
                    return false;
                }
            }
            true
        });
        self.run_table.runs = runs;
        endings
    }

    fn step(&self, tracked: &mut TrackedRun<Progress>, taken: &mut Taken, now: Time) -> Step {
        let Some(pod) = self.mirror.pods.get(key_of(tracked)) else {
            let why = Some("its pod went away while slotwise was not looking".into());
            return Step::Tell(tracked.exit(Outcome::Lost, None, why));
        };
        // Another replica has led in between, and its binding is the one that counts.
        if let Some((bound, _)) = pod.bound.as_deref()
            && !tracked.progress.is_binding
            && (pod.node.as_deref() != Some(node_of(tracked))
                || bound.start <= now && tracked.is_late(bound.start))
        {
            return Step::Tell(tracked.unstarted());
        }
        if pod.node.is_some() && pod.ending.is_none() && !pod.is_deleting && !pod.is_deleted {
            tracked.enforce_walltime(tracked.run.start, now);
        }
        let outcome = pod.ending.as_ref().map(|&(outcome, ..)| outcome);
        let why_over = match (tracked.stop, outcome) {
            (_, Some(Outcome::Succeeded)) => None,
            (Some((_, Outcome::Cancelled)), _) => Some(CANCELLED),
            (Some((_, Outcome::TimedOut)), _) | (None, Some(Outcome::TimedOut)) => Some(TIMED_OUT),
            _ => None,
        };
        if let Some(call) = why_over.and_then(|why| self.end_work(key_of(tracked), pod, why)) {
            return Step::Make(call);
        }
        let deleted = || tracked.exit(Outcome::Cancelled, None, Some("its pod was deleted".into()));
        match &pod.ending {
            // The kubelet fails a pod that it has stopped for being deleted.
            Some((Outcome::Failed, ..)) if pod.is_deleting => Step::Tell(deleted()),
            Some((outcome, code, why)) => Step::Tell(tracked.exit(*outcome, *code, why.clone())),
            None if pod.is_deleted => Step::Tell(deleted()),
            None if pod.is_deleting => Step::Wait,
            None if pod.node.is_some() && tracked.must_stop(now) => Step::Make(Call::Evict),
            None if pod.node.is_some() || tracked.progress.is_binding => Step::Wait,
            None => self.bind(tracked, pod, taken, now),
        }
    }

    /// The API server binds a pod to anything, and the plan was made on older facts than these.
    fn bind(
        &self,
        tracked: &TrackedRun<Progress>,
        pod: &Pod,
        taken: &mut Taken,
        now: Time,
    ) -> Step {
        let (node, Some(Ok(wish))) = (node_of(tracked), pod.wish()) else {
            return Step::Tell(tracked.unstarted());
        };
        let mut then = taken.amounts.get(node).cloned().unwrap_or_default();
        add(&mut then, &pod.amounts);
        let suits = self.mirror.machines.get(node).is_some_and(|machine| {
            let short = beyond(&then, &machine.node.amounts);
            machine.down.is_none()
                && wish.filter.passes(&machine.properties)
                && pod.amounts.keys().all(|level| !short.contains_key(level))
        });
        let is_hindered = wish.hindrance(&taken.claims).is_some();
        if !suits || is_hindered || tracked.stop.is_some() || tracked.is_late(now) {
            return Step::Tell(tracked.unstarted());
        }
        taken.add(pod, node);
        let bound = Bound { start: tracked.run.start, walltime: tracked.run.walltime };
        Step::Make(Call::Bind(node.into(), bound))
    }

    /// The call that must come before a pod is stopped for good, so that it is not created again.
    fn end_work(&self, key: &str, pod: &Pod, why: &str) -> Option<Call> {
        match pod.workload.as_ref().filter(|_| !pod.is_deleted && !self.released.contains(key))? {
            Workload::Job(job) => {
                Some(Call::FailJob(job.clone(), format!("the pod {} {why}", pod.address.name)))
            }
            Workload::Index => Some(Call::FailIndex),
            Workload::FailedIndex => None,
        }
    }

    /// Removes the waiting pods that the daemon is done with, and tells the others why they wait.
    fn tend(&mut self, external_jobs: &[Arc<ExternalJob>], mut excuses: HashMap<String, String>) {
        let RunTable { dismissed, explanations, runs, .. } = &mut *self.run_table;
        let is_waiting =
            |key: &str| self.mirror.pods.get(key).is_some_and(|it| it.waiting.is_some());
        // What is said of a gang is said of its pods.
        for external_job in external_jobs {
            if let Part::Member { gang, .. } = &external_job.part
                && let Some(text) = explanations.get(gang)
            {
                excuses.insert(external_job.key.clone(), text.clone());
            }
        }
        let is_gang = |key: &str| external_jobs.iter().any(|it| it.key == key);
        dismissed.retain(|key| is_waiting(key));
        explanations.retain(|key, _| is_waiting(key) || key.contains("@gang-") && is_gang(key));
        for tracked in runs.values() {
            explanations.remove(key_of(tracked));
        }

        let refused =
            self.refusals.iter().map(|(key, why)| (key.clone(), format!("was refused: {why}")));
        let mut texts = explanations.clone();
        texts.extend(refused.chain(excuses));
        let dismissed = dismissed.clone();
        for (key, pod) in self.mirror.pods.iter().filter(|(_, pod)| pod.waiting.is_some()) {
            if pod.is_spent() {
                self.calls.make(&pod.address, Call::FailPod);
            } else if dismissed.contains(key) {
                // Its eviction might not count as a failure, so it is failed once the watch shows it spent.
                let will_be_spent = matches!(pod.workload, Some(Workload::Index))
                    && !self.refusals.contains_key(key);
                let call = match self.end_work(key, pod, CANCELLED) {
                    None if will_be_spent => continue,
                    call => call.unwrap_or(Call::Evict),
                };
                self.calls.make(&pod.address, call);
            }
        }
        for (key, text) in texts {
            let message = format!("slotwise: {text}");
            let waiting = self.mirror.pods.get(&key).and_then(|pod| pod.waiting.as_ref());
            if waiting.is_some_and(|waiting| waiting.said != message) {
                self.call(&key, Call::Explain(message));
            }
        }
    }
}

fn node_of(tracked: &TrackedRun<Progress>) -> &str {
    tracked.run.nodes.first().map_or("", |(node, _)| node)
}

/// `value`, unless it is what was `told` last.
fn if_new<T: Clone + PartialEq>(told: &mut Option<T>, value: T) -> Option<T> {
    (told.as_ref() != Some(&value)).then(|| told.insert(value).clone())
}
