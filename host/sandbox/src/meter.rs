//! Measuring a policy's time.
//!
//! A thread ticks while any call runs. At each tick guest code stops to let its [`Meter`] read the
//! clock, and so does every import, since an epoch interrupts only guest code.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use slotwise_core::{Cause, Failure, Interrupt};
use wasmtime::Engine;

const TICK: Duration = Duration::from_millis(5);

thread_local! {
    /// All the time that has been charged to policies on this thread. A call is not charged for
    /// what the calls nested in it add.
    static CHARGED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

#[derive(Default)]
struct Shared {
    ticks: AtomicU64,
    calls: AtomicUsize,
    is_stopped: AtomicBool,
}

pub(crate) struct Ticker {
    shared: Arc<Shared>,
    thread: Thread,
}

impl Ticker {
    pub(crate) fn start(engine: &Engine) -> std::io::Result<Self> {
        let shared = Arc::new(Shared::default());
        let (engine, theirs) = (engine.clone(), Arc::clone(&shared));
        let handle = thread::Builder::new().name("ticker".into()).spawn(move || {
            while !theirs.is_stopped.load(Ordering::SeqCst) {
                if theirs.calls.load(Ordering::SeqCst) == 0 {
                    thread::park();
                }
                thread::sleep(TICK);
                theirs.ticks.fetch_add(1, Ordering::Relaxed);
                engine.increment_epoch();
            }
        })?;
        Ok(Self { shared, thread: handle.thread().clone() })
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.shared.is_stopped.store(true, Ordering::SeqCst);
        self.thread.unpark();
    }
}

/// The time for a call, and how much of it is gone.
#[derive(Clone, Copy, Default)]
pub(crate) struct Allowance {
    allowed: Duration,
    spent: Duration,
}

impl Allowance {
    pub(crate) fn of(allowed: Duration) -> Self {
        Self { allowed, spent: Duration::ZERO }
    }

    pub(crate) fn less(self, spent: Duration) -> Self {
        Self { spent, ..self }
    }

    #[cfg(test)]
    pub(crate) fn left(self) -> Duration {
        self.allowed - self.spent
    }
}

/// Keeps a policy's time from being charged to the call that it is nested in as well.
pub(crate) fn mark_charged(time: Duration) {
    CHARGED.set(CHARGED.get() + time);
}

/// Holds an instance's calls to an allowance.
pub(crate) struct Meter {
    ticker: Arc<Ticker>,
    interrupt: Interrupt,
    allowance: Allowance,
    /// When the current call began, and what had been charged on this thread by then.
    call: Option<(Instant, Duration)>,
    last_call: Duration,
    last_tick: u64,
}

impl Meter {
    pub(crate) fn new(ticker: Arc<Ticker>, interrupt: Interrupt) -> Self {
        Self {
            ticker,
            interrupt,
            allowance: Allowance::default(),
            call: None,
            last_call: Duration::ZERO,
            last_tick: 0,
        }
    }

    pub(crate) fn allow(&mut self, allowance: Allowance) {
        self.allowance = allowance;
    }

    pub(crate) fn start_call(&mut self) {
        self.ticker.shared.calls.fetch_add(1, Ordering::SeqCst);
        self.ticker.thread.unpark();
        self.call = Some((Instant::now(), CHARGED.get()));
    }

    pub(crate) fn last_call(&self) -> Duration {
        self.last_call
    }

    pub(crate) fn end_call(&mut self) {
        let own = self.in_call();
        self.call = None;
        self.allowance.spent += own;
        mark_charged(own);
        self.ticker.shared.calls.fetch_sub(1, Ordering::SeqCst);
        self.last_call = own;
    }

    fn in_call(&self) -> Duration {
        self.call.map_or(Duration::ZERO, |(began, charged)| {
            began.elapsed().saturating_sub(CHARGED.get() - charged)
        })
    }

    /// Reads the clock only if there has been a tick since the last time.
    #[inline]
    pub(crate) fn check_if_ticked(&mut self) -> Result<(), Failure> {
        let tick = self.ticker.shared.ticks.load(Ordering::Relaxed);
        if std::mem::replace(&mut self.last_tick, tick) == tick { Ok(()) } else { self.check() }
    }

    pub(crate) fn check(&self) -> Result<(), Failure> {
        if self.interrupt.is_raised() {
            return Err(Failure::new(Cause::Interrupted, "was interrupted"));
        }
        if self.allowance.spent + self.in_call() <= self.allowance.allowed {
            return Ok(());
        }
        let allowed = self.allowance.allowed.as_secs_f64();
        Err(Failure::new(
            Cause::Timeout,
            format!("ran for more than {allowed:.3} s (limits.time and limits.time_per_job)"),
        ))
    }
}
