//! Measuring the daemon, through the release binary.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::iter::repeat_n;
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;

use crate::lab::{Lab, succeed, timed};
use crate::served::{BLOCKED, Daemon};
use crate::workload::Dice;

const SMALL: &str = "node=1/core=8";
const LARGE: &str = "switch=32/node=32/core=32";
const TASKS: u32 = 2000;
const ROUNDS: usize = 7;
const CLIENTS: u32 = 16;
const SUBMISSIONS_EACH: u32 = 1000;
const QUERIES: usize = 100;
const IDLE: Duration = Duration::from_secs(10);
const REST: Duration = Duration::from_secs(60);

pub(crate) fn run(lab: &Lab) -> Result<()> {
    array_throughput(&Daemon::start(lab, SMALL)?)?;
    submission_rate(&Daemon::start(lab, SMALL)?)?;
    query_latency(&Daemon::start(lab, SMALL)?)?;
    deep_queues(lab)
}

fn array_throughput(daemon: &Daemon) -> Result<()> {
    let mut pairs = Vec::new();
    for _ in 0..ROUNDS {
        let xargs = timed(|| {
            succeed(
                Command::new("sh")
                    .args(["-c", &format!("seq {TASKS} | xargs -P8 -n1 /bin/true")])
                    .env_remove("LD_LIBRARY_PATH"),
            )
        })?;
        let ours = timed(|| {
            daemon
                .cli(&["submit", "--array", &format!("1-{TASKS}"), "/bin/true"])
                .and_then(|()| daemon.cli(&["wait"]))
        })?;
        pairs.push((xargs.div_duration_f64(ours), ours, xargs));
    }
    pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
    let ((ratio, ours, xargs), (worst, best)) =
        (pairs[ROUNDS / 2], (pairs[0].0, pairs[ROUNDS - 1].0));
    println!(
        "array of {TASKS}: {ratio:.2} of the rate of xargs ({ours:.2?} against {xargs:.2?}); from {worst:.2} to {best:.2} in {ROUNDS} rounds"
    );
    Ok(())
}

fn submission_rate(daemon: &Daemon) -> Result<()> {
    daemon.block()?;
    let client = || -> Result<()> {
        for _ in 0..SUBMISSIONS_EACH {
            daemon.http("POST /v1/jobs", r#"{"command": ["/bin/true"]}"#)?;
        }
        Ok(())
    };
    let time = timed(|| {
        thread::scope(|scope| {
            let clients: Vec<_> = (0..CLIENTS).map(|_| scope.spawn(client)).collect();
            for client in clients {
                client.join().expect("a client does not panic")?;
            }
            Ok(())
        })
    })?;
    let mut file = File::create(daemon.lab.folder.path().join("probe"))?;
    let syncs = timed(|| {
        for _ in 0..500 {
            file.write_all(&[0; 4096])?;
            file.sync_data()?;
        }
        Ok(())
    })?;
    let rate = f64::from(CLIENTS * SUBMISSIONS_EACH) / time.as_secs_f64();
    println!(
        "{rate:.0} durable submissions a second from {CLIENTS} clients; the disk syncs {:.0} times a second",
        500.0 / syncs.as_secs_f64()
    );
    Ok(())
}

fn query_latency(daemon: &Daemon) -> Result<()> {
    daemon.block()?;
    daemon.cli(&["submit", "--array", "1-100000", "/bin/true"])?;
    while !daemon.http("GET /v1/jobs/100000", "")?.contains(r#""code":"planned""#) {
        thread::sleep(Duration::from_millis(100));
    }
    for route in [
        "/v1/jobs/50000",
        "/v1/jobs?limit=100&after=50000",
        "/v1/jobs?limit=1000",
        "/v1/nodes",
        "/v1/policy",
    ] {
        let mut times = Vec::new();
        for _ in 0..QUERIES {
            // Each submission sets off a cycle and a forecast, for the query to compete with.
            daemon.http("POST /v1/jobs", r#"{"command": ["/bin/true"]}"#)?;
            times.push(timed(|| daemon.http(&format!("GET {route}"), "").map(drop))?);
        }
        times.sort();
        println!(
            "{route} with 100,000 jobs waiting: median {:.1?}, longest {:.1?}",
            times[QUERIES / 2],
            times[QUERIES - 1]
        );
    }
    Ok(())
}

fn deep_queues(lab: &Lab) -> Result<()> {
    let short = refill_latency(&Daemon::start(lab, LARGE)?, 0)?;
    let daemon = Daemon::start(lab, LARGE)?;
    let long = refill_latency(&daemon, 988)?;
    println!(
        "from `cancel` to the next start: median {short:.1?} with 10,000 jobs waiting, and {long:.1?} with a million, {:.2} times that; the daemon has had {} MB at most",
        long.div_duration_f64(short),
        daemon.peak_megabytes()?
    );

    // The last forecast is yet to come, after a pause that follows its cost.
    thread::sleep(REST);
    println!("then idle for {IDLE:?}: {} ticks of CPU time", ticks_in(&daemon, IDLE)?);
    Ok(())
}

fn ticks_in(daemon: &Daemon, time: Duration) -> Result<u64> {
    let before = daemon.cpu_ticks()?;
    thread::sleep(time);
    Ok(daemon.cpu_ticks()? - before)
}

/// Frees one node at a time in a full cluster. 10,000 jobs of all shapes wait, and so many thousands behind them.
fn refill_latency(daemon: &Daemon, thousands: u32) -> Result<Duration> {
    let submit = |request: &str, walltime: u32, tasks: u32| {
        let job = json!({
            "command": BLOCKED, "folder": daemon.lab.folder.path(), "request": request,
            "walltime": walltime, "array": format!("1-{tasks}"),
        });
        daemon.http("POST /v1/jobs", &job.to_string()).map(drop)
    };
    submit("node=1", 86_400, 1024)?;
    let mut dice = Dice(1);
    for tasks in repeat_n(10, 1000).chain(repeat_n(1000, thousands as usize)) {
        submit(&dice.request(), dice.walltime(), tasks)?;
    }
    thread::sleep(Duration::from_secs(2));

    let mut times = Vec::new();
    for task in 1..=QUERIES / 5 {
        thread::sleep(Duration::from_millis(500));
        let mut events = BufReader::new(daemon.ask("GET /v1/events", "")?).lines();
        events.next().context("there are no events")??;
        times.push(timed(|| {
            daemon.http(&format!("POST /v1/jobs/1.{task}/cancel"), "")?;
            let start =
                events.find(|line| line.as_ref().map_or(true, |line| line.contains("running")));
            Ok(start.context("the events have ended")?.map(drop)?)
        })?);
    }
    times.sort();
    println!(
        "with {} thousand waiting, the longest refill took {:.1?}",
        10 + thousands,
        times[times.len() - 1]
    );
    Ok(times[times.len() / 2])
}
