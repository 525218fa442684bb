//! What `simulate` and `compare` both show and write.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
use slotwise_formats::Error;
use slotwise_formats::workload::{Skipped, Workload};
use slotwise_sim::{FaultCount, ReplaySetup};

use crate::output::{self, counted};

/// The machine, and the rows that were left out.
#[derive(Serialize)]
pub(crate) struct Coverage<'a> {
    pub(crate) processors: u32,
    pub(crate) skipped: u64,
    skipped_because: &'a BTreeMap<&'static str, Skipped>,
}

impl<'a> Coverage<'a> {
    pub(crate) fn of(setup: &'a ReplaySetup) -> Self {
        Self::new(setup.workload(), setup.machine().processors())
    }

    pub(crate) fn new(workload: &'a Workload, processors: u32) -> Self {
        let skipped_because = &workload.skipped;
        let skipped = skipped_because.values().map(|skipped| skipped.rows).sum();
        Self { processors, skipped, skipped_because }
    }
}

pub(crate) fn progress(jobs: usize) -> Result<ProgressBar> {
    let style =
        ProgressStyle::with_template("{wide_bar} {human_pos} of {human_len} jobs, {eta} left")?;
    Ok(ProgressBar::new(jobs as u64).with_style(style).with_finish(ProgressFinish::AndClear))
}

pub(crate) fn report_fault(FaultCount { first, first_at, count }: &FaultCount) {
    output::fault(first);
    output::note(format_args!(
        "    {}, first at time {first_at}",
        counted(*count as usize, "call")
    ));
}

/// A file for results. It is opened before a long replay, so that a bad path is known at once, but
/// what it held is kept until there are results.
pub(crate) struct Destination<'a> {
    path: &'a Path,
    file: File,
}

impl<'a> Destination<'a> {
    pub(crate) fn open(path: &'a Path) -> Result<Self, Error> {
        let file = File::options().create(true).write(true).truncate(false).open(path);
        Ok(Self { path, file: file.map_err(|error| unwritable(path, &error))? })
    }

    pub(crate) fn fill(
        self,
        write: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<(), Error> {
        let fill = || -> Result<()> {
            if self.file.metadata()?.is_file() {
                self.file.set_len(0)?;
            }
            let mut out = BufWriter::new(&self.file);
            write(&mut out)?;
            Ok(out.flush()?)
        };
        fill().map_err(|error| unwritable(self.path, &error))
    }
}

fn unwritable(path: &Path, error: &dyn std::fmt::Display) -> Error {
    Error::new(path, format_args!("cannot be written: {error}"))
}
