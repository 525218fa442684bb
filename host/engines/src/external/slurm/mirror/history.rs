//! The jobs that ended while nobody looked, from Slurm's database. Its controller keeps them only for
//! `MinJobAge`.

use std::hash::{BuildHasher, RandomState};

use slotwise_core::Time;

use crate::external::slurm::accounting::exit_status;
use crate::external::slurm::commands::run;
use crate::external::slurm::error::Error;
use crate::external::slurm::listing::{JobRecord, Pairs};

/// How far back it goes at most.
const REACH: Time = 86_400;
/// How long a record may take to reach the database. For as long, the daemon is shown each answer.
const LAG: Time = 60;
/// How long a database that has not answered is left alone.
const RETRY: Time = 30;
const FIELDS: [&str; 17] = [
    "JobIDRaw",
    "JobID",
    "Submit",
    "End",
    "ElapsedRaw",
    "State",
    "ExitCode",
    "UID",
    "GID",
    "User",
    "Account",
    "Partition",
    "NodeList",
    "AllocTRES",
    "TimelimitRaw",
    "JobName",
    "SubmitLine",
];

#[derive(Default)]
pub(super) struct History {
    /// From when the ends are wanted that have not been read.
    since: Option<Time>,
    last_look: Option<Time>,
    /// When the database was last asked, and what it said.
    answer: Option<(Time, Result<Vec<JobRecord>, Error>)>,
}

impl History {
    pub(super) fn want_since(&mut self, time: Time) {
        self.since = Some(self.since.map_or(time, |earlier| earlier.min(time)));
    }

    /// Comes after each look. `prefix` begins the tags of the jobs that were submitted to slotwise.
    pub(super) fn catch_up(&mut self, config: &Pairs, prefix: &str, now: Time) {
        let kept = config.text("MinJobAge").ok().and_then(|it| it.split(' ').next()?.parse().ok());
        if let Some(last) = self.last_look.replace(now)
            && kept.is_some_and(|kept: Time| kept > 0 && now - last > kept / 2)
        {
            self.want_since(last - LAG);
        }
        self.answer.take_if(|(at, answer)| now - *at > if answer.is_ok() { LAG } else { RETRY });
        if config.text("AccountingStorageType").ok() != Some("accounting_storage/slurmdbd") {
            self.since = None;
        }
        if let Some(since) = self.since.filter(|_| self.problem().is_none()) {
            let answer = ask((now - since).clamp(1, REACH), prefix);
            self.since.take_if(|_| answer.is_ok());
            self.answer = Some((now, answer));
        }
    }

    pub(super) fn jobs(&self) -> impl Iterator<Item = &JobRecord> {
        self.answer.iter().flat_map(|(_, answer)| answer.iter().flatten())
    }

    pub(super) fn problem(&self) -> Option<String> {
        let cause = self.answer.as_ref()?.1.as_ref().err()?;
        Some(format!("jobs that ended while slotwise was away may be missing, since {cause}"))
    }
}

fn ask(seconds: Time, prefix: &str) -> Result<Vec<JobRecord>, Error> {
    // A job's name may hold anything, so each field ends with what its owner cannot foresee.
    let end = format!("#{:x}", RandomState::new().hash_one(()));
    let values = [
        format!("--starttime=now-{seconds}"),
        format!("--delimiter={end}"),
        format!("--format={}", FIELDS.join(",")),
    ];
    let flags = [
        "--allusers",
        "--allocations",
        "--duplicates",
        "--noheader",
        "--parsable",
        "--endtime=now",
        "--state=BF,CA,CD,DL,F,NF,OOM,PR,RQ,TO",
    ];
    let text = run("sacct", &[&flags[..], &values.each_ref().map(String::as_str)].concat())?;
    let (fields, own) = (Vec::from_iter(text.split(&end)), format!("--comment={prefix}"));
    let records = fields
        .as_chunks()
        .0
        .iter()
        .filter(|[.., line]: &&[&str; FIELDS.len()]| !line.contains(&own));
    Ok(records.filter_map(parse).collect())
}

/// `None` for what has not run to an end, such as the waiting tasks of an array that was cancelled.
fn parse(fields: &[&str; FIELDS.len()]) -> Option<JobRecord> {
    let [raw, id, submit, end, elapsed, state, exit, rest @ ..] = *fields;
    let [uid, gid, user, account, partition, nodes, totals, limit, name, _] = rest;
    let (array_job_id, array_task_id) = match id.split_once('_') {
        Some((array, task)) => (array.parse().ok()?, Some(task.parse().ok()?)),
        None => (0, None),
    };
    let end_time = end.parse().ok()?;
    Some(JobRecord {
        job_id: raw.trim().parse().ok()?,
        // As in "CANCELLED by 1001".
        job_state: state.split(' ').next()?.into(),
        array_job_id,
        array_task_id,
        submit_time: submit.parse().ok()?,
        start_time: end_time - elapsed.parse::<Time>().ok()?,
        end_time,
        exit_code: exit_status(exit),
        user_id: uid.parse().ok()?,
        group_id: gid.parse().ok()?,
        user_name: user.into(),
        account: account.into(),
        partition: partition.into(),
        nodes: nodes.into(),
        tres_alloc_str: totals.into(),
        time_limit: limit.parse().ok(),
        name: name.into(),
        ..JobRecord::default()
    })
}
