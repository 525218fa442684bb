//! Several daemons for one scheduler's name, and one that has no right to elect a leader.

use nix::sys::signal::{Signal, kill};
use serde_json::json;

use super::{config, create, placed, plain, pod, remove, reset, says, user_of};
use crate::daemon::Daemon;
use crate::engines::{prints, sh};
use crate::support::{column, eventually, settles};

fn replica(more: &str) -> Daemon {
    let lease = "engine.lease_namespace = 'slotwise'\nengine.lease_duration = '10s'";
    Daemon::with(&config("slotwise.conf", &format!("{lease}\n{more}")))
}

#[track_caller]
fn stands_by(daemon: &Daemon) {
    daemon.status_when("it stands by", |status| status["troubles"]["standby"].is_string());
    daemon.has_health(503);
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_standby_takes_over_the_pods_that_run_and_gives_them_back() {
    reset(&["a"]);
    let first = replica("");
    first.has_health(200);
    let mut second = replica("");
    stands_by(&second);
    create(&[plain("p1", "3"), plain("p2", "3")]);
    placed("p1:a p2:");
    assert_eq!(second.states(), "");
    second.run(&["cancel", "--queue", "default"]).complains(1, "this replica stands by");

    kill(first.pid(), Signal::SIGSTOP).unwrap();
    second.reaches("waiting running");
    assert_eq!(column(&second.json(&["jobs"]), "name"), "p2 p1");
    assert_eq!(second.json(&["jobs"])[1]["walltime"], 365 * 86_400);
    kill(first.pid(), Signal::SIGCONT).unwrap();
    stands_by(&first);
    second.ok(&["cancel", "2"]);
    placed("p1:a! p2:");
    remove("p1");
    placed("p2:a");

    second.stop_with(Signal::SIGTERM);
    first.reaches("lost running");
    create(&[pod("p3", "1", json!({"slotwise/walltime": "1s"}), json!({}))]);
    placed("p2:a p3:a!");
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_leader_that_freezes_amid_its_bindings_overfills_no_node() {
    reset(&["a", "b", "c"]);
    let first = replica("");
    first.has_health(200);
    let second = replica("policy.select = 'spread'");
    stands_by(&second);
    first.ok(&["drain", "--queue", "default"]);
    create(&Vec::from_iter((0..130).map(|it| plain(&format!("p{it}"), "100m"))));
    first.reaches(&["waiting"; 130].join(" "));
    first.ok(&["resume", "--queue", "default"]);
    eventually("some are started", || first.states().contains("running"));
    kill(first.pid(), Signal::SIGSTOP).unwrap();

    let by_node = "kubectl get pods -o jsonpath='{range .items[*]}x{.spec.nodeName}{\"\\n\"}{end}' | sort | uniq -c | xargs";
    settles("the second's jobs", "[120, 10]", || {
        let states = second.states();
        format!("{:?}", ["running", "waiting"].map(|state| states.matches(state).count()))
    });
    kill(first.pid(), Signal::SIGCONT).unwrap();
    stands_by(&first);
    prints(by_node, "10 x 40 xa 40 xb 40 xc");
}

#[test]
#[ignore = "needs Kubernetes"]
fn with_the_rights_of_release_1_0_it_schedules_and_says_what_it_lacks() {
    reset(&["a"]);
    let rule = |resources: &[&str], verbs: &[&str]| json!({"apiGroups": [""], "resources": resources, "verbs": verbs});
    let rules = [
        rule(&["nodes", "pods"], &["list", "watch"]),
        rule(&["pods/binding", "pods/eviction"], &["create"]),
        rule(&["pods/status"], &["patch"]),
    ];
    create(&[json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole",
        "metadata": {"name": "old"}, "rules": rules,
    })]);
    sh(r#"kubectl create serviceaccount old
        kubectl create clusterrolebinding old --clusterrole old --serviceaccount default:old
        sed "s/token: [^}]*/token: $(kubectl create token old)/" slotwise.conf >old.conf"#);
    let strict = Daemon::with(&config("old.conf", "engine.lease_namespace = 'slotwise'"));
    strict.status_when("it needs the Lease", |status| {
        status["troubles"]["engine"].to_string().contains("the Lease slotwise/slotwise")
    });
    drop(strict);

    let daemon = Daemon::with(&config("old.conf", ""));
    create(&[plain("p1", "1"), user_of("p2", "none")]);
    says("p2", "slotwise has no right to read");
    placed("p1:a p2:");
    daemon.has_health(200);
    let lacks = daemon.json(&["policy", "status"])["troubles"]["rights"].to_string();
    for words in ["read claims and volumes", "hold its Lease", "rbac.yaml"] {
        assert!(lacks.contains(words), "{lacks}");
    }

    sh("kubectl create clusterrolebinding new --clusterrole slotwise --serviceaccount default:old
        kubectl create rolebinding new -n slotwise --role slotwise --serviceaccount default:old");
    says("p2", "which does not exist");
    daemon.status_when("it lacks nothing", |status| status["troubles"] == json!({}));
    daemon.reaches("running waiting");
}
