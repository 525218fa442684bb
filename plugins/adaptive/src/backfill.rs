//! Who starts now. A job may pass those that must wait if it gains more than they are likely to lose.
//!
//! Delays are found by booking the job and asking the board again, so they hold for any shape of
//! cluster and request. As in `easy`, those that wait are promised a time, but no particular units.

use std::collections::BTreeSet;

use slotwise_sdk::{Job, JobId, Offer, board, notes};

use crate::guard::{Guard, Waiter};
use crate::outlook::Outlook;

struct Pass<'a> {
    outlook: Outlook<'a>,
    guard: Guard<'a>,
    /// The first jobs in the queue that must wait.
    waiters: Vec<Waiter<'a>>,
}

pub fn plan(jobs: &[Job], mut outlook: Outlook<'_>, depth: usize) {
    let (now, is_forecast) = (outlook.now, board::is_forecast());
    let (mut overdue, others): (Vec<&Job>, Vec<&Job>) =
        jobs.iter().filter(|job| job.ready).partition(|job| outlook.is_overdue(job));

    overdue.sort_by_key(|job| (job.submitted, job.id));
    let mut overdue = overdue.into_iter();
    let guarded = overdue.find_map(|job| {
        let offer = board::earliest(job.id, now, None)?;
        if offer.start > now {
            return Some(Waiter { job, offer });
        }
        board::book(job.id, offer);
        None
    });
    let guard = Guard::new(guarded, &others);

    // Behind the guarded job, being overdue gives no privilege: a long queue would otherwise be
    // served in order of submission, just when order matters most.
    let overdue = guarded.map(|guarded| guarded.job).into_iter().chain(overdue);
    let queue = merge(overdue, others, |job| outlook.rank(job));

    let (mut pass, mut hopes) = (Pass { outlook, guard, waiters: Vec::new() }, Hopes::default());
    for (position, job) in queue.iter().enumerate() {
        let has_all_waiters = pass.waiters.len() >= depth;
        if has_all_waiters {
            hopes.list(&queue[position..]);
        }
        if hopes.are_spent() && (has_all_waiters || !is_forecast) {
            break;
        }
        if let Some(guarded) = pass.guard.overdue().filter(|guarded| guarded.job.id == job.id) {
            pass.waiters.extend((!has_all_waiters).then_some(guarded));
            continue;
        }
        if !hopes.take(job) && has_all_waiters {
            continue;
        }
        let Some(offer) = board::earliest(job.id, now, has_all_waiters.then_some(now)) else {
            continue;
        };
        if offer.start > now {
            pass.waiters.push(Waiter { job, offer });
            continue;
        }
        match pass.try_start(job, offer) {
            Ok(()) => hopes.check(),
            Err(remark) if is_forecast => notes::explain(job.id, remark),
            Err(_) => hopes.list(&queue[position + 1..]),
        }
    }

    // The booking gives it a predicted start, and keeps queues of lower priority off that.
    if let Some(first) = pass.guard.overdue().or(pass.waiters.first().copied())
        && board::is_forecast()
    {
        board::book_earliest(first.job.id, first.offer.start, None);
    }
}

/// The jobs still to come that could start now, once it is worth knowing. Bookings only take away.
#[derive(Default)]
struct Hopes(Option<BTreeSet<JobId>>);

impl Hopes {
    fn list(&mut self, rest: &[&Job]) {
        self.0.get_or_insert_with(|| {
            let next = |job: &Job| board::next_startable_job(Some(job.id), None);
            let all = std::iter::successors(board::next_startable_job(None, None), next);
            let all = BTreeSet::from_iter(all.map(|job| job.id));
            rest.iter().map(|job| job.id).filter(|job| all.contains(job)).collect()
        });
    }

    /// Notices if a start has left room for no other.
    fn check(&mut self) {
        if !self.are_spent() && board::next_startable_job(None, None).is_none() {
            self.0 = Some(BTreeSet::new());
        }
    }

    fn are_spent(&self) -> bool {
        self.0.as_ref().is_some_and(BTreeSet::is_empty)
    }

    /// Returns whether the job may be one of them.
    fn take(&mut self, job: &Job) -> bool {
        self.0.as_mut().is_none_or(|jobs| jobs.remove(&job.id))
    }
}

impl<'a> Pass<'a> {
    /// Books the job, or says why not.
    fn try_start(&mut self, job: &Job, offer: Offer) -> Result<(), &'static str> {
        self.guard.prepare(offer.start);
        board::book(job.id, offer);
        let verdict = self.guard.after(job, offer, &mut self.outlook).and_then(|guarded| {
            let waiters = self.waiters_after(job, offer);
            Ok((guarded, waiters.ok_or("fits now, but would delay more urgent jobs")?))
        });
        let (guarded, waiters) = verdict.inspect_err(|_| board::unbook(job.id))?;
        self.waiters = waiters;
        self.guard.note_start(job, guarded);
        Ok(())
    }

    /// Weighs the slowdown that the waiters can expect from the job against what it would suffer
    /// itself by letting them go first.
    fn waiters_after(&mut self, job: &Job, offer: Offer) -> Option<Vec<Waiter<'a>>> {
        let (mut harm, mut time_saved) = (0.0, 0.0_f64);
        let mut waiters = Vec::with_capacity(self.waiters.len());
        for before in &self.waiters {
            let after = before.after(offer)?;
            if after.offer.end > before.offer.end {
                let gap = (before.offer.start - offer.start) as f64;
                let delay =
                    self.outlook.overrun(job, gap, (after.offer.end - before.offer.end) as f64);
                let waiter = self.outlook.forecast(before.job);
                harm += delay * waiter.urgency;
                time_saved = time_saved.max(gap + waiter.mean);
            }
            waiters.push(after);
        }
        (harm <= time_saved * self.outlook.claim(job)).then_some(waiters)
    }
}

/// Slots `loose` into `sorted`, highest rank first. `sorted` keeps its order, which may be another
/// policy's.
fn merge<T: Copy>(
    loose: impl Iterator<Item = T>,
    sorted: Vec<T>,
    mut rank: impl FnMut(T) -> f64,
) -> Vec<T> {
    let mut loose: Vec<_> = loose.map(|item| (rank(item), item)).collect();
    loose.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut merged = Vec::with_capacity(loose.len() + sorted.len());
    let mut loose = loose.into_iter().peekable();
    for item in sorted {
        while let Some((_, ahead)) = loose.next_if(|&(other, _)| other >= rank(item)) {
            merged.push(ahead);
        }
        merged.push(item);
    }
    merged.extend(loose.map(|(_, item)| item));
    merged
}

#[cfg(test)]
mod tests {
    use super::merge;

    #[test]
    fn merging_ranks_the_loose_items_and_keeps_the_order_of_the_rest() {
        assert_eq!(merge([1, 9, 5].into_iter(), vec![8, 4], f64::from), [9, 8, 5, 4, 1]);
        assert_eq!(merge([5].into_iter(), vec![6, 2, 7], f64::from), [6, 5, 2, 7]);
    }
}
