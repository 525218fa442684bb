//! The loop of `slotwise run`: the core decides, the local engine executes, signals wake both.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::Result;
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;
use slotwise_core::{
    Booking, Effect, Event, FOREVER, JobId, Outcome, Policies, Reason, Scheduler, Scope, Seconds,
    Time,
};
use slotwise_engines::local::{Checkpoint, Hardware, Launch, Runner};
use slotwise_engines::{Attempt, Exit, now};
use slotwise_formats::job_file::{Command, Program, label};
use slotwise_formats::plan::FaultEntry;
use slotwise_formats::tasks::{task_env, task_words};

use super::report::{JobReport, Report, file_name, task_name};
use crate::output::{self, time_of_day};

/// How many cycles in a row may start nothing while nothing runs, before the rest is given up.
const FRUITLESS_CYCLES_MAX: u32 = 5;

struct Tracked {
    command: Command,
    started: Option<Instant>,
    report: JobReport,
}

pub(super) struct Session {
    scheduler: Scheduler,
    runner: Runner,
    grace: Seconds,
    hardware: Hardware,
    jobs: BTreeMap<JobId, Tracked>,
    faults: Vec<FaultEntry>,
    output_folder: PathBuf,
    current_folder: PathBuf,
    wake_at: Option<Time>,
    is_interrupted: bool,
    is_success: bool,
}

impl Session {
    pub(super) fn new(
        scheduler: Scheduler,
        commands: Vec<Command>,
        hardware: Hardware,
        output_folder: &Path,
        grace: Seconds,
    ) -> Result<Self> {
        let track = |command: Command| {
            let report = JobReport {
                id: command.job.id.0,
                name: task_name(&command.job),
                ..JobReport::default()
            };
            (command.job.id, Tracked { command, started: None, report })
        };
        Ok(Self {
            scheduler,
            runner: Runner::new()?,
            grace,
            hardware,
            jobs: commands.into_iter().map(track).collect(),
            faults: Vec::new(),
            output_folder: std::path::absolute(output_folder)?,
            current_folder: std::env::current_dir()?,
            wake_at: None,
            is_interrupted: false,
            is_success: true,
        })
    }

    pub(super) fn run(mut self, mut policies: Policies) -> Result<Report> {
        let (sender, signals) = mpsc::channel();
        let hangup = (!ignores_hangups()).then_some(SIGHUP);
        let mut caught =
            Signals::new([SIGCHLD, SIGINT, SIGTERM, SIGQUIT].into_iter().chain(hangup))?;
        std::thread::spawn(move || caught.forever().try_for_each(|signal| sender.send(signal)));

        let mut fruitless_cycles = 0;
        loop {
            self.cycle(&mut policies);
            fruitless_cycles = if self.runner.is_idle() { fruitless_cycles + 1 } else { 0 };
            let is_stuck = self.runner.is_idle()
                && match self.wake_at {
                    None => true,
                    Some(time) if time > now() + 1 && self.has_dates() => {
                        !self.expects_a_start(&mut policies)
                    }
                    Some(_) => {
                        fruitless_cycles >= FRUITLESS_CYCLES_MAX
                            && !(self.has_dates() && self.expects_a_start(&mut policies))
                    }
                };
            if is_stuck {
                self.give_up(&mut policies)?;
                return Ok(Report {
                    jobs: self
                        .jobs
                        .into_values()
                        .filter(|it| !it.command.job.is_placeholder())
                        .map(|tracked| tracked.report)
                        .collect(),
                    faults: self.faults,
                    succeeded: self.is_success,
                });
            }
            let until_wake =
                self.wake_at.map(|time| Duration::from_secs((time - now()).max(0) as u64));
            let until_deadline = self
                .runner
                .next_deadline()
                .map(|deadline| deadline.saturating_duration_since(Instant::now()));
            let first = signals.recv_timeout(
                until_wake.into_iter().chain(until_deadline).min().unwrap_or(Duration::MAX),
            );
            for _ in first.into_iter().chain(signals.try_iter()).filter(|&signal| signal != SIGCHLD)
            {
                self.interrupt()?;
            }
            self.runner.poll().into_iter().try_for_each(|exit| self.on_exit(exit))?;
        }
    }

    /// Whether time alone can let a job start on the idle cluster.
    fn has_dates(&self) -> bool {
        let state = self.scheduler.state();
        state.booked().len() > 0
            || state.quotas().period(state.now()).until < FOREVER
            || state
                .outages()
                .iter()
                .any(|outage| (state.now() + 1..FOREVER).contains(&outage.window.end))
    }

    fn expects_a_start(&self, policies: &mut Policies) -> bool {
        let state = self.scheduler.state();
        let forecast = Scheduler::new(Arc::clone(state)).cycle(now(), policies, Scope::Forecast);
        state.booked().len() > 0 || !forecast.placements.is_empty()
    }

    fn cycle(&mut self, policies: &mut Policies) {
        self.wake_at = None;
        let cycle = self.scheduler.cycle(now(), policies, Scope::Starts);
        self.scheduler.commit(&cycle);
        for fault in cycle.faults.iter().map(FaultEntry::from) {
            if !self.faults.contains(&fault) {
                output::fault(&fault);
                self.faults.push(fault);
            }
        }
        self.carry_out_effects();
    }

    fn carry_out_effects(&mut self) {
        for effect in self.scheduler.take_effects() {
            let is_placeholder = |job| self.jobs[&job].command.job.is_placeholder();
            match effect {
                Effect::Start(job, booking) if is_placeholder(job) => {
                    self.say(job, &format!("holds units {}", booking.units));
                }
                Effect::Stop(job) if is_placeholder(job) => self.release(job, Outcome::Cancelled),
                Effect::Evict { job, .. } if is_placeholder(job) => {
                    self.release(job, Outcome::Preempted)
                }
                Effect::Queued(job) if is_placeholder(job) => self.say(job, "waits again"),
                Effect::Start(job, booking) => self.launch(job, &booking),
                Effect::Marked(..)
                | Effect::Sized(_)
                | Effect::Reported { .. }
                | Effect::Noted(_)
                | Effect::Charged(_)
                | Effect::Redated(..)
                | Effect::Shrunk(..) => {}
                Effect::Stop(job) => self.runner.stop(job),
                Effect::Reserved(job, Booking { start, units, .. }) => {
                    self.say(
                        job,
                        &format!("is reserved for {}, on units {units}", time_of_day(start)),
                    );
                }
                Effect::Evict { job, by, grace } => {
                    self.runner.evict(job, now() + Time::from(grace));
                    self.say(job, &format!("is being evicted {by}"));
                }
                Effect::WakeAt(time) => self.wake_at = Some(time),
                Effect::Queued(job) => self.say(job, "did not succeed, and will run again"),
                Effect::Ended { job, ending, reason } => {
                    // If nothing has failed, the scheduler cancels only what was there in case something did.
                    self.is_success &= ending.outcome == Outcome::Succeeded
                        || reason.as_ref().is_some_and(|reason| {
                            !matches!(reason, Reason::Unreserved(_) | Reason::Gang(_))
                        });
                    let report = &mut self.tracked(job).report;
                    (report.state, report.exit_code) = (ending.outcome.name(), ending.exit_code);
                    report.reason =
                        reason.map(|reason| reason.to_string()).or(report.reason.take());
                    self.say(job, ending.outcome.name());
                }
            }
        }
    }

    /// A placeholder has no process to wait for.
    fn release(&mut self, placeholder: JobId, outcome: Outcome) {
        if self.scheduler.apply(Event::End(placeholder, outcome.into(), now())).is_ok() {
            self.carry_out_effects();
        }
    }

    fn launch(&mut self, job: JobId, booking: &Booking) {
        let grant = self.hardware.grant(self.scheduler.state().cluster(), job, booking);
        let Command { job: described, program } = &self.jobs[&job].command;
        let Program { words, env, folder, signal } = &**program;
        let output = ("SLOTWISE_OUTPUT".into(), self.output_folder.to_string_lossy().into());
        let launch = Launch {
            attempt: Attempt::new(job, self.jobs[&job].report.attempts + 1),
            owner: None,
            inherits_env: true,
            grace: self.grace,
            words: task_words(described, words),
            env: env
                .clone()
                .into_iter()
                .chain(grant.env)
                .chain([output])
                .chain(task_env(described))
                .collect(),
            folder: self
                .current_folder
                .join(folder.as_deref().unwrap_or(Path::new("")))
                .components()
                .collect(),
            output: self.output_folder.join(file_name(job, &task_name(described))),
            cpus: grant.cpus,
            walltime: booking.walltime,
            checkpoint: described.profile.checkpoint.map(|delay| Checkpoint {
                delay,
                signal: signal.as_ref().and_then(|name| name.parse().ok()).unwrap_or_default(),
            }),
        };
        self.runner.launch(&launch);
        let Tracked { started, report, .. } = self.tracked(job);
        *started = Some(Instant::now());
        (report.units, report.output) = (Some(booking.units.to_string()), Some(launch.output));
        report.attempts += 1;
        self.say(job, &format!("started on units {}", booking.units));
    }

    fn on_exit(&mut self, exit: Exit) -> Result<()> {
        let (job, ending) = (exit.attempt.job(), exit.ending());
        let Tracked { started, report, .. } = self.tracked(job);
        (report.seconds, report.reason) =
            (started.map(|started| started.elapsed().as_secs_f64()), exit.problem);
        exit.peak_mib
            .map_or(Ok(()), |peak_mib| self.scheduler.apply(Event::Peak(job, peak_mib)))?;
        self.scheduler.apply(Event::End(job, ending, exit.at))?;
        if self.is_interrupted {
            // It may have been queued to run again.
            self.cancel_queued(|_| "was interrupted".into())?;
        }
        Ok(())
    }

    fn interrupt(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.is_interrupted, true) {
            self.runner.hurry();
            return Ok(());
        }
        output::note("stopping all jobs; interrupt again to kill them at once");
        let running: Vec<JobId> = self.scheduler.state().booked().map(|job| job.id).collect();
        running.into_iter().try_for_each(|job| self.scheduler.apply(Event::Cancel(job)))?;
        self.cancel_queued(|_| "was interrupted".into())
    }

    /// Cancels the jobs that nothing will ever start, each with the reason.
    fn give_up(&mut self, policies: &mut Policies) -> Result<()> {
        let cycle = self.scheduler.cycle(now(), policies, Scope::Forecast);
        let reasons: BTreeMap<JobId, String> = cycle
            .unplanned
            .iter()
            .map(|unplanned| (unplanned.job, unplanned.reason.to_string()))
            .collect();
        self.cancel_queued(|job| {
            reasons.get(&job).cloned().unwrap_or_else(|| "was always booked for later".into())
        })
    }

    fn cancel_queued(&mut self, reason: impl Fn(JobId) -> String) -> Result<()> {
        for job in self.scheduler.state().queued().map(|job| job.id).collect::<Vec<_>>() {
            self.tracked(job).report.reason = Some(reason(job));
            self.scheduler.apply(Event::Cancel(job))?;
        }
        self.carry_out_effects();
        Ok(())
    }

    fn tracked(&mut self, job: JobId) -> &mut Tracked {
        self.jobs.get_mut(&job).expect("the scheduler has only the file's jobs")
    }

    fn say(&self, job: JobId, news: &str) {
        output::note(format_args!("{} {news}", label(job, &self.jobs[&job].report.name)));
    }
}

/// Whether this process runs under `nohup`.
fn ignores_hangups() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status
        .lines()
        .find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_some_and(|signals| signals >> (SIGHUP - 1) & 1 == 1)
}
