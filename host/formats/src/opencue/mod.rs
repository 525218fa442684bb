//! OpenCue's job spec: an XML file of jobs, their layers, and the dependencies among them.

mod depend;
mod elements;
mod env;
mod error;
mod job;
mod layer;
mod links;
mod names;
mod needs;
mod xml;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

pub use env::{frame_env, range_variable};
pub use error::{CueError, ElementProblem, UnknownJob, XmlProblem};
pub use job::CueJob;
use layer::Tally;
use names::Names;
use slotwise_core::{JobId, SECONDS_MAX};
use xml::Element;

use crate::scenario::JobEntry;
use crate::syntax::Length;
use crate::tasks::Layout;
use crate::text::suggest;
use crate::{Error, document};

const BYTES_MAX: u64 = 16 << 20;
const JOBS_MAX: usize = 1000;
/// A dependency of a whole job counts once for each layer.
const DEPENDS_MAX: usize = 100_000;

/// The walltime of a layer with no timeout, whose frames OpenCue lets run for as long as they take.
pub const NO_TIMEOUT: Length = Length(SECONDS_MAX);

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

    fn parse(text: &str) -> Result<Self, CueError> {
        let spec = Element::parse(text)?;
        if spec.name != "spec" {
            return Err(spec.error(ElementProblem::NotASpec));
        }
        let mut ignored = BTreeSet::new();
        elements::check(&spec, &mut ignored)?;
        let names = Names::read(&spec)?;
        let (mut jobs, mut tally) = (Vec::<CueJob>::new(), Tally::default());
        for element in spec.all("job") {
            for job in CueJob::read(element, &names, &mut tally)? {
                if jobs.len() == JOBS_MAX {
                    return Err(element.error(ElementProblem::TooManyJobs { limit: JOBS_MAX }));
                }
                if jobs.iter().any(|other| other.name == job.name) {
                    return Err(element.error(ElementProblem::DuplicateJob { name: job.name }));
                }
                jobs.push(job);
            }
        }
        if jobs.is_empty() {
            return Err(spec.error(ElementProblem::NoJobs));
        }
        let mut entries = 0;
        for element in spec.all("depends").flat_map(|depends| depends.all("depend")) {
            let name = names.of(element.required("depjob")?)?;
            let Some(job) = jobs.iter_mut().find(|job| job.name == name) else {
                let fix = suggest(&name, jobs.iter().map(|job| job.name.as_str()));
                return Err(element.error(ElementProblem::NoSuchJob { name, fix }));
            };
            entries += depend::add(element, &names, job)?;
            if entries > DEPENDS_MAX {
                return Err(element.error(ElementProblem::TooManyDepends { limit: DEPENDS_MAX }));
            }
        }
        let jobs = upstream_first(jobs)?;
        links::check(&jobs)?;
        Ok(Self { show: names.show, user: names.user, jobs, ignored, notes: tally.notes })
    }

    /// The jobs as those of a scenario, none of them held, where each task runs for `runtime`.
    pub fn into_entries(self, runtime: Length) -> Result<Vec<JobEntry>, CueError> {
        let (mut ids, mut entries, mut id) = (BTreeMap::new(), Vec::new(), 1);
        for mut job in self.jobs {
            job.name_by_ids(|name| ids.get(name).copied()).map_err(|upstream| {
                CueError::UpstreamOutsideFile { job: job.name.clone(), upstream }
            })?;
            job.limit_to(NO_TIMEOUT);
            let CueJob { name, priority, groups, .. } = job;
            let layout = Layout::new(JobId(id), None, &groups)
                .map_err(|cause| CueError::Layout { job: name.clone(), cause: cause.into() })?;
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

/// A job can only depend on one that has been submitted. Otherwise the file's order is kept.
fn upstream_first(jobs: Vec<CueJob>) -> Result<Vec<CueJob>, CueError> {
    let places: BTreeMap<&str, usize> = jobs.iter().map(|job| job.name.as_str()).zip(0..).collect();
    let upstreams =
        |job: &CueJob| job.upstreams().filter_map(|name| places.get(name).copied()).collect();
    let needs: Vec<BTreeSet<usize>> = jobs.iter().map(upstreams).collect();
    let (mut left, mut sorted): (Vec<_>, _) =
        (jobs.into_iter().zip(needs).enumerate().collect(), Vec::new());
    while let Some(next) = left.iter().position(|(_, (_, needs))| needs.is_empty()) {
        let (place, (job, _)) = left.remove(next);
        for (_, (_, needs)) in &mut left {
            needs.remove(&place);
        }
        sorted.push(job);
    }
    match left.first() {
        Some((_, (job, _))) => Err(CueError::Loop { job: job.name.clone() }),
        None => Ok(sorted),
    }
}
