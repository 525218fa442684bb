//! Dependencies, and what the `depend` policy last said of each.
//!
//! A *dependency set* is some links to upstream jobs, together with the jobs that wait for them.
//! Tasks that share a list of dependencies share one set for those on single jobs. A dependency on
//! a run of tasks is a set of its own, which all tasks of a job share whatever else each waits for.
//! So a group after a group costs their sum and not their product.

mod validate;

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use crate::collections::{ChangeLog, Id, IdMap, SortedList};
use crate::dependencies::dependency::UpstreamStatus;
use crate::state::entry::Entry;
use crate::{
    AFTER_FAILURE, Dependency, Job, JobId, OnRetry, PendingAction, Progress, Reason, Symbol, Time,
    Verdict,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct DependencySetId(u64);

impl Id for DependencySetId {
    #[inline]
    fn number(self) -> u64 {
        self.0
    }
}

/// A whole job, the queue of its tasks, and the run of tasks that they wait for.
type SpanKey = (JobId, Symbol, Dependency);

/// A set, and a place in its list.
pub(crate) type LinkId = (DependencySetId, usize);

/// A verdict, and whether it stands. Of two, the greater counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Judgement {
    pub(crate) verdict: Verdict,
    /// If not, time or a fact may change it.
    pub(crate) is_settled: bool,
}

impl Judgement {
    pub(crate) const SATISFIED: Self = Self { verdict: Verdict::Satisfied, is_settled: true };
}

/// One dependency of a set.
#[derive(Clone, Debug)]
pub(crate) struct Link {
    pub(crate) on: JobId,
    pub(crate) kind: Arc<str>,
    on_retry: OnRetry,
    /// A copy, so that the upstream job can be forgotten. `None` if there never was such a job.
    pub(crate) upstream: Option<Progress>,
    /// `None` until the policy has seen this `upstream`.
    pub(crate) verdict: Option<Verdict>,
    is_settled: bool,
}

impl Link {
    /// Whether its verdict stands unless someone retries the upstream job.
    pub(crate) fn is_final(&self) -> bool {
        self.verdict.is_some()
            && self.is_settled
            && matches!(self.upstream, Some(Progress::Ended(_)))
    }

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

/// How the links of a set add up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Form {
    /// Each is a dependency.
    List,
    /// They are one dependency, which needs them all.
    All,
    /// They are one dependency, which needs one of them.
    Any,
    /// They are one dependency, which needs one of them once all have ended.
    AnyAtTheEnd,
}

/// All that a set means for its jobs' places in line.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Standing {
    is_blocked: bool,
    is_open: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct DependencySet {
    pub(crate) queue: Symbol,
    pub(crate) jobs: BTreeSet<JobId>,
    pub(crate) links: Vec<Link>,
    form: Form,
    span: Option<Box<SpanKey>>,
    /// The links that keep the jobs from being planned at all, unless any other will do.
    blocking: BTreeSet<usize>,
    /// The links that let the jobs be planned, but only behind the upstream job.
    pub(crate) behind: BTreeSet<usize>,
    never: BTreeSet<usize>,
    /// Where all must have ended: the links that are neither satisfied nor final.
    unfinished: BTreeSet<usize>,
    /// Where any link will do: those whose success is being redone, and must be waited for.
    redone: BTreeSet<usize>,
    /// Whether a retry has sent its jobs back since the last verdict, so that none can have run.
    is_swept: bool,
}

impl DependencySet {
    fn is_blocked(&self) -> bool {
        match self.form {
            Form::Any => self.blocking.len() == self.links.len() || !self.redone.is_empty(),
            Form::AnyAtTheEnd => {
                self.blocking.len() == self.links.len() || !self.unfinished.is_empty()
            }
            Form::List | Form::All => !self.blocking.is_empty(),
        }
    }

    /// Whether one satisfied link can be enough.
    fn takes_any(&self) -> bool {
        matches!(self.form, Form::Any | Form::AnyAtTheEnd)
    }

    fn is_open(&self) -> bool {
        !self.is_blocked() && self.behind.is_empty()
    }

    fn standing(&self) -> Standing {
        Standing { is_blocked: self.is_blocked(), is_open: self.is_open() }
    }

    /// Whether the verdicts say that it will never open.
    pub(crate) fn is_hopeless(&self) -> bool {
        self.never.len() >= if self.takes_any() { self.links.len() } else { 1 }
    }

    /// Why it keeps its jobs from being planned, if it does.
    fn reason(&self) -> Option<Reason> {
        let awaited = self.redone.first().or(self.unfinished.first());
        let link = &self.links[*awaited.or(self.blocking.first()).filter(|_| self.is_blocked())?];
        Some(match (link.verdict, self.links.last()) {
            (Some(_), Some(last)) if self.takes_any() && awaited.is_none() => {
                Reason::BlockedOnAny { on: link.on, through: last.on, kind: Arc::clone(&link.kind) }
            }
            _ => link.reason(),
        })
    }

    /// The links that are not satisfied, unless the set is open all the same.
    pub(crate) fn unmet_links(&self) -> impl Iterator<Item = &Link> {
        let unmet = self.blocking.iter().chain(&self.behind).take_while(|_| !self.is_open());
        unmet.map(|&index| &self.links[index])
    }

    /// Why only a retry by hand could open it, if so.
    pub(crate) fn dead_end(&self) -> Option<Reason> {
        if self.takes_any() {
            return self.reason().filter(|_| self.links.iter().all(Link::is_final));
        }
        self.unmet_links().find(|link| link.is_final()).map(Link::reason)
    }

    /// How many of the upstream jobs that it waits for must be stuck, for it to be stuck too.
    pub(crate) fn tolerance(&self) -> usize {
        match self.form {
            Form::Any => self.links.iter().filter(|link| !link.is_final()).count(),
            Form::List | Form::All | Form::AnyAtTheEnd => 1,
        }
    }

    pub(crate) fn unmet(&self) -> usize {
        match self.form {
            Form::List => self.blocking.len() + self.behind.len(),
            Form::All | Form::Any | Form::AnyAtTheEnd => usize::from(!self.is_open()),
        }
    }

    fn set_verdict(&mut self, index: usize, verdict: Option<Verdict>) {
        self.links[index].verdict = verdict;
        self.blocking.remove(&index);
        self.behind.remove(&index);
        self.never.remove(&index);
        if verdict == Some(Verdict::Never) {
            self.never.insert(index);
        }
        self.unfinished.remove(&index);
        let has_ended = matches!(self.links[index].upstream, Some(Progress::Ended(_)));
        let is_finished = verdict.is_some_and(|it| it == Verdict::Satisfied || has_ended);
        if self.form == Form::AnyAtTheEnd && !is_finished {
            self.unfinished.insert(index);
        }
        match verdict {
            Some(Verdict::Satisfied) => false,
            // Which of several will be first is not known until it has ended.
            Some(Verdict::PlanBehind) if !self.takes_any() => self.behind.insert(index),
            _ => self.blocking.insert(index),
        };
    }

    /// Returns whether the link now sees other progress.
    fn show(&mut self, index: usize, status: UpstreamStatus) -> bool {
        let link = &mut self.links[index];
        if self.form == Form::Any && link.on_retry == OnRetry::Rerun {
            self.redone.remove(&index);
            if status.pending_action == Some(PendingAction::Retried) {
                self.redone.insert(index);
            }
        }
        let progress = status.seen_by(link.on_retry);
        link.upstream.replace(progress) != Some(progress)
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct DependencySets {
    by_id: IdMap<DependencySetId, Arc<DependencySet>>,
    spans: HashMap<SpanKey, DependencySetId>,
    /// The links that lead to each upstream job.
    watchers: IdMap<JobId, SortedList<LinkId>>,
    unjudged: BTreeSet<LinkId>,
    /// Each set that was changed, with how it stood before.
    log: ChangeLog<(DependencySetId, Standing)>,
    next_id: u64,
    link_count: usize,
    verdict_count: u64,
    /// When a policy wants to judge again.
    due_at: Option<Time>,
    /// Whether any verdict may rest on a fact.
    rests_on_facts: bool,
}

impl DependencySets {
    pub(crate) fn link_count(&self) -> usize {
        self.link_count
    }

    pub(crate) fn is_watched(&self, job: JobId) -> bool {
        self.watchers.contains_key(&job)
    }

    pub(crate) fn verdict_count(&self) -> u64 {
        self.verdict_count
    }

    pub(crate) fn get(&self, set: DependencySetId) -> &DependencySet {
        &self.by_id[&set]
    }

    fn get_mut(&mut self, set: DependencySetId) -> &mut DependencySet {
        let own = self.by_id.get_mut(&set).expect("a set lives as long as its jobs");
        self.log.record(2 * self.link_count, || (set, own.standing()));
        Arc::make_mut(own)
    }

    /// The sets that hold their jobs back otherwise than at the last call, unless that is not known.
    pub(crate) fn take_moved(&mut self) -> Option<Vec<DependencySetId>> {
        let mut changes = Vec::new();
        self.log.take(&mut changes).then_some(())?;
        changes.sort_by_key(|&(set, _)| set);
        changes.dedup_by_key(|&mut (set, _)| set);
        changes.retain(|(set, was)| self.by_id.get(set).is_some_and(|it| it.standing() != *was));
        Some(changes.into_iter().map(|(set, _)| set).collect())
    }

    /// Whether all dependencies of a job are met.
    #[inline]
    pub(crate) fn are_open(&self, entry: &Entry) -> bool {
        entry.dependency_sets().iter().all(|&set| self.get(set).is_open())
    }

    /// Why dependencies keep a job from being planned at all, if they do.
    #[inline]
    pub(crate) fn obstacle(&self, entry: &Entry) -> Option<Reason> {
        entry.dependency_sets().iter().find_map(|&set| self.get(set).reason())
    }

    /// An upstream job that this one may only be planned behind.
    pub(crate) fn pending(&self, entry: &Entry) -> Option<&Link> {
        let mut sets = entry.dependency_sets().iter().map(|&set| self.get(set));
        sets.find_map(|set| Some(&set.links[*set.behind.first()?]))
    }

    /// A set for those of the dependencies that are on single jobs, if there are any.
    pub(crate) fn add_list<'a>(
        &mut self,
        queue: Symbol,
        after: &[Dependency],
        find: impl Fn(JobId) -> Option<&'a Job>,
    ) -> Option<DependencySetId> {
        let mut singles = after.iter().filter(|its| !its.is_span()).peekable();
        singles.peek()?;
        Some(self.add(queue, Form::List, singles.map(|its| (its.on, its)), find))
    }

    /// The set of a dependency on a run of tasks, which other tasks of the job may have already.
    pub(crate) fn add_span<'a>(
        &mut self,
        (whole, queue): (JobId, Symbol),
        span: &Dependency,
        find: impl Fn(JobId) -> Option<&'a Job>,
    ) -> DependencySetId {
        let key = (whole, queue, span.clone());
        if let Some(&known) = self.spans.get(&key) {
            return known;
        }
        let form = match (span.is_any, &*span.kind) {
            (true, _) => Form::Any,
            (false, AFTER_FAILURE) => Form::AnyAtTheEnd,
            (false, _) => Form::All,
        };
        let id = self.add(queue, form, span.upstreams().map(|on| (on, span)), find);
        self.get_mut(id).span = Some(Box::new(key.clone()));
        self.spans.insert(key, id);
        id
    }

    fn add<'a, 'b>(
        &mut self,
        queue: Symbol,
        form: Form,
        upstreams: impl Iterator<Item = (JobId, &'b Dependency)>,
        find: impl Fn(JobId) -> Option<&'a Job>,
    ) -> DependencySetId {
        let id = DependencySetId(self.next_id);
        self.next_id += 1;
        let link = |(on, Dependency { kind, on_retry, .. }): (_, &Dependency)| Link {
            on,
            kind: Arc::clone(kind),
            on_retry: *on_retry,
            upstream: None,
            verdict: None,
            is_settled: true,
        };
        let mut links: Vec<Link> = upstreams.map(link).collect();
        links.shrink_to_fit();
        self.link_count += links.len();
        let blocking: BTreeSet<usize> = (0..links.len()).collect();
        let mut set = DependencySet {
            queue,
            jobs: BTreeSet::new(),
            links,
            form,
            span: None,
            unfinished: if form == Form::AnyAtTheEnd { blocking.clone() } else { BTreeSet::new() },
            blocking,
            behind: BTreeSet::new(),
            never: BTreeSet::new(),
            redone: BTreeSet::new(),
            is_swept: false,
        };
        for index in 0..set.links.len() {
            let on = set.links[index].on;
            if !self.watchers.contains_key(&on) {
                self.watchers.insert(on, SortedList::default());
            }
            self.watchers_of(on).insert((id, index));
            if let Some(upstream) = find(on) {
                set.show(index, UpstreamStatus::of(upstream));
                self.unjudged.insert((id, index));
            }
        }
        self.by_id.insert(id, Arc::new(set));
        id
    }

    fn watchers_of(&mut self, job: JobId) -> &mut SortedList<LinkId> {
        self.watchers.get_mut(&job).expect("every link is listed under its upstream job")
    }

    pub(crate) fn join(&mut self, set: DependencySetId, job: JobId) {
        let set = self.get_mut(set);
        set.jobs.insert(job);
        set.is_swept = false;
    }

    pub(crate) fn leave(&mut self, id: DependencySetId, job: JobId) {
        let set = self.get_mut(id);
        set.jobs.remove(&job);
        if !set.jobs.is_empty() {
            return;
        }
        if let Some(span) = set.span.take() {
            self.spans.remove(&span);
        }
        let set = self.by_id.remove(&id);
        for (index, link) in set.iter().flat_map(|set| &set.links).enumerate() {
            self.link_count -= 1;
            self.unjudged.remove(&(id, index));
            let watchers = self.watchers_of(link.on);
            watchers.remove(&(id, index));
            if watchers.is_empty() {
                self.watchers.remove(&link.on);
            }
        }
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &DependencySet> {
        self.by_id.values().map(Arc::as_ref)
    }

    fn sets(&self) -> impl Iterator<Item = (DependencySetId, &DependencySet)> {
        self.by_id.numbered().map(|(id, set)| (DependencySetId(id), &**set))
    }

    pub(crate) fn links(&self) -> impl Iterator<Item = &Link> {
        self.by_id.values().flat_map(|set| &set.links)
    }

    /// The links that lead to a job.
    pub(crate) fn watching(&self, job: JobId) -> impl Iterator<Item = LinkId> + '_ {
        self.watchers.get(&job).into_iter().flat_map(SortedList::iter).copied()
    }

    /// Takes back every verdict that was given on other progress of this job.
    pub(crate) fn update(&mut self, job: &Job) {
        if !self.is_watched(job.id) {
            return;
        }
        for (id, index) in self.watching(job.id).collect::<Vec<_>>() {
            if self.get_mut(id).show(index, UpstreamStatus::of(job)) {
                self.reopen((id, index));
            }
        }
    }

    /// The jobs that are to run again, if they have run, now that this one is retried by hand.
    pub(crate) fn reruns(&mut self, job: JobId, had_succeeded: bool) -> Vec<JobId> {
        let mut jobs = Vec::new();
        for (id, index) in self.watching(job).collect::<Vec<_>>() {
            let set = self.get_mut(id);
            if set.links[index].on_retry == OnRetry::Rerun
                && (had_succeeded || set.form != Form::Any)
                && !std::mem::replace(&mut set.is_swept, true)
            {
                jobs.extend(&set.jobs);
            }
        }
        jobs
    }

    /// Takes back the verdicts of "never" of one set.
    pub(crate) fn reopen_nevers(&mut self, id: DependencySetId) {
        let nevers = std::mem::take(&mut self.get_mut(id).never);
        for index in nevers {
            self.reopen((id, index));
        }
    }

    pub(crate) fn due_at(&self) -> Option<Time> {
        self.due_at
    }

    /// Notes what may outdate the verdicts of a call.
    pub(crate) fn expect_change(&mut self, due_at: Option<Time>, rests_on_facts: bool) {
        self.due_at = self.due_at.into_iter().chain(due_at).min();
        self.rests_on_facts |= rests_on_facts;
    }

    /// A link that is satisfied is judged again too, as it would be after a restart or in a capture.
    pub(crate) fn on_new_facts(&mut self) {
        if self.rests_on_facts {
            self.reopen_all();
        }
    }

    /// Takes back every verdict.
    pub(crate) fn reopen_all(&mut self) {
        (self.due_at, self.rests_on_facts) = (None, false);
        for id in Vec::from_iter(self.sets().map(|(id, _)| id)) {
            for index in 0..self.get(id).links.len() {
                self.reopen((id, index));
            }
        }
    }

    fn reopen(&mut self, (id, index): LinkId) {
        let set = self.get_mut(id);
        if set.links[index].upstream.is_some() {
            set.set_verdict(index, None);
            self.unjudged.insert((id, index));
        }
    }

    pub(crate) fn unjudged(&self) -> impl ExactSizeIterator<Item = LinkId> + '_ {
        self.unjudged.iter().copied()
    }

    pub(crate) fn judge(&mut self, (id, index): LinkId, judgement: Judgement) {
        self.unjudged.remove(&(id, index));
        self.verdict_count += 1;
        let set = self.get_mut(id);
        set.is_swept = false;
        set.links[index].is_settled = judgement.is_settled;
        set.set_verdict(index, Some(judgement.verdict));
    }
}
