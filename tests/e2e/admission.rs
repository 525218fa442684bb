//! Chains of `admit`: what they are shown, what submitters are told, and trying them on past jobs.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::access::{ADMIN, OWNER, open_house, run_as};
use crate::daemon::{Daemon, TWO_CORES};
use crate::support::{Folder, column, past_job, scenarios_pass, workspace};

const ECHO: &str = "function policy.admit(job) return { message = json.encode(job) } end";
const WARN: &str = r#"function policy.admit(job) return { message = "mind\n\27[2Jthis" } end"#;
const CHAIN: &str =
    r#"policy.admit = [{ use = "limits", max_walltime = 60, clamp_walltime = true }, "rule.lua"]"#;
const CUT: &str = "the admit policy `limits` changed walltime from 2h to 1m";
const WARNED: &str = r"the admit policy `rule` says: mind \u{1b}[2Jthis";

fn serve(rule: &str) -> Daemon {
    let mut daemon = Daemon::stopped(&format!("{CHAIN}\n{TWO_CORES}"));
    daemon.write("rule.lua", rule);
    daemon.start();
    daemon
}

/// The submission as [`ECHO`] was last shown it.
fn echoed(answer: &Value) -> Value {
    let last = answer["amendments"].as_array().unwrap().last().unwrap();
    serde_json::from_str(last["message"].as_str().unwrap()).unwrap()
}

#[test]
fn the_scenarios_and_the_examples_pass() {
    scenarios_pass("admit");
    let examples = ["examples/oar-rules", "examples/budget"].map(workspace);
    Folder::new().run(&["test", &examples[0], &examples[1]]).exits(0);
}

#[test]
fn a_policy_is_shown_the_whole_submission_and_what_of_it_was_given() {
    let daemon = serve(ECHO);
    let shown = |flags: &[&str]| {
        let all = [&["submit", "--json", "--hold"], flags, &["--", "true"]].concat();
        echoed(&daemon.run(&all).exits(0).json())
    };
    let plain = shown(&[]);
    // `limits` has cut the default walltime.
    assert_eq!((&plain["given"], &plain["walltime"]), (&json!(["walltime", "hold"]), &json!(60)));
    assert_eq!(plain["folder"], daemon.path("").canonicalize().unwrap().to_str().unwrap());
    let flags = ["-lcore=1", "-t1h", "-qdefault", "--priority=0", "--array=1-3%2", "-a1"];
    let full = shown(&flags);
    assert_eq!(full["given"], json!(["queue", "priority", "request", "walltime", "hold"]));
    assert_eq!(full["after"], json!([{"job": 1, "through": 1, "kind": "after-any"}]));
    assert_eq!((&full["array"], &full["tasks"]), (&json!("1-3%2"), &json!(3)));
    let moldable = shown(&["-lcore=1", "-lnode=1", "--type=mine=x"]);
    assert_eq!(
        moldable["alternatives"][1],
        json!({"request": "node=1", "walltime": 60, "nodes": 1, "counts": {"core": 2}})
    );
    assert_eq!(moldable["types"], json!({"mine": "x"}));
    let updated = echoed(&daemon.json(&["update", "1", "--priority=0"]));
    assert_eq!(updated["given"], json!(["priority", "walltime", "hold"]));
}

#[test]
fn a_policy_is_shown_the_owner_whoever_asks() {
    let Some(mut daemon) = open_house() else { return };
    let config = format!("admins = ['{ADMIN}']\n{CHAIN}\n{TWO_CORES}");
    daemon.write("rule.lua", ECHO).write("config.toml", config);
    daemon.start();
    let who = |daemon: &Daemon, uid, arguments: &[&str]| {
        let shown = echoed(&run_as(daemon, uid, arguments).exits(0).json());
        json!(["uid", "gid", "groups", "admin"].map(|key| &shown[key]))
    };
    let (submit, owner) = (["submit", "--json", "--hold", "--", "true"], OWNER.to_string());
    assert_eq!(who(&daemon, OWNER, &submit), json!([OWNER, OWNER, [owner], false]));
    assert_eq!(who(&daemon, ADMIN, &submit)[3], true);
    assert_eq!(who(&daemon, 0, &submit)[2][0], "root");
    daemon.stop_with(Signal::SIGKILL);
    daemon.start();
    let update = ["update", "1", "--priority=1", "--json"];
    assert_eq!(who(&daemon, ADMIN, &update), json!([OWNER, OWNER, [owner], false]));
}

#[test]
fn every_command_shows_what_was_changed_and_said_and_explain_keeps_it() {
    let mut daemon = serve(WARN);
    let submit = |daemon: &Daemon| daemon.try_submit(&["-t2h", "--hold", "--key=k"], &["true"]);
    let told = format!("note: {CUT}\nnote: {WARNED}");
    assert_eq!(submit(&daemon).exits(0).stderr.trim(), told);
    daemon.stop_with(Signal::SIGKILL);
    daemon.start();
    assert_eq!(submit(&daemon).exits(0).stderr.trim(), told);
    let explained = daemon.ok(&["explain", "1"]);
    assert!(explained.contains(CUT) && explained.contains(WARNED), "{explained}");
    assert_eq!(
        daemon.json(&["explain", "1"])["amendments"][0],
        json!({"policy": "limits", "changes": {"walltime": {"from": 7200, "to": 60}}, "message": null})
    );
    let updated = daemon.run(&["update", "1", "-t30"]).exits(0);
    assert_eq!(updated.stderr.trim(), format!("note: {WARNED}"));
    assert!(!daemon.ok(&["explain", "1"]).contains(CUT));
    daemon.ok(&["cancel", "1"]);
    daemon.run(&["retry", "1"]).complains(0, WARNED);
    daemon.run(&["shell", "-t2h", "true"]).complains(0, &told);
    daemon.write("jobs.toml", format!("{CHAIN}\njobs = [{{ command = 'true', walltime = '2h' }}]"));
    daemon.run(&["run", "jobs.toml"]).complains(0, &format!("note: job 1: {CUT}"));
}

#[test]
fn a_chain_is_listed_swapped_and_rolled_back_as_a_whole() {
    let daemon = serve(WARN);
    let chain = || {
        let mut active = daemon.json(&["policy", "status"])["active"].take();
        active.as_array_mut().unwrap().retain(|policy| policy["hook"] == "admit");
        column(&active, "name")
    };
    assert_eq!(chain(), "limits rule");
    daemon.replace("rule.lua", "function policy.admit(job) error('broken') end");
    daemon.run(&["policy", "reload"]).complains(1, "broken");
    daemon.replace("config.toml", format!("{}\n{TWO_CORES}", CHAIN.replace(r#", "rule.lua""#, "")));
    daemon.ok(&["policy", "reload"]);
    assert_eq!(chain(), "limits");
    let history = daemon.ok(&["policy", "history"]);
    assert!(history.contains("rule.lua@") && history.contains(" -> ..."), "{history}");
    daemon.ok(&["policy", "rollback"]);
    daemon.try_submit(&[], &["true"]).complains(0, WARNED);
}

#[test]
fn a_wrong_expectation_shows_what_was_amended_and_said() {
    let scenario = format!(
        "cluster = [{{ shape = 'core=1' }}]\n{CHAIN}\n[[steps]]
        submit = [{{ id = 1, request = 'core=1', walltime = 90 }}]
        expect = [{{ job = 1, amended = {{}}, said = '' }}]"
    );
    let folder = Folder::new();
    folder.write("rule.lua", WARN).write("s.toml", scenario);
    let shown = folder.run(&["test", "s.toml"]).exits(1).stdout;
    assert!(shown.contains("amended = { walltime = 60 }") && shown.contains("mind"), "{shown}");
    folder.run(&["test", "s.toml", "--bless"]).exits(0);
    folder.run(&["test", "s.toml"]).exits(0);
}

#[test]
fn simulate_and_try_count_what_a_rule_would_do_to_past_jobs() {
    let flags = "--admit=limits --admit=limits --set=admit.1.max_priority=1 \
        --set=admit.2.max_walltime=20 --set=admit.2.clamp_walltime=true";
    let flags = Vec::from_iter(flags.split_whitespace());
    let check = |audit: &Value| {
        let figures = ["jobs", "refused", "changed", "failed"].map(|key| audit[key].clone());
        assert_eq!(figures, [4, 2, 1, 0].map(Value::from));
        assert_eq!(column(&audit["messages"], "jobs"), "2 1");
        let message = "queue `default` allows at most 1 as a priority, not N";
        assert_eq!(audit["messages"][0]["message"], message);
        assert_eq!(audit["messages"][1]["changes"], json!(["walltime"]));
    };
    let (daemon, mut log) = (Daemon::with(TWO_CORES), Vec::new());
    for (id, priority, walltime) in [(1, 0, 10), (2, 0, 30), (3, 2, 30), (4, 3, 10)] {
        let flags = [format!("--priority={priority}"), format!("-t{walltime}")];
        daemon.submit(&[&flags[0], &flags[1]], &["true"]);
        log.push(past_job(id, "core=1", 0, walltime, json!({"priority": priority})));
    }
    check(&daemon.json(&[&["policy", "try"], &flags[..]].concat())["admit"]);
    daemon.write("log.json", json!(log).to_string());
    let simulate = ["simulate", "log.json", "--cluster=core=2"];
    check(&daemon.json(&[&simulate, &flags[..]].concat())["admit"]);
    daemon.run(&[&simulate[..], &["--admit"]].concat()).complains(2, "no admit policy");
}

#[test]
fn a_logs_processors_are_cores_to_a_rule_and_its_figures_stay() {
    let week = workspace("examples/week.swf");
    let simulate = |flags: &[&str]| {
        Folder::new().run(&[&["simulate", &week, "--json"], flags].concat()).exits(0).json()
    };
    let mut audited = simulate(&["--admit=limits", "--set=admit.max_cores=16"]);
    let audit = audited.as_object_mut().unwrap().remove("admit").unwrap();
    let log = std::fs::read_to_string(&week).unwrap();
    let rows = log.lines().filter(|line| !line.starts_with(';'));
    let widths = rows.filter_map(|row| row.split_whitespace().nth(7)?.parse::<u32>().ok());
    let wide = widths.filter(|&width| width > 16).count();
    assert!(wide > 0 && audit["refused"] == wide, "{wide} {audit}");
    assert_eq!(audited, simulate(&[]));
}

#[test]
fn a_retry_meets_the_rules_of_the_queue_that_it_stays_in() {
    let config =
        "policy.admit = 'route.lua'\nqueues.gpu.policy.admit = 'shut.lua'\nqueues.spare = {}";
    let mut daemon = Daemon::stopped(&format!("{config}\n{TWO_CORES}"));
    let when_busy = |then| {
        format!("function policy.admit(job) if cluster.site_text('fact.busy') then {then} end end")
    };
    daemon.write("route.lua", when_busy("job.queue = 'spare'"));
    daemon.write("shut.lua", when_busy("return { refuse = 'gpu is shut' }"));
    daemon.start();
    daemon.submit(&["-q", "gpu"], &["false"]);
    daemon.reaches("failed");
    daemon.ok(&["fact", "set", "busy", "1"]);
    daemon.try_submit(&["-q", "gpu"], &["true"]).complains(0, r#"to "spare""#);
    daemon.run(&["retry", "1"]).complains(1, "gpu is shut");
}

#[test]
fn a_later_policy_takes_no_amendment_for_a_default() {
    let mut daemon = Daemon::stopped(&format!("policy.admit = ['a.lua', 'b.lua']\n{TWO_CORES}"));
    daemon
        .write("a.lua", "function policy.admit(job) job.walltime = 7200 end")
        .write("b.lua", ECHO);
    daemon.start();
    let (_, answer) = daemon.http("POST /v1/jobs", r#"{"command": ["true"]}"#);
    assert_eq!(echoed(&serde_json::from_str(&answer).unwrap())["given"], json!(["walltime"]));
}

#[test]
fn the_stored_copy_of_a_private_script_is_private() {
    use std::os::unix::fs::PermissionsExt;

    let mut daemon = Daemon::stopped(&format!("policy.admit = 'rule.lua'\n{TWO_CORES}"));
    daemon.write("rule.lua", WARN);
    std::fs::set_permissions(daemon.path("rule.lua"), PermissionsExt::from_mode(0o600)).unwrap();
    daemon.start();
    daemon.ok(&["backup", "copy"]);
    for folder in ["state/components", "copy/components"] {
        let stored = std::fs::read_dir(daemon.path(folder)).unwrap().map(Result::unwrap);
        let modes = stored.map(|it| it.metadata().unwrap().permissions().mode() & 0o777);
        assert_eq!(Vec::from_iter(modes), [0o600]);
    }
}

#[test]
fn a_rule_that_is_tried_on_a_history_sees_a_begin() {
    let jobs = [json!({"begin": 50}), json!({})].into_iter().zip(1..);
    let jobs = Value::from_iter(jobs.map(|(more, id)| past_job(id, "core=1", 0, 10, more)));
    let rule = "function policy.admit(job) if job.begin then return { refuse = 'no' } end end";
    let folder = Folder::new();
    folder.write("jobs.json", jobs.to_string()).write("rule.lua", rule);
    folder.write("site.toml", TWO_CORES);
    let flags = ["simulate", "jobs.json", "--config=site.toml", "--admit=rule.lua", "--json"];
    assert_eq!(folder.run(&flags).exits(0).json()["admit"]["refused"], 1);
}
