//! What monitoring needs: health, metrics, and the API's own description.

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use utoipa::OpenApi;

use super::{App, Document, openapi};
use crate::metrics;
use crate::problem::{Problem, Result};
use crate::wire::Health;

/// Whether the daemon can take and start jobs.
#[utoipa::path(get, path = "/health", operation_id = "get_health",
    responses((status = 200, description = "It can", body = Health), (status = 503, description = "It cannot", body = Health)))]
pub(super) async fn health(State(shared): App) -> impl IntoResponse {
    let troubles = shared.troubles();
    let problem = troubles.problem();
    let status = if problem.is_none() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (
        status,
        Json(Health {
            version: env!("CARGO_PKG_VERSION").into(),
            healthy: problem.is_none(),
            problem,
            troubles: troubles.by_name(),
            mode: shared.active().mode().map(|mode| mode.name().into()),
        }),
    )
}

/// Metrics in Prometheus's text format.
#[utoipa::path(get, path = "/metrics", operation_id = "get_metrics",
    responses((status = 200, description = "The metrics", body = String, content_type = "text/plain")))]
pub(super) async fn metrics(State(shared): App) -> Result<impl IntoResponse> {
    let counters = shared.status().counters.clone();
    let text = metrics::render(&counters, &shared.policy_status()).map_err(Problem::internal)?;
    Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
}

/// This document.
#[utoipa::path(get, path = "/openapi.json", operation_id = "get_openapi",
    responses((status = 200, description = "The document", body = Object)))]
pub(super) async fn openapi() -> impl IntoResponse {
    Json(openapi::complete(&Document::openapi()))
}
