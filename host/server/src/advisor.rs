//! Forecasts, and the shadow policies.
//!
//! A real cycle only decides what starts now. The whole plan, which gives predicted starts and
//! reasons, is made here, by other instances of the same policies on a copy of the state.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use slotwise_core::{
    Blockage, Cycle, Event, JobId, Policies, Profile, Scheduler, Scope, State, Time,
};
use slotwise_formats::policy::Lineup;
use tracing::subscriber::NoSubscriber;

use crate::compare::compare;
use crate::daemon::Message;
use crate::shared::{Active, Shared, Snapshot, spawn};

/// Unless someone asks, forecasts are at least this far apart, and take a tenth of the time at most.
const REST_MIN: Duration = Duration::from_millis(500);
const REST_FACTOR: u32 = 9;

/// How long a query waits for a forecast that takes the latest changes into account.
const PATIENCE: Duration = Duration::from_millis(100);

pub(crate) enum Nudge {
    Changed,
    Wanted,
}

/// Where a job is in a cycle's lists.
#[derive(Clone, Copy, Default)]
pub(crate) struct Mention {
    pub(crate) placement: Option<usize>,
    pub(crate) unplanned: Option<usize>,
    pub(crate) delay: Option<usize>,
    /// Its ranking, and its place in that.
    pub(crate) rank: Option<(usize, usize)>,
}

#[derive(Default)]
pub(crate) struct Forecast {
    /// The version of the state that it was made from.
    pub(crate) version: u64,
    pub(crate) generation: u64,
    pub(crate) cycle: Cycle,
    pub(crate) mentions: HashMap<JobId, Mention>,
    /// The jobs that will not start until someone does something, each with its profile.
    pub(crate) blocked: BTreeMap<JobId, (Arc<Profile>, Blockage)>,
    /// What keeps every job from starting, if anything does.
    pub(crate) obstacle: Option<String>,
    cost: Duration,
}

impl Forecast {
    /// Why a job does not start now, completing "job 7 ...". It changes only when the cause does.
    pub(crate) fn why(&self, job: JobId) -> Option<String> {
        let (mention, cycle) = (self.mentions.get(&job)?, &self.cycle);
        let unplanned = mention.unplanned.map(|index| &cycle.unplanned[index]);
        match unplanned.or(mention.delay.map(|index| &cycle.delays[index])) {
            Some(entry) => Some(entry.reason.to_string()),
            None => (cycle.placements[mention.placement?].booking.start > cycle.now)
                .then(|| "waits for units".into()),
        }
    }
}

impl Shared {
    /// The last forecast, after a moment's wait for a fresher one if forecasts are quick.
    pub(crate) async fn current_forecast(&self) -> Arc<Forecast> {
        let (version, mut forecasts) = (*self.version.borrow(), self.forecast.subscribe());
        let (is_stale, is_quick) =
            { (forecasts.borrow().version < version, forecasts.borrow().cost < PATIENCE) };
        if is_stale && is_quick && self.advisor.send(Nudge::Wanted).is_ok() {
            let _too_slow = tokio::time::timeout(
                PATIENCE,
                forecasts.wait_for(|forecast| forecast.version >= version),
            )
            .await
            .is_err();
        }
        Arc::clone(&forecasts.borrow())
    }
}

/// Plans a copy of the state at `now`. The policies' logs are dropped, since they decide nothing.
pub(crate) fn rehearse(state: &Arc<State>, now: Time, policies: &mut Policies) -> Cycle {
    plan_copy(&mut Scheduler::new(Arc::clone(state)), now, policies)
}

fn plan_copy(scheduler: &mut Scheduler, now: Time, policies: &mut Policies) -> Cycle {
    // Verdicts in the state may be another policy's, and the remarks that came with them are gone.
    scheduler.apply(Event::Rejudge).expect("rejudging is never refused");
    tracing::subscriber::with_default(NoSubscriber::new(), || {
        scheduler.cycle(now, policies, Scope::Forecast)
    })
}

/// Instances of a generation's policies that are not the ones in office.
#[derive(Default)]
struct Understudies(Option<(Arc<Active>, Policies)>);

impl Understudies {
    fn of(&mut self, active: &Arc<Active>, lineup: &Lineup) -> Option<&mut Policies> {
        if !self.0.as_ref().is_some_and(|(known, _)| Arc::ptr_eq(known, active)) {
            let office = active
                .seating
                .clone()
                .office(lineup)
                .inspect_err(|error| tracing::warn!("no forecast can be made: {error}"));
            self.0 = office.ok().map(|office| (Arc::clone(active), office.policies));
        }
        self.0.as_mut().map(|(_, policies)| policies)
    }
}

pub(crate) fn start(shared: &Arc<Shared>, nudges: Receiver<Nudge>) -> std::io::Result<()> {
    let (to_shadow, forecasts) = mpsc::channel();
    let (for_advisor, for_shadow) = (Arc::clone(shared), Arc::clone(shared));
    spawn("advisor", move || advise(&for_advisor, &nudges, &to_shadow).unwrap_or_default())?;
    spawn("shadow", move || shadow(&for_shadow, &forecasts)).map(drop)
}

fn advise(
    shared: &Shared,
    nudges: &Receiver<Nudge>,
    to_shadow: &Sender<(Snapshot, Arc<Forecast>)>,
) -> Option<()> {
    let (mut understudies, mut rested_at) = (Understudies::default(), Instant::now());
    loop {
        let mut nudge = nudges.recv().ok()?;
        while matches!(nudge, Nudge::Changed) && Instant::now() < rested_at {
            nudge = match nudges.recv_timeout(rested_at.saturating_duration_since(Instant::now())) {
                Err(RecvTimeoutError::Timeout) => break,
                received => received.ok()?,
            };
        }
        nudges.try_iter().for_each(drop);
        let snapshot = shared.snapshot().ok()?;
        let (began, generation) = (Instant::now(), &snapshot.active.generation);
        let Some(policies) = understudies.of(&snapshot.active, &generation.config.lineup) else {
            continue;
        };
        let mut copy = Scheduler::new(Arc::clone(&snapshot.state));
        let cycle = plan_copy(&mut copy, shared.now(), policies);
        let blocked = blocked(copy.state(), &cycle);
        drop(copy);
        let (mentions, cost) = (mentions(&cycle), began.elapsed());
        let forecast = Arc::new(Forecast {
            version: snapshot.version,
            generation: generation.number,
            cycle,
            mentions,
            blocked,
            obstacle: shared.status().engine_problem.clone(),
            cost,
        });
        rested_at = Instant::now() + REST_MIN.max(cost * REST_FACTOR);
        shared.forecast.send_replace(Arc::clone(&forecast));
        if generation.config.engine.is_some() {
            shared.daemon.send(Message::Forecast).ok()?;
        }
        if generation.config.shadow.is_some() {
            to_shadow.send((snapshot, forecast)).ok()?;
        }
    }
}

fn blocked(state: &State, cycle: &Cycle) -> BTreeMap<JobId, (Arc<Profile>, Blockage)> {
    let with_profile =
        |(job, blockage)| Some((job, (Arc::clone(&state.job(job)?.profile), blockage)));
    state.blockages(cycle).into_iter().filter_map(with_profile).collect()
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

/// A slow shadow policy skips to the latest forecast, and holds up nothing.
fn shadow(shared: &Shared, forecasts: &Receiver<(Snapshot, Arc<Forecast>)>) {
    let mut understudies = Understudies::default();
    while let Ok(first) = forecasts.recv() {
        let (Snapshot { state, active, .. }, forecast) =
            forecasts.try_iter().last().unwrap_or(first);
        let Some(policies) = active
            .generation
            .config
            .shadow
            .as_ref()
            .and_then(|lineup| understudies.of(&active, lineup))
        else {
            continue;
        };
        let comparison =
            compare(&state, &forecast.cycle, &rehearse(&state, forecast.cycle.now, policies));
        let mut status = shared.status();
        if Arc::ptr_eq(&status.active, &active) {
            status.shadow = Some(comparison);
        }
    }
}
