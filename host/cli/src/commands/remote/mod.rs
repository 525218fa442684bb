//! The commands that talk to a daemon.

mod actions;
mod dashboard;
mod elastic;
mod facts;
mod gang;
mod jobs;
mod needs;
mod nodes;
mod notes;
mod opencue;
mod own_files;
mod policy;
mod prune;
mod shell;
mod shrink;
mod standings;
mod submit;
mod update;
mod usage;
mod watch;

pub(crate) use actions::check_state_flag;
use actions::{Filters, Targets};
use anyhow::Result;
use clap::{Args, Subcommand};
pub(crate) use opencue::note_ignored;
pub(crate) use shell::ShellJob;
use slotwise_server::wire::Action;
pub(crate) use submit::submission_of;

use crate::client::Client;
use crate::{Status, output};

#[derive(Subcommand)]
pub(crate) enum Remote {
    /// Submit a batch script, a command, or the jobs of an OpenCue spec, and print each id
    Submit(Box<submit::Submit>),
    /// Open an interactive shell, or run a command, on units that are granted for it
    Shell(Box<shell::Shell>),
    /// Cancel a shell's job once its client has gone; the client starts this itself
    #[command(hide = true)]
    ShellGuard(shell::ShellGuard),
    /// List jobs, with their predicted starts
    Jobs(jobs::Jobs),
    /// Say why a job waits, who decided that, and when it should start
    Explain(jobs::Explain),
    /// Wait until jobs have ended; fail if any did not succeed
    Wait(watch::Wait),
    /// Print a job's output
    Logs(watch::Logs),
    /// Change a waiting job, or as an admin the walltime of a running one
    Update(update::Update),
    /// Call jobs off, stopping those that run
    Cancel(Filters),
    /// Keep waiting jobs from starting
    Hold(Filters),
    /// Let held jobs start
    Release(Filters),
    /// Run ended jobs again
    Retry(Targets),
    /// Give up on jobs, so that they count as finished
    Waive(Targets),
    /// Return some nodes of a running job
    Shrink(shrink::Shrink),
    /// Say how an elastic job, or one of its processes, is getting on
    Report(elastic::Report),
    /// Report the resource-seconds that jobs have held
    Usage(usage::Usage),
    /// Remove ended jobs and their output; what they held stays in `usage`
    Prune(prune::Prune),
    /// List the nodes
    Nodes(Json),
    /// Take nodes out of use, now or between two dates
    Drain(nodes::Drain),
    /// Put drained nodes, or a paused queue, back in use
    Resume(nodes::Resume),
    /// Look at the daemon's policies, try others, or swap them
    #[command(subcommand)]
    Policy(policy::Policy),
    /// Feed policies with data about the site or its nodes
    #[command(subcommand)]
    Fact(facts::Fact),
    /// Print a link to the dashboard, and keep it working until interrupted
    Dashboard(dashboard::Dashboard),
    /// Print the cluster at this moment as a JSON scenario, for `plan`
    Capture,
    /// Print what happens, one JSON object to a line, until interrupted
    Events,
}

#[derive(Args)]
pub(crate) struct Json {
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
}

impl Remote {
    pub(crate) fn execute(self, client: &Client) -> Result<Status> {
        match self {
            Self::Submit(submit) => return submit.execute(client),
            Self::Shell(shell) => return shell.execute(client),
            Self::ShellGuard(guard) => guard.execute(client)?,
            Self::Jobs(jobs) => jobs.execute(client)?,
            Self::Explain(explain) => explain.execute(client)?,
            Self::Wait(wait) => return wait.execute(client),
            Self::Logs(logs) => logs.execute(client)?,
            Self::Update(update) => update.execute(client)?,
            Self::Cancel(filters) => return filters.apply(client, Action::Cancel),
            Self::Hold(filters) => return filters.apply(client, Action::Hold),
            Self::Release(filters) => return filters.apply(client, Action::Release),
            Self::Retry(targets) => return targets.apply(client, Action::Retry),
            Self::Waive(targets) => return targets.apply(client, Action::Waive),
            Self::Shrink(shrink) => shrink.execute(client)?,
            Self::Report(report) => report.execute(client)?,
            Self::Usage(usage) => usage.execute(client)?,
            Self::Prune(prune) => return prune.execute(client),
            Self::Nodes(Json { json }) => nodes::list(client, json)?,
            Self::Drain(drain) => drain.execute(client)?,
            Self::Resume(resume) => resume.execute(client)?,
            Self::Policy(policy) => return policy.execute(client),
            Self::Fact(fact) => fact.execute(client)?,
            Self::Dashboard(dashboard) => dashboard.execute(client)?,
            Self::Capture => output::text(client.send(client.get(&["capture"]))?.text()?)?,
            Self::Events => watch::events(client)?,
        }
        Ok(Status::Success)
    }
}
