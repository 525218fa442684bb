//! Jobs, with Kubernetes' own controller for them.

use serde_json::{Value, json};

use super::{create, end, plain, serve};
use crate::daemon::Daemon;
use crate::engines::{engine, prints, sh};
use crate::support::eventually;

fn job(name: &str, cpu: &str, labels: Value, mut spec: Value) -> Value {
    spec["template"] = json!({"metadata": {"labels": labels}, "spec": plain(name, cpu)["spec"]});
    spec["template"]["spec"]["restartPolicy"] = "Never".into();
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec})
}

/// The id of a job in this state whose pod's name begins so, and that name.
#[track_caller]
fn find(daemon: &Daemon, prefix: &str, state: &str) -> (String, String) {
    let mut found = None;
    eventually(&format!("{prefix} is {state}"), || {
        let jobs = daemon.json(&["jobs", "--all"]);
        found = jobs.as_array().unwrap().iter().find_map(|job| {
            let name = job["name"].as_str().filter(|it| it.starts_with(prefix))?;
            (job["state"] == state).then(|| (job["id"].to_string(), name.to_owned()))
        });
        found.is_some()
    });
    found.unwrap()
}

fn cancel_running(daemon: &Daemon, prefix: &str) -> String {
    let (id, pod) = find(daemon, prefix, "running");
    prints(&format!("kubectl get pod {pod} -o jsonpath='{{.spec.nodeName}}'"), "a");
    daemon.ok(&["cancel", &id]);
    pod
}

/// As a kubelet does, once the pod is being deleted.
#[track_caller]
fn stop(pod: &str) {
    let line = format!("kubectl get pod {pod} -o jsonpath='{{.metadata.deletionTimestamp}}'");
    eventually(&format!("{pod} is being deleted"), || !sh(&line).is_empty());
    end(pod, 137);
}

/// A Job that has failed never creates another pod.
#[track_caller]
fn fails(job: &str, reason: &str) {
    let path = r#"{.status.conditions[?(@.type=="Failed")].reason}"#;
    prints(&format!("kubectl get job {job} -o jsonpath='{path}'"), reason);
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_walltime_or_cancel_fails_a_job_and_a_preemption_does_not() {
    engine("control_jobs");
    let daemon = serve(&["a"], "queues.idle.types.besteffort = ''");
    create(&[job("idle", "4", json!({"slotwise/queue": "idle"}), json!({}))]);
    let (_, idle) = find(&daemon, "idle", "running");
    prints(&format!("kubectl get pod {idle} -o jsonpath='{{.spec.nodeName}}'"), "a");
    create(&[job("long", "4", json!({}), json!({}))]);
    stop(&idle);
    find(&daemon, "long", "running");

    create(&[job("late", "4", json!({}), json!({}))]);
    daemon.ok(&["cancel", &find(&daemon, "late", "waiting").0]);
    fails("late", "DeadlineExceeded");
    create(&[job("short", "4", json!({"slotwise/walltime": "2s"}), json!({}))]);
    find(&daemon, "short", "waiting");
    stop(&cancel_running(&daemon, "long"));
    fails("long", "DeadlineExceeded");
    let (_, short) = find(&daemon, "short", "running");
    stop(&short);
    fails("short", "DeadlineExceeded");
    let why = sh("kubectl get job short -o jsonpath='{.metadata.annotations.slotwise/ended}'");
    assert_eq!(why, format!("the pod {short} has reached its walltime"));

    find(&daemon, "idle", "running");
    let states = daemon.states();
    let mut states = Vec::from_iter(states.split(' '));
    states.sort_unstable();
    assert_eq!(states, ["cancelled", "cancelled", "preempted", "running", "timed-out"]);
}

#[test]
#[ignore = "needs Kubernetes"]
fn where_indexes_fail_one_by_one_only_that_index_ends() {
    engine("control_jobs");
    let daemon = serve(&["a"], "");
    // By this rule an evicted pod is no failure, and is replaced whatever its count.
    let rule = json!({"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]});
    let spec = json!({
        "completionMode": "Indexed", "completions": 3, "parallelism": 3, "backoffLimitPerIndex": 5,
        "podFailurePolicy": {"rules": [rule]},
    });
    daemon.ok(&["drain", "--queue", "default"]);
    create(&[job("sweep", "1", json!({}), spec)]);
    daemon.ok(&["cancel", &find(&daemon, "sweep-0", "waiting").0]);
    daemon.ok(&["resume", "--queue", "default"]);
    stop(&cancel_running(&daemon, "sweep-1"));
    prints("kubectl get job sweep -o jsonpath='{.status.failedIndexes}'", "0,1");
    end(&find(&daemon, "sweep-2", "running").1, 0);
    fails("sweep", "FailedIndexes");
    find(&daemon, "sweep-2", "succeeded");
    assert_eq!(daemon.states().split(' ').count(), 3);
}
