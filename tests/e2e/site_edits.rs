//! Trying, listing and rolling back the edits of what policies read: time zone, accounts and weights.

use serde_json::{Value, json};

use crate::daemon::{Daemon, TWO_CORES};
use crate::support::{Folder, eventually, list};

/// Holds every job, with a reason that says what the site is like. That also decides until when.
const SCRIPT: &str = r#"function policy.defer(jobs)
  local hours = cluster.utc_offset(0) // 3600 + 100 * #cluster.accounts()
  return table.map(jobs, function(job)
    return { not_before = { until_time = job.submitted + (24 + hours) * 3600, reason = "by " .. hours } }
  end)
end"#;
const ACCOUNTS: &str = "accounts.physics = {}";

fn config(keys: &str) -> String {
    format!("{keys}\npolicy.defer = 'p.lua'\n{TWO_CORES}")
}

fn daemon() -> (Daemon, String) {
    let mut daemon = Daemon::stopped(&config("time_zone = 'UTC'"));
    daemon.write("p.lua", SCRIPT);
    daemon.start();
    let job = daemon.submit(&[], &["true"]);
    (daemon, job)
}

fn last_changes(daemon: &Daemon) -> Value {
    list(&daemon.json(&["policy", "history"])).last().unwrap()["changes"].clone()
}

#[test]
fn a_try_has_the_time_zone_accounts_and_quotas_of_its_configuration() {
    let (daemon, _) = daemon();
    let tried = |keys: &str| {
        daemon.write("next.toml", config(keys));
        daemon.json(&["policy", "try", "--config=next.toml"])
    };
    assert_eq!(tried("time_zone = 'UTC'")["same"], 1);
    assert_eq!(tried("time_zone = 'Asia/Tokyo'")["mean_shift"], 9.0 * 3600.0);
    assert_eq!(tried(&format!("time_zone = 'UTC'\n{ACCOUNTS}"))["mean_shift"], 100.0 * 3600.0);
    assert_eq!(tried("quotas = [{ max.core = 0 }]")["no_longer_planned"], 1);
    assert!(tried("guard = 60")["warnings"][0].as_str().unwrap().contains("`guard` is not tried"));
    assert_eq!(daemon.json(&["policy", "status"])["generation"], 1);
}

#[test]
fn a_rollback_brings_back_the_time_zone_and_the_weights_and_says_what_it_keeps() {
    let (daemon, job) = daemon();
    let is_held = |by: &str| {
        eventually("the policy sees the site", || {
            daemon.explained(&job, "deferred")["reason"]
                .as_str()
                .unwrap()
                .contains(&format!("by {by}"))
        });
    };
    let keys = format!("time_zone = 'Asia/Tokyo'\naccounting.weights.core = 2\n{ACCOUNTS}");
    daemon.replace("config.toml", config(&keys));
    daemon.status_when("it is swapped in", |status| status["generation"] == 2);
    let changes = last_changes(&daemon);
    assert_eq!(changes[0], "accounting.weights.core unset -> 2.0");
    assert!(changes[1].as_str().unwrap().starts_with("accounts."), "{changes}");
    assert_eq!(list(&changes).last().unwrap(), r#"time_zone "UTC" -> "Asia/Tokyo""#);
    is_held("109");

    let said = daemon.ok(&["policy", "rollback"]);
    assert!(said.contains("a rollback does not undo the edit of accounts"), "{said}");
    assert_eq!(
        last_changes(&daemon),
        json!([
            "back to generation 1",
            "accounting.weights.core 2.0 -> unset",
            r#"time_zone "Asia/Tokyo" -> "UTC""#,
            "not rolled back: accounts"
        ])
    );
    is_held("100");
}

#[test]
fn the_fix_for_a_time_zone_is_never_one_with_other_hours() {
    let general = "in the form \"Europe/Paris\"\n";
    for (name, fix) in [
        ("+01:00", "\"Etc/GMT-1\" for that offset"),
        ("UTC+1", "\"Etc/GMT-1\" for that offset"),
        ("GMT-0800", "\"Etc/GMT+8\" for that offset"),
        ("+10", "\"Etc/GMT-10\" for that offset"),
        ("+05:30", general),
        ("PST", general),
        ("Asia/Tokio", "did you mean \"Asia/Tokyo\"?"),
        ("Berlin", "did you mean \"Europe/Berlin\"?"),
    ] {
        let scenario = format!("time_zone = '{name}'\n{TWO_CORES}");
        Folder::new().write("s.toml", scenario).run(&["plan", "s.toml"]).complains(2, fix);
    }
}
