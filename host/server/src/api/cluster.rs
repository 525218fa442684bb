//! Nodes, queues, and the cluster as a scenario.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use slotwise_core::{NodeId, UnitSet};
use slotwise_formats::scenario::Scenario;
use slotwise_formats::syntax::{Instant, parse_units};
use slotwise_formats::text::excerpt;

use super::access::Admin;
use super::{App, Body, Given, blocking};
use crate::daemon::Message;
use crate::problem::Result;
use crate::shared::ask;
use crate::store::Store;
use crate::wire::{Drain, NodeView};

/// Lists the nodes.
#[utoipa::path(get, path = "/v1/nodes", responses((status = 200, body = Vec<NodeView>)))]
pub(super) async fn nodes(State(shared): App) -> Result<Json<Vec<NodeView>>> {
    let active = shared.active();
    let nodes = move |store: &Store| {
        let (cluster, mut drained) = (&active.cluster, store.drained_nodes()?);
        let (mut jobs, mut spans) = (BTreeMap::<NodeId, Vec<u64>>::new(), Vec::new());
        for job in store.running_jobs()? {
            let units = job
                .units
                .and_then(|units| parse_units(&units).ok())
                .unwrap_or_default()
                .intersection(&cluster.units().into());
            cluster
                .nodes_of(&units)
                .into_iter()
                .for_each(|node| jobs.entry(node).or_default().push(job.id.0));
            spans.extend_from_slice(units.spans());
        }
        let held: UnitSet = spans.into_iter().collect();
        let counts = |units: &UnitSet| {
            cluster.counts(units).into_iter().map(|(level, count)| (level.into(), count)).collect()
        };
        let view = |node| {
            let (name, units) = (cluster.node_name(node), UnitSet::from(cluster.node_units(node)));
            let (jobs, reason) = (jobs.remove(&node).unwrap_or_default(), drained.remove(name));
            let state = [["busy", "idle"], ["draining", "drained"]][usize::from(reason.is_some())]
                [usize::from(jobs.is_empty())];
            let (total, used) = (counts(&units), counts(&units.intersection(&held)));
            NodeView {
                name: name.into(),
                state: state.into(),
                units: units.to_string(),
                total,
                used,
                jobs,
                reason,
            }
        };
        Ok(Json(cluster.nodes().map(view).collect()))
    };
    shared.query(nodes).await
}

/// Starts nothing more on a node. Its running jobs carry on. For admins.
#[utoipa::path(post, path = "/v1/nodes/{node}/drain", params(("node" = String, Path)), request_body = Drain, responses((status = 204)))]
pub(super) async fn drain(
    State(shared): App,
    Admin(admin): Admin,
    Given(Path(node)): Given<Path<String>>,
    Body(drain): Body<Drain>,
) -> Result<StatusCode> {
    let reason = if drain.reason.is_empty() {
        format!("drained by {}", admin.name)
    } else {
        excerpt(&drain.reason, 500)
    };
    ask(&shared.daemon, |reply| Message::Drain(node, Some(reason), reply))
        .await
        .map(|()| StatusCode::NO_CONTENT)
}

/// Puts a drained node back in use. For admins.
#[utoipa::path(post, path = "/v1/nodes/{node}/resume", params(("node" = String, Path)), responses((status = 204)))]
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
#[utoipa::path(post, path = "/v1/queues/{queue}/resume", params(("queue" = String, Path)), responses((status = 204)))]
pub(super) async fn resume_queue(
    State(shared): App,
    _: Admin,
    Given(Path(queue)): Given<Path<String>>,
) -> Result<StatusCode> {
    ask(&shared.daemon, |reply| Message::ResumeQueue(queue, reply))
        .await
        .map(|()| StatusCode::NO_CONTENT)
}

/// The cluster at this moment, as a scenario for `slotwise plan`. For admins.
#[utoipa::path(get, path = "/v1/capture", responses((status = 200, body = Object)))]
pub(super) async fn capture(State(shared): App, _: Admin) -> Result<Json<Scenario>> {
    let snapshot = ask(&shared.daemon, Message::Snapshot).await?;
    let now = Instant(slotwise_engines::now());
    blocking(move || {
        Ok(Json(Scenario {
            now,
            ..crate::capture::scenario(&shared.folder, &snapshot.active, &snapshot.state)
        }))
    })
    .await
}
