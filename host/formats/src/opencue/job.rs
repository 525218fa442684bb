//! A `<job>` as a job of groups.

use std::collections::{BTreeMap, BTreeSet};

use super::env;
use super::error::{CueError, ElementProblem, UnknownJob};
use super::layer::{self, Tally};
use super::names::Names;
use super::xml::Element;
use crate::job::JobName;
use crate::syntax::Length;
use crate::tasks::{GROUPS_MAX, GroupAfter, TaskGroupEntry};

/// Cuebot's own number for a follow-up job, whatever the spec says.
const POST_RETRIES: u32 = 2;

/// The kind of a dependency on a whole job, which a waiver or a kill meets under any setting.
pub(super) const AFTER_COMPLETE: &str = "after-complete";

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

impl CueJob {
    /// The job and its follow-up, as far as each has layers.
    pub(super) fn read(
        job: &Element,
        names: &Names,
        tally: &mut Tally,
    ) -> Result<Vec<Self>, CueError> {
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
                let problem = ElementProblem::TooManyLayers { limit: GROUPS_MAX };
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
                _ => return Err(element.error(ElementProblem::BadLayerType)),
            };
            let mut group = layer::group(element, &owner.name, tally)?;
            if !taken.insert(group.name.clone()) {
                return Err(element.error(ElementProblem::DuplicateLayer { name: group.name }));
            }
            // A layer can override its job's variables, but not OpenCue's own.
            for name in env::of_job(names, &owner.name).keys() {
                group.env.remove(name);
            }
            owner.groups.push(TaskGroupEntry { retries, auto_waive, after, ..group });
        }
        if main.groups.is_empty() {
            return Err(job.error(ElementProblem::NoLayers));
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
    pub fn name_by_ids(&mut self, id_of: impl Fn(&str) -> Option<u64>) -> Result<(), UnknownJob> {
        for after in self.groups.iter_mut().flat_map(|group| &mut group.after) {
            if let Some(JobName::Name(name)) = &after.job {
                after.job = Some(JobName::Id(id_of(name).ok_or_else(|| UnknownJob(name.clone()))?));
            }
        }
        Ok(())
    }
}
