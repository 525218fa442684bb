//! Acting on all the live jobs that pass some filters.

use slotwise_core::{JobState, Time};
use slotwise_formats::tasks::Ids;

use crate::actions::{Acted, Action};
use crate::controller::Controller;
use crate::error::Error;
use crate::host::Host;
use crate::record::Admitted;
use crate::runs::Runs;

/// Whose jobs a selection is among.
#[derive(Clone, Debug)]
pub enum Whose {
    /// Those of the user with this uid, and any that are [named](Selection::named).
    Own(u32),
    /// Those of the user with this name.
    User(String),
    /// Everyone's.
    All,
}

/// A job is selected if it passes all of these. With neither `named` nor `ranges`, any id does.
#[derive(Clone, Debug)]
pub struct Selection {
    /// The tasks of jobs that were named one by one.
    pub named: Vec<Ids>,
    /// Ranges of ids. The id of a whole job stands for all its tasks.
    pub ranges: Vec<Ids>,
    /// Its owner.
    pub whose: Whose,
    /// Its whole name, or its command if it has none.
    pub name: Option<String>,
    /// Its queue.
    pub queue: Option<String>,
    /// The name of its state.
    pub state: Option<String>,
}

/// What came of an action on a selection.
#[derive(Debug)]
pub struct Selected {
    /// How many jobs were selected, and which were recalled.
    pub acted: Acted,
    /// How many more would have been, had they been the user's [own](Whose::Own).
    pub others: u64,
}

impl Action {
    fn applies_to(self, state: &JobState) -> bool {
        match self {
            Self::Hold => *state == JobState::Waiting,
            Self::Release => *state == JobState::Held,
            Self::Cancel | Self::Retry | Self::Waive => true,
        }
    }
}

impl Controller {
    /// Cancels, holds or releases those of the selected jobs that it can.
    pub fn act_on_selection(
        &mut self,
        action: Action,
        selection: &Selection,
        now: Time,
        host: &impl Host,
    ) -> Result<Selected, Error> {
        let Found { jobs, wholes, others } = self.find_selected(action, selection);
        let (count, mut recalled) = (jobs.len() as u64, Vec::new());
        let wholes = Runs::apart(wholes);
        let rest = jobs.into_iter().filter(|&id| !wholes.contains(id));
        let rest = Vec::from_iter(rest.map(|id| id..=id));
        for ids in wholes.iter().chain(&rest) {
            match self.act(action, ids, now, host) {
                Ok(acted) => recalled.extend(acted.recalled),
                // It has gone with its gang.
                Err(Error::Core(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(Selected { acted: Acted { jobs: count, recalled, amendments: Vec::new() }, others })
    }

    fn find_selected(&self, action: Action, selection: &Selection) -> Found {
        let [named, ranges] =
            [&selection.named, &selection.ranges].map(|it| Runs::joined(it.clone()));
        let has_ids = !(selection.named.is_empty() && selection.ranges.is_empty());
        let (mut found, mut spared) = (Found::default(), foldhash::HashSet::default());
        for job in self.state().queued().chain(self.state().booked()) {
            let Some(group) = self.admitted(job.id) else { continue };
            let (id, whole) = (job.id.0, *group.whole.start());
            let is_named = named.contains(id);
            let is_match = (!has_ids || is_named || ranges.contains(id) || ranges.contains(whole))
                && action.applies_to(&job.state)
                && selection.state.as_ref().is_none_or(|state| state == self.shown_state(job))
                && selection.passes(group);
            let is_anothers =
                matches!(selection.whose, Whose::Own(uid) if uid != group.owner.uid && !is_named);
            if is_match && !is_anothers {
                found.jobs.push(id);
            }
            found.others += u64::from(is_match && is_anothers);
            if action == Action::Cancel && group.group_name().is_some() {
                if !is_match || is_anothers {
                    spared.insert(whole);
                } else if found.wholes.last() != Some(&group.whole) {
                    found.wholes.push(group.whole.clone());
                }
            }
        }
        // One task or one group that is named is not the whole job, even if it is the last one live.
        found.wholes.retain(|whole| {
            let is_meant = !has_ids || ranges.contains(*whole.start()) || named.covers(whole);
            is_meant && selection.state.is_none() && !spared.contains(whole.start())
        });
        found.jobs.sort_unstable();
        found
    }
}

#[derive(Default)]
struct Found {
    jobs: Vec<u64>,
    /// The jobs of named groups that are cancelled as a whole. That also closes their failed tasks,
    /// and ends those that joined a gang.
    wholes: Vec<Ids>,
    others: u64,
}

impl Selection {
    fn passes(&self, Admitted { user, spec, .. }: &Admitted) -> bool {
        !matches!(&self.whose, Whose::User(wanted) if wanted != user)
            && self.name.as_ref().is_none_or(|name| spec.is_called(name))
            && self.queue.as_ref().is_none_or(|queue| *queue == spec.queue)
    }
}
