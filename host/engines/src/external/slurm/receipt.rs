//! The link that each run of a job submitted to slotwise leaves beside its log.
//!
//! A controller that crashes forgets its last seconds, and any forgets a job minutes after its end.
//! So a run makes its *receipt* before anything else, and a second copy that finds it does nothing.
//! The link points at `STATUS:ID:START`, where the status is `started` until the command has ended.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use slotwise_core::Time;

use crate::local::Launch;

/// What the run's script puts after the status.
pub(super) const SHELL_SUFFIX: &str = ":$SLURM_JOB_ID:$(command -p date +%s)";

#[derive(Clone, Copy)]
pub(super) struct Receipt {
    /// The command's exit status, and when it ended.
    pub(super) end: Option<(i32, Time)>,
    /// Slurm's id, and when it began. A run that slotwise 1.0 submitted does not say.
    pub(super) beginning: Option<(u32, Time)>,
}

pub(super) fn path(output: &Path, launch: &Launch) -> PathBuf {
    output.with_extension(format!("{}.receipt", launch.attempt.number()))
}

impl Receipt {
    pub(super) fn of(launch: &Launch) -> Option<Self> {
        let link = path(&launch.output, launch);
        let target = link.read_link().ok()?;
        let mut words = target.to_str().unwrap_or_default().split(':');
        let status = words.next().and_then(|it| it.parse().ok());
        let id = words.next().and_then(|it| it.parse().ok());
        let start = words.next().and_then(|it| it.parse::<u32>().ok()).map(Time::from);
        let written = || link.symlink_metadata().map_or(0, |it| it.mtime());
        Some(Self { end: status.map(|status| (status, written())), beginning: id.zip(start) })
    }
}
