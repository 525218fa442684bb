//! The commands that stay until something happens: `wait`, `logs` and `events`.

use std::io::{self, BufRead, BufReader, Write};
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use reqwest::StatusCode;
use slotwise_core::Outcome;
use slotwise_formats::text::printable;
use slotwise_server::StateFolder;
use slotwise_server::wire::{
    self, Blocked, FailedJob, JOB_ENDED, JobFiles, JobQuery, JobRef, Waited,
};

use super::own_files::OwnFiles;
use crate::client::{Client, Failed, across_restarts};
use crate::{Status, output};

const FOLLOW_PACE: Duration = Duration::from_millis(200);
/// `wait` asks what is blocked after this long, and then at twice the interval, up to the second.
const BLOCKED_PACE: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(8));

#[derive(Args)]
pub(crate) struct Wait {
    /// Jobs or arrays [default: all of yours, or for an admin everyone's]
    #[arg(value_name = "ID")]
    jobs: Vec<JobRef>,
    /// Print how many ended in each state, as JSON
    #[arg(long)]
    json: bool,
}

impl Wait {
    pub(super) fn execute(self, client: &Client) -> Result<Status> {
        let (folder, same) = (client.folder().clone(), wire::Wait { jobs: self.jobs.clone() });
        std::thread::spawn(move || report_blocked(folder, &same));
        let wait = wire::Wait { jobs: self.jobs };
        let waited: Waited =
            across_restarts(false, || client.call(client.post(&["wait"]).json(&wait)))?;
        let is_success = waited.states.keys().all(|state| state == Outcome::Succeeded.name());
        if self.json {
            output::json(&waited)?;
        } else if !is_success {
            for FailedJob { id, state, reason } in &waited.failures {
                output::note(printable(&format!("job {id} {state}: {reason}")));
            }
            output::note(
                waited
                    .states
                    .iter()
                    .map(|(state, count)| format!("{count} {state}"))
                    .collect::<Vec<_>>()
                    .join(", "),
            );
        }
        Ok(Status::success_if(is_success))
    }
}

/// Says whenever other jobs become blocked, until the process ends. The wait itself goes on, since
/// a release or a retry may still come, and it is the one to complain if the daemon is gone.
fn report_blocked(folder: StateFolder, wait: &wire::Wait) -> Result<()> {
    let (mut pause, longest) = BLOCKED_PACE;
    std::thread::sleep(pause);
    let (client, mut told) = (Client::new(folder)?, Blocked::default());
    loop {
        let answer = client.call::<Blocked>(client.post(&["wait", "blocked"]).json(wait));
        if let Some(blocked) = answer.ok().filter(|blocked| blocked.jobs != told.jobs) {
            for job in blocked.jobs.iter().filter(|job| !told.jobs.contains(job)) {
                output::note(format_args!(
                    "job {} is blocked: it {}",
                    printable(&job.name),
                    printable(&job.reason)
                ));
            }
            match blocked.count - blocked.jobs.len() as u64 {
                0 => {}
                more => {
                    output::note(format_args!("{more} more are blocked; `slotwise jobs` says why"))
                }
            }
            told = blocked;
        }
        pause = (pause * 2).min(longest);
        std::thread::sleep(pause);
    }
}

#[derive(Args)]
pub(crate) struct Logs {
    /// A job, an array for each of its tasks in turn, or one task as ID.INDEX
    #[arg(value_name = "ID")]
    job: JobRef,
    /// Keep printing until the job has ended
    #[arg(short, long)]
    follow: bool,
    /// Print its script instead, as it was submitted
    #[arg(long, conflicts_with = "follow")]
    script: bool,
}

impl Logs {
    pub(super) fn execute(self, client: &Client) -> Result<()> {
        if self.script {
            let text = client.send(client.get(&["jobs", &self.job.to_string(), "script"]))?;
            return Ok(io::stdout().write_all(&text.bytes().map_err(|_| Failed::CutOff)?)?);
        }
        let query = JobQuery { job: Some(self.job), ..JobQuery::default() };
        let (mut own_files, mut has_files) = (OwnFiles::default(), true);
        for job in super::jobs::fetch(client, query)? {
            let (id, mut offset) = (job.id.to_string(), 0);
            loop {
                let ask = || client.call::<JobFiles>(client.get(&["jobs", &id, "files"]));
                let files = has_files.then(|| across_restarts(true, ask)).transpose()?;
                // If one task of a job has no files of its own, none has.
                let files = files.filter(|it| it.output.is_some() || it.error.is_some());
                has_files = files.is_some();
                let (piece, has_ended) = match (piece_of_log(client, &id, offset), &files) {
                    (Err(Failed::Refused(StatusCode::CONFLICT, _)), Some(files))
                        if files.output.is_some() =>
                    {
                        (Vec::new(), files.ended)
                    }
                    (piece, _) => piece?,
                };
                io::stdout().write_all(&piece).and_then(|()| io::stdout().flush())?;
                offset += piece.len();
                let is_last = piece.is_empty() && (has_ended || !self.follow);
                if let Some(files) = files.filter(|_| piece.is_empty()) {
                    own_files.show(job.id, &files, is_last)?;
                }
                match (is_last, piece.is_empty()) {
                    (true, _) => break,
                    (false, true) => std::thread::sleep(FOLLOW_PACE),
                    (false, false) => {}
                }
            }
        }
        Ok(())
    }
}

/// With whether the job had ended before it was read.
fn piece_of_log(client: &Client, id: &str, offset: usize) -> Result<(Vec<u8>, bool), Failed> {
    across_restarts(true, || {
        let response =
            client.send(client.get(&["jobs", id, "log"]).query(&[("offset", offset)]))?;
        let has_ended = response.headers().get(JOB_ENDED).is_some_and(|ended| ended == "true");
        Ok((response.bytes().map_err(|_| Failed::CutOff)?.into(), has_ended))
    })
}

pub(super) fn events(client: &Client) -> Result<()> {
    for line in BufReader::new(client.send(client.get(&["events"]))?).lines().map_while(Result::ok)
    {
        line.strip_prefix("data: ").map(output::text).transpose()?;
    }
    Err(Failed::Refused(StatusCode::SERVICE_UNAVAILABLE, "the daemon has stopped".into()).into())
}
