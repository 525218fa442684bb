//! What a store knows: the call in progress, and what the instance has used up.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use slotwise_core::{Board, Cause, Failure, Interrupt, JobId, Note, Notes, State, Time};
use slotwise_formats::policy::Limits;
use slotwise_formats::text::excerpt;
use wasmtime::{ResourceLimiter, Result};

use crate::bindings::notes::Level;
use crate::meter::Meter;
use crate::traceback::HeldLines;
use crate::vacancy::Selecting;
use crate::{Lookup, Sandbox};

/// What a line of the log, or a note, costs beyond its text.
pub(crate) const ENTRY_BYTES: u64 = 32;
const LINE_CHARACTERS_MAX: usize = 500;
/// A remark is dropped if it is among this many of the last on its job.
const REPEATS_SOUGHT: usize = 8;
const LAST_WORDS_MAX: usize = 12;

/// How much the instance has said in this cycle.
#[derive(Default)]
pub(crate) struct Output {
    pub(crate) note_bytes: u64,
    remark_bytes: u64,
    log_bytes: u64,
    /// A probe repeats what has been said, so its lines are not logged.
    is_muted: bool,
}

impl Output {
    pub(crate) fn begin_call(&mut self, is_new_cycle: bool, is_probe: bool) {
        if is_new_cycle || is_probe {
            *self = Self::default();
        }
        self.is_muted = is_probe;
    }
}

pub(crate) struct Host {
    pub(crate) name: Arc<str>,
    pub(crate) limits: Limits,
    pub(crate) meter: Meter,
    /// These two are there only during a hook.
    pub(crate) state: Option<Arc<State>>,
    pub(crate) board: Option<Box<Board>>,
    /// There only during `select`.
    pub(crate) selecting: Option<Selecting>,
    pub(crate) remarks: Vec<(JobId, String)>,
    /// The call's writes to its store, and how many bytes they add to it.
    pub(crate) writes: BTreeMap<String, Option<Vec<u8>>>,
    pub(crate) store_growth: i64,
    /// Whether the hook is one that a cycle calls again when only time has passed.
    pub(crate) can_wake: bool,
    pub(crate) wake_at: Option<Time>,
    pub(crate) has_read_facts: bool,
    pub(crate) lookups: Vec<Lookup>,
    pub(crate) output: Output,
    pub(crate) dice: u64,
    pub(crate) unknown_keys: crate::UnknownKeys,
    /// The entries of all lists that the host has built for the current call.
    pub(crate) entries_built: u64,
    /// The call's last error lines, which usually say why it then trapped.
    pub(crate) last_words: VecDeque<String>,
    /// The file and line at which a script was last seen in this call.
    pub(crate) last_line: Option<(String, u32)>,
    /// What standard output and standard error have had since their last line break.
    pub(crate) open_lines: [Vec<u8>; 2],
    pub(crate) held_lines: HeldLines,
    pub(crate) memory_bytes: u64,
    table_elements: u64,
}

pub(crate) fn fail<T>(cause: Cause, message: impl Into<String>) -> Result<T> {
    Err(Failure::new(cause, message).into())
}

impl Host {
    pub(crate) fn new(sandbox: &Sandbox, name: Arc<str>, interrupt: Interrupt) -> Self {
        Self {
            name,
            limits: sandbox.limits,
            meter: Meter::new(Arc::clone(&sandbox.ticker), interrupt),
            state: None,
            board: None,
            selecting: None,
            remarks: Vec::new(),
            writes: BTreeMap::new(),
            store_growth: 0,
            can_wake: false,
            wake_at: None,
            has_read_facts: false,
            lookups: Vec::new(),
            output: Output::default(),
            dice: 0,
            unknown_keys: Default::default(),
            entries_built: 0,
            last_words: VecDeque::new(),
            last_line: None,
            open_lines: Default::default(),
            held_lines: HeldLines::default(),
            memory_bytes: 0,
            table_elements: 0,
        }
    }

    /// The way in for every import that reads the cluster.
    #[inline]
    pub(crate) fn state(&mut self) -> Result<&Arc<State>> {
        self.meter.check_if_ticked()?;
        self.state
            .as_ref()
            .map_or_else(|| fail(Cause::Forbidden, "asked about the cluster outside a hook"), Ok)
    }

    /// The way in for every import of the board.
    #[inline]
    pub(crate) fn board(&mut self) -> Result<&mut Board> {
        self.meter.check_if_ticked()?;
        self.board
            .as_deref_mut()
            .map_or_else(|| fail(Cause::Forbidden, "used the board outside the place hook"), Ok)
    }

    /// Keeps the name that the call has asked about, if there is one.
    pub(crate) fn look_up(&mut self, kind: fn(String) -> Lookup, name: Option<&str>) {
        if let Some(name) = name
            && name.len() <= Lookup::NAME_BYTES_MAX
            && self.lookups.len() < Lookup::KEPT_MAX
        {
            let lookup = kind(name.into());
            if !self.lookups.contains(&lookup) {
                self.lookups.push(lookup);
            }
        }
    }

    /// What the call that has just ended left behind.
    pub(crate) fn take_notes(&mut self) -> Notes {
        self.store_growth = 0;
        let note = |(key, value): (String, Option<Vec<u8>>)| Note {
            plugin: Arc::clone(&self.name),
            key: key.into(),
            value: value.map(Arc::from),
        };
        Notes {
            remarks: std::mem::take(&mut self.remarks),
            writes: std::mem::take(&mut self.writes).into_iter().map(note).collect(),
            wake_at: self.wake_at.take(),
            has_read_facts: std::mem::take(&mut self.has_read_facts),
        }
    }

    /// Remarks decide nothing, so too many are no reason to fail a call that is about everybody's jobs.
    pub(crate) fn remark(&mut self, job: JobId, remark: String) {
        let mut on_job =
            self.remarks.iter().rev().take(REPEATS_SOUGHT).take_while(|it| it.0 == job);
        let (bytes, most) = (&mut self.output.remark_bytes, self.limits.returned);
        if *bytes > most.as_u64() || on_job.any(|(_, earlier)| *earlier == remark) {
            return;
        }
        *bytes += remark.len() as u64 + ENTRY_BYTES;
        if *bytes <= most.as_u64() {
            self.remarks.push((job, remark));
        } else {
            let name = &self.name;
            tracing::warn!(
                "`{name}` has made over {most} of remarks in one cycle (limits.returned); the rest are dropped"
            );
        }
    }

    /// Refuses to build an answer that the guest could not hold anyway.
    pub(crate) fn check_answer(&self, bytes: u64) -> Result<()> {
        if bytes > self.limits.memory.as_u64() {
            return fail(
                Cause::Limit,
                format!("asked for more data than fits in {} (limits.memory)", self.limits.memory),
            );
        }
        Ok(())
    }

    pub(crate) fn charge_log(&mut self, bytes: usize) -> Result<()> {
        self.meter.check_if_ticked()?;
        self.output.log_bytes += bytes as u64;
        if self.output.log_bytes > self.limits.log.as_u64() {
            return fail(
                Cause::Limit,
                format!("logged more than {} in one cycle (limits.log)", self.limits.log),
            );
        }
        Ok(())
    }

    /// Logs text whose bytes have been charged.
    pub(crate) fn write_log(&mut self, level: Level, text: &str) -> Result<()> {
        for line in text.lines() {
            self.charge_log(ENTRY_BYTES as usize)?;
            self.log_line(level, line);
        }
        Ok(())
    }

    fn log_line(&mut self, level: Level, line: &str) {
        let (name, line) = (&self.name, excerpt(line, LINE_CHARACTERS_MAX));
        match level {
            _ if self.output.is_muted => {}
            Level::Debug => tracing::debug!(target: "policy", "{name}: {line}"),
            Level::Info => tracing::info!(target: "policy", "{name}: {line}"),
            Level::Warning => tracing::warn!(target: "policy", "{name}: {line}"),
            Level::Error => {
                tracing::error!(target: "policy", "{name}: {line}");
                self.last_words.push_back(line);
                self.last_words.drain(..self.last_words.len().saturating_sub(LAST_WORDS_MAX));
            }
        }
    }

    /// Logs the lines of standard error that have not become a fault.
    pub(crate) fn log_held_lines(&mut self) {
        for line in self.held_lines.release() {
            self.log_line(Level::Error, &line);
        }
    }

    /// Logs the finished lines of standard output (0) or standard error (1), or all if `is_last`.
    pub(crate) fn flush_stream(&mut self, stream: usize, is_last: bool) -> Result<()> {
        let open = &mut self.open_lines[stream];
        let finished = if is_last {
            open.len()
        } else {
            open.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1)
        };
        let bytes: Vec<u8> = open.drain(..finished).collect();
        let text = String::from_utf8_lossy(&bytes);
        if stream == 0 {
            return self.write_log(Level::Info, &text);
        }
        for line in text.lines() {
            self.charge_log(ENTRY_BYTES as usize)?;
            for line in self.held_lines.push(line) {
                self.log_line(Level::Error, &line);
            }
        }
        Ok(())
    }
}

/// Growing past a limit traps, since a guest that is merely told "no" dies without saying why.
impl ResourceLimiter for Host {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> Result<bool> {
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        self.memory_bytes = self.memory_bytes.saturating_add((desired - current) as u64);
        if self.memory_bytes > self.limits.memory.as_u64() {
            return fail(
                Cause::Limit,
                format!("needed more than {} of memory (limits.memory)", self.limits.memory),
            );
        }
        Ok(true)
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> Result<bool> {
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        self.table_elements = self.table_elements.saturating_add((desired - current) as u64);
        if self.table_elements > self.limits.table_elements.into() {
            return fail(
                Cause::Limit,
                format!(
                    "needed more than {} table elements (limits.table_elements)",
                    self.limits.table_elements
                ),
            );
        }
        Ok(true)
    }

    fn instances(&self) -> usize {
        1000
    }

    fn tables(&self) -> usize {
        100
    }

    /// Each one reserves gigabytes of addresses, however small it is.
    fn memories(&self) -> usize {
        8
    }
}
