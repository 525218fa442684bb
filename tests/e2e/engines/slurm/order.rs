//! The `order` policy sets the priorities of Slurm's jobs, and Slurm's own order shows beside it.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::watch::serve_as_alice;
use super::{AS_ALICE, Site, prints, sbatch, serve, sh, slurm_says};
use crate::daemon::Daemon;
use crate::support::{column, eventually, list, settles};

const ORDER: &str = "engine = { use = 'slurm', mode = 'order', poll = 1 }\n";
const MULTIFACTOR: &str = "PriorityType=priority/multifactor\nPriorityWeightJobSize=1000";
const BASIC: &str = "PriorityType=priority/basic";
const UNDO: [&str; 2] = ["slurm", "undo-order"];

/// Shortest first, until the fact `broken` is set.
const BREAKABLE: &str = "function policy.order(jobs)
  assert(not cluster.site_number('fact.broken'))
  return table.map(jobs, function(job) return -job.walltime end)
end";

/// One node, which job 1 holds for an hour or until it is cancelled.
fn boot_busy(settings: &str) {
    let settings = format!("SelectTypeParameters=CR_Core_Memory\nDefMemPerCPU=100\n{settings}");
    Site {
        settings: &settings,
        nodes: "NodeName=n1 Port=17001 CPUs=8 RealMemory=4000",
        gres: "",
        partitions: "PartitionName=main Nodes=ALL MaxTime=100 State=UP Default=YES",
    }
    .boot();
    slurm_says(&submit("-t 60", "sleep 600"), "%T", "RUNNING");
}

/// As alice, for so much of the node that no two run at once. Returns Slurm's id.
fn submit(flags: &str, line: &str) -> String {
    sh(&format!("{AS_ALICE} sbatch --parsable -o /dev/null -c7 {flags} --wrap '{line}'"))
}

fn in_order(policy: &str) -> String {
    format!("policy.order = '{policy}'\n{ORDER}")
}

/// The ids of the pending jobs, as Slurm would take them.
#[track_caller]
fn queue_is(ids: &str) {
    prints("squeue -h -t PD --sort=-p,i -o %i | xargs", ids);
}

fn priorities() -> String {
    sh("squeue -h -t PD --sort=i -o %i=%Q | xargs")
}

/// As Slurm has counted them.
fn updates() -> u64 {
    let counts = sh("sdiag");
    let line = counts.lines().find(|line| line.contains("REQUEST_UPDATE_JOB "));
    let count = line.and_then(|it| it.split("count:").nth(1)?.split(' ').next()?.parse().ok());
    count.unwrap_or(0)
}

fn let_it_look(times: usize) {
    let looks = || sh("sdiag | grep -o 'REQUEST_NODE_INFO .*count:[0-9]*'");
    for _ in 0..times {
        let before = looks();
        eventually("the daemon looks again", || looks() != before);
    }
}

#[track_caller]
fn has_ordered(daemon: &Daemon, jobs: u64) -> Value {
    daemon.status_when("all are in order", |it| it["order"]["ordered"] == jobs)["order"].clone()
}

#[test]
#[ignore = "needs Slurm"]
fn slurm_takes_jobs_in_the_policys_order_within_its_limits_and_without_the_daemon() {
    boot_busy(&format!("{MULTIFACTOR}\nLicenses=seat:1"));
    let mut daemon = Daemon::stopped(&in_order("sjf"));
    sh(&format!("chmod 777 {}", daemon.path("").display()));
    let job = |daemon: &Daemon, flags: &str| {
        sbatch(daemon, &format!("-c7 {flags}"), "echo $SLURM_JOB_NAME >> ran")
    };
    for flags in
        ["-J d -t 40", "-J c -t 30 -a 1-3:2", "-J a -t 10", "-J held -t 1 -H", "-J admin -t 1"]
    {
        job(&daemon, flags);
    }
    let seated = submit("-c1 -L seat", "sleep 600");
    sh(&format!("scontrol update JobId={seated} Priority=1000000"));
    slurm_says(&seated, "%T", "RUNNING");
    job(&daemon, "-J limited -t 2 -L seat");
    sh("scontrol hold 6; sdiag --reset");
    daemon.start();
    queue_is("8 4 3_[1,3] 2 5 6");
    let order = has_ordered(&daemon, 4);
    assert_eq!((&order["field"], updates()), (&json!("SiteFactor"), 4), "{order}");

    // Those that are in order already keep their priorities.
    job(&daemon, "-J b -t 20");
    queue_is("8 4 9 3_[1,3] 2 5 6");
    has_ordered(&daemon, 5);
    daemon.stop_with(Signal::SIGKILL);
    daemon.start();
    has_ordered(&daemon, 5);
    let_it_look(2);
    assert_eq!(updates(), 5);
    assert!(daemon.ok(&["policy", "status"]).contains("have the SiteFactor for their rank"));

    daemon.stop_with(Signal::SIGKILL);
    job(&daemon, "-J e -t 5");
    sh("scancel 1");
    settles("the jobs that ran", "a b c c d e", || daemon.read("ran").trim().replace('\n', " "));
    prints(
        "squeue -h -t PD -S i -o %j:%r | xargs",
        "held:JobHeldUser admin:JobHeldAdmin limited:Licenses",
    );
}

#[test]
#[ignore = "needs Slurm"]
fn one_command_puts_the_site_factors_back_with_no_daemon() {
    boot_busy(MULTIFACTOR);
    for flags in ["-t 50", "-t 40", "-t 30 --nice=20", "-t 20 -a 1-500", "-t 10"] {
        submit(flags, "true");
    }
    let before = priorities();
    let mut daemon = serve(&in_order("sjf"));
    queue_is("6 5_[1-500] 4 3 2");

    // One is held while the daemon runs, and one after it has died.
    sh(&format!("{AS_ALICE} scontrol hold 2"));
    has_ordered(&daemon, 4);
    let_it_look(2);
    daemon.stop_with(Signal::SIGKILL);
    sh("scontrol hold 3");
    let said = daemon.ok(&UNDO);
    assert!(said.contains("off 3 jobs") && said.contains("2 held jobs"), "{said}");
    prints("squeue -h -j 2,3 -S i -o %r | xargs", "JobHeldUser JobHeldAdmin");
    sh(&format!("{AS_ALICE} scontrol release 2; scontrol release 3"));
    assert_eq!(priorities(), before);
    assert!(daemon.ok(&UNDO).contains("off 0 jobs"));
}

#[test]
#[ignore = "needs Slurm"]
fn with_no_site_factor_the_priority_is_set_and_the_undoing_stops_a_daemon_that_runs() {
    boot_busy(BASIC);
    for flags in ["-t 50", "-t 40", "-t 30", "-t 20", "-t 1 -H", "-t 2 --nice=9"] {
        submit(flags, "true");
    }
    let daemon = serve(&in_order("sjf"));
    queue_is("5 4 3 2 7 6");
    let order = has_ordered(&daemon, 4);
    assert_eq!(order["field"], "Priority");
    assert!(order["exceptions"].to_string().contains("would erase: Slurm's job 7"), "{order}");

    daemon.replace("config.toml", in_order("fifo"));
    queue_is("2 3 4 5 7 6");
    daemon.replace("config.toml", in_order("sjf"));
    queue_is("5 4 3 2 7 6");

    sh(&format!("{AS_ALICE} scontrol update JobId=5 Nice=1"));
    assert!(daemon.ok(&UNDO).contains("off 4 jobs"));
    submit("-t 3", "true");
    daemon.status_when("it sees the job", |it| it["order"]["waiting"] == 6);
    let_it_look(3);
    assert!(sh("squeue -h -t PD --sort=-p,i -o %i | xargs").starts_with("2 3 4 5 "));
    assert!(daemon.ok(&["policy", "status"]).contains("has stopped the updates"));
    slurm_says("6", "%r", "JobHeldUser");
}

#[test]
#[ignore = "needs Slurm"]
fn what_an_admin_has_set_is_left_alone_and_a_policy_that_fails_changes_nothing() {
    boot_busy(MULTIFACTOR);
    for flags in ["-t 50", "-t 40", "-t 3", "-t 2", "-t 1 -H"] {
        submit(flags, "true");
    }
    sh("scontrol update JobId=4 SiteFactor=5000; scontrol update JobId=5,6 SiteFactor=70");
    sh("scontrol update JobId=5 Priority=7");
    let mut alices = serve_as_alice(&in_order("sjf"));
    alices
        .status_when("it is denied", |it| it["troubles"]["order"].to_string().contains("Operator"));
    alices.has_health(503);
    alices.stop_with(Signal::SIGTERM);

    let mut daemon = Daemon::stopped(&in_order("policy.lua"));
    daemon.write("policy.lua", BREAKABLE);
    daemon.start();
    queue_is("3 2 4 5 6");
    let order = has_ordered(&daemon, 2);
    assert!(order["exceptions"].to_string().contains("Slurm's job 4 and 1 more"), "{order}");
    let before = priorities();
    daemon.ok(&["fact", "set", "broken", "1"]);
    daemon
        .status_when("it fails", |it| it["troubles"]["order"].to_string().contains("order policy"));
    let_it_look(2);
    assert_eq!(priorities(), before);

    daemon.stop_with(Signal::SIGTERM);
    let undone = daemon.run(&UNDO).exits(0);
    assert!(undone.stderr.contains("left as they are: 6"), "{undone:?}");
    sh("scontrol release 6");
    prints("sprio -h -S i -o %i=%S | xargs", "2=0 3=0 4=5000 5=0 6=70");
    slurm_says("5", "%Q", "7");
}

#[test]
#[ignore = "needs Slurm"]
fn slurms_order_and_expected_starts_stand_beside_the_policys() {
    boot_busy(BASIC);
    for flags in ["-t 50", "-t 30", "-t 10", "-t 5 -H"] {
        submit(flags, "true");
    }
    let config =
        "engine = { use = 'slurm', poll = 1 }\npolicy.order = 'sjf'\nshadow.order = 'fifo'";
    let daemon = serve(config);
    let in_slurm = |jobs: &Value| Value::from_iter(list(jobs).iter().map(|it| it["slurm"].clone()));
    let expected = "SLURM_TIME_FORMAT=%s squeue -h -j 2,3,4 -S i -o %S | xargs";
    eventually("Slurm has planned them", || !sh(expected).contains("N/A"));
    let starts = || column(&in_slurm(&daemon.json(&["jobs"])), "expected_start");
    eventually("its starts show", || starts() == format!("null {} null", sh(expected)));
    settles("the ranks", "null 3 2 1 null", || column(&daemon.json(&["jobs"]), "overall_rank"));
    let standings = in_slurm(&daemon.json(&["jobs"]));
    assert_eq!(column(&standings, "rank"), "null 1 2 3 null");
    assert_eq!(standings[4]["reason"], "JobHeldUser");
    assert!(daemon.ok(&["jobs"]).contains("SLURM RANK  SLURM START"));
    let explained = daemon.ok(&["explain", "4"]);
    assert!(
        explained.contains("1 of 3, with a score") && explained.contains("3 of 3, with a priority")
    );

    // Slurm takes the shortest last, and the longest first.
    let tried = daemon.json(&["policy", "try"]);
    assert_eq!((&tried["same"], &tried["slurm"]["later"]), (&json!(4), &json!(1)), "{tried}");
    assert_eq!(
        (&tried["slurm"]["earlier"], &tried["moves"][0]["slurm"]["id"]),
        (&json!(2), &json!("4"))
    );
    assert!(
        daemon.ok(&["policy", "try"]).contains("Against what Slurm expects: 2 earlier, 1 later")
    );
    let status =
        daemon.status_when("the shadow has it", |it| it["shadow"]["slurm"]["unknown"] == 0);
    assert_eq!(
        list(&status["shadow"]["moves"]).iter().filter(|it| it["slurm"]["rank"].is_u64()).count(),
        3
    );

    let capture = daemon.ok(&["capture"]);
    assert_eq!(
        column(&serde_json::from_str::<Value>(&capture).unwrap()["slurm"], "rank"),
        "1 2 3 null"
    );
    daemon.write("now.json", capture);
    assert!(daemon.ok(&["plan", "now.json"]).contains("SLURM RANK  SLURM START"));
    assert_eq!(updates(), 0);
}
