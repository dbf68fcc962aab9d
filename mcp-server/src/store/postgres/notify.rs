//! Carries hints between replicas by `NOTIFY`, on a connection of its own.

use std::{future::poll_fn, sync::Arc};

use tokio::sync::mpsc;
use tokio_postgres::{AsyncMessage, Config, Error, types::Type};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{
    base::runtime,
    store::{Hints, POLL},
};

/// The most hints in one statement.
const BATCH: usize = 256;

pub(super) async fn relay(
    config: Config,
    tls: MakeRustlsConnect,
    hints: Arc<Hints>,
    mut unsent: mpsc::Receiver<String>,
) {
    loop {
        if let Err(error) = connected(&config, tls.clone(), &hints, &mut unsent).await {
            tracing::warn!(%error, "replicas notice each other's changes only by polling for now");
        }
        runtime::sleep(POLL).await;
    }
}

async fn connected(
    config: &Config,
    tls: MakeRustlsConnect,
    hints: &Hints,
    unsent: &mut mpsc::Receiver<String>,
) -> Result<(), Error> {
    let (client, mut connection) = config.connect(tls).await?;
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
            keys.clear();
        }
        Ok(())
    };
    tokio::select! {
        outcome = receiving => outcome,
        outcome = sending => outcome,
    }
}
