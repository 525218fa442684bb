//! Which of Slurm's forms of JSON is asked for.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use slotwise_formats::text::excerpt;

use super::JobRecord;
use super::node::NodeRecord;
use super::pairs::Pairs;
use crate::external::slurm::commands::{self, run};
use crate::external::slurm::error::Error;

/// The data parsers that are read, best first. Slurm keeps each for four releases.
const PARSERS: [&str; 5] = ["v0.0.44", "v0.0.43", "v0.0.42", "v0.0.41", "v0.0.40"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Dialect {
    /// It has one form, and no JSON from `scontrol`.
    Of2205,
    Pinned(&'static str),
}

/// With the controller down, a command may succeed and list nothing but these.
#[derive(Deserialize)]
struct Complaints {
    errors: Vec<serde_json::Value>,
}

#[derive(Deserialize)]
pub(super) struct Jobs {
    pub(super) jobs: Vec<JobRecord>,
}

#[derive(Deserialize)]
pub(super) struct Nodes<N> {
    pub(super) nodes: Vec<N>,
}

impl Dialect {
    pub(super) fn detect() -> Result<Self, Error> {
        let version = run("squeue", &["--version"])?;
        let version = version.split_whitespace().last().unwrap_or_default();
        if version.starts_with("22.05.") {
            return Ok(Self::Of2205);
        }
        Self::choose(version, &commands::all_that_it_says("squeue", &["--json=list"])?)
    }

    fn choose(version: &str, offered: &str) -> Result<Self, Error> {
        let is_offered = |parser: &&str| offered.lines().any(|line| line.ends_with(parser));
        let parser = PARSERS.into_iter().find(is_offered);
        parser.map(Self::Pinned).ok_or_else(|| Error::UnknownVersion(excerpt(version, 40)))
    }

    /// The jobs with these ids, or with none given all, of which there are about `total`.
    /// Versions before 24.05 may give all anyway.
    pub(super) fn jobs(self, ids: &[u32], total: usize) -> Result<Vec<JobRecord>, Error> {
        let mut arguments = vec!["--json".to_owned()];
        if let Self::Pinned(parser) = self {
            arguments = vec![format!("--json={parser}"), "--states=all".into(), "--all".into()];
            let ids = Vec::from_iter(ids.iter().map(u32::to_string));
            arguments.extend((!ids.is_empty()).then(|| format!("--jobs={}", ids.join(","))));
        }
        Ok(read::<Jobs>("squeue", &commands::run_over(total, "squeue", &arguments)?)?.jobs)
    }

    pub(super) fn nodes(self) -> Result<Vec<NodeRecord>, Error> {
        let Self::Pinned(parser) = self else { return nodes_of_22_05() };
        let json = run("scontrol", &["--all", &format!("--json={parser}"), "show", "nodes"])?;
        Ok(read::<Nodes<NodeRecord>>("scontrol", &json)?.nodes)
    }
}

fn nodes_of_22_05() -> Result<Vec<NodeRecord>, Error> {
    let lines = Pairs::of_each("node")?;
    let named = lines.iter().filter_map(|line| Some((line.text("NodeName").ok()?, line)));
    let named: std::collections::HashMap<_, _> = named.collect();
    let Nodes { nodes } = read::<Nodes<serde_json::Value>>("sinfo", &run("sinfo", &["--json"])?)?;
    let complete = |json: serde_json::Value| {
        let line = named.get(json["name"].as_str()?)?;
        Some(NodeRecord::of_22_05(json, line))
    };
    nodes.into_iter().filter_map(complete).collect()
}

pub(super) fn read<T: DeserializeOwned>(program: &'static str, json: &str) -> Result<T, Error> {
    let unknown = |cause| Error::UnknownJson { program, cause };
    let Complaints { errors } = serde_json::from_str(json).map_err(unknown)?;
    if let Some(error) = errors.first() {
        let said = ["error", "description"].iter().find_map(|key| error[key].as_str());
        let complaint = excerpt(said.unwrap_or("it gave no cause"), 300);
        return Err(Error::Failed { program, complaint });
    }
    serde_json::from_str(json).map_err(unknown)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_parser_that_is_known_is_pinned() {
        let offering = |numbers: &[u8]| {
            let lines = numbers.iter().map(|it| format!("data_parser/v0.0.{it}\n"));
            Dialect::choose("29.05.1", &String::from_iter(lines)).map_err(|it| it.to_string())
        };
        assert_eq!(offering(&[39, 40]), Ok(Dialect::Pinned("v0.0.40")));
        assert_eq!(offering(&[45, 42, 44, 43]), Ok(Dialect::Pinned("v0.0.44")));
        assert!(offering(&[48, 49]).unwrap_err().contains("version 29.05.1"));
    }

    #[test]
    fn a_key_that_is_missing_is_named() {
        let error = read::<Jobs>("squeue", r#"{"errors": [], "jobs": [{"job_id": 3}]}"#).err();
        assert!(error.unwrap().to_string().contains("missing field `job_state`"));
    }
}
