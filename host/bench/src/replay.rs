//! Replaying logs: against a plain simulator, as a log grows, and on several cores.

use std::fmt::Write;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::lab::{Lab, best_of, outside, succeed, timed};
use crate::workload::Dice;

const PLAIN_EASY: &str = "import easy, pathlib, sys
machine, jobs, _ = easy.load(pathlib.Path(sys.argv[1]))
easy.simulate(machine, jobs, easy.POLICIES['EASY'])";

pub(crate) fn run(lab: &Lab) -> Result<()> {
    let easy = |log: &str| timed(|| succeed(&mut lab.slotwise(&["simulate", log, "--place=easy"])));
    for name in ["HPC2N-2002-2.2-cln", "CEA-Curie-2011-2.1-cln"] {
        let Some((tools, log)) = outside("tools").zip(outside(&format!("traces/{name}.swf.gz")))
        else {
            continue;
        };
        let log = log.display().to_string();
        let [easy, adaptive, plain] = best_of(3, [0, 1, 2], |contestant| {
            let mut python = Command::new("python3");
            python.args(["-B", "-c", PLAIN_EASY, &log]).current_dir(&tools);
            let adaptive = ["simulate", &log, "--order=adaptive", "--place=adaptive"];
            let easy = lab.slotwise(&["simulate", &log, "--place=easy"]);
            cpu_time(&mut [easy, lab.slotwise(&adaptive), python][*contestant])
        })?;
        println!(
            "{name} under EASY: {easy:.2?}, {:.2} times as fast as easy.py's {plain:.2?}; under adaptive {adaptive:.2?}, {:.2} times as long",
            plain.div_duration_f64(easy),
            adaptive.div_duration_f64(easy)
        );
    }

    let logs = [lab.write("short.swf", log(100_000)?)?, lab.write("long.swf", log(1_000_000)?)?];
    let [short, long] = best_of(2, logs, |log| easy(log))?;
    let ratio = long.div_duration_f64(short);
    println!("a log of 100,000 jobs: {short:.2?}; of a million: {long:.2?}, {ratio:.1} times that");

    let before = children_seconds()?;
    let time = timed(|| succeed(&mut lab.slotwise(&["compare", "short.swf"])))?;
    let cores = (children_seconds()? - before) / time.as_secs_f64();
    println!("compare on the shorter one: {time:.2?}, with {cores:.2} cores busy");
    Ok(())
}

fn cpu_time(command: &mut Command) -> Result<Duration> {
    let before = children_seconds()?;
    succeed(command)?;
    Ok(Duration::from_secs_f64(children_seconds()? - before))
}

fn children_seconds() -> Result<f64> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
}

/// Jobs for 256 processors, which arrive so as to keep four in five of them busy.
fn log(jobs: u32) -> Result<String> {
    let (mut dice, mut text, mut submitted) = (Dice(1), String::from("; MaxProcs: 256\n"), 0);
    for id in 1..=jobs {
        let (size, walltime, user) = (dice.size(128), dice.walltime(), dice.size(64));
        let runtime = 1 + dice.below(walltime);
        writeln!(
            text,
            "{id} {submitted} 0 {runtime} {size} -1 -1 {size} {walltime} -1 1 {user} 1 -1 -1 -1 -1 -1"
        )?;
        submitted += u64::from(dice.below(1 + 2 * size * runtime / 205));
    }
    Ok(text)
}
