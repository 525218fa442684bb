//! Compiles each distinct request once.

use std::sync::Arc;

use foldhash::HashMap;

use crate::matching::{AvailabilityBitmap, Demand, DemandId};
use crate::{Cluster, Misfit, Request};

pub(crate) type Compiled = Result<Arc<Demand>, Arc<Misfit>>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Demands {
    by_text: HashMap<Arc<str>, Compiled>,
    /// Every bitmap that any demand has asked for, sorted.
    bitmaps: Vec<AvailabilityBitmap>,
    next_id: u64,
    /// Of all in `by_text`.
    weight: usize,
    sweep_at: usize,
}

/// A long request takes as much memory as many short ones.
fn weight(text: &str) -> usize {
    1 + text.len() / 64
}

impl Demands {
    pub(crate) fn bitmaps(&self) -> &[AvailabilityBitmap] {
        &self.bitmaps
    }

    pub(crate) fn compile(&mut self, request: &Request, cluster: &Cluster) -> Compiled {
        if let Some(known) = self.by_text.get(request.text()) {
            return known.clone();
        }
        if self.weight >= self.sweep_at {
            self.by_text.retain(|_, compiled| {
                compiled.as_ref().is_ok_and(|demand| Arc::strong_count(demand) > 1)
            });
            self.weight = self.by_text.keys().map(|text| weight(text)).sum();
            self.sweep_at = 4096 + 2 * self.weight;
        }
        self.weight += weight(request.text());
        self.next_id += 1;
        let compiled = Demand::compile(DemandId(self.next_id), request, cluster)
            .map(Arc::new)
            .map_err(Arc::new);
        for bitmap in
            compiled.iter().flat_map(|demand| &demand.probes).flat_map(|probe| &probe.bitmaps)
        {
            if let Err(index) = self.bitmaps.binary_search(bitmap) {
                self.bitmaps.insert(index, *bitmap);
            }
        }
        self.by_text.insert(Arc::clone(request.text()), compiled.clone());
        compiled
    }
}
