//! Slurm's word counts: a job runs once Slurm runs it, and what Slurm holds back is planned around.

use serde_json::Value;

use super::{AS_ALICE, GATED, PLACE, Site, adopted, prints, sbatch, serve, sh, slurm_says};
use crate::daemon::{Daemon, UNTIL_GO};
use crate::support::{column, eventually, list};

/// Alice and bob have these, each a name and its limits, beside the QOS `normal`.
fn with_qos(all: &[(&str, &str)]) {
    let settings = format!(
        "{}\nAccountingStorageType=accounting_storage/slurmdbd\nAccountingStorageEnforce=limits,qos",
        GATED.settings
    );
    Site { settings: &settings, ..GATED }.boot();
    for (name, limits) in all {
        sh(&format!("sacctmgr -i add qos {name} {limits}"));
        sh(&format!("sacctmgr -i modify user alice,bob set qos+={name}"));
        eventually("the controller has heard of it", || {
            let test = format!("{AS_ALICE} sbatch -H -o /dev/null -J test -q {name} --wrap true");
            !sh(&format!("{test} 2>/dev/null || true")).is_empty()
        });
    }
    sh("scancel -n test");
}

#[track_caller]
fn waits_because(daemon: &Daemon, id: &str, words: &str) -> Value {
    let mut job = Value::Null;
    eventually(&format!("Slurm's job {id} {words}"), || {
        job = adopted(daemon, id);
        job["state"] == "waiting" && job["reason"].to_string().contains(words)
    });
    job
}

/// How many updates of jobs the controller has been sent.
fn updates() -> u32 {
    sh("sdiag | sed -n 's/.*REQUEST_UPDATE_JOB .*count:\\([0-9]*\\).*/\\1/p'").parse().unwrap()
}

#[test]
#[ignore = "needs Slurm"]
fn a_job_that_can_never_start_is_refused_as_it_was_and_can_be_mended() {
    with_qos(&[("short", "MaxWall=10"), ("small", "MaxTRESPerJob=node=1")]);
    let daemon = serve(PLACE);
    let long = sbatch(&daemon, "-q short -t 600", "sleep 600");
    let wide = sbatch(&daemon, "-q small -N 2-3 -t 5", "sleep 600");
    for (id, reason) in [(&long, "QOSMaxWallDurationPerJobLimit"), (&wide, "QOSMaxNodePerJobLimit")]
    {
        let job = waits_because(&daemon, id, &format!("is refused by Slurm ({reason})"));
        daemon.explained(&job["id"].to_string(), "refused");
        assert_eq!((&job["attempts"], &job["started"]), (&0.into(), &Value::Null));
        prints(&format!("squeue -h -j {id} -O admin_comment:200 | grep -c {reason} || true"), "1");
    }
    slurm_says(&long, "%P %l [%n]", "gate 10:00:00 []");
    assert_eq!(sh(&format!("scontrol show job {wide} | grep -o 'NumNodes=[^ ]*'")), "NumNodes=2-3");
    assert_eq!(column(&daemon.json(&["nodes"]), "state"), "idle idle idle idle");

    // The like of a refused job is not put to Slurm at all, and is told why all the same.
    let before = updates();
    let array = sbatch(&daemon, "-q short -t 700 -a 1-40:2", "true");
    waits_because(&daemon, &format!("{array}_39"), "is refused by Slurm");
    prints(&format!("squeue -h -j {array} -O admin_comment:200 | grep -c refused || true"), "1");
    assert!(updates() <= before + 2);

    sh(&format!("{AS_ALICE} scontrol update JobId={long} TimeLimit=10"));
    eventually("the mended job runs", || adopted(&daemon, &long)["state"] == "running");
    assert_eq!(adopted(&daemon, &long)["walltime"], 600);
}

#[test]
#[ignore = "needs Slurm"]
fn a_walltime_from_a_policy_lifts_no_limit_and_is_undone() {
    with_qos(&[("short", "MaxWall=10")]);
    let mut daemon = Daemon::stopped(&format!(
        "{PLACE}policy.admit = {{ use = 'job-submit', script = 'cap.lua' }}"
    ));
    let cap = "function slurm_job_submit(job) job.time_limit = job.time_limit / 2 return 0 end\n\
        function slurm_job_modify() return 0 end";
    daemon.write("cap.lua", cap);
    sh(&format!("chmod 777 {}", daemon.path("").display()));
    daemon.start();
    let [long, short] =
        [600, 16].map(|it| sbatch(&daemon, &format!("-q short -t {it}"), "sleep 600"));
    waits_because(&daemon, &long, "is refused by Slurm");
    slurm_says(&long, "%T %P %l", "PENDING gate 10:00:00");
    slurm_says(&short, "%T %P %l", "RUNNING main 8:00");
}

#[test]
#[ignore = "needs Slurm"]
fn a_user_over_a_limit_keeps_no_node_idle_and_floods_nobody() {
    with_qos(&[("one", "MaxJobsPerUser=1")]);
    let daemon = serve(PLACE);
    let array = sbatch(&daemon, "-q one -c 8 -t 10 -a 1-300", "sleep 600");
    let last = waits_because(&daemon, &format!("{array}_300"), "(QOSMaxJobsPerUserLimit)");
    daemon.explained(&last["id"].to_string(), "held-back");
    let folder = daemon.path("").display().to_string();
    let as_bob = AS_ALICE.replace("alice", "bob");
    let bobs = sh(&format!(
        "cd {folder}; {as_bob} sbatch --parsable -N3 --exclusive -t 5 --wrap 'sleep 600'"
    ));
    eventually("bob has the other nodes", || adopted(&daemon, &bobs)["state"] == "running");
    assert_eq!(list(&daemon.json(&["jobs", "--only", "running"])).len(), 2);

    let first = sh("squeue -h -t running -u alice -o %i");
    sh(&format!("scancel {first}"));
    prints(&format!("squeue -h -t running -u alice -o %i | grep -cvx {first} || true"), "1");
    assert!(updates() < 40, "{}", updates());
}

#[test]
#[ignore = "needs Slurm"]
fn jobs_submitted_to_slotwise_meet_the_same_limits() {
    with_qos(&[("one", "MaxJobsPerUser=1 MaxWall=10")]);
    sh("sacctmgr -i modify user alice set defaultqos=one");
    eventually("the controller has heard of it", || {
        let id = sh(&format!("{AS_ALICE} sbatch --parsable -H -o /dev/null --wrap true"));
        sh(&format!("squeue -h -j {id} -o %q; scancel {id}")) == "one"
    });
    let daemon = serve(PLACE);
    let (binary, folder) = (env!("CARGO_BIN_EXE_slotwise"), daemon.path("").display().to_string());
    sh(&format!("cd {folder}; ln {binary} client || cp {binary} client"));
    let as_alice = |words| sh(&format!("cd {folder}; {AS_ALICE} ./client --state state {words}"));
    as_alice("submit -t 1h -- true");
    let reason = daemon.explained("1", "refused")["reason"].to_string();
    assert!(reason.contains("QOSMaxWallDurationPerJobLimit"), "{reason}");
    as_alice("update 1 -t 10m");
    daemon.reaches("succeeded");

    as_alice("submit -t 5m -- sh -c 'until test -e go; do sleep 0.1; done'");
    daemon.reaches("succeeded running");
    as_alice("submit -t 5m --array 1-2 -- true");
    daemon.explained("4", "held-back");
    daemon.write("go", "");
    daemon.reaches("succeeded succeeded succeeded succeeded");
    assert_eq!(column(&daemon.json(&["jobs", "--all"]), "attempts"), "1 1 1 1");
}

#[test]
#[ignore = "needs Slurm"]
fn a_job_runs_from_slurms_start_and_for_slurms_time_limit() {
    // With no backfilling, Slurm starts nothing behind a job that waits for its node.
    Site { settings: &format!("{}\nSchedulerType=sched/builtin", GATED.settings), ..GATED }.boot();
    for _ in 0..2 {
        sh("sbatch -p main -J ahead -C fast --exclusive -t 60 --wrap 'sleep 600'");
    }
    prints("squeue -h -S i -o %r | xargs", "None Resources");
    let mut daemon = serve(PLACE);
    let id = sbatch(&daemon, "-t 5", "sleep 600");
    daemon.reaches("waiting");
    daemon.submit(&["-t", "90"], &UNTIL_GO);
    prints("squeue -h -p main -n wrap,slotwise-2 -o %T | xargs", "PENDING PENDING");
    let placed = slotwise_engines::now();
    for job in ["1", "2"] {
        let job = daemon.explained(job, "starting");
        assert_eq!((&job["state"], &job["started"]), (&"waiting".into(), &Value::Null));
    }
    assert!(daemon.http("GET /metrics", "").1.contains("slotwise_jobs_running 0"));
    daemon.stop_with(nix::sys::signal::Signal::SIGKILL);
    daemon.start();
    waits_because(&daemon, &id, "is placed, but Slurm has not started it (Priority)");
    eventually("the clock has moved on", || slotwise_engines::now() > placed + 1);

    sh("scancel -n ahead");
    daemon.reaches("running running");
    let starts = sh("SLURM_TIME_FORMAT=%s squeue -h -t running -S i -o %S | xargs");
    assert_eq!(column(&daemon.json(&["jobs"]), "started"), starts);
    assert_eq!(column(&daemon.json(&["jobs"]), "walltime"), "300 90");

    daemon.stop_with(nix::sys::signal::Signal::SIGKILL);
    daemon.start();
    sh(&format!("scontrol update JobId={id} TimeLimit=20"));
    sh("scontrol update JobId=$(squeue -h -n slotwise-2 -o %i) TimeLimit=7");
    eventually("the walltimes follow", || {
        column(&daemon.json(&["jobs"]), "walltime") == "1200 420"
    });
    assert_eq!(sh("squeue -h -t all -n wrap,slotwise-2 -o %T | xargs"), "RUNNING RUNNING");
}

#[test]
#[ignore = "needs Slurm"]
fn a_node_that_slurm_keeps_for_another_job_pauses() {
    let partitions =
        format!("{}\nPartitionName=first Nodes=n[1-2] PriorityTier=9", GATED.partitions);
    let settings = format!("{}\nSchedulerType=sched/builtin", GATED.settings);
    Site { settings: &settings, partitions: &partitions, ..GATED }.boot();
    // The second waits for n2, and Slurm keeps n1 for it.
    sh("sbatch -p first -w n2 --exclusive -t 60 --wrap 'sleep 600'");
    prints("squeue -h -o %T", "RUNNING");
    sh("sbatch -p first -N2 --exclusive -t 60 --wrap 'sleep 600'");
    let daemon = serve(PLACE);
    let id = sbatch(&daemon, "-t 5", "sleep 600");
    waits_because(&daemon, &id, "is placed, but Slurm has not started it (");
    eventually("n1 pauses", || {
        daemon.json(&["nodes"])[0]["reason"].to_string().contains("Slurm did not start a job here")
    });
    slurm_says(&id, "%T %N", "RUNNING n3");
    daemon.reaches("running");
    assert_eq!(adopted(&daemon, &id)["attempts"], 1);
}

/// Slurm gives every other task a record of its own as soon as it is changed.
#[test]
#[ignore = "needs Slurm"]
fn the_last_task_of_an_array_is_followed_while_slurm_takes_its_time() {
    let slow = "SchedulerParameters=defer,sched_interval=4,sched_min_interval=4000000";
    Site { settings: &format!("{}\n{slow}", GATED.settings), ..GATED }.boot();
    let daemon = serve(PLACE);
    let mut states = Vec::new();
    for (tasks, count) in [("7", 1), ("1-2", 2), ("3-4%1", 2)] {
        sbatch(&daemon, &format!("-a {tasks}"), "true");
        states.extend(vec!["succeeded"; count]);
        daemon.reaches(&states.join(" "));
    }
    prints("squeue -h -t all -o %T | sort -u", "COMPLETED");
}
