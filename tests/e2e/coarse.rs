//! Units that each stand for many MiB or bytes.

use serde_json::{Value, json};

use crate::plan::queue;
use crate::support::{Folder, column, list, plan, try_plan};

/// Each job's start and what it holds of a level, in order.
fn held(scenario: &Value, level: &str) -> String {
    let plan = plan(scenario, &[]);
    assert_eq!((&plan["unplanned"], &plan["faults"]), (&json!([]), &json!([])));
    let mut placed = list(&plan["placements"]).to_vec();
    placed.sort_by_key(|it| it["job"].as_u64());
    let one = |it: &Value| format!("{}@{}", it["counts"][level], it["start"]);
    Vec::from_iter(placed.iter().map(one)).join(" ")
}

#[test]
fn all_of_a_node_and_its_halves_fit_and_no_more() {
    let on_a_node = |requests: &[&str]| {
        let jobs = Vec::from_iter(requests.iter().map(|&request| (request, 10)));
        held(&queue("node=1/m=1030~16", &jobs), "m")
    };
    assert_eq!(on_a_node(&["node=1/m=1030", "node=1"]), "1030@0 1030@10");
    assert_eq!(on_a_node(&["node=1/m=515", "m=515", "m=1"]), "515@0 515@0 64@10");
    assert_eq!(on_a_node(&["node=1/m=516", "node=1/m=514"]), "576@0 515@10");
    assert_eq!(on_a_node(&["slot=2/m=65", "m=BEST"]), "257@0 772@0");
    let too_much = plan(&queue("node=2/m=1030~16", &[("node=1/m=1031", 10)]), &[]);
    assert!(too_much.to_string().contains("no node has more than 1030"), "{too_much}");
}

#[test]
fn exact_and_coarse_nodes_serve_one_request() {
    let jobs = [("node=2/m=100", 10), ("m=1000", 10), ("m=2000", 10)];
    let scenario = queue("node=1/m=1000 + node=1/m=1024~16", &jobs);
    assert_eq!(held(&scenario, "m"), "228@0 1028@0 2024@10");
}

#[test]
fn limits_are_in_true_measure_beyond_32_bits() {
    let half = ("node=3/bytes=4294967296", 10);
    let cluster = queue("node=10000/(core=1 + bytes=8589934592~1024)", &[half, half, half]);
    let most = json!({"bytes": 6_u64 << 32});
    for (key, limit) in [
        ("quotas", json!([{"max": most}])),
        ("quotas", json!([{"max_units": 6_u64 << 32}])),
        ("queues", json!({"default": {"max": most}})),
    ] {
        let mut scenario = cluster.clone();
        scenario[key] = limit;
        assert_eq!(held(&scenario, "bytes"), "12884901888@0 12884901888@0 12884901888@10");
    }
}

#[test]
fn rounding_never_takes_a_job_past_its_quota() {
    let mut scenario = queue("node=1/m=1024~16", &[("node=1/m=100", 10); 2]);
    scenario["quotas"] = json!([{"max": {"m": 250}}]);
    assert_eq!(column(&plan(&scenario, &[])["placements"], "start"), "0 10");
}

#[test]
fn only_a_plain_leaf_in_a_node_can_be_coarse() {
    for shape in ["m=8~2", "node=8~2", "node=1/m=2~8", "node=1/m=8~2x2", "node=1/m=8~2/core=1"] {
        try_plan(&queue(shape, &[]), &[]).complains(2, "cannot be coarse");
    }
}

#[test]
fn a_policy_reads_true_amounts() {
    let script = "function policy.order(jobs)
      local all = cluster.site_number('capacity.memory_mib')
      local own = cluster.job_numbers({ jobs[1].id }, 'count.memory_mib')[1]
      notes.explain(jobs[1].id, string.format('%.0f of %.0f', own, all))
      return { 0 }
    end";
    let scenario = queue("node=10000/memory_mib=2097152~32768", &[("node=5000", 10)]);
    let folder = Folder::new();
    folder.write("s.json", scenario.to_string()).write("p.lua", script);
    let plan = folder.run(&["plan", "s.json", "--json", "--order=p.lua"]).json().to_string();
    assert!(plan.contains("10485760000 of 20971520000"), "{plan}");
}
