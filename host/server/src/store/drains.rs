//! The drains of nodes.

use std::collections::BTreeMap;

use rusqlite::Result;
use serde::{Deserialize, Serialize};
use slotwise_core::{FOREVER, Time, Window};

use super::{Store, from_json, to_json};

/// A time in which a node takes no jobs. It is stored as JSON, so a key never changes.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Drain {
    pub(crate) reason: String,
    pub(crate) from: Option<Time>,
    pub(crate) until: Option<Time>,
}

impl Drain {
    pub(crate) fn window(&self) -> Window {
        Window { start: self.from.unwrap_or(-FOREVER), end: self.until.unwrap_or(FOREVER) }
    }
}

impl Store {
    /// By node.
    pub(crate) fn drains(&self) -> Result<BTreeMap<String, Vec<Drain>>> {
        self.rows("SELECT name, drains FROM drained_nodes", [], |row| {
            Ok((row.get("name")?, from_json(row, "drains")?))
        })
    }

    pub(super) fn set_drains(&self, node: &str, drains: &[Drain]) -> Result<()> {
        if drains.is_empty() {
            return self.execute("DELETE FROM drained_nodes WHERE name = ?", [node]);
        }
        let sql = "REPLACE INTO drained_nodes (name, drains) VALUES (?, ?)";
        self.execute(sql, [node, &to_json(&drains)?])
    }
}
