//! Cancelling, holding and releasing by filters and ranges.

use crate::access::{ADMIN, OWNER, STRANGER, open_house, run_as};
use crate::daemon::{Daemon, TWO_CORES, UNTIL_GO};
use crate::support::column;

fn live(daemon: &Daemon) -> String {
    column(&daemon.json(&["jobs"]), "id")
}

#[test]
fn filters_combine_and_say_how_many_they_took() {
    let daemon = Daemon::with(&format!("queues.long = {{}}\n{TWO_CORES}"));
    daemon.submit(&["--name=a", "-l", "core=2"], &UNTIL_GO);
    daemon.reaches("running");
    for flags in [&["--name=a"][..], &["--name=a", "-q", "long"], &["--name=ab"], &[]] {
        daemon.submit(flags, &["true"]);
    }
    assert_eq!(daemon.ok(&["hold", "--name=a"]), "held 2 jobs");
    assert_eq!(daemon.ok(&["release", "-q", "long"]), "released 1 job");
    assert_eq!(daemon.ok(&["cancel", "--name=a", "--only=waiting"]), "cancelled 1 job");
    assert_eq!(daemon.states(), "running held cancelled waiting waiting");
    for (flags, code, words) in [
        (&["--name=b"][..], 1, "no job matches"),
        (&["--name="], 2, "the name is empty"),
        (&["--only=failed"], 2, "waiting, held, reserved, running"),
        (&["--state", "waiting"], 2, "write --only waiting"),
        (&["5-2"], 2, "the lower id first"),
        (&["1-5", "99"], 1, "no job 99"),
        (&[], 2, "say which jobs"),
    ] {
        daemon.run(&[&["cancel"], flags].concat()).complains(code, words);
    }
    assert_eq!(daemon.http("POST /v1/selection/cancel", "{}").0, 400);
    assert_eq!(daemon.http("POST /v1/selection/retry", r#"{"name": "a"}"#).0, 400);
    assert_eq!(live(&daemon), "1 2 4 5");
    assert_eq!(daemon.ok(&["cancel", "1-99"]), "cancelled 4 jobs");
    daemon.reaches("cancelled cancelled cancelled cancelled cancelled");
}

#[test]
fn a_job_with_no_name_goes_by_its_command() {
    let daemon = Daemon::with(TWO_CORES);
    daemon.submit(&["--hold"], &["true"]);
    daemon.submit(&["--hold"], &["true", "too"]);
    daemon.submit(&["--hold", "--name=other"], &["true"]);
    assert_eq!(daemon.ok(&["cancel", "--name=true"]), "cancelled 1 job");
    assert_eq!(live(&daemon), "2 3");
    assert_eq!(daemon.ok(&["cancel", "--name=true too"]), "cancelled 1 job");
    assert_eq!(live(&daemon), "3");
}

#[test]
fn a_range_is_of_ids_or_of_the_numbers_of_tasks() {
    let daemon = Daemon::with(TWO_CORES);
    daemon.submit(&["--hold", "--array=10-60:10"], &["true"]);
    daemon.submit(&["--hold"], &["true"]);
    daemon.submit(&["--hold", "--array=1-3"], &["true"]);
    daemon.run(&["cancel", "1.1-9"]).complains(1, "no task has a number from 1 to 9");
    assert_eq!(daemon.ok(&["cancel", "1.15-40", "1.60"]), "cancelled 4 jobs");
    assert_eq!(live(&daemon), "1 5 7 8 9 10");
    assert_eq!(daemon.ok(&["cancel", "6-8"]), "cancelled 4 jobs");
    assert_eq!(live(&daemon), "1 5");
}

#[test]
fn a_gang_goes_with_the_tasks_that_joined_it() {
    let daemon = Daemon::with(TWO_CORES);
    daemon.submit(&["--name=g", "--gang=2", "--tasks-follow"], &[]);
    daemon.submit(&["--join=1", "--hold"], &["true"]);
    daemon.ok(&["cancel", "--name=g"]);
    daemon.reaches("cancelled cancelled cancelled");
}

#[test]
fn a_filter_takes_only_your_own_jobs_unless_an_admin_says_whose() {
    let Some(mut daemon) = open_house() else { return };
    daemon.start();
    for uid in [OWNER, STRANGER, ADMIN, OWNER, STRANGER] {
        run_as(&daemon, uid, &["submit", "--hold", "--name=x", "true"]).exits(0);
    }
    let owner = OWNER.to_string();
    run_as(&daemon, STRANGER, &["cancel", "--user", &owner]).complains(1, "only an admin");
    run_as(&daemon, STRANGER, &["cancel", "--all-users"]).complains(1, "only an admin");
    run_as(&daemon, STRANGER, &["cancel", "1", "--name=x"]).complains(1, "another user");
    assert_eq!(run_as(&daemon, STRANGER, &["cancel", "1-4"]).exits(0).stderr, "");
    assert_eq!(live(&daemon), "1 3 4 5");
    run_as(&daemon, ADMIN, &["cancel", "--name=x"])
        .complains(0, "leaves out 3 jobs of other users");
    assert_eq!(live(&daemon), "1 4 5");
    run_as(&daemon, ADMIN, &["cancel", "--user", &owner, "2-5"]).exits(0);
    assert_eq!(live(&daemon), "1 5");
    run_as(&daemon, ADMIN, &["cancel", "--all-users", "--only=held"]).exits(0);
    assert_eq!(live(&daemon), "");
}
