//! A cycle's result as JSON.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use slotwise_core::{Cluster, Cycle, Eviction, Fault, Reason, Time};

use crate::elastic::ElasticStatusEntry;
use crate::syntax::Units;
use crate::text::excerpt;

/// What `slotwise plan --json` prints.
#[derive(Debug, Serialize)]
pub struct Plan<'a> {
    /// The waiting jobs that were booked, by start and then by id.
    pub placements: Vec<PlacementEntry<'a>>,
    /// The others, by id.
    pub unplanned: Vec<UnplannedEntry<'a>>,
    /// The running jobs that must make room, by id.
    pub evictions: Vec<EvictionEntry>,
    /// The elastic jobs, in order of submission. Their spare processes are not listed anywhere.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub elastic: Vec<ElasticStatusEntry>,
    /// The policy calls that failed.
    pub faults: Vec<FaultEntry>,
    /// From parsed input and compiled policies to the finished plan.
    pub cycle_seconds: f64,
}

/// An entry of `placements`.
#[derive(Debug, Serialize)]
#[expect(missing_docs, reason = "the manual is the reference")]
pub struct PlacementEntry<'a> {
    pub job: u64,
    pub start: Time,
    pub end: Time,
    pub units: Units,
    pub alternative: u32,
    pub counts: BTreeMap<&'a str, u64>,
    pub nodes: Vec<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delay: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remarks: Vec<&'a str>,
}

/// An entry of `unplanned`.
#[derive(Debug, Serialize)]
#[expect(missing_docs, reason = "the manual is the reference")]
pub struct UnplannedEntry<'a> {
    pub job: u64,
    pub reason: String,
    pub code: &'static str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remarks: Vec<&'a str>,
}

/// An entry of `evictions`.
#[derive(Debug, Serialize)]
#[expect(missing_docs, reason = "the manual is the reference")]
pub struct EvictionEntry {
    pub job: u64,
    pub by: Option<u64>,
    #[serde(skip)]
    pub cause: String,
    pub until: Time,
}

/// An entry of `faults`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[expect(missing_docs, reason = "the manual is the reference")]
pub struct FaultEntry {
    pub queues: Vec<String>,
    pub hook: String,
    pub policy: String,
    pub cause: String,
    pub message: String,
    pub instead: String,
    pub backtrace: Vec<String>,
    /// The jobs that break the policy, if it goes on deciding for the others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub jobs: Vec<u64>,
    /// Those jobs, or their dependencies, in words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub about: Option<String>,
}

fn offenders_in_words(Fault { offenders, barred_user, .. }: &Fault) -> Option<String> {
    const NAMED: usize = 3;
    let named =
        Vec::from_iter(offenders.iter().take(NAMED).map(|it| excerpt(&it.to_string(), 200)));
    let mut words = Some(named.join(", ")).filter(|words| !words.is_empty())?;
    if offenders.len() > NAMED {
        words += &format!(" and {} more", offenders.len() - NAMED);
    }
    if let Some(user) = barred_user {
        words += &format!(", and for a while every job of {user}");
    }
    Some(words)
}

impl From<&Fault> for FaultEntry {
    fn from(fault: &Fault) -> Self {
        Self {
            queues: fault.queues.iter().map(|queue| queue.to_string()).collect(),
            hook: fault.hook.name().into(),
            policy: fault.policy.to_string(),
            cause: fault.failure.cause.name().into(),
            message: fault.failure.message.clone(),
            instead: fault.recovery.to_string(),
            backtrace: fault.failure.backtrace.clone(),
            jobs: fault.offenders.iter().map(|offender| offender.job.0).collect(),
            about: offenders_in_words(fault),
        }
    }
}

impl<'a> Plan<'a> {
    /// Describes a cycle that took `cycle_seconds`.
    pub fn new(cycle: &'a Cycle, cluster: &'a Cluster, cycle_seconds: f64) -> Self {
        let mut remarks = BTreeMap::<_, Vec<&str>>::new();
        for (job, remark) in &cycle.notes.remarks {
            remarks.entry(*job).or_default().push(remark);
        }
        let mut remarks_on = |job| remarks.remove(&job).unwrap_or_default();
        let elastic = cycle.standings.iter().map(|status| ElasticStatusEntry {
            remarks: remarks_on(status.job).into_iter().map(String::from).collect(),
            ..status.into()
        });
        let elastic = elastic.collect();
        let delays: BTreeMap<_, _> =
            cycle.delays.iter().map(|delay| (delay.job, &delay.reason)).collect();
        let placements = cycle.placements.iter().map(|placement| {
            let booking = &placement.booking;
            PlacementEntry {
                job: placement.job.0,
                start: booking.start,
                end: booking.end(),
                units: Units(booking.units.clone()),
                alternative: booking.alternative,
                counts: cluster.amounts(&booking.units),
                nodes: cluster
                    .nodes_of(&booking.units)
                    .into_iter()
                    .map(|node| cluster.node_name(node))
                    .collect(),
                delay: delays.get(&placement.job).map(ToString::to_string),
                remarks: remarks_on(placement.job),
            }
        });
        let mut placements: Vec<_> = placements.collect();
        placements.sort_by_key(|entry| (entry.start, entry.job));
        let unplanned = cycle.unplanned.iter().filter(|it| !matches!(it.reason, Reason::Spare(_)));
        let unplanned = unplanned.map(|unplanned| UnplannedEntry {
            job: unplanned.job.0,
            reason: unplanned.reason.to_string(),
            code: unplanned.reason.code(),
            remarks: remarks_on(unplanned.job),
        });
        let mut unplanned: Vec<_> = unplanned.collect();
        unplanned.sort_by_key(|entry| entry.job);
        let evictions = cycle.evictions.iter().map(|(job, &Eviction { by, until })| {
            EvictionEntry { job: job.0, by: by.job().map(|by| by.0), cause: by.to_string(), until }
        });
        Self {
            placements,
            unplanned,
            evictions: evictions.collect(),
            elastic,
            faults: cycle.faults.iter().map(FaultEntry::from).collect(),
            cycle_seconds,
        }
    }
}

impl FaultEntry {
    /// The backtrace, to follow the fault: each frame comes after a line break.
    pub fn frames_in_lines(&self) -> String {
        self.backtrace.iter().flat_map(|frame| ["\n    in ", frame]).collect()
    }

    /// As in "queue gpu", or "queues a, b, c and 7 more".
    pub fn queues_in_words(&self) -> String {
        match self.queues.split_at_checked(3) {
            Some((named, more @ [_, ..])) => {
                format!("queues {} and {} more", named.join(", "), more.len())
            }
            _ if self.queues.len() == 1 => format!("queue {}", self.queues[0]),
            _ => format!("queues {}", self.queues.join(", ")),
        }
    }
}

impl std::fmt::Display for FaultEntry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { hook, policy, message, instead, about, .. } = self;
        if let Some(about) = about {
            write!(f, "for {about}, ")?;
        }
        write!(f, "the {hook} policy `{policy}` {message}; {instead}")
    }
}

/// Completes "job 7 ...".
impl std::fmt::Display for EvictionEntry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "is evicted at {} {}", self.until, self.cause)
    }
}
