//! Handing work to a child process, and waiting for it.

use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

use slotwise_core::Interrupt;
use slotwise_formats::text::excerpt;

use super::task::{ALLOCATION_FAILED, OUT_OF_MEMORY, OUT_OF_TIME, REFUSED};
use super::task::{CompileError, Step, Task};
use crate::Sandbox;

const LOOK_EVERY: Duration = Duration::from_millis(5);
/// A child is given up on if it gets less than this fraction of one processor.
const PATIENCE_FACTOR: u32 = 30;
const PATIENCE_MIN: Duration = Duration::from_secs(60);
/// Each thread takes memory, and whether a plugin fits should not depend on the machine.
const THREADS_MAX: usize = 4;
const LAST_WORDS_BYTES_MAX: u64 = 4096;

static SUBCOMMAND: OnceLock<&'static str> = OnceLock::new();

/// From now on, plugins that are not bundled are compiled by running this program again with this
/// one argument. It must then call [`work_for_parent`](super::work_for_parent).
///
/// A program that does not call this, such as a test, compiles in its own process with no limits.
pub fn compile_in_children(subcommand: &'static str) {
    SUBCOMMAND.get_or_init(|| subcommand);
}

pub(crate) fn has_children() -> bool {
    SUBCOMMAND.get().is_some()
}

/// The code of a plugin, which is known to load and to start within the limits.
pub(crate) fn compile(sandbox: &Sandbox, plugin: &[u8]) -> Result<Vec<u8>, CompileError> {
    let code = delegate(sandbox, Step::Compile, plugin)?;
    delegate(sandbox, Step::Start, &code)?;
    Ok(code)
}

fn delegate(sandbox: &Sandbox, step: Step, input: &[u8]) -> Result<Vec<u8>, CompileError> {
    let task = Task::new(step, sandbox, input.len());
    let threads = thread::available_parallelism().map_or(1, usize::from).min(THREADS_MAX);
    // This path stays valid when an upgrade replaces the binary.
    let mut child = Command::new("/proc/self/exe")
        .arg0("slotwise")
        .args(SUBCOMMAND.get())
        .env("RAYON_NUM_THREADS", threads.to_string())
        // A terminal's signals are for the parent to act on.
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let (Some(stdin), Some(stdout), Some(stderr)) = pipes else { unreachable!("all are piped") };
    let (status, (output, last_words)) = thread::scope(|scope| {
        let talk = || exchange(&task, input, stdin, stdout, stderr);
        // Without that thread the pipes are closed, and the child soon ends.
        let talker = thread::Builder::new().spawn_scoped(scope, talk);
        let status = wait(&mut child, &task, &sandbox.interrupt);
        let _it_has_ended_already = child.kill();
        child.wait()?;
        let said = talker?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        Ok::<_, CompileError>((status?, said?))
    })?;
    if output.len() as u64 > task.output_bytes_max() {
        return Err(CompileError::TooMuchCode(task.output_bytes_max()));
    }
    Err(match status.code().and_then(|code| u8::try_from(code).ok()) {
        Some(0) => return Ok(output),
        Some(REFUSED) => CompileError::Refused(excerpt(&String::from_utf8_lossy(&output), 2000)),
        Some(ALLOCATION_FAILED) => CompileError::AllocationFailed(step),
        Some(OUT_OF_MEMORY) => CompileError::OutOfMemory { step, bytes: task.memory_bytes },
        Some(OUT_OF_TIME) => CompileError::OutOfTime { step, time: task.processor_time },
        _ => CompileError::Crashed { step, status, last_words },
    })
}

/// The child's output, and what it said on standard error. It reads all its input before it writes.
fn exchange(
    task: &Task,
    input: &[u8],
    mut stdin: ChildStdin,
    stdout: ChildStdout,
    stderr: ChildStderr,
) -> io::Result<(Vec<u8>, String)> {
    let line = serde_json::to_string(task)? + "\n";
    let _its_status_says_why =
        stdin.write_all(line.as_bytes()).and_then(|()| stdin.write_all(input));
    drop(stdin);
    let (mut output, mut said) = (Vec::new(), Vec::new());
    stdout.take(task.output_bytes_max() + 1).read_to_end(&mut output)?;
    stderr.take(LAST_WORDS_BYTES_MAX).read_to_end(&mut said)?;
    let said = excerpt(&String::from_utf8_lossy(&said).trim().replace('\n', " "), 400);
    Ok((output, if said.is_empty() { said } else { format!(": {said}") }))
}

fn wait(child: &mut Child, task: &Task, interrupt: &Interrupt) -> Result<ExitStatus, CompileError> {
    let patience = task.processor_time.saturating_mul(PATIENCE_FACTOR).max(PATIENCE_MIN);
    let began = Instant::now();
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        if interrupt.is_raised() {
            return Err(CompileError::Interrupted);
        }
        if began.elapsed() > patience {
            return Err(CompileError::Starved { step: task.step, time: patience });
        }
        thread::sleep(LOOK_EVERY);
    }
}
