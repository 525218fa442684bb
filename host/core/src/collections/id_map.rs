//! A map whose keys are mostly consecutive numbers.

use std::marker::PhantomData;
use std::ops::Index;
use std::sync::Arc;

use foldhash::HashMap;

const PAGE_IDS: usize = 64;
const ABSENT: u8 = u8::MAX;

/// A key that is a number.
pub(crate) trait Id: Copy {
    fn number(self) -> u64;
}

#[derive(Clone, Debug)]
struct Page<V> {
    /// For each of its ids, where the value is.
    indexes: [u8; PAGE_IDS],
    values: Vec<V>,
}

/// Neighbouring ids lie side by side, which is how a cycle walks through them.
#[derive(Clone, Debug)]
pub(crate) struct IdMap<K, V> {
    pages: HashMap<u64, Arc<Page<V>>>,
    key: PhantomData<K>,
}

impl<K, V> Default for IdMap<K, V> {
    fn default() -> Self {
        Self { pages: HashMap::default(), key: PhantomData }
    }
}

#[inline]
fn locate(id: impl Id) -> (u64, usize) {
    (id.number() / PAGE_IDS as u64, id.number() as usize % PAGE_IDS)
}

impl<K: Id, V: Clone> IdMap<K, V> {
    #[inline]
    pub(crate) fn get(&self, id: &K) -> Option<&V> {
        let (page, place) = locate(*id);
        let Page { indexes, values } = &**self.pages.get(&page)?;
        values.get(usize::from(indexes[place]))
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, id: &K) -> Option<&mut V> {
        let (page, place) = locate(*id);
        let page = self.pages.get_mut(&page).filter(|page| page.indexes[place] != ABSENT)?;
        let Page { indexes, values } = Arc::make_mut(page);
        values.get_mut(usize::from(indexes[place]))
    }

    pub(crate) fn contains_key(&self, id: &K) -> bool {
        self.get(id).is_some()
    }

    /// The id has no value yet.
    pub(crate) fn insert(&mut self, id: K, value: V) {
        let (number, place) = locate(id);
        if let Some(page) = self.pages.get_mut(&number) {
            let Page { indexes, values } = Arc::make_mut(page);
            debug_assert_eq!(indexes[place], ABSENT, "an id is inserted once");
            indexes[place] = values.len() as u8;
            return values.push(value);
        }
        // It is likely to get as full as the page before it.
        let before = self.pages.get(&number.wrapping_sub(1)).map_or(1, |page| page.values.len());
        let mut page = Page { indexes: [ABSENT; PAGE_IDS], values: Vec::with_capacity(before) };
        page.indexes[place] = 0;
        page.values.push(value);
        self.pages.insert(number, Arc::new(page));
    }

    pub(crate) fn remove(&mut self, id: &K) -> Option<V> {
        let (number, place) = locate(*id);
        let page = self.pages.get_mut(&number).filter(|page| page.indexes[place] != ABSENT)?;
        let Page { indexes, values } = Arc::make_mut(page);
        let index = std::mem::replace(&mut indexes[place], ABSENT);
        let value = values.swap_remove(index.into());
        let moved = values.len() as u8;
        for its in indexes {
            *its = if *its == moved { index } else { *its };
        }
        if values.is_empty() {
            self.pages.remove(&number);
        } else if values.capacity() > 8 * values.len().max(2) {
            values.shrink_to(2 * values.len());
        }
        Some(value)
    }

    /// In no order.
    pub(crate) fn values(&self) -> impl Iterator<Item = &V> {
        self.pages.values().flat_map(|page| &page.values)
    }

    /// In no order.
    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.pages.values_mut().flat_map(|page| &mut Arc::make_mut(page).values)
    }

    /// Each value with the number of its id, in no order.
    pub(crate) fn numbered(&self) -> impl Iterator<Item = (u64, &V)> {
        self.pages.iter().flat_map(|(&number, page)| {
            let ids = (0..PAGE_IDS as u64).map(move |place| number * PAGE_IDS as u64 + place);
            let value = |(id, &index)| Some((id, page.values.get(usize::from(index))?));
            ids.zip(&page.indexes).filter_map(value)
        })
    }
}

impl<K: Id, V: Clone> Index<&K> for IdMap<K, V> {
    type Output = V;

    #[inline]
    fn index(&self, id: &K) -> &V {
        self.get(id).expect("the id is known")
    }
}
