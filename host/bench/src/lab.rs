//! What all measurements share: the binary, a folder, and ways to time.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

/// The baseline, the peers' workloads and real logs, which are not part of the repository.
const OUTSIDE: &str = "../shared";

pub(crate) struct Lab {
    pub(crate) binary: PathBuf,
    /// Under `target`, since the system's temporary folder may be in memory.
    pub(crate) folder: TempDir,
}

impl Lab {
    pub(crate) fn of(binary: PathBuf) -> Result<Self> {
        Ok(Self { folder: TempDir::new_in(binary.with_file_name(""))?, binary })
    }

    /// Cargo's library path would slow the start of every process.
    pub(crate) fn slotwise(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(arguments).current_dir(&self.folder).env_remove("LD_LIBRARY_PATH");
        command
    }

    /// Returns the file's whole path.
    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<String> {
        let path = self.folder.path().join(name);
        fs::write(&path, contents)?;
        Ok(path.display().to_string())
    }

    /// The time of one cycle, which must have gone well.
    pub(crate) fn cycle(&self, scenario: &str) -> Result<Duration> {
        let plan: Value =
            serde_json::from_slice(&output(&mut self.slotwise(&["plan", scenario, "--json"]))?)?;
        for key in ["faults", "unplanned"] {
            ensure!(plan[key][0].is_null(), "{scenario}: {}", plan[key][0]);
        }
        Ok(Duration::from_secs_f64(plan["cycle_seconds"].as_f64().context("no cycle_seconds")?))
    }

    pub(crate) fn peak_megabytes(&self, arguments: &[&str]) -> Result<u64> {
        let mut parent = Command::new(std::env::current_exe()?);
        let printed = output(parent.arg("--peak-of").arg(&self.binary).args(arguments))?;
        Ok(String::from_utf8(printed)?.trim().parse::<u64>()? * 1024 / 1_000_000)
    }
}

/// A file from outside the repository. If it is not at hand, says what is skipped.
pub(crate) fn outside(path: &str) -> Option<PathBuf> {
    let found = Path::new(OUTSIDE).join(path).canonicalize();
    found.inspect_err(|_| println!("skipped: there is no {OUTSIDE}/{path}")).ok()
}

pub(crate) fn output(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed");
    Ok(output.stdout)
}

pub(crate) fn succeed(command: &mut Command) -> Result<()> {
    output(command.stdout(Stdio::null())).map(drop)
}

pub(crate) fn timed(work: impl FnOnce() -> Result<()>) -> Result<Duration> {
    let began = Instant::now();
    work().map(|()| began.elapsed())
}

/// The best time of each contestant. They take turns, so that a busy moment hits them alike.
pub(crate) fn best_of<T, const N: usize>(
    rounds: usize,
    contestants: [T; N],
    mut measure: impl FnMut(&T) -> Result<Duration>,
) -> Result<[Duration; N]> {
    let mut best = [Duration::MAX; N];
    for _ in 0..rounds {
        for (best, contestant) in best.iter_mut().zip(&contestants) {
            *best = measure(contestant)?.min(*best);
        }
    }
    Ok(best)
}
