//! OpenCue's job spec, through `submit` and `simulate`.

use serde_json::json;

use crate::daemon::{Daemon, TWO_CORES};
use crate::support::{Finished, Folder, column, list, workspace};

fn layer(name: &str, more: &str) -> String {
    format!("<layer name='{name}'><cmd>true</cmd><range>1-3</range><chunk>1</chunk>{more}</layer>")
}

fn job(name: &str, more: &str, layers: &[String]) -> String {
    format!("<job name='{name}'>{more}<layers>{}</layers></job>", layers.concat())
}

/// `waiting` and `target` are each `job`, `job/layer`, `job/layer/frame` or `job//frame`.
fn depend(kind: &str, waiting: &str, target: &str) -> String {
    let side = |prefix, path: &str| {
        let parts = ["job", "layer", "frame"].into_iter().zip(path.split('/'));
        parts
            .filter(|(_, name)| !name.is_empty())
            .map(|(tag, name)| format!("<{prefix}{tag}>{name}</{prefix}{tag}>"))
            .collect::<String>()
    };
    format!(
        "<depends><depend type={kind}>{}{}</depend></depends>",
        side("dep", waiting),
        side("on", target)
    )
}

fn spec(body: &str) -> String {
    format!("<spec><show>Film</show><shot>s1</shot><user>ann</user>\n{body}</spec>")
}

fn simulate(xml: impl AsRef<[u8]>) -> (Finished, String) {
    let folder = Folder::new();
    folder.write("spec.xml", xml).write("secret.txt", "1-3");
    let finished =
        folder.run(&["simulate", "spec.xml", "--processors=8", "--runtime=10", "--csv=runs.csv"]);
    let csv = folder.read("runs.csv");
    let starts = csv.lines().skip(1).map(|row| row.split(',').nth(8).unwrap());
    (finished, starts.collect::<Vec<_>>().join(" "))
}

#[test]
fn the_example_runs_and_its_history_replays_in_order() {
    let daemon = Daemon::with(TWO_CORES);
    assert_eq!(daemon.submit(&[&workspace("examples/farm/shot.xml")], &[]), "1\n11");
    daemon.ok(&["wait", "1", "11"]);
    let film: Vec<_> =
        (1..=8).map(|frame| format!("{}o\n", ".".repeat(frame * frame - 1))).collect();
    assert_eq!(daemon.read("film.txt"), film.concat());

    daemon.ok(&["simulate", "state", "--cluster=node=1/core=16", "--csv=runs.csv"]);
    let csv = daemon.read("runs.csv");
    let times = |row: usize, at| {
        csv.lines().nth(row).unwrap().split(',').nth(at).unwrap().parse::<i64>().unwrap()
    };
    assert!(times(9, 8) >= times(4, 10) && times(11, 8) >= times(10, 10), "{csv}");
}

/// The three frames of `sim` run one after another, and the first three starts are theirs.
#[test]
fn every_type_of_dependency_holds_back_what_it_names() {
    let jobs = job("late", "", &[layer("Use-It", "")]) + &job("early", "", &[layer("sim", "")]);
    let chain = depend("'previous_frame'", "early/sim", "film-s1-ann_early/sim");
    let (all, one) = ("late/use_it", "late/use_it/0002-use_it");
    for (kind, waiting, target, starts) in [
        ("'JOB_ON_JOB'", "late", "early", "30 30 30"),
        ("'JOB_ON_LAYER'", "late", "early/sim", "30 30 30"),
        ("'JOB_ON_FRAME'", "late", "early/sim/0002-sim", "20 20 20"),
        ("'LAYER_ON_JOB'", all, "early", "30 30 30"),
        ("'LAYER_ON_LAYER' anyframe='False'", all, "early/sim", "30 30 30"),
        ("'LAYER_ON_LAYER' anyframe='True'", all, "early/sim", "10 10 10"),
        ("'LAYER_ON_FRAME'", all, "early/sim/0002-sim", "20 20 20"),
        ("'LAYER_ON_SIM_FRAME'", all, "early/sim/0001-sim", "10 10 10"),
        ("'LAYER_ON_SIM_FRAME'", all, "early//0002-Sim", "20 20 20"),
        ("'FRAME_ON_FRAME'", "late//0003-Use-It", "early//0001-sim", "0 0 10"),
        ("'FRAME_ON_JOB'", one, "early", "0 30 0"),
        ("'FRAME_ON_LAYER'", one, "early/sim", "0 30 0"),
        ("'FRAME_ON_FRAME'", one, "early/sim/0001-sim", "0 10 0"),
        ("'FRAME_BY_FRAME'", all, "early/sim", "10 20 30"),
        ("'PREVIOUS_FRAME'", all, "early/sim", "0 10 20"),
    ] {
        let (finished, actual) =
            simulate(spec(&(jobs.clone() + &chain + &depend(kind, waiting, target))));
        assert_eq!(actual, format!("0 10 20 {starts}"), "{kind}: {finished:?}");
    }
}

#[test]
fn a_spec_gives_its_terms_and_may_wait_for_a_live_job() {
    let daemon = Daemon::with("[[cluster]]\nshape = \"node=1/(core=4+gpu=1+memory=8)\"");
    let needs = "<cores>1.5</cores><gpus>1</gpus><memory>2500m</memory><timeout>3</timeout><tags>a|b</tags>";
    daemon.write(
        "one.xml",
        spec(&job("one", "<paused>True</paused><priority>7</priority>", &[layer("big", needs)])),
    );
    daemon.try_submit(&["--opencue=one.xml"], &[]).complains(0, "have no effect: tags");
    let task = list(&daemon.json(&["jobs", "1.big.2"]))[0].clone();
    let shown = ["name", "project", "state", "priority", "request", "walltime"]
        .map(|key| task[key].clone());
    assert_eq!(
        json!(shown),
        json!(["film-s1-ann_one", "Film", "held", 7, "node=1/(core=2+gpu=1+memory=3)", 180])
    );

    let next =
        |on| spec(&(job("two", "", &[layer("use", "")]) + &depend("'JOB_ON_JOB'", "two", on)));
    daemon.write("two.xml", next("one")).write("lost.xml", next("none"));
    daemon
        .try_submit(&["--opencue=lost.xml"], &[])
        .complains(2, "neither in the file nor a live job");
    assert_eq!(daemon.submit(&["--opencue=two.xml"], &[]), "4");
    daemon.ok(&["waive", "1"]);
    daemon.ok(&["wait", "4"]);
    assert_eq!(column(&daemon.json(&["jobs", "4"]), "task"), "1 2 3");
}

#[test]
fn only_a_timeout_ends_a_frame() {
    let layers = [layer("day", "<timeout>1440</timeout>"), layer("open", "<timeout>0</timeout>")];
    let xml = spec(&job("one", "", &layers));
    let folder = Folder::new();
    folder.write("spec.xml", &xml);
    folder
        .run(&["simulate", "spec.xml", "--processors=1", "--runtime=30h", "--csv=a.csv"])
        .exits(0);
    let csv = folder.read("a.csv");
    let hours = |row: &str| row.split(',').nth(9).unwrap().parse::<u32>().unwrap() / 3600;
    let mut hours: Vec<u32> = csv.lines().skip(1).map(hours).collect();
    hours.sort_unstable();
    assert_eq!(hours, [24, 24, 24, 30, 30, 30]);

    let daemon = Daemon::with(TWO_CORES);
    daemon.write("spec.xml", &xml);
    daemon.submit(&["--opencue=spec.xml", "--hold", "-t", "2h"], &[]);
    assert_eq!(column(&daemon.json(&["jobs"]), "walltime"), "86400 86400 86400 7200 7200 7200");
    daemon.try_submit(&["-l", "core=2"], &["spec.xml"]).complains(2, "drop -l");
}

#[test]
fn a_frame_gets_the_variables_of_opencue() {
    let daemon = Daemon::with("[[cluster]]\nshape = \"node=1/(core=6+memory=8)\"");
    let names = "JOB SHOW SHOT USER LAYER FRAME IFRAME RANGE CHUNK THREADS THREADABLE MEMORY GPUS";
    let command = format!(
        "echo $CUE3 $CUE_{} $CUE_FRAME_ID $PATH #FRAME# #FRAMESPEC#",
        names.replace(' ', " $CUE_")
    );
    let env = "<env><key name='PATH'>/tools</key><key name='CUE_SHOW'>other</key></env>";
    let layer = |name, needs| {
        format!(
            "<layer name='{name}'><cmd>{command}</cmd><range>1-7x2</range><chunk>2</chunk>{needs}{env}</layer>"
        )
    };
    let layers = [layer("Pass.1", "<cores>-2.0</cores>"), layer("small", "<memory>1g</memory>")];
    daemon.write("spec.xml", spec(&job("one", "", &layers)));
    daemon.submit(&["--opencue=spec.xml", "--env=PATH=/bin"], &[]);
    daemon.ok(&["wait", "1"]);
    let common = "1 film-s1-ann_one Film s1 ann";
    assert_eq!(
        daemon.ok(&["logs", "1.pass.1_.5"]),
        format!(
            "{common} pass.1 0005-pass.1 5 1-7x2 2 4 1 8388608 0 1.pass.1_.5 /bin:/tools 0005-pass.1 5,7"
        )
    );
    assert_eq!(
        daemon.ok(&["logs", "1.small.1"]),
        format!(
            "{common} small 0001-small 1 1-7x2 2 1 0 1048576 0 1.small.1 /bin:/tools 0001-small 1,3"
        )
    );
}

#[test]
fn a_mistake_in_a_later_job_submits_none() {
    let daemon = Daemon::with(TWO_CORES);
    let jobs = job("one", "", &[layer("all", "")]) + &job("two", "", &[layer("all", "")]);
    daemon.write("spec.xml", spec(&(jobs + &depend("'JOB_ON_FRAME'", "two", "one//0009-all"))));
    daemon.try_submit(&["--opencue=spec.xml"], &[]).complains(2, "no task has the number 9");
    assert_eq!(daemon.states(), "");
}

#[test]
fn a_small_spec_that_would_expand_past_the_limits_is_refused() {
    let ranged = |name: &str, range| layer(name, "").replace("1-3", range);
    let sparse = ["aaa", "bbb", "ccc"].map(|name| ranged(name, "1-999999y1,1"));
    let pair = job("one", "", &[ranged("aaa", "1-50000"), ranged("bbb", "1-50000")]);
    let links = depend("'FRAME_BY_FRAME'", "one/bbb", "one/aaa").repeat(100);
    let long = layer("all", "").replace("true", &"#JOB#".repeat(200_000));
    for (body, limit) in [
        (job("one", "", &sparse), "2000000 frames in a file"),
        (pair + &links, "4000000 links in a file"),
        (job(&"n".repeat(200), "", &[long]), "32 MiB of commands"),
    ] {
        simulate(spec(&body)).0.complains(2, limit);
    }
}

#[test]
fn a_file_as_people_save_it_reads_the_same() {
    let clean = spec(&job("one", "", &[layer("all", "")]));
    let saved = format!(
        "\u{feff}<?xml version='1.0'?>\r\n<!DOCTYPE spec SYSTEM 'missing.dtd'>\r\n{}",
        clean.replace("><", ">\r\n\r\n <")
    );
    assert_eq!(simulate(saved).1, "0 0 0");
    let wide: Vec<u8> =
        "\u{feff}".encode_utf16().chain(clean.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    simulate(wide).0.complains(2, "save the file as UTF-8");
}

#[test]
fn a_bad_spec_is_refused_with_its_place_and_no_entity_is_resolved() {
    let one = job("one", "", &[layer("all", "")]);
    let both = one.clone() + &job("two", "", &[layer("all", "")]);
    let outside = "<!DOCTYPE spec [<!ENTITY range SYSTEM 'secret.txt'>]>";
    for (xml, words) in [
        (
            format!("{outside}{}", spec(&one.replace("1-3", "&range;"))),
            "line 2: the entity `&range;` is not resolved",
        ),
        (spec(&one.replace("1-3", "1-8x-2")), "line 2: <layer> `1-8x-2` is not a range of frames"),
        (spec(&one.replace("<chunk>1</chunk>", "")), "<layer> needs a <chunk>"),
        (spec(&job("one", "", &[layer("all", "<cores>many</cores>")])), "<cores> is `many`"),
        (spec(&job("one", "", &[layer("all", "<chunk>2</chunk>")])), "<chunk> is given twice"),
        (spec(&one.replace("true", "cat <in></in>")), "<cmd> holds another element"),
        (spec(&"<job>".repeat(100)), "nested 16 deep"),
        (spec(&one).replace("</spec>", ""), "<spec> is never closed"),
        (
            spec(&(one.clone() + &depend("'LAYER_ON_LAYR'", "one", "one"))),
            "did you mean `layer_on_layer`?",
        ),
        (
            spec(
                &(both
                    + &depend("'JOB_ON_JOB'", "one", "two")
                    + &depend("'JOB_ON_JOB'", "two", "one")),
            ),
            "depend on each other",
        ),
    ] {
        simulate(xml).0.complains(2, words);
    }
}
