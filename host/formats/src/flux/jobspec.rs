//! Jobspecs: version 1 (Flux's RFC 25) and the general form (RFC 14).

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use slotwise_core::{Request, SECONDS_MAX, Seconds};

use super::constraint;
use super::error::{JobspecError, Version1Error};
use super::resource::{self, Resource};
use super::task::{self, NoCommand, Task};
use crate::syntax::parse_request;
use crate::text::excerpt;
use crate::{Error, document};

/// The `version` of the general form in Fluxion's files, and in the RFC's.
const GENERAL: u32 = 9999;
const GENERAL_OF_RFC: u32 = 999;
/// How many keys without effect are named.
const IGNORED_MAX: usize = 20;

/// What a jobspec asks for.
#[derive(Clone, Debug, PartialEq)]
pub struct Jobspec {
    /// Its resources and constraints.
    pub request: Request,
    /// Its duration; the longest there is, if that is 0.
    pub walltime: Seconds,
    /// The command of its only task.
    pub command: Result<Vec<String>, NoCommand>,
    /// The keys of `attributes.system` and of resources that have no effect here.
    pub ignored: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a jobspec, with `version` and `resources`")]
struct JobspecFile {
    version: u32,
    resources: Vec<Resource>,
    #[serde(default)]
    tasks: Vec<Task>,
    attributes: Option<Attributes>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Attributes {
    system: Option<BTreeMap<String, Value>>,
    #[serde(default, rename = "user")]
    _user: IgnoredAny,
}

impl Jobspec {
    /// Reads a YAML or JSON file.
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::of(document::read_yaml(path)?).map_err(|error| Error::new(path, error))
    }

    fn of(file: JobspecFile) -> Result<Self, JobspecError> {
        let JobspecFile { version, resources, tasks, attributes } = file;
        let mut system = attributes.and_then(|attributes| attributes.system).unwrap_or_default();
        let mut take = |key: &str| system.remove(key).filter(|value| !value.is_null());
        let (duration, constraints) = (take("duration"), take("constraints"));
        if ![1, GENERAL_OF_RFC, GENERAL].contains(&version) {
            return Err(JobspecError::Version { version, general: GENERAL });
        }
        let mut parts = resource::to_terms(&resources)?;
        task::check(&tasks)?;
        if version == 1 {
            check_version_1(&resources, &tasks, duration.is_some())
                .map_err(|rule| JobspecError::Version1 { rule, general: GENERAL })?;
        }
        if let Some(constraints) = constraints {
            constraint::apply(&constraints, &mut parts)
                .map_err(|cause| JobspecError::Constraints { cause })?;
        }
        if let Some(dependencies) = system.get("dependencies") {
            check_dependencies(dependencies)?;
        }
        let walltime = match duration.map_or(Some(0.0), |duration| duration.as_f64()) {
            Some(0.0) => SECONDS_MAX,
            Some(seconds) if (0.0..=SECONDS_MAX.into()).contains(&seconds) => {
                seconds.ceil() as Seconds
            }
            _ => return Err(JobspecError::Duration { limit: SECONDS_MAX }),
        };
        let ignored = system.keys().take(IGNORED_MAX).map(|key| excerpt(key, 40));
        Ok(Self {
            // The text is what gets stored and captured, so its limits hold here too.
            request: parse_request(Request::new(parts).text())?,
            walltime,
            command: task::command(tasks),
            ignored: ignored.chain(resource::ignored_keys(&resources)).collect(),
        })
    }
}

fn check_version_1(
    resources: &[Resource],
    tasks: &[Task],
    has_duration: bool,
) -> Result<(), Version1Error> {
    resource::check_version_1(resources)?;
    task::check_version_1(tasks)?;
    if has_duration { Ok(()) } else { Err(Version1Error::NoDuration) }
}

fn check_dependencies(dependencies: &Value) -> Result<(), JobspecError> {
    let is_whole = |entry: &Value| entry["scheme"].is_string() && entry["value"].is_string();
    if dependencies.as_array().is_some_and(|list| list.iter().all(is_whole)) {
        return Ok(());
    }
    Err(JobspecError::Dependencies)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SLOT_OF_CORES: &str = "{type: slot, label: a, count: 2, with: [{type: core, count: 4}]}";

    fn read(
        version: u32,
        resources: &str,
        system: &str,
    ) -> Result<Jobspec, Box<dyn std::error::Error>> {
        let text = format!(
            "version: {version}\nresources: [{resources}]\ntasks: [{{command: [sleep, '1', no], slot: a, count: {{per_slot: 1}}}}]\nattributes: {{system: {{{system}}}}}"
        );
        Ok(Jobspec::of(document::from_yaml(&text)?)?)
    }

    #[test]
    fn a_jobspec_becomes_a_request() {
        let node = format!("{{type: node, count: 3, exclusive: true, with: [{SLOT_OF_CORES}]}}");
        let jobspec =
            read(1, &node, "duration: 59.5, cwd: /, constraints: {properties: [a]}").unwrap();
        assert_eq!(jobspec.request.to_string(), "{a}/node=3:exclusive/slot=2/core=4");
        assert_eq!(jobspec.walltime, 60);
        assert_eq!(jobspec.command.unwrap(), ["sleep", "1", "no"]);
        assert_eq!(jobspec.ignored, ["cwd"]);
        assert_eq!(read(1, &node, "duration: 0").unwrap().walltime, SECONDS_MAX);
    }

    #[test]
    fn what_flux_accepts_is_read() {
        let changed = |from, to| SLOT_OF_CORES.replace(from, to);
        let node = format!("{{type: node, count: 1, exclusive: false, with: [{SLOT_OF_CORES}]}}");
        let shared = "{type: node, count: 3, exclusive: false, with: [{type: socket, count: 1, with: [{type: core, count: 2}]}]}";
        for (version, resources, request) in [
            (1, changed("4}", "4}, {type: gpu, count: 0}"), "slot=2/core=4"),
            (1, changed("core", "node"), "slot=2/node=4"),
            (1, changed("2", "2, exclusive: true"), "slot=2/core=4"),
            (1, format!("{{type: ssd, count: 9}}, {node}"), "ssd=9+node=1/slot=2/core=4"),
            (999, changed("4}", "4}, {type: memory, count: 0}"), "slot=2/core=4"),
            (999, changed("{type: core, count: 4}", shared), "node=6/socket=1:exclusive/core=2"),
        ] {
            let jobspec = read(version, &resources, "duration: 1").unwrap();
            assert_eq!(jobspec.request.to_string(), request);
        }
        let memory = read(GENERAL, "{type: memory, count: 2, unit: MB}", "").unwrap();
        assert_eq!(memory.ignored, ["unit"]);
    }

    #[test]
    fn constraints_spare_what_is_outside_nodes() {
        let rack = "{type: rack, count: 1, with: [{type: node, count: 1}, {type: ssd, count: 8}]}";
        let jobspec = read(GENERAL, rack, "constraints: {properties: [a]}").unwrap();
        assert_eq!(jobspec.request.to_string(), "rack=1/({a}/node=1+{NOT host OR a}/ssd=8)");
    }

    #[test]
    fn a_mistake_names_its_place_or_its_rule() {
        let changed = |from, to| SLOT_OF_CORES.replace(from, to);
        for (version, resources, system, problem) in [
            (1, changed("core", "socket"), "duration: 1", "only a slot of cores"),
            (1, changed("4", "{min: 1}"), "duration: 1", "only plain counts"),
            (1, changed("4", "4, exclusive: true"), "duration: 1", "not on a core or a GPU"),
            (1, changed("label: a,", ""), "duration: 1", "needs a `label`"),
            (1, changed("4}", "4}, {type: gpu, count: -1}"), "duration: 1", "with[1].count"),
            (GENERAL, changed("core, count: 4", "gpu, count: 0"), "", "asks for nothing"),
            (GENERAL, SLOT_OF_CORES.into(), "duration: 1h", "`duration` must be"),
            (GENERAL, SLOT_OF_CORES.into(), "dependencies: [1]", "`scheme` and `value`"),
            (1, SLOT_OF_CORES.into(), "", "needs `attributes.system.duration`"),
            (2, SLOT_OF_CORES.into(), "", "has version 2"),
            (GENERAL, SLOT_OF_CORES.into(), "duration: -1", "`duration` must be"),
            (GENERAL, changed("4", "0"), "", "at `resources[0].with[0].count`: expected a minimum"),
            (GENERAL, changed("4", "4, exclusive: false"), "", "remove `exclusive: false`"),
            (GENERAL, changed("with", "wiht"), "", "did you mean `with`?"),
            (GENERAL, "{type: slot, count: 1}".into(), "", "the slot is empty"),
            (GENERAL, "{type: [".into(), "", "line "),
        ] {
            let error = read(version, &resources, system).unwrap_err().to_string();
            assert!(error.contains(problem), "{error}");
        }
    }
}
