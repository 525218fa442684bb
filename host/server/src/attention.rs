//! What the daemon's thread is busy with, and how others get its attention.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use slotwise_core::Interrupt;

use crate::threads::lock;

/// How often one user may interrupt until a cycle gets to its end. Otherwise a stream of cancellations
/// would keep a slow policy from ever finishing.
const INTERRUPTIONS_MAX: u32 = 5;

#[derive(Default)]
struct Busy {
    /// Of the active policies.
    interrupt: Interrupt,
    interruptions: BTreeMap<u32, u32>,
    /// When the turn under way began, by [`Clock::elapsed`](crate::clock::Clock::elapsed).
    since: Option<Duration>,
}

#[derive(Default)]
pub(crate) struct Attention(Mutex<Busy>);

impl Attention {
    /// These policies are the active ones from now on.
    pub(crate) fn attach(&self, interrupt: Interrupt) {
        let mut busy = lock(&self.0);
        if busy.interrupt.is_raised() {
            interrupt.raise();
        }
        busy.interrupt = interrupt;
    }

    /// Ends any call of a policy. Send the message first, or the daemon may find nothing and go on.
    pub(crate) fn interrupt(&self) {
        lock(&self.0).interrupt.raise();
    }

    /// Likewise, unless this user has done so too often.
    pub(crate) fn interrupt_for(&self, uid: u32) {
        let Busy { interrupt, interruptions, .. } = &mut *lock(&self.0);
        let count = interruptions.entry(uid).or_default();
        if *count < INTERRUPTIONS_MAX && !interrupt.is_raised() {
            *count += 1;
            interrupt.raise();
        }
    }

    /// Returns whether an interruption was pending.
    pub(crate) fn begin_turn(&self, now: Duration) -> bool {
        let mut busy = lock(&self.0);
        busy.since = Some(now);
        busy.interrupt.lower()
    }

    pub(crate) fn end_turn(&self) {
        lock(&self.0).since = None;
    }

    pub(crate) fn on_whole_cycle(&self) {
        lock(&self.0).interruptions.clear();
    }

    /// For how long the turn under way has lasted.
    pub(crate) fn turn_time(&self, now: Duration) -> Duration {
        lock(&self.0).since.map_or(Duration::ZERO, |since| now.saturating_sub(since))
    }
}
