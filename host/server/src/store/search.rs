//! Finding jobs by what people know of them.

use slotwise_controller::Admitted;
use slotwise_core::{Cluster, JobId, NodeId, UnitSet};
use slotwise_formats::tasks::JobRef;

use super::JobRow;

/// A job as commands name it, a node, or a part of a name, user, project, queue or engine's id.
pub(crate) struct Search {
    job: Option<JobRef>,
    node: Option<UnitSet>,
    lowercase: String,
    /// The last group that was looked at, and whether it was found.
    last: Option<(JobId, bool)>,
}

impl Search {
    pub(crate) fn new(text: &str, cluster: &Cluster) -> Self {
        let is_named = |&node: &NodeId| cluster.node_name(node).eq_ignore_ascii_case(text);
        let node = cluster.find_node(text).or_else(|| cluster.nodes().find(is_named));
        let node = node.map(|node| cluster.node_units(node).into());
        Self { job: text.parse().ok(), node, lowercase: text.to_ascii_lowercase(), last: None }
    }

    pub(super) fn finds(&mut self, row: &JobRow) -> bool {
        let Admitted { id, user, spec, .. } = &*row.submission;
        self.last.take_if(|(last, _)| last != id);
        let (_, is_in_group) = *self.last.get_or_insert_with(|| {
            let adopted = spec.adopted.as_ref().map_or("", |adopted| adopted.id());
            let texts = [&spec.name, user, &spec.project, &spec.queue, adopted];
            (*id, texts.iter().any(|text| text.to_ascii_lowercase().contains(&self.lowercase)))
        });
        let is_on = |node: &UnitSet| row.unit_set().is_some_and(|units| units.overlaps(node));
        is_in_group
            || self.job.as_ref().is_some_and(|job| names(job, row))
            || self.node.as_ref().is_some_and(is_on)
    }
}

fn names(JobRef { id, group, task }: &JobRef, row: &JobRow) -> bool {
    let (is_of_it, own_group) = (id == row.submission.whole.start(), row.submission.group_name());
    match (group, task) {
        (None, None) => is_of_it || *id == row.id.0,
        _ => {
            is_of_it && group.as_deref() == own_group && task.is_none_or(|it| Some(it) == row.task)
        }
    }
}
