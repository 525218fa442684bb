//! The collections against the standard library's, with clones taken along the way.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::{IdMap, Item, SortedList};
use crate::JobId;

impl Item for u32 {
    fn size(&self) -> u32 {
        self * 7 % 11
    }
}

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(18), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_sorted_list_is_a_set(items in prop::collection::vec(0..60u32, 0..200)) {
        let (mut list, mut set, mut clones) = (SortedList::default(), BTreeSet::new(), Vec::new());
        for item in items {
            list.list(item, set.insert(item) || !set.remove(&item));
            clones.push((list.clone(), set.clone(), item));
        }
        for (list, set, item) in clones {
            prop_assert!(list.iter().eq(&set));
            prop_assert_eq!((list.len(), list.first(), list.last()), (set.len(), set.first(), set.last()));
            prop_assert!(list.past(|&it| it < item).eq(set.range(item..)));
            for most in 0..4 {
                let expected = set.range(item + 1..).find(|it| it.size() <= most);
                prop_assert_eq!(list.first_within(Some(&item), most), expected);
            }
        }
    }

    #[test]
    fn an_id_map_is_a_map(steps in prop::collection::vec((0..90u64, 0..3), 0..300)) {
        let (mut ours, mut map, mut clones) = (IdMap::default(), BTreeMap::new(), Vec::new());
        for (value, (number, action)) in steps.into_iter().enumerate() {
            let id = JobId(number.wrapping_sub(10));
            match (action, ours.get_mut(&id)) {
                (0, _) => prop_assert_eq!(ours.remove(&id), map.remove(&id.0)),
                (_, Some(old)) => prop_assert_eq!(Some(std::mem::replace(old, value)), map.insert(id.0, value)),
                (_, None) => {
                    ours.insert(id, value);
                    prop_assert_eq!(map.insert(id.0, value), None);
                }
            }
            clones.push((ours.clone(), map.clone()));
        }
        for (ours, map) in clones {
            prop_assert!(map.iter().all(|(&id, value)| ours[&JobId(id)] == *value));
            prop_assert_eq!(BTreeMap::from_iter(ours.numbered().map(|(id, &it)| (id, it))), map);
        }
    }
}
