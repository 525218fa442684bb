//! One cycle: against other planners, and as the queue grows.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::lab::{Lab, best_of, output, outside};
use crate::workload::Kind;

pub(crate) fn against_peers(lab: &Lab, peer: Option<&str>) -> Result<()> {
    let Some(runner) = outside("tools/check.py") else { return Ok(()) };
    let mut check = Command::new("python3");
    check.arg(&runner).arg(&lab.binary).arg("speed");
    let status = check.args(peer.iter().flat_map(|peer| ["--peer", peer])).status()?;
    ensure!(status.success(), "a plan differs, or takes more than twice the baseline's time");

    for (name, jobs) in [("mixed", 100_000), ("large", 10_000)] {
        let generate = |jobs: u32| {
            let mut generator = Command::new("python3");
            generator.arg(runner.with_file_name("workload.py"));
            Ok(String::from_utf8(output(generator.args([name, "--jobs", &jobs.to_string()]))?)?)
        };
        growth(lab, &format!("the baseline's {name}"), jobs, generate)?;
    }
    Ok(())
}

pub(crate) fn at_scale(lab: &Lab) -> Result<()> {
    for kind in Kind::all() {
        growth(lab, &kind.name(), 100_000, |jobs| Ok(kind.scenario(jobs)))?;
    }
    let write = |kind: Kind| lab.write(&format!("{}.json", kind.name()), kind.scenario(10_000));
    let scenarios = [write(Kind::Mixed)?, write(Kind::Gpus)?, write(Kind::Memory)?];
    let [plain, unused, used] = best_of(7, scenarios, |scenario| lab.cycle(scenario))?;
    println!(
        "GPUs and memory on every node: {:.2} times the time, and {:.2} if jobs ask for memory",
        unused.div_duration_f64(plain),
        used.div_duration_f64(plain)
    );
    Ok(())
}

/// Compares a queue with its first tenth.
fn growth(
    lab: &Lab,
    name: &str,
    jobs: u32,
    generate: impl Fn(u32) -> Result<String>,
) -> Result<()> {
    let (short, long) =
        (lab.write("short.json", generate(jobs / 10)?)?, lab.write("long.json", generate(jobs)?)?);
    let megabytes = lab.peak_megabytes(&["plan", &long, "--json"])?;
    let [short, long] = best_of(3, [short, long], |scenario| lab.cycle(scenario))?;
    println!(
        "{name}: {} jobs in {short:.1?}; {jobs} in {long:.2?}, {:.1} times that, and {megabytes} MB",
        jobs / 10,
        long.div_duration_f64(short)
    );
    Ok(())
}
