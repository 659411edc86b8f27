//! The runs of a state folder, in SQLite.
//!
//! The store is also how the organiser reaches a run. A command or a request writes down what is wanted, and the
//! node reads it from here, so no order is lost in a crash and none needs the node to be up.

mod globals;
mod log;
mod queue;
mod rounds;
mod runs;
#[cfg(test)]
mod tests;

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Error, Result, ensure};
use protocol::stored::{Stored, StoredError};
use rusqlite::{Connection, ErrorCode, Params, Row, TransactionBehavior};

pub use self::{
    log::Line,
    queue::{NewRun, Orders, Origin},
    rounds::RESULTS_LIMIT,
    runs::{Run, Status},
};
use super::{Folder, unusable};
use crate::files;

const FILE: &str = "runs.sqlite";
const VERSION: u8 = 1;
/// The time as RFC 3339, in SQL.
const NOW: &str = "strftime('%Y-%m-%dT%H:%M:%fZ')";
/// The most entries of a numbered list that are read at once.
const PAGE: u32 = 1000;
/// How long to wait for another writer, which may be storing a large model on a slow disk.
const BUSY: Duration = Duration::from_secs(120);

/// With a write-ahead log, readers never hold up a round. Only at `FULL` is that log synced at every commit, and
/// macOS needs `fullfsync` to reach the disk. The log is cut back after a large commit.
const SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
                        PRAGMA foreign_keys = ON; PRAGMA journal_size_limit = 16777216;";

/// One connection to a folder's runs. Several processes may each have one.
pub struct Store {
    db: Connection,
    folder: Folder,
}

impl Folder {
    /// Opens the store, and makes it if there is none.
    pub fn store(&self) -> Result<Store> {
        // Two processes must not both make the tables.
        let _lock = self.lock_for_editing()?;
        let path = self.0.join(FILE);
        // SQLite gives its other files the permissions of this one. Closing a descriptor of a file drops the
        // locks that this process has on it, so one that exists is left to SQLite.
        if !path.exists() {
            files::write_durably(&path, &[], files::Readers::Owner)?;
        }
        let open = || -> rusqlite::Result<(Connection, u8)> {
            let mut db = Connection::open(&path)?;
            db.busy_timeout(BUSY)?;
            db.set_transaction_behavior(TransactionBehavior::Immediate);
            let version = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
            if version <= VERSION {
                db.execute_batch(SETTINGS)?;
            }
            Ok((db, version))
        };
        let (db, version) = match open() {
            Err(error) if is_damage(&error) => return unusable(&path, StoredError::Damaged),
            opened => opened.with_context(|| format!("cannot open {}", path.display()))?,
        };
        if version > VERSION {
            return unusable(&path, StoredError::Newer(version));
        }
        let store = Store { db, folder: self.clone() };
        if version == 0 {
            store.write(|db| {
                db.execute_batch(include_str!("schema.sql"))?;
                Ok(db.pragma_update(None, "user_version", VERSION)?)
            })?;
        }
        Ok(store)
    }

    /// Opens the store of a folder that has been used, and so leaves nothing behind after a mistyped `--state`.
    pub fn used_store(&self) -> Result<Store> {
        ensure!(
            self.0.join(FILE).exists(),
            "{} holds no run; name the state folder with --state, or start `tabswarm serve` first",
            self.0.display()
        );
        self.store()
    }
}

impl Store {
    pub fn folder(&self) -> &Folder {
        &self.folder
    }

    fn path(&self) -> PathBuf {
        self.folder.0.join(FILE)
    }

    /// Makes all of a change or none of it. Once this returns, the change outlives a crash or a power cut.
    fn write<T>(&self, change: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let attempt = || -> Result<T> {
            let transaction = self.db.unchecked_transaction()?;
            let result = change(&transaction)?;
            transaction.commit()?;
            Ok(result)
        };
        // SQLite's errors repeat themselves in their sources.
        attempt().map_err(|error| match error.downcast::<rusqlite::Error>() {
            Ok(error) => Error::msg(format!("cannot write {}: {error}", self.path().display())),
            Err(error) => error,
        })
    }

    /// Reads several things as they were at one moment.
    fn snapshot<T>(&self, read: impl FnOnce() -> Result<T>) -> Result<T> {
        let _reading = rusqlite::Transaction::new_unchecked(&self.db, TransactionBehavior::Deferred)?;
        read()
    }

    fn all<T>(
        &self,
        query: &str,
        values: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let rows = || -> rusqlite::Result<_> { self.db.prepare(query)?.query_map(values, read)?.collect() };
        rows().or_else(|error| match is_damage(&error) {
            true => unusable(&self.path(), StoredError::Damaged),
            false => Err(error).with_context(|| format!("cannot read {}", self.path().display())),
        })
    }

    /// The first column of the first row, if there is one.
    fn one<T: rusqlite::types::FromSql>(&self, query: &str, values: impl Params) -> Result<Option<T>> {
        Ok(self.all(query, values, |row| row.get(0))?.into_iter().next())
    }

    fn open_record<T: Stored>(&self, bytes: &[u8]) -> Result<T> {
        T::from_stored(bytes).or_else(|why| unusable(&self.path(), why))
    }
}

impl Drop for Store {
    /// Leaves everything in the main file, for whoever copies only that. SQLite does so when its last connection
    /// closes, but the API's is never closed. This waits for nobody, and the log still counts if it fails.
    fn drop(&mut self) {
        drop(self.db.execute_batch("PRAGMA wal_checkpoint(PASSIVE)"));
    }
}

fn is_damage(error: &rusqlite::Error) -> bool {
    matches!(error.sqlite_error_code(), Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt))
}
