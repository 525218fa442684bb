//! The thread that writes the daemon's commands to the keeper's socket, however long that takes.

use std::collections::BTreeSet;
use std::io::{self, BufWriter, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread;

use nix::sys::socket::{setsockopt, sockopt};
use serde::Serialize;
use slotwise_controller::Admitted;
use slotwise_core::JobId;

use super::backlog::Backlog;
use super::handover::{Handover, WholeLaunch};
use super::protocol::{Instruction, line};
use super::{Commands, KeeperCommand, Link};
use crate::local::{EnvSource, Invocation, Launch, Program};

/// How much of the environments and programs a keeper holds before it is told to drop them all.
const HELD_BYTES_MAX: usize = 16 << 20;
/// What each counts for at least. A keeper that holds little forks faster.
const PART_BYTES_MIN: usize = 128 << 10;
/// A stop cannot overtake the launches that are in the socket, so few may be.
const SOCKET_BYTES: usize = 16 << 10;

pub(super) struct Courier {
    backlog: Backlog,
    keeper: BufWriter<UnixStream>,
    envs: EnvSource,
    /// For a keeper of version 1.
    handover: Option<Arc<Handover>>,
    /// The jobs whose environment the keeper holds, and the groups whose program it does.
    jobs: BTreeSet<u64>,
    groups: BTreeSet<u64>,
    held_bytes: usize,
}

impl Courier {
    /// The thread ends when the link is dropped, or the connection breaks.
    pub(super) fn start(
        keeper: &UnixStream,
        envs: EnvSource,
        handover: Option<Arc<Handover>>,
    ) -> io::Result<Link> {
        let (link, commands) = Link::pair();
        setsockopt(keeper, sockopt::SndBuf, &SOCKET_BYTES)?;
        let keeper = BufWriter::new(keeper.try_clone()?);
        let (backlog, jobs, groups) = Default::default();
        let mut courier = Self { backlog, keeper, envs, handover, jobs, groups, held_bytes: 0 };
        thread::Builder::new().name("keeper-courier".into()).spawn(move || {
            // What did not get through is sent again on the next connection.
            if courier.deliver_all(&commands).is_err() {
                let _already_gone = courier.keeper.get_ref().shutdown(Shutdown::Write);
            }
        })?;
        Ok(link)
    }

    fn deliver_all(&mut self, commands: &Commands) -> io::Result<()> {
        for batch in &commands.batches {
            self.backlog.add(batch);
            while let Some(command) = self.next_command(commands) {
                self.deliver(&command)?;
                if let Some(handover) = &self.handover {
                    self.keeper.flush()?;
                    handover.on_sent(&command);
                }
            }
            self.keeper.flush()?;
        }
        Ok(())
    }

    fn next_command(&mut self, commands: &Commands) -> Option<KeeperCommand> {
        for batch in commands.batches.try_iter() {
            self.backlog.add(batch);
        }
        self.backlog.take()
    }

    fn deliver(&mut self, command: &KeeperCommand) -> io::Result<()> {
        let instruction = match *command {
            KeeperCommand::Launch(ref launch, ref group) if self.handover.is_some() => {
                let job_env = &(self.envs)(JobId(*group.whole.start()))?;
                let run = Invocation { job_env, program: &Program::of(&group.spec), launch };
                return self.write(&WholeLaunch::of(run)).map(drop);
            }
            KeeperCommand::Launch(ref launch, _) if self.backlog.is_called_off(launch.attempt) => {
                Instruction::TakeBack(launch.attempt, "it was called off".into())
            }
            KeeperCommand::Launch(ref launch, ref group) => self.prepare(launch, group)?,
            KeeperCommand::CaughtUp => Instruction::CaughtUp,
            KeeperCommand::Stop(run) => Instruction::Stop(run),
            KeeperCommand::Evict(run, until) => Instruction::Evict(run, until),
            KeeperCommand::Forget(run) => Instruction::Forget(run),
        };
        self.write(&instruction).map(drop)
    }

    /// Sends those of a launch's shared parts that the keeper lacks, and returns the rest of it.
    fn prepare(&mut self, launch: &Launch, admitted: &Admitted) -> io::Result<Instruction> {
        let (job, group) = (*admitted.whole.start(), admitted.id.0);
        if !self.groups.contains(&group) && self.held_bytes > HELD_BYTES_MAX {
            self.write(&Instruction::DropParts)?;
            self.jobs.clear();
            self.groups.clear();
            self.held_bytes = 0;
        }
        if !self.jobs.contains(&job) {
            match (self.envs)(JobId(job)) {
                Ok(env) => self.write_part(&Instruction::Env(job, env))?,
                Err(error) => {
                    let cause = format!("its environment cannot be read: {error}");
                    return Ok(Instruction::TakeBack(launch.attempt, cause));
                }
            }
            self.jobs.insert(job);
        }
        if self.groups.insert(group) {
            self.write_part(&Instruction::Program(group, Program::of(&admitted.spec)))?;
        }
        Ok(Instruction::Launch { job, group, launch: launch.clone().into() })
    }

    fn write_part(&mut self, part: &Instruction) -> io::Result<()> {
        self.held_bytes += self.write(part)?.max(PART_BYTES_MIN);
        Ok(())
    }

    /// Returns its length.
    fn write(&mut self, message: &impl Serialize) -> io::Result<usize> {
        let line = line(message);
        self.keeper.write_all(&line).map(|()| line.len())
    }
}
