//! Scenario files as people save them, and as they get them wrong.

use std::process::Command;

use crate::support::{Finished, Folder, outline, workspace};

const CLUSTER: &str = "[[cluster]]\nshape = \"node=2/core=2\"\n";

#[track_caller]
fn check(text: impl AsRef<[u8]>, words: &str) {
    Folder::new()
        .write("s.toml", text)
        .run(&["plan", "s.toml"])
        .complains(2, &format!("s.toml: {words}"));
}

#[test]
fn a_file_saved_on_windows_reads_like_any_other() {
    let text = format!(
        "\u{feff}{CLUSTER}\n[[jobs]]\nid = 1\nstate = \"Waiting\"\nname = \"é\"\nrequest = \" /node=1 \"\nwalltime = \"1H\"\n"
    );
    let plan = Folder::new()
        .write("s.toml", text.replace('\n', "\r\n"))
        .run(&["plan", "s.toml", "--json"])
        .exits(0)
        .json();
    assert_eq!(outline(&plan), "1@0:0-1");
}

#[test]
fn a_mistake_in_a_job_names_its_place_and_its_fix() {
    let mistakes = [
        (
            "waltime = 5",
            "line 5, at `jobs[0].waltime`: unknown key `waltime`; did you mean `walltime`?",
        ),
        ("walltime = \"1:30\"", "line 5, at `jobs[0].walltime`: `1:30` is not a duration"),
        ("request = \"node=1\"", "job 1: has a `request` but no `walltime`"),
        ("request = \"node\"\nwalltime = 1", "job 1: `node` is not a request"),
        ("request = \"node=1\"\nwalltime = 0", "job 1 needs a walltime between"),
        ("", "job 1 asks for nothing"),
        ("state = \"runing\"", "job 1: unknown state `runing`; did you mean `running`?"),
        ("state = \"running\"", "job 1: is running, so it needs `start`"),
        (
            "state = \"running\"\nstart = 0\nwalltime = 1\nunits = \"0-9\"",
            "job 1 holds unit 9, but the cluster's units are 0 to 3",
        ),
        ("state = \"failed\"\n[[jobs]]\nid = 1\nstate = \"failed\"", "two jobs have the id 1"),
        (
            "after = [{ job = 2, knid = \"x\" }]",
            "line 5, at `jobs[0].after[0].knid`: unknown key `knid`; did you mean `kind`?",
        ),
        ("submitted = 9223372036854775807", "line 5, at `jobs[0].submitted`"),
    ];
    for (lines, words) in mistakes {
        check(format!("{CLUSTER}[[jobs]]\nid = 1\n{lines}\n"), words);
    }
}

#[test]
fn two_jobs_cannot_run_on_one_unit() {
    let running = |id, units| {
        format!(
            "[[jobs]]\nid = {id}\nstate = \"running\"\nstart = 0\nwalltime = 1\nunits = \"{units}\"\n"
        )
    };
    check(
        format!("{CLUSTER}{}{}", running(1, "0-2"), running(2, "2-3")),
        "jobs 1 and 2 both hold unit 2 at once",
    );
    check(
        format!("{CLUSTER}{}{}", running(1, "0-2"), running(2, "2-3"))
            .replace("running", "reserved"),
        "jobs 1 and 2 both hold unit 2",
    );
    check(
        format!("now = -1\n{CLUSTER}{}", running(1, "0")),
        "job 1: is running, but starts after `now`",
    );
}

#[test]
fn a_cluster_that_cannot_be_is_refused_quickly() {
    let shapes = [
        ("a=4000000000/b=4000000000/c=4000000000", "the cluster has more than 2147483647 units"),
        ("node=999999", "the cluster has more than 250000 nodes"),
        ("node=2/node=2", "level `node` occurs inside itself"),
        ("node=1/core=1 + core=1/node=1", "levels `node` and `core` each occur inside the other"),
        ("node=ALL", "cluster group 1: `node=ALL` is not a shape"),
    ];
    for (shape, words) in shapes {
        check(format!("[[cluster]]\nshape = \"{shape}\"\n"), words);
    }
    check("", "the cluster has no units");
}

#[test]
fn another_encoding_or_format_is_named() {
    check(b"# one\n# caf\xe9\n", "line 2: the text is not UTF-8");
    Folder::new()
        .write("s.txt", "{\"cluster\": []}")
        .run(&["plan", "s.txt"])
        .complains(2, "must end in .json");
    Folder::new()
        .write("s.json", "{\n\"clutser\": []}")
        .run(&["plan", "s.json"])
        .complains(2, "line 2, column 9, at `clutser`: unknown key");
    Folder::new().run(&["plan", "/dev/zero"]).complains(2, "is too large");
}

#[test]
fn a_name_cannot_steer_the_terminal() {
    let text = format!(
        "{CLUSTER}[[jobs]]\nid = 1\nname = \"\\u001b[2J\"\nrequest = \"node=1\"\nwalltime = 1\n"
    );
    assert!(
        Folder::new()
            .write("s.toml", text)
            .run(&["plan", "s.toml"])
            .exits(0)
            .stdout
            .contains("\\u{1b}[2J")
    );
}

#[test]
fn an_endless_name_of_a_file_is_cut_short() {
    for keys in ["quota_file = 'NAME'", "tcp = { listen = '127.0.0.1:0', token_file = 'NAME' }"] {
        let config = keys.replace("NAME", &"x".repeat(5000));
        let refusal = Folder::new().write("c.toml", config).run(&["config", "check", "c.toml"]);
        assert!(refusal.stderr.len() < 600);
        refusal.complains(2, "xx...: cannot be read");
    }
}

#[test]
fn a_cap_on_the_address_space_does_not_change_a_plan() {
    let (folder, scenario) = (Folder::new(), workspace("examples/backfill.toml"));
    let arguments = ["plan", &scenario, "--json"];
    let free = folder.command(&arguments);
    let mut capped = Command::new("sh");
    capped.args(["-c", "ulimit -v 4000000 && exec \"$@\"", "sh"]).arg(free.get_program());
    capped.args(arguments).envs(free.get_envs().filter_map(|(key, value)| Some((key, value?))));
    let capped = Finished::from(capped.output().unwrap());
    assert_eq!(outline(&capped.exits(0).json()), outline(&folder.run(&arguments).exits(0).json()));
}
