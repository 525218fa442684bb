//! What has run, runs and is planned, as bars.

use std::collections::HashSet;

use axum::Json;
use axum::extract::{Query, State};
use axum::response::Response;
use slotwise_core::{Cluster, JobId, Outcome, Time, UnitSet, Window};

use super::outages::NodeStates;
use super::{App, Given};
use crate::forecast::Forecast;
use crate::problem::{Problem, Result};
use crate::store::{Drain, Store, Stretch, StretchState};
use crate::wire::{Band, Bar, Phase, Timeline, TimelineQuery};

const BARS_MAX: usize = 200_000;
const NODES_NAMED: usize = 16;

/// The last run of each job within a time, and the last forecast, for a Gantt chart.
#[utoipa::path(get, path = "/v1/timeline", operation_id = "get_timeline",
    params(TimelineQuery),
    responses((status = 200, description = "The bars of that time", body = Timeline)))]
pub(super) async fn timeline(
    State(shared): App,
    Given(Query(TimelineQuery { from, until, level })): Given<Query<TimelineQuery>>,
) -> Result<Response> {
    let window = Window { start: from, end: until };
    if window.is_empty() {
        return Err(Problem::bad("`until` must be after `from`"));
    }
    let (forecast, states, now) =
        (shared.current_forecast().await, NodeStates::of(&shared), shared.now());
    let counters = shared.status().counters.clone();
    let draw = move |store: &Store| {
        let cluster = &states.active.cluster;
        let counts = cluster.amounts(&cluster.units().into());
        let preferred = [level.as_deref(), Some("core"), Some("millicore")];
        let chosen = preferred.into_iter().find_map(|level| counts.get_key_value(level?));
        let (&level, &capacity) = chosen.or(counts.first_key_value()).unwrap_or((&"", &0));
        let row = cluster.ruler(level);
        let stretches = store.stretches(window, now, BARS_MAX + 1)?;
        let mut bars = bars(&stretches, &forecast, window, &row);
        let complete = bars.len() <= BARS_MAX && stretches.len() <= BARS_MAX;
        bars.truncate(BARS_MAX);
        Ok(Json(Timeline {
            now,
            running: counters.running,
            queued: counters.queued,
            level: level.into(),
            levels: counts.keys().map(|&level| level.into()).collect(),
            capacity,
            nodes: named_nodes(cluster, &row),
            names: store.references(bars.iter().map(|bar| bar.0))?.into_tasks(),
            outcomes: stretches.iter().filter_map(unsuccessful).collect(),
            outages: bands(&states.outages(store)?, window, &row),
            bars,
            complete,
        }))
    };
    shared.answer(draw).await
}

/// One more than [`BARS_MAX`] at most.
fn bars(
    stretches: &[Stretch],
    forecast: &Forecast,
    shown: Window,
    row: &impl Fn(u32) -> u64,
) -> Vec<Bar> {
    let live = stretches.iter().filter(|it| !matches!(it.state, StretchState::Ended(_)));
    // A forecast may be older than a job's start.
    let booked: HashSet<JobId> = live.map(|it| it.job).collect();
    let planned =
        forecast.cycle.placements.iter().filter(|it| !booked.contains(&it.job)).map(|it| {
            let window = Window::lasting(it.booking.start, Time::from(it.booking.walltime));
            (it.job, Phase::Planned, window, &it.booking.units)
        });
    let all = stretches
        .iter()
        .map(|it| (it.job, Phase::from(it.state), it.window, &it.units))
        .chain(planned);
    let of_job = |(job, phase, window, units): (JobId, Phase, Window, &UnitSet)| {
        Vec::from_iter(
            rows(units, row)
                .map(|(low, high)| Bar(job.0, phase, window.start, window.end, low, high)),
        )
    };
    all.filter(|(_, _, window, _)| window.overlaps(shown))
        .flat_map(of_job)
        .take(BARS_MAX + 1)
        .collect()
}

fn rows(units: &UnitSet, row: &impl Fn(u32) -> u64) -> impl Iterator<Item = (u64, u64)> {
    units
        .spans()
        .iter()
        .map(|span| (row(span.start), row(span.end)))
        .filter(|(low, high)| low < high)
}

fn unsuccessful(stretch: &Stretch) -> Option<(u64, &'static str)> {
    let StretchState::Ended(Some(outcome)) = stretch.state else { return None };
    (outcome != Outcome::Succeeded).then(|| (stretch.job.0, outcome.name()))
}

fn bands(outages: &[(Drain, UnitSet)], shown: Window, row: &impl Fn(u32) -> u64) -> Vec<Band> {
    let mut bands = Vec::new();
    for (drain, units) in outages.iter().filter(|(drain, _)| drain.window().overlaps(shown)) {
        let (from, until) = (drain.from, drain.until);
        let band = |(low, high)| Band { reason: drain.reason.clone(), from, until, low, high };
        bands.extend(rows(units, row).map(band));
    }
    bands
}

fn named_nodes(cluster: &Cluster, row: &impl Fn(u32) -> u64) -> Vec<(String, u64, u64)> {
    let has_rows =
        |&node: &_| row(cluster.node_units(node).start) < row(cluster.node_units(node).end);
    let nodes = Vec::from_iter(cluster.nodes().filter(has_rows));
    let named = nodes.iter().step_by(nodes.len().div_ceil(NODES_NAMED).max(1));
    let describe = |&node| {
        let units = cluster.node_units(node);
        (cluster.node_name(node).into(), row(units.start), row(units.end))
    };
    named.map(describe).collect()
}
