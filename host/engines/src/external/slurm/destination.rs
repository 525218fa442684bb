//! Where in Slurm a run goes, and what makes Slurm give it what was booked.

use slotwise_formats::engine::Slurm;

use super::listing::JobRecord;
use super::requests::need;
use super::rules::Rules;
use super::ways::Way;
use crate::external::Run;
use crate::external::snapshot::beyond;

/// For a job in a gate.
pub(super) struct Destination {
    pub(super) partition: String,
    /// What the move must set, beside the nodes and the partition.
    pub(super) fields: Vec<(&'static str, String)>,
    /// Whether Slurm is left to apply its default time limit. A job that has named no limit is listed
    /// just like one that has asked for none, and only Slurm can tell them apart.
    pub(super) keeps_limit: bool,
}

/// The partitions behind the gates that a job lists, in its order, and the queue of the first.
pub(super) fn behind_gates<'a>(
    job: &JobRecord,
    settings: &'a Slurm,
) -> Option<(&'a str, Vec<&'a str>)> {
    let (mut queue, mut partitions) = (None, Vec::new());
    for gate in job.partition.split(',').filter_map(|name| settings.gates.get(name)) {
        queue.get_or_insert(gate.queue.as_str());
        let partition = settings.partition_behind(gate);
        if !partitions.contains(&partition) {
            partitions.push(partition);
        }
    }
    Some((queue?, partitions))
}

fn has_nodes_of(partition: &str, run: &Run, rules: &Rules<'_>) -> bool {
    let mut models = run.nodes.iter().map(|(name, _)| rules.model_of(name));
    models.all(|at| at.is_some_and(|at| rules.models[at].record.is_in(partition)))
}

impl Destination {
    /// An `admit` policy may have changed the request, so the way that is most like the run counts.
    pub(super) fn of(job: &JobRecord, run: &Run, settings: &Slurm, rules: &Rules<'_>) -> Self {
        let partitions = behind_gates(job, settings).map(|(_, them)| them).unwrap_or_default();
        let ways = need(job, &partitions, rules).map(|need| need.ways).unwrap_or_default();
        let likeness = |way: &&Way| {
            let is_covered = run.nodes.iter().all(|(_, held)| beyond(&way.each, held).is_empty());
            let is_as_wide = way.nodes as usize == run.nodes.len();
            let is_as_long = way.walltime == run.walltime;
            (has_nodes_of(&way.partition, run, rules), is_as_wide, is_covered, is_as_long)
        };
        let way = ways.iter().rev().max_by_key(likeness);
        let partition = way.map_or(&settings.partition, |way| &way.partition).clone();

        let mut fields = Vec::from_iter(job.kept_tasks());
        if run.nodes.len() > 1 && job.tasks.is_some_and(|tasks| tasks as usize > run.nodes.len()) {
            // With no CPUs to spare, Slurm fills the first nodes. With enough, it deals tasks evenly.
            let models = run.nodes.iter().filter_map(|(name, _)| rules.model_of(name));
            let records = models.map(|at| rules.models[at].record);
            let all: u32 = records.map(|it| it.cores() * it.cpus_per_core()).sum();
            fields.push(("NumCPUs", format!("{}-{}", job.cpus, all.max(job.cpus))));
        }
        // Beside a reservation, Slurm reckons with `MaxTime` until the job has a limit of its own.
        let keeps_limit = job.time_limit.is_none()
            && way.is_some_and(|way| way.walltime == run.walltime)
            && rules.partition(&partition).is_ok_and(|(it, _)| it.max_time.is_none())
            && !run.nodes.iter().any(|(name, _)| rules.has_reservation_on(name));
        Self { partition, fields, keeps_limit }
    }
}

/// For a job that was submitted to slotwise. One that has waited since before its queue had a
/// partition of its own may have been planned elsewhere.
pub(super) fn own_partition<'a>(
    (queue, run): (&str, &Run),
    settings: &'a Slurm,
    rules: &Rules<'_>,
) -> &'a str {
    let own = settings.partition_of(queue);
    let mut partitions = [own].into_iter().chain(settings.partitions());
    partitions.find(|name| has_nodes_of(name, run, rules)).unwrap_or(own)
}
