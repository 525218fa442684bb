//! OpenCue's job spec: an XML file of jobs, their layers, and the dependencies among them.

mod depend;
mod layer;
mod xml;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use slotwise_core::JobId;
use xml::Element;

use crate::job::JobName;
use crate::scenario::JobEntry;
use crate::syntax::Length;
use crate::tasks::{GROUPS_MAX, GroupAfter, Layout, TaskGroupEntry};
use crate::text::{excerpt, suggest};
use crate::{Error, directory, document};

const BYTES_MAX: u64 = 16 << 20;
const JOBS_MAX: usize = 1000;
/// A dependency of a whole job counts once for each layer.
const DEPENDS_MAX: usize = 100_000;
const NAME_BYTES_MAX: usize = 256;

/// The kind of a dependency on a whole job, which a waiver or a kill meets under any setting.
const AFTER_COMPLETE: &str = "after-complete";

/// The elements that are acted on, by the name of their parent.
const KNOWN: [(&str, &[&str]); 3] = [
    ("spec", &["show", "shot", "user", "job", "depends"]),
    ("job", &["paused", "priority", "maxretries", "autoeat", "env", "layers"]),
    ("layer", &["cmd", "range", "chunk", "cores", "gpus", "memory", "timeout", "env"]),
];

/// A whole file.
#[derive(Debug)]
pub struct Spec {
    /// What its jobs are charged to.
    pub show: String,
    /// Whose jobs they are, by the file's word.
    pub user: String,
    /// Each comes after those that it depends on.
    pub jobs: Vec<CueJob>,
    /// The elements in it that have no effect.
    pub ignored: BTreeSet<String>,
}

/// A `<job>`, or the follow-up job of its post layers.
#[derive(Clone, Debug)]
pub struct CueJob {
    /// Its full name, which begins with the show, the shot and the user.
    pub name: String,
    /// Whether it is to be held.
    pub is_paused: bool,
    /// Higher is more urgent.
    pub priority: i32,
    /// The variables of all its tasks.
    pub env: BTreeMap<String, String>,
    /// Its layers. They name other jobs by their full names.
    pub groups: Vec<TaskGroupEntry>,
}

/// What the full name of every job begins with.
struct Names(String);

impl Names {
    fn full(&self, name: &str, element: &Element) -> Result<String, String> {
        let name = name.to_lowercase();
        let name =
            self.0.clone() + &layer::conform(name.strip_prefix(&self.0).unwrap_or(&name), element)?;
        if name.len() > NAME_BYTES_MAX {
            return Err(element.error(format_args!("has a full name above {NAME_BYTES_MAX} bytes")));
        }
        Ok(name)
    }

    fn of(&self, element: &Element) -> Result<String, String> {
        self.full(element.text(), element)
    }
}

fn boolean(text: &str) -> Option<bool> {
    match text {
        "true" | "1" => Some(true),
        "false" | "0" => Some(false),
        _ => None,
    }
}

impl Spec {
    /// Whether a file's name says that it is a job spec.
    pub fn is_named(path: &Path) -> bool {
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("xml"))
    }

    /// Reads a file, and checks all that can be checked without the jobs outside it.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let text = document::read_text(path, BYTES_MAX)?;
        Self::parse(&text).map_err(|error| Error::new(path, error))
    }

    fn parse(text: &str) -> Result<Self, String> {
        let spec = Element::parse(text)?;
        if spec.name != "spec" {
            return Err(spec.error("is not <spec>; expected an OpenCue job spec"));
        }
        let [show, shot, user] =
            ["show", "shot", "user"].map(|name| spec.required(name).map(Element::text));
        let (show, user) = (show?.to_owned(), user?.to_owned());
        let names = Names(format!("{show}-{}-{user}_", shot?).to_lowercase());
        let (mut jobs, mut frames) = (Vec::<CueJob>::new(), 0);
        for element in spec.all("job") {
            for job in CueJob::read(element, &names, &mut frames)? {
                if jobs.len() == JOBS_MAX {
                    return Err(element
                        .error(format_args!("is one more than the limit of {JOBS_MAX} jobs")));
                }
                if jobs.iter().any(|other| other.name == job.name) {
                    return Err(element.error(format_args!(
                        "is the second named `{}`; rename one",
                        excerpt(&job.name, 80)
                    )));
                }
                jobs.push(job);
            }
        }
        if jobs.is_empty() {
            return Err(spec.error("has no <job>"));
        }
        let mut entries = 0;
        for element in spec.all("depends").flat_map(|depends| depends.all("depend")) {
            let name = names.of(element.required("depjob")?)?;
            let Some(job) = jobs.iter_mut().find(|job| job.name == name) else {
                let fix = suggest(&name, jobs.iter().map(|job| job.name.as_str()));
                return Err(element.error(format_args!(
                    "holds back `{}`, which is not in the file; {fix}",
                    excerpt(&name, 80)
                )));
            };
            entries += depend::add(element, &names, job)?;
            if entries > DEPENDS_MAX {
                return Err(
                    element.error(format_args!("is past the limit of {DEPENDS_MAX} dependencies"))
                );
            }
        }
        Ok(Self { show, user, jobs: upstream_first(jobs)?, ignored: ignored(&spec) })
    }

    /// The jobs as those of a scenario, none of them held, where each task runs for `runtime`.
    pub fn into_entries(self, runtime: Length) -> Result<Vec<JobEntry>, String> {
        let (mut ids, mut entries, mut id) = (BTreeMap::new(), Vec::new(), 1);
        for mut job in self.jobs {
            job.name_by_ids(|name| ids.get(name).copied()).map_err(|name| {
                format!("`{}` depends on `{name}`, which is not in the file", job.name)
            })?;
            let CueJob { name, priority, groups, .. } = job;
            let layout = Layout::new(JobId(id), None, &groups)
                .map_err(|error| format!("`{name}`: {error}"))?;
            ids.insert(name.clone(), id);
            let (user, project, runtime) = (self.user.clone(), self.show.clone(), Some(runtime));
            entries.push(JobEntry {
                id,
                name,
                user,
                project,
                priority,
                groups,
                runtime,
                ..JobEntry::default()
            });
            id = layout.ids().end() + 1;
        }
        Ok(entries)
    }
}

impl CueJob {
    /// The job and its follow-up, as far as each has layers. `frames` counts those of the whole file.
    fn read(job: &Element, names: &Names, frames: &mut u64) -> Result<Vec<Self>, String> {
        let name = names.full(job.attribute("name").unwrap_or_default(), job)?;
        let number = |name| job.value(name, "a whole number", |text| text.parse::<i32>().ok());
        let flag = |name| job.value(name, "true or false", boolean).map(|it| it == Some(true));
        let (retries, auto_waive) =
            (Some(number("maxretries")?.unwrap_or(1).clamp(0, 1) as u32), flag("autoeat")?);
        let priority = number("priority")?.unwrap_or(0);
        let mut main = Self {
            name,
            is_paused: flag("paused")?,
            priority,
            env: layer::env(job)?,
            groups: Vec::new(),
        };
        let mut post =
            Self { name: format!("{}_post_job", main.name), is_paused: false, ..main.clone() };
        for (element, index) in job.all("layers").flat_map(|layers| layers.all("layer")).zip(0..) {
            let (group, size) = layer::group(element, &main.name)?;
            *frames += size as u64;
            if index == GROUPS_MAX || *frames > directory::FILE_TASKS_MAX {
                let most = directory::FILE_TASKS_MAX;
                return Err(element.error(format_args!(
                    "is past the limit of {GROUPS_MAX} layers in a job, or {most} frames in a file"
                )));
            }
            if main.groups.iter().chain(&post.groups).any(|other| other.name == group.name) {
                return Err(
                    element.error(format_args!("is the second named `{}`; rename one", group.name))
                );
            }
            let group = TaskGroupEntry { retries, auto_waive, ..group };
            match element.attribute("type").unwrap_or("render").to_lowercase().as_str() {
                "render" | "util" => main.groups.push(group),
                "post" => {
                    let (job, kind) =
                        (Some(JobName::Name(main.name.clone())), Some(AFTER_COMPLETE.into()));
                    post.groups.push(TaskGroupEntry {
                        after: vec![GroupAfter { job, kind, ..GroupAfter::default() }],
                        ..group
                    });
                }
                _ => return Err(element.error("needs the type Render, Util or Post")),
            }
        }
        if main.groups.is_empty() {
            return Err(job.error("needs a <layer> of the type Render or Util in its <layers>"));
        }
        Ok([main, post].into_iter().filter(|job| !job.groups.is_empty()).collect())
    }

    /// The names of the other jobs that it depends on.
    pub fn upstreams(&self) -> impl Iterator<Item = &str> {
        self.groups.iter().flat_map(|group| &group.after).filter_map(|after| match &after.job {
            Some(JobName::Name(name)) => Some(name.as_str()),
            _ => None,
        })
    }

    /// Names those by their ids, or fails with the name of one that has none.
    pub fn name_by_ids(&mut self, id_of: impl Fn(&str) -> Option<u64>) -> Result<(), String> {
        for after in self.groups.iter_mut().flat_map(|group| &mut group.after) {
            if let Some(JobName::Name(name)) = &after.job {
                after.job = Some(JobName::Id(id_of(name).ok_or_else(|| excerpt(name, 80))?));
            }
        }
        Ok(())
    }
}

/// A job can only depend on one that has been submitted. Otherwise the file's order is kept.
fn upstream_first(jobs: Vec<CueJob>) -> Result<Vec<CueJob>, String> {
    let places: BTreeMap<&str, usize> = jobs.iter().map(|job| job.name.as_str()).zip(0..).collect();
    let upstreams =
        |job: &CueJob| job.upstreams().filter_map(|name| places.get(name).copied()).collect();
    let needs: Vec<BTreeSet<usize>> = jobs.iter().map(upstreams).collect();
    let (mut left, mut sorted): (Vec<_>, _) =
        (jobs.into_iter().zip(needs).enumerate().collect(), Vec::new());
    while let Some(next) = left.iter().position(|(_, (_, needs))| needs.is_empty()) {
        let (place, (job, _)) = left.remove(next);
        left.iter_mut().for_each(|(_, (_, needs))| needs.retain(|&other| other != place));
        sorted.push(job);
    }
    match left.first() {
        Some((_, (job, _))) => Err(format!(
            "`{}` waits on jobs that depend on each other; put their layers in one job",
            excerpt(&job.name, 80)
        )),
        None => Ok(sorted),
    }
}

fn ignored(element: &Element) -> BTreeSet<String> {
    let known = KNOWN.iter().find(|(parent, _)| *parent == element.name);
    let of_child = |child: &Element| match known {
        Some((_, known)) if !known.contains(&child.name.as_str()) => {
            [excerpt(&child.name, 40)].into()
        }
        _ => ignored(child),
    };
    element.children.iter().flat_map(of_child).collect()
}
