//! Taking submissions in: admitted, written, and only then acknowledged.

use std::collections::BTreeMap;
use std::sync::Arc;

use slotwise_controller::{Action, Batch, JobRecord, Prepared, Reviews, Submission};
use slotwise_core::JobId;

use super::Daemon;
use super::backlog::{Backlog, Errand, Progress, SLICE, Work};
use crate::message::Intake;
use crate::problem::{Problem, Result};
use crate::reply::{Reply, answer};
use crate::store::{Change, KeyedSubmission, Store};
use crate::wire::{Announcement, Submitted};

/// The submissions of one turn, which share one write to the disk.
#[derive(Default)]
struct Pending {
    batch: Batch,
    /// For each of them, its idempotency key and its fingerprint.
    keys: Vec<(Option<String>, String)>,
    /// What their clients, and those of repetitions, are told once that is done.
    receipts: Vec<(Reply<Submitted>, Submitted)>,
}

impl Pending {
    /// The receipt and the fingerprint of the one with this key.
    fn submitted_with(&self, uid: u32, key: &str) -> Option<(Submitted, String)> {
        let mut all = self.batch.submissions().iter().zip(&self.keys);
        let (new, (_, fingerprint)) = all.find(|(new, (its, _))| {
            new.jobs[0].admitted.owner.uid == uid && its.as_deref() == Some(key)
        })?;
        Some((receipt(new), fingerprint.clone()))
    }

    /// The environment and the key are kept with a job's first group.
    fn insert(&self, store: &Store) -> rusqlite::Result<()> {
        for (new, (key, fingerprint)) in self.batch.submissions().iter().zip(&self.keys) {
            let mut groups = new.jobs.chunk_by(JobRecord::is_beside);
            store.insert(
                groups.next().unwrap_or_default(),
                &new.env,
                key.as_deref(),
                fingerprint,
            )?;
            for tasks in groups {
                store.insert(tasks, &BTreeMap::new(), None, "")?;
            }
        }
        Ok(())
    }
}

fn receipt(new: &Prepared) -> Submitted {
    Submitted { id: new.jobs[0].id.0, tasks: new.jobs.len() as u64, amendments: new.amendments() }
}

impl Daemon {
    /// Gives each user's errands a slice of time. The submissions that get through share one write.
    pub(super) fn work_on(&mut self, lane: fn(&mut Self) -> &mut Backlog) {
        if lane(self).is_empty() {
            return;
        }
        let (shared, mut pending) = (Arc::clone(&self.shared), Pending::default());
        let mut backlog = std::mem::take(lane(self));
        backlog.work(|| shared.clock.elapsed(), |errand| self.advance(errand, &mut pending));
        *lane(self) = backlog;
        self.take_in(pending);
    }

    fn take_in(&mut self, mut pending: Pending) {
        let receipts = std::mem::take(&mut pending.receipts);
        let written = if pending.keys.is_empty() { Ok(()) } else { self.write_pending(pending) };
        if written.is_err() {
            self.record(Change::Probe);
        }
        for (reply, receipt) in receipts {
            answer(reply, written.clone().map(|()| receipt));
        }
    }

    /// Every slice lays the job out again before it gets to the policy. It then has at least as long
    /// for its calls, or a large job would cost its square.
    fn slice(&self) -> impl FnMut() -> bool + Send + use<> {
        let shared = Arc::clone(&self.shared);
        let (began, mut end) = (shared.clock.elapsed(), None);
        move || {
            let now = shared.clock.elapsed();
            now < *end.get_or_insert(now + SLICE.max(now - began))
        }
    }

    fn advance(&mut self, mut errand: Errand, pending: &mut Pending) -> Progress {
        let has_time = self.slice();
        let progress = |problem: Option<&Problem>| match problem {
            Some(problem) if problem.is_policy_failure() => Progress::Failed,
            _ => Progress::Answered,
        };
        match errand.work {
            // It has left its engine while it waited for its turn.
            Work::Submit(intake, reply) if intake.spec.adopted.is_some() && reply.is_closed() => {
                Progress::Answered
            }
            Work::Submit(mut intake, reply) => {
                let accepted = self.accept(&mut intake, (&mut errand.reviews, has_time), pending);
                if accepted.is_err() && errand.reviews.is_unfinished() {
                    errand.work = Work::Submit(intake, reply);
                    return Progress::Unfinished(errand);
                }
                let progress = progress(accepted.as_ref().err());
                match accepted {
                    Ok(receipt) => pending.receipts.push((reply, receipt)),
                    Err(problem) => answer(reply, Err(problem)),
                }
                progress
            }
            Work::Act(Action::Retry, ids, reply) => {
                // Its limits must count the jobs that have just been admitted.
                self.take_in(std::mem::take(pending));
                let acted = self.retry(&ids, &mut errand.reviews, has_time);
                if errand.reviews.is_unfinished() {
                    errand.work = Work::Act(Action::Retry, ids, reply);
                    return Progress::Unfinished(errand);
                }
                let progress = progress(acted.as_ref().err());
                self.change(reply, |_| acted);
                progress
            }
            Work::Update(edit, reply) => {
                self.take_in(std::mem::take(pending));
                let updated = self.update(&edit, &mut errand.reviews, has_time);
                if errand.reviews.is_unfinished() {
                    errand.work = Work::Update(edit, reply);
                    return Progress::Unfinished(errand);
                }
                let progress = progress(updated.as_ref().err());
                self.change(reply, |_| updated);
                progress
            }
            Work::ActOnSelection(action, selection, reply) => {
                self.change(reply, |daemon| daemon.act_on_selection(action, &selection));
                Progress::Answered
            }
            Work::Act(action, ids, reply) => {
                self.change(reply, |daemon| daemon.act(action, &ids));
                Progress::Answered
            }
        }
    }

    fn accept(
        &mut self,
        intake: &mut Intake,
        (reviews, has_time): (&mut Reviews, impl FnMut() -> bool + Send + 'static),
        pending: &mut Pending,
    ) -> Result<Submitted> {
        if let Some(repeated) = self.repeated(intake, pending).transpose() {
            *reviews = Reviews::default();
            return repeated;
        }
        let Intake { ref mut spec, owner, ref user, submitted, ref key, ref fingerprint } = *intake;
        let (queue, is_adopted) = (spec.queue.clone(), spec.adopted.is_some());
        // Only an `admit` policy can leave a submission unfinished, to be prepared again.
        let may_resume = self.controller.policies().has_admit();
        let spec = if may_resume { spec.clone() } else { std::mem::take(spec) };
        let (id, now) = (JobId(self.last_id + pending.batch.jobs() + 1), self.shared.now());
        let (controller, host) = self.controller_and_host();
        let submission = Submission { id, spec, owner, user: user.clone(), submitted };
        let prepared = controller.review_in_slices(reviews, has_time, |controller| {
            controller.prepare(submission, &pending.batch, now, &host)
        });
        let prepared = prepared.inspect_err(|error| self.report_admission(error))?;
        self.notices.on_admission(&self.shared, &queue);
        if !is_adopted && !self.shared.folder.has_log_folder(owner.uid) {
            self.shared.folder.make_log_folder(owner).map_err(Problem::unwritten)?;
        }
        let receipt = receipt(&prepared);
        pending.batch.push(prepared);
        pending.keys.push((key.clone(), fingerprint.clone()));
        Ok(receipt)
    }

    fn repeated(&self, intake: &Intake, pending: &Pending) -> Result<Option<Submitted>> {
        let (Some(key), uid) = (&intake.key, intake.owner.uid) else { return Ok(None) };
        let (first, fingerprint) = match pending.submitted_with(uid, key) {
            Some(first) => first,
            None => {
                let Some(stored) = self.store.submitted_with(uid, key)? else { return Ok(None) };
                let KeyedSubmission { id, tasks, fingerprint } = stored;
                let amendments = self.store.amendments(&(id..=id + tasks - 1))?;
                (Submitted { id, tasks, amendments }, fingerprint)
            }
        };
        if fingerprint != intake.fingerprint {
            return Err(Problem::refused(format_args!(
                "job {} was submitted with this key, and differs from this one; use a new key",
                first.id
            )));
        }
        Ok(Some(first))
    }

    fn write_pending(&mut self, pending: Pending) -> Result<()> {
        let written = self.store.transact(|store| pending.insert(store));
        written.map_err(Problem::unwritten).inspect_err(|problem| tracing::warn!("{problem}"))?;
        let receipts = Vec::from_iter(pending.batch.submissions().iter().map(receipt));
        let ids = self.last_id + 1..=self.last_id + pending.batch.jobs();
        self.last_id = *ids.end();
        self.shared.status().counters.submitted += pending.batch.jobs();
        let (controller, host) = self.controller_and_host();
        controller.commit(pending.batch, &host).expect("what was just written can be read back");
        for job in ids {
            self.track(JobId(job));
        }
        for Submitted { id, tasks, .. } in receipts {
            self.shared.announce(Announcement::Submitted { id, tasks });
        }
        self.publish_counts();
        self.pace.request();
        Ok(())
    }
}
