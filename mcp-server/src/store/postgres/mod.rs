//! The store for replicas.

mod connector;
mod notify;
mod pool;
mod settings;
mod tls;
mod url;

use std::{
    fmt,
    sync::Arc,
    time::{Duration, SystemTime},
};

use tokio_postgres::{IsolationLevel, types::Type};

use self::{
    connector::Connector,
    notify::Relay,
    pool::{CONNECTIONS, Parameters, Pool, failure, query},
};
use super::{Hints, Key, KeyQuery, Record, Store, StoreError, queues::Queues, quota::Quota, sql};
use crate::base::runtime::OwnedTask;

/// How long a caller waits for a connection, and then for an answer.
const TIMEOUT: Duration = Duration::from_secs(4);
/// After this long with no answer, a connection counts as dead.
const SILENCE: Duration = Duration::from_secs(20);
/// The advisory lock under which the tables are made.
const SET_UP_LOCK: i64 = i64::from_be_bytes(*b"keel-sql");

/// A store in PostgreSQL, which replicas share. It has up to 17 connections, and makes them again
/// after an outage or a failover. Clones share them.
///
/// ```no_run
/// # async fn run(builder: mcp_server::ServerBuilder) -> Result<(), mcp_server::store::StoreError> {
/// let url = "postgres://shop:secret@db.example.com/shop";
/// let builder = builder.store(mcp_server::store::PostgresStore::connect(url).await?);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct PostgresStore {
    inner: Arc<Inner>,
    quota: u64,
}

struct Inner {
    pool: Pool,
    hints: Arc<Hints>,
    /// `None` behind a transaction pooler.
    relay: Option<Relay>,
    queues: Queues,
    quota: Quota,
    _sweeper: OwnedTask<()>,
}

impl PostgresStore {
    /// Connects, and makes the tables if there are none. Their names begin with `keel_`.
    ///
    /// Unless the URL has `sslmode=disable`, any host but loopback needs TLS and a valid
    /// certificate. `sslmode=require` asks that of loopback too, and `sslrootcert=FILE` names
    /// authorities in place of the system's, or the server's own certificate. Of several hosts, the
    /// one that takes writes is used. Behind a transaction pooler, add `pgbouncer=true`: replicas
    /// then poll for each other's changes, and do not use `LISTEN`.
    ///
    /// # Errors
    ///
    /// If the URL is malformed, no host can be reached and takes writes, or a newer version of
    /// Keel made the tables.
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        let settings = settings::parse(url).map_err(|error| failure(&*error))?;
        let is_pooled = settings.is_pooled;
        let connector = Arc::new(Connector::new(settings).map_err(|error| failure(&*error))?);
        let pool = pool::new(connector.clone())?;
        let client = &mut pool::connection(&pool).await?.client;
        sql::check_format(set_up(client).await.map_err(|error| failure(&error))?)?;

        let hints = Arc::<Hints>::default();
        let relay = (!is_pooled).then(|| Relay::start(connector, hints.clone()));
        let swept = pool.clone();
        let _sweeper = sql::sweeper(move || sweep(swept.clone()));
        let queues = Queues::new(CONNECTIONS / 2, CONNECTIONS / 4);
        let inner =
            Arc::new(Inner { pool, hints, relay, queues, quota: Quota::default(), _sweeper });
        Ok(Self { inner, quota: sql::DEFAULT_QUOTA })
    }

    /// Sets about how many bytes each principal may have in each kind of record. 1 GiB by default.
    #[must_use]
    pub fn quota(self, bytes: u64) -> Self {
        Self { quota: bytes, ..self }
    }
}

impl Store for PostgresStore {
    async fn get(&self, key: &Key) -> Result<Option<Record>, StoreError> {
        let _turn = self.inner.queues.turn(key).await;
        let sql = "SELECT value, version FROM keel_records WHERE key = $1 AND expires > now()";
        let rows = query(&self.inner.pool, sql, &[(&key.as_str(), Type::TEXT)]).await?;
        Ok(rows.first().map(|row| Record::new(row.get(0), row.get::<_, i64>(1).cast_unsigned())))
    }

    async fn compare_and_set(
        &self,
        key: &Key,
        expected: Option<u64>,
        value: Vec<u8>,
        life: Duration,
    ) -> Result<Option<u64>, StoreError> {
        let Inner { pool, queues, quota, .. } = &*self.inner;
        let _turn = queues.turn(key).await;
        let measure = async {
            let sql = "SELECT coalesce(sum(length(key) + length(value)), 0) FROM keel_records
                WHERE quota_group = $1 AND expires > now()";
            Ok(query(pool, sql, &[(&key.group(), Type::TEXT)]).await?[0].get(0))
        };
        let old_length = async {
            let sql = "SELECT coalesce(sum(length(value)), 0) FROM keel_records WHERE key = $1";
            Ok(query(pool, sql, &[(&key.as_str(), Type::TEXT)]).await?[0].get(0))
        };
        quota.admit(self.quota, (key, &value), expected, measure, old_length).await?;

        // With no life, the row has expired as it is written.
        let sql = if expected.is_some() {
            "UPDATE keel_records SET version = $3, value = $4, expires = now() + $5 * interval '1 ms'
            WHERE key = $1 AND version = $6 AND expires > now() RETURNING 1"
        } else {
            "INSERT INTO keel_records VALUES ($1, $2, $3, now() + $5 * interval '1 ms', $4)
            ON CONFLICT (key) DO UPDATE SET version = $3, value = $4, expires = excluded.expires
            WHERE keel_records.expires <= now() RETURNING 1"
        };
        let version = sql::new_version();
        let parameters: &Parameters<'_> = &[
            (&key.as_str(), Type::TEXT),
            (&key.group(), Type::TEXT),
            (&version, Type::INT8),
            (&value, Type::BYTEA),
            (&sql::millis(life), Type::INT8),
            (&expected.map(u64::cast_signed), Type::INT8),
        ];
        Ok(query(pool, sql, parameters).await?.first().map(|_| version.cast_unsigned()))
    }

    async fn now(&self) -> Result<SystemTime, StoreError> {
        Ok(query(&self.inner.pool, "SELECT now()", &[]).await?[0].get(0))
    }

    async fn hint(&self, key: &Key) {
        self.inner.hints.deliver(key.as_str());
        if let Some(relay) = &self.inner.relay {
            relay.send(key.as_str());
        }
    }

    fn hints(&self) -> &Hints {
        &self.inner.hints
    }

    async fn list_keys(&self, wanted: &KeyQuery) -> Result<Vec<String>, StoreError> {
        let _turn = self.inner.queues.turn_to_list().await;
        // Ordering by an expression keeps the planner from reading every key in order, when the
        // index of expiries has only a few.
        let order = if wanted.outlives.is_zero() { "key" } else { "key || ''" };
        let sql = format!(
            "SELECT key FROM keel_records WHERE key > $1 AND key < $2
            AND expires > now() + $3 * interval '1 ms' ORDER BY {order} LIMIT $4"
        );
        let parameters: &Parameters<'_> = &[
            (&wanted.after, Type::TEXT),
            (&wanted.before, Type::TEXT),
            (&sql::millis(wanted.outlives), Type::INT8),
            (&sql::row_limit(wanted.limit), Type::INT8),
        ];
        Ok(query(&self.inner.pool, &sql, parameters).await?.iter().map(|row| row.get(0)).collect())
    }
}

/// Shows no URL, since it can hold a password.
impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresStore").finish_non_exhaustive()
    }
}

async fn sweep(pool: Pool) -> Result<usize, StoreError> {
    let sql = "DELETE FROM keel_records WHERE key IN
        (SELECT key FROM keel_records WHERE expires <= now() LIMIT $1 FOR UPDATE SKIP LOCKED)
        RETURNING 1";
    Ok(query(&pool, sql, &[(&sql::SWEPT_ROWS, Type::INT8)]).await?.len())
}

/// Gives the format of the tables, after making them if there are none.
async fn set_up(client: &mut tokio_postgres::Client) -> Result<i32, tokio_postgres::Error> {
    // At this level, a replica that has waited for the lock sees the tables of the one before it.
    let transaction = client.build_transaction().isolation_level(IsolationLevel::ReadCommitted);
    let transaction = transaction.start().await?;
    transaction.batch_execute(&format!("SELECT pg_advisory_xact_lock({SET_UP_LOCK})")).await?;
    let tables = "SELECT FROM pg_class WHERE relname = 'keel_format' AND pg_table_is_visible(oid)";
    if transaction.query_typed(tables, &[]).await?.is_empty() {
        transaction.batch_execute(include_str!("tables.sql")).await?;
        transaction
            .batch_execute(&format!("INSERT INTO keel_format VALUES ({})", sql::FORMAT))
            .await?;
    }
    let rows = transaction.query_typed("SELECT max(version) FROM keel_format", &[]).await?;
    transaction.commit().await?;
    rows[0].try_get(0)
}
