//! A running job that returns some of its units.

use crate::{
    Effect, Job, JobId, JobState, NodeId, Part, Refusal, Scheduler, State, Time, UnitSet, Window,
};

impl Scheduler {
    pub(crate) fn on_shrink(
        &mut self,
        id: JobId,
        units: &UnitSet,
        at: Time,
    ) -> Result<(), Refusal> {
        let (job, held, start) = self.state.running_job(id)?;
        let refuse = |problem| Err(Refusal::Malformed { job: id, problem });
        if units.is_empty() {
            return refuse("was told to return nothing; name what it returns".into());
        }
        if let Some(unit) = units.difference(held).iter().next() {
            return refuse(format!("does not hold unit {unit}, so it cannot return it"));
        }
        if let Some(inner) = self.state.inner_job_on(job, units) {
            return refuse(format!(
                "is a container, and its inner job {inner} is on those units; let that end first"
            ));
        }
        let (kept, part) = (held.difference(units), Part::of(&job.attributes));
        if kept.is_empty() {
            self.effects.push(Effect::Stop(id));
            return Ok(());
        }
        self.charge(id, units, Window { start, end: at }, part);
        self.state_mut().rebook(id, |booking| booking.units = kept.clone());
        self.effects.push(Effect::Shrunk(id, kept));
        Ok(())
    }
}

impl State {
    /// What a running job holds of these nodes. It must hold something of each.
    pub fn held_of_nodes(&self, id: JobId, nodes: &[NodeId]) -> Result<UnitSet, Refusal> {
        let (_, held, _) = self.running_job(id)?;
        let units = |&node| self.cluster.node_units(node);
        if let Some(&node) = nodes.iter().find(|node| !held.touches(units(node))) {
            let name = self.cluster.node_name(node);
            let problem = format!("holds nothing of node `{name}`; name only its own nodes");
            return Err(Refusal::Malformed { job: id, problem });
        }
        Ok(nodes.iter().flat_map(|node| held.within(units(node))).collect())
    }

    /// A running job with its units and its start.
    fn running_job(&self, id: JobId) -> Result<(&Job, &UnitSet, Time), Refusal> {
        let job = self.job(id).ok_or(Refusal::UnknownJob(id))?;
        match &job.state {
            JobState::Running(booking) => Ok((job, &booking.units, booking.start)),
            state => Err(Refusal::WrongState {
                job: id,
                state: state.name(),
                action: "shrunk",
                allowed: "a running job",
            }),
        }
    }

    /// A job inside `container`, if that is one, that runs on any of `units` or has reserved them.
    fn inner_job_on(&self, container: &Job, units: &UnitSet) -> Option<JobId> {
        let name = self.entries[&container.id].role().container.as_ref()?;
        let end = container.state.booking()?.end();
        self.booked_with_roles()
            .filter(|entry| {
                entry.job.id != container.id && entry.role().inner.as_ref() == Some(name)
            })
            .map(|entry| &entry.job)
            .find(|job| {
                job.state.booking().is_some_and(|its| its.start < end && its.units.overlaps(units))
            })
            .map(|job| job.id)
    }
}
