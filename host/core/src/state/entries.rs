//! The jobs by id. A cycle looks each of them up several times.

use std::ops::Index;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use crate::JobId;
use crate::state::entry::Entry;

const HINTS_MIN: usize = 1024;

#[derive(Clone, Debug)]
pub(crate) struct Entries {
    /// Side by side and mostly in order of submission, which is how a cycle walks through them.
    by_id: IndexMap<JobId, Entry, RandomState>,
    /// Where an entry may be, by the low bits of its id. Ids are mostly consecutive, so this finds
    /// nearly all without hashing. Its length is a power of two.
    hints: Vec<u32>,
}

impl Default for Entries {
    fn default() -> Self {
        Self { by_id: IndexMap::default(), hints: vec![0; HINTS_MIN] }
    }
}

impl Entries {
    #[inline]
    pub(crate) fn get(&self, id: &JobId) -> Option<&Entry> {
        match self.by_id.get_index(self.hints[self.hint_of(*id)] as usize) {
            Some((found, entry)) if found == id => Some(entry),
            _ => self.by_id.get(id),
        }
    }

    /// Brings the entry that is likely to be asked for after this one into the processor's cache.
    #[inline]
    pub(crate) fn look_ahead(&self, id: JobId) {
        if let Some((id, entry)) = self.by_id.get_index(self.hints[self.hint_of(id)] as usize + 1) {
            let is_waiting = matches!(entry.job.state, crate::JobState::Waiting);
            std::hint::black_box((
                *id,
                is_waiting,
                entry.role.is_some(),
                entry.demands.len(),
                entry.queue,
            ));
        }
    }

    pub(crate) fn get_mut(&mut self, id: &JobId) -> Option<&mut Entry> {
        self.by_id.get_mut(id)
    }

    pub(crate) fn contains_key(&self, id: &JobId) -> bool {
        self.by_id.contains_key(id)
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &Entry> {
        self.by_id.values()
    }

    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut Entry> {
        self.by_id.values_mut()
    }

    pub(crate) fn reserve(&mut self, more: usize) {
        self.by_id.reserve(more);
        let wanted = 2 * (self.by_id.len() + more);
        if self.hints.len() < wanted {
            self.hints = vec![0; wanted.next_power_of_two()];
            for index in 0..self.by_id.len() {
                self.point_to(index);
            }
        }
    }

    pub(crate) fn insert(&mut self, id: JobId, entry: Entry) {
        let (index, old) = self.by_id.insert_full(id, entry);
        debug_assert!(old.is_none(), "job {id} is inserted twice");
        self.point_to(index);
    }

    pub(crate) fn remove(&mut self, id: &JobId) -> Option<Entry> {
        let (index, _, entry) = self.by_id.swap_remove_full(id)?;
        self.point_to(index);
        Some(entry)
    }

    #[inline]
    fn hint_of(&self, id: JobId) -> usize {
        id.0 as usize & (self.hints.len() - 1)
    }

    fn point_to(&mut self, index: usize) {
        if let Some(hint) = self.by_id.get_index(index).map(|(&id, _)| self.hint_of(id)) {
            self.hints[hint] = index as u32;
        }
    }
}

impl Index<&JobId> for Entries {
    type Output = Entry;

    #[inline]
    fn index(&self, id: &JobId) -> &Entry {
        self.get(id).expect("the job is known")
    }
}
