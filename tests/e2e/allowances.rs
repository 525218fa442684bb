//! What one user may take of a shared daemon.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use nix::sys::signal::Signal;

use crate::access::{ADMIN, OWNER, STRANGER, command_as, open_house, run_as};
use crate::daemon::Daemon;
use crate::support::{Finished, eventually};

fn house_with(limits: &str) -> Option<Daemon> {
    let mut daemon = open_house()?;
    daemon.write("config.toml", format!("{limits}\n{}", daemon.read("config.toml")));
    daemon.start();
    Some(daemon)
}

/// Holds one connection from when this returns.
fn listener(daemon: &Daemon, uid: u32) -> Child {
    let mut child = command_as(daemon, uid, &["events"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut events = BufReader::new(child.stdout.as_mut().unwrap());
    std::thread::scope(|scope| {
        let first = scope.spawn(move || events.read_line(&mut String::new()).unwrap());
        eventually("it listens", || {
            daemon.submit(&["--hold"], &["true"]);
            first.is_finished()
        });
        assert!(first.join().unwrap() > 0, "it was turned away");
    });
    child
}

#[test]
fn a_user_with_too_many_connections_shuts_out_nobody_else() {
    let Some(daemon) = house_with("max_user_connections = 2") else { return };
    run_as(&daemon, ADMIN, &["jobs"]).exits(0);
    let listeners = [OWNER, OWNER, ADMIN, ADMIN].map(|uid| listener(&daemon, uid));
    run_as(&daemon, OWNER, &["jobs"])
        .complains(1, "at most 2 connections open (`max_user_connections`)");
    run_as(&daemon, STRANGER, &["jobs"]).exits(0);
    run_as(&daemon, ADMIN, &["jobs"]).exits(0);
    for mut listener in listeners {
        listener.kill().and_then(|()| listener.wait()).unwrap();
    }
    eventually("they have been closed", || run_as(&daemon, OWNER, &["jobs"]).code == Some(0));
}

#[test]
fn a_users_live_jobs_are_capped_through_retries_and_restarts() {
    let Some(mut daemon) = house_with("max_user_jobs = 10") else { return };
    let submit = |daemon: &Daemon, uid, array| {
        run_as(daemon, uid, &["submit", "--hold", "--array", array, "true"])
    };
    let limit = "at most 10 live jobs and tasks (`max_user_jobs`)";
    submit(&daemon, OWNER, "1-6").exits(0);
    submit(&daemon, OWNER, "1-5").complains(1, limit);
    submit(&daemon, STRANGER, "1-10").exits(0);
    submit(&daemon, ADMIN, "1-11").exits(0);
    run_as(&daemon, OWNER, &["cancel", "1"]).exits(0);
    submit(&daemon, OWNER, "1-5").exits(0);
    run_as(&daemon, OWNER, &["retry", "1"]).complains(1, limit);
    daemon.stop_with(Signal::SIGKILL);
    daemon.start();
    submit(&daemon, OWNER, "1-6").complains(1, "and you have 5");
    submit(&daemon, OWNER, "1-5").exits(0);
}

#[test]
fn a_retry_counts_the_dependents_that_it_brings_back() {
    let Some(daemon) = house_with("max_user_jobs = 10") else { return };
    let layers = r#"<layer name="first" type="Render"><cmd>true</cmd><range>1</range><chunk>1</chunk></layer>
        <layer name="second" type="Render"><cmd>true</cmd><range>1-6</range><chunk>1</chunk></layer>"#;
    let depend = r#"<depend type="LAYER_ON_LAYER"><depjob>shot</depjob><deplayer>second</deplayer>
        <onjob>shot</onjob><onlayer>first</onlayer></depend>"#;
    let spec = format!(
        r#"<spec><show>s</show><shot>s</shot><user>u</user><job name="shot"><layers>{layers}</layers></job><depends>{depend}</depends></spec>"#
    );
    daemon.write("shot.xml", spec);
    run_as(&daemon, OWNER, &["submit", daemon.path("shot.xml").to_str().unwrap()]).exits(0);
    daemon.ok(&["wait"]);
    run_as(&daemon, OWNER, &["submit", "--hold", "--array", "1-5", "true"]).exits(0);
    run_as(&daemon, OWNER, &["retry", "1.first.1"]).complains(1, "`max_user_jobs`");
    daemon.ok(&["cancel", "8"]);
    run_as(&daemon, OWNER, &["retry", "1.first.1"]).exits(0);
}

#[test]
fn what_tasks_share_counts_once_toward_a_users_bytes() {
    let Some(daemon) = house_with("max_user_bytes = '250 KiB'") else { return };
    let long = "x".repeat(100_000);
    let submit = |flags: &[&str], env: &str| -> Finished {
        let arguments = [&["submit", "--hold", "--array", "1-1000"], flags].concat();
        command_as(&daemon, OWNER, &arguments)
            .env_clear()
            .env("SLOTWISE_STATE", daemon.path("state"))
            .env("LONG", env)
            .output()
            .unwrap()
            .into()
    };
    submit(&["echo", &long], "").exits(0);
    submit(&["true"], &long).exits(0);
    let limit = "may take at most 250.0 KiB (`max_user_bytes`)";
    submit(&["echo", &long], "").complains(1, limit);
    submit(&["true"], &long).complains(1, limit);
    submit(&["--after", "1", "true"], "").complains(1, limit);
    run_as(&daemon, OWNER, &["cancel", "1"]).exits(0);
    submit(&["echo", &long], "").exits(0);
}
