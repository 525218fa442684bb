//! The Flux jobspecs that the jobs of a scenario name.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::Path;

use super::job_entry::JobEntry;
use crate::Error;
use crate::expansion::Expansion;
use crate::flux::Jobspec;
use crate::syntax::Length;

/// Gives the jobs of `file` the requests of the jobspecs that they name, reading each one once.
pub(super) fn read_jobspecs<'a>(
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
