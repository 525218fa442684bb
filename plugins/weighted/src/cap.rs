//! How many processes a job can use.

use crate::class::Class;

/// What a job has, and has reported.
pub(crate) struct Progress {
    pub(crate) most: u32,
    pub(crate) current: u32,
    /// How many of those have been there for a cycle, and so count toward doubling.
    pub(crate) settled: u32,
    pub(crate) threads: f64,
    pub(crate) left: Option<f64>,
    /// `None` while the job is initialising.
    pub(crate) item_time: Option<f64>,
    /// How long it would take a new process to be of use.
    pub(crate) horizon: f64,
}

impl Progress {
    /// As many as there is work for.
    pub(crate) fn base(&self) -> u32 {
        let wanted = self.left.map_or(u32::MAX, |left| (left / self.threads).ceil() as u32);
        wanted.max(self.current).min(self.most)
    }

    /// As many as there will still be work for when new processes are ready.
    fn projected(&self) -> Option<u32> {
        let done =
            (self.horizon * f64::from(self.current) * self.threads / self.item_time?).round();
        let projected = ((self.left? - done).max(0.0) / self.threads).ceil() as u32;
        [projected, self.current].into_iter().find(|&count| count > 0)
    }

    /// The cap of a fair-share job, with a word for what sets it.
    pub(crate) fn cap(&self, class: &Class) -> (u32, &'static str) {
        let base = self.base();
        let potential = match self.projected().filter(|&it| class.prediction && it < base) {
            Some(projected) => (projected.max(self.current).min(self.most), "projected work"),
            None if base == self.most => (base, "its own limit"),
            None => (base, "work left"),
        };
        let limit = match (self.item_time, class.init_cap) {
            _ if self.left == Some(0.0) => return (base, "no work left"),
            (None, 0) => return potential,
            (None, init_cap) => (init_cap, "initialising"),
            _ if !class.doubling => return potential,
            (_, init_cap) if self.current == 0 => (init_cap.max(1), DOUBLING),
            _ => (self.settled.saturating_mul(2).max(self.current), DOUBLING),
        };
        if limit.0 < potential.0 { limit } else { potential }
    }
}

pub(crate) const DOUBLING: &str = "doubling";
