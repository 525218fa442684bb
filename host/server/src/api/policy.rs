//! Looking at policies, and swapping them.

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;

use super::access::Admin;
use super::{App, Body, Given};
use crate::message::Message;
use crate::problem::Result;
use crate::reply::ask;
use crate::request::{Request, Trigger};
use crate::wire::{Comparison, PolicyStatus, Rollback, Swap, TryBody, TryQuery};

const HISTORY_MAX: u32 = 1000;

/// The active policies, with their cost and their faults.
#[utoipa::path(get, path = "/v1/policy", operation_id = "get_policies",
    responses((status = 200, description = "The active policies", body = PolicyStatus)))]
pub(super) async fn status(State(shared): App) -> Json<PolicyStatus> {
    Json(shared.policy_status())
}

/// Reads the configuration and its plugins again, tries them, and swaps them in. For admins.
#[utoipa::path(post, path = "/v1/policy/reload", operation_id = "reload_policies",
    responses((status = 200, description = "The policies that are now active", body = PolicyStatus)))]
pub(super) async fn reload(State(shared): App, Admin(admin): Admin) -> Result<Json<PolicyStatus>> {
    ask(&shared.loader, |reply| Request::Reload(Trigger::Reload(admin.name), reply))
        .await
        .map(|()| Json(shared.policy_status()))
}

/// Brings back the policies of an earlier generation, from their stored components. For admins.
#[utoipa::path(post, path = "/v1/policy/rollback", operation_id = "roll_back_policies",
    request_body = Rollback,
    responses((status = 200, description = "The policies that are now active", body = PolicyStatus)))]
pub(super) async fn rollback(
    State(shared): App,
    Admin(admin): Admin,
    Body(Rollback { to }): Body<Rollback>,
) -> Result<Json<PolicyStatus>> {
    ask(&shared.loader, |reply| Request::Rollback { user: admin.name, to, reply })
        .await
        .map(|()| Json(shared.policy_status()))
}

/// Compares other policies, given like the status's `lineup`, with the active ones. Changes nothing. For admins.
#[utoipa::path(post, path = "/v1/policy/try", operation_id = "try_policies",
    params(TryQuery), request_body = Object,
    responses((status = 200, description = "How the starts would differ", body = Comparison)))]
pub(super) async fn try_out(
    State(shared): App,
    _: Admin,
    Given(Query(query)): Given<Query<TryQuery>>,
    Body(body): Body<TryBody>,
) -> Result<Json<Comparison>> {
    ask(&shared.loader, |reply| Request::Try(Box::new(body), query, reply)).await.map(Json)
}

/// The last 1,000 swaps and refused swaps, oldest first.
#[utoipa::path(get, path = "/v1/policy/history", operation_id = "list_swaps",
    responses((status = 200, description = "The swaps", body = Vec<Swap>)))]
pub(super) async fn history(State(shared): App) -> Result<Json<Vec<Swap>>> {
    let swaps = shared.query(|store| Ok(store.swaps(HISTORY_MAX)?)).await?;
    Ok(Json(swaps.into_iter().map(Swap::from).collect()))
}

/// In mode `order`, sets no more of Slurm's priorities until the daemon's next start. For admins.
#[utoipa::path(post, path = "/v1/order/stop", operation_id = "stop_ordering",
    responses((status = 204, description = "No more priorities are set")))]
pub(super) async fn stop_ordering(State(shared): App, _: Admin) -> Result<StatusCode> {
    ask(&shared.daemon, Message::StopOrdering).await.map(|()| StatusCode::NO_CONTENT)
}
