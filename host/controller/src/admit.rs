//! Checking one group of a job, and putting it to the `admit` policy.

use std::sync::Arc;

use slotwise_core::{
    Admission, Alternative, Cause, Dependency, Job, JobId, Misfit, Reason, Refusal, State, Time,
    UnitSet,
};
use slotwise_formats::admission::{EditableFields, Footprint, Review, SizedAlternative, Update};
use slotwise_formats::amendment::Amendment;
use slotwise_formats::given::Given;
use slotwise_formats::job::{ALTERNATIVES_MAX, AlternativeEntry, Requests};
use slotwise_formats::spec::Spec;
use slotwise_formats::syntax::{in_terms_of, parse_request};
use slotwise_formats::types;

use crate::accounts;
use crate::controller::Controller;
use crate::error::Error;
use crate::flaws::flaw;
use crate::host::Host;
use crate::record::Admitted;
use crate::reviews::{Reviews, Slice};
use crate::run::Owner;
use crate::turns::Turns;

/// What a policy is told of a group beside its specification.
#[derive(Clone, Copy)]
pub(crate) struct Circumstances<'a> {
    pub(crate) id: JobId,
    /// Tells it from the other groups of the submission or the retry, in every slice alike.
    pub(crate) number: u64,
    pub(crate) owner: Owner,
    pub(crate) user: &'a str,
    /// What all its tasks wait for.
    pub(crate) after: &'a [Dependency],
    pub(crate) tasks: u64,
    /// The user's live jobs, and those about to be.
    pub(crate) user_jobs: u64,
    pub(crate) now: Time,
    pub(crate) update: Option<&'a Update>,
    /// Whether amendments are only reported. Later policies must then see the job as it will run.
    pub(crate) keeps_terms: bool,
}

impl<'a> Circumstances<'a> {
    /// Those of this many tasks of a group that was admitted before.
    pub(crate) fn again(group: &'a Admitted, tasks: u64, user_jobs: u64, now: Time) -> Self {
        let Admitted { id, owner, ref user, ref after, .. } = *group;
        Self {
            id,
            number: id.0,
            owner,
            user,
            after,
            tasks,
            user_jobs,
            now,
            update: None,
            keeps_terms: false,
        }
    }

    fn job(&self, spec: &Spec) -> Result<Job, Error> {
        let identity = (self.id, self.now, self.user.into());
        Ok(spec.clone().into_job(identity, None, &mut Requests::default())?)
    }
}

/// One alternative of a job, on its way through the policies as if it were the only one.
struct Applicant {
    spec: Spec,
    footprint: Result<UnitSet, Misfit>,
    turns: Turns,
}

impl Controller {
    /// Runs a [`prepare`](Self::prepare) or a retry, which calls `admit` policies only while it
    /// `has_time`. If that leaves the `reviews` unfinished, the error means nothing: do the same again
    /// with them, under the same policies.
    pub fn review_in_slices<T>(
        &mut self,
        reviews: &mut Reviews,
        has_time: impl FnMut() -> bool + Send + 'static,
        work: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.slice = Some(Slice::new(std::mem::take(reviews), Box::new(has_time)));
        let result = work(self);
        let is_unfinished = matches!(result.as_ref().map_err(Error::cause), Err(Error::Unreviewed));
        *reviews = self.slice.take().map(|slice| slice.end(is_unfinished)).unwrap_or_default();
        result
    }

    /// The group as the policies have left it, and what they changed and said.
    pub(crate) fn admit(
        &mut self,
        spec: Spec,
        group: Circumstances<'_>,
        host: &impl Host,
    ) -> Result<(Spec, Vec<Amendment>), Error> {
        let (admitted, amendments) = self.admit_alternatives(spec, group, host)?;
        accounts::check(self.state().accounts(), &admitted, group.user)?;
        match self.scheduler.obstacle(&group.job(&admitted)?, &self.policies.tree, group.now) {
            Some(obstacle) => Err(Error::NeverRuns(obstacle.into())),
            None => Ok((admitted, amendments)),
        }
    }

    /// Each alternative is reviewed in a call of its own, so that none gets past a bound.
    pub(crate) fn admit_alternatives(
        &mut self,
        mut spec: Spec,
        group: Circumstances<'_>,
        host: &impl Host,
    ) -> Result<(Spec, Vec<Amendment>), Error> {
        if spec.or.len() >= ALTERNATIVES_MAX {
            return Err(Error::TooManyAlternatives);
        }
        if let Some(slice) = &mut self.slice {
            slice.begin_group(group.number);
        }
        accounts::give_default(self.state().accounts(), &mut spec, group.user);
        let (mut others, mut applicants) = (Vec::new(), Vec::with_capacity(1 + spec.or.len()));
        for AlternativeEntry { request, walltime } in std::mem::take(&mut spec.or) {
            others.push(Spec { request, walltime, ..spec.clone() });
        }
        for mut spec in [spec].into_iter().chain(others) {
            let footprint = self.check(&mut spec, group, host)?;
            applicants.push(Applicant { spec, footprint, turns: Turns::default() });
        }
        let mut amendments = Vec::new();
        while self.take_turns(&mut applicants, &mut amendments, group, host)? {}

        let mut specs = applicants.into_iter().map(|it| self.conclude(it, group, host));
        let mut admitted = specs.next().expect("a job has an alternative")?;
        for other in specs {
            let fields = EditableFields::of(&other?);
            if !fields.agree_with(&EditableFields::of(&admitted)) {
                return Err(Error::AlternativesDiffer);
            }
            admitted
                .or
                .push(AlternativeEntry { request: fields.request, walltime: fields.walltime });
        }
        Ok((admitted, amendments))
    }

    /// Puts each alternative to its next policy, and returns whether there was any. All these calls
    /// see the same list of alternatives, so that a policy can decide alike in each.
    fn take_turns(
        &mut self,
        applicants: &mut [Applicant],
        amendments: &mut Vec<Amendment>,
        group: Circumstances<'_>,
        host: &impl Host,
    ) -> Result<bool, Error> {
        let mut turns = Vec::new();
        for (index, Applicant { spec, turns: its, .. }) in applicants.iter_mut().enumerate() {
            turns.extend(its.next(&self.policies, &spec.queue).map(|turn| (index, turn)));
        }
        if turns.is_empty() {
            return Ok(false);
        }
        let alternatives = &Vec::from_iter(applicants.iter().map(|it| self.sized(it)));
        let Circumstances { owner: Owner { uid, gid }, user, after, tasks, user_jobs, .. } = group;
        let identity = &host.identity(group.owner, user)?;
        let accounts = &self.state().accounts().of_user(user).to_vec();
        for (alternative, (position, policy)) in turns {
            let applicant = &mut applicants[alternative];
            let reach = &self.state().cluster().reach(&parse_request(&applicant.spec.request)?);
            let review = Review {
                spec: &applicant.spec,
                user,
                uid,
                gid,
                identity,
                user_jobs,
                accounts,
                tasks,
                after,
                alternatives,
                alternative,
                reach,
                update: group.update,
            };
            let amendment = match self.review(position, &review, group.now)? {
                Admission::Accept => None,
                Admission::Refuse(message) => {
                    return Err(Error::RefusedByPolicy { policy, message });
                }
                Admission::Amend(changes) => self
                    .amend(applicant, (&policy, &changes), group, host)
                    .map_err(|cause| Error::InvalidAmendment { policy, cause: cause.into() })?,
            };
            amendments.extend(amendment.filter(|it| !amendments.contains(it)));
        }
        Ok(true)
    }

    fn sized(&self, Applicant { spec, footprint, .. }: &Applicant) -> SizedAlternative {
        let cluster = self.state().cluster();
        let size = |units| Footprint {
            nodes: cluster.nodes_of(units).len(),
            counts: cluster
                .amounts(units)
                .into_iter()
                .map(|(level, n)| (level.into(), n))
                .collect(),
        };
        let footprint = footprint.as_ref().map(size).unwrap_or_default();
        SizedAlternative { request: spec.request.clone(), walltime: spec.walltime, footprint }
    }

    fn amend(
        &mut self,
        Applicant { spec, footprint, .. }: &mut Applicant,
        (policy, changes): (&str, &str),
        group: Circumstances<'_>,
        host: &impl Host,
    ) -> Result<Option<Amendment>, Error> {
        let before = EditableFields::of(spec);
        let (fields, message) = before.amended(changes).map_err(Error::UnreadableAmendment)?;
        let mut amended = fields.applied_to(spec.clone());
        let amended_footprint = self.check(&mut amended, group, host)?;
        // A later policy must not take the new values for defaults, which it might leave unchecked.
        let was_unusual = Given::from_iter(spec.unusual_keys());
        amended.given.extend(amended.unusual_keys().filter(|key| !was_unusual.contains(key)));
        let after = EditableFields::of(&amended);
        if !group.keeps_terms {
            (*spec, *footprint) = (amended, amended_footprint);
        }
        Ok(Amendment::between(policy, [&before, &after], message.as_deref()))
    }

    fn conclude(
        &mut self,
        Applicant { mut spec, footprint, .. }: Applicant,
        group: Circumstances<'_>,
        host: &impl Host,
    ) -> Result<Spec, Error> {
        if let Err(misfit) = footprint
            && host.may_grow()
        {
            return Err(Error::NeverRuns(Reason::NeverFits(misfit).into()));
        }
        // Only the queue that a job ends up in gives it types.
        if let Some(queue) = self.site.queues.get(&spec.queue).filter(|it| !it.types.is_empty()) {
            spec.types.extend(queue.types.clone());
            self.check(&mut spec, group, host).map(drop)?;
        }
        Ok(spec)
    }

    fn review(
        &mut self,
        position: usize,
        review: &Review<'_>,
        now: Time,
    ) -> Result<Admission, Error> {
        if let Some(slice) = &mut self.slice {
            match slice.recall() {
                Some(admission) => return Ok(admission),
                None if !slice.may_call() => return Err(Error::Unreviewed),
                None => {}
            }
        }
        let link = (review.spec.queue.as_str(), position);
        let admission = self.scheduler.review(now, &mut self.policies, link, &review.to_json());
        self.absorb(now, None);
        let admission = admission.map_err(|fault| match fault.failure.cause {
            Cause::Interrupted => Error::Unreviewed,
            _ => Error::PolicyFailed(fault),
        })?;
        if let Some(slice) = &mut self.slice {
            slice.keep(admission.clone());
        }
        Ok(admission)
    }

    /// A request that does not fit is no error yet, since the `admit` policy may still change it.
    /// OAR's names for levels are replaced by the cluster's.
    fn check(
        &mut self,
        spec: &mut Spec,
        group: Circumstances<'_>,
        host: &impl Host,
    ) -> Result<Result<UnitSet, Misfit>, Error> {
        if let Some(flaw) = flaw(spec) {
            return Err(Error::Flawed(flaw));
        }
        types::check(&spec.types)?;
        let typed = parse_request(&spec.request)?;
        let request = host.adapt(spec, in_terms_of(&typed, self.state().cluster()))?;
        if **request.text() != *spec.request {
            // This spelling may be the one that is stored, and may be longer than the limit.
            parse_request(request.text())?;
        }
        if request != typed {
            spec.request = request.to_string();
        }
        for index in 0..spec.or.len() {
            let typed =
                in_terms_of(&parse_request(&spec.or[index].request)?, self.state().cluster());
            let adapted = host.adapt(spec, typed.clone())?;
            if adapted != typed {
                spec.or[index].request = adapted.to_string();
            }
        }
        let is_special =
            spec.at.or(spec.begin).is_some() || spec.elastic.is_some() || spec.member.is_some();
        if is_special || !spec.types.is_empty() {
            match self.check_alone(&[group.job(spec)?]) {
                Err(Refusal::Malformed { problem, .. }) => return Err(Error::Malformed(problem)),
                checked => checked.map_err(Error::RefusedAlone)?,
            }
        }
        Ok(self.scheduler.footprint(&[Alternative { request, walltime: spec.walltime.0 }]))
    }

    /// What the core would say of these jobs if it had no others.
    pub(crate) fn check_alone(&self, jobs: &[Job]) -> Result<(), Refusal> {
        State::new(Arc::clone(self.state().cluster()), 0, 0).check(jobs)
    }
}
