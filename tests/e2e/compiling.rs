//! Plugins that are too much for the compiler, and what need not wait for one.

use std::fs;
use std::os::unix::fs::DirEntryExt;

use nix::sys::signal::Signal;

use crate::daemon::{Daemon, TWO_CORES, UNTIL_GO, bundled};
use crate::plan::queue;
use crate::support::{Finished, Folder, eventually, is_alive, outline, rogue};

const SITE: &str = "policy.order = 'site.wasm'\n";

/// A few kilobytes whose instances double with each of 40 levels.
fn doubling(innermost: &str) -> Vec<u8> {
    let mut text = format!("(component (component $c0 {innermost})");
    for level in 0..40 {
        let instance = format!("(instance (instantiate $c{level}))");
        text += &format!("(component $c{} {instance} {instance})", level + 1);
    }
    wat::parse_str(text + "(instance (instantiate $c40)))").unwrap()
}

fn endless() -> Vec<u8> {
    doubling("")
}

fn ravenous() -> Vec<u8> {
    doubling(&format!("(core module $m) {}", "(core instance (instantiate $m))".repeat(50)))
}

/// A daemon that would let `site.wasm` compile for an hour.
fn patient_daemon() -> Daemon {
    let mut daemon = Daemon::stopped(&format!("{SITE}limits.compile_time = '1h'\n{TWO_CORES}"));
    daemon.write("site.wasm", bundled("sjf"));
    daemon.start();
    daemon
}

/// Waits until the daemon has a child that compiles, and gives its id.
fn compiler_of(daemon: &Daemon) -> String {
    let is_compiler = |pid: &String| {
        let read = |file| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
        read("status").contains(&format!("\nPPid:\t{}\n", daemon.pid()))
            && read("cmdline").contains("compile")
    };
    let mut found = None;
    eventually("a plugin is being compiled", || {
        let processes = fs::read_dir("/proc").unwrap().flatten();
        found = processes.filter_map(|it| it.file_name().into_string().ok()).find(is_compiler);
        found.is_some()
    });
    found.unwrap()
}

#[test]
fn every_command_holds_the_compiler_to_its_limits() {
    let folder = Folder::new();
    folder.write("s.json", queue("node=1", &[]).to_string());
    for (plugin, key, value) in
        [(endless(), "compile_time", "100ms"), (ravenous(), "compile_memory", "48MiB")]
    {
        let (limit, fix) = (format!("--limit={key}={value}"), format!("raise limits.{key}"));
        folder
            .write("site.wasm", plugin)
            .write("c.toml", format!("{SITE}limits.{key} = '{value}'"));
        folder.run(&["plan", "s.json", "--order=site.wasm", &limit]).complains(2, &fix);
        folder.run(&["config", "check", "c.toml"]).complains(2, &fix);
        folder.run(&["plugin", "check", "site.wasm", &limit]).complains(2, &fix);
    }
}

#[test]
fn a_start_serves_the_last_generation_while_an_edit_compiles() {
    let mut daemon = patient_daemon();
    daemon.stop_with(Signal::SIGTERM);
    daemon.write("site.wasm", endless());
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        daemon.start();
        daemon.ok(&["wait", &daemon.submit(&[], &["true"])]);
        let compiler = compiler_of(&daemon);
        daemon.stop_with(signal);
        eventually("the compiler has gone with the daemon", || !is_alive(&compiler));
    }
}

#[test]
fn a_compiler_that_dies_costs_only_the_swap() {
    let daemon = patient_daemon();
    daemon.replace("site.wasm", endless());
    let compiler = nix::unistd::Pid::from_raw(compiler_of(&daemon).parse().unwrap());
    nix::sys::signal::kill(compiler, Signal::SIGKILL).unwrap();
    let status = daemon.status_when("it is refused", |status| status["last_error"].is_string());
    assert!(status["last_error"].as_str().unwrap().contains("SIGKILL"), "{status}");
    daemon.replace("site.wasm", bundled("saf"));
    daemon.status_when("the next edit is taken", |status| status["generation"] == 2);
}

#[test]
fn no_job_starts_on_a_node_that_was_removed_while_the_daemon_was_down() {
    let mut daemon = Daemon::with(&TWO_CORES.replace("node=1/core=2", "node=2/core=1"));
    daemon.stop_with(Signal::SIGTERM);
    let one_core = TWO_CORES.replace("core=2", "core=1");
    daemon.write("config.toml", format!("policy.select = {:?}\n{one_core}", rogue()));
    let mut serve = daemon.serve();
    serve.env("SLOTWISE_CACHE", "empty");
    daemon.start_as(serve);
    daemon.submit(&["--array", "1-2"], &UNTIL_GO);
    daemon.status_when("the edit is taken", |status| status["generation"] == 2);
    daemon.reaches("running waiting");
}

#[test]
fn a_rollback_ends_a_compilation_and_can_itself_compile() {
    let mut daemon = Daemon::stopped(&format!("{SITE}limits.compile_time = '1h'\n{TWO_CORES}"));
    // With no cache, only the last two generations have their code at hand.
    daemon.write("site.wasm", fs::read(rogue()).unwrap()).write("no-folder", "");
    let mut serve = daemon.serve();
    serve.env("SLOTWISE_CACHE", "no-folder");
    daemon.start_as(serve);
    for plugin in ["sjf", "saf"] {
        daemon.replace("site.wasm", bundled(plugin));
        daemon.ok(&["policy", "reload"]);
    }
    daemon.replace("site.wasm", endless());
    let compiler = compiler_of(&daemon);
    assert_eq!(daemon.json(&["policy", "rollback"])["active"][0]["name"], "sjf");
    eventually("the compiler has gone", || !is_alive(&compiler));
    let status = daemon.json(&["policy", "rollback"]);
    assert!(status["active"][0]["name"] == "rogue" && status["last_error"].is_null(), "{status}");
}

#[test]
fn a_rollback_ends_a_trial_that_hangs() {
    let config = |order: &str| format!("policy.order = {order}\nlimits.time = '1h'\n{TWO_CORES}");
    let daemon = Daemon::with(&config(&format!("{:?}", rogue())));
    daemon.replace("config.toml", config("'sjf'"));
    daemon.ok(&["policy", "reload"]);
    let ticks_used = || {
        let stat = fs::read_to_string(format!("/proc/{}/stat", daemon.pid())).unwrap();
        stat.split(' ').nth(13).unwrap().parse::<u64>().unwrap()
    };
    daemon.replace("config.toml", config(&format!("{{ use = {:?}, misdeed = 'loop' }}", rogue())));
    let idle = ticks_used();
    eventually("the trial spins", || ticks_used() > idle + 50);
    assert_eq!(daemon.json(&["policy", "rollback"])["active"][0]["name"], "rogue");
    eventually("the trial has ended", || {
        daemon.ok(&["policy", "history"]).contains("a rollback came before")
    });
    daemon.ok(&["wait", &daemon.submit(&[], &["true"])]);
}

#[test]
fn damaged_code_in_the_cache_is_compiled_again() {
    let folder = Folder::new();
    folder.write("s.json", queue("node=1", &[("node=1", 10)]).to_string());
    let plan = || {
        let output =
            folder.command(&["plan", "s.json", "--json"]).env("SLOTWISE_CACHE", "cache").output();
        outline(&Finished::from(output.unwrap()).exits(0).json())
    };
    let first = plan();
    let entry = folder.path("cache/modules").read_dir().unwrap().next().unwrap().unwrap().path();
    let mut damaged = fs::read(&entry).unwrap();
    damaged[4096..8192].fill(0xcc);
    fs::write(&entry, &damaged).unwrap();
    assert_eq!(plan(), first);
    assert!(fs::read(&entry).unwrap() != damaged);
}

/// Refuses its settings with two letters: one from its own data, and one from a shared library's code.
fn linked(own: char, shared: char) -> Vec<u8> {
    let (shared, padding) = (u32::from(shared), "x".repeat(64 << 10));
    wat::parse_str(format!(
        r#"(component
            (core module $memory (memory (export "memory") 1))
            (core module $library
                (@custom "dylink.0" (before first) "")
                (import "env" "memory" (memory 1))
                (global (export "place") i32 (i32.const 65))
                (func (export "write") (param i32) (i32.store8 (local.get 0) (i32.const {shared})))
                (@custom "padding" "{padding}"))
            (core module $main
                (import "env" "memory" (memory 1))
                (import "library" "place" (global $place i32))
                (import "library" "write" (func $write (param i32)))
                (data (i32.const 0) "\20\00\00\00\0c\00\00\00\01\00\00\00\40\00\00\00\02\00\00\00")
                (data (i32.const 32) "{{\"name\":\"p\"}}")
                (data (i32.const 64) "{own}")
                (func (export "realloc") (param i32 i32 i32 i32) (result i32) (i32.const 128))
                (func (export "describe") (result i32) (i32.const 0))
                (func (export "configure") (param i32 i32) (result i32)
                    (call $write (global.get $place)) (i32.const 8)))
            (core instance $env (instantiate $memory))
            (core instance $library (instantiate $library (with "env" (instance $env))))
            (core instance $main
                (instantiate $main (with "env" (instance $env)) (with "library" (instance $library))))
            (alias core export $env "memory" (core memory $m))
            (alias core export $main "realloc" (core func $realloc))
            (func $describe (result string) (canon lift (core func $main "describe") (memory $m)))
            (func $configure (param "settings" string) (result (result (error string)))
                (canon lift (core func $main "configure") (memory $m) (realloc $realloc)))
            (instance $plugin (export "describe" (func $describe)) (export "configure" (func $configure)))
            (instance $order (export "score" (func $describe)))
            (export "slotwise:policy/plugin@1.0.0" (instance $plugin))
            (export "slotwise:policy/order@1.0.0" (instance $order)))"#
    ))
    .unwrap()
}

#[test]
fn a_shared_library_is_compiled_once_and_never_taken_for_another() {
    let folder = Folder::new();
    folder.write("s.json", queue("node=1", &[]).to_string());
    let new_entries = |own, shared| {
        let files = || {
            let entries = folder.path("cache/modules").read_dir().into_iter().flatten();
            Vec::from_iter(entries.map(|entry| DirEntryExt::ino(&entry.unwrap())))
        };
        let before = files();
        folder.write("p.wasm", linked(own, shared));
        let mut plan = folder.command(&["plan", "s.json", "--order", "p.wasm"]);
        Finished::from(plan.env("SLOTWISE_CACHE", "cache").output().unwrap())
            .complains(2, &format!("refuses its settings: {own}{shared}"));
        files().iter().filter(|file| !before.contains(file)).count()
    };
    new_entries('a', 'x');
    assert_eq!(new_entries('b', 'x'), 1, "only the plugin is new");
    assert_eq!(new_entries('b', 'y'), 2, "so is the library");
    assert_eq!(new_entries('a', 'x'), 0);
}
