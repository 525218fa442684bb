//! A partition's limits and defaults, with those of `slurm.conf` where it has none.

use super::error::Error;
use super::listing::{JobRecord, Lookups, Pairs};
use super::obstacle::Bar;

/// An amount of memory in MiB.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Memory {
    PerNode(u32),
    PerCpu(u32),
}

/// The least that a job gets of a node.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Grain {
    /// No two jobs share a core even so, but memory goes by the CPUs that were asked for.
    Cpu,
    #[default]
    Core,
    Socket,
    Node,
}

/// An `Allow...` or a `Deny...`, with names between commas.
#[derive(Debug, Default)]
enum Access<'a> {
    #[default]
    Open,
    Allow(&'a str),
    Deny(&'a str),
}

#[derive(Debug, Default)]
pub(super) struct Partition<'a> {
    pub(super) name: &'a str,
    state: &'a str,
    /// In minutes.
    pub(super) max_time: Option<u32>,
    /// In minutes.
    default_time: Option<u32>,
    min_nodes: u32,
    max_nodes: Option<u32>,
    /// For all of its jobs on a node together.
    pub(super) max_cpus_per_node: Option<u32>,
    /// With none, a job gets all of a node's.
    pub(super) default_memory: Option<Memory>,
    pub(super) max_memory: Option<Memory>,
    pub(super) cpus_per_gpu: Option<u32>,
    pub(super) memory_per_gpu: Option<u32>,
    pub(super) tracks_memory: bool,
    pub(super) grain: Grain,
    pub(super) has_one_task_per_core: bool,
    /// Whether its jobs are planned even while it is closed.
    pub(super) is_awaited: bool,
    is_root_only: bool,
    refuses_root: bool,
    needs_reservation: bool,
    groups: Access<'a>,
    accounts: Access<'a>,
    qos: Access<'a>,
}

impl<'a> Partition<'a> {
    pub(super) fn of(own: &'a Pairs, config: &'a Pairs) -> Result<Self, Error> {
        // With `select/linear` there may be none.
        let everywhere = config.text("SelectTypeParameters").unwrap_or_default().to_uppercase();
        let selection = match own.text("SelectTypeParameters")? {
            "NONE" => everywhere.clone(),
            selection => selection.to_uppercase(),
        };
        // The keys that say this differ between versions.
        let is_exclusive = own.text("OverSubscribe")? == "EXCLUSIVE"
            || ["Exclusive", "ExclusiveUser", "ExclusiveTopo"]
                .into_iter()
                .any(|key| own.text(key).is_ok_and(|it| !["NO", "NONE"].contains(&it)));
        let grain = if is_exclusive || config.text("SelectType")? == "select/linear" {
            Grain::Node
        } else if selection.contains("CR_SOCKET") {
            Grain::Socket
        } else if selection.contains("CR_CPU") {
            Grain::Cpu
        } else {
            Grain::Core
        };
        let memory = |keys| Ok::<_, Error>(memory(own, keys)?.or(memory(config, keys)?));
        let defaults = [own.text("JobDefaults")?, config.text("JobDefaults")?];
        let per_gpu = |key: &str| {
            let mut items = defaults.iter().flat_map(|list| list.split(','));
            items.find_map(|item| item.strip_prefix(key)?.parse().ok())
        };
        let checks_accounts = config.text("AccountingStorageEnforce")? != "none";
        let accounts = Access::of(own, ["AllowAccounts", "DenyAccounts"])?;
        Ok(Self {
            name: own.text("PartitionName")?,
            state: own.text("State")?,
            max_time: own.minutes("MaxTime")?,
            default_time: own.minutes("DefaultTime")?,
            min_nodes: own.number("MinNodes")?,
            max_nodes: own.limit("MaxNodes")?,
            max_cpus_per_node: own.limit("MaxCPUsPerNode")?,
            default_memory: memory(["DefMemPerCPU", "DefMemPerNode"])?,
            max_memory: memory(["MaxMemPerCPU", "MaxMemPerNode"])?,
            cpus_per_gpu: per_gpu("DefCpuPerGPU="),
            memory_per_gpu: per_gpu("DefMemPerGPU="),
            tracks_memory: selection.contains("MEMORY"),
            grain,
            has_one_task_per_core: everywhere.contains("ONE_TASK_PER_CORE"),
            is_awaited: false,
            is_root_only: own.text("RootOnly")? == "YES",
            refuses_root: own.text("DisableRootJobs")? == "YES",
            needs_reservation: own.text("ReqResv")? == "YES",
            groups: Access::allowing(own.text("AllowGroups")?),
            accounts: if checks_accounts { accounts } else { Access::Open },
            qos: Access::of(own, ["AllowQos", "DenyQos"])?,
        })
    }

    /// Its state, unless jobs can be put in it and will start.
    pub(super) fn closure(&self) -> Option<&'a str> {
        (self.state != "UP").then_some(self.state)
    }

    /// Whether the job may be in it at all. What cannot be looked up is left for Slurm to judge.
    pub(super) fn admit(&self, job: &JobRecord, lookups: &Lookups) -> Result<(), Bar> {
        let is_root = job.user_id == 0;
        match self.state {
            // A partition that drains still starts the jobs that it has.
            "DRAIN" if job.partition.split(',').any(|it| it == self.name) => {}
            "UP" => {}
            _ if self.is_awaited => {}
            state => return Err(Bar::State(state.into())),
        }
        let is_in = |groups| lookups.is_in_a_group(job, groups) != Some(false);
        let is_under = |accounts| lookups.is_under_an_account(job, accounts) != Some(false);
        let has_qos = |list| job.qos.split(',').any(|qos| lists(list, qos));
        Err(match (&self.groups, &self.accounts, &self.qos) {
            _ if self.is_root_only && !is_root => Bar::RootOnly,
            _ if self.refuses_root && is_root => Bar::NoRoot,
            _ if self.needs_reservation && job.resv_name.is_empty() => Bar::NeedsReservation,
            (&Access::Allow(list), ..) if !is_root && !is_in(list) => Bar::Groups(list.into()),
            (_, &Access::Allow(list), _) if !is_under(list) => {
                Bar::Accounts(format!("AllowAccounts={list}"))
            }
            (_, &Access::Deny(list), _) if lists(list, &job.account) => {
                Bar::Accounts(format!("DenyAccounts={list}"))
            }
            (.., &Access::Allow(list)) if !job.qos.is_empty() && !has_qos(list) => {
                Bar::Qos(format!("AllowQos={list}"))
            }
            (.., &Access::Deny(list)) if job.qos.split(',').all(|qos| lists(list, qos)) => {
                Bar::Qos(format!("DenyQos={list}"))
            }
            _ => return Ok(()),
        })
    }

    /// The job's time limit here, if it has one.
    pub(super) fn minutes(&self, job: &JobRecord, lookups: &Lookups) -> Result<Option<u32>, Bar> {
        match (job.time_limit.filter(|&it| it > 0), self.max_time) {
            (None, most) => Ok(self.default_time.filter(|&it| it > 0).or(most)),
            (Some(asked), Some(most)) if asked > most && !lookups.lifts(job, "TimeLimit") => (1
                ..=most)
                .contains(&job.time_minimum)
                .then_some(Some(most))
                .ok_or(Bar::MaxTime(most)),
            (asked, _) => Ok(asked),
        }
    }

    /// `MinNodes`, if a job that would do with `count` nodes is held to it.
    pub(super) fn floor(&self, count: u32, job: &JobRecord, lookups: &Lookups) -> Option<u32> {
        Some(self.min_nodes).filter(|&least| count < least && !lookups.lifts(job, "MinNodes"))
    }

    /// `MaxNodes`, if a job that would take `count` nodes is held to it.
    pub(super) fn ceiling(&self, count: u32, job: &JobRecord, lookups: &Lookups) -> Option<u32> {
        self.max_nodes.filter(|&most| count > most && !lookups.lifts(job, "MaxNodes"))
    }
}

impl<'a> Access<'a> {
    fn of(pairs: &'a Pairs, [allow, deny]: [&'static str; 2]) -> Result<Self, Error> {
        Ok(match pairs.text(deny) {
            Ok(list) if !list.is_empty() => Self::Deny(list),
            _ => Self::allowing(pairs.text(allow)?),
        })
    }

    fn allowing(list: &'a str) -> Self {
        if list == "ALL" { Self::Open } else { Self::Allow(list) }
    }
}

fn lists(list: &str, name: &str) -> bool {
    list.split(',').any(|it| it.eq_ignore_ascii_case(name))
}

/// Slurm prints one key of the two.
fn memory(pairs: &Pairs, [per_cpu, per_node]: [&'static str; 2]) -> Result<Option<Memory>, Error> {
    Ok(if pairs.has(per_cpu) {
        pairs.limit(per_cpu)?.filter(|&mib| mib > 0).map(Memory::PerCpu)
    } else {
        pairs.limit(per_node)?.filter(|&mib| mib > 0).map(Memory::PerNode)
    })
}
