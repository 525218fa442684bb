//! One plugin in one hook: making its instance, calling it, and throwing it away.

use std::fmt::Write;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use slotwise_core::{
    Answer, Board, Cause, Failure, Hook, Interrupt, Policy, Purpose, Shortcuts, State,
};
use slotwise_formats::text::excerpt;
use wasmtime::component::{ComponentExportIndex, ComponentNamedList, Instance, Lift, Lower};
use wasmtime::{Store, Trap, UpdateDeadline, WasmBacktrace};

use crate::budget::Budget;
use crate::host::Host;
use crate::meter::{Allowance, mark_charged};
use crate::plugin::summary;
use crate::script::Script;
use crate::traceback::{Exception, is_of_interpreter};
use crate::{LoadError, Plugin, UnknownKeys, Usage};

const ERROR_CHARACTERS_MAX: usize = 1000;
const FRAMES_MAX: usize = 12;
/// About what the host spends on one entry of a list, in instructions.
const FUEL_PER_ENTRY: u64 = 100;

/// The typed function of one hook.
pub(crate) trait Export: Copy + Send + 'static {
    const HOOK: Hook;
    const FUNCTION: &'static str;

    fn find(
        store: &mut Store<Host>,
        instance: &Instance,
        index: &ComponentExportIndex,
    ) -> wasmtime::Result<Self>;
}

/// A call's circumstances.
pub(crate) struct Call<'a> {
    pub(crate) state: &'a Arc<State>,
    /// How many things the call is about.
    pub(crate) items: usize,
    /// Tells this call's random numbers from those of others in the same cycle.
    pub(crate) salt: u64,
    /// Whether the call belongs to no cycle, and so has allowances of its own.
    pub(crate) is_alone: bool,
    pub(crate) board: Option<&'a mut Option<Box<Board>>>,
}

impl<'a> Call<'a> {
    pub(crate) fn new(state: &'a Arc<State>, items: usize) -> Self {
        Self { state, items, salt: 0, is_alone: false, board: None }
    }
}

/// A plugin with its settings. Policy sets that choose the same for a hook share one.
pub(crate) struct Runner<E> {
    plugin: Arc<Plugin>,
    settings: String,
    interrupt: Interrupt,
    unknown_keys: UnknownKeys,
    /// `None` until a call needs one.
    instance: Mutex<Option<(Store<Host>, E)>>,
}

impl<E: Export> Runner<E> {
    /// Makes an instance at once, so that bad settings are refused before any cycle. It `is_kept` only
    /// if it is sure to be used.
    pub(crate) fn new(
        plugin: Arc<Plugin>,
        settings: String,
        interrupt: Interrupt,
        unknown_keys: UnknownKeys,
        is_kept: bool,
    ) -> Result<Self, LoadError> {
        let runner = Self { plugin, settings, interrupt, unknown_keys, instance: Mutex::new(None) };
        *runner.instance() = Some(runner.instantiate()?).filter(|_| is_kept);
        Ok(runner)
    }

    /// Nothing but a panic, which ends the program, leaves it poisoned.
    fn instance(&self) -> MutexGuard<'_, Option<(Store<Host>, E)>> {
        self.instance.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn instantiate(&self) -> Result<(Store<Host>, E), LoadError> {
        let index = self.plugin.function(E::HOOK.name(), E::FUNCTION)?;
        let (mut store, instance) = start(&self.plugin, self.interrupt.clone())?;
        store.data_mut().unknown_keys = self.unknown_keys.clone();
        store.data_mut().can_wake = !matches!(E::HOOK, Hook::Admit | Hook::Observe);
        configure(&self.plugin, &mut store, &instance, &self.settings)?;
        let export = E::find(&mut store, &instance, &index).map_err(|error| {
            LoadError::Mismatch(format!("`{}`: {}", E::FUNCTION, summary(&error)))
        })?;
        Ok((store, export))
    }
}

/// A policy of one policy set, with its time and its figures.
pub(crate) struct Guest<E> {
    runner: Arc<Runner<E>>,
    name: Arc<str>,
    shortcuts: Shortcuts,
    pub(crate) usage: Arc<Usage>,
    purpose: Purpose,
    /// The cycle that the budget is for. A new instance does not renew it.
    cycle: Option<u64>,
    budget: Budget,
}

impl<E: Export> Guest<E> {
    pub(crate) fn new(runner: Arc<Runner<E>>) -> Self {
        let name = runner.plugin.description().name.as_str().into();
        let (usage, purpose, cycle, budget) = Default::default();
        let shortcuts = runner.plugin.description().promised();
        Self { runner, name, shortcuts, usage, purpose, cycle, budget }
    }

    pub(crate) fn charge(&mut self, work: impl FnOnce()) {
        let began = Instant::now();
        work();
        let time = began.elapsed();
        mark_charged(time);
        self.budget.spend(self.purpose, time);
        self.usage.record_time(time);
    }

    pub(crate) fn call<T>(
        &mut self,
        mut call: Call<'_>,
        invoke: impl FnOnce(&mut Store<Host>, E) -> wasmtime::Result<(Result<T, String>,)>,
    ) -> Answer<T> {
        let (state, sandbox) = (call.state, &self.runner.plugin.sandbox);
        let is_new_cycle =
            self.cycle.replace(state.cycles()) != Some(state.cycles()) || call.is_alone;
        if is_new_cycle {
            self.budget = Budget::default();
        }
        let mut instance = self.runner.instance();
        let (store, export) = match &mut *instance {
            Some(instance) => instance,
            absent => {
                let (began, made) = (Instant::now(), self.runner.instantiate());
                mark_charged(began.elapsed());
                if self.purpose != Purpose::Decision {
                    self.budget.spend(self.purpose, began.elapsed());
                }
                absent.insert(made.map_err(failure_to_start)?)
            }
        };
        let (host, live) = (store.data_mut(), state.queued().len() + state.booked().len());
        host.meter.allow(self.budget.allow(&sandbox.limits, self.purpose, (call.items, live)));
        host.output.begin_call(is_new_cycle, self.purpose != Purpose::Decision);
        host.dice = (state.now() as u64).rotate_left(32) ^ call.salt;
        (host.state, host.board) =
            (Some(Arc::clone(state)), call.board.as_deref_mut().and_then(Option::take));

        let fuel = |store: &Store<Host>| {
            if sandbox.counts_fuel { store.get_fuel().unwrap_or(0) } else { 0 }
        };
        let fuel_before = fuel(store);
        let mut result = metered(store, |store| invoke(store, *export));
        let fuel_burnt = fuel_before - fuel(store);

        let host = store.data_mut();
        host.state = None;
        call.board.into_iter().for_each(|board| *board = host.board.take());
        let (notes, time) = (host.take_notes(), host.meter.last_call());
        let entries = std::mem::take(&mut host.entries_built);
        for lookup in host.lookups.drain(..) {
            self.usage.record_lookup(lookup);
        }
        self.budget.spend(self.purpose, time);
        if self.purpose == Purpose::Decision {
            self.usage.record_fuel(fuel_burnt + FUEL_PER_ENTRY * entries);
            self.usage.record_call(time, host.memory_bytes);
            if matches!(result, Err(Failure { cause: Cause::Timeout, .. })) {
                self.budget.renew();
            }
        } else {
            self.usage.record_time(time);
        }
        if let (Err(failure), Some(_)) = (&mut result, &self.runner.plugin.scripted) {
            // The interpreter's functions would tell the script's author nothing.
            failure.backtrace.clear();
        }
        Ok((result?.0.map_err(declined)?, notes))
    }
}

fn failure_to_start(error: LoadError) -> Failure {
    match error {
        LoadError::Failed(failure) if failure.cause == Cause::Interrupted => failure,
        error => Failure::new(Cause::Trap, error.to_string()),
    }
}

fn declined(error: String) -> Failure {
    let message = format!("returned an error: {}", excerpt(&error, ERROR_CHARACTERS_MAX));
    Failure::new(Cause::Error, message)
}

impl<E: Export> Policy for Guest<E> {
    fn name(&self) -> &Arc<str> {
        &self.name
    }

    fn discard(&mut self) {
        *self.runner.instance() = None;
        if self.purpose == Purpose::Decision && !self.runner.interrupt.is_raised() {
            self.usage.record_fault();
        }
    }

    fn shortcuts(&self) -> Shortcuts {
        self.shortcuts
    }

    fn set_purpose(&mut self, purpose: Purpose) {
        self.purpose = purpose;
    }

    fn has_time_to_probe(&self) -> bool {
        self.budget.has_time_to_probe(&self.runner.plugin.sandbox.limits)
    }
}

pub(crate) fn describe(plugin: &Plugin) -> Result<String, LoadError> {
    plugin.function("plugin", "describe")?;
    let (mut store, instance) = start(plugin, Interrupt::default())?;
    call_plugin(plugin, &mut store, &instance, "describe", ())
}

pub(crate) fn describe_script(
    interpreter: &Plugin,
    script: &Script,
    settings: Option<serde_json::Value>,
) -> Result<String, LoadError> {
    let (mut store, instance) = start(interpreter, Interrupt::default())?;
    // What it prints as it loads is logged by the instances that are used.
    store.data_mut().output.begin_call(true, true);
    let settings = script.with_settings(settings);
    let loaded: Result<(), String> =
        call_plugin(interpreter, &mut store, &instance, "configure", (settings.as_str(),))?;
    loaded.map_err(|error| LoadError::BadScript(excerpt(&error, ERROR_CHARACTERS_MAX)))?;
    call_plugin(interpreter, &mut store, &instance, "describe", ())
}

/// Makes an instance with these settings, and throws it away.
pub(crate) fn try_settings(plugin: &Plugin, settings: &str) -> Result<(), LoadError> {
    let (mut store, instance) = start(plugin, Interrupt::default())?;
    configure(plugin, &mut store, &instance, settings)
}

fn configure(
    plugin: &Plugin,
    store: &mut Store<Host>,
    instance: &Instance,
    settings: &str,
) -> Result<(), LoadError> {
    let configured: Result<(), String> =
        call_plugin(plugin, store, instance, "configure", (settings,))?;
    configured.map_err(|error| LoadError::BadSettings(excerpt(&error, ERROR_CHARACTERS_MAX)))
}

/// Instantiating runs the guest's code, so it is metered like a call.
fn start(plugin: &Plugin, interrupt: Interrupt) -> Result<(Store<Host>, Instance), LoadError> {
    let sandbox = &plugin.sandbox;
    let mut store = Store::new(
        &sandbox.engine,
        Host::new(sandbox, plugin.description().name.as_str().into(), interrupt),
    );
    store.limiter(|host| host);
    if sandbox.counts_fuel {
        // Fuel only measures; time is what limits.
        store.set_fuel(u64::MAX).map_err(|error| LoadError::Sandbox(summary(&error)))?;
    }
    store.set_hostcall_fuel(sandbox.limits.returned.as_u64().try_into().unwrap_or(usize::MAX));
    store.epoch_deadline_callback(|store| {
        Ok(store.data().meter.check().map(|()| UpdateDeadline::Continue(1))?)
    });
    // A tight limit is meant for decisions, and should not keep a language's runtime from starting.
    store.data_mut().meter.allow(Allowance::of(sandbox.limits.time.0.max(Duration::from_secs(2))));
    let instance = metered(&mut store, |store| plugin.prepared.instantiate(store))
        .map_err(LoadError::Failed)?;
    Ok((store, instance))
}

fn call_plugin<P: ComponentNamedList + Lower, T>(
    plugin: &Plugin,
    store: &mut Store<Host>,
    instance: &Instance,
    function: &str,
    parameters: P,
) -> Result<T, LoadError>
where
    (T,): ComponentNamedList + Lift + 'static,
{
    let typed =
        instance.get_typed_func::<P, (T,)>(&mut *store, plugin.function("plugin", function)?);
    let typed =
        typed.map_err(|error| LoadError::Mismatch(format!("`{function}`: {}", summary(&error))))?;
    Ok(metered(store, |store| typed.call(store, parameters)).map_err(LoadError::Failed)?.0)
}

fn metered<T>(
    store: &mut Store<Host>,
    run: impl FnOnce(&mut Store<Host>) -> wasmtime::Result<T>,
) -> Result<T, Failure> {
    store.set_epoch_deadline(1);
    store.data_mut().last_words.clear();
    store.data_mut().meter.start_call();
    let result = run(store);
    let host = store.data_mut();
    host.meter.end_call();
    let flushed = (0..2).try_for_each(|stream| {
        if host.open_lines[stream].is_empty() { Ok(()) } else { host.flush_stream(stream, true) }
    });
    let exception = result.as_ref().err().and_then(|_| host.held_lines.take_exception());
    host.log_held_lines();
    let value = result.and_then(|value| flushed.map(|()| value)).map_err(|error| {
        exception.map_or_else(|| classify(&error, host), |exception| uncaught(exception, host))
    });
    // Many calls that each end between two ticks can still add up to too much.
    let mut value = value.and_then(|value| host.meter.check().map(|()| value));
    if let (Err(failure), Some((file, line))) = (&mut value, host.last_line.take())
        && failure.cause == Cause::Timeout
    {
        let _ = write!(failure.message, ", and was last seen at {}:{line}", excerpt(&file, 200));
    }
    value
}

fn uncaught(Exception { summary, frames }: Exception, host: &Host) -> Failure {
    let mut failure = Failure::new(Cause::Trap, format!("crashed: {summary}"));
    if host.state.is_some() {
        failure.backtrace = frames;
    } else {
        // Outside a hook there is no fault, only an error of one line.
        failure.message.extend(frames.iter().map(|frame| format!("; in {frame}")));
    }
    failure
}

fn classify(error: &wasmtime::Error, host: &Host) -> Failure {
    let (limits, cause) = (&host.limits, error.root_cause().to_string());
    let mut failure = match (error.downcast_ref::<Failure>(), error.downcast_ref::<Trap>()) {
        (Some(failure), _) => failure.clone(),
        (_, Some(Trap::StackOverflow)) => Failure::new(
            Cause::Limit,
            format!("overflowed its stack of {} (limits.stack)", limits.stack),
        ),
        // Wasmtime keeps the type of this error to itself.
        _ if cause.contains("fuel allocated for hostcalls") => Failure::new(
            Cause::Limit,
            format!("handed the host more than {} at once (limits.returned)", limits.returned),
        ),
        _ if !host.last_words.is_empty() => Failure::new(
            Cause::Trap,
            format!("crashed: {}", Vec::from(host.last_words.clone()).join(" ")),
        ),
        _ => {
            Failure::new(Cause::Trap, format!("crashed: {}", excerpt(&cause, ERROR_CHARACTERS_MAX)))
        }
    };
    let frames = error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
    if frames.iter().any(is_of_interpreter) {
        return failure;
    }
    for frame in frames.iter().take(FRAMES_MAX) {
        let mut name = String::new();
        let _ = match frame.func_name() {
            Some(mangled) => write!(name, "{:#}", rustc_demangle::demangle(mangled)),
            None => write!(name, "function {}", frame.func_index()),
        };
        failure.backtrace.push(excerpt(&name, 200));
    }
    failure
}
