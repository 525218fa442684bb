//! Comparing sets of policies.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::simulate::{JOBS, log};
use crate::support::{Finished, Folder, column, list, rogue, workspace};

fn compare(flags: &[&str]) -> Finished {
    Folder::new()
        .write("log.swf", log(4, &JOBS))
        .write("strict.toml", "policy.place = 'fcfs'")
        .run(&[&["compare", "log.swf", "--json"], flags].concat())
}

#[test]
fn each_usual_set_has_the_figures_that_simulate_gives_it() {
    let (folder, week) = (Folder::new(), workspace("examples/week.swf"));
    let comparison = folder.run(&["compare", &week, "--json"]).exits(0).json();
    assert!(list(&comparison["results"]).len() >= 5);
    for result in list(&comparison["results"]) {
        let flags = result["label"].as_str().unwrap().split(' ').map(|word| format!("--{word}"));
        let alone = folder.command(&["simulate", &week, "--json"]).args(flags).output().unwrap();
        let alone = Finished::from(alone).json();
        for key in ["total_wait", "p95_wait", "max_wait", "utilisation", "fairness", "faults"] {
            assert!(!alone[key].is_null() && result[key] == alone[key], "{key} of {result}");
        }
    }
}

#[test]
fn a_set_takes_settings_a_label_and_a_configuration() {
    let sets = [
        "--with=config=strict.toml label='as it is'",
        "--with=config=strict.toml place=easy place.backfill=shortest",
    ];
    let results = &compare(&sets).exits(0).json()["results"];
    assert_eq!(
        (&results[0]["label"], column(results, "total_wait")),
        (&json!("as it is"), "220 160".into())
    );
    assert_eq!(column(&results[1]["policies"], "policy"), "fifo easy");
}

#[test]
fn a_set_gives_jobs_the_types_of_its_own_queues_and_names_what_it_cannot_take() {
    let row =
        |id, at, queue| format!("{id} {at} -1 100 -1 -1 -1 1 100 -1 1 1 1 1 {queue} 1 -1 -1\n");
    let folder = Folder::new();
    folder.write("log.swf", format!("; MaxProcs: 1\n{}{}", row(1, 0, 2), row(2, 10, 1)));
    folder.write("plain.toml", "queues.2.priority = 0");
    folder.write("lends.toml", "queues.2.types.besteffort = ''");
    let flags =
        ["compare", "log.swf", "--json", "--with=config=plain.toml", "--with=config=lends.toml"];
    for site in [&[][..], &["--config=plain.toml"], &["--config=lends.toml"]] {
        let compared = folder.run(&[&flags, site].concat()).exits(0);
        assert_eq!(column(&compared.json()["results"], "total_wait"), "90 0", "{site:?}");
        assert_eq!(compared.stderr, "");
    }
    folder.write("plain.toml", "quotas = [{ user = '/', max_jobs = 1 }]");
    let warned = folder.run(&flags).exits(0).stderr;
    assert!(warned.contains("from plain.toml, and not its `quotas`;"), "{warned}");
}

#[test]
fn a_sound_set_is_not_blamed_for_the_baselines_failure() {
    let folder = Folder::new();
    folder.write("log.swf", log(4, &JOBS)).write("bad.lua", "function policy.order() error() end");
    let verdict = |sets: [&str; 2]| {
        let compared = folder.run(&["compare", "log.swf", "--json", sets[0], sets[1]]).json();
        compared["results"][1]["variation"]["mean_wait"]["verdict"].clone()
    };
    assert_eq!(verdict(["--with=order=bad.lua", "--with=order=sjf"]), "baseline-failed");
    assert_eq!(verdict(["--with=order=sjf", "--with=order=bad.lua"]), "policy-failed");
}

#[test]
fn policy_flags_apply_to_every_set_or_alone_make_a_challenger() {
    let shared = compare(&["--place=fcfs", "--with=order=fifo", "--with=place=easy"]).json();
    assert_eq!(column(&shared["results"], "total_wait"), "220 160");
    let alone = compare(&["--config=strict.toml", "--place=easy"]).json();
    assert_eq!(column(&alone["results"], "label"), "strict.toml order=fifo place=easy");
    assert_eq!(column(&alone["results"], "total_wait"), "220 160");
}

#[test]
fn a_mistake_in_a_set_names_the_set_and_the_fix() {
    compare(&["--with=ordr=sjf"])
        .complains(2, "`ordr=sjf`: unknown key `ordr`; did you mean `order`?");
    compare(&["--with=sjf"]).complains(2, "write a set as");
    compare(&["--with=place=easy", "--with=place=eazy"]).complains(2, "in `place=eazy`");
    compare(&["--with=place=easy place.backfil=queue"]).complains(2, "backfil");
}

#[test]
fn a_set_that_stalls_fails_the_command_and_spares_the_others() {
    let stalls = format!("--with=order='{}' order.misdeed=trap on-failure=pause", rogue());
    let finished = compare(&[&stalls, "--with=place=easy", "--report=r.html"]).exits(1);
    let results = &finished.json()["results"];
    assert!(results[0]["error"].as_str().unwrap().contains("paused queue"));
    assert_eq!(column(&results[0]["faults"], "cause"), "trap");
    assert_eq!(column(results, "total_wait"), "null 160");
}

#[test]
fn the_report_holds_every_job_and_no_markup_of_anyone_elses() {
    let (folder, markup) = (Folder::new(), "</script><img src=x>");
    let export = format!(
        "JobID|User|Submit|ElapsedRaw|NCPUS\n1|{markup}|1000000050|10|2\n2|u|1000000055|10|1\n"
    );
    let label = format!("--with=label='{markup}'");
    let flags = ["compare", "<img>", "--processors=2", &label, "--report=r.html"];
    let table = folder.write("<img>", export).run(&flags).exits(0).stdout;
    assert!(table.starts_with("2 jobs on 2 processors") && table.contains("FAIRNESS"), "{table}");

    let page = folder.read("r.html");
    assert!(page.contains("&lt;img src=x&gt;") && !page.contains("<img") && !page.contains("://"));
    let packed = page.split_once("text/plain\">").unwrap().1.split_once('<').unwrap().0;
    let packed = BASE64_STANDARD.decode(packed).unwrap();
    let data: Value = serde_json::from_reader(flate2::read::GzDecoder::new(&*packed)).unwrap();
    assert_eq!((&data["users"], &data["gap"]), (&json!([markup, "u"]), &json!([0, 5])));
    let set = &data["sets"][0];
    assert_eq!((&set["wait"], &set["bounds"]), (&json!([0, 5]), &json!([0, 2, 0, 1])));
}
