//! Questions to the daemon that do not wait for a policy to finish.

use std::time::{Duration, Instant};

use tokio::sync::oneshot::error::TryRecvError;

use crate::message::Message;
use crate::problem::{Problem, Result};
use crate::reply::{Reply, send};
use crate::shared::Shared;

/// A sound cycle is usually over by then, and so is not thrown away.
const PATIENCE: Duration = Duration::from_millis(300);
/// A thread cannot wait for a reply with a timeout, so it looks this often.
const GLANCE: Duration = Duration::from_millis(2);

impl Shared {
    /// For an admin's swap, from a thread.
    pub(crate) fn ask_urgently<T>(&self, message: impl FnOnce(Reply<T>) -> Message) -> Result<T> {
        let (mut answer, mut deadline) = (send(&self.daemon, message), Instant::now() + PATIENCE);
        loop {
            match answer.try_recv() {
                Ok(answer) => return answer,
                Err(TryRecvError::Closed) => return Err(Problem::stopping()),
                Err(TryRecvError::Empty) if Instant::now() < deadline => std::thread::sleep(GLANCE),
                Err(TryRecvError::Empty) => {
                    self.attention.interrupt();
                    deadline += PATIENCE;
                }
            }
        }
    }

    /// For a user, who may interrupt only so often.
    pub(crate) async fn ask_impatiently<T>(
        &self,
        uid: u32,
        message: impl FnOnce(Reply<T>) -> Message,
    ) -> Result<T> {
        let mut answer = send(&self.daemon, message);
        loop {
            match tokio::time::timeout(PATIENCE, &mut answer).await {
                Ok(answer) => return answer.map_err(|_| Problem::stopping())?,
                Err(_) => self.attention.interrupt_for(uid),
            }
        }
    }
}
