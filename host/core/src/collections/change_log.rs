//! What has changed since somebody last looked.

/// A short log is never given up.
const LENGTH_MIN: usize = 1024;

/// It records nothing until it is first taken, and stops once starting afresh would be quicker.
#[derive(Clone, Debug)]
pub(crate) struct ChangeLog<T>(Option<Vec<T>>);

impl<T> Default for ChangeLog<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: PartialEq> ChangeLog<T> {
    /// `size` is that of the whole that would have to be read instead.
    #[inline]
    pub(crate) fn record(&mut self, size: usize, change: impl FnOnce() -> T) {
        self.0.take_if(|changes| changes.len() > LENGTH_MIN + 2 * size);
        if let Some(changes) = &mut self.0 {
            let change = change();
            if changes.last() != Some(&change) {
                changes.push(change);
            }
        }
    }

    /// Moves the changes to the end of `changes`, oldest first. Returns whether they are all.
    pub(crate) fn take(&mut self, changes: &mut Vec<T>) -> bool {
        let is_whole = self.0.is_some();
        let own = self.0.get_or_insert_default();
        changes.append(own);
        own.shrink_to(LENGTH_MIN);
        is_whole
    }
}
