//! Gangs: jobs whose tasks start only once there is room for all of them.
//!
//! The job type [`placeholder`](crate::types::PLACEHOLDER) has nothing to do with gangs.
//!
//! A placeholder is a [`Job`] that runs nothing. It waits, is planned, counts against limits, is
//! evicted and is charged like any other, so a gang needs no scheduler of its own. Where a gang
//! stands follows from its live jobs, so it needs no record of its own either.

mod advance;
mod gathering;
mod rivalry;
mod validate;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

pub(crate) use advance::Replacement;
pub(crate) use rivalry::Rivalry;

use crate::jobs::flaw::Flaw;
use crate::state::entry::Entry;
use crate::{
    Booking, Cluster, Job, JobId, JobState, QueueTree, Reason, SECONDS_MAX, Seconds, State, Time,
    UnitSet,
};

/// A job's part in a gang.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    /// The id of the job that brought the placeholders.
    pub gang: JobId,
    /// Whose placeholders it is one of, or may replace.
    pub group: Arc<str>,
    /// How many placeholders that group has.
    pub size: u32,
    /// The rank in the group of the first task that has these attributes.
    pub first_rank: u32,
    /// `None` for a real task. A placeholder is booked for this timeout and then for its walltime.
    pub placeholder: Option<GangTimeout>,
}

/// How long a gang's placeholders are held, from the start of the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GangTimeout {
    /// How long.
    pub after: Seconds,
    /// Whether a gang that is not complete by then fails. Otherwise its tasks go on as ordinary jobs.
    pub is_hard: bool,
}

/// What a gang means for one of its jobs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GangReason {
    /// A task waits for the placeholders.
    Gathering {
        /// How many are held.
        held: usize,
        /// How many there are.
        total: usize,
    },
    /// A placeholder waits until this other gang, which could need the same units, is complete.
    Behind(JobId),
    /// This task took the placeholder's units.
    Replaced(JobId),
    /// This task is larger than the placeholder.
    Outgrown(JobId),
    /// The placeholder was given up for this task, which could not use it.
    Displaced(JobId),
    /// The placeholder was evicted, or its node was lost.
    Taken,
    /// The gang was complete, but no task came for the placeholder in time.
    Unused,
    /// The gang was not complete in time.
    TimedOut,
    /// The gang could never be complete in its queue, for this cause.
    Rejected(Arc<str>),
}

impl GangReason {
    pub(crate) fn code(&self) -> &'static str {
        match self {
            Self::Gathering { .. } => "gathering",
            Self::Behind(_) => "behind-gang",
            Self::Replaced(_) => "replaced",
            Self::Outgrown(_) => "outgrown",
            Self::Displaced(_) => "displaced",
            Self::Taken => "taken",
            Self::Unused => "unused",
            Self::TimedOut => "gang-timed-out",
            Self::Rejected(_) => "gang-rejected",
        }
    }
}

/// Completes "job 7 ...".
impl fmt::Display for GangReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gathering { held, total } => {
                write!(f, "waits for its gang, which holds {held} of {total} placeholders")
            }
            Self::Behind(gang) => write!(f, "waits until the gang {gang} has all its placeholders"),
            Self::Replaced(task) => write!(f, "was replaced by job {task}"),
            Self::Outgrown(task) => write!(f, "was released, since job {task} asks for more"),
            Self::Displaced(task) => write!(f, "was given up for job {task}, which goes elsewhere"),
            Self::Taken => f.write_str("lost its units"),
            Self::Unused => f.write_str("was released, since no task came for it in time"),
            Self::TimedOut => f.write_str("is of a gang that was not complete in time"),
            Self::Rejected(cause) => write!(f, "is a gang that {cause}"),
        }
    }
}

/// Those of a gang's jobs that still have to do with placeholders.
#[derive(Clone, Debug, Default)]
pub(crate) struct Gang {
    /// Placeholders that wait. While there are any, the gang is not complete.
    wanted: BTreeSet<JobId>,
    /// Placeholders that hold units.
    held: BTreeSet<JobId>,
    /// Real tasks that wait.
    tasks: BTreeSet<JobId>,
    /// Those of them for which a placeholder was given up already.
    displaced: BTreeSet<JobId>,
    /// Those of them that replace a placeholder in the current cycle.
    replacing: BTreeSet<JobId>,
    /// Why the placeholders that wait are not planned in the current cycle.
    obstacle: Option<Reason>,
}

impl Gang {
    fn is_empty(&self) -> bool {
        self.wanted.is_empty() && self.held.is_empty() && self.tasks.is_empty()
    }
}

impl Job {
    /// Whether it only holds units for a task of its gang. A driver runs nothing for it, and reports
    /// it ended as soon as it is told to stop or to evict it.
    pub fn is_placeholder(&self) -> bool {
        self.gang_timeout().is_some()
    }

    /// The gang that it is a placeholder of.
    pub(crate) fn placeholder_of(&self) -> Option<JobId> {
        let member = self.attributes.member.as_ref()?;
        member.placeholder.map(|_| member.gang)
    }

    pub(crate) fn gang_timeout(&self) -> Option<GangTimeout> {
        self.attributes.member.as_ref()?.placeholder
    }

    /// How long the task may run that a placeholder is for.
    fn task_walltime(&self) -> Option<Seconds> {
        self.gang_timeout().and(self.alternatives.first()).map(|only| only.walltime)
    }

    /// For how long an alternative is booked.
    #[inline]
    pub(crate) fn walltime(&self, alternative: u32) -> Seconds {
        let timeout = self.gang_timeout().map_or(0, |timeout| timeout.after);
        self.alternatives[alternative as usize].walltime.saturating_add(timeout)
    }
}

/// Says what is wrong with a job of a gang, completing "job 7 ...".
pub(crate) fn check(job: &Job) -> Result<(), Flaw> {
    if job.attributes.member.is_none() || matches!(job.state, JobState::Ended(_)) {
        return Ok(());
    }
    if job.attributes.elastic.is_some() {
        return Err(Flaw::ElasticGang);
    }
    if job.attributes.start_at.is_some() || crate::jobs::role::Role::of(job).is_some() {
        return Err(Flaw::GangWithDateOrRole);
    }
    match job.gang_timeout() {
        Some(timeout) if timeout.after == 0 => Err(Flaw::NoGangTimeout),
        Some(_) if job.alternatives.len() != 1 => Err(Flaw::GangAlternatives),
        Some(_) if job.walltime(0) > SECONDS_MAX => Err(Flaw::GangTooLong),
        _ => Ok(()),
    }
}

impl QueueTree {
    /// Why a gang could never be complete in this queue. It has so many placeholders of each size.
    pub(crate) fn gang_obstacle(
        &self,
        queue: &str,
        cluster: &Cluster,
        placeholders: &[(&UnitSet, u64)],
    ) -> Option<Reason> {
        let total = |level: &str| {
            let count = |units| cluster.amounts(units).get(level).copied().unwrap_or(0);
            let each =
                placeholders.iter().map(|&(units, members)| members.saturating_mul(count(units)));
            each.fold(0, u64::saturating_add)
        };
        let cause = match self.excess(queue, total) {
            Some(breach) => format!("exceeds {breach}"),
            // Its gangs would take turns, placeholder by placeholder, and none be complete.
            None if self.is_fair(queue) => {
                format!("needs a queue that sorts `fifo`, unlike `{queue}`")
            }
            None => return None,
        };
        Some(Reason::Gang(GangReason::Rejected(cause.into())))
    }
}

impl State {
    /// What a job shares with the other tasks of its submission and of its gang.
    pub fn application(&self, job: JobId) -> JobId {
        let of =
            |job: &Job| job.attributes.member.as_ref().map_or(job.whole(), |member| member.gang);
        self.job(job).map_or(job, of)
    }

    /// How many of a gang's placeholders hold units, and how many wait.
    pub fn placeholders(&self, gang: JobId) -> (usize, usize) {
        self.gangs.get(&gang).map_or((0, 0), |gang| (gang.held.len(), gang.wanted.len()))
    }

    /// When a gang's placeholders are released, if any is held.
    pub fn gang_deadline(&self, gang: JobId) -> Option<Time> {
        let job = self.job(*self.gangs.get(&gang)?.held.first()?)?;
        Some(job.state.booking()?.end() - Time::from(job.task_walltime()?))
    }

    /// Why a task or a placeholder is not for policies to plan.
    #[inline]
    pub(crate) fn gathering(&self, entry: &Entry) -> Option<Reason> {
        if !entry.is_member {
            return None;
        }
        let member = entry.job.attributes.member.as_ref()?;
        let Gang { wanted, held, replacing, obstacle, .. } = self.gangs.get(&member.gang)?;
        if member.placeholder.is_some() {
            return obstacle.clone();
        }
        let (held, total) = (held.len(), held.len() + wanted.len());
        (held < total || replacing.contains(&entry.job.id))
            .then_some(Reason::Gang(GangReason::Gathering { held, total }))
    }

    /// A placeholder that starts after the first is booked for less, so that each tells the deadline.
    pub(crate) fn as_started(&self, job: JobId, booking: Booking) -> Booking {
        let job = &self.entries[&job].job;
        let end = || {
            let deadline = self.gang_deadline(job.attributes.member.as_ref()?.gang)?;
            Some(deadline + Time::from(job.task_walltime()?))
        };
        let left = |end: Time| (end - booking.start).clamp(1, booking.walltime.into()) as Seconds;
        Booking { walltime: end().map_or(booking.walltime, left), ..booking }
    }
}

/// Lists a job with its gang, if it has one, or takes it off.
#[inline]
pub(crate) fn index(gangs: &mut BTreeMap<JobId, Gang>, entry: &Entry, is_listed: bool) {
    if entry.is_member && entry.job.state.outcome().is_none() {
        index_member(gangs, &entry.job, is_listed);
    }
}

fn index_member(gangs: &mut BTreeMap<JobId, Gang>, job: &Job, is_listed: bool) {
    let Some(member) = &job.attributes.member else { return };
    let gang = gangs.entry(member.gang).or_default();
    let list = match (&job.state, job.is_placeholder()) {
        (JobState::Waiting | JobState::Held, true) => Some(&mut gang.wanted),
        (JobState::Waiting | JobState::Held, false) => Some(&mut gang.tasks),
        (JobState::Running(_), true) => Some(&mut gang.held),
        _ => None,
    };
    if let Some(list) = list {
        let was_changed = if is_listed { list.insert(job.id) } else { list.remove(&job.id) };
        debug_assert!(was_changed, "job {} is listed once with its gang", job.id);
    }
    gang.displaced.remove(&job.id);
    if gang.is_empty() {
        gangs.remove(&member.gang);
    }
}
