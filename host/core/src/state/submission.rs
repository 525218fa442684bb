//! Taking jobs in: all of a submission, or none of it.

use std::sync::Arc;

use foldhash::HashMap;

use crate::dependencies::loops::find_loop;
use crate::dependencies::sets::DependencySetId;
use crate::jobs::flaw::Flaw;
use crate::jobs::role::{self, Role};
use crate::matching::demands::Compiled;
use crate::state::entry::Entry;
use crate::{
    Alternative, Dependency, Job, JobId, JobState, Misfit, Refusal, SECONDS_MAX, State, Symbol,
    TIME_MAX, UnitSet, Window,
};

/// The most jobs that one dependency may be on.
const SPAN_MAX: u64 = 1 << 20;

impl State {
    /// What the first alternative that fits the idle cluster takes, or else why the last does not.
    pub(crate) fn idle_match(&mut self, alternatives: &[Alternative]) -> Result<UnitSet, Misfit> {
        // A misspelt name is a mistake even where another alternative fits.
        for Alternative { request, .. } in alternatives.iter().filter(|_| alternatives.len() > 1) {
            crate::filter::resolve_names(&mut request.parts().to_vec(), &self.cluster)?;
        }
        let mut misfit = Misfit::Arrangement(String::new());
        for alternative in alternatives {
            match self.demand(alternative) {
                Ok(demand) => return Ok(demand.idle_match.clone()),
                Err(cause) => misfit = cause,
            }
        }
        Err(misfit)
    }

    pub(crate) fn submit(&mut self, jobs: Vec<Job>) -> Result<(), Refusal> {
        self.check(&jobs)?;
        self.insert(jobs);
        Ok(())
    }

    pub(crate) fn insert(&mut self, jobs: Vec<Job>) {
        let (mut dependents, unnamed) = (Vec::new(), self.symbols.intern(""));
        for job in jobs {
            let (id, attributes) = (job.id, &job.attributes);
            let compile = |alternative: &Alternative| -> Compiled {
                self.demands.compile(&alternative.request, &self.cluster)
            };
            let demands = job.alternatives.iter().map(compile).collect();
            let [user, project, queue] = [&attributes.user, &attributes.project, &attributes.queue]
                .map(|name| if name.is_empty() { unnamed } else { self.symbols.intern(name) });
            if !job.after.is_empty() {
                dependents.push((id, job.whole(), queue, Arc::clone(&job.after)));
            }
            self.dependencies.update(&job);
            self.sizings.add(&job);
            let type_names = match attributes.types.is_empty() {
                true => unnamed,
                false => self.symbols.intern(
                    &Vec::from_iter(attributes.types.keys().map(String::as_str)).join("\0"),
                ),
            };
            let (role, is_reservation) =
                (Role::of(&job).map(Arc::new), attributes.start_at.is_some());
            let entry = Entry {
                priority: attributes.priority,
                first_walltime: job.alternatives.first().map_or(0, |_| job.walltime(0)),
                is_member: attributes.member.is_some(),
                throttle: job.group().and_then(|group| group.throttle),
                elastic: attributes.elastic.map(|elastic| elastic.job),
                job,
                user,
                project,
                queue,
                type_names,
                role,
                is_reservation,
                demands,
                dependency_sets: None,
            };
            self.elastic.track(&entry);
            self.throttles.update(&entry, true);
            self.indexes.update(&entry, true);
            crate::gang::index(&mut self.gangs, &entry, true);
            self.entries.insert(id, entry);
        }
        self.join_dependency_sets(&dependents);
    }

    /// Each item is a job, the whole that it is part of, its queue and its dependencies.
    fn join_dependency_sets(&mut self, dependents: &[(JobId, JobId, Symbol, Arc<[Dependency]>)]) {
        for together in dependents.chunk_by(|a, b| a.2 == b.2 && Arc::ptr_eq(&a.3, &b.3)) {
            let (_, whole, queue, after) = &together[0];
            let find = |on| self.entries.get(&on).map(|entry| &entry.job);
            let mut sets = Vec::from_iter(self.dependencies.add_list(*queue, after, find));
            for span in after.iter().filter(|dependency| dependency.is_span()) {
                sets.push(self.dependencies.add_span((*whole, *queue), span, find));
            }
            sets.sort_unstable();
            sets.dedup();
            let sets: Arc<[DependencySetId]> = sets.into();
            for &(id, ..) in together {
                for &set in sets.iter() {
                    self.dependencies.join(set, id);
                }
                self.entry_mut(id).dependency_sets = Some(Arc::clone(&sets));
            }
        }
    }

    /// Fails if these jobs would be refused, were they submitted together.
    pub fn check(&self, jobs: &[Job]) -> Result<(), Refusal> {
        let mut new: Vec<&Job> = jobs.iter().collect();
        new.sort_by_key(|job| job.id);
        if let Some([twin, _]) = new.array_windows().find(|[a, b]| a.id == b.id) {
            return Err(Refusal::SameId(twin.id));
        }
        let mut checked: &[Dependency] = &[];
        for job in jobs {
            let is_odd =
                |its: &Dependency| its.through < its.on || its.through.0 - its.on.0 >= SPAN_MAX;
            if !std::ptr::eq(checked, &*job.after) && job.after.iter().any(is_odd) {
                let problem = format!("has a dependency that is not on 1 to {SPAN_MAX} jobs");
                return Err(Refusal::Malformed { job: job.id, problem });
            }
            checked = &job.after;
            if self.entries.contains_key(&job.id) {
                return Err(Refusal::SameId(job.id));
            }
            self.check_job(job)
                .map_err(|flaw| Refusal::Malformed { job: job.id, problem: flaw.to_string() })?;
        }
        if jobs.iter().any(|job| job.state.booking().is_some()) {
            check_apart(self.booked().chain(jobs))?;
        }
        let find = |id| Some(new[new.binary_search_by_key(&id, |job| job.id).ok()?]);
        let after = |id| find(id).or_else(|| self.job(id)).map_or(&[][..], |job| &*job.after);
        // Only a job that something already waits for, or that came with others, can close a loop.
        let suspects = jobs.iter().filter(|job| {
            !job.after.is_empty()
                && (jobs.len() > 1
                    || self.dependencies.watching(job.id).next().is_some()
                    || job.after.iter().any(|d| (d.on..=d.through).contains(&job.id)))
        });
        find_loop(suspects.map(|job| job.id), after).map_or(Ok(()), |jobs| Err(Refusal::Loop(jobs)))
    }

    fn check_job(&self, job: &Job) -> Result<(), Flaw> {
        let booking = job.state.booking();
        if job.alternatives.is_empty() && matches!(job.state, JobState::Waiting | JobState::Held) {
            return Err(Flaw::NoRequest);
        }
        let mut walltimes =
            job.alternatives.iter().map(|a| a.walltime).chain(booking.map(|b| b.walltime));
        if walltimes.any(|walltime| !(1..=SECONDS_MAX).contains(&walltime)) {
            return Err(Flaw::Walltime);
        }
        if booking
            .map(|b| b.start)
            .into_iter()
            .chain([job.submitted])
            .chain(job.attributes.start_at)
            .chain(job.attributes.begin)
            .any(|time| !(-TIME_MAX..=TIME_MAX).contains(&time))
        {
            return Err(Flaw::TimeOutOfRange);
        }
        if job.group().is_some_and(|group| !group.ids().contains(&job.id.0)) {
            return Err(Flaw::OutsideGroup);
        }
        role::check(&job.attributes)?;
        crate::elastic::check(job)?;
        crate::gang::check(job)?;
        match booking {
            Some(booking) => self.check_units(&booking.units).map_err(Flaw::Units),
            None => Ok(()),
        }
    }

    pub(crate) fn check_units(&self, units: &UnitSet) -> Result<(), Refusal> {
        match (units.end(), self.cluster.units().end) {
            (end, limit) if end > limit => {
                Err(Refusal::NoSuchUnit { unit: end - 1, last: limit - 1 })
            }
            _ => Ok(()),
        }
    }
}

/// Running jobs all hold their units now. A reservation holds them for its own window. Only types
/// let two jobs share. A running job may be in a reservation's way, as one that is being evicted is.
pub(super) fn check_apart<'a>(jobs: impl Iterator<Item = &'a Job>) -> Result<(), Refusal> {
    let (mut holds, mut roles) = (Vec::new(), HashMap::default());
    for (job, booking) in jobs.filter_map(|job| Some((job, job.state.booking()?))) {
        let (is_running, window) = (
            matches!(job.state, JobState::Running(_)),
            Window { start: booking.start, end: booking.end() },
        );
        if let Some(role) = Role::of(job) {
            roles.insert(job.id, role);
        }
        holds.extend(booking.units.spans().iter().map(|&span| (span, job.id, is_running, window)));
    }
    holds.sort_unstable_by_key(|&(span, job, ..)| (span, job));
    let role = |job| roles.get(&job).unwrap_or(Role::plain());
    for (index, &(span, first, is_running, window)) in holds.iter().enumerate() {
        let mut neighbours =
            holds[index + 1..].iter().take_while(|(other, ..)| other.start < span.end);
        if let Some(&(shared, second, ..)) = neighbours.find(|&&(_, second, runs_too, theirs)| {
            is_running == runs_too
                && (is_running || window.overlaps(theirs))
                && !role(first).may_overlap(role(second))
        }) {
            return Err(Refusal::DoubleBooked { first, second, unit: shared.start });
        }
    }
    Ok(())
}
