//! Adopting jobs from an engine, which the episodes leave out: owners' groups, and what the engine is told.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use slotwise_controller::Owner;
use slotwise_core::{Cycle, JobId, Reason, Unplanned};
use slotwise_engines::external::{EngineCommand, ExternalJob, Part};
use slotwise_engines::local::Hardware;
use tempfile::TempDir;

use super::clock::{BEGINNING, VirtualClock};
use super::menu::SETUPS;
use crate::daemon::backlog::Errand;
use crate::daemon::{Daemon, adoption};
use crate::folder::StateFolder;
use crate::forecast::{Forecast, Mention};
use crate::groups::Groups;
use crate::message::Message;
use crate::shared::Shared;
use crate::store::Store;

type Directory = fn(Owner) -> io::Result<Vec<String>>;

const DOWN: Directory = |_| Err(io::Error::other("the directory is down"));

/// With the rogue for this hook, if one is named.
fn start(hook: &str, directory: Directory) -> (Daemon, Receiver<Message>, TempDir) {
    let scratch = tempfile::tempdir().unwrap();
    let active = SETUPS.iter().find(|setup| setup.hook == hook).unwrap().active.clone();
    let (folder, policies) = (StateFolder::at(scratch.path()).unwrap(), active.shadow_instances());
    let store = Store::open(&folder.database(), BEGINNING).unwrap();
    let (hardware, clock) = (Hardware::detect().unwrap(), Box::new(VirtualClock::default()));
    let (mut shared, inboxes) = Shared::new(folder, hardware, active, clock);
    Arc::get_mut(&mut shared).unwrap().groups = Groups::new(directory);
    let daemon = Daemon::restore(shared, store, policies.unwrap()).unwrap();
    daemon.captures.disable();
    (daemon, inboxes.daemon, scratch)
}

fn external_job() -> Arc<ExternalJob> {
    Arc::new(ExternalJob {
        key: "7@1".into(),
        name: "job".into(),
        owner: Owner { uid: 7, gid: 7 },
        user: "ada".into(),
        project: String::new(),
        queue: "default".into(),
        priority: 0,
        labels: Default::default(),
        types: Default::default(),
        submitted: BEGINNING,
        request: "core=1".into(),
        walltime: 60,
        or: Vec::new(),
        part: Part::Alone,
    })
}

fn explanations(commands: Vec<EngineCommand>) -> Vec<String> {
    let words = |command| match command {
        EngineCommand::Explain(key, words) => Some(format!("{key}: {words}")),
        _ => None,
    };
    commands.into_iter().filter_map(words).collect()
}

#[test]
fn a_job_gets_to_admit_only_with_its_owners_groups() {
    let elsewhere: Directory = |_| {
        assert_eq!(std::thread::current().name(), Some("groups"));
        Ok(vec!["staff".into()])
    };
    for (directory, is_asked) in [(elsewhere, true), (DOWN, false)] {
        let (mut daemon, messages, _scratch) = start("admit", directory);
        // The rogue traps whenever it is asked.
        let was_asked = |daemon: &Daemon| daemon.shared.status().last_fault.is_some();
        daemon.review_external_jobs(&[external_job()]);
        assert!(!was_asked(&daemon));
        let looked_up = messages.iter().find(|it| matches!(it, Message::LookedUp(_)));
        assert!(daemon.turn(looked_up).is_continue());
        assert_eq!((was_asked(&daemon), daemon.last_id), (is_asked, 0));
        assert!(!daemon.adoptions.is_new("7@1"));
        daemon.adoptions.reconsider();
        assert!(daemon.adoptions.is_new("7@1"));
    }
}

#[test]
fn the_engine_is_told_that_groups_cannot_be_read() {
    let (mut daemon, _, _scratch) = start("admit", DOWN);
    let intake = adoption::intake(&daemon.store, &external_job(), BEGINNING).unwrap().unwrap();
    let reply = daemon.adoptions.await_admission(&external_job());
    daemon.admissions.push(Errand::submit(Box::new(intake), reply));
    daemon.work_on(|daemon| &mut daemon.admissions);
    assert_eq!(
        explanations(daemon.adoptions.take_refusals()),
        [
            "7@1: the admit policy needs the groups of uid 7, which cannot be read: the directory is down"
        ]
    );
}

#[test]
fn without_admit_no_groups_are_looked_up() {
    let (mut daemon, _, _scratch) = start("", |_| panic!("nothing reads the groups"));
    daemon.review_external_jobs(&[external_job()]);
    assert_eq!(daemon.last_id, 1);
}

#[test]
fn the_engine_is_not_told_the_words_of_a_defer_policy() {
    let (mut daemon, _, _scratch) = start("", DOWN);
    daemon.review_external_jobs(&[external_job()]);
    let reason = Reason::DeferredBy { policy: "file".into(), until: None, why: "/secret".into() };
    let mut cycle = Cycle::default();
    cycle.unplanned.push(Unplanned { job: JobId(1), reason });
    let mentions = [(JobId(1), Mention { unplanned: Some(0), ..Mention::default() })].into();
    let forecast = Forecast { cycle, mentions, ..Forecast::default() };
    assert_eq!(
        explanations(daemon.adoptions.explanations(daemon.controller.state(), &forecast)),
        ["7@1: job 1 is deferred by `file`"]
    );
}
