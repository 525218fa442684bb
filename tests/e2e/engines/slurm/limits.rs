//! Jobs are planned by what Slurm would give them, and by what their partitions allow.

use serde_json::{Value, json};

use super::{AS_ALICE, PLACE, Site, adopted, engine_path, prints, sbatch, serve, sh, slurm_says};
use crate::daemon::{Daemon, shell};
use crate::support::{column, eventually, list};

/// Nodes n1 and n2, of 4 cores with 2 threads each, and 4,000 MiB.
const THREADED: Site<'static> = Site {
    settings: "JobSubmitPlugins=lua\nSelectTypeParameters=CR_Core_Memory\nDefMemPerCPU=100",
    nodes: "NodeName=n[1-2] Port=[17001-17002] CoresPerSocket=4 ThreadsPerCore=2 RealMemory=4000",
    gres: "",
    partitions: "PartitionName=main Nodes=ALL\nPartitionName=gate Nodes=ALL State=DOWN Default=YES",
};

const STAY: &str = "sleep 600";

fn placing(site: &Site<'_>) -> Daemon {
    site.boot();
    serve(PLACE)
}

#[track_caller]
fn in_state(daemon: &Daemon, id: &str, state: &str) -> Value {
    eventually(&format!("Slurm's job {id} is {state}"), || adopted(daemon, id)["state"] == state);
    adopted(daemon, id)
}

/// Returns slotwise's job, once both sides say that it runs on these nodes.
#[track_caller]
fn runs_on(daemon: &Daemon, id: &str, nodes: &str) -> Value {
    slurm_says(id, "%T %N", &format!("RUNNING {nodes}"));
    in_state(daemon, id, "running")
}

/// Returns when it is planned to start. Slurm has not been asked to start it.
#[track_caller]
fn is_planned(daemon: &Daemon, id: &str) -> i64 {
    let job = daemon.explained(&in_state(daemon, id, "waiting")["id"].to_string(), "planned");
    assert!(sh(&format!("squeue -h -j {id} -o '%T %P'")).starts_with("PENDING gate"));
    job["predicted_start"].as_i64().unwrap()
}

#[track_caller]
fn is_told(id: &str, words: &str) {
    let comment = format!("squeue -h -j {id} -O admin_comment:400");
    let look = || if sh(&comment).contains(words) { words.into() } else { sh(&comment) };
    crate::support::settles(&comment, words, look);
    assert!(sh(&format!("squeue -h -j {id} -o '%T %P'")).starts_with("PENDING gate"));
}

/// The CPUs and the MiB that Slurm has given out, by node.
fn allocated() -> String {
    sh("sinfo -h -N -p main -O CPUsState,AllocMem | sed 's,/[^ ]*,,' | xargs")
}

fn cancel_all(daemon: &Daemon) {
    sh("scancel -u alice");
    prints("squeue -h", "");
    eventually("slotwise has no live job", || list(&daemon.json(&["jobs"])).is_empty());
}

#[test]
#[ignore = "needs Slurm"]
fn no_job_is_planned_into_maintenance() {
    THREADED.boot();
    sh("scontrol create reservation ReservationName=m StartTime=now+30minutes Duration=60 \
        Nodes=n1 Users=root Flags=maint");
    let end = sh("SLURM_TIME_FORMAT=%s scontrol show res | grep -o 'EndTime=[0-9]*' | cut -c9-");
    let daemon = serve(PLACE);
    runs_on(&daemon, &sbatch(&daemon, "-t 600 --exclusive", STAY), "n2");
    let hour = sbatch(&daemon, "-t 60", STAY);
    assert_eq!(is_planned(&daemon, &hour).to_string(), end);
    runs_on(&daemon, &sbatch(&daemon, "-t 10", STAY), "n1");

    sh("scontrol delete ReservationName=m");
    assert_eq!(runs_on(&daemon, &hour, "n1")["attempts"], 1);
}

#[test]
#[ignore = "needs Slurm"]
fn a_reservation_keeps_its_nodes_or_cores_for_its_own_jobs() {
    THREADED.boot();
    let reserve =
        |terms| sh(&format!("scontrol create reservation Duration=60 Users=alice {terms}"));
    reserve("ReservationName=whole StartTime=now Nodes=n1");
    reserve("ReservationName=cores StartTime=now Nodes=n2 CoreCnt=3");
    reserve("ReservationName=later StartTime=now+300minutes Nodes=n1");
    let daemon = serve(PLACE);
    eventually("the reservations show", || daemon.json(&["nodes"])[1]["foreign"]["core"] == 3);
    assert_eq!(daemon.json(&["nodes"])[0]["reason"], "reserved in Slurm");
    runs_on(&daemon, &sbatch(&daemon, "-t 10", STAY), "n2");
    is_planned(&daemon, &sbatch(&daemon, "-t 10", STAY));

    let inside = sbatch(&daemon, "-t 10 --reservation=whole", STAY);
    slurm_says(&inside, "%T %N %P", "RUNNING n1 main");
    is_told(
        &sbatch(&daemon, "-t 10 --reservation=later", STAY),
        "waits for the reservation `later`",
    );
}

#[test]
#[ignore = "needs Slurm"]
fn with_no_default_a_job_has_all_of_a_nodes_memory() {
    let daemon = placing(&Site { settings: "SelectTypeParameters=CR_Core_Memory", ..THREADED });
    let [first, second, third] = [(); 3].map(|()| sbatch(&daemon, "-t 10", STAY));
    runs_on(&daemon, &first, "n1");
    runs_on(&daemon, &second, "n2");
    is_planned(&daemon, &third);
    assert_eq!(allocated(), "2 4000 2 4000");

    cancel_all(&daemon);
    for id in [(); 2].map(|()| sbatch(&daemon, "-t 10 --mem=100", STAY)) {
        runs_on(&daemon, &id, "n1");
    }
}

#[test]
#[ignore = "needs Slurm"]
fn memory_that_is_kept_for_the_system_and_idle_threads_are_not_given_out() {
    let nodes = format!("{} MemSpecLimit=1000", THREADED.nodes);
    let daemon = placing(&Site { nodes: &nodes, ..THREADED });
    assert_eq!(daemon.json(&["nodes"])[0]["total"], json!({"core": 4, "memory_mib": 3000}));
    for flags in ["-t 10 --mem=2000", "-t 10 -n4 --hint=nomultithread"] {
        let [first, second, third] = [(); 3].map(|()| sbatch(&daemon, flags, STAY));
        runs_on(&daemon, &first, "n1");
        runs_on(&daemon, &second, "n2");
        is_planned(&daemon, &third);
        cancel_all(&daemon);
    }
}

#[test]
#[ignore = "needs Slurm"]
fn ordinary_requests_run() {
    let partitions = format!("{}\nPartitionName=gate2 Nodes=ALL State=DOWN", THREADED.partitions);
    Site { partitions: &partitions, ..THREADED }.boot();
    let daemon = serve(&PLACE.replace("poll", "gates.gate2 = 'default', poll"));
    let jobs = [
        ("-N2 -w n2", "2"),
        ("-n2 -c2 --mem-per-cpu=1500", "2"),
        ("-n10", "2"),
        ("-N1-2 -n2", "2"),
        ("-J single -d singleton", "1"),
        ("-p gate,gate2", "1"),
    ];
    for (flags, nodes) in jobs {
        let id = sbatch(&daemon, &format!("-t 1 {flags}"), "true");
        slurm_says(&id, "%T %P %D", &format!("COMPLETED main {nodes}"));
        assert_eq!(in_state(&daemon, &id, "succeeded")["attempts"], 1, "{flags}");
    }
    assert_eq!(
        sh(&format!("{AS_ALICE} timeout 100 srun -t 1 printenv SLURM_JOB_PARTITION")),
        "main"
    );
}

#[test]
#[ignore = "needs Slurm"]
fn uneven_tasks_get_no_more_than_was_booked() {
    let daemon = placing(&THREADED);
    // Left alone, Slurm would put 8 of the tasks on n1, and the next job would not fit there.
    let uneven = runs_on(&daemon, &sbatch(&daemon, "-t 10 -n11", STAY), "n[1-2]");
    assert!(uneven["request"].to_string().contains("node=2/(core=3+memory_mib=600)"), "{uneven}");
    assert_eq!(allocated(), "6 600 6 600");
    runs_on(&daemon, &sbatch(&daemon, "-t 10 -w n1", STAY), "n1");

    // A range of nodes starts on as many as are free.
    runs_on(&daemon, &sbatch(&daemon, "-t 10 -N1-2 -n2", STAY), "n2");
    cancel_all(&daemon);

    // Slurm 22.05 gives such a job 8 tasks by itself, and 24.11 after any careless update.
    let flags = "-t 10 -n5 --ntasks-per-node=4";
    let plain = sh(&format!(
        "sbatch --parsable -o /dev/null -p main {flags} --wrap 'echo $SLURM_NTASKS >tasks'"
    ));
    slurm_says(&plain, "%T", "COMPLETED");
    in_state(&daemon, &sbatch(&daemon, flags, "echo $SLURM_NTASKS >tasks"), "succeeded");
    assert_eq!(daemon.read("tasks").trim(), sh("cat tasks"));
}

#[test]
#[ignore = "needs Slurm"]
fn a_job_that_its_partition_would_never_run_is_told_why() {
    let terms = "main Nodes=ALL MaxTime=10 DefaultTime=5 MaxNodes=1 AllowGroups=alice";
    let partitions = THREADED.partitions.replace("main Nodes=ALL", terms);
    let daemon = placing(&Site { partitions: &partitions, ..THREADED });
    let long = sbatch(&daemon, "-t 600", STAY);
    is_told(&long, "the partition `main` allows at most 10 minutes; lower --time");
    is_told(&sbatch(&daemon, "-t 5 -N2", STAY), "has MaxNodes=1");
    is_told(&sbatch(&daemon, "-t 5 -n10", STAY), "has MaxNodes=1");
    let as_bob = AS_ALICE.replace("alice", "bob");
    let outsider = sh(&format!("{as_bob} sbatch --parsable -o /dev/null -t 5 --wrap true"));
    is_told(&outsider, "has AllowGroups=alice");
    assert_eq!(daemon.states(), "");

    let unlimited = sbatch(&daemon, "", STAY);
    assert_eq!(runs_on(&daemon, &unlimited, "n1")["walltime"], 300);
    slurm_says(&unlimited, "%l", "5:00");
    let flexible = sbatch(&daemon, "-t 600 --time-min=7", STAY);
    slurm_says(&flexible, "%T %l", "RUNNING 10:00");
    sh(&format!("{AS_ALICE} scontrol update JobId={long} TimeLimit=10"));
    runs_on(&daemon, &long, "n1");

    // A job keeps its place while the partition is closed.
    sh("scontrol update PartitionName=main State=DOWN");
    eventually("the nodes are down", || column(&daemon.json(&["nodes"]), "state") == "down down");
    let patient = sbatch(&daemon, "-t 5", STAY);
    let id = in_state(&daemon, &patient, "waiting")["id"].clone();
    sh("scontrol update PartitionName=main State=UP");
    assert_eq!(runs_on(&daemon, &patient, "n1")["id"], id);
}

#[test]
#[ignore = "needs Slurm"]
fn each_gate_leads_to_its_own_partition_and_a_job_may_list_several() {
    let partitions = "PartitionName=main Nodes=n1 DefaultTime=5\n\
        PartitionName=big Nodes=n2 DefaultTime=50 DefMemPerCPU=500 MaxCPUsPerNode=6\n\
        PartitionName=gate Nodes=ALL State=DOWN Default=YES\n\
        PartitionName=gate-big Nodes=ALL State=DOWN";
    Site { partitions, ..THREADED }.boot();
    let gates = "gates.gate-big = { queue = 'big', partition = 'big' }, poll";
    let daemon = serve(&format!("{}[queues.big]", PLACE.replace("poll", gates)));
    let terms = |id: &str| {
        let job = in_state(&daemon, id, "running");
        let slurm = sh(&format!("squeue -h -j {id} -o '%P %N %l'"));
        format!("{slurm} {} {}", job["queue"].as_str().unwrap(), job["walltime"])
    };
    assert_eq!(terms(&sbatch(&daemon, "-p gate-big", STAY)), "big n2 50:00 big 3000");
    assert_eq!(daemon.json(&["nodes"])[1]["used"]["memory_mib"], 1000);
    assert_eq!(terms(&sbatch(&daemon, "-c8", STAY)), "main n1 5:00 default 300");
    assert_eq!(terms(&sbatch(&daemon, "-p gate,gate-big", STAY)), "big n2 50:00 default 3000");
    is_told(&sbatch(&daemon, "-w n2", STAY), "the partition `main` does not have the node `n2`");

    let own = daemon.submit(&["-q", "big"], &shell("echo $SLURM_JOB_PARTITION"));
    daemon.ok(&["wait", &own]);
    assert_eq!(daemon.ok(&["logs", &own]), "big");
    // n2 has two free cores, but `big` may have only one of them.
    is_planned(&daemon, &sbatch(&daemon, "-p gate-big -c4", STAY));
}

#[test]
#[ignore = "needs Slurm"]
fn each_type_of_gpu_is_counted() {
    sh("touch gpu0 gpu1 gpu2");
    let file = engine_path("gpu").display().to_string();
    let daemon = placing(&Site {
        nodes: "NodeName=n1 Port=17001 CPUs=8 RealMemory=4000 Gres=gpu:a100:1,gpu:t4:2",
        gres: &format!("Name=gpu Type=a100 File={file}0\nName=gpu Type=t4 File={file}[1-2]"),
        ..THREADED
    });
    let [first, second] = [(); 2].map(|()| sbatch(&daemon, "-t 10 --gres=gpu:a100:1", STAY));
    runs_on(&daemon, &first, "n1");
    is_planned(&daemon, &second);
    let flags = "-t 5 --gpus=t4:1 --cpus-per-gpu=3 --mem-per-gpu=700";
    runs_on(&daemon, &sbatch(&daemon, flags, STAY), "n1");
    let used = json!({"core": 4, "gpu": 2, "gpu:a100": 1, "gpu:t4": 1, "memory_mib": 800});
    assert_eq!((&daemon.json(&["nodes"])[0]["used"], &*allocated()), (&used, "4 800"));

    let line = "squeue -h -j $SLURM_JOB_ID -o %b";
    let own = daemon.submit(&["-t", "1m", "-l", "`gpu:t4`=1"], &shell(line));
    daemon.ok(&["wait", &own]);
    assert!(daemon.ok(&["logs", &own]).ends_with("gpu:t4:1"));
}

#[test]
#[ignore = "needs Slurm"]
fn placing_a_job_lifts_no_limit_on_its_cpus_or_nodes() {
    let settings = format!(
        "{}\nAccountingStorageType=accounting_storage/slurmdbd\nAccountingStorageEnforce=limits",
        THREADED.settings
    );
    Site { settings: &settings, ..THREADED }.boot();
    sh("sacctmgr -i modify user alice set GrpTRES=cpu=4");
    sh("sacctmgr -i modify user bob set GrpTRES=node=1");
    prints(
        "scontrol show assoc_mgr flags=assoc | grep -cE 'GrpTRES=.*(cpu=4|node=1)' || true",
        "2",
    );
    let daemon = serve(PLACE);
    let many_cpus = sbatch(&daemon, "-t 10 -n10", STAY);
    is_told_in_its_gate(&many_cpus, "AssocGrpCpuLimit");
    sh(&format!("scancel {many_cpus}"));

    let as_bob = AS_ALICE.replace("alice", "bob");
    let flags = "--parsable -o /dev/null -t 10 -N1-2 -n2";
    is_told_in_its_gate(&sh(&format!("{as_bob} sbatch {flags} --wrap true")), "AssocGrpNodeLimit");
}

/// For a job that Slurm is given again and again.
#[track_caller]
fn is_told_in_its_gate(id: &str, reason: &str) {
    let look = format!("squeue -h -t all -j {id} -O state,partition,admin_comment:400");
    eventually(&format!("job {id} is held back for {reason}"), || {
        let seen = sh(&look);
        assert!(seen.starts_with("PENDING"), "{seen}");
        seen.contains(" gate ") && seen.contains(reason)
    });
}
