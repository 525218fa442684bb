//! Between what Slurm's jobs ask for and slotwise's requests.

use std::collections::BTreeMap;

use slotwise_core::{Cluster, Count, Filter, MEMORY_MIB, NODE, Request, Seconds, Term, Time};
use slotwise_formats::job::AlternativeEntry;
use slotwise_formats::syntax::{Length, parse_indexes};

use super::gres::CORE;
use super::listing::JobRecord;
use super::obstacle::{Bar, Obstacle};
use super::partition::Partition;
use super::rules::Rules;
use super::ways::{Way, Wishes, ways};
use crate::Owner;
use crate::external::{ExternalJob, Part};

/// A request that Slurm cannot be held to.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "on Slurm, each node of a job gives the same; ask for the like of node=2/(core=4+memory_mib=1024)"
)]
pub struct UnevenRequest;

/// What one of Slurm's jobs needs.
#[derive(Debug)]
pub(super) struct Need {
    /// Of the first way.
    pub(super) request: Request,
    /// The longest of any way. The planner takes the alternative that ends first, and a job is no
    /// shorter in a partition whose default limit is.
    pub(super) walltime: Seconds,
    /// All the ways in which it can run.
    pub(super) ways: Vec<Way>,
}

impl Need {
    /// The ways after the first.
    pub(super) fn alternatives(&self) -> Vec<AlternativeEntry> {
        let entry = |way: &Way| AlternativeEntry {
            request: way.request.to_string(),
            walltime: Length(self.walltime),
        };
        self.ways.iter().skip(1).map(entry).collect()
    }
}

/// The request in the one form that Slurm can be held to: nodes that each give the same.
///
/// One that names no memory gets its cores' share, since Slurm might give it all of a node's.
pub fn fit_request(request: &Request, cluster: &Cluster) -> Result<Request, UnevenRequest> {
    let mut parts = request.parts().to_vec();
    let mut nodes = match &*parts {
        [only] if only.level == NODE => parts.remove(0),
        _ => {
            let filters: Vec<_> = parts.iter_mut().filter_map(|part| part.filter.take()).collect();
            let filter = (!filters.is_empty()).then(|| Filter::all(filters));
            Term { filter, inside: parts, ..Term::whole(NODE, 1) }
        }
    };
    let is_leaf = |term: &Term| {
        term.level != NODE && term.inside.is_empty() && matches!(term.count, Count::Exactly(_))
    };
    if !nodes.inside.iter().all(is_leaf) {
        return Err(UnevenRequest);
    }
    if !nodes.inside.is_empty() && !nodes.is_exclusive {
        let cores = request.count_of(CORE);
        if cores.is_none() {
            nodes.inside.push(Term::whole(CORE, 1));
        }
        let shares = cluster.nodes().map(|node| {
            let counts = cluster.amounts(&cluster.node_units(node).into());
            counts.get(MEMORY_MIB).unwrap_or(&0) / counts.get(CORE).unwrap_or(&1)
        });
        let share = shares.min().unwrap_or(0).saturating_mul(cores.unwrap_or(1));
        if request.count_of(MEMORY_MIB).is_none() && share > 0 {
            nodes.inside.push(Term { count: Count::Exactly(share), ..Term::whole(MEMORY_MIB, 1) });
        }
    }
    Ok(Request::new(vec![nodes]))
}

/// Whether no hold, dependency or `--begin` keeps a job back. Those remain Slurm's business.
pub(super) fn is_eligible(job: &JobRecord, now: Time) -> bool {
    job.standing.priority > 0 && job.dependency.is_empty() && (1..=now).contains(&job.eligible_time)
}

/// What a pending job needs in those of `partitions` that would run it.
pub(super) fn need(
    job: &JobRecord,
    partitions: &[&str],
    rules: &Rules<'_>,
) -> Result<Need, Obstacle> {
    // A reservation's nodes are out of every plan.
    if !job.resv_name.is_empty() {
        return Err(Obstacle::Reservation(job.resv_name.clone()));
    }
    let unsupported = [
        (job.het_job_id != 0, "heterogeneous jobs"),
        (job.contiguous, "--contiguous"),
        (!job.licenses.is_empty(), "--licenses"),
        (!job.tres_per_socket.is_empty(), "--gpus-per-socket"),
        (job.features.contains(['[', '(', '*']), "a --constraint with brackets or counts"),
        (
            job.features.contains('|') && job.features.contains(['&', ',']),
            "& beside | in a --constraint",
        ),
    ];
    if let Some((_, what)) = unsupported.iter().find(|(is_asked, _)| *is_asked) {
        return Err(Obstacle::Unsupported(what));
    }
    let (wishes, mut all, mut bars) = (Wishes::of(job, rules)?, Vec::new(), Vec::new());
    for &name in partitions {
        match ways((job, &wishes), name, rules) {
            Ok(ways) => all.extend(ways),
            Err(bar) => bars.push((name.to_owned(), bar)),
        }
    }
    let first = all.first().ok_or(Obstacle::Barred(bars))?;
    let walltime = all.iter().map(|way| way.walltime).fold(first.walltime, Seconds::max);
    Ok(Need { request: first.request.clone(), walltime, ways: all })
}

/// Those of `partitions` that would take a job which Slurm is to place itself.
pub(super) fn open_to<'a>(
    job: &JobRecord,
    partitions: &[&'a str],
    rules: &Rules<'_>,
) -> Result<Vec<&'a str>, Obstacle> {
    let (mut open, mut bars) = (Vec::new(), Vec::new());
    for &name in partitions {
        let admit = |(it, _): (&Partition<'_>, _)| match it.closure() {
            Some(state) => Err(Bar::State(state.into())),
            None => it.admit(job, rules.lookups),
        };
        match rules.partition(name).and_then(admit) {
            Ok(()) => open.push(name),
            Err(bar) => bars.push((name.to_owned(), bar)),
        }
    }
    if open.is_empty() { Err(Obstacle::Barred(bars)) } else { Ok(open) }
}

/// A job, or the whole of an array, with one way to run.
pub(super) fn terms_of(
    job: &JobRecord,
    queue: &str,
    request: String,
    walltime: u32,
) -> ExternalJob {
    ExternalJob {
        key: job.key(None),
        name: job.name.clone(),
        owner: Owner { uid: job.user_id, gid: job.group_id },
        user: job.user_name.clone(),
        project: job.account.clone(),
        queue: queue.into(),
        priority: 0,
        labels: BTreeMap::new(),
        types: BTreeMap::new(),
        submitted: job.submit_time,
        request,
        walltime,
        or: Vec::new(),
        part: Part::Alone,
    }
}

/// The external jobs that a pending job stands for. `room` is how many more tasks its array may have.
pub(super) fn external_jobs(
    job: &JobRecord,
    need: &Need,
    queue: &str,
    room: usize,
) -> Result<Vec<ExternalJob>, Obstacle> {
    let terms = terms_of(job, queue, need.request.to_string(), need.walltime);
    let external_job = ExternalJob { or: need.alternatives(), ..terms };
    if job.array_task_string.is_empty() {
        return Ok(Vec::from_iter((room > 0).then_some(external_job)));
    }
    let tasks = job.array_task_string.split('%').next().unwrap_or_default();
    let tasks = parse_indexes(tasks)?.into_iter().take(room);
    Ok(tasks.map(|task| ExternalJob { key: job.key(Some(task)), ..external_job.clone() }).collect())
}

#[cfg(test)]
mod tests {
    use slotwise_formats::cluster::{self, GroupEntry};
    use slotwise_formats::syntax::parse_request;

    use super::*;

    #[test]
    fn a_request_is_given_nodes_a_core_and_its_share_of_memory() {
        let shape = "node=2/(core=8+gpu=1+memory_mib=4000)";
        let cluster = cluster::build(&[GroupEntry::of_shape(shape.into())]).unwrap();
        let fit =
            |text| fit_request(&parse_request(text).unwrap(), &cluster).map(|it| it.to_string());
        for (asked, fitted) in [
            ("{fast}/core=2", "{fast}/node=1/(core=2+memory_mib=1000)"),
            ("node=2/gpu=1", "node=2/(gpu=1+core=1+memory_mib=500)"),
            ("core=1+memory_mib=7", "node=1/(core=1+memory_mib=7)"),
            ("node=2", "node=2"),
        ] {
            assert_eq!(fit(asked).as_deref(), Ok(fitted));
        }
        assert!(fit("node=1+node=1/core=1").is_err() && fit("core=1..4").is_err());
    }
}
