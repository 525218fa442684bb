//! The measurements behind `docs/performance.md`. `cargo xtask bench` builds and runs this.

mod daemon;
mod engines;
mod lab;
mod loading;
mod native;
mod planning;
mod replay;
mod served;
mod soak;
mod work;
mod workload;

use std::path::PathBuf;
use std::process::Command;
use std::{env, thread};

use clap::{Parser, ValueEnum};
use nix::sys::resource::{UsageWho, getrusage};

use lab::{Lab, succeed};
// The source of a bundled policy, compiled into `native`, finds what it imports under this name.
extern crate self as slotwise_sdk;
use native::sdk::{Job, JobId, Order, Place, Result, Time, board, bookable_jobs, cluster, plugin};

// As in the product.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Section {
    /// Against the native baseline, and against `--peer`
    Peers,
    /// Time and memory at 10,000 and 100,000 jobs
    Scale,
    /// Against the same policies, compiled natively
    Sandbox,
    /// Logs of up to a million jobs
    Replay,
    /// Loading policies
    Loading,
    /// The daemon
    Daemon,
    /// 200,000 jobs and 1,000 swaps, over which the daemon must not grow
    Soak,
    /// Counted instructions, which must keep to their budgets; needs valgrind
    Work,
}

#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Arguments {
    /// What to measure; by default everything
    sections: Vec<Section>,
    /// The slotwise to measure; by default the one beside this program
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// Another planner: a command that takes a scenario and prints a plan
    #[arg(long, value_name = "COMMAND")]
    peer: Option<String>,
    /// A large plugin, for the time that it takes to load
    #[arg(long, value_name = "FILE", default_value = "examples/policies/python/plugin.wasm")]
    plugin: PathBuf,
    /// Measure nothing, and print a scenario of this kind, to profile
    #[arg(long, value_name = "WORKLOAD")]
    print: Option<workload::Kind>,
    /// How many jobs wait in it
    #[arg(long, requires = "print", default_value_t = 10_000)]
    jobs: u32,
    /// Measures against an engine's own scheduler; `cargo xtask test-engine --measure` passes it
    #[arg(long, hide = true)]
    against: Option<String>,
    /// Runs a command and prints its peak memory in KiB, which only its parent can learn
    #[arg(long, hide = true, num_args = 1.., allow_hyphen_values = true)]
    peak_of: Vec<String>,
}

fn main() -> anyhow::Result<()> {
    let arguments = Arguments::parse();
    if let Some((program, rest)) = arguments.peak_of.split_first() {
        succeed(Command::new(program).args(rest))?;
        println!("{}", getrusage(UsageWho::RUSAGE_CHILDREN)?.max_rss());
        return Ok(());
    }
    if let Some(kind) = arguments.print {
        println!("{}", kind.scenario(arguments.jobs));
        return Ok(());
    }
    let thread = thread::Builder::new().stack_size(slotwise_sandbox::THREAD_STACK_BYTES);
    let measured = thread.spawn(move || measure(&arguments))?.join();
    measured.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn measure(arguments: &Arguments) -> anyhow::Result<()> {
    let Arguments { sections, binary, peer, plugin, against, .. } = arguments;
    let beside = env::current_exe()?.with_file_name("slotwise");
    let lab = Lab::of(binary.as_ref().unwrap_or(&beside).canonicalize()?)?;
    if let Some(engine) = against {
        return engines::against(&lab, engine);
    }
    for section in if sections.is_empty() { Section::value_variants() } else { sections } {
        match section {
            Section::Peers => planning::against_peers(&lab, peer.as_deref()),
            Section::Scale => planning::at_scale(&lab),
            Section::Sandbox => native::against_sandbox(&lab),
            Section::Replay => replay::run(&lab),
            Section::Loading => loading::run(&lab, plugin),
            Section::Daemon => daemon::run(&lab),
            Section::Soak => soak::run(&lab),
            Section::Work => work::run(&lab),
        }?;
    }
    Ok(())
}
