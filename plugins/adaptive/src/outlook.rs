//! One call's view of the waiting jobs: how each ranks, and which have waited too long.

use slotwise_sdk::{Job, Time, cluster};

use crate::forecast::Forecast;
use crate::history::{Pace, Run};
use crate::users::Users;
use crate::{Adaptive, store};

/// A site is fully busy once its mean wait is this share of its typical runtime.
const BUSY: f64 = 0.02;
/// So many mean waits are added to the patience, lest a backlog make every job overdue.
const MEAN_WAITS: f64 = 3.0;

pub struct Outlook<'a> {
    pub now: Time,
    /// The wait, in seconds, after which a job is overdue.
    pub patience: f64,
    ageing_per_second: f64,
    users: &'a mut Users,
}

impl<'a> Outlook<'a> {
    pub fn new(policy: &'a mut Adaptive, jobs: &[Job]) -> Self {
        let typical = store::pace().typical_runtime().or_else(|| typical_walltime(jobs));
        let typical = typical.unwrap_or(1.0);
        // Where jobs hardly wait, a wait of hours is out of line.
        let waits = store::waits();
        let pressure = waits.pressure(BUSY * typical);
        Self {
            now: cluster::now(),
            patience: policy.patience.0 * typical * pressure + MEAN_WAITS * waits.mean(),
            ageing_per_second: policy.ageing.0 / typical,
            users: policy.users.for_another_call(),
        }
    }

    pub fn is_overdue(&self, job: &Job) -> bool {
        self.waited(job) > self.patience
    }

    /// Smith's rule: what waiting costs, over what running takes.
    pub fn rank(&mut self, job: &Job) -> f64 {
        let &Forecast { urgency, cost, .. } = self.forecast(job);
        urgency * self.ageing(job) / cost
    }

    /// The job's urgency, raised by the time that it has waited.
    pub fn claim(&mut self, job: &Job) -> f64 {
        self.forecast(job).urgency * self.ageing(job)
    }

    pub fn forecast(&mut self, job: &Job) -> &Forecast {
        self.users.look_up(job).1
    }

    /// See [`Forecast::overrun`].
    pub fn overrun(&mut self, job: &Job, gap: f64, at_most: f64) -> f64 {
        let (history, forecast) = self.users.look_up(job);
        forecast.overrun(history, gap, at_most)
    }

    fn ageing(&self, job: &Job) -> f64 {
        1.0 + self.waited(job) * self.ageing_per_second
    }

    fn waited(&self, job: &Job) -> f64 {
        (self.now - job.submitted).max(0) as f64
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
