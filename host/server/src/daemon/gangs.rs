//! The daemon's side of gangs: taking them in, letting tasks join, and placeholders, which have no
//! process.

use std::collections::{BTreeSet, HashMap};

use slotwise_core::{Effect, Event, JobId, Outcome, Refusal, Time};
use slotwise_formats::gang::MemberEntry;
use slotwise_formats::syntax::format_seconds;

use super::Daemon;
use super::admit::could_never_run;
use super::tasks::in_the_job;
use crate::problem::{Problem, Result};
use crate::store::{Ids, JobRow, SubmissionRow};
use crate::wire::{Action, JobRef, Submission};

/// The jobs of each gang that the daemon has in memory.
#[derive(Default)]
pub(super) struct Gangs(HashMap<u64, BTreeSet<JobId>>);

impl Gangs {
    pub(super) fn add(&mut self, job: JobId, spec: &Submission) {
        if let Some(member) = &spec.member {
            self.0.entry(member.gang).or_default().insert(job);
        }
    }

    pub(super) fn remove(&mut self, job: JobId, spec: &Submission) {
        if let Some(member) = &spec.member
            && self.0.get_mut(&member.gang).is_some_and(|jobs| jobs.remove(&job) && jobs.is_empty())
        {
            self.0.remove(&member.gang);
        }
    }

    pub(super) fn size(&self, gang: u64) -> usize {
        self.0.get(&gang).map_or(0, BTreeSet::len)
    }
}

impl Submission {
    pub(crate) fn is_placeholder(&self) -> bool {
        self.member.as_ref().is_some_and(|member| member.timeout.is_some())
    }
}

impl Daemon {
    /// Gives a gang its placeholders, and a task that joins one its place. `pending` are accepted,
    /// but not written yet.
    pub(super) fn prepare_gang<'a>(
        &self,
        spec: &mut Submission,
        uid: u32,
        pending: impl Iterator<Item = &'a SubmissionRow>,
    ) -> Result<()> {
        if spec.member.is_some() {
            return Err(Problem::bad("the daemon sets `member`; send `gang` or `join`"));
        }
        if let Some(gang) = spec.gang {
            spec.groups = gang.groups(&spec.groups).map_err(|it| Problem::bad(in_the_job(&it)))?;
        }
        let Some(gang) = spec.join.clone() else { return Ok(()) };
        if !spec.groups.is_empty() {
            return Err(Problem::bad("a job with `groups` cannot join a gang"));
        }
        let mut member = self.join(spec, &gang, uid)?;
        let next = pending.filter_map(|other| {
            let theirs = other.spec.member.as_ref()?;
            ((theirs.gang, &theirs.group) == (member.gang, &member.group))
                .then(|| theirs.first_rank.saturating_add(other.tasks as u32))
        });
        member.first_rank = next.fold(self.store.next_rank(member.gang, &member.group)?, u32::max);
        spec.member = Some(member);
        Ok(())
    }

    fn join(&self, spec: &mut Submission, gang: &JobRef, uid: u32) -> Result<MemberEntry> {
        let cannot = |cause: &str| format!("the job cannot join {gang}: {cause}");
        if self.store.resolve(&gang.id.into())?.1 != uid {
            return Err(Problem::forbidden(cannot("that is another user's job")));
        }
        let layout = self.store.layout(gang.id)?;
        let (member, twin) = MemberEntry::joining(&layout, gang.group.as_deref())
            .map_err(|cause| Problem::refused(cannot(&cause)))?;
        let first = self.store.jobs(&(twin.first.0..=twin.first.0))?.pop();
        let first = first.ok_or_else(Problem::stopping)?;
        let theirs = &first.submission.spec;
        if theirs.member.is_none() {
            return Err(Problem::refused(cannot("that job is no gang")));
        }
        if matches!(Outcome::named(&first.state), Some(Outcome::Failed | Outcome::Cancelled)) {
            return Err(Problem::refused(cannot("the gang has failed or was cancelled")));
        }
        // Defaults would otherwise cost the whole group its placeholders.
        if spec.walltime.0 > theirs.walltime.0 {
            let most = format_seconds(theirs.walltime.0.into());
            let cause = format!("its group has a walltime of {most}; ask for no more");
            return Err(Problem::refused(cannot(&cause)));
        }
        (spec.queue, spec.project) = (theirs.queue.clone(), theirs.project.clone());
        spec.types = theirs.types.clone();
        Ok(member)
    }

    /// Refuses at once a gang that could never be complete.
    pub(super) fn check_gang(&mut self, rows: &[JobRow]) -> Result<()> {
        let mut groups = Vec::new();
        for group in rows.chunk_by(JobRow::is_beside) {
            let SubmissionRow { id, spec, user, tasks, .. } = &*group[0].submission;
            if spec.is_placeholder() {
                groups.push((spec.to_job(*id, user).map_err(Problem::bad)?, *tasks));
            }
        }
        match self.scheduler.gang_obstacle(&groups, &self.policies.tree, self.shared.now()) {
            Some(obstacle) => Err(could_never_run(obstacle)),
            None => Ok(()),
        }
    }

    /// The core's effects, with the end of each placeholder that it has told to go.
    pub(super) fn effects_with_releases(&mut self, at: Time) -> Vec<Effect> {
        let mut effects = self.scheduler.take_effects();
        for effect in effects.iter().take_while(|_| !self.gangs.0.is_empty()) {
            let (job, outcome) = match *effect {
                Effect::Stop(job) => (job, Outcome::Cancelled),
                Effect::Evict { job, .. } => (job, Outcome::Preempted),
                _ => continue,
            };
            if self.known[&job].submission.spec.is_placeholder() {
                let _was_told_twice = self.scheduler.apply(Event::End(job, outcome.into(), at));
            }
        }
        // No process is being stopped for those.
        effects.retain(|effect| {
            !matches!(effect, Effect::Stop(job) if self.known[job].submission.spec.is_placeholder())
        });
        effects.append(&mut self.scheduler.take_effects());
        effects
    }

    /// Cancelling a whole gang also cancels the tasks that joined it.
    pub(super) fn cancel_joined(
        &mut self,
        action: Action,
        ids: &Ids,
        acted: std::result::Result<u64, Refusal>,
    ) -> std::result::Result<u64, Refusal> {
        let is_whole = || self.store.resolve(&(*ids.start()).into()).is_ok_and(|it| it.0 == *ids);
        let jobs = self.gangs.0.get(ids.start()).filter(|_| action == Action::Cancel && is_whole());
        let joined = jobs.into_iter().flat_map(|jobs| jobs.range(JobId(ids.end() + 1)..));
        match joined.filter(|&&job| self.scheduler.apply(Event::Cancel(job)).is_ok()).count() {
            0 => acted,
            more => Ok(acted.unwrap_or(0) + more as u64),
        }
    }
}
