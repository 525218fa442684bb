//! The commands that a keeper has not been sent yet.
//!
//! Starting a large array takes the keeper seconds, and a stop must not wait for that. So a stop is
//! sent ahead of the launches, and once more in its place, after the launch that it may be for.

use std::collections::{BTreeSet, VecDeque};

use super::KeeperCommand;
use crate::Attempt;

#[derive(Default)]
pub(super) struct Backlog {
    queue: VecDeque<KeeperCommand>,
    /// How many of those are launches.
    launches: usize,
    /// The stops that go first.
    urgent: VecDeque<Attempt>,
    /// The runs whose stop is in the queue, behind a launch.
    called_off: BTreeSet<Attempt>,
}

impl Backlog {
    pub(super) fn add(&mut self, batch: Vec<KeeperCommand>) {
        for command in batch {
            match command {
                KeeperCommand::Launch(..) => self.launches += 1,
                KeeperCommand::Stop(run) if self.launches > 0 => {
                    self.called_off.insert(run);
                    self.urgent.push_back(run);
                }
                _ => {}
            }
            self.queue.push_back(command);
        }
    }

    pub(super) fn take(&mut self) -> Option<KeeperCommand> {
        if let Some(run) = self.urgent.pop_front() {
            return Some(KeeperCommand::Stop(run));
        }
        let command = self.queue.pop_front()?;
        match command {
            KeeperCommand::Launch(..) => self.launches -= 1,
            KeeperCommand::Stop(run) => drop(self.called_off.remove(&run)),
            _ => {}
        }
        Some(command)
    }

    /// Whether a run need not start, since it would be stopped at once.
    pub(super) fn is_called_off(&self, run: Attempt) -> bool {
        self.called_off.contains(&run)
    }
}
