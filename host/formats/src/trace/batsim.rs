//! Batsim's workloads. Only a profile made of delays has a runtime without a simulated platform.

use std::fmt;
use std::io::BufRead;

use foldhash::HashMap;
use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};

use super::collector::{Collector, Pass, whole};
use super::error::TraceError;
use super::json::{self, Each, Meter};
use crate::skip::Skip;
use crate::workload::{Hardware, Numbering, Row, Size, Workload};

/// Also ends a sequence that contains itself.
const NESTING_MAX: u32 = 32;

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

/// Text, or a number that stands for it.
struct Name(Box<str>);

// An untagged enum would first copy whatever it found into memory, however large.
impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct NameVisitor;

        impl Visitor<'_> for NameVisitor {
            type Value = Name;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("text or a whole number")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Name, E> {
                Ok(Name(text.into()))
            }

            fn visit_i64<E: de::Error>(self, number: i64) -> Result<Name, E> {
                self.visit_str(&number.to_string())
            }

            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Name, E> {
                self.visit_str(&number.to_string())
            }
        }

        deserializer.deserialize_any(NameVisitor)
    }
}

#[derive(Deserialize)]
struct ProfileEntry {
    #[serde(rename = "type")]
    kind: Box<str>,
    delay: Option<f64>,
    #[serde(default)]
    seq: Box<[Box<str>]>,
    #[serde(alias = "nb")]
    repeat: Option<u32>,
}

impl ProfileEntry {
    // Batsim 5 renamed the types.
    fn is_delay(&self) -> bool {
        matches!(&*self.kind, "delay" | "DelayProfile")
    }

    fn is_sequence(&self) -> bool {
        matches!(&*self.kind, "composed" | "SequentialCompositionProfile")
    }
}

/// Works out how long each profile takes, once.
struct Runtimes<'a> {
    profiles: &'a HashMap<Box<str>, ProfileEntry>,
    known: HashMap<&'a str, Result<f64, Skip>>,
}

impl Runtimes<'_> {
    fn of(&mut self, name: &str, depth: u32) -> Result<f64, Skip> {
        // A name may begin with that of its workload, as in `w0!short`.
        let unqualified = || self.profiles.get_key_value(name.split_once('!')?.1);
        let found = self.profiles.get_key_value(name).or_else(unqualified);
        let (name, profile) = found.ok_or(Skip::UndefinedProfile)?;
        if let Some(&known) = self.known.get(&**name) {
            return known;
        }
        let runtime = if profile.is_delay() {
            profile.delay.filter(|&delay| delay >= 0.0).ok_or(Skip::NoDelay)
        } else if !profile.is_sequence() {
            Err(Skip::NotADelay)
        } else if depth == NESTING_MAX {
            Err(Skip::NestedTooDeeply)
        } else {
            let once: Result<f64, _> =
                profile.seq.iter().map(|part| self.of(part, depth + 1)).sum();
            once.map(|once| once * f64::from(profile.repeat.unwrap_or(1)))
        };
        self.known.insert(name, runtime);
        runtime
    }
}

/// What has been read of a file. Its profiles usually follow its jobs, which must wait for them.
#[derive(Default)]
struct Contents {
    jobs: Collector,
    waiting: Vec<JobEntry>,
    profiles: HashMap<Box<str>, ProfileEntry>,
    has_delays: bool,
    resources: Option<u32>,
}

pub(super) fn parse(input: impl BufRead, pass: Pass) -> Result<Workload, TraceError> {
    let mut contents = Contents { jobs: Collector::new(pass), ..Contents::default() };
    let meter = Meter::default();
    json::read(input, &meter, FileVisitor(&mut contents, &meter))?;
    let Contents { mut jobs, waiting, profiles, has_delays, resources } = contents;
    let mut runtimes = Runtimes { profiles: &profiles, known: HashMap::default() };
    for (job, entry) in waiting.into_iter().zip(1..) {
        let row = runtimes.of(&job.profile.0, 0).and_then(|runtime| row(job, runtime, &mut jobs));
        jobs.add(entry, row)?;
    }
    if pass == Pass::Check && !has_delays {
        return Err(TraceError::NoDelays);
    }
    let hardware =
        resources.filter(|&count| count > 0).map_or(Hardware::Unknown, Hardware::Processors);
    Ok(Workload { hardware, numbering: Numbering::Entry, ..jobs.workload })
}

fn row(job: JobEntry, runtime: f64, jobs: &mut Collector) -> Result<Row, Skip> {
    if job.res.fract() != 0.0 {
        return Err(Skip::FractionalSize);
    }
    let user = job.user.as_ref().map_or("", |user| &user.0);
    Ok(Row {
        submitted: whole(job.subtime),
        size: Size::of_processors(job.res as i64),
        limit: job.walltime.map_or(0, whole),
        runtime: whole(runtime),
        wait: -1,
        needs: None,
        attributes: jobs.attributes([&job.profile.0, user, "", "", ""]),
        id: job.id.0,
    })
}

impl Contents {
    fn add_job(&mut self, entry: u64, job: JobEntry) -> Result<(), TraceError> {
        if self.jobs.pass == Pass::Keep {
            self.waiting.push(job);
            return Ok(());
        }
        // A check keeps no profiles, so any runtime must do.
        let row = row(job, 1.0, &mut self.jobs);
        self.jobs.add(entry, row)
    }
}

struct FileVisitor<'a>(&'a mut Contents, &'a Meter);

impl<'de> Visitor<'de> for FileVisitor<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a table with `jobs` and `profiles`")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut table: A) -> Result<(), A::Error> {
        let (Self(contents, meter), mut missing) = (self, vec!["jobs", "profiles"]);
        while let Some(key) = table.next_key::<String>()? {
            meter.begin_entry();
            match key.as_str() {
                "jobs" | "profiles" if !missing.contains(&key.as_str()) => {
                    return Err(de::Error::custom(format_args!("`{key}` is given twice")));
                }
                "jobs" => table
                    .next_value_seed(Each::new(meter, |entry, job| contents.add_job(entry, job)))?,
                "profiles" => table.next_value_seed(ProfilesVisitor(contents, meter))?,
                "nb_res" => contents.resources = table.next_value()?,
                _ => table.next_value().map(|IgnoredAny| ())?,
            }
            missing.retain(|&name| name != key);
        }
        missing.first().map_or(Ok(()), |&key| Err(de::Error::missing_field(key)))
    }
}

struct ProfilesVisitor<'a>(&'a mut Contents, &'a Meter);

impl<'de> Visitor<'de> for ProfilesVisitor<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a table of profiles")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut table: A) -> Result<(), A::Error> {
        let Self(contents, meter) = self;
        while let Some((name, profile)) = table.next_entry::<String, ProfileEntry>()? {
            meter.begin_entry();
            contents.has_delays |= profile.is_delay();
            if contents.jobs.pass == Pass::Keep {
                contents.profiles.insert(name.into(), profile);
            }
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for ProfilesVisitor<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::tests::skips;
    use super::*;

    fn workload(jobs: Value) -> Result<Workload, TraceError> {
        let profiles = json!({
            "old": {"type": "delay", "delay": 0.2},
            "7": {"type": "DelayProfile", "delay": 20.25},
            "both": {"type": "SequentialCompositionProfile", "seq": ["old", "7"], "repeat": 2},
            "fifteen": {"type": "composed", "seq": ["w0!old", "old", "old"], "nb": 5},
            "ring": {"type": "composed", "seq": ["ring", "ring"]},
            "flops": {"type": "ParallelTaskHomogeneousProfile", "cpu": 1e6},
        });
        let file = json!({"nb_res": 4, "jobs": jobs, "profiles": profiles});
        parse(file.to_string().as_bytes(), Pass::Keep)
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
        assert_eq!((workload.unlimited(), workload.hardware), (2, Hardware::Processors(4)));
    }

    #[test]
    fn a_name_may_have_its_workload_in_front_and_a_sum_of_fractions_is_exact() {
        let jobs = json!([{"id": 1, "subtime": 0, "res": 1, "profile": "w0!fifteen"}]);
        assert_eq!(workload(jobs).unwrap().records[0].runtime, 3);
    }

    #[test]
    fn an_endless_entry_is_refused() {
        for (start, filling) in [(r#"{"jobs": [{"id": ""#, b'x'), (r#"{"other": "#, b'[')] {
            let endless = std::io::Read::chain(start.as_bytes(), std::io::repeat(filling));
            let error =
                parse(std::io::BufReader::new(endless), Pass::Keep).unwrap_err().to_string();
            assert!(error.contains("the limit is 4 MiB for one entry"), "{error}");
        }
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
        let error =
            workload(json!([{"id": 1, "res": 1, "profile": "old"}])).unwrap_err().to_string();
        assert!(error.contains("at `jobs[0]`: missing key `subtime`"), "{error}");
    }
}
