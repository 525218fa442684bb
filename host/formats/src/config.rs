//! The daemon's configuration.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use slotwise_core::{DEFAULT_QUEUE, Seconds};

use crate::accounts::Accounts;
use crate::cluster::GroupEntry;
use crate::engine::{Engine, Gate, Mode};
use crate::expansion::Expansion;
use crate::on_end::{EndCommand, OnEndTable};
use crate::outage::OutageEntry;
use crate::policy::{Bytes, Limits, PolicyConfig, PolicyTable, QueueTable};
use crate::quota::{QuotaFile, QuotaKeys, RuleEntry};
use crate::run_settings::{DEFAULT_GRACE, DEFAULT_MAX_OUTPUT, MemoryShare, RunSettings};
use crate::syntax::Length;
use crate::text::{excerpt, suggest};
use crate::usage::Accounting;
use crate::{Error, document, types};

/// Less is more likely a slip, such as `30` for days or `6m` for months, and cannot be undone.
const RETENTION_MIN: Seconds = 86_400;

/// Why the `engine` table does not go with the other keys.
#[derive(Debug, thiserror::Error)]
enum EngineError {
    #[error("the nodes are {name}'s; drop `cluster` and `unavailable`")]
    OwnNodes { name: &'static str },
    #[error("at `engine.lease_duration`: give from 3s to 1h")]
    LeaseDuration,
    #[error("at `engine.lease_namespace`: a namespace has only small letters, digits and `-`")]
    LeaseNamespace,
    #[error(
        "at `engine.gates.{}`: jobs run there; name a partition that is down",
        excerpt(gate, 60)
    )]
    GateIsPartition { gate: String },
    #[error(
        "at `engine.gates.{}`: there is no queue `{}`; {fix}",
        excerpt(gate, 60),
        excerpt(queue, 60)
    )]
    NoSuchQueue { gate: String, queue: String, fix: String },
    #[error(
        "at `engine.queues.{}`: there is no queue `{}`; {fix}",
        excerpt(partition, 60),
        excerpt(queue, 60)
    )]
    NoQueueToShowIn { partition: String, queue: String, fix: String },
    #[error("at `engine`: missing key `partition`, which says where jobs run in mode `place`")]
    NoPartition,
}

/// A daemon's configuration. The manual's page on the daemon describes each key.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ConfigFile {
    engine: Option<Engine>,
    cluster: Vec<GroupEntry>,
    guard: Length,
    grace: Option<Length>,
    memory_per_core: Option<MemoryShare>,
    #[schemars(with = "Option<Bytes>")]
    max_output: Option<ByteSize>,
    policy: PolicyTable,
    queues: BTreeMap<String, QueueTable>,
    limits: Limits,
    shadow: Option<PolicyTable>,
    accounting: Accounting,
    accounts: Accounts,
    on_end: Option<OnEndTable>,
    retention: Option<Length>,
    unavailable: Vec<OutageEntry>,
    quotas: Vec<RuleEntry>,
    quota_file: Option<QuotaFile>,
    time_zone: Option<String>,
    max_reservations: Option<u32>,
    max_checkpoint: Option<Length>,
    max_user_jobs: Option<u64>,
    #[schemars(with = "Option<Bytes>")]
    max_user_bytes: Option<ByteSize>,
    max_user_connections: Option<u32>,
    admins: Vec<String>,
    tcp: Option<Tcp>,
}

impl ConfigFile {
    /// Checks the engine against the other keys, and takes its path as relative to `file`.
    fn settle_engine(&mut self, file: &Path) -> Result<(), EngineError> {
        match &mut self.engine {
            Some(engine) if !(self.cluster.is_empty() && self.unavailable.is_empty()) => {
                let name = engine.name();
                return Err(EngineError::OwnNodes { name });
            }
            Some(Engine::Kubernetes(settings)) => {
                if !(3..=3600).contains(&settings.lease_duration.0) {
                    return Err(EngineError::LeaseDuration);
                }
                let is_odd = |c: char| !matches!(c, 'a'..='z' | '0'..='9' | '-');
                let namespace = settings.lease_namespace.as_ref();
                if namespace.is_some_and(|it| it.is_empty() || it.contains(is_odd)) {
                    return Err(EngineError::LeaseNamespace);
                }
                if let Some(path) = &mut settings.kubeconfig {
                    *path = file.with_file_name("").join(&path);
                }
            }
            Some(Engine::Slurm(settings)) => {
                let queues = || self.queues.keys().map(String::as_str).chain([DEFAULT_QUEUE]);
                if settings.mode() == Mode::Place && settings.partition.is_empty() {
                    return Err(EngineError::NoPartition);
                }
                for (partition, queue) in settings.queues.clone() {
                    if queues().all(|known| known != queue) {
                        let fix = suggest(&queue, queues());
                        return Err(EngineError::NoQueueToShowIn { partition, queue, fix });
                    }
                }
                for (gate, Gate { queue, .. }) in &settings.gates {
                    if settings.partitions().contains(gate.as_str()) {
                        return Err(EngineError::GateIsPartition { gate: gate.clone() });
                    }
                    if queues().all(|known| known != queue) {
                        let fix = suggest(queue, queues());
                        return Err(EngineError::NoSuchQueue {
                            gate: gate.clone(),
                            queue: queue.clone(),
                            fix,
                        });
                    }
                }
            }
            None => {}
        }
        Ok(())
    }
}

fn check_retention(retention: Option<Length>, file: &Path) -> Result<Option<Length>, Error> {
    if retention.is_some_and(|retention| retention.0 < RETENTION_MIN) {
        let problem = "at `retention`: it is less than a day; write the like of \"90d\", or leave it out to keep every job";
        return Err(Error::new(file, problem));
    }
    Ok(retention)
}

/// The `tcp` table.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tcp {
    /// The address and port.
    pub listen: SocketAddr,
    /// Holds the token that every request must bear.
    pub token_file: PathBuf,
    /// Whom the token stands for, if not the daemon's own user.
    pub user: Option<String>,
}

/// A configuration, with no path left relative to its file.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Config {
    /// Who executes the jobs and knows the hardware, if not this machine.
    pub engine: Option<Engine>,
    /// The hardware; if empty, this machine's.
    pub cluster: Vec<GroupEntry>,
    /// The idle time that plans keep after every job.
    pub guard: Length,
    /// The time between TERM and KILL.
    pub grace: Option<Length>,
    /// For a job that asks for no memory.
    pub memory_per_core: Option<MemoryShare>,
    /// The bytes that a job's log may hold.
    pub max_output: Option<u64>,
    /// Who decides.
    #[serde(rename = "lineup")]
    pub policy_config: PolicyConfig,
    /// Who is compared with that all the time, and decides nothing.
    pub shadow: Option<PolicyConfig>,
    /// How usage is charged.
    pub accounting: Accounting,
    /// What jobs may be charged to.
    pub accounts: Accounts,
    /// What is run when a job ends.
    pub on_end: Option<EndCommand>,
    /// How long ended jobs are kept, if not for ever.
    pub retention: Option<Length>,
    /// What is out of use, and when.
    pub unavailable: Vec<OutageEntry>,
    /// What jobs may hold together.
    pub quotas: QuotaKeys,
    /// How many reservations a user may have that have not started.
    pub max_reservations: Option<u32>,
    /// The longest checkpoint delay that a user may ask for.
    pub max_checkpoint: Option<Length>,
    /// How many live jobs and tasks a user may have.
    pub max_user_jobs: Option<u64>,
    /// What those may weigh together.
    pub max_user_bytes: Option<u64>,
    /// How many connections a user may have open.
    pub max_user_connections: Option<u32>,
    /// Who may change policies and nodes, besides root and the daemon's own user.
    pub admins: Vec<String>,
    /// Where the API listens besides its Unix socket.
    pub tcp: Option<Tcp>,
}

impl Config {
    /// Reads a TOML or JSON file.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let mut file: ConfigFile = document::read_settings(path)?;
        let mut expansion = Expansion::default();
        expansion
            .add_queues(&file.queues, [&file.policy].into_iter().chain(&file.shadow))
            .map_err(|limit| Error::new(path, format_args!("`queues` {limit}")))?;
        crate::flux::read_graphs(&mut file.cluster, path, &mut expansion)?;
        let path = &std::path::absolute(path).map_err(|error| Error::new(path, error))?;
        for (name, queue) in &file.queues {
            types::check(&queue.types).map_err(|cause| {
                Error::new(path, format_args!("queue `{}`: {cause}", excerpt(name, 60)))
            })?;
        }
        file.settle_engine(path).map_err(|cause| Error::new(path, cause))?;
        let policy_config = PolicyConfig::new(path, &file.policy, &file.queues, file.limits);
        let shadow = file.shadow.map(|over| {
            let mut shadow = policy_config.clone();
            shadow.overlay(&over);
            shadow.resolve_paths(&path.with_file_name(""));
            shadow
        });
        let mut tcp = file.tcp;
        if let Some(tcp) = &mut tcp {
            tcp.token_file = path.with_file_name("").join(&tcp.token_file);
        }
        Ok(Self {
            engine: file.engine,
            cluster: file.cluster,
            guard: file.guard,
            grace: file.grace,
            memory_per_core: file.memory_per_core,
            max_output: file.max_output.map(|size| size.as_u64()),
            policy_config,
            shadow,
            accounting: file.accounting,
            accounts: file.accounts,
            on_end: file.on_end.map(|table| table.settle(path)).transpose()?,
            retention: check_retention(file.retention, path)?,
            unavailable: file.unavailable,
            quotas: QuotaKeys {
                listed: file.quotas,
                file: file.quota_file,
                time_zone: file.time_zone,
            }
            .relative_to(&path.with_file_name("")),
            max_reservations: file.max_reservations,
            max_checkpoint: file.max_checkpoint,
            max_user_jobs: file.max_user_jobs,
            max_user_bytes: file.max_user_bytes.map(|size| size.as_u64()),
            max_user_connections: file.max_user_connections,
            admins: file.admins,
            tcp,
        })
    }

    /// How runs are held and stopped, with the defaults filled in.
    pub fn run_settings(&self) -> RunSettings {
        RunSettings {
            grace: self.grace.map_or(DEFAULT_GRACE, |grace| grace.0),
            memory_per_core: self.memory_per_core,
            max_output: Some(self.max_output.unwrap_or(DEFAULT_MAX_OUTPUT)),
        }
    }

    /// The active policies and the shadow ones.
    pub fn policy_configs(&mut self) -> impl Iterator<Item = &mut PolicyConfig> {
        [&mut self.policy_config].into_iter().chain(&mut self.shadow)
    }
}
