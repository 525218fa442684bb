//! Dividing holes among members by weight. Classes, users and jobs all go through this.

use std::collections::{BTreeMap, BTreeSet};

/// How many shares there are of each order.
pub(crate) type Shares = BTreeMap<u32, u32>;

pub(crate) struct Member {
    pub(crate) weight: u64,
    pub(crate) demand: Shares,
}

impl Member {
    fn wants(&self, order: u32) -> u64 {
        self.demand.get(&order).copied().unwrap_or(0).into()
    }

    fn give(&mut self, granted: &mut Shares, order: u32, count: u32) {
        self.demand.entry(order).and_modify(|wanted| *wanted -= count);
        *granted.entry(order).or_default() += count;
    }
}

/// How many shares of an order fit.
fn fitting(holes: &[u32], order: u32) -> u64 {
    holes.iter().map(|hole| u64::from(hole / order)).sum()
}

/// Takes shares from the holes that leave no remainder, and then from the smallest others.
pub(crate) fn cut(holes: &mut [u32], order: u32, mut count: u32) {
    let mut large: Vec<&mut u32> = holes.iter_mut().filter(|hole| **hole >= order).collect();
    large.sort_by_key(|hole| (!hole.is_multiple_of(order), **hole));
    for hole in large {
        let taken = count.min(*hole / order);
        (*hole, count) = (*hole - taken * order, count - taken);
    }
}

/// The grant of each member. What they take is cut from the holes.
pub(crate) fn divide(holes: &mut [u32], mut members: Vec<Member>) -> Vec<Shares> {
    let mut grants = vec![Shares::new(); members.len()];
    let mut active: Vec<usize> = (0..members.len()).collect();
    active.retain(|&index| members[index].demand.values().any(|&count| count > 0));
    while !active.is_empty() && round(holes, &mut members, &active, &mut grants) {
        let largest = holes.iter().copied().max().unwrap_or(0);
        active
            .retain(|&index| members[index].demand.range(..=largest).any(|(_, &count)| count > 0));
    }
    for hole in holes.iter_mut().filter(|hole| **hole > 0) {
        if let Some(index) = members.iter().position(|member| member.wants(*hole) > 0) {
            members[index].give(&mut grants[index], std::mem::take(hole), 1);
        }
    }
    grants
}

/// Returns whether anything was handed out.
fn round(
    holes: &mut [u32],
    members: &mut [Member],
    active: &[usize],
    grants: &mut [Shares],
) -> bool {
    let (quanta, all) =
        (fitting(holes, 1), active.iter().map(|&it| members[it].weight).sum::<u64>());
    let mut dues: Vec<u64> = active.iter().map(|&it| quanta * members[it].weight / all).collect();
    let spare = quanta - dues.iter().sum::<u64>();
    dues.iter_mut().take(spare as usize).for_each(|due| *due += 1);

    let orders: BTreeSet<u32> =
        active.iter().flat_map(|&it| members[it].demand.keys()).copied().collect();
    let (mut weight, mut has_given) = (all, false);
    for order in orders.into_iter().rev() {
        let (fit, size) = (fitting(holes, order), u64::from(order));
        let mut left = fit;
        for (&index, due) in active.iter().zip(&mut dues) {
            let member = &mut members[index];
            let part = (*due).min((fit * size * member.weight).div_ceil(weight));
            let count = (part / size).max((part > 0).into()).min(member.wants(order)).min(left);
            if count > 0 {
                member.give(&mut grants[index], order, count as u32);
                (*due, left, has_given) = (due.saturating_sub(count * size), left - count, true);
            }
        }
        cut(holes, order, (fit - left) as u32);
        let unserved = active.iter().zip(&dues).filter(|(_, due)| **due > 0);
        if fit > 0 {
            weight = unserved.map(|(&index, _)| members[index].weight).sum();
        }
        if weight == 0 {
            break;
        }
    }
    has_given
}

/// The holes that a grant is to the level below.
pub(crate) fn holes_of(grant: &Shares) -> Vec<u32> {
    grant.iter().flat_map(|(&order, &count)| std::iter::repeat_n(order, count as usize)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remainder_serves_no_share() {
        assert_eq!([1, 2, 3, 4].map(|order| fitting(&[2, 4, 7], order)), [13, 6, 3, 2]);
    }

    #[test]
    fn holes_with_no_remainder_are_cut_first() {
        let mut holes = [3, 4, 2, 5];
        cut(&mut holes, 2, 4);
        assert_eq!(holes, [1, 0, 0, 5]);
    }
}
