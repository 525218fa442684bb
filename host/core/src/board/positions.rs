//! Where each job is in a cycle's placements.

use foldhash::HashMap;

use crate::JobId;

/// Ids are mostly consecutive, and booked nearly in order. A table by their low bits is then walked
/// from one end to the other, where a hash table would miss the cache for each.
#[derive(Default)]
pub(super) struct Positions {
    /// Its length is zero or a power of two.
    by_low_bits: Vec<Option<(JobId, u32)>>,
    /// Those whose place there was taken.
    others: HashMap<JobId, u32>,
}

impl Positions {
    /// Only the first call counts.
    pub(super) fn expect(&mut self, jobs: usize) {
        if self.by_low_bits.is_empty() {
            self.by_low_bits = vec![None; jobs.next_power_of_two()];
        }
    }

    #[inline]
    pub(super) fn get(&self, job: JobId) -> Option<usize> {
        match self.by_low_bits.get(self.place(job)) {
            Some(&Some((found, position))) if found == job => Some(position as usize),
            _ => self.others.get(&job).map(|&position| position as usize),
        }
    }

    /// The job has no position yet.
    pub(super) fn insert(&mut self, job: JobId, position: usize) {
        let place = self.place(job);
        match self.by_low_bits.get_mut(place) {
            Some(free @ None) => *free = Some((job, position as u32)),
            _ => drop(self.others.insert(job, position as u32)),
        }
    }

    pub(super) fn remove(&mut self, job: JobId) {
        let place = self.place(job);
        let is_its = |&mut (found, _): &mut (JobId, u32)| found == job;
        if self.by_low_bits.get_mut(place).and_then(|entry| entry.take_if(is_its)).is_none() {
            self.others.remove(&job);
        }
    }

    #[inline]
    fn place(&self, job: JobId) -> usize {
        job.0 as usize & self.by_low_bits.len().wrapping_sub(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_that_share_their_low_bits_are_told_apart() {
        let mut positions = Positions::default();
        positions.insert(JobId(1), 0);
        positions.expect(4);
        positions.insert(JobId(5), 1);
        positions.insert(JobId(9), 2);
        let all = |positions: &Positions| [1, 5, 9, 13].map(|id| positions.get(JobId(id)));
        assert_eq!(all(&positions), [Some(0), Some(1), Some(2), None]);
        positions.remove(JobId(9));
        assert_eq!(all(&positions), [Some(0), Some(1), None, None]);
        positions.remove(JobId(5));
        assert_eq!(all(&positions), [Some(0), None, None, None]);
    }
}
