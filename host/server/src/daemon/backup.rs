//! Starting on a backup. The daemon that it was made from went on, and this one cannot know how far.

use std::collections::BTreeSet;
use std::time::Duration;

use slotwise_controller::{Attempt, Exit};
use slotwise_core::{JobState, Outcome, Time};

use super::Daemon;
use crate::problem::{Problem, Result};

const RESTORED: &str = "the state was restored from a backup";
/// Ids go on at a multiple of this, plus 1.
const ROUND_ID: u64 = 1000;

impl Daemon {
    /// Keeps every job from running a second time unless an admin says so. A crash before the end
    /// leaves a backup, and the next start does it all again.
    pub(super) fn take_up_backup(&mut self) -> Result<()> {
        let now = self.shared.now();
        let queues = self.drain_all_queues();
        self.end_what_may_have_run(now);
        self.write();
        if !self.unwritten.is_empty() {
            return Err(Problem::unwritten(RESTORED));
        }
        let origin = Duration::from_secs(self.controller.state().origin().max(0) as u64);
        let age = self.shared.clock.time_of_day().saturating_sub(origin);
        self.last_id = last_possible_id(self.last_id, age);
        self.store.take_up(now, self.last_id).map_err(Problem::unwritten)?;
        tracing::warn!(
            "{RESTORED}, so its jobs may have run already, and these queues are drained: {}. \
            Cancel what should not run again, and then run `slotwise resume --queue NAME` for each. \
            New jobs get ids from {}",
            Vec::from_iter(queues).join(", "),
            self.last_id + 1
        );
        Ok(())
    }

    /// A queue may have left the configuration, and still have jobs.
    fn drain_all_queues(&mut self) -> BTreeSet<String> {
        let (state, tree) = (self.controller.state(), &self.controller.policies().tree);
        let used = state.queued().chain(state.booked()).map(|job| &job.attributes.queue);
        let configured = self.active.policy_sets.keys().filter(|queue| tree.is_leaf(queue));
        let queues: BTreeSet<&String> = used.chain(configured).collect();
        let queues: BTreeSet<String> = queues.into_iter().cloned().collect();
        for queue in &queues {
            let cause = format!(
                "{RESTORED}, so its jobs may have run already. Cancel those that have, and then run `slotwise resume --queue {queue}`"
            );
            self.controller.drain_queue_for(queue.clone(), &cause);
        }
        queues
    }

    /// A drain holds back neither of these: an executor would take a run that it has forgotten for a
    /// new one, and a reservation starts on its date. An engine still knows of its own jobs.
    fn end_what_may_have_run(&mut self, now: Time) {
        let (mut runs, mut reservations) = (Vec::new(), Vec::new());
        for job in self.controller.state().booked().filter(|job| !job.is_placeholder()) {
            let admitted = self.controller.admitted(job.id);
            match &job.state {
                _ if admitted.is_some_and(|it| it.spec.adopted.is_some()) => {}
                JobState::Running(_) => runs.push(Attempt::of(job)),
                JobState::Reserved(booking) if booking.start <= now => reservations.push(job.id),
                _ => {}
            }
        }
        let cause = format!("{RESTORED}, which does not say how this run ended");
        for run in runs {
            let mut exit = Exit::new(run, Outcome::Lost.into(), now);
            exit.problem = Some(cause.clone());
            self.on_exit(&exit);
        }
        let cause = format!("{RESTORED} from before its date, so it may have run already");
        self.controller.withdraw(reservations, &cause, now);
    }
}

/// No daemon gives out more than one id in a microsecond. Counting from the origin, which all backups
/// of a state share, also keeps two restores apart.
fn last_possible_id(last_known: u64, age: Duration) -> u64 {
    // The clock may have been set back, and then a second's worth is all that can be done.
    (age.as_micros() as u64).max(last_known + 1_000_000).next_multiple_of(ROUND_ID)
}
