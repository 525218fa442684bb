//! A job's script and its own files, and what a script's directives can ask for.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use slotwise_core::JobId;
use slotwise_engines::local::{Streams, host_name};
use slotwise_formats::script::{Offer, text_in};
use slotwise_formats::streams::Fields;

use super::access::Caller;
use super::{App, Given, blocking};
use crate::active::Active;
use crate::problem::{Problem, Result};
use crate::shared::Shared;
use crate::store::JobRow;
use crate::wire::{ClusterView, JobFiles, JobRef};

/// The queues, levels and properties that a job can ask for.
#[utoipa::path(get, path = "/v1/cluster", operation_id = "get_cluster", tag = "cluster",
    responses((status = 200, description = "What the cluster has", body = ClusterView)))]
pub(super) async fn cluster(State(shared): App) -> Result<Response> {
    let active = shared.active();
    blocking(move || {
        let offer = Offer::of(&active.cluster, active.policy_sets.keys().cloned());
        Ok(Json(ClusterView::from(offer)).into_response())
    })
    .await
}

/// The first of the tasks that a reference stands for, if they are the caller's to see.
async fn own_row(shared: &Arc<Shared>, caller: &Caller, job: &JobRef) -> Result<JobRow> {
    let wanted = job.clone();
    let row = shared.query(move |store| {
        let id = *store.resolve(&wanted)?.0.start();
        store.jobs(&(id..=id))?.pop().ok_or_else(Problem::stopping)
    });
    let row = row.await?;
    if !caller.may_touch(row.submission.owner.uid) {
        return Err(Problem::forbidden(format_args!("job {job} belongs to another user")));
    }
    Ok(row)
}

/// A job's script, as it was submitted. For its owner and for admins.
#[utoipa::path(get, path = "/v1/jobs/{job}/script", operation_id = "read_script", tag = "jobs",
    params(("job" = String, Path)),
    responses((status = 200, description = "The text", content_type = "text/plain", body = String),
        (status = 409, description = "The job runs a command, and has no script")))]
pub(super) async fn script(
    State(shared): App,
    caller: Caller,
    Given(Path(job)): Given<Path<JobRef>>,
) -> Result<impl IntoResponse> {
    let group = own_row(&shared, &caller, &job).await?.submission;
    if group.spec.script.is_none() {
        return Err(Problem::refused(format_args!("job {job} runs a command, and has no script")));
    }
    let whole = JobId(*group.whole.start());
    let text = shared.query(move |store| Ok(text_in(&store.env(whole)?))).await?;
    Ok(([(header::X_CONTENT_TYPE_OPTIONS, "nosniff")], text))
}

/// The files that a job chose for its output. The daemon never reads them.
#[utoipa::path(get, path = "/v1/jobs/{job}/files", operation_id = "get_output_files", tag = "jobs",
    params(("job" = String, Path)),
    responses((status = 200, description = "Their paths", body = JobFiles)))]
pub(super) async fn files(
    State(shared): App,
    caller: Caller,
    Given(Path(job)): Given<Path<JobRef>>,
) -> Result<Json<JobFiles>> {
    Ok(Json(files_of(&own_row(&shared, &caller, &job).await?, &shared.active())))
}

pub(super) fn files_of(row: &JobRow, active: &Active) -> JobFiles {
    let (group, cluster) = (&row.submission, &active.cluster);
    let first_node = || {
        let units = row.unit_set()?;
        let nodes = cluster.nodes_of(&units.intersection(&cluster.units().into()));
        Some(cluster.node_name(*nodes.first()?))
    };
    let is_elsewhere = active.generation.config.engine.is_some();
    let fields = Fields {
        id: row.id.0,
        whole: *group.whole.start(),
        index: row.task,
        restarts: row.attempts.saturating_sub(1),
        name: &group.spec.name,
        user: &group.user,
        host: if is_elsewhere { first_node().unwrap_or("%N") } else { host_name() },
    };
    let Streams { output, error, .. } = Streams::filled(&group.spec, fields);
    let [output, error] = [output, error].map(|path| Some(path?.to_string_lossy().into_owned()));
    let (started, ended) = (row.starts() > 0, row.ended.is_some());
    JobFiles { output, error, uid: group.owner.uid, started, ended }
}
