//! `slotwise policy`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Subcommand;
use slotwise_formats::config::Config;
use slotwise_formats::policy::PolicyConfig;
use slotwise_formats::syntax::format_seconds;
use slotwise_formats::text::{excerpt, printable};
use slotwise_server::wire::{
    Comparison, Move, PolicyStatus, Rollback, SlurmComparison, Swap, TryBody, TryQuery,
};

use super::{Json, standings};
use crate::Status;
use crate::audit::{self, AdmitFlag};
use crate::client::Client;
use crate::output::{self, or_blank, time_of_day};
use crate::policy_flags::PolicyFlags;
use crate::table::Table;

const MOVES_SHOWN: usize = 20;

#[derive(Subcommand)]
pub(crate) enum Policy {
    /// Show the active policies, what they cost, and why the last swap failed if it did
    Status(Json),
    /// Read the configuration and its plugins again, try them, and swap them in
    Reload(Json),
    /// Bring back the policies that the current ones replaced
    Rollback {
        /// Bring back those of this generation instead
        #[arg(long, value_name = "GENERATION")]
        to: Option<u64>,
        #[command(flatten)]
        json: Json,
    },
    /// Show which jobs would start earlier or later under other policies, changing nothing
    Try {
        /// Take the policies, time zone, quotas and accounts of this configuration, before the flags
        #[arg(long, value_name = "FILE")]
        config: Option<PathBuf>,
        #[command(flatten)]
        json: Json,
        #[command(flatten)]
        admit: AdmitFlag,
        #[command(flatten)]
        policies: Box<PolicyFlags>,
    },
    /// List the swaps, and those that were refused
    History(Json),
    /// Show or clear what plugins remember
    Notes(super::notes::Notes),
}

impl Policy {
    pub(super) fn execute(self, client: &Client) -> Result<Status> {
        let (request, Json { json }) = match self {
            Self::Status(json) => (client.get(&["policy"]), json),
            Self::Reload(json) => (client.post(&["policy", "reload"]), json),
            Self::Rollback { to, json } => {
                (client.post(&["policy", "rollback"]).json(&Rollback { to }), json)
            }
            Self::Try { config, json: Json { json }, admit, policies } => {
                return try_out(client, config, (&admit, &policies), json);
            }
            Self::Notes(notes) => return notes.execute(client),
            Self::History(Json { json }) => {
                output::either(
                    json,
                    &client.call::<Vec<Swap>>(client.get(&["policy", "history"]))?,
                    |swaps| render_history(swaps),
                )?;
                return Ok(Status::Success);
            }
        };
        output::either(json, &client.call(request)?, render_status)?;
        Ok(Status::Success)
    }
}

fn try_out(
    client: &Client,
    config: Option<PathBuf>,
    (admit, flags): (&AdmitFlag, &PolicyFlags),
    json: bool,
) -> Result<Status> {
    let config = config.map(|file| Config::read(&file)).transpose()?;
    let base = match &config {
        Some(config) => config.policy_config.clone(),
        None => client.call::<PolicyStatus>(client.get(&["policy"]))?.policy_config,
    };
    let (mut policy_config, here) = (flags.apply(admit.apply(base)?)?, std::env::current_dir()?);
    policy_config.resolve_paths(&here);
    let PolicyConfig { policy, queues, limits } = policy_config;
    let body = TryBody { policy, queues, limits, config };
    let query = TryQuery { admit: admit.is_given() };
    let comparison: Comparison =
        client.call(client.post(&["policy", "try"]).query(&query).json(&body))?;
    for warning in &comparison.warnings {
        output::warning(warning);
    }
    for fault in &comparison.faults {
        output::fault(fault);
    }
    output::either(json, &comparison, |comparison| {
        let table = render_moves(&comparison.moves);
        or_blank((!comparison.moves.is_empty()).then(|| format!("{table}\n\n")))
            + &summarise(comparison)
            + &or_blank(comparison.admit.as_ref().map(|it| format!("\n\n{}", audit::render(it))))
    })?;
    let has_failed = comparison.admit.is_some_and(|audit| audit.failed > 0);
    Ok(Status::success_if(comparison.faults.is_empty() && !has_failed))
}

fn render_moves(moves: &[Move]) -> Table {
    let headings = [">JOB", "NAME", "USER", "START", "WOULD START", ">CHANGE"];
    let mut table = Table::new(headings.into_iter().chain(standings::HEADINGS));
    for Move { job, name, user, start, candidate_start, slurm, .. } in
        moves.iter().take(MOVES_SHOWN)
    {
        let time = |time: &Option<i64>| time.map_or_else(|| "unplanned".into(), time_of_day);
        let change = start.zip(*candidate_start).map(|(start, other)| signed(other - start));
        let cells = [
            job.clone(),
            excerpt(name, 24),
            user.clone(),
            time(start),
            time(candidate_start),
            or_blank(change),
        ];
        table.row(cells.into_iter().chain(standings::cells(slurm.as_ref())));
    }
    table
}

fn against_slurm(comparison: &SlurmComparison) -> String {
    let SlurmComparison { earlier, later, same, unknown, mean_shift } = comparison;
    format!(
        " Against what Slurm expects: {earlier} earlier, {later} later, {same} the same, {unknown} unknown; the mean start moves by {}.",
        signed(mean_shift.round() as i64)
    )
}

fn signed(seconds: i64) -> String {
    format!("{}{}", if seconds > 0 { "+" } else { "" }, format_seconds(seconds))
}

fn summarise(comparison: &Comparison) -> String {
    let Comparison { earlier, later, same, newly_planned, no_longer_planned, mean_shift, .. } =
        comparison;
    let others = [(newly_planned, "newly planned"), (no_longer_planned, "no longer planned")];
    let others: String = others
        .iter()
        .filter(|(count, _)| **count > 0)
        .map(|(count, what)| format!(", {count} {what}"))
        .collect();
    let beyond = comparison.horizon.map_or(String::new(), |horizon| {
        let played = format_seconds(horizon - comparison.at);
        match comparison.beyond {
            0 => format!(" The queue was played for {played}; later starts are as booked by then."),
            count => {
                format!(" The queue was played for {played}; {count} more jobs lie beyond that.")
            }
        }
    });
    format!(
        "{earlier} earlier, {later} later, {same} the same{others}; the mean start moves by {}.{beyond}{}",
        signed(mean_shift.round() as i64),
        or_blank(comparison.slurm.as_ref().map(against_slurm))
    )
}

fn render_status(status: &PolicyStatus) -> String {
    let mut table = Table::new([
        "QUEUE", "HOOK", "POLICY", "DIGEST", ">CALLS", ">TIME", ">FAULTS", "SETTINGS", "NOTE",
    ]);
    for policy in &status.active {
        table.row([
            policy.queue.clone(),
            policy.hook.clone(),
            policy.name.clone(),
            policy.digest.chars().take(12).collect(),
            policy.calls.to_string(),
            format!("{:.3}s", policy.seconds),
            policy.faults.to_string(),
            excerpt(
                &policy
                    .settings
                    .iter()
                    .map(|(key, value)| format!("{key}={value}"))
                    .collect::<Vec<_>>()
                    .join(" "),
                60,
            ),
            or_blank(
                policy
                    .set_aside_until
                    .map(|until| format!("SET ASIDE until {}", time_of_day(until))),
            ),
        ]);
    }
    let mut notes = Vec::from_iter(
        status.last_error.iter().map(|error| format!("The last swap was refused: {error}")),
    );
    notes.extend(status.paused.iter().map(|(queue, cause)| {
        format!(
            "Queue {queue} is paused, since {cause}; `slotwise resume --queue {queue}` ends that."
        )
    }));
    let troubles = status.troubles.values().filter(|it| !status.warnings.contains(it));
    notes.extend(troubles.chain(&status.warnings).map(|warning| {
        format!("Warning: {warning}{}", if warning.ends_with('?') { "" } else { "." })
    }));
    if let Some(last) = status.last_fault.as_ref().filter(|last| last.ended.is_none()) {
        notes.push(format!(
            "The last fault was at {}, in {} of generation {}: {}",
            time_of_day(last.at),
            last.fault.queues_in_words(),
            last.generation,
            last.fault
        ));
        notes.extend(last.fault.backtrace.iter().map(|frame| format!("    in {frame}")));
        notes.extend(
            last.capture.iter().map(|capture| format!("`slotwise plan {capture}` reproduces it.")),
        );
    }
    notes.extend(status.order.iter().flat_map(standings::order_notes));
    if let Some(shadow) = &status.shadow {
        notes.push(format!(
            "Under the shadow policies, at {}: {}",
            time_of_day(shadow.at),
            summarise(shadow)
        ));
        notes.extend(shadow.faults.iter().map(|fault| format!("In the shadow, {fault}")));
    }
    let notes: String = notes.iter().map(|note| format!("\n{}", printable(note))).collect();
    format!(
        "Generation {}{}\n\n{table}{}{notes}",
        status.generation,
        or_blank(status.mode.as_deref().map(|mode| format!(", in mode `{}`", printable(mode)))),
        if notes.is_empty() { "" } else { "\n" }
    )
}

fn render_history(swaps: &[Swap]) -> Table {
    let mut table = Table::new(["AT", ">GENERATION", "TRIGGER", "BY", "WHAT"]);
    for Swap { at, trigger, user, generation, error, changes } in swaps {
        let what =
            error.as_ref().map_or_else(|| changes.join("; "), |error| format!("REFUSED: {error}"));
        table.row([
            time_of_day(*at),
            generation.to_string(),
            trigger.clone(),
            or_blank(user.as_ref()),
            what,
        ]);
    }
    table
}
