//! Carries hints between replicas by `NOTIFY`, on a connection of its own.

use std::{future::poll_fn, sync::Arc, time::Duration};

use tokio::sync::mpsc;
use tokio_postgres::{AsyncMessage, Error, types::Type};

use super::{connector::Connector, pool::failure};
use crate::{
    base::runtime::{self, OwnedTask},
    store::{Hints, POLL, StoreError},
};

const UNSENT_HINTS: usize = 4096;
/// The most hints in one statement.
const BATCH: usize = 256;
/// The pause after a statement that left room for more hints. Each statement wakes every replica, so
/// under load hints should share one.
const PAUSE: Duration = Duration::from_millis(10);

/// Sends hints and delivers those that come, until it is dropped.
pub(super) struct Relay {
    unsent: mpsc::Sender<String>,
    _task: OwnedTask<()>,
}

impl Relay {
    pub(super) fn start(connector: Arc<Connector>, hints: Arc<Hints>) -> Self {
        let (unsent, mut to_send) = mpsc::channel(UNSENT_HINTS);
        let task = runtime::spawn(async move {
            loop {
                if let Err(error) = connected(&connector, &hints, &mut to_send).await {
                    tracing::warn!(%error, "replicas notice each other's changes only by polling for now");
                }
                runtime::sleep(POLL).await;
            }
        });
        Self { unsent, _task: OwnedTask::new(task) }
    }

    /// Drops the hint if too many are waiting.
    pub(super) fn send(&self, key: &str) {
        _ = self.unsent.try_send(key.to_owned());
    }
}

/// Ends when the connection fails, or the pool finds that the primary is lost.
async fn connected(
    connector: &Connector,
    hints: &Hints,
    unsent: &mut mpsc::Receiver<String>,
) -> Result<(), StoreError> {
    let (client, mut connection) = connector.connect().await?;
    let receiving = async {
        while let Some(message) = poll_fn(|cx| connection.poll_message(cx)).await {
            if let AsyncMessage::Notification(hint) = message? {
                hints.deliver(hint.payload());
            }
        }
        Ok(())
    };
    let sending = async {
        client.batch_execute("LISTEN keel").await?;
        let mut keys = Vec::new();
        while unsent.recv_many(&mut keys, BATCH).await > 0 {
            let sql = "SELECT count(pg_notify('keel', key)) FROM unnest($1) AS key";
            client.query_typed(sql, &[(&keys, Type::TEXT_ARRAY)]).await?;
            if keys.len() < BATCH {
                runtime::sleep(PAUSE).await;
            }
            keys.clear();
        }
        Ok(())
    };
    let outcome: Result<(), Error> = tokio::select! {
        outcome = receiving => outcome,
        outcome = sending => outcome,
        () = connector.primary_lost.notified() => Ok(()),
    };
    outcome.map_err(|error| failure(&error))
}
