//! Keeping out of the plan the jobs and the nodes that an engine has lately not started work of.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use slotwise_core::{Cluster, Hindrance, JobId, Outage, Window};
use slotwise_engines::external::{Hindrances, Whom};

use super::Daemon;

/// What the engine last said. It is not stored, since an engine that starts afresh tries everything.
#[derive(Default)]
pub(super) struct Setbacks {
    hindrances: Hindrances,
    /// Whether a job has come that the core has not been told about.
    has_new_jobs: bool,
}

impl Setbacks {
    pub(super) fn note_new_job(&mut self) {
        self.has_new_jobs = !self.hindrances.jobs.is_empty();
    }

    pub(super) fn outages(&self, cluster: &Cluster) -> Vec<Outage> {
        let outage = |node| {
            let pause = self.hindrances.nodes.get(cluster.node_name(node))?;
            let window = Window { start: pause.from, end: pause.until };
            Some(Outage { units: cluster.node_units(node).into(), window })
        };
        cluster.nodes().filter_map(outage).collect()
    }
}

impl Daemon {
    pub(super) fn on_hindrances(&mut self, hindrances: Hindrances) {
        let earlier = std::mem::replace(&mut self.setbacks.hindrances, hindrances);
        if earlier.nodes != self.setbacks.hindrances.nodes {
            self.shared.status().node_pauses = Arc::new(self.setbacks.hindrances.nodes.clone());
            self.set_outages();
        }
        self.hinder_jobs();
        self.pace.hasten();
    }

    /// Must come between the admission of a job and the next cycle.
    pub(super) fn hinder_new_jobs(&mut self) {
        if self.setbacks.has_new_jobs {
            self.hinder_jobs();
        }
    }

    fn hinder_jobs(&mut self) {
        let (mut jobs, mut by_owner) = (BTreeMap::<JobId, Hindrance>::new(), HashMap::new());
        for (whom, hindrance) in &self.setbacks.hindrances.jobs {
            match whom {
                Whom::Adopted(key) => {
                    jobs.extend(self.adoptions.jobs_of(key).map(|job| (job, hindrance.clone())));
                }
                Whom::Own(job) => drop(jobs.insert(*job, hindrance.clone())),
                Whom::Alike(kind) => {
                    by_owner.entry(kind.uid).or_insert_with(Vec::new).push((kind, hindrance));
                }
            }
        }
        if !by_owner.is_empty() {
            let state = self.controller.state();
            for job in state.queued().chain(state.booked()) {
                if let Some(group) = self.controller.admitted(job.id)
                    && let Some(kinds) = by_owner.get(&group.owner.uid)
                    && let Some((_, hindrance)) = kinds.iter().find(|(kind, _)| kind.has(group))
                {
                    jobs.insert(job.id, Hindrance::clone(hindrance));
                }
            }
        }
        self.controller.set_hindrances(jobs);
        self.setbacks.has_new_jobs = false;
        self.shared.advance();
    }
}
