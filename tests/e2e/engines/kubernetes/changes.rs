//! What changes under the pods that wait: volumes, taints, and the room that other pods take.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{create, end, node, placed, plain, pod, remove, says, serve, set_status, user_of};
use crate::engines::{engine_path, sh};
use crate::support::{column, eventually};

/// Nothing here removes the finalizers of a volume or a claim, so each test has names of its own.
fn volume(name: &str, host: &str) -> Value {
    let term = json!({"matchExpressions": [{"key": "host", "operator": "In", "values": [host]}]});
    let spec = json!({
        "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "local": {"path": "/data"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    });
    json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec})
}

fn claim(name: &str, mode: &str, class: &str) -> Value {
    let spec = json!({
        "accessModes": [mode], "storageClassName": class, "resources": {"requests": {"storage": "1Gi"}},
    });
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec})
}

/// Gives a claim the volume of the same name, as the controller for volumes would.
fn bind(claim: &str) {
    let annotations = json!({"pv.kubernetes.io/bind-completed": "yes"});
    let patch = json!({"metadata": {"annotations": annotations}, "spec": {"volumeName": claim}});
    sh(&format!("kubectl patch pvc {claim} -p '{patch}'"));
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_pod_goes_where_its_volume_is_once_its_claim_is_bound() {
    let daemon = serve(&["a", "b", "c"], "");
    let class = json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "late"},
        "provisioner": "none", "volumeBindingMode": "WaitForFirstConsumer",
    });
    create(&[
        class,
        volume("shared", "b"),
        volume("own", "c"),
        claim("shared", "ReadWriteOnce", ""),
        claim("own", "ReadWriteOncePod", ""),
        claim("late", "ReadWriteOnce", "late"),
    ]);
    bind("shared");
    create(&[user_of("p1", "shared"), user_of("p2", "own"), user_of("p3", "late")]);
    says("p2", "job 2 waits for the claim `own`, which is not bound to a volume");
    says("p3", "does not support WaitForFirstConsumer");
    placed("p1:b p2: p3:");
    bind("own");
    placed("p1:b p2:c p3:");

    create(&[user_of("p4", "own"), user_of("p5", "shared")]);
    says("p4", "is ReadWriteOncePod, and in use by another pod");
    placed("p1:b p2:c p3: p4: p5:b");
    end("p2", 0);
    placed("p1:b p2:c p3: p4:c p5:b");
    daemon.reaches("running succeeded waiting running running");
}

#[test]
#[ignore = "needs Kubernetes"]
fn resized_and_nominated_pods_keep_their_room() {
    let daemon = serve(&["a"], "");
    let foreign_is = |millicores: Value| {
        eventually(&format!("others hold {millicores}"), || {
            daemon.json(&["nodes"])[0]["foreign"]["millicore"] == millicores
        });
    };
    let in_force = |cpu: &str| {
        let asks = json!({"cpu": cpu});
        let its =
            json!({"name": "main", "allocatedResources": asks, "resources": {"requests": asks}});
        set_status("p1", json!({"phase": "Running", "containerStatuses": [its]}));
    };
    let resize = |cpu| {
        let container = json!({"name": "main", "resources": {"requests": {"cpu": cpu}}});
        let patch = json!({"spec": {"containers": [container]}});
        sh(&format!("kubectl patch pod p1 --subresource resize -p '{patch}'"));
    };
    create(&[plain("p1", "1")]);
    placed("p1:a");
    in_force("1");
    resize("3");
    foreign_is(json!(2000));
    in_force("3");
    resize("1");
    create(&[plain("p2", "2")]);
    says("p2", "waits for units");
    in_force("1");
    placed("p1:a p2:a");
    foreign_is(Value::Null);

    create(&[pod("theirs", "1", json!({}), json!({"schedulerName": "x"}))]);
    set_status("theirs", json!({"nominatedNodeName": "a"}));
    foreign_is(json!(1000));
    create(&[plain("p3", "1")]);
    says("p3", "job 3 ");
    placed("p1:a p2:a p3: theirs:");
    remove("theirs");
    placed("p1:a p2:a p3:a");
    daemon.reaches("running running running");
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_waiting_pod_keeps_its_job_while_taints_change() {
    let rule = "function policy.admit(job) job.walltime = 3600 end";
    std::fs::write(engine_path("rule.lua"), rule).unwrap();
    let mut daemon = serve(&["a"], &format!("policy.admit = {:?}", engine_path("rule.lua")));
    let tolerant = json!({"tolerations": [{"key": "gpu", "operator": "Exists"}]});
    create(&[plain("p1", "4"), pod("p2", "4", json!({}), tolerant), plain("p3", "4")]);
    daemon.reaches("running waiting waiting");
    let filter_has = |daemon: &crate::daemon::Daemon, words: &str| {
        eventually(words, || daemon.json(&["jobs"])[1]["request"].to_string().contains(words));
    };
    sh("kubectl taint node a gpu=one:NoSchedule");
    filter_has(&daemon, "gpu=one");
    daemon.stop_with(Signal::SIGKILL);
    sh("kubectl taint node a gpu=two:NoSchedule --overwrite");
    daemon.start();
    filter_has(&daemon, "gpu=two");

    let taint = json!({"key": "gpu", "value": "three", "effect": "NoSchedule"});
    create(&[node("b", json!({}), json!({"taints": [taint]}))]);
    placed("p1:a p2:b p3:");
    end("p1", 0);
    sh("kubectl taint node a gpu-");
    placed("p1:a p2:b p3:a");
    daemon.reaches("succeeded running running");
    assert_eq!(column(&daemon.json(&["jobs"]), "walltime"), "3600 3600");
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_gang_keeps_its_jobs_while_taints_change_and_stays_whole() {
    let daemon = serve(&["a", "b"], "");
    let member = |name| {
        let labels = json!({"slotwise/gang": "g", "slotwise/gang-size": "2"});
        pod(name, "4", labels, json!({"tolerations": [{"key": "gpu", "operator": "Exists"}]}))
    };
    create(&[plain("first", "4")]);
    placed("first:a");
    create(&[member("g1"), member("g2")]);
    says("g1", "holds 1 of 2 placeholders");
    sh("kubectl taint node a gpu=yes:NoSchedule; kubectl taint node b broken=yes:NoSchedule");
    says("g1", "holds 0 of 2 placeholders");
    remove("first");
    says("g1", "holds 1 of 2 placeholders");
    placed("g1: g2:");
    sh("kubectl taint node b broken-");
    daemon.reaches("cancelled succeeded succeeded running running");
}
