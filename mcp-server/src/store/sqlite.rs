//! The store for one machine.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use rusqlite::{Connection, ErrorCode, OptionalExtension, TransactionBehavior};
use tokio::sync::{Mutex, oneshot};

use super::{Hints, Key, KeyQuery, Record, Store, StoreError, queues::Queues, quota::Quota, sql};
use crate::base::runtime::{self, OwnThread, OwnedTask};

/// How long a write waits for another process.
const BUSY_TIMEOUT: Duration = Duration::from_secs(4);

/// A store in a SQLite file, which outlives restarts. Several processes may share the file, and
/// notice each other's changes within a second. Clones share one connection, and the thread
/// that runs it.
///
/// ```no_run
/// # async fn run(builder: mcp_server::ServerBuilder) -> Result<(), mcp_server::store::StoreError> {
/// let builder = builder.store(mcp_server::store::SqliteStore::open("shop.db").await?);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct SqliteStore {
    inner: Arc<Inner>,
    quota: u64,
}

struct Inner {
    database: Database,
    hints: Hints,
    queues: Queues,
    quota: Quota,
    _sweeper: OwnedTask<()>,
}

#[derive(Clone)]
struct Database {
    connection: Arc<Mutex<Connection>>,
    thread: Arc<OwnThread>,
}

impl SqliteStore {
    /// Opens the file or creates it. Its tables begin with `keel_`, so it can hold others too.
    ///
    /// It will hold a key and users' answers, so on Unix a new file is for its owner alone.
    ///
    /// # Errors
    ///
    /// If the file cannot be used, or a newer version of Keel made its tables.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        let path = PathBuf::from(path.as_ref());
        let thread = Arc::new(OwnThread::start("keel-sqlite").map_err(StoreError::new)?);
        let opening = run_on(&thread, move || {
            connect(&path)
                .map_err(|it| StoreError::new(format!("{}: {}", path.display(), it.cause)))
        });
        let database = Database { connection: Arc::new(opening.await?.into()), thread };
        let swept = database.clone();
        let _sweeper = sql::sweeper(move || {
            swept.clone().run(|connection, now| {
                let sql = "DELETE FROM keel_records WHERE rowid IN
                    (SELECT rowid FROM keel_records WHERE expires <= ?1 LIMIT ?2)";
                connection.prepare_cached(sql)?.execute((now, sql::SWEPT_ROWS))
            })
        });
        let (hints, quota) = Default::default();
        let queues = Queues::new(0, 1);
        let inner = Arc::new(Inner { database, hints, queues, quota, _sweeper });
        Ok(Self { inner, quota: sql::DEFAULT_QUOTA })
    }

    /// Sets about how many bytes each principal may have in each kind of record. 1 GiB by default.
    #[must_use]
    pub fn quota(self, bytes: u64) -> Self {
        Self { quota: bytes, ..self }
    }

    fn database(&self) -> Database {
        self.inner.database.clone()
    }
}

impl Store for SqliteStore {
    async fn get(&self, key: &Key) -> Result<Option<Record>, StoreError> {
        let (_turn, key) = (self.inner.queues.turn(key).await, key.clone());
        let read = self.database().run(move |connection, now| {
            let sql = "SELECT value, version FROM keel_records WHERE key = ?1 AND expires > ?2";
            let found = connection.prepare_cached(sql)?.query_one((key.as_str(), now), |row| {
                Ok(Record::new(row.get(0)?, row.get::<_, i64>(1)?.cast_unsigned()))
            });
            found.optional()
        });
        read.await
    }

    async fn compare_and_set(
        &self,
        key: &Key,
        expected: Option<u64>,
        value: Vec<u8>,
        life: Duration,
    ) -> Result<Option<u64>, StoreError> {
        let _turn = self.inner.queues.turn(key).await;
        let (group, name) = (key.group().to_owned(), key.as_str().to_owned());
        let measure = self.database().run(move |connection, now| {
            let sql = "SELECT coalesce(sum(length(key) + length(value)), 0) FROM keel_records
                WHERE quota_group = ?1 AND expires > ?2";
            connection.prepare_cached(sql)?.query_one((group, now), |row| row.get(0))
        });
        let old_length = self.database().run(move |connection, _| {
            let sql = "SELECT coalesce(sum(length(value)), 0) FROM keel_records WHERE key = ?1";
            connection.prepare_cached(sql)?.query_one([name], |row| row.get(0))
        });
        self.inner.quota.admit(self.quota, (key, &value), expected, measure, old_length).await?;

        let (key, version) = (key.clone(), sql::new_version());
        let write = self.database().run(move |connection, now| {
            // With no life, the row has expired as it is written.
            let expires = if life.is_zero() { 0 } else { now + sql::millis(life) };
            let Some(expected) = expected.map(u64::cast_signed) else {
                let sql = "INSERT INTO keel_records VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (key)
                    DO UPDATE SET version = ?3, expires = ?4, value = ?5 WHERE expires <= ?6";
                let row = (key.as_str(), key.group(), version, expires, value, now);
                return connection.prepare_cached(sql)?.execute(row);
            };
            let sql = "UPDATE keel_records SET version = ?3, expires = ?4, value = ?5
                WHERE key = ?1 AND version = ?2 AND expires > ?6";
            connection.prepare_cached(sql)?.execute((
                key.as_str(),
                expected,
                version,
                expires,
                value,
                now,
            ))
        });
        Ok((write.await? > 0).then_some(version.cast_unsigned()))
    }

    async fn now(&self) -> Result<SystemTime, StoreError> {
        Ok(runtime::wall_clock())
    }

    async fn hint(&self, key: &Key) {
        self.inner.hints.deliver(key.as_str());
    }

    fn hints(&self) -> &Hints {
        &self.inner.hints
    }

    async fn list_keys(&self, query: &KeyQuery) -> Result<Vec<String>, StoreError> {
        let _turn = self.inner.queues.turn_to_list().await;
        let KeyQuery { after, before, outlives, limit } = query.clone();
        let index = if outlives.is_zero() { "" } else { "INDEXED BY keel_records_by_expiry" };
        let sql = format!(
            "SELECT key FROM keel_records {index} WHERE key > ?1 AND key < ?2 AND expires > ?3
            ORDER BY key LIMIT ?4"
        );
        let list = self.database().run(move |connection, now| {
            let bounds = (after, before, now + sql::millis(outlives), sql::row_limit(limit));
            connection.prepare_cached(&sql)?.query_map(bounds, |row| row.get(0))?.collect()
        });
        list.await
    }
}

impl fmt::Debug for SqliteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqliteStore").finish_non_exhaustive()
    }
}

impl Database {
    /// Runs a statement with the time in milliseconds. Waiting for its turn holds no thread.
    async fn run<T: Send + 'static>(
        self,
        statement: impl FnOnce(&Connection, i64) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let connection = self.connection.lock_owned().await;
        let now = || sql::millis(runtime::unix_time());
        run_on(&self.thread, move || statement(&connection, now()).map_err(StoreError::new)).await
    }
}

async fn run_on<T: Send + 'static>(
    thread: &OwnThread,
    work: impl FnOnce() -> Result<T, StoreError> + Send + 'static,
) -> Result<T, StoreError> {
    let (sender, outcome) = oneshot::channel();
    thread.queue(move || _ = sender.send(work()));
    outcome.await.map_err(StoreError::new)?
}

fn connect(path: &Path) -> Result<Connection, StoreError> {
    // Creates the file with private permissions, but only if it is missing. Opening and closing an
    // existing one would drop this process's SQLite locks on it.
    #[cfg(unix)]
    {
        use std::os::unix::fs::OpenOptionsExt;
        _ = std::fs::File::options().write(true).create_new(true).mode(0o600).open(path);
    }
    let mut connection = Connection::open(path).map_err(StoreError::new)?;
    sql::check_format(set_up(&mut connection).map_err(StoreError::new)?)?;
    // A claim must survive a loss of power. On macOS, only `fullfsync` empties the drive's cache.
    for (pragma, value) in [("synchronous", "full"), ("fullfsync", "on")] {
        connection.pragma_update(None, pragma, value).map_err(StoreError::new)?;
    }
    // Switching to write-ahead logging fails as busy if another process is starting. That is
    // harmless: the mode is kept in the file, and that process or the next start sets it.
    match connection.pragma_update(None, "journal_mode", "wal") {
        Err(error) if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) => {
            Err(StoreError::new(error))
        }
        _ => Ok(connection),
    }
}

/// Gives the format of the tables, after making them if there are none.
fn set_up(connection: &mut Connection) -> rusqlite::Result<i32> {
    connection.busy_timeout(BUSY_TIMEOUT)?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    if !transaction.table_exists(None, "keel_format")? {
        transaction.execute_batch(include_str!("sqlite.sql"))?;
        transaction.execute("INSERT INTO keel_format VALUES (?1)", [sql::FORMAT])?;
    }
    let format = transaction.query_one("SELECT version FROM keel_format", [], |row| row.get(0))?;
    transaction.commit().map(|()| format)
}

#[cfg(test)]
mod tests {
    /// Both are settings of the connection, which nothing outside it can read.
    #[test]
    fn commits_reach_the_drive() {
        let folder = tempfile::TempDir::new().unwrap();
        let connection = super::connect(&folder.path().join("db")).unwrap();
        let read = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
        assert_eq!((read("synchronous"), read("fullfsync")), (Ok(2), Ok(1)));
    }
}
