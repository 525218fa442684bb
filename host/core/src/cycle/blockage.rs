//! Finding the jobs that will not start until someone does something.

use std::collections::{BTreeMap, VecDeque};

use foldhash::{HashMap, HashSet};

use super::{Cycle, Unplanned};
use crate::dependencies::sets::DependencySet;
use crate::{JobId, JobState, Reason, State, Verdict};

/// Why a job is blocked: neither time nor the end of other jobs will let it start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blockage {
    /// The job itself, or the one upstream where the trouble begins.
    pub job: JobId,
    /// What holds that job back.
    pub reason: Reason,
}

impl State {
    /// The blocked jobs, given the [forecast](crate::Scope::Forecast) that has just been planned.
    pub fn blockages(&self, forecast: &Cycle) -> BTreeMap<JobId, Blockage> {
        let mut blocked = BTreeMap::new();
        let mut containers = None;
        for Unplanned { job, reason } in &forecast.unplanned {
            let is_lasting = match reason {
                Reason::NoContainer(name) | Reason::ContainerFull(name) => {
                    !containers.get_or_insert_with(|| self.waiting_containers()).contains(&**name)
                }
                Reason::Quota(breach) => breach.is_alone && self.quotas.calendar.is_none(),
                Reason::Hindered(hindrance) => hindrance.is_lasting,
                Reason::NeverFits(_)
                | Reason::Unavailable
                | Reason::Held
                | Reason::Paused { .. }
                | Reason::UnknownUpstream(_)
                | Reason::Unjudged(_)
                | Reason::DeferFailed(_)
                | Reason::NotALeaf(_)
                | Reason::BreaksPolicy { .. }
                | Reason::NoPolicy => true,
                _ => false,
            };
            if is_lasting {
                blocked.insert(*job, Blockage { job: *job, reason: reason.clone() });
            }
        }
        for set in self.dependencies.all() {
            let Some(reason) = set.dead_end() else { continue };
            for job in self.unstarted(set) {
                blocked.insert(job, Blockage { job, reason: reason.clone() });
            }
        }
        self.spread_downstream(&mut blocked);
        blocked
    }

    fn spread_downstream(&self, blocked: &mut BTreeMap<JobId, Blockage>) {
        let (mut todo, mut tolerances) =
            (VecDeque::from_iter(blocked.keys().copied()), HashMap::default());
        while let Some(upstream) = todo.pop_front() {
            for (id, link) in self.dependencies.watching(upstream) {
                let set = self.dependencies.get(id);
                if set.unmet() == 0 || set.links[link].verdict == Some(Verdict::Satisfied) {
                    continue;
                }
                let left = tolerances.entry(id).or_insert_with(|| set.tolerance() as i64);
                *left -= 1;
                if *left != 0 {
                    continue;
                }
                for job in self.unstarted(set) {
                    if !blocked.contains_key(&job) {
                        blocked.insert(job, blocked[&upstream].clone());
                        todo.push_back(job);
                    }
                }
            }
        }
    }

    fn unstarted<'a>(&'a self, set: &'a DependencySet) -> impl Iterator<Item = JobId> {
        set.jobs.iter().copied().filter(|job| {
            !matches!(self.entries[job].job.state, JobState::Running(_) | JobState::Ended(_))
        })
    }

    /// The names under which more room may yet come.
    fn waiting_containers(&self) -> HashSet<&str> {
        let entries = self.indexes.queued().iter().map(|(_, job)| &self.entries[job]);
        let waiting = entries.filter(|entry| entry.job.state == JobState::Waiting);
        waiting.filter_map(|entry| entry.role().container.as_deref()).collect()
    }
}
