//! The child process: one thread does the work, and the main one holds it to its limits.

use std::io::{self, BufRead, Read, Write};
use std::path::Path;
use std::process::ExitCode;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{fs, thread};

use nix::sys::resource::{Resource, UsageWho, getrusage, setrlimit};
use nix::sys::signal::Signal;
use nix::sys::time::TimeValLike;

use super::task::{OUT_OF_MEMORY, OUT_OF_TIME, REFUSED, Step, Task};
use crate::code::{Code, compile_here};
use crate::{Digest, LoadError, Plugin, Sandbox, THREAD_STACK_BYTES};

/// A few threads fill some tens of megabytes in this time.
const LOOK_EVERY: Duration = Duration::from_millis(5);
/// A status that the parent reports as a crash, with what is on standard error.
const BROKEN: u8 = 70;

/// All that a child does. If an allocation fails meanwhile, the program should exit with 2.
pub fn work_for_parent() -> ExitCode {
    ExitCode::from(supervise().unwrap_or_else(|error| {
        let _nobody_listens = writeln!(io::stderr(), "{error}");
        BROKEN
    }))
}

fn supervise() -> io::Result<u8> {
    nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
    let (mut line, mut input) = (String::new(), Vec::new());
    io::stdin().lock().read_line(&mut line)?;
    let task: Task = serde_json::from_str(&line)?;
    if std::os::unix::process::parent_id() != task.parent {
        return Err(io::Error::other("the parent has gone"));
    }
    setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
    // If the machine runs out of memory first, the kernel should end this process and no other.
    let _it_is_only_a_preference = fs::write("/proc/self/oom_score_adj", "1000");
    io::stdin().read_to_end(&mut input)?;

    let Task { memory_bytes, processor_time, .. } = task;
    let (done, result) = mpsc::channel();
    thread::Builder::new()
        .stack_size(THREAD_STACK_BYTES)
        .spawn(move || drop(done.send(work(&task, &input))))?;
    let (status, output) = loop {
        match result.recv_timeout(LOOK_EVERY) {
            Ok(Ok(output)) => break (0, output),
            Ok(Err(refusal)) => break (REFUSED, refusal.to_string().into_bytes()),
            // The panic has been printed.
            Err(RecvTimeoutError::Disconnected) => return Ok(BROKEN),
            Err(RecvTimeoutError::Timeout) => {}
        }
        if resident_bytes()? > memory_bytes {
            return Ok(OUT_OF_MEMORY);
        }
        if time_used()? > processor_time {
            return Ok(OUT_OF_TIME);
        }
    };
    let mut stdout = io::stdout().lock();
    stdout.write_all(&output).and_then(|()| stdout.flush()).map(|()| status)
}

fn work(task: &Task, input: &[u8]) -> Result<Vec<u8>, LoadError> {
    let sandbox =
        Sandbox::build(task.limits, task.cache.as_ref().map(Path::new), task.counts_fuel)?;
    match task.step {
        Step::Compile => compile_here(&sandbox, input),
        Step::Start => {
            let code = Code::load(&sandbox, input)?;
            Plugin::of(&sandbox, &code, Digest::of(&[])).map(|_| Vec::new())
        }
    }
}

/// `RLIMIT_DATA` would count what the allocator has only reserved, which is a gigabyte at a time.
fn resident_bytes() -> io::Result<u64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let kib = |key: &str| {
        let value = status.lines().find_map(|line| line.strip_prefix(key))?;
        value.trim_end_matches("kB").trim().parse::<u64>().ok()
    };
    let resident = kib("RssAnon:").or_else(|| kib("VmRSS:"));
    let resident = resident.ok_or_else(|| io::Error::other("/proc does not tell of memory"))?;
    Ok((resident + kib("VmSwap:").unwrap_or(0)) << 10)
}

fn time_used() -> io::Result<Duration> {
    let usage = getrusage(UsageWho::RUSAGE_SELF)?;
    let time = usage.user_time() + usage.system_time();
    Ok(Duration::from_micros(time.num_microseconds().unsigned_abs()))
}
