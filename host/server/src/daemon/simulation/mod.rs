//! The real daemon and its store, under random inputs and faults, with a checker after every step.
//!
//! An episode is 500 steps on a new state folder, and follows from its seed alone.
//! `SLOTWISE_EPISODES=FIRST..END` chooses the seeds.

/// Returns the message as an error unless the invariant holds.
macro_rules! hold {
    ($invariant:expr, $($broken:tt)*) => {
        match $invariant {
            true => {}
            false => return Err(format!($($broken)*)),
        }
    };
}

mod adopting;
mod checker;
mod clock;
mod hanging;
mod keeper;
mod menu;
mod progress;
mod rows;
mod snapshots;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use slotwise_core::{Event, FOREVER, Outage, Outcome, Window};

use crate::threads::lock;
use checker::Tally;
use world::World;

const STEPS: u32 = 500;

/// Runs `meddle` before each step, and says which invariant broke first.
fn episode(seed: u64, mut meddle: impl FnMut(&mut World) + Send) -> Result<Tally, String> {
    let mut play = move || {
        let mut world = World::new(seed);
        for step in 0..STEPS {
            meddle(&mut world);
            world.step().map_err(|broken| format!("step {step}: {broken}"))?;
        }
        world.settle().map_err(|broken| format!("while settling: {broken}"))
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(slotwise_sandbox::THREAD_STACK_BYTES);
        let thread = thread.spawn_scoped(scope, move || catch_unwind(AssertUnwindSafe(&mut play)));
        let played = thread.unwrap().join().unwrap().unwrap_or(Err("it panicked".into()));
        played.map_err(|broken| format!("seed {seed}, {broken}"))
    })
}

#[test]
fn no_invariant_breaks() {
    let seeds = std::env::var("SLOTWISE_EPISODES").unwrap_or("0..8".into());
    let (first, end) = seeds.split_once("..").expect("SLOTWISE_EPISODES is FIRST..END");
    let seeds = Mutex::new(first.parse().unwrap()..end.parse().unwrap());
    let (total, failures) = (Mutex::new(Tally::new()), Mutex::new(Vec::new()));
    let work = || {
        for seed in std::iter::from_fn(|| lock(&seeds).next()) {
            match episode(seed, |_| {}) {
                Ok(tally) => {
                    for (what, count) in tally {
                        *lock(&total).entry(what).or_default() += count;
                    }
                }
                Err(broken) => lock(&failures).push(broken),
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(work);
        }
    });
    let (total, failures) = (lock(&total), lock(&failures));
    println!("{total:#?}");
    assert!(failures.is_empty(), "{failures:#?}");
    for what in [
        "starts",
        "policy faults",
        "poison jobs found",
        "steps with changes unwritten",
        "restarts",
        "swaps",
        "updates",
    ] {
        assert!(total.contains_key(what), "there were no {what}");
    }
    for what in ["steps with a stuck keeper", "steps with starts taken back"] {
        assert!(total.contains_key(what), "there were no {what}");
    }
}

#[test]
fn a_seed_gives_the_same_episode_again() {
    assert_eq!(episode(100, |_| {}).unwrap(), episode(100, |_| {}).unwrap());
}

#[test]
fn the_checker_catches_a_store_that_drops_or_garbles_a_write() {
    let bugs = [
        ("BEFORE UPDATE ON jobs WHEN new.state = 'running'", "SELECT RAISE(IGNORE)", "disk"),
        (
            "AFTER INSERT ON jobs WHEN new.id = 9",
            "DELETE FROM jobs WHERE id = 9",
            "was acknowledged, but",
        ),
        (
            "AFTER UPDATE ON jobs WHEN new.exit_code = 3",
            "UPDATE jobs SET exit_code = 0 WHERE id = new.id",
            "exited with 3",
        ),
        ("BEFORE INSERT ON charges WHEN new.units > 1", "SELECT RAISE(IGNORE)", "is charged"),
    ];
    for (when, does, words) in bugs {
        let trigger = format!("CREATE TRIGGER IF NOT EXISTS bug {when} BEGIN {does}; END");
        let broken =
            episode(1, |world| world.database.execute_batch(&trigger).unwrap()).unwrap_err();
        assert!(broken.contains(words), "{broken}");
    }
}

#[test]
fn the_checker_catches_a_core_that_frees_units_too_soon() {
    let free_one = |world: &mut World| {
        let controller = &mut world.daemon.controller;
        let running = controller.state().booked().find(|job| job.state.name() == "running");
        if let Some(job) = running.map(|job| job.id) {
            controller.describe(Event::End(job, Outcome::Succeeded.into(), 0), 0).unwrap();
        }
    };
    let broken = episode(1, free_one).unwrap_err();
    assert!(broken.contains("still runs") || broken.contains("both hold"), "{broken}");
}

#[test]
fn the_checker_catches_a_change_that_is_not_stored() {
    let pause_unrecorded = |world: &mut World| {
        let pause = Event::PauseQueue("default".into(), "nobody knows why".into());
        world.daemon.controller.describe(pause, 0).unwrap();
    };
    let broken = episode(1, pause_unrecorded).unwrap_err();
    assert!(broken.contains("restored from the disk"), "{broken}");
}

#[test]
fn the_checker_catches_a_core_that_starts_nothing() {
    let outage_unknown_to_admins = |world: &mut World| {
        let units = world.daemon.controller.state().cluster().units().into();
        let outage = Outage { units, window: Window { start: -FOREVER, end: FOREVER } };
        world.daemon.controller.set_outages(vec![outage]).unwrap();
    };
    let broken = episode(1, outage_unknown_to_admins).unwrap_err();
    assert!(broken.contains("waits on an idle cluster"), "{broken}");
}
