//! The scheduling state machine of slotwise.
//!
//! A [`Scheduler`] takes [`Event`]s, runs [cycles](Scheduler::cycle) and gives back [`Effect`]s.
//! It knows no clock, file, socket or sandbox, so the same code plans one moment, replays a log
//! and runs a cluster. Policies propose through the traits [`Order`], [`Place`], [`Select`] and
//! [`Depend`]; this crate checks and commits.

mod accounts;
mod board;
mod cluster;
mod collections;
mod cycle;
mod dependencies;
mod dice;
mod elastic;
mod filter;
mod gang;
mod jobs;
mod ledger;
mod line;
mod matching;
mod policy;
mod quota;
mod requests;
mod resources;
mod scheduler;
mod slots;
mod state;
#[cfg(test)]
mod tests;
mod time;
mod tree;
mod zone;

pub use accounts::{Account, AccountTree, Membership};
pub use board::{Board, Offer};
pub use cluster::{
    Cluster, ClusterError, Group, NODE, NodeFacts, NodeId, Reach, Scale, Shape, UNITS_MAX,
};
pub use cycle::reason::{Reason, Unreserved};
pub use cycle::{Blockage, Cycle, ElasticStatus, Placement, Ranking, Scope, Unplanned};
pub use dependencies::dependency::{
    AFTER_FAILURE, AFTER_SUCCESS, Dependency, OnRetry, PendingAction,
};
pub use dice::split_mix;
pub use elastic::{Churn, Effort, Elastic, Report, Work};
pub use filter::{Comparison, Filter, HOST, Operand, Operator, Pattern, Properties, RANK, Value};
pub use gang::{GangReason, GangTimeout, Member};
pub use jobs::job::{
    Alternative, Booking, DEFAULT_QUEUE, Ending, Job, JobAttributes, JobId, JobState, Outcome,
    Progress,
};
pub use jobs::role::types;
pub use jobs::tasks::{Frame, TaskGroup, TaskRules};
pub use ledger::{
    Charge, Grouping, Holding, INSTANCE_TYPE, Levels, Part, Payer, Quantity, Sum, SumQuery, Totals,
    USAGE_RETENTION, Usage, Weights,
};
pub use matching::Misfit;
pub use policy::active::{OnFailure, Policies, PolicySet, Queue};
pub use policy::fault::{Fault, Offender, Recovery, offence};
pub use policy::health::{Backoff, Health};
pub use policy::instance::PolicyInstance;
pub use policy::interrupt::Interrupt;
pub use policy::notes::{Note, NoteStore, Notes};
pub use policy::select::{Candidate, Candidates, Preference, Select};
pub use policy::share::{Decision, ElasticJob, Grant, Phase, Process, Room, Share};
pub use policy::shortcuts::{Scoring, Shortcuts};
pub use policy::watchdog::Watchdog;
pub use policy::{
    Admission, Admit, Answer, Cause, Defer, Deferral, Depend, Edge, Failure, Hook, JobSummary,
    Observation, Observe, Order, Place, Policy, Preempt, Purpose, Verdict,
};
pub use quota::{Breach, Calendar, Gap, Load, Measure, Period, Quotas, Rule, RuleSet, Selector};
pub use requests::count::{Choices, Count, Series, Stride};
pub use requests::request::{Request, SLOT, Term};
pub use requests::spelling::is_name_character;
pub use resources::hostlist::{Hostlist, Hosts};
pub use resources::levels::{
    MEMORY_GIB, MEMORY_LEVELS, MEMORY_MIB, MIB_IN_GIB, STORAGE_GIB, STORAGE_MIB,
};
pub use resources::units::{Span, UnitSet};
pub use scheduler::eviction::{EvictedBy, Eviction, EvictionRules};
pub use scheduler::sizing::Sizing;
pub use scheduler::walltime::WalltimeError;
pub use scheduler::{Effect, Event, Refusal, Scheduler};
pub use state::facts::{Fact, FactError, FactId, Facts};
pub use state::hindrances::Hindrance;
pub use state::retry_pauses::RetryPause;
pub use state::symbols::Symbol;
pub use state::validate::{Broken, Invariant};
pub use state::{Outage, State};
pub use time::{FOREVER, SECONDS_MAX, Seconds, TIME_MAX, Time, Window};
pub use tree::{Preemption, QueueRules, QueueTree, TreeError};
pub use zone::{LocalTime, Zone};
