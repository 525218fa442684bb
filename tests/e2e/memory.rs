//! Files that would take gigabytes, read under a cap on memory.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Finished, Folder};

const PLAN: &[&str] = &["plan"];
const RUN: &[&str] = &["run"];
const CHECK: &[&str] = &["config", "check"];
const ENTRIES: &str = "its lists and tables take more than 192 MiB of memory; remove entries";

/// Runs a command on a file, with `ulimit -d` at this many KiB.
fn run_within(kib: u32, folder: &Folder, command: &[&str], file: &str) -> Finished {
    let free = folder.command(command);
    let mut capped = Command::new("sh");
    capped.args(["-c", &format!("ulimit -d {kib} && exec \"$@\""), "sh"]).arg(free.get_program());
    capped.args(command).arg(file).current_dir(folder.path(""));
    capped.envs(free.get_envs().filter_map(|(key, value)| Some((key, value?))));
    capped.output().unwrap().into()
}

#[track_caller]
fn check_in(folder: &Folder, command: &[&str], file: &str, text: &str, words: &str) {
    run_within(976_562, folder.write(file, text), command, file).complains(2, words);
}

/// The command refuses the file within 1 GB.
#[track_caller]
fn check(command: &[&str], file: &str, text: &str, words: &str) {
    check_in(&Folder::new(), command, file, text, words);
}

fn list_of(entry: &str, count: usize) -> String {
    format!("[{}{entry}]", format!("{entry},").repeat(count - 1))
}

/// A file with this many jobs, whose ids leave room for their tasks.
fn jobs_like(job: &Value, count: u64) -> Value {
    let numbered = |index: u64| {
        let mut job = job.clone();
        job["id"] = (1 + index * 1_000_000).into();
        job
    };
    json!({"cluster": [{"shape": "node=2/core=2"}], "jobs": Value::from_iter((0..count).map(numbered))})
}

fn groups(count: usize) -> Value {
    (0..count).map(|index| json!({"name": format!("g{index}")})).collect()
}

#[test]
fn toml_with_too_many_parts_is_refused_before_it_is_parsed() {
    check(PLAN, "s.toml", &"\n".repeat(16_000_000), "at most 5000000 words, signs, gaps and line");
    check(RUN, "j.toml", &format!("a = {}", list_of("{a=1}", 990_000)), "at most 250000 tables");
    check(CHECK, "c.toml", &format!("a{} = 1\n", ".a".repeat(50)).repeat(40_000), "250000 tables");
    check(PLAN, "s.toml", &format!("a = {}", list_of("[[1]]", 990_000)), "at most 500000 lists");
}

#[test]
fn json_is_refused_once_its_entries_take_too_much() {
    let empty_jobs = format!("{{\"jobs\": {}}}", list_of("{}", 1_999_990));
    check(PLAN, "s.json", &empty_jobs, ENTRIES);
    check(RUN, "j.json", &empty_jobs, ENTRIES);
    let steps = format!("{{\"steps\": {}}}", list_of(r#"{"submit":[{}]}"#, 500_000));
    check(PLAN, "s.json", &steps, ENTRIES);
    let settings = format!(r#"{{"policy": {{"order": {}}}}}"#, list_of(r#"{"a":1}"#, 2_000_000));
    check(CHECK, "c.json", &settings, ENTRIES);
    check(PLAN, "s.json", &format!("{{\"jobs\": {}}}", list_of("{}", 2_000_001)), "2000000 jobs");
}

#[test]
fn the_lines_of_a_file_share_its_limit() {
    let folder = Folder::new();
    folder.write("s.jsonl", "{\"jobs\": [{}]}\n".repeat(1_000_000));
    let refusal = run_within(976_562, &folder, &["test"], "s.jsonl");
    refusal.complains(2, ENTRIES);
}

#[test]
fn only_distinct_jobs_may_take_more_than_the_limit() {
    // Each takes 4 KiB, so the mistake in the last is beyond the limit.
    let text = |id: fn(u32) -> u32| {
        let job =
            r#""state":"held","types":{"a":""},"labels":{"a":""},"groups":[{"env":{"a":""}}]"#;
        let jobs: String =
            (1..80_000).map(|index| format!(r#"{{"id":{},{job}}},"#, id(index))).collect();
        format!(r#"{{"jobs": [{jobs}{{"waltime": 1}}]}}"#)
    };
    check(PLAN, "s.json", &text(|index| index), "at `jobs[79999].waltime`: unknown key");
    check(PLAN, "s.json", &text(|_| 1), ENTRIES);
}

#[test]
fn a_jobspec_is_small_and_its_aliases_cannot_make_it_large() {
    let (folder, scenario) = (Folder::new(), jobs_like(&json!({"jobspec": "j"}), 1).to_string());
    folder.write("j", format!("{{\"resources\": {}}}", list_of(r#"{"a":1}"#, 2_000_000)));
    check_in(&folder, PLAN, "s.json", &scenario, "the limit for this kind of file is 1 MiB");
    let doubled = |level| format!("a{}: &a{0} [*a{level}, *a{level}]\n", level + 1);
    folder.write("j", format!("a0: &a0 [x]\n{}", String::from_iter((0..40).map(doubled))));
    check_in(
        &folder,
        PLAN,
        "s.json",
        &scenario,
        "aliases spelled out, YAML has at most 250000 values",
    );
}

#[test]
fn what_many_jobs_nodes_or_queues_share_is_counted_for_each() {
    let (inherited, long) = ("256 MiB of what jobs, nodes and queues inherit", "x".repeat(1 << 20));
    let job =
        json!({"request": "core=1", "walltime": 1, "labels": {"a": long}, "groups": groups(2000)});
    check(PLAN, "s.json", &jobs_like(&job, 1).to_string(), inherited);
    let job = json!({"command": long, "groups": groups(2000)});
    check(RUN, "j.json", &jobs_like(&job, 1).to_string(), inherited);

    let mut typed = jobs_like(&json!({"request": "core=1", "walltime": 1}), 2000);
    typed["queues"] = json!({"default": {"types": {"a": long}}});
    check(PLAN, "s.json", &typed.to_string(), inherited);

    let queues = Value::from_iter((0..2000).map(|index| (format!("q{index}"), json!({}))));
    let config = json!({"policy": {"order": {"use": "fifo", "a": long}}, "queues": queues});
    check(CHECK, "c.json", &config.to_string(), inherited);
    let nodes = Value::from_iter((0..2000).map(|index| json!({"properties": {"b": index}})));
    let group = json!({"shape": "node=2000", "properties": {"a": long}, "nodes": nodes});
    check(CHECK, "c.json", &json!({"cluster": [group]}).to_string(), inherited);

    let (folder, resource) = (Folder::new(), json!({"type": "x".repeat(16_000), "count": 1}));
    folder.write("j", json!({"version": 9999, "resources": [resource]}).to_string());
    let scenario = jobs_like(&json!({"jobspec": "j"}), 70_000).to_string();
    check_in(&folder, PLAN, "s.json", &scenario, inherited);
}

#[test]
fn the_tasks_of_an_array_share_their_command() {
    let job = json!({"command": "x".repeat(100_000), "array": "1-20000", "request": "core=5"});
    check(RUN, "j.json", &jobs_like(&job, 1).to_string(), "job 1 ");
}

#[test]
fn frames_and_links_are_limited_for_the_whole_file() {
    let group = json!({"name": "g", "count": 1_000_000, "chunk": 1_000_000});
    let words = "job 10000001: brings the file above 10000000 frames";
    let job = json!({"request": "core=1", "walltime": 1, "groups": [group]});
    check(PLAN, "s.json", &jobs_like(&job, 200).to_string(), words);
    let job = json!({"command": "true", "groups": [group]});
    check(RUN, "j.json", &jobs_like(&job, 200).to_string(), words);

    let job =
        json!({"request": "core=1", "walltime": 1, "after": vec![2; 1000], "groups": groups(400)});
    check(PLAN, "s.json", &jobs_like(&job, 40).to_string(), "above 2000000 links");
    let job =
        json!({"request": "core=1", "walltime": 1, "after": [{"job": 2, "through": 400_000}]});
    check(PLAN, "s.json", &jobs_like(&job, 300).to_string(), "job 5000001: brings the file above");
}

#[test]
fn long_requests_are_limited_for_the_whole_file() {
    let job = |id: u32| json!({"id": id, "request": format!("{}={id}", "a".repeat(16_000)), "walltime": 1});
    let scenario =
        json!({"cluster": [{"shape": "node=1"}], "jobs": Value::from_iter((1..600).map(job))});
    check(PLAN, "s.json", &scenario.to_string(), "above 8 MiB of distinct requests");
}

#[test]
fn a_cluster_cannot_be_spelled_out_without_end() {
    let shape = format!("[[cluster]]\nshape = '{}a=1'\n", "a=1/b=1/c=1+".repeat(1_300_000));
    check(CHECK, "c.toml", &shape, "the cluster's shapes have more than 1000000 terms");
    let shape = "[[cluster]]\nshape = 'node=1/a=7000000/(b=1+c=1+d=1+e=1+f=1+g=1+h=1+i=1)'";
    check(CHECK, "c.toml", shape, "more than 8000000 unlike parts");

    let folder = Folder::new();
    let graph = folder.write("g.json", "").path("g.json");
    std::fs::File::options().write(true).open(graph).unwrap().set_len(300 << 20).unwrap();
    check_in(&folder, CHECK, "c.toml", "[[cluster]]\njgf = 'g.json'", "more than 256 MiB in all");
}

#[test]
fn valid_input_that_a_cap_has_no_room_for_is_no_crash() {
    let job = json!({"request": "core=1", "walltime": 1, "array": "1-100000"});
    let folder = Folder::new();
    folder.write("s.json", jobs_like(&job, 19).to_string());
    run_within(200_000, &folder, PLAN, "s.json").complains(2, "raise `ulimit -d`");
}
