//! Elastic jobs: taking them in, and keeping their reports.

use slotwise_core::{Alternative, Elastic, Event, JobId, Refusal, Report, SECONDS_MAX, Time, Work};
use slotwise_formats::elastic::check_max;
use slotwise_formats::job::DEFAULT_WALLTIME;
use slotwise_formats::syntax::{Length, in_terms_of, parse_request};

use super::Daemon;
use crate::problem::{Problem, Result};
use crate::store::Change;
use crate::wire::{self, Acted, ElasticTerms, Submission};

impl Submission {
    pub(super) fn elastic(&self, job: JobId) -> Option<Elastic> {
        let ElasticTerms { threads, items, .. } = self.elastic?;
        Some(Elastic { job, threads: threads.unwrap_or(1), items })
    }
}

impl Daemon {
    /// An elastic job is kept as an array with a task for each process that it may have.
    pub(super) fn spell_out_processes(&self, spec: &mut Submission) -> Result<()> {
        let Some(ElasticTerms { max, .. }) = spec.elastic else { return Ok(()) };
        check_max(max).map_err(Problem::bad)?;
        if spec.array.is_some()
            || !spec.groups.is_empty()
            || !spec.or.is_empty()
            || spec.walltime.0 != DEFAULT_WALLTIME
        {
            return Err(Problem::bad(
                "an elastic job has one request, and no walltime, array or groups",
            ));
        }
        let request = parse_request(&spec.request).map_err(Problem::bad)?;
        let asked = Alternative {
            request: in_terms_of(&request, &self.active.cluster),
            walltime: SECONDS_MAX,
        };
        let Alternative { request, walltime } = Elastic::on_one_node(&asked);
        (spec.request, spec.walltime) = (request.to_string(), Length(walltime));
        spec.array = Some(format!("0-{}", max - 1));
        Ok(())
    }

    pub(super) fn on_report(&mut self, id: JobId, report: wire::Report) -> Result<Acted> {
        let wire::Report { left, item_time, initialised: is_initialised, investment } = report;
        let report = Report { work: Work { left, item_time }, is_initialised, investment };
        self.scheduler.apply(Event::Report(id, report, self.shared.now())).map_err(|refusal| {
            match refusal {
                Refusal::UnknownJob(_) => Problem::refused(format_args!("process {id} has ended")),
                refusal => Problem::refused(refusal),
            }
        })?;
        self.absorb_effects_now();
        Ok(Acted { jobs: 1 })
    }

    pub(super) fn reported(&self, job: JobId, process: JobId) -> Change {
        let state = self.scheduler.state();
        let effort = state.job(process).zip(state.effort(process));
        Change::Reported {
            job,
            work: state.work(job).unwrap_or_default(),
            effort: effort.map(|(running, effort)| (process, running.attempts, effort)),
        }
    }

    /// Tells the core what was reported before this daemon started.
    pub(super) fn restore_reports(&mut self) -> Result<()> {
        let mut reports: Vec<(JobId, Report, Time)> = Vec::new();
        for job in self.scheduler.state().elastic_jobs() {
            let work = self.store.work(job)?;
            reports.extend(work.map(|work| (job, Report { work, ..Report::default() }, 0)));
        }
        for (process, started, effort) in self.store.efforts()? {
            let report = Report { investment: Some(effort.investment), ..Report::default() };
            reports.push((process, report, started + effort.init_time));
        }
        for (job, report, at) in reports {
            self.scheduler.apply(Event::Report(job, report, at)).map_err(Problem::internal)?;
        }
        let _on_disk_already = self.scheduler.take_effects();
        Ok(())
    }
}
