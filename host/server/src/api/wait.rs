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
use crate::store::{Store, Waiter};
use crate::wire::{Blocked, BlockedJob, Wait, Waited};

/// However fast jobs end, a waiter looks no more often than this.
const WAIT_PACE: Duration = Duration::from_millis(10);

/// How many blocked jobs an answer names.
const BLOCKED_SHOWN_MAX: usize = 5;

/// Answers once the jobs have ended.
#[utoipa::path(post, path = "/v1/wait", request_body = Wait, responses((status = 200, body = Waited)))]
pub(super) async fn wait(
    State(shared): App,
    caller: Caller,
    Body(Wait { jobs }): Body<Wait>,
) -> Result<Json<Waited>> {
    let mut endings = Vec::new();
    if jobs.is_empty() {
        let (waiter, since) =
            (Waiter { uid: (!caller.is_admin).then_some(caller.owner.uid) }, shared.now());
        if let Some(first) = until_none(&shared, move |store| store.first_live_of(waiter)).await? {
            endings = shared
                .query(move |store| Ok(store.endings(&(first..=u64::MAX), waiter, since)?))
                .await?;
        }
    }
    for job in jobs {
        let (ids, _) = shared.query(move |store| Ok(store.resolve(&job)?)).await?;
        let same = ids.clone();
        until_none(&shared, move |store| store.first_live(&same)).await?;
        endings.extend(
            shared
                .query(move |store| Ok(store.endings(&ids, Waiter { uid: None }, Time::MIN)?))
                .await?,
        );
    }
    let mut states = BTreeMap::new();
    for (state, count) in endings {
        *states.entry(state).or_default() += count;
    }
    Ok(Json(Waited { states }))
}

/// Waits until `live` finds no job, and returns the one that it found at first.
async fn until_none(
    shared: &Arc<Shared>,
    live: impl Fn(&Store) -> rusqlite::Result<Option<u64>> + Clone + Send + 'static,
) -> Result<Option<u64>> {
    let (mut versions, mut first) = (shared.version.subscribe(), None);
    loop {
        let live = live.clone();
        let Some(job) = shared.query(move |store| Ok(live(store)?)).await? else {
            return Ok(first);
        };
        first.get_or_insert(job);
        tokio::time::sleep(WAIT_PACE).await;
        versions.changed().await.map_err(|_| Problem::stopping())?;
    }
}

/// Those of the jobs that will not start until someone does something. It answers once there is a
/// forecast of the present state.
#[utoipa::path(post, path = "/v1/wait/blocked", request_body = Wait, responses((status = 200, body = Blocked)))]
pub(super) async fn blocked(
    State(shared): App,
    caller: Caller,
    Body(Wait { jobs }): Body<Wait>,
) -> Result<Json<Blocked>> {
    let (version, mut forecasts) = (*shared.version.borrow(), shared.forecast.subscribe());
    let forecast = forecasts.wait_for(|forecast| forecast.version >= version).await;
    let forecast = forecast.map(|it| Arc::clone(&it)).map_err(|_| Problem::stopping())?;
    let find = move |store: &Store| {
        let mut found = BTreeMap::new();
        if jobs.is_empty() {
            let all = forecast.blocked.iter();
            found.extend(all.filter(|(_, (job, _))| caller.is_admin || job.user == caller.name));
        }
        for job in jobs {
            let (first, last) = store.resolve(&job)?.0.into_inner();
            found.extend(forecast.blocked.range(JobId(first)..=JobId(last)));
        }
        let shown =
            found.iter().take(BLOCKED_SHOWN_MAX).map(|(&&job, (_, why))| describe(job, why));
        Ok(Json(Blocked { count: found.len() as u64, jobs: shown.collect() }))
    };
    shared.query(find).await
}

fn describe(job: JobId, Blockage { job: origin, reason }: &Blockage) -> BlockedJob {
    let reason = match *origin == job {
        true => reason.to_string(),
        false => format!("waits for job {origin}, which {reason}"),
    };
    BlockedJob { id: job.0, reason }
}
