//! Generations of policies, and the audit trail.

use rusqlite::{Result, params};
use slotwise_formats::config::Config;

use super::{Store, from_json, to_json, unsigned};
use crate::wire::Swap;

/// How many generations can be rolled back to. The audit trail is kept whole.
const GENERATIONS_KEPT: i64 = 100;

/// A configuration that has been in office.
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

impl Store {
    /// Newest first.
    pub(crate) fn generations(&self) -> Result<Vec<Generation>> {
        self.rows(
            "SELECT number, replaced, is_rollback, config FROM generations ORDER BY number DESC",
            [],
            |row| {
                let replaced = row.get::<_, Option<i64>>(1)?.map(i64::cast_unsigned);
                Ok(Generation {
                    number: unsigned(row, 0)?,
                    replaced,
                    is_rollback: row.get(2)?,
                    config: from_json(row, 3)?,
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
            "INSERT OR IGNORE INTO generations VALUES (?, ?, ?, ?)",
            params![number, replaced, is_rollback, to_json(config)?],
        )?;
        self.execute("DELETE FROM generations WHERE number <= ?", [number - GENERATIONS_KEPT])
    }

    /// The last `count`, oldest first.
    pub(crate) fn swaps(&self, count: u32) -> Result<Vec<Swap>> {
        self.rows(
            "SELECT swap FROM (SELECT * FROM swaps ORDER BY id DESC LIMIT ?) ORDER BY id",
            [count],
            |row| from_json(row, 0),
        )
    }

    pub(crate) fn add_swap(&self, swap: &Swap) -> Result<()> {
        self.execute("INSERT INTO swaps (swap) VALUES (?)", [to_json(swap)?])
    }
}
