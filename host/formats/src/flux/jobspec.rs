//! Jobspecs: version 1 (Flux's RFC 25) and the general form (RFC 14).

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use slotwise_core::{Filter, NODE, Request, SECONDS_MAX, SLOT, Seconds, Term};

use super::constraint::{constrain, to_filter};
use super::count::to_count;
use crate::expansion::Expansion;
use crate::scenario::JobEntry;
use crate::syntax::{Length, parse_request};
use crate::text::excerpt;
use crate::{Error, document};

/// The `version` of the general form.
const GENERAL: u32 = 9999;

/// What a jobspec asks for.
#[derive(Clone, Debug, PartialEq)]
pub struct Jobspec {
    /// Its resources and constraints.
    pub request: Request,
    /// Its duration; the longest there is, if that is 0.
    pub walltime: Seconds,
    /// The command of its task. Empty unless it has exactly one.
    pub command: Vec<String>,
    /// The keys of `attributes.system` that have no effect here.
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
#[serde(deny_unknown_fields, expecting = "a resource, with `type` and `count`")]
struct Resource {
    #[serde(rename = "type")]
    level: String,
    count: Value,
    #[serde(default)]
    with: Vec<Resource>,
    exclusive: Option<bool>,
    #[serde(default, rename = "label")]
    _label: IgnoredAny,
    #[serde(default, rename = "unit")]
    _unit: IgnoredAny,
    #[serde(default, rename = "id")]
    _id: IgnoredAny,
}

#[derive(Deserialize)]
struct Task {
    #[serde(default)]
    command: Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Attributes {
    system: Option<System>,
    #[serde(default, rename = "user")]
    _user: IgnoredAny,
}

#[derive(Default, Deserialize)]
struct System {
    duration: Option<f64>,
    constraints: Option<Value>,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

impl Jobspec {
    /// Reads a YAML or JSON file.
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::of(document::read_yaml(path)?).map_err(|message| Error::new(path, message))
    }

    fn of(file: JobspecFile) -> Result<Self, String> {
        let JobspecFile { version, resources, tasks, attributes } = file;
        let system = attributes.and_then(|attributes| attributes.system).unwrap_or_default();
        if resources.is_empty() {
            return Err("`resources` is empty; ask for something".into());
        }
        let mut parts = to_terms(&resources, "resources", false)?;
        match version {
            1 => check_version_1(&resources, &tasks, &system).map_err(|rule| {
                format!("version 1 {rule}; for the general form, write `version: {GENERAL}`")
            })?,
            GENERAL => {}
            _ => {
                return Err(format!(
                    "has version {version}; write 1, or {GENERAL} for the general form"
                ));
            }
        }
        let filter = system.constraints.as_ref().map(to_filter).transpose();
        let filter =
            filter.map_err(|error| format!("at `attributes.system.constraints`: {error}"))?;
        if let Some(filter) = filter.filter(|filter| *filter != Filter::all([])) {
            constrain(&mut parts, &filter);
        }
        let walltime = match system.duration.unwrap_or(0.0) {
            0.0 => SECONDS_MAX,
            seconds if (0.0..=SECONDS_MAX.into()).contains(&seconds) => seconds.ceil() as Seconds,
            _ => return Err(format!("`duration` must be from 0 to {SECONDS_MAX} seconds")),
        };
        Ok(Self {
            // The text is what gets stored and captured, so its limits hold here too.
            request: parse_request(Request::new(parts).text())
                .map_err(|error| error.to_string())?,
            walltime,
            command: if let [only] = &tasks[..] { only.words() } else { Vec::new() },
            ignored: system.others.keys().map(|key| excerpt(key, 40)).collect(),
        })
    }
}

impl Task {
    fn words(&self) -> Vec<String> {
        let word = |word: &Value| word.as_str().map_or_else(|| word.to_string(), String::from);
        match &self.command {
            Value::Array(words) => words.iter().map(word).collect(),
            Value::String(program) => vec![program.clone()],
            _ => Vec::new(),
        }
    }
}

/// `is_held` says whether the resources are below a slot or an exclusive resource.
fn to_terms(resources: &[Resource], place: &str, is_held: bool) -> Result<Vec<Term>, String> {
    let term = |(index, resource): (usize, &Resource)| {
        let (place, is_slot) = (format!("{place}[{index}]"), resource.level == SLOT);
        if is_slot && resource.with.is_empty() {
            return Err(format!(
                "at `{place}`: the slot is empty; list what is in it under `with`"
            ));
        }
        if (is_held || is_slot) && resource.exclusive == Some(false) {
            return Err(format!(
                "at `{place}`: nothing in a slot or an exclusive resource is shared; remove `exclusive: false`"
            ));
        }
        let count =
            to_count(&resource.count).map_err(|error| format!("at `{place}.count`: {error}"))?;
        let is_marked = resource.exclusive == Some(true);
        let inside =
            to_terms(&resource.with, &format!("{place}.with"), is_held || is_slot || is_marked)?;
        let is_exclusive = is_marked && !is_held && !is_slot && !inside.is_empty();
        Ok(Term { filter: None, level: resource.level.clone(), count, is_exclusive, inside })
    };
    resources.iter().enumerate().map(term).collect()
}

fn check_version_1(
    resources: &[Resource],
    tasks: &[Task],
    system: &System,
) -> Result<(), &'static str> {
    let shapes = "allows only a slot of cores and perhaps GPUs, alone or in a node";
    let (node, slot) = match resources {
        [node] if node.level == NODE && node.with.len() == 1 => (Some(node), &node.with[0]),
        [slot] => (None, slot),
        _ => return Err(shapes),
    };
    let mut levels: Vec<&str> = slot.with.iter().map(|member| &*member.level).collect();
    levels.sort_unstable();
    let is_flat = slot.with.iter().all(|member| member.with.is_empty());
    let below_node = || slot.with.iter().chain([slot]);
    let rules = [
        (slot.level == SLOT && is_flat && matches!(levels[..], ["core"] | ["core", "gpu"]), shapes),
        (
            below_node().chain(node).all(|resource| resource.count.is_number()),
            "allows only plain counts",
        ),
        (
            below_node().all(|resource| resource.exclusive.is_none()),
            "allows `exclusive` only on a node",
        ),
        (tasks.len() == 1, "needs exactly one task"),
        (system.duration.is_some(), "needs `attributes.system.duration`"),
    ];
    rules.into_iter().try_for_each(|(holds, rule)| if holds { Ok(()) } else { Err(rule) })
}

/// Gives the jobs of `file` the requests of the jobspecs that they name, reading each one once.
pub(crate) fn read_jobspecs<'a>(
    jobs: impl Iterator<Item = &'a mut JobEntry>,
    file: &Path,
    expansion: &mut Expansion,
) -> Result<(), Error> {
    let mut known = BTreeMap::new();
    for job in jobs {
        let Some(path) = job.jobspec.take() else { continue };
        if job.request.is_some() || !job.alternatives.is_empty() {
            let problem = "has `jobspec` as well as `request` or `alternatives`; keep one";
            return Err(Error::new(file, format_args!("job {}: {problem}", job.id)));
        }
        let jobspec = match known.entry(file.with_file_name("").join(path)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                expansion.add_file(new.key()).map_err(|limit| Error::new(file, limit))?;
                let jobspec = Jobspec::read(new.key())?;
                new.insert(jobspec)
            }
        };
        expansion
            .add_copies(1, jobspec.request.text().len())
            .map_err(|limit| Error::new(file, format_args!("job {}: {limit}", job.id)))?;
        job.request = Some(jobspec.request.to_string());
        job.walltime.get_or_insert(Length(jobspec.walltime));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const SLOT_OF_CORES: &str = "{type: slot, count: 2, with: [{type: core, count: 4}]}";

    fn read(version: u32, resources: &str, system: &str) -> Result<Jobspec, String> {
        let text = format!(
            "version: {version}\nresources: [{resources}]\ntasks: [{{command: [sleep, 1, no]}}]\nattributes: {{system: {{{system}}}}}"
        );
        Jobspec::of(document::from_yaml(&text)?)
    }

    #[test]
    fn a_jobspec_becomes_a_request() {
        let node = format!("{{type: node, count: 3, exclusive: true, with: [{SLOT_OF_CORES}]}}");
        let jobspec =
            read(1, &node, "duration: 59.5, cwd: /, constraints: {properties: [a]}").unwrap();
        assert_eq!(jobspec.request.to_string(), "{a}/node=3:exclusive/slot=2/core=4");
        assert_eq!(jobspec.walltime, 60);
        assert_eq!(jobspec.command, ["sleep", "1", "no"]);
        assert_eq!(jobspec.ignored, ["cwd"]);
        assert_eq!(read(1, &node, "duration: 0").unwrap().walltime, SECONDS_MAX);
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
            (1, changed("4", "4, exclusive: true"), "duration: 1", "only on a node"),
            (1, SLOT_OF_CORES.into(), "", "needs `attributes.system.duration`"),
            (2, SLOT_OF_CORES.into(), "", "has version 2"),
            (GENERAL, SLOT_OF_CORES.into(), "duration: -1", "`duration` must be"),
            (GENERAL, changed("4", "0"), "", "at `resources[0].with[0].count`: expected a minimum"),
            (GENERAL, changed("4", "4, exclusive: false"), "", "remove `exclusive: false`"),
            (GENERAL, changed("with", "wiht"), "", "did you mean `with`?"),
            (GENERAL, "{type: slot, count: 1}".into(), "", "the slot is empty"),
            (GENERAL, "{type: [".into(), "", "line "),
        ] {
            let error = read(version, &resources, system).unwrap_err();
            assert!(error.contains(problem), "{error}");
        }
    }
}
