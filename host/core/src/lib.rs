//! The scheduling state machine of slotwise.
//!
//! A [`Scheduler`] takes [`Event`]s, runs [cycles](Scheduler::cycle) and gives back [`Effect`]s.
//! It knows no clock, file, socket or sandbox, so the same code plans one moment, replays a log
//! and runs a cluster. Policies propose through the traits [`Order`], [`Place`], [`Select`] and
//! [`Depend`]; this crate checks and commits.

mod bits;
mod board;
mod cluster;
mod count;
mod cycle;
mod demands;
mod dependency;
mod elastic;
mod entries;
mod entry;
mod eviction;
mod feasibility;
mod filter;
mod gang;
mod gates;
mod hostlist;
mod indexes;
mod instance;
mod job;
mod ledger;
mod loops;
mod matching;
mod notes;
mod policy;
mod portion;
mod quota;
mod reason;
mod request;
mod restore;
mod retry;
mod role;
mod scheduler;
mod share;
mod shrink;
mod sizing;
mod slots;
mod spelling;
mod state;
mod submission;
mod symbols;
mod tasks;
mod time;
mod tree;
mod units;

pub use board::{Board, Offer};
pub use cluster::{Cluster, ClusterError, Group, NODE, NodeFacts, NodeId, Shape};
pub use count::{Choices, Count, Series, Stride};
pub use cycle::{Blockage, Cycle, ElasticStatus, Placement, Ranking, Scope, Unplanned};
pub use dependency::{AFTER_FAILURE, AFTER_SUCCESS, Dependency, OnRetry, PendingAction};
pub use elastic::{Churn, Effort, Elastic, Report, Work};
pub use eviction::{EvictedBy, Eviction, EvictionRules};
pub use filter::{Comparison, Filter, HOST, Operand, Operator, Pattern, Properties, RANK, Value};
pub use gang::{GangReason, GangTimeout, Member};
pub use hostlist::{Hostlist, Hosts};
pub use instance::{
    Backoff, Fault, Health, OnFailure, Policies, PolicyInstance, PolicySet, Queue, Recovery,
};
pub use job::{
    Alternative, Booking, DEFAULT_QUEUE, Ending, Job, JobAttributes, JobId, JobState, Outcome,
    Progress,
};
pub use ledger::{
    Account, Charge, Grouping, Holding, INSTANCE_TYPE, Part, Totals, USAGE_RETENTION, Usage,
};
pub use matching::Misfit;
pub use notes::{Note, NoteStore, Notes};
pub use policy::{
    Admission, Admit, Answer, Candidate, Cause, Depend, Edge, Failure, Hook, JobSummary,
    Observation, Observe, Order, Place, Policy, Preempt, Select, Verdict,
};
pub use quota::{Breach, Calendar, Gap, Load, Measure, Period, Quotas, Rule, RuleSet, Selector};
pub use reason::{Reason, Unreserved};
pub use request::{Request, SLOT, Term};
pub use role::types;
pub use scheduler::{Effect, Event, Refusal, Scheduler};
pub use share::{Decision, ElasticJob, Grant, Phase, Process, Room, Share};
pub use sizing::Sizing;
pub use spelling::is_name_character;
pub use state::{Outage, State};
pub use symbols::Symbol;
pub use tasks::{Frame, TaskGroup, TaskRules};
pub use time::{FOREVER, SECONDS_MAX, Seconds, TIME_MAX, Time, Window};
pub use tree::{Preemption, QueueRules, QueueTree, TreeError};
pub use units::{Span, UnitSet};
