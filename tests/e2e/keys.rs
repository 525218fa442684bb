//! Keys that a policy asks for, and that the host does not know.

use crate::daemon::{Daemon, TWO_CORES};
use crate::support::{Folder, column, list, workspace};

/// A `defer` script that runs these statements twice in each call.
fn script(body: &str) -> String {
    format!(
        "function policy.defer(jobs)\n for _ = 1, 2 do\n{body}\nend\n\
         return table.map(jobs, function() return 'go' end)\nend"
    )
}

/// What `test` warns of, in a scenario that passes.
fn warnings(body: &str) -> String {
    let folder = Folder::new();
    let scenario = r#"
        cluster = [{ shape = "node=1/core=1" }]
        policy.defer = "p.lua"
        jobs = [{ id = 1, request = "core=1", walltime = 1 }]
        expect = [{ job = 1, state = "running" }]
    "#;
    folder.write("p.lua", script(body)).write("s.toml", scenario);
    folder.run(&["test", "s.toml"]).exits(0).stderr
}

#[test]
fn an_unknown_key_gives_none_and_one_warning_with_the_nearest() {
    let cases = [
        ("site_number('facts.carbon')", "`fact.carbon`"),
        ("site_number('carbon')", "`fact.carbon`"),
        ("site_text('grid_state')", "`fact.grid_state`"),
        ("site_text('time_zone')", "`time-zone`"),
        ("job_numbers(jobs, 'labels.patience')[1]", "`label.patience`"),
        ("job_numbers(jobs, 'whole_node')[1]", "`whole-node`"),
        ("job_texts(jobs, 'kind')[1]", "`label.kind` or `type.kind`"),
        ("node_numbers('facts.heat')[1]", "`fact.heat`"),
        ("queue_number(jobs[1].queue, 'max-running')", "`max_running`"),
        ("usage('hold', 'user', 0, 1)", "`held`"),
        ("usage_sums({ measure = 'held', by = { 'users' }, since = 0 })", "`user`"),
    ];
    let said =
        warnings(&cases.map(|(call, _)| format!("assert(cluster.{call} == nil)")).join("\n"));
    assert_eq!(said.lines().count(), cases.len(), "{said}");
    for (line, (_, meant)) in said.lines().zip(cases) {
        assert!(line.contains("policy `p` asks") && line.contains(meant), "{meant}: {line}");
    }
}

#[test]
fn no_key_that_the_interface_names_is_warned_of() {
    let wit = std::fs::read_to_string(workspace("wit/policy.wit")).unwrap();
    let mut body = String::new();
    for (function, call, others) in [
        ("job-texts", "job_texts(jobs, ", &[][..]),
        ("job-numbers", "job_numbers(jobs, ", &[]),
        ("node-numbers", "node_numbers(", &[]),
        ("queue-number", "queue_number(jobs[1].queue, ", &[]),
        ("site-number", "site_number(", &[]),
        ("site-text", "site_text(", &["Europe/Paris", "thread", "core"]),
    ] {
        let before = wit.split_once(&format!("    {function}: func")).unwrap().0;
        let comment = before.lines().rev().take_while(|line| line.trim().starts_with("///"));
        let keys = comment.flat_map(|line| line.split('"').skip(1).step_by(2));
        for key in keys.filter(|key| !others.contains(key)) {
            body += &format!("cluster.{call}'{key}')\n");
        }
    }
    assert!(body.lines().count() > 30, "{body}");
    assert_eq!(warnings(&(body + "cluster.node_texts('pool')")), "");
}

#[test]
fn a_swap_and_a_try_warn_of_an_unknown_key_until_it_is_mended() {
    let daemon = Daemon::with(TWO_CORES);
    daemon.write("p.lua", script("cluster.site_number('facts.carbon')"));
    daemon.submit(&["--begin=now+1h"], &["true"]);
    let tried = daemon.run(&["policy", "try", "--defer=p.lua"]).exits(0).stderr;
    assert!(tried.contains("did you mean `fact.carbon`?"), "{tried}");

    daemon.replace("config.toml", format!("policy.defer = 'p.lua'\n{TWO_CORES}"));
    let status = daemon.ok(&["policy", "reload"]);
    assert_eq!(status.matches("did you mean `fact.carbon`?").count(), 1, "{status}");
    daemon.replace("p.lua", script("cluster.site_number('fact.carbon')"));
    let status = daemon.json(&["policy", "reload"]);
    assert!(list(&status["warnings"]).is_empty(), "{status}");
    assert!(column(&status["active"], "hook").contains("defer"));
}

#[test]
fn a_check_warns_once_of_an_unknown_key() {
    let folder = Folder::new();
    folder.write("p.lua", script("cluster.site_number('carbon')"));
    let said =
        folder.run(&["plugin", "check", "p.lua", "--scenarios=1", "--calls=50"]).exits(0).stderr;
    assert_eq!(said.matches("did you mean `fact.carbon`?").count(), 1, "{said}");
}
