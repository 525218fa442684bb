//! The daemon's answers to what the controller asks.

use slotwise_controller::{Error, Host, JobRecord, Owner, Snapshot};
use slotwise_core::{Ending, JobId, Request, Sizing, State, Time, USAGE_RETENTION, types};
use slotwise_engines::external::{confine_request, fit_request};
use slotwise_formats::admission::Identity;
use slotwise_formats::engine::Engine;
use slotwise_formats::spec::Spec;
use slotwise_formats::tasks::{Ids, Layout};

use super::allowances::Allowances;
use super::rights::{NameHolders, Rights};
use crate::active::Active;
use crate::groups::Groups;
use crate::inventory::Inventory;
use crate::problem::{self, Problem};
use crate::store::{JobRow, Store, StoreError};

pub(super) struct DaemonHost<'a> {
    pub(super) store: &'a Store,
    pub(super) active: &'a Active,
    pub(super) holders: &'a NameHolders,
    pub(super) allowances: &'a Allowances,
    pub(super) inventory: &'a Inventory,
    pub(super) groups: &'a Groups,
}

fn records(rows: rusqlite::Result<Vec<JobRow>>) -> problem::Result<Vec<JobRecord>> {
    rows?.into_iter().map(|row| Ok(row.into_record()?)).collect()
}

impl DaemonHost<'_> {
    /// What is on disk, for a controller whose state is still empty.
    pub(super) fn stored_snapshot(&self, empty: &State, now: Time) -> problem::Result<Snapshot> {
        let mut snapshot = Snapshot::of_jobs(records(self.store.live_jobs())?, empty, self)?;
        for tasks in snapshot.jobs.chunk_by(JobRecord::is_beside) {
            let group = &tasks[0].admitted;
            if group.spec.elastic.is_some()
                && let Some(work) = self.store.work(group.id)?
            {
                snapshot.works.insert(group.id, work);
            }
        }
        Ok(Snapshot {
            efforts: self.store.efforts()?,
            notes: self.store.notes()?,
            facts: self.store.facts()?,
            usage: self.store.usage_since(now - USAGE_RETENTION)?,
            pauses: self.store.pauses()?,
            ..snapshot
        })
    }

    pub(super) fn rights(&self) -> Rights<'_> {
        Rights { active: self.active, holders: self.holders }
    }

    fn suit_engine(
        &self,
        engine: &Engine,
        spec: &Spec,
        request: Request,
    ) -> problem::Result<Request> {
        let name = engine.name();
        let refuse = |what: &str| Err(Problem::refused(format_args!("on {name}, {what}")));
        if let Some(word) = types::SHARING.iter().find(|&&word| spec.types.contains_key(word)) {
            return refuse(&format!("two jobs cannot share a unit; drop the type `{word}`"));
        }
        match engine {
            _ if spec.adopted.is_some() => Ok(request),
            _ if spec.types.contains_key(types::SHELL) => {
                refuse("`slotwise shell` cannot reach a job; use `srun --pty` or `kubectl exec`")
            }
            Engine::Kubernetes(settings) => refuse(&format!(
                "a job is a pod; create one with `schedulerName: {}`",
                settings.scheduler_name
            )),
            _ if spec.elastic.is_some() => refuse("a job cannot be elastic"),
            _ if self.inventory.is_empty() => {
                refuse("no node is known yet; try again once it has answered")
            }
            Engine::Slurm(settings) => {
                let request =
                    fit_request(&request, &self.active.cluster).map_err(Problem::refused)?;
                Ok(confine_request(&request, (&spec.queue, settings), &self.active.cluster))
            }
        }
    }
}

impl Host for DaemonHost<'_> {
    fn layout(&self, job: u64) -> Result<Layout, Error> {
        Ok(self.store.layout(job).map_err(Problem::from)?)
    }

    fn stored(&self, ids: &Ids) -> Result<Vec<JobRecord>, Error> {
        // It may have been condemned while the request waited for its turn.
        if self.store.is_pruned(*ids.start()).map_err(Problem::from)? {
            return Err(Problem::from(StoreError::Pruned(*ids.start())).into());
        }
        Ok(records(self.store.jobs(ids))?)
    }

    fn endings(&self, ids: &Ids) -> Result<Vec<(JobId, Ending)>, Error> {
        Ok(self.store.each_ending_ever(ids).map_err(Problem::from)?)
    }

    fn ended_dependents(&self, ids: &Ids) -> Result<Vec<JobRecord>, Error> {
        Ok(records(self.store.ended_dependents(ids))?)
    }

    fn sizing(&self, group: JobId) -> Result<Option<Sizing>, Error> {
        Ok(self.store.sizing(group).map_err(Problem::from)?)
    }

    fn next_rank(&self, gang: JobId, group: &str) -> Result<u32, Error> {
        Ok(self.store.next_rank(gang.0, group).map_err(Problem::from)?)
    }

    fn identity(&self, owner: Owner, user: &str) -> Result<Identity, Error> {
        Ok(self.active.identity(owner, user, self.groups)?)
    }

    fn adapt(&self, spec: &Spec, request: Request) -> Result<Request, Error> {
        self.active.check_queue(&spec.queue)?;
        match &self.active.generation.config.engine {
            Some(engine) => Ok(self.suit_engine(engine, spec, request)?),
            None => Ok(request),
        }
    }

    fn permit_spec(&self, spec: &Spec, owner: Owner, user: &str) -> Result<(), Error> {
        self.rights().check_asked(spec, owner.uid, user)?;
        if !self.active.is_admin(owner.uid, user) {
            self.allowances.check_asked(spec, owner.uid, &self.active.generation.config)?;
        }
        Ok(())
    }

    fn permit_jobs<'a>(
        &self,
        state: &State,
        jobs: &[JobRecord],
        pending: impl Iterator<Item = &'a [JobRecord]>,
    ) -> Result<(), Error> {
        self.rights().check_holders(state, jobs, &Vec::from_iter(pending))?;
        if !self.active.is_admin(jobs[0].admitted.owner.uid, &jobs[0].admitted.user) {
            self.allowances.promise(jobs, &self.active.generation.config)?;
        }
        Ok(())
    }
}
