//! What the commands that replay logs have in common.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::thread;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
use slotwise_formats::Error;
use slotwise_formats::workload::{Skipped, Workload};
use slotwise_sandbox::THREAD_STACK_BYTES;
use slotwise_sim::{FaultCount, ReplaySetup};

use crate::output::{self, counted};

/// The machine, the rows that were left out, and what else bends the replay.
#[derive(Serialize)]
pub(crate) struct Coverage<'a> {
    pub(crate) processors: u32,
    pub(crate) skipped: u64,
    skipped_because: &'a BTreeMap<&'static str, Skipped>,
    pub(crate) notes: &'a BTreeSet<String>,
}

impl<'a> Coverage<'a> {
    pub(crate) fn of(setup: &'a ReplaySetup) -> Self {
        Self::new(setup.workload(), setup.machine().processors())
    }

    pub(crate) fn new(workload: &'a Workload, processors: u32) -> Self {
        let skipped_because = &workload.skipped;
        let skipped = skipped_because.values().map(|skipped| skipped.rows).sum();
        Self { processors, skipped, skipped_because, notes: &workload.notes }
    }
}

pub(crate) fn progress(jobs: usize) -> Result<ProgressBar> {
    let style =
        ProgressStyle::with_template("{wide_bar} {human_pos} of {human_len} jobs, {eta} left")?;
    Ok(ProgressBar::new(jobs as u64).with_style(style).with_finish(ProgressFinish::AndClear))
}

/// The results, in the order of the items. The threads can run policies.
pub(crate) fn on_all_cores<T: Send, R: Send>(
    items: Vec<T>,
    work: impl Fn(T) -> R + Sync,
) -> Result<Vec<R>> {
    let workers = thread::available_parallelism().map_or(1, usize::from).min(items.len());
    let waiting = Mutex::new(items.into_iter().enumerate());
    let work = || {
        let next = || waiting.lock().unwrap_or_else(PoisonError::into_inner).next();
        Vec::from_iter(std::iter::from_fn(next).map(|(index, item)| (index, work(item))))
    };
    let mut results = thread::scope(|scope| -> Result<Vec<_>> {
        let spawn =
            |_| thread::Builder::new().stack_size(THREAD_STACK_BYTES).spawn_scoped(scope, work);
        let threads = (0..workers).map(spawn).collect::<Result<Vec<_>, _>>()?;
        let ended = threads.into_iter().map(|thread| thread.join());
        Ok(ended
            .flat_map(|ended| ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect())
    })?;
    results.sort_by_key(|&(index, _)| index);
    Ok(results.into_iter().map(|(_, result)| result).collect())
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
