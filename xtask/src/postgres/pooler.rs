//! The store behind PgBouncer, in transaction mode.

use std::path::Path;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use mcp_server::{
    store::{PostgresStore, Store},
    testing::contract::check_store,
};
use rustix::process::geteuid;

use super::{locked, write_new};
use crate::{
    database::{self, Database},
    process::Process,
    service::{eventually, free_address},
    workspace,
};

/// Fewer than the store has, so that its statements queue in the pooler.
const SERVER_CONNECTIONS: usize = 8;
/// What PgBouncer logs for each notification that it cannot deliver.
const STRAY_HINT: &str = "got packet 'A' from server when not linked";

pub(super) async fn trial(database: &Database, log: &Path) -> Result<()> {
    let port = free_address()?.port();
    database.write("users", "\"keel\" \"\"\n")?;
    let settings = format!(
        "[databases]\npostgres = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
         listen_port = {port}\nunix_socket_dir =\nauth_type = trust\nauth_file = users\n\
         pool_mode = transaction\ndefault_pool_size = {SERVER_CONNECTIONS}\n",
        database.port
    );
    database.write("pgbouncer.ini", settings)?;
    let mut command = database.command(None, "pgbouncer")?;
    // It refuses to run as root, but it may be in a folder that only root can enter.
    command.args(geteuid().is_root().then_some("--user=nobody"));
    let _pooler = Process::spawn(command.arg("pgbouncer.ini"))?;
    let plain = format!("postgres://keel@127.0.0.1:{port}/postgres");
    eventually(async || database::query(&plain, "SELECT 1")).await?;

    let url = format!("{plain}?pgbouncer=true&application_name=pooled");
    let connect = async || PostgresStore::connect(&url).await;
    let store = try_join_all((0..4).map(|_| connect())).await?.remove(0);
    write_and_hint(&store).await?;
    check_store(async |quota| connect().await.expect("it is running").quota(quota)).await;
    let limit = database::query(&plain, "SHOW statement_timeout")?;
    ensure!(limit == "0", "another client of the pooler has the time limit {limit}");
    println!("Behind PgBouncer it keeps the store contract, and leaves no setting to others.");

    database.query("TRUNCATE keel_records")?;
    drop(store);
    locked::trial(database, &url, SERVER_CONNECTIONS).await?;

    ensure!(!workspace::read(log)?.contains(STRAY_HINT), "it listened through the pooler");
    let store = PostgresStore::connect(&plain).await?;
    eventually(async || {
        write_and_hint(&store).await?;
        ensure!(workspace::read(log)?.contains(STRAY_HINT), "even with hints, the log has none");
        Ok(())
    })
    .await?;
    println!("With `pgbouncer=true`, and only then, no hint goes astray in the pooler.");
    Ok(())
}

async fn write_and_hint(store: &PostgresStore) -> Result<()> {
    for key in try_join_all((0..32).map(|_| write_new(store))).await? {
        store.hint(&key).await;
    }
    Ok(())
}
