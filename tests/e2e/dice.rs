//! Seeded choices for tests that make up their input. `SLOTWISE_FUZZ=FIRST..END` chooses the seeds.

use std::ops::Range;

pub(crate) fn seeds(usual: u64) -> Range<u64> {
    let seeds = std::env::var("SLOTWISE_FUZZ").unwrap_or(format!("0..{usual}"));
    let (first, end) = seeds.split_once("..").expect("SLOTWISE_FUZZ is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

pub(crate) struct Dice(pub(crate) u64);

impl Dice {
    pub(crate) fn below(&mut self, bound: usize) -> usize {
        self.0 =
            self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        ((self.0 ^ self.0 >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 33) as usize % bound.max(1)
    }

    pub(crate) fn pick<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        &choices[self.below(choices.len())]
    }
}
