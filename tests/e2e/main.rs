//! End to end, through the real binary and real components. One executable, so it links once.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod access;
mod api;
mod besteffort;
mod check;
mod compare;
mod daemon;
mod durability;
mod elastic;
mod engines;
mod faults;
mod flux;
mod fuzz;
mod gangs;
mod harness;
mod input;
mod jobs;
mod loading;
mod memory;
mod oarsub;
mod opencue;
mod plan;
mod preemption;
mod queues;
mod quotas;
mod released;
mod reservations;
mod run;
mod scaffold;
mod sharing;
mod simulate;
mod support;
mod swap;
mod tasks;
mod upkeep;
mod usage;
