//! A line for each job, which costs `squeue` a thirtieth of its JSON, and tells which jobs have changed.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, DefaultHasher, Hash, Hasher, RandomState};

use super::job::Standing;
use crate::external::slurm::commands::run;
use crate::external::slurm::error::Error;

/// Whenever a field of a job's record changes, one of these does. The exceptions are an array's
/// throttle, and in 22.05 the excluded nodes.
const TELLTALES: &str = "State Partition ArrayTaskID SubmitTime RestartCnt EligibleTime Dependency \
    TimeLimit NumNodes MaxNodes NumCPUs NumTasks MinCPUs MinMemory cpus-per-task NTPerNode Threads \
    OverSubscribe Contiguous Feature Licenses Reservation ReqNodes ExcNodes NodeList tres-per-node \
    tres-per-job tres-per-task tres-per-socket cpus-per-tres mem-per-tres Account QOS Name Comment \
    admin_comment exit_code MinTime NTPerCore tres-alloc";

#[derive(Debug, PartialEq)]
pub(super) struct Summary {
    /// Of the telltales.
    pub(super) digest: u64,
    pub(super) standing: Standing,
}

/// By Slurm's id.
pub(super) fn summaries() -> Result<BTreeMap<u32, Summary>, Error> {
    // A job's name may hold anything, so each line ends with what its owner cannot foresee.
    let end = format!("#{:x}", RandomState::new().hash_one(()));
    let fields = ["JobID", "PriorityLong", "Nice", "StartTime", "Reason"].into_iter();
    let fields = Vec::from_iter(fields.chain(TELLTALES.split(' '))).join(":|,");
    let format = format!("--Format={fields}:{end}");
    // Without `--array`, tasks that have records of their own may be folded into one line.
    let flags = ["--noheader", "--all", "--states=all", "--array", "--sort=i", &format];
    parse(&run("squeue", &flags)?, &format!("{end}\n"))
}

fn parse(text: &str, end: &str) -> Result<BTreeMap<u32, Summary>, Error> {
    let mut summaries = BTreeMap::new();
    for line in text.split_terminator(end) {
        let (id, standing, telltales) = split(line).ok_or_else(|| Error::odd_line(line))?;
        let summary = summaries.entry(id).or_insert(Summary { digest: 0, standing });
        let mut hasher = DefaultHasher::new();
        (summary.digest, telltales).hash(&mut hasher);
        summary.digest = hasher.finish();
    }
    Ok(summaries)
}

fn split(line: &str) -> Option<(u32, Standing, &str)> {
    let fields = Vec::from_iter(line.splitn(6, '|'));
    let [id, priority, nice, start, reason, telltales] = fields.try_into().ok()?;
    let (priority, expected_start) = (priority.parse().ok()?, start.parse().ok());
    Some((
        id.parse().ok()?,
        Standing { priority, nice: nice.parse().ok()?, reason: reason.into(), expected_start },
        telltales,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_telltales_change_a_digest_and_a_name_forges_no_line() {
        let read = |text: &str| parse(text, "#1\n").unwrap();
        let first = read("7|5|0|N/A|Priority|PENDING|a\n8|1|0|N/A|None|b#1\n");
        assert_eq!(Vec::from_iter(first.keys()), [&7]);
        let later = read("7|6|0|1800000000|Resources|PENDING|a\n8|1|0|N/A|None|b#1\n");
        assert_eq!(later[&7].digest, first[&7].digest);
        assert_eq!(later[&7].standing.expected_start, Some(1_800_000_000));
        assert_ne!(read("7|5|0|N/A|Priority|RUNNING|a#1\n")[&7].digest, first[&7].digest);
    }
}
