//! Dependencies, and what the `depend` policy last said of each.
//!
//! A *gate* is one list of dependencies together with the jobs that wait behind it. All tasks of
//! an array share a gate, so an array after an array costs their sum and not their product.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use crate::{Dependency, JobId, Progress, Reason, Symbol, Verdict};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct GateId(u64);

/// A gate, and a place in its list.
pub(crate) type LinkId = (GateId, usize);

/// One dependency of a gate.
#[derive(Clone, Debug)]
pub(crate) struct Link {
    pub(crate) on: JobId,
    pub(crate) kind: Arc<str>,
    /// A copy, so that the upstream job can be forgotten. `None` if there never was such a job.
    pub(crate) upstream: Option<Progress>,
    /// `None` until the policy has seen this `upstream`.
    pub(crate) verdict: Option<Verdict>,
}

impl Link {
    /// Why this link, which is not satisfied, holds its jobs back.
    pub(crate) fn reason(&self) -> Reason {
        match (self.upstream, self.verdict) {
            (None, _) => Reason::UnknownUpstream(self.on),
            (Some(_), None) => Reason::Unjudged(self.on),
            (Some(upstream), Some(_)) => {
                Reason::Blocked { on: self.on, kind: Arc::clone(&self.kind), upstream }
            }
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Gate {
    pub(crate) queue: Symbol,
    pub(crate) jobs: BTreeSet<JobId>,
    pub(crate) links: Vec<Link>,
    /// The links that keep the jobs from being planned at all.
    blocking: BTreeSet<usize>,
    /// The links that let the jobs be planned, but only behind the upstream job.
    pub(crate) behind: BTreeSet<usize>,
}

impl Gate {
    pub(crate) fn blocker(&self) -> Option<&Link> {
        self.blocking.first().map(|&index| &self.links[index])
    }

    pub(crate) fn is_open(&self) -> bool {
        self.blocking.is_empty() && self.behind.is_empty()
    }

    fn set(&mut self, index: usize, verdict: Option<Verdict>) {
        self.links[index].verdict = verdict;
        self.blocking.remove(&index);
        self.behind.remove(&index);
        match verdict {
            Some(Verdict::Satisfied) => false,
            Some(Verdict::PlanBehind) => self.behind.insert(index),
            Some(Verdict::Wait | Verdict::Never) | None => self.blocking.insert(index),
        };
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Gates {
    gates: HashMap<GateId, Gate>,
    /// The links that lead to each upstream job.
    watchers: HashMap<JobId, BTreeSet<LinkId>>,
    unjudged: BTreeSet<LinkId>,
    next_id: u64,
    pub(crate) link_count: usize,
}

impl Gates {
    pub(crate) fn get(&self, gate: GateId) -> &Gate {
        &self.gates[&gate]
    }

    fn get_mut(&mut self, gate: GateId) -> &mut Gate {
        self.gates.get_mut(&gate).expect("a gate lives as long as its jobs")
    }

    pub(crate) fn add(
        &mut self,
        queue: Symbol,
        after: &[Dependency],
        progress: impl Fn(JobId) -> Option<Progress>,
    ) -> GateId {
        let id = GateId(self.next_id);
        self.next_id += 1;
        self.link_count += after.len();
        let mut links = Vec::with_capacity(after.len());
        for (index, Dependency { on, kind }) in after.iter().cloned().enumerate() {
            let upstream = progress(on);
            self.watchers.entry(on).or_default().insert((id, index));
            self.unjudged.extend(upstream.map(|_| (id, index)));
            links.push(Link { on, kind, upstream, verdict: None });
        }
        let blocking = (0..links.len()).collect();
        self.gates.insert(
            id,
            Gate { queue, jobs: BTreeSet::new(), links, blocking, behind: BTreeSet::new() },
        );
        id
    }

    pub(crate) fn join(&mut self, gate: GateId, job: JobId) {
        self.get_mut(gate).jobs.insert(job);
    }

    pub(crate) fn leave(&mut self, id: GateId, job: JobId) {
        let gate = self.get_mut(id);
        gate.jobs.remove(&job);
        if !gate.jobs.is_empty() {
            return;
        }
        for (index, link) in
            self.gates.remove(&id).into_iter().flat_map(|gate| gate.links).enumerate()
        {
            self.link_count -= 1;
            self.unjudged.remove(&(id, index));
            let watchers = self.watchers.entry(link.on).or_default();
            watchers.remove(&(id, index));
            if watchers.is_empty() {
                self.watchers.remove(&link.on);
            }
        }
    }

    pub(crate) fn links(&self) -> impl Iterator<Item = &Link> {
        self.gates.values().flat_map(|gate| &gate.links)
    }

    /// The links that lead to a job.
    pub(crate) fn watching(&self, job: JobId) -> impl Iterator<Item = LinkId> + '_ {
        self.watchers.get(&job).into_iter().flatten().copied()
    }

    /// Takes back every verdict that was given on other progress of this job.
    pub(crate) fn update(&mut self, job: JobId, progress: Progress) {
        for (id, index) in self.watching(job).collect::<Vec<_>>() {
            let upstream = &mut self.get_mut(id).links[index].upstream;
            if upstream.replace(progress) != Some(progress) {
                self.reopen((id, index));
            }
        }
    }

    /// Takes back the verdicts of one gate.
    pub(crate) fn reopen_gate(&mut self, id: GateId) {
        (0..self.get(id).links.len()).for_each(|index| self.reopen((id, index)));
    }

    /// Takes back every verdict, for a new policy to give.
    pub(crate) fn reopen_all(&mut self) {
        self.gates
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|id| self.reopen_gate(id));
    }

    fn reopen(&mut self, (id, index): LinkId) {
        let gate = self.get_mut(id);
        if gate.links[index].upstream.is_some() {
            gate.set(index, None);
            self.unjudged.insert((id, index));
        }
    }

    pub(crate) fn unjudged(&self) -> impl ExactSizeIterator<Item = LinkId> + '_ {
        self.unjudged.iter().copied()
    }

    pub(crate) fn judge(&mut self, (id, index): LinkId, verdict: Verdict) {
        self.unjudged.remove(&(id, index));
        self.get_mut(id).set(index, Some(verdict));
    }
}
