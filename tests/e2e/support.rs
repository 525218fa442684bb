//! Running the binary in a folder of its own.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(60);

pub fn workspace(path: &str) -> String {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path).to_str().unwrap().into()
}

pub fn rogue() -> String {
    workspace("tests/plugins/dist/rogue.wasm")
}

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        std::fs::write(self.path(name), contents).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_slotwise"));
        command.args(arguments).current_dir(self.0.path()).env_remove("SLOTWISE_LOG");
        command.env("SLOTWISE_STATE", self.path("state"));
        command.env("SLOTWISE_CACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"));
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Finished {
        self.command(arguments).output().unwrap().into()
    }
}

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Finished {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Finished {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn complains(self, code: i32, words: &str) {
        assert!(
            self.code == Some(code) && self.stderr.contains(words),
            "expected exit {code} and `{words}`, got {self:#?}"
        );
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON: {self:#?}"))
    }
}

pub fn try_plan(scenario: &Value, flags: &[&str]) -> Finished {
    Folder::new()
        .write("s.json", scenario.to_string())
        .run(&[&["plan", "s.json", "--json"], flags].concat())
}

#[track_caller]
pub fn plan(scenario: &Value, flags: &[&str]) -> Value {
    try_plan(scenario, flags).exits(0).json()
}

/// A plan in one line, by job: `1@0:0-3, 2@10:4, 3 blocked`.
pub fn outline(plan: &Value) -> String {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let placed = list(&plan["placements"]).iter().map(|entry| {
        (entry["job"].as_u64(), format!("@{}:{}", entry["start"], text(&entry["units"])))
    });
    let unplanned = list(&plan["unplanned"])
        .iter()
        .map(|entry| (entry["job"].as_u64(), format!(" {}", text(&entry["code"]))));
    let mut jobs: Vec<_> = placed.chain(unplanned).collect();
    jobs.sort();
    jobs.iter().map(|(job, rest)| format!("{}{rest}", job.unwrap())).collect::<Vec<_>>().join(", ")
}

#[track_caller]
pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("not a list: {value}"))
}

/// One key of every entry of a list, with spaces between.
pub fn column(entries: &Value, key: &str) -> String {
    let cell =
        |entry: &Value| entry[key].as_str().map_or_else(|| entry[key].to_string(), String::from);
    list(entries).iter().map(cell).collect::<Vec<_>>().join(" ")
}

/// Waits for something that must happen. The limit only keeps a broken test from hanging.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// As [`eventually`], but it says what it saw last.
#[track_caller]
pub fn settles(what: &str, expected: &str, mut look: impl FnMut() -> String) {
    let began = Instant::now();
    while let Some(seen) = Some(look()).filter(|seen| seen != expected) {
        assert!(began.elapsed() < PATIENCE, "{what}: expected `{expected}`, but it stays `{seen}`");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn is_alive(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{}/stat", pid.trim()))
        .is_ok_and(|stat| !stat.contains(") Z "))
}

/// Runs the scenarios in a folder of `tests/scenarios`.
#[track_caller]
pub fn scenarios_pass(folder: &str) {
    Folder::new().run(&["test", &workspace(&format!("tests/scenarios/{folder}"))]).exits(0);
}

/// A job of a daemon's history that ran for its whole walltime, with `more` keys.
pub fn past_job(id: u64, request: &str, submitted: i64, runtime: i64, more: Value) -> Value {
    let mut job = serde_json::json!({
        "id": id, "name": "", "user": "", "project": "", "queue": "default", "priority": 0,
        "request": request, "walltime": runtime,
        "submitted": submitted, "started": submitted, "ended": submitted + runtime,
    });
    job.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    job
}

/// The figures of a replay, and each job as `start+runtime`.
#[track_caller]
pub fn replay(jobs: &[Value], config: &str) -> (Value, String) {
    let folder = Folder::new();
    folder.write("jobs.json", Value::from(jobs).to_string()).write("site.toml", config);
    let flags = ["simulate", "jobs.json", "--config=site.toml", "--csv=runs.csv", "--json"];
    let (figures, csv) = (folder.run(&flags).exits(0).json(), folder.read("runs.csv"));
    let run = |row: &str| row.split(',').skip(8).take(2).collect::<Vec<_>>().join("+");
    (figures, csv.lines().skip(1).map(run).collect::<Vec<_>>().join(" "))
}
