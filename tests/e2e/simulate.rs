//! Replaying logs.

use std::io::Write;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::daemon::Daemon;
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
pub const JOBS: [(u32, u32, u32, u32); 3] = [(0, 100, 3, 200), (10, 50, 4, 50), (20, 150, 1, 150)];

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
    simulate("1,0,5\n", &[]).complains(2, "expected the Standard Workload Format");
    simulate("JobID|User\n1|x\n", &[]).complains(2, "line 1: the header lacks Submit");
    simulate(&log(4, &JOBS), &["--format", "sacct"]).complains(2, "has no header");
    simulate(&log(4, &JOBS[..1]), &["--cluster", "node=2"]).complains(2, "no job fits");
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

/// [`JOBS`] as Slurm would tell them, with a step.
const EXPORT: &str = "\
JobID|JobName|User|Partition|Submit|Start|Elapsed|Timelimit|AllocTRES|State
1|=1+1|@u1|long|2024-03-01T00:00:00|2024-03-01T00:00:00|00:01:40|00:03:20|cpu=3,node=1|COMPLETED
1.batch|batch|||2024-03-01T00:00:00|2024-03-01T00:00:00|00:01:40||cpu=3,node=1|COMPLETED
2|a,\"b\"|u2|long|2024-03-01T00:00:10|2024-03-01T00:01:40|00:00:55|00:00:50|cpu=4,node=2|TIMEOUT
3_7|c|u2|quick|2024-03-01T00:00:20|2024-03-01T00:02:35|00:02:30|00:02:30|cpu=1,node=1|FAILED
";

#[test]
fn a_sacct_export_and_a_batsim_workload_replay_like_the_same_log() {
    let export = simulate(EXPORT, &[]).exits(0);
    assert!(export.stderr.contains("replaying on 4 processors"), "{export:?}");
    assert_eq!([&export.json()["total_wait"], &export.json()["skipped"]], [160, 1]);

    let jobs = JOBS.map(|(subtime, runtime, res, walltime)| {
        json!({"id": subtime, "subtime": subtime, "res": res, "walltime": walltime, "profile": runtime})
    });
    let delay = |delay| json!({"type": "delay", "delay": delay});
    let profiles = json!({"100": delay(100), "50": delay(50), "150": delay(150)});
    let workload = json!({"nb_res": 4, "jobs": jobs, "profiles": profiles}).to_string();
    assert_eq!(simulate(&workload, &[]).exits(0).json()["total_wait"], 160);
}

#[test]
fn an_export_saved_as_unicode_text_with_tabs_replays_like_the_original() {
    let text = format!("\u{feff}{}", EXPORT.replace('|', "\t").replace('\n', "\r\n"));
    let bytes: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let saved = Folder::new().write("jobs.txt", bytes).run(&["simulate", "jobs.txt", "--json"]);
    assert!(saved.stderr.contains("no Eligible column"), "{saved:?}");
    assert_eq!(saved.exits(0).json(), simulate(EXPORT, &[]).json());
    simulate(r#"{"jobs": [{"allocation_nodes": 1}]}"#, &[]).complains(2, "is Slurm's JSON");
}

#[test]
fn a_log_with_the_most_processors_replays_and_one_more_is_refused() {
    let most = 1 << 24;
    let jobs = [(0, 10, most - 1, 10), (0, 20, 1, 20), (0, 5, most, 5)];
    let folder = Folder::new();
    folder.write("log.swf", log(most, &jobs));
    let replay = folder.run(&["simulate", "log.swf", "--json", "--csv=out.csv"]).exits(0).json();
    assert_eq!([&replay["processors"], &replay["total_wait"]], [most, 20]);
    assert!(folder.read("out.csv").contains(",0-16777215,"));
    simulate(&log(most + 1, &jobs), &[]).complains(2, "at most 16777216 processors");
}

#[test]
fn a_large_log_is_checked_against_the_machine_before_its_jobs_are_kept() {
    let name = "x".repeat(1_000_000);
    let rows = (0..9).map(|id| format!("{id}|1000000000|5|{}|{name}\n", 10 - id));
    let export = "JobID|Submit|ElapsedRaw|NCPUS|JobName\n".to_owned() + &String::from_iter(rows);
    simulate(&export, &["--processors=1"]).complains(2, "the narrowest needs 2 processors");
    assert_eq!(simulate(&export, &["--processors=3"]).exits(0).json()["jobs"], 2);
}

#[test]
fn on_a_real_shape_jobs_keep_their_nodes() {
    let small = simulate(EXPORT, &["--cluster", "node=2/core=2"]).exits(0).json();
    assert_eq!(
        small["skipped_because"]["the job does not fit the cluster's shape"]["first_line"],
        2
    );
    let mixed = simulate(EXPORT, &["--cluster=node=1/core=3", "--cluster=node=2/core=2"]).json();
    assert_eq!([&mixed["processors"], &mixed["jobs"], &mixed["total_wait"]], [7, 3, 40]);
}

#[test]
fn a_configuration_gives_the_cluster_the_policies_and_the_queues() {
    let folder = Folder::new();
    let config = "cluster = [{ shape = 'node=4' }]\npolicy.place = 'fcfs'\n";
    let total_wait = |config: &str| {
        folder.write("jobs.txt", EXPORT).write("site.toml", config);
        folder.run(&["simulate", "jobs.txt", "--config=site.toml", "--json"]).json()["total_wait"]
            .clone()
    };
    assert_eq!(total_wait(config), 220);
    assert_eq!(total_wait(&format!("{config}queues.quick.priority = 1")), 160);
}

#[test]
fn the_csv_has_a_row_for_each_job_in_which_text_stays_text() {
    let folder = Folder::new();
    folder.write("x", EXPORT).write("out.csv", "old\n".repeat(1000));
    folder.run(&["simulate", "x", "--csv", "out.csv"]).exits(0);
    let csv = folder.read("out.csv");
    assert!(csv.starts_with("job_id,workload_name,profile,submission_time,requested_number_of_"));
    let expected = [
        "1,x,'=1+1,0,3,200,1,COMPLETED_SUCCESSFULLY,0,100,100,0,100,1.000000,0-2,-1,'@u1",
        r#"2,x,"a,""b""",10,4,50,0,COMPLETED_WALLTIME_REACHED,170,50,220,160,210,4.200000,0-3,-1,u2"#,
        "3_7,x,c,20,1,150,1,COMPLETED_SUCCESSFULLY,20,150,170,0,150,1.000000,3,-1,u2",
    ];
    assert_eq!(csv.lines().skip(1).collect::<Vec<_>>(), expected);
    folder.run(&["simulate", "x", "--csv", "./x"]).complains(2, "is an input of this replay");
    folder.run(&["simulate", "x", "--csv", "no/out.csv"]).complains(2, "cannot be written");
}

#[test]
fn a_daemons_history_is_replayed_with_its_real_requests_whether_it_runs_or_not() {
    let mut daemon = Daemon::with("[[cluster]]\nshape = 'node=1/core=2'\n");
    daemon.run(&["simulate", "state"]).complains(2, "has no jobs");
    daemon.submit(&["-l", "node=1"], &["--", "true"]);
    daemon.submit(&["--hold"], &["--", "true"]);
    daemon.reaches("succeeded held");
    daemon.write("jobs.json", daemon.ok(&["jobs", "--all", "--json"]));
    let check = |daemon: &Daemon, flags: &[&str], processors: u32| {
        let replay = daemon.json(&[&["simulate"], flags].concat());
        assert_eq!(
            [&replay["jobs"], &replay["skipped"], &replay["processors"]],
            [1, 1, processors]
        );
        assert_eq!(replay["utilisation"], 1.0, "the job has its whole node");
    };
    check(&daemon, &["state"], 2);
    check(&daemon, &["jobs.json", "--cluster", "node=1/core=8"], 8);
    daemon.run(&["simulate", "jobs.json"]).complains(2, "pass --cluster or --config");

    daemon.stop_with(Signal::SIGKILL);
    let store = || {
        ["db", "db-wal"]
            .map(|end| std::fs::read(daemon.path("state/state").with_extension(end)).ok())
    };
    let before = store();
    check(&daemon, &["state"], 2);
    assert!(store() == before, "reading changed the store");
    daemon.run(&["simulate", "."]).complains(2, "a daemon's state folder");
}
