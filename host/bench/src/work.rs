//! A guard against regressions that no busy machine can trip: the instructions of one cycle and of a
//! replay, as callgrind counts them.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::lab::{Lab, output};
use crate::workload::{Dice, Kind};

const QUEUES: [u32; 2] = [1000, 10_000];
/// Ten times the jobs may cost this many times the instructions. A quadratic path would cost 100.
const GROWTH_MAX: f64 = 25.0;
/// How many jobs run at once, in two replays that are otherwise the same.
const RUNNING: [u32; 2] = [50, 1000];
const REPLAYED: u32 = 3000;
/// A slot set that is built anew in each cycle makes the second replay cost eight times the first.
const REPLAY_GROWTH_MAX: f64 = 3.0;

/// Ten times the jobs of a log that overloads its machine may cost this many times the instructions.
const BACKLOG_GROWTH_MAX: f64 = 13.0;
/// The policies of such a replay, and its instructions for each job: what it takes, and about a quarter more.
const BACKLOG_BUDGETS: [(&str, &str, u64); 4] = [
    ("fifo", "easy", 52_000),
    ("sjf", "fcfs", 58_000),
    ("fairshare", "easy", 117_000),
    ("fifo", "conservative", 465_000),
];

/// Makes a scenario of so many jobs.
type Scenario = fn(u32) -> Value;
/// Queues in which most jobs wait although units are free, each with its `place` policy.
const HELD_BACK: [(&str, &str, Scenario); 4] = [
    ("a group behind a group", "conservative", linked_groups),
    ("arrays at their quota", "conservative", arrays_at_quota),
    ("a queue at its max_running", "conservative", crowded_queue),
    ("a queue at its max_running", "easy", crowded_queue),
];

/// Instructions for each job of the longer queue: what it takes, and about a quarter more.
fn budget(kind: Kind) -> u64 {
    match kind {
        Kind::Nodes => 16_500,
        Kind::Mixed => 73_000,
        Kind::Arrays => 17_000,
        Kind::Quotas => 85_000,
        Kind::Large => 305_000,
        Kind::Gpus => 73_000,
        Kind::Memory => 185_000,
        Kind::Filters => 210_000,
        Kind::Dependencies => 108_000,
        Kind::Containers => 22_000,
        Kind::Select => 107_000,
    }
}

pub(crate) fn run(lab: &Lab) -> Result<()> {
    let mut excesses = Vec::new();
    for kind in Kind::all() {
        let [short, long] = QUEUES.map(|jobs| instructions(lab, kind, jobs));
        let (short, long) = (short?, long?);
        let (each, growth) = (long / u64::from(QUEUES[1]), long as f64 / short as f64);
        println!(
            "{}: {each} instructions a job, of {} allowed; ten times the jobs take {growth:.1} times as many",
            kind.name(),
            budget(kind)
        );
        if each > budget(kind) || growth > GROWTH_MAX {
            excesses.push(kind.name());
        }
    }
    let [few, many] = RUNNING.map(|running| replay_instructions(lab, running));
    let growth = many? as f64 / few? as f64;
    println!("replay: twenty times the running jobs take {growth:.1} times the instructions");
    excesses.extend((growth > REPLAY_GROWTH_MAX).then_some("replay".into()));
    for (order, place, budget) in BACKLOG_BUDGETS {
        let [short, long] = QUEUES.map(|jobs| backlog_instructions(lab, jobs, [order, place]));
        let (short, long) = (short?, long?);
        let (each, growth) = (long / u64::from(QUEUES[1]), long as f64 / short as f64);
        println!(
            "backlog under {order} and {place}: {each} instructions a job, of {budget} allowed; ten times the jobs take {growth:.1} times as many"
        );
        excesses.extend(
            (each > budget || growth > BACKLOG_GROWTH_MAX).then(|| format!("{order} and {place}")),
        );
    }
    for (name, place, scenario) in HELD_BACK {
        let [short, long] = QUEUES.map(|jobs| scenario_instructions(lab, scenario(jobs), place));
        let growth = long? as f64 / short? as f64;
        println!(
            "{name} under {place}: ten times the jobs take {growth:.1} times the instructions"
        );
        excesses.extend((growth > BACKLOG_GROWTH_MAX).then(|| format!("{name} under {place}")));
    }
    ensure!(excesses.is_empty(), "planning has become more work: {}", excesses.join(", "));
    Ok(())
}

fn instructions(lab: &Lab, kind: Kind, jobs: u32) -> Result<u64> {
    let scenario = lab.write("scenario.json", kind.scenario(jobs))?;
    let (plan, total) = count(lab, &["plan", &scenario, "--on-failure=pause"])?;
    ensure!(plan["unplanned"][0].is_null(), "{}: {}", kind.name(), plan["unplanned"][0]);
    Ok(total)
}

/// A job comes every ten seconds, finds room at once, and ends well before its walltime.
fn replay_instructions(lab: &Lab, running: u32) -> Result<u64> {
    let row = |job: u32| {
        let (submitted, runtime, cores) = (10 * job, 10 * running + job % 7, 1 + job % 11);
        let walltime = 2 * runtime;
        format!(
            "{job} {submitted} 0 {runtime} {cores} -1 -1 {cores} {walltime} -1 1 1 1 1 1 1 -1 -1\n"
        )
    };
    let rows = String::from_iter((1..=REPLAYED).map(row));
    let log = lab.write("log.swf", format!("; MaxProcs: 8192\n{rows}"))?;
    Ok(count(lab, &["simulate", &log, "--place=easy"])?.1)
}

/// Jobs of four users come twice as fast as they can run, all on one day.
fn backlog_instructions(lab: &Lab, jobs: u32, [order, place]: [&str; 2]) -> Result<u64> {
    let mut dice = Dice(1);
    let row = |job: u32| {
        let (cores, runtime, user) = (1 << dice.below(6), 1 + dice.below(24), dice.below(4));
        let walltime = runtime + dice.below(100);
        format!(
            "{job} {job} 0 {runtime} {cores} -1 -1 {cores} {walltime} -1 1 {user} 1 1 1 1 -1 -1\n"
        )
    };
    let log = lab
        .write("log.swf", format!("; MaxProcs: 64\n{}", String::from_iter((1..=jobs).map(row))))?;
    Ok(count(lab, &["simulate", &log, "--order", order, "--place", place])?.1)
}

fn scenario_instructions(lab: &Lab, mut scenario: Value, place: &str) -> Result<u64> {
    scenario["cluster"] = json!([{ "shape": "node=4/core=8" }]);
    let file = lab.write("held.json", scenario.to_string())?;
    Ok(count(lab, &["simulate", &file, "--place", place])?.1)
}

/// The tasks of two groups take turns in the queue, and the second group waits for all of the first.
fn linked_groups(tasks: u32) -> Value {
    let each = tasks / 2;
    json!({ "jobs": [{ "id": 1, "request": "core=1", "walltime": 600, "groups": [
        { "name": "a", "count": each, "runtime": 100 },
        { "name": "b", "count": each, "runtime": 100, "after": [{ "group": "a", "link": "all" }] },
    ] }] })
}

/// Each task of the second array starts from behind all of the first.
fn arrays_at_quota(tasks: u32) -> Value {
    let array = |id: u32, user: &str, runtime: u32| {
        json!({
            "id": id, "user": user, "request": "core=1", "walltime": 600, "runtime": runtime,
            "array": format!("1-{}", tasks / 2),
        })
    };
    json!({
        "quotas": [{ "user": "/", "max": { "core": 8 } }],
        "jobs": [array(1, "a", 100), array(tasks, "b", 77)],
    })
}

fn crowded_queue(jobs: u32) -> Value {
    let job = |id: u32| json!({ "id": id, "request": "core=1", "walltime": 600, "runtime": 50 + id % 40 });
    json!({ "queues": { "default": { "max_running": 4 } }, "jobs": Vec::from_iter((1..=jobs).map(job)) })
}

/// What a command prints, and the instructions of its events and cycles.
fn count(lab: &Lab, words: &[&str]) -> Result<(Value, u64)> {
    let mut callgrind = Command::new("valgrind");
    callgrind
        .args(["--quiet", "--tool=callgrind", "--callgrind-out-file=counts"])
        .args(["--toggle-collect=*Scheduler::apply", "--toggle-collect=*Scheduler>::cycle"])
        .arg(&lab.binary)
        .args(words)
        .args(["--json", "--limit=time=3600"]);
    let printed = serde_json::from_slice(&output(callgrind.current_dir(&lab.folder))?)?;
    let counts = fs::read_to_string(lab.folder.path().join("counts"))?;
    let total = counts.lines().find_map(|line| line.strip_prefix("totals: ")?.parse().ok());
    Ok((printed, total.filter(|&total| total > 0).context("callgrind saw no cycle")?))
}
