//! One call's view of the waiting jobs: how each ranks, and which have waited too long.

use std::collections::BTreeMap;

use slotwise_sdk::{Job, Symbol, Time, cluster};

use crate::forecast::Forecast;
use crate::history::{History, Pace, Run};
use crate::{Adaptive, store};

pub struct Outlook {
    pub now: Time,
    /// The wait, in seconds, after which a job is overdue.
    pub patience: f64,
    ageing_per_second: f64,
    users: BTreeMap<Symbol, User>,
}

struct User {
    history: History,
    /// By walltime and units, since queues are full of jobs that ask for the same.
    forecasts: BTreeMap<(u32, u32), Forecast>,
}

impl Outlook {
    pub fn new(settings: &Adaptive, jobs: &[Job]) -> Self {
        let typical = store::pace().typical_runtime().or_else(|| typical_walltime(jobs));
        let typical = typical.unwrap_or(1.0);
        Self {
            now: cluster::now(),
            patience: settings.patience.0 * typical,
            ageing_per_second: settings.ageing.0 / typical,
            users: BTreeMap::new(),
        }
    }

    pub fn is_overdue(&self, job: &Job) -> bool {
        self.waited(job) > self.patience
    }

    /// Smith's rule: what waiting costs, over what running takes. Units count only by their root,
    /// since wide jobs that are always passed over must in the end be drained for.
    pub fn rank(&mut self, job: &Job) -> f64 {
        self.claim(job) / (self.forecast(job).mean * f64::from(job.units.max(1)).sqrt())
    }

    /// The job's urgency, raised by the time that it has waited.
    pub fn claim(&mut self, job: &Job) -> f64 {
        self.forecast(job).urgency * (1.0 + self.waited(job) * self.ageing_per_second)
    }

    pub fn forecast(&mut self, job: &Job) -> &Forecast {
        self.look_up(job).1
    }

    /// See [`Forecast::overrun`].
    pub fn overrun(&mut self, job: &Job, gap: f64, at_most: f64) -> f64 {
        let (history, forecast) = self.look_up(job);
        forecast.overrun(history, gap, at_most)
    }

    fn waited(&self, job: &Job) -> f64 {
        (self.now - job.submitted).max(0) as f64
    }

    fn look_up(&mut self, job: &Job) -> (&History, &Forecast) {
        let recall = || User { history: store::history(job.user), forecasts: BTreeMap::new() };
        let User { history, forecasts } = self.users.entry(job.user).or_insert_with(recall);
        let forecast = || Forecast::new(history, job.walltime, job.units);
        (history, forecasts.entry((job.walltime, job.units)).or_insert_with(forecast))
    }
}

/// Until a job has ended, what the queue asks for is the only hint of the site's time scale.
fn typical_walltime(jobs: &[Job]) -> Option<f64> {
    let mut pace = Pace::default();
    for &Job { walltime, units, .. } in jobs {
        // On a boundless cluster nothing fades, so the order of the jobs does not matter.
        pace.record(Run { walltime, units, runtime: walltime }, u32::MAX);
    }
    pace.typical_runtime()
}
