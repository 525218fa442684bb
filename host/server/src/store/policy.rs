//! Generations of policies, and the audit trail.

use rusqlite::{Result, params};
use serde::{Deserialize, Serialize};
use slotwise_core::Time;
use slotwise_formats::config::Config;

use super::{Store, from_json, optional_unsigned, to_json, unsigned};

/// How many generations can be rolled back to. The audit trail is kept whole.
const GENERATIONS_KEPT: i64 = 100;

/// A configuration that has been active.
#[derive(Clone, Debug)]
pub(crate) struct Generation {
    pub(crate) number: u64,
    /// Where a rollback from this one leads.
    pub(crate) replaced: Option<u64>,
    pub(crate) is_rollback: bool,
    /// With every plugin file pinned to its digest.
    pub(crate) config: Config,
}

impl Generation {
    /// One that nothing can be rolled back from.
    pub(crate) fn first(number: u64, config: Config) -> Self {
        Self { number, replaced: None, is_rollback: false, config }
    }
}

/// An entry of the audit trail. It is stored as JSON, so a key never changes.
#[derive(Deserialize, Serialize)]
pub(crate) struct SwapRecord {
    pub(crate) at: Time,
    pub(crate) trigger: String,
    pub(crate) user: Option<String>,
    /// The one that was active afterwards.
    pub(crate) generation: u64,
    pub(crate) error: Option<String>,
    pub(crate) changes: Vec<String>,
}

impl Store {
    /// Newest first.
    pub(crate) fn generations(&self) -> Result<Vec<Generation>> {
        self.rows(
            "SELECT number, replaced, is_rollback, config FROM generations ORDER BY number DESC",
            [],
            |row| {
                Ok(Generation {
                    number: unsigned(row, "number")?,
                    replaced: optional_unsigned(row, "replaced")?,
                    is_rollback: row.get("is_rollback")?,
                    config: from_json(row, "config")?,
                })
            },
        )
    }

    pub(crate) fn add_generation(
        &self,
        Generation { number, replaced, is_rollback, config }: &Generation,
    ) -> Result<()> {
        let (number, replaced) = (number.cast_signed(), replaced.map(u64::cast_signed));
        self.execute(
            "INSERT OR IGNORE INTO generations (number, replaced, is_rollback, config) VALUES (?, ?, ?, ?)",
            params![number, replaced, is_rollback, to_json(config)?],
        )?;
        self.execute("DELETE FROM generations WHERE number <= ?", [number - GENERATIONS_KEPT])
    }

    /// The last `count`, oldest first.
    pub(crate) fn swaps(&self, count: u32) -> Result<Vec<SwapRecord>> {
        self.rows(
            "SELECT swap FROM (SELECT id, swap FROM swaps ORDER BY id DESC LIMIT ?) ORDER BY id",
            [count],
            |row| from_json(row, "swap"),
        )
    }

    pub(crate) fn add_swap(&self, swap: &SwapRecord) -> Result<()> {
        self.execute("INSERT INTO swaps (swap) VALUES (?)", [to_json(swap)?])
    }
}
