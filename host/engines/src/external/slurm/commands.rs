//! Slurm's command line, which finds its controller through `slurm.conf` or `$SLURM_CONF`.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::process::{Command, Output, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use slotwise_formats::text::excerpt;

use super::error::Error;

/// Variables with which a shell changes what Slurm's commands do.
const STEERING: [&str; 8] =
    ["SACCT_", "SBATCH_", "SLURM_JSON", "SCANCEL_", "SCONTROL_", "SINFO_", "SPRIO_", "SQUEUE_"];

/// Slurm's commands give up on their controller long before this, unless they hang themselves.
const PATIENCE: Duration = Duration::from_secs(120);
/// `squeue` takes over a millisecond to turn a job into JSON.
const PATIENCE_PER_JOB: Duration = Duration::from_millis(10);

/// Without accounting, 24.11 turns down about every second change of partition as "temporarily
/// unavailable" or "interrupted", before it has changed anything. The next try is as likely to pass as the first.
const UPDATE_TRIES: u32 = 12;

/// A daemon has one mode for as long as it runs, so nothing clears this.
static ONLY_QUERIES: AtomicBool = AtomicBool::new(false);

/// From now on, no thread of this process can run any of Slurm's commands but the queries.
pub(super) fn renounce_writing() {
    ONLY_QUERIES.store(true, Ordering::SeqCst);
}

/// Whether the command is known to change nothing in Slurm.
fn is_query<T: AsRef<OsStr>>(program: &str, arguments: &[T]) -> bool {
    let mut words = arguments.iter().map(|it| it.as_ref().as_encoded_bytes());
    match program {
        "sacct" | "sinfo" | "squeue" => true,
        "sacctmgr" | "scontrol" => {
            matches!(words.find(|it| !it.starts_with(b"--")), Some(b"show" | b"ping"))
        }
        _ => false,
    }
}

/// Like [`Command::output`], but it kills a program that takes longer than `patience`.
fn output_within(command: &mut Command, patience: Duration) -> io::Result<Output> {
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (id, (sender, output)) = (Pid::from_raw(child.id() as i32), mpsc::channel());
    std::thread::Builder::new().spawn(move || sender.send(child.wait_with_output()))?;
    output.recv_timeout(patience).unwrap_or_else(|_| {
        let _already_gone = kill(id, Signal::SIGKILL);
        Err(io::ErrorKind::TimedOut.into())
    })
}

fn output_from<T: AsRef<OsStr>>(
    program: &'static str,
    arguments: &[T],
    input: Stdio,
    patience: Duration,
) -> Result<Output, Error> {
    if ONLY_QUERIES.load(Ordering::SeqCst) && !is_query(program, arguments) {
        return Err(Error::NoQuery(program));
    }
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        if STEERING.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes())) {
            command.env_remove(name);
        }
    }
    // Otherwise the list of an array's tasks is cut short, and times are local.
    command.env("SLURM_BITSTR_LEN", "0").env("SLURM_TIME_FORMAT", "%s");
    output_within(command.args(arguments).stdin(input), patience)
        .map_err(|cause| Error::CannotRun { program, cause })
}

/// Returns what the program printed, or what it complained of. A job's name may be in any encoding.
pub(super) fn run<T: AsRef<OsStr>>(
    program: &'static str,
    arguments: &[T],
) -> Result<String, Error> {
    run_over(0, program, arguments)
}

/// As [`run`], for a command that prints the JSON of so many jobs.
pub(super) fn run_over<T: AsRef<OsStr>>(
    jobs: usize,
    program: &'static str,
    arguments: &[T],
) -> Result<String, Error> {
    let patience = PATIENCE + PATIENCE_PER_JOB.mul_f64(jobs as f64);
    let output = output_from(program, arguments, Stdio::null(), patience)?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into());
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    Err(Error::Failed { program, complaint: excerpt(&complaint.trim().replace('\n', "; "), 300) })
}

/// Both streams, however the program ended.
pub(super) fn all_that_it_says(program: &'static str, arguments: &[&str]) -> Result<String, Error> {
    let Output { stdout, stderr, .. } = output_from(program, arguments, Stdio::null(), PATIENCE)?;
    Ok(String::from_utf8_lossy(&[stdout, stderr].concat()).into())
}

/// Has one `scontrol` carry out each line of `script`, and returns what it complained of.
pub(super) fn script(script: String) -> Result<String, Error> {
    let cannot_run = |cause| Error::CannotRun { program: "scontrol", cause };
    let (input, mut feed) = io::pipe().map_err(cannot_run)?;
    let feeder = move || feed.write_all(script.as_bytes());
    std::thread::Builder::new().spawn(feeder).map_err(cannot_run)?;
    let Output { stderr, .. } = output_from::<&str>("scontrol", &[], input.into(), PATIENCE)?;
    Ok(String::from_utf8_lossy(&stderr).into())
}

pub(super) fn update(id: &str, fields: &[(&str, &str)]) -> Result<(), Error> {
    let fields = fields.iter().map(|(key, value)| format!("{key}={value}"));
    let words = Vec::from_iter(["update".into(), format!("JobId={id}")].into_iter().chain(fields));
    for _ in 1..UPDATE_TRIES {
        match run("scontrol", &words) {
            Err(Error::Failed { complaint, .. })
                if ["temporarily unavailable", "Interrupted"]
                    .iter()
                    .any(|it| complaint.contains(it)) => {}
            result => return result.map(drop),
        }
    }
    run("scontrol", &words).map(drop)
}

/// With only the rights of the job's owner.
pub(super) fn update_as(uid: u32, id: &str, fields: &[(&str, &str)]) -> Result<(), Error> {
    let fields = fields.iter().map(|(key, value)| format!("{key}={value}"));
    let words = [format!("--uid={uid}"), "update".into(), format!("JobId={id}")];
    run("scontrol", &Vec::from_iter(words.into_iter().chain(fields))).map(drop)
}

/// It succeeds for any id, so only the next look tells what it did.
pub(super) fn cancel(id: &str, flags: &[&str]) -> Result<(), Error> {
    run("scancel", &[flags, &[id]].concat()).map(drop)
}

pub(super) fn is_answering() -> bool {
    run("scontrol", &["ping"]).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn once_writing_is_renounced_only_queries_are_run() {
        renounce_writing();
        let refused = [
            update("1", &[]),
            cancel("1", &[]),
            run("sbatch", &["show"]).map(drop),
            script("show config".into()).map(drop),
        ];
        assert!(refused.iter().all(|it| matches!(it, Err(Error::NoQuery(_)))));
        assert!(is_query("scontrol", &["--all", "--oneliner", "show", "partition"]));
        assert!(!is_query("scontrol", &["--uid=1", "release", "show"]));
    }

    #[test]
    fn a_command_that_hangs_is_given_up() {
        let hung = output_within(Command::new("sleep").arg("600"), Duration::from_millis(10));
        assert_eq!(hung.unwrap_err().kind(), io::ErrorKind::TimedOut);
        let sound = output_within(Command::new("echo").arg("hi"), PATIENCE);
        assert_eq!(sound.unwrap().stdout, b"hi\n");
    }
}
