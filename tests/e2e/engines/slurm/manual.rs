//! The install, the watchdog and the back-out, with the commands that the manual gives.

use std::os::unix::fs::symlink;

use super::{AS_ALICE, GATED, Site, adopted, engine_path, prints, sbatch, sh, slurm_says};
use crate::daemon::Daemon;
use crate::support::{eventually, workspace};

const UNTIL_GO: &str = "until test -e go; do sleep 0.1; done";

/// Does for the manual's commands what systemd would. A timer's runs are left to the test.
const SYSTEMCTL: &str = r#"
end() { local id=$(<"$1"); kill "$id"; while grep -qs '^State:.[^Z]' "/proc/$id/status"; do sleep 0.1; done; }
systemctl() {
    case "$*" in
    'restart slurmctld') end slurmctld.pid; "$ENGINE" start ;;
    'enable --now slotwise slotwise-watchdog.timer')
        slotwise serve --config /etc/slotwise/slotwise.toml &>>slotwise.log &
        echo $! >slotwise.pid ;;
    'disable --now slotwise-watchdog.timer slotwise' | 'stop slotwise') end slotwise.pid ;;
    *) echo "systemctl $* is new to this test" >&2; return 1 ;;
    esac
}
"#;

/// The shell blocks under a heading.
fn commands_under(heading: &str) -> String {
    let page = std::fs::read_to_string(workspace("docs/engines/slurm-place.md")).unwrap();
    let section = page.split("\n## ").find(|it| it.starts_with(heading)).unwrap();
    let blocks = section.split("```sh\n").skip(1).map(|it| it.split_once("```").unwrap().0);
    blocks.collect()
}

/// Runs commands on a machine whose packages and configuration are in the test's folders.
fn as_admin(daemon: &Daemon, commands: &str) -> String {
    let [own, slurms] = [daemon.path(""), engine_path("")].map(|it| it.display().to_string());
    let cache = format!("{}/cache", env!("CARGO_TARGET_TMPDIR"));
    let script = format!("{SYSTEMCTL}{commands}")
        .replace("/usr/share/doc/slotwise/", &workspace(""))
        .replace("/etc/slurm/", &slurms)
        .replace("/etc/slotwise/", &own);
    let path = format!("{own}:{}:$PATH", workspace("deploy/slurm"));
    sh(&format!("export PATH={path} SLOTWISE_STATE={own}state SLOTWISE_CACHE={cache}\n{script}"))
}

/// One run of the watchdog's unit.
fn watchdog(daemon: &Daemon, patience: u32) -> String {
    let unit =
        std::fs::read_to_string(workspace("deploy/slurm/slotwise-watchdog.service")).unwrap();
    let setting = |key| unit.lines().find_map(|line| line.strip_prefix(key)).unwrap();
    let (file, start) = (setting("EnvironmentFile="), setting("ExecStart="));
    as_admin(daemon, &format!(". {file}; PATIENCE={patience} STATE_DIRECTORY=watchdog {start}"))
}

#[test]
#[ignore = "needs Slurm"]
fn a_site_installs_it_loses_it_for_a_while_and_backs_out_with_no_job_harmed() {
    let settings = GATED.settings.replace("JobSubmitPlugins=lua\n", "");
    let partitions = "PartitionName=main Nodes=ALL Default=YES";
    std::fs::remove_file(engine_path("job_submit.lua")).unwrap();
    Site { settings: &settings, partitions, ..GATED }.boot();
    let daemon = Daemon::stopped("");
    symlink(env!("CARGO_BIN_EXE_slotwise"), daemon.path("slotwise")).unwrap();
    sh(&format!("chmod 777 {}", daemon.path("").display()));
    let before = sbatch(&daemon, "-w n4 --exclusive", UNTIL_GO);
    slurm_says(&before, "%T %P", "RUNNING main");

    as_admin(&daemon, &commands_under("Install"));
    eventually("the daemon answers", || daemon.run(&["nodes"]).code == Some(0));
    let placed = sbatch(&daemon, "-w n1 --exclusive", UNTIL_GO);
    daemon.reaches("running");
    slurm_says(&placed, "%T %P", "RUNNING main");
    assert!(
        sh(&format!("! {AS_ALICE} sbatch -p main --wrap true 2>&1")).contains("submit to a gate")
    );
    assert_eq!(watchdog(&daemon, 0), "");

    as_admin(&daemon, "systemctl stop slotwise");
    let [meanwhile, patient] =
        ["n2", "n1"].map(|node| sbatch(&daemon, &format!("-w {node} --exclusive"), UNTIL_GO));
    assert_eq!(watchdog(&daemon, 300), "");
    assert!(watchdog(&daemon, 0).contains("the gate gate is open"));
    slurm_says(&meanwhile, "%T %P", "RUNNING gate");

    as_admin(&daemon, "systemctl enable --now slotwise slotwise-watchdog.timer");
    eventually("the watchdog closes the gate", || watchdog(&daemon, 0).contains("closed again"));
    daemon.has_health(200);
    eventually("it is adopted", || adopted(&daemon, &patient)["state"] == "waiting");

    as_admin(&daemon, &commands_under("Back out"));
    as_admin(&daemon, "rm job_submit.lua; systemctl restart slurmctld");
    slurm_says(&sbatch(&daemon, "", "true"), "%T %P", "COMPLETED main");
    daemon.write("go", "");
    prints("squeue -h -t all -o %T | xargs", ["COMPLETED"; 5].join(" ").as_str());
}

#[test]
#[ignore = "needs Slurm"]
fn a_gate_that_is_open_or_missing_is_refused_and_its_jobs_are_left_alone() {
    let partitions = format!("{}\nPartitionName=live Nodes=n4", GATED.partitions);
    sh(r#"sed -i 's/{ "main" }/{ "gpu", "main" }/' job_submit.lua"#);
    Site { partitions: &partitions, ..GATED }.boot();
    let gates = "gates = { gate = 'default', live = 'default', gone = 'default' }";
    let daemon =
        Daemon::with(&format!("[engine]\nuse = 'slurm'\npartition = 'main'\npoll = 1\n{gates}"));
    sh(&format!("chmod 777 {}", daemon.path("").display()));
    let status = daemon.status_when("it says so", |status| status["troubles"]["gate"].is_string());
    for fix in ["PartitionName=live State=DOWN", "add `PartitionName=gone"] {
        assert!(status["troubles"]["gate"].to_string().contains(fix), "{status}");
    }
    daemon.has_health(503);
    assert!(sh(&format!("! {AS_ALICE} sbatch -p live,main --wrap true 2>&1")).contains("denied"));
    let [_first, second] = [(); 2].map(|()| sbatch(&daemon, "-p live --exclusive", "sleep 600"));
    sbatch(&daemon, "", &format!("{UNTIL_GO}; exit 3"));
    daemon.reaches("running");

    sh("scontrol update PartitionName=gate State=UP");
    daemon.status_when("it sees that", |status| {
        status["troubles"].to_string().contains("`gate` is UP")
    });
    daemon.write("go", "");
    daemon.reaches("failed");
    slurm_says(&second, "%T %P [%n]", "PENDING live []");
}
