//! The allocator, and what happens when it has no more memory.
//!
//! A long queue is valid input, and takes memory in proportion. Under `ulimit -d` or `-v` that can be
//! more than there is. Rust would then abort with a core dump, and not say what to do.
#![expect(unsafe_code, reason = "only an allocator learns that an allocation has failed")]

use std::alloc::{GlobalAlloc, Layout};
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use mimalloc::MiMalloc;

const OUT_OF_MEMORY: &str = "error: the input needs more memory than this process may take; \
    give it fewer jobs, or raise `ulimit -d` and `ulimit -v`\n";

static EXITS_WHEN_FULL: AtomicBool = AtomicBool::new(false);

// mimalloc takes memory in huge pages. With the system's allocator, page faults are a sixth of a cycle.
#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

/// From now on, running out of memory ends the process as too large an input does: with exit code 2.
pub(crate) fn exit_when_full() {
    EXITS_WHEN_FULL.store(true, Ordering::Relaxed);
}

struct Allocator;

// SAFETY: each method passes its arguments to mimalloc, and returns what that returned or exits.
unsafe impl GlobalAlloc for Allocator {
    #[inline(always)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        checked(unsafe { MiMalloc.alloc(layout) })
    }

    #[inline(always)]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        checked(unsafe { MiMalloc.alloc_zeroed(layout) })
    }

    #[inline(always)]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller keeps the same contract, and the block came from mimalloc.
        checked(unsafe { MiMalloc.realloc(block, layout, size) })
    }

    #[inline(always)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract, and the block came from mimalloc.
        unsafe { MiMalloc.dealloc(block, layout) }
    }
}

#[inline(always)]
fn checked(block: *mut u8) -> *mut u8 {
    if block.is_null() {
        on_full();
    }
    block
}

/// Must not allocate. Standard error has no buffer, and this exit runs no handlers.
#[cold]
fn on_full() {
    if EXITS_WHEN_FULL.load(Ordering::Relaxed) {
        let _ = io::stderr().write_all(OUT_OF_MEMORY.as_bytes());
        signal_hook::low_level::exit(2);
    }
}
