//! Unit tests that run natively, with `cargo test`.
//!
//! Outside WebAssembly, [`cluster`](crate::cluster), [`notes`](crate::notes) and
//! [`board`](crate::board) read and write a [`World`], of which each test's thread has its own:
//!
//! ```
//! use slotwise_sdk::{Job, cluster, testing};
//!
//! testing::with_world(|world| world.now = 3600);
//! let job = Job { walltime: 600, user: testing::symbol("ops"), ..testing::job(1) };
//! assert_eq!((cluster::now() - job.submitted, cluster::text(job.user)), (3600, "ops".into()));
//! ```
//!
//! Its board has interchangeable units and no dependencies. For more than that, run the built
//! plugin on scenarios with `slotwise test`.

mod ledger;
mod queues;
#[doc(hidden)]
pub mod vacancy;

use std::cell::RefCell;
use std::collections::BTreeMap;

pub use ledger::Usage;

use crate::{ElasticJob, Job, JobId, Place, Result, Select, Span, Symbol, Time};

/// What the host would know, and what the policy has left behind.
#[derive(Clone, Debug, Default)]
pub struct World {
    /// The cycle's time.
    pub now: Time,
    /// When the cluster's history begins.
    pub origin: Time,
    /// How many units the board has.
    pub total_units: u32,
    /// The blocks of each level.
    pub blocks: BTreeMap<String, Vec<Span>>,
    /// The running jobs, each with its start. They hold the lowest units, one after another.
    pub running: Vec<(Job, Time)>,
    /// By job and key, such as `(1, "label.kind")`.
    pub job_texts: BTreeMap<(JobId, &'static str), String>,
    /// By job and key, such as `(1, "count.gpu")`.
    pub job_numbers: BTreeMap<(JobId, &'static str), f64>,
    /// By key, with a value for each node.
    pub node_texts: BTreeMap<&'static str, Vec<Option<String>>>,
    /// By key, with a value for each node.
    pub node_numbers: BTreeMap<&'static str, Vec<Option<f64>>>,
    /// What is known of the site, by key, such as `"fact.carbon"` or `"time-zone"`.
    pub site: BTreeMap<&'static str, String>,
    /// How many seconds the site's clocks are ahead of UTC, at any time.
    pub utc_offset: i32,
    /// The earliest time that the policy has asked to be woken at.
    pub wake_at: Option<Time>,
    /// The ledger.
    pub usage: Vec<Usage>,
    /// What a unit of each level is billed as; 1 if it is not listed.
    pub weights: BTreeMap<&'static str, f64>,
    /// The site's accounts.
    pub accounts: Vec<cluster::Account>,
    /// Queues that are ordered together. Any other is a group by itself.
    pub queue_groups: Vec<Vec<&'static str>>,
    /// The levels that units are of.
    pub leaf_levels: Vec<&'static str>,
    /// The queue that each queue is in.
    pub queue_parents: BTreeMap<&'static str, &'static str>,
    /// By queue and key, such as `("physics", "max.gpu")`.
    pub queue_numbers: BTreeMap<(&'static str, &'static str), f64>,
    /// If true, the board says that only the jobs that start now matter.
    pub wants_starts_only: bool,
    /// What the policy remembers.
    pub notes: BTreeMap<String, Vec<u8>>,
    /// What it has said about jobs.
    pub remarks: Vec<(JobId, String)>,
    /// The waiting jobs, oldest first. [`plan`] sets them.
    pub waiting: Vec<Job>,
    /// The nodes that suit each job. Any other job may use all.
    pub job_nodes: BTreeMap<JobId, Vec<u32>>,
    /// What the policy preferred in the last [`rank`].
    pub preferred: Vec<Span>,
    free: Vec<Span>,
    bookings: BTreeMap<JobId, Hold>,
    /// More fields may come, so end a literal with `..Default::default()`.
    pub _more: (),
}

#[derive(Clone, Debug)]
struct Hold {
    start: Time,
    end: Time,
    units: Vec<u32>,
}

thread_local! {
    static WORLD: RefCell<World> = RefCell::default();
    /// Apart from the world, so that jobs can be made while that is being changed.
    static SYMBOLS: RefCell<Vec<String>> = RefCell::default();
}

/// Reads or changes this thread's world.
pub fn with_world<T>(visit: impl FnOnce(&mut World) -> T) -> T {
    WORLD.with_borrow_mut(visit)
}

/// The symbol for a name.
pub fn symbol(text: &str) -> Symbol {
    SYMBOLS.with_borrow_mut(|symbols| {
        let known = symbols.iter().position(|known| known == text);
        known.unwrap_or_else(|| {
            symbols.push(text.into());
            symbols.len() - 1
        }) as Symbol
    })
}

/// A job of one unit and one hour, submitted at time 0 to the default queue.
pub fn job(id: JobId) -> Job {
    let (nobody, queue) = (symbol(""), symbol("default"));
    Job {
        id,
        submitted: 0,
        walltime: 3600,
        units: 1,
        user: nobody,
        project: nobody,
        queue,
        priority: 0,
        ready: true,
    }
}

/// An elastic [`job`] with no processes yet, which may have `most` of them on any node.
pub fn elastic_job(id: JobId, most: u32) -> ElasticJob {
    let nodes = (0..cluster::capacity("node")).collect();
    ElasticJob { job: job(id), most, nodes, processes: Vec::new() }
}

/// Lets a policy plan `jobs` on an empty board, and returns the start of each job that it booked.
///
/// # Panics
/// If the policy makes a booking that the host would refuse.
pub fn plan(policy: &mut impl Place, jobs: &[Job]) -> Result<BTreeMap<JobId, Time>> {
    with_world(|world| (world.waiting, world.bookings) = (jobs.to_vec(), BTreeMap::new()));
    policy.plan(jobs)?;
    Ok(with_world(|world| world.bookings.iter().map(|(&job, hold)| (job, hold.start)).collect()))
}

/// Lets a policy rank the nodes that have some of the `free` units, and returns the score of each.
pub fn rank(policy: &mut impl Select, job: &Job, free: &[Span]) -> Result<BTreeMap<u32, f64>> {
    with_world(|world| (world.free, world.preferred) = (free.to_vec(), Vec::new()));
    let candidates = vacancy::candidates();
    let scores = policy.rank(job, &candidates)?;
    Ok(candidates.iter().map(|candidate| candidate.node).zip(scores).collect())
}

impl World {
    fn holds(&self) -> Vec<Hold> {
        let mut next = 0;
        let running = self.running.iter().map(|(job, started)| {
            next += job.units;
            let end = (started + Time::from(job.walltime)).max(self.now + 1);
            Hold { start: self.now, end, units: (next - job.units..next).collect() }
        });
        running.chain(self.bookings.values().cloned()).collect()
    }

    fn free(&self, start: Time, end: Time) -> Vec<u32> {
        let holds: Vec<Hold> =
            self.holds().into_iter().filter(|hold| hold.start < end && start < hold.end).collect();
        (0..self.total_units)
            .filter(|unit| holds.iter().all(|hold| !hold.units.contains(unit)))
            .collect()
    }

    fn unbooked(&self, id: JobId) -> Job {
        let job = self.waiting.iter().find(|job| job.id == id && !self.bookings.contains_key(&id));
        *job.unwrap_or_else(|| panic!("job {id} is not in this call, or is booked already"))
    }
}

#[doc(hidden)]
pub mod cluster {
    pub use super::ledger::{accounts, queue_group, usage, usage_sums};
    pub use super::queues::{leaf_levels, queue_number, queue_parent};
    use super::with_world;
    pub use crate::bindings::base::slotwise::policy::cluster::{
        Account, Membership, Tally, UsageQuery, UsageSum,
    };
    use crate::{Job, JobId, Span, Symbol, Time};

    pub fn now() -> Time {
        with_world(|world| world.now)
    }

    pub fn origin() -> Time {
        with_world(|world| world.origin)
    }

    pub fn text(symbol: Symbol) -> String {
        super::SYMBOLS.with_borrow(|symbols| symbols[symbol as usize].clone())
    }

    pub fn capacity(level: &str) -> u32 {
        blocks(level).len() as u32
    }

    pub fn total_units() -> u32 {
        with_world(|world| world.total_units)
    }

    pub fn blocks(level: &str) -> Vec<Span> {
        with_world(|world| world.blocks.get(level).cloned().unwrap_or_default())
    }

    pub fn running() -> Vec<Job> {
        let mut running = with_world(|world| world.running.clone());
        running.sort_by_key(|(job, started)| started + Time::from(job.walltime));
        running.into_iter().map(|(job, _)| job).collect()
    }

    pub fn waiting(most: u32) -> Vec<Job> {
        with_world(|world| world.waiting.iter().take(most as usize).copied().collect())
    }

    pub fn job_nodes(job: JobId) -> Vec<u32> {
        with_world(|world| world.job_nodes.get(&job).cloned())
            .unwrap_or_else(|| (0..capacity("node")).collect())
    }

    pub fn job_texts(jobs: &[JobId], key: &str) -> Vec<Option<String>> {
        let texts = with_world(|world| world.job_texts.clone());
        jobs.iter()
            .map(|&job| {
                texts.iter().find(|(known, _)| **known == (job, key)).map(|(_, text)| text.clone())
            })
            .collect()
    }

    pub fn job_numbers(jobs: &[JobId], key: &str) -> Vec<Option<f64>> {
        let mut numbers = with_world(|world| world.job_numbers.clone());
        with_world(|world| {
            numbers.extend(
                world.running.iter().map(|(job, started)| ((job.id, "started"), *started as f64)),
            )
        });
        jobs.iter()
            .map(|&job| {
                numbers.iter().find(|(known, _)| **known == (job, key)).map(|(_, &number)| number)
            })
            .collect()
    }

    pub fn node_texts(key: &str) -> Vec<Option<String>> {
        with_world(|world| world.node_texts.get(key).cloned())
            .unwrap_or_else(|| vec![None; capacity("node") as usize])
    }

    pub fn node_counts(level: &str, units: &[Span]) -> Vec<u32> {
        let has =
            |spans: &[Span], unit| spans.iter().any(|it| (it.first..=it.last).contains(&unit));
        let leaves = blocks(level);
        let count = |node: Span| {
            (node.first..=node.last).filter(|&unit| has(&leaves, unit) && has(units, unit)).count()
        };
        blocks("node").into_iter().map(|node| count(node) as u32).collect()
    }

    pub fn site_text(key: &str) -> Option<String> {
        with_world(|world| world.site.get(key).cloned())
    }

    pub fn site_number(key: &str) -> Option<f64> {
        site_text(key)?.trim().parse().ok().filter(|number: &f64| number.is_finite())
    }

    pub fn utc_offset(_at: Time) -> i32 {
        with_world(|world| world.utc_offset)
    }

    pub fn node_numbers(key: &str) -> Vec<Option<f64>> {
        with_world(|world| world.node_numbers.get(key).cloned())
            .unwrap_or_else(|| vec![None; capacity("node") as usize])
    }
}

#[doc(hidden)]
pub mod notes {
    use super::with_world;
    pub use crate::bindings::base::slotwise::policy::notes::Level;
    use crate::{JobId, Time};

    pub fn recall(key: &str) -> Option<Vec<u8>> {
        with_world(|world| world.notes.get(key).cloned())
    }

    pub fn remember(key: &str, value: Option<&[u8]>) {
        with_world(|world| match value {
            Some(value) => world.notes.insert(key.into(), value.into()),
            None => world.notes.remove(key),
        });
    }

    pub fn explain(job: JobId, remark: &str) {
        with_world(|world| world.remarks.push((job, remark.into())));
    }

    pub fn wake(at: Time) {
        with_world(|world| world.wake_at = Some(world.wake_at.map_or(at, |known| known.min(at))));
    }

    pub fn log(level: Level, message: &str) {
        eprintln!("{level:?}: {message}");
    }
}

#[doc(hidden)]
pub mod board {
    use super::{Hold, with_world};
    use crate::{Job, JobId, Offer, Span, Time};

    fn units_of(spans: &[Span]) -> Vec<u32> {
        spans.iter().flat_map(|span| span.first..=span.last).collect()
    }

    pub fn is_forecast() -> bool {
        with_world(|world| !world.wants_starts_only)
    }

    pub fn earliest(job: JobId, not_before: Time, not_after: Option<Time>) -> Option<Offer> {
        with_world(|world| {
            let (job, from) = (world.unbooked(job), not_before.max(world.now));
            let starts = world.holds().into_iter().map(|hold| hold.end).chain([from]);
            let offers =
                starts.filter(|start| (from..=not_after.unwrap_or(Time::MAX)).contains(start));
            let offers = offers.map(|start| Offer {
                start,
                end: start + Time::from(job.walltime),
                alternative: 0,
            });
            offers
                .filter(|offer| world.free(offer.start, offer.end).len() >= job.units as usize)
                .min_by_key(|offer| offer.start)
        })
    }

    pub fn next_startable(start: u32, _beside: Option<(JobId, Time)>) -> Option<u32> {
        let (now, jobs) = with_world(|world| (world.now, world.waiting.clone()));
        (start..jobs.len() as u32).find(|&position| {
            let job = jobs[position as usize];
            job.ready
                && with_world(|world| !world.bookings.contains_key(&job.id))
                && earliest(job.id, now, Some(now)).is_some()
        })
    }

    fn position_after(after: Option<JobId>) -> usize {
        let Some(id) = after else { return 0 };
        let position = with_world(|world| world.waiting.iter().position(|job| job.id == id));
        position.unwrap_or_else(|| panic!("job {id} is not in this call")) + 1
    }

    pub fn next_job(after: Option<JobId>, only_ready: bool) -> Option<Job> {
        let from = position_after(after);
        with_world(|world| world.waiting[from..].iter().copied().find(|it| it.ready || !only_ready))
    }

    /// This board knows of no upstream jobs, and so can book any job that has no booking.
    pub fn next_bookable_job(after: Option<JobId>) -> Option<Job> {
        let from = position_after(after);
        with_world(|world| {
            world.waiting[from..].iter().copied().find(|it| !world.bookings.contains_key(&it.id))
        })
    }

    pub fn next_startable_job(after: Option<JobId>, beside: Option<(JobId, Time)>) -> Option<Job> {
        let position = next_startable(position_after(after) as u32, beside)?;
        Some(with_world(|world| world.waiting[position as usize]))
    }

    pub fn next_job_before(after: Option<JobId>, time: Time) -> Option<(Job, Time)> {
        let (now, latest) = (with_world(|world| world.now), Some(time.saturating_sub(1)));
        std::iter::successors(next_bookable_job(after), |job| next_bookable_job(Some(job.id)))
            .find_map(|job| Some((job, earliest(job.id, now, latest)?.start)))
    }

    pub fn book(job: JobId, offer: Offer) {
        let (units, free) =
            with_world(|world| (world.unbooked(job).units, world.free(offer.start, offer.end)));
        book_on(
            job,
            offer,
            &free
                .into_iter()
                .take(units as usize)
                .map(|unit| Span { first: unit, last: unit })
                .collect::<Vec<_>>(),
        );
    }

    pub fn book_earliest(job: JobId, not_before: Time, not_after: Option<Time>) -> Option<Offer> {
        earliest(job, not_before, not_after).inspect(|&offer| book(job, offer))
    }

    pub fn book_on(job: JobId, offer: Offer, units: &[Span]) {
        assert!(fits_on(job, offer, units), "job {job} does not fit at {}", offer.start);
        with_world(|world| {
            world
                .bookings
                .insert(job, Hold { start: offer.start, end: offer.end, units: units_of(units) })
        });
    }

    pub fn fits_on(job: JobId, offer: Offer, units: &[Span]) -> bool {
        with_world(|world| {
            let (units, free) = (units_of(units), world.free(offer.start, offer.end));
            offer.start >= world.now
                && units.len() == world.unbooked(job).units as usize
                && units.iter().all(|unit| free.contains(unit))
        })
    }

    pub fn unbook(job: JobId) {
        assert!(
            with_world(|world| world.bookings.remove(&job)).is_some(),
            "job {job} is not booked"
        );
    }

    pub fn free(start: Time, end: Time) -> Vec<Span> {
        let free = with_world(|world| world.free(start.max(world.now), end));
        free.chunk_by(|a, b| a + 1 == *b)
            .map(|run| Span { first: run[0], last: run[run.len() - 1] })
            .collect()
    }

    /// Jobs have no types here, so they all see the same.
    pub fn free_for(_job: JobId, start: Time, end: Time) -> Vec<Span> {
        free(start, end)
    }
}
