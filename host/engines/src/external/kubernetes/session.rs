//! From one listing to the next failure: making the pods agree with the run table.

use std::collections::HashMap;
use std::sync::Arc;

use kube::Client;
use kube::runtime::watcher::Event;
use slotwise_core::{Outcome, Time};
use slotwise_formats::engine::Kubernetes;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::Progress;
use super::api::{Call, Failure, Seen};
use super::error::Error;
use super::mirror::{Machine, Mirror};
use super::pod::Pod;
use crate::external::run_table::{RunTable, TrackedRun};
use crate::external::snapshot::{add, beyond};
use crate::external::{Amounts, ClusterSnapshot, ExternalJob, News, Part, Work};

/// How many calls may be under way. Explanations have a lane of their own, and hold up nothing.
const DECISIONS_AT_ONCE: usize = 32;
const EXPLANATIONS_AT_ONCE: usize = 2;
/// How long a pod is left alone after a call that was refused.
const RETRY: Time = 2;

pub(super) struct Answer {
    key: String,
    is_decision: bool,
    result: Result<(), Failure>,
}

enum Step {
    Wait,
    Make(Call),
    Tell(News),
}

pub(super) struct Session<'a> {
    client: Client,
    scheduler_name: &'a str,
    pub(super) run_table: &'a mut RunTable<Progress>,
    mirror: Mirror,
    listings: u8,
    pub(super) calls: JoinSet<Answer>,
    lanes: [Arc<Semaphore>; 2],
    /// When a pod may get its next explanation or decision; never while one is under way.
    busy: HashMap<(String, bool), Time>,
    /// Why the last decision for a pod was refused.
    refusals: HashMap<String, String>,
}

fn key_of(tracked: &TrackedRun<Progress>) -> &str {
    match &tracked.run.work {
        Work::Adopted(key) => key,
        Work::Own(..) => "",
    }
}

impl<'a> Session<'a> {
    pub(super) fn new(
        client: Client,
        settings: &'a Kubernetes,
        run_table: &'a mut RunTable<Progress>,
    ) -> Self {
        // The listing shows what came of earlier calls.
        for tracked in run_table.runs.values_mut() {
            tracked.progress.is_binding = false;
        }
        Self {
            client,
            scheduler_name: &settings.scheduler_name,
            run_table,
            mirror: Mirror::default(),
            listings: 0,
            calls: JoinSet::new(),
            lanes: [EXPLANATIONS_AT_ONCE, DECISIONS_AT_ONCE].map(|it| Arc::new(Semaphore::new(it))),
            busy: HashMap::new(),
            refusals: HashMap::new(),
        }
    }

    pub(super) fn has_listed(&self) -> bool {
        self.listings >= 2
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
                Event::InitDone => self.listings += 1,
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
                Event::InitDone => self.listings += 1,
                Event::Init => {}
            },
        }
    }

    pub(super) fn on_answer(
        &mut self,
        Answer { key, is_decision, result }: Answer,
    ) -> Result<(), Error> {
        match result {
            Err(Failure::Unanswered(cause)) => return Err(cause),
            Err(Failure::Refused(why)) if is_decision => {
                let runs =
                    self.run_table.runs.values_mut().filter(|tracked| key_of(tracked) == key);
                for tracked in runs {
                    tracked.progress.is_binding = false;
                }
                if self.refusals.insert(key.clone(), why.clone()).as_ref() != Some(&why) {
                    tracing::warn!("Kubernetes refused a call for the pod {key}: {why}");
                }
            }
            _ => {}
        }
        self.busy.insert((key, is_decision), crate::now() + RETRY);
        Ok(())
    }

    fn call(&mut self, key: &str, call: Call) -> bool {
        let is_decision = !matches!(call, Call::Explain(_));
        let slot = (key.to_owned(), is_decision);
        let Some(pod) = self.mirror.pods.get(key).filter(|_| !self.busy.contains_key(&slot)) else {
            return false;
        };
        let (client, address) = (self.client.clone(), pod.address.clone());
        let (lane, key) = (Arc::clone(&self.lanes[usize::from(is_decision)]), key.to_owned());
        self.busy.insert(slot, Time::MAX);
        self.calls.spawn(async move {
            let _turn = lane.acquire().await;
            Answer { key, is_decision, result: call.make(&client, &address).await }
        });
        true
    }

    pub(super) fn round(&mut self) {
        if !self.run_table.is_caught_up {
            return;
        }
        let now = crate::now();
        self.busy.retain(|_, until| *until > now);
        self.mirror.refresh();
        let endings = self.advance_runs(now);
        let (external_jobs, excuses) = self.mirror.external_jobs();
        self.tend(&external_jobs, excuses);
        self.mirror.pods.retain(|_, pod| !pod.is_deleted);
        self.refusals.retain(|key, _| self.mirror.pods.contains_key(key));

        let runs: HashMap<_, _> = self.run_table.runs.values().map(|it| (key_of(it), it)).collect();
        let nodes =
            self.mirror.nodes(self.mirror.usage(|key, node| runs.get(key)?.booked_on(node)));
        self.run_table.report(ClusterSnapshot { nodes, external_jobs, mirror: None }, endings);
    }

    fn advance_runs(&mut self, now: Time) -> Vec<News> {
        let (mut runs, mut endings) = (std::mem::take(&mut self.run_table.runs), Vec::new());
        let mut usage = self.mirror.usage(|_, _| None);
        for tracked in runs.values().filter(|tracked| tracked.progress.is_binding) {
            if let Some(pod) =
                self.mirror.pods.get(key_of(tracked)).filter(|pod| pod.node.is_none())
            {
                add(usage.entry(node_of(tracked).into()).or_default(), &pod.amounts);
            }
        }
        runs.retain(|_, tracked| {
            match self.step(tracked, &mut usage, now) {
                Step::Wait => {}
                Step::Make(call @ Call::Bind(_)) => {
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

    fn step(
        &self,
        tracked: &mut TrackedRun<Progress>,
        usage: &mut HashMap<String, Amounts>,
        now: Time,
    ) -> Step {
        let deleted = |tracked: &TrackedRun<_>| {
            tracked.exit(Outcome::Cancelled, None, Some("its pod was deleted".into()))
        };
        let Some(pod) = self.mirror.pods.get(key_of(tracked)) else {
            let why = Some("its pod went away while slotwise was not looking".into());
            return Step::Tell(tracked.exit(Outcome::Lost, None, why));
        };
        match &pod.ending {
            // The kubelet fails a pod that it has stopped for being deleted.
            Some((Outcome::Failed, ..)) if pod.is_deleting => return Step::Tell(deleted(tracked)),
            Some((outcome, code, why)) => {
                return Step::Tell(tracked.exit(*outcome, *code, why.clone()));
            }
            None if pod.is_deleted => return Step::Tell(deleted(tracked)),
            None if pod.is_deleting => return Step::Wait,
            None => {}
        }
        if pod.node.is_some() {
            tracked.enforce_walltime(tracked.run.start, now);
            return if tracked.must_stop(now) { Step::Make(Call::Evict) } else { Step::Wait };
        }
        if tracked.progress.is_binding {
            return Step::Wait;
        }
        // The API server binds a pod to anything, and the plan was made on older facts than these.
        let (node, Some(Ok(wish))) = (node_of(tracked), pod.wish()) else {
            return Step::Tell(tracked.unstarted());
        };
        let mut then = usage.get(node).cloned().unwrap_or_default();
        add(&mut then, &pod.amounts);
        let suits = self.mirror.machines.get(node).is_some_and(|machine| {
            let short = beyond(&then, &machine.node.amounts);
            machine.down.is_none()
                && wish.filter.passes(&machine.properties)
                && pod.amounts.keys().all(|level| !short.contains_key(level))
        });
        if !suits || tracked.stop.is_some() || tracked.is_late(now) {
            return Step::Tell(tracked.unstarted());
        }
        usage.insert(node.into(), then);
        Step::Make(Call::Bind(node.into()))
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
        for key in dismissed.clone() {
            self.call(&key, Call::Evict);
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
