//! What `squeue --json` and `sinfo --json` print, in Slurm 22.05.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::de::{DeserializeOwned, Error, IgnoredAny};
use serde::{Deserialize, Deserializer};
use slotwise_core::{MEMORY_MIB, Outcome, Time};

use crate::external::snapshot::add;
use crate::external::{Amounts, Node};

pub(super) const CORE: &str = "core";

/// A node takes jobs if it has no other flags than these.
const HARMLESS_FLAGS: [&str; 7] = [
    "CLOUD",
    "COMPLETING",
    "DYNAMIC_FUTURE",
    "DYNAMIC_NORM",
    "PLANNED",
    "POWERED_DOWN",
    "POWERING_UP",
];

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Listing {
    /// With the controller down, a command succeeds and lists nothing but these.
    pub(super) errors: Vec<serde_json::Value>,
    #[serde(deserialize_with = "records")]
    pub(super) jobs: Vec<JobRecord>,
    #[serde(deserialize_with = "records")]
    pub(super) nodes: Vec<NodeRecord>,
}

/// Slurm prints `null` for any number that is not set, which then reads like a missing key.
fn records<'de, D: Deserializer<'de>, T: DeserializeOwned>(list: D) -> Result<Vec<T>, D::Error> {
    struct Record<T>(T);

    impl<'de, T: DeserializeOwned> Deserialize<'de> for Record<T> {
        fn deserialize<D: Deserializer<'de>>(record: D) -> Result<Self, D::Error> {
            let mut fields = serde_json::Map::deserialize(record)?;
            fields.retain(|_, value| !value.is_null());
            T::deserialize(fields).map(Self).map_err(D::Error::custom)
        }
    }

    Ok(Vec::<Record<T>>::deserialize(list)?.into_iter().map(|record| record.0).collect())
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct NodeRecord {
    pub(super) name: String,
    pub(super) partitions: Vec<String>,
    state: String,
    state_flags: Vec<String>,
    reason: String,
    cpus: u32,
    sockets: u32,
    cores: u32,
    real_memory: u32,
    features: String,
    gres: String,
    alloc_cpus: u32,
    alloc_memory: u32,
}

impl NodeRecord {
    /// Slurm gives out whole cores, and counts each of their threads as a CPU.
    pub(super) fn cpus_per_core(&self) -> u32 {
        (self.cpus / self.sockets.saturating_mul(self.cores).max(1)).max(1)
    }

    pub(super) fn to_node(&self) -> Arc<Node> {
        let mut amounts = gres_amounts(&self.gres);
        // A node whose memory is not configured reports 1.
        let memory = if self.real_memory > 1 { self.real_memory } else { 0 };
        add(&mut amounts, &cores_and_memory(self.cpus / self.cpus_per_core(), memory));
        let kinds = gres(&self.gres).filter_map(|it| Some(format!("{}:{}", it.name, it.kind?)));
        let features = self.features.split(',').filter(|it| !it.is_empty()).map(String::from);
        let properties = features.chain(kinds).map(|name| (name, 1.into())).collect();
        Arc::new(Node { name: self.name.clone(), amounts, properties })
    }

    pub(super) fn allocated(&self) -> Amounts {
        cores_and_memory(self.alloc_cpus.div_ceil(self.cpus_per_core()), self.alloc_memory)
    }

    pub(super) fn down(&self) -> Option<String> {
        let flags = self.state_flags.iter().filter(|flag| !HARMLESS_FLAGS.contains(&flag.as_str()));
        let is_up = ["idle", "mixed", "allocated"].contains(&self.state.as_str());
        let mut states = Vec::new();
        if !is_up {
            states.push(self.state.to_lowercase());
        }
        states.extend(flags.map(|flag| flag.to_lowercase()));
        let states = states.join(", ");
        let reason =
            if self.reason.is_empty() { String::new() } else { format!(": {}", self.reason) };
        (!states.is_empty()).then(|| format!("{states} in Slurm{reason}"))
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct JobRecord {
    pub(super) job_id: u32,
    pub(super) job_state: String,
    pub(super) partition: String,
    pub(super) name: String,
    pub(super) user_id: u32,
    pub(super) group_id: u32,
    pub(super) user_name: String,
    pub(super) account: String,
    pub(super) comment: String,
    pub(super) admin_comment: String,
    pub(super) priority: u32,
    pub(super) dependency: String,
    pub(super) submit_time: Time,
    pub(super) eligible_time: Time,
    pub(super) start_time: Time,
    pub(super) end_time: Time,
    /// In minutes.
    pub(super) time_limit: Option<u32>,
    pub(super) restart_cnt: u32,
    pub(super) array_job_id: u32,
    pub(super) array_task_id: Option<u32>,
    /// The tasks that have no record of their own yet.
    pub(super) array_task_string: String,
    pub(super) array_max_tasks: u32,
    pub(super) het_job_id: u32,
    pub(super) cpus: u32,
    pub(super) tasks: Option<u32>,
    pub(super) node_count: u32,
    pub(super) minimum_cpus_per_node: u32,
    pub(super) memory_per_node: Option<u32>,
    pub(super) memory_per_cpu: Option<u32>,
    pub(super) flags: Vec<String>,
    pub(super) shared: Option<String>,
    pub(super) contiguous: bool,
    pub(super) features: String,
    pub(super) licenses: String,
    pub(super) resv_name: String,
    pub(super) required_nodes: String,
    pub(super) excluded_nodes: String,
    pub(super) tres_per_node: String,
    pub(super) tres_per_job: String,
    pub(super) tres_per_task: String,
    pub(super) tres_per_socket: String,
    pub(super) cpus_per_tres: String,
    pub(super) memory_per_tres: String,
    /// As `wait` gives it.
    pub(super) exit_code: u32,
    pub(super) gres_detail: Vec<String>,
    pub(super) job_resources: Resources,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Resources {
    allocated_nodes: Vec<Allocation>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Allocation {
    nodename: String,
    sockets: BTreeMap<String, Socket>,
    memory_allocated: u32,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Socket {
    cores: BTreeMap<String, IgnoredAny>,
}

impl JobRecord {
    pub(super) fn is_pending(&self) -> bool {
        let states = ["PENDING", "REQUEUED", "REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"];
        states.contains(&self.job_state.as_str())
    }

    pub(super) fn is_completing(&self) -> bool {
        self.job_state == "COMPLETING"
    }

    /// How it ended, if it has, and has left its nodes.
    pub(super) fn outcome(&self) -> Option<Outcome> {
        Some(match self.job_state.as_str() {
            "COMPLETED" => Outcome::Succeeded,
            "FAILED" | "OUT_OF_MEMORY" => Outcome::Failed,
            "CANCELLED" => Outcome::Cancelled,
            "TIMEOUT" | "DEADLINE" => Outcome::TimedOut,
            "PREEMPTED" => Outcome::Preempted,
            "NODE_FAIL" | "BOOT_FAIL" | "REVOKED" => Outcome::Lost,
            _ => return None,
        })
    }

    /// As a shell reports it, if there is one that says anything.
    pub(super) fn status(&self) -> Option<i32> {
        match (self.exit_code & 0x7f, self.exit_code >> 8 & 0xff) {
            (0, 0) => (self.job_state == "COMPLETED").then_some(0),
            (0, code) => Some(code as i32),
            (signal @ 1..=64, _) => Some(128 + signal as i32),
            _ => None,
        }
    }

    /// The key of this job as an external job, or of one of its array's tasks. Ids come round again,
    /// and a job that is requeued is another external job.
    pub(super) fn key(&self, task: Option<u32>) -> String {
        let id = match task.or(self.array_task_id) {
            Some(task) => format!("{}_{task}", self.array_job_id),
            None => self.job_id.to_string(),
        };
        format!("{id}@{}.{}", self.submit_time, self.restart_cnt)
    }

    /// What it holds of each node.
    pub(super) fn holdings(&self) -> impl Iterator<Item = (&str, Amounts)> {
        let holds = !self.is_pending() && self.outcome().is_none();
        let nodes = self.job_resources.allocated_nodes.iter().filter(move |_| holds);
        nodes.enumerate().map(|(index, node)| {
            let cores: usize = node.sockets.values().map(|socket| socket.cores.len()).sum();
            let mut amounts =
                self.gres_detail.get(index).map(|it| gres_amounts(it)).unwrap_or_default();
            add(&mut amounts, &cores_and_memory(cores as u32, node.memory_allocated));
            (node.nodename.as_str(), amounts)
        })
    }
}

/// The id that Slurm's commands know an external job by.
pub(super) fn id_of(key: &str) -> &str {
    key.split_once('@').map_or(key, |(id, _)| id)
}

pub(super) fn cores_and_memory(cores: u32, memory: u32) -> Amounts {
    let levels = [(CORE, cores), (MEMORY_MIB, memory)].into_iter().filter(|&(_, count)| count > 0);
    levels.map(|(level, count)| (level.into(), count)).collect()
}

/// Some of a generic resource.
#[derive(Debug, PartialEq)]
pub(super) struct Gres<'a> {
    pub(super) name: &'a str,
    pub(super) kind: Option<&'a str>,
    pub(super) count: u32,
}

/// Reads the like of `gpu:a100:2(S:0,1),mps:1K`, `gres:gpu` or `dongle(CNT:2)`.
pub(super) fn gres(list: &str) -> impl Iterator<Item = Gres<'_>> {
    let mut depth = 0;
    let items = list.split(move |c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == ',' && depth == 0
    });
    items.filter_map(|item| {
        let (item, detail) = item.split_once('(').unwrap_or((item, ""));
        let mut fields = item.split(':').filter(|&it| it != "gres" && it != "no_consume");
        let name = fields.next().filter(|name| !name.is_empty())?;
        let mut rest: Vec<&str> = fields.collect();
        let stated =
            rest.last().and_then(|last| scaled(last)).inspect(|_| rest.truncate(rest.len() - 1));
        let counted = detail.strip_prefix("CNT:").and_then(|it| scaled(it.trim_end_matches(')')));
        let count = stated.or(counted).unwrap_or(1);
        (count > 0).then(|| Gres { name, kind: rest.first().copied(), count })
    })
}

fn scaled(text: &str) -> Option<u32> {
    let suffix = [('K', 10), ('M', 20), ('G', 30)].into_iter().find(|&(it, _)| text.ends_with(it));
    let (digits, shift) = suffix.map_or((text, 0), |(_, shift)| (&text[..text.len() - 1], shift));
    digits.parse::<u32>().ok().map(|count| count.saturating_mul(1 << shift))
}

fn gres_amounts(list: &str) -> Amounts {
    let mut amounts = Amounts::new();
    for it in gres(list) {
        add(&mut amounts, &[(it.name.into(), it.count)].into());
    }
    amounts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn generic_resources_read_in_all_their_spellings() {
        let read = gres("gpu:a100:2(S:0,1),gres:gpu,gres:gpu:t4,mps:1K,dongle(CNT:3),gpu:0");
        let expected = [
            ("gpu", Some("a100"), 2),
            ("gpu", None, 1),
            ("gpu", Some("t4"), 1),
            ("mps", None, 1024),
            ("dongle", None, 3),
        ];
        assert_eq!(Vec::from_iter(read.map(|it| (it.name, it.kind, it.count))), expected);
    }

    #[test]
    fn a_number_that_is_not_set_reads_as_its_default() {
        let listing = r#"{"jobs": [{"job_id": 3, "cpus": null, "tasks": null}]}"#;
        let job = serde_json::from_str::<Listing>(listing).unwrap().jobs.remove(0);
        assert_eq!((job.job_id, job.cpus, job.tasks), (3, 0, None));
    }

    #[test]
    fn a_core_with_two_threads_is_one_unit() {
        let record =
            NodeRecord { cpus: 16, sockets: 2, cores: 4, real_memory: 1, ..Default::default() };
        assert_eq!(record.to_node().amounts, cores_and_memory(8, 0));
    }
}
