//! Waiting for jobs to end, and saying which of them are blocked.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use slotwise_core::{Blockage, JobId, Time};

use super::access::Caller;
use super::{App, Body};
use crate::problem::{Problem, Result};
use crate::shared::Shared;
use crate::store::{Ids, References, Store, Waiter};
use crate::wire::{Blocked, BlockedJob, FailedJob, Wait, Waited};

/// However fast jobs end, a waiter looks no more often than this.
const WAIT_PACE: Duration = Duration::from_millis(10);

/// How many blocked jobs an answer names.
const BLOCKED_SHOWN_MAX: usize = 5;

/// And how many that failed.
const FAILURES_SHOWN_MAX: usize = 5;

/// Answers once the jobs have ended.
#[utoipa::path(post, path = "/v1/wait", operation_id = "wait_for_jobs",
    request_body = Wait,
    responses((status = 200, description = "All of them have ended", body = Waited)))]
pub(super) async fn wait(
    State(shared): App,
    caller: Caller,
    Body(Wait { jobs }): Body<Wait>,
) -> Result<Json<Waited>> {
    let (mut asked, mut waiter, mut since) = (Vec::new(), Waiter { uid: None }, Time::MIN);
    if jobs.is_empty() {
        (waiter.uid, since) = ((!caller.is_admin).then_some(caller.owner.uid), shared.now());
        let first = shared.query(move |store| Ok(store.first_live_of(waiter)?)).await?;
        asked.extend(first.map(|first| (first..=u64::MAX, 1)));
    } else {
        asked = shared.query(move |store| Ok(store.resolve_all(jobs)?)).await?;
    }
    let (mut states, mut failures) = (BTreeMap::new(), Vec::<FailedJob>::new());
    // A reason may quote the command or the folder.
    let visible = Waiter { uid: (!caller.is_admin).then_some(caller.owner.uid) };
    for (ids, times) in asked {
        // With no ids given, an older job that is retried meanwhile is waited for too.
        let awaited = if *ids.end() == u64::MAX { 0..=u64::MAX } else { ids.clone() };
        until_ended(&shared, awaited, waiter).await?;
        let most = FAILURES_SHOWN_MAX - failures.len();
        let read = move |store: &Store| {
            let counts = store.transact(|store| count_endings(store, &ids, waiter, since))?;
            let is_success = counts.iter().all(|(state, _)| state == "succeeded");
            let most = if is_success { 0 } else { most };
            Ok((counts, store.failures(&ids, visible, since, most)?))
        };
        let (counts, failed) = shared.query(read).await?;
        for (state, count) in counts {
            *states.entry(state).or_default() += count * times;
        }
        for row in failed {
            // A job and one of its tasks may both be named.
            if failures.iter().all(|known| known.id != row.id.0) {
                let reason = row.reason.unwrap_or_default();
                failures.push(FailedJob { id: row.id.0, state: row.state, reason });
            }
        }
    }
    Ok(Json(Waited { states, failures }))
}

/// A job that was named may have been pruned while another was waited for.
fn count_endings(
    store: &Store,
    ids: &Ids,
    waiter: Waiter,
    since: Time,
) -> rusqlite::Result<Vec<(String, u64)>> {
    let mut counts = store.endings(ids, waiter, since)?;
    if since == Time::MIN {
        for (run, ending) in store.pruned_runs(ids)? {
            counts.push((ending.outcome.name().into(), run.end() - run.start() + 1));
        }
    }
    Ok(counts)
}

/// Waits for the last of the live jobs, which is likely to end last, and then for the last before it.
async fn until_ended(shared: &Arc<Shared>, ids: Ids, waiter: Waiter) -> Result<()> {
    let last_live = |ids: Ids| shared.query(move |store| Ok(store.last_live_of(&ids, waiter)?));
    let mut unseen = ids.clone();
    loop {
        let Some(job) = last_live(unseen.clone()).await? else {
            if unseen == ids {
                return Ok(());
            }
            // Jobs may have been submitted or retried since.
            unseen = ids.clone();
            continue;
        };
        unseen = *ids.start()..=job;
        let ended = shared.waiters.join(JobId(job));
        if last_live(job..=job).await?.is_none() {
            shared.waiters.wake(JobId(job));
        }
        tokio::time::sleep(WAIT_PACE).await;
        ended.await;
    }
}

/// Those of the jobs that will not start until someone does something. It answers once there is a
/// forecast of the present state.
#[utoipa::path(post, path = "/v1/wait/blocked", operation_id = "list_blocked_jobs",
    request_body = Wait,
    responses((status = 200, description = "The blocked jobs", body = Blocked)))]
pub(super) async fn blocked(
    State(shared): App,
    caller: Caller,
    Body(Wait { jobs }): Body<Wait>,
) -> Result<Json<Blocked>> {
    let (version, mut forecasts) = (*shared.version.borrow(), shared.forecast.subscribe());
    let forecast = forecasts.wait_for(|forecast| forecast.version >= version).await;
    let forecast = forecast.map(|it| Arc::clone(&it)).map_err(|_| Problem::stopping())?;
    let find = move |store: &Store| {
        if jobs.is_empty() {
            let all = forecast.blocked.iter();
            let own = all.filter(|(_, (job, _))| caller.is_admin || job.user == caller.name);
            return summarise(store, own.map(|(&job, (_, why))| (job, why))).map(Json);
        }
        let (asked, mut next) = (store.resolve_all(jobs)?, 0);
        // A job and one of its tasks may both be named.
        let apart = asked.into_iter().map(|(ids, _)| {
            let first = next.max(*ids.start());
            next = first.max(ids.end() + 1);
            JobId(first)..JobId(next)
        });
        let found = apart.flat_map(|ids| forecast.blocked.range(ids));
        summarise(store, found.map(|(&job, (_, why))| (job, why))).map(Json)
    };
    shared.query(find).await
}

fn summarise<'a>(
    store: &Store,
    mut blocked: impl Iterator<Item = (JobId, &'a Blockage)>,
) -> Result<Blocked> {
    let shown = Vec::from_iter(blocked.by_ref().take(BLOCKED_SHOWN_MAX));
    let named =
        shown.iter().flat_map(|&(job, why)| why.reason.jobs().into_iter().chain([job, why.job]));
    let references = store.references(named.map(|job| job.0))?;
    let jobs = Vec::from_iter(shown.into_iter().map(|(job, why)| describe(job, why, &references)));
    Ok(Blocked { count: (jobs.len() + blocked.count()) as u64, jobs })
}

fn describe(job: JobId, blockage: &Blockage, references: &References) -> BlockedJob {
    let words = blockage.reason.words(|job| references.of(job.0));
    let reason = match blockage.job == job {
        true => words,
        false => format!("waits for job {}, which {words}", references.of(blockage.job.0)),
    };
    BlockedJob { id: job.0, name: references.of(job.0), reason }
}
