//! Making forecasts.
//!
//! A real cycle only decides what starts now. The whole plan, which gives predicted starts and
//! reasons, is made here, by other instances of the same policies on a copy of the state.

use std::collections::{BTreeMap, HashMap};
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use slotwise_core::{
    Blockage, Cycle, Event, Fault, JobAttributes, JobId, Policies, Reason, Scheduler, Scope, State,
    Time,
};
use slotwise_sandbox::LoadError;
use tokio::time::timeout_at;
use tracing::subscriber::NoSubscriber;

use crate::active::Active;
use crate::forecast::{Estimates, Forecast, Mention, Nudge};
use crate::lookahead;
use crate::message::Message;
use crate::shared::Shared;
use crate::standings::Standings;
use crate::threads::spawn;
use crate::trouble::Trouble;
use crate::wire::SlurmStanding;

/// Unless someone asks, forecasts are at least this far apart, and take a tenth of the time at most.
const REST_MIN: Duration = Duration::from_millis(500);
const REST_FACTOR: u32 = 9;

/// How long a query waits for a forecast that takes the latest changes into account.
const PATIENCE: Duration = Duration::from_millis(100);

/// A forecast, with estimated starts for the jobs that it does not book.
pub(crate) struct Outlook {
    forecast: Arc<Forecast>,
    estimates: Arc<Estimates>,
    standings: Arc<Standings>,
}

impl Outlook {
    pub(crate) fn in_slurm(&self, job: JobId) -> Option<&SlurmStanding> {
        self.standings.of(job)
    }

    /// Estimates may be older than the forecast, which has the last word on what is blocked.
    pub(crate) fn estimate(&self, job: JobId) -> Option<Time> {
        if self.blocked.contains_key(&job) || self.obstacle.is_some() {
            return None;
        }
        Some(self.cycle.now.max(*self.estimates.lookahead.starts.get(&job)?))
    }
}

impl Deref for Outlook {
    type Target = Forecast;

    fn deref(&self) -> &Forecast {
        &self.forecast
    }
}

impl Shared {
    /// The last forecast, after a moment's wait for a fresher one if forecasts are quick.
    pub(crate) async fn current_forecast(&self) -> Outlook {
        let (version, deadline) = (*self.version.borrow(), tokio::time::Instant::now() + PATIENCE);
        let (mut forecasts, mut estimates) =
            (self.forecast.subscribe(), self.estimates.subscribe());
        let last = Arc::clone(&forecasts.borrow());
        if last.version < version
            && last.cost < PATIENCE
            && self.forecaster.send(Nudge::Wanted).is_ok()
        {
            let fresh = forecasts.wait_for(|forecast| forecast.version >= version);
            let _too_slow = timeout_at(deadline, fresh).await.is_err();
        }
        let forecast = Arc::clone(&forecasts.borrow());
        if forecast.wants_estimates && estimates.borrow().cost < lookahead::QUICK {
            let fresh = estimates.wait_for(|estimates| estimates.version >= forecast.version);
            let _too_slow = timeout_at(deadline, fresh).await.is_err();
        }
        let mut estimates = Arc::clone(&estimates.borrow());
        if !forecast.wants_estimates {
            estimates = Arc::default();
        }
        Outlook { forecast, estimates, standings: self.standings() }
    }
}

/// Plans a copy of the state at `now`. The policies' logs are dropped, since they decide nothing.
fn plan_copy(scheduler: &mut Scheduler, now: Time, policies: &mut Policies) -> Cycle {
    // Verdicts in the state may be another policy's, and the remarks that came with them are gone.
    scheduler.apply(Event::Rejudge).expect("rejudging is never refused");
    tracing::subscriber::with_default(NoSubscriber::new(), || {
        scheduler.cycle(now, policies, Scope::Forecast)
    })
}

/// Instances of a generation's policies that are not the active ones.
#[derive(Default)]
struct ShadowInstances(Option<(Arc<Active>, Policies)>);

impl ShadowInstances {
    fn of(&mut self, active: &Arc<Active>) -> Result<&mut Policies, LoadError> {
        let policies = match self.0.take() {
            Some((known, policies)) if Arc::ptr_eq(&known, active) => policies,
            outdated => {
                drop(outdated);
                active.shadow_instances()?
            }
        };
        Ok(&mut self.0.insert((Arc::clone(active), policies)).1)
    }
}

/// A job that breaks a policy is told so, and spoils nobody else's forecast.
fn report_failures(shared: &Shared, cycle: &Cycle) {
    let fault = cycle.faults.iter().find(|fault| fault.offenders.is_empty());
    let problem = fault.map(|Fault { hook, policy, .. }| {
        format!("the {hook} policy `{policy}` fails in forecasts, so predicted starts may be wrong")
    });
    shared.set_trouble(Trouble::Forecast, problem);
}

pub(crate) fn start(shared: &Arc<Shared>, nudges: Receiver<Nudge>) -> std::io::Result<()> {
    let ((to_estimator, for_estimator), (to_shadow, for_shadow)) =
        (mpsc::channel(), mpsc::channel());
    let [forecaster, estimator, shadow] = [(); 3].map(|()| Arc::clone(shared));
    spawn("forecaster", move || {
        forecast(&forecaster, &nudges, &to_estimator, &to_shadow).unwrap_or_default()
    })?;
    spawn("estimator", move || lookahead::estimate(&estimator, &for_estimator))?;
    spawn("shadow", move || lookahead::shadow(&shadow, &for_shadow)).map(drop)
}

fn forecast(
    shared: &Shared,
    nudges: &Receiver<Nudge>,
    to_estimator: &Sender<()>,
    to_shadow: &Sender<()>,
) -> Option<()> {
    let (mut shadow_instances, mut rested_at) = (ShadowInstances::default(), Instant::now());
    loop {
        let mut nudge = nudges.recv().ok()?;
        while matches!(nudge, Nudge::Changed) && Instant::now() < rested_at {
            nudge = match nudges.recv_timeout(rested_at.saturating_duration_since(Instant::now())) {
                Err(RecvTimeoutError::Timeout) => break,
                received => received.ok()?,
            };
        }
        while nudges.try_recv().is_ok() {}
        shared.is_forecaster_told.store(false, Ordering::SeqCst);
        let snapshot = shared.snapshot().ok()?;
        let (began, generation) = (Instant::now(), &snapshot.active.generation);
        let policies = match shadow_instances.of(&snapshot.active) {
            Ok(policies) => policies,
            Err(error) => {
                shared.set_trouble(
                    Trouble::Forecast,
                    Some(format!("no forecast can be made: {error}")),
                );
                rested_at = Instant::now() + REST_MIN.max(began.elapsed() * REST_FACTOR);
                continue;
            }
        };
        let mut copy = Scheduler::new(Arc::clone(&snapshot.state));
        let cycle = plan_copy(&mut copy, shared.now(), policies);
        report_failures(shared, &cycle);
        let blocked = blocked(copy.state(), &cycle);
        drop(copy);
        let (mentions, cost) = (mentions(&cycle), began.elapsed());
        let can_defer = policies.can_defer();
        let is_unbooked = cycle.unplanned.iter().any(|unplanned| {
            !matches!(unplanned.reason, Reason::Held | Reason::Spare(_) | Reason::BeyondForecast(_))
                && !blocked.contains_key(&unplanned.job)
        });
        let wants_estimates = is_unbooked || (can_defer && !cycle.placements.is_empty());
        let forecast = Arc::new(Forecast {
            version: snapshot.version,
            generation: generation.number,
            cycle,
            mentions,
            blocked,
            obstacle: shared.status().troubles.obstacle(),
            can_defer,
            wants_estimates,
            cost,
        });
        rested_at = Instant::now() + REST_MIN.max(cost * REST_FACTOR);
        shared.forecast.send_replace(forecast);
        if wants_estimates {
            to_estimator.send(()).ok()?;
        }
        if generation.config.engine.is_some() {
            shared.daemon.send(Message::Forecast).ok()?;
        }
        if generation.config.shadow.is_some() {
            to_shadow.send(()).ok()?;
        }
    }
}

fn blocked(state: &State, cycle: &Cycle) -> BTreeMap<JobId, (Arc<JobAttributes>, Blockage)> {
    let with_attributes =
        |(job, blockage)| Some((job, (Arc::clone(&state.job(job)?.attributes), blockage)));
    state.blockages(cycle).into_iter().filter_map(with_attributes).collect()
}

fn mentions(cycle: &Cycle) -> HashMap<JobId, Mention> {
    let mut mentions =
        HashMap::<JobId, Mention>::with_capacity(cycle.placements.len() + cycle.unplanned.len());
    for (index, placement) in cycle.placements.iter().enumerate() {
        mentions.entry(placement.job).or_default().placement = Some(index);
    }
    for (index, unplanned) in cycle.unplanned.iter().enumerate() {
        mentions.entry(unplanned.job).or_default().unplanned = Some(index);
    }
    for (index, delay) in cycle.delays.iter().enumerate() {
        mentions.entry(delay.job).or_default().delay = Some(index);
    }
    for (group, ranking) in cycle.rankings.iter().enumerate() {
        for (index, &(job, _)) in ranking.jobs.iter().enumerate() {
            mentions.entry(job).or_default().rank = Some((group, index));
        }
    }
    mentions
}
