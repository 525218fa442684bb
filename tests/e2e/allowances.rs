//! What one user may take of a shared daemon.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use crate::access::{ADMIN, OWNER, STRANGER, command_as, open_house, run_as};
use crate::daemon::Daemon;
use crate::support::eventually;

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
