//! Batsim's workloads. Only a profile made of delays has a runtime without a simulated platform.

use std::io::BufRead;
use std::sync::Arc;

use foldhash::HashMap;
use serde::Deserialize;
use slotwise_core::Profile;

use super::input;
use crate::workload::{Hardware, Numbering, Row, Size, Workload};

/// Also ends a sequence that contains itself.
const NESTING_MAX: u32 = 32;

#[derive(Deserialize)]
struct File {
    nb_res: Option<u32>,
    jobs: Vec<JobEntry>,
    profiles: HashMap<String, ProfileEntry>,
}

#[derive(Deserialize)]
struct JobEntry {
    id: Name,
    subtime: f64,
    res: f64,
    profile: Name,
    walltime: Option<f64>,
    /// Not one of Batsim's own keys, but it allows others.
    user: Option<Name>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected text or a whole number")]
enum Name {
    Number(i64),
    Text(String),
}

impl Name {
    fn into_text(self) -> String {
        match self {
            Self::Number(number) => number.to_string(),
            Self::Text(text) => text,
        }
    }
}

#[derive(Deserialize)]
struct ProfileEntry {
    #[serde(rename = "type")]
    kind: String,
    delay: Option<f64>,
    #[serde(default)]
    seq: Vec<String>,
    #[serde(alias = "nb")]
    repeat: Option<u32>,
}

/// Works out how long each profile takes, once.
struct Runtimes<'a> {
    profiles: &'a HashMap<String, ProfileEntry>,
    known: HashMap<&'a str, Result<f64, &'static str>>,
}

impl Runtimes<'_> {
    fn of(&mut self, name: &str, depth: u32) -> Result<f64, &'static str> {
        let (name, profile) =
            self.profiles.get_key_value(name).ok_or("its profile is not defined")?;
        if let Some(&known) = self.known.get(name.as_str()) {
            return known;
        }
        // Batsim 5 renamed the types.
        let runtime = match profile.kind.as_str() {
            _ if depth == NESTING_MAX => Err("its profile is nested too deeply"),
            "delay" | "DelayProfile" => profile.delay.ok_or("its profile has no `delay`"),
            "composed" | "SequentialCompositionProfile" => {
                let once: Result<f64, _> =
                    profile.seq.iter().map(|part| self.of(part, depth + 1)).sum();
                once.map(|once| once * f64::from(profile.repeat.unwrap_or(1)))
            }
            _ => Err("its profile is not a delay, so it has no runtime"),
        };
        self.known.insert(name, runtime);
        runtime
    }
}

pub(super) fn parse(input: impl BufRead) -> Result<Workload, String> {
    let File { nb_res, jobs, profiles } = input::json(input)?;
    let hardware =
        nb_res.filter(|&count| count > 0).map_or(Hardware::Unknown, Hardware::Processors);
    let mut workload = Workload { hardware, numbering: Numbering::Entry, ..Workload::default() };
    let mut runtimes = Runtimes { profiles: &profiles, known: HashMap::default() };
    for (job, entry) in jobs.into_iter().zip(1..) {
        workload.add(entry, row(job, &mut runtimes))?;
    }
    Ok(workload)
}

/// Times are rounded up, so that no job shrinks to nothing or arrives early.
fn row(job: JobEntry, runtimes: &mut Runtimes<'_>) -> Result<Row, &'static str> {
    if job.res.fract() != 0.0 {
        return Err("`res` is not a whole number");
    }
    let (name, user) = (job.profile.into_text(), job.user.map(Name::into_text).unwrap_or_default());
    Ok(Row {
        id: job.id.into_text().into(),
        submitted: job.subtime.ceil() as i64,
        size: Size::of_processors(job.res as i64),
        limit: job.walltime.map_or(0, |walltime| walltime.ceil() as i64),
        runtime: runtimes.of(&name, 0)?.ceil() as i64,
        profile: Arc::new(Profile { name, user, ..Profile::default() }),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::tests::skips;
    use super::*;

    fn workload(jobs: Value) -> Result<Workload, String> {
        let profiles = json!({
            "old": {"type": "delay", "delay": 0.2},
            "7": {"type": "DelayProfile", "delay": 20.25},
            "both": {"type": "SequentialCompositionProfile", "seq": ["old", "7"], "repeat": 2},
            "ring": {"type": "composed", "seq": ["ring", "ring"]},
            "flops": {"type": "ParallelTaskHomogeneousProfile", "cpu": 1e6},
        });
        parse(json!({"nb_res": 4, "jobs": jobs, "profiles": profiles}).to_string().as_bytes())
    }

    #[test]
    fn runtimes_come_from_delays_rounded_up_and_cut_at_the_walltime() {
        let workload = workload(json!([
            {"id": 1, "subtime": 0.5, "res": 2, "profile": "old"},
            {"id": "w!2", "subtime": 3, "res": 1, "profile": 7, "walltime": 10},
            {"id": 3, "subtime": 3, "res": 1, "profile": "both", "walltime": -1},
        ]))
        .unwrap();
        let jobs = workload.records.iter().map(|r| (&*r.id, r.submitted, r.runtime, r.walltime));
        assert_eq!(Vec::from_iter(jobs), [("1", 1, 1, 1), ("w!2", 3, 10, 10), ("3", 3, 41, 41)]);
        assert_eq!((workload.hardware, workload.unlimited), (Hardware::Processors(4), 2));
    }

    #[test]
    fn a_job_whose_profile_has_no_runtime_is_skipped() {
        let job = |profile| json!({"id": 1, "subtime": 0, "res": 1, "profile": profile});
        let expected = [
            ("its profile is nested too deeply", 1),
            ("its profile is not a delay, so it has no runtime", 1),
            ("its profile is not defined", 1),
        ];
        assert_eq!(skips(&workload(json!(["ring", "flops", "x"].map(job))).unwrap()), expected);
    }

    #[test]
    fn a_missing_key_is_named_with_its_place() {
        let error = workload(json!([{"id": 1, "res": 1, "profile": "old"}])).unwrap_err();
        assert!(error.contains("at `jobs[0]`: missing key `subtime`"), "{error}");
    }
}
