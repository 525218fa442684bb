//! Changing jobs after their submission.
//!
//! A group that waits is admitted again, from what its owner asked for and not from what a policy
//! made of that. So an update gets what a new submission would, and nothing that was granted on other
//! terms. It has two steps, so that a driver can store it in between.

use std::sync::Arc;

use slotwise_core::{Event, JobId, JobState, Seconds, Time};
use slotwise_formats::admission::{Asked, EditableFields, Update};
use slotwise_formats::given::{Key, given};
use slotwise_formats::spec::Spec;
use slotwise_formats::syntax::Length;
use slotwise_formats::tasks::{Ids, JobRef};

use crate::admit::Circumstances;
use crate::controller::Controller;
use crate::error::{Error, UpdateError};
use crate::host::Host;
use crate::record::{Admitted, JobRecord};
use crate::snapshot::Snapshot;

/// What an update changes. `None` stays as it was asked for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Terms {
    /// For every alternative.
    pub walltime: Option<Seconds>,
    /// Its priority.
    pub priority: Option<i32>,
    /// Its queue.
    pub queue: Option<String>,
    /// In place of all its alternatives.
    pub request: Option<String>,
}

impl Terms {
    /// The walltime, if nothing else is to change.
    pub fn only_walltime(&self) -> Option<Seconds> {
        self.walltime.filter(|_| *self == Self { walltime: self.walltime, ..Self::default() })
    }

    fn keys(&self) -> impl Iterator<Item = Key> + use<> {
        given([
            (Key::Request, self.request.is_some()),
            (Key::Walltime, self.walltime.is_some()),
            (Key::Priority, self.priority.is_some()),
            (Key::Queue, self.queue.is_some()),
        ])
    }

    fn applied_to(&self, mut spec: Spec) -> Spec {
        if let Some(request) = &self.request {
            spec.request.clone_from(request);
            spec.or.clear();
            if let Some(script) = &mut spec.script {
                script.has_new_request = true;
            }
        }
        if let Some(walltime) = self.walltime.map(Length) {
            spec.walltime = walltime;
            for other in &mut spec.or {
                other.walltime = walltime;
            }
        }
        spec.given.extend(self.keys());
        spec.priority = self.priority.unwrap_or(spec.priority);
        spec.queue = self.queue.clone().unwrap_or(spec.queue);
        spec
    }
}

/// One group on its new terms.
#[derive(Debug)]
pub struct Revision {
    /// Its tasks in memory, as they are now; never empty.
    pub before: Vec<JobRecord>,
    /// What they will share.
    pub admitted: Arc<Admitted>,
    /// Whether the `admit` policy has put it on hold.
    pub holds: bool,
}

impl Revision {
    /// Its tasks in memory, as they will be.
    pub fn after(&self) -> impl Iterator<Item = JobRecord> {
        self.before
            .iter()
            .map(|task| JobRecord { admitted: Arc::clone(&self.admitted), ..task.clone() })
    }

    /// Whether it asks for other units, so that what was learnt of its memory no longer counts.
    pub fn has_new_request(&self) -> bool {
        let requests = |spec: &Spec| Vec::from_iter(spec.alternatives().map(|it| it.request));
        requests(&self.before[0].admitted.spec) != requests(&self.admitted.spec)
    }
}

/// An update that is admitted, and not made yet.
#[derive(Debug)]
pub struct PreparedUpdate {
    /// The groups that have tasks waiting or held.
    pub revisions: Vec<Revision>,
    snapshot: Snapshot,
}

fn is_queued(state: &JobState) -> bool {
    matches!(state, JobState::Waiting | JobState::Held)
}

impl Controller {
    /// The running jobs with these ids, which get [another walltime](Self::set_walltime); or `None`
    /// if any job waits, so that an update is [prepared](Self::prepare_update).
    pub fn running_for_update(&self, ids: &Ids) -> Result<Option<Vec<JobId>>, Error> {
        let mut running = Vec::new();
        let mut jobs = ids.clone().filter_map(|id| self.state().job(JobId(id)));
        if jobs.clone().any(|job| matches!(job.state, JobState::Reserved(_))) {
            return Err(UpdateError::Reserved.into());
        }
        if jobs.clone().any(|job| job.attributes.elastic.is_some()) {
            return Err(UpdateError::Elastic.into());
        }
        let has_queued = jobs.any(|job| {
            let is_executed = !job.is_placeholder() && !self.registry.is_stopping(job.id);
            if is_executed && matches!(job.state, JobState::Running(_)) {
                running.push(job.id);
            }
            is_queued(&job.state)
        });
        if !has_queued && running.is_empty() {
            return Err(UpdateError::Over.into());
        }
        Ok((!has_queued).then_some(running))
    }

    /// Gives all these running jobs another walltime for this attempt, or none of them.
    pub fn set_walltime(
        &mut self,
        jobs: Vec<JobId>,
        walltime: Seconds,
        now: Time,
    ) -> Result<(), Error> {
        self.scheduler.apply(Event::SetWalltime(jobs, walltime, now))?;
        self.absorb(now, None);
        Ok(())
    }

    /// Admits each group with these ids on new terms, if any of its tasks waits or is held. `permit`
    /// refuses what whoever asks, who has this `uid`, may not ask for.
    pub fn prepare_update(
        &mut self,
        (ids, terms): (&Ids, &Terms),
        uid: u32,
        permit: impl Fn(&Spec) -> Result<(), Error>,
        now: Time,
        host: &impl Host,
    ) -> Result<PreparedUpdate, Error> {
        let records = Vec::from_iter(ids.clone().filter_map(|id| self.record(JobId(id))));
        let mut revisions = Vec::new();
        for tasks in records.chunk_by(JobRecord::is_beside) {
            if !tasks.iter().any(|task| is_queued(&task.state)) {
                continue;
            }
            let group = &*tasks[0].admitted;
            check_updatable(group, ids, terms)?;
            let asked = terms.applied_to(group.as_asked());
            let (keys, before) = (terms.keys().collect(), EditableFields::of(&group.spec));
            let update = Update { job: group.id.0, uid, keys, before };
            let revision =
                permit(&asked).and_then(|()| self.revise(tasks, asked, &update, now, host));
            revisions.push(revision.map_err(|cause| match group.group_name() {
                Some(name) => Error::InGroup { name: name.into(), cause: cause.into() },
                None => cause,
            })?);
        }
        self.prepare_revisions(revisions, host)
    }

    /// The update that puts groups on these terms.
    pub fn prepare_revisions(
        &self,
        revisions: Vec<Revision>,
        host: &impl Host,
    ) -> Result<PreparedUpdate, Error> {
        let after = revisions.iter().flat_map(Revision::after).collect();
        let mut snapshot = Snapshot::of_jobs(after, self.state(), host)?;
        for revision in revisions.iter().filter(|revision| revision.has_new_request()) {
            snapshot.sizings.remove(&revision.admitted.id);
        }
        Ok(PreparedUpdate { revisions, snapshot })
    }

    /// Puts the jobs back as a restart would find them. Nothing may have changed since it was prepared.
    pub fn commit_update(&mut self, update: PreparedUpdate, now: Time) -> Vec<Revision> {
        let PreparedUpdate { revisions, snapshot } = update;
        self.apply(Event::TakeOut(snapshot.jobs.iter().map(|job| job.id).collect()));
        self.restore(snapshot).expect("admitted jobs can be restored");
        for task in revisions.iter().filter(|it| it.holds).flat_map(|it| &it.before) {
            if task.state == JobState::Waiting {
                self.apply(Event::Hold(task.id));
            }
        }
        self.absorb(now, None);
        revisions
    }

    fn revise(
        &mut self,
        tasks: &[JobRecord],
        asked: Spec,
        update: &Update,
        now: Time,
        host: &impl Host,
    ) -> Result<Revision, Error> {
        let group = &*tasks[0].admitted;
        let is_held = tasks.iter().all(|task| task.state != JobState::Waiting);
        // The policy sees the whole group, since a retry brings its ended tasks back on these terms.
        // With `user_jobs` that adds up to what is live, as it does for a submission.
        let user_jobs = self.state().live_jobs_of(&group.user).saturating_sub(group.tasks);
        let circumstances = Circumstances {
            update: Some(update),
            ..Circumstances::again(group, group.tasks, user_jobs, now)
        };
        let (mut spec, amendments) =
            self.admit(Spec { hold: is_held, ..asked.clone() }, circumstances, host)?;
        let holds = std::mem::replace(&mut spec.hold, group.spec.hold) && !is_held;

        let old = &group.spec;
        let but_for_priority =
            || Spec { priority: old.priority, given: old.given.clone(), ..spec.clone() };
        if old.member.is_some() && *old != but_for_priority() {
            return Err(UpdateError::Gang.into());
        }
        let same = [
            ("queue", old.queue == spec.queue),
            ("project", old.project == spec.project),
            ("name", old.name == spec.name),
            ("types", old.types == spec.types),
        ];
        if let Some((what, _)) = same.into_iter().find(|(_, is_same)| !is_same)
            && has_begun(tasks, host)?
        {
            return Err(UpdateError::Begun(what).into());
        }
        let asked = Asked::of(&asked).unless_same_as(&spec);
        let admitted = Arc::new(Admitted { spec, asked, amendments, ..group.clone() });
        Ok(Revision { before: tasks.to_vec(), admitted, holds })
    }
}

fn check_updatable(group: &Admitted, ids: &Ids, terms: &Terms) -> Result<(), UpdateError> {
    if let Some(adopted) = &group.spec.adopted {
        return Err(UpdateError::Adopted(adopted.id().into()));
    }
    if !ids.contains(&group.id.0) || !ids.contains(&(group.id.0 + group.tasks - 1)) {
        return Err(UpdateError::OneTask(group.reference()));
    }
    let only_priority = Terms { priority: terms.priority, ..Terms::default() };
    if group.spec.member.is_some() && *terms != only_priority {
        return Err(UpdateError::Gang);
    }
    Ok(())
}

/// Whether any task of the group runs, or has ended after a run. `tasks` are those in memory.
fn has_begun(tasks: &[JobRecord], host: &impl Host) -> Result<bool, Error> {
    let has_run = |task: &JobRecord| !is_queued(&task.state) && task.attempts > 0;
    let Admitted { id, tasks: count, .. } = *tasks[0].admitted;
    Ok(tasks.iter().any(has_run)
        || (tasks.len() as u64) < count
            && host.stored(&(id.0..=id.0 + count - 1))?.iter().any(has_run))
}

impl Admitted {
    /// How commands name this group, or the job if it has no named groups.
    pub fn reference(&self) -> JobRef {
        JobRef { id: *self.whole.start(), group: self.group_name().map(String::from), task: None }
    }

    /// Its specification as it was before admission.
    pub fn as_asked(&self) -> Spec {
        match &self.asked {
            Some(asked) => asked.in_place_of(self.spec.clone()),
            None => self.spec.clone(),
        }
    }
}
