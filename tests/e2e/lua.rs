//! Policies that are Lua scripts.

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use slotwise_core::Hook;

use crate::daemon::{Daemon, TWO_CORES, UNTIL_GO};
use crate::support::{Finished, Folder, column, outline, scenarios_pass};

const SCENARIO: &str = "cluster = [{ shape = 'node=1/core=1' }]
jobs = [{ id = 1, request = 'core=1', walltime = 20 }, { id = 2, request = 'core=1', walltime = 10 }]";
const SHORT_FIRST: &str = "local settings = policy.settings { sign = -1 }
function policy.order(jobs)
  return table.map(jobs, function(job) return settings.sign * job.walltime end)
end";

fn plan(script: impl AsRef<[u8]>, flags: &[&str]) -> Finished {
    let folder = Folder::new();
    folder.write("s.toml", SCENARIO).write("mine.lua", script);
    folder.run(&[&["plan", "s.toml", "--json", "--order=mine.lua"], flags].concat())
}

/// The fault of an `order` hook whose body, from line 2 on, is this.
#[track_caller]
fn fault(body: &str, flags: &[&str]) -> Value {
    plan(format!("function policy.order(jobs)\n{body}\nend"), flags).json()["faults"][0].clone()
}

#[test]
fn the_language_and_the_interface_work_as_the_manual_says() {
    scenarios_pass("lua");
}

#[test]
fn a_script_takes_settings_however_it_was_saved() {
    let from_windows = format!("\u{feff}#!/usr/bin/lua\n{SHORT_FIRST}").replace('\n', "\r\n");
    let in_latin_1 = [b"-- caf\xe9\n", SHORT_FIRST.as_bytes()].concat();
    for script in [SHORT_FIRST.as_bytes(), from_windows.as_bytes(), &in_latin_1] {
        assert_eq!(outline(&plan(script, &[]).json()), "1@10:0, 2@0:0");
    }
    assert_eq!(outline(&plan(SHORT_FIRST, &["--set=order.sign=1"]).json()), "1@0:0, 2@20:0");
    plan(SHORT_FIRST, &["--set=order.sing=1"]).complains(2, "did you mean `sign`?");
}

#[test]
fn a_script_that_cannot_load_is_refused_with_its_line() {
    let too_long = "-".repeat((1 << 20) + 1);
    let cases: [(&[u8], _); 11] = [
        (b"\xef\xbb\xbf\r\n\r\nx = = 1", "mine.lua:3: unexpected symbol"),
        (b"", "mine.lua defines no hook"),
        (b"\nfunction policy.oder() end", "mine.lua:2: `policy` has no `oder`"),
        (b"function policy.place() end", "has no function for this hook, only for place"),
        (b"local now = cluster.now()", "mine.lua:1: `cluster.now` works only within a hook"),
        (b"\nrequire 'socket'", "mine.lua:2: `require` is not available"),
        (b"function slurm_job_submit() end", "use = \"job-submit\""),
        (b"while true do pcall(error) end", "ran for more than"),
        (b"\xff\xfex\0", "save it as UTF-8"),
        (b"\x1bLuaT", "is not text"),
        (too_long.as_bytes(), "the limit for a script"),
    ];
    for (script, words) in cases {
        plan(script, &[]).complains(2, words);
    }
    let checked = format!("{SHORT_FIRST}\nassert(settings.sign ~= 0, 'give a sign')");
    plan(checked, &["--set=order.sign=0"]).complains(2, "mine.lua:5: give a sign");
}

#[test]
fn an_error_in_a_hook_names_the_line() {
    for (body, words) in [
        ("return jobs[1].waltime + 1", "mine.lua:2: attempt to perform arithmetic on a nil value"),
        ("local function f() error('no') end\nf()", "mine.lua:2: no (from mine.lua:3)"),
        ("return { 1, 'x' }", "mine.lua:1: entry 2 of the answer of `policy.order` is \"x\""),
        ("cluster.job_numbers(jobs)", "mine.lua:2: `key` of `cluster.job_numbers` is nil"),
        ("notes.log('loud', '')", "expected one of \"debug\", \"info\""),
        ("board.is_forecast()", "mine.lua:2: `board.is_forecast` works only within `policy.place`"),
        ("io.open('/etc/passwd')", "mine.lua:2: `io.open` is not available"),
        ("os.execute('id')", "slotwise fact set"),
    ] {
        let fault = fault(body, &[]).to_string().replace("\\\"", "\"");
        assert!(fault.contains(words), "{body}: {fault}");
    }
}

#[test]
fn no_pcall_catches_a_limit() {
    let spin = "while true do pcall(function() while true do end end) end";
    assert_eq!(fault(spin, &["--limit=time=100ms"])["cause"], "timeout");
    let grow = "while true do pcall(string.rep, 'x', 1 << 26) end";
    assert_eq!(fault(grow, &["--limit=memory=32MiB", "--limit=time=1h"])["cause"], "limit");
}

#[test]
fn a_script_that_runs_out_of_time_is_told_its_line() {
    for spin in [
        "while true do end",
        "for _ = 1, math.maxinteger do end",
        "local function f() return f() end f()",
        "while true do json.decode('[1, 2]') end",
        "coroutine.wrap(function() while true do end end)()",
        "string.find(('a'):rep(200), ('a-'):rep(30) .. 'b')",
    ] {
        let fault = fault(&format!("for _ = 1, 1e4 do end\n{spin}"), &["--limit=time=1s"]);
        assert!(fault.to_string().contains("last seen at mine.lua:3"), "{spin}: {fault}");
    }
}

#[test]
fn a_new_project_passes_its_scenarios_with_no_toolchain() {
    let folder = Folder::new();
    let hooks = Hook::ALL.map(Hook::name).join(",");
    folder.run(&["plugin", "new", "p", "--lang=lua", "--hook", &hooks]).exits(0);
    let built = folder.command(&["plugin", "build", "p"]).env("PATH", "").output().unwrap();
    assert!(Finished::from(built).exits(0).stdout.contains(&hooks.replace(',', ", ")));
    folder.run(&["test", "p/tests"]).exits(0);
    folder
        .write("p/policy.lua", "\nif")
        .run(&["plugin", "build", "p"])
        .complains(2, "policy.lua:2:");
}

#[test]
fn a_saved_script_is_swapped_in_and_its_generation_outlives_the_file() {
    let mut daemon = Daemon::stopped(&format!("{TWO_CORES}[policy]\norder = 'mine.lua'"));
    daemon.write("mine.lua", SHORT_FIRST);
    daemon.start();
    daemon.submit(&["-l", "core=2", "-t", "777"], &UNTIL_GO);
    daemon.reaches("running");
    for walltime in ["200", "100"] {
        daemon.submit(&["-l", "core=2", "-t", walltime], &["true"]);
    }
    // The waiting job that a capture of the daemon plans first.
    let first = |daemon: &Daemon| {
        daemon.write("capture.json", daemon.http("GET /v1/capture", "").1);
        let plan = daemon.run(&["plan", "capture.json", "--json"]).exits(0).json();
        let waiting = plan["placements"].as_array().unwrap().iter().filter(|it| it["job"] != 1);
        waiting.min_by_key(|it| it["start"].as_i64()).unwrap()["job"].clone()
    };
    assert_eq!(first(&daemon), 3);

    daemon.replace("mine.lua", SHORT_FIRST.replace("-1", "1"));
    daemon.status_when("the script is swapped in", |status| status["generation"] == 2);
    assert_eq!(first(&daemon), 2);
    daemon.replace("mine.lua", "function policy.order() error('broken') end");
    daemon.status_when("the script is refused", |status| {
        status["last_error"].as_str().is_some_and(|error| error.contains("mine.lua:1: broken"))
    });

    std::fs::remove_file(daemon.path("mine.lua")).unwrap();
    daemon.stop_with(Signal::SIGTERM);
    daemon.start();
    daemon.ok(&["policy", "rollback"]);
    let status = daemon.json(&["policy", "status"]);
    assert_eq!(json!([status["generation"], status["active"][0]["name"]]), json!([3, "mine"]));
    assert_eq!(first(&daemon), 3);
    daemon.ok(&["backup", "copy"]);
    let copies = std::fs::read_dir(daemon.path("copy/components")).unwrap();
    let copies = copies.map(|copy| std::fs::read_to_string(copy.unwrap().path()).unwrap());
    assert!(Vec::from_iter(copies).contains(&SHORT_FIRST.to_owned()));
}

#[test]
fn a_copy_of_a_script_keeps_its_name_and_so_its_notes() {
    let (folder, copy) = (Folder::new(), format!("{}.mine.lua", "ab".repeat(32)));
    let report = folder.write(&copy, SHORT_FIRST).run(&[
        "plugin",
        "check",
        &copy,
        "--json",
        "--scenarios=1",
        "--calls=50",
    ]);
    assert_eq!(column(&json!([report.json()]), "name"), "mine");
}
