//! slotwise places the jobs.

use nix::sys::signal::Signal;

use super::{AS_ALICE, GATED, PLACE, engine, prints, sbatch, serve, sh, slurm_says};
use crate::daemon::{Daemon, UNTIL_GO, shell};
use crate::support::{column, eventually};

fn placing() -> Daemon {
    GATED.boot();
    serve(PLACE)
}

#[test]
#[ignore = "needs Slurm"]
fn a_job_runs_where_the_policy_put_it_and_a_swap_moves_the_next() {
    let daemon = placing();
    assert_eq!(column(&daemon.json(&["nodes"]), "name"), "n1 n2 n3 n4");
    daemon.submit(&["-l", "core=2"], &UNTIL_GO);
    let run = |flags: &[&str]| {
        let line = "echo $SLURM_JOB_NODELIST $SLOTWISE_NODES $SLURM_CPUS_ON_NODE \"$ODD\"; exit 3";
        let id = daemon.submit(&[flags, &["--env", "ODD=a'b\n#SBATCH"]].concat(), &shell(line));
        daemon.run(&["wait", &id]).exits(1);
        assert_eq!(daemon.json(&["explain", &id])["exit_code"], 3);
        daemon.ok(&["logs", &id]).strip_suffix(" a'b\n#SBATCH").unwrap().to_owned()
    };
    assert_eq!(run(&[]), "n1 n1 1");
    assert_eq!(run(&["-l", "node=2"]), "n[2-3] n2,n3 8");
    assert_eq!(run(&["-l", "dongle=1"]), "n4 n4 1");
    daemon.reconfigure("policy.select = 'spread'\nshadow.order = 'sjf'");
    assert_eq!(run(&[]), "n2 n2 1");
    daemon.status_when("the shadow has compared", |status| !status["shadow"].is_null());
    daemon.try_submit(&["-l", "node=1+node=1/core=1"], &shell("true")).complains(1, "each node");
}

#[test]
#[ignore = "needs Slurm"]
fn jobs_in_the_gate_are_adopted_and_keep_their_scripts() {
    let daemon = placing();
    let plain = sbatch(&daemon, "-C fast --gres dongle:2 -t 5", "id -un >who; exit 3");
    slurm_says(&plain, "%T %N %P", "FAILED n4 main");
    daemon.reaches("failed");
    let job = daemon.json(&["explain", "1"]);
    assert_eq!(
        (&job["adopted"], &job["exit_code"], &job["walltime"]),
        (&plain.into(), &3.into(), &300.into())
    );
    assert_eq!(daemon.read("who"), "alice\n");

    let array = sbatch(&daemon, "-a 1-5:2%2 -n 12", "echo $SLURM_ARRAY_TASK_ID >>tasks");
    sbatch(&daemon, &format!("-d afterok:{array} --exclusive"), "sort tasks >sorted");
    daemon.reaches("failed succeeded succeeded succeeded succeeded");
    assert_eq!(daemon.read("sorted"), "1\n3\n5\n");

    let odd = sbatch(&daemon, "--contiguous", "true");
    prints(
        &format!("scontrol show job {odd} | grep -c 'does not support --contiguous' || true"),
        "1",
    );
    for bypass in [
        format!("scontrol update JobId={odd} Partition=main"),
        "sbatch -p gate,main --wrap true".into(),
    ] {
        assert!(sh(&format!("! {AS_ALICE} {bypass} 2>&1")).contains("denied"));
    }
    slurm_says(&odd, "%T %P", "PENDING gate");
}

#[test]
#[ignore = "needs Slurm"]
fn foreign_work_is_planned_around_and_cancelling_goes_both_ways() {
    let daemon = placing();
    let foreign = sh("sbatch --parsable -p main -N4 --ntasks-per-node=6 -t 10 --wrap 'sleep 600'");
    eventually("the load shows", || daemon.json(&["nodes"])[3]["foreign"]["core"] == 6);
    let own = daemon.submit(&["-l", "core=3"], &UNTIL_GO);
    assert!(
        daemon.explained(&own, "planned")["predicted_start"].as_i64().unwrap()
            > slotwise_engines::now() + 500
    );

    let [first, second] =
        ["a", "b"].map(|name| sbatch(&daemon, &format!("-J {name} -c 4"), "sleep 600"));
    daemon.reaches("waiting waiting waiting");
    sh(&format!("scancel {first}"));
    daemon.ok(&["cancel", "3"]);
    slurm_says(&second, "%T", "CANCELLED");
    daemon.reaches("waiting cancelled cancelled");

    let third = sbatch(&daemon, "-c 4", "sleep 600");
    sh(&format!("scancel {foreign}"));
    prints("squeue -h -t running -o %j | sort | xargs", "slotwise-1 wrap");
    sh("scancel -n slotwise-1");
    daemon.ok(&["cancel", "4"]);
    slurm_says(&third, "%T", "CANCELLED");
    daemon.reaches("cancelled cancelled cancelled cancelled");

    let warned = "trap 'echo warned' USR2; while :; do sleep 0.1; done 2>/dev/null";
    daemon.submit(&["-t", "5", "--checkpoint", "3"], &shell(warned));
    daemon.reaches("cancelled cancelled cancelled cancelled timed-out");
    assert!(daemon.ok(&["logs", "5"]).contains("warned"));
}

#[test]
#[ignore = "needs Slurm"]
fn a_node_that_fails_loses_its_jobs_and_takes_no_more() {
    let daemon = placing();
    daemon.submit(&["--retries", "1"], &UNTIL_GO);
    let adopted = sbatch(&daemon, "", "sleep 600");
    prints("squeue -h -t running -o %N | xargs", "n1 n1");
    sh("scontrol update NodeName=n1 State=DOWN Reason=fire");
    prints("squeue -h -t running -n slotwise-1 -o %N", "n2");
    // Slurm keeps a requeued job back for two minutes.
    slurm_says(&adopted, "%T %P", "PENDING gate");
    sh(&format!("scontrol update JobId={adopted} StartTime=now"));
    slurm_says(&adopted, "%T %N", "RUNNING n2");
    daemon.reaches("running lost running");
    let node = &daemon.json(&["nodes"])[0];
    assert!(node["state"] == "down" && node["reason"].to_string().contains("fire"), "{node}");
}

#[test]
#[ignore = "needs Slurm"]
fn killing_either_side_loses_nothing_and_runs_nothing_twice() {
    let mut daemon = placing();
    let line = "echo $SLOTWISE_TASK >>ran; sleep 1; exit $((SLOTWISE_TASK % 2))";
    daemon.submit(&["--array", "1-24", "-l", "core=4"], &shell(line));
    eventually("some have run", || daemon.read("ran").lines().count() >= 3);
    daemon.stop_with(Signal::SIGKILL);
    daemon.start();
    eventually("more have run", || daemon.read("ran").lines().count() >= 12);
    engine("kill");
    daemon.has_health(503);
    let late = daemon.submit(&[], &shell("echo 25 >>ran"));
    eventually("it says why", || daemon.ok(&["explain", &late]).contains("Slurm cannot be used"));
    engine("start");
    // Slurm drains each node on which it has used an id twice.
    eventually("all have ended", || {
        if daemon
            .json(&["nodes"])
            .as_array()
            .unwrap()
            .iter()
            .all(|node| node["state"] == "down" && node["jobs"][0].is_null())
        {
            sh("scontrol update NodeName=n[1-4] State=RESUME || true");
        }
        daemon.json(&["jobs"])[0].is_null()
    });
    daemon.reaches(&("failed succeeded ".repeat(12) + "succeeded"));
    let mut ran: Vec<u32> = daemon.read("ran").lines().map(|task| task.parse().unwrap()).collect();
    ran.sort_unstable();
    assert_eq!(ran, Vec::from_iter(1..=25));
}

#[test]
#[ignore = "needs Slurm"]
fn a_job_runs_as_its_submitter_and_a_copied_tag_fools_nobody() {
    let daemon = placing();
    let (binary, folder) = (env!("CARGO_BIN_EXE_slotwise"), daemon.path("").display().to_string());
    sh(&format!(
        "cd {folder}; cp {binary} client; {AS_ALICE} ./client submit --state state -- sh -c 'id -un; sleep 600'"
    ));
    eventually("it runs", || daemon.ok(&["logs", "1"]) == "alice");
    sh("sbatch -p main -J copy --comment $(squeue -h -o %k) --wrap 'exit 1'");
    prints("squeue -h -t all -n copy -o %T", "FAILED");
    daemon.submit(&[], &shell("true"));
    daemon.reaches("running succeeded");
}

#[test]
#[ignore = "needs Slurm"]
fn a_script_has_the_real_srun_and_its_own_files() {
    let daemon = placing();
    let script = "#!/bin/sh\n#SBATCH -J fold -n 2 -c 2 --mem-per-cpu=100 -a 7 -o out/%a.%N -e errors\n\
        srun sh -c 'echo $SLURM_PROCID $SLURM_ARRAY_TASK_ID' | sort\n\
        echo $SLURM_JOB_NAME $SLURM_CPUS_PER_TASK $(command -v srun) \"$1\"; echo bad >&2";
    daemon.write("job.sh", script);
    let id = daemon.submit(&["job.sh"], &["a 'b"]);
    let said = daemon.ok(&["logs", "--follow", &id]);
    assert_eq!(daemon.read("out/7.n1"), "0 7\n1 7\nfold 2 /usr/bin/srun a 'b\n", "{said}");
    assert!(said.contains("fold 2") && daemon.read("errors").ends_with("bad\n"), "{said}");
    assert_eq!(daemon.json(&["explain", &id])["request"], "node=1/(core=4+memory_mib=400)");
}
