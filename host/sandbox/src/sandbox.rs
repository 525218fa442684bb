//! The engine that all plugins of one configuration share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
use slotwise_core::Interrupt;
use slotwise_formats::policy::Limits;
use wasmtime::{Config, Engine, WasmBacktraceDetails};

use crate::cache::Cache;
use crate::meter::Ticker;
use crate::{Digest, LoadError, Plugin};

const STACK_BYTES_MIN: u64 = 16 << 10;
const STACK_BYTES_MAX: u64 = 16 << 20;

/// The stack of any thread that loads or calls policies. WebAssembly runs on the caller's stack,
/// and a `select` call runs on top of a `place` call.
pub const THREAD_STACK_BYTES: usize = 3 * STACK_BYTES_MAX as usize;

/// Compiles and runs plugins under one set of limits. Cheap to clone.
#[derive(Clone)]
pub struct Sandbox {
    pub(crate) engine: Engine,
    pub(crate) limits: Limits,
    pub(crate) counts_fuel: bool,
    pub(crate) ticker: Arc<Ticker>,
    pub(crate) cache: Option<Arc<Cache>>,
    /// Ends compiling.
    pub(crate) interrupt: Interrupt,
    in_use: Arc<Mutex<BTreeMap<Digest, Weak<Plugin>>>>,
}

impl Sandbox {
    /// A sandbox that keeps compiled code in `cache`, if that can be made private to this user.
    pub fn new(limits: Limits, cache: Option<&Path>) -> Result<Self, LoadError> {
        Self::build(limits, cache, false)
    }

    /// A sandbox that also counts [fuel](crate::Usage::fuel), which makes plugins a little slower.
    pub fn counting_fuel(limits: Limits, cache: Option<&Path>) -> Result<Self, LoadError> {
        Self::build(limits, cache, true)
    }

    /// Where compiled code is kept between runs, unless the caller knows better.
    pub fn usual_cache() -> Option<PathBuf> {
        let variable =
            |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let all_caches =
            || variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
        variable("SLOTWISE_CACHE").or_else(|| Some(all_caches()?.join("slotwise")))
    }

    /// The same sandbox, which gives up compiling once `interrupt` is raised.
    pub fn compiling_until(&self, interrupt: &Interrupt) -> Self {
        Self { interrupt: interrupt.clone(), ..self.clone() }
    }

    pub(crate) fn recall(&self, digest: &Digest) -> Option<Arc<Plugin>> {
        self.in_use.lock().unwrap_or_else(PoisonError::into_inner).get(digest)?.upgrade()
    }

    pub(crate) fn remember(&self, plugin: &Arc<Plugin>) {
        let mut in_use = self.in_use.lock().unwrap_or_else(PoisonError::into_inner);
        in_use.retain(|_, plugin| plugin.strong_count() > 0);
        in_use.insert(plugin.digest().clone(), Arc::downgrade(plugin));
    }

    pub(crate) fn build(
        limits: Limits,
        cache: Option<&Path>,
        counts_fuel: bool,
    ) -> Result<Self, LoadError> {
        let stack = limits.stack.as_u64();
        if !(STACK_BYTES_MIN..=STACK_BYTES_MAX).contains(&stack) {
            return Err(LoadError::Sandbox(format!(
                "limits.stack is {}; choose from 16 KiB to 16 MiB",
                limits.stack
            )));
        }
        let mut config = Config::new();
        config
            .epoch_interruption(true)
            .consume_fuel(counts_fuel)
            .max_wasm_stack(stack as usize)
            .async_stack_size(2 * STACK_BYTES_MAX as usize)
            .cranelift_nan_canonicalization(true)
            .relaxed_simd_deterministic(true)
            .wasm_backtrace_details(WasmBacktraceDetails::Disable);
        // A memory takes over 4 GiB of addresses, so that it needs no bounds checks. A login node's
        // `ulimit -v` leaves no room for that.
        if getrlimit(Resource::RLIMIT_AS).is_ok_and(|(soft, _)| soft != RLIM_INFINITY) {
            config.memory_reservation(0).memory_reservation_for_growth(16 << 20);
            config.memory_guard_size(64 << 10);
        }
        let engine =
            Engine::new(&config).map_err(|error| LoadError::Sandbox(format!("{error:#}")))?;
        let ticker =
            Ticker::start(&engine).map_err(|error| LoadError::Sandbox(error.to_string()))?;
        let cache = cache.and_then(|folder| {
            let warn = |error: &_| {
                tracing::warn!("compiled code is not cached in {}: {error}", folder.display())
            };
            Cache::open(folder, &engine).inspect_err(warn).ok().map(Arc::new)
        });
        let (interrupt, in_use) = Default::default();
        Ok(Self { engine, limits, counts_fuel, ticker: Arc::new(ticker), cache, interrupt, in_use })
    }
}
