//! An elastic job in the course of a cycle, and what its policy is told of it.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;

use crate::cycle::evictor::Evictor;
use crate::cycle::groups::Pauses;
use crate::cycle::victims::Holder;
use crate::elastic::Record;
use crate::state::entry::Entry;
use crate::{
    Board, Decision, ElasticJob, Grant, JobId, JobState, JobSummary, NodeId, Phase, Process,
    Reason, State, UnitSet,
};

pub(super) struct Member<'a> {
    pub(super) job: JobId,
    /// One of its processes, which all ask for the same.
    pub(super) entry: &'a Entry,
    pub(super) assigned: Vec<Holder<'a>>,
    pub(super) removing: Vec<Holder<'a>>,
    pub(super) pending: Vec<&'a Entry>,
    /// The waiting processes that could start, lowest first.
    pub(super) spare: VecDeque<&'a Entry>,
    pub(super) grant: u32,
    pub(super) reason: Option<Reason>,
    /// How many more processes it may lose to other elastic jobs.
    pub(super) losses_left: u32,
    is_finished: bool,
}

/// A job with its units, if it runs.
pub(super) fn holder(entry: &Entry) -> Option<Holder<'_>> {
    let JobState::Running(booking) = &entry.job.state else { return None };
    Some(Holder { entry, units: &booking.units })
}

impl<'a> Member<'a> {
    /// In order of submission.
    pub(super) fn all(evictor: &mut Evictor<'a>, pauses: &Pauses, board: &Board) -> Vec<Self> {
        let records = evictor.state.elastic.records().iter();
        let mut members: Vec<_> = records
            .filter_map(|(&job, record)| Self::of(job, record, evictor, pauses, board))
            .collect();
        members.sort_by_key(|member| (member.entry.job.submitted, member.job));
        members
    }

    fn of(
        job: JobId,
        record: &Record,
        evictor: &mut Evictor<'a>,
        pauses: &Pauses,
        board: &Board,
    ) -> Option<Self> {
        let state = evictor.state;
        let mut member = Self {
            job,
            entry: &state.entries[record.processes.first()?],
            assigned: Vec::new(),
            removing: Vec::new(),
            pending: Vec::new(),
            spare: VecDeque::new(),
            grant: 0,
            reason: None,
            losses_left: 0,
            is_finished: false,
        };
        let mut hindrance = None;
        for entry in record.processes.iter().map(|id| &state.entries[id]) {
            let awaited = || state.dependencies.pending(entry).map(|link| link.reason());
            match holder(entry) {
                Some(holder) if evictor.is_leaving(entry) => member.removing.push(holder),
                Some(holder) => member.assigned.push(holder),
                None if board.is_booked(entry.job.id) => member.pending.push(entry),
                None => match (pauses.obstacle(state, entry), awaited()) {
                    (Some(obstacle), _) => hindrance = hindrance.or(Some(obstacle)),
                    (None, Some(reason)) => {
                        evictor.draft.leave_out(entry.job.id, || reason.clone());
                        hindrance = hindrance.or(Some(reason));
                    }
                    (None, None) => member.spare.push_back(entry),
                },
            }
        }
        let peak = record.churn.peak.max((member.assigned.len() + member.removing.len()) as u32);
        let allowed = evictor.rules(member.entry).per_job.saturating_mul(peak);
        member.losses_left = allowed.saturating_sub(record.churn.evictions);
        member.grant = member.current();
        member.is_finished = record.work.left == Some(0);
        member.reason = hindrance.filter(|_| member.spare.is_empty() && member.current() == 0);
        Some(member)
    }

    pub(super) fn current(&self) -> u32 {
        (self.assigned.len() + self.pending.len()) as u32
    }

    /// A job with no work left starts nothing more.
    fn most(&self) -> u32 {
        self.assigned.len() as u32
            + if self.is_finished { 0 } else { (self.pending.len() + self.spare.len()) as u32 }
    }

    /// Whether it has units, or could use some.
    pub(super) fn is_in_play(&self) -> bool {
        self.most() + self.current() > 0 || !self.removing.is_empty()
    }

    /// The grant that a decision comes to.
    pub(super) fn take(&mut self, decision: Decision, evictor: &mut Evictor<'_>) -> Grant {
        let keep = |processes| Grant { processes, ..Grant::default() };
        let (grant, reason) = match decision {
            Decision::Grant(grant) => (grant, self.reason.take()),
            Decision::Defer(why) => (keep(self.current()), Some(Reason::Ungranted(why))),
            Decision::Refuse(why) => (keep(0), Some(Reason::Refused(why))),
        };
        if let Some(until) = grant.until {
            evictor.wake_at(until);
        }
        self.grant = grant.processes.min(self.most());
        self.reason = reason;
        grant
    }

    /// Each process that has units, with those.
    fn placed<'b>(&'b self, board: &'b Board) -> impl Iterator<Item = (JobId, &'b UnitSet, Phase)> {
        let running = [(&self.assigned, Phase::Assigned), (&self.removing, Phase::Removing)];
        let running = running.into_iter().flat_map(|(holders, phase)| {
            holders.iter().map(move |holder| (holder.entry.job.id, holder.units, phase))
        });
        let pending = self.pending.iter();
        running
            .chain(pending.filter_map(|it| Some((it.job.id, board.planned(it)?.0, Phase::Pending))))
    }
}

/// The jobs as the policy sees them, and the open units.
pub(super) fn policy_input(
    state: &State,
    members: &[Member<'_>],
    board: &mut Board,
) -> (Vec<ElasticJob>, UnitSet) {
    let cluster = &state.cluster;
    let free = board.free_for_good(&cluster.units().into(), state.now);
    // What is taken for a job that is no process is no longer theirs to share.
    let is_theirs = |process: JobId| {
        let needy = state.eviction(process).and_then(|eviction| eviction.by.job());
        needy.and_then(|job| state.entries.get(&job)).is_none_or(|it| it.elastic.is_some())
    };
    let placed = |member| Member::placed(member, board).filter(|&(id, ..)| is_theirs(id));
    let held = members.iter().flat_map(placed).map(|(_, units, _)| units);
    let open: UnitSet = held.chain([&free]).flat_map(UnitSet::spans).copied().collect();

    let (mut fitting, mut jobs) = (HashMap::<_, Arc<[NodeId]>>::default(), Vec::new());
    for member in members {
        let nodes = member.entry.demands.iter().flatten().next().map(|demand| {
            let serves = |&node: &NodeId| {
                let units: UnitSet = open.within(cluster.node_units(node)).collect();
                !units.is_empty() && demand.served_from(cluster, &units).is_some()
            };
            let find = || cluster.nodes().filter(serves).collect();
            Arc::clone(fitting.entry(demand.id).or_insert_with(find))
        });
        let process = |(id, units, phase)| {
            Some(Process { id, node: *cluster.nodes_of(units).first()?, phase })
        };
        jobs.push(ElasticJob {
            job: JobSummary { id: member.job, ..state.summary_of(member.entry) },
            most: member.most(),
            nodes: nodes.unwrap_or_default(),
            processes: placed(member).filter_map(process).collect(),
        });
    }
    (jobs, open)
}
