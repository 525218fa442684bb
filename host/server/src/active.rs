//! The active generation.

use std::collections::BTreeMap;
use std::sync::Arc;

use slotwise_controller::{Owner, Site};
use slotwise_core::{Cluster, Hook, Outage, Policies};
use slotwise_formats::admission::Identity;
use slotwise_formats::cluster::{self, GroupEntry};
use slotwise_formats::engine::Mode;
use slotwise_formats::outage::OutageEntry;
use slotwise_formats::policy::PolicyConfig;
use slotwise_formats::policy::queue_tree;
use slotwise_formats::quota::{Rulebook, check_quota_levels};
use slotwise_formats::text::{excerpt, suggest};
use slotwise_sandbox::{ActivePolicies, LoadError, LoadedPolicy, PolicyLoader};

use crate::error::Cause;
use crate::groups::Groups;
use crate::inventory::Inventory;
use crate::problem::{Problem, Result};
use crate::store::Generation;

pub(crate) const FORECAST_DEPTH: u32 = 100_000;

/// Root and the daemon's own user are admins in every generation.
pub(crate) fn is_always_admin(uid: u32) -> bool {
    [0, nix::unistd::geteuid().as_raw()].contains(&uid)
}

/// A generation, compiled and ready for use.
#[derive(Clone)]
pub(crate) struct Active {
    pub(crate) generation: Generation,
    /// The configuration's, or the engine's nodes.
    pub(crate) groups: Vec<GroupEntry>,
    pub(crate) cluster: Arc<Cluster>,
    /// The configuration's, and then the GPUs that are missing.
    pub(crate) unavailable: Vec<OutageEntry>,
    /// One for each entry of `unavailable`.
    pub(crate) outages: Vec<Outage>,
    pub(crate) rulebook: Rulebook,
    /// Those of the rulebook, and those about GPUs.
    pub(crate) warnings: Vec<String>,
    /// Those that depend on an engine's nodes.
    pub(crate) node_warnings: Vec<String>,
    /// Has every plugin loaded, so that more instances cost no compiling.
    pub(crate) policy_loader: PolicyLoader,
    pub(crate) loaded: Vec<LoadedPolicy>,
    /// The policy set of each queue, the default one included.
    pub(crate) policy_sets: BTreeMap<String, usize>,
}

impl Active {
    /// The same generation on an engine's nodes.
    pub(crate) fn on(&self, inventory: &Inventory) -> std::result::Result<Self, Cause> {
        let (groups, config) = (inventory.groups(), &self.generation.config);
        let cluster = Arc::new(cluster::build(&groups)?);
        let mut node_warnings = Vec::from_iter(inventory.warning());
        // Nodes come and go, so a limit on what none of them has is no error.
        if !inventory.is_empty() {
            let queues = queue_tree(&config.policy_config.queues, Some(&cluster));
            let quotas = check_quota_levels(&config.quotas.listed, &cluster);
            node_warnings.extend(queues.err().map(|it| it.to_string()));
            node_warnings.extend(quotas.err().map(|it| it.to_string()));
        }
        Ok(Self { cluster, groups, node_warnings, ..self.clone() })
    }

    pub(crate) fn on_nodes_of(self, other: &Self) -> Self {
        Self { groups: other.groups.clone(), cluster: other.cluster.clone(), ..self }
    }

    pub(crate) fn site(&self) -> Site {
        Site {
            queues: self.generation.config.policy_config.queues.clone(),
            rulebook: self.rulebook.clone(),
        }
    }

    pub(crate) fn check_queue(&self, queue: &str) -> Result<()> {
        if self.policy_sets.contains_key(queue) {
            return Ok(());
        }
        let fix = suggest(queue, self.policy_sets.keys().map(String::as_str));
        Err(Problem::refused(format_args!("there is no queue `{}`; {fix}", excerpt(queue, 60))))
    }

    pub(crate) fn mode(&self) -> Option<Mode> {
        self.generation.config.engine.as_ref()?.mode()
    }

    pub(crate) fn has_admit(&self) -> bool {
        self.loaded.iter().any(|policy| policy.hook == Hook::Admit)
    }

    /// What `admit` policies are told of a job's owner.
    pub(crate) fn identity(&self, owner: Owner, user: &str, groups: &Groups) -> Result<Identity> {
        Ok(Identity { groups: groups.of(owner)?, is_admin: self.is_admin(owner.uid, user) })
    }

    pub(crate) fn is_admin(&self, uid: u32, user: &str) -> bool {
        is_always_admin(uid) || self.generation.config.admins.iter().any(|admin| admin == user)
    }

    /// More instances of the same policies, for plans that decide nothing.
    pub(crate) fn shadow_instances(&self) -> std::result::Result<Policies, LoadError> {
        Ok(for_forecasts(&self.policy_loader, &self.generation.config.policy_config)?.policies)
    }
}

/// Instances that plan a snapshot. A plan takes up to 2 KB for each job, so it has only so many.
pub(crate) fn for_forecasts(
    policy_loader: &PolicyLoader,
    policy_config: &PolicyConfig,
) -> std::result::Result<ActivePolicies, LoadError> {
    let mut instances = policy_loader.clone().instantiate(policy_config)?;
    instances.policies.forecast_depth = Some(FORECAST_DEPTH);
    Ok(instances)
}
