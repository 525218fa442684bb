//! What a pod takes while it is being resized.
//!
//! Its spec has the size that is wanted, and its status what the kubelet has set aside and what is in
//! force. Any of them may be in use next, so the largest counts. A size that the kubelet has found
//! infeasible never will be.

use super::objects::{PodSpec, PodStatus, Quantities};
use super::quantities::thousandths;

/// Changes the requests in `spec` to those that count.
pub(super) fn settle(spec: &mut PodSpec, status: &PodStatus) {
    let mut conditions = status.conditions.iter();
    // Up to Kubernetes 1.32 a field said it, and not a condition.
    let is_infeasible = status.resize == "Infeasible"
        || conditions.any(|it| it.r#type == "PodResizePending" && it.reason == "Infeasible");
    let settle = |wanted: &mut Quantities, given: &[&Quantities]| {
        if is_infeasible {
            wanted.retain(|resource, _| given.iter().all(|it| !it.contains_key(resource)));
        }
        for (resource, text) in given.iter().copied().flatten() {
            if wanted.get(resource).is_none_or(|it| thousandths(it) < thousandths(text)) {
                wanted.insert(resource.clone(), text.clone());
            }
        }
    };
    for container in spec.containers.iter_mut().chain(&mut spec.init_containers) {
        let mut statuses = status.container_statuses.iter().chain(&status.init_container_statuses);
        if let Some(its) = statuses.find(|it| it.name == container.name) {
            let given = [&its.allocated_resources, &its.resources.requests];
            settle(&mut container.resources.requests, &given);
        }
    }
    if !spec.resources.requests.is_empty() {
        settle(&mut spec.resources.requests, &[&status.resources.requests]);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::super::quantities::requested;
    use super::*;

    #[test]
    fn the_largest_size_counts_unless_it_is_infeasible() {
        for (wanted, allocated, in_force, reason, expected) in [
            ("3", "1", "1", "Deferred", 3000),
            ("3", "1", "1", "Infeasible", 1000),
            ("500m", "500m", "2", "", 2000),
            ("1", "1500m", "1", "", 1500),
        ] {
            let asks = |cpu| json!({"requests": {"cpu": cpu}});
            let spec = json!({"containers": [{"name": "c", "resources": asks(wanted)}]});
            let status = json!({
                "conditions": [{"type": "PodResizePending", "reason": reason}],
                "containerStatuses": [
                    {"name": "c", "allocatedResources": {"cpu": allocated}, "resources": asks(in_force)},
                ],
            });
            let mut spec = from_value(spec).unwrap();
            settle(&mut spec, &from_value(status).unwrap());
            assert_eq!(requested(&spec)["millicore"], expected, "{wanted} {reason}");
        }
    }
}
