//! Reading the plugins' notes for an admin.

use rusqlite::{Result, params};

use super::{Store, unsigned};

/// How much one plugin remembers.
pub(crate) struct NoteTotals {
    pub(crate) plugin: String,
    pub(crate) notes: u64,
    /// Of the keys and the values.
    pub(crate) bytes: u64,
}

impl Store {
    /// By name, for each plugin that has notes.
    pub(crate) fn note_totals(&self) -> Result<Vec<NoteTotals>> {
        let sql =
            "SELECT plugin, count(*) AS notes, sum(octet_length(key) + length(value)) AS bytes
            FROM notes GROUP BY plugin ORDER BY plugin";
        self.rows(sql, [], |row| {
            Ok(NoteTotals {
                plugin: row.get("plugin")?,
                notes: unsigned(row, "notes")?,
                bytes: unsigned(row, "bytes")?,
            })
        })
    }

    /// A plugin's note with this key, or else all its notes, by key.
    pub(crate) fn notes_of(
        &self,
        plugin: &str,
        key: Option<&str>,
    ) -> Result<Vec<(String, Vec<u8>)>> {
        let sql = "SELECT key, value FROM notes WHERE plugin = ?1 AND (?2 IS NULL OR key = ?2) ORDER BY key";
        self.rows(sql, params![plugin, key], |row| Ok((row.get("key")?, row.get("value")?)))
    }
}
