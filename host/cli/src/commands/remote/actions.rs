//! `slotwise cancel`, `hold`, `release`, `retry` and `waive`.

use std::path::Path;

use anyhow::{Result, ensure};
use clap::Args;
use slotwise_server::wire::{Acted, Action, JobRef, LIVE_STATES, Selected, Selection, Target};

use crate::client::{Client, Failed};
use crate::output::counted;
use crate::{Status, output};

#[derive(Args)]
pub(crate) struct Targets {
    /// A whole job by its id, or some of its tasks as ID.INDEX, ID.GROUP or ID.GROUP.NUMBER
    #[arg(required = true, value_name = "ID")]
    jobs: Vec<JobRef>,
}

#[derive(Args)]
pub(crate) struct Filters {
    /// A whole job by its id, or some of its tasks as ID.INDEX, ID.GROUP or ID.GROUP.NUMBER; or a
    /// range of ids such as 10-20, or of tasks such as 5.10-20
    #[arg(value_name = "ID")]
    jobs: Vec<Target>,
    /// Only this user's jobs. Without it, a filter or a range of ids takes only your own
    #[arg(short, long)]
    user: Option<String>,
    /// Every user's jobs; for admins
    #[arg(long, conflicts_with = "user")]
    all_users: bool,
    /// Only jobs with exactly this name. A job with no name goes by its command
    #[arg(short, long)]
    name: Option<String>,
    /// Only this queue's
    #[arg(short, long)]
    queue: Option<String>,
    /// Only those in this state
    #[arg(long, value_name = "STATE", value_parser = LIVE_STATES)]
    only: Option<String>,
}

/// Its word in a route, and what is said of a job afterwards.
fn words(action: Action) -> (&'static str, &'static str) {
    match action {
        Action::Cancel => ("cancel", "cancelled"),
        Action::Hold => ("hold", "held"),
        Action::Release => ("release", "released"),
        Action::Retry => ("retry", "retried"),
        Action::Waive => ("waive", "waived"),
    }
}

/// `--state` names the daemon's folder in every command, but reads like a filter.
pub(crate) fn check_state_flag(folder: &Path) -> Result<()> {
    let state =
        LIVE_STATES.into_iter().find(|&state| folder == Path::new(state) && !folder.exists());
    let Some(state) = state else { return Ok(()) };
    anyhow::bail!(
        "--state names the daemon's folder; for the jobs in a state, write --only {state}"
    )
}

impl Targets {
    /// A job that is refused does not keep the others from being tried.
    pub(super) fn apply(self, client: &Client, action: Action) -> Result<Status> {
        let mut status = Status::Success;
        for job in self.jobs {
            match client.call::<Acted>(client.post(&["jobs", &job.to_string(), words(action).0])) {
                Err(refused @ Failed::Refused(..)) => {
                    output::note(format_args!("error: {refused}"));
                    status = Status::Failure;
                }
                acted => {
                    for amendment in acted?.amendments {
                        output::note(format_args!("note: job {job}: {}", amendment.as_unapplied()));
                    }
                }
            }
        }
        Ok(status)
    }
}

impl Filters {
    pub(super) fn apply(self, client: &Client, action: Action) -> Result<Status> {
        let Self { jobs, user, all_users, name, queue, only: state } = self;
        let filters = Selection { jobs: Vec::new(), user, all_users, name, queue, state };
        if filters == Selection::default() {
            ensure!(!jobs.is_empty(), "say which jobs: by ID, --user, --name, --queue or --only");
            let single = |target: &Target| match target {
                Target::Job(job) if job.as_range().is_none() => Some(job.clone()),
                _ => None,
            };
            if let Some(jobs) = jobs.iter().map(single).collect() {
                return Targets { jobs }.apply(client, action);
            }
        }
        let (route, done) = words(action);
        let request = client.post(&["selection", route]).json(&Selection { jobs, ..filters });
        let Selected { jobs, others } = client.call(request)?;
        if jobs > 0 {
            output::text(format_args!("{done} {}", counted(jobs as usize, "job")))?;
        } else {
            output::note(format_args!("error: no job matches that can be {done}"));
        }
        if others > 0 {
            output::note(format_args!(
                "note: this leaves out {} of other users; to include them, add --user or --all-users",
                counted(others as usize, "job")
            ));
        }
        Ok(Status::success_if(jobs > 0))
    }
}
