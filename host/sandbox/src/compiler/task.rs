//! What a parent and its child agree on.
//!
//! The child reads a [`Task`] as one line of JSON, and then its input. It writes its output, and
//! tells by its exit status what that is.

use std::ffi::OsString;
use std::fmt;
use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};
use slotwise_formats::policy::Limits;

use crate::Sandbox;

/// The output says why the plugin is refused.
pub(super) const REFUSED: u8 = 1;
/// The system gave the child no more memory. The program's allocator exits with this.
pub(super) const ALLOCATION_FAILED: u8 = 2;
pub(super) const OUT_OF_MEMORY: u8 = 3;
pub(super) const OUT_OF_TIME: u8 = 4;

const MIB: f64 = (1 << 20) as f64;
/// What the program itself needs to start an instance.
const OWN_BYTES: u64 = 64 << 20;
/// The least time that starting an instance gets, however little a call does.
const START_TIME_MIN: Duration = Duration::from_secs(2);

/// What a child does.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub enum Step {
    /// From a plugin's file to its code.
    Compile,
    /// Loads the code, and has an instance describe itself.
    Start,
}

impl Step {
    fn memory_key(self) -> &'static str {
        match self {
            Self::Compile => "limits.compile_memory",
            Self::Start => "limits.memory",
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Compile => "compile",
            Self::Start => "start",
        })
    }
}

#[derive(Deserialize, Serialize)]
pub(super) struct Task {
    pub(super) step: Step,
    pub(super) parent: u32,
    pub(super) limits: Limits,
    pub(super) counts_fuel: bool,
    /// Where the code of libraries is kept. Unlike a path, it need not be UTF-8 to be sent.
    pub(super) cache: Option<OsString>,
    /// Resident, and not mapped from a file.
    pub(super) memory_bytes: u64,
    /// Of all threads together. A busy machine does not use it up.
    pub(super) processor_time: Duration,
}

impl Task {
    pub(super) fn new(step: Step, sandbox: &Sandbox, input_bytes: usize) -> Self {
        let Sandbox { limits, counts_fuel, .. } = *sandbox;
        let cache = sandbox.cache.as_ref().map(|cache| cache.root().into());
        let mib = input_bytes as f64 / MIB;
        let (memory_bytes, processor_time) = match step {
            Step::Compile => (
                (limits.compile_memory.as_u64() as f64 * (1.0 + mib / 4.0)) as u64,
                limits.compile_time.0.mul_f64(1.0 + 2.0 * mib),
            ),
            Step::Start => {
                let tables = u64::from(limits.table_elements) * size_of::<usize>() as u64;
                let beside_memories = OWN_BYTES + tables + 4 * input_bytes as u64;
                (
                    limits.memory.as_u64().saturating_add(beside_memories),
                    limits.compile_time.0 + limits.time.0.max(START_TIME_MIN),
                )
            }
        };
        Self {
            step,
            parent: std::process::id(),
            limits,
            counts_fuel,
            cache,
            memory_bytes,
            processor_time,
        }
    }

    /// The most code that a parent takes. Honest code is under a tenth of what compiling it takes.
    pub(super) fn output_bytes_max(&self) -> u64 {
        self.memory_bytes / 4
    }
}

/// Why a child process did not deliver a plugin's code.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum CompileError {
    /// The child's own [`LoadError`](crate::LoadError).
    #[error("{0}")]
    Refused(String),
    #[error(
        "needs more than {} of memory to {step}; simplify the plugin, or raise {}",
        ByteSize(*bytes),
        step.memory_key()
    )]
    OutOfMemory { step: Step, bytes: u64 },
    #[error(
        "needs more memory to {0} than a process may take here; simplify the plugin, or raise `ulimit -d` and `ulimit -v`"
    )]
    AllocationFailed(Step),
    #[error(
        "needs more than {:.1} s of processor time to {step}; simplify the plugin, or raise limits.compile_time",
        time.as_secs_f64()
    )]
    OutOfTime { step: Step, time: Duration },
    #[error(
        "did not {step} within {:.0} s; try again when the machine is less busy, or raise limits.compile_time",
        time.as_secs_f64()
    )]
    Starved { step: Step, time: Duration },
    #[error(
        "compiles to more than {} of code; simplify the plugin, or raise limits.compile_memory",
        ByteSize(*.0)
    )]
    TooMuchCode(u64),
    #[error("did not {step}, since the process for that ended with {status}{last_words}")]
    Crashed { step: Step, status: std::process::ExitStatus, last_words: String },
    #[error("cannot be compiled, since no process can be run for that: {0}")]
    NoProcess(#[from] std::io::Error),
    #[error("was not compiled, since it is no longer wanted")]
    Interrupted,
}
