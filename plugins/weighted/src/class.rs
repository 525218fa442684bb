//! Classes: who gets units first, how many, and whether they can be taken back.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Policy {
    /// Whole machines of exactly the job's order, never evicted.
    Reserve,
    /// Oldest job first, never evicted.
    Fixed,
    /// Jobs grow and shrink.
    #[default]
    Fair,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Class {
    pub(crate) policy: Policy,
    /// The smaller goes first.
    priority: Option<u32>,
    pub(crate) weight: NonZeroU32,
    /// It uses the nodes whose `pool` is this path, or lies below it.
    pub(crate) pool: String,
    /// If there are any, nobody else may use it.
    users: Vec<String>,
    /// The most processes for a job that is still initialising; 0 for no limit.
    pub(crate) init_cap: u32,
    pub(crate) doubling: bool,
    pub(crate) prediction: bool,
}

impl Default for Class {
    fn default() -> Self {
        Self {
            policy: Policy::Fair,
            priority: None,
            weight: const { NonZeroU32::new(100).unwrap() },
            pool: String::new(),
            users: Vec::new(),
            init_cap: 1,
            doubling: true,
            prediction: true,
        }
    }
}

impl Class {
    pub(crate) fn priority(&self) -> u32 {
        self.priority.unwrap_or(match self.policy {
            Policy::Reserve => 1,
            Policy::Fixed => 5,
            Policy::Fair => 10,
        })
    }

    pub(crate) fn is_fair(&self) -> bool {
        self.policy == Policy::Fair
    }

    /// Whether it may use a node of this pool.
    pub(crate) fn covers(&self, pool: &str) -> bool {
        let mut parts = path(pool);
        path(&self.pool).all(|part| parts.next() == Some(part))
    }

    pub(crate) fn depth(&self) -> usize {
        path(&self.pool).count()
    }

    /// Why a job does not belong in it, completing "class `x` ...".
    pub(crate) fn objection(
        &self,
        user: &str,
        is_service: bool,
        is_whole: bool,
    ) -> Option<&'static str> {
        if !self.users.is_empty() && self.users.iter().all(|allowed| allowed != user) {
            return Some("is not open to this user");
        }
        match (self.policy, is_whole) {
            (Policy::Reserve, false) => Some("reserves whole machines; ask for node=1:exclusive"),
            (Policy::Fixed | Policy::Fair, true) => Some("reserves no whole machines"),
            (Policy::Fair, _) if is_service => {
                Some("is fair-share, and a service needs a fixed share")
            }
            _ => None,
        }
    }
}

fn path(pool: &str) -> impl Iterator<Item = &str> {
    pool.split('/').filter(|part| !part.is_empty())
}
