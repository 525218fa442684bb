//! Checking a submission, and putting it to the `admit` policy.

use std::sync::Arc;

use axum::http::StatusCode;
use slotwise_core::{
    Admission, Alternative, Event, JobId, Misfit, Refusal, Scheduler, State, UnitSet,
};
use slotwise_formats::admission::{Review, Terms};
use slotwise_formats::job::{ALTERNATIVES_MAX, AlternativeEntry};
use slotwise_formats::plan::FaultEntry;
use slotwise_formats::syntax::{in_terms_of, parse_request};
use slotwise_formats::text::{excerpt, suggest};
use slotwise_formats::types;

use super::Daemon;
use crate::problem::{Problem, Result};
use crate::wire::Submission;

const NAME_BYTES_MAX: usize = 1024;
const LABEL_BYTES_MAX: usize = 16 << 10;
const COMMAND_BYTES_MAX: usize = 128 << 10;

pub(super) fn could_never_run(cause: impl std::fmt::Display) -> Problem {
    Problem::refused(format_args!("the job could never run: it {cause}"))
}

fn terms_of(spec: &Submission) -> Terms {
    let Submission {
        name,
        project,
        queue,
        priority,
        request,
        walltime,
        labels,
        types,
        retries,
        hold,
        ..
    } = spec.clone();
    Terms { name, project, queue, priority, request, walltime, labels, types, retries, hold }
}

fn with_terms(spec: Submission, terms: Terms) -> Submission {
    let Terms { name, project, queue, priority, request, walltime, labels, types, retries, hold } =
        terms;
    Submission {
        name,
        project,
        queue,
        priority,
        request,
        walltime,
        labels,
        types,
        retries,
        hold,
        ..spec
    }
}

impl Daemon {
    /// Each alternative is admitted as if it were the only one, so that none gets past a bound.
    pub(super) fn admit(
        &mut self,
        mut spec: Submission,
        user: &str,
        tasks: u64,
        user_jobs: u64,
    ) -> Result<Submission> {
        if spec.or.len() >= ALTERNATIVES_MAX {
            return Err(Problem::bad(format_args!(
                "a job has at most {ALTERNATIVES_MAX} alternatives"
            )));
        }
        let others = std::mem::take(&mut spec.or);
        let sent = (!others.is_empty()).then(|| spec.clone());
        let mut admitted = self.admit_one(spec, user, tasks, user_jobs)?;
        for (AlternativeEntry { request, walltime }, sent) in
            others.into_iter().zip(sent.iter().cycle())
        {
            let alone = Submission { request, walltime, ..sent.clone() };
            let terms = terms_of(&self.admit_one(alone, user, tasks, user_jobs)?);
            terms.agree_with(&terms_of(&admitted)).map_err(Problem::refused)?;
            admitted.or.push(AlternativeEntry { request: terms.request, walltime: terms.walltime });
        }
        let job = admitted.to_job(JobId(self.last_id + 1), user).map_err(Problem::bad)?;
        match self.scheduler.obstacle(&job, &self.policies.tree, self.shared.now()) {
            Some(obstacle) => Err(could_never_run(obstacle)),
            None => Ok(admitted),
        }
    }

    /// A policy that moves the job to another queue hands it to that queue's policy.
    fn admit_one(
        &mut self,
        mut spec: Submission,
        user: &str,
        tasks: u64,
        user_jobs: u64,
    ) -> Result<Submission> {
        let (mut asked, mut footprint) = (Vec::new(), self.check(&mut spec)?);
        loop {
            let set = self.policies.queue(&spec.queue).policy_set;
            if self.policies.sets[set].admit.is_none() || asked.contains(&set) {
                footprint.map_err(could_never_run)?;
                return self.with_queue_types(spec);
            }
            asked.push(set);
            let units = footprint.clone().unwrap_or_default();
            let (terms, counts) = (&terms_of(&spec), self.active.cluster.counts(&units));
            let shown = Review {
                terms,
                user,
                user_jobs,
                command: &spec.command,
                tasks,
                at: spec.at,
                counts,
            }
            .to_json();
            let admission =
                self.scheduler.review(self.shared.now(), &mut self.policies, &spec.queue, &shown);
            self.report(admission.as_ref().err().map_or(&[], |fault| std::slice::from_ref(fault)));
            self.absorb_effects_now();
            let broken = |cause: &dyn std::fmt::Display| {
                Problem::new(
                    StatusCode::SERVICE_UNAVAILABLE,
                    format_args!("{cause}; tell an admin"),
                )
            };
            match admission.map_err(|fault| broken(&FaultEntry::from(&*fault)))? {
                Admission::Accept => {}
                Admission::Refuse(message) => return Err(Problem::refused(message)),
                Admission::Amend(changes) => {
                    let spoilt = |cause: &dyn std::fmt::Display| {
                        broken(&format_args!("the admit policy made the job invalid: {cause}"))
                    };
                    spec =
                        with_terms(spec, terms.amended(&changes).map_err(|error| spoilt(&error))?);
                    footprint = self.check(&mut spec).map_err(|problem| spoilt(&problem))?;
                }
            }
        }
    }

    /// Only the queue that a job ends up in gives it types.
    fn with_queue_types(&mut self, mut spec: Submission) -> Result<Submission> {
        let queue = self.active.generation.config.lineup.queues.get(&spec.queue);
        if let Some(queue) = queue.filter(|queue| !queue.types.is_empty()) {
            spec.types.extend(queue.types.clone());
            self.check(&mut spec).map(drop)?;
        }
        Ok(spec)
    }

    pub(super) fn check_queue(&self, queue: &str) -> Result<()> {
        if !self.active.policy_sets.contains_key(queue) {
            let fix = suggest(queue, self.active.policy_sets.keys().map(String::as_str));
            return Err(Problem::refused(format_args!(
                "there is no queue `{}`; {fix}",
                excerpt(queue, 60)
            )));
        }
        Ok(())
    }

    /// A request that does not fit is no error yet, since the `admit` policy may still change it.
    /// OAR's names for levels are replaced by the cluster's.
    fn check(&mut self, spec: &mut Submission) -> Result<std::result::Result<UnitSet, Misfit>> {
        if let Some(flaw) = flaw(spec) {
            return Err(Problem::bad(flaw));
        }
        types::check(&spec.types).map_err(Problem::bad)?;
        let typed = parse_request(&spec.request).map_err(Problem::bad)?;
        let request = self.suit_engine(spec, in_terms_of(&typed, &self.active.cluster))?;
        if **request.text() != *spec.request {
            // This spelling may be the one that is stored, and may be longer than the limit.
            parse_request(request.text()).map_err(Problem::bad)?;
        }
        if request != typed {
            spec.request = request.to_string();
        }
        // What the core would refuse must be found out before it is written.
        let is_special = spec.at.is_some() || spec.elastic.is_some() || spec.member.is_some();
        if is_special || !spec.types.is_empty() {
            let job = spec.to_job(JobId(self.last_id + 1), "").map_err(Problem::bad)?;
            let mut idle = Scheduler::new(State::new(Arc::clone(&self.active.cluster), 0, 0));
            idle.apply(Event::Submit(vec![job])).map_err(|refusal| match refusal {
                Refusal::Malformed { problem, .. } => {
                    Problem::bad(format_args!("the job {problem}"))
                }
                refusal => Problem::bad(refusal),
            })?;
        }
        self.check_queue(&spec.queue)?;
        Ok(self.scheduler.footprint(&[Alternative { request, walltime: spec.walltime.0 }]))
    }
}

/// What is wrong with a submission on any cluster.
fn flaw(spec: &Submission) -> Option<&'static str> {
    let label_bytes: usize = spec.labels.iter().map(|(key, value)| key.len() + value.len()).sum();
    let env = || spec.groups.iter().flat_map(|group| &group.env).chain(&spec.env);
    let mut texts = spec
        .command
        .iter()
        .chain(env().flat_map(|(name, value)| [name, value]))
        .chain(&spec.folder);
    let flaws = [
        (
            !spec.is_placeholder()
                && spec.adopted.is_none()
                && spec.command.first().is_none_or(String::is_empty),
            "`command` needs a program",
        ),
        (
            spec.command.iter().map(|word| word.len() + 1).sum::<usize>() > COMMAND_BYTES_MAX,
            "a command has at most 128 KiB; put it in a script",
        ),
        (
            texts.any(|text| text.contains('\0')),
            "a command, an environment or a folder cannot hold a NUL character",
        ),
        (
            env().any(|(name, _)| name.is_empty() || name.contains('=')),
            "the name of a variable cannot be empty or hold `=`",
        ),
        (
            spec.folder.as_ref().is_some_and(|folder| !folder.starts_with('/')),
            "`folder` must be an absolute path",
        ),
        (
            [&spec.name, &spec.project]
                .into_iter()
                .chain(spec.after.iter().map(|after| &after.kind))
                .chain(spec.groups.iter().flat_map(|group| &group.after).flat_map(|it| &it.kind))
                .any(|name| name.len() > NAME_BYTES_MAX),
            "a name, a project or a kind of dependency has at most 1 KiB",
        ),
        (label_bytes > LABEL_BYTES_MAX, "labels have at most 16 KiB together"),
        (spec.walltime.0 == 0, "a walltime is at least one second"),
        (
            spec.checkpoint.is_some_and(|delay| delay.0 == 0),
            "a checkpoint delay is at least one second",
        ),
        (spec.signal.is_some() && spec.checkpoint.is_none(), "`signal` needs a `checkpoint`"),
    ];
    flaws.into_iter().find(|&(is_flawed, _)| is_flawed).map(|(_, flaw)| flaw)
}
