//! A sorted set, in pages.

use std::sync::Arc;

use smallvec::SmallVec;

const PAGE_ITEMS: usize = if cfg!(test) { 4 } else { 128 };

/// What a [`SortedList`] holds.
pub(crate) trait Item: Ord + Copy {
    /// What [`SortedList::first_within`] goes by.
    fn size(&self) -> u32 {
        0
    }
}

impl<A: Ord + Copy, B: Ord + Copy> Item for (A, B) {}

/// Never empty.
#[derive(Clone, Debug)]
struct Page<T> {
    items: Arc<Vec<T>>,
    last: T,
    smallest: u32,
}

impl<T: Item> Page<T> {
    fn of(items: Vec<T>) -> Self {
        let (last, smallest) = (items[items.len() - 1], items.iter().map(T::size).min());
        Self { items: Arc::new(items), last, smallest: smallest.unwrap_or_default() }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct SortedList<T> {
    pages: SmallVec<[Page<T>; 1]>,
    len: usize,
}

impl<T> Default for SortedList<T> {
    fn default() -> Self {
        Self { pages: SmallVec::new(), len: 0 }
    }
}

impl<T: Item> SortedList<T> {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(crate) fn first(&self) -> Option<&T> {
        self.pages.first()?.items.first()
    }

    pub(crate) fn last(&self) -> Option<&T> {
        self.pages.last().map(|page| &page.last)
    }

    pub(crate) fn iter(&self) -> Iter<'_, T> {
        Iter { items: [].iter(), pages: self.pages.iter() }
    }

    /// What follows the items that `is_passed` holds for, which are the first few.
    pub(crate) fn past(&self, is_passed: impl Fn(&T) -> bool) -> Iter<'_, T> {
        let mut pages = self.pages[self.pages.partition_point(|it| is_passed(&it.last))..].iter();
        let items = pages.next().map_or(&[][..], |page| &page.items);
        Iter { items: items[items.partition_point(is_passed)..].iter(), pages }
    }

    /// The first item after `after` whose size is `most` or less.
    pub(crate) fn first_within(&self, after: Option<&T>, most: u32) -> Option<&T> {
        let is_passed = |item: &T| after.is_some_and(|after| item <= after);
        let pages = &self.pages[self.pages.partition_point(|page| is_passed(&page.last))..];
        pages.iter().filter(|page| page.smallest <= most).find_map(|Page { items, .. }| {
            items[items.partition_point(is_passed)..].iter().find(|item| item.size() <= most)
        })
    }

    /// The item is not in the list yet.
    pub(crate) fn insert(&mut self, item: T) {
        self.len += 1;
        let is_last = self.last().is_none_or(|last| *last < item);
        let has_room = self.pages.last().is_some_and(|page| page.items.len() < PAGE_ITEMS);
        if is_last && !has_room {
            let mut items = Vec::with_capacity(self.len.clamp(4, PAGE_ITEMS));
            items.push(item);
            return self.pages.push(Page::of(items));
        }
        let number = if is_last { self.pages.len() - 1 } else { self.page_of(&item) };
        let Page { items, last, smallest } = &mut self.pages[number];
        let items = Arc::make_mut(items);
        let index = if is_last { items.len() } else { items.partition_point(|its| *its < item) };
        debug_assert!(items.get(index) != Some(&item), "an item is inserted once");
        items.insert(index, item);
        (*last, *smallest) = (item.max(*last), item.size().min(*smallest));
        if items.len() > PAGE_ITEMS {
            let (lower, upper) = items.split_at(PAGE_ITEMS / 2);
            let [lower, upper] = [lower, upper].map(|half| Page::of(half.to_vec()));
            self.pages[number] = lower;
            self.pages.insert(number + 1, upper);
        }
    }

    /// The item is in the list.
    pub(crate) fn remove(&mut self, item: &T) {
        self.len -= 1;
        let number = self.page_of(item);
        let Page { items, last, smallest } = &mut self.pages[number];
        let index = items.binary_search(item).expect("an item is removed as it was inserted");
        if items.len() == 1 {
            return drop(self.pages.remove(number));
        }
        let items = Arc::make_mut(items);
        items.remove(index);
        *last = items[items.len() - 1];
        if item.size() == *smallest && items.iter().all(|its| its.size() > *smallest) {
            *smallest = items.iter().map(T::size).min().unwrap_or_default();
        }
    }

    /// Inserts the item, or removes it.
    pub(crate) fn list(&mut self, item: T, is_listed: bool) {
        if is_listed { self.insert(item) } else { self.remove(&item) }
    }

    fn page_of(&self, item: &T) -> usize {
        self.pages.partition_point(|page| page.last < *item)
    }
}

pub(crate) struct Iter<'a, T> {
    items: std::slice::Iter<'a, T>,
    pages: std::slice::Iter<'a, Page<T>>,
}

impl<'a, T> Iterator for Iter<'a, T> {
    type Item = &'a T;

    #[inline]
    fn next(&mut self) -> Option<&'a T> {
        self.items.next().or_else(|| {
            self.items = self.pages.next()?.items.iter();
            self.items.next()
        })
    }
}
