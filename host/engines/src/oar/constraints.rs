//! Evaluating the SQL that users write in `-p` and `{...}`.
//!
//! It runs under the read-only login, as one prepared statement, in a read-only transaction that
//! is rolled back, with limits on its time and on its rows. Only the ids that it selects are kept.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use postgres::Client;

use super::database::{JobRow, connect};
use super::error::Unplannable;
use super::{Conf, Error};

const TIME_MAX: Duration = Duration::from_secs(1);
/// So that one user's many slow constraints delay the cycle by no more than this.
const USER_TIME_MAX: Duration = Duration::from_secs(3);

/// The resources that each text selects, or why it cannot be used.
#[derive(Default)]
pub(super) struct Constraints<'a>(HashMap<&'a str, Result<HashSet<i64>, Arc<postgres::Error>>>);

impl<'a> Constraints<'a> {
    pub(super) fn evaluate(
        conf: &Conf,
        jobs: impl Iterator<Item = &'a JobRow>,
        resources: usize,
    ) -> Result<Self, Error> {
        let (mut known, mut spent) = (Self::default(), HashMap::<&str, Duration>::new());
        let mut connection: Option<Client> = None;
        for job in jobs {
            let groups = job.moldables.iter().flat_map(|it| &it.groups).map(|it| &it.property);
            for text in groups.chain([&job.properties]).filter(|text| !text.trim().is_empty()) {
                let spent = spent.entry(&job.user).or_default();
                if known.0.contains_key(text.as_str()) || *spent > USER_TIME_MAX {
                    continue;
                }
                let began = Instant::now();
                let mut client = connection.take().map_or_else(|| connect(conf, "_RO"), Ok)?;
                let selected = select(&mut client, text, resources);
                // After an error the session may be in any state, or gone.
                connection = selected.is_ok().then_some(client);
                known.0.insert(text, selected.map_err(Arc::new));
                *spent += began.elapsed();
            }
        }
        Ok(known)
    }

    /// `None` for no constraint at all.
    pub(super) fn get(&self, text: &str) -> Result<Option<&HashSet<i64>>, Unplannable> {
        match self.0.get(text) {
            _ if text.trim().is_empty() => Ok(None),
            Some(Ok(selected)) => Ok(Some(selected)),
            Some(Err(cause)) => Err(Unplannable::FailedConstraint(Arc::clone(cause))),
            None => Err(Unplannable::SlowConstraints),
        }
    }

    pub(super) fn selections(&self) -> impl Iterator<Item = &HashSet<i64>> {
        self.0.values().flatten()
    }
}

fn select(client: &mut Client, text: &str, most: usize) -> Result<HashSet<i64>, postgres::Error> {
    let mut transaction = client.build_transaction().read_only(true).start()?;
    transaction
        .batch_execute(&format!("SET LOCAL statement_timeout = {}", TIME_MAX.as_millis()))?;
    let statement = transaction
        .prepare(&format!("SELECT resource_id::int8 FROM resources WHERE ({text}\n)"))?;
    let portal = transaction.bind(&statement, &[])?;
    let rows = transaction.query_portal(&portal, i32::try_from(most).unwrap_or(i32::MAX).max(1))?;
    drop(portal);
    transaction.rollback()?;
    rows.iter().map(|row| row.try_get(0)).collect()
}
