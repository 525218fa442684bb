//! Storing a group's new terms.

use rusqlite::types::Type;
use rusqlite::{Result, Row, params};
use slotwise_controller::{Admitted, Revision};
use slotwise_formats::admission::Asked;

use super::amendments::write_amendments;
use super::spec::write_spec;
use super::{Store, from_json, signed, to_json};

pub(super) fn read_asked(row: &Row<'_>, column: usize) -> Result<Option<Box<Asked>>> {
    if row.get_ref(column)?.data_type() == Type::Null { Ok(None) } else { from_json(row, column) }
}

impl Store {
    pub(crate) fn revise(&self, revision: &Revision) -> Result<()> {
        let Admitted { id, tasks, spec, asked, amendments, .. } = &*revision.admitted;
        let [first, last] = [id.0, id.0 + tasks - 1].map(signed);
        if revision.has_new_request() {
            // The tasks that have started go on showing what they ran with.
            for (old, alternative) in revision.before[0].admitted.spec.alternatives().zip(0_u32..) {
                self.execute(
                    "UPDATE jobs SET started_request = ? WHERE id BETWEEN ? AND ? AND alternative = ?
                    AND started IS NOT NULL AND started_request IS NULL",
                    params![old.request, first, last, alternative],
                )?;
            }
            self.execute(
                "UPDATE submissions SET request = NULL, peak_mib = NULL, was_short = 0 WHERE id = ?",
                [first],
            )?;
        }
        if revision.holds {
            let sql = "UPDATE jobs SET state = 'held' WHERE id BETWEEN ? AND ? AND state = 'waiting' AND started IS NULL";
            self.execute(sql, [first, last])?;
        }
        let asked = asked.as_ref().map(to_json).transpose()?;
        self.execute(
            "UPDATE submissions SET queue = ?, spec = ?, asked = ?, amendments = ? WHERE id = ?",
            params![spec.queue, write_spec(spec)?, asked, write_amendments(amendments)?, first],
        )
    }
}
