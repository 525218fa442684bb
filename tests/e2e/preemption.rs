//! The `preempt` hook, and the bounds that the host puts on it.

use serde_json::{Value, json};

use crate::support::{column, outline, plan, rogue, scenarios_pass};

#[test]
fn the_scenarios_pass() {
    scenarios_pass("preemption");
}

/// Three besteffort jobs, the second of them the youngest, and a job that needs one of their cores.
fn crowded(policy: Value) -> Value {
    let holder = |id: u32, start| {
        json!({
            "id": id, "state": "running", "start": start, "walltime": 1000,
            "units": (id - 1).to_string(), "types": {"besteffort": ""},
        })
    };
    let jobs = [
        holder(1, 0),
        holder(2, 90),
        holder(3, 50),
        json!({"id": 4, "request": "core=1", "walltime": 10}),
    ];
    plan(
        &json!({"now": 100, "cluster": [{"shape": "core=3"}], "policy": policy, "jobs": jobs}),
        &[],
    )
}

#[test]
fn a_sites_own_policy_chooses_the_victim() {
    let plan = crowded(json!({"preempt": {"use": rogue()}}));
    assert_eq!((column(&plan["evictions"], "job").as_str(), &plan["faults"]), ("1", &json!([])));
    assert_eq!(column(&plan["placements"], "delay"), "waits for job 1 to be evicted");
}

#[test]
fn when_it_fails_the_youngest_goes() {
    for (misdeed, cause) in [
        ("trap", "trap"),
        ("nan", "bad-answer"),
        ("wrong-length", "bad-answer"),
        ("use-board", "forbidden"),
    ] {
        let plan = crowded(json!({"preempt": {"use": rogue(), "misdeed": misdeed}}));
        assert_eq!(
            [column(&plan["faults"], "hook"), column(&plan["faults"], "cause")],
            ["preempt", cause]
        );
        assert_eq!([outline(&plan), column(&plan["evictions"], "job")], ["4@100:1", "2"]);
    }
}

#[test]
fn a_queue_that_pauses_on_failure_evicts_nobody() {
    let plan =
        crowded(json!({"preempt": {"use": rogue(), "misdeed": "trap"}, "on_failure": "pause"}));
    assert_eq!(column(&plan["faults"], "instead"), "the queue was paused");
    assert_eq!(plan["evictions"], json!([]));
}
