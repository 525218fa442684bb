//! `import slurm` on files, and replays of `sacct` on what it writes.

use serde_json::{Value, json};

use crate::support::{Finished, Folder};

const CONF: &str = r#"
ClusterName=Test   # the name
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageEnforce=limits
selecttypeparameters = CR_Core_Memory
TopologyPlugin=topology/tree
PreemptType=preempt/qos
PriorityWeightAge=1000
PriorityMaxAge=14-0
PriorityWeightQOS=500000
SchedulerParameters=bf_max_job_test=50,bf_continue
NodeName=DEFAULT Sockets=1 CoresPerSocket=2 ThreadsPerCore=2 RealMemory=8000
NodeName=big Weight=0 RealMemory=33000 MemSpecLimit=1000 Feature="fat,ib"
NodeName=r[1-2]n[08-09] \
    Feature=ib
NodeName=g1 Gres=gpu:a100:2
NodeName=g2 Gres=gpu:2
NodeName=spare
NodeSet=fast Feature=ib
Include /etc/slurm/%c.conf
"#;
const PARTITIONS: &str = "PartitionName=DEFAULT MaxTime=1-00:00:00
PartitionName=main Nodes=fast Default=YES AllowGroups=staff
PartitionName=debug Nodes=r1n08 MaxTime=30 MaxNodes=1 PriorityTier=5
PartitionName=gpu Nodes=g[1-2] TRESBillingWeights=\"CPU=1,Mem=0.25G,GRES/gpu=16\"";
const QOS: &str = "Name|Priority|GrpTRES|MaxTRESPU|MaxJobsPU|MaxSubmitPU
normal|0||cpu=8,license/x=1||100
high|10|gres/gpu=1||1|";
const ASSOCIATIONS: &str = "Cluster|Account|ParentName|User|Share|GrpJobs|MaxJobs
test|root|||1||
test|science|root||3|9|
test|physics|science||2|3|
test|physics||ann|4||
test|physics||bo|parent||
other|arts|root||1||";
const FLAGS: [&str; 5] =
    ["import", "slurm", "--conf=slurm.conf", "--sacctmgr=qos.txt", "--sacctmgr=assoc.txt"];

fn site() -> Folder {
    let folder = Folder::new();
    folder.write("slurm.conf", CONF).write("test.conf", PARTITIONS);
    folder.write("gres.conf", "NodeName=g2 Name=gpu Type=t4 File=/dev/nvidia[0-1]");
    let switches = "SwitchName=a Nodes=big,r1n[08-09]\nSwitchName=top Switches=a";
    folder.write("topology.conf", switches).write("qos.txt", QOS).write("assoc.txt", ASSOCIATIONS);
    folder
}

/// Replays jobs that all come at once and run for 100 s. Each is a user, a partition, a QOS,
/// constraints, a time limit and resources.
fn replay(jobs: &[&str]) -> (Finished, String) {
    let folder = site();
    folder.write("site.toml", folder.run(&FLAGS).exits(0).stdout);
    let header =
        "JobID|Account|Eligible|Start|Elapsed|User|Partition|QOS|Constraints|Timelimit|AllocTRES\n";
    let row = |(job, id)| format!("{id}|physics|1700000000|1700000060|00:01:40|{job}\n");
    folder.write("jobs.txt", header.to_owned() + &String::from_iter(jobs.iter().zip(1..).map(row)));
    let flags = ["simulate", "jobs.txt", "--config=site.toml", "--csv=runs.csv", "--json"];
    let (replayed, csv) = (folder.run(&flags).exits(0), folder.read("runs.csv"));
    let starts = csv.lines().skip(1).filter_map(|row| row.split(',').nth(8));
    (replayed, Vec::from_iter(starts).join(" "))
}

#[test]
fn the_files_become_a_configuration_that_loads_and_the_rest_is_listed() {
    let folder = site();
    let Finished { stdout, stderr, .. } = folder.run(&FLAGS).exits(0);
    for line in [
        r#"shape = "switch=1/(node=1/(core=4+memory_mib=32000)+node=2/(core=4+memory_mib=8000))""#,
        r#"names = ["big", "r1n08", "r1n09"]"#,
        r#""gpu:t4" = 1"#,
        r#""switch:top" = 1"#,
        "[queues.debug]\npriority = 5\nmax_walltime = \"30m\"\nmax_nodes = 1\n",
        "[accounts.physics]\nparent = \"science\"\nshares = 2\nmembers = [{ user = \"ann\", shares = 4 }",
        "weights = { core = 1.0, gpu = 16.0, memory_mib = 0.000244140625 }",
        r#"place = { use = "conservative", depth = 50 }"#,
        "max_age_days = 14.0",
        "qos_factors = { high = 1.0 }",
    ] {
        assert!(stdout.contains(line), "{line} is not in {stdout}");
    }
    for what in [
        "PreemptType=preempt/qos",
        "AllowGroups of partitions (a log's jobs have passed it): main",
        "MaxSubmitPU of QOS",
        "GrpJobs of associations: science\n",
        "limits on license/x: normal",
        "nodes that are in no partition: spare",
        "bo in physics",
        "bf_continue",
    ] {
        assert!(stderr.contains(what) && stdout.contains(what), "{what} is not in {stderr}");
    }
    assert!(!stdout.contains("arts"), "{stdout}");
    folder.write("site.toml", stdout).run(&["config", "check", "site.toml"]).exits(0);

    let watching = folder.run(&[&FLAGS[..], &["--watch"]].concat()).exits(0).stdout;
    assert!(watching.contains("max = { core = 4 }") && !watching.contains("shape"), "{watching}");
}

#[test]
fn heavy_nodes_come_last_whatever_their_switch() {
    let folder = site();
    let imported =
        folder.write("slurm.conf", CONF.replace("Weight=0", "Weight=9")).run(&FLAGS).exits(0);
    let last = imported.stdout.lines().rfind(|line| line.starts_with("names"));
    assert_eq!(last, Some(r#"names = ["big"]"#));
    assert!(imported.stderr.contains("the level `switch`"), "{imported:?}");
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let folder = site();
    let clean = folder.run(&FLAGS).exits(0).stdout;
    let from_windows =
        format!("\u{feff}{}", CONF.replace('\n', " \r\n").replace("Weight=0 ", "Weight=0\t"));
    for text in [from_windows.into_bytes(), [b"# caf\xe9\n", CONF.as_bytes()].concat()] {
        assert_eq!(folder.write("slurm.conf", text).run(&FLAGS).exits(0).stdout, clean);
    }
}

#[test]
fn a_mistake_is_refused_with_its_line() {
    for (line, complaint) in [
        ("NodeName=x CPUs=many", "slurm.conf:21: CPUs=many: expected a whole number"),
        ("NodeName=g1", "`g1` is defined twice"),
        ("NodeName=x[1-999999999]", "at most 250000 nodes"),
        ("PartitionName=p Nodes=nope", "slurm.conf:21: Nodes=nope: there is no node `nope`"),
        ("PartitionName=p MaxTime=soon", "MaxTime=soon"),
        ("{% if gpus %}", "slurm.conf:21: `{% if gpus %}` is not KEY=VALUE"),
        (&format!("NodeName=x[1-200000] Feature={}", "f".repeat(9999)), "limit of 512 MiB"),
        ("Include gone.conf", "there is no gone.conf"),
        ("Include slurm.conf", "includes itself"),
    ] {
        site().write("slurm.conf", format!("{CONF}{line}")).run(&FLAGS).complains(2, complaint);
    }
    site().write("qos.txt", "Name Priority\nnormal 0").run(&FLAGS).complains(2, "--parsable2");
    let mut without_slurm = site().command(&["import", "slurm"]);
    Finished::from(without_slurm.env("PATH", "").current_dir("/").output().unwrap())
        .complains(1, "pass --conf");
}

#[test]
fn a_replay_keeps_to_partitions_memory_features_and_types_of_gpu() {
    for job in [
        "debug|||2|cpu=4,node=1",
        "main|||2|cpu=1,mem=20000M,node=1",
        "main||fat|2|cpu=4,node=1",
        "gpu|||2|cpu=1,gres/gpu:t4=2,gres/gpu=2,node=1",
        "main|||2|cpu=5,mem=30000M,node=2",
        "main|||2|cpu=9,mem=45000M,node=4",
    ] {
        let (replayed, starts) = replay(&[&format!("ann|{job}"), &format!("bo|{job}")]);
        assert_eq!((&*starts, &*replayed.stderr), ("0 100", ""), "{job}");
    }
    assert_eq!(replay(&["ann|main|||2|cpu=4,node=1", "bo|main|||2|cpu=4,node=1"]).1, "0 0");
}

#[test]
fn a_replay_keeps_to_every_limit_at_once_and_to_priorities() {
    let [normal, high] = ["ann|main|normal||2|cpu=4,node=1", "ann|main|high||2|cpu=1,node=1"];
    assert_eq!(replay(&[normal; 3]).1, "0 0 100");
    assert_eq!(replay(&[high; 2]).1, "0 100");
    // The account may run three jobs, whatever their users and QOS.
    assert_eq!(replay(&[normal, normal, high, &high.replace("ann", "bo")]).1, "0 100 0 0");
}

#[test]
fn a_job_gets_its_partitions_time_limit_and_is_skipped_beyond_it() {
    let (replayed, _) = replay(&[
        "ann|debug|||Partition_Limit|cpu=1,node=1",
        "ann|debug|||31|cpu=1,node=1",
        "ann|gone||nowhere|2|cpu=1,node=1",
    ]);
    let figures: Value = replayed.json();
    let why = "the job asks for more than its queue's max_walltime";
    assert_eq!(
        (&figures["skipped_because"], &figures["recorded"]["mean_wait"]),
        (&json!({why: {"rows": 1, "first_line": 3}}), &json!(60.0))
    );
    let notes = figures["notes"].to_string();
    for note in [
        "1 of 3 jobs, the first with `gone`, ask for a partition that no node is in",
        "the first with `nowhere`, ask for a constraint",
        "the recorded figures leave them out",
    ] {
        assert!(notes.contains(note) && replayed.stderr.contains(note), "{note} is not in {notes}");
    }
    assert!(!notes.contains("missing time limit"), "{notes}");
}

#[test]
fn a_job_that_overran_its_partitions_limit_is_cut_there() {
    let folder = site();
    folder.write("site.toml", folder.run(&FLAGS).exits(0).stdout);
    let jobs = "JobID|Eligible|Start|Elapsed|Partition|Timelimit|AllocTRES
1|1700000000|1700000000|00:30:15|debug|Partition_Limit|cpu=4,node=1
2|1700000000|1700001815|00:01:00|debug|5|cpu=4,node=1
3|1700000000|1700000000|00:01:00|gone|5|cpu=1,node=1";
    let flags =
        ["compare", "jobs.txt", "--config=site.toml", "--with=", "--report=r.html", "--json"];
    let compared = folder.write("jobs.txt", jobs).run(&flags).exits(0).json();
    assert_eq!([&compared["skipped"], &compared["results"][0]["max_wait"]], [0, 1800]);
    assert!(folder.read("r.html").contains("a partition that no node is in"));

    let elsewhere = folder.run(&["simulate", "jobs.txt", "--config=site.toml", "--processors=64"]);
    elsewhere.complains(2, "give --cluster a shape with that level");
}

#[test]
fn an_imported_file_takes_an_outage_by_hostlist_or_another_machine() {
    let folder = Folder::new();
    let conf = "NodeName=n[01-04] CPUs=2 Gres=gpu:1\nPartitionName=main Nodes=ALL Default=YES";
    let site = folder.write("slurm.conf", conf).run(&FLAGS[..3]).exits(0).stdout;
    folder.write("jobs.txt", "JobID|Submit|ElapsedRaw|NCPUS\n1|1700000000|10|4");
    let simulate = |nodes: &str, flags: &[&str]| {
        let outage = format!("unavailable = [{{ nodes = [{nodes}], until = 1700000500 }}]\n");
        folder.write("site.toml", outage + &site);
        folder.run(&[&["simulate", "jobs.txt", "--config=site.toml", "--json"], flags].concat())
    };
    assert_eq!(simulate("'n[01-02]'", &[]).exits(0).json()["max_wait"], 0);
    assert_eq!(simulate("'n[01-02]', 'n04'", &[]).exits(0).json()["max_wait"], 500);
    simulate("'n[01-99999999999]'", &[]).complains(2, "there is no node `n05`");
    simulate("'n[01'", &[]).complains(2, "a hostlist");
    for machine in ["--processors=4", "--cluster=node=1/core=4"] {
        let elsewhere = simulate("'n[01-04]'", &[machine]).exits(0);
        assert_eq!(elsewhere.json()["max_wait"], 0);
        assert!(
            elsewhere.stderr.contains("levels that this machine lacks"),
            "{}",
            elsewhere.stderr
        );
    }
}

#[test]
fn a_key_of_a_node_or_a_scheduler_that_is_unknown_is_listed() {
    let conf = CONF.replace("RealMemory=33000", "RealMemroy=33000") + "SchedulerType=sched/bakfill";
    let Finished { stderr, .. } = site().write("slurm.conf", conf).run(&FLAGS).exits(0);
    assert!(stderr.contains("RealMemroy of nodes, which is an unknown key: big"), "{stderr}");
    assert!(stderr.contains("sched/bakfill"), "{stderr}");
    site().run(&["import", "slurm", "--conf=gres.conf"]).complains(2, "error: gres.conf");
}
