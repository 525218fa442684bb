//! `slotwise tune`, and what replays say of the log's own waits and of luck.

use serde_json::{Value, json};

use crate::support::{Finished, Folder, column, list};

/// With `tilt` above 0 it puts short jobs first, and above 8 it fails.
const TILTED: &str = "local settings = policy.settings { tilt = -0.5, name = 'x' }
function policy.order(jobs)
  assert(settings.tilt <= 8, 'too steep')
  return table.map(jobs, function(job) return -settings.tilt * job.walltime end)
end";

/// Bursts on one processor, each of a job of `first` seconds and then one of `second`. Each job waited 7 s.
fn bursts(from: u32, count: u32, [first, second]: [u32; 2]) -> String {
    let row = |at: u32, runtime| {
        format!("{at} {at} 7 {runtime} 1 -1 -1 1 {runtime} -1 1 1 1 1 1 1 -1 -1\n")
    };
    (from..from + count)
        .map(|burst| row(burst * 1000, first) + &row(burst * 1000, second))
        .collect()
}

fn site(later: [u32; 2]) -> Folder {
    let folder = Folder::new();
    let log = format!("; MaxProcs: 1\n{}{}", bursts(0, 10, [100, 10]), bursts(10, 10, later));
    folder.write("log.swf", log).write("tilted.lua", TILTED);
    folder
}

fn tune(folder: &Folder, flags: &str) -> Finished {
    let flags = format!("tune log.swf --order=tilted.lua --trials=8 {flags}");
    folder.run(&Vec::from_iter(flags.split_whitespace()))
}

#[test]
fn it_chooses_on_the_earlier_part_alone_and_reports_on_the_later() {
    let tuned = |later, seed| {
        tune(&site(later), &format!("--vary=tilt=-1..1 --json --seed={seed}")).exits(0).json()
    };
    let (found, on_another_future) = (tuned([200, 20], 1), tuned([30, 500], 1));
    assert!(found["best"]["tilt"].as_f64() > Some(0.0), "{found}");
    let waits = |tuning: &Value| json!([tuning["train"]["mean_wait"], tuning["test"]["mean_wait"]]);
    let expected = [json!([5.0, 10.0]), json!([50.0, 100.0]), json!([7.0, 7.0])];
    assert_eq!([&found, &found["baseline"], &found["recorded"]].map(waits), expected);
    assert_eq!(found["trials"], on_another_future["trials"]);
    assert_ne!(found["trials"], tuned([200, 20], 2)["trials"]);
}

#[test]
fn what_it_prints_is_a_configuration_with_the_best_settings() {
    let folder = site([200, 20]);
    let printed =
        tune(&folder, "--vary=order.tilt=-1..1 --vary=depth=1..5 --wait-limit=1d").exits(0).stdout;
    assert!(
        printed.contains("tuning lowers the mean bounded slowdown")
            && printed.contains("wait_limit"),
        "{printed}"
    );
    let replay = folder.write("tuned.toml", printed).run(&[
        "simulate",
        "log.swf",
        "--config=tuned.toml",
        "--json",
    ]);
    assert_eq!(replay.exits(0).json()["mean_wait"], 7.5);
}

#[test]
fn its_lines_replace_a_queues_own_policy_and_work_from_another_folder() {
    let folder = site([200, 20]);
    folder.write("site.toml", "queues.1.policy.order = 'sjf'\nqueues.2.priority = 1");
    let printed = tune(&folder, "--vary=tilt=-1..1 --config=site.toml").exits(0).stdout;
    assert!(
        printed.contains("[queues.1.policy]\norder = ") && !printed.contains("queues.2"),
        "{printed}"
    );
    std::fs::create_dir(folder.path("etc")).unwrap();
    let flags = ["simulate", "log.swf", "--config=etc/tuned.toml", "--json"];
    assert_eq!(
        folder.write("etc/tuned.toml", printed).run(&flags).exits(0).json()["mean_wait"],
        7.5
    );

    folder.write("bare.toml", "policy.order = 'sjf'");
    let compared =
        folder.run(&["compare", "log.swf", "--config=site.toml", "--with=config=bare.toml"]);
    assert!(compared.exits(0).stderr.contains("bare.toml lists no queues"));
}

#[test]
fn a_trial_that_fails_or_waits_too_long_is_never_chosen() {
    let folder = site([200, 20]);
    let partly = tune(&folder, "--vary=tilt=0.5..16 --max-wait=15 --json").exits(0);
    assert!(partly.json()["best"]["tilt"].as_f64() <= Some(8.0));
    assert!(
        partly.stderr.contains("too steep") && partly.stderr.contains("a job waits 20s"),
        "{partly:?}"
    );
    tune(&folder, "--vary=tilt=9..16").complains(1, "every trial failed");
    tune(&folder, "--vary=tilt=-1..1 --max-wait=9").complains(1, "at best for 10s");
}

#[test]
fn a_range_that_cannot_be_searched_is_refused_at_once() {
    for (flags, complaint) in [
        ("--vary=tlit=0..1", "did you mean `tilt`?"),
        ("--vary=place.tilt=0..1", "no chosen policy has that setting"),
        ("--vary=name=0..1", "is no number"),
        ("--vary=tilt=2..1", "swap them"),
        ("--vary=tilt=0..nan", "LOW and HIGH are numbers"),
        ("--vary=tilt=1", "KEY=LOW..HIGH"),
        ("--vary=tilt=0..1 --vary=order.tilt=1..2", "varied twice"),
        ("--vary=depth=-3..3", "--vary depth: at -3"),
    ] {
        tune(&site([1, 1]), flags).complains(2, complaint);
    }
}

#[test]
fn the_recorded_figures_come_first_with_how_far_the_replay_is() {
    let folder = site([100, 10]);
    for command in [&["simulate", "log.swf"][..], &["compare", "log.swf", "--with=order=fifo"]] {
        let text = folder.run(command).exits(0).stdout;
        assert!(
            text.contains("is 50s in") && text.contains("614% above the recorded 7s"),
            "{text}"
        );
        let json = folder.run(&[command, &["--json"]].concat()).exits(0);
        assert!(json.stdout.starts_with(r#"{"recorded":{"jobs":40,"total_wait":280,"#), "{json:?}");
    }
    let without = folder.read("log.swf").replace(" 7 ", " -1 ");
    let replay = folder.write("log.swf", without).run(&["simulate", "log.swf", "--json"]);
    assert_eq!(replay.exits(0).json()["recorded"], Value::Null);
}

#[test]
fn a_gain_in_half_of_the_stretches_may_be_luck_and_a_fallbacks_is_none() {
    let verdicts = |later| {
        let sets =
            ["--with=order=fifo", "--with=order=sjf", "--with=order=tilted.lua order.tilt=9"];
        let compared = site(later).run(&[&["compare", "log.swf", "--json"], &sets[..]].concat());
        let results = compared.exits(0).json()["results"].take();
        column(
            &list(&results)[1..].iter().map(|it| it["variation"]["mean_wait"].clone()).collect(),
            "verdict",
        )
    };
    assert_eq!(verdicts([200, 20]), "gain policy-failed");
    assert_eq!(verdicts([20, 200]), "may-be-luck policy-failed");
}
