//! A scenario as the workload of `simulate`. It is played as `slotwise test` would play it.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use slotwise_core::{Seconds, UnitSet};
use slotwise_formats::Error;
use slotwise_formats::policy::PolicyConfig;
use slotwise_formats::scenario::Scenario;
use slotwise_formats::text::printable;
use slotwise_formats::workload::{Numbering, Record, Size, Workload};
use slotwise_sim::{Machine, Replay, Run};

use crate::{output, policy_flags};

/// The jobs that ran, how many processors they had, and how each ran.
pub(crate) fn replay(
    scenario: Scenario,
    file: &Path,
    policy_config: PolicyConfig,
) -> Result<(Workload, u32, Replay)> {
    let machine = Machine::of_groups(&scenario.cluster, scenario.guard.0)
        .map_err(|error| Error::new(file, error))?;
    let mut workload =
        Workload { origin: scenario.origin.0, numbering: Numbering::Job, ..Workload::default() };
    let mut policy_loader = policy_flags::policy_loader(policy_config.limits)?;
    let played = slotwise_harness::replay(scenario, file, policy_config, &mut policy_loader)
        .map_err(|error| Error::new(file, error))?;

    let first_unrun = played.unrun.first().map(|(job, why)| printable(&format!("job {job} {why}")));
    if played.runs.is_empty() {
        return Err(Error::new(
            file,
            format!("no job ran; {}", first_unrun.as_deref().unwrap_or("it has none")),
        )
        .into());
    }
    if let Some(why) = first_unrun {
        output::note(format_args!("warning: not every job ran; {why}"));
    }
    for &(job, _) in &played.unrun {
        workload.skip(job, "the job never started");
    }

    // Where nodes have no cores, jobs share them by some other measure, and the units stand in.
    let has_cores = machine.cluster().capacity("core") > 0;
    let processors_of =
        |units: UnitSet| if has_cores { machine.processors_of(&units) } else { units };
    let mut replay =
        Replay { evictions: played.evictions, audit: Some(played.audit), ..Replay::default() };
    for (time, fault) in &played.faults {
        replay.count(fault, *time);
    }
    // An elastic job waits only until its first process starts.
    let mut first_starts = BTreeMap::new();
    for (job, booking, _) in played.runs.iter().filter(|(job, ..)| job.attributes.elastic.is_some())
    {
        let first = first_starts.entry(job.whole()).or_insert(booking.start);
        *first = booking.start.min(*first);
    }
    for (job, booking, end) in played.runs {
        let is_growth = first_starts.get(&job.whole()).is_some_and(|&first| first < booking.start);
        let runtime = (end - booking.start).max(1) as Seconds;
        workload.records.push(Record {
            line: job.id.0,
            id: job.id.to_string().into(),
            submitted: if is_growth { booking.start } else { job.submitted.min(booking.start) },
            size: Size::of_processors(booking.units.len().into()),
            walltime: booking.walltime,
            runtime,
            is_cut: false,
            is_unlimited: false,
            wait: None,
            needs: None,
            attributes: job.attributes,
        });
        replay.runs.push(Run {
            start: booking.start,
            runtime,
            processors: processors_of(booking.units),
        });
    }
    let processors = if has_cores { machine.processors() } else { machine.cluster().units().end };
    Ok((workload, processors, replay))
}
