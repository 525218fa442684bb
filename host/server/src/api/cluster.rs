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
use super::{App, Body, Given, blocking};
use crate::active::Active;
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
    let (active, statuses) = {
        let status = shared.status();
        (std::sync::Arc::clone(&status.active), status.nodes.clone())
    };
    let (now, pauses) = (shared.now(), std::sync::Arc::clone(&shared.status().node_pauses));
    let nodes = move |store: &Store| {
        let (cluster, mut drains) = (&active.cluster, store.drains()?);
        for (node, pause) in &*pauses {
            drains.entry(node.clone()).or_default().push(pause.into());
        }
        let (mut jobs, mut spans) = (BTreeMap::<NodeId, Vec<u64>>::new(), Vec::new());
        for running in store.running()? {
            let units = running.units.intersection(&cluster.units().into());
            for node in cluster.nodes_of(&units) {
                jobs.entry(node).or_default().push(running.job.0);
            }
            spans.extend_from_slice(units.spans());
        }
        let held: UnitSet = spans.into_iter().collect();
        let counts = |units: &UnitSet| {
            cluster.amounts(units).into_iter().map(|(level, count)| (level.into(), count)).collect()
        };
        let view = |node| {
            let (name, units) = (cluster.node_name(node), UnitSet::from(cluster.node_units(node)));
            let (jobs, mut outages) =
                (jobs.remove(&node).unwrap_or_default(), drains.remove(name).unwrap_or_default());
            outages.extend(configured(&active, &units, true));
            let NodeStatus { down, foreign } = match statuses.as_ref().map(|it| it.get(name)) {
                Some(None) if jobs.is_empty() => return None,
                Some(None) => {
                    NodeStatus { down: Some("it has been removed".into()), ..Default::default() }
                }
                status => status.flatten().cloned().unwrap_or_default(),
            };
            let is_down = down.is_some();
            if let Some(reason) = down {
                outages.insert(0, store::Drain { reason, from: None, until: None });
            }
            let current =
                outages.iter().find(|outage| outage.window().overlaps(Window::lasting(now, 1)));
            let reason = current.map(|outage| outage.reason.clone());
            outages.extend(configured(&active, &units, false));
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
                jobs,
                reason,
                outages: outages.into_iter().map(Drain::from).collect(),
            })
        };
        Ok(Json(Vec::from_iter(cluster.nodes().filter_map(view))))
    };
    shared.answer(nodes).await
}

/// The configured outages that have all of these units, or else only some.
fn configured(
    active: &Active,
    units: &UnitSet,
    has_all: bool,
) -> impl Iterator<Item = store::Drain> {
    let entries = active.unavailable.iter().zip(&active.outages);
    let entries = entries.map(|(entry, outage)| (entry, outage.units.intersection(units)));
    let entries = entries.map(|(entry, out)| (&*entry.reason, entry.from, entry.until, out));
    let down = (
        "down in the cluster's description",
        None,
        None,
        active.cluster.down().intersection(units),
    );
    entries.chain([down]).filter(move |(.., out)| !out.is_empty() && (out == units) == has_all).map(
        move |(reason, from, until, out)| {
            let part = if has_all { String::new() } else { format!("units {out}: ") };
            let reason = if reason.is_empty() { "configured as unavailable" } else { reason };
            store::Drain {
                reason: part + reason,
                from: from.map(|from| from.0),
                until: until.map(|until| until.0),
            }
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
