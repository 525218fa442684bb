//! Fitting a group's request for memory to what its tasks really use.

use std::sync::Arc;

use smallvec::smallvec;

use crate::{
    Alternative, Count, Effect, Ending, Job, JobId, MEMORY_LEVELS, Outcome, Request, Scheduler,
    State, Term,
};

/// What a request keeps above the peak, and the least that it shrinks to.
const HEADROOM_MIB: u64 = 256;
const INCREMENT_MIB: u64 = 2048;
/// How OpenCue's wrappers report a task that ran out of memory, and how a shell reports KILL.
const MEMORY_KILLS: [i32; 2] = [33, 137];

/// What has been learnt of the memory that a group's tasks need.
#[derive(Clone, Debug, PartialEq)]
pub struct Sizing {
    /// What its tasks ask for from now on.
    pub request: Request,
    /// The most that any of them has used.
    pub peak_mib: Option<u64>,
    /// Whether one has run out of memory, so that the request no longer shrinks.
    pub was_short: bool,
}

/// The memory in a request that takes all of it in one place.
struct Memory {
    level: &'static str,
    unit_mib: u64,
    units: u64,
}

impl Memory {
    fn of(terms: &[Term]) -> Option<Self> {
        terms.iter().find_map(|term| {
            match (MEMORY_LEVELS.into_iter().find(|(level, _)| *level == term.level), &term.count) {
                (Some((level, unit_mib)), &Count::Exactly(units)) => {
                    Some(Self { level, unit_mib, units })
                }
                (None, Count::Exactly(1)) => Self::of(&term.inside),
                _ => None,
            }
        })
    }

    fn units_for(&self, mib: u64) -> u64 {
        mib.div_ceil(self.unit_mib)
    }

    fn resized(&self, terms: &[Term], units: u64) -> Vec<Term> {
        let resize = |term: &Term| Term {
            count: if term.level == self.level {
                Count::Exactly(units)
            } else {
                term.count.clone()
            },
            inside: self.resized(&term.inside, units),
            ..term.clone()
        };
        terms.iter().map(resize).collect()
    }
}

/// The group of a job whose memory is fitted. A request with no memory has nothing to fit.
pub(crate) fn fitted_group(job: &Job) -> Option<JobId> {
    let group = job.group().filter(|group| group.rules.fit_memory)?;
    let [only] = &*job.alternatives else { return None };
    Memory::of(only.request.parts()).map(|_| group.first)
}

impl State {
    /// What is known of the memory of the group whose first task has this id.
    pub fn sizing(&self, group: JobId) -> Option<&Sizing> {
        self.sizings.get(group)
    }

    /// Gives the sizing's request to every task of the group of `task`.
    pub(crate) fn resize(&mut self, task: JobId, sizing: Sizing) {
        let Some(job) = self.job(task).filter(|job| fitted_group(job).is_some()) else { return };
        let (Some(group), walltime) = (job.attributes.group.clone(), job.alternatives[0].walltime)
        else {
            return;
        };
        let request = sizing.request.clone();
        let demand = self.demands.compile(&request, &self.cluster);
        let alternatives: Arc<[_]> = Arc::from([Alternative { request, walltime }]);
        for id in group.ids().map(JobId) {
            if let Some(entry) =
                self.entries.get_mut(&id).filter(|its| fitted_group(&its.job).is_some())
            {
                entry.job.alternatives = Arc::clone(&alternatives);
                entry.demands = smallvec![demand.clone()];
                self.indexes.note_change(entry);
            }
        }
        if let Some(known) = self.sizings.get_mut(group.first) {
            *known = sizing;
        }
    }

    fn has_work_beside(&self, task: &Job) -> bool {
        let ids = task.group().into_iter().flat_map(|group| group.ids()).map(JobId);
        ids.filter(|&id| id != task.id).filter_map(|id| self.job(id)).any(|other| {
            !matches!(other.state.outcome(), Some(Outcome::Succeeded | Outcome::Waived))
        })
    }
}

impl Scheduler {
    pub(crate) fn on_peak(&mut self, task: JobId, peak_mib: u64) {
        let Some(group) = self.state.job(task).and_then(fitted_group) else { return };
        if let Some(sizing) = self.state_mut().sizings.get_mut(group)
            && sizing.peak_mib < Some(peak_mib)
        {
            sizing.peak_mib = Some(peak_mib);
            self.effects.push(Effect::Sized(group));
        }
    }

    /// Shrinks a group's request after a success, and raises it after a task ran out of memory.
    /// Returns whether that task would get more next time.
    pub(crate) fn fit_memory(&mut self, task: JobId, ending: Ending) -> bool {
        let (state, job) = (&self.state, &self.state.entries[&task].job);
        let Some(group) = fitted_group(job) else { return false };
        let mut sizing = state.sizing(group).expect("a sizing lives as long as its tasks").clone();
        let Some(memory) = Memory::of(sizing.request.parts()) else { return false };
        let is_short = ending.outcome == Outcome::Failed
            && ending.exit_code.is_some_and(|code| MEMORY_KILLS.contains(&code));
        let units = match (job.state.booking(), sizing.peak_mib) {
            (Some(booking), _) if is_short => {
                let had = state.cluster.amounts(&booking.units).get(memory.level).copied();
                had.unwrap_or(0).saturating_add(memory.units_for(INCREMENT_MIB)).max(memory.units)
            }
            (_, Some(peak)) if ending.outcome == Outcome::Succeeded && !sizing.was_short => {
                let goal = if peak < HEADROOM_MIB { 0 } else { peak }.saturating_add(HEADROOM_MIB);
                if memory.units_for(goal) >= memory.units || !state.has_work_beside(job) {
                    return false;
                }
                memory.units_for(goal)
            }
            _ => return false,
        };
        let request = Request::new(memory.resized(sizing.request.parts(), units));
        // More than any node has would leave the whole group waiting for good.
        let fits = self.footprint(&[Alternative { request: request.clone(), walltime: 1 }]).is_ok();
        let is_new = fits && units != memory.units;
        if is_new || (is_short && !sizing.was_short) {
            sizing.request = if is_new { request } else { sizing.request };
            sizing.was_short |= is_short;
            self.state_mut().resize(task, sizing);
            self.effects.push(Effect::Sized(group));
        }
        is_short && fits
    }
}
