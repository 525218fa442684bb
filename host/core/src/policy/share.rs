//! The `share` hook: what its policy is told about elastic jobs, and what it answers.

use std::sync::Arc;

use crate::policy::check_length;
use crate::{Answer, Cause, Failure, JobId, JobSummary, NodeId, Policy, State, Time, UnitSet};

/// Where a process that has a node stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// It starts on its node once others have left.
    Pending,
    /// It runs.
    Assigned,
    /// It has been told to go, and still holds its units.
    Removing,
}

/// A process that has a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process {
    /// The job that it is.
    pub id: JobId,
    /// Its node.
    pub node: NodeId,
    /// Where it stands.
    pub phase: Phase,
}

/// What the `share` policy is told about an elastic job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ElasticJob {
    /// Its units are those of one process.
    pub job: JobSummary,
    /// The largest grant that it can take.
    pub most: u32,
    /// The nodes whose open units could serve a process, lowest first.
    pub nodes: Arc<[NodeId]>,
    /// Those that have a node.
    pub processes: Vec<Process>,
}

/// A place for one more process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Room {
    /// The node.
    pub node: NodeId,
    /// The elastic jobs whose processes may be evicted from it. The first list gives first.
    pub donors: Vec<Vec<JobId>>,
}

/// How many processes an elastic job should have, and where new ones go.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Grant {
    /// Those that are pending or assigned.
    pub processes: u32,
    /// Tried in order until the job has that many.
    pub rooms: Vec<Room>,
    /// When the policy wants to be asked again.
    pub until: Option<Time>,
}

/// What the `share` policy says of an elastic job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    /// It grows or shrinks to this.
    Grant(Grant),
    /// It stays as it is, for this reason.
    Defer(Arc<str>),
    /// It is cancelled, for this reason.
    Refuse(Arc<str>),
}

/// Divides among the elastic jobs what the other jobs leave.
pub trait Share: Policy {
    /// One decision for each job. `open` are the units that are free, or that processes hold.
    fn apportion(
        &mut self,
        state: &Arc<State>,
        jobs: &[ElasticJob],
        open: &UnitSet,
    ) -> Answer<Vec<Decision>>;
}

/// Fails unless each job has a decision that the host could try to carry out.
pub(crate) fn check_decisions(decisions: &[Decision], jobs: &[ElasticJob]) -> Result<(), Failure> {
    check_length(decisions.len(), "decisions", jobs.len(), "elastic jobs")?;
    let ids: foldhash::HashSet<JobId> = jobs.iter().map(|elastic| elastic.job.id).collect();
    let flaw = |Grant { processes, rooms, .. }: &Grant, elastic: &ElasticJob| {
        let (id, most) = (elastic.job.id, elastic.most);
        let mut donors = rooms.iter().flat_map(|room| room.donors.iter().flatten());
        let is_unfit = |room: &&Room| elastic.nodes.binary_search(&room.node).is_err();
        if *processes > most {
            Some(format!("granted {processes} processes to job {id}, which can take {most}"))
        } else if rooms.len() > most as usize + elastic.nodes.len() {
            Some(format!("named {} rooms for the {most} processes of job {id}", rooms.len()))
        } else if let Some(Room { node, .. }) = rooms.iter().find(is_unfit) {
            Some(format!("put job {id} on node {}, which is not one of its nodes", node.0))
        } else {
            let stranger = donors.find(|&&donor| donor == id || !ids.contains(&donor))?;
            Some(format!(
                "named job {stranger} as a donor to job {id}; a donor is another elastic job"
            ))
        }
    };
    let first = decisions.iter().zip(jobs).find_map(|(decision, elastic)| match decision {
        Decision::Grant(grant) => flaw(grant, elastic),
        Decision::Defer(_) | Decision::Refuse(_) => None,
    });
    first.map_or(Ok(()), |message| Err(Failure::new(Cause::BadAnswer, message)))
}
