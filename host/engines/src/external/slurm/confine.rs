//! Holding a job that was submitted to slotwise to the partition of its queue.

use slotwise_core::{Cluster, Filter, Request, Term};
use slotwise_formats::engine::{PARTITION_PREFIX, Slurm, partition_property};

use super::gres::{CORE, capped_level};

/// `request` has been [fitted](super::fit_request). The result keeps to the nodes of the queue's
/// partition, and also asks for the levels that count its cores and its types of GPU a second time.
pub fn confine_request(
    request: &Request,
    (queue, settings): (&str, &Slurm),
    cluster: &Cluster,
) -> Request {
    let (partition, mut parts) = (settings.partition_of(queue), request.parts().to_vec());
    let capped = Vec::from_iter(settings.partitions().into_iter().map(capped_level));
    for Term { filter, inside, .. } in &mut parts {
        let mut filters = Filter::conditions(filter.take());
        // A job that changes its queue has these from its last partition.
        filters.retain(|it| !matches!(it, Filter::Has(name) if name.starts_with(PARTITION_PREFIX)));
        inside.retain(|term| !capped.contains(&term.level));
        let mut twins = vec![(CORE.to_owned(), capped_level(partition))];
        for filter in &filters {
            if let Filter::Has(typed) = filter {
                twins.extend(typed.split_once(':').map(|(name, _)| (name.into(), typed.clone())));
            }
        }
        for Term { level: typed, .. } in inside.iter() {
            twins.extend(typed.split_once(':').map(|(name, _)| (typed.clone(), name.into())));
        }
        for (asked, level) in twins.into_iter().filter(|(_, level)| cluster.capacity(level) > 0) {
            let term = inside.iter().find(|term| term.level == asked).cloned();
            let is_new = inside.iter().all(|term| term.level != level);
            inside.extend(term.filter(|_| is_new).map(|term| Term { level, ..term }));
        }
        if capped.len() > 1 {
            filters.push(Filter::Has(partition_property(partition)));
        }
        *filter = (!filters.is_empty()).then(|| Filter::all(filters));
    }
    Request::new(parts)
}
