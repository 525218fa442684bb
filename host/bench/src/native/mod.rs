//! What the sandbox costs: the bundled policies against their own source, compiled natively.

#[path = "../../../../plugins/conservative/src/lib.rs"]
mod conservative;
#[path = "../../../../plugins/fifo/src/lib.rs"]
mod fifo;
pub(crate) mod sdk;

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use slotwise_core::{Backoff, PolicyInstance, Scheduler, Scope};
use slotwise_formats::scenario::Scenario;
use slotwise_sandbox::{PolicyLoader, Sandbox};

use crate::lab::{Lab, best_of};
use crate::workload::Kind;

pub(crate) fn against_sandbox(lab: &Lab) -> Result<()> {
    for kind in [Kind::Mixed, Kind::Nodes, Kind::Arrays] {
        let file = lab.write("scenario.json", kind.scenario(10_000))?;
        let scenario = Scenario::read(Path::new(&file))?;
        let policy_config = scenario.policy_config(Path::new(&file));
        let mut policy_loader = PolicyLoader::new(Sandbox::new(policy_config.limits, None)?);
        let mut first_plan = None;
        let [sandboxed, native] = best_of(15, [false, true], |&is_native| {
            let mut policies = policy_loader.instantiate(&policy_config)?.policies;
            if is_native {
                let set = &mut policies.sets[0];
                set.order = vec![(1.0, PolicyInstance::new(fifo::natively(), Backoff::default()))];
                set.place = PolicyInstance::new(conservative::natively(), Backoff::default());
            }
            let (state, events) = scenario.clone().into_events().map_err(|error| anyhow!(error))?;
            let (began, mut scheduler) = (Instant::now(), Scheduler::new(state));
            for event in events {
                scheduler.apply(event)?;
            }
            let plan = scheduler.cycle(scenario.now.0, &mut policies, Scope::Forecast).placements;
            let time = began.elapsed();
            ensure!(*first_plan.get_or_insert_with(|| plan.clone()) == plan, "the plans differ");
            Ok(time)
        })?;
        println!(
            "{}: the sandbox is {:.0}% of a cycle ({sandboxed:.1?} against {native:.1?} natively)",
            kind.name(),
            100.0 * (1.0 - native.div_duration_f64(sandboxed))
        );
    }
    Ok(())
}
