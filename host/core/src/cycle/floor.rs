//! Whether a booked job can really start on its units.

use std::collections::BTreeMap;

use crate::state::entry::Entry;
use crate::{State, UnitSet};

/// What really runs where, as far as the slot set does not show it.
#[derive(Default)]
pub(super) struct Floor<'a> {
    rooms: BTreeMap<&'a str, UnitSet>,
    besteffort: Vec<(&'a Entry, &'a UnitSet)>,
    strays: Vec<(&'a Entry, &'a UnitSet)>,
    /// The units of all those jobs.
    unseen: UnitSet,
}

impl<'a> Floor<'a> {
    pub(super) fn of(state: &'a State) -> Self {
        if state.indexes.booked_with_roles().is_empty() {
            return Self::default();
        }
        let besteffort: Vec<_> =
            state.running_with_roles().filter(|(entry, _)| entry.is_besteffort()).collect();
        let strays = state.strays();
        let unseen = besteffort
            .iter()
            .chain(&strays)
            .flat_map(|(_, units)| units.spans())
            .copied()
            .collect();
        Self { rooms: state.rooms(), besteffort, strays, unseen }
    }

    /// Whether a job that is booked on these units can start on them.
    pub(super) fn is_clear(&self, entry: &Entry, units: &UnitSet) -> bool {
        let role = entry.role();
        let has_room =
            |name| self.rooms.get(name).is_some_and(|room| units.difference(room).is_empty());
        let is_hindered = || {
            let here = |holders: &[(&'a Entry, &'a UnitSet)]| {
                holders
                    .iter()
                    .filter(|(_, held)| held.overlaps(units))
                    .map(|(holder, _)| holder.role())
                    .collect::<Vec<_>>()
            };
            // The next container of its name takes a stray in.
            here(&self.besteffort).iter().any(|holder| holder.yields_to(role))
                || here(&self.strays)
                    .iter()
                    .any(|stray| stray.inner != role.inner && stray.inner != role.container)
        };
        role.inner.as_deref().is_none_or(has_room)
            && !(self.unseen.overlaps(units) && is_hindered())
    }
}
