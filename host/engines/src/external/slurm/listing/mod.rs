//! Reading Slurm: the same records from every version, at a small cost to its controller.

mod allocation;
mod counters;
mod dialect;
mod job;
mod lookups;
mod node;
mod pairs;
mod summary;
#[cfg(test)]
mod tests;
mod values;

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use dialect::Dialect;
pub(super) use job::{JobRecord, id_of};
pub(super) use lookups::Lookups;
pub(super) use node::{NodeRecord, REAL_MEMORY};
pub(super) use pairs::Pairs;
use summary::{Summary, summaries};

use super::error::Error;

/// After a look, the controller is left alone for this many times as long as it can have worked on it.
const REST_FACTOR: u32 = 5;
/// `squeue` compares each job with each id that it is given, so with more than these it is given none.
const IDS_MAX: usize = 1000;
/// How often that is read again which no summary tells of: `slurm.conf`, and the throttles of arrays.
const REFRESH: Duration = Duration::from_secs(30);

/// What Slurm has, at one look.
#[derive(Debug, Default)]
pub(super) struct Listing {
    /// By id.
    pub(super) jobs: BTreeMap<u32, JobRecord>,
    pub(super) nodes: Vec<NodeRecord>,
    pub(super) partitions: Vec<Pairs>,
    pub(super) reservations: Vec<Pairs>,
    pub(super) config: Pairs,
    pub(super) lookups: Lookups,
}

/// Keeps a listing up to date. It only ever reads.
#[derive(Default)]
pub(super) struct Reader {
    /// Known only while looks succeed, since a failure may be an upgrade of Slurm.
    dialect: Option<Dialect>,
    listing: Listing,
    /// The digest that each job had when its record was read.
    digests: HashMap<u32, u64>,
    refreshed: Option<Instant>,
    rested_at: Option<Instant>,
}

impl Reader {
    /// How long until the controller may be asked again.
    pub(super) fn rest(&self) -> Duration {
        self.rested_at.map_or(Duration::ZERO, |at| at.saturating_duration_since(Instant::now()))
    }

    /// What the last look found, if it succeeded.
    pub(super) fn listing(&self) -> &Listing {
        &self.listing
    }

    pub(super) fn look(&mut self) -> Result<&Listing, Error> {
        let dialect = self.dialect.take().map_or_else(Dialect::detect, Ok)?;
        let is_refresh = self.refreshed.is_none_or(|at| at.elapsed() >= REFRESH);
        let began = Instant::now();
        let summaries = summaries()?;
        // JSON costs the controller what the summaries do. The rest of its time is the client's.
        let one_listing = began.elapsed();
        let listings = 1 + u32::from(self.update_jobs(dialect, summaries, is_refresh)?);
        let began = Instant::now();
        self.listing.nodes = dialect.nodes()?;
        self.listing.partitions = Pairs::of_each("partition")?;
        self.listing.reservations = Pairs::of_each("reservation")?;
        if is_refresh {
            self.listing.config = Pairs::of_config()?;
            self.listing.lookups = Lookups::new(&self.listing.config);
            self.refreshed = Some(began);
        }
        let cost = one_listing * listings + began.elapsed();
        counters::add_to(&mut self.listing)?;
        (self.dialect, self.rested_at) = (Some(dialect), Some(Instant::now() + cost * REST_FACTOR));
        Ok(&self.listing)
    }

    /// Returns whether any record had to be read.
    fn update_jobs(
        &mut self,
        dialect: Dialect,
        summaries: BTreeMap<u32, Summary>,
        is_refresh: bool,
    ) -> Result<bool, Error> {
        let jobs = &mut self.listing.jobs;
        let changes_unseen = |job: &JobRecord| {
            !job.array_task_string.is_empty()
                || (dialect == Dialect::Of2205
                    && job.is_pending()
                    && !job.excluded_nodes.is_empty())
        };
        let is_stale = |id: &u32| {
            self.digests.get(id) != Some(&summaries[id].digest)
                || jobs.get(id).is_none_or(|job| is_refresh && changes_unseen(job))
        };
        let stale = Vec::from_iter(summaries.keys().copied().filter(is_stale));
        let read = |ids| dialect.jobs(ids, summaries.len());
        let records = match stale.len() {
            0 => Vec::new(),
            // Asking for one job is an error if Slurm has just forgotten it.
            1..=IDS_MAX => read(&stale).or_else(|_| read(&[]))?,
            _ => read(&[])?,
        };
        for id in &stale {
            jobs.remove(id);
        }
        jobs.extend(records.into_iter().map(|job| (job.job_id, job)));
        jobs.retain(|id, _| summaries.contains_key(id));
        self.digests.clear();
        for (id, Summary { digest, standing }) in summaries {
            self.digests.insert(id, digest);
            jobs.entry(id).and_modify(|job| job.standing = standing);
        }
        Ok(!stale.is_empty())
    }
}
