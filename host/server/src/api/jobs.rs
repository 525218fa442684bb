//! Submitting, listing and changing jobs, and reading their output.

use std::fs::OpenOptions;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use nix::libc::{O_NOCTTY, O_NOFOLLOW, O_NONBLOCK};
use nix::unistd::geteuid;
use serde::Deserialize;
use slotwise_core::{Cluster, JobId, Outcome, Time};
use slotwise_formats::engine::Mode;
use slotwise_formats::spec::SpecError;
use slotwise_formats::tasks::{GROUPS_MAX, LayoutError};
use slotwise_formats::text::{excerpt, suggest};

use super::access::Caller;
use super::{App, Body, Given, blocking, explain, scripts};
use crate::fingerprint;
use crate::message::{Intake, Message};
use crate::problem::{Kind, Problem, Result};
use crate::reply::ask;
use crate::shared::Shared;
use crate::store::{Ids, JobFilter, JobRow, Search, Store};
use crate::wire::stand_ins::Binary;
use crate::wire::{
    Acted, Action, IDEMPOTENCY_KEY, JOB_ENDED, JobPage, JobQuery, JobRef, Shrink, Shrunk,
    Submission, Submitted,
};

const PAGE_DEFAULT: u32 = 1000;
const PAGE_MAX: u32 = 10_000;
const PAGE_BYTES_MAX: usize = 4 << 20;
const KEY_BYTES_MAX: usize = 200;
const LOG_PIECE_BYTES: u64 = 1 << 20;
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Submits a job or an array. The answer comes once it is on disk.
#[utoipa::path(post, path = "/v1/jobs", operation_id = "submit_job",
    request_body = Submission,
    responses((status = 201, description = "The job is on disk", body = Submitted)),
    params(("idempotency-key" = Option<String>, Header, description = "A repetition with the same key returns the first one's id")))]
pub(super) async fn submit(
    State(shared): App,
    caller: Caller,
    headers: HeaderMap,
    Body(submission): Body<Submission>,
) -> Result<impl IntoResponse> {
    let is_mirror = shared.active().mode().is_some_and(Mode::mirrors);
    if !is_mirror && !geteuid().is_root() && caller.owner.uid != geteuid().as_raw() {
        return Err(Problem::forbidden(
            "this daemon is not root, so it could run a job only as its own user; only that user may submit",
        ));
    }
    if let Some(problem) = shared.folder_problem() {
        return Err(Problem::new(
            Kind::Unwritten,
            format_args!("no job is taken, since {problem}"),
        ));
    }
    if submission.adopted.is_some() {
        return Err(Problem::bad("the daemon sets `adopted`; leave it out"));
    }
    if submission.member.is_some() {
        return Err(Problem::bad("the daemon sets `member`; send `gang` or `join`"));
    }
    // An empty group takes a hundred times its text, so too many must not wait for the daemon's thread.
    if submission.groups.len() > GROUPS_MAX {
        return Err(
            slotwise_controller::Error::from(SpecError::from(LayoutError::TooManyGroups)).into()
        );
    }
    let key = headers.get(IDEMPOTENCY_KEY).map(|key| {
        key.to_str().ok().filter(|key| (1..=KEY_BYTES_MAX).contains(&key.len())).map(String::from)
    });
    let key = key
        .map(|key| {
            key.ok_or_else(|| Problem::bad("an idempotency key is 1 to 200 ASCII characters"))
        })
        .transpose()?;
    let mut spec = submission.into_spec();
    let fingerprint = key.as_ref().map(|_| fingerprint::of_spec(&spec)).unwrap_or_default();
    let env = std::mem::take(&mut spec.env);

    let Caller { owner, name: user, home, .. } = caller;
    let basics = [("HOME", &*home), ("USER", &user), ("LOGNAME", &user), ("PATH", DEFAULT_PATH)];
    spec.env =
        basics.map(|(name, value)| (name.into(), value.into())).into_iter().chain(env).collect();
    spec.folder.get_or_insert(home);
    look_up_groups(&shared, owner).await?;
    let intake = Box::new(Intake { spec, owner, user, submitted: shared.now(), key, fingerprint });
    Ok((
        StatusCode::CREATED,
        Json(ask(&shared.daemon, |reply| Message::Submit(intake, reply)).await?),
    ))
}

/// Lists the live jobs, or others, a page at a time.
#[utoipa::path(get, path = "/v1/jobs", operation_id = "list_jobs",
    params(JobQuery), responses((status = 200, description = "A page of jobs", body = JobPage)))]
pub(super) async fn list(
    State(shared): App,
    caller: Caller,
    Given(Query(query)): Given<Query<JobQuery>>,
) -> Result<Response> {
    let states = ["waiting", "held", "reserved", "running"]
        .into_iter()
        .chain(Outcome::ALL.map(Outcome::name));
    if let Some(unknown) =
        query.state.as_ref().filter(|&wanted| states.clone().all(|state| state != wanted))
    {
        return Err(Problem::bad(format_args!(
            "unknown state `{}`; {}",
            excerpt(unknown, 40),
            suggest(unknown, states)
        )));
    }
    let (limit, forecast) =
        (query.limit.unwrap_or(PAGE_DEFAULT).clamp(1, PAGE_MAX), shared.current_forecast().await);
    let (active, now) = (shared.active(), shared.now());
    let page = move |store: &Store| {
        let (mut rows, mut bytes, mut is_full) = (Vec::new(), 0, false);
        store.offer(filter(store, &query, &active.cluster, now)?, |row| {
            // The tasks of an array share one command here, but each has its own copy in the answer.
            bytes += shown_bytes(&row);
            if bytes <= PAGE_BYTES_MAX || rows.is_empty() {
                rows.push(row);
            }
            is_full = bytes > PAGE_BYTES_MAX || rows.len() == limit as usize;
            !is_full
        })?;
        let next = rows.last().filter(|_| is_full).map(|last| last.id.0);
        let references =
            store.references(rows.iter().flat_map(|row| explain::named_jobs(row, &forecast)))?;
        let view = |row| explain::view(row, &caller, &forecast, &references);
        Ok(Json(JobPage { jobs: rows.into_iter().map(view).collect(), next }))
    };
    shared.answer(page).await
}

fn shown_bytes(row: &JobRow) -> usize {
    let after = row.submission.after.iter().chain(&row.after).map(|it| 32 + it.kind.len());
    row.submission.spec.shown_bytes() + after.sum::<usize>()
}

fn filter<'a>(
    store: &Store,
    query: &'a JobQuery,
    cluster: &Cluster,
    now: Time,
) -> Result<JobFilter<'a>> {
    let ids = match &query.job {
        Some(job) => store.resolve(job)?.0,
        None => 0..=u64::MAX,
    };
    Ok(JobFilter {
        ids: query.after.saturating_add(1).max(*ids.start())..=*ids.end(),
        is_live_only: !query.all && query.job.is_none() && query.state.is_none(),
        ended_since: query.ended_within.map(|seconds| now - Time::from(seconds)),
        user: query.user.as_deref(),
        queue: query.queue.as_deref(),
        state: query.state.as_deref(),
        search: query.search.as_deref().map(|text| Search::new(text, cluster)),
    })
}

/// The ids that a reference stands for, if they are the caller's to touch.
pub(super) async fn owned(shared: &Arc<Shared>, caller: &Caller, job: &JobRef) -> Result<Ids> {
    let wanted = job.clone();
    let (ids, uid) = shared.query(move |store| Ok(store.resolve(&wanted)?)).await?;
    if caller.may_touch(uid) {
        Ok(ids)
    } else {
        Err(Problem::forbidden(format_args!("job {job} belongs to another user")))
    }
}

/// Looks up the groups of these jobs' owner, who need not be the caller, for the `admit` policies.
pub(super) async fn look_up_owner(shared: &Arc<Shared>, ids: &Ids) -> Result<()> {
    if !shared.active().has_admit() {
        return Ok(());
    }
    let id = *ids.start();
    let owner =
        shared.query(move |it| Ok(it.jobs(&(id..=id))?.pop().map(|it| it.submission.owner)));
    let Some(owner) = owner.await? else { return Ok(()) };
    look_up_groups(shared, owner).await
}

/// Only `admit` policies read them, so a failed lookup refuses only what gets to one.
async fn look_up_groups(shared: &Arc<Shared>, owner: slotwise_controller::Owner) -> Result<()> {
    if shared.groups.are_fresh(owner) || !shared.active().has_admit() {
        return Ok(());
    }
    let theirs = Arc::clone(shared);
    blocking(move || {
        theirs.groups.refresh(owner);
        Ok(())
    })
    .await
}

/// Cancels, holds, releases, retries or waives a job, or those tasks of an array that it can.
#[utoipa::path(post, path = "/v1/jobs/{job}/{action}", operation_id = "act_on_job",
    params(("job" = String, Path), ("action" = Action, Path)),
    responses((status = 200, description = "The action is on disk", body = Acted)))]
pub(super) async fn act(
    State(shared): App,
    caller: Caller,
    Given(Path((job, action))): Given<Path<(JobRef, Action)>>,
) -> Result<Json<Acted>> {
    let ids = owned(&shared, &caller, &job).await?;
    if action == Action::Retry {
        look_up_owner(&shared, &ids).await?;
    }
    let (action, uid) = (action.into(), caller.owner.uid);
    let message = |reply| Message::Act(action, ids, uid, reply);
    match action {
        slotwise_controller::Action::Cancel => shared.ask_impatiently(uid, message).await.map(Json),
        _ => ask(&shared.daemon, message).await.map(Json),
    }
}

/// Takes nodes from a running job, which keeps the rest and its end. With none left it is cancelled.
#[utoipa::path(post, path = "/v1/jobs/{job}/shrink", operation_id = "shrink_job",
    params(("job" = String, Path)), request_body = Shrink,
    responses((status = 200, description = "What the job keeps", body = Shrunk)))]
pub(super) async fn shrink(
    State(shared): App,
    caller: Caller,
    Given(Path(job)): Given<Path<JobRef>>,
    Body(Shrink { nodes }): Body<Shrink>,
) -> Result<Json<Shrunk>> {
    let (first, last) = owned(&shared, &caller, &job).await?.into_inner();
    if first < last {
        return Err(Problem::bad(format_args!(
            "job {job} has several tasks; name one, as {job}.INDEX"
        )));
    }
    ask(&shared.daemon, |reply| Message::Shrink(JobId(first), nodes, reply)).await.map(Json)
}

#[derive(Default, Deserialize, utoipa::IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct LogQuery {
    /// How many bytes to skip.
    offset: u64,
    /// Skip as many more as leave only this many.
    last: Option<u64>,
}

/// Up to 1 MiB of a job's output. It is all there once a piece is empty and `slotwise-job-ended` is `true`.
///
/// If the job chose a file for its output, the answer is 409 and names that file.
#[utoipa::path(get, path = "/v1/jobs/{job}/log", operation_id = "read_log",
    params(("job" = String, Path), LogQuery),
    responses((status = 200, description = "A piece of the output", body = Binary, content_type = "application/octet-stream",
        headers(("slotwise-job-ended" = bool, description = "Whether the job had ended before the piece was read")))))]
pub(super) async fn log(
    State(shared): App,
    caller: Caller,
    Given(Path(job)): Given<Path<JobRef>>,
    Given(Query(query)): Given<Query<LogQuery>>,
) -> Result<impl IntoResponse> {
    let id = *owned(&shared, &caller, &job).await?.start();
    let row = shared
        .query(move |store| store.jobs(&(id..=id))?.pop().ok_or_else(Problem::stopping))
        .await?;
    if let Some(adopted) = &row.submission.spec.adopted {
        let id = adopted.id();
        return Err(Problem::refused(format_args!(
            "job {job} is the engine's {id}; look for its output there"
        )));
    }
    let (uid, path) =
        (row.submission.owner.uid, shared.folder.log(row.submission.owner.uid, JobId(id)));
    let is_from_start = query.offset == 0;
    let bytes = blocking(move || match read_log(&path, uid, &query) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        read => read.map_err(|error| {
            Problem::refused(format_args!("the output of job {job} cannot be read: {error}"))
        }),
    });
    let bytes = bytes.await?;
    if is_from_start
        && bytes.is_empty()
        && let Some(file) = scripts::files_of(&row, &shared.active()).output
    {
        return Err(Problem::refused(format_args!(
            "the output of job {id} goes to {}; read it there, or with `slotwise logs {id}`",
            excerpt(&file, 4096)
        )));
    }
    let headers = [
        (header::CONTENT_TYPE.as_str(), "application/octet-stream"),
        (header::X_CONTENT_TYPE_OPTIONS.as_str(), "nosniff"),
        (JOB_ENDED, if row.ended.is_some() { "true" } else { "false" }),
    ];
    Ok((headers, bytes))
}

/// The folder is the user's, so what is in it may be a link to a file that only root can read.
fn read_log(path: &std::path::Path, uid: u32, query: &LogQuery) -> io::Result<Vec<u8>> {
    let mut file = OpenOptions::new()
        .read(true)
        .custom_flags(O_NOFOLLOW | O_NONBLOCK | O_NOCTTY)
        .open(path)?;
    let (metadata, mut bytes) = (file.metadata()?, Vec::new());
    if !metadata.is_file() || metadata.uid() != uid {
        return Err(io::Error::other(
            "it has been replaced by something that is not its owner's file",
        ));
    }
    let earliest = query.last.map_or(0, |last| metadata.len().saturating_sub(last));
    file.seek(SeekFrom::Start(query.offset.clamp(earliest, metadata.len())))?;
    file.take(LOG_PIECE_BYTES).read_to_end(&mut bytes).map(|_| bytes)
}
