//! Jobs that end while slotwise is away, and that Slurm has forgotten by the time it is back.

use nix::sys::signal::Signal;
use serde_json::Value;

use super::{GATED, PLACE, Site, engine_path, prints, sbatch, serve, sh};
use crate::daemon::{Daemon, shell};
use crate::support::{column, eventually, list};

const UNTIL_GO: &str = "until test -e go; do sleep 0.1; done";

/// Returns the jobs afterwards: two that fail by themselves, a task that succeeds, and two that are
/// cancelled. The first and the last were submitted to slotwise.
fn ended_while_away(accounting: &str) -> (Daemon, Value) {
    let settings = format!("{}\nMinJobAge=2\n{accounting}", GATED.settings);
    Site { settings: &settings, ..GATED }.boot();
    let mut daemon = serve(PLACE);
    daemon.submit(&[], &shell(&format!("{UNTIL_GO}; exit 4")));
    daemon.reaches("running");
    sbatch(&daemon, "", &format!("{UNTIL_GO}; exit 3"));
    daemon.reaches("running running");
    sbatch(&daemon, "-a 7", UNTIL_GO);
    daemon.reaches("running running running");
    sbatch(&daemon, "-J doomed", "sleep 600");
    daemon.reaches("running running running running");
    daemon.submit(&["--name", "doomed"], &shell("echo here; sleep 600"));
    daemon.reaches("running running running running running");
    eventually("it has begun", || daemon.ok(&["logs", "5"]) == "here");

    daemon.stop_with(Signal::SIGTERM);
    daemon.write("go", "");
    sh("scancel -n doomed");
    prints("squeue -h -t all -o %i", "");
    let back = slotwise_engines::now();
    daemon.start();
    daemon.run(&["wait"]);
    let jobs = daemon.json(&["jobs", "--all"]);
    for job in list(&jobs).iter().filter(|job| job["state"] != "lost") {
        assert!(job["ended"].as_i64().unwrap() < back, "{job}");
    }
    (daemon, jobs)
}

fn have_their_true_ends(jobs: &Value) {
    assert_eq!(column(jobs, "state"), "failed failed succeeded cancelled cancelled");
    assert!(column(jobs, "exit_code").starts_with("4 3 0 "), "{jobs}");
}

#[test]
#[ignore = "needs Slurm"]
fn slurmdbd_says_how_they_ended() {
    let (_daemon, jobs) = ended_while_away("AccountingStorageType=accounting_storage/slurmdbd");
    have_their_true_ends(&jobs);
    let ends = sh("SLURM_TIME_FORMAT=%s sacct -anPX -j 1,2,3,4,5 -o End | xargs");
    assert_eq!(column(&jobs, "ended"), ends);
}

#[test]
#[ignore = "needs Slurm"]
fn so_does_the_completion_log_though_it_has_an_earlier_job_with_the_same_id() {
    let earlier = "JobId=2 UserId=alice(61001) GroupId=alice(61001) Name=old JobState=COMPLETED \
        Partition=main TimeLimit=5 StartTime=2020-01-01T00:00:00 EndTime=2020-01-01T00:01:00 \
        NodeList=n1 NodeCnt=1 ProcCnt=1 ExitCode=0:0 \n";
    let log = engine_path("completed");
    std::fs::write(&log, earlier).unwrap();
    let settings = format!("JobCompType=jobcomp/filetxt\nJobCompLoc={}", log.display());
    have_their_true_ends(&ended_while_away(&settings).1);
}

#[test]
#[ignore = "needs Slurm"]
fn without_accounting_they_are_lost_and_say_why() {
    let (_daemon, jobs) = ended_while_away("");
    assert!(column(&jobs, "state").starts_with("failed lost lost lost "), "{jobs}");
    assert!(jobs[1]["reason"].to_string().contains("it keeps no accounting"), "{jobs}");
}
