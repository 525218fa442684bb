//! Submitting jobs and asking about them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use slotwise_core::AFTER_SUCCESS;
use slotwise_engines::local::CheckpointSignal;
use slotwise_formats::amendment::Amendment;
use slotwise_formats::gang::GangEntry;
use slotwise_formats::inheritance::{Inheritance, SoftLimits, Umask};
use slotwise_formats::job::{AfterEntry, AlternativeEntry};
use slotwise_formats::measured::Measured;
use slotwise_formats::script::Script;
use slotwise_formats::spec::{Spec, Written};
use slotwise_formats::streams::{FilePattern, StreamPatterns};
use slotwise_formats::syntax::Length;
pub use slotwise_formats::tasks::JobRef;
use slotwise_formats::tasks::TaskGroupEntry;
use slotwise_formats::types::Types;
use utoipa::{IntoParams, ToSchema};

use super::{ElasticTerms, ScriptBody, ShareView, stand_ins};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct After {
    /// An id, `ID.INDEX` for one task of an array, `ID.GROUP` or `ID.GROUP.NUMBER`.
    #[schema(value_type = stand_ins::JobName)]
    pub job: JobRef,
    /// `after-success` by default.
    #[serde(default = "after_success")]
    pub kind: String,
}

fn after_success() -> String {
    AFTER_SUCCESS.into()
}

/// A job, which may be an array or have groups of tasks. Only `command` is required.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Submission {
    /// The program and its arguments. No shell is involved.
    pub command: Vec<String>,
    /// In OAR's `-l` syntax; `core=1` by default.
    pub request: Option<String>,
    /// In seconds, or as text such as `1h30m`; an hour by default.
    #[schema(value_type = Option<stand_ins::Length>)]
    pub walltime: Option<Length>,
    /// Other ways to run it, each a `request` and a `walltime`. The one that ends first is taken.
    #[schema(value_type = Vec<stand_ins::AlternativeEntry>)]
    pub or: Vec<AlternativeEntry>,
    /// Such as `{"besteffort": "", "inner": "work"}`.
    #[schema(value_type = BTreeMap<String, String>)]
    pub types: Types,
    /// The date of an advance reservation, in seconds since the Unix epoch.
    pub at: Option<i64>,
    /// The time before which it does not start, in seconds since the Unix epoch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub begin: Option<i64>,
    /// How long before its walltime, or an eviction, it gets `signal`.
    #[schema(value_type = Option<stand_ins::Length>)]
    pub checkpoint: Option<Length>,
    /// `USR2` by default.
    #[schema(value_type = Option<String>)]
    pub signal: Option<CheckpointSignal>,
    /// `default` by default.
    pub queue: Option<String>,
    pub name: String,
    pub project: String,
    /// 0 by default.
    pub priority: Option<i32>,
    pub labels: BTreeMap<String, String>,
    /// How often each job runs again after failing, timing out or being lost; 0 by default.
    pub retries: Option<u32>,
    pub hold: bool,
    pub after: Vec<After>,
    /// The indexes of its tasks, such as `1-100` or `0-30:5`. With `1-100%4`, at most 4 run at once.
    pub array: Option<String>,
    /// Its groups of tasks. Each has a `name`, and takes from the job what it does not say.
    #[schema(value_type = Vec<stand_ins::TaskGroupEntry>)]
    pub groups: Vec<TaskGroupEntry>,
    pub elastic: Option<ElasticTerms>,
    /// Makes its groups a gang: `timeout`, `hard` and `tasks_follow`, all optional.
    #[schema(value_type = Option<stand_ins::GangEntry>)]
    pub gang: Option<GangEntry>,
    /// The gang, as `ID` or `ID.GROUP`, whose placeholder it replaces. It gets that gang's queue,
    /// project and types.
    #[schema(value_type = Option<stand_ins::JobName>)]
    pub join: Option<JobRef>,
    /// Set by the daemon, from `gang` or `join`.
    #[schema(value_type = Option<Object>, read_only)]
    pub member: Option<Value>,
    /// Set by the daemon, for a job that was submitted to its engine.
    #[schema(value_type = Option<Object>, read_only)]
    pub adopted: Option<Value>,
    /// In octal, such as `077`. By default, the daemon's own with at least `022`.
    #[schema(value_type = Option<String>)]
    pub umask: Option<Umask>,
    /// Soft limits by the names that `prlimit` has for them, such as `{"nofile": 4096}`; `null` is
    /// no limit. Each is at most the daemon's hard limit.
    #[schema(value_type = BTreeMap<String, Option<u64>>)]
    pub limits: SoftLimits,
    /// The job's environment, beside `HOME`, `USER`, `LOGNAME` and `PATH`. It is never shown.
    pub env: BTreeMap<String, String>,
    /// An absolute path; by default the submitter's home.
    pub folder: Option<String>,
    /// Run in place of a program. `command` is then its name and its arguments, and may be empty.
    pub script: Option<ScriptBody>,
    /// A file for its output, in place of its log. It may be relative to `folder`, and have fields
    /// such as `%j` for the id.
    #[schema(value_type = Option<String>)]
    pub output: Option<FilePattern>,
    /// Likewise for its errors, which otherwise go with its output.
    #[schema(value_type = Option<String>)]
    pub error: Option<FilePattern>,
    /// Likewise for its input, which is otherwise empty.
    #[schema(value_type = Option<String>)]
    pub input: Option<FilePattern>,
    /// Whether `output` and `error` keep what they hold.
    pub append: bool,
}

impl Submission {
    /// What it asks for, leaving out what only the daemon may set.
    pub fn into_spec(mut self) -> Spec {
        let script = self
            .script
            .map(|it| Script::attach(&it.text, it.terms(), &mut self.command, &mut self.env));
        let after = |After { job, kind }| AfterEntry { kind, ..AfterEntry::on(JobRef::into(job)) };
        let Self { request, walltime, queue, priority, retries, .. } = self;
        Spec {
            command: self.command,
            or: self.or,
            types: self.types,
            at: self.at,
            begin: self.begin,
            checkpoint: self.checkpoint,
            signal: self.signal.map(String::from),
            name: self.name,
            project: self.project,
            labels: self.labels,
            hold: self.hold,
            after: self.after.into_iter().map(after).collect(),
            array: self.array,
            groups: self.groups,
            elastic: self.elastic.map(Into::into),
            gang: self.gang,
            join: self.join,
            inheritance: Inheritance { umask: self.umask, limits: self.limits },
            env: self.env,
            folder: self.folder,
            script,
            streams: StreamPatterns {
                input: self.input,
                output: self.output,
                error: self.error,
                appends: self.append,
            },
            ..Spec::default()
        }
        .with_written(Written { request, walltime, queue, priority, retries })
    }
}

#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
pub struct Submitted {
    /// The job's id. Its tasks have this one and those after it.
    pub id: u64,
    pub tasks: u64,
    /// What the `admit` policies changed and said, if anything.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<stand_ins::Amendment>)]
    pub amendments: Vec<Amendment>,
}

/// Times are in seconds since the Unix epoch.
#[derive(Clone, Debug, Default, Deserialize, Serialize, ToSchema)]
pub struct JobView {
    pub id: u64,
    /// `waiting`, `held`, `reserved`, `running`, `succeeded`, `failed`, `timed-out`, `preempted`,
    /// `lost`, `cancelled` or `waived`.
    pub state: String,
    /// Its id in Slurm or its pod's `NAMESPACE/NAME`, if it was adopted from there.
    pub adopted: Option<String>,
    /// The id of the whole job, if this is a task of one.
    pub array: Option<u64>,
    /// The name of its group, unless the job is an array.
    pub group: Option<String>,
    /// Its index in the array, or its first frame.
    pub task: Option<i64>,
    /// The gang that it is a task or a placeholder of.
    pub gang: Option<u64>,
    /// Whether it only holds units for a task.
    pub placeholder: bool,
    /// What it waits for: each an id, or a table with `job`, `through`, `any`, `kind` and `on_retry`.
    #[schema(value_type = Vec<stand_ins::AfterEntry>)]
    pub after: Vec<AfterEntry>,
    pub name: String,
    pub user: String,
    pub project: String,
    pub queue: String,
    pub priority: i32,
    /// The alternative that it was booked for, or else the first.
    pub request: String,
    pub walltime: u32,
    /// Its other alternatives.
    #[schema(value_type = Vec<stand_ins::AlternativeEntry>)]
    pub or: Vec<AlternativeEntry>,
    #[schema(value_type = BTreeMap<String, String>)]
    pub types: Types,
    /// The date of its advance reservation.
    pub at: Option<i64>,
    /// The time before which it does not start.
    pub begin: Option<i64>,
    /// Its checkpoint delay.
    pub checkpoint: Option<u32>,
    /// Set if it is a process of an elastic job.
    pub elastic: Option<ElasticTerms>,
    /// The job that it was last evicted for.
    pub evicted_by: Option<u64>,
    /// Only for its owner and for admins.
    pub command: Option<Vec<String>>,
    /// Only for its owner and for admins.
    pub labels: Option<BTreeMap<String, String>>,
    pub submitted: i64,
    /// The start that it is booked for, or else an estimate.
    pub predicted_start: Option<i64>,
    /// Whether `predicted_start` is an estimate, from playing the queue forward by walltimes.
    #[serde(default)]
    pub estimated: bool,
    /// Where Slurm decides: its place in the policies' order of all queues, from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overall_rank: Option<usize>,
    /// Where Slurm decides: what its scheduler says of the job while that waits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slurm: Option<super::SlurmStanding>,
    pub started: Option<i64>,
    pub ended: Option<i64>,
    pub units: Option<String>,
    /// Its exit status, or 128 plus the signal that killed it.
    pub exit_code: Option<i32>,
    /// How often it has been started.
    pub attempts: u32,
    /// The most memory that its last run used at once. Null until that ends, or if it is unknown.
    pub peak_mib: Option<u64>,
    /// The processor time of its last run. Null until that ends, or if it is unknown.
    pub cpu_seconds: Option<f64>,
    /// The memory that the measured run held, if it asked for any.
    pub held_mib: Option<u64>,
    /// The cores that the measured run held, if it asked for any.
    pub held_cores: Option<u32>,
    /// Why it waits, or why it could not run or failed.
    pub reason: Option<String>,
}

impl JobView {
    /// How commands name this job alone.
    pub fn reference(&self) -> JobRef {
        JobRef { id: self.array.unwrap_or(self.id), group: self.group.clone(), task: self.task }
    }

    /// What its last run used, once that is over. A placeholder runs nothing.
    pub fn measured(&self) -> Option<Measured> {
        let &Self { peak_mib, cpu_seconds, held_mib, held_cores, .. } = self;
        let has_run = self.started.is_some() && self.ended.is_some() && !self.placeholder;
        has_run.then_some(Measured { peak_mib, cpu_seconds, held_mib, held_cores })
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct JobQuery {
    /// Ended jobs too.
    pub all: bool,
    /// Only this job, group or task, even if it has ended.
    #[param(value_type = Option<String>)]
    pub job: Option<JobRef>,
    pub user: Option<String>,
    pub queue: Option<String>,
    /// Only jobs in this state, even if it is an end.
    pub state: Option<String>,
    /// Only the job, group or task of this name, the jobs on the node of this name, and those with
    /// this text in their name, user, project, queue or engine's id.
    pub search: Option<String>,
    /// Beside the live jobs, those that have ended in the last so many seconds.
    pub ended_within: Option<u32>,
    /// Only ids above this one: the `next` of the page before.
    pub after: u64,
    /// At most 10,000; by default 1,000.
    pub limit: Option<u32>,
}

#[derive(Debug, Deserialize, Serialize, ToSchema)]
pub struct JobPage {
    /// By id.
    pub jobs: Vec<JobView>,
    /// The `after` of the next page, if there may be one.
    pub next: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Cancel,
    Hold,
    Release,
    Retry,
    Waive,
}

impl From<Action> for slotwise_controller::Action {
    fn from(action: Action) -> Self {
        match action {
            Action::Cancel => Self::Cancel,
            Action::Hold => Self::Hold,
            Action::Release => Self::Release,
            Action::Retry => Self::Retry,
            Action::Waive => Self::Waive,
        }
    }
}

#[derive(Debug, Deserialize, Serialize, ToSchema)]
pub struct Acted {
    /// How many jobs it applied to.
    pub jobs: u64,
    /// What the `admit` policies said of a retry. It keeps its terms, so these changes are not made.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<stand_ins::Amendment>)]
    pub amendments: Vec<Amendment>,
}

#[derive(Debug, Default, Deserialize, Serialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Wait {
    /// If empty: all of the caller's jobs, or for an admin everyone's.
    #[schema(value_type = Vec<stand_ins::JobName>)]
    pub jobs: Vec<JobRef>,
}

#[derive(Debug, Deserialize, Serialize, ToSchema)]
pub struct Waited {
    /// How many of the jobs that it waited for ended in each state.
    pub states: BTreeMap<String, u64>,
    /// The first few that did not succeed for a known reason, among those that the caller may see.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<FailedJob>,
}

#[derive(Debug, Deserialize, Serialize, ToSchema)]
pub struct FailedJob {
    pub id: u64,
    pub state: String,
    pub reason: String,
}

#[derive(Debug, Default, PartialEq, Deserialize, Serialize, ToSchema)]
pub struct Blocked {
    /// How many of the jobs are blocked.
    pub count: u64,
    /// The first few of them.
    pub jobs: Vec<BlockedJob>,
}

#[derive(Debug, PartialEq, Deserialize, Serialize, ToSchema)]
pub struct BlockedJob {
    pub id: u64,
    /// What commands call it, such as `5.17` for a task.
    pub name: String,
    /// It completes "job 7 ...".
    pub reason: String,
}

#[derive(Debug, Deserialize, Serialize, ToSchema)]
pub struct Explanation {
    #[serde(flatten)]
    pub job: JobView,
    /// A word for `reason`: `planned`, `starting`, `held-back`, or one of those in the output of `plan`.
    pub code: Option<String>,
    /// Its place in the order of its group of queues, from 1.
    pub rank: Option<usize>,
    /// How many jobs were ranked there.
    pub ranked: Option<usize>,
    pub score: Option<f64>,
    /// Whether it is ahead of its score because it has waited past the limit.
    pub overdue: bool,
    /// The policies that decided, by hook.
    pub decided_by: BTreeMap<String, String>,
    /// Their generation.
    pub generation: Option<u64>,
    /// Some of the jobs that are on its planned units until it starts.
    pub waits_for: Vec<u64>,
    /// The same jobs as commands name them, such as `5.17` for a task.
    #[serde(default)]
    pub waits_for_names: Vec<String>,
    /// Those that it holds, held last or is planned on.
    #[serde(default)]
    pub nodes: Vec<String>,
    pub predicted_units: Option<String>,
    /// What the policies said about it.
    pub remarks: Vec<String>,
    /// What the `admit` policies changed and said when it was submitted or last updated.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<stand_ins::Amendment>)]
    pub amendments: Vec<Amendment>,
    /// How far the named groups have come that were asked about.
    pub groups: Vec<GroupView>,
    /// Of the whole elastic job, if it is a process of one.
    pub share: Option<ShareView>,
}

#[derive(Debug, Deserialize, Serialize, ToSchema)]
pub struct GroupView {
    pub name: String,
    /// How many of its tasks are in each state.
    pub states: BTreeMap<String, u64>,
    /// Whether each of them has succeeded or is waived.
    pub complete: bool,
    /// The most memory that one of them has used, if its request is fitted to that.
    pub peak_mib: Option<u64>,
}
