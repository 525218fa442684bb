//! `slotwise oar-scheduler`.

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use clap::Args;
use serde_json::json;
use slotwise_core::Time;
use slotwise_engines::now;
use slotwise_engines::oar::{Conf, Database, Prediction, Situation, Verdict};
use slotwise_formats::config::Config;
use slotwise_formats::plan::FaultEntry;
use slotwise_formats::policy::PolicyConfig;
use slotwise_formats::text::excerpt;

use crate::Status;
use crate::output::{self, counted, or_blank, time_of_day};
use crate::policy_flags::{self, PolicyFlags};
use crate::table::Table;

const MOVES_SHOWN: usize = 50;

#[derive(Args)]
pub(crate) struct OarScheduler {
    /// The queue to plan
    queue: String,
    /// The cycle's time, in seconds since the Unix epoch [default: now]
    #[arg(value_parser = clap::value_parser!(i64).range(0..=i32::MAX.into()))]
    epoch: Option<Time>,
    /// The same time as text, which OAR passes too; it is not used
    date: Vec<String>,
    /// OAR's configuration
    #[arg(long, env = "OARCONFFILE", default_value = "/etc/oar/oar.conf", value_name = "FILE")]
    oar_conf: PathBuf,
    /// The policies [default: slotwise.toml beside OAR's configuration, if it is there]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Write nothing, and compare the plan with the one in OAR's tables
    #[arg(long)]
    dry_run: bool,
    /// Print that comparison as JSON
    #[arg(long, requires = "dry_run")]
    json: bool,
    #[command(flatten)]
    policies: PolicyFlags,
}

/// The command line, with `oar-scheduler` put in if it came through a link in OAR's folder.
pub(crate) fn through_link(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let folder = arguments.first().and_then(|program| Path::new(program).parent()?.file_name());
    if folder.is_some_and(|folder| folder == "schedulers") {
        arguments.insert(1, "oar-scheduler".into());
    }
    arguments
}

impl OarScheduler {
    /// OAR stops a queue whose scheduler fails. So a real cycle only ever logs its trouble.
    pub(crate) fn execute(self) -> Result<Status> {
        let conf = Conf::read(&self.oar_conf);
        if self.dry_run {
            return self.rehearse(&conf?);
        }
        let log_file = conf.as_ref().ok().and_then(|conf| conf.get("LOG_FILE")).map(PathBuf::from);
        let log = |level: &str, text: &dyn std::fmt::Display| {
            output::note(format_args!("{level}: {text}"));
            let (time, queue) =
                (jiff::Zoned::now().strftime("%F %T%.3f").to_string(), excerpt(&self.queue, 100));
            if let Some(path) = &log_file
                && let Ok(mut file) = File::options().append(true).open(path)
            {
                let line = format!("[{level}] [{time}] [slotwise] [{queue}] {text}\n");
                let _it_is_on_stderr_too = file.write_all(line.as_bytes());
            }
        };
        let outcome =
            catch_unwind(AssertUnwindSafe(|| self.schedule(&conf?, &|text| log("warning", text))));
        if let Err(error) =
            outcome.unwrap_or_else(|_| Err(anyhow!("slotwise has a bug; please report it")))
        {
            log("error", &format_args!("nothing is planned in this cycle: {error:#}"));
        }
        Ok(Status::Success)
    }

    fn read_config(&self, conf: &Conf) -> Result<Config> {
        let usual = Some(conf.beside("slotwise.toml")).filter(|path| path.exists());
        let config = self.config.clone().or(usual).map(|path| Config::read(&path)).transpose()?;
        let config = config.unwrap_or_default();
        Ok(Config { policy_config: self.policies.apply(config.policy_config.clone())?, ..config })
    }

    fn moment(&self) -> (&str, Time) {
        (&self.queue, self.epoch.unwrap_or_else(now))
    }

    fn schedule(&self, conf: &Conf, warn: &dyn Fn(&dyn std::fmt::Display)) -> Result<()> {
        let config = self.read_config(conf);
        let quotas = config.as_ref().map(|config| config.quotas.clone()).unwrap_or_default();
        let accounts = config.as_ref().map(|config| config.accounts.clone()).unwrap_or_default();
        let (mut policies, notice) =
            match config.and_then(|it| policy_flags::load(&it.policy_config)) {
                Ok(policies) => (policies, None),
                Err(error) => {
                    warn(&format_args!("the default policies decide: {error:#}"));
                    (
                        policy_flags::load(&PolicyConfig::default())?,
                        Some("the site's policies do not load"),
                    )
                }
            };
        let mut database = Database::connect(conf)?;
        let situation = Situation::read((conf, &mut database), self.moment(), quotas, false)?;
        for warning in &situation.warnings {
            warn(warning);
        }
        let (cycle, verdicts) = situation.with_accounts(&accounts)?.plan(&mut policies, notice);
        for fault in &cycle.faults {
            let fault = FaultEntry::from(fault);
            warn(&format_args!("{fault}{}", fault.frames_in_lines()));
        }
        Ok(database.write(&verdicts)?)
    }

    fn rehearse(&self, conf: &Conf) -> Result<Status> {
        let Config { policy_config, quotas, accounts, .. } = self.read_config(conf)?;
        let mut policies = policy_flags::load(&policy_config)?;
        let situation =
            Situation::read((conf, &mut Database::connect(conf)?), self.moment(), quotas, true)?;
        for warning in &situation.warnings {
            output::warning(warning);
        }
        let (cycle, verdicts) = situation.with_accounts(&accounts)?.plan(&mut policies, None);
        let faults = Vec::from_iter(cycle.faults.iter().map(FaultEntry::from));
        if self.json {
            let show = |it: &Option<Prediction>| {
                it.as_ref().map(|it| json!({"start": it.start, "resources": it.resources}))
            };
            let jobs = verdicts.iter().map(|it| {
                json!({"job": it.job, "change": change(it), "in_place": show(&it.previous), "planned": show(&it.prediction), "message": it.message})
            });
            output::json(&json!({"jobs": Vec::from_iter(jobs), "faults": faults}))?;
        } else {
            for fault in &faults {
                output::fault(fault);
            }
            output::text(render(&verdicts))?;
        }
        Ok(Status::success_if(faults.is_empty()))
    }
}

fn change(verdict: &Verdict) -> &'static str {
    match (&verdict.previous, &verdict.prediction) {
        (Some(old), Some(new)) if new.start < old.start => "earlier",
        (Some(old), Some(new)) if new.start > old.start => "later",
        (Some(old), Some(new)) if new.resources != old.resources => "elsewhere",
        (Some(_), Some(_)) => "same",
        (None, Some(_)) => "newly-planned",
        (Some(_), None) => "no-longer-planned",
        (None, None) => "unplanned",
    }
}

fn render(verdicts: &[Verdict]) -> String {
    let mut table = Table::new([">JOB", "CHANGE", "IN PLACE", "SLOTWISE", "MESSAGE"]);
    let start = |it: &Option<Prediction>| or_blank(it.as_ref().map(|it| time_of_day(it.start)));
    let moved = Vec::from_iter(verdicts.iter().filter(|it| change(it) != "same"));
    for it in moved.iter().take(MOVES_SHOWN) {
        let message = or_blank(it.prediction.is_none().then_some(&it.message));
        table.row([
            it.job.to_string(),
            change(it).into(),
            start(&it.previous),
            start(&it.prediction),
            message,
        ]);
    }
    let mut counts = std::collections::BTreeMap::<_, usize>::new();
    for it in verdicts {
        *counts.entry(change(it)).or_default() += 1;
    }
    let counts =
        counts.iter().map(|(change, count)| format!(", {count} {change}")).collect::<String>();
    let table = or_blank((!moved.is_empty()).then(|| format!("{table}\n\n")));
    format!("{table}{}{counts}. Nothing was written.", counted(verdicts.len(), "waiting job"))
}
