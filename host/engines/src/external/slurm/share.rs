//! What Slurm gives a job of one node, once the number of its nodes is settled.

use slotwise_core::MEMORY_MIB;

use super::gres::{CORE, GPU, Gres, capped_level, gres};
use super::listing::JobRecord;
use super::obstacle::Bar;
use super::partition::{Grain, Memory, Partition};
use super::rules::{Model, Rules};
use crate::external::Amounts;
use crate::external::snapshot::add;

/// The most that a job gets of any of its nodes.
#[derive(Debug)]
pub(super) struct Share {
    /// What the node must have.
    pub(super) amounts: Amounts,
    /// Whether nothing else can run beside it.
    pub(super) is_whole: bool,
    /// The MiB that the node must have, where Slurm does not count them.
    pub(super) untracked_memory: u64,
}

/// What a job asks of one partition, with that partition's defaults.
pub(super) struct Ask<'a> {
    job: &'a JobRecord,
    partition: &'a Partition<'a>,
    rules: &'a Rules<'a>,
    /// Those that need CPUs of their own.
    tasks: u32,
    cpus_per_task: u32,
    /// On each node.
    least_cpus: u32,
    /// With none, it gets all of a node's.
    memory: Option<Memory>,
    cpus_per_gpu: Option<u64>,
    memory_per_gpu: Option<u64>,
}

impl<'a> Ask<'a> {
    pub(super) fn of(
        job: &'a JobRecord,
        partition: &'a Partition<'a>,
        rules: &'a Rules<'a>,
    ) -> Result<Self, Bar> {
        let tasks = job.tasks.filter(|&it| it > 0).unwrap_or(job.cpus).max(1);
        // 22.05 does not list it.
        let mut cpus_per_task = job.cpus_per_task.unwrap_or(job.cpus / tasks).max(1);
        // With `--overcommit` it has more tasks than CPUs.
        let tasks = tasks.min(job.cpus / cpus_per_task).max(1);
        let named = (job.memory_per_cpu.filter(|&mib| mib > 0).map(Memory::PerCpu))
            .or(job.memory_per_node.filter(|&mib| mib > 0).map(Memory::PerNode));
        // What it has without having named it is its gate's default.
        let mut memory = if job.names_memory() { named } else { partition.default_memory };
        let mut least_cpus = job.minimum_cpus_per_node;
        // A job that wants more memory than its CPUs may have is given more CPUs.
        match (memory, partition.max_memory) {
            (Some(Memory::PerCpu(mib)), Some(Memory::PerCpu(most))) if mib > most => {
                let factor = mib.div_ceil(most);
                cpus_per_task = cpus_per_task.saturating_mul(factor);
                memory = Some(Memory::PerCpu(mib.div_ceil(factor)));
            }
            (Some(Memory::PerNode(mib)), Some(Memory::PerCpu(most))) => {
                least_cpus = least_cpus.max(mib.div_ceil(most));
            }
            (Some(Memory::PerNode(mib)), Some(Memory::PerNode(most))) if mib > most => {
                return Err(Bar::MaxMemory(most));
            }
            _ => {}
        }
        let per_gpu = |list, default: Option<u32>| {
            gres(list).find(|it| it.name == GPU).map(|it| it.count).or(default.map(u64::from))
        };
        let cpus_per_gpu = per_gpu(&job.cpus_per_tres, partition.cpus_per_gpu);
        let memory_per_gpu =
            per_gpu(&job.memory_per_tres, partition.memory_per_gpu).filter(|_| !job.names_memory());
        Ok(Self {
            job,
            partition,
            rules,
            tasks,
            cpus_per_task,
            least_cpus,
            memory,
            cpus_per_gpu,
            memory_per_gpu,
        })
    }

    /// The fewest nodes that its tasks may be on.
    pub(super) fn fewest_nodes(&self) -> u32 {
        match self.job.tasks_per_node {
            0 => 1,
            each => self.tasks.div_ceil(each),
        }
    }

    /// The most nodes that it has a use for.
    pub(super) fn most_nodes(&self) -> u32 {
        let devices = gres(&self.job.tres_per_job).map(|it| it.count).sum::<u64>();
        self.tasks.max(devices.try_into().unwrap_or(u32::MAX))
    }

    /// Its share of a node of this model, if it has `nodes` in all.
    pub(super) fn share(&self, nodes: u32, model: &Model<'_>) -> Result<Share, Bar> {
        if self.job.tasks_per_node > 0 {
            return self.share_for(self.job.tasks_per_node, nodes, model);
        }
        let threads = model.record.cpus_per_core();
        let dealt = most_dealt(self.tasks, nodes, threads / self.cpus_per_task);
        // A node that has no room for a whole turn passes the rest on.
        self.share_for(dealt, nodes, model)
            .or_else(|_| self.share_for(self.tasks.div_ceil(nodes), nodes, model))
    }

    fn share_for(&self, tasks: u32, nodes: u32, model: &Model<'_>) -> Result<Share, Bar> {
        let (partition, has) = (self.partition, &model.node.amounts);
        let mut amounts = self.devices(tasks, nodes, has);
        let gpus = amounts.get(GPU).copied().unwrap_or(0);
        let (cores, cpus) = self.cores_and_cpus(tasks, gpus, model);
        let all_memory = has.get(MEMORY_MIB).copied().unwrap_or(0);
        let memory = match (self.memory_per_gpu.filter(|_| gpus > 0), self.memory) {
            (Some(mib), _) => Some(mib.saturating_mul(gpus)),
            (_, Some(Memory::PerCpu(mib))) => Some(cpus.saturating_mul(mib.into())),
            (_, Some(Memory::PerNode(mib))) => Some(mib.into()),
            (_, None) => None,
        };
        if let Some(Memory::PerNode(most)) = partition.max_memory
            && memory.unwrap_or(all_memory) > u64::from(most)
        {
            return Err(Bar::MaxMemory(most));
        }
        amounts.insert(CORE.into(), cores);
        let untracked_memory = match memory {
            Some(mib) if partition.tracks_memory => {
                amounts.insert(MEMORY_MIB.into(), mib);
                0
            }
            Some(mib) if self.job.names_memory() => mib,
            _ => 0,
        };
        let has_enough = |(level, count): (&String, &u64)| has.get(level) >= Some(count);
        if !amounts.iter().all(has_enough) || untracked_memory > all_memory {
            return Err(Bar::NoFit);
        }
        let is_exclusive = partition.grain == Grain::Node || self.job.is_exclusive();
        if let Some(most) = partition.max_cpus_per_node {
            let level = capped_level(partition.name);
            let taken = if is_exclusive { model.record.cores().into() } else { cores };
            if has.get(&level).is_none_or(|&there| there < taken) {
                return Err(Bar::MaxCpus(most));
            }
            amounts.insert(level, cores);
        }
        // No other job can run on a node that has no memory left.
        let is_whole = is_exclusive || (partition.tracks_memory && memory.is_none());
        Ok(Share { amounts, is_whole, untracked_memory })
    }

    /// The cores that it takes, and the CPUs by which it gets memory.
    fn cores_and_cpus(&self, tasks: u32, gpus: u64, model: &Model<'_>) -> (u64, u64) {
        let (job, partition, record) = (self.job, self.partition, model.record);
        let threads = record.cpus_per_core();
        let threads = u64::from(job.threads_per_core.map_or(threads, |it| it.clamp(1, threads)));
        let (tasks, cpus_per_task) = (u64::from(tasks), u64::from(self.cpus_per_task));
        let for_gpus = self.cpus_per_gpu.unwrap_or(0).saturating_mul(gpus);
        let cpus = (tasks * cpus_per_task).max(self.least_cpus.into()).max(for_gpus);
        let tasks_per_core = job.tasks_per_core.filter(|&it| it > 0);
        let for_tasks = match tasks_per_core.or(partition.has_one_task_per_core.then_some(1)) {
            Some(1) => tasks * cpus_per_task.div_ceil(threads),
            Some(each) => tasks.div_ceil(each.into()),
            None => 0,
        };
        let cores = cpus.div_ceil(threads).max(for_tasks);
        let cores = match partition.grain {
            Grain::Cpu if for_tasks == 0 => return (cores, cpus),
            Grain::Socket => {
                let each = u64::from(record.cores_per_socket());
                // The cores that are kept for the system are missing from a socket.
                let whole = cores.div_ceil(each).saturating_mul(each);
                whole.min(record.cores().into()).max(cores)
            }
            _ => cores,
        };
        (cores, cores.saturating_mul(threads))
    }

    /// Its generic resources, on a node that `has` these.
    fn devices(&self, tasks: u32, nodes: u32, has: &Amounts) -> Amounts {
        let counted = |list: &'a str, count: &dyn Fn(&Gres<'_>) -> u64| {
            let mut amounts = Amounts::new();
            for it in gres(list).filter(|it| self.rules.is_counted(it.name)) {
                let typed = it.typed().filter(|level| has.contains_key(level));
                let levels = typed.into_iter().chain([it.name.into()]);
                add(&mut amounts, &levels.map(|level| (level, count(&it))).collect());
            }
            amounts
        };
        // Slurm fills the first nodes with these, and leaves one for each of the others.
        let mut amounts = counted(&self.job.tres_per_job, &|it| {
            let there = it.typed().and_then(|level| has.get(&level)).or(has.get(it.name));
            let greedy = it.count.saturating_sub(u64::from(nodes) - 1);
            greedy.min(there.copied().unwrap_or(0)).max(it.count.div_ceil(nodes.into()))
        });
        let per_task =
            counted(&self.job.tres_per_task, &|it| it.count.saturating_mul(tasks.into()));
        amounts.extend(per_task);
        amounts.extend(counted(&self.job.tres_per_node, &|it| it.count));
        amounts
    }
}

/// The most tasks that a node gets. Slurm gives each node one, then a second if that fits on the
/// same core, and deals out the rest in turns of as many as fit on a core.
fn most_dealt(tasks: u32, nodes: u32, per_core: u32) -> u32 {
    let (turn, first) = (per_core.max(1), per_core.clamp(1, 2));
    match tasks.checked_sub(nodes.saturating_mul(first)) {
        Some(rest) => {
            let round = nodes.saturating_mul(turn);
            first + rest / round * turn + (rest % round).min(turn)
        }
        None if tasks > nodes => first,
        None => 1,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tasks_are_dealt_by_the_core() {
        for (tasks, nodes, per_core, most) in [
            (11, 2, 1, 6),
            (11, 2, 2, 6),
            (10, 3, 2, 4),
            (7, 3, 2, 3),
            (6, 2, 2, 4),
            (4, 3, 2, 2),
            (5, 3, 0, 2),
            (1, 2, 2, 1),
            (9, 1, 4, 9),
        ] {
            assert_eq!(most_dealt(tasks, nodes, per_core), most, "{tasks} on {nodes}");
        }
    }
}
