//! Policies that promise enough to be spared the whole queue.

use crate::simulate::log;
use crate::support::{Folder, column, list};

const SHORT_FIRST: &str =
    "function policy.order(jobs) return table.map(jobs, function(it) return -it.walltime end) end";
const BY_WAIT_OVER_WALLTIME: &str = "function policy.order(jobs)
  return table.map(jobs, function(it) return (cluster.now() - it.submitted) / it.walltime end)
end";
const LASTING: &str = "policy.shortcuts = { 'lasting-scores' }\n";

/// Jobs come faster than they can run.
fn backlog() -> String {
    let job = |i: u32| (3 * i, 1 + i * 7 % 31, 1 + i * 5 % 8, 40 + i * 13 % 50);
    log(8, &Vec::from_iter((0..300).map(job)))
}

#[test]
fn a_script_with_a_true_promise_gives_the_same_replay_for_fewer_calls() {
    let folder = Folder::new();
    folder.write("log.swf", backlog()).write("plain.lua", SHORT_FIRST);
    folder.write("lasting.lua", [LASTING, SHORT_FIRST].concat());
    let sets = ["--with=order=plain.lua", "--with=order=lasting.lua", "--with=order=sjf"];
    let compared = folder.run(&[&["compare", "log.swf", "--json"], &sets[..]].concat());
    let results = compared.exits(0).json()["results"].take();
    assert!(list(&results).iter().all(|it| it["total_wait"] == results[0]["total_wait"]));
    let calls = |set: usize| {
        let order = list(&results[set]["policies"]).iter().find(|it| it["hook"] == "order");
        order.unwrap()["calls"].as_u64().unwrap()
    };
    assert!(calls(1) < calls(0), "{results}");
}

#[test]
fn a_false_promise_is_found_and_an_unknown_one_refused() {
    let folder = Folder::new();
    folder.write("false.lua", [LASTING, BY_WAIT_OVER_WALLTIME].concat());
    let report = folder.run(&["plugin", "check", "false.lua", "--json", "--calls=50"]).exits(1);
    assert_eq!(column(&report.json()["findings"], "kind"), "false-shortcut");
    folder.run(&["test", "slotwise-output/check-false-1.toml"]).exits(1);
    folder.write("false.lua", BY_WAIT_OVER_WALLTIME);
    folder.run(&["test", "slotwise-output/check-false-1.toml"]).exits(0);
    folder.write("typo.lua", [&LASTING.replace("scores", "score"), SHORT_FIRST].concat());
    folder.run(&["plugin", "check", "typo.lua"]).complains(2, "lasting-scores");
}

#[test]
fn a_lower_queue_does_not_overtake_a_job_that_waits_in_a_higher_one() {
    let row = |(id, runtime, cores, queue)| {
        format!("{id} 0 0 {runtime} {cores} -1 -1 {cores} {runtime} -1 1 1 1 1 {queue} 1 -1 -1\n")
    };
    let rows = [(1, 100, 1, 1), (2, 100, 2, 1), (3, 1000, 1, 2)].map(row).concat();
    let folder = Folder::new();
    folder.write("log.swf", format!("; MaxProcs: 2\n{rows}"));
    folder.write("site.toml", "queues.1.priority = 10");
    for place in PLACERS {
        let flags = ["simulate", "log.swf", "--config=site.toml", "--json", "--place", place];
        assert_eq!(folder.run(&flags).exits(0).json()["total_wait"], 100 + 200, "{place}");
    }
}

const PLACERS: [&str; 3] = ["conservative", "easy", "adaptive"];

/// Tests the scenario under each policy, in whole plans and in cycles that decide only what starts.
fn holds_either_way(folder: &Folder, scenario: &str, policies: &[&str]) {
    for only_starts in [false, true] {
        folder.write("s.toml", format!("only_starts = {only_starts}\n{scenario}"));
        for place in policies {
            folder.run(&["test", "s.toml", "--place", place]).exits(0);
        }
    }
}

#[test]
fn a_job_that_moves_to_spare_a_besteffort_one_keeps_off_the_units_of_one_that_waits() {
    let scenario = r#"cluster = [{ shape = "node=3/core=2" }]
        jobs = [
          { id = 1, state = "running", start = 0, walltime = 100, units = "3-5" },
          { id = 2, state = "running", start = 0, walltime = 1000, units = "0", types = { besteffort = "" } },
          { id = 3, state = "running", start = 0, walltime = 1000, units = "1" },
          { id = 4, request = "node=2", walltime = 100 },
          { id = 5, request = "core=1", walltime = 500 },
        ]
        steps = [{ at = 2000, expect = [{ job = 4, start = 100 }] }]"#;
    holds_either_way(&Folder::new(), scenario, &PLACERS);
}

#[test]
fn a_container_that_is_booked_to_follow_another_lets_a_long_inner_job_start() {
    let scenario = r#"cluster = [{ shape = "node=1/core=2" }]
        queues.urgent.priority = 1
        jobs = [{ id = 1, request = "node=1", walltime = 100, types = { container = "c" } }]
        [[steps]]
        at = 10
        submit = [
          { id = 2, request = "node=1", walltime = 100, types = { container = "c" }, queue = "urgent" },
          { id = 3, request = "core=1", walltime = 95, types = { inner = "c" } },
        ]
        expect = [{ job = 3, state = "running" }]"#;
    holds_either_way(&Folder::new(), scenario, &PLACERS);
}

#[test]
fn so_does_one_that_is_booked_to_follow_a_container_that_starts() {
    let scenario = r#"cluster = [{ shape = "node=1/core=2" }]
        queues.urgent.priority = 1
        jobs = [
          { id = 1, request = "node=1", walltime = 100, types = { container = "c" } },
          { id = 2, request = "node=1", walltime = 100, types = { container = "c" } },
          { id = 3, request = "core=2", walltime = 150, types = { inner = "c" } },
          { id = 4, request = "core=1", walltime = 10, types = { inner = "c" }, queue = "urgent" },
        ]
        expect = [{ job = 3, state = "running" }, { job = 4, state = "waiting" }]"#;
    holds_either_way(&Folder::new(), scenario, &["conservative"]);
}

#[test]
fn where_failures_pause_a_job_that_breaks_the_order_waits_even_alone() {
    let folder = Folder::new();
    folder.write(
        "odd.lua",
        [LASTING, &SHORT_FIRST.replace("-it.walltime", "1 // (it.id - 1)")].concat(),
    );
    let scenario = r#"cluster = [{ shape = "node=1/core=1" }]
        policy = { order = "odd.lua", on_failure = "pause" }
        jobs = [{ id = 1, request = "core=1", walltime = 10 }, { id = 2, request = "core=1", walltime = 10 }]
        expect = [{ fault = "error" }]
        steps = [{ at = 20, expect = [{ job = 1, state = "waiting" }, { job = 2, state = "succeeded" }] }]"#;
    holds_either_way(&folder, scenario, &PLACERS);
}

#[test]
fn a_job_starts_that_only_a_later_booking_keeps_off_the_wrong_units() {
    // The large node is too much for the quota, or leaves nothing for the second part.
    let last = ["request = '{n<2}/node=1', user = 'u'", "request = '{n<2}/node=1+{n=0}/core=2'"];
    let folder = Folder::new();
    for (last, ahead) in last.into_iter().flat_map(|last| [(last, 5), (last, 40)]) {
        let node = |(n, cores)| format!("{{ shape = 'node=1/core={cores}', properties.n = {n} }}");
        let cluster = Vec::from_iter([8, 4, 1, 1].into_iter().enumerate().map(node)).join(", ");
        let scenario = format!(
            "cluster = [{cluster}]
            quotas = [{{ user = 'u', max.core = 4 }}]
            jobs = [
              {{ id = 1, request = '{{n=2}}/core=1', walltime = 1000 }},
              {{ id = 2, request = '{{n=3}}/core=1', walltime = 5000, array = '1-{ahead}' }},
              {{ id = 50, request = '{{n IN (0,2)}}/node=2/core=1', walltime = 100 }},
              {{ id = 51, {last}, walltime = 2000 }},
            ]
            expect = [{{ job = 51, state = 'running' }}]"
        );
        holds_either_way(&folder, &scenario, &["conservative"]);
    }
}

#[test]
fn a_gang_that_waits_its_turn_leaves_its_places_within_the_depth_to_others() {
    let scenario = r#"cluster = [{ shape = "node=1/core=6" }]
        policy.queue_depth = 3
        jobs = [
          { id = 1, state = "running", start = 0, walltime = 100, units = "0-2" },
          { id = 10, request = "core=2", walltime = 500, groups = [{ name = "g", count = 2 }], gang = { timeout = 1000 } },
        ]
        [[steps]]
        at = 10
        submit = [
          { id = 20, request = "core=3", walltime = 500, groups = [{ name = "g", count = 2 }], gang = { timeout = 1000 } },
          { id = 30, request = "core=1", walltime = 5 },
        ]
        expect = [{ job = 30, state = "running" }]"#;
    holds_either_way(&Folder::new(), scenario, &["conservative"]);
}
