//! Telling the owners of jobs in the gates why those stay there.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::adopted::{SPEAKER, Stamp, comment};
use super::amend::as_root;
use super::backoff::Backoff;
use super::error::Error;
use super::listing::{JobRecord, id_of};
use super::reasons::REFUSED;
use super::snapshot::Gates;
use super::steps::excuse;
use super::task_list::TaskList;

/// Each is a request to the controller, so a round writes no more than this many.
const COMMENTS_MAX: usize = 50;
/// Begins the words for a job that slotwise cannot place.
const STUCK: &str = "the job cannot start: ";

/// `explanations` are the daemon's, by key. `placed` has the ids of the records that runs are using.
pub(super) fn write(
    gates: &Gates<'_>,
    (explanations, backoff): (HashMap<String, String>, &Backoff),
    (placed, prefix): (&HashSet<u32>, &str),
) -> Result<(), Error> {
    // The tasks of an array share one record, and so one comment.
    let (mut comments, refused) = (BTreeMap::new(), comment(REFUSED));
    for &job in gates.jobs.values() {
        let is_outdated = job.admin_comment.starts_with(&refused)
            || job.admin_comment.strip_prefix(SPEAKER).is_some_and(|it| it.starts_with(STUCK))
            || Stamp::of(job).is_some_and(|stamp| stamp.tag.starts_with(prefix));
        let text = backoff.refusal(job).map(|refusal| comment(&refusal.why));
        comments.extend(text.or(is_outdated.then(String::new)).map(|it| (job.job_id, (job, it))));
    }
    let explained =
        explanations.into_iter().filter_map(|(key, text)| Some((*gates.jobs.get(&key)?, text)));
    let unsupported = gates.unsupported.iter().map(|(job, why)| (*job, format!("{STUCK}{why}")));
    for (job, text) in explained.chain(unsupported) {
        comments.insert(job.job_id, (job, format!("{SPEAKER}{text}")));
    }
    let due = comments
        .into_values()
        .filter(|(job, text)| job.admin_comment != *text && !placed.contains(&job.job_id));
    for (job, text) in due.take(COMMENTS_MAX) {
        as_root(&id_of_record(job), job, &[("AdminComment", &text)])
            .or_else(|cause| excuse(cause).map(drop))?;
    }
    Ok(())
}

/// An array's own id would also reach the tasks that run, and write over their stamps.
pub(super) fn id_of_record(job: &JobRecord) -> String {
    match TaskList::of(job) {
        Some(tasks) => {
            format!("{}_[{}]", job.array_job_id, Vec::from_iter(tasks.parts()).join(","))
        }
        None => id_of(&job.key(None)).into(),
    }
}
