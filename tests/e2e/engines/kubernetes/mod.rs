//! There is a real API server, but no kubelet: the tests say when a pod has ended.

mod changes;
mod jobs;
mod replicas;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{engine, engine_path, prints, sh};
use crate::daemon::Daemon;
use crate::support::{column, eventually};

fn node(name: &str, labels: Value, spec: Value) -> Value {
    let room = json!({"cpu": "4", "memory": "8Gi", "pods": "110"});
    json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "spec": spec,
        "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

fn container(name: &str, cpu: &str) -> Value {
    json!({"name": name, "image": "none", "resources": {"requests": {"cpu": cpu}}})
}

fn pod(name: &str, cpu: &str, labels: Value, more: Value) -> Value {
    let mut spec = json!({"schedulerName": "slotwise", "containers": [container("main", cpu)]});
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": labels}, "spec": spec})
}

fn plain(name: &str, cpu: &str) -> Value {
    pod(name, cpu, json!({}), json!({}))
}

fn create(items: &[Value]) {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
    std::fs::write(engine_path("list.json"), list.to_string()).unwrap();
    sh("kubectl create --validate=false -f list.json");
}

fn user_of(name: &str, claim: &str) -> Value {
    let volume = json!({"name": "v", "persistentVolumeClaim": {"claimName": claim}});
    pod(name, "1", json!({}), json!({"volumes": [volume]}))
}

/// Leaves a cluster of these nodes, with no pods and no leader.
fn reset(nodes: &[&str]) {
    sh("kubectl delete jobs,nodes,pdb --all --wait=false; kubectl delete leases --all -n slotwise");
    // A Job's pods stay until its controller lets go of them.
    let pods = "/api/v1/namespaces/default/pods?gracePeriodSeconds=0";
    prints(&format!("kubectl delete --raw '{pods}' >/dev/null; kubectl get pods -o name"), "");
    create(&Vec::from_iter(nodes.iter().map(|name| node(name, json!({"host": name}), json!({})))));
}

fn config(kubeconfig: &str, more: &str) -> String {
    format!("engine.use = 'kubernetes'\nengine.kubeconfig = {:?}\n{more}", engine_path(kubeconfig))
}

fn serve(nodes: &[&str], more: &str) -> Daemon {
    reset(nodes);
    let daemon = Daemon::with(&config("slotwise.conf", more));
    daemon.has_health(200);
    daemon
}

/// Each pod as `name:node`, with a `!` if it is being deleted.
#[track_caller]
fn placed(expected: &str) {
    let each =
        "{{.metadata.name}}:{{or .spec.nodeName \"\"}}{{if .metadata.deletionTimestamp}}!{{end}}";
    prints(
        &format!("kubectl get pods -o go-template='{{{{range .items}}}}{each} {{{{end}}}}'"),
        expected,
    );
}

#[track_caller]
fn says(pod: &str, words: &str) {
    let line = format!("kubectl get pod {pod} -o jsonpath='{{.status.conditions[0].message}}'");
    crate::support::settles(pod, words, || {
        Some(sh(&line)).filter(|it| !it.contains(words)).unwrap_or(words.into())
    });
}

fn end(pod: &str, code: i32) {
    let container = json!({"name": "main", "state": {"terminated": {"exitCode": code}}});
    let status = json!({"phase": if code == 0 { "Succeeded" } else { "Failed" }, "containerStatuses": [container]});
    set_status(pod, status);
}

fn set_status(pod: &str, status: Value) {
    sh(&format!(
        "kubectl patch pod {pod} --subresource status --type merge -p '{}'",
        json!({"status": status})
    ));
}

fn remove(pod: &str) {
    sh(&format!("kubectl delete pod {pod} --force --grace-period 0"));
}

#[test]
#[ignore = "needs Kubernetes"]
fn pods_go_where_the_policy_puts_them_and_wait_for_room() {
    let daemon = serve(&["a", "b"], "");
    create(&[plain("p1", "1"), plain("p2", "500m")]);
    placed("p1:a p2:a");
    daemon.reconfigure("policy.select = 'spread'\nshadow.order = 'sjf'");
    create(&[plain("p3", "1")]);
    placed("p1:a p2:a p3:b");

    let setup = json!({"initContainers": [container("setup", "3500m")]});
    create(&[pod("p4", "1", json!({}), setup)]);
    says("p4", "slotwise: job 4 waits for units");
    assert_eq!(daemon.explained("4", "planned")["adopted"], "default/p4");
    daemon.status_when("the shadow has compared", |status| status["shadow"]["same"] == 1);
    end("p3", 7);
    placed("p1:a p2:a p3:b p4:b");
    end("p1", 0);
    remove("p2");
    daemon.reaches("succeeded cancelled failed running");
    assert_eq!(daemon.json(&["explain", "3"])["exit_code"], 7);
    daemon.run(&["retry", "3"]).complains(1, "submit it there again");
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_busy_cluster_grows_past_a_billion_units_whatever_its_nodes_list() {
    let sized = |name, room: Value| {
        let mut node = node(name, json!({"host": name}), json!({}));
        node["status"]["capacity"] = room.clone();
        node["status"]["allocatable"] = room;
        node
    };
    let asking = |name, host, asked: Value| {
        let mut pod = pod(name, "0", json!({}), json!({"nodeSelector": {"host": host}}));
        pod["spec"]["containers"][0]["resources"] = json!({"requests": asked, "limits": asked});
        pod
    };
    let mut daemon = serve(&["c"], "");
    let room = json!({"memory": "900Ti", "ephemeral-storage": "1Gi", "pods": "9"});
    let small = json!({"memory": "1Mi", "ephemeral-storage": "100Mi"});
    create(&[sized("a", room), asking("p1", "a", small.clone()), asking("p2", "a", small)]);
    placed("p1:a p2:a");

    let mut room = json!({
        "memory": "900000002Mi", "hugepages-2Mi": "1Ti", "x.io/bytes": "16Gi", "pods": "9",
        "node": "1", "slot": "1", "pod": "1",
    });
    for number in 100..200 {
        room[format!("x.io/rare{number}")] = "1".into();
    }
    create(&[sized("b", room)]);
    daemon.status_when("it names what is left out", |it| {
        it["warnings"].to_string().contains("left out")
    });
    let half = json!({"memory": "450000001Mi", "hugepages-2Mi": "512Gi", "x.io/bytes": "8Gi"});
    create(&[asking("p3", "b", half.clone()), asking("p4", "b", half)]);
    placed("p1:a p2:a p3:b p4:b");
    create(&[asking("p5", "b", json!({"x.io/rare199": "1"}))]);
    placed("p1:a p2:a p3:b p4:b p5:b");

    daemon.stop_with(Signal::SIGKILL);
    daemon.start();
    create(&[asking("p6", "b", json!({"memory": "1Mi"}))]);
    says("p6", "waits for units");
    let nodes = daemon.json(&["nodes"]);
    assert_eq!(nodes[0]["used"], json!({"memory_mib": 2, "pod": 2, "storage_mib": 200}));
    assert_eq!(nodes[1]["used"]["memory_mib"], 900_000_002);
    assert_eq!(nodes[1]["used"]["x.io/bytes"], 16_u64 << 30);
}

#[test]
#[ignore = "needs Kubernetes"]
fn hard_constraints_are_kept_or_else_named() {
    let daemon = serve(&["b", "c"], "");
    let taint = json!({"key": "gpu", "value": "yes", "effect": "NoSchedule"});
    let avoids = json!({"requiredDuringSchedulingIgnoredDuringExecution": [
        {"labelSelector": {"matchLabels": {"app": "noisy"}}, "topologyKey": "host"},
    ]});
    create(&[
        node("a", json!({}), json!({"taints": [taint]})),
        node("a0", json!({}), json!({"unschedulable": true})),
        pod(
            "other",
            "3",
            json!({}),
            json!({"schedulerName": "x", "nodeName": "b", "affinity": {"podAntiAffinity": avoids}}),
        ),
    ]);
    eventually("the load shows", || daemon.json(&["nodes"])[2]["foreign"]["millicore"] == 3000);
    assert_eq!(column(&daemon.json(&["nodes"]), "state"), "idle down busy idle");
    let on_c = json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "host", "operator": "NotIn", "values": ["b"]}]}]});
    let required =
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": on_c}});
    create(&[
        pod("affine", "100m", json!({}), json!({"affinity": required})),
        plain("big", "2"),
        user_of("claim", "v"),
        pod("gated", "100m", json!({}), json!({"schedulingGates": [{"name": "g"}]})),
        pod("lost", "1", json!({"slotwise/queue": "nope"}), json!({})),
        pod("noisy", "100m", json!({"app": "noisy"}), json!({})),
        pod("picky", "1", json!({}), json!({"nodeSelector": {"host": "d"}})),
        pod("theirs", "1", json!({}), json!({"schedulerName": "x"})),
        pod(
            "tolerant",
            "4",
            json!({}),
            json!({"tolerations": [{"key": "gpu", "operator": "Exists"}]}),
        ),
    ]);
    says("claim", "waits for the claim `v`, which does not exist");
    says("lost", "there is no queue `nope`");
    says("picky", "could never run");
    placed("affine:c big:c claim: gated: lost: noisy:c other:b picky: theirs: tolerant:a");

    create(&[node("d", json!({"host": "d"}), json!({}))]);
    sh(
        r#"kubectl patch pod gated --type json -p '[{"op": "remove", "path": "/spec/schedulingGates"}]'"#,
    );
    placed("affine:c big:c claim: gated:b lost: noisy:c other:b picky:d theirs: tolerant:a");
    daemon.ok(&["nodes"]);
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_gang_is_bound_only_when_all_of_it_fits() {
    let daemon = serve(&["a", "b"], "");
    let member = |name, cpu| {
        pod(name, cpu, json!({"slotwise/gang": "g", "slotwise/gang-size": "3"}), json!({}))
    };
    create(&[plain("first", "3"), member("g1", "3"), member("g2", "3")]);
    says("g1", "which has 2 of 3 pods");
    create(&[member("g3", "1")]);
    says("g1", "holds 2 of 3 placeholders");
    placed("first:a g1: g2: g3:");
    remove("first");
    prints("kubectl get pods --field-selector spec.nodeName!= -o name | wc -l", "3");
    assert_eq!(column(&daemon.json(&["jobs"]), "state"), "running running running");
}

#[test]
#[ignore = "needs Kubernetes"]
fn preemption_walltimes_and_cancelling_go_through_eviction() {
    let daemon = serve(&["a"], "queues.idle.types.besteffort = ''");
    create(&[pod("idle", "4", json!({"slotwise/queue": "idle"}), json!({}))]);
    placed("idle:a");
    // With no controller to count its pods, a budget allows no eviction.
    sh("kubectl create pdb keep --selector slotwise/queue=idle --min-available 1");
    sh(
        r#"kubectl patch pod idle --subresource status --type merge -p '{"status": {"phase": "Running"}}'"#,
    );
    create(&[pod("urgent", "4", json!({"slotwise/walltime": "2s"}), json!({}))]);
    says("urgent", "waits for job 1 to be evicted");
    eventually("the budget has refused", || {
        daemon.read("daemon.log").contains("disruption budget")
    });
    sh("kubectl delete pdb keep");
    placed("idle:a! urgent:");
    remove("idle");
    placed("urgent:a!");
    create(&[plain("waiter", "4")]);
    daemon.reaches("preempted running waiting");
    daemon.ok(&["cancel", "3"]);
    placed("urgent:a!");
    remove("urgent");
    daemon.reaches("preempted timed-out cancelled");
}

#[test]
#[ignore = "needs Kubernetes"]
fn killing_either_side_loses_nothing_and_overfills_no_node() {
    let mut daemon = serve(&["a", "b", "c", "d"], "");
    let pods = |numbers: std::ops::Range<u32>| {
        Vec::from_iter(numbers.map(|it| plain(&format!("p{it}"), "100m")))
    };
    daemon.ok(&["drain", "--queue", "default"]);
    create(&pods(0..100));
    daemon.reaches(["waiting"; 100].join(" ").as_str());
    daemon.ok(&["resume", "--queue", "default"]);
    eventually("some are started", || daemon.states().contains("running"));
    daemon.stop_with(Signal::SIGKILL);
    create(&pods(100..170));
    daemon.start();
    eventually("the rest are adopted", || daemon.states().split(' ').count() == 170);
    engine("kill");
    daemon.has_health(503);
    engine("start");
    daemon.has_health(200);
    let by_node = "kubectl get pods -o jsonpath='{range .items[*]}x{.spec.nodeName}{\"\\n\"}{end}' | sort | uniq -c | xargs";
    prints(by_node, "10 x 40 xa 40 xb 40 xc 40 xd");
    let states = daemon.states();
    assert_eq!(["running", "waiting"].map(|state| states.matches(state).count()), [160, 10]);
    assert_eq!(states.split(' ').count(), 170);
}
