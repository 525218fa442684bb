//! Seeing and clearing what plugins remember.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::daemon::{Daemon, TWO_CORES};
use crate::support::{column, rogue, settles};

/// The rogue counts the jobs that end in its note `seen`.
fn count_to(daemon: &Daemon, hex: &str) {
    daemon.ok(&["wait", &daemon.submit(&[], &["true"])]);
    let seen = || daemon.run(&["policy", "notes", "rogue", "seen"]).stdout;
    settles("the note", &format!("0x{hex}\n"), seen);
}

#[test]
fn notes_are_listed_and_stay_cleared() {
    let mut daemon = Daemon::with(&format!("policy.observe = {:?}\n{TWO_CORES}", rogue()));
    assert_eq!(daemon.ok(&["policy", "notes"]), "No plugin has notes.");
    count_to(&daemon, "01");
    count_to(&daemon, "02");
    assert_eq!(
        daemon.json(&["policy", "notes", "rogue"]),
        json!([{
            "plugin": "rogue", "notes": 1, "bytes": 69, "limit_bytes": 16 << 20,
            "entries": [{"key": "seen", "hex": "02", "text": "\u{2}"}],
        }])
    );
    daemon.run(&["policy", "notes", "rouge", "--clear"]).complains(1, "`rogue`");
    daemon.run(&["policy", "notes", "rogue", "other", "--clear"]).complains(1, "no note `other`");

    assert_eq!(daemon.ok(&["policy", "notes", "rogue", "--clear"]), "Cleared 1 note of rogue.");
    count_to(&daemon, "01");
    daemon.ok(&["policy", "notes", "rogue", "seen", "--clear"]);
    daemon.stop_with(Signal::SIGKILL);
    daemon.start();
    assert_eq!(daemon.json(&["policy", "notes"]), json!([]));
    let history = daemon.json(&["policy", "history"]);
    assert_eq!(column(&history, "trigger"), "start notes notes");
    assert_eq!(column(&history, "generation"), "1 1 1");
}
