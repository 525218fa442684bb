//! A stored job together with what the last forecast says of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::response::Response;
use slotwise_core::{
    Booking, Cluster, EvictedBy, Hook, JobId, PendingAction, Ranking, Reason, Window,
};
use slotwise_engines::now;
use slotwise_formats::flux::ResourceSet;
use slotwise_formats::job::AfterEntry;

use super::access::Caller;
use super::{App, Given, elastic, jobs};
use crate::forecast::{Forecast, Mention};
use crate::forecaster::Outlook;
use crate::problem::{Problem, Result};
use crate::shared::Shared;
use crate::store::{JobRow, References, Store};
use crate::wire::{Explanation, GroupView, JobRef, JobView};

const WAITS_FOR_MAX: usize = 10;

/// A forecast may be older than the job's state, and then says nothing of it.
fn mention(row: &JobRow, forecast: &Forecast) -> Mention {
    let mention = forecast.mentions.get(&row.id).copied().unwrap_or_default();
    match row.state.as_str() {
        "waiting" if !row.is_starting() => mention,
        "reserved" => Mention { delay: mention.delay, ..Mention::default() },
        _ => Mention::default(),
    }
}

fn booking<'a>(row: &JobRow, forecast: &'a Forecast) -> Option<&'a Booking> {
    Some(&forecast.cycle.placements[mention(row, forecast).placement?].booking)
}

fn reason<'a>(row: &JobRow, forecast: &'a Forecast) -> Option<&'a Reason> {
    if row.state == "held" {
        return Some(&Reason::Held);
    }
    let (Mention { unplanned, delay, .. }, cycle) = (mention(row, forecast), &forecast.cycle);
    let entry =
        unplanned.map(|index| &cycle.unplanned[index]).or(delay.map(|index| &cycle.delays[index]));
    Some(&entry?.reason).filter(|&reason| *reason != Reason::Held)
}

fn evicted_for(row: &JobRow, references: &References) -> String {
    match EvictedBy::restored(row.evicted_by, row.submission.spec.elastic.is_some()) {
        EvictedBy::Job(job) => format!("for job {}", references.of(job.0)),
        cause => cause.to_string(),
    }
}

/// The other jobs that a job's reason may name.
pub(super) fn named_jobs(row: &JobRow, forecast: &Forecast) -> impl Iterator<Item = u64> + use<> {
    let jobs = reason(row, forecast).map(Reason::jobs).unwrap_or_default();
    jobs.into_iter().chain(row.evicted_by).map(|job| job.0)
}

/// Why a job waits, or why it could not run.
fn why(
    row: &JobRow,
    forecast: &Forecast,
    references: &References,
    is_visible: bool,
) -> Option<String> {
    let words = |reason: &Reason| reason.words(|job| references.of(job.0));
    match (reason(row, forecast), booking(row, forecast)) {
        _ if row.is_starting() && !row.is_stopping => {
            row.reason.clone().or_else(|| Some("is placed, and waits for Slurm to start it".into()))
        }
        _ if let Some(problem) = forecast.obstacle.as_ref().filter(|_| row.state == "waiting") => {
            Some(format!("cannot start, since {problem}"))
        }
        _ if row.state == "held" && row.submission.spec.is_mirrored() => row.reason.clone(),
        (None, Some(booking))
            if row.submission.spec.is_mirrored() && booking.start <= forecast.cycle.now =>
        {
            Some("would start now, but Slurm decides".into())
        }
        (Some(reason), _) if !is_visible => Some(words(&reason.for_others())),
        (Some(reason), _) => Some(words(reason)),
        (_, Some(_)) if !row.dependencies().is_empty() => {
            Some("waits for its dependencies, or for units".into())
        }
        (_, Some(_)) => Some("waits for units".into()),
        _ if row.pending_action == Some(PendingAction::RunAgain) => {
            Some("will run again, because of a retry".into())
        }
        _ if row.pending_action == Some(PendingAction::Waive) => {
            Some("is being stopped, to be waived".into())
        }
        _ if row.is_stopping => Some("is being stopped".into()),
        _ if row.evicted_until.is_some() => {
            Some(format!("is being evicted {}", evicted_for(row, references)))
        }
        _ if row.state == "preempted" => {
            Some(format!("was evicted {}", evicted_for(row, references)))
        }
        _ if row.reserved_for.is_some_and(|date| date < now()) && row.state == "reserved" => {
            Some("is past its date, and waits for its units or its dependencies".into())
        }
        _ if row.state == "reserved" => Some("waits for its date".into()),
        _ if row.state == "running" && row.submission.spec.is_placeholder() => {
            Some("holds its units for a task of its gang".into())
        }
        // It may quote the command or the folder.
        _ => row.reason.clone().filter(|_| is_visible),
    }
}

pub(super) fn view(
    row: JobRow,
    caller: &Caller,
    forecast: &Outlook,
    references: &References,
) -> JobView {
    let (submission, spec) = (&row.submission, &row.submission.spec);
    let is_visible = caller.may_touch(submission.owner.uid);
    let (is_starting, attempts) = (row.is_starting(), row.starts());
    let booked = booking(&row, forecast).map(|booking| booking.start);
    let is_open = row.state == "waiting"
        && !is_starting
        && booked.is_none_or(|start| forecast.may_defer(start));
    let estimate =
        is_open.then(|| forecast.estimate(row.id)).flatten().filter(|&it| Some(it) > booked);
    let chosen = row.chosen();
    let others = spec.alternatives().zip(0..).filter(|&(_, index)| index != row.alternative);
    let or = others.map(|(other, _)| other).collect();
    let after: Vec<_> = row.dependencies().iter().map(AfterEntry::from).collect();
    let why = why(&row, forecast, references, is_visible);
    let rank = mention(&row, forecast).rank.filter(|_| spec.is_mirrored());
    let is_queued = ["waiting", "held"].contains(&row.state.as_str());
    JobView {
        id: row.id.0,
        state: row.state,
        adopted: spec.adopted.as_ref().map(|adopted| adopted.id().into()),
        array: row.task.map(|_| *submission.whole.start()),
        group: submission.group_name().map(String::from),
        after,
        task: row.task,
        gang: spec.member.as_ref().map(|member| member.gang),
        placeholder: spec.is_placeholder(),
        name: spec.name.clone(),
        user: submission.user.clone(),
        project: spec.project.clone(),
        queue: spec.queue.clone(),
        priority: spec.priority,
        request: chosen.request,
        walltime: chosen.walltime.0,
        or,
        types: spec.types.clone(),
        at: row.reserved_for.or(spec.at),
        begin: spec.begin,
        checkpoint: spec.checkpoint.map(|delay| delay.0),
        elastic: spec.elastic.map(Into::into),
        evicted_by: row.evicted_by.map(|job| job.0),
        command: is_visible.then(|| spec.command.clone()),
        labels: is_visible.then(|| spec.labels.clone()),
        submitted: submission.submitted,
        predicted_start: estimate.or(booked).or(row.started.filter(|_| is_starting)),
        estimated: estimate.is_some(),
        overall_rank: rank.map(|rank| forecast.overall_rank(rank)),
        slurm: forecast.in_slurm(row.id).filter(|_| is_queued).cloned(),
        started: row.started.filter(|_| !is_starting),
        ended: row.ended,
        units: row.units,
        exit_code: row.exit_code,
        attempts,
        peak_mib: row.measured.peak_mib,
        cpu_seconds: row.measured.cpu_seconds,
        held_mib: row.measured.held_mib,
        held_cores: row.measured.held_cores,
        reason: why,
    }
}

/// What a job holds, held last or is planned on, as Flux's R version 1.
#[utoipa::path(get, path = "/v1/jobs/{job}/flux-r", operation_id = "get_resource_set",
    params(("job" = String, Path)),
    responses((status = 200, description = "The units", body = Object)))]
pub(super) async fn resource_set(
    State(shared): App,
    caller: Caller,
    Given(Path(job)): Given<Path<JobRef>>,
) -> Result<Json<ResourceSet>> {
    let (ids, forecast) =
        (jobs::owned(&shared, &caller, &job).await?, shared.current_forecast().await);
    let active = shared.active();
    let describe = move |store: &Store| {
        let row = store.foremost(&ids)?.ok_or_else(Problem::stopping)?;
        let held = || Some((row.unit_set()?, row.started.or(row.reserved_for)?, row.walltime?));
        let planned =
            || booking(&row, &forecast).map(|its| (its.units.clone(), its.start, its.walltime));
        let (units, start, walltime) = held().or_else(planned).ok_or_else(|| {
            Problem::refused(format_args!(
                "job {job} has no units; `slotwise explain {job}` says why"
            ))
        })?;
        // The cluster may have shrunk since the job started.
        let units = units.intersection(&active.cluster.units().into());
        Ok(Json(ResourceSet::new(&active.cluster, &units, Window::lasting(start, walltime.into()))))
    };
    shared.query(describe).await
}

/// A job, and why it waits if it does. For several tasks, the first that is still live.
#[utoipa::path(get, path = "/v1/jobs/{job}", operation_id = "explain_job",
    params(("job" = String, Path)),
    responses((status = 200, description = "The job and its standing", body = Explanation)))]
pub(super) async fn explain(
    State(shared): App,
    caller: Caller,
    Given(Path(job)): Given<Path<JobRef>>,
) -> Result<Response> {
    let (ids, forecast) =
        (jobs::owned(&shared, &caller, &job).await?, shared.current_forecast().await);
    let app = Arc::clone(&shared);
    let explain = move |store: &Store| {
        let row = store.foremost(&ids)?.ok_or_else(Problem::stopping)?;
        let (cycle, booking) = (&forecast.cycle, booking(&row, &forecast));
        let ranking =
            mention(&row, &forecast).rank.map(|(group, index)| (&cycle.rankings[group], index));
        let status = elastic::status(&row, &forecast);
        let sharer = status.and_then(|status| status.policy.as_deref());
        let decided_by = deciders(ranking.map(|(ranking, _)| ranking), sharer);
        let is_about = |job| {
            status.is_some_and(|status| status.job == job)
                || row.state == "waiting"
                    && (job == row.id || (job == row.submission.id && booking.is_none()))
        };
        let remarks = cycle.notes.remarks.iter().filter(|(job, _)| is_about(*job));
        let mut remarks = Vec::from_iter(remarks.map(|(_, remark)| remark.clone()));
        add_offences(&app, &row, &mut remarks);
        let waits_for = waits_for(store, &row, &forecast)?;
        let references = store.references(named_jobs(&row, &forecast).chain(waits_for.clone()))?;
        Ok(Json(Explanation {
            code: reason(&row, &forecast)
                .map(Reason::code)
                .or(booking.map(|_| "planned"))
                .or(row.is_starting().then_some("starting"))
                .map(String::from),
            rank: ranking.map(|(_, index)| index + 1),
            ranked: ranking.map(|(ranking, _)| ranking.jobs.len()),
            // JSON has no infinity.
            score: ranking.map(|(ranking, index)| ranking.jobs[index].1.clamp(f64::MIN, f64::MAX)),
            overdue: ranking.is_some_and(|(ranking, index)| index < ranking.overdue),
            generation: (!decided_by.is_empty()).then_some(forecast.generation),
            share: status.map(|it| elastic::view(store, &row, it)).transpose()?,
            decided_by,
            waits_for_names: waits_for.iter().map(|&job| references.of(job)).collect(),
            waits_for,
            nodes: node_names(&row, booking, &app.active().cluster),
            predicted_units: booking.map(|booking| booking.units.to_string()),
            remarks,
            amendments: row.submission.amendments.clone(),
            groups: store.groups(&ids)?.into_iter().map(GroupView::from).collect(),
            job: view(row, &caller, &forecast, &references),
        }))
    };
    shared.answer(explain).await
}

/// By hook.
fn deciders(ranking: Option<&Ranking>, sharer: Option<&str>) -> BTreeMap<String, String> {
    let mut deciders = BTreeMap::<String, String>::new();
    for (hook, policy) in ranking.iter().flat_map(|ranking| &ranking.deciders) {
        deciders
            .entry(hook.name().into())
            .and_modify(|blend| *blend += &format!(" + {policy}"))
            .or_insert_with(|| policy.to_string());
    }
    deciders.extend(sharer.map(|policy| (Hook::Share.name().into(), policy.into())));
    deciders
}

fn node_names(row: &JobRow, booking: Option<&Booking>, cluster: &Cluster) -> Vec<String> {
    let units = row.unit_set().or_else(|| Some(booking?.units.clone())).unwrap_or_default();
    // The cluster may have shrunk since the job started.
    let nodes = cluster.nodes_of(&units.intersection(&cluster.units().into()));
    nodes.into_iter().map(|node| cluster.node_name(node).into()).collect()
}

/// A job that breaks a policy may start, or end, before any forecast has seen it.
fn add_offences(shared: &Shared, row: &JobRow, remarks: &mut Vec<String>) {
    let (status, whole) = (shared.status(), JobId(*row.submission.whole.start()));
    for offence in Hook::ALL.iter().filter_map(|&hook| status.offences.get(&(whole, hook))) {
        if !remarks.iter().any(|remark| **remark == **offence) {
            remarks.push(offence.to_string());
        }
    }
}

/// Its live dependencies, and then the jobs that leave its planned units last.
fn waits_for(store: &Store, row: &JobRow, forecast: &Forecast) -> Result<Vec<u64>> {
    let mut jobs = Vec::new();
    if row.ended.is_none() && row.started.is_none() {
        for after in row.dependencies().iter().take(WAITS_FOR_MAX) {
            if let Some(job) = store.first_live(&(after.on.0..=after.through.0))? {
                jobs.push(job);
            }
        }
    }
    if let Some(Reason::Evicting(victims)) = reason(row, forecast) {
        jobs.extend(victims.iter().take(WAITS_FOR_MAX - jobs.len()).map(|victim| victim.0));
    }
    let Some(own) = booking(row, forecast) else { return Ok(jobs) };
    let planned = forecast.cycle.placements.iter().filter(|other| {
        other.booking.start < own.start && other.booking.units.overlaps(&own.units)
    });
    let mut in_the_way: Vec<_> = planned.map(|other| (other.booking.end(), other.job.0)).collect();
    let running = store.running()?.into_iter().filter(|it| it.units.overlaps(&own.units));
    in_the_way.extend(running.map(|it| (it.window.end, it.job.0)));
    in_the_way.sort_unstable();
    let others: Vec<u64> = in_the_way
        .iter()
        .rev()
        .map(|&(_, job)| job)
        .filter(|job| !jobs.contains(job))
        .take(WAITS_FOR_MAX)
        .collect();
    Ok(jobs.into_iter().chain(others).take(WAITS_FOR_MAX).collect())
}
