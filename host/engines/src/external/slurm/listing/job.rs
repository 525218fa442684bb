//! A job, as `squeue --json` prints it.

use serde::{Deserialize, Deserializer};
use slotwise_core::{Outcome, Time};

use super::allocation::{self, Allocation};
use super::values::{Number, number, optional, text, texts, words};
use crate::external::Amounts;
use crate::external::slurm::gres::{cores_and_memory, gres_amounts};
use crate::external::slurm::task_list::TaskList;
use crate::external::snapshot::add;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct JobRecord {
    pub job_id: u32,
    #[serde(deserialize_with = "state")]
    pub job_state: String,
    /// One, or several with commas.
    #[serde(deserialize_with = "text")]
    pub partition: String,
    #[serde(deserialize_with = "text")]
    pub name: String,
    pub user_id: u32,
    pub group_id: u32,
    #[serde(deserialize_with = "text")]
    pub user_name: String,
    #[serde(deserialize_with = "text")]
    pub account: String,
    #[serde(deserialize_with = "text")]
    pub qos: String,
    #[serde(deserialize_with = "text")]
    pub comment: String,
    #[serde(deserialize_with = "text")]
    pub admin_comment: String,
    #[serde(deserialize_with = "text")]
    pub dependency: String,
    #[serde(deserialize_with = "number")]
    pub submit_time: Time,
    #[serde(deserialize_with = "number")]
    pub eligible_time: Time,
    /// Only once it has started.
    #[serde(deserialize_with = "number")]
    pub start_time: Time,
    /// Only once it has started.
    #[serde(deserialize_with = "number")]
    pub end_time: Time,
    /// When it was last suspended or resumed, if it ever was.
    #[serde(deserialize_with = "number")]
    pub suspend_time: Time,
    /// How long it had run by then.
    #[serde(deserialize_with = "number")]
    pub pre_sus_time: Time,
    /// The totals of what it was given.
    #[serde(deserialize_with = "text")]
    pub tres_alloc_str: String,
    /// Where it runs, or ran.
    #[serde(deserialize_with = "text")]
    pub nodes: String,
    /// In minutes.
    #[serde(deserialize_with = "optional")]
    pub time_limit: Option<u32>,
    /// In minutes; zero if it will not do with less than its limit.
    #[serde(deserialize_with = "number")]
    pub time_minimum: u32,
    pub restart_cnt: u32,
    #[serde(deserialize_with = "number")]
    pub array_job_id: u32,
    #[serde(deserialize_with = "optional")]
    pub array_task_id: Option<u32>,
    /// The tasks that have no record of their own yet.
    #[serde(deserialize_with = "text")]
    pub array_task_string: String,
    #[serde(deserialize_with = "number")]
    pub array_max_tasks: u32,
    #[serde(deserialize_with = "number")]
    pub het_job_id: u32,
    #[serde(deserialize_with = "number")]
    pub cpus: u32,
    #[serde(deserialize_with = "optional")]
    pub tasks: Option<u32>,
    #[serde(deserialize_with = "optional")]
    pub cpus_per_task: Option<u32>,
    #[serde(deserialize_with = "number")]
    pub tasks_per_node: u32,
    #[serde(deserialize_with = "optional")]
    pub threads_per_core: Option<u32>,
    #[serde(deserialize_with = "optional")]
    pub tasks_per_core: Option<u32>,
    /// 22.05 does not list it.
    #[serde(default, deserialize_with = "number")]
    pub tasks_per_tres: u32,
    /// While it waits, this is Slurm's guess. See [`Self::least_nodes`].
    #[serde(deserialize_with = "number")]
    pub node_count: u32,
    #[serde(deserialize_with = "number")]
    pub max_nodes: u32,
    #[serde(deserialize_with = "number")]
    pub minimum_cpus_per_node: u32,
    #[serde(deserialize_with = "optional")]
    pub memory_per_node: Option<u32>,
    #[serde(deserialize_with = "optional")]
    pub memory_per_cpu: Option<u32>,
    #[serde(deserialize_with = "words")]
    pub flags: Vec<String>,
    #[serde(deserialize_with = "words")]
    pub shared: Vec<String>,
    pub contiguous: bool,
    #[serde(deserialize_with = "text")]
    pub features: String,
    #[serde(deserialize_with = "text")]
    pub licenses: String,
    #[serde(deserialize_with = "text")]
    pub resv_name: String,
    #[serde(deserialize_with = "text")]
    pub required_nodes: String,
    #[serde(deserialize_with = "text")]
    pub excluded_nodes: String,
    #[serde(deserialize_with = "text")]
    pub tres_per_node: String,
    #[serde(deserialize_with = "text")]
    pub tres_per_job: String,
    #[serde(deserialize_with = "text")]
    pub tres_per_task: String,
    #[serde(deserialize_with = "text")]
    pub tres_per_socket: String,
    #[serde(deserialize_with = "text")]
    pub cpus_per_tres: String,
    #[serde(deserialize_with = "text")]
    pub memory_per_tres: String,
    #[serde(deserialize_with = "text")]
    pub tres_req_str: String,
    /// As a shell reports it.
    #[serde(deserialize_with = "exit_status")]
    pub exit_code: Option<i32>,
    /// One for each of its nodes.
    #[serde(deserialize_with = "texts")]
    pub gres_detail: Vec<String>,
    /// 22.05 leaves it out until the job starts.
    #[serde(default, rename = "job_resources", deserialize_with = "allocation::read")]
    pub allocations: Vec<Allocation>,
    #[serde(skip)]
    pub standing: Standing,
}

/// What changes all the time while a job waits.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Standing {
    /// Zero if it is held.
    pub priority: u32,
    pub nice: i64,
    /// As `squeue` words it.
    pub reason: String,
    pub expected_start: Option<Time>,
}

/// The first word is the state, and the others are flags. A job still has its nodes while it completes.
fn state<'de, D: Deserializer<'de>>(value: D) -> Result<String, D::Error> {
    let words = words(value)?;
    let state = words.iter().find(|it| *it == "COMPLETING").or(words.first());
    state.cloned().ok_or_else(|| serde::de::Error::custom("a job has no state"))
}

fn exit_status<'de, D: Deserializer<'de>>(value: D) -> Result<Option<i32>, D::Error> {
    #[derive(Deserialize)]
    #[serde(
        untagged,
        expecting = "an `exit_code` that is a number, or has `return_code` and `signal`"
    )]
    enum ExitCode {
        AsWaitGivesIt(i64),
        Split { return_code: Number, signal: Signal },
    }

    #[derive(Deserialize)]
    struct Signal {
        id: Number,
    }

    let (signal, code) = match ExitCode::deserialize(value)? {
        ExitCode::AsWaitGivesIt(status) => (status & 0x7f, status >> 8 & 0xff),
        ExitCode::Split { return_code, signal } => {
            (signal.id.get().unwrap_or(0), return_code.get().unwrap_or(0))
        }
    };
    Ok(match (signal, code) {
        (0, 0..=255) => Some(code as i32),
        (1..=64, _) => Some(128 + signal as i32),
        _ => None,
    })
}

impl JobRecord {
    pub fn is_pending(&self) -> bool {
        let states = ["PENDING", "REQUEUED", "REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"];
        states.contains(&self.job_state.as_str())
    }

    /// A job that was cancelled while it waited has a start too, but no nodes.
    pub fn has_started(&self) -> bool {
        !self.is_pending()
            && self.start_time > 0
            && (!self.nodes.is_empty() || self.is_completing())
    }

    pub fn is_completing(&self) -> bool {
        self.job_state == "COMPLETING"
    }

    pub fn is_suspended(&self) -> bool {
        self.job_state == "SUSPENDED"
    }

    /// Its start, moved on by the time that it has spent suspended.
    pub fn charged_from(&self) -> Time {
        self.start_time.max(self.suspend_time - self.pre_sus_time)
    }

    /// How it ended, if it has, and has left its nodes.
    pub fn outcome(&self) -> Option<Outcome> {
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
    pub fn status(&self) -> Option<i32> {
        self.exit_code.filter(|&status| status != 0 || self.job_state == "COMPLETED")
    }

    /// For a job that has ended, unless its exit status says it all.
    pub fn why_ended(&self) -> Option<String> {
        let is_plain = ["COMPLETED", "FAILED"].contains(&self.job_state.as_str());
        (!is_plain).then(|| format!("Slurm ended its job {} as {}", self.job_id, self.job_state))
    }

    /// Whether its owner gave an amount of memory, which may be 0 for all of it.
    pub fn names_memory(&self) -> bool {
        self.flags.iter().any(|flag| flag == "EXACT_MEMORY_REQUESTED" || flag == "JOB_MEM_SET")
    }

    /// The fewest nodes that its owner asked for.
    pub fn least_nodes(&self) -> u32 {
        let stated = self.tres_req_str.split(',').find_map(|it| it.strip_prefix("node="));
        // From 1,024 on it may have a suffix, and then Slurm's guess has to do.
        stated.and_then(|it| it.parse().ok()).unwrap_or(self.node_count).max(1)
    }

    /// What an update must set for the job to keep its number of tasks. In 24.11, every update
    /// works that out afresh from `--ntasks-per-node` or `--ntasks-per-gpu`, whatever `--ntasks` was.
    pub fn kept_tasks(&self) -> Option<(&'static str, String)> {
        let is_named = self.flags.iter().any(|flag| flag == "EXACT_TASK_COUNT_REQUESTED");
        let is_at_risk = (is_named && self.tasks_per_node > 0) || self.tasks_per_tres > 0;
        let tasks = self.tasks.filter(|&tasks| tasks > 0 && is_at_risk && self.is_pending());
        tasks.map(|tasks| ("NumTasks", tasks.to_string()))
    }

    /// Whether it shares its nodes with no job, or with only some.
    pub fn is_exclusive(&self) -> bool {
        self.shared.iter().any(|it| ["none", "user", "mcs", "topo"].contains(&it.as_str()))
    }

    /// The key of this job as an external job, or of one of its array's tasks. Ids come round again,
    /// and a job that is requeued is another external job.
    pub fn key(&self, task: Option<u32>) -> String {
        // An array's last task keeps the array's record until it starts, wherever it is moved.
        let only_task = || TaskList::of(self)?.only();
        let id = match task.or(self.array_task_id).or_else(only_task) {
            Some(task) => format!("{}_{task}", self.array_job_id),
            None => self.job_id.to_string(),
        };
        format!("{id}@{}.{}", self.submit_time, self.restart_cnt)
    }

    /// What it holds of each node.
    pub fn holdings(&self) -> impl Iterator<Item = (&str, Amounts)> {
        let holds = !self.is_pending() && self.outcome().is_none();
        self.given().filter(move |_| holds)
    }

    /// What it was given of each node. Slurm drops the generic resources as the job ends.
    pub fn given(&self) -> impl Iterator<Item = (&str, Amounts)> {
        self.allocations.iter().enumerate().map(|(index, held)| {
            let mut amounts =
                self.gres_detail.get(index).map(|it| gres_amounts(it)).unwrap_or_default();
            add(&mut amounts, &cores_and_memory(held.cores, held.memory));
            add(&mut amounts, &held.counters);
            (held.node.as_str(), amounts)
        })
    }
}

/// The id that Slurm's commands know an external job by.
pub fn id_of(key: &str) -> &str {
    key.split_once('@').map_or(key, |(id, _)| id)
}
