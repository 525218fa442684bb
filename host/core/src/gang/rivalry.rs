//! Which gangs could keep each other from being complete.

use foldhash::HashMap;

use crate::quota::Counters;
use crate::{JobId, State};

/// Two gangs are rivals if their placeholders could use the same node, or count against one limit.
pub(crate) struct Rivalry<'a> {
    state: &'a State,
    counters: Option<Counters>,
    /// For each gang that was asked about, a bit for every cell that it could use.
    cells: HashMap<JobId, Vec<u64>>,
}

impl<'a> Rivalry<'a> {
    pub(crate) fn new(state: &'a State) -> Self {
        Self { state, counters: Counters::of(state), cells: HashMap::default() }
    }

    /// Both gangs have placeholders that wait.
    pub(crate) fn are_rivals(&mut self, one: JobId, other: JobId) -> bool {
        let state = self.state;
        for gang in [one, other] {
            self.cells.entry(gang).or_insert_with(|| usable_cells(state, gang));
        }
        let mut words = self.cells[&one].iter().zip(&self.cells[&other]);
        words.any(|(ours, theirs)| ours & theirs != 0) || self.share_a_limit(one, other)
    }

    fn share_a_limit(&mut self, one: JobId, other: JobId) -> bool {
        let state = self.state;
        let placeholder = |gang| state.gangs[&gang].wanted.first().map(|job| &state.entries[job]);
        match (&mut self.counters, placeholder(one), placeholder(other)) {
            (Some(counters), Some(ours), Some(theirs)) => counters.share_a_limit(ours, theirs),
            _ => false,
        }
    }
}

fn usable_cells(state: &State, gang: JobId) -> Vec<u64> {
    let (gang, mut cells) = (&state.gangs[&gang], vec![0; state.cluster.words()]);
    let mut last = None;
    for placeholder in gang.wanted.iter().chain(&gang.held) {
        let Some(Ok(demand)) = state.entries[placeholder].demands.first() else { continue };
        if last.replace(demand.id) == Some(demand.id) {
            continue;
        }
        for probe in &demand.probes {
            for (word, more) in cells.iter_mut().zip(&probe.cells) {
                *word |= more;
            }
        }
    }
    cells
}
