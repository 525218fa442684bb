//! Keeping a job for each of Slurm's, in the modes in which Slurm decides.
//!
//! Each snapshot is compared with the jobs here, so a break leaves nothing to replay. A mirrored job
//! passes no policy or allowance. No engine is ever told of it, so nothing that happens to it here
//! can reach Slurm.

mod floor;
mod jobs;
mod modes;
mod order;
mod stages;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

pub(super) use floor::Floor;
pub(super) use jobs::MirroredJobs;
use jobs::{idempotency_key, requests_of, spec_of};
pub(super) use order::Currency;
use slotwise_controller::{Admitted, Attempt, Exit, JobRecord, Snapshot};
use slotwise_core::{JobId, JobState, Outcome, Time};
use slotwise_engines::external::{Load, Mirror, MirroredJob, NodeReport, Stage, identity};
use slotwise_formats::syntax::parse_request;

use super::{Daemon, adoption};
use crate::problem::Result;
use crate::store::Change;

/// By identity.
type Present<'a> = HashMap<&'a str, &'a MirroredJob>;

impl Daemon {
    /// Makes the jobs here those of `mirror`. What runs and cannot be a running job here is added to
    /// the loads of the `nodes`, which the cluster has already.
    pub(super) fn follow_mirror(&mut self, mirror: &Mirror, nodes: &mut [NodeReport]) {
        let present: Present<'_> =
            mirror.jobs.iter().map(|it| (identity(&it.job.key), it)).collect();
        self.drop_adopted();
        self.end_departed(&present);
        // That frees their keys, for the jobs that take their places.
        self.write();
        if !self.unwritten.is_empty() {
            return;
        }
        let mut warnings = mirror.warnings.clone();
        if let Err(problem) = self.add_mirrored(mirror, &present) {
            warnings.push(format!("some of Slurm's jobs are not mirrored: {problem}"));
        }
        let crowded = self.follow_stages(mirror);
        if !crowded.is_empty() {
            warnings.push(format!(
                "running jobs that share cores with others show as held, and count as load: {}",
                crowded.len()
            ));
        }
        add_loads(nodes, &crowded);
        warnings.extend(self.own_jobs_warning());
        self.shared.status().mirror_warnings = warnings;
        let faults = self.controller.look_on(self.shared.now());
        self.notices.on_cycle(&self.shared, &self.controller, &faults);
        self.write();
        self.follow_standings(mirror);
        // There are no cycles, and time alone changes what the policies would do.
        self.shared.advance();
    }

    /// Ends the jobs that Slurm no longer has, or that it has begun anew.
    fn end_departed(&mut self, present: &Present<'_>) {
        let now = self.shared.now();
        let mut departed = Vec::new();
        for (name, id) in self.mirrored.iter() {
            let Some(adopted) =
                self.controller.admitted(id).and_then(|it| it.spec.adopted.as_ref())
            else {
                continue;
            };
            let is_running = self.controller.running(id).is_some();
            let has_departed = present.get(name).is_none_or(|it| match it.stage {
                Stage::Completing | Stage::Ended(..) => false,
                Stage::Waiting | Stage::Held(_) => is_running || it.job.key != adopted.key,
                Stage::Running(_) | Stage::Suspended => it.job.key != adopted.key,
            });
            if has_departed {
                departed.push((id, adopted.clone()));
            }
        }
        if departed.is_empty() {
            return;
        }
        // Slurm submits a job again as it requeues it.
        let resubmitted: HashMap<&str, Time> = present
            .iter()
            .filter_map(|(name, it)| Some((name.split_once('@')?.0, it.job.submitted)))
            .collect();
        departed.sort_by_key(|&(id, _)| id);
        for (id, adopted) in departed {
            match resubmitted.get(adopted.id()) {
                Some(&at) => self.end_mirrored(id, "was requeued in Slurm", at),
                None => self.end_mirrored(id, "has left Slurm's queue", now),
            }
            self.mirrored.remove(id, &adopted.key);
        }
    }

    /// For a job of whose end Slurm says nothing. If it ran, it is lost, and is charged until `at`.
    fn end_mirrored(&mut self, id: JobId, why: &str, at: Time) {
        let running = self.controller.running(id);
        match running.and_then(|job| Some((Attempt::of(job), job.state.booking()?.start))) {
            Some((attempt, start)) => {
                let mut exit = Exit::new(attempt, Outcome::Lost.into(), at.max(start));
                exit.problem = Some(why.into());
                self.on_exit(&exit);
            }
            None => self.controller.withdraw([id], why, self.shared.now()),
        }
    }

    /// Makes a job for each that has none yet. They are written with whatever happens to them next.
    fn add_mirrored(&mut self, mirror: &Mirror, present: &Present<'_>) -> Result<()> {
        let has_ended = |it: &&MirroredJob| matches!(it.stage, Stage::Ended(..));
        self.mirrored.keep_settled(|name| present.get(name).is_some_and(has_ended));
        let (mut records, mut readable, mut outcome) = (Vec::new(), HashSet::<&str>::new(), Ok(()));
        for MirroredJob { job, stage } in &mirror.jobs {
            if *stage == Stage::Completing || self.mirrored.knows(&job.key) {
                continue;
            }
            let earlier = self.store.submitted_with(job.owner.uid, &idempotency_key(&job.key))?;
            if matches!(stage, Stage::Ended(..)) {
                // Mode `place` may have run it, and charged for it.
                if earlier.is_some() || adoption::job_of(&self.store, job, &job.key)?.is_some() {
                    self.mirrored.settle(&job.key);
                    continue;
                }
            } else if let Some(earlier) = earlier {
                self.record(Change::Disowned(JobId(earlier.id)));
            }
            let mut unread = requests_of(job).filter(|it| !readable.contains(it));
            if let Some(cause) = unread.find_map(|it| parse_request(it).err()) {
                outcome = Err(slotwise_controller::Error::from(cause).into());
                continue;
            }
            readable.extend(requests_of(job));
            let id = JobId(self.last_id + records.len() as u64 + 1);
            let admitted = Admitted {
                id,
                tasks: 1,
                whole: id.0..=id.0,
                after: Arc::default(),
                submitted: job.submitted.min(self.shared.now()),
                owner: job.owner,
                user: job.user.clone(),
                spec: spec_of(job),
                asked: None,
                amendments: Vec::new(),
            };
            let record = JobRecord::new(admitted.into(), JobState::Waiting);
            records.push((record, idempotency_key(&job.key)));
        }
        if !records.is_empty() {
            let jobs = records.iter().map(|(record, _)| record.clone()).collect();
            self.controller.restore(Snapshot { jobs, ..Snapshot::default() })?;
        }
        for (record, key) in records {
            self.last_id = record.id.0;
            self.track(record.id);
            self.record(Change::Mirrored(record.into(), key));
        }
        outcome
    }

    /// Returns the running jobs for which there is no room.
    fn follow_stages<'a>(&mut self, mirror: &'a Mirror) -> Vec<&'a MirroredJob> {
        let jobs = mirror.jobs.iter().filter_map(|it| Some((self.mirrored.job(&it.job.key)?, it)));
        // Units are given up before they are taken.
        let (running, others): (Vec<_>, Vec<_>) = jobs.partition(|&(id, it)| {
            matches!(it.stage, Stage::Running(_)) && self.controller.running(id).is_none()
        });
        for (id, job) in others {
            self.follow_stage(id, job);
        }
        let mut floor = Floor::new(self.booked_units());
        let mut crowded = Vec::new();
        for (id, job) in running {
            if !self.start_mirrored(id, job, &mut floor) {
                crowded.push(job);
            }
        }
        crowded
    }
}

fn add_loads(nodes: &mut [NodeReport], crowded: &[&MirroredJob]) {
    let mut loads = HashMap::<&str, Vec<Load>>::new();
    for job in crowded {
        let Stage::Running(run) = &job.stage else { continue };
        for (node, amounts) in &run.nodes {
            let until = Some(run.start + Time::from(run.walltime));
            loads.entry(node).or_default().push(Load {
                amounts: amounts.clone(),
                from: None,
                until,
            });
        }
    }
    for report in nodes {
        report.loads.extend(loads.remove(report.node.name.as_str()).unwrap_or_default());
    }
}
