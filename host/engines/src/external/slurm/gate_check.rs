//! A gate must be a partition in which Slurm starts nothing. Any other is somebody's live partition.

use slotwise_formats::engine::Slurm;

use super::error::Error;
use super::listing::Listing;

/// The settings without the gates that are refused, and why those are.
pub(super) fn served(
    settings: &Slurm,
    listing: &Listing,
) -> Result<(Slurm, Option<String>), Error> {
    let (mut served, mut problems) = (settings.clone(), Vec::new());
    for (gate, entry) in &settings.gates {
        let behind = settings.partition_behind(entry);
        problems.push(match state_of(gate, listing)? {
            Some("DOWN" | "INACTIVE") if state_of(behind, listing)?.is_some() => continue,
            Some("DOWN" | "INACTIVE") => format!(
                "the gate `{gate}` leads to `{behind}`, which is not a partition of Slurm's; mend `engine.gates.{gate}.partition`"
            ),
            Some(state) => format!(
                "the gate `{gate}` is {state} in Slurm, so slotwise leaves its jobs alone; close it with `scontrol update PartitionName={gate} State=DOWN`, or take it out of `engine.gates`"
            ),
            None => format!(
                "the gate `{gate}` is not a partition of Slurm's; add `PartitionName={gate} Nodes=ALL State=DOWN` to slurm.conf, or take it out of `engine.gates`"
            ),
        });
        served.gates.remove(gate);
    }
    Ok((served, (!problems.is_empty()).then(|| problems.join("; "))))
}

/// `None` if there is no such partition.
pub(super) fn state_of<'a>(name: &str, listing: &'a Listing) -> Result<Option<&'a str>, Error> {
    for partition in &listing.partitions {
        if partition.text("PartitionName")? == name {
            return partition.text("State").map(Some);
        }
    }
    Ok(None)
}
