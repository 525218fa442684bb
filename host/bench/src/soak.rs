//! A long run of the daemon, over which what it holds must level off.

use std::fs;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::lab::Lab;
use crate::served::Daemon;

const SWAPS: usize = 1000;
const JOBS_PER_SWAP: usize = 200;
/// Those that are not in an array.
const SINGLES_PER_SWAP: usize = 20;
const SHAPE: &str = "node=2/core=4";

pub(crate) fn run(lab: &Lab) -> Result<()> {
    let (daemon, mut samples) = (Daemon::start(lab, SHAPE)?, Vec::new());
    println!("jobs\tswaps\tMiB\tfiles\tthreads");
    for swap in 1..=SWAPS {
        let submit = |job: Value| daemon.http("POST /v1/jobs", &job.to_string());
        let array = format!("1-{}", JOBS_PER_SWAP - SINGLES_PER_SWAP);
        submit(json!({"command": ["/bin/true"], "array": array, "name": format!("array {swap}")}))?;
        for single in 0..SINGLES_PER_SWAP {
            let (request, project) =
                (format!("core={}", 1 + single % 4), format!("p{}", single % 7));
            submit(json!({"command": ["/bin/true"], "request": request, "project": project}))?;
        }
        let order = ["fifo", "sjf", "fairshare", "adaptive"][swap % 4];
        daemon.lab.write("site.wasm.new", fs::read(format!("plugins/dist/{order}.wasm"))?)?;
        let folder = daemon.lab.folder.path();
        fs::rename(folder.join("site.wasm.new"), folder.join("site.wasm"))?;
        if swap == 1 {
            let config = format!(
                "cluster = [{{ shape = '{SHAPE}' }}]\npolicy.order = 'site.wasm'\nshadow.place = 'easy'"
            );
            daemon.lab.write("config.toml", config)?;
        }
        let status: Value = serde_json::from_str(&daemon.http("POST /v1/policy/reload", "")?)?;
        ensure!(
            status["generation"] == swap + 1,
            "swap {swap} gave generation {}",
            status["generation"]
        );
        daemon.http("GET /v1/jobs", "")?;
        daemon.http("POST /v1/wait", "")?;
        let [memory, files, threads] = daemon.footprint()?;
        samples.push([memory, files, threads]);
        if swap % (SWAPS / 10) == 0 {
            println!("{}\t{swap}\t{}\t{files}\t{threads}", swap * JOBS_PER_SWAP, memory >> 10);
        }
    }
    let succeeded =
        format!("slotwise_jobs_ended_total{{state=\"succeeded\"}} {}", SWAPS * JOBS_PER_SWAP);
    ensure!(daemon.http("GET /metrics", "")?.contains(&succeeded), "not every job succeeded");
    for (index, what) in ["memory", "open files", "threads"].into_iter().enumerate() {
        let mean = |quarter: usize| {
            samples
                .iter()
                .skip(quarter * SWAPS / 4)
                .take(SWAPS / 4)
                .map(|it| it[index] as f64)
                .sum::<f64>()
        };
        let growth = mean(3) / mean(1);
        println!("{what}: the last quarter has {growth:.2} times that of the second");
        ensure!(growth < 1.15, "it does not level off");
    }
    Ok(())
}
