//! OpenCue's job spec: an XML file of jobs, their layers, and the dependencies among them.

mod depend;
mod elements;
mod env;
mod layer;
mod links;
mod names;
mod needs;
mod xml;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

pub use env::frame_env;
use layer::Tally;
use names::Names;
use slotwise_core::{JobId, SECONDS_MAX};
use xml::Element;

use crate::job::JobName;
use crate::scenario::JobEntry;
use crate::syntax::Length;
use crate::tasks::{GROUPS_MAX, GroupAfter, Layout, TaskGroupEntry};
use crate::text::{excerpt, suggest};
use crate::{Error, document};

const BYTES_MAX: u64 = 16 << 20;
const JOBS_MAX: usize = 1000;
/// A dependency of a whole job counts once for each layer.
const DEPENDS_MAX: usize = 100_000;
/// Cuebot's own number for a follow-up job, whatever the spec says.
const POST_RETRIES: u32 = 2;

/// The walltime of a layer with no timeout, whose frames OpenCue lets run for as long as they take.
pub const NO_TIMEOUT: Length = Length(SECONDS_MAX);

/// The kind of a dependency on a whole job, which a waiver or a kill meets under any setting.
const AFTER_COMPLETE: &str = "after-complete";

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
    /// Why layers get less than they ask for, each with its line.
    pub notes: Vec<String>,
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
    /// Its layers. They name other jobs by their full names, and one with no timeout has no walltime.
    pub groups: Vec<TaskGroupEntry>,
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
        let mut ignored = BTreeSet::new();
        elements::check(&spec, &mut ignored)?;
        let names = Names::read(&spec)?;
        let (mut jobs, mut tally) = (Vec::<CueJob>::new(), Tally::default());
        for element in spec.all("job") {
            for job in CueJob::read(element, &names, &mut tally)? {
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
        let jobs = upstream_first(jobs)?;
        links::check(&jobs)?;
        Ok(Self { show: names.show, user: names.user, jobs, ignored, notes: tally.notes })
    }

    /// The jobs as those of a scenario, none of them held, where each task runs for `runtime`.
    pub fn into_entries(self, runtime: Length) -> Result<Vec<JobEntry>, String> {
        let (mut ids, mut entries, mut id) = (BTreeMap::new(), Vec::new(), 1);
        for mut job in self.jobs {
            job.name_by_ids(|name| ids.get(name).copied()).map_err(|name| {
                format!("`{}` depends on `{name}`, which is not in the file", job.name)
            })?;
            job.limit_to(NO_TIMEOUT);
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
    /// The job and its follow-up, as far as each has layers.
    fn read(job: &Element, names: &Names, tally: &mut Tally) -> Result<Vec<Self>, String> {
        let name = names.full(job.attribute("name").unwrap_or_default(), job)?;
        let number = |name| job.value(name, "a whole number", |text| text.parse::<i32>().ok());
        let retries = Some(number("maxretries")?.unwrap_or(1).clamp(0, 1) as u32);
        let auto_waive = job.flag("autoeat")? == Some(true);
        let (priority, stated) = (number("priority")?.unwrap_or(0), env::stated(job)?);
        let named = |name: String, is_paused| {
            let env = stated.clone().into_iter().chain(env::of_job(names, &name)).collect();
            Self { name, is_paused, priority, env, groups: Vec::new() }
        };
        let mut post = named(format!("{name}_post_job"), false);
        let mut main = named(name, job.flag("paused")? == Some(true));
        let mut taken = BTreeSet::new();
        for element in job.all("layers").flat_map(|layers| layers.all("layer")) {
            if taken.len() == GROUPS_MAX {
                let problem = format_args!("is past the limit of {GROUPS_MAX} layers in a job");
                return Err(element.error(problem));
            }
            let kind = element.attribute("type").unwrap_or("render").to_lowercase();
            let (owner, retries, auto_waive, after) = match kind.as_str() {
                "render" | "util" => (&mut main, retries, auto_waive, Vec::new()),
                "post" => {
                    let (job, kind) =
                        (Some(JobName::Name(main.name.clone())), Some(AFTER_COMPLETE.into()));
                    let after = vec![GroupAfter { job, kind, ..GroupAfter::default() }];
                    (&mut post, Some(POST_RETRIES), false, after)
                }
                _ => return Err(element.error("needs the type Render, Util or Post")),
            };
            let mut group = layer::group(element, &owner.name, tally)?;
            if !taken.insert(group.name.clone()) {
                return Err(
                    element.error(format_args!("is the second named `{}`; rename one", group.name))
                );
            }
            // A layer can override its job's variables, but not OpenCue's own.
            for name in env::of_job(names, &owner.name).keys() {
                group.env.remove(name);
            }
            owner.groups.push(TaskGroupEntry { retries, auto_waive, after, ..group });
        }
        if main.groups.is_empty() {
            return Err(job.error("needs a <layer> of the type Render or Util in its <layers>"));
        }
        Ok([main, post].into_iter().filter(|job| !job.groups.is_empty()).collect())
    }

    /// Gives a walltime to the layers that have no timeout.
    pub fn limit_to(&mut self, walltime: Length) {
        for group in &mut self.groups {
            group.walltime.get_or_insert(walltime);
        }
    }

    /// Puts `path` in front of each `PATH` that the spec gives, which in OpenCue adds to the host's.
    pub fn extend_path(&mut self, path: &str) {
        for env in self.groups.iter_mut().map(|group| &mut group.env).chain([&mut self.env]) {
            if let Some(own) = env.get_mut("PATH") {
                *own = if own.is_empty() { path.into() } else { format!("{path}:{own}") };
            }
        }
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
