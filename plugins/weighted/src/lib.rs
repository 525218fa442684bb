//! Shares for elastic jobs, by the rules of UIMA DUCC's resource manager.
//!
//! Memory is counted in quanta, and the **order** of a machine or a process is its size in those.
//! Each call works out what every job could use, counts its grant as if all that can be evicted
//! were free, and then finds room for the processes that are missing.

mod cap;
mod class;
mod count;
mod divide;
mod place;
mod site;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use slotwise_sdk::{Decision, ElasticJob, Result, Share, Span, plugin};

use class::Class;
use site::Site;

#[derive(Deserialize, Serialize)]
struct Weighted {
    /// The level whose units are shared out.
    level: String,
    /// How many of them make a quantum.
    quantum: std::num::NonZeroU32,
    /// By the name of their queue. If there are none, each queue is a fair-share class.
    classes: BTreeMap<String, Class>,
    /// How many units of the level a user may hold in classes that are never evicted.
    allotment: Option<u32>,
    /// The same, for the users that have their own.
    allotments: BTreeMap<String, u32>,
    /// A job with fewer processes than this may take room from one with at least as many.
    threshold: u32,
    /// The seconds from one doubling to the next.
    cycle: u32,
    /// The seconds that are added to the time that a new process takes to be of use.
    fudge: u32,
}

impl Default for Weighted {
    fn default() -> Self {
        Self {
            level: "memory".into(),
            quantum: std::num::NonZeroU32::MIN,
            classes: BTreeMap::new(),
            allotment: None,
            allotments: BTreeMap::new(),
            threshold: 8,
            cycle: 10,
            fudge: 120,
        }
    }
}

impl Share for Weighted {
    fn apportion(&mut self, jobs: &[ElasticJob], open: &[Span]) -> Result<Vec<Decision>> {
        let mut site = Site::read(self, jobs, open);
        count::grants(self, &mut site);
        place::rooms(self, &mut site);
        Ok(site.jobs.into_iter().map(site::Job::into_decision).collect())
    }
}

plugin!(Weighted: share);
