//! What slotwise says of itself to editors, shells and `man`.

use std::path::Path;

use anyhow::{Context, Result};
use clap::{CommandFactory, ValueEnum};
use clap_complete::Shell;
use slotwise_formats::schema;

use crate::{Arguments, Status, output};

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum FileKind {
    /// For `serve`
    Config,
    /// For `plan` and `test`
    Scenario,
    /// For `run`
    JobFile,
}

pub(crate) fn schema(kind: FileKind) -> Result<Status> {
    let schema = match kind {
        FileKind::Config => schema::of_config(),
        FileKind::Scenario => schema::of_scenario(),
        FileKind::JobFile => schema::of_job_file(),
    };
    output::text(format_args!("{schema:#}"))?;
    Ok(Status::Success)
}

pub(crate) fn completions(shell: Shell) -> Result<Status> {
    // Writing straight into a pipe, it would panic if that closes.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "slotwise", &mut script);
    output::text(String::from_utf8(script)?.trim_end())?;
    Ok(Status::Success)
}

pub(crate) fn man_pages(folder: &Path) -> Result<Status> {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(Arguments::command(), folder))
        .with_context(|| format!("{}: cannot be written", folder.display()))?;
    Ok(Status::Success)
}
