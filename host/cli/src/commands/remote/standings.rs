//! Slurm's own order and expected starts, in the tables of the commands that show the policies'.

use slotwise_formats::syntax::format_seconds;
use slotwise_server::wire::{OrderStatus, SlurmStanding};

use crate::output::{counted, or_blank, time_of_day};

pub(super) const HEADINGS: [&str; 3] = [">SLURM ID", ">SLURM RANK", "SLURM START"];

pub(super) fn cells(standing: Option<&SlurmStanding>) -> [String; 3] {
    let cells = standing.map(|SlurmStanding { id, rank, expected_start, .. }| {
        let start = expected_start.map(|start| format!("~{}", time_of_day(start)));
        [id.clone(), or_blank(*rank), or_blank(start)]
    });
    cells.unwrap_or_default()
}

/// For `explain`.
pub(super) fn rows(standing: &SlurmStanding) -> [(&'static str, Option<String>); 3] {
    let SlurmStanding { rank, ranked, priority, reason, expected_start, .. } = standing;
    let start = match expected_start {
        Some(start) => {
            let wait = format_seconds((start - slotwise_engines::now()).max(0));
            Some(format!("{}, in {wait}", time_of_day(*start)))
        }
        None => rank.map(|_| "none yet".to_owned()),
    };
    [
        (
            "Slurm's rank",
            rank.map(|rank| format!("{rank} of {ranked}, with a priority of {priority}")),
        ),
        ("Slurm's reason", Some(reason.clone())),
        ("Slurm's start", start),
    ]
}

/// For `policy status`.
pub(super) fn order_notes(order: &OrderStatus) -> Vec<String> {
    let OrderStatus { field, waiting, ordered, updates, exceptions, stopped } = order;
    if *stopped {
        return vec!["An admin has stopped the updates of Slurm's priorities, until the daemon's next start.".into()];
    }
    let heading = field.as_ref().map(|field| {
        format!(
            "In Slurm, {ordered} of {} have the {field} for their rank, after {}.",
            counted(*waiting, "waiting job"),
            counted(*updates as usize, "update")
        )
    });
    heading.into_iter().chain(exceptions.iter().map(|it| format!("  {it}"))).collect()
}
