//! slotwise mirrors Slurm's jobs, and goes from one mode to another.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{GATED, Site, engine, engine_path, prints, sbatch, serve, sh, slurm_says};
use crate::daemon::{Daemon, UNTIL_GO};
use crate::support::{column, eventually, list, settles};

const WATCH: &str =
    "engine = { use = 'slurm', queues.debug = 'short', poll = 1 }\n[queues.short]\n";
const ALICE: u32 = 61_001;

/// A site that has never heard of slotwise. Two jobs may have one core of `debug`.
const PLAIN: Site<'static> = Site {
    settings: "SelectTypeParameters=CR_Core_Memory\nDefMemPerCPU=100",
    partitions: "PartitionName=main Nodes=n[1-2] State=UP Default=YES\n\
        PartitionName=debug Nodes=n3 State=UP OverSubscribe=FORCE:2\n\
        PartitionName=hidden Nodes=n4 State=UP Hidden=YES",
    ..GATED
};

/// As bob; returns Slurm's id.
fn bobs(flags: &str, line: &str) -> String {
    let bob = "setpriv --reuid=bob --regid=bob --clear-groups";
    sh(&format!("{bob} sbatch --parsable -o /dev/null {flags} --wrap '{line}'"))
}

/// A daemon that has heard from Slurm, and has no more rights than alice.
pub(super) fn serve_as_alice(config: &str) -> Daemon {
    let mut daemon = Daemon::stopped(config);
    let (built, folder) = (env!("CARGO_BIN_EXE_slotwise"), daemon.path(""));
    sh(&format!("touch slotwise; mount --bind {built} slotwise; chown alice {}", folder.display()));
    let mut command = Command::new(engine_path("slotwise"));
    command.args(["serve", "--config=config.toml"]).current_dir(&folder).uid(ALICE).gid(ALICE);
    command.env("SLOTWISE_STATE", folder.join("state")).env("SLOTWISE_CACHE", folder.join("cache"));
    daemon.start_as(command);
    daemon.has_health(200);
    daemon
}

/// The jobs that stand or stood for Slurm's job with this id, oldest first.
fn mirrors(daemon: &Daemon, id: &str) -> Value {
    let jobs = daemon.json(&["jobs", "--all"]);
    list(&jobs).iter().filter(|job| job["adopted"] == id).cloned().collect()
}

#[track_caller]
fn shows(daemon: &Daemon, id: &str, key: &str, expected: &str) {
    settles(&format!("the {key} of {id}"), expected, || column(&mirrors(daemon, id), key));
}

#[track_caller]
fn warns(daemon: &Daemon, words: &str) {
    daemon.status_when(words, |status| status["warnings"].to_string().contains(words));
}

fn slurms_time(id: &str, field: &str) -> i64 {
    sh(&format!("SLURM_TIME_FORMAT=%s squeue -h -t all -j {id} -O {field}")).parse().unwrap()
}

fn core_seconds(daemon: &Daemon, job: &Value) -> i64 {
    let rows = daemon.json(&["usage", "--job", &job["id"].to_string()]);
    let cores = list(&rows).iter().filter(|row| row["level"] == "core");
    cores.map(|row| row["used"].as_i64().unwrap()).sum()
}

/// What the controller has counted since `sdiag --reset`, by kind of request and by user.
fn requests() -> BTreeMap<String, u32> {
    let count = |line: &str| {
        let count = line.split_once(") count:")?.1.split(' ').next()?.parse().ok()?;
        Some((line.split_whitespace().next()?.into(), count))
    };
    sh("sdiag").lines().filter_map(count).collect()
}

/// The counts once the daemon has looked so often. It asks for the reservations once in each look.
fn requests_after(looks: u32) -> BTreeMap<String, u32> {
    eventually("the daemon looks again", || {
        requests().get("REQUEST_RESERVATION_INFO") >= Some(&looks)
    });
    requests()
}

#[test]
#[ignore = "needs Slurm"]
fn an_ordinary_user_sees_what_a_policy_would_do_and_slurm_counts_no_write() {
    PLAIN.boot();
    let running = bobs("-N2 --exclusive -t 60", "sleep 600");
    let hidden = sh("sbatch --parsable -p hidden -c2 --gres=dongle:1 -t 9 --wrap 'sleep 600'");
    slurm_says(&running, "%T", "RUNNING");
    slurm_says(&hidden, "%T", "RUNNING");
    let [long, short] = ["-t 50", "-t 5"].map(|it| bobs(&format!("-N2 --exclusive {it}"), "true"));
    let held = [
        ("-H -p debug", "JobHeldUser"),
        ("-d afterok:1", "Dependency"),
        ("-b now+1hour", "BeginTime"),
    ];
    let held = held.map(|(flags, reason)| (bobs(flags, "true"), reason));
    let array = bobs("-a 1-3%2", "true");
    bobs("--contiguous", "true");
    sh("setpriv --reuid=4242 --regid=4242 --clear-groups sbatch -H -o /dev/null --wrap true");
    sh("sdiag --reset");

    let refuse_all =
        "max_user_jobs = 1\npolicy.admit = { use = 'job-submit', script = 'no.lua' }\n";
    let script =
        "function slurm_job_submit() return slurm.ERROR end\nfunction slurm_job_modify() end";
    std::fs::write(engine_path("no.lua"), script).unwrap();
    let refuse_all = refuse_all.replace("no.lua", engine_path("no.lua").to_str().unwrap());
    let daemon = serve_as_alice(&format!("{refuse_all}{WATCH}"));
    daemon.reaches(
        "running running waiting waiting held held held waiting waiting held waiting held",
    );
    let jobs = daemon.json(&["jobs"]);
    assert_eq!(column(&jobs, "user"), format!("bob root {}4242", "bob ".repeat(9)));
    assert_eq!(jobs[0]["started"], slurms_time(&running, "StartTime"));
    assert_eq!((&jobs[0]["walltime"], &jobs[4]["queue"]), (&json!(3600), &json!("short")));
    for (id, reason) in held.into_iter().chain([(format!("{array}_3"), "JobArrayTaskLimit")]) {
        shows(&daemon, &id, "reason", &format!("is held back by Slurm: {reason}"));
    }
    let nodes = daemon.json(&["nodes"]);
    assert_eq!(column(&nodes, "jobs"), "[1] [1] [] [2]");
    assert_eq!(nodes[3]["used"], json!({"core": 2, "dongle": 1, "memory_mib": 200}));
    assert_eq!(column(&nodes, "foreign"), "{} {} {} {}");
    warns(&daemon, "--contiguous");

    // n3 and n4 have room, but are of other partitions.
    let free_at = jobs[0]["started"].as_i64().unwrap() + 3600;
    shows(&daemon, &long, "predicted_start", &free_at.to_string());
    shows(&daemon, &short, "predicted_start", &(free_at + 3000).to_string());
    assert!(
        mirrors(&daemon, &format!("{array}_1"))[0]["predicted_start"].as_i64() >= Some(free_at)
    );
    assert!(daemon.json(&["policy", "try", "--order", "sjf"])["earlier"].as_u64() > Some(0));
    daemon.write("now.json", daemon.ok(&["capture"]));
    assert_eq!(list(&daemon.json(&["plan", "now.json"])["placements"]).len(), 5);

    assert!(daemon.ok(&["policy", "status"]).contains("in mode `watch`"));
    for command in [
        &["submit", "--", "true"][..],
        &["cancel", "1"],
        &["cancel", "--user", "bob"],
        &["hold", "3"],
        &["release", "5"],
        &["update", "3", "-t", "1m"],
        &["drain", "n1"],
    ] {
        daemon.run(command).complains(1, "in mode `watch`");
    }
    let counts = requests_after(requests()["REQUEST_RESERVATION_INFO"] + 2);
    let is_query = |kind: &&String| kind.contains("_INFO") || *kind == "REQUEST_PING";
    let others = Vec::from_iter(counts.keys().filter(|kind| !is_query(kind)));
    assert_eq!(others, ["alice", "root"], "{counts:?}");
}

#[test]
#[ignore = "needs Slurm"]
fn a_look_takes_a_few_requests_however_many_jobs_wait_or_change() {
    Site { settings: &format!("{}\nMaxArraySize=1500", PLAIN.settings), ..PLAIN }.boot();
    // An update gives each task a record of its own, as if it had been submitted alone.
    let array = bobs("-H -a 0-1200 -t 5", "true");
    sh(&format!("scontrol update JobId={array}_[1-1200] TimeLimit=6"));
    let daemon = serve_as_alice(WATCH);
    let with_limit = |minutes: u32| {
        let jobs = daemon.json(&["jobs"]);
        list(&jobs).iter().filter(|job| job["walltime"] == 60 * minutes).count().to_string()
    };
    settles("the mirrored jobs", "1200", || with_limit(6));

    sh("sdiag --reset");
    let quiet = requests_after(4);
    let looks = quiet["REQUEST_RESERVATION_INFO"];
    assert!(quiet["REQUEST_JOB_INFO"] < 2 * looks && quiet["alice"] <= 10 * looks, "{quiet:?}");

    sh(&format!("sdiag --reset; scontrol update JobId={array}_[1-400] TimeLimit=7"));
    settles("the changed jobs", "400", || with_limit(7));
    let busy = requests_after(1);
    assert!(busy["alice"] <= 13 * (busy["REQUEST_RESERVATION_INFO"] + 1), "{busy:?}");
}

#[test]
#[ignore = "needs Slurm"]
fn a_job_is_followed_through_all_that_happens_to_it_and_is_charged_once() {
    PLAIN.boot();
    let mut daemon = serve(WATCH);
    let job = bobs("-H -N2 -n6 -t 5", "sleep 600");
    shows(&daemon, &job, "state", "held");
    sh(&format!("scontrol update JobId={job} TimeLimit=7"));
    shows(&daemon, &job, "walltime", "420");
    sh(&format!("scontrol release {job}"));
    shows(&daemon, &job, "state", "running");
    sh(&format!("scontrol update JobId={job} TimeLimit=9"));
    shows(&daemon, &job, "walltime", "540");
    sh(&format!("scontrol suspend {job}"));
    shows(&daemon, &job, "reason", "is suspended in Slurm");
    assert!(daemon.json(&["nodes"])[0]["foreign"]["memory_mib"].as_u64() > Some(0));
    sh(&format!("scontrol resume {job}"));
    shows(&daemon, &job, "state", "running");
    sh(&format!("scontrol requeuehold {job}"));
    shows(&daemon, &job, "state", "lost held");
    sh(&format!("scancel {job}"));
    shows(&daemon, &job, "state", "lost cancelled");

    let [first, second] = [(); 2].map(|()| bobs("-p debug -c8", "sleep 600"));
    warns(&daemon, "share cores with others show as held, and count as load: 1");
    sh(&format!("scancel {first}"));
    shows(&daemon, &first, "state", "cancelled");
    shows(&daemon, &second, "state", "running");

    daemon.stop_with(Signal::SIGKILL);
    let unseen = bobs("-c3", "sleep 2; exit 3");
    sh(&format!("scancel {second}"));
    slurm_says(&unseen, "%T", "FAILED");
    daemon.start();
    shows(&daemon, &unseen, "exit_code", "3");
    shows(&daemon, &second, "state", "cancelled");
    daemon.stop_with(Signal::SIGKILL);
    daemon.start();
    shows(&daemon, &bobs("", "true"), "state", "succeeded");
    for (id, cores) in [(unseen, 3), (second, 8)] {
        let jobs = mirrors(&daemon, &id);
        let seconds = slurms_time(&id, "EndTime") - slurms_time(&id, "StartTime");
        assert_eq!((list(&jobs).len(), core_seconds(&daemon, &jobs[0])), (1, cores * seconds));
    }
}

#[test]
#[ignore = "needs Slurm"]
fn what_slurm_has_forgotten_while_the_daemon_was_away_comes_from_its_accounting() {
    let settings = format!("{}\nAccountingStorageType=accounting_storage/slurmdbd", PLAIN.settings);
    Site { settings: &settings, ..PLAIN }.boot();
    let mut daemon = serve(WATCH);
    let known = sbatch(&daemon, "", "until test -e go; do sleep 0.1; done; exit 4");
    shows(&daemon, &known, "state", "running");
    daemon.stop_with(Signal::SIGKILL);
    daemon.write("go", "");
    let unseen = bobs("-N2 -n3 -J \"$(printf 'a|b\\nc')\"", "sleep 2");
    prints("sacct -anXP -o State | xargs", "FAILED COMPLETED");
    let seconds: i64 = sh(&format!("sacct -nXP -j {unseen} -o ElapsedRaw")).parse().unwrap();
    engine("kill");
    sh("rm -f saved/job_state*");
    engine("start");
    daemon.start();
    daemon.reaches("failed succeeded");
    let jobs = daemon.json(&["jobs", "--all"]);
    assert_eq!([column(&jobs, "user"), column(&jobs, "project")], ["alice bob", "lab lab"]);
    assert_eq!((&jobs[0]["exit_code"], &jobs[1]["name"]), (&json!(4), &json!("a|b\nc")));
    assert_eq!(core_seconds(&daemon, &jobs[1]), 3 * seconds);
}

#[test]
#[ignore = "needs Slurm"]
fn what_the_mirror_lacks_is_counted() {
    let more = "PrivateData=jobs\nMaxArraySize=100001\nMaxJobCount=200000";
    Site { settings: &format!("{}\n{more}", PLAIN.settings), ..PLAIN }.boot();
    slurm_says(&bobs("-w n1 -c3", "sleep 600"), "%T", "RUNNING");
    let daemon = serve_as_alice(WATCH);
    warns(&daemon, "PrivateData");
    assert_eq!(daemon.json(&["nodes"])[0]["foreign"], json!({"core": 3, "memory_mib": 300}));
    sbatch(&daemon, "-H -a 1-100000", "true");
    warns(&daemon, "only as earlier ones start: 90000");
    eventually("the last is stored", || daemon.run(&["explain", "10000"]).code == Some(0));
    assert_eq!(daemon.json(&["explain", "10000"])["adopted"], "2_10000");
}

#[track_caller]
fn enter(daemon: &mut Daemon, mode: &str) {
    daemon.stop_with(Signal::SIGTERM);
    daemon.replace("config.toml", in_mode(mode));
    daemon.start();
    daemon.has_health(200);
    assert_eq!(daemon.json(&["policy", "status"])["mode"], mode);
}

fn in_mode(mode: &str) -> String {
    format!(
        "[engine]\nuse = 'slurm'\nmode = '{mode}'\npartition = 'main'\ngates.gate = 'default'\npoll = 1"
    )
}

#[test]
#[ignore = "needs Slurm"]
fn going_from_any_mode_to_any_other_harms_no_job() {
    GATED.boot();
    let mut daemon = serve(&in_mode("watch"));
    let until_go = "until test -e go; do sleep 0.1; done";
    let folder = daemon.path("").display().to_string();
    let foreign = sh(&format!("cd {folder}; sbatch --parsable -p main -w n1 --wrap '{until_go}'"));
    let placed = sbatch(&daemon, "-w n2", until_go);
    let waiting = sbatch(&daemon, "-N4 --exclusive", "true");
    daemon.reaches("running waiting waiting");

    enter(&mut daemon, "place");
    shows(&daemon, &placed, "state", "cancelled running");
    let own = daemon.submit(&["-l", "core=1"], &UNTIL_GO);
    eventually("it runs", || daemon.json(&["explain", &own])["state"] == "running");
    for mode in ["watch", "order", "place", "order", "watch"] {
        enter(&mut daemon, mode);
        let mirrored = if mode == "place" { String::new() } else { format!(" {foreign}") };
        let expected =
            BTreeSet::from_iter(format!("{placed} null{mirrored}").split(' ').map(String::from));
        settles("the running jobs", &format!("{expected:?}"), || {
            let running = column(&daemon.json(&["jobs", "--only", "running"]), "adopted");
            format!("{:?}", BTreeSet::from_iter(running.split(' ')))
        });
        prints("squeue -h -t all -S i -o %T | xargs", "RUNNING RUNNING PENDING RUNNING");
    }

    daemon.write("go", "");
    shows(&daemon, &placed, "state", "cancelled succeeded");
    shows(&daemon, &foreign, "state", "cancelled cancelled succeeded");
    daemon.ok(&["wait", &own]);
    enter(&mut daemon, "order");
    enter(&mut daemon, "place");
    slurm_says(&waiting, "%T", "COMPLETED");
    settles("the jobs that ran", "4", || daemon.states().matches("succeeded").count().to_string());

    daemon.stop_with(Signal::SIGTERM);
    daemon.replace("config.toml", format!("policy.order = 'missing.wasm'\n{}", in_mode("watch")));
    daemon.run(&["serve", "--config=config.toml"]).complains(2, "from `place` to `watch`");
}
