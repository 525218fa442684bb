//! Putting a log's jobs to the `admit` policies as they arrive. The answers are only counted.

use std::collections::BTreeMap;

use slotwise_controller::{Admitted, Auditor, Controller, Error, Host, Owner};
use slotwise_core::{Job, JobAttributes, JobId, Refusal};
use slotwise_formats::admission::Identity;
use slotwise_formats::audit::Audit;
use slotwise_formats::given::Key;
use slotwise_formats::spec::Spec;
use slotwise_formats::syntax::Length;
use slotwise_formats::tasks::Layout;

/// What a log does not say of a user.
pub struct Person {
    /// The uid and the gid.
    pub owner: Owner,
    /// The rest.
    pub identity: Identity,
}

impl Host for Person {
    fn layout(&self, job: u64) -> Result<Layout, Error> {
        Err(Refusal::UnknownJob(JobId(job)).into())
    }

    fn identity(&self, _: Owner, _: &str) -> Result<Identity, Error> {
        Ok(self.identity.clone())
    }
}

/// Counts what the `admit` policies say during a replay.
pub struct LogAuditor<'a> {
    auditor: Auditor,
    look_up: &'a dyn Fn(&str) -> Person,
    people: BTreeMap<String, Person>,
}

impl<'a> LogAuditor<'a> {
    /// `look_up` is called once for each user.
    pub fn new(look_up: &'a dyn Fn(&str) -> Person) -> Self {
        Self { auditor: Auditor::default(), look_up, people: BTreeMap::new() }
    }

    /// Reviews jobs that arrive together, each with the log's name for it.
    pub(crate) fn review<'j>(
        &mut self,
        controller: &mut Controller,
        arrivals: impl Iterator<Item = (&'j Job, &'j str)>,
    ) {
        let mut earlier = BTreeMap::<&str, u64>::new();
        for (job, name) in arrivals {
            if !self.auditor.goes_on(true) {
                return;
            }
            let user = &job.attributes.user;
            let person = self.people.entry(user.clone()).or_insert_with(|| (self.look_up)(user));
            let earlier = earlier.entry(user).or_default();
            let user_jobs = controller.state().live_jobs_of(user) + *earlier;
            *earlier += 1;
            let past = as_admitted(job, person.owner);
            let reviewed = controller.review_past(&past, user_jobs, job.submitted, &*person);
            self.auditor.add(name, reviewed.as_deref());
        }
    }

    pub(crate) fn finish(self) -> Audit {
        self.auditor.finish()
    }
}

/// A log has no commands, and one alternative for each job.
fn as_admitted(job: &Job, owner: Owner) -> Admitted {
    let JobAttributes {
        name, user, project, queue, priority, labels, types, start_at, begin, ..
    } = JobAttributes::clone(&job.attributes);
    let spec = Spec {
        command: vec!["true".into()],
        request: job.alternatives[0].request.to_string(),
        walltime: Length(job.alternatives[0].walltime),
        at: start_at,
        begin,
        name,
        project,
        queue,
        priority,
        labels,
        types,
        ..Spec::default()
    };
    Admitted {
        id: job.id,
        tasks: 1,
        whole: job.id.0..=job.id.0,
        after: job.after.clone(),
        submitted: job.submitted,
        owner,
        user,
        spec: spec.with_given([(Key::Request, true), (Key::Walltime, true)]),
        asked: None,
        amendments: Vec::new(),
    }
}
