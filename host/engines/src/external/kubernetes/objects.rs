//! The parts of pods, nodes and volumes that bear on scheduling.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

pub(super) type PodObject = kube::core::Object<PodSpec, PodStatus>;
pub(super) type NodeObject = kube::core::Object<NodeSpec, NodeStatus>;
pub(super) type ClaimObject = kube::core::Object<ClaimSpec, ClaimStatus>;
pub(super) type VolumeObject = kube::core::Object<VolumeSpec, IgnoredAny>;

/// By resource.
pub(super) type Quantities = BTreeMap<String, String>;
pub(super) type Labels = BTreeMap<String, String>;

/// Declares structs of which the API server leaves out whatever is empty.
macro_rules! sparse {
    ($($name:ident { $($field:ident: $type:ty),* $(,)? })*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub(super) struct $name { $(pub(super) $field: $type),* }
    )*};
}

sparse! {
    NodeSpec { unschedulable: bool, taints: Vec<Taint> }
    NodeStatus { allocatable: Quantities, conditions: Vec<Condition> }
    Taint { key: String, value: String, effect: String }
    Condition { r#type: String, status: String, reason: String, message: String }

    PodSpec {
        scheduler_name: String,
        node_name: Option<String>,
        priority: i32,
        active_deadline_seconds: Option<u64>,
        containers: Vec<Container>,
        init_containers: Vec<Container>,
        resources: Resources,
        overhead: Quantities,
        node_selector: Labels,
        affinity: Affinity,
        tolerations: Vec<Toleration>,
        topology_spread_constraints: Vec<Spread>,
        scheduling_gates: Vec<IgnoredAny>,
        resource_claims: Vec<IgnoredAny>,
        volumes: Vec<PodVolume>,
    }
    Container { name: String, resources: Resources, restart_policy: String, ports: Vec<Port> }
    Resources { requests: Quantities }
    Port { host_port: u32 }
    Toleration { key: String, operator: String, value: String, effect: String }
    Spread { when_unsatisfiable: String }
    Affinity { node_affinity: NodeAffinity, pod_affinity: PodAffinity, pod_anti_affinity: PodAffinity }
    NodeAffinity { required_during_scheduling_ignored_during_execution: Option<NodeSelector> }
    NodeSelector { node_selector_terms: Vec<Selector> }
    PodAffinity { required_during_scheduling_ignored_during_execution: Vec<PodTerm> }
    PodTerm {
        label_selector: Option<Selector>,
        namespaces: Vec<String>,
        namespace_selector: Option<IgnoredAny>,
        topology_key: String,
    }
    Selector {
        match_labels: Labels,
        match_expressions: Vec<Requirement>,
        match_fields: Vec<Requirement>,
    }
    Requirement { key: String, operator: String, values: Vec<String> }

    PodStatus {
        phase: String,
        reason: String,
        message: String,
        conditions: Vec<Condition>,
        nominated_node_name: String,
        resize: String,
        resources: Resources,
        init_container_statuses: Vec<ContainerStatus>,
        container_statuses: Vec<ContainerStatus>,
    }
    ContainerStatus {
        name: String,
        state: ContainerState,
        allocated_resources: Quantities,
        resources: Resources,
    }
    ContainerState { terminated: Option<Termination> }
    Termination { exit_code: i32 }

    ClaimSource { claim_name: String }
    ClaimSpec { volume_name: String, access_modes: Vec<String>, storage_class_name: String }
    ClaimStatus { phase: String }
    VolumeSpec { node_affinity: VolumeAffinity }
    VolumeAffinity { required: Option<NodeSelector> }
}

/// An entry of a pod's `volumes`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodVolume {
    pub(super) name: String,
    pub(super) persistent_volume_claim: Option<ClaimSource>,
    pub(super) ephemeral: Option<IgnoredAny>,
    /// Its source by its kind, if it has no claim.
    #[serde(flatten)]
    pub(super) other: BTreeMap<String, IgnoredAny>,
}
