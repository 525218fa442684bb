//! Files that are small for what they would expand to.

use serde_json::{Value, json};

use super::{Graph, jobspec, plan_on};

#[test]
fn a_jobspec_is_refused_before_it_is_expanded() {
    let constrained = |steps: &str, hosts: String| {
        let mut jobspec = jobspec(steps);
        jobspec["attributes"]["system"]["constraints"] = json!({"hostlist": [hosts]});
        jobspec
    };
    let nodes = |count| vec!["node[1]"; count].join("+");
    for (jobspec, limit) in [
        (constrained("node[1]", "a,".repeat(50_000)), "more than 16 KiB; use ranges"),
        (constrained(&nodes(20), "a,".repeat(1000)), "more than 16 KiB; use ranges"),
        (jobspec(&format!("node[{}1]", "1,".repeat(10_000))), "at most 16 KiB of text"),
        (jobspec(&nodes(5000)), "more than 4096 resources"),
    ] {
        plan_on("node=1", &[jobspec], &[]).complains(2, limit);
    }
}

#[test]
fn a_graph_is_refused_while_it_is_read() {
    let properties: Value = (0..1001).map(|number| (number.to_string(), "")).collect();
    for (key, value, limit) in [
        ("properties", properties, "at most 1000 keys"),
        ("properties", json!({"list": [1]}), "expected text or a number"),
        ("name", json!("n".repeat(5000)), "at most 4096 bytes"),
        ("type", json!("t".repeat(65)), "names of 64 bytes"),
    ] {
        plan_on(&Graph::tiny().with("node", 0, key, value).text(), &[], &[]).complains(2, limit);
    }
}
