//! Nodes, queues, and the cluster as a scenario.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use slotwise_core::{JobId, NodeId, TIME_MAX, UnitSet, Window};
use slotwise_formats::scenario::SlurmEntry;
use slotwise_formats::syntax::Instant;
use slotwise_formats::text::excerpt;

use super::access::Admin;
use super::outages::{NodeStates, REMOVED, lasting};
use super::{App, Body, Given, blocking};
use crate::message::{Message, Snapshot};
use crate::problem::{Problem, Result};
use crate::reply::ask;
use crate::shared::NodeStatus;
use crate::store::{self, Store};
use crate::wire::{Drain, NodeView};

/// Lists the nodes.
#[utoipa::path(get, path = "/v1/nodes", operation_id = "list_nodes",
    responses((status = 200, description = "The nodes", body = Vec<NodeView>)))]
pub(super) async fn nodes(State(shared): App) -> Result<Response> {
    let (states, now) = (NodeStates::of(&shared), shared.now());
    let nodes = move |store: &Store| {
        let (cluster, mut drains) = (&states.active.cluster, states.drains(store)?);
        let configured = states.configured();
        let (mut jobs, mut spans) = (BTreeMap::<NodeId, Vec<u64>>::new(), Vec::new());
        for running in store.running()? {
            let units = running.units.intersection(&cluster.units().into());
            for node in cluster.nodes_of(&units) {
                jobs.entry(node).or_default().push(running.job.0);
            }
            spans.extend_from_slice(units.spans());
        }
        let references = store.references(jobs.values().flatten().copied())?;
        let held: UnitSet = spans.into_iter().collect();
        let counts = |units: &UnitSet| {
            cluster.amounts(units).into_iter().map(|(level, count)| (level.into(), count)).collect()
        };
        let view = |node| {
            let (name, units) = (cluster.node_name(node), UnitSet::from(cluster.node_units(node)));
            let (jobs, mut outages) =
                (jobs.remove(&node).unwrap_or_default(), drains.remove(name).unwrap_or_default());
            outages.extend(covering(&configured, &units, true));
            let NodeStatus { down, foreign } = match states.status(node) {
                None if jobs.is_empty() => return None,
                None => NodeStatus { down: Some(REMOVED.into()), ..Default::default() },
                Some(status) => status,
            };
            let is_down = down.is_some();
            outages.splice(..0, down.map(lasting));
            let current =
                outages.iter().find(|outage| outage.window().overlaps(Window::lasting(now, 1)));
            let reason = current.map(|outage| outage.reason.clone());
            outages.extend(covering(&configured, &units, false));
            outages.retain(|outage| now < outage.window().end);
            outages.sort_by_key(|outage| outage.from);
            let state = [["busy", "idle"], ["draining", "drained"]][usize::from(reason.is_some())]
                [usize::from(jobs.is_empty() && foreign.is_empty())];
            let (total, used) = (counts(&units), counts(&units.intersection(&held)));
            Some(NodeView {
                name: name.into(),
                state: if is_down { "down" } else { state }.into(),
                foreign,
                units: units.to_string(),
                total,
                used,
                job_names: jobs.iter().map(|&job| references.of(job)).collect(),
                jobs,
                reason,
                outages: outages.into_iter().map(Drain::from).collect(),
            })
        };
        Ok(Json(Vec::from_iter(cluster.nodes().filter_map(view))))
    };
    shared.answer(nodes).await
}

/// The outages that have all of these units, or else only some.
fn covering(
    outages: &[(store::Drain, UnitSet)],
    units: &UnitSet,
    has_all: bool,
) -> impl Iterator<Item = store::Drain> {
    let outages = outages.iter().map(|(drain, out)| (drain, out.intersection(units)));
    outages.filter(move |(_, out)| !out.is_empty() && (out == units) == has_all).map(
        move |(drain, out)| {
            let part = if has_all { String::new() } else { format!("units {out}: ") };
            store::Drain { reason: part + &drain.reason, ..*drain }
        },
    )
}

/// Plans nothing on a node, for good or for a time. Its running jobs carry on. For admins.
#[utoipa::path(post, path = "/v1/nodes/{node}/drain", operation_id = "drain_node",
    params(("node" = String, Path)), request_body = Drain,
    responses((status = 204, description = "The drain is on disk")))]
pub(super) async fn drain(
    State(shared): App,
    Admin(admin): Admin,
    Given(Path(node)): Given<Path<String>>,
    Body(drain): Body<Drain>,
) -> Result<StatusCode> {
    let drain = store::Drain::from(drain);
    if [drain.from, drain.until].iter().flatten().any(|time| !(0..=TIME_MAX).contains(time)) {
        return Err(Problem::bad("`from` and `until` are in seconds since the Unix epoch"));
    }
    if drain.window().since(shared.now()).is_empty() {
        return Err(Problem::bad("`until` must be in the future, and after `from`"));
    }
    let reason = if drain.reason.is_empty() {
        format!("drained by {}", admin.name)
    } else {
        excerpt(&drain.reason, 500)
    };
    ask(&shared.daemon, |reply| Message::Drain(node, Some(store::Drain { reason, ..drain }), reply))
        .await
        .map(|()| StatusCode::NO_CONTENT)
}

/// Removes all drains of a node, present and future. For admins.
#[utoipa::path(post, path = "/v1/nodes/{node}/resume", operation_id = "resume_node",
    params(("node" = String, Path)),
    responses((status = 204, description = "The node has no drain left")))]
pub(super) async fn resume(
    State(shared): App,
    _: Admin,
    Given(Path(node)): Given<Path<String>>,
) -> Result<StatusCode> {
    ask(&shared.daemon, |reply| Message::Drain(node, None, reply))
        .await
        .map(|()| StatusCode::NO_CONTENT)
}

/// Lets a queue that a failed policy has paused be planned again. For admins.
#[utoipa::path(post, path = "/v1/queues/{queue}/resume", operation_id = "resume_queue",
    params(("queue" = String, Path)),
    responses((status = 204, description = "The queue is planned again")))]
pub(super) async fn resume_queue(
    State(shared): App,
    _: Admin,
    Given(Path(queue)): Given<Path<String>>,
) -> Result<StatusCode> {
    ask(&shared.daemon, |reply| Message::ResumeQueue(queue, reply))
        .await
        .map(|()| StatusCode::NO_CONTENT)
}

/// Plans nothing of a queue until it is resumed. It still takes submissions. For admins.
#[utoipa::path(post, path = "/v1/queues/{queue}/drain", operation_id = "drain_queue",
    params(("queue" = String, Path)),
    responses((status = 204, description = "The queue is drained")))]
pub(super) async fn drain_queue(
    State(shared): App,
    _: Admin,
    Given(Path(queue)): Given<Path<String>>,
) -> Result<StatusCode> {
    ask(&shared.daemon, |reply| Message::DrainQueue(queue, reply))
        .await
        .map(|()| StatusCode::NO_CONTENT)
}

/// The cluster at this moment, as a scenario for `slotwise plan`. For admins.
#[utoipa::path(get, path = "/v1/capture", operation_id = "capture_cluster",
    responses((status = 200, description = "The scenario", body = Object)))]
pub(super) async fn capture(State(shared): App, _: Admin) -> Result<Response> {
    let Snapshot { state, active, .. } = ask(&shared.daemon, Message::Snapshot).await?;
    blocking(move || {
        let mut capture = crate::capture::scenario(&shared.folder, &active, &state);
        capture.scenario.now = Instant(shared.now());
        let is_captured = |entry: &SlurmEntry| state.job(JobId(entry.job)).is_some();
        capture.scenario.slurm = shared.standings().entries().filter(is_captured).collect();
        Ok(Json(capture).into_response())
    })
    .await
}
