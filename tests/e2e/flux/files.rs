//! Graphs and jobspecs wherever they are taken, and R wherever it is given.

use serde_json::json;

use super::{Graph, jobspec, plan_on};
use crate::daemon::{Daemon, UNTIL_GO};
use crate::support::{Folder, column, outline, workspace};

const VERSION_1: &str = "\u{feff}version: 1\r
resources:\r
  - type: slot\r
    count: 2\r
    label: task\r
    with: [{type: core, count: 10}, {type: gpu, count: 1}]\r
tasks:\r
  - {command: [echo, hello], slot: task, count: {per_slot: 1}}\r
attributes: {system: {duration: 600.}}\r
";

#[test]
fn r_follows_ranks_and_the_ids_of_the_graph() {
    let graph = Graph::tiny().with("node", 0, "rank", json!(7)).with("core", 35, "id", json!(40));
    let graph = graph.with("node", 1, "properties", json!({"big": ""})).text();
    let jobspecs = ["slot[1]>socket[1]", "slot[3]>socket[1]", "slot[5]>socket[1]"].map(jobspec);
    let of = |job| plan_on(&graph, &jobspecs, &["--flux-r", job]);
    assert_eq!(
        of("2").exits(0).json(),
        json!({"version": 1, "execution": {
            "R_lite": [
                {"rank": "1", "children": {"core": "18-35", "gpu": "1"}},
                {"rank": "7", "children": {"core": "0-34,40", "gpu": "0-1"}},
            ],
            "nodelist": ["node[1,0]"], "properties": {"big": "1"}, "starttime": 0, "expiration": 3600,
        }})
    );
    of("3").complains(1, "never-fits");
    of("4").complains(2, "no live job 4");
}

#[test]
fn ranks_with_equal_children_share_an_entry() {
    let r = plan_on("node=3/core=4", &[jobspec("node[3]>slot[1]>core[2]")], &["--flux-r", "1"]);
    assert_eq!(
        r.exits(0).json()["execution"]["R_lite"],
        json!([{"rank": "0-2", "children": {"core": "0-1"}}])
    );
}

#[test]
fn a_daemon_runs_jobspecs_on_a_graph_and_captures_both() {
    let mut daemon = Daemon::stopped("[[cluster]]\njgf = \"graph.json\"\n");
    daemon.write("graph.json", Graph::tiny().with("node", 0, "status", json!(1)).text());
    daemon.write("v1.yaml", VERSION_1).write("wide.json", jobspec("slot[1]>core[19]").to_string());
    daemon.start();
    assert_eq!(column(&daemon.json(&["nodes"]), "state"), "drained idle");

    let first = daemon.submit(&["--jobspec", "v1.yaml"], &UNTIL_GO);
    let second = daemon.submit(&["--jobspec", "v1.yaml", "-t", "30"], &[]);
    daemon.try_submit(&["--jobspec", "wide.json"], &["true"]).complains(1, "idle cluster");
    daemon.reaches("running waiting");
    daemon.explained(&second, "planned");
    for (job, walltime) in [(&first, 600), (&second, 30)] {
        let r = &daemon.run(&["explain", job, "--flux-r"]).exits(0).json()["execution"];
        assert_eq!(
            r["R_lite"],
            json!([{"rank": "1", "children": {"core": "0-9,18-27", "gpu": "0-1"}}])
        );
        assert_eq!(r["expiration"], r["starttime"].as_i64().unwrap() + walltime);
    }

    let elsewhere = Folder::new();
    elsewhere.write("capture.json", daemon.ok(&["capture"]));
    let plan = elsewhere.run(&["plan", "capture.json", "--json"]).exits(0).json();
    assert!(outline(&plan).ends_with(":54-63 72 81-90 99"), "{plan}");

    daemon.write("go", "").run(&["wait"]).exits(0);
    assert_eq!(daemon.ok(&["logs", &second]), "hello");

    let needs_both = daemon.submit(&["-l", "node=2"], &["true"]);
    daemon.explained(&needs_both, "unavailable");
    daemon.run(&["explain", &needs_both, "--flux-r"]).complains(1, "has no units");
    daemon.write("graph.json", Graph::tiny().text());
    daemon.ok(&["policy", "reload"]);
    daemon.reaches("succeeded succeeded succeeded");
}

#[test]
fn a_batch_jobspec_needs_its_script_named() {
    let daemon = Daemon::with("[[cluster]]\nshape = \"node=1/core=2\"");
    let members = json!([{"type": "core", "count": 2}, {"type": "gpu", "count": 0}]);
    let batch = json!({
        "version": 1,
        "resources": [{"type": "slot", "count": 1, "label": "task", "with": members}],
        "tasks": [{"command": ["flux", "broker", "{{tmpdir}}/script"], "slot": "task", "count": {"per_slot": 1}}],
        "attributes": {"system": {"duration": 0, "files": {"script": {"data": "#!/bin/sh"}}}},
    });
    daemon.write("batch.json", batch.to_string());
    daemon.try_submit(&["--jobspec=batch.json"], &[]).complains(2, "give the script after `--`");
    let job = daemon.submit(&["--jobspec=batch.json"], &["printenv", "SLOTWISE_CORES"]);
    daemon.ok(&["wait", &job]);
    assert_eq!(daemon.ok(&["logs", &job]), "2");
}

#[test]
fn a_replay_skips_the_jobs_that_need_down_vertices() {
    let row = |id, cores| format!("{id} 0 0 100 {cores} -1 -1 {cores} 100 -1 1 1 1 1 1 1 -1 -1\n");
    let folder = Folder::new();
    folder.write("graph.json", Graph::tiny().with("node", 0, "status", json!(1)).text());
    folder.write("log.swf", [row(1, 36), row(2, 37), row(3, 1)].concat());
    let replay = folder.run(&["simulate", "log.swf", "--cluster", "graph.json", "--json"]);
    assert_eq!(replay.exits(0).json()["total_wait"], 100);
}

#[test]
fn a_mistake_is_laid_at_the_file_that_has_it() {
    let graph = Graph::tiny().with("socket", 1, "size", json!(2)).text();
    plan_on(&graph, &[], &[]).complains(2, "graph.jgf: vertex `26` (socket1) has a size");
    plan_on("node=1", &[jobspec("slot[1]>core[0]")], &[])
        .complains(2, "1.json: at `resources[0].with[0].count`");
}

#[test]
fn the_example_meets_its_expectations() {
    Folder::new().run(&["test", &workspace("examples/flux/scenario.toml")]).exits(0);
}
