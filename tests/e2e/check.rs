//! `slotwise plugin check`: each finding, on a plugin that has that fault.

use serde_json::Value;

use crate::support::{Finished, Folder, column, list, rogue, workspace};

/// Returns the finding, and how many jobs its scenario has.
#[track_caller]
fn check(hook: &str, misdeed: &str, kind: &str, words: &str) -> (Value, usize) {
    let folder = Folder::new();
    let report = folder
        .run(&[
            "plugin",
            "check",
            &rogue(),
            "--json",
            "--calls=50",
            "--hook",
            hook,
            &format!("--set=misdeed={misdeed}"),
        ])
        .exits(1)
        .json();
    let index = list(&report["findings"])
        .iter()
        .position(|finding| finding["kind"] == kind)
        .unwrap_or_else(|| panic!("{report}"));
    let (finding, scenario) =
        (&report["findings"][index], report["scenarios"][index].as_str().unwrap());
    assert!(finding["message"].as_str().unwrap().contains(words), "{finding}");
    folder.run(&["plan", scenario]).exits(0);
    folder.run(&["test", scenario]).exits(1);
    (finding.clone(), folder.read(scenario).matches("{ id = ").count())
}

#[test]
fn a_trap_is_shrunk_and_shown_with_its_message_and_names() {
    let (finding, jobs) = check("order", "trap-on-seven", "fault", "seven is unlucky");
    assert!(finding["backtrace"].to_string().contains("scores"), "{finding}");
    // Seven wait, and a few more may have to run so that they do.
    assert!((7..=10).contains(&jobs), "{jobs}");
}

#[test]
fn a_refused_booking_is_found() {
    assert_eq!(check("place", "book-the-past", "fault", "cannot start before").1, 1);
}

#[test]
fn a_job_that_never_starts_is_found() {
    assert_eq!(
        check("place", "picky", "starvation", "never starts, though the cluster is idle").1,
        1
    );
}

#[test]
fn a_job_that_is_passed_for_ever_is_found() {
    check("place", "greedy", "starvation", "even the host's wait limit does not help");
}

#[test]
fn an_instance_that_remembers_is_found() {
    assert!(check("order", "moody", "forgetful", "keep in `notes`").1 <= 5);
}

#[test]
fn quadratic_cost_is_found_and_is_the_same_in_every_run() {
    check("order", "quadratic", "growth", "to the power 2.0");
    let growth = || {
        Folder::new()
            .run(&["plugin", "check", "sjf", "--json", "--scenarios=1", "--calls=50"])
            .json()["growth"]
            .take()
    };
    let first = growth();
    assert!(first["order"]["fuel"]["1600"].as_u64() > first["order"]["fuel"]["400"].as_u64());
    assert_eq!(first, growth());
}

#[test]
fn a_preempt_policy_is_given_victims_to_rank() {
    assert!(check("preempt", "trap", "fault", "in `preempt`").1 <= 5);
    check("preempt", "quadratic", "growth", "to the power 2.0");
}

#[test]
fn a_share_policy_is_given_elastic_jobs() {
    assert_eq!(check("share", "grant-too-many", "fault", "in `share`").1, 1);
}

#[test]
fn every_bundled_plugin_is_fit_and_only_unfair_orders_are_warned_of() {
    let folder = Folder::new();
    for name in column(&folder.run(&["plugin", "list", "--json"]).json(), "name").split(' ') {
        // It decides nothing without a script, and has a test of its own.
        if name == "job-submit" {
            continue;
        }
        let report = folder
            .run(&["plugin", "check", name, "--json", "--scenarios=5", "--calls=200"])
            .exits(0)
            .json();
        assert_eq!(
            column(&report["findings"], "kind"),
            if ["sjf", "saf"].contains(&name) { "needs-wait-limit" } else { "" },
            "{name}"
        );
    }
}

#[test]
fn the_report_lists_hooks_imports_and_settings() {
    let shown = Folder::new()
        .run(&["plugin", "check", "easy", "--scenarios=1", "--calls=50"])
        .exits(0)
        .stdout;
    assert!(
        ["hooks     place", "slotwise:policy/board@", "backfill = \"queue\"", "fit to deploy"]
            .iter()
            .all(|part| shown.contains(part)),
        "{shown}"
    );
    Folder::new()
        .write("p.wasm", "")
        .run(&["plugin", "check", "p.wasm"])
        .complains(2, "p.wasm: is not WebAssembly");
}

fn check_script(folder: &Folder, script: &str, flags: &[&str]) -> Finished {
    folder.write("p.lua", script);
    folder.run(&[&["plugin", "check", "p.lua"], flags].concat())
}

/// Returns the message of the only finding, and its scenario, which must fail as a test.
#[track_caller]
fn finding_of(script: &str, flags: &[&str], kind: &str) -> (String, String) {
    let folder = Folder::new();
    let report = check_script(&folder, script, &[flags, &["--json"]].concat()).json();
    assert_eq!(column(&report["findings"], "kind"), kind, "{report}");
    let scenario = report["scenarios"][0].as_str().unwrap();
    folder.run(&["test", scenario]).exits(1);
    (report["findings"][0]["message"].as_str().unwrap().into(), folder.read(scenario))
}

/// An `order` policy that does this first, and then keeps the order of submission.
fn order_that(does: &str) -> String {
    format!(
        "local kept = {{}}
         function policy.order(jobs) {does} return table.map(jobs, function() return 0 end) end"
    )
}

#[test]
fn a_plugin_that_fails_only_after_many_calls_is_found_in_every_hook() {
    for hook in slotwise_core::Hook::ALL.map(slotwise_core::Hook::name) {
        let folder = Folder::new();
        folder.run(&["plugin", "new", "p", "--lang=lua", "--hook", hook]).exits(0);
        // One long queue calls `select` for each job.
        let most = if hook == "select" { 5000 } else { 1000 };
        let rogue = format!(
            "{}
             local sound, calls = policy.{hook}, 0
             function policy.{hook}(...)
               calls = calls + 1
               assert(calls < {most}, 'worn out')
               return sound(...)
             end",
            folder.read("p/policy.lua")
        );
        let flags = ["--scenarios=1", "--json"];
        let report = check_script(&folder, &rogue, &flags).exits(1).json();
        let last = list(&report["findings"]).last().unwrap()["message"].as_str().unwrap();
        assert!(last.starts_with("after about") && last.contains("worn out"), "{hook}: {last}");
    }
}

#[test]
fn the_default_run_is_thousands_of_calls_and_its_scenario_repeats_a_late_fault() {
    let rogue = order_that("kept[1] = (kept[1] or 0) + 1; assert(kept[1] < 3000, 'worn out')");
    let (message, _) = finding_of(&rogue, &["--scenarios=1"], "fault");
    assert!(message.starts_with("after about 300") && message.contains("worn out"), "{message}");
}

#[test]
fn a_leak_is_found_before_it_reaches_the_limit_and_a_full_cache_is_none() {
    let flags = ["--scenarios=1", "--calls=100"];
    let (message, _) =
        finding_of(&order_that("kept[#kept + 1] = ('x'):rep(200000)"), &flags, "leak");
    assert!(message.contains("512.0 MiB (limits.memory)"), "{message}");
    let notes = order_that("notes.remember(tostring(cluster.now()), ('x'):rep(10000))");
    assert!(finding_of(&notes, &flags, "leak").0.contains("(limits.notes)"));

    let cache = order_that("if #kept < 150 then kept[#kept + 1] = ('x'):rep(100000) end");
    let report = check_script(&Folder::new(), &cache, &[&flags[..], &["--json"]].concat());
    let run = report.exits(0).json()["long_runs"]["order"].take();
    assert!(run["calls"].as_u64() > Some(300), "{run}");
}

#[test]
fn refusals_are_counted_by_message() {
    let rule = "function policy.admit(job)
        if job.admin then return { refuse = 'no admins' } end
        if job.walltime > 600 then return { refuse = job.walltime .. ' s is too long' } end
    end";
    let folder = Folder::new();
    let report = check_script(&folder, rule, &["--calls=50", "--json"]).exits(0).json();
    let audit = &report["submissions"];
    assert_eq!(column(&audit["messages"], "message"), "N s is too long no admins");
    let counts = list(&audit["messages"]).iter().map(|row| row["jobs"].as_u64().unwrap());
    let counts = Vec::from_iter(counts);
    assert_eq!(audit["refused"], counts[0] + counts[1]);
    assert_eq!(column(&report["findings"], "kind"), "");
    let shown = check_script(&folder, rule, &["--calls=50"]).stdout;
    assert!(shown.contains(&format!("{} refused: no admins", counts[1])), "{shown}");
}

#[test]
fn a_rule_that_lets_nothing_through_is_warned_of() {
    let refuses = "function policy.admit() return { refuse = 'closed' } end";
    assert_eq!(finding_of(refuses, &["--calls=50"], "refuses-all").1.matches("{ id = ").count(), 1);
    let shown = check_script(&Folder::new(), refuses, &["--calls=50"]).exits(0).stdout;
    assert!(shown.contains("only if you intend"), "{shown}");
    let defers = "function policy.defer(jobs)
        return table.map(jobs, function() return { wait = 'closed' } end)
    end";
    assert!(finding_of(defers, &["--calls=50"], "defers-all").0.contains("closed"));
}

#[test]
fn the_bookings_that_the_host_refused_are_counted() {
    let flags = ["--hook=place", "--set=misdeed=book-the-past", "--scenarios=4", "--json"];
    let report = Folder::new().run(&[&["plugin", "check", &rogue()], &flags[..]].concat()).json();
    assert_eq!(report["answers"]["place"]["refused"], 4, "{report}");
    assert_eq!(report["answers"]["place"]["failed"], 0);
}

#[test]
fn a_log_gets_a_plain_line_for_each_stage() {
    let flags = ["plugin", "check", "fifo", "--scenarios=1", "--calls=50", "--json"];
    let checked = Folder::new().run(&flags).exits(0);
    assert_eq!(checked.json()["fit"], true);
    for stage in ["] loading the plugin\n", "] playing histories\n", "one instance of `order`\n"] {
        assert_eq!(checked.stderr.matches(stage).count(), 1, "{}", checked.stderr);
    }
    assert!(!checked.stderr.contains(['\r', '\x1b']));
}

#[test]
fn a_fact_that_is_read_is_also_missing_unless_it_is_given() {
    let cases = [
        ("cluster.site_number('fact.price')", "--fact"),
        ("cluster.node_numbers('fact.price')[1]", "--node-fact"),
    ];
    for (read, flag) in cases {
        let script = order_that(&format!("assert({read} == 7)"));
        let (message, _) = finding_of(&script, &[], "fault");
        assert!(message.contains(&format!("give {flag} price=VALUE")), "{message}");
        let flags = [flag, "price=7", "--scenarios=3", "--calls=50"];
        check_script(&Folder::new(), &script, &flags).exits(0);
    }
    check_script(&Folder::new(), "", &["--fact", "fact.a=1"]).complains(2, "leave that out");
}

#[test]
fn a_counterexample_keeps_only_what_it_needs_of_the_site() {
    let parts = ["price", "heat", "time_zone", "accounts", "groups", "colour"];
    let cases = [
        ("assert(tonumber(cluster.site_text('fact.price') or 1))", "price"),
        ("assert((cluster.node_numbers('fact.heat')[2] or 0) < 100)", "heat"),
        ("assert(cluster.utc_offset(cluster.now()) % 3600 == 0)", "time_zone"),
        ("assert(#cluster.accounts() == 0)", "accounts"),
        ("assert(cluster.job_texts(jobs, 'label.colour')[1] ~= '')", "colour"),
    ];
    let reads = "cluster.site_text('fact.price'); cluster.node_texts('fact.heat');";
    let orders = cases.map(|(does, part)| (order_that(&format!("{reads} {does}")), part));
    let admit = "function policy.admit(job) assert(not table.contains(job.groups, 'gpu')) end";
    for (script, part) in orders.into_iter().chain([(admit.into(), "groups")]) {
        let (_, scenario) = finding_of(&script, &[], "fault");
        let lines = Vec::from_iter(scenario.lines().filter(|it| !it.starts_with("description")));
        let kept = parts.into_iter().filter(|part| lines.iter().any(|line| line.contains(part)));
        assert_eq!(Vec::from_iter(kept), [part], "{scenario}");
    }
}

#[test]
fn every_lua_example_is_fit() {
    let folder = Folder::new();
    for example in ["budget", "deferring", "oar-rules", "policies/lua", "wfp"] {
        for entry in std::fs::read_dir(workspace(&format!("examples/{example}"))).unwrap() {
            let path = entry.unwrap().path().to_string_lossy().into_owned();
            if path.ends_with(".lua") {
                folder.run(&["plugin", "check", &path, "--scenarios=5", "--calls=200"]).exits(0);
            }
        }
    }
}
