//! Setting the priorities of Slurm's waiting jobs, so that it takes them in the policy's order.
//!
//! Each pass starts from the priorities that Slurm has, so a restart or a lost update needs no repair.

mod budget;
mod error;
mod field;
mod lineup;
mod numbering;
mod undo;
mod updates;

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use budget::Budget;
pub use error::OrderError;
use field::{Field, Makeup, Setter};
use lineup::{Entry, Exception, Exceptions, line_up, note_departures};
use numbering::{Move, renumber};
use slotwise_core::Time;
pub use undo::{Undone, undo_order};
use updates::Update;

use super::listing::{JobRecord, Listing};
use super::requests::is_eligible;
use crate::external::{OrderReport, Ranking};

/// How long Slurm is not asked again for what it has refused.
const RETRY: Duration = Duration::from_secs(30);
/// After a pass, the controller is left alone for this many times as long as that took.
const REST_FACTOR: u32 = 5;

/// Whether a job is held, and may be updated. Any update lifts Slurm's own hold for bad constraints.
fn is_safely_held(job: &JobRecord) -> bool {
    job.is_pending() && job.standing.priority == 0 && job.standing.reason != "BadConstraints"
}

#[derive(Default)]
pub(super) struct Writer {
    ranking: Option<Ranking>,
    budget: Budget,
    /// How long the last pass took.
    cost: Duration,
    /// By id, each job's makeup and the priority that it had when that was read.
    makeups: HashMap<u32, (u32, Makeup)>,
    /// The jobs that were sent an update: the priority that each had then, and when that was.
    sent: HashMap<u32, (u32, Instant)>,
    complaint: Option<String>,
    /// The jobs that have been seen with a value of slotwise's, or sent one.
    numbered: HashSet<u32>,
    /// The held jobs whose site factor has been taken back.
    cleared: HashSet<u32>,
    is_permitted: bool,
    denied_at: Option<Instant>,
    updates: u64,
    told: Option<OrderReport>,
}

impl Writer {
    pub(super) fn rank(&mut self, ranking: Ranking) {
        self.ranking = Some(ranking);
    }

    /// How long the controller is to be left alone for the last pass.
    pub(super) fn rest(&self) -> Duration {
        self.cost * REST_FACTOR
    }

    /// Brings Slurm nearer to the last ranking. Returns how near it was, if that is news. The listing
    /// must be from after the last call.
    pub(super) fn follow(&mut self, listing: &Listing, now: Time) -> Option<OrderReport> {
        let (ranking, began) = (self.ranking.take()?, Instant::now());
        let mut report = OrderReport::default();
        let outcome = self.write(listing, &ranking, now, &mut report);
        report.problem = outcome.err().map(|cause| cause.to_string());
        report.updates = self.updates;
        (self.ranking, self.cost) = (Some(ranking), began.elapsed());
        (self.told.replace(report.clone()).as_ref() != Some(&report)).then_some(report)
    }

    fn write(
        &mut self,
        listing: &Listing,
        ranking: &Ranking,
        now: Time,
        report: &mut OrderReport,
    ) -> Result<(), OrderError> {
        let pending = listing.jobs.values().filter(|it| it.is_pending() && is_eligible(it, now));
        let (jobs, field) = (Vec::from_iter(pending), Field::of(&listing.config)?);
        (report.field, report.waiting) = (Some(field.name()), jobs.len());
        field.check(&listing.config)?;
        let (ids, ranked_at) = match ranking {
            Ranking::Known { ids, at } => (ids, *at),
            Ranking::Stopped => return Ok(()),
            Ranking::Unknown(cause) => return Err(OrderError::Unranked(cause.clone())),
        };
        if self.denied_at.is_some_and(|at| at.elapsed() < RETRY) {
            return Err(OrderError::Denied);
        }
        let mut exceptions = Exceptions::default();
        let entries = self.entries(field, &jobs, &mut exceptions)?;
        let open = entries.iter().filter(|it| it.makeup.setter != Setter::Site);
        let span = field.span(open.map(|it| it.makeup.base));
        let lineup = line_up(entries, ids, ranked_at, &mut exceptions);
        let places = Vec::from_iter(lineup.iter().map(Entry::place));
        let moves = renumber(&places, span).ok_or(OrderError::NoRoom)?;

        let (mut updates, mut moved, began) = (Vec::new(), HashSet::new(), Instant::now());
        for Move { index, level, urgency } in moves {
            let Entry { job, makeup } = lineup[index];
            exceptions.add(Exception::Unwritten, job);
            moved.insert(index);
            if updates.len() < self.budget.room(urgency, began) {
                updates.push((job, field.value(&makeup, level)));
            }
        }
        let settled = lineup.iter().enumerate().filter(|(index, _)| !moved.contains(index));
        let settled = Vec::from_iter(settled.map(|(_, entry)| *entry));
        note_departures(listing, &settled, &mut exceptions);
        (report.ordered, report.exceptions) = (settled.len(), exceptions.sentences());
        self.send(field, &updates)?;
        self.sent.extend(updates.iter().map(|(it, _)| (it.job_id, (it.standing.priority, began))));
        self.numbered.extend(updates.iter().map(|(job, _)| job.job_id));
        self.clear_held(field, listing)
    }

    /// The jobs whose makeup is known, without those that an update has lately failed to change.
    fn entries<'a>(
        &mut self,
        field: Field,
        jobs: &[&'a JobRecord],
        exceptions: &mut Exceptions,
    ) -> Result<Vec<Entry<'a>>, OrderError> {
        let is_known = |job: &&JobRecord| {
            self.makeups.get(&job.job_id).is_some_and(|(then, _)| *then == job.standing.priority)
        };
        if !jobs.iter().all(is_known) {
            let read = field.read(jobs)?;
            let known = |job: &&JobRecord| {
                Some((job.job_id, (job.standing.priority, *read.get(&job.job_id)?)))
            };
            self.makeups = jobs.iter().filter_map(known).collect();
        }
        let (mut entries, sent) = (Vec::new(), std::mem::take(&mut self.sent));
        for &job in jobs {
            let Some(&(priority, makeup)) = self.makeups.get(&job.job_id) else { continue };
            if makeup.setter == Setter::Slotwise {
                self.numbered.insert(job.job_id);
            }
            match (sent.get(&job.job_id), &self.complaint) {
                (Some(&(then, at)), Some(why)) if then == priority && at.elapsed() < RETRY => {
                    self.sent.insert(job.job_id, (then, at));
                    exceptions.add(Exception::Refused(why.clone()), job);
                }
                _ => entries.push(Entry { job, makeup }),
            }
        }
        Ok(entries)
    }

    /// Until Slurm has taken an update, one goes ahead to see whether it will.
    fn send(&mut self, field: Field, updates: &[Update<'_>]) -> Result<(), OrderError> {
        let mut rest = updates.to_vec();
        // It is another each time, since a site may deny the update of one job alone.
        let probe = (!self.is_permitted && !rest.is_empty())
            .then(|| rest.remove(self.updates as usize % rest.len()));
        for batch in [probe.as_slice(), rest.as_slice()].into_iter().filter(|it| !it.is_empty()) {
            let outcome = updates::send(field, batch);
            self.budget.spend(batch.len(), Instant::now());
            self.updates += batch.len() as u64;
            self.makeups.clear();
            self.is_permitted = outcome.is_ok();
            self.denied_at = matches!(outcome, Err(OrderError::Denied)).then(Instant::now);
            self.complaint = outcome?.or(self.complaint.take());
        }
        Ok(())
    }

    /// Slurm does not show a held job's site factor, so nobody could tell later that it is slotwise's.
    fn clear_held(&mut self, field: Field, listing: &Listing) -> Result<(), OrderError> {
        self.numbered.retain(|id| listing.jobs.contains_key(id));
        self.cleared.retain(|id| listing.jobs.get(id).is_some_and(is_safely_held));
        let has_factor = |job: &&JobRecord| {
            [job.job_id, job.array_job_id].iter().any(|id| self.numbered.contains(id))
                && field == Field::SiteFactor
                && !self.cleared.contains(&job.job_id)
        };
        let held = listing.jobs.values().filter(|job| is_safely_held(job)).filter(has_factor);
        let room = self.budget.room(usize::MAX, Instant::now());
        let updates: Vec<Update<'_>> = held.take(room).map(|job| (job, 0)).collect();
        self.send(field, &updates)?;
        self.cleared.extend(updates.iter().map(|(job, _)| job.job_id));
        Ok(())
    }
}
