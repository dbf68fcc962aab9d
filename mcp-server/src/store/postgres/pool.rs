//! Runs statements on a fixed number of connections to the primary.
//!
//! PostgreSQL does not notice a closed connection while a statement waits for a lock, so a
//! connection that is closed and replaced then is one more on the server. Instead, the server ends
//! a slow statement itself, and its connection keeps its place in the pool until that has happened.

use std::{error::Error, sync::Arc};

use deadpool::{
    Runtime,
    managed::{self, Metrics, Object, PoolError, RecycleError, RecycleResult},
};
use futures_util::future::join3;
use tokio_postgres::{
    Client, Row, SimpleQueryMessage,
    types::{ToSql, Type},
};
use tokio_util::sync::CancellationToken;

use super::{SILENCE, TIMEOUT, connector::Connector};
use crate::{
    base::{Chain, runtime},
    store::StoreError,
};

pub(super) const CONNECTIONS: usize = 16;

/// Begins each statement's transaction. Its time limits are a little below [`TIMEOUT`]. The second
/// frees the rows of a replica that freezes before its `COMMIT` is sent.
///
/// Only limits on a transaction work through a pooler, which refuses them at login and would hand
/// those of a session to its other clients. A cancel request is no better: it may reach another
/// pooler, and it ends a commit's wait for a synchronous standby as if that had the write.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = 3500; \
    SET LOCAL idle_in_transaction_session_timeout = 3500; SHOW transaction_read_only";

pub(super) type Pool = managed::Pool<Manager>;
pub(super) type Parameters<'a> = [(&'a (dyn ToSql + Sync), Type)];

pub(super) struct Manager(Arc<Connector>);

pub(super) struct Connection {
    pub(super) client: Client,
    /// Cancelling it closes the connection at once.
    closed: CancellationToken,
    connector: Arc<Connector>,
}

impl Connection {
    /// Closes a connection whose server is read-only or silent.
    fn abandon(&self) {
        self.closed.cancel();
        self.connector.primary_lost.notify_waiters();
    }
}

impl managed::Manager for Manager {
    type Type = Connection;
    type Error = StoreError;

    async fn create(&self) -> Result<Connection, StoreError> {
        let ((client, socket), closed) = (self.0.connect().await?, CancellationToken::new());
        let driving = closed.clone().run_until_cancelled_owned(socket);
        runtime::spawn(async {
            if let Some(Err(error)) = driving.await {
                tracing::warn!(error = %Chain(&error), "a connection to PostgreSQL was lost");
            }
        });
        Ok(Connection { client, closed, connector: self.0.clone() })
    }

    async fn recycle(&self, it: &mut Connection, _: &Metrics) -> RecycleResult<StoreError> {
        let is_closed = it.closed.is_cancelled() || it.client.is_closed();
        if is_closed { Err(RecycleError::message("closed")) } else { Ok(()) }
    }
}

pub(super) fn new(connector: Arc<Connector>) -> Result<Pool, StoreError> {
    let pool = Pool::builder(Manager(connector)).max_size(CONNECTIONS);
    pool.runtime(Runtime::Tokio1).wait_timeout(Some(TIMEOUT)).build().map_err(StoreError::new)
}

/// Takes a connection, or makes one, which can take the time limit of each host in turn. That goes
/// on if this future is dropped, or else no host after a silent one would ever be reached.
pub(super) async fn connection(pool: &Pool) -> Result<Object<Manager>, StoreError> {
    let pool = pool.clone();
    match runtime::spawn(async move { pool.get().await }).await.map_err(StoreError::new)? {
        Ok(connection) => Ok(connection),
        Err(PoolError::Backend(error)) => Err(error),
        Err(_) => Err(silence()),
    }
}

/// One round trip, with no prepared statement for a pooler to lose. Safe to cancel.
pub(super) async fn query(
    pool: &Pool,
    sql: &str,
    parameters: &Parameters<'_>,
) -> Result<Vec<Row>, StoreError> {
    // After a failover, each connection in the pool may be to the old primary.
    for _ in 0..=CONNECTIONS {
        let connection = runtime::timeout(TIMEOUT, connection(pool)).await;
        let running = transact(Arc::new(connection.map_err(|_| silence())??), sql, parameters);
        if let Some(rows) = runtime::timeout(TIMEOUT, running).await.map_err(|_| silence())?? {
            return Ok(rows);
        }
    }
    Err(StoreError::new("PostgreSQL is read-only"))
}

/// Gives `None`, and closes the connection, if its server is read-only. Nothing was written then,
/// and what was read may be out of date.
async fn transact(
    connection: Arc<Object<Manager>>,
    sql: &str,
    parameters: &Parameters<'_>,
) -> Result<Option<Vec<Row>>, StoreError> {
    let client = &connection.client;
    // The first poll queues the three in this order, and none waits for the answer to another.
    let committing = async { runtime::spawn(commit(connection.clone())).await };
    let (begun, rows, committed) =
        join3(client.simple_query(BEGIN), client.query_typed(sql, parameters), committing).await;
    let is_on =
        |message: &_| matches!(message, SimpleQueryMessage::Row(it) if it.get(0) == Some("on"));
    if begun.map_err(|error| failure(&error))?.iter().any(is_on) {
        connection.abandon();
        return Ok(None);
    }
    let rows = rows.map_err(|error| failure(&error))?;
    committed.map_err(StoreError::new)?.map(|()| Some(rows))
}

/// Ends the transaction, which rolls it back if its statement failed. It has a task of its own, so
/// that it holds the connection until the server has finished, even if the caller has given up.
async fn commit(connection: Arc<Object<Manager>>) -> Result<(), StoreError> {
    let outcome = runtime::timeout(SILENCE, connection.client.batch_execute("COMMIT")).await;
    let outcome = outcome.inspect_err(|_| connection.abandon()).map_err(|_| silence())?;
    outcome.map_err(|error| failure(&error))
}

fn silence() -> StoreError {
    StoreError::new(format!("PostgreSQL did not answer in {TIMEOUT:?}"))
}

/// tokio-postgres leaves the cause out of its messages.
pub(super) fn failure(error: &(dyn Error + 'static)) -> StoreError {
    StoreError::new(Chain(error).to_string())
}
