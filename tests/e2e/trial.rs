//! What the trial of a swap calls, and what it holds against the swap.

use crate::daemon::{Daemon, TWO_CORES, UNTIL_GO, bundled};
use crate::support::{Finished, rogue};

/// A table that gives the hook to the rogue.
fn policy(hook: &str, settings: &str) -> String {
    format!("[policy]\n{hook} = {{ use = {:?}, {settings} }}\n", rogue())
}

fn reload(daemon: &Daemon, config: &str) -> Finished {
    daemon.replace("config.toml", config);
    daemon.run(&["policy", "reload"])
}

#[track_caller]
fn check_every_hook_is_tried(daemon: &Daemon, cluster: &str) {
    for (hook, misdeed) in [
        ("order", "nan"),
        ("place", "double-book"),
        ("select", "trap"),
        ("depend", "trap"),
        ("admit", "trap"),
        ("observe", "forget-itself"),
        ("preempt", "wrong-length"),
        ("defer", "wrong-length"),
        ("share", "grant-too-many"),
    ] {
        reload(daemon, &(policy(hook, &format!("misdeed = {misdeed:?}")) + cluster))
            .complains(1, &format!("the {hook} policy `rogue`"));
        // The rogue cannot share a cluster that is full.
        if hook != "share" {
            reload(daemon, &(policy(hook, "misdeed = ''") + cluster)).exits(0);
        }
    }
    // It gets as far as naming donors only if the made-up elastic job has room.
    reload(daemon, &(policy("share", "misdeed = 'unknown-job'") + cluster))
        .complains(1, &u64::MAX.to_string());
    daemon.write("share.wasm", bundled("weighted"));
    reload(daemon, &format!("policy.share = 'share.wasm'\n{cluster}")).exits(0);
}

#[test]
fn every_hook_is_tried_on_an_idle_cluster() {
    check_every_hook_is_tried(&Daemon::with(TWO_CORES), TWO_CORES);
}

#[test]
fn every_hook_is_tried_on_a_full_cluster_of_one_core() {
    let one_core = TWO_CORES.replace("core=2", "core=1");
    let daemon = Daemon::with(&one_core);
    daemon.submit(&[], &UNTIL_GO);
    daemon.reaches("running");
    check_every_hook_is_tried(&daemon, &one_core);
}

#[test]
fn a_policy_that_fails_only_on_the_live_jobs_is_refused() {
    let daemon = Daemon::with(TWO_CORES);
    daemon.submit(&["-t", "777"], &UNTIL_GO);
    daemon.reaches("running");
    reload(&daemon, &(policy("order", "misdeed = 'trap', trigger = 777") + TWO_CORES))
        .complains(1, "generation 1 stays in use: in a trial on a copy of the live state");
}

#[test]
fn an_unwell_policy_stands_in_the_way_of_no_edit_but_its_own() {
    let unwell = policy("place", "misdeed = 'trap'");
    let daemon = Daemon::with(&format!("{unwell}on_failure = 'pause'\n{TWO_CORES}"));
    let grown = TWO_CORES.replace("node=1", "node=2");
    let edit =
        |lines: &str| reload(&daemon, &format!("{unwell}on_failure = 'pause'\n{lines}\n{grown}"));
    for lines in ["", "order = 'sjf'", "[queues.new]", "[limits]\nlog = '32KiB'"] {
        edit(lines).exits(0);
    }
    assert_eq!(daemon.json(&["policy", "status"])["generation"], 5);
    // Only `place` leads to a call of `select`, so another stands in for it.
    edit(&format!("select = {{ use = {:?}, misdeed = 'nan' }}", rogue()))
        .complains(1, "the select policy `rogue`");
    reload(&daemon, &(policy("place", "misdeed = 'trap', tag = 1") + &grown))
        .complains(1, "the place policy `rogue`");
}

#[test]
fn a_limit_that_would_break_an_unchanged_policy_is_refused() {
    let talkative = policy("order", "tag = 1") + TWO_CORES;
    let daemon = Daemon::with(&talkative);
    reload(&daemon, &format!("{talkative}[limits]\nlog = '1B'")).complains(1, "(limits.log)");
}

#[test]
fn a_policy_is_tried_on_the_accounts_that_come_with_it() {
    let daemon = Daemon::with(TWO_CORES);
    let script = "function policy.order(jobs)
      assert(#cluster.accounts() == 1, 'it needs its account')
      return table.map(jobs, function() return 0 end)
    end";
    daemon.write("p.lua", script);
    let config = format!("policy.order = 'p.lua'\n{TWO_CORES}");
    reload(&daemon, &config).complains(1, "it needs its account");
    reload(&daemon, &format!("accounts.physics = {{}}\n{config}")).exits(0);
}
