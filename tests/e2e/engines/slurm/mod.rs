//! Each test has a Slurm of its own, and runs on every version that CI has.

mod away;
mod held_back;
mod limits;
mod manual;
mod order;
mod place;
mod size;
mod trouble;
mod versions;
mod watch;

use super::{engine, engine_path, prints, sh};
use crate::daemon::Daemon;

const AS_ALICE: &str = "setpriv --reuid=alice --regid=alice --clear-groups";

const PLACE: &str =
    "engine = { use = 'slurm', partition = 'main', gates.gate = 'default', poll = 1 }\n";

/// The lines that complete `slurm.conf` and `gres.conf`.
struct Site<'a> {
    /// If these name slurmdbd, it is started, and has alice and bob in the account `lab`.
    settings: &'a str,
    nodes: &'a str,
    gres: &'a str,
    partitions: &'a str,
}

/// Nodes n1 to n4, of 8 cores and 4,000 MiB. Jobs wait in `gate`, and only root may submit to `main`.
const GATED: Site<'static> = Site {
    settings: "JobSubmitPlugins=lua\nSelectTypeParameters=CR_CPU_Memory\nDefMemPerCPU=100",
    nodes: "NodeName=n[1-3] Port=[17001-17003] CPUs=8 RealMemory=4000\n\
        NodeName=n4 Port=17004 CPUs=8 RealMemory=4000 Features=fast Gres=dongle:2",
    gres: "NodeName=n4 Name=dongle Count=2 Flags=CountOnly",
    partitions: "PartitionName=main Nodes=ALL MaxTime=INFINITE State=UP\n\
        PartitionName=gate Nodes=ALL MaxTime=INFINITE State=DOWN Default=YES",
};

impl Site<'_> {
    fn boot(&self) {
        let Self { settings, nodes, gres, partitions } = self;
        let here = |line| format!("{line} NodeHostname=localhost NodeAddr=127.0.0.1\n");
        let nodes = String::from_iter(nodes.lines().map(here));
        let start = std::fs::read_to_string(engine_path("slurm.conf")).unwrap();
        let conf = format!(
            "{start}GresTypes=dongle,bandwidth,gpu\n\
            SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,default_queue_depth=1000\n\
            {settings}\n{nodes}{partitions}\n"
        );
        std::fs::write(engine_path("slurm.conf"), conf).unwrap();
        std::fs::write(engine_path("gres.conf"), gres).unwrap();
        engine("boot");
    }
}

/// A daemon that has heard from Slurm, and in whose folder jobs can write.
fn serve(config: &str) -> Daemon {
    let daemon = Daemon::with(config);
    sh(&format!("chmod 777 {}", daemon.path("").display()));
    daemon.has_health(200);
    daemon
}

/// A daemon in `place` whose `squeue` is this script, in which `$real` is Slurm's.
fn serve_with_squeue(script: &str) -> Daemon {
    let mut daemon = Daemon::stopped(PLACE);
    let script = format!("#!/bin/sh\nreal={}\n{script}", sh("command -v squeue"));
    let folder = daemon.write("squeue", script).path("").display().to_string();
    sh(&format!("chmod 777 {folder} {folder}/squeue"));
    let mut command = daemon.serve();
    command.env("PATH", format!("{folder}:{}", std::env::var("PATH").unwrap()));
    daemon.start_as(command);
    daemon
}

/// As alice, in the daemon's folder; returns Slurm's id.
fn sbatch(daemon: &Daemon, flags: &str, line: &str) -> String {
    let folder = daemon.path("").display().to_string();
    sh(&format!("cd {folder}; {AS_ALICE} sbatch --parsable {flags} --wrap '{line}'"))
}

/// What slotwise has of the job that it last adopted for one of Slurm's ids.
fn adopted(daemon: &Daemon, id: &str) -> serde_json::Value {
    let jobs = daemon.json(&["jobs", "--all"]);
    let job = crate::support::list(&jobs).iter().rfind(|job| job["adopted"] == id);
    job.cloned().unwrap_or_default()
}

fn slurm_says(id: &str, format: &str, expected: &str) {
    prints(&format!("squeue -h -t all -j {id} -o '{format}'"), expected);
}
