//! Trying the dependencies within a file, so that a mistake shows before any job is submitted.

use foldhash::HashMap;

use slotwise_core::JobId;

use super::error::CueError;
use super::job::CueJob;
use crate::job::JobName;
use crate::tasks::{GroupAfter, Layout, Link};

/// The most links from the frames of a file to other frames.
const LINKS_MAX: usize = 4_000_000;

/// `jobs` each come after those that they depend on.
pub(super) fn check(jobs: &[CueJob]) -> Result<(), CueError> {
    let mut layouts = HashMap::<JobName, Layout>::default();
    let (mut id, mut pairs, mut links) = (1, 0, 0);
    for job in jobs {
        let too_many = || CueError::TooManyLinks { job: job.name.clone(), limit: LINKS_MAX };
        let layout = Layout::new(JobId(id), None, &job.groups)
            .map_err(|cause| CueError::Layout { job: job.name.clone(), cause: cause.into() })?;
        let mut entries = job.groups.clone();
        for (entry, group) in entries.iter_mut().zip(layout.groups()) {
            // Only the daemon knows the jobs outside the file.
            entry.after.retain(|it| it.job.as_ref().is_none_or(|job| layouts.contains_key(job)));
            pairs += group.frames().len() * entry.after.iter().filter(|it| is_paired(it)).count();
        }
        // Pairing takes a step for each frame, even where it finds no pair.
        if pairs > LINKS_MAX {
            return Err(too_many());
        }
        let linked = layout
            .link(&entries, &[], |name| layouts[name].clone())
            .map_err(|cause| CueError::Links { job: job.name.clone(), cause: cause.into() })?;
        links += linked.iter().map(|group| group.cost).sum::<usize>();
        if links > LINKS_MAX {
            return Err(too_many());
        }
        id = layout.ids().end() + 1;
        layouts.insert(JobName::Name(job.name.clone()), layout);
    }
    Ok(())
}

fn is_paired(after: &GroupAfter) -> bool {
    matches!(after.link, Link::FrameByFrame | Link::PreviousFrame)
}
