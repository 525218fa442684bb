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
    for place in ["conservative", "easy", "adaptive"] {
        let flags = ["simulate", "log.swf", "--config=site.toml", "--json", "--place", place];
        assert_eq!(folder.run(&flags).exits(0).json()["total_wait"], 100 + 200, "{place}");
    }
}
