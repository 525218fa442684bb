//! Collections for a queue of a million jobs.
//!
//! A clone shares their pages with the original, and a change copies only the page that it touches.
//! So a snapshot of the state costs the scheduler next to nothing, however long it is kept.

mod change_log;
mod id_map;
mod sorted_list;
#[cfg(test)]
mod tests;

pub(crate) use change_log::ChangeLog;
pub(crate) use id_map::{Id, IdMap};
pub(crate) use sorted_list::{Item, SortedList};
