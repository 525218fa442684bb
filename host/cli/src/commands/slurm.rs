//! `slotwise slurm undo-order`.

use std::time::Duration;

use anyhow::Result;
use clap::Subcommand;
use slotwise_engines::external::{Undone, undo_order};
use slotwise_formats::text::printable;
use slotwise_server::StateFolder;

use crate::Status;
use crate::client::{Client, Failed};
use crate::output::{self, counted};
use crate::table::few;

/// A daemon that hangs must not stand in the way.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Subcommand)]
pub(crate) enum Slurm {
    /// Take back the priorities that mode `order` has set, whether or not the daemon runs
    UndoOrder,
}

impl Slurm {
    pub(crate) fn execute(self, folder: StateFolder) -> Result<Status> {
        stop_daemon(folder);
        let Undone { jobs, held_cleared, held_left } = match undo_order() {
            Ok(undone) => undone,
            Err(error) => {
                output::note(format_args!("error: {}", printable(&error.to_string())));
                return Ok(Status::Failure);
            }
        };
        let held = match held_cleared {
            0 => String::new(),
            count => format!(", and cleared the site factor of {}", counted(count, "held job")),
        };
        output::text(format_args!(
            "Took slotwise's priority off {}{held}.\n\
            A daemon that starts with `engine.mode` \"order\" sets them again.",
            counted(jobs, "job")
        ))?;
        if !held_left.is_empty() {
            output::warning(format_args!(
                "Slurm hides the site factors of held jobs, and this site sets some of its own, so these are left as they are: {}. If one was held while slotwise was not running, run this again after its release",
                few(&Vec::from_iter(held_left.iter().map(String::as_str)))
            ));
        }
        Ok(Status::Success)
    }
}

/// Slurm alone tells whether the undoing has worked, so a daemon that does not listen is no error yet.
fn stop_daemon(folder: StateFolder) {
    let Ok(client) = Client::new(folder) else { return };
    match client.send(client.post(&["order", "stop"]).timeout(PATIENCE)) {
        Ok(_) | Err(Failed::Unreachable(_)) => {}
        Err(Failed::CutOff) => {
            output::warning("the daemon does not answer, and may go on setting priorities")
        }
        Err(refusal) => {
            output::warning(format_args!("the daemon may go on setting priorities: {refusal}"))
        }
    }
}
