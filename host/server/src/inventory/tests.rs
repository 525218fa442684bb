use serde_json::json;
use slotwise_core::{NodeId, STORAGE_MIB};
use slotwise_engines::external::Load;

use super::*;

fn report(name: &str, amounts: &[(&str, u64)]) -> NodeReport {
    let amounts = amounts.iter().map(|&(level, amount)| (level.into(), amount)).collect();
    let node = Node { name: name.into(), amounts, properties: Default::default() };
    NodeReport { node: Arc::new(node), down: None, loads: Vec::new() }
}

fn reports(nodes: &[(&str, u64)]) -> Vec<NodeReport> {
    nodes.iter().map(|&(name, cores)| report(name, &[("core", cores)])).collect()
}

fn follow(inventory: &Inventory, reports: &[NodeReport], booked: Span) -> Inventory {
    let next = inventory.following(reports, &booked.into(), BTreeSet::new);
    let next = next.unwrap_or_else(|| inventory.clone());
    assert_eq!(next.following(reports, &booked.into(), BTreeSet::new), None);
    serde_json::from_value(json!(next)).unwrap()
}

fn idle(reports: &[NodeReport]) -> Inventory {
    follow(&Inventory::default(), reports, Span::new(0, 0))
}

fn build(inventory: &Inventory) -> Cluster {
    slotwise_formats::cluster::build(&inventory.groups()).unwrap()
}

#[test]
fn booked_units_keep_their_node_whatever_comes_and_goes() {
    let first = idle(&reports(&[("a", 4), ("b", 4), ("c", 4)]));
    let follow = |nodes: &[(&str, u64)], booked: Span| {
        let Inventory(places) = follow(&first, &reports(nodes), booked);
        let name = |it: &Place| format!("{}{}", it.node.name, it.node.amounts["core"]);
        Vec::from_iter(places.iter().map(name)).join(" ")
    };
    let on_b = Span::new(5, 6);
    assert_eq!(follow(&[("b", 4), ("c", 4), ("d", 2)], on_b), "c4 b4 d2");
    assert_eq!(follow(&[("a", 2), ("b", 4)], on_b), "[0]4 b4 a2");
    assert_eq!(follow(&[("a", 4), ("b", 8)], on_b), "a4 b4");
    assert_eq!(follow(&[("a", 4)], on_b), "a4 b4");
    assert_eq!(follow(&[("b", 8)], Span::new(0, 0)), "b8");
}

#[test]
fn a_load_takes_free_units_before_booked_ones() {
    let mut reports = reports(&[("a", 8), ("b", 8)]);
    let inventory = idle(&reports);
    let load = |cores, until| Load { amounts: [("core".into(), cores)].into(), from: None, until };
    reports[0].loads = vec![load(3, Some(100)), load(2, None)];
    reports.pop();
    let outages = inventory.outages(&reports, &build(&inventory), &Span::new(3, 7).into());
    assert_eq!(
        Vec::from_iter(outages.iter().map(|it| it.units.to_string())),
        ["1-2 7", "0 6", "8-15"]
    );
}

#[test]
fn a_reservation_takes_all_its_units_whatever_runs_there_now() {
    let mut reports = reports(&[("a", 8), ("b", 8)]);
    let inventory = idle(&reports);
    let load = |cores, from, until| Load { amounts: [("core".into(), cores)].into(), from, until };
    reports[0].loads = vec![load(8, Some(200), Some(300)), load(3, None, Some(100))];
    reports[1].loads = vec![load(2, Some(400), None)];
    let cluster = build(&inventory);
    let outages = inventory.outages(&reports, &cluster, &UnitSet::default());
    assert_eq!(
        Vec::from_iter(outages.iter().map(|it| format!("{} at {}", it.units, it.window.start))),
        ["5-7 at 0", "0-7 at 200", "14-15 at 400"]
    );
}

#[test]
fn a_busy_cluster_grows_from_400_large_nodes_to_10_000() {
    let large = [("millicore", 192_000), ("memory_mib", 2_063_937), (STORAGE_MIB, 3_500_001)];
    let nodes = Vec::from_iter((0..10_000).map(|it| report(&format!("n{it}"), &large)));
    let first = idle(&nodes[..400]);
    let booked = build(&first).units();
    let grown = follow(&follow(&first, &nodes[..441], booked), &nodes, booked);
    assert_eq!(grown.0[..400], first.0);
    let cluster = build(&grown);
    let all = cluster.amounts(&cluster.units().into());
    assert_eq!(all, large.map(|(level, amount)| (level, 10_000 * amount)).into());
}

#[test]
fn a_busy_node_of_version_1_0_keeps_its_units_until_it_is_idle() {
    let stored = json!([{"name": "a", "amounts": {"pod": 2, "storage_gib": 9}, "properties": {}}]);
    let nodes = [report("a", &[("pod", 2), (STORAGE_MIB, 9300)])];
    let busy = follow(&serde_json::from_value(stored).unwrap(), &nodes, Span::new(1, 3));
    assert_eq!(busy.groups()[0].shape, "node=1/(pod=2+storage_mib=9300~9)");
    assert_eq!(busy.outages(&nodes, &build(&busy), &UnitSet::default()).len(), 0);
    let idle = follow(&busy, &nodes, Span::new(0, 0));
    assert_eq!(idle.groups()[0].shape, "node=1/(pod=2+storage_mib=9300)");
}

#[test]
fn odd_nodes_leave_the_others_as_they_are() {
    let nodes = [
        report("bare", &[]),
        report("huge", &[("bytes", u64::MAX), ("slot", 2), ("a `b`", 1), ("", 1)]),
        report("plain", &[("core", 4)]),
        report("plain", &[("core", 4)]),
    ];
    let inventory = idle(&nodes);
    let cluster = build(&inventory);
    let amounts = |node| cluster.amounts(&cluster.node_units(NodeId(node)).into());
    assert_eq!(amounts(1)["bytes"], u64::MAX);
    assert_eq!(amounts(2), [("core", 4)].into());
    let outages = inventory.outages(&nodes, &cluster, &UnitSet::default());
    assert_eq!(outages[0].units.to_string(), "0");
}

#[test]
fn a_resource_that_is_left_out_becomes_a_level_on_a_busy_node() {
    let names = Vec::from_iter((100..300).map(|it| format!("r{it}")));
    let nodes = [report("a", &Vec::from_iter(names.iter().map(|it| (it.as_str(), 2))))];
    let first = idle(&nodes);
    let all = UnitSet::from(build(&first).units());
    assert_eq!((build(&first).capacity("r298"), build(&first).capacity(OTHERS)), (0, 304));

    let asking = |inventory: &Inventory, names: &[String]| {
        inventory.following(&nodes, &all, || names.iter().cloned().collect())
    };
    let second = asking(&first, &names[198..199]).unwrap();
    assert_eq!(build(&second).units(), build(&first).units());
    assert_eq!(build(&second).amounts(&Span::new(396, 398).into()), [("r298", 2)].into());
    // With more in demand than there can be, those that are levels stay so.
    assert_eq!(asking(&second, &names), None);
}
