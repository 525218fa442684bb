//! A workload on a machine: what every replay of it shares.

use std::sync::Arc;

use foldhash::HashMap;
use slotwise_core::{Alternative, Request, Scheduler, State};
use slotwise_formats::workload::{Counts, Size, Workload};

use crate::Machine;

/// The jobs of a workload that fit a machine.
#[derive(Debug)]
pub struct Stage {
    workload: Workload,
    machine: Machine,
    /// One for each record.
    pub(crate) alternatives: Vec<Arc<[Alternative]>>,
}

impl Stage {
    /// Skips the jobs that could not start even on the idle machine.
    pub fn new(mut workload: Workload, machine: Machine) -> Self {
        let mut idle = Scheduler::new(State::new(Arc::clone(&machine.cluster), 0, 0));
        let mut requests = HashMap::<Counts, Request>::default();
        let mut known = HashMap::default();
        let mut alternatives = Vec::with_capacity(workload.records.len());
        for record in std::mem::take(&mut workload.records) {
            let request = match &record.size {
                Size::Requested(request) => request,
                &Size::Counted(counts) if counts.processors <= machine.processors() => {
                    &*requests.entry(counts).or_insert_with(|| machine.request(counts))
                }
                Size::Counted(_) => {
                    workload.skip(record.line, "the job is wider than the machine");
                    continue;
                }
            };
            let walltime = record.walltime;
            let fitting =
                known.entry((Arc::clone(request.text()), walltime)).or_insert_with(|| {
                    let only: Arc<[_]> =
                        Arc::from([Alternative { request: request.clone(), walltime }]);
                    let cluster = &machine.cluster;
                    let is_up = cluster.down().is_empty() || cluster.serves_while_up(request);
                    (is_up && idle.footprint(&only).is_ok()).then_some(only)
                });
            match fitting {
                Some(only) => {
                    alternatives.push(Arc::clone(only));
                    workload.records.push(record);
                }
                None => workload.skip(record.line, "the job does not fit the cluster's shape"),
            }
        }
        Self { workload, machine, alternatives }
    }

    /// The jobs that fit, and the rows that were skipped.
    pub fn workload(&self) -> &Workload {
        &self.workload
    }

    /// What they run on.
    pub fn machine(&self) -> &Machine {
        &self.machine
    }
}
