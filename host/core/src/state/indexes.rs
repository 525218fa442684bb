//! The state's lists and counts of jobs, which follow each job from state to state.

use std::collections::BTreeSet;

use crate::jobs::tasks::Arrival;
use crate::{Job, JobId, JobState, State};

impl State {
    pub(crate) fn index(&mut self, id: JobId, is_listed: bool) {
        if let Some(key) = queue_key(&self.entries[&id].job) {
            list(&mut self.queued, key, is_listed);
        }
        self.index_beside_queue(id, is_listed);
    }

    pub(crate) fn index_beside_queue(&mut self, id: JobId, is_listed: bool) {
        let entry = &self.entries[&id];
        let job = &entry.job;
        if is_listed && entry.elastic.is_some() {
            self.elastic.track(job);
        }
        match &job.state {
            JobState::Waiting | JobState::Held => {}
            JobState::Running(booking) => list(&mut self.booked, (booking.end(), id), is_listed),
            JobState::Reserved(booking) => {
                list(&mut self.booked, (booking.end(), id), is_listed);
                list(&mut self.reserved, (booking.end(), id), is_listed);
            }
            JobState::Ended(_) => return,
        }
        let user = entry.user.0 as usize;
        if user >= self.live_by_user.len() {
            self.live_by_user.resize(user + 1, 0);
        }
        let of_user = &mut self.live_by_user[user];
        *of_user = if is_listed { *of_user + 1 } else { *of_user - 1 };
        let counts = [
            (&mut self.live_with_roles, entry.role.is_some()),
            (&mut self.live_besteffort, entry.is_besteffort()),
            (
                &mut self.waiting_reservations,
                entry.is_reservation && job.state == JobState::Waiting,
            ),
        ];
        for (count, _) in counts.into_iter().filter(|&(_, is_counted)| is_counted) {
            *count = if is_listed { *count + 1 } else { *count - 1 };
        }
        if entry.role.is_some() && job.state.booking().is_some() {
            list(&mut self.booked_with_roles, id, is_listed);
        }
        if entry.is_member {
            self.index_member(id, is_listed);
        }
    }
}

/// Where a waiting or held job is in the queue.
pub(crate) fn queue_key(job: &Job) -> Option<(Arrival, JobId)> {
    matches!(job.state, JobState::Waiting | JobState::Held).then(|| (job.arrival(), job.id))
}

fn list<K: Ord>(index: &mut BTreeSet<K>, key: K, is_listed: bool) {
    let _was_changed = if is_listed { index.insert(key) } else { index.remove(&key) };
}
