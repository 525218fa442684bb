//! The `slotwise` binary: arguments in, tables and JSON out.

mod allocator;
mod audit;
mod client;
mod commands;
mod figures;
mod gantt;
mod output;
mod policy_flags;
mod replaying;
mod scenario_replay;
mod table;
mod trace_flags;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use client::Client;
use slotwise_server::StateFolder;
use tracing_subscriber::EnvFilter;

/// The only argument of a process that compiles a plugin for another. It is no command for people.
const COMPILE_FOR_PARENT: &str = "compile-for-parent";

/// A batch scheduler whose policies are sandboxed WebAssembly components
#[derive(Parser)]
#[command(version, max_term_width = 100)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// The daemon's state folder [default: ~/.local/state/slotwise, or /var/lib/slotwise]
    #[arg(long, global = true, env = "SLOTWISE_STATE", value_name = "DIR", hide_env_values = true)]
    state: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Plan one moment of a cluster, from a scenario file
    Plan(commands::plan::Plan),
    /// Replay a workload log under chosen policies
    Simulate(commands::simulate::Simulate),
    /// Replay a workload log under several sets of policies, side by side
    Compare(commands::compare::Compare),
    /// Search for the settings with which a policy does best on a workload log
    Tune(commands::tune::Tune),
    /// Describe another scheduler's cluster as a configuration
    #[command(subcommand)]
    Import(commands::import::Import),
    /// Run a file of commands, or a batch script, on this machine, to the end
    Run(commands::run::Run),
    /// Run scenarios and check their expectations
    Test(commands::test::Test),
    /// Work with plugins
    #[command(subcommand)]
    Plugin(commands::plugin::Plugin),
    /// Plan one queue of OAR, as its external scheduler
    OarScheduler(commands::oar_scheduler::OarScheduler),
    /// Run the daemon, in the foreground
    Serve(commands::serve::Serve),
    /// Work with a daemon's configuration
    #[command(subcommand)]
    Config(commands::config::Config),
    /// Copy a daemon's state to a new folder, even while it runs
    Backup(commands::backup::Backup),
    /// Act on Slurm itself
    #[command(subcommand)]
    Slurm(commands::slurm::Slurm),
    /// Run a daemon's jobs; the daemon starts this itself
    #[command(hide = true)]
    Keeper,
    /// Be the job of a `slotwise shell`, which submits this itself
    #[command(hide = true)]
    ShellJob(commands::remote::ShellJob),
    #[command(flatten)]
    Remote(commands::remote::Remote),
    /// Print the JSON Schema of a kind of file
    Schema {
        /// The kind of file
        kind: commands::describe::FileKind,
    },
    /// Print a script that completes commands and flags
    Completions {
        /// The shell that it is for
        shell: clap_complete::Shell,
    },
    /// Write a man page for each command
    ManPages {
        /// Where they go, such as ~/.local/share/man/man1
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

/// How a command that understood its input came out. Bad input is an error, and exits with 2.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Success,
    Failure,
    /// That of a program which the command ran for its user.
    Code(u8),
}

impl Status {
    fn success_if(is_success: bool) -> Self {
        if is_success { Self::Success } else { Self::Failure }
    }
}

impl Command {
    fn execute(self, state: Option<PathBuf>) -> anyhow::Result<Status> {
        if let (Self::Remote(_), Some(folder)) = (&self, &state) {
            commands::remote::check_state_flag(folder)?;
        }
        let state = state.as_deref().map(StateFolder::at).transpose()?;
        match self {
            Self::Plan(plan) => plan.execute(),
            Self::Simulate(simulate) => simulate.execute(),
            Self::Compare(compare) => compare.execute(),
            Self::Tune(tune) => tune.execute(),
            Self::Import(import) => import.execute(),
            Self::Run(run) => run.execute(),
            Self::Test(test) => test.execute(),
            Self::Plugin(plugin) => plugin.execute(),
            Self::OarScheduler(scheduler) => scheduler.execute(),
            Self::Serve(serve) => serve.execute(state.unwrap_or_else(StateFolder::own)),
            Self::Config(config) => config.execute(state.unwrap_or_else(StateFolder::nearest)),
            Self::Backup(backup) => backup.execute(&state.unwrap_or_else(StateFolder::nearest)),
            Self::Slurm(slurm) => slurm.execute(state.unwrap_or_else(StateFolder::nearest)),
            Self::Schema { kind } => commands::describe::schema(kind),
            Self::Completions { shell } => commands::describe::completions(shell),
            Self::ManPages { folder } => commands::describe::man_pages(&folder),
            Self::Keeper => commands::serve::keep(&state.unwrap_or_else(StateFolder::own)),
            Self::ShellJob(job) => job.execute(),
            Self::Remote(remote) => {
                remote.execute(&Client::new(state.unwrap_or_else(StateFolder::nearest))?)
            }
        }
    }
}

fn main() -> ExitCode {
    if std::env::args_os().skip(1).eq([COMPILE_FOR_PARENT]) {
        allocator::exit_when_full();
        return slotwise_sandbox::work_for_parent();
    }
    let program = std::path::PathBuf::from(std::env::args_os().next().unwrap_or_default());
    match program.file_name().and_then(|name| name.to_str()) {
        Some("srun") => return commands::srun::main(),
        Some("scontrol") => return commands::scontrol::main(),
        _ => {}
    }
    slotwise_sandbox::compile_in_children(COMPILE_FOR_PARENT);
    let Arguments { command, state } =
        Arguments::parse_from(commands::oar_scheduler::through_link(std::env::args_os().collect()));
    let filter = EnvFilter::try_from_env("SLOTWISE_LOG")
        .unwrap_or_else(|_| EnvFilter::new("warn,slotwise=info,policy=info"));
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr)
        .log_internal_errors(false)
        .with_ansi(io::stderr().is_terminal());
    if matches!(command, Command::Serve(_)) {
        log.with_target(false).init();
    } else {
        log.with_target(false).without_time().init();
    }

    // A daemon that runs out of memory has not been given a bad file, and should be restarted.
    if !matches!(command, Command::Serve(_) | Command::Keeper) {
        allocator::exit_when_full();
    }
    let thread = std::thread::Builder::new()
        .stack_size(slotwise_sandbox::THREAD_STACK_BYTES)
        .spawn(|| command.execute(state));
    match thread
        .map_err(anyhow::Error::from)
        .and_then(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    {
        Ok(Status::Success) => ExitCode::SUCCESS,
        Ok(Status::Failure) => ExitCode::from(1),
        Ok(Status::Code(code)) => ExitCode::from(code),
        // Whoever reads the output has seen enough.
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            output::note(format_args!("error: {error:#}"));
            ExitCode::from(
                if error
                    .downcast_ref::<client::Failed>()
                    .is_some_and(|failed| !failed.is_bad_input())
                {
                    1
                } else {
                    2
                },
            )
        }
    }
}
