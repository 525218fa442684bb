//! A `<layer>` as a group of tasks.

use slotwise_core::{JobId, SECONDS_MAX, Seconds};

use super::env;
use super::error::{CueError, ElementProblem};
use super::names::{group_name, layer_name};
use super::needs::Needs;
use super::xml::Element;
use crate::job::CommandLine;
use crate::limits::FILE_TASKS_MAX;
use crate::syntax::{Length, count_frames};
use crate::tasks::TaskGroupEntry;

/// For all commands of a file, with the names filled in.
const COMMAND_BYTES_MAX: usize = 32 << 20;

/// What the layers of a file have come to so far.
#[derive(Default)]
pub(super) struct Tally {
    /// Why layers get less than they ask for.
    pub(super) notes: Vec<String>,
    frames: u64,
    command_bytes: usize,
}

pub(super) fn group(
    layer: &Element,
    job_name: &str,
    tally: &mut Tally,
) -> Result<TaskGroupEntry, CueError> {
    let name = layer_name(layer.attribute("name").unwrap_or_default(), layer)?;
    let range = layer.required("range")?.text();
    tally.frames +=
        count_frames(range).map_err(|error| layer.error(ElementProblem::Range(error)))? as u64;
    if tally.frames > FILE_TASKS_MAX {
        return Err(layer.error(ElementProblem::TooManyFrames { limit: FILE_TASKS_MAX }));
    }
    layer.required("chunk")?;
    let minutes = layer.value("timeout", "whole minutes", |text| text.parse::<Seconds>().ok())?;
    let needs = Needs::read(layer)?;
    let mut env = env::stated(layer)?;
    env.extend(env::of_layer(&name, &needs));
    let entry = TaskGroupEntry {
        name: group_name(&name),
        frames: Some(range.into()),
        chunk: layer
            .value("chunk", "a number from 1", |text| text.parse().ok().filter(|&it| it > 0))?,
        command: Some(CommandLine::Shell(command(layer, job_name, &name, tally)?)),
        env,
        request: Some(needs.request()),
        walltime: minutes
            .filter(|&minutes| minutes > 0)
            .map(|minutes| Length(minutes.saturating_mul(60).min(SECONDS_MAX))),
        timeout_is_final: true,
        fit_memory: true,
        ..TaskGroupEntry::default()
    };
    entry.lay_out(JobId(1), JobId(1)).map_err(|error| layer.error(ElementProblem::Group(error)))?;
    if let Some(note) = needs.note {
        tally.notes.push(note);
    }
    Ok(entry)
}

/// Fills in the names that a task does not know: its job's, and its layer's if the group has another.
fn command(
    layer: &Element,
    job_name: &str,
    name: &str,
    tally: &mut Tally,
) -> Result<String, CueError> {
    let mut command = layer.required("cmd")?.text().to_owned();
    let mut tokens = vec![("#JOB#", job_name.to_owned())];
    if group_name(name) != name {
        tokens.extend([("#LAYER#", name.into()), ("#FRAME#", format!("#ZFRAME#-{name}"))]);
    }
    tally.command_bytes += command.len();
    for (token, value) in tokens {
        tally.command_bytes += command.matches(token).count() * value.len();
        if tally.command_bytes > COMMAND_BYTES_MAX {
            let limit_mib = COMMAND_BYTES_MAX >> 20;
            return Err(layer.error(ElementProblem::CommandsTooLong { limit_mib }));
        }
        command = command.replace(token, &value);
    }
    Ok(command)
}
