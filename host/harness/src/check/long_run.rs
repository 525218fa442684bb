//! Calling one instance of a hook for long, to find late faults and leaks.

use bytesize::ByteSize;
use slotwise_core::Hook;
use slotwise_formats::policy::Limits;
use slotwise_formats::scenario::Scenario;
use slotwise_sandbox::PolicyLoader;

use super::probes::{self, Probed, Prober};
use super::progress::Reporter;
use super::traffic::{STEPS_WITH_SAME_FACTS, Traffic};
use super::variety::Variety;
use super::{Check, Finding, Kind, LongRun, shrink};
use crate::player::{PlayError, Player};

const CALLS: u64 = 10_000;
/// Once the hooks have used this much fuel between them, each makes do with fewer calls. Unlike a
/// time, it ends the run at the same call on every machine.
const FUEL_MAX: u64 = 10_000_000_000;
const CALLS_MIN: u64 = 1000;
/// Growth is a leak if it would reach the limit within this many calls.
const HORIZON_CALLS: u64 = 1_000_000;
/// A hook that none of this many steps has called is not going to be.
const QUIET_STEPS_MAX: usize = 200;
/// A fault that these last steps show by themselves has nothing to do with age.
const TAIL_STEPS: usize = 2 * STEPS_WITH_SAME_FACTS as usize;

/// The instance after a step.
#[derive(Clone, Copy, Default)]
struct Sample {
    calls: u64,
    fuel: u64,
    memory_bytes: u64,
    note_bytes: u64,
}

/// Something that a plugin can fill.
struct Gauge {
    name: &'static str,
    read: fn(&Sample) -> u64,
    limit: fn(&mut Limits) -> &mut ByteSize,
    /// Less growth than this may be a cache that fills, or garbage that is yet to be collected.
    proof: ByteSize,
}

static GAUGES: [Gauge; 2] = [
    Gauge {
        name: "memory",
        read: |sample| sample.memory_bytes,
        limit: |limits| &mut limits.memory,
        proof: ByteSize::mib(32),
    },
    Gauge {
        name: "notes",
        read: |sample| sample.note_bytes,
        limit: |limits| &mut limits.notes,
        proof: ByteSize::mib(1),
    },
];

/// A gauge that has risen so fast in the second half of the calls that it would reach its limit.
struct Rise {
    gauge: &'static Gauge,
    halfway: u64,
    bytes: u64,
    bytes_per_call: u64,
    calls_to_limit: u64,
    is_leak: bool,
}

/// One hook's instance, and all that it has been through.
struct Run<'a> {
    hook: Hook,
    check: &'a Check,
    scenario: Scenario,
    samples: Vec<Sample>,
}

/// The plugin has only this hook, so that its others cannot keep jobs from it.
pub(super) fn of(
    hook: Hook,
    prober: &mut Prober<'_>,
    variety: &Variety,
) -> Result<(LongRun, Option<Finding>), PlayError> {
    let fuel_max = FUEL_MAX / prober.check.hooks.len() as u64;
    let check = &Check { hooks: vec![hook], ..prober.check.clone() };
    let (mut traffic, scenario) = Traffic::new(hook, check.seed)?;
    let mut run = Run { hook, check, scenario, samples: Vec::new() };
    let mut policy_loader = prober.policy_loader.clone();
    let mut player =
        probes::open(&check.cast(&run.scenario)?, &mut policy_loader, Default::default())?;
    let mut goal = check.calls.unwrap_or(CALLS);
    let mut fuel_max = check.calls.is_none().then_some(fuel_max);
    prober.reporter.begin(format!("calling one instance of `{hook}`"), goal);
    let finding = loop {
        let step = traffic.step(player.state(), variety);
        player.play_added(&step)?;
        let has_failed = probes::has_failed(&player, &step);
        run.scenario.steps.push(step);
        let Sample { calls, fuel, .. } = run.sample(&player);
        if has_failed {
            break run.failure(&player, &mut prober.reporter, &prober.policy_loader)?;
        }
        prober.reporter.set(calls, goal);
        let is_costly = calls >= CALLS_MIN && fuel_max.is_some_and(|most| fuel > most);
        if run.is_quiet() {
            break None;
        } else if calls < goal && !is_costly {
            continue;
        }
        let rises = Vec::from_iter(GAUGES.iter().filter_map(|gauge| run.rise(gauge)));
        if let Some(leak) = rises.iter().find(|rise| rise.is_leak) {
            break Some(run.leak(leak)?);
        } else if rises.is_empty() || calls >= HORIZON_CALLS / 4 {
            break None;
        }
        // As many calls again show whether it levels off.
        (goal, fuel_max) = (2 * calls, None);
    };
    let (half, last) = (run.after_part(2), run.after_part(1));
    let growth_bytes = last.memory_bytes.saturating_sub(half.memory_bytes);
    Ok((LongRun { calls: last.calls, memory_bytes: last.memory_bytes, growth_bytes }, finding))
}

impl Run<'_> {
    fn sample(&mut self, player: &Player<'_>) -> Sample {
        let mut sample = Sample::default();
        // A plugin that can observe does so beside any other hook.
        for loaded in player.loaded.iter().filter(|loaded| loaded.choice == self.check.choice) {
            sample.fuel += loaded.usage.fuel();
            if loaded.hook == self.hook {
                let name = &loaded.plugin.description().name;
                sample.calls = loaded.usage.calls();
                sample.memory_bytes = loaded.usage.memory_bytes();
                sample.note_bytes = player.state().notes().bytes(name) as u64;
            }
        }
        self.samples.push(sample);
        sample
    }

    /// The first sample after one of this many equal parts of the calls.
    fn after_part(&self, parts: u64) -> Sample {
        let calls = self.samples.last().map_or(0, |last| last.calls).div_ceil(parts);
        self.samples[self.samples.partition_point(|sample| sample.calls < calls)]
    }

    fn is_quiet(&self) -> bool {
        let last = self.samples.last_chunk::<QUIET_STEPS_MAX>();
        last.is_some_and(|[first, .., last]| first.calls == last.calls)
    }

    fn rise(&self, gauge: &'static Gauge) -> Option<Rise> {
        let samples = [4, 2, 1].map(|parts| self.after_part(parts));
        let ([_, half, last], [early, halfway, now]) =
            (samples, samples.each_ref().map(gauge.read));
        let bytes = now.saturating_sub(halfway);
        let bytes_per_call = bytes.checked_div(last.calls - half.calls)?;
        let mut limits = self.check.limits;
        let left = (gauge.limit)(&mut limits).as_u64().saturating_sub(now);
        let calls_to_limit = last.calls + left.checked_div(bytes_per_call)?;
        let is_leak = early < halfway && bytes >= gauge.proof.as_u64();
        let rise = Rise { gauge, halfway, bytes, bytes_per_call, calls_to_limit, is_leak };
        (calls_to_limit <= HORIZON_CALLS).then_some(rise)
    }

    /// The scenario's limit is lowered to where the leak reaches it.
    fn leak(&self, rise: &Rise) -> Result<Finding, PlayError> {
        let mut scenario = probes::expecting_no_fault(&self.check.cast(&self.scenario)?);
        let lowered = ByteSize(rise.halfway + rise.bytes / 2);
        let limit = std::mem::replace((rise.gauge.limit)(&mut scenario.limits), lowered);
        let message = format!(
            "`{}` adds about {} to its {name} with each call, so it will reach {limit} (limits.{name}) after about {} calls; drop what it keeps of jobs that have ended",
            self.hook,
            ByteSize(rise.bytes_per_call),
            rise.calls_to_limit,
            name = rise.gauge.name,
        );
        Ok(Finding::new(Kind::Leak, message, scenario))
    }

    fn failure(
        &self,
        player: &Player<'_>,
        reporter: &mut Reporter<'_>,
        policy_loader: &PolicyLoader,
    ) -> Probed {
        reporter.begin("shrinking a history with a fault", 0);
        let mut tail = self.scenario.clone();
        tail.steps.drain(..tail.steps.len().saturating_sub(TAIL_STEPS));
        let mut policy_loader = policy_loader.clone();
        let shrunk = shrink::first([&tail], |scenario| {
            let scenario = self.check.cast(scenario)?;
            let mut player = probes::open(&scenario, &mut policy_loader, Default::default())?;
            probes::play_steps(&mut player, &scenario)?;
            Ok(probes::fault_in(&player, &scenario))
        })?;
        if shrunk.is_some() {
            return Ok(shrunk);
        }
        let scenario = self.check.cast(&self.scenario)?;
        let Some(Finding { kind, message, backtrace, scenario }) =
            probes::fault_in(player, &scenario)
        else {
            return Ok(probes::stall_in(player, &scenario));
        };
        let hook = player.history().faults.first().map_or(self.hook, |(_, fault)| fault.hook);
        let loaded = player.loaded.iter().rfind(|loaded| loaded.hook == hook);
        let calls = loaded.map_or(0, |loaded| loaded.usage.calls());
        let message = format!("after about {calls} calls, {message}");
        Ok(Some(Finding { backtrace, ..Finding::new(kind, message, scenario) }))
    }
}
