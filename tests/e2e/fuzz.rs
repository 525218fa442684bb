//! Every reader, on damaged copies of good input. Each may refuse, and none may panic or ramble.
//! A debug build also panics on any overflow.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use serde_json::{Value, json};
use slotwise_core::{Scheduler, Scope};
use slotwise_formats::config::Config;
use slotwise_formats::job_file::JobFile;
use slotwise_formats::scenario::Scenario;
use slotwise_formats::{cluster, flux, opencue, quota, syntax, tasks, trace};
use slotwise_harness::Suite;
use slotwise_sandbox::{PolicyLoader, Sandbox};

use crate::dice::{Dice, seeds};
use crate::support::{Folder, workspace};

const MESSAGE_BYTES_MAX: usize = 2000;
const NUMBERS: [i128; 14] = [
    0,
    1,
    -1,
    2,
    7,
    3599,
    65_536,
    (1 << 31) - 1,
    (1 << 32) - 1,
    3_153_600_000,
    1 << 40,
    -(1 << 40),
    i64::MAX as i128,
    u64::MAX as i128,
];
const SCRAPS: [&str; 28] = [
    "", " ", "\t", "\r\n", "\0", "é", "\u{feff}", "-", "+", "/", "=", ",", ":", "|", ".", "*", "x",
    "(", ")", "{", "}", "[", "]", "<", ">", "\"", "1e999", "ALL",
];

impl Dice {
    fn damage(&mut self, text: &str) -> String {
        let mut text = Vec::from_iter(text.chars());
        for _ in 0..=self.below(3) {
            let at = self.below(text.len());
            let (end, from) = ((at + self.below(9)).min(text.len()), self.below(text.len()));
            let digits = (at..text.len()).find(|&it| text[it].is_ascii_digit()).map(|first| {
                first..first + text[first..].iter().take_while(|it| it.is_ascii_digit()).count()
            });
            let (old, new): (_, String) = match (self.below(6), digits) {
                (0..3, Some(digits)) => (digits, self.pick(&NUMBERS).to_string()),
                (3, _) => (at..end, text[from..].iter().take(self.below(30)).collect()),
                (4, _) => (at..end, self.pick(&SCRAPS).repeat(*self.pick(&[1, 1, 2, 5000]))),
                _ => (at..at, self.pick(&SCRAPS).to_string()),
            };
            text.splice(old, new.chars());
        }
        text.into_iter().collect()
    }

    /// Keeps the syntax whole, to get further than a damaged text does.
    fn damage_value(&mut self, value: &mut Value) {
        match value {
            Value::Array(list) if list.len() > 1 && self.below(8) == 0 => {
                drop(list.remove(self.below(list.len())))
            }
            Value::Array(list) if !list.is_empty() => {
                let index = self.below(list.len());
                self.damage_value(&mut list[index]);
            }
            Value::Object(table) if !table.is_empty() => {
                let index = self.below(table.len());
                self.damage_value(table.values_mut().nth(index).unwrap());
            }
            Value::String(text) => *text = self.damage(text),
            Value::Bool(flag) => *flag = !*flag,
            _ => *value = json!(self.pick(&NUMBERS)),
        }
    }
}

fn fuzz(
    usual: u64,
    mut make: impl FnMut(&mut Dice) -> String,
    mut read: impl FnMut(&str) -> Result<(), String>,
) {
    let (mut accepted, mut failures) = (0, Vec::new());
    for seed in seeds(usual) {
        let text = make(&mut Dice(seed));
        let mut fail = |how: &str| failures.push(format!("seed {seed} {how}: {text:.3000}"));
        match catch_unwind(AssertUnwindSafe(|| read(&text))) {
            Ok(Ok(())) => accepted += 1,
            Ok(Err(message)) if message.len() > MESSAGE_BYTES_MAX => {
                fail(&format!("rambles ({message:.200})"))
            }
            Ok(Err(_)) => {}
            Err(_) => fail("panics"),
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    assert!(accepted > 0, "nothing got past the first check");
}

fn verdict<T>(result: Result<T, impl ToString>) -> Result<(), String> {
    result.map(drop).map_err(|error| error.to_string())
}

fn fuzz_file(name: &str, samples: &[&str], read: impl Fn(&Path) -> Result<(), String>) {
    let folder = Folder::new();
    let make = |dice: &mut Dice| {
        let sample = dice.pick(samples);
        dice.damage(sample)
    };
    fuzz(500, make, |text| read(&folder.write(name, text).path(name)));
}

macro_rules! example {
    ($path:literal) => {
        include_str!(concat!("../../examples/", $path))
    };
}

#[test]
fn notations() {
    type Reader = fn(&str) -> Result<(), String>;
    let notations: [(&[&str], Reader); 10] = [
        (&["{a='x' AND (b>2 OR NOT c=1)}/switch=1/node=BEST/(core=2+gpu=1)+/node=ALL"], |it| {
            verdict(syntax::parse_request(it))
        }),
        (&["/nodes=2/core=4,walltime=1:30"], |it| verdict(syntax::parse_resources(it))),
        (&["mem >= 4.5 and host like 'a%'", "a = 1"], |it| verdict(syntax::parse_filter(it))),
        (&["switch=2/node=4/(core=8 + memory=8x32) + node=1/core=2", "node=2/core=2"], |it| {
            verdict(syntax::parse_shape(it))
        }),
        (&["2-01:30:00", "1h30m", "1.5"], |it| verdict(syntax::parse_seconds(it))),
        (&["2027-03-01 08:00", "2027-03-01T08:00:00+01:00", "now+1h"], |it| {
            verdict(syntax::parse_date(it, 1 << 31))
        }),
        (&["1-100x5,7,-3--1,10-20y3,1-10:4"], |it| verdict(syntax::parse_frames(it))),
        (&["0-30:5,40"], |it| verdict(syntax::parse_indexes(it))),
        (&["a[01-03,7]b,c9"], |it| verdict(syntax::parse_hostlist(it))),
        (&["12.render.3"], |it| verdict(it.parse::<tasks::JobRef>())),
    ];
    for (samples, read) in notations {
        let make = |dice: &mut Dice| {
            let sample = dice.pick(samples);
            dice.damage(sample)
        };
        fuzz(1000, make, read);
    }
    fuzz(1000, |dice| dice.damage("0-7 16,24-31"), |it| verdict(syntax::parse_units(it)));
}

#[test]
fn logs() {
    let samples = [
        "; MaxProcs: 8\n; UnixStartTime: 5\n1 10 0 500 4 1.5 -1 -1 300 -1 1 7 -1 -1 -1 -1 -1 -1\n",
        "JobID|User|Submit|Start|Elapsed|Timelimit|AllocTRES|State\n\
         7_2|u|2026-03-01T08:00:00|2026-03-01T09:00:00|1-00:10:00|2-00:00:00|cpu=4,gres/gpu=1,node=2|COMPLETED\n",
        r#"{"nb_res": 4, "jobs": [{"id": 1, "subtime": 0.5, "res": 2, "profile": "s", "walltime": 9}],
            "profiles": {"d": {"type": "delay", "delay": 2}, "s": {"type": "composed", "seq": ["d"], "repeat": 2}}}"#,
        r#"[{"id": 2, "name": "", "user": "", "project": "", "queue": "q", "priority": 0, "request": "core=1",
            "walltime": 9, "submitted": 1, "started": 2, "ended": 5, "after": [{"job": 1, "through": 1}]}]"#,
    ];
    fuzz_file("log", &samples, |path| verdict(trace::read(path, None)));
}

#[test]
fn other_systems_files() {
    fuzz_file("spec.xml", &[example!("farm/shot.xml")], |path| {
        verdict(
            opencue::Spec::read(path)
                .map_err(|error| error.to_string())?
                .into_entries(syntax::Length(60)),
        )
    });
    fuzz_file("spec.yaml", &[example!("flux/slots.yaml")], |path| {
        verdict(flux::Jobspec::read(path))
    });
    fuzz_file("graph.json", &[GRAPH], |path| {
        verdict(cluster::build(&[flux::read_graph(path).map_err(|error| error.to_string())?]))
    });
    fuzz_file("quotas.json", &[example!("quotas.json")], |path| {
        let file = Some(quota::QuotaFile::Path(path.into()));
        verdict(quota::QuotaKeys { file, ..Default::default() }.rulebook())
    });
}

const GRAPH: &str = r#"{"graph": {"nodes": [
    {"id": "0", "metadata": {"type": "cluster", "name": "c0", "paths": {"containment": "/c0"}}},
    {"id": "1", "metadata": {"type": "node", "name": "n0", "rank": 0, "paths": {"containment": "/c0/n0"}}},
    {"id": "2", "metadata": {"type": "core", "id": 3, "paths": {"containment": "/c0/n0/core3"}}},
    {"id": "3", "metadata": {"type": "memory", "size": 16, "paths": {"containment": "/c0/n0/memory0"}}}],
    "edges": [{"source": "0", "target": "1"}, {"source": "1", "target": "2"}, {"source": "1", "target": "3"}]}}"#;

#[test]
fn configurations_and_job_files() {
    fuzz_file("c.toml", &[example!("daemon.toml"), example!("oar.toml")], |path| {
        verdict(Config::read(path))
    });
    fuzz_file(
        "j.toml",
        &[example!("pipeline.toml"), example!("gang.toml"), example!("farm/shot.toml")],
        |path| verdict(JobFile::read(path).map_err(|error| error.to_string())?.into_jobs(1 << 31)),
    );
}

/// Odd values must get through a whole cycle too.
#[test]
fn scenarios() {
    let files = Suite::files(&[workspace("tests/scenarios").into()]);
    let samples = Vec::from_iter(
        files.iter().flat_map(|file| Scenario::read_all(file).unwrap_or_default()).map(|mut it| {
            let later = Vec::from_iter(
                std::mem::take(&mut it.steps).into_iter().flat_map(|step| step.submit),
            );
            it.jobs.extend(later);
            json!(Scenario { description: String::new(), expect: Vec::new(), ..it })
        }),
    );
    let make = |dice: &mut Dice| {
        let mut scenario = dice.pick(&samples).clone();
        (0..=dice.below(2)).for_each(|_| dice.damage_value(&mut scenario));
        scenario.to_string()
    };
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache");
    let mut policy_loader =
        PolicyLoader::new(Sandbox::new(Default::default(), Some(&cache)).unwrap());
    let plan = move |text: &str| {
        let scenario: Scenario =
            slotwise_formats::from_json(text).map_err(|error| error.to_string())?;
        let (now, policy_config) = (scenario.now.0, scenario.policy_config(Path::new("")));
        let (state, events) = scenario.into_events().map_err(|error| error.to_string())?;
        let mut policies =
            policy_loader.instantiate(&policy_config).map_err(|error| error.to_string())?.policies;
        let mut scheduler = Scheduler::new(state);
        verdict(events.into_iter().try_for_each(|event| scheduler.apply(event)))?;
        let cycle = scheduler.cycle(now, &mut policies, Scope::Forecast);
        scheduler.commit(&cycle);
        Ok(())
    };
    let thread = std::thread::Builder::new().stack_size(slotwise_sandbox::THREAD_STACK_BYTES);
    std::thread::scope(|scope| {
        thread.spawn_scoped(scope, || fuzz(300, make, plan)).unwrap().join().unwrap()
    });
}
