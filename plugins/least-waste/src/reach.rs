//! The most that jobs of all kinds together could take from a node.
//!
//! The rest is lost wherever a job goes. If it counted, the job that fills a node would seem to
//! waste it, and would break an idle node instead.

use crate::hardware::Hardware;
use crate::need::Need;
use crate::prices::gcd;
use crate::room::Room;

pub struct Reach {
    /// For each level: what all kinds take a multiple of.
    steps: Vec<u32>,
    /// For each two levels: the most of the first that any kind takes for one unit of the second.
    /// It is infinite if a kind takes the first without the second.
    ratios: Vec<Vec<f64>>,
}

impl Reach {
    pub fn new<'a>(hardware: &Hardware, needs: impl Iterator<Item = &'a Need>) -> Self {
        let levels = hardware.levels.len();
        let (mut steps, mut ratios) = (vec![0; levels], vec![vec![0.0; levels]; levels]);
        for need in needs.filter(|need| !need.takes_whole_node) {
            for (level, &amount) in need.amounts.iter().enumerate().filter(|it| *it.1 > 0) {
                steps[level] = gcd(steps[level], amount);
                for (ratio, &other) in ratios[level].iter_mut().zip(&need.amounts) {
                    *ratio = f64::max(*ratio, f64::from(amount) / f64::from(other));
                }
            }
        }
        Self { steps, ratios }
    }

    /// The units of each level.
    pub fn of(&self, room: &Room) -> Vec<f64> {
        let most = |ratios: &Vec<f64>| {
            let mut most = f64::MAX;
            for ((ratio, &free), &step) in ratios.iter().zip(&room.free).zip(&self.steps) {
                if ratio.is_finite() {
                    most = most.min(ratio * f64::from(free - free % step.max(1)));
                }
            }
            most
        };
        self.ratios.iter().map(most).collect()
    }
}
