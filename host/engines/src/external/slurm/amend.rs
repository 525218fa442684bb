//! Changing a pending job without changing more than was meant.

use super::commands::{update, update_as};
use super::error::Error;
use super::listing::JobRecord;

/// `id` names the job, or some of its array's tasks.
pub(super) fn as_root(id: &str, job: &JobRecord, fields: &[(&str, &str)]) -> Result<(), Error> {
    let tasks = job.kept_tasks();
    update(id, &with_tasks(fields, tasks.as_ref()))
}

/// A time limit, or a count of nodes or CPUs, that root has set is exempt from every QOS. So root sets
/// one only where the owner may not for some other cause, such as the site's `job_submit.lua`.
pub(super) fn as_owner(id: &str, job: &JobRecord, fields: &[(&str, &str)]) -> Result<(), Error> {
    if fields.is_empty() {
        return Ok(());
    }
    let tasks = job.kept_tasks();
    let fields = with_tasks(fields, tasks.as_ref());
    update_as(job.user_id, id, &fields).or_else(|cause| match cause.objection() {
        Some(words) if !words.contains("QOS policy") => update(id, &fields),
        _ => Err(cause),
    })
}

fn with_tasks<'a>(
    fields: &[(&'a str, &'a str)],
    tasks: Option<&'a (&'static str, String)>,
) -> Vec<(&'a str, &'a str)> {
    let tasks = tasks.filter(|(tasks, _)| fields.iter().all(|(key, _)| key != tasks));
    fields.iter().copied().chain(tasks.map(|(key, count)| (*key, count.as_str()))).collect()
}
