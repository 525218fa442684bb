//! Between what Slurm's jobs ask for and slotwise's requests.

use std::collections::BTreeMap;

use slotwise_core::{Cluster, Count, Filter, HOST, MEMORY_MIB, NODE, Request, Term, Time};
use slotwise_formats::syntax::{SyntaxError, parse_hostlist, parse_indexes};

use super::gres::{CORE, cores_and_memory, gres};
use super::listing::JobRecord;
use crate::Owner;
use crate::external::snapshot::{add, on_nodes};
use crate::external::{ExternalJob, Part, UNLIMITED};

/// A request that Slurm cannot be held to.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "on Slurm, each node of a job gives the same; ask for the like of node=2/(core=4+memory_mib=1024)"
)]
pub struct UnevenRequest;

/// Why slotwise cannot place one of Slurm's jobs.
#[derive(Debug, thiserror::Error)]
pub(super) enum Unsupported {
    #[error("does not support {0}; submit the job without")]
    Feature(&'static str),
    #[error(transparent)]
    Syntax(#[from] SyntaxError),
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

/// The external jobs that a pending job in a gate stands for, or why slotwise cannot place it.
/// `room` is how many more tasks its array may have.
pub(super) fn external_jobs(
    job: &JobRecord,
    (queue, cpus_per_core): (&str, u32),
    room: usize,
    now: Time,
) -> Result<Vec<ExternalJob>, Unsupported> {
    // Holds, dependencies and `--begin` remain Slurm's business.
    if job.standing.priority == 0
        || !job.dependency.is_empty()
        || !(1..=now).contains(&job.eligible_time)
    {
        return Ok(Vec::new());
    }
    let limit = job.time_limit.map(|minutes| minutes.saturating_mul(60));
    let external_job = ExternalJob {
        key: job.key(None),
        name: job.name.clone(),
        owner: Owner { uid: job.user_id, gid: job.group_id },
        user: job.user_name.clone(),
        project: job.account.clone(),
        queue: queue.into(),
        priority: 0,
        labels: BTreeMap::new(),
        submitted: job.submit_time,
        request: request(job, cpus_per_core)?.to_string(),
        walltime: limit.filter(|limit| (1..UNLIMITED).contains(limit)).unwrap_or(UNLIMITED),
        part: Part::Alone,
    };
    if job.array_task_string.is_empty() {
        return Ok(vec![external_job]);
    }
    let tasks = job.array_task_string.split('%').next().unwrap_or_default();
    let tasks = parse_indexes(tasks)?.into_iter().take(room);
    Ok(tasks.map(|task| ExternalJob { key: job.key(Some(task)), ..external_job.clone() }).collect())
}

fn request(job: &JobRecord, cpus_per_core: u32) -> Result<Request, Unsupported> {
    let unsupported = [
        (job.het_job_id != 0, "heterogeneous jobs"),
        (job.contiguous, "--contiguous"),
        (!job.licenses.is_empty(), "--licenses"),
        (!job.resv_name.is_empty(), "--reservation"),
        (!job.tres_per_socket.is_empty(), "--gpus-per-socket"),
        (!job.cpus_per_tres.is_empty(), "--cpus-per-gpu"),
        (!job.memory_per_tres.is_empty(), "--mem-per-gpu"),
        (job.features.contains(['[', '(', '*']), "a --constraint with brackets or counts"),
        (
            job.features.contains('|') && job.features.contains(['&', ',']),
            "& beside | in a --constraint",
        ),
    ];
    if let Some((_, what)) = unsupported.iter().find(|(is_asked, _)| *is_asked) {
        return Err(Unsupported::Feature(what));
    }
    let nodes = job.node_count.max(1);
    let cpus = job.cpus.div_ceil(nodes).max(job.minimum_cpus_per_node).max(1);
    let cores = cpus.div_ceil(cpus_per_core);
    let by_cpu = job.memory_per_cpu.map(|each| each.saturating_mul(cores * cpus_per_core));
    let memory = job.memory_per_node.or(by_cpu);
    let (mut each, mut filters) = (cores_and_memory(cores, memory.unwrap_or(0)), Vec::new());

    let tasks = job.tasks.unwrap_or(1).div_ceil(nodes);
    let lists =
        [(&job.tres_per_node, 1_u32, 1_u32), (&job.tres_per_job, 1, nodes), (&job.tres_per_task, tasks, 1)];
    for (list, times, among) in lists {
        for it in gres(list) {
            add(
                &mut each,
                &[(it.name.into(), it.count.saturating_mul(times.into()).div_ceil(among.into()))].into(),
            );
            if let Some(kind) = it.kind {
                filters.push(Filter::Has(format!("{}:{kind}", it.name)));
            }
        }
    }
    let has = |feature: &str| Filter::Has(feature.into());
    let features = job.features.split(['&', ',']).filter(|it| !it.is_empty());
    filters.extend(features.map(|choices| Filter::any(choices.split('|').map(has))));
    let among = |list: &str| parse_hostlist(list).map(|list| Filter::In(HOST.into(), list));
    if !job.required_nodes.is_empty() {
        filters.push(among(&job.required_nodes)?);
    }
    if !job.excluded_nodes.is_empty() {
        filters.push(Filter::Not(Box::new(among(&job.excluded_nodes)?)));
    }

    // `--mem=0` asks for all of it.
    let wants_all = memory.unwrap_or(0) == 0 && job.names_memory();
    let mut parts = on_nodes(filters, nodes, &each).parts().to_vec();
    parts[0].is_exclusive =
        wants_all || job.shared.iter().any(|it| ["none", "user", "mcs", "topo"].contains(&&**it));
    Ok(Request::new(parts))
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

    #[test]
    fn what_sbatch_asks_for_is_spread_evenly_and_rounded_up() {
        let job = JobRecord {
            cpus: 13,
            node_count: 2,
            memory_per_cpu: Some(100),
            tres_per_job: "gres:gpu:a100:3".into(),
            features: "x|y".into(),
            excluded_nodes: "n[1-2]".into(),
            ..JobRecord::default()
        };
        assert_eq!(
            request(&job, 2).unwrap().to_string(),
            "{`gpu:a100` AND (x OR y) AND NOT host IN 'n[1-2]'}/node=2/(core=4+gpu=2+memory_mib=800)"
        );
    }
}
