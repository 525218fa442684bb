//! OAR's quota file and its calendars, under every driver.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::daemon::{Daemon, TWO_CORES, UNTIL_GO};
use crate::support::{Finished, Folder, column, outline, scenarios_pass, workspace};

#[test]
fn each_rule_of_the_file_holds() {
    scenarios_pass("quotas");
}

fn plan_under(file: impl AsRef<[u8]>, zone: &str) -> Finished {
    let scenario = json!({
        "cluster": [{"shape": "core=2"}], "quota_file": "q.conf", "time_zone": zone,
        "jobs": [{"id": 1, "request": "core=2", "walltime": 10}],
    });
    Folder::new()
        .write("q.conf", file)
        .write("s.json", scenario.to_string())
        .run(&["plan", "s.json", "--json"])
}

#[test]
fn a_mistake_is_named_with_its_place_and_fix() {
    let week = |periods: &[&str]| {
        let entries: Value = periods.iter().map(|period| json!([period, "a", ""])).collect();
        json!({"periodical": entries, "a": {}})
    };
    let once = |dates: &[[&str; 2]]| {
        let entries: Value =
            dates.iter().map(|[from, until]| json!([from, until, "a", ""])).collect();
        json!({"oneshot": entries, "a": {}})
    };
    for (file, words) in [
        (week(&["* mon-sat * *"]), "q.conf: no period covers sun 00:00"),
        (week(&["* mon-sun * *", "08:00-09:00 tue * *"]), "entry 2: overlaps entry 1 at tue 08:00"),
        (week(&["default", "22:00-06:00 * * *"]), "a night needs two entries"),
        (week(&["default", "* mon 1 *"]), "the last two fields must be `*`"),
        (week(&["default", "* monday * *"]), "`monday` is not a day"),
        (week(&["default", "25:00-26:00 * * *"]), "is not HH:MM-HH:MM"),
        (week(&["default", "* * * *"]), "entry 1 is the default already"),
        (json!({"periodical": [["default", "nigth", ""]], "night": {}}), "did you mean `night`"),
        (once(&[["2027-02-02 0:00", "2027-02-01 0:00"]]), "does not end after it begins"),
        (once(&[["01/02/2027", "2027-02-01 0:00"]]), "`01/02/2027` is not a date"),
        (once(&[["2027-01-01", "2027-03-01"], ["2027-02-01", "2027-04-01"]]), "overlaps entry 1"),
        (json!({"quotas": {"*,*,/": [1, 1, 1]}}), "needs four fields"),
        (json!({"quotas": {"*,*,*,/": [1, 1]}}), "[units, jobs, unit-hours]"),
        (json!({"quotas": {"*,*,*,/": ["half", 1, 1]}}), "`half` is not a limit"),
        (json!({"quota": {}}), "has none of `quotas`"),
    ] {
        plan_under(file.to_string(), "UTC").complains(2, words);
    }
    plan_under("{}", "Europe/Pariss").complains(2, "did you mean \"Europe/Paris\"");
}

#[test]
fn a_file_reads_as_people_save_it_and_the_last_of_two_rules_counts() {
    let file = "\u{feff}{\"quotas\":\t{\r\n\"*,*,*,/\": [9, -1, -1],\r\n\"*, *, *, /\": 1}}\r\n";
    assert_eq!(outline(&plan_under(file, "utc").exits(0).json()), "1 quota");
}

#[test]
fn what_limits_nothing_by_accident_is_a_warning() {
    for (file, words) in [
        (json!({"quotas": {"*,p,*,ann": 1, "*,*,*,/": 2}}), "add a quota *,p,*,/"),
        (json!({"quotas": {"*,*,deploy,*": 1}}), "add it to `job_types`"),
        (json!({"quotas": {"*,*,/,*": 1}}), "a type cannot be `/`"),
        (json!({"periodical": [["* * * *", "a"]], "a": {}, "b": {}}), "`b` is never in force"),
    ] {
        plan_under(file.to_string(), "UTC").complains(0, words);
    }
    assert_eq!(plan_under(r#"{"quotas": {"*,*,*,/": 2}}"#, "UTC").exits(0).stderr, "");
}

#[test]
fn the_daemon_follows_its_quota_file_and_keeps_the_last_good_one() {
    let mut daemon = Daemon::stopped(&format!("quota_file = \"q.json\"\n{TWO_CORES}"));
    daemon.write("q.json", r#"{"quotas": {"*,*,*,/": [-1, 1, -1]}}"#);
    daemon.start();
    daemon.submit(&["--array=1-2"], &UNTIL_GO);
    daemon.reaches("running waiting");
    let explanation = daemon.explained("2", "quota");
    assert_eq!(explanation["reason"], "waits for room under max_jobs = 1 of the quota *,*,*,/");
    assert!(daemon.ok(&["jobs"]).contains("max_jobs = 1"));

    daemon.replace("q.json", "{");
    daemon
        .status_when("it is refused", |status| status["last_error"].to_string().contains("q.json"));
    daemon.stop_with(Signal::SIGKILL);
    daemon.start();
    daemon.explained("2", "quota");
    daemon.write("now.json", daemon.ok(&["capture"]));
    let planned = &daemon.json(&["plan", "now.json"])["placements"][0];
    assert_eq!(planned["start"], explanation["predicted_start"]);

    daemon.replace("q.json", r#"{"quotas": {"*,p,*,ann": 1, "*,*,*,/": 2}}"#);
    daemon.reaches("running running");
    assert!(daemon.ok(&["policy", "status"]).contains("add a quota *,p,*,/"));
    assert!(daemon.ok(&["policy", "history"]).contains("quotas"));
}

#[test]
fn all_follows_the_drains_of_a_daemon_and_listed_rules_hold_too() {
    let daemon = Daemon::with(
        r#"cluster = [{ shape = "node=4/core=1" }]
        quotas = [{ project = "none", max_jobs = 0 }]
        quota_file.quotas."*,*,*,*" = ["ALL/2", -1, -1]"#,
    );
    daemon.ok(&["drain", "node3"]);
    daemon.submit(&["-l", "core=2"], &["true"]);
    daemon.try_submit(&["--project=none"], &["true"]).complains(1, "max_jobs = 0");
    daemon.explained("1", "quota");
    daemon.ok(&["resume", "node3"]);
    daemon.reaches("succeeded");
}

#[test]
fn the_daemon_limits_one_level_and_names_it() {
    let config = |rules: &str| {
        format!("cluster = [{{ shape = 'node=1/(core=8 + licence=4)' }}]\nquotas = [{rules}]")
    };
    let daemon = Daemon::with(&config("{ user = '/', max.licence = 2 }"));
    daemon.submit(&["-l", "core=1+licence=1", "--array=1-3"], &UNTIL_GO);
    daemon.submit(&["-l", "core=4"], &UNTIL_GO);
    daemon.reaches("running running waiting running");
    let limit = "max.licence = 2 of the quota *,*,*,/";
    assert_eq!(daemon.explained("3", "quota")["reason"], format!("waits for room under {limit}"));
    daemon.try_submit(&["-l", "licence=3"], &["true"]).complains(1, &format!("exceeds {limit}"));
    let gang = ["--gang", "3:licence=1", "--gang-hard"];
    daemon.try_submit(&gang, &["true"]).complains(1, &format!("exceeds {limit}"));

    let misspelt = config("{ user = '/', max.licenses = 3 }");
    daemon.write("j.toml", format!("{misspelt}\njobs = [{{ command = 'true' }}]"));
    daemon.write("s.toml", &misspelt).write("bad.toml", &misspelt);
    for command in [&["run", "j.toml"][..], &["plan", "s.toml"], &["config", "check", "bad.toml"]] {
        daemon.run(command).complains(2, "has no units of `licenses`; use core, licence");
    }
    daemon.write("s.toml", config("{ user = '/', max.licence = 2 }, { user = '/', max_jobs = 9 }"));
    daemon.run(&["plan", "s.toml"]).complains(0, "only the last quota *,*,*,/ counts");
}

/// A table for `quota_file` under which nothing runs for the next three seconds.
fn closed_for_a_moment() -> String {
    let until = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(3);
    let dates = until.strftime(r#""2020-01-01 00:00", "%F %T""#);
    let file = format!(r#"{{ oneshot = [[{dates}, "closed", ""]], closed."*,*,*,*" = 0 }}"#);
    format!("time_zone = \"UTC\"\nquota_file = {file}\n")
}

#[test]
fn the_daemon_starts_a_job_when_its_period_comes() {
    let daemon = Daemon::with(&(closed_for_a_moment() + TWO_CORES));
    daemon.submit(&[], &["true"]);
    daemon.reaches("succeeded");
}

#[test]
fn run_waits_for_a_period_and_refuses_what_no_period_allows() {
    let run = |user: &str| {
        let jobs = format!(
            "quotas = [{{ user = 'bob', max_jobs = 0 }}]\njobs = [{{ command = 'true', user = '{user}' }}]"
        );
        Folder::new()
            .write("j.toml", closed_for_a_moment() + &jobs)
            .run(&["run", "j.toml", "--json"])
    };
    assert_eq!(column(&run("alice").exits(0).json()["jobs"], "state"), "succeeded");
    run("bob").complains(2, "alone exceeds max_jobs = 0");
}

#[test]
fn a_replay_lays_the_calendar_over_the_dates_of_its_log() {
    let row = |id, width| format!("{id} 0 0 60 {width} -1 -1 {width} 60 -1 1 1 1 1 1 1 -1 -1\n");
    // The log begins on a Monday, at 17:00 in Paris.
    let log = format!("; MaxProcs: 16\n; UnixStartTime: 1803916800\n{}{}", row(1, 8), row(2, 9));
    let file = workspace("tests/scenarios/quotas/calendar.json");
    let flags =
        ["simulate", "log.swf", "--json", "--time-zone=Europe/Paris", "--quota-file", &file];
    let figures = Folder::new().write("log.swf", log).run(&flags).exits(0).json();
    assert_eq!(figures["total_wait"], 3600);
    assert_eq!(figures["skipped_because"]["the job alone exceeds its quota"]["rows"], 1);
}
