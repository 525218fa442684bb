//! Where in Slurm a run goes, and what makes Slurm give it what was booked.

use slotwise_core::Seconds;
use slotwise_formats::engine::Slurm;

use super::listing::JobRecord;
use super::requests::need;
use super::rules::Rules;
use super::ways::Way;
use crate::external::snapshot::beyond;
use crate::external::{Run, UNLIMITED};

/// For a job in a gate.
pub(super) struct Destination {
    pub(super) partition: String,
    /// The counts that it must be given.
    pub(super) size: Vec<Field>,
    /// Whether it gets one node, as it has asked, but Slurm would be free to add others.
    pub(super) may_spread: bool,
    pub(super) limit: Option<Field>,
    /// The `Key=Value` words that change those back.
    pub(super) originals: Vec<String>,
}

type Field = (&'static str, String);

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
        let need = need(job, &partitions, rules).ok();
        let is_as_asked = need.as_ref().is_some_and(|need| need.walltime == run.walltime);
        let ways = need.map(|need| need.ways).unwrap_or_default();
        let likeness = |way: &&Way| {
            let is_covered = run.nodes.iter().all(|(_, held)| beyond(&way.each, held).is_empty());
            let is_as_wide = way.nodes as usize == run.nodes.len();
            (has_nodes_of(&way.partition, run, rules), is_as_wide, is_covered)
        };
        let way = ways.iter().rev().max_by_key(likeness);
        let partition = way.map_or(&settings.partition, |way| &way.partition).clone();

        let (size, mut originals) = size(job, run, rules);
        let walltime = way.filter(|_| is_as_asked).map_or(run.walltime, |way| way.walltime);
        let limit = limit(job, (run, walltime), way, rules);
        // A job that has named no limit cannot be given none again, and so keeps its default.
        let asked = job.time_limit.or_else(|| minutes(way?.walltime));
        if limit.is_some() && limit != asked {
            let asked = asked.map_or("UNLIMITED".into(), |minutes| minutes.to_string());
            originals.push(format!("TimeLimit={asked}"));
        }
        let limit = limit.map(|minutes| ("TimeLimit", minutes.to_string()));
        let may_spread = size.is_empty() && job.max_nodes == 0 && divisible_tasks(job) > 1;
        Self { partition, size, may_spread, limit, originals }
    }
}

fn minutes(walltime: Seconds) -> Option<u32> {
    (walltime < UNLIMITED).then(|| walltime.div_ceil(60))
}

/// The time limit that a job must be given. One that has named none is listed just like one that has
/// asked for no limit, and only Slurm can tell them apart. So Slurm applies its default, if it can.
fn limit(
    job: &JobRecord,
    (run, walltime): (&Run, Seconds),
    way: Option<&Way>,
    rules: &Rules<'_>,
) -> Option<u32> {
    let wanted = minutes(walltime);
    let is_left_to_slurm = |way: &Way| {
        // Beside a reservation, Slurm reckons with `MaxTime` until the job has a limit of its own.
        let is_most = rules.partition(&way.partition).is_ok_and(|(it, _)| it.max_time == wanted);
        way.walltime == walltime
            && (is_most || !run.nodes.iter().any(|(name, _)| rules.has_reservation_on(name)))
    };
    let is_default = job.time_limit.is_none() && way.is_some_and(is_left_to_slurm);
    wanted.filter(|_| wanted != job.time_limit && !is_default)
}

/// With `--overcommit` there are none, and a new count of nodes would give each task a CPU.
fn divisible_tasks(job: &JobRecord) -> u32 {
    job.tasks.filter(|&tasks| tasks <= job.cpus).unwrap_or(0)
}

/// The counts that a job must be given, and the words that change them back.
fn size(job: &JobRecord, run: &Run, rules: &Rules<'_>) -> (Vec<Field>, Vec<String>) {
    let (count, least) = (run.nodes.len() as u32, job.least_nodes());
    let (mut fields, mut originals) = (Vec::new(), Vec::new());
    if (least, job.max_nodes.max(1)) != (count, count) {
        fields.push(("NumNodes", format!("{count}-{count}")));
        // Slurm has no way to take a greatest count away again.
        let most = if job.max_nodes == 0 { count.max(job.node_count) } else { job.max_nodes };
        originals.push(format!("NumNodes={least}-{}", most.max(least)));
    }
    if count > least {
        // Slurm raises these to what each node needs.
        originals.push(format!("NumCPUs={}", job.cpus.max(1)));
        let tasks = job.tasks.filter(|&tasks| tasks > 0 && job.tasks_per_node == 0);
        originals.extend(tasks.map(|tasks| format!("NumTasks={tasks}")));
    }
    if count > 1 && job.tasks_per_node == 0 && divisible_tasks(job) > count {
        // With no CPUs to spare, Slurm fills the first nodes. With enough, it deals tasks evenly.
        let models = run.nodes.iter().filter_map(|(name, _)| rules.model_of(name));
        let records = models.map(|at| rules.models[at].record);
        let all: u32 = records.map(|it| it.cores() * it.cpus_per_core()).sum();
        fields.push(("NumCPUs", format!("{}-{}", job.cpus, all.max(job.cpus))));
    }
    (fields, originals)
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
