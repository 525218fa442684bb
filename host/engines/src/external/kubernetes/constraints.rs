//! Where a pod may go, as a filter on the properties of nodes.
//!
//! A node's labels are its properties. The others have a colon in their names, as no label can.

use std::collections::BTreeMap;

use slotwise_core::{Comparison, Filter, Operand, Properties, Value};

use super::objects::{
    Labels, NodeSelector, PodSpec, PodTerm, Requirement, Selector, Taint, Toleration,
};

const NAME: &str = ":name";
/// All the taints that keep pods off, as one text. So a taint that is new to a filter fails it.
const TAINTS: &str = ":taints";

const ZONE: &str = "topology.kubernetes.io/zone";
const REGION: &str = "topology.kubernetes.io/region";
/// Each with the label that has replaced it, which stands in on a node that lacks the old one.
const ZONE_LABELS: [(&str, Option<&str>); 4] = [
    (ZONE, None),
    (REGION, None),
    ("failure-domain.beta.kubernetes.io/zone", Some(ZONE)),
    ("failure-domain.beta.kubernetes.io/region", Some(REGION)),
];

/// Volumes that put no limit on where a pod goes.
const FREE_VOLUMES: [&str; 11] = [
    "cephfs",
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "gitRepo",
    "hostPath",
    "image",
    "nfs",
    "projected",
    "secret",
];

/// What else than its own spec decides where a pod may go.
#[derive(Default, PartialEq)]
pub(super) struct Surroundings {
    /// Each set of taints that a node has, by its text.
    pub(super) taints: BTreeMap<String, Vec<Taint>>,
    pub(super) repellers: Vec<Repeller>,
}

/// A bound pod's required anti-affinity, which other pods must respect as well.
#[derive(PartialEq)]
pub(super) struct Repeller {
    pub(super) namespace: String,
    pub(super) term: PodTerm,
    /// The value of the term's topology key on that pod's node.
    pub(super) domain: String,
}

fn properties_of(labels: &Labels) -> Properties {
    labels.iter().map(|(key, value)| (key.clone(), Value::Text(value.clone()))).collect()
}

pub(super) fn describe(taints: &[Taint]) -> String {
    Vec::from_iter(taints.iter().map(|it| format!("{}={}:{}", it.key, it.value, it.effect)))
        .join(",")
}

pub(super) fn node_properties(name: &str, labels: &Labels, taints: &[Taint]) -> Properties {
    let mut properties = properties_of(labels);
    for (key, value) in labels {
        let number = value.parse::<i64>().ok().map(|number| Value::Number(number as f64));
        properties.extend(number.map(|number| (format!("{key}:number"), number)));
    }
    properties.insert(NAME.into(), Value::Text(name.into()));
    if !taints.is_empty() {
        properties.insert(TAINTS.into(), Value::Text(describe(taints)));
    }
    properties
}

/// The hard constraint of a pod that slotwise cannot keep, if it has one.
pub(super) fn unsupported(spec: &PodSpec) -> Option<String> {
    let mut ports = spec.containers.iter().chain(&spec.init_containers).flat_map(|it| &it.ports);
    let (affinity, spreads) = (&spec.affinity, &spec.topology_spread_constraints);
    let constraints = [
        (
            !affinity.pod_affinity.required_during_scheduling_ignored_during_execution.is_empty(),
            "a required podAffinity",
        ),
        (
            !affinity
                .pod_anti_affinity
                .required_during_scheduling_ignored_during_execution
                .is_empty(),
            "a required podAntiAffinity",
        ),
        (
            spreads.iter().any(|it| it.when_unsatisfiable != "ScheduleAnyway"),
            "a topologySpreadConstraint with DoNotSchedule",
        ),
        (ports.any(|port| port.host_port != 0), "a hostPort"),
        (!spec.resource_claims.is_empty(), "resourceClaims"),
    ];
    let mut kinds = spec.volumes.iter().flat_map(|volume| volume.other.keys());
    let volume = kinds.find(|kind| !FREE_VOLUMES.contains(&kind.as_str()));
    let what = constraints.iter().find(|(is_asked, _)| *is_asked).map(|(_, what)| what.to_string());
    what.or(volume.map(|kind| format!("a volume of the kind {kind}")))
}

/// To Kubernetes a test of a missing label is false, where to a filter it is unknown.
fn if_present(key: &str, test: Filter) -> Filter {
    Filter::all([Filter::Has(key.into()), test])
}

fn is(key: &str, value: &str) -> Filter {
    if_present(key, Filter::compare(key, Comparison::Equal, Value::Text(value.into())))
}

fn not(filter: Filter) -> Filter {
    Filter::Not(Box::new(filter))
}

/// One that is not understood holds nowhere.
fn requirement(key: &str, Requirement { operator, values, .. }: &Requirement) -> Filter {
    let among = || match Vec::from_iter(values.iter().cloned().map(Operand::Text)) {
        values if values.is_empty() => Filter::any([]),
        values => if_present(key, Filter::Among(Operand::Property(key.into()), values)),
    };
    let compare = |comparison| {
        let bound = values.first().and_then(|value| value.parse::<i64>().ok());
        let key = format!("{key}:number");
        let test =
            |it| if_present(&key, Filter::compare(&key, comparison, Value::Number(it as f64)));
        Filter::any(bound.map(test))
    };
    match operator.as_str() {
        "In" => among(),
        "NotIn" => not(among()),
        "Exists" => Filter::Has(key.into()),
        "DoesNotExist" => not(Filter::Has(key.into())),
        "Gt" => compare(Comparison::Greater),
        "Lt" => compare(Comparison::Less),
        _ => Filter::any([]),
    }
}

fn selector(selector: &Selector) -> Filter {
    let labels = selector.match_labels.iter().map(|(key, value)| is(key, value));
    let expressions = selector.match_expressions.iter().map(|it| requirement(&it.key, it));
    // The API server allows no other field than the name.
    let fields = selector.match_fields.iter().map(|it| requirement(NAME, it));
    Filter::all(labels.chain(expressions).chain(fields))
}

pub(super) fn node_affinity(required: &NodeSelector) -> Filter {
    let terms = required.node_selector_terms.iter().filter(|&term| *term != Selector::default());
    Filter::any(terms.map(selector))
}

pub(super) fn only_on(node: &str) -> Filter {
    is(NAME, node)
}

/// Where a volume with these labels can be reached, if they name zones or regions. A node that has
/// none of these labels is taken to be in a cluster of one zone.
pub(super) fn zones(labels: &Labels) -> Option<Filter> {
    let mut tests = Vec::new();
    for (key, newer) in ZONE_LABELS {
        let Some(list) = labels.get(key) else { continue };
        let among = |key: &str| Filter::any(list.split("__").map(|zone| is(key, zone.trim())));
        let by_newer = newer.map(|it| Filter::all([not(Filter::Has(key.into())), among(it)]));
        tests.push(Filter::any([among(key)].into_iter().chain(by_newer)));
    }
    let unzoned = Filter::all(ZONE_LABELS.map(|(key, _)| not(Filter::Has(key.into()))));
    (!tests.is_empty()).then(|| Filter::any([Filter::all(tests), unzoned]))
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    let Toleration { key, operator, value, effect } = toleration;
    (effect.is_empty() || *effect == taint.effect)
        && (key.is_empty() || *key == taint.key)
        && (operator == "Exists"
            || ["", "Equal"].contains(&operator.as_str()) && *value == taint.value)
}

impl Repeller {
    /// A selector of namespaces is taken to select all, which can only keep a pod further away.
    fn repels(&self, namespace: &str, labels: &Labels) -> bool {
        let PodTerm { label_selector, namespaces, namespace_selector, .. } = &self.term;
        let is_near = namespace_selector.is_some()
            || namespaces.iter().any(|listed| listed == namespace)
            || namespaces.is_empty() && self.namespace == namespace;
        is_near
            && label_selector.as_ref().is_some_and(|it| selector(it).passes(&properties_of(labels)))
    }
}

/// `volumes` says where each of its volumes can be reached.
pub(super) fn filter(
    spec: &PodSpec,
    namespace: &str,
    labels: &Labels,
    volumes: Vec<Filter>,
    around: &Surroundings,
) -> Filter {
    let mut filters = Vec::from_iter(spec.node_selector.iter().map(|(key, value)| is(key, value)));
    let required = &spec.affinity.node_affinity.required_during_scheduling_ignored_during_execution;
    filters.extend(required.iter().map(node_affinity).chain(volumes));
    let is_tolerated = |taint| spec.tolerations.iter().any(|it| tolerates(it, taint));
    let tolerated = around.taints.iter().filter(|(_, taints)| taints.iter().all(is_tolerated));
    let untainted = not(Filter::Has(TAINTS.into()));
    filters.push(Filter::any(
        [untainted].into_iter().chain(tolerated.map(|(text, _)| is(TAINTS, text))),
    ));
    for repeller in around.repellers.iter().filter(|it| it.repels(namespace, labels)) {
        let away = not(is(&repeller.term.topology_key, &repeller.domain));
        if !filters.contains(&away) {
            filters.push(away);
        }
    }
    Filter::all(filters)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn may_go(spec: Value, labels: Value, taints: Value) -> bool {
        let taints: Vec<Taint> = from_value(taints).unwrap();
        let around = Surroundings {
            taints: [(describe(&taints), taints.clone())].into(),
            ..Default::default()
        };
        let filter = filter(&from_value(spec).unwrap(), "", &Labels::new(), Vec::new(), &around);
        filter.passes(&node_properties("n1", &from_value(labels).unwrap(), &taints))
    }

    #[test]
    fn a_required_affinity_needs_all_of_one_term() {
        let needs = |key, operator, values: &[&str]| json!({"key": key, "operator": operator, "values": values});
        for (terms, expected) in [
            (
                json!([{"matchExpressions": [needs("zone", "In", &["a", "b"]), needs("gen", "Gt", &["9"])]}]),
                true,
            ),
            (
                json!([{"matchExpressions": [needs("zone", "In", &["a"]), needs("gen", "Lt", &["9"])]}]),
                false,
            ),
            (json!([{"matchExpressions": [needs("zone", "Gt", &["1"])]}]), false),
            (
                json!([{"matchExpressions": [needs("disk", "NotIn", &["hdd"]), needs("disk", "DoesNotExist", &[])]}]),
                true,
            ),
            (
                json!([{"matchExpressions": [needs("disk", "Exists", &[])]}, {"matchFields": [needs("metadata.name", "In", &["n1"])]}]),
                true,
            ),
            (json!([{}]), false),
        ] {
            let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
            let spec = json!({"affinity": {"nodeAffinity": required}});
            assert_eq!(
                may_go(spec, json!({"zone": "a", "gen": "10"}), json!([])),
                expected,
                "{terms}"
            );
        }
    }

    #[test]
    fn a_volumes_zones_are_matched_by_either_label() {
        let old = ZONE_LABELS[2].0;
        let filter = zones(&[(old.into(), "a__b".into())].into()).unwrap();
        for (labels, expected) in [
            (json!({old: "b"}), true),
            (json!({ZONE: "a"}), true),
            (json!({old: "c", ZONE: "a"}), false),
            (json!({REGION: "r"}), false),
            (json!({}), true),
        ] {
            let node = node_properties("n1", &from_value(labels.clone()).unwrap(), &[]);
            assert_eq!(filter.passes(&node), expected, "{labels}");
        }
        assert_eq!(zones(&Labels::new()), None);
    }

    #[test]
    fn every_taint_must_be_tolerated() {
        let taints = json!([{"key": "a", "value": "1", "effect": "NoSchedule"}, {"key": "b", "effect": "NoExecute"}]);
        for (tolerations, expected) in [
            (json!([]), false),
            (json!([{"operator": "Exists"}]), true),
            (json!([{"operator": "Exists", "effect": "NoSchedule"}]), false),
            (json!([{"key": "a", "value": "1"}, {"key": "b", "operator": "Exists"}]), true),
            (json!([{"key": "a", "value": "2"}, {"key": "b", "operator": "Exists"}]), false),
        ] {
            let spec = json!({"tolerations": tolerations});
            assert_eq!(may_go(spec, json!({}), taints.clone()), expected, "{tolerations}");
        }
    }
}
