//! Which settings to try next. Half of the trials are spread over all ranges, and the rest close in on the best.

use slotwise_core::split_mix;

/// How far from the best the later rounds look, as a share of each range.
const RADII: [f64; 2] = [0.25, 0.1];

/// For each setting, a place in its range from 0 to 1.
pub(super) type Point = Vec<f64>;

/// The same seed gives the same trials on any number of cores.
pub(super) struct Search {
    random: u64,
    axes: usize,
}

/// How many trials each round has, and how far from the best it looks.
pub(super) fn rounds(trials: usize) -> [(usize, f64); 3] {
    let closer = trials / 4;
    [(trials - 2 * closer, 1.0), (closer, RADII[0]), (closer, RADII[1])]
}

impl Search {
    pub(super) fn new(seed: u64, axes: usize) -> Self {
        Self { random: seed, axes }
    }

    /// A Latin hypercube: each range is cut into as many parts as there are points, and each part gets one.
    pub(super) fn points(&mut self, count: usize, best: Option<&Point>, radius: f64) -> Vec<Point> {
        let mut points = vec![Point::new(); count];
        for axis in 0..self.axes {
            let (low, high) = best.map_or((0.0, 1.0), |best| {
                ((best[axis] - radius).max(0.0), (best[axis] + radius).min(1.0))
            });
            let mut parts = Vec::from_iter((0..count).map(|part| (self.next(), part)));
            parts.sort_by(|a, b| a.0.total_cmp(&b.0));
            for (point, (_, part)) in points.iter_mut().zip(parts) {
                point.push(low + (high - low) * (part as f64 + self.next()) / count as f64);
            }
        }
        points
    }

    /// From 0 up to 1.
    fn next(&mut self) -> f64 {
        (split_mix(&mut self.random) >> 11) as f64 / (1_u64 << 53) as f64
    }
}
