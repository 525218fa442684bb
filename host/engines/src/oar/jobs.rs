//! OAR's jobs as the core's.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use slotwise_core::{
    Alternative, Booking, Dependency, Filter, Job, JobAttributes, JobId, JobState, Outcome,
    Request, SECONDS_MAX, Seconds, Term, Time, types,
};
use slotwise_formats::syntax::parse_date;
use slotwise_formats::types::{Types, parse_type};

use super::constraints::Constraints;
use super::database::{Group, JobRow, Version};
use super::error::Unplannable;
use super::hierarchy::Hierarchy;

/// As in OAR, a besteffort job takes any hole of this length, whatever its walltime.
pub(super) const BESTEFFORT_HOLE: Seconds = 300;

pub(super) fn job_id(id: i64) -> JobId {
    JobId(id.cast_unsigned())
}

pub(super) fn seconds(time: Time) -> Seconds {
    time.clamp(1, SECONDS_MAX.into()) as Seconds
}

fn types_of(row: &JobRow) -> Types {
    let translate = |(name, value): (String, String)| match name.as_str() {
        "allowed" => (types::ALLOW.into(), value),
        // OAR looks for these two words, and takes any other for `*`.
        types::TIMESHARING => {
            let field =
                |word| if value.split(',').any(|it| it.trim() == word) { word } else { "*" };
            (name, format!("{},{}", field("user"), field("name")))
        }
        _ => (name, value),
    };
    row.types.iter().map(|text| translate(parse_type(text))).collect()
}

/// The job in this state, with no request and no dependencies.
pub(super) fn bare(row: &JobRow, state: JobState) -> Job {
    let attributes = JobAttributes {
        name: row.name.clone(),
        user: row.user.clone(),
        project: row.project.clone(),
        queue: row.queue.clone(),
        types: types_of(row),
        ..JobAttributes::default()
    };
    // A job that waits must ask for something, even if it is not for this cycle to plan.
    let any = Alternative {
        request: Request::new(vec![Term::whole(slotwise_core::NODE, 1)]),
        walltime: 1,
    };
    Job { state, ..Job::waiting(job_id(row.id), row.submitted, Arc::new(attributes), any) }
}

/// Where a job stands that is not this cycle's to plan.
pub(super) fn state(row: &JobRow, booking: Option<Booking>) -> JobState {
    match (row.state.as_str(), booking) {
        ("Terminated", _) => JobState::Ended(Outcome::Succeeded.into()),
        ("Error", _) => JobState::Ended(Outcome::Failed.into()),
        ("Waiting" | "Hold" | "toAckReservation", Some(booking)) => JobState::Reserved(booking),
        (_, Some(booking)) => JobState::Running(booking),
        (_, None) => JobState::Held,
    }
}

/// The date in a job's type `postpone`, `expire` or `deadline`.
pub(super) fn date(job: &Job, name: &'static str, now: Time) -> Result<Option<Time>, Unplannable> {
    let date = job.attributes.types.get(name).map(|text| parse_date(text, now));
    date.transpose().map_err(|cause| Unplannable::BadDate { name, cause })
}

pub(super) struct Translator<'a> {
    pub(super) hierarchy: &'a Hierarchy,
    pub(super) constraints: &'a Constraints<'a>,
    pub(super) version: Version,
    pub(super) jobs: &'a BTreeMap<i64, JobRow>,
    /// What a besteffort job is planned for, without the guard.
    pub(super) besteffort_walltime: Seconds,
    pub(super) now: Time,
    /// By the job's constraint and the group's.
    pub(super) filters: HashMap<[&'a str; 2], Option<Filter>>,
}

impl<'a> Translator<'a> {
    pub(super) fn waiting(&mut self, row: &'a JobRow) -> Result<Job, Unplannable> {
        let job = bare(row, JobState::Waiting);
        if job.attributes.types.keys().any(|name| name.split(':').next() == Some("token")) {
            return Err(Unplannable::NeedsTokens);
        }
        if date(&job, "postpone", self.now)?.is_some_and(|date| date > self.now) {
            return Err(Unplannable::Postponed);
        }
        for name in ["expire", "deadline"] {
            if date(&job, name, self.now)?.is_some_and(|date| date < self.now) {
                return Err(Unplannable::Expired(name));
            }
        }
        if let Some(failed) = self.failed_upstream(row) {
            return Err(Unplannable::FailedUpstream(failed));
        }
        let is_besteffort = job.attributes.types.contains_key(types::BESTEFFORT);
        let hole = is_besteffort.then_some(self.besteffort_walltime);
        let mut alternatives = Vec::new();
        for moldable in &row.moldables {
            let parts = moldable.groups.iter().map(|group| self.part(row, group));
            let request = Request::new(parts.collect::<Result<_, _>>()?);
            alternatives.push(Alternative {
                request,
                walltime: hole.unwrap_or(seconds(moldable.walltime)),
            });
        }
        let after = row.after.iter().map(|&on| Dependency::new(job_id(on), "after-any".into()));
        Ok(Job { alternatives: alternatives.into(), after: after.collect(), ..job })
    }

    /// OAR3 holds a job for good behind one whose command failed, while OAR 2.5 lets it go. Both
    /// let it go behind one in the state `Error`, such as one that was killed.
    fn failed_upstream(&self, row: &JobRow) -> Option<i64> {
        let mut upstreams = row.after.iter().filter_map(|id| self.jobs.get(id));
        let failed = upstreams.find(|it| it.state == "Terminated" && it.exit_status != 0)?;
        (self.version == Version::Oar3).then_some(failed.id)
    }

    fn part(&mut self, row: &'a JobRow, group: &'a Group) -> Result<Term, Unplannable> {
        let texts = [row.properties.as_str(), &group.property];
        let selections = [self.constraints.get(texts[0])?, self.constraints.get(texts[1])?];
        let filter = self.filters.entry(texts).or_insert_with(|| {
            self.hierarchy.filter(&Vec::from_iter(selections.into_iter().flatten()))
        });
        Ok(Term { filter: filter.clone(), ..self.hierarchy.term(&group.levels)? })
    }
}
