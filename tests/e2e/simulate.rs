//! Replaying logs.

use std::io::Write;

use serde_json::json;

use crate::support::{Finished, Folder, column, rogue};

/// Rows of `(submitted, runtime, processors, walltime)`.
pub fn log(processors: u32, jobs: &[(u32, u32, u32, u32)]) -> String {
    let row = |(id, (submitted, runtime, asked, walltime)): (usize, &(u32, u32, u32, u32))| {
        format!("{id} {submitted} -1 {runtime} -1 -1 -1 {asked} {walltime} -1 1 1 1 1 1 1 -1 -1\n")
    };
    format!("; MaxProcs: {processors}\n") + &jobs.iter().enumerate().map(row).collect::<String>()
}

fn simulate(log: &str, flags: &[&str]) -> Finished {
    Folder::new().write("log.swf", log).run(&[&["simulate", "log.swf", "--json"], flags].concat())
}

/// The first job ends early, the second is wide, and the third fits beside the first.
const JOBS: [(u32, u32, u32, u32); 3] = [(0, 100, 3, 200), (10, 50, 4, 50), (20, 150, 1, 150)];

#[test]
fn the_figures_of_a_small_log_are_those_worked_out_on_paper() {
    for scale in [1, 1000] {
        let log = log(
            4 * scale,
            &JOBS.map(|(submitted, runtime, asked, walltime)| {
                (submitted, runtime, asked * scale, walltime)
            }),
        );
        let fcfs = simulate(&log, &["--place", "fcfs"]).exits(0).json();
        assert_eq!([&fcfs["jobs"], &fcfs["total_wait"], &fcfs["max_wait"]], [3, 90 + 130, 130]);
        assert_eq!(fcfs["utilisation"], 650.0 / (4.0 * 300.0));
        for place in ["easy", "conservative"] {
            let backfilled = simulate(&log, &["--place", place]).exits(0).json();
            assert_eq!(
                (&backfilled["total_wait"], &backfilled["faults"]),
                (&json!(160), &json!([]))
            );
            assert!(
                (backfilled["mean_bounded_slowdown"].as_f64().unwrap() - (1.0 + 4.2 + 1.0) / 3.0)
                    .abs()
                    < 1e-9
            );
        }
    }
}

#[test]
fn an_unsorted_gzipped_log_replays_the_same_and_counts_what_it_skips() {
    let text = log(4, &[JOBS[2], (5, 0, 1, 1), JOBS[0], (5, 1, 9, 1), JOBS[1]]) + "oops\n";
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(text.as_bytes()).unwrap();
    let (folder, bytes) = (Folder::new(), encoder.finish().unwrap());
    let replay = folder
        .write("log.swf.gz", &bytes)
        .run(&["simulate", "log.swf.gz", "--json"])
        .exits(0)
        .json();
    assert_eq!([&replay["total_wait"], &replay["skipped"]], [160, 3]);
    assert!(
        folder
            .run(&["simulate", "log.swf.gz"])
            .stdout
            .contains("1 because the job is wider than the machine, first on line 5")
    );
    folder
        .write("cut.swf.gz", &bytes[..bytes.len() - 9])
        .run(&["simulate", "cut.swf.gz"])
        .complains(2, "cut.swf.gz: cannot be read");
}

#[test]
fn a_log_without_a_size_or_without_jobs_says_so() {
    simulate(&log(4, &JOBS).replace("MaxProcs", "Note"), &[]).complains(2, "pass --processors");
    simulate("JobID|User\n1|x\n", &[]).complains(2, "expected the Standard Workload Format");
}

#[test]
fn a_policy_that_keeps_failing_is_set_aside_for_longer_and_longer() {
    let jobs: Vec<_> = (0..1000).map(|second| (second, 1, 1, 1)).collect();
    let replay = simulate(&log(1, &jobs), &["--order", &rogue(), "--set", "order.misdeed=trap"])
        .exits(0)
        .json();
    assert_eq!(column(&replay["faults"], "cause"), "trap set-aside");
    // At 0, 1 and 2, and then 10, 20, 40, 80, 160 and 320 s later.
    assert_eq!(column(&replay["faults"], "count"), "9 991");
}

#[test]
fn a_replay_that_cannot_finish_fails_with_the_reason() {
    let (log, rogue) = (log(4, &JOBS[..1]), rogue());
    simulate(&log, &["--order", &rogue, "--set=order.misdeed=trap", "--on-failure=pause"])
        .complains(1, "is in a paused queue");
    simulate(&log, &["--place", &rogue, "--set=place.misdeed=procrastinate"])
        .complains(1, "is always booked for later");
}
