//! Taking submissions in: checked, admitted, written, and only then acknowledged.

use std::collections::BTreeMap;
use std::sync::Arc;

use slotwise_core::{JobId, TaskGroup, Time};
use slotwise_engines::Owner;
use slotwise_formats::tasks::{Layout, Links};

use super::Daemon;
use super::tasks::in_the_job;
use crate::problem::{Problem, Result};
use crate::shared::{Reply, answer};
use crate::store::{Change, JobRow, SubmissionRow};
use crate::wire::{Announcement, Submission, Submitted};

const LIVE_JOBS_MAX: u64 = 1_000_000;
/// One for each submission and each job that it waits for. They take about 200 bytes each.
const LIVE_DEPENDENCIES_MAX: u64 = 2_000_000;

/// A submission, with who made it.
pub(crate) struct Intake {
    pub(crate) spec: Submission,
    pub(crate) owner: Owner,
    pub(crate) user: String,
    pub(crate) submitted: Time,
    pub(crate) key: Option<String>,
    /// Tells a repetition from another submission under the same key.
    pub(crate) fingerprint: String,
}

/// A submission that is about to be written.
struct Accepted {
    rows: Vec<JobRow>,
    /// How many dependencies the core will keep for it.
    links: u64,
    env: BTreeMap<String, String>,
    key: Option<String>,
    fingerprint: String,
}

impl Accepted {
    fn receipt(&self) -> Submitted {
        Submitted { id: self.rows[0].id.0, tasks: self.rows.len() as u64 }
    }

    fn uid(&self) -> u32 {
        self.rows[0].submission.owner.uid
    }
}

impl Daemon {
    /// All that arrive together share one write to the disk.
    pub(super) fn submit_all(&mut self, submissions: Vec<(Intake, Reply<Submitted>)>) {
        let (mut batch, mut receipts) = (Vec::new(), Vec::new());
        for (intake, reply) in submissions {
            match self.accept(intake, &mut batch) {
                Ok(receipt) => receipts.push((reply, receipt)),
                Err(problem) => answer(reply, Err(problem)),
            }
        }
        let written = if batch.is_empty() { Ok(()) } else { self.write_batch(batch) };
        self.unwritten.extend(written.is_err().then_some(Change::Probe));
        for (reply, receipt) in receipts {
            answer(reply, written.clone().map(|()| receipt));
        }
    }

    fn write_batch(&mut self, batch: Vec<Accepted>) -> Result<()> {
        let insert = |store: &crate::store::Store| {
            batch.iter().try_for_each(|new| {
                let mut groups = new.rows.chunk_by(JobRow::is_beside);
                let first = groups.next().unwrap_or_default();
                store.insert(first, &new.env, new.key.as_deref(), &new.fingerprint)?;
                groups.try_for_each(|rows| store.insert(rows, &BTreeMap::new(), None, ""))
            })
        };
        self.store
            .transact(insert)
            .map_err(Problem::unwritten)
            .inspect_err(|problem| tracing::warn!("{problem}"))?;
        let receipts: Vec<Submitted> = batch.iter().map(Accepted::receipt).collect();
        let rows: Vec<JobRow> = batch.into_iter().flat_map(|new| new.rows).collect();
        self.last_id += rows.len() as u64;
        self.shared.status().counters.submitted += rows.len() as u64;
        self.take_up(rows).expect("what was just checked and written can be read back");
        receipts.into_iter().for_each(|Submitted { id, tasks }| {
            self.shared.announce(Announcement::Submitted { id, tasks })
        });
        self.publish_counts();
        self.pace.request();
        Ok(())
    }

    fn accept(&mut self, intake: Intake, batch: &mut Vec<Accepted>) -> Result<Submitted> {
        if let Some(receipt) = self.repeated(&intake, batch)? {
            return Ok(receipt);
        }
        let Intake { mut spec, owner, user, submitted, key, fingerprint } = intake;
        self.spell_out_processes(&mut spec)?;
        let pending = |uid: Option<u32>| {
            batch
                .iter()
                .filter(|new| uid.is_none_or(|uid| new.uid() == uid))
                .map(|new| new.rows.len() as u64)
                .sum::<u64>()
        };
        self.prepare_gang(&mut spec, owner.uid, batch.iter().map(|new| &*new.rows[0].submission))?;
        let first = JobId(self.last_id + pending(None) + 1);
        let layout = Layout::new(first, spec.array.as_deref(), &spec.groups)
            .map_err(|error| Problem::bad(in_the_job(&error)))?;
        let (count, all_links) = (layout.ids().count() as u64, self.link(&spec, &layout)?);
        let links = all_links.iter().map(|links| links.cost as u64).sum::<u64>();
        self.check_room(
            pending(None) + count,
            batch.iter().map(|new| new.links).sum::<u64>() + links,
        )?;
        let user_jobs = self.jobs_by_uid.get(&owner.uid).unwrap_or(&0) + pending(Some(owner.uid));
        self.check_asked(&spec, owner.uid, &user)?;

        let has_inner_links = spec.groups.iter().any(|group| !group.after.is_empty());
        let (mut env, mut rows) = (std::mem::take(&mut spec.env), Vec::new());
        for (index, (mut part, links)) in spec.split()?.into_iter().zip(all_links).enumerate() {
            let group = layout.groups().get(index).map(Arc::as_ref);
            let (id, tasks) = group.map_or((first, 1), |group| (group.first, group.size() as u64));
            part.member = part.gang.zip(group).map(|(gang, it)| gang.member(it)).or(part.member);
            // The environment is checked with the first group, and kept apart from them all.
            if index == 0 {
                part.env = std::mem::take(&mut env);
            }
            let admitted = self.admit(part, &user, tasks, user_jobs + rows.len() as u64);
            let mut spec =
                admitted.map_err(|problem| match group.filter(|it| !it.name.is_empty()) {
                    Some(it) => Problem {
                        message: format!("group `{}`: {}", it.name, problem.message),
                        ..problem
                    },
                    None => problem,
                })?;
            env.append(&mut spec.env);
            let (whole, after, user) = (layout.ids(), Arc::clone(&links.shared), user.clone());
            let submission =
                SubmissionRow { id, tasks, whole, after, submitted, owner, user, spec };
            rows.extend(new_rows(Arc::new(submission), group, links));
        }
        self.check_gang(&rows)?;
        if has_inner_links {
            self.check_for_loops(&rows, &layout)?;
        }
        if rows[0].submission.spec.adopted.is_none() {
            self.shared.folder.make_log_folder(owner).map_err(Problem::unwritten)?;
        }
        self.check_claims(&rows, &batch.iter().map(|new| &*new.rows).collect::<Vec<_>>())?;
        batch.push(Accepted { rows, links, env, key, fingerprint });
        Ok(Submitted { id: first.0, tasks: count })
    }

    fn repeated(&self, intake: &Intake, batch: &[Accepted]) -> Result<Option<Submitted>> {
        let Some(key) = &intake.key else { return Ok(None) };
        let pending =
            batch.iter().find(|new| new.uid() == intake.owner.uid && new.key == intake.key);
        match pending
            .map(|new| (new.receipt(), new.fingerprint.clone()))
            .or(self.store.submitted_with(intake.owner.uid, key)?)
        {
            Some((first, fingerprint)) if fingerprint != intake.fingerprint => {
                Err(Problem::refused(format_args!(
                    "job {} was submitted with this key, and differs from this one; use a new key",
                    first.id
                )))
            }
            first => Ok(first.map(|(first, _)| first)),
        }
    }

    /// Fails unless this many more jobs and dependencies may be live.
    pub(super) fn check_room(&self, jobs: u64, links: u64) -> Result<()> {
        let dependencies = self.scheduler.state().dependency_count() as u64 + links;
        let bounds = [
            (self.known.len() as u64 + jobs, LIVE_JOBS_MAX, "jobs"),
            (dependencies, LIVE_DEPENDENCIES_MAX, "dependencies"),
        ];
        match bounds.iter().find(|(count, most, _)| count > most) {
            Some((_, most, what)) => Err(Problem::refused(format_args!(
                "the daemon holds at most {most} live {what}; try again when some jobs have ended"
            ))),
            None => Ok(()),
        }
    }
}

fn new_rows(
    submission: Arc<SubmissionRow>,
    group: Option<&TaskGroup>,
    mut links: Links,
) -> impl Iterator<Item = JobRow> {
    let state = if submission.spec.hold { "held" } else { "waiting" };
    (submission.id.0..submission.id.0 + submission.tasks).map(JobId).map(move |id| JobRow {
        id,
        submission: Arc::clone(&submission),
        task: group.map(|group| group.number(id)),
        after: links.own.remove(&id).unwrap_or_default(),
        mark: None,
        fitted_request: None,
        state: state.into(),
        attempts: 0,
        evictions: 0,
        is_stopping: false,
        started: None,
        units: None,
        ended: None,
        exit_code: None,
        reason: None,
        alternative: 0,
        walltime: None,
        reserved_for: None,
        evicted_by: None,
        evicted_until: None,
    })
}
