//! The oldest job that waits, which others may delay only so far.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use slotwise_sdk::{Job, JobId, Offer, Time, board};

use crate::outlook::Outlook;

/// Its start may be put off until it has waited this many times the patience.
const GRACE: f64 = 2.0;

/// A job that has not started, and when it could.
#[derive(Clone, Copy)]
pub struct Waiter<'a> {
    pub job: &'a Job,
    pub offer: Offer,
}

impl Waiter<'_> {
    /// The same job once `booked` is on the board, or `None` if that leaves it no time at all.
    pub fn after(self, booked: Offer) -> Option<Self> {
        if booked.end <= self.offer.start {
            return Some(self);
        }
        Some(Self { offer: board::earliest(self.job.id, self.offer.start, None)?, ..self })
    }
}

pub struct Guard<'a> {
    guarded: Option<Waiter<'a>>,
    is_overdue: bool,
    /// Those that take its place if it starts, the oldest last.
    next: Vec<&'a Job>,
    started: BTreeSet<JobId>,
}

impl<'a> Guard<'a> {
    /// For an overdue job that must wait, or else for the oldest of the others.
    pub fn new(overdue: Option<Waiter<'a>>, others: &[&'a Job]) -> Self {
        let mut next = if overdue.is_some() { Vec::new() } else { others.to_vec() };
        next.sort_unstable_by_key(|job| Reverse((job.submitted, job.id)));
        Self { guarded: overdue, is_overdue: overdue.is_some(), next, started: BTreeSet::new() }
    }

    pub fn overdue(&self) -> Option<Waiter<'a>> {
        self.guarded.filter(|_| self.is_overdue)
    }

    /// Finds when the guarded job could start, before another is booked.
    pub fn prepare(&mut self, now: Time) {
        while self.guarded.is_none()
            && let Some(job) = self.next.pop()
        {
            let offer = || board::earliest(job.id, now, None);
            let offer = (!self.started.contains(&job.id)).then(offer).flatten();
            self.guarded = offer.map(|offer| Waiter { job, offer });
        }
    }

    /// The guarded job once another is booked, or why that may not start. The grace is reckoned by
    /// walltimes, so wrong forecasts starve nobody.
    pub fn after(
        &self,
        job: &Job,
        offer: Offer,
        outlook: &mut Outlook<'_>,
    ) -> Result<Option<Waiter<'a>>, &'static str> {
        let Some(before) = self.guarded.filter(|it| it.job.id != job.id) else { return Ok(None) };
        let gap = (before.offer.start - offer.start) as f64;
        let may_risk_it = !self.is_overdue || outlook.forecast(job).mean <= gap;
        let is_acceptable = |after: &Waiter| {
            let wait = (after.offer.start - after.job.submitted) as f64;
            after.offer.end <= before.offer.end || may_risk_it && wait <= GRACE * outlook.patience
        };
        let remark = match self.is_overdue {
            true => "fits now, but would delay an overdue job",
            false => "fits now, but could delay the oldest job for too long",
        };
        before.after(offer).filter(is_acceptable).map(Some).ok_or(remark)
    }

    /// `guarded` is from [`Self::after`].
    pub fn note_start(&mut self, job: &Job, guarded: Option<Waiter<'a>>) {
        self.started.insert(job.id);
        self.guarded = guarded;
    }
}
