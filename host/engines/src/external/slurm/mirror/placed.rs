//! Following the runs that mode `place` has left, to their ends. Nothing is done to them.

use std::collections::{HashMap, HashSet};

use slotwise_core::Time;
use slotwise_formats::engine::Slurm;

use crate::external::run_table::RunTable;
use crate::external::slurm::listing::{JobRecord, Listing};
use crate::external::slurm::progress::{Progress, TrackedRun};
use crate::external::slurm::receipt::Receipt;
use crate::external::slurm::sight::{Tagged, prefix, tag};
use crate::external::slurm::{accounting, own};
use crate::external::{News, Work};

/// Accounting is asked no more often than this.
const ACCOUNTING_REST: Time = 5;

pub(super) struct Placed {
    /// Begins the tag of each of this daemon's runs.
    prefix: String,
    /// No job was placed after this.
    began: Time,
    accounting_asked: Time,
}

impl Placed {
    pub(super) fn new(origin: Time) -> Self {
        Self { prefix: prefix(origin), began: crate::now(), accounting_asked: 0 }
    }

    pub(super) fn prefix(&self) -> &str {
        &self.prefix
    }

    /// Whether it was submitted to slotwise, which has its end already.
    pub(super) fn has_ended(&self, job: &JobRecord) -> bool {
        job.outcome().is_some()
            && job.submit_time <= self.began
            && job.comment.starts_with(&self.prefix)
    }

    /// Tells the daemon what has become of the runs, and returns the ids of their jobs in Slurm.
    pub(super) fn follow(
        &mut self,
        run_table: &mut RunTable<Progress>,
        listing: &Listing,
        settings: &Slurm,
        now: Time,
    ) -> HashSet<u32> {
        let mut followed = HashSet::new();
        if run_table.runs.is_empty() {
            return followed;
        }
        let mut tagged = Tagged::of(listing, settings, &self.prefix);
        let by_key: HashMap<_, _> = listing.jobs.values().map(|job| (job.key(None), job)).collect();
        let (mut news, mut ended, mut forgotten) = (Vec::new(), Vec::new(), Vec::new());
        for (&attempt, tracked) in &mut run_table.runs {
            let job = tagged.claim(&tracked.run, &tag(&self.prefix, &tracked.run));
            let (job, has_begun) = match &tracked.run.work {
                // An admin may have written over its stamp.
                Work::Adopted(key) if !tracked.run.is_awaited => {
                    (job.or_else(|| by_key.get(key).copied()), true)
                }
                Work::Adopted(_) => (job, false),
                Work::Own(launch, _) => (job, Receipt::of(launch).is_some()),
            };
            match job {
                Some(job) => {
                    followed.insert(job.job_id);
                    ended.extend(end_of(tracked, job, listing, now).map(|it| (attempt, it)));
                    news.extend(tracked.news_of_start());
                    if job.is_pending() {
                        news.extend(tracked.news_of_delay(&job.standing.reason, now));
                    }
                }
                None if has_begun => forgotten.push(tracked),
                None => ended.push((attempt, tracked.unstarted())),
            }
        }
        if !forgotten.is_empty() && (now - self.accounting_asked).abs() >= ACCOUNTING_REST {
            self.accounting_asked = now;
            let endings = accounting::endings(&mut forgotten, &listing.config, now);
            for (tracked, ending) in forgotten.into_iter().zip(endings) {
                news.extend(tracked.news_of_start());
                ended.extend(ending.map(|it| (tracked.run.attempt, it)));
            }
        }
        for (attempt, ending) in ended {
            run_table.runs.remove(&attempt);
            news.push(ending);
        }
        for news in news {
            run_table.tell(news);
        }
        followed
    }
}

fn end_of(tracked: &mut TrackedRun, job: &JobRecord, listing: &Listing, now: Time) -> Option<News> {
    if job.is_completing() {
        return None;
    }
    let work = tracked.run.work.clone();
    if matches!(&work, Work::Adopted(key) if *key != job.key(None)) {
        return Some(tracked.lost("was requeued in Slurm"));
    }
    if job.has_started() {
        tracked.follow_start(job);
    }
    let outcome = job.outcome()?;
    match work {
        // For a job that has ended, this runs no command, and so cannot fail.
        Work::Own(launch, _) => own::follow(tracked, &launch, (job, &listing.nodes), now).ok()?,
        Work::Adopted(_) => Some(tracked.ending(job, outcome)),
    }
}
