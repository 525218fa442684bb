//! What Fluxion gives to jobspecs, on graphs like those of its own tests.

use serde_json::{Value, json};

use super::{Graph, entries, jobspec};
use crate::support::{Folder, column, list, outline, plan};

const ONE_SOCKET: &str = "node[1]>slot[1]>socket[1]>core[1]";

/// So many jobs of each kind, in turn.
fn on(cluster: &str, kinds: &[(usize, &str)]) -> Value {
    let jobspecs: Vec<_> =
        kinds.iter().flat_map(|&(count, steps)| vec![jobspec(steps); count]).collect();
    entries(cluster, &jobspecs)
}

fn on_tiny(kinds: &[(usize, &str)]) -> Value {
    on(&Graph::tiny().text(), kinds)
}

#[test]
fn a_socket_below_a_slot_is_held_whole() {
    let jobs = on_tiny(&[(10, ONE_SOCKET)]);
    assert_eq!(jobs[0]["counts"], json!({"core": 18, "gpu": 1, "memory": 8}));
    assert_eq!(column(&jobs, "start"), "0 0 0 0 3600 3600 3600 3600 7200 7200");
}

#[test]
fn the_spare_cores_of_such_sockets_are_busy() {
    assert_eq!(on_tiny(&[(4, ONE_SOCKET), (1, "slot[1]>core[1]")])[4]["start"], 3600);
}

#[test]
fn the_socket_the_node_and_the_cluster_each_lose_all_18_cores() {
    for (steps, counted) in [
        ("node[1]>socket[2]>slot[1]>core[1-99]", (36, "node1")),
        ("node[1]>slot[1-99]>core[1]", (18, "node0")),
    ] {
        let job = &on_tiny(&[(1, ONE_SOCKET), (1, steps)])[1];
        assert_eq!(
            (&job["counts"]["core"], &job["nodes"][0]),
            (&json!(counted.0), &json!(counted.1))
        );
    }
    assert_eq!(on_tiny(&[(1, ONE_SOCKET), (1, "slot[1-99]>core[1]")])[1]["counts"]["core"], 54);
}

#[test]
fn quotas_and_usage_count_what_is_held_and_not_only_what_is_named() {
    let job =
        |id| json!({"id": id, "user": "ops", "request": "slot=1/socket=1/core=1", "walltime": 100});
    let scenario = json!({
        "cluster": [{"shape": "node=2/socket=2/core=18"}],
        "quotas": [{"max_units": 35}],
        "jobs": [job(1), job(2)],
        "expect": [{"job": 1, "start": 0}, {"job": 2, "start": 100}],
        "steps": [{"at": 50, "end": [1], "expect": [{"user": "ops", "level": "core", "used": 900}]}],
    });
    Folder::new().write("s.json", scenario.to_string()).run(&["test", "s.json"]).exits(0);
}

#[test]
fn ranges_in_a_slot_yield_to_the_number_of_slots() {
    let jobs = on("node=1/core=10", &[(1, "slot[3]>core[1-8]")]);
    assert_eq!(jobs[0]["counts"]["core"], 4 + 4 + 2);
    let jobs = on("node=100/memory=1000000", &[(1, "slot[1-99999999]>memory[1-2]")]);
    assert!(column(&jobs, "reason").ends_with("give plain counts"), "{jobs}");
}

#[test]
fn a_later_part_stays_out_of_what_a_slot_holds_without_naming_it() {
    let job = json!({"id": 1, "request": "slot=1/node=1/core=1 + gpu=1", "walltime": 1});
    let scenario = json!({"cluster": [{"shape": "node=2/(core=2 + gpu=1)"}], "jobs": [job]});
    assert_eq!(outline(&plan(&scenario, &[])), "1@0:0-2 5");
}

#[test]
fn each_slot_rounds_up_to_whole_pools() {
    let jobs = on_tiny(&[(5, "node[1]>socket[1]>slot[4]>core[1]+memory[1]")]);
    assert_eq!(jobs[0]["counts"], json!({"core": 4, "memory": 8}));
    assert_eq!(column(&jobs, "start"), "0 0 0 0 3600");
}

#[test]
fn a_slot_does_not_span_sockets() {
    let jobs = on_tiny(&[(9, "slot[1]>core[8]+memory[2]")]);
    assert_eq!(column(&jobs, "start"), "0 0 0 0 0 0 0 0 3600");
    let jobs = on_tiny(&[(1, "slot[1]>core[19]"), (1, "slot[19]>core[1]")]);
    assert_eq!((&jobs[0]["code"], &jobs[1]["start"]), (&json!("never-fits"), &json!(0)));
}

#[test]
fn what_the_idle_graph_cannot_supply_never_fits() {
    let kinds =
        ["slot[1]>socket[1]>core[30]", "slot[1]>socket[3]>core[1]", "node[3]>slot[1]>core[1]"];
    assert_eq!(
        column(&on_tiny(&kinds.map(|steps| (1, steps))), "code"),
        "never-fits never-fits never-fits"
    );
}

#[test]
fn a_range_takes_what_is_left_instead_of_waiting() {
    let jobs = on_tiny(&[
        (1, "node[2]>socket[2]>slot[1]>core[14]"),
        (1, "node[1]>socket[1]>slot[1]>core[1-18]"),
    ]);
    assert_eq!((&jobs[1]["start"], &jobs[1]["counts"]), (&json!(0), &json!({"core": 4})));
}

#[test]
fn an_exclusive_node_gives_what_lonodex_does() {
    assert_eq!(on_tiny(&[(1, "node[1,x]>slot[1]>socket[1]>core[1]")])[0]["counts"]["core"], 36);
}

#[test]
fn exclusive_racks_shut_out_their_other_nodes() {
    let jobs =
        on("rack=4/node=18/core=2", &[(1, "rack[4,x]>slot[1]>node[1]"), (1, "slot[1]>node[1]")]);
    assert_eq!(column(&jobs, "start"), "0 3600");
}

#[test]
fn a_range_steps_by_its_operator() {
    for (range, sizes) in [
        ("1-64:2:*", &[64, 32, 8, 4][..]),
        ("1-64", &[64, 44]),
        ("2-64:4:^", &[16, 16, 16, 16, 16, 16, 2, 2, 2, 2, 2, 2]),
    ] {
        let jobs = on(
            "rack=6/node=18/core=2",
            &[(sizes.len() + 1, &format!("slot[{range}]>node[1]>core[1]"))],
        );
        let at_once = list(&jobs).iter().filter(|job| job["start"] == 0);
        assert_eq!(at_once.map(|job| list(&job["nodes"]).len()).collect::<Vec<_>>(), sizes);
    }
}

#[test]
fn a_returned_node_is_free_at_once() {
    let scenario = json!({
        "cluster": [{"jgf": "tiny.json"}],
        "jobs": [{"id": 1, "jobspec": "two.json"}],
        "steps": [{
            "at": 10,
            "shrink": [{"job": 1, "nodes": ["node1"]}],
            "submit": [{"id": 2, "jobspec": "one.json"}],
            "expect": [{"job": 1, "nodes": ["node0"]}, {"job": 2, "start": 10, "nodes": ["node1"]}],
        }],
    });
    Folder::new()
        .write("tiny.json", Graph::tiny().text())
        .write("two.json", jobspec("slot[2]>node[1]").to_string())
        .write("one.json", jobspec("slot[1]>node[1]").to_string())
        .write("s.json", scenario.to_string())
        .run(&["test", "s.json"])
        .exits(0);
}

#[test]
fn depth_leads_from_easy_to_conservative() {
    let scenario = json!({"cluster": [{"shape": "node=4"}], "jobs": [
        {"id": 9, "state": "running", "start": 0, "walltime": 100, "units": "0-2"},
        {"id": 1, "request": "node=2", "walltime": 100},
        {"id": 2, "request": "node=4", "walltime": 100},
        {"id": 3, "request": "node=1", "walltime": 250},
    ]});
    let easy = "1@100:0-1, 2 passed-over, 3@0:3";
    for (flags, expected) in [
        (&["fcfs"][..], "1 passed-over, 2 passed-over, 3 passed-over"),
        (&["easy"], easy),
        (&["conservative", "--set", "place.depth=1"], easy),
        (&["conservative", "--set", "place.depth=2"], "1@100:0-1, 2@200:0-3, 3 passed-over"),
        (&["conservative"], "1@100:0-1, 2@200:0-3, 3@300:0"),
    ] {
        assert_eq!(
            outline(&plan(&scenario, &[&["--place"], flags].concat())),
            expected,
            "{flags:?}"
        );
    }
}

#[test]
fn a_job_that_needs_a_down_vertex_waits_and_is_not_impossible() {
    let graph = Graph::tiny().with("socket", 0, "status", json!(1)).text();
    let jobs =
        on(&graph, &[(1, "slot[2]>node[1]"), (1, "slot[1-4]>socket[1]"), (1, "slot[3]>node[1]")]);
    assert_eq!(column(&jobs, "code"), "unavailable null never-fits");
    assert_eq!(jobs[1]["units"], "27-107");
}

#[test]
fn constraints_choose_among_nodes() {
    let graph = Graph::tiny().with("node", 1, "properties", json!({"big": ""})).text();
    for (constraints, nodes) in [
        (json!({"properties": ["big"]}), json!(["node1"])),
        (json!({"properties": ["^big"]}), json!(["node0"])),
        (json!({"not": [{"hostlist": ["node[0,5-9]"]}]}), json!(["node1"])),
        (json!({"or": [{"ranks": ["0"]}, {"properties": ["big"]}]}), json!(["node0", "node1"])),
        (json!({"not": []}), Value::Null),
    ] {
        let jobspecs = ["slot[1-4]>socket[1]", "rack[1]>slot[1-2]>node[1]", "slot[1-72]>core[1]"];
        for mut jobspec in jobspecs.map(jobspec) {
            jobspec["attributes"]["system"]["constraints"] = constraints.clone();
            assert_eq!(entries(&graph, &[jobspec])[0]["nodes"], nodes, "{constraints}");
        }
    }
}
