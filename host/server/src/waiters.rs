//! Who waits for which job to end. An ending wakes only those who wait for that job.

use std::collections::HashMap;
use std::sync::Mutex;

use slotwise_core::JobId;
use tokio::sync::watch;

use crate::threads::lock;

#[derive(Default)]
pub(crate) struct Waiters(Mutex<HashMap<JobId, watch::Sender<()>>>);

impl Waiters {
    /// Is ready once the job's waiters are woken after this call.
    pub(crate) fn join(&self, job: JobId) -> impl Future<Output = ()> + use<> {
        let mut signal = lock(&self.0).entry(job).or_default().subscribe();
        async move {
            let _its_sender_is_dropped = signal.changed().await;
        }
    }

    /// The job's end is on disk.
    pub(crate) fn wake(&self, job: JobId) {
        lock(&self.0).remove(&job);
    }
}
