//! The SQLite database. One thread writes it; any number read it without waiting for that one.

mod amendments;
mod backup;
mod changes;
mod drains;
mod end_calls;
mod error;
mod facts;
mod files;
mod gangs;
mod history;
mod jobs;
mod notes;
mod policy;
mod prune;
mod references;
mod reports;
mod restore;
mod search;
mod spec;
mod tasks;
mod timeline;
mod updates;
mod usage;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

pub use backup::back_up;
pub(crate) use changes::Change;
pub(crate) use drains::Drain;
pub(crate) use end_calls::EndCall;
pub(crate) use error::{OpenError, StoreError};
use files::Draft;
pub(crate) use files::files_of;
pub(crate) use gangs::GangRecord;
pub use history::read_history;
pub(crate) use jobs::{Ids, JobFilter, JobRow, KeyedSubmission, Waiter};
pub(crate) use policy::{Generation, SwapRecord};
pub(crate) use prune::{Piece, WholeJob};
pub(crate) use references::References;
use rusqlite::config::DbConfig;
use rusqlite::types::Type;
use rusqlite::{Connection, ErrorCode, OpenFlags, Result, Row, RowIndex};
pub(crate) use search::Search;
use serde::Serialize;
use serde::de::DeserializeOwned;
use slotwise_core::Time;
pub(crate) use tasks::GroupProgress;
pub(crate) use timeline::{Stretch, StretchState};
pub(crate) use usage::{UsageFilter, UsageGrouping, UsageReport, UsageSum};

use crate::error::Cause;
use crate::inventory::Inventory;
use crate::threads::lock;

/// "slot" in ASCII.
const APPLICATION_ID: i32 = 0x736c_6f74;

/// Each takes the schema from the version of its index to the next. A released one never changes.
const MIGRATIONS: &[&str] = &[include_str!("v1.sql"), include_str!("v2.sql")];

/// A connection, with the daemon's queries.
pub(crate) struct Store(Connection);

impl Store {
    /// Opens the database for writing, or says why not without having touched it.
    pub(crate) fn open(path: &Path, now: Time) -> std::result::Result<Self, OpenError> {
        if !path.exists() {
            create(path, now).map_err(OpenError::Create)?;
        }
        restore::check_log(path)?;
        let version = inspect(path)?;
        let open = || {
            let mut store = Self::connect(path)?;
            migrate(&mut store.0, version).map(|()| store)
        };
        open().map_err(OpenError::Open)
    }

    fn connect(path: &Path) -> Result<Self> {
        let connection = Connection::open(path)?;
        connection
            .execute_batch("PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 67108864")?;
        Ok(Self(connection))
    }

    /// Copies all that this connection sees to a new database at `path`, and goes on with that.
    pub(crate) fn write_back(&mut self, path: &Path) -> std::result::Result<(), Cause> {
        let draft = Draft::beside(path)?;
        self.0.execute("VACUUM INTO ?", [draft.path().to_str().ok_or("its path is not UTF-8")?])?;
        // The old log goes before the copy is in place, and a crash in between must lose nothing.
        self.consolidate()?;
        // Closing would otherwise remove the log by its name, which is then the copy's.
        self.0.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        draft.install()?;
        *self = Self::connect(path)?;
        // Reading makes the files of the log.
        Ok(self.origin().map(drop)?)
    }

    /// Empties SQLite's log into the database, so that a copy of that one file is whole.
    pub(crate) fn consolidate(&self) -> Result<()> {
        self.0.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
    }

    pub(crate) fn origin(&self) -> Result<Time> {
        self.0.query_row("SELECT origin FROM cluster", [], |row| row.get("origin"))
    }

    pub(crate) fn inventory(&self) -> Result<Inventory> {
        self.0.query_row("SELECT inventory FROM cluster", [], |row| from_json(row, "inventory"))
    }

    /// Runs `work` in one transaction, which is on the disk when this returns.
    pub(crate) fn transact<T>(&self, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let transaction = self.0.unchecked_transaction()?;
        let value = work(self)?;
        transaction.commit().map(|()| value)
    }

    fn execute(&self, sql: &str, parameters: impl rusqlite::Params) -> Result<()> {
        self.0.prepare_cached(sql)?.execute(parameters).map(drop)
    }

    fn rows<T, C: FromIterator<T>>(
        &self,
        sql: &str,
        parameters: impl rusqlite::Params,
        read: impl FnMut(&Row<'_>) -> Result<T>,
    ) -> Result<C> {
        self.0.prepare_cached(sql)?.query_map(parameters, read)?.collect()
    }

    fn first<T>(
        &self,
        sql: &str,
        parameters: impl rusqlite::Params,
        read: impl FnMut(&Row<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.0.prepare_cached(sql)?.query_map(parameters, read)?.next().transpose()
    }
}

/// A crash leaves a whole database or none, so an empty file can only be damage.
fn create(path: &Path, now: Time) -> std::result::Result<(), Cause> {
    let draft = Draft::beside(path)?;
    let mut connection = Connection::open(draft.path())?;
    // Only a database with no tables yet can be made one that shrinks when jobs are pruned.
    connection.pragma_update(None, "auto_vacuum", "INCREMENTAL")?;
    migrate(&mut connection, 0)?;
    connection.pragma_update(None, "application_id", APPLICATION_ID)?;
    connection.execute("INSERT INTO cluster (origin) VALUES (?)", [now])?;
    drop(connection);
    draft.install()
}

fn migrate(connection: &mut Connection, from: usize) -> Result<()> {
    for (version, sql) in (1..).zip(MIGRATIONS).skip(from) {
        let transaction = connection.transaction()?;
        transaction.execute_batch(sql)?;
        transaction.pragma_update(None, "user_version", version)?;
        transaction.commit()?;
    }
    Ok(())
}

/// A connection that leaves the folder as it is, whether or not a daemon is using it.
fn open_untouched(path: &Path) -> Result<Connection> {
    // Even a reader creates the files of the write-ahead log, unless it is told that there is none.
    let escaped =
        path.to_string_lossy().replace('%', "%25").replace('?', "%3f").replace('#', "%23");
    let uri =
        format!("file:{escaped}?immutable={}", u8::from(!path.with_extension("db-wal").exists()));
    let connection = Connection::open_with_flags(
        uri,
        OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI,
    )?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    Ok(connection)
}

/// The version of a sound database's schema.
fn inspect(path: &Path) -> std::result::Result<usize, OpenError> {
    let read = || {
        let connection = open_untouched(path)?;
        let number = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
        let verdict: String =
            connection.query_row("PRAGMA quick_check(1)", [], |row| row.get("quick_check"))?;
        Ok::<_, rusqlite::Error>((
            number("application_id")?,
            number("user_version")? as usize,
            verdict,
        ))
    };
    let unreadable = |error: rusqlite::Error| match error.sqlite_error_code() {
        Some(ErrorCode::SystemIoFailure | ErrorCode::DiskFull | ErrorCode::CannotOpen) => {
            OpenError::Open(error)
        }
        _ => OpenError::Damaged(error.into()),
    };
    match read().map_err(unreadable)? {
        (id, ..) if id != APPLICATION_ID => {
            Err(OpenError::Damaged("it is not a slotwise database".into()))
        }
        (_, version, _) if version > MIGRATIONS.len() => {
            Err(OpenError::Newer { version, known: MIGRATIONS.len() })
        }
        (_, version, verdict) if verdict == "ok" => Ok(version),
        (.., verdict) => Err(OpenError::Damaged(verdict.replace('\n', " ").into())),
    }
}

/// Connections for queries, made as they are needed.
pub(crate) struct Readers {
    path: PathBuf,
    idle: Mutex<Arc<Mutex<Vec<Store>>>>,
}

impl Readers {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { path, idle: Mutex::default() }
    }

    /// The database is another file now. The connections that are in use are dropped afterwards.
    pub(crate) fn reopen(&self) {
        *lock(&self.idle) = Arc::default();
    }

    pub(crate) fn read<T, E: From<rusqlite::Error>>(
        &self,
        query: impl FnOnce(&Store) -> std::result::Result<T, E>,
    ) -> std::result::Result<T, E> {
        let open =
            || Connection::open_with_flags(&self.path, OpenFlags::SQLITE_OPEN_READ_ONLY).map(Store);
        let pool = Arc::clone(&lock(&self.idle));
        let idle = lock(&pool).pop();
        let store = idle.map_or_else(open, Ok)?;
        let result = query(&store);
        lock(&pool).push(store);
        result
    }
}

fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value)
        .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
}

fn from_json<T: DeserializeOwned>(row: &Row<'_>, column: impl RowIndex) -> Result<T> {
    let column = column.idx(row.as_ref())?;
    serde_json::from_str(row.get_ref(column)?.as_str()?).map_err(|error| {
        rusqlite::Error::FromSqlConversionFailure(column, Type::Text, error.into())
    })
}

/// SQLite's integers are signed. No id or count here comes near the difference.
fn unsigned(row: &Row<'_>, column: impl RowIndex) -> Result<u64> {
    row.get::<_, i64>(column).map(i64::cast_unsigned)
}

fn optional_unsigned(row: &Row<'_>, column: impl RowIndex) -> Result<Option<u64>> {
    Ok(row.get::<_, Option<i64>>(column)?.map(i64::cast_unsigned))
}

fn signed(number: u64) -> i64 {
    number.min(i64::MAX as u64) as i64
}
