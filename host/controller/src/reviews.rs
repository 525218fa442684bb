//! Keeping the `admit` policy's answers, so that a driver can do other work between its calls.

use std::collections::BTreeMap;

use slotwise_core::Admission;

/// What the `admit` policies have said so far of one submission, or one retry.
#[derive(Debug, Default)]
pub struct Reviews {
    /// For each group, in the order of the calls.
    answers: BTreeMap<u64, Vec<Admission>>,
    /// Every group before this one has been admitted.
    current: u64,
    /// How many calls for that group have been answered in this slice.
    position: usize,
    is_unfinished: bool,
}

impl Reviews {
    /// Whether the last slice stopped short, and another is to follow.
    pub fn is_unfinished(&self) -> bool {
        self.is_unfinished
    }
}

/// One slice of the work on a submission.
pub(crate) struct Slice {
    reviews: Reviews,
    has_time: Box<dyn FnMut() -> bool + Send>,
    has_called: bool,
}

impl Slice {
    pub(crate) fn new(reviews: Reviews, has_time: Box<dyn FnMut() -> bool + Send>) -> Self {
        Self { reviews, has_time, has_called: false }
    }

    pub(crate) fn end(self, is_unfinished: bool) -> Reviews {
        Reviews { is_unfinished, ..self.reviews }
    }

    /// The group that an earlier slice stopped in.
    pub(crate) fn resumes_at(&self) -> Option<u64> {
        self.reviews.is_unfinished.then_some(self.reviews.current)
    }

    /// The calls from now on are for the group with this number.
    pub(crate) fn begin_group(&mut self, group: u64) {
        (self.reviews.current, self.reviews.position) = (group, 0);
    }

    /// The answer to the next call, if an earlier slice got it.
    pub(crate) fn recall(&mut self) -> Option<Admission> {
        let Reviews { answers, current, position, .. } = &mut self.reviews;
        answers.get(current)?.get(*position).cloned().inspect(|_| *position += 1)
    }

    /// Every slice makes at least one call, so that it gets somewhere.
    pub(crate) fn may_call(&mut self) -> bool {
        let has_time = (self.has_time)();
        !std::mem::replace(&mut self.has_called, true) || has_time
    }

    pub(crate) fn keep(&mut self, admission: Admission) {
        self.reviews.answers.entry(self.reviews.current).or_default().push(admission);
        self.reviews.position += 1;
    }
}
