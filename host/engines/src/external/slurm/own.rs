//! Jobs that were submitted to slotwise, and that it hands to `sbatch`.

use std::io::Write;
use std::path::Path;

use slotwise_controller::Admitted;
use slotwise_core::{JobId, MEMORY_MIB, Outcome, Time};

use super::commands::{cancel, run};
use super::error::Error;
use super::gres::CORE;
use super::listing::{JobRecord, NodeRecord};
use super::progress::{Step, TrackedRun};
use super::receipt::{self, Receipt, SHELL_SUFFIX};
use super::scripts;
use crate::attempt::CANNOT_RUN;
use crate::disk;
use crate::local::{EnvSource, Invocation, Launch, Program};

/// The exit status of a second copy.
const DUPLICATE: i32 = 125;
/// How often a controller that answers may turn a job down before the job fails.
const TRIES_MAX: u32 = 3;
/// How long Slurm and a receipt may disagree.
const DOUBT: Time = 15;

/// Takes the next step for a run that Slurm has.
pub(super) fn follow(
    tracked: &mut TrackedRun,
    launch: &Launch,
    (job, nodes): (&JobRecord, &[NodeRecord]),
    now: Time,
) -> Step {
    let (id, receipt) = (job.job_id.to_string(), Receipt::of(launch));
    let end = receipt.and_then(|it| it.end);
    if let Some(outcome) = job.outcome() {
        if receipt.is_none() && tracked.progress.is_recalled {
            return Ok(Some(tracked.unstarted()));
        }
        // A node that cannot start a job, as when its id is still in use there, cancels it and is
        // drained a moment later. Only that tells it from a job that its owner has cancelled.
        if receipt.is_none() && outcome != Outcome::Failed && tracked.stop.is_none() {
            if nodes.iter().any(|it| tracked.booked_on(&it.name).is_some() && it.down().is_some()) {
                return Ok(Some(tracked.unstarted()));
            } else if now <= job.end_time + 1 {
                return Ok(None);
            }
        }
        return Ok(Some(match (receipt, end) {
            // A signal may have reached the command before the script.
            (_, Some((status, _))) if status < 128 || outcome == Outcome::Failed => {
                tracked.ending_with(status, job.end_time)
            }
            (None, _) if outcome == Outcome::Failed && disk::is_full(&launch.output) => {
                tracked.unstarted()
            }
            (None, _) if outcome == Outcome::Failed => {
                let why = "Slurm could not start it; the daemon's `logs` must be on every node";
                tracked.exit(outcome, Some(CANNOT_RUN), Some(why.into()))
            }
            (Some(_), None) if job.status() == Some(DUPLICATE) => {
                tracked.lost("Slurm forgot the job after it had started")
            }
            _ => tracked.ending(job, outcome),
        }));
    }
    if job.is_completing() {
        return Ok(None);
    }
    if job.is_pending() {
        if tracked.stop.is_some() || tracked.progress.setback.is_some() {
            tracked.progress.is_recalled = true;
            cancel(&id, &["--state=PENDING"])?;
        }
        return Ok(None);
    }
    let is_ghost = end.is_some() && tracked.is_doubted_for(DOUBT, now);
    if end.is_none() {
        tracked.progress.in_doubt_since = None;
        tracked.enforce_walltime(job.start_time, now);
    }
    if is_ghost || tracked.must_stop(now) {
        cancel(&id, &[])?;
    } else if let Some(checkpoint) = launch.checkpoint.filter(|_| !tracked.progress.is_warned) {
        let lead = tracked.run.walltime.checked_sub(checkpoint.delay).filter(|&lead| lead > 0);
        if tracked.stop.is_some()
            || lead.is_some_and(|lead| job.start_time + Time::from(lead) <= now)
        {
            match scripts::step_signal(launch) {
                Some(signal) => cancel(&id, &[&format!("--signal={signal}")])?,
                None => cancel(&id, &["--full", &format!("--signal={}", checkpoint.signal)])?,
            }
            tracked.progress.is_warned = true;
        }
    }
    Ok(None)
}

/// Takes the next step for a run that Slurm does not have, and that has left no receipt.
pub(super) fn begin(
    tracked: &mut TrackedRun,
    (launch, group, envs): (&Launch, &Admitted, &EnvSource),
    (mut flags, nodes): (Vec<String>, &[NodeRecord]),
    now: Time,
) -> Step {
    if tracked.progress.setback.is_some() {
        return Ok(Some(tracked.unstarted()));
    }
    if let Some((TRIES_MAX.., why)) = &tracked.progress.refusals {
        return Ok(Some(tracked.exit(Outcome::Failed, Some(CANNOT_RUN), Some(why.to_string()))));
    }
    if tracked.stop.is_some() || tracked.is_late(now) || disk::is_full(&launch.output) {
        return Ok(Some(tracked.unstarted()));
    }
    flags.extend(size_flags(tracked, nodes, group.spec.script.and_then(|it| it.terms.tasks)));
    let job_env = &envs(JobId(*group.whole.start())).map_err(Error::Unwritable)?;
    match submit(Invocation { job_env, program: &Program::of(&group.spec), launch }, flags) {
        Err(Error::Unwritable(cause)) if disk::lacks_room(&cause) => Ok(Some(tracked.unstarted())),
        submitted => submitted.map(|()| None),
    }
}

/// `tasks` is how many the job's script would have `srun` start.
fn size_flags(tracked: &TrackedRun, nodes: &[NodeRecord], tasks: Option<u32>) -> Vec<String> {
    let held = &tracked.run.nodes;
    let records = || nodes.iter().filter(|node| tracked.booked_on(&node.name).is_some());
    let names = Vec::from_iter(held.iter().map(|(name, _)| name.as_str())).join(",");
    let least = |level: &str| held.iter().map(|(_, it)| it.get(level).copied().unwrap_or(0)).min();
    let cores = u32::try_from(least(CORE).unwrap_or(1)).unwrap_or(u32::MAX).max(1);
    let per_node = tasks.unwrap_or(1).div_ceil(held.len().max(1) as u32).clamp(1, cores);
    let mut flags = vec![
        format!("--nodelist={names}"),
        format!("--nodes={}", held.len()),
        format!("--ntasks-per-node={per_node}"),
    ];
    let tasks = tasks.map(|all| all.clamp(held.len() as u32, per_node * held.len() as u32));
    flags.extend(tasks.map(|all| format!("--ntasks={all}")));
    // The daemon stops it to the second. Slurm's limit is for when there is no daemon.
    flags.extend(tracked.minutes().map(|minutes| format!("--time={minutes}")));
    let threads = records().map(NodeRecord::cpus_per_core).min().unwrap_or(1);
    flags.push(format!("--cpus-per-task={}", cores / per_node * threads));
    if records().all(|node| tracked.booked_on(&node.name) == Some(&node.to_node().amounts)) {
        flags.extend(["--exclusive".into(), "--mem=0".into()]);
    } else if let Some(mib @ 1..) = least(MEMORY_MIB) {
        flags.push(format!("--mem={mib}M"));
    }
    let levels = || held.iter().take(1).flat_map(|(_, amounts)| amounts.keys());
    // `gpu:a100` counts the same devices as `gpu`, and Slurm takes only one of the two.
    let is_named = |level: &&String| match level.split_once(':') {
        Some((name, _)) => name != CORE && least(level) > Some(0),
        None if [CORE, MEMORY_MIB].contains(&level.as_str()) => false,
        None => !levels().any(|it| it.starts_with(&format!("{level}:")) && least(it) > Some(0)),
    };
    let gres = levels().filter(is_named).filter_map(|level| {
        least(level)
            .filter(|&count| count > 0)
            .map(|count| format!("{}:{count}", level.trim_start_matches("gres/")))
    });
    let gres = Vec::from_iter(gres).join(",");
    if !gres.is_empty() {
        flags.push(format!("--gres={gres}"));
    }
    flags
}

fn submit(invocation: Invocation<'_>, mut flags: Vec<String>) -> Result<(), Error> {
    let launch = invocation.launch;
    // The nodes know the folder of the logs by its real path.
    let folder = launch.output.with_file_name("").canonicalize().map_err(Error::Unwritable)?;
    let output = folder.join(launch.output.file_name().unwrap_or_default());
    let file = |text: String| {
        let mut file = tempfile::NamedTempFile::new()?;
        file.write_all(text.as_bytes()).map(|()| file)
    };
    // The user's environment must not reach `sbatch`, which runs as the daemon.
    let env: std::collections::BTreeMap<_, _> = scripts::exported(invocation).collect();
    let env = env.iter().map(|(name, value)| format!("{name}={value}\0"));
    let env = file(env.collect()).map_err(Error::Unwritable)?;
    let script = file(script(invocation, &output)?).map_err(Error::Unwritable)?;
    if let Some(owner) = launch.owner {
        flags.extend([format!("--uid={}", owner.uid), format!("--gid={}", owner.gid)]);
    }
    flags.extend([
        "--no-requeue".into(),
        "--chdir=/".into(),
        "--open-mode=append".into(),
        format!("--output={}", output.to_string_lossy().replace('%', "%%")),
        format!("--export-file={}", env.path().display()),
        script.path().display().to_string(),
    ]);
    run("sbatch", &flags).map(drop)
}

fn script(invocation: Invocation<'_>, log: &Path) -> Result<String, Error> {
    let Invocation { program, launch, .. } = invocation;
    let (receipt, preamble) = (receipt::path(log, launch), scripts::preamble(invocation, log)?);
    let quote = |text: &str| shlex::try_quote(text).map(String::from);
    let (receipt, folder) =
        (quote(&receipt.to_string_lossy())?, quote(&program.folder.to_string_lossy())?);
    let words: Vec<String> =
        invocation.words().iter().map(|word| quote(word)).collect::<Result<_, _>>()?;
    let warning = launch.checkpoint.map(|it| it.signal).unwrap_or_default();
    let umask = program.inheritance.umask.map_or(String::new(), |it| format!("umask {it}; "));
    // The shell outlives the signals, since Slurm kills what is left once it has gone.
    Ok(format!(
        r#"#!/bin/sh
slotwise_run={SHELL_SUFFIX}
command -p ln -sn started$slotwise_run {receipt} 2>/dev/null || exit {DUPLICATE}
slotwise_stopped=
trap : {warning}
trap slotwise_stopped=1 TERM
({umask}cd {folder} || exit {CANNOT_RUN}; {preamble}exec {})
slotwise_status=$?
test -n "$slotwise_stopped" || command -p ln -sfn $slotwise_status$slotwise_run {receipt}
exit $slotwise_status
"#,
        words.join(" ")
    ))
}
