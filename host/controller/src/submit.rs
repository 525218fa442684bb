//! Taking submissions in. That has two steps, so that a driver can store them in between.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use slotwise_core::{Dependency, JobId, JobState, Refusal, TaskGroup, Time};
use slotwise_formats::admission::Asked;
use slotwise_formats::amendment::Amendment;
use slotwise_formats::job::Requests;
use slotwise_formats::spec::{Part, Spec};

use crate::admit::Circumstances;
use crate::controller::Controller;
use crate::error::Error;
use crate::flaws::flaw_of_whole;
use crate::host::Host;
use crate::record::{Admitted, JobRecord, jobs_of};
use crate::reviews::Slice;
use crate::run::Owner;
use crate::snapshot::Snapshot;

/// One for each submission and each job that it waits for. They take about 200 bytes each.
const LIVE_DEPENDENCIES_MAX: u64 = 2_000_000;
/// How many tasks of a cycle of dependencies an error names.
const LOOP_SHOWN: usize = 10;

/// A job that someone wants run.
#[derive(Debug)]
pub struct Submission {
    /// The id that its first task is to have. The others follow it.
    pub id: JobId,
    /// What it asks for.
    pub spec: Spec,
    /// Whom it runs as.
    pub owner: Owner,
    /// The owner's name.
    pub user: String,
    /// When it was submitted.
    pub submitted: Time,
}

/// A submission that is admitted, and not live yet.
#[derive(Debug)]
pub struct Prepared {
    /// Its tasks, group after group; never empty.
    pub jobs: Vec<JobRecord>,
    /// The environment of them all.
    pub env: BTreeMap<String, String>,
    /// How many dependencies the core will keep for it.
    links: u64,
}

impl Prepared {
    /// What the `admit` policies changed and said. What several groups share comes once.
    pub fn amendments(&self) -> Vec<Amendment> {
        let groups = self.jobs.chunk_by(JobRecord::is_beside);
        Amendment::distinct(groups.flat_map(|tasks| &tasks[0].admitted.amendments))
    }
}

/// Submissions that become live together.
#[derive(Debug, Default)]
pub struct Batch {
    prepared: Vec<Prepared>,
    jobs: u64,
    links: u64,
    jobs_by_user: HashMap<String, u64>,
}

impl Batch {
    /// Adds one that was [prepared](Controller::prepare) for this batch.
    pub fn push(&mut self, prepared: Prepared) {
        let (count, user) = (prepared.jobs.len() as u64, &prepared.jobs[0].admitted.user);
        self.jobs += count;
        self.links += prepared.links;
        *self.jobs_by_user.entry(user.clone()).or_default() += count;
        self.prepared.push(prepared);
    }

    /// Its submissions, in order.
    pub fn submissions(&self) -> &[Prepared] {
        &self.prepared
    }

    /// How many jobs and tasks it has.
    pub fn jobs(&self) -> u64 {
        self.jobs
    }
}

impl Controller {
    /// Expands a submission into its tasks, checks them, and has the `admit` policy review them.
    pub fn prepare(
        &mut self,
        submission: Submission,
        batch: &Batch,
        now: Time,
        host: &impl Host,
    ) -> Result<Prepared, Error> {
        let Submission { id, mut spec, owner, user, submitted } = submission;
        if let Some(flaw) = flaw_of_whole(&spec) {
            return Err(Error::Flawed(flaw));
        }
        let layout = spec.layout(id)?;
        if spec.groups.is_empty() {
            let pending = batch.prepared.iter().map(|other| &*other.jobs[0].admitted);
            self.join(&mut spec, owner, pending, host)?;
        }
        host.permit_spec(&spec, owner, &user)?;
        let has_inner_links = spec.groups.iter().any(|group| !group.after.is_empty());
        let env = std::mem::take(&mut spec.env);
        let parts = spec.into_parts(&layout, self.state().cluster(), |job| host.layout(job))?;
        let links = parts.iter().map(|part| part.links.cost as u64).sum();
        self.check_room(batch.jobs + layout.ids().count() as u64, batch.links + links, host)?;

        let user_jobs =
            self.state().live_jobs_of(&user) + batch.jobs_by_user.get(&user).unwrap_or(&0);
        let whole = Circumstances {
            update: None,
            keeps_terms: false,
            id,
            number: 0,
            owner,
            user: &user,
            after: &[],
            tasks: 1,
            user_jobs,
            now,
        };
        // Going through the groups that are done in every slice would cost their square.
        if let Some(resumed) = self.slice.as_ref().and_then(Slice::resumes_at) {
            for Part { spec, group, links } in &parts {
                if group.as_ref().map_or(0, |group| group.first.0 - id.0) >= resumed {
                    let whole = Circumstances { after: &links.shared, ..whole };
                    self.admit_group(spec.clone(), group.as_deref(), whole, host)?;
                }
            }
        }
        let mut jobs = Vec::new();
        for Part { spec, group, links } in parts {
            let asked = Asked::of(&spec);
            let whole = Circumstances { after: &links.shared, ..whole };
            let (spec, amendments) = self.admit_group(spec, group.as_deref(), whole, host)?;
            let asked = asked.unless_same_as(&spec);
            let (id, tasks) = group.as_ref().map_or((id, 1), |it| (it.first, it.size() as u64));
            let admitted = Admitted {
                id,
                tasks,
                whole: layout.ids(),
                after: links.shared,
                submitted,
                owner,
                user: user.clone(),
                spec,
                asked,
                amendments,
            };
            jobs.extend(first_records(admitted.into(), group.as_deref(), links.own));
        }
        self.check_gang(&jobs, now)?;
        if has_inner_links {
            self.check_for_loops(&jobs)?;
        }
        host.permit_jobs(self.state(), &jobs, batch.prepared.iter().map(|other| &*other.jobs))?;
        Ok(Prepared { jobs, env, links })
    }

    /// `whole` is as it would be for a job of one task.
    fn admit_group(
        &mut self,
        spec: Spec,
        group: Option<&TaskGroup>,
        whole: Circumstances<'_>,
        host: &impl Host,
    ) -> Result<(Spec, Vec<Amendment>), Error> {
        let Some(group) = group else { return self.admit(spec, whole, host) };
        let (id, tasks, number) = (group.first, group.size() as u64, group.first.0 - whole.id.0);
        let user_jobs = whole.user_jobs + number;
        let admitted =
            self.admit(spec, Circumstances { id, number, tasks, user_jobs, ..whole }, host);
        admitted.map_err(|cause| match group.name.is_empty() {
            true => cause,
            false => Error::InGroup { name: group.name.clone(), cause: cause.into() },
        })
    }

    /// Refuses a batch that has an id twice, or closes a cycle of dependencies. Neither can happen to
    /// a driver that hands out the ids itself, and lets a job wait only for earlier ones.
    pub fn check_batch(&self, batch: &Batch) -> Result<(), Error> {
        let mut jobs = Vec::new();
        for prepared in &batch.prepared {
            jobs.append(&mut jobs_of(&prepared.jobs)?);
        }
        Ok(self.state().check(&jobs)?)
    }

    /// Makes the jobs of a batch live.
    pub fn commit(&mut self, batch: Batch, host: &impl Host) -> Result<(), Error> {
        let jobs = batch.prepared.into_iter().flat_map(|prepared| prepared.jobs).collect();
        self.restore(Snapshot::of_jobs(jobs, self.state(), host)?)
    }

    /// Fails unless this many more jobs and dependencies may be live.
    pub(crate) fn check_room(&self, jobs: u64, links: u64, host: &impl Host) -> Result<(), Error> {
        let state = self.state();
        if (state.queued().len() + state.booked().len()) as u64 + jobs > host.live_jobs_max() {
            return Err(Error::Full { most: host.live_jobs_max(), what: "jobs" });
        }
        if links > 0 && state.dependency_count() as u64 + links > LIVE_DEPENDENCIES_MAX {
            return Err(Error::Full { most: LIVE_DEPENDENCIES_MAX, what: "dependencies" });
        }
        Ok(())
    }

    /// Refuses at once a gang that could never be complete.
    fn check_gang(&mut self, jobs: &[JobRecord], now: Time) -> Result<(), Error> {
        let mut placeholders = Vec::new();
        for tasks in jobs.chunk_by(JobRecord::is_beside) {
            let group = &tasks[0].admitted;
            if group.spec.is_placeholder() {
                placeholders.push((group.template(&mut Requests::default())?, group.tasks));
            }
        }
        match self.scheduler.gang_obstacle(&placeholders, &self.policies.tree, now) {
            Some(obstacle) => Err(Error::NeverRuns(obstacle.into())),
            None => Ok(()),
        }
    }

    /// The groups of one job may wait for each other in a ring.
    fn check_for_loops(&self, jobs: &[JobRecord]) -> Result<(), Error> {
        let ring = match self.check_alone(&jobs_of(jobs)?) {
            Err(Refusal::Loop(ring)) => ring,
            checked => return checked.map_err(Error::RefusedAlone),
        };
        let name = |id: &JobId| {
            let task = &jobs[(id.0 - jobs[0].id.0) as usize];
            format!("{}.{}", task.admitted.group_name().unwrap_or_default(), task.task.unwrap_or(0))
        };
        Err(Error::TaskLoop(ring.iter().take(LOOP_SHOWN).chain(ring.first()).map(name).collect()))
    }
}

/// The tasks of a group that has just been admitted, each with its `own` dependencies.
fn first_records(
    admitted: Arc<Admitted>,
    group: Option<&TaskGroup>,
    mut own: BTreeMap<JobId, Vec<Dependency>>,
) -> impl Iterator<Item = JobRecord> {
    let state = if admitted.spec.hold { JobState::Held } else { JobState::Waiting };
    (admitted.id.0..admitted.id.0 + admitted.tasks).map(JobId).map(move |id| JobRecord {
        id,
        task: group.map(|group| group.number(id)),
        after: own.remove(&id).unwrap_or_default(),
        ..JobRecord::new(Arc::clone(&admitted), state.clone())
    })
}
