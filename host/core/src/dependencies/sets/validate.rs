//! Checking the dependency sets against the jobs that wait and the jobs that they wait for.

use std::collections::BTreeSet;

use super::{DependencySet, DependencySetId, DependencySets, Form, Link};
use crate::dependencies::dependency::UpstreamStatus;
use crate::state::entry::{Entries, Entry};
use crate::state::validate::{ensure, ensure_same};
use crate::{Broken, Dependency, Invariant, JobId, OnRetry, PendingAction, Verdict};

impl DependencySets {
    pub(crate) fn validate(&self, entries: &Entries) -> Result<(), Broken> {
        self.validate_members(entries)?;
        let (mut links, mut unjudged) = (Vec::new(), BTreeSet::new());
        for (id, set) in self.sets() {
            let job = set.jobs.first().copied();
            ensure(set.follows_verdicts(), Invariant::DependencyVerdicts, job)?;
            for (index, link) in set.links.iter().enumerate() {
                links.push((link.on, (id, index)));
                if link.upstream.is_some() && link.verdict.is_none() {
                    unjudged.insert((id, index));
                }
                ensure(set.sees_upstream(index, entries), Invariant::DependencyLinks, link.on)?;
            }
        }
        ensure(self.unjudged == unjudged, Invariant::DependencyVerdicts, None)?;
        ensure(self.link_count == links.len(), Invariant::DependencyLinks, None)?;
        let mut watched = BTreeSet::new();
        for (on, watchers) in self.watchers.numbered().map(|(on, its)| (JobId(on), its)) {
            ensure(!watchers.is_empty(), Invariant::DependencyLinks, on)?;
            watched.extend(watchers.iter().map(|&link| (on, link)));
        }
        ensure_same(Invariant::DependencyLinks, &watched, links, |&(on, _)| on)
    }

    fn validate_members(&self, entries: &Entries) -> Result<(), Broken> {
        const MEMBERS: Invariant = Invariant::DependencyMembers;
        let (mut kept, mut spans) = (BTreeSet::new(), 0);
        for (id, set) in self.sets() {
            ensure(!set.jobs.is_empty(), MEMBERS, None)?;
            kept.extend(set.jobs.iter().map(|&job| (job, id)));
            if let Some(key) = &set.span {
                let is_whole = set.is_linked_to(std::iter::once(&key.2));
                let is_listed = self.spans.get(key) == Some(&id);
                ensure(is_whole && is_listed, MEMBERS, set.jobs.first().copied())?;
                spans += 1;
            }
        }
        ensure(self.spans.len() == spans, MEMBERS, None)?;
        let mut expected: Vec<(_, DependencySetId)> = Vec::new();
        for entry in entries.values() {
            expected.extend(entry.dependency_sets().iter().map(|&id| (entry.job.id, id)));
        }
        ensure_same(MEMBERS, &kept, expected, |&(job, _)| job)?;
        for entry in entries.values() {
            ensure(self.stand_for_dependencies_of(entry), MEMBERS, entry.job.id)?;
        }
        Ok(())
    }

    /// Whether a job's sets have all of its dependencies, and no others.
    fn stand_for_dependencies_of(&self, entry: &Entry) -> bool {
        let after = &entry.job.after;
        let singles = || after.iter().filter(|its| !its.is_span());
        let (mut lists, mut spans) = (0, foldhash::HashSet::default());
        for set in entry.dependency_sets().iter().map(|&id| self.get(id)) {
            match &set.span {
                _ if set.queue != entry.queue => return false,
                Some(key) => spans.extend([&key.2]),
                None if set.is_linked_to(singles()) => lists += 1,
                None => return false,
            }
        }
        lists == singles().take(1).count()
            && spans == after.iter().filter(|its| its.is_span()).collect()
    }
}

impl DependencySet {
    fn is_linked_to<'a>(&self, after: impl Iterator<Item = &'a Dependency>) -> bool {
        let wanted = after.flat_map(|its| its.upstreams().map(|on| (on, &its.kind, its.on_retry)));
        self.links.iter().map(|link| (link.on, &link.kind, link.on_retry)).eq(wanted)
    }

    /// Of an upstream job that was forgotten, the link's copy is all there is.
    fn sees_upstream(&self, index: usize, entries: &Entries) -> bool {
        let link = &self.links[index];
        let Some(upstream) = entries.get(&link.on) else { return true };
        let status = UpstreamStatus::of(&upstream.job);
        let is_redone = self.form == Form::Any
            && link.on_retry == OnRetry::Rerun
            && status.pending_action == Some(PendingAction::Retried);
        link.upstream == Some(status.seen_by(link.on_retry))
            && self.redone.contains(&index) == is_redone
    }

    fn follows_verdicts(&self) -> bool {
        let lists = |list: &BTreeSet<usize>, belongs: &dyn Fn(&Link) -> bool| {
            let expected = (0..self.links.len()).filter(|&index| belongs(&self.links[index]));
            list.iter().copied().eq(expected)
        };
        let is_met = |link: &Link| link.verdict == Some(Verdict::Satisfied);
        let is_behind =
            |link: &Link| link.verdict == Some(Verdict::PlanBehind) && !self.takes_any();
        let is_unfinished =
            |link: &Link| self.form == Form::AnyAtTheEnd && !is_met(link) && !link.is_final();
        lists(&self.blocking, &|link| !is_met(link) && !is_behind(link))
            && lists(&self.behind, &is_behind)
            && lists(&self.never, &|link| link.verdict == Some(Verdict::Never))
            && lists(&self.unfinished, &is_unfinished)
    }
}
