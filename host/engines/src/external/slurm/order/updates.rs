//! Sending many updates through one `scontrol`.

use std::collections::BTreeMap;

use slotwise_formats::text::excerpt;

use super::error::OrderError;
use super::field::Field;
use crate::external::slurm::commands;
use crate::external::slurm::listing::{JobRecord, id_of};
use crate::external::slurm::task_list::TaskList;

/// `scontrol` may cut a line at 4,096 bytes. No id is longer than this, nor any list of ids by much.
const IDS_BYTES_MAX: usize = 1000;
/// How many updates one `scontrol` is given, so that a slow controller does not make it time out.
const BATCH_MAX: usize = 600;

/// A job, and its field's new value.
pub(super) type Update<'a> = (&'a JobRecord, i64);

/// An update is one request, even for all the tasks of an array that share a record. Naming only
/// some of those would split the record, and naming the array would reach its other tasks.
fn address(job: &JobRecord) -> String {
    let Some(tasks) = TaskList::of(job) else { return id_of(&job.key(None)).into() };
    let mut list = Vec::from_iter(tasks.parts().take(IDS_BYTES_MAX)).join(",");
    if list.len() > IDS_BYTES_MAX {
        list = format!("{}-{}", tasks.bounds().start(), tasks.bounds().end());
    }
    format!("{}_[{list}]", job.array_job_id)
}

/// The highest values go first, so that the head of the queue is right the soonest.
fn script(field: Field, updates: &[Update<'_>]) -> String {
    let mut lists = BTreeMap::<i64, Vec<String>>::new();
    for &(job, value) in updates {
        let lists = lists.entry(value).or_default();
        match lists.last_mut().filter(|list| list.len() < IDS_BYTES_MAX) {
            Some(list) => list.extend([",", address(job).as_str()]),
            None => lists.push(address(job)),
        }
    }
    let mut script = String::new();
    for (value, lists) in lists.iter().rev() {
        for list in lists {
            script += &format!("update {}={value} JobId={list}\n", field.name());
        }
    }
    script
}

/// Returns Slurm's last complaint, if it had one. A job may have ended or been held since it was
/// seen, so only the next look tells what was done.
pub(super) fn send(field: Field, updates: &[Update<'_>]) -> Result<Option<String>, OrderError> {
    let mut last = None;
    for batch in updates.chunks(BATCH_MAX) {
        let complaints = commands::script(script(field, batch))?;
        let is_denial =
            |line: &&str| line.contains("permission denied") || line.contains("Invalid user id");
        // A site's `job_submit` plugin may deny a few.
        if complaints.lines().filter(is_denial).count() >= batch.len() {
            return Err(OrderError::Denied);
        }
        let complaint = complaints.lines().rfind(|line| !line.ends_with("No error"));
        last = complaint.map(|line| excerpt(line, 200)).or(last);
    }
    Ok(last)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_share_a_line_and_an_array_is_not_split() {
        let job = |job_id| JobRecord { job_id, ..JobRecord::default() };
        let array_task_string = "1-9:2,12%3".into();
        let array = JobRecord { array_job_id: 4, array_task_string, ..job(4) };
        let task = JobRecord { array_job_id: 4, array_task_id: Some(0), ..job(6) };
        assert_eq!(
            script(Field::Priority, &[(&job(3), 7), (&array, 9), (&task, 7)]),
            "update Priority=9 JobId=4_[1,3,5,7,9,12]\nupdate Priority=7 JobId=3,4_0\n"
        );
    }
}
