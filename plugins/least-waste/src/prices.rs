//! What a gap in a shared block is worth.
//!
//! A small job that would otherwise find only leftovers costs nothing, and one that needs a block to
//! itself costs the block. Such prices are the dual of packing the mix into as few blocks as possible.
//! They are found by multiplicative updates: fill a block with the dearest jobs, make those cheaper in
//! proportion to how much of their supply that used, and repeat.

use std::collections::BTreeMap;

/// A block is measured in at most this many steps, which bounds the work.
const STEPS_MAX: u32 = 128;
const ROUNDS: u32 = 400;
/// The most that a price falls in one round.
const FALL: f64 = 0.1;

#[derive(Default)]
pub struct Prices {
    /// Slices in one step.
    step: u32,
    /// By the steps in a gap. Empty if no job shares a block.
    gaps: Vec<f64>,
}

/// The jobs that take so many steps of a block.
struct Item {
    steps: usize,
    supply: f64,
    price: f64,
    price_sum: f64,
}

impl Prices {
    /// For blocks of `size` slices. `supply` says how often each smaller number of slices is asked for.
    pub fn new(size: u32, supply: &BTreeMap<u32, f64>) -> Self {
        if supply.is_empty() {
            return Self::default();
        }
        let step = supply.keys().copied().fold(size, gcd).max(size.div_ceil(STEPS_MAX));
        let (block, mut items) = ((size / step) as usize, Vec::<Item>::new());
        for (slices, &supply) in supply {
            let steps = (slices / step).max(1) as usize;
            match items.last_mut().filter(|last| last.steps == steps) {
                Some(last) => last.supply += supply,
                None => items.push(Item { steps, supply, price: steps as f64, price_sum: 0.0 }),
            }
        }
        for round in 0..ROUNDS {
            let fillings = dearest_fillings(&items, block);
            let (mut used, mut gap) = (vec![0.0; items.len()], block);
            while let (_, Some(item)) = fillings[gap] {
                used[item] += 1.0 / items[item].supply;
                gap -= items[item].steps;
            }
            let most = used.iter().copied().fold(0.0, f64::max);
            for (item, used) in items.iter_mut().zip(used) {
                item.price /= fillings[block].0;
                // The prices circle around the answer, once they have come near it.
                item.price_sum += if round >= ROUNDS / 2 { item.price } else { 0.0 };
                item.price *= 1.0 - FALL * used / most;
            }
        }
        for item in &mut items {
            item.price = item.price_sum;
        }
        let fillings = dearest_fillings(&items, block);
        let scale = f64::from(size) / fillings[block].0;
        Self { step, gaps: fillings.iter().map(|(price, _)| price * scale).collect() }
    }

    /// The price of a gap, in slices of an idle block.
    pub fn of(&self, gap: u32) -> f64 {
        gap.checked_div(self.step).map_or(0.0, |steps| self.gaps[steps as usize])
    }
}

/// For each gap up to a block: the highest price of items that fit in it, and one of those items.
fn dearest_fillings(items: &[Item], block: usize) -> Vec<(f64, Option<usize>)> {
    let mut fillings = vec![(0.0, None); block + 1];
    for gap in 1..=block {
        for (index, item) in items.iter().enumerate().take_while(|(_, item)| item.steps <= gap) {
            let price = item.price + fillings[gap - item.steps].0;
            if price > fillings[gap].0 {
                fillings[gap] = (price, Some(index));
            }
        }
    }
    fillings
}

pub fn gcd(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { gcd(b, a % b) }
}
