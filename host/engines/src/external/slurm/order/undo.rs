//! Putting Slurm's own order back, from nothing but what Slurm shows.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::error::OrderError;
use super::field::{BASIC_OWN, BASIC_TOP, FAR_UP, Field, Makeup, Setter};
use super::is_safely_held;
use super::updates::{self, Update};
use crate::external::slurm::listing::{JobRecord, Listing, Reader, id_of};
use crate::external::slurm::precedence::seniority;

/// Long enough for a daemon that still runs to show itself, by setting the priorities again.
const SETTLING: Duration = Duration::from_secs(5);
/// A daemon that has just been stopped may be in its last pass, so the first round is not always the last.
const ROUNDS: usize = 3;

/// What [`undo_order`] did.
#[derive(Debug, Default)]
pub struct Undone {
    /// How many jobs had slotwise's priority, and no longer have.
    pub jobs: usize,
    /// How many held jobs had their site factor cleared, though Slurm does not show whether they had one.
    pub held_cleared: usize,
    /// Slurm's ids of the held jobs that were left alone, since the site sets factors of its own.
    pub held_left: Vec<String>,
}

/// The jobs that have not ended and are not held. One that runs may be requeued with its priority.
struct Survey<'a> {
    field: Field,
    jobs: Vec<&'a JobRecord>,
    makeups: HashMap<u32, Makeup>,
}

impl<'a> Survey<'a> {
    fn of(listing: &'a Listing) -> Result<Self, OrderError> {
        let field = Field::of(&listing.config)?;
        let is_live = |job: &&JobRecord| job.outcome().is_none() && !job.is_completing();
        let jobs = listing.jobs.values().filter(is_live).filter(|it| it.standing.priority > 0);
        let jobs = Vec::from_iter(jobs);
        Ok(Self { field, makeups: field.read(&jobs)?, jobs })
    }

    fn setter(&self, job: &JobRecord) -> Option<Setter> {
        self.makeups.get(&job.job_id).map(|makeup| makeup.setter)
    }

    fn updates(&self) -> Vec<Update<'a>> {
        match self.field {
            Field::SiteFactor => self.cleared_factors(),
            Field::Priority => self.priorities_by_age(),
        }
    }

    /// Where Slurm does not show a job's site factor, its priority gives it away.
    fn cleared_factors(&self) -> Vec<Update<'a>> {
        let is_far_up =
            |job: &JobRecord| i64::from(job.standing.priority) + job.standing.nice > FAR_UP;
        let ours = self.jobs.iter().filter(|job| match self.setter(job) {
            Some(setter) => setter == Setter::Slotwise,
            None => is_far_up(job),
        });
        ours.map(|&job| (job, 0)).collect()
    }

    /// Only `release` has Slurm work out a priority again, and it would lift a hold that came just
    /// before it. So each job gets the priority of an untouched job that came next, or else of the
    /// last. Slurm takes equal priorities in order of submission, and numbers new jobs below them.
    fn priorities_by_age(&self) -> Vec<Update<'a>> {
        let mut jobs = self.jobs.clone();
        jobs.sort_by_cached_key(|job| seniority(job));
        let untouched = |job: &JobRecord| {
            (self.setter(job) == Some(Setter::Nobody)).then_some(i64::from(job.standing.priority))
        };
        let mut level = jobs.iter().filter_map(|job| untouched(job)).min().unwrap_or(BASIC_TOP);
        let mut updates = Vec::new();
        for job in jobs.into_iter().rev() {
            level = level.max(untouched(job).unwrap_or(0));
            // Its owner may have lowered slotwise's priority by a nice value, and then keeps that distance.
            let (priority, nice) = (i64::from(job.standing.priority), job.standing.nice);
            if priority > BASIC_TOP && nice >= 0 && BASIC_OWN.contains(&(priority + nice)) {
                updates.push((job, level - nice));
            }
        }
        updates
    }

    fn has_site_factors(&self) -> bool {
        self.makeups.values().any(|it| it.setter == Setter::Site && it.level != it.base)
    }
}

/// Takes slotwise's priorities off all of Slurm's jobs, and checks that they stay off.
pub fn undo_order() -> Result<Undone, OrderError> {
    let mut reader = Reader::default();
    let (mut undone, mut complaint) = (clear_held(reader.look()?)?, None);
    let mut cleared = HashSet::new();
    for round in 0..=ROUNDS {
        let survey = Survey::of(reader.look()?)?;
        let mut updates = survey.updates();
        // Where Slurm hides the site factor, the site's own weights may be what looks like one.
        updates.retain(|(job, _)| survey.setter(job).is_some() || !cleared.contains(&job.job_id));
        if updates.is_empty() {
            break;
        }
        if round == ROUNDS {
            let said = complaint.map(|it| format!(" (Slurm said: {it})"));
            return Err(OrderError::NotUndone(updates.len(), said.unwrap_or_default()));
        }
        complaint = updates::send(survey.field, &updates)?;
        cleared.extend(updates.iter().map(|(job, _)| job.job_id));
        std::thread::sleep(SETTLING);
    }
    undone.jobs = cleared.len();
    Ok(undone)
}

fn clear_held(listing: &Listing) -> Result<Undone, OrderError> {
    let (survey, mut undone) = (Survey::of(listing)?, Undone::default());
    // Under priority/basic, a hold has already erased the priority.
    if survey.field == Field::Priority {
        return Ok(undone);
    }
    let held = listing.jobs.values().filter(|job| is_safely_held(job));
    if survey.has_site_factors() {
        undone.held_left = held.map(|job| id_of(&job.key(None)).into()).collect();
    } else {
        let updates: Vec<Update<'_>> = held.map(|job| (job, 0)).collect();
        updates::send(survey.field, &updates)?;
        undone.held_cleared = updates.len();
    }
    Ok(undone)
}
