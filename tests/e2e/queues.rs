//! Queue trees: their limits under any policy, and evictions back to a guarantee.

use serde_json::{Value, json};

use crate::support::{column, outline, past_job, plan, replay, rogue, scenarios_pass, try_plan};

#[test]
fn the_scenarios_pass() {
    scenarios_pass("queues");
}

#[test]
fn a_tree_that_contradicts_itself_is_refused() {
    let core = |count: u32| json!({"core": count});
    let child = |count| json!({"parent": "p", "guaranteed": core(count)});
    let cases = [
        (json!({"p": {"guaranteed": core(3), "max": core(2)}}), "less than its guarantee, 3"),
        (
            json!({"p": {"max": core(2)}, "q": {"parent": "p"}, "r": {"parent": "q", "max": core(3)}}),
            "queue `r`: max.core = 2 of `p` is less than its max, 3",
        ),
        (
            json!({"p": {"guaranteed": core(3)}, "a": child(2), "b": child(2)}),
            "guaranteed.core = 3 of `p` is less than the guarantees in it, 4",
        ),
        (
            json!({"p": {"max": core(3)}, "a": child(2), "b": child(2)}),
            "max.core = 3 of `p` is less than the guarantees in it, 4",
        ),
        (json!({"a": child(1)}), "its parent `p` is not listed"),
        (json!({"a": {"parent": "b"}, "b": {"parent": "a"}}), "is inside itself"),
        (json!({"a": {"max": {"node": 1}}}), "no units of `node`; use core"),
    ];
    for (queues, words) in cases {
        let cluster = json!([{"shape": "node=2/core=4"}]);
        try_plan(&json!({"cluster": cluster, "queues": queues}), &[]).complains(2, words);
    }
}

#[test]
fn no_place_policy_gets_past_a_max() {
    for (limit, words) in
        [(json!({"max": {"core": 1}}), "max.core = 1"), (json!({"max_running": 1}), "max_running")]
    {
        let job = |id| json!({"id": id, "queue": "q", "request": "core=1", "walltime": 10});
        let scenario = json!({
            "cluster": [{"shape": "core=4"}], "queues": {"q": limit}, "jobs": [job(1), job(2)],
            "policy": {"place": {"use": rogue(), "misdeed": "start-now"}},
        });
        let plan = plan(&scenario, &[]);
        assert!(column(&plan["faults"], "message").contains(words), "{plan}");
        assert!(outline(&plan).starts_with("1@0:0, 2") && !outline(&plan).contains("2@0"));
    }
}

/// Two queues that are each guaranteed half of six cores, and whose jobs lose nothing by eviction.
fn rivals(policy: &str, per_job: u32) -> String {
    let queue = "{ guaranteed = { core = 3 }, types = { idempotent = \"\" } }";
    format!(
        "cluster = [{{ shape = \"core=6\" }}]\nqueues.a = {queue}\nqueues.b = {queue}\n[policy]\n\
         eviction = {{ min_run = 0, delay = 0, per_job = {per_job} }}\n{policy}"
    )
}

fn job(id: u64, queue: &str, cores: u64, submitted: i64, runtime: i64) -> Value {
    past_job(id, &format!("core={cores}"), submitted, runtime, json!({"queue": queue}))
}

fn rogue_lineups() -> impl Iterator<Item = String> {
    let hook =
        |hook, misdeed| format!("{hook} = {{ use = {:?}, misdeed = {misdeed:?} }}\n", rogue());
    let alone = [hook("order", "fickle"), hook("place", "avenge"), hook("preempt", "fickle")];
    [String::new(), alone.concat()].into_iter().chain(alone)
}

#[test]
fn no_plugin_makes_two_jobs_evict_each_other() {
    // The victim leaves its queue below the guarantee, and the bound on evictions is out of reach.
    let jobs = [job(1, "a", 2, 0, 9000), job(2, "a", 2, 0, 9000), job(3, "b", 3, 10, 9000)];
    for policy in rogue_lineups() {
        let (figures, runs) = replay(&jobs, &rivals(&policy, 1_000_000));
        assert_eq!(
            [&figures["evictions"], &figures["faults"]],
            [&json!(1), &json!([])],
            "{policy}"
        );
        assert!(runs.ends_with(" 10+9000"), "{policy}: {runs}");
    }
}

#[test]
fn no_plugin_has_a_job_evicted_more_often_than_per_job() {
    // Every short job would evict a long one, which would then never finish.
    let long = [1, 2].map(|id| job(id, "a", 3, 0, 9000));
    let short = (3..40).map(|id| job(id, "b", 3, 100 * id as i64, 10));
    let jobs: Vec<_> = long.into_iter().chain(short).collect();
    for policy in rogue_lineups() {
        let (figures, _) = replay(&jobs, &rivals(&policy, 2));
        assert_eq!(
            [&figures["evictions"], &figures["faults"]],
            [&json!(4), &json!([])],
            "{policy}"
        );
    }
}
