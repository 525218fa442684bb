//! How long the site's jobs have had to wait of late.

use crate::history::{decode_pair, encode_pair};

/// The newest job's weight in the mean. The rest is that of the jobs before it.
const NEWEST: f64 = 1.0 / 2048.0;
/// A site counts as busy until it is known, which takes so many times fewer jobs than the mean spans.
const HASTE: i32 = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Waits {
    weighted: f64,
    /// The part of the weight that no job has taken yet.
    unknown: f64,
}

impl Default for Waits {
    fn default() -> Self {
        Self { weighted: 0.0, unknown: 1.0 }
    }
}

impl Waits {
    pub fn record(&mut self, wait: f64) {
        self.weighted += (wait - self.weighted) * NEWEST;
        self.unknown *= 1.0 - NEWEST;
    }

    pub fn mean(self) -> f64 {
        self.weighted / (1.0 - self.unknown).max(NEWEST)
    }

    /// From 0, where no job waits, to 1 where the mean wait is `busy` or more.
    pub fn pressure(self, busy: f64) -> f64 {
        (self.mean() / busy + self.unknown.powi(HASTE)).min(1.0)
    }

    pub fn encode(self) -> Vec<u8> {
        encode_pair([self.weighted, self.unknown])
    }

    pub fn decode(bytes: &[u8]) -> Self {
        decode_pair(bytes)
            .map_or_else(Self::default, |[weighted, unknown]| Self { weighted, unknown })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pressure_begins_full_and_then_follows_the_mean_wait() {
        let mut waits = Waits::default();
        assert_eq!(waits.pressure(100.0), 1.0);
        (0..3000).for_each(|_| waits.record(25.0));
        assert!((waits.pressure(100.0) - 0.25).abs() < 0.001);
        assert_eq!((waits.pressure(10.0), Waits::decode(&waits.encode())), (1.0, waits));
    }
}
